"""The texel autoencoder, with the steps that `codec.networks.narrowing` takes on it."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import codec
from codec_material.fitting.descent import Linear, as_matrix, linears, minimise
from codec_material.fitting.recipes import Recipe
from codec_material.fitting.samples import Progress, Samples
from codec_material.network import TAPS

LEAST_ERROR = 1e-7
"""70 dB. Added to every error, so that data which fits exactly does not ask for endless precision."""

_RATE = 0.025
_ENCODER_WIDTH = 64
_FIRST_STEP = 0.68  # a map that starts much coarser than it should end never recovers
_GROUPS, _CUT_GROUPS = 8, 3  # of a batch; a cut group is trained with a random number of its last channels absent
CUT_WEIGHT = 0.5
_LOBE_TEXELS, _LOBE_LIGHTS = 128, 48
_LOBE_WEIGHT = 0.5
_HUBER = 0.05
_EXPOSURE_PENALTY = 0.01
_TYPICAL_LIGHT = (0, 0, 0.6)
_RANKED_TEXELS = 8192
_SURPRISE = torch.tensor([1, -0.25, -0.25, -0.25, -0.25])  # a tap less the mean of the others


class Encoder(nn.Module):
    """Scores and positions to latents. It starts as the first principal components, and learns a correction."""

    def __init__(self, scores: int, channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.direct = Linear(scores + 2, channels, generator)
        self.hidden = Linear(scores + 2, _ENCODER_WIDTH, generator)
        self.last = Linear(_ENCODER_WIDTH, channels, generator)
        _start_as_identity(self.direct, self.last)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.direct(inputs) + self.last(self.hidden(inputs).relu_())


class Decoder(nn.Module):
    """Latents (texels, channels, taps) and positions to scores. It starts as the encoder's inverse."""

    def __init__(self, channels: int, width: int, depth: int, scale: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        self.direct = Linear(len(TAPS) * channels, len(scale), generator)
        self.first = Linear(len(TAPS) * channels, width, generator)
        self.place = Linear(2, width, generator)
        self.layers = linears([width] * depth, generator)
        self.last = Linear(width, len(scale), generator)
        self.scale = scale
        _start_as_identity(self.direct, self.last)
        self.direct.weight.data[:, channels:] = 0
        self.first.weight.data[:, :channels] *= 2
        self.first.weight.data[:, channels:] *= 0.2
        self.place.weight.data *= 0.1

    def run(self, latents: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the last hidden layer."""
        here, *neighbours = latents.unbind(2)
        inputs = torch.cat([here, *(neighbour - here for neighbour in neighbours)], 1)
        hidden = (self.first(inputs) + self.place(positions)).relu_()
        for layer in self.layers:
            hidden = layer(hidden).relu_()
        return (self.direct(inputs) + self.last(hidden)) * self.scale, hidden

    def forward(self, latents: Tensor, positions: Tensor) -> Tensor:
        return self.run(latents, positions)[0]

    def export(self) -> dict[str, np.ndarray]:
        first, place = as_matrix(self.first), as_matrix(self.place)
        by_channel = first[:, :-1].reshape(len(first), len(TAPS), -1).mT.reshape(len(first), -1)
        joined = np.column_stack([by_channel, place[:, :-1], first[:, -1] + place[:, -1]])
        return {f"texel{depth}": layer for depth, layer in enumerate([joined, *map(as_matrix, self.layers)])}


class Lobes(nn.Module):
    """Shading that is steered linearly by the light. It is too stiff to learn single photographs, so it generalises."""

    def __init__(
        self, width: int, lobes: int, samples: Samples, lights: np.ndarray, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.lobes, self.mix, self.colour = linears([width, lobes, lobes, 3], generator)
        self.steer = Linear(3, 2 * lobes, generator)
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
        colours, wanted = (
            (0.5 * exponents).exp() * (self.mean / self.spread),
            self.values.index_select(0, texels)[:, chosen],
        )
        errors = functional.smooth_l1_loss(colours, wanted / self.spread, reduction="none", beta=_HUBER)
        return errors.mean((1, 2)) + 0.2 * _EXPOSURE_PENALTY * self.exposures.abs().mean()

    def export(self) -> dict[str, np.ndarray]:
        steer, colour = as_matrix(self.steer), 0.5 * as_matrix(self.colour)
        steer[:, -1] -= steer[:, :-1] @ _TYPICAL_LIGHT
        colour[:, -1] += np.log(self.mean.numpy())
        return {"lobes": as_matrix(self.lobes), "steer": steer, "mix": as_matrix(self.mix), "colour": colour}


class Autoencoder(nn.Module):
    def __init__(self, samples: Samples, lights: np.ndarray, recipe: Recipe, seed: int, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self.recipe, self.floor = recipe, samples.floor + LEAST_ERROR
        self.generator = torch.Generator().manual_seed(seed)
        scores, self.taps = torch.from_numpy(samples.scores), torch.from_numpy(samples.taps)
        spreads = scores.square().mean(0).sqrt() + LEAST_ERROR**0.5
        self.scale = (spreads * spreads[0]).sqrt()  # half whitened: weak components are visible but do not shout
        self.inputs = self._inputs(scores, torch.from_numpy(samples.positions))
        sizes = recipe.architecture
        self.encoder = Encoder(len(spreads), sizes.channels, self.generator)
        self.decoder = Decoder(sizes.channels, sizes.texel_width, sizes.texel_depth, self.scale, self.generator)
        self.lobes = Lobes(sizes.texel_width, sizes.lobes, samples, lights, self.generator) if sizes.lobes else None
        self.log_steps = nn.Parameter(torch.full((sizes.channels,), math.log(_FIRST_STEP * recipe.price**0.5)))
        self.nested = False
        """Whether channels stand best first, so that prefixes of them are trained too."""

    def encode(self, scores: Tensor, positions: Tensor) -> Tensor:
        return self.encoder(self._inputs(scores, positions))

    def _inputs(self, scores: Tensor, positions: Tensor) -> Tensor:
        return torch.cat([scores / self.scale, positions], 1)

    def learn(self, steps: range) -> None:
        minimise(self, self._loss, steps, self.recipe.texel_steps, _RATE, self._progress)

    @torch.no_grad()
    def examples(self, count: int = _RANKED_TEXELS) -> tuple[Tensor, Tensor, Tensor]:
        """Latents, positions and wanted scores of texels spread over the material."""
        return self._examples(torch.linspace(0, len(self.taps) - 1, min(count, len(self.taps))).long())

    def _examples(self, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = functional.embedding(self.taps.index_select(0, chosen).T, self.inputs)
        return self.encoder(inputs).permute(1, 2, 0), inputs[0, :, -2:], inputs[0, :, :-2] * self.scale

    def rank(self) -> codec.Ranking:
        latents, positions, scores = self.examples()
        return codec.rank(self.decoder, latents, scores, inputs=(positions,))

    @torch.no_grad()
    def prune(self, ranking: codec.Ranking, k: int) -> None:
        """Keep the best k channels, best first."""
        self.encoder, self.decoder = codec.prune(self.encoder, self.decoder, ranking, k=k)
        best = [int(channel) for channel in ranking.order[:k]]
        places = [sorted(best).index(channel) for channel in best]
        rows = (*self.encoder.direct.parameters(), *self.encoder.last.parameters())
        columns = (layer.weight.view(-1, k).T for layer in (self.decoder.direct, self.decoder.first))
        for parameter in (*rows, *columns):
            parameter.copy_(parameter[places])
        self.log_steps = nn.Parameter(self.log_steps[best])
        self.nested = True

    def _loss(self) -> Tensor:
        """The logarithm of the error, plus the price of the maps' bits."""
        texels = torch.randint(len(self.taps), (self.recipe.batch,), generator=self.generator)
        latents, positions, scores = self._examples(texels)
        channels, steps = latents.shape[1], self.log_steps.exp()

        # The coder predicts a sample from its neighbours and from the earlier maps.
        by_tap = latents.permute(2, 0, 1)
        surprises = (_SURPRISE @ by_tap.flatten(1)).view(-1, channels) / steps
        nats = 0.5 * torch.logdet(torch.eye(channels) + (surprises.T @ surprises).double() * (12 / len(texels)))

        rounded = torch.addcmul(by_tap, steps, torch.rand(by_tap.shape, generator=self.generator) - 0.5)
        cuts = self.nested and channels > 1
        if cuts:
            counts = torch.full((_GROUPS, 1), channels)
            counts[:_CUT_GROUPS].random_(1, channels, generator=self.generator)
            rounded = rounded * (torch.arange(channels) < counts).float().repeat(len(texels) // _GROUPS, 1)

        def log_mean(errors: Tensor) -> Tensor:
            if not cuts:
                return errors.mean().log()
            groups = errors.view(-1, _GROUPS).mean(0)
            cut, whole = groups[:_CUT_GROUPS].log().mean(), groups[_CUT_GROUPS:].mean().log()
            return (whole + CUT_WEIGHT * cut) / (1 + CUT_WEIGHT)

        decoded, hidden = self.decoder.run(rounded.permute(1, 2, 0), positions)
        distortion = log_mean((decoded - scores).square().sum(1) + self.floor)
        if self.lobes is not None:
            errors = self.lobes.errors(hidden[:_LOBE_TEXELS], texels[:_LOBE_TEXELS], self.generator)
            distortion = distortion.lerp(2 * log_mean(errors + math.sqrt(LEAST_ERROR)), _LOBE_WEIGHT)
        return distortion + self.recipe.price * nats


def _start_as_identity(direct: nn.Linear, correction: nn.Linear) -> None:
    nn.init.eye_(direct.weight)
    for parameter in (direct.bias, *correction.parameters()):
        nn.init.zeros_(parameter)
