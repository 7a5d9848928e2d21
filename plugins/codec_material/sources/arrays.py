"""Arrays, in memory or in an .npz file: `images`, with either `angles` or `lights` and perhaps `views`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from codec import CodecError, Limits
from codec.pictures.samples import Samples, as_rgb
from codec_material.directions import from_angles
from codec_material.sources.capture import MAX_DIRECTIONS, PictureCapture
from codec_material.sources.trees import Archive, opened

_NEEDS = "the array 'images', and either 'angles' or 'lights'"
_DIRECTIONS = "angles", "lights", "views"
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


class Stack(PictureCapture):
    def __init__(
        self,
        read: Callable[[], Iterable[np.ndarray]],
        shape: tuple[int, ...],
        dtype: np.dtype,
        directions: Mapping[str, Any],
        limits: Limits,
    ) -> None:
        if len(shape) not in (3, 4) or not 1 <= (*shape, 1)[3] <= 4:
            raise CodecError(f"images must be count, height, width, colour (1 to 4); their shape is {shape}")
        if dtype.kind != "f" and not (dtype.kind == "u" and dtype.itemsize <= 2):
            raise CodecError(f"images must be uint8, uint16 or floats; these are {dtype}")
        super().__init__(shape[1], shape[2], *_directions(directions), limits)
        if shape[0] != len(self.lights):
            raise CodecError(f"there are {shape[0]} images but {len(self.lights)} lights")
        self._read = read

    def pictures(self) -> Iterator[np.ndarray]:
        return (as_rgb(Samples.of(picture)) for picture in self._read())


def open_arrays(arrays: Mapping[str, Any], limits: Limits) -> Stack:
    if "images" not in arrays:
        raise CodecError(f"a material needs {_NEEDS}")
    images = arrays["images"]
    shapes = {tuple(np.shape(image)) for image in images} if isinstance(images, Sequence) else set()
    if len(shapes) > 1:
        raise CodecError(f"the images differ in size: {' and '.join(map(str, sorted(shapes)[:2]))}")
    images = np.asarray(images)
    return Stack(lambda: images, images.shape, images.dtype, arrays, limits)


def open_npz(path: Path, limits: Limits) -> Stack:
    """Reads a picture at a time; `numpy.load` would expand them all. Nothing is ever unpickled."""
    archive = Archive(path)
    names = {name.stem: name for name in archive.sizes if name.suffix == ".npy"}
    if "images" not in names:
        raise CodecError(f"{path} needs {_NEEDS}; it has {', '.join(map(repr, list(names)[:20])) or 'no array'}")
    with opened(archive, names["images"]) as file:
        shape, dtype, by_column = _read_header(file, archive.sizes[names["images"]])
    if by_column:
        raise CodecError(f"the images in {path} are in Fortran order; save numpy.ascontiguousarray(images)")
    is_bgr = path.name.lower().endswith(".btf.npz")  # as BTF_helper writes them

    def read() -> Iterator[np.ndarray]:
        with opened(archive, names["images"]) as file:
            _read_header(file, archive.sizes[names["images"]])
            for _ in range(shape[0]):
                picture = as_rgb(Samples.of(_read_values(file, shape[1:], dtype)))
                yield picture[..., ::-1] if is_bgr else picture

    directions = {key: _read_small(archive, name) for key, name in names.items() if key in _DIRECTIONS}
    return Stack(read, shape, dtype, directions, limits)


def _directions(arrays: Mapping[str, Any]) -> tuple[Any, Any]:
    if "lights" in arrays:
        return arrays["lights"], arrays.get("views")
    if "angles" not in arrays:
        raise CodecError(f"a material needs {_NEEDS}")
    angles = np.asarray(arrays["angles"])
    if angles.ndim != 2 or angles.shape[1] != 4 or angles.dtype.kind not in "fiu":
        raise CodecError(f"angles must be rows of light theta, light phi, view theta, view phi, not {angles.shape}")
    radians = np.radians(angles.T, dtype=np.float64)
    return from_angles(*radians[:2]), from_angles(*radians[2:])


def _read_header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype, bool]:
    if (version := npy.read_magic(file)) not in _HEADER_READERS:
        raise ValueError(f"it has .npy version {version}")
    shape, by_column, dtype = _HEADER_READERS[version](file)
    if dtype.kind not in "fiu":
        raise ValueError(f"it holds {dtype}, not numbers")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"its {size:,} bytes cannot hold the shape {shape} that it claims")
    return shape, dtype, by_column


def _read_values(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _read_small(archive: Archive, name: PurePosixPath) -> np.ndarray:
    with opened(archive, name) as file:
        shape, dtype, by_column = _read_header(file, archive.sizes[name])
        if math.prod(shape) > 4 * MAX_DIRECTIONS:
            raise ValueError(f"it has the shape {shape}, but there may be {MAX_DIRECTIONS:,} directions at most")
        return _read_values(file, shape[::-1], dtype).T if by_column else _read_values(file, shape, dtype)
