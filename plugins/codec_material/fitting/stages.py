"""A fit from start to end: read, train wide, rank, prune, resume, round the maps, solve the basis, round it too."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

import codec
from codec.networks.narrowing import Choice, narrow
from codec.support.progress import progress_bar
from codec_material.fitting.autoencoder import Autoencoder
from codec_material.fitting.basis import fit_directions, regress
from codec_material.fitting.interpolation import choose_knots
from codec_material.fitting.probe import Probe
from codec_material.fitting.recipes import recipe_for
from codec_material.fitting.rounding import Levels, round_weights
from codec_material.fitting.samples import SCORES, Progress, Samples, gather
from codec_material.network import Network, positions_of
from codec_material.settings import Settings
from codec_material.side import MAX_SAMPLES, Side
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
    with stage("fitting texels") as progress:
        autoencoder = Autoencoder(samples, capture.lights, recipe, int(settings.seed), progress)
        autoencoder.nested = settings.k is None  # or it would lean on every channel that it has, and seem to need them
        choice = Choice(settings.k, settings.coverage, most=MAX_SAMPLES // capture.texels)
        ranking, k = narrow(autoencoder, recipe.texel_steps, round(recipe.texel_steps * recipe.wide_share), choice)
    if settings.k is None:
        _report_k(ranking, k, show_progress)

    latents = _encode(autoencoder, samples.scores, samples.positions)
    levels = Levels.covering(latents, autoencoder.log_steps.detach().exp().numpy())
    with stage("making maps") as progress:
        maps = _make_maps(autoencoder, levels, capture, samples, progress)
    with stage("fitting directions") as progress:
        network = _complete(autoencoder, levels, maps, capture, samples, rng, progress)

    probe = Probe(capture, samples, rng)
    probed = levels.restore(maps[:, probe.taps])
    weights = round_weights(network, probe, probed, recipe.price / 2 / capture.texels)
    domain, sizes = samples.subspace.domain, network.architecture
    side = Side(domain, sizes, levels.baselines, levels.steps, network.gains, network.knots, *weights)
    errors = [probe.error(side.network(), _first(probed, count)) for count in range(len(maps) + 1)]
    return Fitted(side, maps.reshape(-1, capture.height, capture.width), list(-np.diff(errors)), probe)


def _report_k(ranking: codec.Ranking, k: int, aloud: bool) -> None:
    report = f"kept k={k} of {len(ranking)} channels, which recover {ranking.recovered[k]:.1%} of the drop in error"
    logger.info(report)
    if aloud:
        print(report, file=sys.stderr)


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
    levels: Levels,
    maps: np.ndarray,
    capture: Capture,
    samples: Samples,
    rng: np.random.Generator,
    progress: Progress,
) -> Network:
    """The whole decoder, for the rounded `maps`."""
    sizes = replace(autoencoder.recipe.architecture, channels=len(maps))
    layers = autoencoder.decoder.export() | (autoencoder.lobes.export() if autoencoder.lobes else {})
    draft = Network(sizes, layers, np.empty(0))
    lights, subspace = capture.lights, samples.subspace
    unit = len(subspace.mean) ** -0.5
    examples = rng.permutation(len(samples.taps))[:_REGRESSED_TEXELS]

    def problem(count: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = examples if count == len(maps) else examples[:_REGRESSED_WHEN_CUT]
        taps, positions = samples.surroundings(chosen)
        units = draft.units(_first(levels.restore(maps[:, taps]), count), positions)
        if not sizes.lobes:
            return units, samples.scores[samples.taps[chosen, 0]].T
        lobes = draft.lobes(units)
        highlights = np.concatenate([draft.highlights(lobes, light[None]) for light in lights])
        return units, (samples.values[chosen].reshape(len(chosen), -1).T - highlights) * unit

    problems = map(problem, range(1, len(maps) + 1))
    floor = 0 if sizes.lobes else samples.floor
    layers["features"], gains, effects, error = regress(problems, floor, sizes.features)
    if sizes.knots:
        table = effects.T.reshape(len(lights), -1) / unit
        layers["basis"] = np.column_stack([(table - table.mean(0)).T, table.mean(0)])
        brightness = subspace.mean.reshape(len(lights), 3).mean(1)
        return Network(sizes, layers, gains, choose_knots(lights, table, brightness, rng))
    table = subspace.axes @ effects.T
    table[:, -1] += subspace.mean
    table, views = table.reshape(len(lights), -1), capture.views if sizes.uses_view else None
    layers |= fit_directions(table, lights, views, error, autoencoder.recipe, autoencoder.generator, progress)
    return Network(sizes, layers, gains)


def _first(latents: np.ndarray, count: int) -> np.ndarray:
    return latents * (np.arange(len(latents)) < count)[:, None, None]
