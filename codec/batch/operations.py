"""Encoding, decoding and truncating, from one file to the bytes of another."""

import io
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from codec.batch.growth import Growth, growth_of
from codec.batch.locations import Local, Location, local
from codec.batch.notices import warnings_to
from codec.errors import CodecError, CodecWarning
from codec.header import Header
from codec.kinds import kind_of
from codec.limits import Limits
from codec.model import Model
from codec.registry import command_showing, load_model, model_class
from codec.sources import Source, opened
from codec.stream import truncate
from codec.targets import Target
from codec.viewport import Viewport

if TYPE_CHECKING:
    from codec.reception import Reception

SUFFIX = ".shc"
ARRAY_SUFFIX = ".npy"


@dataclass(frozen=True)
class Product:
    data: bytes
    suffix: str
    warnings: tuple[str, ...]
    growth: Growth | None = None


@dataclass(frozen=True)
class Operation(ABC):
    """It is sent to workers, so it holds plain values and imports its machinery only when run."""

    limits: Limits
    options: Mapping[str, Any]
    """Keyword arguments of the library's function."""

    @property
    def reads_partly(self) -> bool:
        """Whether the end of a source may play no part."""
        return False

    def run(self, source: Location) -> Product:
        with source.open(self.reads_partly) as file:
            return self.convert(file)

    def needed_part(self, file: IO[bytes]) -> IO[bytes]:
        """A file that can seek, holds no more of the source than decides the product, and gives the same one."""
        return file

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

    def batch_suffixes(self, among: set[str]) -> set[str] | None:
        """Of the files to take from a folder; None if a folder is one source. Raises what every file would."""
        return {SUFFIX}

    def is_equivalent(self, file: IO[bytes], product: Product) -> bool:
        """Whether a file holds what the product does, although its bytes differ."""
        return False

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        """All that decides a product, besides its source. An option's file counts by its `digest`, not by its path."""
        options = dict(self.options)
        for name in filter(options.get, ("weights", "importance")):
            with local(options[name]).open() as file:
                options[name] = digest(file)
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

    def convert(self, source: IO[bytes] | str) -> Product:
        if isinstance(source, str) or self.options.get("max_bytes") or self.options.get("bpp"):
            return super().convert(source)
        file = source if source.seekable() else io.BytesIO(source.read())
        product = super().convert(file)
        return replace(product, growth=growth_of(file, product.data, self.limits))

    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        from codec.encoding import encode

        _configure_readers(self.limits)
        settings = parse_settings(self.model, self.settings)
        return encode(source, model=self.model, limits=self.limits, **self.options, **settings), SUFFIX

    def output_names(self, name: str) -> dict[str, list[str]]:
        return {SUFFIX: [name + SUFFIX]}

    def batch_suffixes(self, among: set[str]) -> set[str] | None:
        parse_settings(self.model, self.settings)
        return kind_of(self._loaded()).source_suffixes(among)

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        fingerprint = self._loaded().fingerprint  # the bundled weights may change
        return [*super().recipe(digest), self.model, fingerprint, sorted(self.settings.items())]

    def _loaded(self) -> Model:
        return load_model(self.model, self.options["weights"], self.options["preset"])


@dataclass(frozen=True)
class Decode(Operation):
    suffix: str | None = None
    """Of the files to write. By default that is .png, .tif for the modes that PNG lacks, and .npy for other data."""
    quality: int | None = None

    @property
    def reads_partly(self) -> bool:
        return self.options["k"] is not None or self.options["reduce"] > 1

    def needed_part(self, file: IO[bytes]) -> IO[bytes]:
        if not self.reads_partly:
            return file
        source = Source(file)
        kept = source.copy = bytearray()
        self._reception(source.header(self.limits)).read(source)
        return io.BytesIO(kept)

    def _convert(self, source: IO[bytes] | str) -> tuple[bytes, str]:
        from codec.pictures.writing import TIFF_ONLY_MODES, picture_file

        self._check_format()
        with opened(source) as stream:
            header = stream.header(self.limits)
            metadata = kind_of(header).metadata(header, self.limits)
            if metadata is None and self.suffix not in (None, ARRAY_SUFFIX):
                raise _not_writable(header, "a picture", f"leave the suffix out to get an {ARRAY_SUFFIX} file")
            reception = self._reception(header)
            data = reception.present(reception.decode(stream, self.options["salvage"]), "numpy")
        if reception.damage:
            warnings.warn(f"{reception.damage}; only the channels before it were decoded", CodecWarning, stacklevel=1)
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

    def batch_suffixes(self, among: set[str]) -> set[str] | None:
        self._check_format()
        return super().batch_suffixes(among)

    def recipe(self, digest: Callable[[IO[bytes]], str]) -> list[Any]:
        return [*super().recipe(digest), self.suffix, self.quality]

    def is_equivalent(self, file: IO[bytes], product: Product) -> bool:
        """A picture's bytes depend on the libraries that compressed it, so its samples and tags are compared."""
        from codec.pictures.reading import read_picture

        _configure_readers(self.limits)
        read = partial(read_picture, keep_metadata=True, limits=self.limits, exact=True)
        try:
            with warnings_to(lambda message: None):
                found, wanted = read(file), read(io.BytesIO(product.data))
        except CodecError:
            return False
        first, second = ((p.metadata, p.pixels.shape, p.pixels.dtype, p.pixels.tobytes()) for p in (found, wanted))
        return first == second

    def _check_format(self) -> None:
        from codec.pictures.writing import format_for

        if self.suffix and self.suffix != ARRAY_SUFFIX:
            format_for(self.suffix, self.quality)
        elif self.quality is not None:
            raise CodecError("--quality needs a format that has one; give --format jpg, webp or avif")

    def _reception(self, header: Header) -> "Reception":
        from codec.reception import Reception

        target, viewport = Target(self.options["k"]), Viewport(self.options["box"], self.options["reduce"])
        return Reception.admit(header, target, viewport, None, self.options["weights"], self.limits)


@dataclass(frozen=True)
class Truncate(Operation):
    @property
    def reads_partly(self) -> bool:
        return True

    def needed_part(self, file: IO[bytes]) -> IO[bytes]:
        return io.BytesIO(self._convert(file)[0])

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
