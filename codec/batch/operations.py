"""Encoding, decoding and truncating, from one file to the bytes of another."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import codec
from codec.batch.locations import Local, Location
from codec.errors import CodecError, DamagedStreamError
from codec.header import read_header
from codec.limits import Limits
from codec.pictures.metadata import Metadata
from codec.stream import as_bytes

SUFFIX = ".shc"


@dataclass(frozen=True)
class Product:
    data: bytes
    suffix: str = SUFFIX
    warning: str = ""


@dataclass(frozen=True)
class Operation(ABC):
    """It is sent to workers, so it holds plain values and imports its machinery only when run."""

    limits: Limits
    options: Mapping[str, Any]
    """Keyword arguments of the library's function."""

    @abstractmethod
    def run(self, source: Location) -> Product: ...

    @abstractmethod
    def output_names(self, name: str, siblings: Collection[str]) -> dict[str, str]:
        """For each suffix that `run` may choose, the name of the product of a folder's file."""

    def batch_suffixes(self) -> set[str] | None:
        """Of the files to take from a folder; None if a folder is one source. Raises what every file would."""
        return {SUFFIX}


@dataclass(frozen=True)
class Encode(Operation):
    model: str
    weights: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    def run(self, source: Location) -> Product:
        from codec.registry import model_class

        arguments = {"model": self.model, "weights": self.weights, "limits": self.limits, **self.options}
        arguments |= parse_settings(self.model, self.settings)
        if model_class(self.model).takes_pictures:
            _configure_readers(self.limits)
            with source.open() as file:
                return Product(codec.encode(file, **arguments))
        if not isinstance(source, Local):
            raise CodecError(f"the model {self.model!r} reads only local files and folders")
        return Product(codec.encode(source.name, **arguments))

    def output_names(self, name: str, siblings: Collection[str]) -> dict[str, str]:
        return {SUFFIX: name + SUFFIX}

    def batch_suffixes(self) -> set[str] | None:
        from codec.pictures.folders import picture_suffixes
        from codec.registry import load_model

        parse_settings(self.model, self.settings)
        return picture_suffixes() if load_model(self.model, self.weights).takes_pictures else None


@dataclass(frozen=True)
class Decode(Operation):
    suffix: str | None = None
    """Of the files to write. By default that is .png, or .tif for the modes that PNG lacks."""

    def run(self, source: Location) -> Product:
        from codec.pictures.writing import TIFF_ONLY_MODES, picture_file

        with source.open() as file:
            stream = as_bytes(file, self.limits)
        header, _ = read_header(stream, self.limits)
        if not header.depth:
            raise CodecError(f"this is a stream of the model {header.model!r}, not a picture; try `codec render`")
        metadata = Metadata.unpack(header.metadata, header.shape[2], header.depth, self.limits)
        suffix = self.suffix or (".tif" if metadata.mode in TIFF_ONLY_MODES else ".png")
        samples = codec.decode(stream, output="numpy", limits=self.limits, **self.options)
        return Product(picture_file(samples, metadata, suffix), suffix, self._damage(stream))

    def output_names(self, name: str, siblings: Collection[str]) -> dict[str, str]:
        stem = name[: -len(SUFFIX)]

        def named(suffix: str) -> str:  # a.png.shc gives a.png, unless a.shc needs that name
            is_free = stem.endswith(suffix) and stem.removesuffix(suffix) + SUFFIX not in siblings
            return stem if is_free else stem + suffix

        return {suffix: named(suffix) for suffix in ([self.suffix] if self.suffix else [".png", ".tif"])}

    def _damage(self, stream: bytes) -> str:
        if self.options.get("salvage"):
            try:
                codec.inspect(stream, limits=self.limits)
            except DamagedStreamError as error:
                return f"{error}; only the channels before it were decoded"
        return ""


@dataclass(frozen=True)
class Truncate(Operation):
    def run(self, source: Location) -> Product:
        with source.open() as file:
            return Product(codec.truncate(file, limits=self.limits, **self.options))

    def output_names(self, name: str, siblings: Collection[str]) -> dict[str, str]:
        return {SUFFIX: name}


def parse_settings(model: str, texts: Mapping[str, str]) -> dict[str, Any]:
    """A model's settings, from the way they are written on a command line."""
    from codec.registry import model_class

    parsers, settings = model_class(model).settings, {}
    for name, text in texts.items():
        if name not in parsers:
            raise CodecError(f"the model {model!r} has no setting {name!r}; it has: {', '.join(parsers) or 'none'}")
        try:
            settings[name] = parsers[name](text)
        except ValueError as error:
            raise CodecError(f"{text!r} is no value for the setting {name!r}: {error}") from error
    return settings


def _configure_readers(limits: Limits) -> None:
    """The process is ours, so Pillow's own pixel limit can follow ours, and its readers can be kept quiet."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = limits.pixels
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("imagecodecs", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
