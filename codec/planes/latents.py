"""`Latents` whose channels are maps of integers."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from codec.errors import CodecError
from codec.model import Coder, Latents
from codec.planes.kernels.state import MOST_BITS, UNIT
from codec.planes.tile import Tile

_TILE_SIDE = 512
_SAMPLED_ROWS = 128


class MapLatents(Latents):
    """Maps of `shape` (channels, height, width), each sample from 0 to 2^bits - 1. They are coded without loss.

    An encoder gives the `maps`; a decoder does not. `synthesise` gets `known()`. An absent channel is at `baseline`,
    by default the middle of its range. `bits` and `baseline` are one number or one for each channel, and both sides
    must give the same.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        bits: int | Sequence[int],
        synthesise: Callable[[np.ndarray], Any],
        maps: np.ndarray | None = None,
        baseline: float | Sequence[float] | None = None,
    ) -> None:
        self.shape, self._synthesise, self._maps = tuple(shape), synthesise, maps
        self._bits = np.broadcast_to(bits, shape[0]).astype(int)
        if not np.isin(self._bits, range(1, MOST_BITS + 1)).all():
            raise CodecError(f"a map takes 1 to {MOST_BITS} bits, not {bits}")
        tops = 2**self._bits - 1
        self._baseline = np.broadcast_to(tops / 2 if baseline is None else baseline, shape[0])
        if not ((self._baseline >= 0) & (self._baseline <= tops)).all():
            raise CodecError("a map's baseline must lie within its range of levels")
        if maps is not None:
            if maps.shape != self.shape or maps.dtype.kind not in "iu":
                raise CodecError(f"the maps must be integers of shape {self.shape}, not {maps.dtype} of {maps.shape}")
            if maps.min() < 0 or (maps.max(axis=(1, 2)) > tops).any():
                raise CodecError(f"the maps hold {maps.min()} to {maps.max()}, which does not fit {bits} bits")
        self._areas = _tile_areas(*shape[1:])
        self._tiles: dict[int, Tile] = {}
        self._revealed: set[int] = set()
        self.lanes = len(self._areas)

    def code(self, channel: int, lane: int, coder: Coder) -> None:
        rows, columns = self._areas[lane]
        if lane not in self._tiles:
            self._tiles[lane] = Tile((rows.stop - rows.start, columns.stop - columns.start))
        truth = None if self._maps is None else self._maps[channel, rows, columns]
        baseline = round(float(self._baseline[channel]) * UNIT)
        self._tiles[lane].code(channel, int(self._bits[channel]), baseline, truth, coder)

    def reveal(self, channel: int) -> None:
        self._revealed.add(channel)

    def copy(self) -> Self:
        other = copy.copy(self)
        other._tiles = {lane: tile.copy() for lane, tile in self._tiles.items()}
        other._revealed = set(self._revealed)
        return other

    @property
    def present(self) -> list[int]:
        """The channels of which anything is known."""
        return sorted(self._revealed.union(*(tile.levels for tile in self._tiles.values())))

    def known(self) -> np.ndarray:
        """Every map as float32 levels. A channel that was cut is there at a lower resolution, interpolated."""
        known = np.empty(self.shape, np.float32)
        known[:] = self._baseline[:, None, None]
        for lane, tile in self._tiles.items():
            for channel, levels in tile.levels.items():
                np.multiply(levels, np.float32(1 / UNIT), out=known[channel][self._areas[lane]])
        if self._maps is not None:
            for channel in self._revealed:
                known[channel] = self._maps[channel]
        return known

    def synthesise(self) -> Any:
        return self._synthesise(self.known())


def _tile_areas(height: int, width: int) -> list[tuple[slice, slice]]:
    """Equal tiles of about `_TILE_SIDE` squared samples: square where the map has room, long where it is thin."""

    def split(length: int, other: int) -> list[slice]:
        parts = -(-length * min(other, _TILE_SIDE) // _TILE_SIDE**2)
        return [slice(*ends) for ends in pairwise(length * part // parts for part in range(parts + 1))]

    return list(product(split(height, width), split(width, height)))


def estimate_sizes(maps: np.ndarray) -> list[float]:
    """Roughly the bytes that each map takes: the entropy of its levels or of their differences, whichever is less."""

    def entropy(numbers: np.ndarray) -> float:
        shares = np.unique(numbers, return_counts=True)[1] / numbers.size
        return float(-shares @ np.log2(shares))

    sampled = maps[:, :: -(-maps.shape[1] // _SAMPLED_ROWS)].astype(np.int16)
    bits = [min(entropy(rows), entropy(np.diff(rows, prepend=rows[:, :1]))) for rows in sampled]
    return [1 + each * maps[0].size / 8 for each in bits]
