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
from codec_image.wavelet.kernels.recording import DECISION, record_decisions
from codec_image.wavelet.kernels.traversal import SYMBOLS_ONLY, WITH_GUIDES
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.valuation import rank_channels
from codec_image.wavelet.weights import PERCEPTUAL, Weights

_PICTURE_SIDE = 512
# Early decisions count at every rate and late ones only at high rates, so after this many, ever fewer are kept.
_DECISIONS_KEPT_WHOLE = 8000
_SHARE_CODED_WHOLE, _FINEST_CHANNELS = 0.25, 4  # the last channels take as long as all the others
_LOWEST_BPP, _HIGHEST_BPP = 0.09, 2.8
_CUTS_A_PICTURE = 2
_SHARE_MASKED = 0.02
_SHARE_FOR_THE_EYE = 0.15  # of the examples of a part that serves both metrics


@lru_cache(maxsize=1024)
def _load(path: Path) -> np.ndarray:
    """8-bit RGB, shrunk if it is so large that the cache would not hold a folder of them."""
    image = Image.fromarray(read_picture(path, frame=0).rgb())
    image.thumbnail((3 * _PICTURE_SIDE, 3 * _PICTURE_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(image)


def draw_picture(paths: Sequence[Path], random: np.random.Generator, most: int = _PICTURE_SIDE) -> np.ndarray:
    """A random crop of at `most` pixels a side, mirrored, turned, rescaled and recoloured at random."""
    pixels = _load(paths[int(random.integers(len(paths)))])
    if random.random() < 0.25:
        size = np.maximum(1, np.array(pixels.shape[1::-1]) * random.uniform(0.55, 1)).astype(int)
        pixels = np.asarray(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.LANCZOS))
    top, left = (random.integers(max(0, side - most) + 9) % side for side in pixels.shape[:2])
    pixels = pixels[top : top + most, left : left + most]
    pixels = pixels[:: random.choice((1, -1)), :: random.choice((1, -1))]
    if random.random() < 0.5:
        pixels = pixels.transpose(1, 0, 2)
    if random.random() < 0.1:
        pixels = pixels[..., random.permutation(3)]
    if random.random() < 0.02:
        pixels = 255 - pixels
    return np.array(pixels[..., 1:2] if random.random() < 0.04 else pixels, order="C")


def draw_weights(weights: Weights, part: str, random: np.random.Generator) -> Weights:
    """Now and then the weights for the eye, if they share the tensors whose names begin with `part`."""
    is_shared = not any(name.startswith(PERCEPTUAL + part) for name in weights.tensors)
    return (is_shared and random.random() < _SHARE_FOR_THE_EYE and weights.perceptual) or weights


def draw_latents(weights: Weights, pixels: np.ndarray, random: np.random.Generator) -> ImageLatents:
    """Now and then with a mask over a part of the picture."""
    if random.random() > _SHARE_MASKED:
        return ImageLatents.of(weights, pixels)
    mask = np.zeros(pixels.shape[:2], np.float32)
    (top, left), (bottom, right) = np.sort(random.integers(pixels.shape[:2], size=(2, 2)), axis=0)
    mask[top:bottom, left:right] = 1
    return ImageLatents.of(weights, pixels, mask)


def _draw_order(latents: ImageLatents, random: np.random.Generator) -> tuple[list[int], np.ndarray]:
    """Mostly the best order, but also others that a user's metric might give."""
    values, sizes = rank_channels(latents, perceptual=False)
    spread = 1.2 if random.random() < 0.06 else 0.1
    emphasis = np.exp(random.normal(0, spread, 16))[latents.weights.channels[:, 0]]
    return stream_order(values * emphasis, sizes, latents.precedence), sizes


def prior_examples(weights: Weights, pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A sample of the decisions that coding a picture takes."""
    latents = draw_latents(weights, pixels, random)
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


def draw_cuts(latents: ImageLatents, random: np.random.Generator) -> Iterator[ImageLatents]:
    """What a decoder knows at random sizes. This uses the latents up."""
    bytes_a_bit = latents.shape[0] * latents.shape[1] / 8
    order, sizes = _draw_order(latents, random)
    ends = np.cumsum(sizes[order])
    highest = min(_HIGHEST_BPP * bytes_a_bit, 0.75 * ends[-1]) + 1
    lowest = min(_LOWEST_BPP * bytes_a_bit, highest / 16)
    done = 0
    for size in np.sort(np.exp(random.uniform(np.log(lowest), np.log(highest), _CUTS_A_PICTURE))):
        whole = min(int(np.searchsorted(ends, size)), len(order) - 1)
        for channel in order[done:whole]:
            latents.reveal(channel)
        done, cut = whole, latents.copy()
        share = 1 - (ends[whole] - size) / (sizes[order[whole]] + 1)
        for tile in cut.tiles:
            _reveal_part(tile, order[whole], share)
        yield cut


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
