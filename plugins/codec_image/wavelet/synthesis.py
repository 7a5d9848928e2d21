"""From latents back to pixels: at each level, correct the coefficients with a network, then invert the wavelet."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from codec.support.threads import parallel_map
from codec_image.wavelet.enhancing import enhance, level_inputs, typical_plane
from codec_image.wavelet.gains import Gains
from codec_image.wavelet.geometry import Box, colour_sets, level_sizes
from codec_image.wavelet.kernels.enhance import Level
from codec_image.wavelet.kernels.latents import Known, dequantise, export
from codec_image.wavelet.kernels.lifting import merge
from codec_image.wavelet.reducing import reduced
from codec_image.wavelet.side import Side
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import LEVELS, Weights
from codec_image.wavelet.windows import Plan, Window, network_reach, samples_for

_THREADED_FROM = 1 << 13  # coefficients; below this, waking a thread takes longer than the work
_STRIP = 128  # rows of the result

Observer = Callable[[int, Level], None]


def render(plan: Plan, tiles: list[TileLatents], side: Side, depth: int) -> np.ndarray:
    """The pixels of a plan's view. `tiles` may be emptied once it has been read, so that its memory can go early.

    The finest level is inverted in strips, so no component is ever held at full size.
    """
    synthesis, view, count = _Synthesis(plan, tiles, side.gains), plan.view, plan.shape[2]
    quads_at = synthesis.finest_quads()
    pixels = np.empty((*view.shape, count), f"u{depth // 8}")

    def render_strip(row: int) -> None:
        top = view.top + row * view.reduce
        strip = view._replace(top=top, bottom=min(top + _STRIP * view.reduce, view.bottom))
        window = samples_for(strip, plan.shape).sources(synthesis.sizes[plan.finest])
        components, window = synthesis.merged(plan.finest, _Patch(quads_at(window), window), threaded=False)
        if view.reduce > 1:
            components, corner = reduced(plan.weights, plan.shape, strip, components, window), (0, 0)
        else:
            corner = strip.top - window.rows.start, strip.left - window.columns.start
        side.colour.compose(components, *corner, pixels[row : row + _STRIP])

    parallel_map(render_strip, range(0, len(pixels), _STRIP))
    return pixels


def synthesise(
    weights: Weights, shape: tuple[int, ...], tiles: list[TileLatents], gains: Gains, observe: Observer
) -> np.ndarray:
    """For training: the whole picture's components. `observe` is shown what each level's network is given."""
    synthesis = _Synthesis(Plan.of(weights, shape), tiles, gains, observe)
    window = synthesis.plan.windows[1]
    return synthesis.merged(1, _Patch(synthesis.finest_quads()(window), window)).values


class _Patch(NamedTuple):
    """Values whose last two axes cover a window."""

    values: np.ndarray
    window: Window

    def at(self, window: Window) -> np.ndarray:
        top, left = (inner.start - outer.start for inner, outer in zip(window, self.window, strict=True))
        return self.values[..., top : top + len(window.rows), left : left + len(window.columns)]


Typical = dict[range, float]
"""For each set of colours, how many planes of a level are typically unknown."""


class _Synthesis:
    """One descent through the levels of a plan."""

    def __init__(self, plan: Plan, tiles: list[TileLatents], gains: Gains, observe: Observer | None = None):
        self.plan, self.sizes = plan, level_sizes(*plan.shape[:2])
        self._tiles, self._gains, self._observe, self._count = tiles, gains, observe, plan.shape[2]
        self._is_tilewise = plan.weights.independent and not observe
        self._typical = {tile.box: dict.fromkeys(colour_sets(self._count), math.inf) for tile in tiles}

    def finest_quads(self) -> Callable[[Window], np.ndarray]:
        """A function that gives the finest level's quads in any part of its window, in an array of their own."""
        plan, lowpass = self.plan, None
        for level in range(LEVELS, plan.finest, -1):
            lowpass = self.merged(level, self._quads(level, lowpass))
        if plan.finest not in plan.networks:
            return partial(self._plain_quads, plan.finest, lowpass)
        quads = self._quads(plan.finest, lowpass)
        return lambda window: quads.at(window).copy()

    def merged(self, level: int, quads: _Patch, threaded: bool = True) -> _Patch:
        """The low-pass picture of the next finer level. This uses the quads up."""
        window = quads.window.doubled(self.sizes[level - 1])
        lowpass = np.empty((self._count, *window.shape), np.int32)
        pairs, lifting = zip(quads.values, lowpass, strict=True), self.plan.weights.lifting
        parallel_map(lambda pair: merge(*pair, lifting), pairs, threaded and _is_large(quads.window))
        return _Patch(lowpass, window)

    def _quads(self, level: int, lowpass: _Patch | None) -> _Patch:
        window, coarser = self.plan.windows[level], self._typical
        if level >= min(self.plan.networks, default=math.inf):
            self._typical = self._typical_planes(level)
        if lowpass is None or level not in self.plan.networks:
            return _Patch(self._plain_quads(level, lowpass, window), window)
        settings = {box: (typical, coarser[box]) for box, typical in self._typical.items()}
        first, *others = settings.values()
        if all(other == first for other in others):
            return self._enhanced(level, lowpass, window, *first, is_last=level == self.plan.finest)
        # A cut leaves the tiles at different stages. Each goes by its own, so that a box needs no distant tile.
        quads = _Patch(np.empty((self._count, 4, *window.shape), np.int32), window)
        for box, setting in settings.items():
            own = window & Window.of(box, level)
            around = window & own.widened(network_reach(self.plan.weights, level))
            quads.at(own)[...] = self._enhanced(level, lowpass, around, *setting).at(own)
        return quads

    def _enhanced(
        self, level: int, lowpass: _Patch, window: Window, typical: Typical, coarser: Typical, is_last: bool = False
    ) -> _Patch:
        weights, (known, unknown) = self.plan.weights, self._latents(level, window)
        if is_last:
            self._tiles.clear()
        quads, low = np.empty(known.shape, np.int32), np.ascontiguousarray(lowpass.at(window))
        for members, plane in typical.items():
            part = slice(members.start, members.stop)
            given = low[part], known[part], unknown[part]
            inputs = level_inputs(weights, self._gains, level, window, given, plane, coarser[members])
            if self._observe:
                self._observe(level, inputs)
            enhance(weights.synthesis[level], inputs, quads[part])
        return _Patch(quads, window)

    def _typical_planes(self, level: int) -> dict[Box, Typical]:
        """For each tile in the level's window. Unless the groups are independent, the whole picture decides."""

        def judged_by(tiles: Sequence[TileLatents], unknown: np.ndarray) -> Typical:
            # A level that is hardly coded yet says little about the step, so stay within a plane of the coarser one.
            return {
                members: min(typical_plane(self.plan.weights, tiles, level, members[0], unknown[members[0]]), plane + 1)
                for members, plane in self._typical[tiles[0].box].items()
            }

        tiles = self._tiles_in(level, self.plan.windows[level])
        if self._is_tilewise:
            return {tile.box: judged_by([tile], np.empty(self._count)) for tile in tiles}
        _, unknown = self._latents(level, Window(*map(range, self.sizes[level])))
        return dict.fromkeys((tile.box for tile in self._tiles), judged_by(self._tiles, unknown))

    def _latents(self, level: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """One level's latents, and how many planes of each are unknown."""
        known, unknown = (np.zeros((self._count, 4, *window.shape), kind) for kind in (np.int16, np.uint8))

        def gather(tile: TileLatents) -> None:
            export(_known(tile), level, known, unknown, *window.corner_of(tile.box, level))

        parallel_map(gather, self._tiles_in(level, window), _is_large(window))
        return known, unknown

    def _plain_quads(self, level: int, lowpass: _Patch | None, window: Window) -> np.ndarray:
        quads = np.empty((self._count, 4, *window.shape), np.int32)
        if lowpass is not None:
            quads[:, 0] = lowpass.at(window)
        for tile in self._tiles_in(level, window):
            dequantise(_known(tile), level, quads, *window.corner_of(tile.box, level))
        self._gains.apply(quads, level, window, inverse=True)
        return quads

    def _tiles_in(self, level: int, window: Window) -> Sequence[TileLatents]:
        return [tile for tile in self._tiles if window.meets(tile.box, level)]


def _known(tile: TileLatents) -> Known:
    state = tile.state
    return Known(tile.layout.geometry.bands, state.known, state.flags, state.planes, state.found, state.steps)


def _is_large(window: Window) -> bool:
    return math.prod(window.shape) >= _THREADED_FROM
