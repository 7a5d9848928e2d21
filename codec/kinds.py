"""The one place that tells pictures from other data.

The core reads, measures and presents pictures itself. Other data goes to its model, and comes back, untouched. Ask
`kind_of` and use what it gives; nothing else looks at `Model.takes_pictures` or tests `Header.depth`.

Each method imports what it needs, so that looking inside a stream loads neither numpy nor Pillow.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from codec.header import Header
from codec.limits import Limits
from codec.model import Model

if TYPE_CHECKING:
    from codec.pictures.metadata import Metadata


@dataclass(frozen=True)
class Source:
    """What a model analyses, and what the header says of it."""

    data: Any
    depth: int = 0
    metadata: bytes = b""


class Kind:
    """Data that only its model understands."""

    is_picture = False
    """A picture is read from any open file, and a folder is a batch of them. Other models open a local path."""

    def source_suffixes(self) -> set[str] | None:
        """The suffixes of the files that a batch takes from a folder, or None if a folder is one source."""
        return None

    def read(self, source: Any, *, frame: int | None, keep_metadata: bool, limits: Limits) -> Source:
        return Source(source)

    def metadata(self, header: Header, limits: Limits) -> Metadata | None:
        """What a picture's stream says besides its samples. Other data has none."""
        return None

    def present(self, data: Any, header: Header, output: str, limits: Limits) -> Any:
        """A model's synthesis, as `decode` returns it."""
        return data


class Pictures(Kind):
    is_picture = True

    def source_suffixes(self) -> set[str]:
        from codec.pictures.folders import picture_suffixes

        return picture_suffixes()

    def read(self, source: Any, *, frame: int | None, keep_metadata: bool, limits: Limits) -> Source:
        from codec.pictures.reading import read_picture

        picture = read_picture(source, frame=frame, keep_metadata=keep_metadata, limits=limits)
        return Source(picture.pixels, 8 * picture.pixels.itemsize, picture.metadata)

    def metadata(self, header: Header, limits: Limits) -> Metadata:
        from codec.pictures.metadata import Metadata

        return Metadata.unpack(header.metadata, header.shape[2], header.depth, limits)

    def present(self, data: Any, header: Header, output: str, limits: Limits) -> Any:
        from codec.pictures.presenting import present

        return present(data, header.metadata, output, limits)


PICTURES, OTHER_DATA = Pictures(), Kind()


def kind_of(subject: Header | Model | type[Model]) -> Kind:
    """The kind of data that a stream holds, or that a model takes."""
    is_picture = subject.depth if isinstance(subject, Header) else subject.takes_pictures
    return PICTURES if is_picture else OTHER_DATA
