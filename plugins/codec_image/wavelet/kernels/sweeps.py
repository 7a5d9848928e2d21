"""The traversal: which decisions a sweep takes, and what their symbols change. Encoder and decoder share it."""

import numpy as np

from codec_image.wavelet.kernels import helper, inline, kernel
from codec_image.wavelet.kernels.prior import predict
from codec_image.wavelet.kernels.simd import MASK_WIDTH, bit_count, first_bits, lowest_bit, matches, reaching, rewrite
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
    significant_context,
    zero_context,
)

_EVEN_COLUMNS = 0x5555555555555555


@kernel
def open_plane(geometry: Geometry, tile: Tile, group: int, plane: int) -> bool:
    """Move a group's bands down to `plane`, and say whether any has latents that large."""
    opened = False
    for index in range(len(geometry.bands)):
        band = geometry.bands[index]
        if band.group != group or tile.planes[index] != plane + 1:
            continue
        tile.planes[index], opened = plane, True
        for y in range(band.height):
            at = band.offset + y * band.stride
            known, scores, flags = tile.known[at:], tile.scores[at:], tile.flags[at:]
            for x in range(band.width):
                scores[x] = min(2 * scores[x], 255)
                flags[x] = REFINE if known[x] else LIKELY | NEAR if flags[x] & NEAR else UNLIKELY
    return opened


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
def _select_latents(tile: Tile, batch: Batch, sweep: np.record, band: np.record, plane: int, count: int) -> int:
    for y in range(band.height):
        columns = _columns_in_phase(sweep.phases, band.phase, y)
        for left in range(0, band.width if columns else 0, MASK_WIDTH):
            at = band.offset + y * band.stride + left
            mask = matches(tile.flags, tile.scores, at, sweep.flag, sweep.threshold, 255)
            mask &= columns & first_bits(band.width - left)
            while mask:
                x = lowest_bit(mask)
                mask &= mask - 1
                batch.places[np.uint64(count), 0], batch.places[np.uint64(count), 1] = y, left + x
                if len(tile.truth):
                    latent = tile.truth[np.uint64(at + x)]
                    bit = abs(latent) >> plane & 1
                    batch.symbols[np.uint64(count)] = bit << (latent < 0 and sweep.flag != REFINE)
                count += 1
    return count


@inline
def _members(tile: Tile, sweep: np.record, band: np.record, y: int, left: int) -> int:
    """A mask of the latents in one row of a block that the block speaks for: those with a low enough score."""
    mask = matches(tile.flags, tile.scores, band.offset + y * band.stride + left, sweep.flag, 0, sweep.threshold)
    return mask & first_bits(min(sweep.block, band.width - left))


@helper
def _select_blocks(tile: Tile, batch: Batch, sweep: np.record, band: np.record, plane: int, count: int) -> int:
    """One decision for each block that is at least a quarter quiet: is any of its quiet latents significant?"""
    for top in range(0, band.height, sweep.block):
        bottom = min(top + sweep.block, band.height)
        for strip in range(0, band.width, MASK_WIDTH):
            quiet = 0
            for y in range(top, bottom):
                at = band.offset + y * band.stride + strip
                quiet |= matches(tile.flags, tile.scores, at, sweep.flag, 0, sweep.threshold)
            quiet &= first_bits(band.width - strip)
            while quiet:
                x = lowest_bit(quiet) & -sweep.block
                quiet &= ~(first_bits(sweep.block) << x)
                members = 0
                for y in range(top, bottom):
                    members += bit_count(_members(tile, sweep, band, y, strip + x))
                if 4 * members > sweep.block * sweep.block:
                    batch.places[count, 0], batch.places[count, 1], batch.places[count, 2] = top, strip + x, members
                    if len(tile.truth):
                        batch.symbols[count] = _holds_significant(tile, sweep, band, plane, top, bottom, strip + x)
                    count += 1
    return count


@inline
def _holds_significant(
    tile: Tile, sweep: np.record, band: np.record, plane: int, top: int, bottom: int, left: int
) -> bool:
    for y in range(top, bottom):
        if _members(tile, sweep, band, y, left) & reaching(
            tile.truth, band.offset + y * band.stride + left, 1 << plane
        ):
            return True
    return False


