"""A fit from start to end: read, train wide, rank, prune, resume, round the maps, solve the basis, round the weights."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

import codec
from codec.progress import progress_bar
from codec_material.fitting.autoencoder import Autoencoder
from codec_material.fitting.basis import fill_in, fit_directions, regress
from codec_material.fitting.probe import Probe
from codec_material.fitting.recipes import recipe_for
from codec_material.fitting.rounding import Levels, round_weights
from codec_material.fitting.samples import SCORES, Progress, Samples, gather
from codec_material.network import Network, positions_of
from codec_material.settings import Settings
from codec_material.side import Side
from codec_material.sources import Capture

_ENCODED_AT_ONCE = 1 << 13
_REGRESSED_TEXELS, _REGRESSED_WHEN_CUT = 1 << 15, 1 << 12

logger = logging.getLogger("codec_material")


@dataclass(frozen=True)
class Fitted:
    side: Side
    maps: np.ndarray
    values: list[float]
    """Shapley values of the maps. Their precedence allows one order, so each is the error that its map removes."""
    ranking: codec.Ranking
    """Of the wide latent space at half time."""
    probe: Probe


def fit(capture: Capture, settings: Settings, show_progress: bool = False) -> Fitted:
    recipe, rng = recipe_for(capture, settings), np.random.default_rng(settings.seed)

    @contextmanager
    def stage(title: str) -> Iterator[Progress]:
        with progress_bar(title, 1, show_progress) as update:
            yield update

    with stage("reading") as progress:
        rank = max(SCORES, settings.starting_width)
        samples = gather(capture, settings.hdr, bool(recipe.architecture.lobes), rng, progress, rank)
    autoencoder = Autoencoder(samples, capture.lights, recipe, int(settings.seed))
    with stage("fitting texels") as progress:
        half_time = round(recipe.texel_steps * recipe.wide_share)
        autoencoder.learn(range(half_time), progress)
        ranking = autoencoder.rank()
        autoencoder.prune(ranking, int(settings.k or _choose_k(ranking, settings.coverage, show_progress)))
        autoencoder.learn(range(half_time, recipe.texel_steps), progress)

    latents = _encode(autoencoder, samples.scores, samples.positions)
    levels = Levels.covering(latents, autoencoder.log_steps.detach().exp().numpy())
    with stage("making maps") as progress:
        maps = _make_maps(autoencoder, levels, capture, samples, progress)
    with stage("fitting directions") as progress:
        network = _complete(autoencoder, levels.restore(maps[:, samples.texels]), capture, samples, rng, progress)

    probe = Probe(capture, samples, rng)
    probed = levels.restore(maps[:, probe.texels])
    weights = round_weights(network, probe, probed, recipe.price / 2 / capture.texels)
    side = Side(samples.subspace.domain, network.architecture, levels.baselines, levels.steps, network.gains, *weights)
    errors = [probe.error(side.network(), _first(probed, count)) for count in range(len(maps) + 1)]
    return Fitted(side, maps.reshape(-1, capture.height, capture.width), list(-np.diff(errors)), ranking, probe)


def _choose_k(ranking: codec.Ranking, coverage: float, aloud: bool) -> int:
    k = ranking.k_for(coverage)
    report = f"kept k={k} of {len(ranking.values)} channels, which hold {100 * coverage:g}% of the Shapley value"
    logger.info(report)
    if aloud:
        print(report, file=sys.stderr)
    return k


@torch.no_grad()
def _encode(autoencoder: Autoencoder, scores: np.ndarray, positions: np.ndarray) -> np.ndarray:
    pieces = (torch.from_numpy(array).split(_ENCODED_AT_ONCE) for array in (scores, positions))
    return torch.cat(list(map(autoencoder.encode, *pieces))).numpy().T


def _make_maps(
    autoencoder: Autoencoder, levels: Levels, capture: Capture, samples: Samples, progress: Progress
) -> np.ndarray:
    maps = np.empty((len(levels.steps), capture.texels), np.uint8)
    for band, scores in samples.bands(capture, progress):
        for start in range(0, len(band), _ENCODED_AT_ONCE):
            span = slice(start, start + _ENCODED_AT_ONCE)
            positions = positions_of(band[span], capture.height, capture.width).T
            maps[:, band[span]] = levels.round(_encode(autoencoder, scores[span], positions))
        del scores  # before the next band is read
    progress(1)
    return maps


def _complete(
    autoencoder: Autoencoder,
    latents: np.ndarray,
    capture: Capture,
    samples: Samples,
    rng: np.random.Generator,
    progress: Progress,
) -> Network:
    """The whole decoder, for the rounded `latents` of the training texels."""
    sizes = replace(autoencoder.recipe.architecture, channels=len(latents))
    layers = autoencoder.decoder.export() | (autoencoder.lobes.export() if autoencoder.lobes else {})
    draft = Network(sizes, layers, np.empty(0))
    lights, subspace = capture.lights, samples.subspace
    unit = len(subspace.mean) ** -0.5
    texels = rng.permutation(len(samples.texels))[:_REGRESSED_TEXELS]

    def problem(count: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = texels if count == len(latents) else texels[:_REGRESSED_WHEN_CUT]
        hidden = draft.hidden(_first(latents[:, chosen], count), samples.positions[chosen].T)
        if not sizes.lobes:
            return hidden, samples.scores[chosen].T
        lobes = draft.apply("lobes", hidden)
        highlights = np.concatenate([draft.highlights(lobes, light[None]) for light in lights])
        return hidden, (samples.values[chosen].reshape(len(chosen), -1).T - highlights) * unit

    problems = map(problem, range(1, len(latents) + 1))
    layers["features"], gains, effects = regress(problems, 0 if sizes.lobes else samples.floor, sizes.features)
    if sizes.lobes:
        table = effects.T.reshape(len(lights), -1) / unit
        table, lights, shares = fill_in(table, lights, samples.values[texels[:_REGRESSED_WHEN_CUT]])
    else:
        table = subspace.axes @ effects.T
        table[:, -1] += subspace.mean
        table, shares = table.reshape(len(lights), -1), np.full(len(lights), 1 / len(lights))
    views = capture.views if sizes.uses_view else None
    layers |= fit_directions(table, lights, views, shares, autoencoder.recipe, autoencoder.generator, progress)
    return Network(sizes, layers, gains)


def _first(latents: np.ndarray, count: int) -> np.ndarray:
    return latents * (np.arange(len(latents)) < count)[:, None]
