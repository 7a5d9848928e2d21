"""The synthesis as a part in training, with the examples that it learns from."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from codec.training.muon import has_fast_bfloat16
from codec_image.wavelet.analysis import quads_of
from codec_image.wavelet.kernels import enhance
from codec_image.wavelet.kernels.gains import FACTOR_BITS
from codec_image.wavelet.kernels.recording import record_level
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.masking import LOWPASS_GAIN
from codec_image.wavelet.side import colour_class
from codec_image.wavelet.synthesis import synthesise
from codec_image.wavelet.training.examples import draw_cuts, draw_latents, draw_picture
from codec_image.wavelet.training.networks import SynthesisNetwork
from codec_image.wavelet.training.perception import Errors, errors, merged, mixed, to_responses
from codec_image.wavelet.training.pool import Pool
from codec_image.wavelet.weights import Weights

CROP = 32
_CROPS_A_POOL = 500  # for each crop of a batch
_GOOD_ENOUGH = 4e-5  # squared error of 44 dB, beyond which a repair counts less and less
_CORRECTION_ONE = 1 << enhance.CORRECTION_BITS


def _of_each_place(name: str, kind: type, count: int) -> tuple[str, type, tuple[int, ...]]:
    return name, kind, (CROP, CROP, count)


_PLAIN_FIELDS = [
    _of_each_place("features", np.int16, enhance.FEATURES),
    _of_each_place("targets", np.int16, enhance.OUTPUTS),
    ("weight", np.float32, ()),
]


class Cut(NamedTuple):
    """A picture at one cut."""

    latents: ImageLatents
    lowpasses: Sequence[np.ndarray]
    """The true components, and then their low-pass pictures at each level."""
    decoded: np.ndarray
    levels: Mapping[int, enhance.Level]


class Synthesis:
    """Each level learns by itself, from what the coarser ones give. This one lowers squared error."""

    steps_a_picture = 24
    _crops_a_batch: Sequence[int] = (12, 6, 2)
    _example = np.dtype(_PLAIN_FIELDS)

    def __init__(self, levels: dict[int, SynthesisNetwork]) -> None:
        self._levels = levels
        self.networks: Sequence[tuple[nn.Module, float]] = [(network, 0.004) for network in levels.values()]
        self._counts = {level: self._crops_a_batch[:level][-1] for level in levels}
        self._pools = {level: Pool(self._example, _CROPS_A_POOL * count) for level, count in self._counts.items()}

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        self._lifting, pixels = weights.lifting, draw_picture(pictures, random)
        colour, samples = colour_class(bool(weights.masking), pixels.shape[2]).fit(pixels)
        components = np.stack([colour.component(samples, index) for index in range(pixels.shape[2])])
        truths = [np.stack(quads) for quads in zip(*(quads_of(each, weights) for each in components), strict=True)]
        for latents in draw_cuts(draw_latents(weights, pixels, random), random):
            levels: dict[int, enhance.Level] = {}
            decoded = synthesise(weights, pixels.shape, latents.tiles, latents.side.gains, levels.__setitem__)
            cut = Cut(latents, [components, *(quads[:, 0] for quads in truths)], decoded, levels)
            for level, (places, constants) in zip(levels, self._describe(cut), strict=True):
                places = _recorded(levels[level], truths[level - 1]) | places
                self._pools[level].add(_crops(self._example, places, constants, random))

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        losses = []
        for level, network in self._levels.items():
            examples = self._pools[level].draw(self._counts[level], random)
            batch = {name: torch.from_numpy(examples[name]).to(device) for name in examples.dtype.names or ()}
            with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
                corrections = network((batch["features"] / enhance.ONE).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            missed = corrections - batch["targets"] / _CORRECTION_ONE
            losses.append((self._losses(level, missed, batch) * batch["weight"]).mean())
        return torch.stack(losses).sum()

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: each for level, network in self._levels.items() for name, each in network.tensors(level).items()}

    def _describe(self, cut: Cut) -> Iterator[tuple[dict[str, np.ndarray], dict[str, object]]]:
        """For each level, what its examples hold besides features and targets: for each place, and for all of them."""
        error = np.mean(np.square((cut.decoded - cut.lowpasses[0])[:, ::3, ::3] / 65535)) + _GOOD_ENOUGH
        for level, inputs in cut.levels.items():  # relative to the picture's own error, as in PSNR
            yield {}, {"weight": cut.latents.weights.energy[level, 1] * (inputs.unit / 16) ** 2 / error}

    def _losses(self, level: int, missed: torch.Tensor, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return missed.square().mean((1, 2, 3)) / 4 ** (level - 1)


class PerceptualSynthesis(Synthesis):
    """A level is judged by how the low-pass picture that it gives looks beside the true one."""

    steps_a_picture = 20
    _crops_a_batch = (10, 6, 3)
    _example = np.dtype(
        [
            *_PLAIN_FIELDS,
            _of_each_place("units", np.float16, 12),  # what a correction of 1 adds to a component, over 65,535
            _of_each_place("original", np.float32, 12),  # the responses of each cone in its 2x2 pixels
            ("matrix", np.float32, (3, 3)),
            ("whole", np.float32, (2,)),  # the errors of the whole picture
        ]
    )

    def _describe(self, cut: Cut) -> Iterator[tuple[dict[str, np.ndarray], dict[str, object]]]:
        matrix, offsets = to_responses(cut.latents.side.colour)

        def responses(components: np.ndarray) -> np.ndarray:
            changes = np.einsum("ij,jyx->iyx", matrix[:, : len(components)], components.astype(np.float32))
            return changes + offsets[:, None, None]

        original, decoded = (torch.from_numpy(responses(each))[None] for each in (cut.lowpasses[0], cut.decoded))
        whole = errors(original, decoded)
        for level, inputs in cut.levels.items():
            (colours, height, width), gain = inputs.lowpass.shape, LOWPASS_GAIN ** (level - 1)
            losses = inputs.losses.table[np.arange(colours).clip(max=1)][:, inputs.losses.lines] / (1 << FACTOR_BITS)
            units = np.zeros((height, width, 3, 4), np.float32)
            units[:, :, :colours] = np.einsum("cyx,cp->yxcp", losses, inputs.steps[:colours] * inputs.unit / 16)
            picture = responses(cut.lowpasses[level - 1] / gain)
            picture = np.pad(picture, [(0, 0), *((0, side % 2) for side in picture.shape[1:])], "edge")
            pixels = picture.reshape(3, height, 2, width, 2).transpose(1, 3, 0, 2, 4)
            places = {"units": units / (65535 * gain), "original": pixels}
            yield (
                {name: values.reshape(height, width, 12) for name, values in places.items()},
                {"weight": 1, "matrix": 65535 * matrix, "whole": torch.cat(whole)},
            )

    def _losses(self, level: int, missed: torch.Tensor, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        quads = (missed[..., :12] * batch["units"]).permute(0, 3, 1, 2).unflatten(1, (3, 4))
        error = mixed(batch["matrix"], merged(quads, self._lifting))
        original = nn.functional.pixel_shuffle(batch["original"].permute(0, 3, 1, 2), 2)
        return errors(original, original + error, level - 1).share_of(Errors(*batch["whole"].T))


def _recorded(inputs: enhance.Level, truth: np.ndarray) -> dict[str, np.ndarray]:
    _, height, width = inputs.lowpass.shape
    features, targets = (np.zeros((height, width, count), np.int16) for count in (enhance.FEATURES, enhance.OUTPUTS))
    room = np.zeros((enhance.FEATURES, width), np.int16), np.empty(width, np.int32)
    record_level(inputs, truth, *room, features, targets)
    return {"features": features, "targets": targets}


def _crops(
    example: np.dtype, places: Mapping[str, np.ndarray], constants: Mapping[str, object], random: np.random.Generator
) -> np.ndarray:
    """Crops that cover a level about once. Flat ones teach little, so busy ones are favoured."""
    if min(places["targets"].shape[:2]) < CROP:
        padding = [(0, max(0, CROP - side)) for side in places["targets"].shape[:2]] + [(0, 0)]
        places = {name: np.pad(values, padding) for name, values in places.items()}
    targets = places["targets"]
    height, width, _ = targets.shape
    corners = random.integers((height - CROP + 1, width - CROP + 1), size=(2 * max(1, height * width // CROP**2), 2))
    windows = [np.s_[top : top + CROP, left : left + CROP] for top, left in corners]
    sizes = np.sqrt([np.square(targets[window][::2, ::2], dtype=np.float32).mean() + 1 for window in windows])
    chances = np.minimum(1, sizes / sizes.mean() / 2)
    kept = np.flatnonzero(random.random(len(windows)) < chances)
    crops = np.empty(len(kept), example)
    for name, values in places.items():
        for place, index in enumerate(kept):
            crops[name][place] = values[windows[index]]
    for name, value in constants.items():
        crops[name] = value
    crops["weight"] /= 2 * chances[kept]
    return crops
