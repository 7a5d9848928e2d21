"""Training examples, taken from the codec's own traversal so that the networks see what they will see in use."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from codec.pictures.reading import read_picture
from codec.shapley.ordering import stream_order
from codec_image.wavelet.batch import batch_for
from codec_image.wavelet.geometry import level_sizes
from codec_image.wavelet.kernels import enhance
from codec_image.wavelet.kernels.lifting import split
from codec_image.wavelet.kernels.recording import DECISION, record_decisions, record_level
from codec_image.wavelet.kernels.traversal import SYMBOLS_ONLY, WITH_GUIDES
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.synthesis import synthesise
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.valuation import rank_channels
from codec_image.wavelet.weights import Weights

CROP = 32
_PICTURE_SIDE = 512
# Early decisions count at every rate and late ones only at high rates, so after this many, ever fewer are kept.
_DECISIONS_KEPT_WHOLE = 8000
_SHARE_CODED_WHOLE, _FINEST_CHANNELS = 0.25, 4  # the last channels take as long as all the others
_LOWEST_BPP, _HIGHEST_BPP = 0.09, 2.8
_CUTS_A_PICTURE = 2


@lru_cache(maxsize=1024)
def _load(path: Path) -> np.ndarray:
    """8-bit RGB, shrunk if it is so large that the cache would not hold a folder of them."""
    image = Image.fromarray(read_picture(path, frame=0).rgb())
    image.thumbnail((3 * _PICTURE_SIDE, 3 * _PICTURE_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(image)


def draw_picture(paths: Sequence[Path], random: np.random.Generator) -> np.ndarray:
    """A random crop, mirrored, turned, rescaled and recoloured at random."""
    pixels = _load(paths[int(random.integers(len(paths)))])
    if random.random() < 0.25:
        size = np.maximum(1, np.array(pixels.shape[1::-1]) * random.uniform(0.55, 1)).astype(int)
        pixels = np.asarray(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.LANCZOS))
    top, left = (random.integers(max(0, side - _PICTURE_SIDE) + 9) % side for side in pixels.shape[:2])
    pixels = pixels[top : top + _PICTURE_SIDE, left : left + _PICTURE_SIDE]
    pixels = pixels[:: random.choice((1, -1)), :: random.choice((1, -1))]
    if random.random() < 0.5:
        pixels = pixels.transpose(1, 0, 2)
    if random.random() < 0.2:
        pixels = pixels[..., random.permutation(3)]
    if random.random() < 0.1:
        pixels = 255 - pixels
    return np.array(pixels[..., 1:2] if random.random() < 0.06 else pixels, order="C")


def _draw_order(latents: ImageLatents, random: np.random.Generator) -> tuple[list[int], np.ndarray]:
    """Mostly the order for squared error, but also the perceptual one and others that a user's metric might give."""
    chance = random.random()
    values, sizes = rank_channels(latents, perceptual=chance < 0.15)
    spread = 1.2 if chance > 0.9 else 0.1
    emphasis = np.exp(random.normal(0, spread, 16))[latents.weights.channels[:, 0]]
    return stream_order(values * emphasis, sizes, latents.precedence), sizes


