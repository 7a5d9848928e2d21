"""A material with every eighth light kept out of the fit, and each method's quality on it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.materials import baselines
from benchmarks.materials.baselines import Linear, psnr
from codec_material.fitting.samples import gather
from codec_material.material import Material
from codec_material.network import positions_of, taps_of
from codec_material.sources import open_capture
from codec_material.sources.capture import as_floats

COMPONENTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 20, 24, 28, 32, 40, 48)
_MEASURED_VALUES, _MOST_MEASURED_TEXELS, _SEARCHED_VALUES = 1 << 26, 1 << 15, 1 << 20
_JPEG_DIRECTIONS = 128


class Case:
    """Every method is measured on the same random texels, under every direction, in the domain of the fit."""

    def __init__(self, path: Path, first_unseen: int) -> None:
        whole = open_capture(path)
        self.shape = whole.height, whole.width
        self.lights, self.views = whole.lights, whole.views
        views = len(np.unique(whole.views, axis=0))
        self.is_rti = views == 1
        self.unseen = np.arange(len(whole.lights)) // views % 8 == first_unseen
        self.known_lights, self.unseen_lights = (whole.lights[part][::views] for part in (~self.unseen, self.unseen))
        images = np.stack(list(whole.pictures())) if path.is_dir() else np.load(path)["images"]
        self.source = images[~self.unseen], self.lights[~self.unseen], self.views[~self.unseen]

        rng = np.random.default_rng(1)
        self.samples = gather(open_capture(self.source), None, False, rng, lambda share: None)
        self.domain, subspace = self.samples.subspace.domain, self.samples.subspace
        # A BTF's principal axes come from a sample. Measuring inside that sample favours PCA a little.
        count = min(_MOST_MEASURED_TEXELS, _MEASURED_VALUES // (3 * len(images)))
        self.texels = np.sort(rng.choice(whole.texels if self.is_rti else self.samples.whole, count, replace=False))
        values = self.domain.compress(as_floats(images.reshape(len(images), -1, 3)[:, self.texels].swapaxes(0, 1)))
        self.fitted_values, self.unseen_values = values.compress(~self.unseen, 1), values.compress(self.unseen, 1)
        if self.is_rti:
            self.pca = baselines.pca(self._every_texel()).first(COMPONENTS[-1])
        else:
            self.pca = Linear(self.samples.scores, subspace.axes.T, subspace.mean)
        self.rbf = baselines.thin_plate(self.known_lights, self.unseen_lights) if self.is_rti else self.best_rbf(16)

    def _every_texel(self) -> np.ndarray:
        return as_floats(self.source[0].reshape(len(self.source[0]), -1, 3).swapaxes(0, 1))

    def quality(self, fitted: np.ndarray, unseen: np.ndarray) -> dict[str, float]:
        return {"fitted": psnr(fitted, self.fitted_values, self.domain.ceiling), **self.unseen_quality(unseen)}

    def unseen_quality(self, predicted: np.ndarray) -> dict[str, float]:
        """PSNR of the pooled error, and the mean of each light's own PSNR."""
        shape = len(self.texels), len(self.unseen_lights), -1
        pairs = zip(*(each.reshape(shape).swapaxes(0, 1) for each in (predicted, self.unseen_values)), strict=True)
        lights = np.array([psnr(*pair, self.domain.ceiling) for pair in pairs])
        return {"unseen": -10 * math.log10(np.mean(10 ** (-lights / 10))), "unseen by light": lights.mean()}

    def of_material(self, material: Material) -> dict[str, float]:
        """`Network.table` is `render` for some texels and many directions at once."""
        latents = material.latents.reshape(len(material.latents), -1)[:, taps_of(self.texels, *self.shape)]
        positions = positions_of(self.texels, *self.shape)

        def predict(part: np.ndarray) -> np.ndarray:
            colours = material.network.table(latents, positions, self.lights[part], self.views[part])
            if material.domain != self.domain:
                colours = self.domain.compress(material.domain.expand(colours))
            return np.ascontiguousarray(colours.transpose(2, 0, 1))

        return self.quality(predict(~self.unseen), predict(self.unseen))

    def of_pca(self, count: int, rbf: np.ndarray | None = None) -> dict[str, float]:
        model = self.pca.first(count)
        carried = model.carried(self.rbf if rbf is None else rbf)
        return self.quality(model.predict(self.texels), carried.predict(self.texels))

    def best_rbf(self, count: int) -> np.ndarray:
        """Chosen on the very lights that it is then judged on, which no user could do."""
        candidates = baselines.rbf_candidates(self.known_lights, self.unseen_lights)
        return self._best(candidates, self.pca.first(count).carried)

    def of_polynomial(self, terms: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        """PTM or HSH for each colour, with the ridge that does best on the unseen lights."""
        fits = baselines.polynomial_fits(self.fitted_values, terms(self.known_lights), terms(self.unseen_lights))
        return max((self.unseen_quality(fit.predict()) for fit in fits), key=lambda quality: quality["unseen"])

    def _best(self, candidates: Iterator[Any], model_of: Callable[[Any], Linear]) -> Any:
        some = slice(None, None, -(-self.unseen_values.size // _SEARCHED_VALUES))
        texels, wanted = self.texels[some], self.unseen_values[some]
        return max(candidates, key=lambda each: psnr(model_of(each).predict(texels), wanted, self.domain.ceiling))

    def jpeg_files(self) -> list[dict[str, float]]:
        """PCA as a file, at every count of components and JPEG quality.

        What storing costs in dB is measured on a part of the values, and taken from the figure of the floats.
        """
        stored, basis_sizes = baselines.stored_basis(self.pca)
        exact = {count: self.of_pca(count) for count in COMPONENTS}
        parts = {
            "fitted": _Part(self, self.fitted_values, self.pca, stored),
            "unseen": _Part(self, self.unseen_values, self.pca.carried(self.rbf), stored.carried(self.rbf)),
        }
        files = []
        for quality in baselines.JPEG_QUALITIES:
            planes, sizes = baselines.jpeg_planes(self.pca.planes, self.shape, quality)
            for count in COMPONENTS:
                file = {"components": count, "quality": quality}
                file["bytes"] = int(sizes[:count].sum() + basis_sizes[: count + 1].sum())
                files.append(file | {key: exact[count][key] - part.loss(planes, count) for key, part in parts.items()})
        return files


class _Part:
    def __init__(self, case: Case, values: np.ndarray, exact: Linear, stored: Linear) -> None:
        directions = np.random.default_rng(0).permutation(values.shape[1])[:_JPEG_DIRECTIONS]
        columns = (3 * directions[:, None] + np.arange(3)).ravel()
        some = slice(None, None, -(-len(values) * len(columns) // _SEARCHED_VALUES))
        self._texels, self._ceiling = case.texels[some], case.domain.ceiling
        self._values = values[some].take(directions, 1)
        exact, self._stored = (
            replace(each, basis=each.basis[:, columns], mean=each.mean[columns]) for each in (exact, stored)
        )
        self._exact = {count: self._psnr(exact.first(count)) for count in COMPONENTS}

    def loss(self, planes: np.ndarray, count: int) -> float:
        return self._exact[count] - self._psnr(replace(self._stored, planes=planes).first(count))

    def _psnr(self, model: Linear) -> float:
        return psnr(model.predict(self._texels), self._values, self._ceiling)
