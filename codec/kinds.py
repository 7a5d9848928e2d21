"""The one place that tells pictures from other data.

The core reads, measures and presents pictures itself. Other data goes to its model, and comes back, untouched. Ask
`kind_of` and use what it gives; nothing else looks at `Model.takes_pictures` or tests `Header.depth`.

Each method imports what it needs, so that looking inside a stream loads neither numpy nor Pillow.
"""

from __future__ import annotations

import copy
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
    from codec.pictures.reading import Picture

_COPIES_OF_WIDE_SAMPLES = 4  # `Model.encoding_memory` is told no type, and answers for 16 bits


class Analysed(NamedTuple):
    """A model's analysis, and what else the header says of its source."""

    analysis: Analysis
    sample_type: tuple[str, int] = ("u", 0)
    """`Header.sample_kind` and `Header.depth`."""
    metadata: bytes = b""
    max_error: Callable[[Any], float] | None = None
    """How far off the worst sample of a synthesis is."""


class Kind:
    """Data that only its model understands."""

    is_picture = False
    """A picture is read from any open file, and a folder is a batch of them. Other models open a local path."""

    def source_suffixes(self, among: set[str]) -> set[str] | None:
        """Which of a folder's suffixes a batch takes, or None if a folder is one source."""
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

    def source_suffixes(self, among: set[str]) -> set[str]:
        from codec.pictures.folders import picture_suffixes

        return picture_suffixes(among)

    def analyse(self, model: Model, source: Any, request: Request, frame: int | None, keep_metadata: bool) -> Analysed:
        from codec.pictures.colour import has_display_colours
        from codec.pictures.masks import read_mask
        from codec.pictures.metadata import Metadata
        from codec.pictures.quality import Fidelity
        from codec.pictures.reading import read_picture

        limits = request.limits
        reading = _ReadingLimits(**asdict(limits), estimate=model.encoding_memory)
        picture = read_picture(source, frame=frame, keep_metadata=keep_metadata, limits=reading, exact=model.exact)
        pixels, components = picture.pixels, picture.pixels.shape[2]
        limits.check("pixels", model.padded_pixels(pixels.shape))
        memory = model.encoding_memory(pixels.shape) + _COPIES_OF_WIDE_SAMPLES * pixels.size * max(
            0, pixels.itemsize - 2
        )
        # Sampling a metric synthesises from a copy of the latents.
        limits.check("memory", memory * (2 if callable(request.metric) else 1))
        metadata = Metadata.of(picture.metadata, components, pixels.dtype.str[1:], limits)
        request = replace(request, has_alpha=metadata.has_alpha(components))
        if request.metric == "perceptual":  # to tell may take a colour profile's conversion
            request = replace(request, has_display_colours=has_display_colours(metadata))
        if request.importance is not None:
            request = replace(request, importance=read_mask(request.importance, pixels.shape, limits))
        analysis = model.analyse(pixels, request)
        if analysis.values is None:
            analysis = replace(analysis, values=_sampled_values(analysis, picture, metadata, request))
        fidelity, sample_type = Fidelity(picture.original, metadata), (pixels.dtype.kind, 8 * pixels.itemsize)
        return Analysed(replace(analysis, psnr=fidelity.psnr), sample_type, picture.metadata, fidelity.max_error)

    def metadata(self, header: Header, limits: Limits) -> Metadata:
        from codec.pictures.metadata import Metadata

        return Metadata.of(header.metadata, header.shape[2], header.dtype, limits)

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


def _sampled_values(analysis: Analysis, picture: Picture, metadata: Metadata, request: Request) -> list[float]:
    from codec.pictures.presenting import present
    from codec.pictures.quality import Fidelity, mse
    from codec.shapley.channels import sample_values

    metric = request.metric
    loss: Callable[[Any], float] = partial(mse, picture.pixels)
    if callable(metric):
        show = partial(present, metadata=picture.metadata, output="pil", limits=request.limits)
        original = show(picture.pixels)

        def loss(decoded: Any) -> float:
            return float(metric(original, show(decoded)))

    elif metadata.extent:
        loss = partial(Fidelity(picture.original, metadata).mse, most=1)
    latents, players = analysis.latents, len(analysis.sizes) - analysis.closing
    if analysis.closing:
        latents = copy.copy(latents)
        latents.precedence = [pair for pair in latents.precedence if max(pair) < players]
    return [*sample_values(latents, players, loss), *[0.0] * analysis.closing]
