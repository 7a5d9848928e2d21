"""Encoding, decoding and truncating, from one file to the bytes of another."""

import io
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from codec.batch.locations import Local, Location, local
from codec.batch.notices import warnings_to
from codec.errors import CodecError, CodecWarning, DamagedStreamError
from codec.header import Header, read_header
from codec.kinds import kind_of
from codec.limits import Limits
from codec.registry import command_showing, load_model, model_class
from codec.stream import as_bytes, inspect, truncate

SUFFIX = ".shc"
ARRAY_SUFFIX = ".npy"


@dataclass(frozen=True)
class Product:
    data: bytes
    suffix: str
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Operation(ABC):
    """It is sent to workers, so it holds plain values and imports its machinery only when run."""

    limits: Limits
    options: Mapping[str, Any]
    """Keyword arguments of the library's function."""

    def run(self, source: Location) -> Product:
        with source.open() as file:
            return self.convert(file)

    def convert(self, source: IO[bytes] | str) -> Product:
        messages: list[str] = []
        with warnings_to(messages.append):
            data, suffix = self._convert(source)
        return Product(data, suffix, tuple(dict.fromkeys(messages)))

    @abstractmethod
    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        """The output's contents and suffix."""

    @abstractmethod
    def output_names(self, name: str) -> dict[str, list[str]]:
        """For each suffix that the product of a folder's file may have, the names that it can take, best first."""

    def batch_suffixes(self) -> set[str] | None:
        """Of the files to take from a folder; None if a folder is one source. Raises what every file would."""
        return {SUFFIX}

    def is_equivalent(self, file: IO[bytes], product: Product) -> bool:
        """Whether a file holds what the product does, although its bytes differ."""
        return False

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        """All that decides a product, besides its source. Weights count by their `digest`, wherever they lie."""
        options = dict(self.options)
        if options.get("weights"):
            with local(options["weights"]).open() as file:
                options["weights"] = digest(file)
        return [type(self).__name__, sorted(options.items())]


@dataclass(frozen=True)
class Encode(Operation):
    model: str
    settings: Mapping[str, str] = field(default_factory=dict)

    def run(self, source: Location) -> Product:
        if kind_of(model_class(self.model)).is_picture:
            return super().run(source)
        if not isinstance(source, Local):
            raise CodecError(f"the model {self.model!r} reads only local files and folders")
        return self.convert(source.path)

    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        from codec.encoding import encode

        _configure_readers(self.limits)
        settings = parse_settings(self.model, self.settings)
        return encode(source, model=self.model, limits=self.limits, **self.options, **settings), SUFFIX

    def output_names(self, name: str) -> dict[str, list[str]]:
        return {SUFFIX: [name + SUFFIX]}

    def batch_suffixes(self) -> set[str] | None:
        parse_settings(self.model, self.settings)
        return kind_of(load_model(self.model, self.options["weights"])).source_suffixes()

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        fingerprint = load_model(self.model, self.options["weights"]).fingerprint  # the bundled weights may change
        return [*super().recipe(digest), self.model, fingerprint, sorted(self.settings.items())]


@dataclass(frozen=True)
class Decode(Operation):
    suffix: str | None = None
    """Of the files to write. By default that is .png, .tif for the modes that PNG lacks, and .npy for other data."""
    quality: int | None = None

    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        from codec.decoding import decode
        from codec.pictures.writing import TIFF_ONLY_MODES, picture_file

        self._check_format()
        stream = as_bytes(source, self.limits)
        header, _ = read_header(stream, self.limits)
        metadata = kind_of(header).metadata(header, self.limits)
        if metadata is None and self.suffix not in (None, ARRAY_SUFFIX):
            raise _not_writable(header, "a picture", f"leave the suffix out to get an {ARRAY_SUFFIX} file")
        data = decode(stream, output="numpy", limits=self.limits, **self.options)
        self._warn_of_damage(stream)
        if metadata is None or self.suffix == ARRAY_SUFFIX:
            return _array_file(data, header), ARRAY_SUFFIX
        suffix = self.suffix or (".tif" if metadata.mode in TIFF_ONLY_MODES else ".png")
        return picture_file(data, metadata, suffix, self.quality), suffix

    def output_names(self, name: str) -> dict[str, list[str]]:
        """Both a.png.shc and a.shc would like a.png. Whichever cannot have it keeps more of its own name."""
        stem = name[: -len(SUFFIX)]
        return {
            suffix: [stem] * stem.endswith(suffix) + [stem + suffix, name + suffix]
            for suffix in ([self.suffix] if self.suffix else [".png", ".tif", ARRAY_SUFFIX])
        }

    def batch_suffixes(self) -> set[str] | None:
        self._check_format()
        return super().batch_suffixes()

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        return [*super().recipe(digest), self.suffix, self.quality]

    def is_equivalent(self, file: IO[bytes], product: Product) -> bool:
        """A picture's bytes depend on the libraries that compressed it, so its samples and tags are compared."""
        import numpy as np

        from codec.pictures.reading import read_picture

        _configure_readers(self.limits)
        read = partial(read_picture, keep_metadata=True, limits=self.limits)
        try:
            with warnings_to(lambda message: None):
                found, wanted = read(file), read(io.BytesIO(product.data))
        except CodecError:
            return False
        return found.metadata == wanted.metadata and np.array_equal(found.pixels, wanted.pixels)

    def _check_format(self) -> None:
        from codec.pictures.writing import format_for

        if self.suffix and self.suffix != ARRAY_SUFFIX:
            format_for(self.suffix, self.quality)
        elif self.quality is not None:
            raise CodecError("--quality needs a format that has one; give --format jpg, webp or avif")

    def _warn_of_damage(self, stream: bytes) -> None:
        if self.options.get("salvage"):
            try:
                inspect(stream, limits=self.limits)
            except DamagedStreamError as error:
                warnings.warn(f"{error}; only the channels before it were decoded", CodecWarning, stacklevel=1)


@dataclass(frozen=True)
class Truncate(Operation):
    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        return truncate(source, limits=self.limits, **self.options), SUFFIX

    def output_names(self, name: str) -> dict[str, list[str]]:
        return {SUFFIX: [name]}


def parse_settings(model: str, texts: Mapping[str, str]) -> dict[str, Any]:
    """A model's settings, from the way they are written on a command line."""
    parsers, settings = model_class(model).settings, {}
    for name, text in texts.items():
        if name not in parsers:
            raise CodecError(f"the model {model!r} has no setting {name!r}; it has: {', '.join(parsers) or 'none'}")
        try:
            settings[name] = parsers[name](text)
        except ValueError as error:
            raise CodecError(f"{text!r} is no value for the setting {name!r}: {error}") from error
    return settings


def _array_file(data: Any, header: Header) -> bytes:
    import numpy as np

    array = np.asarray(data) if hasattr(data, "__array__") else None
    if array is None or array.dtype.hasobject:
        raise _not_writable(header, "a picture or an array", "read it with codec.decode in Python")
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _not_writable(header: Header, wanted: str, otherwise: str) -> CodecError:
    command = command_showing(header.model)
    advice = f"try `codec {command}`" if command else otherwise
    return CodecError(f"this is a stream of the model {header.model!r}, not {wanted}; {advice}")


def _configure_readers(limits: Limits) -> None:
    """The process is ours, so Pillow's own pixel limit can follow ours, and its readers can be kept quiet."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = limits.pixels
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("imagecodecs", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
