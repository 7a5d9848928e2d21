"""A picture's latents: its tiles, and the side information that they share."""

import copy
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from codec.entropy import Echo
from codec.model import Coder, Corners, Latents, View
from codec.support.threads import parallel_map
from codec_image.wavelet.analysis import analyse
from codec_image.wavelet.kernels.latents import start
from codec_image.wavelet.kernels.traversal import SYMBOLS_ONLY
from codec_image.wavelet.side import Side
from codec_image.wavelet.synthesis import render
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import Weights
from codec_image.wavelet.windows import Plan, groups_from, held_levels, plans_for, tile_boxes


class ImageLatents(Latents):
    def __init__(self, weights: Weights, shape: tuple[int, ...], depth: int, side: Side):
        self.weights, self.shape, self.depth, self.side = weights, shape, depth, side
        self._boxes = tile_boxes(shape)
        self.lanes, self.precedence = len(self._boxes), weights.precedence
        self._finest = dict.fromkeys(range(self.lanes), 1)  # for each lane that is held, its finest level
        self._tiles: dict[int, TileLatents] = {}
        self._visible: Collection[int] = range(len(weights.channels))

    @classmethod
    def of(cls, weights: Weights, pixels: np.ndarray, importance: np.ndarray | None = None) -> Self:
        """Analyse a picture. `importance` runs from 0 to 1, and has its height and width."""
        side, tiles = analyse(weights, pixels, importance)
        latents = cls(weights, pixels.shape, 8 * pixels.itemsize, side)
        latents._tiles = dict(enumerate(parallel_map(latents._started, tiles)))
        return latents

    @property
    def tiles(self) -> list[TileLatents]:
        """In the order of their lanes. Narrowed latents have only those that they need."""
        return [self._tile(lane) for lane in self._finest]

    def narrow(self, view: View, plain: Corners | None = None) -> None:
        """With `plain`, also hold what the plain reconstruction of that box needs."""
        plans = plans_for(self.weights, self.shape, view, plain)
        self.view, self._finest = view, held_levels(plans)
        coarseness = self.side.gains.coarseness()
        self._visible = set().union(*(plan.visible_channels(self.depth, coarseness) for plan in plans))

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
        return render(plan, self.tiles, self.side, 16)

    def _pixels(self, tiles: list[TileLatents]) -> np.ndarray:
        return render(Plan.of(self.weights, self.shape, self.view), tiles, self.side, self.depth)

    def _tile(self, lane: int) -> TileLatents:
        """A decoder's tile is allocated on first use, when it is known whether it is needed."""
        if lane not in self._tiles:
            steps, box = self.side.gains.steps(self.weights), self._boxes[lane]
            blank = TileLatents.blank(self.weights, steps, box, self.shape[2], False, self._finest[lane])
            self._tiles.setdefault(lane, self._started(blank))
        return self._tiles[lane]

    def _started(self, tile: TileLatents) -> TileLatents:
        start(tile.layout.geometry, tile.state, np.array([0, *self.side.planes]))
        return tile
