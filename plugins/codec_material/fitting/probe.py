"""A sample of the source's values, on which a decoder's error is measured."""

import math

import numpy as np

from codec_material.fitting.samples import Samples
from codec_material.material import Material
from codec_material.network import Network
from codec_material.sources import Capture

_MOST_DIRECTIONS, _MOST_PAIRS = 512, 1 << 18


class Probe:
    def __init__(self, capture: Capture, samples: Samples, rng: np.random.Generator) -> None:
        directions = rng.permutation(len(capture.lights))[:_MOST_DIRECTIONS]
        kept = rng.permutation(len(samples.whole))[: _MOST_PAIRS // len(directions)]
        self.lights, self.views = capture.lights[directions], capture.views[directions]
        self.taps, self.positions = samples.surroundings(samples.whole[kept])
        self.values = samples.values[np.ix_(kept, directions)].transpose(1, 2, 0)
        self._ceiling = samples.subspace.domain.ceiling

    def predict(self, network: Network, latents: np.ndarray) -> np.ndarray:
        """`latents` are those at `taps`."""
        return network.table(latents, self.positions, self.lights, self.views).clip(0, self._ceiling)

    def error(self, network: Network, latents: np.ndarray) -> float:
        return float(np.square(self.predict(network, latents) - self.values).mean(dtype=np.float64))

    def psnr(self, material: Material) -> float:
        error = self.error(material.network, material.latents.reshape(len(material.latents), -1)[:, self.taps])
        return -10 * math.log10(error) if error else math.inf
