"""What `codec train image` optimises: the prior, the synthesis, or both."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch import nn
from torch.nn import functional

from codec.errors import CodecError
from codec.training import Trainee
from codec.training.muon import Muon, has_fast_bfloat16
from codec_image.wavelet.kernels import enhance, prior
from codec_image.wavelet.training.design import NETWORKS, designed_tensors
from codec_image.wavelet.training.examples import CROP, DECISION, draw_picture, prior_examples, synthesis_examples
from codec_image.wavelet.training.networks import PriorNetworks, SynthesisNetwork
from codec_image.wavelet.training.pool import Pool
from codec_image.wavelet.weights import Weights

PRIOR_HIDDEN = (32, 32)
SYNTHESIS_HIDDEN = {1: (32,) * 5, 2: (48,) * 5, 3: (48,) * 4}

_DECISIONS_A_NETWORK = 512
_DECISION_POOL = 100_000
_STEPS_A_PRIOR_PICTURE = 5
_CROPS = {1: 12, 2: 6, 3: 2}
_CROP_POOL = {1: 6000, 2: 3000, 3: 1000}
_STEPS_A_SYNTHESIS_PICTURE = 24
_FIRST_PICTURES = 40
_PRIOR_RATE, _SYNTHESIS_RATE = 0.012, 0.004
_FINE_TUNING_RATE = 0.3

_EXAMPLE = np.dtype(
    [
        ("features", np.int16, (CROP, CROP, enhance.FEATURES)),
        ("targets", np.int16, (CROP, CROP, enhance.OUTPUTS)),
        ("weight", np.float32),
    ]
)


class ImageTrainee(Trainee):
    """The setting `part` is "prior", "synthesis" or "both". Training the synthesis alone keeps the fingerprint."""

    def __init__(self, pictures: Sequence[Path], start: Path | None, settings: Mapping[str, str]) -> None:
        part = settings.get("part", "both")
        if settings.keys() - {"part", "rate"} or part not in ("prior", "synthesis", "both"):
            raise CodecError("the image model's training settings are part=prior|synthesis|both and rate=NUMBER")
        self._pictures, self._steps = pictures, 0
        self._rate = _positive(settings["rate"]) if "rate" in settings else _FINE_TUNING_RATE if start else 1.0
        if start:
            weights = Weights.read(start)
            self._tensors, self._prior = dict(weights.tensors), PriorNetworks.of(weights)
            self._synthesis = {level: SynthesisNetwork.of(weights, level) for level in weights.synthesis}
        else:
            self._tensors = designed_tensors()
            self._prior = PriorNetworks(NETWORKS, PRIOR_HIDDEN)
            self._synthesis = {level: SynthesisNetwork(hidden) for level, hidden in SYNTHESIS_HIDDEN.items()}
            self._tensors |= self._learned(True, True)
        self._trains_prior, self._trains_synthesis = part != "synthesis", part != "prior"
        self.network = nn.ModuleList(
            [self._prior] * self._trains_prior + list(self._synthesis.values()) * self._trains_synthesis
        )
        self._decisions = [Pool(DECISION, _DECISION_POOL) for _ in self._prior.filters]
        self._crops = {level: Pool(_EXAMPLE, _CROP_POOL[min(level, 3)]) for level in self._synthesis}

    def optimisers(self) -> list[Muon]:
        optimisers = []
        for network in self.network.children():
            rate = self._rate * (_PRIOR_RATE if network is self._prior else _SYNTHESIS_RATE)
            named = dict(network.named_parameters())
            matrices: list[torch.Tensor] = [named.pop(name) for name in list(named) if "matrices" in name]
            optimisers.append(Muon(matrices, [*named.values()], rate / 3, gain=3, stacked=True, weight_decay=0.03))
        return optimisers

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        self._refill(random)
        self._steps += 1
        losses = [self._prior_loss(random, device)] if self._trains_prior else []
        if self._trains_synthesis:
            losses += [self._synthesis_loss(level, random, device) for level in self._synthesis]
        return torch.stack(losses).sum()

    def export(self) -> bytes:
        return save(self._current())

    def _learned(self, with_prior: bool, with_synthesis: bool) -> dict[str, np.ndarray]:
        tensors = self._prior.tensors() if with_prior else {}
        for level, network in self._synthesis.items() if with_synthesis else ():
            tensors |= network.tensors(level)
        return tensors

    def _current(self) -> dict[str, np.ndarray]:
        return self._tensors | self._learned(self._trains_prior, self._trains_synthesis)

    def _refill(self, random: np.random.Generator) -> None:
        """Each level's network is trained on what the coarser ones give now, so examples come from current weights."""
        if self._steps % 200 == 0:
            self._weights = Weights(self._current())
        count = 1 if self._steps else min(_FIRST_PICTURES, 2 * len(self._pictures))
        for _ in range(count if self._trains_prior and self._steps % _STEPS_A_PRIOR_PICTURE == 0 else 0):
            examples = prior_examples(self._weights, draw_picture(self._pictures, random), random)
            rows = examples.view(np.uint8).reshape(len(examples), DECISION.itemsize)
            for network, pool in enumerate(self._decisions):
                pool.add(rows[examples["network"] == network])
        for _ in range(count if self._trains_synthesis and self._steps % _STEPS_A_SYNTHESIS_PICTURE == 0 else 0):
            pixels = draw_picture(self._pictures, random)
            for level, features, targets, weight in synthesis_examples(self._weights, pixels, random):
                self._crops[level].add(_crops(features, targets, weight, random))

    def _prior_loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """Bits a decision."""
        rows = np.stack([pool.draw(_DECISIONS_A_NETWORK, random).view(np.uint8) for pool in self._decisions])
        examples = rows.view(DECISION)
        signed, sizes, _, output, symbol, present = (
            torch.from_numpy(examples[name]).to(device) for name in DECISION.names or ()
        )
        outputs, sign_logit = self._prior(signed.float(), sizes.float())
        chosen = outputs.gather(2, output.long()[..., None])[..., 0]
        nats = functional.binary_cross_entropy_with_logits(chosen, (symbol > 0).float(), reduction="none")
        sign = functional.binary_cross_entropy_with_logits(sign_logit, (symbol == 1).float(), reduction="none")
        nats = nats + sign * ((output == prior.SIGNIFICANT) & (symbol > 0))
        return (nats * present).mean() / math.log(2)

    def _synthesis_loss(self, level: int, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """The squared error left at this level, as a share of the whole picture's."""
        examples = self._crops[level].draw(_CROPS[min(level, 3)], random)
        features, targets, weight = (torch.from_numpy(examples[name]).to(device) for name in _EXAMPLE.names or ())
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            corrections = self._synthesis[level]((features / enhance.ONE).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        errors = (corrections - targets / (1 << enhance.CORRECTION_BITS)).square().mean((1, 2, 3))
        return (errors * weight).mean() / 4 ** (level - 1)


def _crops(features: np.ndarray, targets: np.ndarray, weight: float, random: np.random.Generator) -> np.ndarray:
    """Crops that cover a level about once. Flat ones teach little, so busy ones are favoured."""
    if min(features.shape[:2]) < CROP:
        padding = [(0, max(0, CROP - side)) for side in features.shape[:2]] + [(0, 0)]
        features, targets = np.pad(features, padding), np.pad(targets, padding)
    height, width, _ = features.shape
    count = max(1, height * width // CROP**2)
    corners = random.integers((height - CROP + 1, width - CROP + 1), size=(2 * count, 2))
    windows = [np.s_[top : top + CROP, left : left + CROP] for top, left in corners]
    errors = np.array([np.square(targets[window][::2, ::2], dtype=np.float32).mean() for window in windows]) + 1
    chances = np.minimum(1, np.sqrt(errors) / np.sqrt(errors).mean() / 2)
    kept = np.flatnonzero(random.random(len(windows)) < chances)
    crops = np.empty(len(kept), _EXAMPLE)
    for place, index in enumerate(kept):
        crops[place] = features[windows[index]], targets[windows[index]], weight / (2 * chances[index])
    return crops


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise CodecError(f"rate must be a positive number, not {text!r}")
