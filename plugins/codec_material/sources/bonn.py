"""The University of Bonn's .btf files: factorised (FMF, DFMF) and plain (BDI). Everything is little-endian."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from codec import CodecError, Limits
from codec.support.files import reporting
from codec_material.directions import from_angles
from codec_material.sources import bonn_colour
from codec_material.sources.capture import BLOCK_BYTES, MAX_DIRECTIONS, Block, Capture, check_size

_SIGNATURES = (b"!DFMF08FCR", b"!FMF12FCER", b"!BDIF06R2!", b"!FMF06FCR", b"!FMF06FC")
_FIXED_TABLE_BYTES = 3 * 80 + 4 * 4  # three names, pixels per millimetre and an RGB scale that no reader applies
_ROTATION_BYTES = 36
_TILE_DIRECTIONS, _TILE_TEXELS = 256, 2048
_LOWEST_COSINE = 0.05
_FULL, _SPARSE = 0, 2


class _Cursor:
    """Reads fields, and checks every claimed size against the file's before anything is allocated."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self.file, self.size = path, file, path.stat().st_size

    def skip(self, count: int, what: str) -> int:
        start = self.file.tell()
        if count > self.size - start:
            raise self.fault(f"it is cut or its header lies: {count:,} bytes of {what} would pass the file's end")
        self.file.seek(start + count)
        return start

    def read(self, count: int, what: str) -> bytes:
        self.file.seek(self.skip(count, what))
        return self.file.read(count)

    def fields(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.read(struct.calcsize(f"<{layout}"), what))

    def count(self, what: str) -> int:
        return self.fields("I", what)[0]

    def matrix(self, dtype: str, shape: tuple[int, int], what: str) -> np.ndarray:
        offset = self.skip(math.prod(shape) * np.dtype(dtype).itemsize, what)
        return np.asarray(np.memmap(self.path, dtype, "r", offset, shape))

    def fault(self, cause: str) -> CodecError:
        return CodecError(f"cannot read {self.path}: {cause}")


@dataclass(frozen=True)
class _Head:
    height: int
    width: int
    lights: np.ndarray
    views: np.ndarray
    has_cosine: bool
    limits: Limits


class _Bonn(Capture):
    radiance = True

    def __init__(self, head: _Head) -> None:
        super().__init__(head.height, head.width, head.lights, head.views, head.limits)
        self._cosines = np.maximum(self.lights[:, 2], _LOWEST_COSINE) if head.has_cosine else None

    def _block(self, directions: slice, texels: slice, values: np.ndarray) -> Block:
        return Block(
            directions, texels, values if self._cosines is None else values / self._cosines[directions, None, None]
        )


class _Factors(NamedTuple):
    """One colour channel: the value at a direction and a texel is the dot product of their rows."""

    directions: np.ndarray
    texels: np.ndarray


