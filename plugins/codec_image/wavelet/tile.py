"""One tile's latents, and the traversal of channels through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from codec.entropy import kernel_coders
from codec.model import Coder
from codec_image.wavelet.batch import batch_for
from codec_image.wavelet.geometry import Box, Layout, layout
from codec_image.wavelet.kernels.state import Tile
from codec_image.wavelet.kernels.traversal import WITH_PRIOR, traverse
from codec_image.wavelet.weights import Weights


@dataclass(frozen=True)
class TileLatents:
    weights: Weights
    box: Box
    layout: Layout
    state: Tile

    @classmethod
    def blank(
        cls, weights: Weights, steps: np.ndarray, box: Box, components: int, encoding: bool, finest: int = 1
    ) -> "TileLatents":
        shape = layout(weights, box.height, box.width, components, finest)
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
            waiting=np.zeros(bands, np.int64),
            steps=steps,
        )
        return cls(weights, box, shape, state)

    def copy(self) -> "TileLatents":
        return replace(self, state=Tile(self.state.truth, *(array.copy() for array in self.state[1:])))

    def code(self, channels: Sequence[int], coders: Sequence[Coder], detail: int = WITH_PRIOR) -> None:
        run = np.arange(len(self.weights.channels))[list(channels)]  # the kernel would not notice a wrong one
        with kernel_coders(coders, encoding=len(self.state.truth) > 0) as inner:
            traverse(self.layout.geometry, self.state, self.weights.rules, batch_for(self.layout), run, inner, detail)
