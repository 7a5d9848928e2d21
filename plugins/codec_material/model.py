"""The model `material`: each channel is one latent map, and the decoder travels as side information."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from codec import CodecError, DamagedStreamError
from codec.header import Header
from codec.model import Analysis, Latents, Model, Request
from codec.planes import MapLatents, estimate_sizes
from codec_material import memory
from codec_material.material import Material
from codec_material.settings import PARSERS, Settings
from codec_material.side import MAX_SAMPLES, Side, check_samples

_LEVEL_BITS = 8


class MaterialModel(Model):
    """BTFs and RTI captures, with a small decoder fitted to each."""

    takes_pictures = False
    fitted = True
    metrics = ("mse",)
    settings: ClassVar[Mapping[str, Callable[[str], Any]]] = PARSERS

    def analyse(self, source: Any, request: Request) -> Analysis:
        from codec_material.sources import open_capture

        if callable(request.metric):
            raise CodecError("a material is fitted and ranked for squared error; it takes no metric of your own")
        settings = Settings(request.k, **request.settings)
        capture = open_capture(source, request.limits)
        check_samples(capture.texels, settings.k or 1)
        channels = min(settings.k or settings.starting_width, MAX_SAMPLES // capture.texels)
        request.limits.check("memory", memory.encoding(capture.texels, len(capture.lights), channels))

        from codec_material.fitting import fit  # torch takes seconds to load, so bad input is refused first

        fitted = fit(capture, settings, request.progress)
        shape, side = (capture.height, capture.width, 3), fitted.side.to_bytes()
        latents = MaterialLatents(Side.from_bytes(side, len(fitted.maps)), shape, fitted.maps)  # as a decoder reads it
        return Analysis(shape, latents, estimate_sizes(fitted.maps), fitted.values, side, fitted.probe.psnr)

    def blank(self, header: Header) -> Latents:
        if header.shape[2:] != (3,):
            raise DamagedStreamError(f"the stream is damaged: no material has the shape {header.shape}")
        check_samples(header.shape[0] * header.shape[1], header.channels)
        return MaterialLatents(Side.from_bytes(header.side, header.channels), header.shape)

    def decoding_memory(self, header: Header) -> int:
        return memory.decoding(self.padded_pixels(header.shape), header.channels)


class MaterialLatents(MapLatents):
    def __init__(self, side: Side, shape: tuple[int, ...], maps: np.ndarray | None = None) -> None:
        channels = side.architecture.channels
        super().__init__((channels, shape[0], shape[1]), _LEVEL_BITS, np.asarray, maps, side.baselines.tolist())
        self.precedence = list(pairwise(range(channels)))  # the decoder was trained on prefixes
        self._side = side

    def synthesise(self) -> Material:
        latents = self.known()
        latents -= self._side.baselines[:, None, None]
        latents *= self._side.steps[:, None, None]
        return Material(self._side.network(), self._side.domain, latents, len(self.present))
