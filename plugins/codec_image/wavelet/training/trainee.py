"""What `codec train image` optimises: any of the learned parts of a weights file."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch import nn

from codec.errors import CodecError
from codec.training import Trainee
from codec.training.muon import Muon
from codec_image.wavelet.training.design import BAND_NETWORKS, NETWORKS, designed_for_the_eye, designed_tensors
from codec_image.wavelet.training.ending_part import EndingPart
from codec_image.wavelet.training.masking_part import MaskingPart
from codec_image.wavelet.training.networks import SynthesisNetwork
from codec_image.wavelet.training.parts import Part, Priors
from codec_image.wavelet.training.priors import LightNetworks, PriorNetworks
from codec_image.wavelet.training.synthesis_part import PerceptualSynthesis, Synthesis
from codec_image.wavelet.weights import PERCEPTUAL, Weights

PRIOR_HIDDEN, LIGHT_HIDDEN = (32, 32), (32,)
SYNTHESIS_HIDDEN = {1: (32,) * 5, 2: (48,) * 5, 3: (48,) * 4}
EYE_SYNTHESIS_HIDDEN = {1: (32,) * 4, 2: (48,) * 5, 3: (48,) * 4}

_PARTS = {
    **{name: [name] for name in ("prior", "synthesis", "ending", "gains")},
    "both": ["prior", "synthesis"],
    "all": ["prior", "synthesis", "ending"],
}
_CHOICES = {"part": _PARTS, "preset": ("default", "fast"), "metric": ("mse", "perceptual")}
_FIRST_PICTURES = 40
_STEPS_A_RENEWAL = 200
_FINE_TUNING_RATE = 0.3


class ImageTrainee(Trainee):
    """docs/image-model.md lists the settings. Training the synthesis alone keeps the fingerprint."""

    def __init__(self, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> None:
        part, preset = settings.get("part", "both" if start else "all"), settings.get("preset", "default")
        _check(settings)
        self._is_for_the_eye = settings.get("metric") == "perceptual" or part == "gains"
        if self._is_for_the_eye and (not start or "ending" in _PARTS[part]):
            raise CodecError("the parts for the eye are gains, prior and synthesis, and they need weights to begin at")
        if start and "preset" in settings:
            raise CodecError(
                "a preset shapes new networks, so it needs --from-scratch; to fine-tune one, name its --weights"
            )
        self._pictures, self._steps = pictures, 0
        self._rate = _positive(settings["rate"]) if "rate" in settings else _FINE_TUNING_RATE if start else 1.0
        parts_of = _parts_for_the_eye if self._is_for_the_eye else _parts_of
        self._tensors, parts = parts_of(Weights.read(start)) if start else _new_parts(preset)
        self._parts = [parts[name] for name in _PARTS[part] if parts[name].networks]
        if not self._parts:
            raise CodecError(f"these weights have no {part} to train")
        self.network = nn.ModuleList(network for each in self._parts for network, _ in each.networks)

    def optimisers(self) -> list[Muon]:
        optimisers = []
        for network, rate in (pair for part in self._parts for pair in part.networks):
            named = dict(network.named_parameters())
            matrices: list[torch.Tensor] = [named.pop(name) for name in list(named) if "matrices" in name]
            optimisers.append(
                Muon(matrices, [*named.values()], self._rate * rate / 3, gain=3, stacked=True, weight_decay=0.03)
            )
        return optimisers

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        # Each level's synthesis learns from what the coarser ones give now, so examples come from current weights.
        if self._steps % _STEPS_A_RENEWAL == 0:
            weights = Weights(self._current())
            self._weights = (self._is_for_the_eye and weights.perceptual) or weights
        count = 1 if self._steps else min(_FIRST_PICTURES, 2 * len(self._pictures))
        for part in self._parts:
            for _ in range(count if self._steps % part.steps_a_picture == 0 else 0):
                part.study(self._weights, self._pictures, random)
        self._steps += 1
        return torch.stack([part.loss(random, device) for part in self._parts]).sum()

    def export(self) -> bytes:
        return save(self._current())

    def _current(self) -> dict[str, np.ndarray]:
        return _with_learned(self._tensors, self._parts, PERCEPTUAL * self._is_for_the_eye)


def _check(settings: Mapping[str, str]) -> None:
    if any(name != "rate" and value not in _CHOICES.get(name, ()) for name, value in settings.items()):
        choices = ", ".join(f"{name}={'|'.join(values)}" for name, values in _CHOICES.items())
        raise CodecError(f"the image model's training settings are {choices} and rate=NUMBER")


def _with_learned(tensors: Mapping[str, np.ndarray], parts: Iterable[Part], prefix: str = "") -> dict[str, np.ndarray]:
    return {**tensors, **{prefix + name: tensor for part in parts for name, tensor in part.tensors().items()}}


def _priors_of(weights: Weights) -> Priors:
    return Priors(LightNetworks.of(weights) if weights.layers("light") else PriorNetworks.of(weights))


def _levels_of(weights: Weights) -> dict[int, SynthesisNetwork]:
    return {level: SynthesisNetwork.of(weights, level) for level in weights.synthesis}


def _parts_of(weights: Weights) -> tuple[Mapping[str, np.ndarray], dict[str, Part]]:
    synthesis, ending = Synthesis(_levels_of(weights)), EndingPart.of(weights)
    return weights.tensors, {"prior": _priors_of(weights), "synthesis": synthesis, "ending": ending}


def _parts_for_the_eye(weights: Weights) -> tuple[Mapping[str, np.ndarray], dict[str, Part]]:
    """Weights that have none yet begin with new gains, their own prior, and a synthesis that changes nothing."""
    if not weights.perceptual:
        if not weights.independent:
            raise CodecError("weights of the first generation, such as image-1, cannot be trained for the eye")
        levels = {
            level: SynthesisNetwork(hidden) for level, hidden in EYE_SYNTHESIS_HIDDEN.items() if weights.synthesis
        }
        tables = {
            PERCEPTUAL + name: table for name, table in designed_for_the_eye(weights.tensors["channels.sweeps"]).items()
        }
        new: list[Part] = [MaskingPart.of(weights), Synthesis(levels)]
        weights = Weights(_with_learned({**weights.tensors, **tables}, new, PERCEPTUAL))
    own = weights.perceptual or weights
    synthesis = PerceptualSynthesis(_levels_of(own))
    return weights.tensors, {"gains": MaskingPart.of(own), "prior": _priors_of(own), "synthesis": synthesis}


def _new_parts(preset: str) -> tuple[Mapping[str, np.ndarray], dict[str, Part]]:
    fast = preset == "fast"
    parts: dict[str, Part] = {
        "prior": Priors(LightNetworks(BAND_NETWORKS, LIGHT_HIDDEN) if fast else PriorNetworks(NETWORKS, PRIOR_HIDDEN)),
        "synthesis": Synthesis(
            {level: SynthesisNetwork(hidden) for level, hidden in SYNTHESIS_HIDDEN.items() if not fast}
        ),
        "ending": EndingPart.new(preset),
    }
    return _with_learned(designed_tensors(light=fast), parts.values()), parts


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise CodecError(f"rate must be a positive number, not {text!r}")
