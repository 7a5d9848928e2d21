"""A set of picture files, one for each direction."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO

import imagecodecs
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from codec import CodecError, LimitError, Limits
from codec_material.sources.capture import PictureCapture, as_rgb
from codec_material.sources.trees import Tree, opened

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".hdr")
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
_DEEP_READERS = {"PNG": imagecodecs.png_decode, "TIFF": imagecodecs.tiff_decode}  # Pillow rounds their colour to 8 bits
_RESOLUTION = re.compile(rb"\n\n(?:-Y (\d{1,9}) \+X (\d{1,9})|\+X (\d{1,9}) -Y (\d{1,9}))\n")
_RADIANCE_HEADER_BYTES = 1 << 16
_MOST_BYTES_A_PIXEL = 32


class Photographs(PictureCapture):
    """Pixels are taken as stored. A camera that points down writes an arbitrary EXIF orientation, so it is ignored."""

    def __init__(
        self, tree: Tree, names: Sequence[PurePosixPath], lights: ArrayLike, views: ArrayLike | None, limits: Limits
    ) -> None:
        self._tree, self._names = tree, names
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
            with opened(self._tree, name) as file:
                data = file.read(self._tree.sizes[name])
                picture = as_rgb(_decode_radiance(data) if self.radiance else _decode(data))
            if picture.shape != (self.height, self.width, 3) or picture.dtype.kind not in "uf":
                raise CodecError(f"cannot use {name}: its samples are {picture.dtype} of shape {picture.shape}")
            yield picture

    def _size(self, name: PurePosixPath) -> tuple[int, int]:
        with opened(self._tree, name) as file:
            if _is_radiance(name):
                height, width = _radiance_shape(_resolution(file.read(_RADIANCE_HEADER_BYTES)))
                return width, height
            image = _open(file)
            # Pillow reports a TIFF's size after turning it upright.
            return (image.tag_v2[256], image.tag_v2[257]) if hasattr(image, "tag_v2") else image.size


def _open(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        raise ValueError(f"it is not a picture in one of the formats {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError as error:
        raise LimitError(f"pixels: {error}") from error


def _decode(data: bytes) -> np.ndarray:
    image = _open(io.BytesIO(data))
    if image.format in _DEEP_READERS and image.mode not in ("1", "P", "CMYK", "LAB"):
        samples = _DEEP_READERS[image.format](data)
        is_planar = samples.ndim == 3 and len(samples) <= 4 < samples.shape[2] and image.format == "TIFF"
        return np.moveaxis(samples, 0, -1) if is_planar else samples
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _is_radiance(name: PurePosixPath) -> bool:
    return name.suffix.lower() == ".hdr"


def _resolution(data: bytes) -> re.Match[bytes]:
    if match := _RESOLUTION.search(data, 0, _RADIANCE_HEADER_BYTES):
        return match
    raise ValueError("it has no Radiance resolution line of the form '-Y height +X width' or '+X width -Y height'")


def _radiance_shape(resolution: re.Match[bytes]) -> tuple[int, int]:
    return int(resolution[1] or resolution[4]), int(resolution[2] or resolution[3])


def _decode_radiance(data: bytes) -> np.ndarray:
    """ATRIUM's files say '+X w -Y h'. Like btf-extractor, take that for rows stored bottom first."""
    resolution = _resolution(data)
    usual = b"\n\n-Y %d +X %d\n" % _radiance_shape(resolution)
    picture = imagecodecs.rgbe_decode(data[: resolution.start()] + usual + data[resolution.end() :])
    return picture if resolution[1] else picture[::-1]
