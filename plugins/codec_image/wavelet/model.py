"""The model `image`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from codec.errors import DamagedStreamError
from codec.header import Header
from codec.model import Analysis, Model, Request
from codec_image.wavelet.latents import ImageLatents, Side
from codec_image.wavelet.memory import peak_memory
from codec_image.wavelet.valuation import close_precedence, rank_channels
from codec_image.wavelet.weights import Weights

if TYPE_CHECKING:
    from codec.training import Trainee


class ImageModel(Model):
    """Bit planes of a wavelet transform, coded with a learned prior and rebuilt by a learned synthesis."""

    metrics = ("mse", "perceptual")
    bundled_weights = (Path(__file__).parents[1] / "weights" / "image-1.safetensors",)

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__(weights)
        self.weights = Weights.read(weights or self.bundled_weights[0])
        self.fingerprint = self.weights.fingerprint

    def analyse(self, source: np.ndarray, request: Request) -> Analysis:
        latents = ImageLatents.of(self.weights, source)
        values, sizes = rank_channels(latents, perceptual=request.metric == "perceptual")
        closed_form = values.tolist()
        if callable(request.metric):
            closed_form, latents.precedence = None, close_precedence(self.weights)
        return Analysis(source.shape, latents, sizes.tolist(), closed_form, latents.side.to_bytes())

    def blank(self, header: Header) -> ImageLatents:
        if header.channels != len(self.weights.channels):
            raise DamagedStreamError(f"the stream is damaged: the image model has no {header.channels} channels")
        side = Side.from_bytes(header.side, header.shape[2])
        return ImageLatents.blank(self.weights, header.shape, header.depth, side)

    def decoding_memory(self, header: Header) -> int:
        return peak_memory(header.shape)

    def encoding_memory(self, shape: tuple[int, ...]) -> int:
        return peak_memory(shape)

    @classmethod
    def trainee(cls, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> "Trainee":
        from codec_image.wavelet.training.trainee import ImageTrainee

        return ImageTrainee(pictures, start, settings)
