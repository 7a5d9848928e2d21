"""A folder of streams as a dataset for torch. Each picture costs only the bytes and the pixels that are asked for."""

import os
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch.utils.data import Dataset

from codec.batch.locations import Local, Stored, locate
from codec.batch.operations import SUFFIX
from codec.batch.planning import suffix_of
from codec.errors import CodecError
from codec.header import Header
from codec.kinds import kind_of
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.presenting import check_output
from codec.pictures.resizing import cropped
from codec.reception import Reception
from codec.registry import ModelChoice, Weights
from codec.sources import Source
from codec.targets import Target
from codec.viewport import Viewport


class StreamDataset(Dataset):
    """The pictures in the .shc files under `folder`, a path or an fsspec URL, in the order of their names.

    One of `k`, `max_bytes` and `bpp` says how much of each file is read. `reduce` divides each side. `crop`, a side or
    a (height, width) in reduced pixels, takes a box at a random place, which torch's seed decides; a smaller picture
    is padded with zeros. An item is what `decode` gives for `output`, passed through `transform`. With `labels`, it
    comes in a pair with the index in `classes` of the subfolder that holds it.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        k: int | None = None,
        max_bytes: int | None = None,
        bpp: float | None = None,
        reduce: int = 1,
        crop: int | tuple[int, int] | None = None,
        labels: bool = False,
        transform: Callable[[Any], Any] | None = None,
        output: str = "torch",
        model: ModelChoice | None = None,
        weights: Weights = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        check_output(output)
        self._target, self._reduce, self._crop = Target(k, max_bytes, bpp), Viewport(None, reduce).reduce, _sides(crop)
        self._transform, self._output = transform, output
        self._model, self._weights, self._limits = model, weights, limits
        place = locate(os.fspath(folder))
        if not (isinstance(place, Stored) and place.is_folder()):
            raise CodecError(f"{place} is not a folder")
        self._folder = place.path if isinstance(place, Local) else place.name
        self.names = [name for name in place.visible_files() if suffix_of(name) == SUFFIX]
        """Of the streams, relative to the folder."""
        if not self.names:
            raise CodecError(f"{place} holds no {SUFFIX} file; `codec encode FOLDER -o STREAMS` makes them")
        if labels and (stray := next((name for name in self.names if "/" not in name), None)):
            raise CodecError(f"{place / stray} has no label, since it lies in no subfolder")
        self.classes = sorted({_class_of(name) for name in self.names}) if labels else []
        self._labels = {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Any:
        name, folder = self.names[index], locate(self._folder)  # a forked worker cannot use its parent's connection
        assert isinstance(folder, Stored)
        with (folder / name).open(partly=self._target != Target() or self._reduce > 1) as file:
            try:
                picture = self._picture(Source(file))
            except CodecError as error:
                raise type(error)(f"{folder / name}: {error}") from error
        item = self._transform(picture) if self._transform else picture
        return (item, self._labels[_class_of(name)]) if self._labels else item

    def _picture(self, source: Source) -> Any:
        header = source.header(self._limits)
        if not kind_of(header).is_picture:
            raise CodecError(f"this is a stream of the model {header.model!r}, not a picture")
        source.end = self._target.byte_count(header, source.position) or source.end
        viewport = Viewport(self._random_box(header), self._reduce)
        reception = Reception.admit(header, self._target, viewport, self._model, self._weights, self._limits)
        picture = reception.present(reception.decode(source), self._output)
        if self._crop and viewport.size(header) != self._crop[::-1]:
            return cropped(picture, (0, 0, self._crop[1], self._crop[0]), self._output)
        return picture

    def _random_box(self, header: Header) -> tuple[int, int, int, int] | None:
        if not self._crop:
            return None
        height, width = (min(side * self._reduce, size) for side, size in zip(self._crop, header.shape, strict=False))
        top, left = (int(torch.randint(room + 1, ())) for room in (header.shape[0] - height, header.shape[1] - width))
        return left, top, left + width, top + height


def _class_of(name: str) -> str:
    return name.partition("/")[0]


def _sides(crop: Any) -> tuple[int, int] | None:
    if crop is None:
        return None
    sides = crop if isinstance(crop, tuple | list) else (crop, crop)
    if (
        len(sides) != 2
        or not all(isinstance(side, Integral) and not isinstance(side, bool) for side in sides)
        or min(sides) < 1
    ):
        raise CodecError(f"crop must be a positive whole number, or two for height and width, not {crop!r}")
    return int(sides[0]), int(sides[1])
