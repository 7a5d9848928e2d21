"""Which decisions a sweep takes, and what their symbols change."""

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.vector import (
    MASK_WIDTH,
    Pointer,
    bit_count,
    first_bits,
    from_mask,
    load,
    lowest_bit,
    pointer,
    stack,
    store,
    to_mask,
    where,
)
from codec_image.wavelet.kernels.state import (
    LIKELY,
    NEAR,
    REFINE,
    UNLIKELY,
    WOKEN,
    WOKEN_COUNT,
    Batch,
    Geometry,
    Rules,
    Tile,
    matches,
    pack_place,
    significant_context,
    unpack_place,
    zero_context,
)

_EVEN_COLUMNS = 0x5555555555555555
PLACES_AT_A_TIME = 8


@helper
def open_plane(geometry: Geometry, tile: Tile, group: int, plane: int) -> None:
    """Move a group's bands down to `plane`, if they have latents that large."""
    for index in range(len(geometry.bands)):
        band = geometry.bands[index]
        if band.group != group or tile.planes[index] != plane + 1:
            continue
        tile.planes[index] = plane
        known, scores, flags = (
            pointer(tile.known, band.offset),
            pointer(tile.scores, band.offset),
            pointer(tile.flags, band.offset),
        )
        for at in range(band.height * band.stride):  # the gaps change too, but no sweep looks at them
            scores[at] = min(2 * scores[at], 255)
            flags[at] = REFINE if known[at] else LIKELY | NEAR if flags[at] & NEAR else UNLIKELY


@inline
def _columns_in_phase(phases: int, turn: int, y: int) -> int:
    """A mask of the columns that a sweep takes in a row.

    Cells of the 2x2 lattice take turns in the order top left, bottom right, top right, bottom left. Bands start at
    different turns, so that latents at one place in different bands are not in one batch and can inform each other.
    """
    even_cell, odd_cell = (3, 1) if y & 1 else (0, 2)
    even, odd = phases >> (even_cell + turn) % 4 & 1, phases >> (odd_cell + turn) % 4 & 1
    return even * _EVEN_COLUMNS | odd * ~_EVEN_COLUMNS


@helper
def _select_latents(tile: Tile, batch: Batch, sweep: np.record, band: np.record, count: int) -> int:
    """Which latents match is random, so both loops do some needless work rather than branch on it.

    The scan is bound by memory, so it reads only the array that rules out more, and the second loop tests both.
    """
    offset, stride, width, flag, threshold = band.offset, band.stride, band.width, sweep.flag, sweep.threshold
    even, odd = _columns_in_phase(sweep.phases, band.phase, 0), _columns_in_phase(sweep.phases, band.phase, 1)
    masks, corners, places, runs = pointer(batch.masks, 0), pointer(batch.notes, 0), pointer(batch.places, 0), 0
    flags, scores, by_flag = pointer(tile.flags, 0), pointer(tile.scores, 0), flag != UNLIKELY or not threshold
    y, height, step = 0 if even else 1, band.height, 1 if even and odd else 2
    while y < height:
        left, columns = 0, odd if y & 1 else even
        while left < width:
            at = offset + y * stride + left
            mask = (
                to_mask(load(flags, at, MASK_WIDTH) & flag != 0)
                if by_flag
                else to_mask(load(scores, at, MASK_WIDTH) >= threshold)
            )
            masks[runs] = mask = mask & columns & first_bits(width - left)
            corners[runs] = pack_place(y, left)
            runs, left = runs + (mask != 0), left + MASK_WIDTH
        y += step
    for run in range(runs):
        corner = corners[run]
        y, left = unpack_place(corner)
        mask = masks[run] & matches(tile, offset + y * stride + left, flag, threshold, 255)
        end = count + bit_count(mask)
        while mask:
            for extra in range(PLACES_AT_A_TIME):
                places[count + extra] = corner + lowest_bit(mask)
                mask &= mask - 1
            count += PLACES_AT_A_TIME
        count = end
    return count


@inline
def _look_up(tile: Tile, sweep: np.record, band: np.record, plane: int, places: np.ndarray, symbols: Pointer) -> None:
    """An encoder's symbols for selected latents."""
    truth, stride, signs = pointer(tile.truth, band.offset), band.stride, sweep.flag != REFINE
    for row, place in enumerate(places):
        y, x = unpack_place(place)
        latent = truth[y * stride + x]
        symbols[row] = (abs(latent) >> plane & 1) << ((latent < 0) & signs)


@inline
def _members(tile: Tile, sweep: np.record, band: np.record, y: int, left: int) -> int:
    """A mask of the latents in one row of a block that the block speaks for: those with a low enough score."""
    mask = matches(tile, band.offset + y * band.stride + left, sweep.flag, 0, sweep.threshold)
    return mask & first_bits(min(sweep.block, band.width - left))


@helper
def _select_blocks(tile: Tile, batch: Batch, sweep: np.record, band: np.record, plane: int, count: int) -> int:
    """One decision for each block that is at least a quarter quiet: is any of its quiet latents significant?"""
    block, encoding, offset, stride = sweep.block, len(tile.truth) > 0, band.offset, band.stride
    flag, threshold, members = sweep.flag, sweep.threshold, stack(np.int64, MASK_WIDTH)
    for top in range(0, band.height, block):
        rows = min(block, band.height - top)
        for strip in range(0, band.width, MASK_WIDTH):
            quiet, significant, inside = 0, 0, first_bits(band.width - strip)
            for row in range(rows):
                members[row] = matches(tile, offset + (top + row) * stride + strip, flag, 0, threshold) & inside
                quiet |= members[row]
            for row in range(rows if encoding and quiet else 0):
                truth = load(tile.truth, offset + (top + row) * stride + strip, MASK_WIDTH)
                significant |= members[row] & to_mask(abs(truth) >= 1 << plane)
            while quiet:
                x = lowest_bit(quiet) & -block
                columns, size = first_bits(block) << x, 0
                quiet &= ~columns
                for row in range(rows):
                    size += bit_count(members[row] & columns)
                if 4 * size > block * block:
                    batch.places[count], batch.notes[count] = pack_place(top, strip + x), size
                    batch.symbols[count] = significant & columns != 0
                    count += 1
    return count