def prior_examples(weights: Weights, pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A sample of the decisions that coding a picture takes."""
    latents = ImageLatents.of(weights, pixels)
    tile = latents.tiles[random.integers(latents.lanes)]
    order, recorder = _draw_order(latents, random)[0], _Recorder(tile, random)
    channels = order if random.random() < _SHARE_CODED_WHOLE else order[:-_FINEST_CHANNELS]
    tile.code(channels, [recorder] * len(channels), WITH_GUIDES)
    return np.concatenate(recorder.examples, dtype=DECISION)


class _Recorder:
    """A coder that keeps examples from each sweep."""

    def __init__(self, tile: TileLatents, random: np.random.Generator) -> None:
        self._tile, self._random, self._seen = tile, random, 0
        self.examples = [np.empty(0, DECISION)]

    def code(self, frequencies: np.ndarray, symbols: Any) -> np.ndarray:
        tile = self._tile
        self._seen += len(symbols)
        chosen = np.flatnonzero(self._random.random(len(symbols), np.float32) * self._seen < _DECISIONS_KEPT_WHOLE)
        self.examples.append(np.empty(len(chosen), DECISION))
        record_decisions(
            tile.layout.geometry, tile.state, tile.weights.rules, batch_for(tile.layout), chosen, self.examples[-1]
        )
        return symbols


def synthesis_examples(
    weights: Weights, pixels: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[int, np.ndarray, np.ndarray, float]]:
    """At random cuts of a picture: each level, its features, the corrections that it should give, and their weight."""
    latents = ImageLatents.of(weights, pixels)
    components = np.stack([latents.side.colour.component(pixels, index) for index in range(pixels.shape[2])])
    truths = _quads(weights, components, max(weights.synthesis))
    order, sizes = _draw_order(latents, random)
    ends = np.cumsum(sizes[order])
    highest = min(_HIGHEST_BPP * pixels[..., 0].size / 8, 0.75 * ends[-1]) + 1
    lowest = min(_LOWEST_BPP * pixels[..., 0].size / 8, highest / 16)
    done = 0
    for size in np.sort(np.exp(random.uniform(np.log(lowest), np.log(highest), _CUTS_A_PICTURE))):
        whole = min(int(np.searchsorted(ends, size)), len(order) - 1)
        for channel in order[done:whole]:
            latents.reveal(channel)
        done, cut = whole, latents.copy()
        share = 1 - (ends[whole] - size) / (sizes[order[whole]] + 1)
        for tile in cut.tiles:
            _reveal_part(tile, order[whole], share)
        levels: dict[int, enhance.Level] = {}
        decoded = synthesise(weights, cut.shape, cut.tiles, levels.__setitem__)
        error = np.mean(np.square((decoded - components)[:, ::3, ::3] / 65535)) + 1e-5
        for level, inputs in levels.items():
            features = np.empty((*inputs.lowpass.shape[1:], enhance.FEATURES), np.int16)
            targets = np.zeros((*inputs.lowpass.shape[1:], enhance.OUTPUTS), np.int16)
            record_level(
                inputs, truths[level], np.zeros((enhance.FEATURES, features.shape[1]), np.int16), features, targets
            )
            # Relative to the picture's own error, as in PSNR.
            yield level, features, targets, float(weights.energy[level, 1] * (inputs.unit / 16) ** 2 / error)


def _reveal_part(tile: TileLatents, channel: int, share: float) -> None:
    _, first, last = tile.weights.channels[channel]
    stages = range(last, min(first, last + 1) + 1)
    likely = tile.weights.rules.likely_sweeps
    sweeps = sum(likely if stage % 2 else len(tile.weights.rules.sweeps) - likely for stage in stages)
    tile.code([channel], [_Cutter(share * sweeps)], SYMBOLS_ONLY)


class _Cutter:
    """A coder whose stream ends after so many sweeps."""

    def __init__(self, sweeps: float) -> None:
        self._remaining = sweeps

    def code(self, frequencies: np.ndarray, symbols: Any) -> np.ndarray:
        self._remaining -= 1
        return symbols[: int(len(symbols) * min(max(self._remaining + 1, 0), 1))]


def _quads(weights: Weights, components: np.ndarray, levels: int) -> dict[int, np.ndarray]:
    quads, lowpass = {}, components
    for level, size in enumerate(level_sizes(*components.shape[1:])[1 : levels + 1], 1):
        quads[level] = np.zeros((len(components), 4, *size), np.int32)
        for picture, quad in zip(lowpass, quads[level], strict=True):
            split(picture, quad, weights.lifting)
        lowpass = quads[level][:, 0]
    return quads
