"""The .shc format for Pillow. Opening reads only the header; numpy, torch and the model load with the pixels."""

from dataclasses import replace
from typing import IO, Any

from PIL import Image, ImageFile

import codec
from codec.errors import CodecError
from codec.header import MAGIC
from codec.kinds import kind_of
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.metadata import Metadata
from codec.sources import Source
from codec.viewport import REDUCTIONS, Viewport

_TARGETS = ("k", "max_bytes", "bpp", "psnr", "max_error")
_ENCODE_OPTIONS = (*_TARGETS, "model", "preset", "weights", "metric", "importance", "keep_metadata", "limits")
# Pillow's usual options, and the parts of the metadata that each replaces.
_INFO_OPTIONS = {"icc_profile": ("profile",), "exif": ("exif",), "xmp": ("xmp",), "dpi": ("resolution", "aspect")}


class UnreadableStreamError(CodecError, OSError):
    """Pillow's callers expect `OSError` of a bad file, and ours expect `CodecError`."""


class ShcImageFile(ImageFile.ImageFile):
    format = "SHC"
    format_description = "shapley-codec stream"

    def _open(self) -> None:
        assert self.fp is not None
        self.decode_options: dict[str, Any] = {}
        """Keyword arguments of `codec.decode`, such as k, box or weights. Set them before the pixels are loaded."""
        self._start = self.fp.tell()
        try:
            # Pillow's own MAX_IMAGE_PIXELS guards `open`; our limit, which `decode_options` can raise, guards `load`.
            header = self._header = Source(self.fp).header(Limits(pixels=1 << 62))
            if not kind_of(header).is_picture:
                raise CodecError(f"this is a stream of the model {header.model!r}, not a picture")
            height, width, components = header.shape
            metadata = Metadata.of(header.metadata, components, header.dtype, DEFAULT_LIMITS)
        except CodecError as error:
            raise UnreadableStreamError(str(error)) from error
        self._size, self._mode = (width, height), metadata.pillow_mode(components, header.depth)
        self.info.update(metadata.pillow_info())
        self.tile = [ImageFile._Tile("shc", (0, 0, width, height), self._start)]

    @property
    def size(self) -> tuple[int, int]:
        """Many of Pillow's methods look at the size before they load, so it follows `decode_options` at once."""
        return self._viewport().size(self._header) if getattr(self, "tile", None) else self._size

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> tuple[str, tuple[int, int, float, float]] | None:
        """Decode at the smallest reduction that is no smaller than `size`. As for JPEG, only the first call counts."""
        if not (self.tile and size) or "reduce" in self.decode_options or self._viewport().overhang(self._header):
            return None
        width, height = self.size
        fitting = [factor for factor in REDUCTIONS if factor * size[0] <= width and factor * size[1] <= height]
        reduce = max(fitting, default=1)
        self.decode_options = self.decode_options | {"reduce": reduce}
        return self.mode, (0, 0, width / reduce, height / reduce)

    def load(self) -> Any:
        if self.tile:
            decoded = self._apply(codec.decode, **self.decode_options)
            self.im, self._size, self.info = decoded.im, decoded.size, decoded.info | self.info
            self.tile, self.readonly = [], 0
            super().verify()  # lets go of the file
        return Image.Image.load(self)

    def verify(self) -> None:
        self._apply(codec.inspect)
        super().verify()

    def _viewport(self) -> Viewport:
        return Viewport(self.decode_options.get("box"), self.decode_options.get("reduce", 1))

    def _apply(self, function: Any, **options: Any) -> Any:
        if self.fp is None:
            raise ValueError("the image's file is closed")
        self.fp.seek(self._start)
        try:
            return function(self.fp, **options)
        except CodecError as error:
            raise UnreadableStreamError(str(error)) from error


def _save(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    given = image.encoderinfo
    options = {name: given[name] for name in _ENCODE_OPTIONS if name in given}
    if "quality" in given:
        raise CodecError(f"a .shc file has no quality setting; give one of {', '.join(_TARGETS)}")
    info = {name: given[name] for name in _INFO_OPTIONS if name in given}
    file.write(codec.encode(_samples(image, info, options), **options))


def _samples(image: Image.Image, info: dict[str, Any], options: dict[str, Any]) -> Any:
    """The current frame. As in Pillow's other formats, a tag that is passed is written in place of the image's own."""
    from codec.pictures.samples import read_samples

    limits = options.get("limits", DEFAULT_LIMITS)
    frame = image.tell() if getattr(image, "is_animated", False) and image.format != "PSD" else None
    samples = read_samples(image, frame=frame, keep_metadata=options.get("keep_metadata", False), limits=limits)
    if not info:
        return samples
    holder = Image.new("L", (1, 1))
    holder.info = {key: value.tobytes() if isinstance(value, Image.Exif) else value for key, value in info.items()}
    passed = read_samples(holder, keep_metadata=True, limits=limits)
    parts = {part: getattr(passed.metadata, part) for key in info for part in _INFO_OPTIONS[key]}
    if info.get("icc_profile"):
        parts |= {"cicp": b"", "gamma": b"", "primaries": b""}
    return replace(samples, orientation=(passed if "exif" in info else samples).orientation).described(**parts)


def register() -> None:
    name = ShcImageFile.format
    Image.register_open(name, ShcImageFile, lambda prefix: prefix.startswith(MAGIC))
    Image.register_save(name, _save)
    Image.register_extension(name, ".shc")
    Image.register_mime(name, "image/x-shapley-codec")