@helper
def select(geometry: Geometry, tile: Tile, batch: Batch, sweep: np.record, group: int, plane: int) -> int:
    """List a sweep's decisions, in an encoder with their symbols, and count them."""
    count = 0
    for index in range(len(geometry.bands)):
        band, start = geometry.bands[index], count
        if band.group == group and tile.planes[index] == plane:
            if sweep.block:
                count = _select_blocks(tile, batch, sweep, band, plane, start)
            elif tile.found[index] or sweep.flag == UNLIKELY:
                count = _select_latents(tile, batch, sweep, band, start)
                if len(tile.truth):
                    _look_up(tile, sweep, band, plane, batch.places[start:count], pointer(batch.symbols, start))
        batch.ends[index] = count
    return count


@inline
def _raise_score(scores: Pointer, at: int, amount: int) -> None:
    scores[at] = min(scores[at] + amount, 255)


@inline
def _tell_neighbours(geometry: Geometry, tile: Tile, rules: Rules, index: int, places: np.ndarray) -> None:
    """Around each newly significant latent, raise the scores and set `NEAR`."""
    band, neighbours = geometry.bands[index], geometry.neighbours[index]
    offset, stride = band.offset, band.stride
    for place in places:
        y, x = unpack_place(place)
        flags, scores = pointer(tile.flags, offset + y * stride + x), pointer(tile.scores, offset + y * stride + x)
        for line in (-stride, 0, stride):
            three = load(flags, line - 1, 4)
            store(flags, line - 1, where(from_mask(0b111, 4), three | NEAR, three))
        for neighbour in range(len(neighbours)):
            _raise_score(scores, neighbours[neighbour, 0], neighbours[neighbour, 1])
    if band.child >= 0:
        offset, stride = geometry.bands[band.child].offset, geometry.bands[band.child].stride
        amount = rules.child_weight << tile.planes[index] >> tile.planes[band.child]
        for place in places:
            y, x = unpack_place(place)
            for neighbour in (0, 1, stride, stride + 1):
                _raise_score(pointer(tile.scores, offset + 2 * (y * stride + x)), neighbour, amount)


@inline
def _absorb_latents(
    tile: Tile, band: np.record, plane: int, refining: bool, places: np.ndarray, symbols: np.ndarray, notes: np.ndarray
) -> int:
    """Puts the places that became significant in `notes`, and counts them. Symbols are random, so none is a branch."""
    known, context = pointer(tile.known, band.offset), pointer(tile.context, band.offset)
    flags, stride, found = pointer(tile.flags, band.offset), band.stride, 0
    step, small, large = 1 << plane, zero_context(plane), significant_context(1 << plane, plane)
    for row, symbol in enumerate(symbols):
        y, x = unpack_place(places[row])
        at = y * stride + x
        flags[at] &= NEAR
        if refining:
            known[at] += np.sign(known[at]) * symbol * step
            context[at] = significant_context(known[at], plane)
        else:
            sign = (symbol & 1) - (symbol >> 1)
            known[at], context[at] = sign * step, sign * large + (symbol == 0) * small
            pointer(notes, 0)[found] = places[row]
            found += symbol != 0
    return found


@helper
def absorb(geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, sweep: np.record, count: int) -> None:
    """Record the first `count` symbols of a sweep: all of them, or as many as arrived."""
    start, symbols = 0, batch.symbols
    for index in range(len(geometry.bands)):
        band, plane, end = geometry.bands[index], tile.planes[index], min(batch.ends[index], count)
        if sweep.block:
            for row in range(start, end):
                top, left = unpack_place(batch.places[row])
                _absorb_block(tile, sweep, band, plane, top, left, symbols[row])
        elif start < end:
            places, told = batch.places[start:end], symbols[start:end]
            found = _absorb_latents(tile, band, plane, sweep.flag == REFINE, places, told, batch.notes)
            tile.found[index] += found
            _tell_neighbours(geometry, tile, rules, index, batch.notes[:found])
        start = end


@inline
def _absorb_block(tile: Tile, sweep: np.record, band: np.record, plane: int, top: int, left: int, symbol: int) -> None:
    woken = WOKEN * (1 if sweep.block > 16 else 2 if sweep.block > 4 else 3)
    for y in range(top, min(top + sweep.block, band.height)):
        at, members = band.offset + y * band.stride + left, _members(tile, sweep, band, y, left)
        if symbol:
            _rewrite(tile.flags, at, members, keep=~WOKEN_COUNT, add=woken)
        else:
            _rewrite(tile.flags, at, members, keep=NEAR, add=0)
            _rewrite(tile.context, at, members, keep=0, add=zero_context(plane))


@inline
def _rewrite(array: np.ndarray, at: int, mask: int, keep: int, add: int) -> None:
    """Change those of the 64 bytes from `at` whose bit is set in `mask`."""
    old = load(array, at, MASK_WIDTH)
    store(array, at, where(from_mask(mask, MASK_WIDTH), old & keep | add, old))
