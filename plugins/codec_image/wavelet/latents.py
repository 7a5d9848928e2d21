"""A picture's latents: its tiles, and the side information that they share."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from codec.entropy import Echo
from codec.errors import DamagedStreamError
from codec.model import Coder, Latents, View
from codec.support.threads import parallel_map
from codec_image.wavelet.colour import ColourTransform
from codec_image.wavelet.geometry import level_sizes
from codec_image.wavelet.kernels.latents import quantise, start
from codec_image.wavelet.kernels.lifting import split
from codec_image.wavelet.kernels.traversal import SYMBOLS_ONLY
from codec_image.wavelet.synthesis import render
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import LEVELS, Weights
from codec_image.wavelet.windows import Corners, Plan, groups_from, held_levels, plans_for, tile_boxes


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
    def __init__(self, weights: Weights, shape: tuple[int, ...], depth: int, side: Side):
        self.weights, self.shape, self.depth, self.side = weights, shape, depth, side
        self._boxes = tile_boxes(shape)
        self.lanes, self.precedence = len(self._boxes), weights.precedence
        self._finest = dict.fromkeys(range(self.lanes), 1)  # for each lane that is held, its finest level
        self._tiles: dict[int, TileLatents] = {}
        self._visible: Collection[int] = range(len(weights.channels))

    @classmethod
    def blank(cls, weights: Weights, shape: tuple[int, ...], depth: int, side: Side) -> Self:
        return cls(weights, shape, depth, side)

    @classmethod
    def of(cls, weights: Weights, pixels: np.ndarray) -> Self:
        """Analyse a picture."""
        blank = [TileLatents.blank(weights, box, pixels.shape[2], encoding=True) for box in tile_boxes(pixels.shape)]
        colour = ColourTransform.fit(pixels)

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
        latents = cls(weights, pixels.shape, 8 * pixels.itemsize, side)
        latents._tiles = dict(enumerate(parallel_map(latents._started, blank)))
        return latents

    @property
    def tiles(self) -> list[TileLatents]:
        """In the order of their lanes. Narrowed latents have only those that they need."""
        return [self._tile(lane) for lane in self._finest]

    def narrow(self, view: View, plain: Corners | None = None) -> None:
        """With `plain`, also hold what the plain reconstruction of that box needs."""
        plans = plans_for(self.weights, self.shape, view, plain)
        self.view, self._finest = view, held_levels(plans)
        self._visible = set().union(*(plan.visible_channels(self.depth) for plan in plans))

    def shows(self, channel: int) -> bool:
        return channel in self._visible

    def needed_lanes(self, channel: int) -> list[int]:
        weights, group = self.weights, int(self.weights.channels[channel, 0])
        if self.view is None or not weights.independent:
            return list(self._finest)
        levels = set(self._finest.values())
        # A channel that does not show is still read by the prior of any other group at its levels or below them.
        has_readers = {*weights.groups[:, min(levels)].tolist()} != {group}
        if not (self.shows(channel) or has_readers):
            return []
        holding = {level for level in levels if group in groups_from(weights, level)}
        return [lane for lane, finest in self._finest.items() if finest in holding]

    def code(self, channel: int, lane: int, coder: Coder) -> None:
        self.code_run([channel], lane, [coder])

    def code_run(self, channels: Sequence[int], lane: int, coders: Sequence[Coder]) -> None:
        self._tile(lane).code(channels, coders)

    def reveal(self, channel: int) -> None:
        parallel_map(lambda tile: tile.code([channel], [Echo()], SYMBOLS_ONLY), self.tiles)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._tiles = {lane: tile.copy() for lane, tile in self._tiles.items()}
        return twin

    def synthesise(self) -> np.ndarray:
        return self._pixels(self.tiles)

    def finish(self) -> np.ndarray:
        tiles, self._tiles = self.tiles, {}
        return self._pixels(tiles)

    def plain(self, box: Corners | None = None) -> np.ndarray:
        """The 16-bit picture that the latents give with no network. A box is bit for bit that part of the whole."""
        plan = Plan.of(self.weights, self.shape, View(*box) if box else None, plain=True)
        return render(plan, self.tiles, self.side.colour, 16)

    def _pixels(self, tiles: list[TileLatents]) -> np.ndarray:
        return render(Plan.of(self.weights, self.shape, self.view), tiles, self.side.colour, self.depth)

    def _tile(self, lane: int) -> TileLatents:
        """A decoder's tile is allocated on first use, when it is known whether it is needed."""
        if lane not in self._tiles:
            blank = TileLatents.blank(self.weights, self._boxes[lane], self.shape[2], False, self._finest[lane])
            self._tiles.setdefault(lane, self._started(blank))
        return self._tiles[lane]

    def _started(self, tile: TileLatents) -> TileLatents:
        start(tile.layout.geometry, tile.state, np.array([0, *self.side.planes]))
        return tile