class _Factorised(_Bonn):
    def __init__(self, head: _Head, channels: list[_Factors], to_rgb: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(head)
        self._channels, self._to_rgb = channels, to_rgb

    def blocks(self, texels: np.ndarray) -> Iterator[Block]:
        count = len(self.lights)
        with np.errstate(all="ignore"):
            angular = [channel.directions.astype(np.float32) for channel in self._channels]
        for start in range(0, len(texels), _TILE_TEXELS):
            chosen = texels[start : start + _TILE_TEXELS]
            with np.errstate(all="ignore"):
                spatial = [channel.texels[chosen].astype(np.float32).T for channel in self._channels]
            for first in range(0, count, _TILE_DIRECTIONS):
                rows = slice(first, min(first + _TILE_DIRECTIONS, count))
                stored = np.empty((rows.stop - first, 3, len(chosen)), np.float32)
                with np.errstate(all="ignore"):  # the caller reports values that are not finite
                    for channel in range(3):
                        np.matmul(angular[channel][rows], spatial[channel], out=stored[:, channel])
                    block = self._block(rows, slice(start, start + len(chosen)), self._to_rgb(stored))
                yield block


class _Plain(_Bonn):
    def __init__(self, head: _Head, cursor: _Cursor) -> None:
        super().__init__(head)
        self._path = cursor.path
        lines, mode = cursor.fields("IB", "the chunk layout")
        if mode not in (_FULL, _SPARSE) or not lines:
            raise cursor.fault(f"storage mode {mode} with {lines} lines a chunk is not supported; only 0 and 2 are")
        mask = np.frombuffer(cursor.read(self.texels, "the mask"), np.uint8)
        self._stored = mask != 0 if mode == _SPARSE else np.ones(self.texels, bool)
        cursor.skip(cursor.count("rotations") * _ROTATION_BYTES, "rotations")
        self._chunk, self._texel_bytes = lines * self.width, len(self.lights) * 3 * 2
        self._offsets = []
        for start in range(0, self.texels, self._chunk):
            size = np.count_nonzero(self._stored[start : start + self._chunk]) * self._texel_bytes
            if (claimed := cursor.count("a chunk's size")) != size:
                raise cursor.fault(f"its header lies: a chunk of {claimed:,} bytes should have {size:,}")
            self._offsets.append(cursor.skip(claimed, "a chunk"))

    def blocks(self, texels: np.ndarray) -> Iterator[Block]:
        most = max(1, min(BLOCK_BYTES // 4 // self._texel_bytes, _TILE_TEXELS))
        bounds = np.searchsorted(texels, np.arange(len(self._offsets) + 1) * self._chunk)
        for chunk in np.flatnonzero(np.diff(bounds)):
            stored = self._stored[chunk * self._chunk :][: self._chunk]
            ranks = np.cumsum(stored) - 1
            for start in range(bounds[chunk], bounds[chunk + 1], most):
                span = slice(start, min(start + most, bounds[chunk + 1]))
                local = texels[span] - chunk * self._chunk
                values = np.zeros((len(local), len(self.lights), 3), np.float16)
                if stored.any():  # mapped afresh each time, so that its pages do not pile up
                    shape = (ranks[-1] + 1, *values.shape[1:])
                    with reporting("read", self._path):
                        mapped = np.memmap(self._path, "<f2", "r", self._offsets[chunk], shape)
                    values[stored[local]] = mapped[ranks[local[stored[local]]]]
                yield self._block(slice(0, len(self.lights)), span, values.transpose(1, 2, 0))


def open_btf(path: Path, limits: Limits) -> Capture:
    with reporting("read", path), path.open("rb") as file, np.errstate(invalid="ignore"):
        cursor = _Cursor(path, file)
        opening = file.read(10)
        signature = next((known for known in _SIGNATURES if opening.startswith(known)), None)
        if signature is None:
            raise cursor.fault(f"it is cut, or not an FMF, DFMF or BDI file: it starts with {opening!r}")
        file.seek(len(signature))
        head = _read_head(cursor, limits)
        if signature.startswith(b"!BDI"):
            return _Plain(head, cursor)
        if signature.endswith(b"R"):
            cursor.skip(cursor.count("rotations") * _ROTATION_BYTES, "rotations")
        if signature.startswith(b"!DFMF"):
            return _read_dfmf(cursor, head)
        return _read_fmf(cursor, head, extended=signature == b"!FMF12FCER")


def _read_head(cursor: _Cursor, limits: Limits) -> _Head:
    has_cosine = _read_table(cursor)
    view_count = cursor.count("the number of views")
    if not 0 < view_count <= MAX_DIRECTIONS:
        raise cursor.fault(f"its header claims {view_count:,} views")
    views, counts, lights, total = [], [], [], 0
    for _ in range(view_count):
        theta, phi, count = cursor.fields("ffI", "a view")
        if (total := total + count) > MAX_DIRECTIONS:
            raise cursor.fault(f"its header claims more than {MAX_DIRECTIONS:,} pairs of a light and a view")
        lights.append(cursor.read(8 * count, "a view's lights"))
        views.append((theta, phi))
        counts.append(count)
    width, height = cursor.fields("II", "the width and height")
    check_size(width * height, total, limits)
    light_angles, view_angles = np.frombuffer(b"".join(lights), "<f4").reshape(-1, 2), np.repeat(views, counts, 0)
    return _Head(height, width, from_angles(*light_angles.T), from_angles(*view_angles.T), has_cosine, limits)


def _read_table(cursor: _Cursor) -> bool:
    """Passes over the table of general facts, and says whether values include the light's cosine."""
    start = cursor.file.tell()
    size, version = cursor.fields("II", "the header")
    if not 1 <= version <= 4:
        raise cursor.fault(f"its header has version {version}; versions 1 to 4 are supported")
    cursor.skip(_FIXED_TABLE_BYTES, "the header")
    has_cosine = version >= 2 and bool(cursor.count("the header"))
    if version >= 3:
        cursor.skip(cursor.count("the header"), "XML")
    if version >= 4:
        if (channels := cursor.count("the header")) != 3:
            raise cursor.fault(f"it has {channels:,} colour channels; only RGB is supported")
        for _ in range(channels):
            cursor.skip(cursor.count("the header"), "a channel's name")
    if (actual := cursor.file.tell() - start) != size:
        raise cursor.fault(f"its header lies: it claims {size:,} bytes but has {actual:,}")
    return has_cosine


def _read_fmf(cursor: _Cursor, head: _Head, extended: bool) -> Capture:
    version = cursor.fields("B", "the extension")[0] if extended else 0
    if version > 2:
        raise cursor.fault(f"its FMF extension has version {version}; versions up to 2 are supported")
    is_log = version >= 1 and cursor.count("the extension")
    if version >= 2:
        cursor.skip(2 * math.prod(cursor.fields("II", "the extension")), "the height map")
    cursor.count("the number of components")
    directions, texels = len(head.lights), head.width * head.height
    rows, columns = _read_factors(cursor, (3 * directions, texels), (3 * texels, directions))
    by_direction = (len(rows), len(columns)) == (3 * directions, texels)
    channels = [_Factors(rows[c::3], columns) if by_direction else _Factors(columns, rows[c::3]) for c in range(3)]
    return _Factorised(head, channels, bonn_colour.MODELS[bonn_colour.LOG_RGB if is_log else bonn_colour.RGB])


def _read_dfmf(cursor: _Cursor, head: _Head) -> Capture:
    _, model, *numbers = cursor.fields("Ii12f", "the colour model")
    to_rgb = partial(bonn_colour.affine, numbers[3:], numbers[:3]) if model == 3 else bonn_colour.MODELS.get(model)
    if to_rgb is None:
        raise cursor.fault(f"colour model {model} is not supported")
    shape = len(head.lights), head.width * head.height
    pairs = [_read_factors(cursor, shape, shape[::-1]) for _ in range(3)]
    return _Factorised(head, [_Factors(a, b) if len(a) == shape[0] else _Factors(b, a) for a, b in pairs], to_rgb)


def _read_factors(cursor: _Cursor, *shapes: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    size, rank, rows, columns = cursor.fields("BIII", "a factor's header")
    if size not in (2, 4, 8) or not rank:
        raise cursor.fault(f"its header lies: a factor has {rank:,} components of {size} bytes")
    if (rows, columns) not in shapes:
        raise cursor.fault(f"its header lies: a factor is {rows}x{columns}, not {shapes[0][0]}x{shapes[0][1]}")
    cursor.skip(rank * size, "singular values")  # the second factor includes them already
    return cursor.matrix(f"<f{size}", (rows, rank), "a factor"), cursor.matrix(f"<f{size}", (columns, rank), "a factor")
