"""From floats to the integers that a stream holds."""

from dataclasses import dataclass, replace

import numpy as np

from codec_material import rice
from codec_material.fitting.autoencoder import LEAST_ERROR
from codec_material.fitting.probe import Probe
from codec_material.network import Network

_TOP_LEVEL = 255
_CLIPPED_SHARE = 1e-5
_MOST_WEIGHT_ERROR = 0.03


@dataclass(frozen=True)
class Levels:
    """A uniform quantiser for each latent map."""

    baselines: np.ndarray
    steps: np.ndarray

    @classmethod
    def covering(cls, latents: np.ndarray, steps: np.ndarray) -> "Levels":
        """The learned `steps`, made coarser where a map's range would not fit its levels."""
        low, high = np.quantile(latents, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=1)
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        steps = np.maximum(steps, (high - low) / _TOP_LEVEL).astype(np.float32)
        return cls(np.rint((_TOP_LEVEL - (high + low) / steps) / 2).clip(0, _TOP_LEVEL).astype(np.uint8), steps)

    def round(self, latents: np.ndarray) -> np.ndarray:
        return (np.rint(latents / self.steps[:, None]) + self.baselines[:, None]).clip(0, _TOP_LEVEL).astype(np.uint8)

    def restore(self, levels: np.ndarray) -> np.ndarray:
        """`levels` are channels, taps and texels."""
        return (levels.astype(np.float32) - self.baselines[:, None, None]) * self.steps[:, None, None]


def round_weights(
    network: Network, probe: Probe, latents: np.ndarray, share: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each layer's integers and step, such that every weight adds `share` of the decoder's error.

    A weight costs bits just as a sample of a map does, so the best trade gives both the same share.
    """
    exact = probe.predict(network, latents)
    error = probe.error(network, latents) + LEAST_ERROR
    share = min(share, _MOST_WEIGHT_ERROR / sum(layer.size for layer in network.layers.values()))
    integers, steps = {}, []
    for name in network.architecture.shapes():
        layer = network.layers[name]
        largest = float(np.abs(layer).max()) + 1e-12
        step = largest / 256
        for _ in range(2):  # the harm grows as the square of the step, nearly
            rounded = replace(network, layers={**network.layers, name: np.rint(layer / step) * step})
            harm = float(np.square(probe.predict(rounded, latents) - exact).mean()) + 1e-20
            step = float(
                np.clip(step * (share * layer.size * error / harm) ** 0.5, largest / rice.LARGEST, largest / 8)
            )
        integers[name] = np.rint(layer / step).astype(np.int16)
        steps.append(step)
    return integers, np.array(steps, np.float32)
