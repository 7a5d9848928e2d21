"""The one place that tells pictures from other data.

The core reads, measures and presents pictures itself. Other data goes to its model, and comes back, untouched. Ask
`kind_of` and use what it gives; nothing else looks at `Model.takes_pictures` or tests `Header.depth`.

Each method imports what it needs, so that looking inside a stream loads neither numpy nor Pillow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from codec.header import Header
from codec.limits import Limits
from codec.model import Analysis, Model, Request

if TYPE_CHECKING:
    from codec.pictures.metadata import Metadata


class Analysed(NamedTuple):
    """A model's analysis, and what else the header says of its source."""

    analysis: Analysis
    depth: int = 0
    metadata: bytes = b""


class Kind:
    """Data that only its model understands."""

    is_picture = False
    """A picture is read from any open file, and a folder is a batch of them. Other models open a local path."""

    def source_suffixes(self) -> set[str] | None:
        """The suffixes of the files that a batch takes from a folder, or None if a folder is one source."""
        return None

    def analyse(self, model: Model, source: Any, request: Request, frame: int | None, keep_metadata: bool) -> Analysed:
        return Analysed(model.analyse(source, request))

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

    def analyse(self, model: Model, source: Any, request: Request, frame: int | None, keep_metadata: bool) -> Analysed:
        from codec.pictures.metadata import Metadata
        from codec.pictures.quality import delivered_psnr
        from codec.pictures.reading import read_picture

        limits = request.limits
        reading = _ReadingLimits(**asdict(limits), estimate=model.encoding_memory)
        picture = read_picture(source, frame=frame, keep_metadata=keep_metadata, limits=reading)
        pixels, depth = picture.pixels, 8 * picture.pixels.itemsize
        limits.check("pixels", model.padded_pixels(pixels.shape))
        # Sampling a metric synthesises from a copy of the latents.
        limits.check("memory", model.encoding_memory(pixels.shape) * (2 if callable(request.metric) else 1))
        analysis = model.analyse(pixels, request)
        if analysis.values is None:
            analysis = replace(analysis, values=_sampled_values(analysis, pixels, picture.metadata, request))
        metadata = Metadata.unpack(picture.metadata, pixels.shape[2], depth, limits)
        psnr = partial(delivered_psnr, source, pixels, metadata)
        return Analysed(replace(analysis, psnr=psnr), depth, picture.metadata)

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


@dataclass(frozen=True, kw_only=True)
class _ReadingLimits(Limits):
    """A reader checks `pixels` before it unpacks a file. These refuse there what could not be encoded even in grey."""

    estimate: Callable[[tuple[int, ...]], int]

    def check(self, name: str, amount: int) -> None:
        super().check(name, amount)
        if name == "pixels":
            side = max(1, math.isqrt(max(0, amount)))
            super().check("memory", self.estimate((side, side, 1)))


def _sampled_values(analysis: Analysis, pixels: Any, metadata: bytes, request: Request) -> list[float]:
    from codec.pictures.presenting import present
    from codec.pictures.quality import mse
    from codec.shapley.channels import sample_values

    metric = request.metric
    loss: Callable[[Any], float] = partial(mse, pixels)
    if callable(metric):
        original = present(pixels, metadata, "pil", request.limits)

        def loss(decoded: Any) -> float:
            return float(metric(original, present(decoded, metadata, "pil", request.limits)))

    return list(sample_values(analysis.latents, len(analysis.sizes), loss))
