"""A set of picture files, one for each direction."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from codec import CodecError, LimitError, Limits
from codec.pictures.samples import as_rgb, read_samples, stored_size
from codec_material.sources.capture import PictureCapture
from codec_material.sources.trees import Tree, opened

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".hdr")
_ATRIUM_RESOLUTION = re.compile(rb"\n\n\+X (\d{1,9}) -Y (\d{1,9})\n")
_RADIANCE_HEADER_BYTES = 1 << 16
_MOST_BYTES_A_PIXEL = 32


class Photographs(PictureCapture):
    """Pixels are taken as stored. A camera that points down writes an arbitrary EXIF orientation, so it is ignored."""

    def __init__(
        self, tree: Tree, names: Sequence[PurePosixPath], lights: ArrayLike, views: ArrayLike | None, limits: Limits
    ) -> None:
        self._tree, self._names, self._limits = tree, names, limits
        self.radiance = _is_radiance(names[0])
        width, height = self._size(names[0])
        super().__init__(height, width, lights, views, limits)
        for name in names:
            if _is_radiance(name) != self.radiance:
                raise CodecError(f"the photographs mix HDR with other formats: {names[0]} and {name}")
            if (size := self._size(name)) != (width, height):
                raise CodecError(
                    f"the photographs differ in size: {names[0]} is {width}x{height} but {name} is {size[0]}x{size[1]}"
                )
            if tree.sizes[name] > _MOST_BYTES_A_PIXEL * self.texels + limits.metadata:
                raise LimitError(f"{name} has {tree.sizes[name]:,} bytes, too many for a picture of {width}x{height}")

    def pictures(self) -> Iterator[np.ndarray]:
        for name in self._names:
            with self._opened(name) as file:
                data = file.read(self._tree.sizes[name])
                picture = as_rgb(
                    read_samples(_as_atrium_means_it(data) if self.radiance else data, limits=self._limits)
                )
            if picture.shape != (self.height, self.width, 3) or picture.dtype.kind not in "uf":
                raise CodecError(f"cannot use {name}: its samples are {picture.dtype} of shape {picture.shape}")
            yield picture

    def _size(self, name: PurePosixPath) -> tuple[int, int]:
        with self._opened(name) as file:
            source = _as_atrium_means_it(file.read(_RADIANCE_HEADER_BYTES)) if _is_radiance(name) else file
            return stored_size(source, limits=self._limits)

    @contextmanager
    def _opened(self, name: PurePosixPath) -> Iterator[IO[bytes]]:
        """A refusal says which of the photographs it is about."""
        with opened(self._tree, name) as file:
            try:
                yield file
            except CodecError as error:
                raise type(error)(f"cannot read {self._tree.path / name}: {error}") from error


def _is_radiance(name: PurePosixPath) -> bool:
    return name.suffix.lower() == ".hdr"


def _as_atrium_means_it(data: bytes) -> bytes:
    """ATRIUM's files say '+X w -Y h'. Like btf-extractor, take that for rows stored bottom first."""
    if not (line := _ATRIUM_RESOLUTION.search(data, 0, _RADIANCE_HEADER_BYTES)):
        return data
    return data[: line.start()] + b"\n\n+Y %s +X %s\n" % line.group(2, 1) + data[line.end() :]
