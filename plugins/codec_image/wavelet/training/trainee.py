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
from codec_image.wavelet.training.design import BAND_NETWORKS, NETWORKS, designed_tensors
from codec_image.wavelet.training.ending_part import EndingPart
from codec_image.wavelet.training.networks import SynthesisNetwork
from codec_image.wavelet.training.parts import Part, Priors, Synthesis
from codec_image.wavelet.training.priors import LightNetworks, PriorNetworks
from codec_image.wavelet.weights import Weights

PRIOR_HIDDEN, LIGHT_HIDDEN = (32, 32), (32,)
SYNTHESIS_HIDDEN = {1: (32,) * 5, 2: (48,) * 5, 3: (48,) * 4}

_PARTS = {
    **{name: [name] for name in ("prior", "synthesis", "ending")},
    "both": ["prior", "synthesis"],
    "all": ["prior", "synthesis", "ending"],
}
_FIRST_PICTURES = 40
_STEPS_A_RENEWAL = 200
_FINE_TUNING_RATE = 0.3


class ImageTrainee(Trainee):
    """docs/image-model.md lists the settings. Training the synthesis alone keeps the fingerprint."""

    def __init__(self, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> None:
        part, preset = settings.get("part", "both" if start else "all"), settings.get("preset", "default")
        if settings.keys() - {"part", "rate", "preset"} or part not in _PARTS or preset not in ("default", "fast"):
            raise CodecError(
                f"the image model's training settings are part={'|'.join(_PARTS)}, rate=NUMBER and preset=fast"
            )
        if start and "preset" in settings:
            raise CodecError(
                "a preset shapes new networks, so it needs --from-scratch; to fine-tune one, name its --weights"
            )
        self._pictures, self._steps = pictures, 0
        self._rate = _positive(settings["rate"]) if "rate" in settings else _FINE_TUNING_RATE if start else 1.0
        self._tensors, parts = _parts_of(Weights.read(start)) if start else _new_parts(preset)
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
            self._weights = Weights(self._current())
        count = 1 if self._steps else min(_FIRST_PICTURES, 2 * len(self._pictures))
        for part in self._parts:
            for _ in range(count if self._steps % part.steps_a_picture == 0 else 0):
                part.study(self._weights, self._pictures, random)
        self._steps += 1
        return torch.stack([part.loss(random, device) for part in self._parts]).sum()

    def export(self) -> bytes:
        return save(self._current())

    def _current(self) -> dict[str, np.ndarray]:
        return _with_learned(self._tensors, self._parts)


def _with_learned(tensors: Mapping[str, np.ndarray], parts: Iterable[Part]) -> dict[str, np.ndarray]:
    return {**tensors, **{name: tensor for part in parts for name, tensor in part.tensors().items()}}


def _parts_of(weights: Weights) -> tuple[Mapping[str, np.ndarray], dict[str, Part]]:
    priors = LightNetworks.of(weights) if weights.layers("light") else PriorNetworks.of(weights)
    levels = {level: SynthesisNetwork.of(weights, level) for level in weights.synthesis}
    return weights.tensors, {"prior": Priors(priors), "synthesis": Synthesis(levels), "ending": EndingPart.of(weights)}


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
