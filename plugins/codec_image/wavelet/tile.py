"""One tile's latents, and the traversal of a channel through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from codec.model import Coder
from codec_image.wavelet.batch import batch_for
from codec_image.wavelet.geometry import Box, Layout, layout
from codec_image.wavelet.kernels import typed_once
from codec_image.wavelet.kernels.latents import refresh_guide
from codec_image.wavelet.kernels.state import Batch, Tile
from codec_image.wavelet.kernels.sweeps import advance, open_plane
from codec_image.wavelet.weights import Weights

Exchange = Callable[[Batch, int, int], np.ndarray]
"""Given a batch, its last sweep and its number of decisions, gives their symbols, or fewer where the stream was cut."""

_advance = typed_once(advance)
_NO_SYMBOLS = np.empty(0, np.int32)


@dataclass(frozen=True)
class TileLatents:
    weights: Weights
    box: Box
    layout: Layout
    state: Tile

    @classmethod
    def blank(cls, weights: Weights, box: Box, components: int, encoding: bool) -> "TileLatents":
        shape = layout(weights, box.height, box.width, components)
        room, bands = shape.latent_room, len(shape.geometry.bands)
        state = Tile(
            truth=np.zeros(room if encoding else 0, np.int16),
            known=np.zeros(room, np.int16),
            context=np.zeros(shape.context_room, np.int8),
            scores=np.zeros(room, np.uint8),
            flags=np.zeros(room, np.uint8),
            guides=np.zeros(shape.guide_room, np.int16),
            planes=np.zeros(bands, np.int64),
            found=np.zeros(bands, np.int64),
        )
        return cls(weights, box, shape, state)

    def copy(self) -> "TileLatents":
        return replace(self, state=Tile(self.state.truth, *(array.copy() for array in self.state[1:])))

    def code(self, channel: int, coder: Coder) -> None:
        encoding = len(self.state.truth) > 0

        def exchange(batch: Batch, turn: int, count: int) -> np.ndarray:
            frequencies = batch.frequencies[: count * self.weights.alphabets[turn]].reshape(count, -1)
            return coder.code(frequencies, batch.symbols[:count] if encoding else None)

        self.traverse(channel, exchange, with_prior=True, with_guides=True, run_ahead=encoding)

    def reveal(self, channel: int) -> None:
        self.traverse(channel, lambda batch, turn, count: batch.symbols[:count], run_ahead=True)

    def traverse(
        self,
        channel: int,
        exchange: Exchange,
        *,
        with_prior: bool = False,
        with_guides: bool = False,
        run_ahead: bool = False,
    ) -> None:
        weights, geometry, state = self.weights, self.layout.geometry, self.state
        group, first, last = weights.channels[channel].tolist()
        members = geometry.bands["group"] == group
        highest = int(state.planes[members].max(initial=0))
        batch = batch_for(self.layout.latents)
        step = partial(_advance, geometry, state, weights.rules, batch)
        for stage in range(min(first, 2 * highest), last - 1, -1):
            plane, likely = divmod(stage, 2)
            if likely:
                open_plane(geometry, state, group, plane)
            if likely and with_guides:
                self._refresh_guides(int(geometry.bands["level"][members].min()))
            turn, stop = (0, weights.likely_sweeps) if likely else (weights.likely_sweeps, len(weights.alphabets))
            turn, count = step(_NO_SYMBOLS, group, plane, turn, stop, with_prior, run_ahead)
            while count:
                symbols = np.ascontiguousarray(exchange(batch, turn - 1, count), np.int32)
                if len(symbols) < count:
                    step(symbols, group, plane, turn, turn, with_prior, run_ahead)  # absorb what arrived, and no more
                    return
                turn, count = step(
                    _NO_SYMBOLS if run_ahead else symbols, group, plane, turn, stop, with_prior, run_ahead
                )

    def _refresh_guides(self, finest: int) -> None:
        weights, sizes = self.weights, self.layout.sizes
        room = np.empty(8 * int(sizes[max(finest, 2)].prod()), np.int32)
        refresh_guide(self.layout.geometry, self.state, finest, sizes, weights.lifting, weights.steps, room)
