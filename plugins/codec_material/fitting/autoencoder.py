"""The texel autoencoder, and Algorithm 1 of Trunz et al. on it: train wide, rank, prune, resume."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import codec
from codec_material.fitting.descent import as_matrix, descend, linear, linears
from codec_material.fitting.recipes import Recipe
from codec_material.fitting.samples import Progress, Samples

LEAST_ERROR = 1e-7
"""70 dB. Added to every error, so that data which fits exactly does not ask for endless precision."""

_RATE = 0.01
_ENCODER_WIDTH = 128
_CUT_SHARE = 4  # one texel in this many is trained with its last channels absent
CUT_WEIGHT = 0.2
_LOBE_TEXELS, _LOBE_LIGHTS = 128, 48
_LOBE_TRUST = 0.65  # averaging the lobes with plain interpolation beats either alone on unseen lights
_LOBE_WEIGHT = 0.5
_HUBER = 0.05
_EXPOSURE_PENALTY = 0.01
_TYPICAL_LIGHT = (0, 0, 0.6)
_RANKED_TEXELS = 8192


class Encoder(nn.Module):
    """Starts as the first principal components, and learns a correction."""

    def __init__(self, scores: int, channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = linear(scores + 2, _ENCODER_WIDTH, generator)
        self.last = linear(scores + 2 + _ENCODER_WIDTH, channels, generator)
        nn.init.eye_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last(torch.cat([inputs, self.hidden(inputs).relu()], 1))


class Decoder(nn.Module):
    """Latents and positions to scores."""

    def __init__(self, channels: int, width: int, depth: int, scale: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        self.first = linear(channels, width, generator)
        self.place = linear(2, width, generator)
        self.layers = linears([width] * depth, generator)
        self.last = linear(width, len(scale), generator)
        self.scale = scale
        self.place.weight.data *= 0.1

    def hidden(self, latents: Tensor, positions: Tensor) -> Tensor:
        values = (self.first(latents) + self.place(positions)).relu_()
        for layer in self.layers:
            values = layer(values).relu_()
        return values

    def forward(self, latents: Tensor, positions: Tensor) -> Tensor:
        return self.last(self.hidden(latents, positions)) * self.scale

    def export(self) -> dict[str, np.ndarray]:
        first, place = as_matrix(self.first), as_matrix(self.place)
        joined = np.column_stack([first[:, :-1], place[:, :-1], first[:, -1] + place[:, -1]])
        return {f"texel{depth}": layer for depth, layer in enumerate([joined, *map(as_matrix, self.layers)])}


class Lobes(nn.Module):
    """Shading that is steered linearly by the light. It is too stiff to learn single photographs, so it generalises."""

    def __init__(
        self, width: int, lobes: int, samples: Samples, lights: np.ndarray, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.lobes, self.mix, self.colour = linears([width, lobes, lobes, 3], generator)
        self.steer = linear(3, 2 * lobes, generator)
        self.steer.bias.data[:lobes] += 1
        # A flash varies and sometimes misfires. This takes up each photograph's exposure, and is then thrown away.
        self.exposures = nn.Parameter(torch.zeros(len(lights)))
        self.lights = torch.tensor(lights - _TYPICAL_LIGHT, dtype=torch.float32)
        self.values = torch.from_numpy(samples.values)
        self.mean = torch.tensor(samples.subspace.mean.reshape(-1, 3).mean(0) + 1e-4)
        self.spread = float(self.values[:: len(self.values) // 4096 + 1].std()) + 1e-3

    def errors(self, hidden: Tensor, texels: Tensor, generator: torch.Generator) -> Tensor:
        chosen = torch.randperm(len(self.lights), generator=generator)[:_LOBE_LIGHTS]
        scale, shift = self.steer(self.lights[chosen]).chunk(2, 1)
        mixed = self.mix(torch.addcmul(shift, self.lobes(hidden)[:, None], scale).relu_()).relu_()
        exponents = (self.colour(mixed) + 0.4 * self.exposures[chosen, None]).clamp(max=20)
        colours, wanted = (0.5 * exponents).exp() * (self.mean / self.spread), self.values[texels][:, chosen]
        errors = functional.smooth_l1_loss(colours, wanted / self.spread, reduction="none", beta=_HUBER)
        return errors.mean((1, 2)) + 0.2 * _EXPOSURE_PENALTY * self.exposures.abs().mean()

    def export(self) -> dict[str, np.ndarray]:
        steer, colour = as_matrix(self.steer), 0.5 * as_matrix(self.colour)
        steer[:, -1] -= steer[:, :-1] @ _TYPICAL_LIGHT
        colour[:, -1] += np.log(_LOBE_TRUST * self.mean.numpy())
        return {"lobes": as_matrix(self.lobes), "steer": steer, "mix": as_matrix(self.mix), "colour": colour}


class Autoencoder(nn.Module):
    def __init__(self, samples: Samples, lights: np.ndarray, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.recipe, self.floor = recipe, samples.floor + LEAST_ERROR
        self.generator = torch.Generator().manual_seed(seed)
        self.scores, self.positions = torch.from_numpy(samples.scores), torch.from_numpy(samples.positions)
        spreads = self.scores.square().mean(0).sqrt() + LEAST_ERROR**0.5
        self.scale = (spreads * spreads[0]).sqrt()  # half whitened: weak components are visible but do not shout
        sizes = recipe.architecture
        self.encoder = Encoder(len(spreads), sizes.channels, self.generator)
        self.decoder = Decoder(sizes.channels, sizes.texel_width, sizes.texel_depth, self.scale, self.generator)
        self.lobes = Lobes(sizes.texel_width, sizes.lobes, samples, lights, self.generator) if sizes.lobes else None
        self.log_steps = nn.Parameter(torch.full((sizes.channels,), -2.0))
        self.nested = False
        """Whether channels stand best first, so that prefixes of them are trained too."""

    def encode(self, scores: Tensor, positions: Tensor) -> Tensor:
        return self.encoder(torch.cat([scores / self.scale, positions], 1))

    def learn(self, steps: range, progress: Progress) -> None:
        descend(self, self._loss, steps, self.recipe.texel_steps, _RATE, progress)

    @torch.no_grad()
    def examples(self, count: int = _RANKED_TEXELS) -> tuple[Tensor, Tensor, Tensor]:
        """Latents, positions and wanted scores of texels spread over the material."""
        chosen = torch.linspace(0, len(self.scores) - 1, min(count, len(self.scores))).long()
        return self.encode(self.scores[chosen], self.positions[chosen]), self.positions[chosen], self.scores[chosen]

    def rank(self) -> codec.Ranking:
        latents, positions, scores = self.examples()
        return codec.rank(self.decoder, latents, scores, inputs=(positions,))

    @torch.no_grad()
    def prune(self, ranking: codec.Ranking, k: int) -> None:
        """Keep the best k channels, best first."""
        self.encoder, self.decoder = codec.prune(self.encoder, self.decoder, ranking, k=k)
        best = [int(channel) for channel in ranking.order[:k]]
        places = [sorted(best).index(channel) for channel in best]
        for parameter in (*self.encoder.last.parameters(), self.decoder.first.weight.T):
            parameter.copy_(parameter[places])
        self.log_steps = nn.Parameter(self.log_steps[best])
        self.nested = True

    def _loss(self) -> Tensor:
        """The logarithm of the error, plus the price of the maps' bits."""
        pairs = self.recipe.batch // 2
        firsts = 2 * torch.randint(max(len(self.scores) // 2, 1), (pairs,), generator=self.generator)
        texels = torch.cat([firsts, (firsts + 1).clamp(max=len(self.scores) - 1)])
        scores, positions, steps = self.scores[texels], self.positions[texels], self.log_steps.exp()
        latents = self.encode(scores, positions)
        channels = latents.shape[1]

        # The coder predicts a sample from its neighbours and from the earlier maps.
        changes = (latents[:pairs] - latents[pairs:]) / steps
        nats = 0.5 * torch.logdet(torch.eye(channels) + (changes.T @ changes).double() * (6 / pairs))

        rounded = latents + steps * (torch.rand(latents.shape, generator=self.generator) - 0.5)
        cuts = self.nested and channels > 1
        if cuts:
            present = torch.ones_like(latents)
            present[::_CUT_SHARE, torch.randint(1, channels, (), generator=self.generator) :] = 0
            rounded = rounded * present

        def log_mean(errors: Tensor) -> Tensor:
            if not cuts:
                return errors.mean().log()
            groups = errors.view(-1, _CUT_SHARE)
            return (groups[:, 1:].mean().log() + CUT_WEIGHT * groups[:, 0].mean().log()) / (1 + CUT_WEIGHT)

        hidden = self.decoder.hidden(rounded, positions)
        distortion = log_mean((self.decoder.last(hidden) * self.scale - scores).square().sum(1) + self.floor)
        if self.lobes is not None:
            errors = self.lobes.errors(hidden[:_LOBE_TEXELS], texels[:_LOBE_TEXELS], self.generator)
            distortion = distortion.lerp(2 * log_mean(errors + math.sqrt(LEAST_ERROR)), _LOBE_WEIGHT)
        return distortion + self.recipe.price * nats