@inline
def _raise_score(tile: Tile, at: int, amount: int) -> None:
    tile.scores[np.uint64(at)] = min(tile.scores[np.uint64(at)] + amount, 255)


@inline
def _tell_neighbours(geometry: Geometry, tile: Tile, rules: Rules, index: int, y: int, x: int) -> None:
    band, neighbours = geometry.bands[index], geometry.neighbours[index]
    at = band.offset + y * band.stride + x
    for line in (at - band.stride, at, at + band.stride):
        for neighbour in (line - 1, line, line + 1):
            tile.flags[np.uint64(neighbour)] |= NEAR
    for neighbour in range(len(neighbours)):
        _raise_score(tile, at + neighbours[neighbour, 0], neighbours[neighbour, 1])
    if band.child >= 0:
        child = geometry.bands[band.child]
        amount = rules.child_weight << tile.planes[index] >> tile.planes[band.child]
        corner = child.offset + 2 * (y * child.stride + x)
        for neighbour in (corner, corner + 1, corner + child.stride, corner + child.stride + 1):
            _raise_score(tile, neighbour, amount)


@helper
def _absorb(geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, sweep: np.record, symbols: np.ndarray) -> None:
    """Record the symbols of a batch, or of as much of it as arrived."""
    start = 0
    for index in range(len(geometry.bands)):
        band, plane, end = geometry.bands[index], tile.planes[index], min(batch.ends[index], len(symbols))
        places, told = batch.places[start:end], symbols[start:end]
        for row in range(len(told)):
            y, x, symbol = places[row, 0], places[row, 1], told[row]
            if sweep.block:
                _absorb_block(tile, sweep, band, plane, y, x, symbol)
                continue
            at = np.uint64(band.offset + y * band.stride + x)
            tile.flags[at] &= NEAR
            if sweep.flag == REFINE:
                tile.known[at] += (symbol if tile.known[at] > 0 else -symbol) << plane
                tile.context[at] = significant_context(tile.known[at], plane)
            elif symbol:
                tile.known[at] = (3 - 2 * symbol) << plane
                tile.context[at] = significant_context(tile.known[at], plane)
                tile.found[index] += 1
                _tell_neighbours(geometry, tile, rules, index, y, x)
            else:
                tile.context[at] = zero_context(plane)
        start = end


@inline
def _absorb_block(tile: Tile, sweep: np.record, band: np.record, plane: int, top: int, left: int, symbol: int) -> None:
    woken = WOKEN * (1 if sweep.block > 16 else 2 if sweep.block > 4 else 3)
    for y in range(top, min(top + sweep.block, band.height)):
        at, members = band.offset + y * band.stride + left, _members(tile, sweep, band, y, left)
        if symbol:
            rewrite(tile.flags, at, members, ~WOKEN_COUNT, woken)
        else:
            rewrite(tile.flags, at, members, NEAR, 0)
            rewrite(tile.context, at, members, 0, zero_context(plane))


@kernel
def advance(
    geometry: Geometry,
    tile: Tile,
    rules: Rules,
    batch: Batch,
    symbols: np.ndarray,
    group: int,
    plane: int,
    turn: int,
    stop: int,
    with_prior: bool,
) -> tuple[int, int]:
    """Absorb the `symbols` of the sweep before `turn`, then prepare the next sweep before `stop` that has decisions.

    Returns that sweep and the number of its decisions, which is 0 when none is left. Both halves are one call so that
    threads take the interpreter's lock once a batch.
    """
    if len(symbols):
        _absorb(geometry, tile, rules, batch, rules.sweeps[turn - 1], symbols)
    for next_turn in range(turn, stop):
        sweep, count = rules.sweeps[next_turn], np.int64(0)
        for index in range(len(geometry.bands)):
            band = geometry.bands[index]
            if band.group == group and tile.planes[index] == plane:
                if sweep.block:
                    count = _select_blocks(tile, batch, sweep, band, plane, count)
                else:
                    count = _select_latents(tile, batch, sweep, band, plane, count)
            batch.ends[index] = count
        if count:
            if with_prior:
                predict(geometry, tile, rules, batch, sweep)
            return next_turn, count
    return stop, 0
