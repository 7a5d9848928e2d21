"""Samples that are sent as they are, before anything else: outliers, no-data, and wholly clear or opaque alpha."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from codec.entropy import kernel_coders
from codec.model import Coder, View
from codec.pictures.ranges import bits_of, distance, row_bands
from codec_image.exact.cells import CellPins, cell_sums
from codec_image.exact.kernels.pins import CELL, CONTEXTS, Odds, code_classes, code_literals
from codec_image.exact.side import Side

ORDINARY, FIRST, SECOND, LITERAL = range(4)
"""The classes of a sample. The two in the middle have the values in `Side.pins`."""

_BYTES_A_CHANGE = 0.4  # between neighbours in a row


class _Lane(NamedTuple):
    """What is known of one tile. It never changes, so copies of the latents share it."""

    maps: np.ndarray
    """The classes of each component that has pins."""
    literals: np.ndarray
    """Their values, map after map and row after row."""


class Pins:
    def __init__(self, side: Side, tiles: Sequence[View], truth: np.ndarray | None = None) -> None:
        """An encoder passes the `truth`. Each tile is a lane."""
        self._side, self._tiles, self._truth = side, tiles, truth
        self._known: dict[int, _Lane] = {}

    def lanes_for(self, box: View) -> list[int]:
        return [lane for lane, tile in enumerate(self._tiles) if self._side.pins and _overlap(tile, box)]

    def code(self, lane: int, coder: Coder) -> None:
        encoding, tile, dtype = self._truth is not None, self._tiles[lane], self._side.dtype
        maps, values = self._true(lane) if encoding else (np.zeros((len(self._side.pins), *tile.shape), np.uint8), None)
        flat = np.zeros((len(maps), *(-(-size // CELL) for size in tile.shape)), np.uint8)
        odds = Odds(np.zeros(CONTEXTS, np.uint16), np.zeros(CONTEXTS, np.uint8))
        with kernel_coders([coder], encoding) as coders:
            code_classes(maps, flat, odds, coders)
            places = np.flatnonzero(maps == LITERAL)
            stored = (np.zeros(len(places), dtype) if values is None else values).astype(dtype.newbyteorder(">"))
            count = code_literals(stored.view(np.uint8).reshape(-1, dtype.itemsize), odds, coders)
        maps.reshape(-1)[places[count:]] = ORDINARY  # the stream was cut before their values
        self._known[lane] = _Lane(maps, stored[:count].astype(dtype))

    def reveal(self) -> None:
        self._known = {lane: self._true(lane) for lane in range(len(self._tiles))}

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._known = dict(self._known)
        return twin

    def estimate(self) -> tuple[float, float]:
        """A guess at the bytes, and at the squared error that they remove, in which the scale counts as 1."""
        size = drop = 0.0
        for lane in range(len(self._tiles)):
            maps, literals = self._true(lane)
            size += _BYTES_A_CHANGE * np.count_nonzero(maps[..., 1:] != maps[..., :-1]) + literals.nbytes
            drop += len(literals)
            for classes, (component, values) in zip(maps, self._side.pins.items(), strict=True):
                scale = self._side.scale_of(component)
                width = float(distance(scale.high, scale.low))
                apart = np.fmin(distance(values, scale.least), width) + np.fmin(distance(values, scale.greatest), width)
                counts = [np.count_nonzero(classes == kind) for kind in (FIRST, SECOND)]
                drop += float(np.square(apart / width / 2) @ counts) if width else sum(counts)
        return float(size), drop

    def mark(self, pinned: np.ndarray, box: View) -> None:
        """Set the places of the pinned samples in an array that covers `box`."""
        for component, where, classes, _ in self._pieces(box):
            pinned[(*where, component)] |= classes != ORDINARY

    def common_values(self, component: int, box: View) -> Iterator[tuple[Any, np.ndarray]]:
        """The two commonest pinned values of a component, and where in `box` each is."""
        if component in self._side.pins:
            classes, _ = self._gathered(component, box)
            yield from zip(self._side.pins[component], (classes == FIRST, classes == SECOND), strict=True)

    def write(self, samples: np.ndarray, box: View) -> None:
        """Put the pinned values into samples that cover `box` at full size."""
        for component, where, classes, literals in self._pieces(box):
            plane = samples[(*where, component)]
            for kind, value in zip((FIRST, SECOND), self._side.pins[component], strict=True):
                np.copyto(plane, value, where=classes == kind)
            if len(literals):
                plane[classes == LITERAL] = literals

    def write_reduced(self, samples: np.ndarray, view: View) -> None:
        """The same for a reduced view."""
        # A few rows of cells at a time, so that no array has the full size.
        for rows in row_bands(np.broadcast_to(0, (len(samples), view.reduce * (view.right - view.left)))):
            top, bottom = (min(view.top + row * view.reduce, view.bottom) for row in (rows.start, rows.stop))
            self._write_cells(samples[rows], view._replace(top=top, bottom=bottom))

    def _write_cells(self, samples: np.ndarray, view: View) -> None:
        box = view._replace(reduce=1)
        areas = cell_sums(np.ones(box.shape, bool), view.reduce)
        for component, values in self._side.pins.items():
            classes, (ys, xs, literals) = self._gathered(component, box)
            counts = np.array([cell_sums(classes == kind, view.reduce) for kind in (FIRST, SECOND)])
            pinned = CellPins(values, counts, literals, ys // view.reduce * areas.shape[1] + xs // view.reduce, areas)
            pinned.write(samples[..., component], self._side.scale_of(component))

    def _gathered(self, component: int, box: View) -> tuple[np.ndarray, list[np.ndarray]]:
        """A component's classes in `box`, and the rows, columns and values of its literals there."""
        classes, found = np.zeros(box.shape, np.uint8), [(*np.zeros((2, 0), int), np.zeros(0, self._side.dtype))]
        for owner, (rows, columns), piece, literals in self._pieces(box):
            if owner == component:
                classes[rows, columns] = piece
                if len(literals):
                    ys, xs = np.nonzero(piece == LITERAL)
                    found.append((rows.start + ys, columns.start + xs, literals))
        return classes, [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def _pieces(self, box: View) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray, np.ndarray]]:
        """For each map of each known tile in `box`: its component, its place there, its classes and their literals."""
        for lane, (maps, literals) in self._known.items():
            if not (shared := _overlap(self._tiles[lane], box)):
                continue
            inside = area_in(shared, self._tiles[lane])
            for component, classes in zip(self._side.pins, maps, strict=True):
                own = literals[:0]
                if len(literals):
                    is_literal, is_inside = classes == LITERAL, np.zeros(classes.shape, bool)
                    own, literals = np.split(literals, [np.count_nonzero(is_literal)])
                    is_inside[inside] = True
                    own = own[is_inside[is_literal]]
                yield component, area_in(shared, box), classes[inside], own

    def _true(self, lane: int) -> _Lane:
        assert self._truth is not None, "only an encoder knows the truth"
        tile, maps, literals = self._tiles[lane], [], []
        for component, values in self._side.pins.items():
            plane = np.ascontiguousarray(self._truth[tile.top : tile.bottom, tile.left : tile.right, component])
            classes = self._side.scale_of(component).outside(plane) * np.uint8(LITERAL)
            for kind, bits in ((SECOND, bits_of(values)[1]), (FIRST, bits_of(values)[0])):
                np.copyto(classes, kind, where=bits_of(plane) == bits, casting="unsafe")
            maps.append(classes)
            literals.append(plane[classes == LITERAL])
        return _Lane(np.stack(maps), np.concatenate(literals))


def area_in(inner: View, outer: View) -> tuple[slice, slice]:
    """Where `inner` lies in an array that covers `outer`."""
    rows = slice(inner.top - outer.top, inner.bottom - outer.top)
    return rows, slice(inner.left - outer.left, inner.right - outer.left)


def _overlap(first: View, second: View) -> View | None:
    left, top = max(first.left, second.left), max(first.top, second.top)
    right, bottom = min(first.right, second.right), min(first.bottom, second.bottom)
    return View(left, top, right, bottom) if left < right and top < bottom else None
