"""The ending as a part in training, with the examples that it learns from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from codec.entropy import Echo, kernel_coders
from codec_image.ending import peeling
from codec_image.ending.block import Block, rounded, with_margin
from codec_image.ending.kernels.causal import BLOCK
from codec_image.ending.kernels.state import LARGEST_BASE
from codec_image.ending.training.networks import DESIGNS, LayerNetwork, chances
from codec_image.ending.weights import EndingWeights
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.training.examples import draw_picture, draw_weights
from codec_image.wavelet.training.pool import Pool
from codec_image.wavelet.weights import Weights

_BATCH, _POOL = 2048, 1 << 20
_KEPT = 0.3  # of a block's pixels
_RATE = 0.012
_AROUND = 16  # pixels, so that the block's base is not that of a picture's edge


class EndingPart:
    steps_a_picture = 6

    def __init__(self, layers: Sequence[LayerNetwork]) -> None:
        self._layers = layers
        self.networks: Sequence[tuple[nn.Module, float]] = [(network, _RATE) for network in layers]
        self._pools = [Pool(np.dtype([("row", np.uint8, network.inputs + 2)]), _POOL) for network in layers]
        self._first = EndingWeights(self.tensors())  # the examples depend on the taps alone

    @classmethod
    def new(cls, design: str = "default") -> Self:
        """`design` is a name in `DESIGNS`."""
        return cls([LayerNetwork(layer, each) for layer, each in enumerate(DESIGNS[design])])

    @classmethod
    def of(cls, weights: Weights) -> Self:
        ending = EndingWeights(weights.tensors)
        return cls([LayerNetwork.of(ending, layer) for layer in range(len(ending.networks))])

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        truth = _varied(_crop(draw_picture(pictures, random), random), random)
        for layer, examples in self.examples(truth, _base_of(draw_weights(weights, "ending.", random), truth)):
            self._pools[layer].add(examples[random.random(len(examples)) < _KEPT])

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """Bits a pixel."""
        batches = (torch.from_numpy(pool.draw(_BATCH, random)["row"]).to(device) for pool in self._pools)
        return torch.stack([network.bits(batch) for network, batch in zip(self._layers, batches, strict=True)]).sum()

    def tensors(self) -> dict[str, np.ndarray]:
        learned = {name: tensor for network in self._layers for name, tensor in network.tensors().items()}
        return learned and learned | {"ending.chances": chances()}

    def examples(self, truth: np.ndarray, base: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """From the codec's own traversal of one block, so that the networks see what they will see in use."""
        starts = [_AROUND * (side > BLOCK + _AROUND) for side in truth.shape[:2]]
        rows, columns = (slice(at, min(at + BLOCK, side)) for at, side in zip(starts, truth.shape, strict=False))
        samples = rounded(base[rows, columns], truth.dtype)
        block = Block(samples, with_margin(base, (rows, columns)), np.ones(samples.shape, bool), truth[rows, columns])
        with kernel_coders([Echo()], encoding=True) as coders:
            plans = peeling.code_plans(block, coders)
            for layer, network in enumerate(self._first.networks):
                examples = np.empty((BLOCK**2, self._layers[layer].inputs + 2), np.uint8)
                yield layer, examples[: peeling.code_layer(network, layer, block, plans, coders, examples)]


def _base_of(weights: Weights, pixels: np.ndarray) -> np.ndarray:
    latents = ImageLatents.of(weights, pixels)
    for channel in np.lexsort((-weights.channels[:, 0], -weights.channels[:, 2])).tolist():
        latents.reveal(channel)
    return np.rint(latents.plain() * (LARGEST_BASE / 65535)).astype(np.int16)


def _crop(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    side = BLOCK + 2 * _AROUND
    top, left = (random.integers(max(length - side, 0) + 1) for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def _varied(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Now and then, what editors do to a picture: grey stored as colour, stretched contrast, and fewer levels."""
    chance = random.random()
    if chance < 0.03:
        pixels = pixels[..., :1].repeat(3, axis=2)
    elif chance < 0.06:
        pixels = np.rint((pixels - random.uniform(0, 128)) * random.uniform(1.1, 3)).clip(0, 255)
    elif chance < 0.07:
        step = 255 / random.integers(1, 64)
        pixels = np.rint(np.rint(pixels / step) * step)
    return np.ascontiguousarray(pixels, np.uint8)
