"""What material streams are compared with: PCA, PTM and HSH, in floats and as JPEG planes."""

import io
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image
from scipy.interpolate import RBFInterpolator
from scipy.special import sph_harm_y

JPEG_QUALITIES = (10, 20, 30, 40, 50, 60, 70, 80, 85, 90, 93, 96, 100)
_RIDGES = (1e-6, 1e-4, 1e-3, 1e-2, 3e-2, 0.1)


def psnr(predicted: np.ndarray, wanted: np.ndarray, ceiling: float = 1) -> float:
    """Of the pooled squared error, with a peak of 1. Every method's output is clipped to the range of the data."""
    errors = predicted.clip(0, ceiling).reshape(wanted.shape)
    errors -= wanted
    errors = errors.reshape(len(errors), -1)
    return -10 * math.log10(np.einsum("ij,ij->i", errors, errors).sum(dtype=np.float64) / errors.size)


@dataclass(frozen=True)
class Linear:
    """A texel's colours are `mean + planes @ basis`, directions by RGB."""

    planes: np.ndarray
    basis: np.ndarray
    mean: np.ndarray

    def first(self, count: int) -> "Linear":
        return Linear(self.planes[:, :count], self.basis[:count], self.mean)

    def predict(self, texels: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.planes[texels] @ self.basis + self.mean

    def carried(self, weights: np.ndarray) -> "Linear":
        """Under other lights, each a row of `weights` on the measured ones. Directions run over lights, then views."""

        def carry(rows: np.ndarray) -> np.ndarray:
            return (weights.astype(np.float32) @ rows.reshape(len(rows), weights.shape[1], -1)).reshape(len(rows), -1)

        return Linear(self.planes, carry(self.basis), carry(self.mean[None])[0])


def pca(values: np.ndarray) -> Linear:
    """Exact, for texels by directions by RGB."""
    flat = values.reshape(len(values), -1)
    mean = flat.mean(0, dtype=np.float64).astype(np.float32)
    centred = flat - mean
    basis = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors.T[::-1].astype(np.float32)
    return Linear(centred @ basis.T, basis, mean)


def thin_plate(known: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Of `rbf_candidates`, the one that does best over the six RealRTI captures and all eight ways to split them."""
    return RBFInterpolator(known, np.eye(len(known)), kernel="thin_plate_spline", smoothing=0.01)(unseen)


def rbf_candidates(known: np.ndarray, unseen: np.ndarray) -> Iterator[np.ndarray]:
    """Weights of radial basis functions: five kernels at several widths and smoothings, on the disc and the sphere."""
    identity = np.eye(len(known))
    shaped = product(("gaussian", "multiquadric", "inverse_quadratic"), (0.7, 1.2, 2, 3, 4.5))
    kernels = [("linear", 1), ("thin_plate_spline", 1), *shaped]
    for axes, (kernel, epsilon), smoothing in product((2, 3), kernels, (1e-4, 0.01, 0.1, 0.3, 1)):
        options = {"kernel": kernel, "epsilon": epsilon, "smoothing": smoothing}
        yield RBFInterpolator(known[:, :axes], identity, **options)(unseen[:, :axes])
    for width in (0.1, 0.15, 0.2, 0.3, 0.4):  # normalised Gaussians
        nearness = np.exp(-np.square(unseen[:, None] - known).sum(2) / width**2)
        yield nearness / nearness.sum(1, keepdims=True)


def ptm_terms(lights: np.ndarray) -> np.ndarray:
    x, y = lights[:, 0], lights[:, 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)


def hsh_terms(lights: np.ndarray, order: int) -> np.ndarray:
    """Hemispherical harmonics (Gautron et al., 2004): spherical ones, with cos(theta) stretched to 2 cos(theta) - 1."""
    theta, phi = np.arccos(np.clip(2 * lights[:, 2] - 1, -1, 1)), np.arctan2(lights[:, 1], lights[:, 0])
    harmonics = [(m, sph_harm_y(n, abs(m), theta, phi)) for n in range(order + 1) for m in range(-n, n + 1)]
    return np.stack([math.sqrt(8 * np.pi if m else 4 * np.pi) * (y.imag if m < 0 else y.real) for m, y in harmonics], 1)


def polynomial_fits(values: np.ndarray, known: np.ndarray, unseen: np.ndarray) -> Iterator[Linear]:
    """Each colour of each texel by least squares on the terms `known`, for several ridges, predicting `unseen`."""
    count = known.shape[1]
    for ridge in _RIDGES:
        penalty = ridge * len(known) * np.diag(np.arange(count) > 0)
        solver = np.linalg.solve(known.T @ known + penalty, known.T).astype(np.float32)
        planes = (solver @ values).reshape(len(values), -1)
        yield Linear(planes, np.kron(unseen.T, np.eye(3)).astype(np.float32), np.zeros(3 * len(unseen), np.float32))


def jpeg_planes(planes: np.ndarray, shape: tuple[int, int], quality: int) -> tuple[np.ndarray, np.ndarray]:
    """Planes after a grey progressive JPEG each, and the bytes of each.

    They share one quantiser, which for squared error beats stretching each from 0 to 255.
    """
    low, step = planes.min(0), np.ptp(planes, axis=0).max() / 255
    decoded, sizes = [], []
    for plane, offset in zip(planes.T, low, strict=True):
        file, levels = io.BytesIO(), np.rint((plane - offset) / step).astype(np.uint8).reshape(shape)
        Image.fromarray(levels).save(file, "JPEG", quality=quality, optimize=True, progressive=True)
        sizes.append(file.tell() + 4)
        decoded.append(np.asarray(Image.open(file)).ravel() * step + offset)
    return np.stack(decoded).T, np.array(sizes)


def stored_basis(model: Linear) -> tuple[Linear, np.ndarray]:
    """The model with its mean and basis in 8 bits, and the bytes of the mean and then of each component."""
    rows = np.vstack([model.mean, model.basis])
    low, steps = rows.min(1, keepdims=True), (np.ptp(rows, axis=1, keepdims=True) + 1e-12) / 255
    levels = np.rint((rows - low) / steps).astype(np.uint8)
    by_colour = levels.reshape(len(rows), -1, 3).transpose(0, 2, 1).reshape(levels.shape)
    sizes = [8 + min(len(row), len(zlib.compress(np.diff(row, prepend=np.uint8(0)), 9))) for row in by_colour]
    restored = (levels * steps + low).astype(np.float32)
    return Linear(model.planes, restored[1:], restored[0]), np.array(sizes)
