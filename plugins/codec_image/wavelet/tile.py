"""One tile's latents, and the traversal of a channel through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from codec.model import Coder
from codec_image.wavelet.geometry import Box, Layout, layout
from codec_image.wavelet.kernels.dense import aligned_zeros
from codec_image.wavelet.kernels.latents import refresh_guide
from codec_image.wavelet.kernels.prior import CHUNK, CONTEXT, SCRATCH
from codec_image.wavelet.kernels.state import REFINE, Batch, Tile
from codec_image.wavelet.kernels.sweeps import advance, open_plane
from codec_image.wavelet.weights import Weights

Exchange = Callable[[Batch, int, int], np.ndarray]
"""Given a batch, its sweep and its number of decisions, gives their symbols, or fewer where the stream was cut."""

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
        sweeps = self.weights.rules.sweeps
        alphabets = np.where((sweeps["flag"] == REFINE) | (sweeps["block"] > 0), 2, 3).tolist()

        def exchange(batch: Batch, turn: int, count: int) -> np.ndarray:
            frequencies = batch.frequencies[: count * alphabets[turn]].reshape(count, -1)
            return coder.code(frequencies, batch.symbols[:count] if encoding else None)

        self.traverse(channel, exchange, with_prior=True, with_guides=True)

    def reveal(self, channel: int) -> None:
        self.traverse(channel, lambda batch, turn, count: batch.symbols[:count], with_prior=False, with_guides=False)

    def traverse(self, channel: int, exchange: Exchange, *, with_prior: bool, with_guides: bool) -> None:
        weights, geometry, state = self.weights, self.layout.geometry, self.state
        group, first, last = weights.channels[channel].tolist()
        highest = int(state.planes[geometry.bands["group"] == group].max(initial=0))
        batch = self._batch()
        for stage in range(min(first, 2 * highest), last - 1, -1):
            plane, likely = divmod(stage, 2)
            if likely:
                open_plane(geometry, state, group, plane)
            if with_guides and (likely or stage == first):
                self._refresh_guides(group)
            turn, stop = (0, weights.likely_sweeps) if likely else (weights.likely_sweeps, len(weights.rules.sweeps))
            symbols, cut = _NO_SYMBOLS, False
            while True:
                turn, count = advance(
                    geometry, state, weights.rules, batch, symbols, group, plane, turn, stop, with_prior
                )
                if cut:
                    return
                if not count:
                    break
                symbols = exchange(batch, turn, count)
                turn += 1
                if cut := len(symbols) < count:
                    stop = turn  # absorb what arrived, and select no more

    def _batch(self) -> Batch:
        """Room for a sweep that takes every latent. Pages that no sweep reaches are never mapped."""
        most = self.layout.latents
        return Batch(
            ends=np.zeros(len(self.layout.geometry.bands), np.int64),
            places=np.empty((most, 3), np.int16),
            symbols=np.empty(most, np.int32),
            frequencies=np.empty(3 * most, np.uint16),
            scratch=aligned_zeros(SCRATCH),
            gathered=aligned_zeros(CHUNK * CONTEXT, np.int8),
        )

    def _refresh_guides(self, group: int) -> None:
        weights, sizes = self.weights, self.layout.sizes
        finest = int(np.flatnonzero((weights.groups[:, 1:] == group).any(0))[0]) + 1
        room = np.empty(8 * int(sizes[max(finest, 2)].prod()), np.int32)
        refresh_guide(self.layout.geometry, self.state, finest, sizes, weights.lifting, weights.steps, room)
