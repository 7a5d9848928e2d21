"""A picture's latents: its tiles, and the side information that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from codec.entropy import Echo
from codec.errors import DamagedStreamError, LimitError
from codec.model import Coder, Latents
from codec.support.threads import parallel_map
from codec_image.wavelet.colour import ColourTransform
from codec_image.wavelet.geometry import level_sizes, tiles
from codec_image.wavelet.kernels.latents import quantise, start
from codec_image.wavelet.kernels.lifting import split
from codec_image.wavelet.kernels.traversal import SYMBOLS_ONLY
from codec_image.wavelet.synthesis import synthesise
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import LEVELS, Weights

MAX_SIDE = 1 << 17  # a picture one pixel thin still pays for the padding around each band


@dataclass(frozen=True)
class Side:
    colour: ColourTransform
    planes: tuple[int, ...]
    """How many bit planes each level has, from level 1 on."""

    def to_bytes(self) -> bytes:
        nibbles = sum(count << 4 * index for index, count in enumerate(self.planes))
        return nibbles.to_bytes(4, "little") + self.colour.means + self.colour.axes

    @classmethod
    def from_bytes(cls, data: bytes, components: int) -> "Side":
        if len(data) != 4 + components + (6 if components >= 3 else 0):
            raise DamagedStreamError("the stream is damaged: its side information has the wrong size")
        nibbles = int.from_bytes(data[:4], "little")
        colour = ColourTransform(data[4 : 4 + components], data[4 + components :])
        colour.matrix()
        return cls(colour, tuple(nibbles >> 4 * index & 15 for index in range(LEVELS)))


class ImageLatents(Latents):
    def __init__(self, weights: Weights, shape: tuple[int, ...], depth: int, side: Side, tiles: list[TileLatents]):
        self.weights, self.shape, self.depth, self.side, self.tiles = weights, shape, depth, side, tiles
        self.lanes, self.precedence = len(tiles), weights.precedence

    @classmethod
    def blank(cls, weights: Weights, shape: tuple[int, ...], depth: int, side: Side) -> Self:
        return cls(weights, shape, depth, side, _blank_tiles(weights, shape, encoding=False))._started()

    @classmethod
    def of(cls, weights: Weights, pixels: np.ndarray) -> Self:
        """Analyse a picture."""
        blank, colour = _blank_tiles(weights, pixels.shape, encoding=True), ColourTransform.fit(pixels)

        def analyse_component(component: int) -> list[int]:
            lowpass, largest = colour.component(pixels, component), []
            for level, size in enumerate(level_sizes(*pixels.shape[:2])[1:], 1):
                quad = np.zeros((4, *size), np.int32)
                split(lowpass, quad, weights.lifting)
                lowpass = quad[0]
                corners = ((tile, tile.box.top >> level, tile.box.left >> level) for tile in blank)
                largest.append(
                    max(quantise(t.layout.geometry, t.state, quad, level, component, *at) for t, *at in corners)
                )
            return largest

        largest = np.max(parallel_map(analyse_component, range(pixels.shape[2])), axis=0)
        side = Side(colour, tuple(int(magnitude).bit_length() for magnitude in largest))
        return cls(weights, pixels.shape, 8 * pixels.itemsize, side, blank)._started()

    def _started(self) -> Self:
        planes = np.array([0, *self.side.planes])
        parallel_map(lambda tile: start(tile.layout.geometry, tile.state, planes), self.tiles)
        return self

    def code(self, channel: int, lane: int, coder: Coder) -> None:
        self.code_run([channel], lane, [coder])

    def code_run(self, channels: Sequence[int], lane: int, coders: Sequence[Coder]) -> None:
        self.tiles[lane].code(channels, coders)

    def reveal(self, channel: int) -> None:
        parallel_map(lambda tile: tile.code([channel], [Echo()], SYMBOLS_ONLY), self.tiles)

    def copy(self) -> Self:
        return type(self)(self.weights, self.shape, self.depth, self.side, [tile.copy() for tile in self.tiles])

    def synthesise(self) -> np.ndarray:
        return self._pixels(list(self.tiles))

    def finish(self) -> np.ndarray:
        return self._pixels(self.tiles)

    def _pixels(self, tiles: list[TileLatents]) -> np.ndarray:
        return self.side.colour.pixels(synthesise(self.weights, self.shape, tiles), self.depth)


def _blank_tiles(weights: Weights, shape: tuple[int, ...], encoding: bool) -> list[TileLatents]:
    height, width, components = shape
    if max(height, width) > MAX_SIDE:
        raise LimitError(f"a side of {max(height, width):,} pixels is over the image model's limit of {MAX_SIDE:,}")
    return [TileLatents.blank(weights, box, components, encoding) for box in tiles(height, width)]
