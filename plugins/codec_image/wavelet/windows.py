"""Which coefficients a view of a picture is made from, and so which tiles, levels and channels it needs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from codec.errors import LimitError
from codec.model import Corners, View
from codec_image.wavelet.geometry import Box, level_sizes, tiles
from codec_image.wavelet.weights import LEVELS, Weights

MAX_SIDE = 1 << 17  # a picture one pixel thin still pays for the padding around each band
LANCZOS_LOBES = 3

_LIFTING_REACH = 2  # coefficients on each side of a sample that four lifting steps draw on
_ERROR_PER_BIN = 0.35  # the root mean square of what is unknown, with a dead zone
_PASSED = 0.35  # so much of the details that are just too fine for a reduced picture gets through its filter
_INVISIBLE = 0.7  # levels of the result; the filter differs from a full decode's by about as much
_PLANS_KEPT = 16  # one decode asks for its plan several times


class Window(NamedTuple):
    """A rectangle of one level's coefficients, or of the low-pass picture that has their size."""

    rows: range
    columns: range

    @classmethod
    def of(cls, tile: Box, level: int) -> "Window":
        edges = (tile.top, tile.top + tile.height), (tile.left, tile.left + tile.width)
        return cls(*(range(start >> level, -(-stop >> level)) for start, stop in edges))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __and__(self, other: "Window") -> "Window":
        return Window(*(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(self, other, strict=True)))

    def widened(self, margin: int) -> "Window":
        return Window(*(range(span.start - margin, span.stop + margin) for span in self))

    def sources(self, size: tuple[int, int], margin: int = 0) -> "Window":
        """The coefficients of the next coarser level, which has `size`, from which these samples are rebuilt."""
        halved = Window(*(range(span.start // 2, (span.stop + 1) // 2) for span in self))
        return halved.widened(_LIFTING_REACH + margin).clipped(size)

    def doubled(self, size: tuple[int, int]) -> "Window":
        """What inverting these coefficients gives. Only the samples of which they are the `sources` are right."""
        return Window(*(range(2 * span.start, 2 * span.stop) for span in self)).clipped(size)

    def clipped(self, size: tuple[int, int]) -> "Window":
        return self & Window(range(size[0]), range(size[1]))

    def corner_of(self, tile: Box, level: int) -> tuple[int, int]:
        """Where a tile's coefficients begin, seen from this window."""
        return (tile.top >> level) - self.rows.start, (tile.left >> level) - self.columns.start

    def meets(self, tile: Box, level: int) -> bool:
        top, left = self.corner_of(tile, level)
        return (-tile.height >> level) < top < len(self.rows) and (-tile.width >> level) < left < len(self.columns)


@dataclass(frozen=True, eq=False)
class Plan:
    """The way from the latents to one view."""

    weights: Weights
    shape: tuple[int, ...]
    view: View
    networks: frozenset[int]
    """The levels whose coefficients a network corrects."""
    windows: dict[int, Window]
    """The coefficients that take part, for each level from the `finest` on."""

    @staticmethod
    @lru_cache(maxsize=_PLANS_KEPT)
    def of(weights: Weights, shape: tuple[int, ...], view: View | None = None, plain: bool = False) -> "Plan":
        """A `plain` plan runs no network."""
        view, sizes = view or View(0, 0, shape[1], shape[0]), level_sizes(*shape[:2])
        networks = frozenset(level for level in weights.synthesis if 1 << level > view.reduce and not plain)
        window, windows = samples_for(view, shape), {}
        for level in range(finest_level(view), LEVELS + 1):
            margin = network_reach(weights, level) if level in networks else 0
            window = windows[level] = window.sources(sizes[level], margin)
        return Plan(weights, shape, view, networks, windows)

    @property
    def finest(self) -> int:
        return finest_level(self.view)

    def visible_channels(self, depth: int, coarseness: np.ndarray) -> set[int]:
        """The channels that change the view by more than its rounding to `depth` bits does.

        `coarseness` says, by role and level, how many times the weights' own the stream's steps may be.
        """
        levels = np.arange(self.finest, LEVELS + 1)
        group, first, _ = self.weights.channels.T
        is_in_group = self.weights.groups[:, levels] == group[:, None, None]
        if self.view.reduce == 1:
            return set(np.flatnonzero(is_in_group.any(axis=(1, 2))).tolist())
        passed = np.select([1 << levels > self.view.reduce, 1 << levels == self.view.reduce], [1, _PASSED])
        steps = np.sqrt(abs(self.weights.energy[levels, 1])) * passed * coarseness[:, levels]
        bins = (is_in_group * steps).max(axis=(1, 2)) * 2 ** ((first + 1) / 2)  # as wide as before each channel
        errors = _ERROR_PER_BIN * bins * (2**depth - 1) / self.view.reduce
        return set(np.flatnonzero(errors > _INVISIBLE).tolist())


def network_reach(weights: Weights, level: int) -> int:
    """Each layer of a level's network looks one coefficient further, and so do the slopes among its inputs."""
    return len(weights.synthesis[level].table) + 1


def finest_level(view: View) -> int:
    """A reduced picture is filtered down from the low-pass one of twice its size, so it takes that level's details.

    The low-pass picture of its own size would need less, but its samples sit at the corners of their cells, and it
    is too aliased to be moved to their centres. The smallest pictures, which are mostly edge, go one level further.
    """
    return max(1, view.reduce.bit_length() - 1 - (view.reduce >= 16))


def samples_for(view: View, shape: tuple[int, ...]) -> Window:
    """What a view reads of the low-pass picture that its finest level is inverted to."""
    level = finest_level(view) - 1
    reach = (view.reduce >> level) * LANCZOS_LOBES + 1 if view.reduce > 1 else 0
    edges = (view.top, view.bottom), (view.left, view.right)
    spans = (range((start >> level) - reach, -(-stop >> level) + reach) for start, stop in edges)
    return Window(*spans).clipped(level_sizes(*shape[:2])[level])


def tile_boxes(shape: tuple[int, ...]) -> list[Box]:
    if (side := max(shape[:2])) > MAX_SIDE:
        raise LimitError(f"a side of {side:,} pixels is over the image model's limit of {MAX_SIDE:,}")
    return tiles(*shape[:2])


def plans_for(weights: Weights, shape: tuple[int, ...], view: View, plain: Corners | None) -> list[Plan]:
    """For a view, and for the plain reconstruction of a box if that is wanted as well."""
    return [Plan.of(weights, shape, view), *([Plan.of(weights, shape, View(*plain), plain=True)] if plain else [])]


def held_levels(plans: list[Plan]) -> dict[int, int]:
    """For each lane whose tile the plans draw on, the finest level that has to be decoded in it."""
    weights, windows = plans[0].weights, [pair for plan in plans for pair in plan.windows.items()]
    if plans[0].networks and not weights.independent:  # these networks are told a mean over the whole picture
        return dict.fromkeys(range(len(tile_boxes(plans[0].shape))), 1)
    return {
        lane: _finest_decoded(weights, min(levels))
        for lane, box in enumerate(tile_boxes(plans[0].shape))
        if (levels := [level for level, window in windows if window.meets(box, level)])
    }


@lru_cache(maxsize=4 * LEVELS)
def _finest_decoded(weights: Weights, level: int) -> int:
    """A level comes with all the others of its group and, unless the groups are independent, with all there are."""
    while level > 1 and not (
        weights.independent and groups_from(weights, level).isdisjoint(weights.groups[:, 1:level].flat)
    ):
        level -= 1
    return level


@lru_cache(maxsize=4 * LEVELS)
def groups_from(weights: Weights, level: int) -> frozenset[int]:
    """The groups of this level and the coarser ones."""
    return frozenset(weights.groups[:, level:].ravel().tolist())
