"""The model `image`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from codec.errors import CodecError, DamagedStreamError
from codec.header import Header
from codec.model import Analysis, Latents, Model, Request, View
from codec_image.ending.latents import LAYERS, Ending
from codec_image.ending.weights import EndingWeights
from codec_image.exact.latents import ExactLatents
from codec_image.exact.pins import Pins
from codec_image.exact.preparing import choose_side, lossy_picture
from codec_image.exact.side import Side as ExactSide
from codec_image.exact.valuing import with_pins_and_ending
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.memory import exact_memory, exact_view_memory, peak_memory, view_memory
from codec_image.wavelet.side import Side
from codec_image.wavelet.valuation import close_precedence, error_left, rank_channels
from codec_image.wavelet.weights import LEVELS, Weights
from codec_image.wavelet.windows import tile_boxes

if TYPE_CHECKING:
    from codec.training import Trainee

_WEIGHTS = Path(__file__).parents[1] / "weights"


class ImageModel(Model):
    """Bit planes of a wavelet transform, coded with a learned prior and rebuilt by a learned synthesis.

    Weights that have an ending add three channels, after which every sample is exact.
    """

    metrics = ("mse", "perceptual")
    takes_importance = True
    bundled_weights = tuple(_WEIGHTS / f"{name}.safetensors" for name in ("image-2", "image-2-fast", "image-1"))
    preset_weights = MappingProxyType({"fast": bundled_weights[1]})

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__(weights)
        path = weights or self.bundled_weights[0]
        self.weights = Weights.read(path)
        try:
            self.ending = EndingWeights(self.weights.tensors)
        except (LookupError, ValueError) as error:
            raise CodecError(f"{path} holds an ending that the model 'image' cannot use: {error}") from error
        self.fingerprint = self.weights.fingerprint
        self.exact = any(name.startswith("ending.") for name in self.weights.tensors)

    def analyse(self, source: np.ndarray, request: Request) -> Analysis:
        is_for_the_eye = request.metric == "perceptual" and request.has_display_colours
        weights = (is_for_the_eye and self.weights.perceptual) or self.weights
        if not self.exact:
            return self._analyse_levels(ImageLatents.of(weights, source, request.importance), request)
        side = choose_side(source, request.has_alpha)
        lossy = ImageLatents.of(weights, lossy_picture(source, side), request.importance)
        analysis, latents = self._analyse_levels(lossy, request), self._exact(source.shape, side, lossy, source)
        whole = replace(analysis, shape=source.shape, latents=latents, side=side.to_bytes() + analysis.side)
        return with_pins_and_ending(whole, latents, source, error_left(lossy))

    def blank(self, header: Header) -> Latents:
        if header.channels != len(self.weights.channels) + LAYERS * self.exact:
            raise DamagedStreamError(f"the stream is damaged: the image model has no {header.channels} channels")
        height, width, components = header.shape
        if not self.exact:
            return self._blank_levels(header.shape, header.depth, header.side)
        side, rest = ExactSide.split(header.side, components, np.dtype(header.dtype))
        lossy = self._blank_levels((height, width, side.lossy_components), side.lossy_depth, rest)
        return self._exact(header.shape, side, lossy)

    def decoding_memory(self, header: Header) -> int:
        return exact_memory(header.shape, header.depth) if self.exact else peak_memory(header.shape)

    def viewing_memory(self, header: Header, view: View) -> int:
        if not self.exact:
            return view_memory(self._weights_of(header.side), header.shape, view)
        _, rest = ExactSide.split(header.side, header.shape[2], np.dtype(header.dtype))
        return exact_view_memory(self._weights_of(rest), header, view)

    def encoding_memory(self, shape: tuple[int, ...]) -> int:
        return exact_memory(shape, 16) if self.exact else peak_memory(shape)

    @classmethod
    def trainee(cls, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> "Trainee":
        from codec_image.wavelet.training.trainee import ImageTrainee

        return ImageTrainee(pictures, start, settings)

    def _weights_of(self, side: bytes) -> Weights:
        weights = self.weights.perceptual if Side.is_for_the_eye(side) else self.weights
        if not weights:
            raise DamagedStreamError("the stream is damaged: it is made for the eye, and its weights are not")
        return weights

    def _blank_levels(self, shape: tuple[int, ...], depth: int, side: bytes) -> ImageLatents:
        return ImageLatents(self._weights_of(side), shape, depth, Side.from_bytes(side, shape))

    def _analyse_levels(self, latents: ImageLatents, request: Request) -> Analysis:
        values, sizes = rank_channels(latents, perceptual=request.metric == "perceptual")
        closed_form = values.tolist()
        if callable(request.metric):
            closed_form, latents.precedence = None, close_precedence(latents.weights)
        return Analysis(latents.shape, latents, sizes.tolist(), closed_form, latents.side.to_bytes())

    def _exact(
        self, shape: tuple[int, ...], side: ExactSide, lossy: ImageLatents, truth: np.ndarray | None = None
    ) -> ExactLatents:
        tiles = [View(box.left, box.top, box.left + box.width, box.top + box.height) for box in tile_boxes(shape)]
        pins, ending = Pins(side, tiles, truth), Ending(self.ending, shape, side.dtype, truth)
        groups = lossy.weights.channels[:, 0].tolist()
        # The coarsest group's first channel, which every view reads.
        carrier = groups.index(lossy.weights.groups[0, LEVELS])
        return ExactLatents(shape, side, lossy, pins, ending, carrier, len(groups))
