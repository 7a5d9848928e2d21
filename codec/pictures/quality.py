"""Measures of how far a decoded picture is from its original."""

import math
from typing import Any

import numpy as np

from codec.pictures.metadata import Metadata
from codec.pictures.presenting import restore

_CHUNK = 1 << 20  # samples at a time, so that a large picture needs no float copy


def mse(original: np.ndarray, decoded: np.ndarray) -> float:
    """Mean squared error of two integer pictures, as a fraction of the full range squared."""
    first, second = original.reshape(-1), decoded.reshape(-1)
    total = 0.0
    for start in range(0, first.size, _CHUNK):
        error = first[start : start + _CHUNK].astype(np.float64) - second[start : start + _CHUNK]
        total += float(np.einsum("i,i->", error, error))
    return total / first.size / np.iinfo(original.dtype).max ** 2


def psnr(original: np.ndarray, decoded: np.ndarray) -> float:
    return _decibels(mse(original, decoded))


def delivered_psnr(source: Any, pixels: np.ndarray, metadata: Metadata, decoded: np.ndarray) -> float:
    """The PSNR of the samples that `decode` returns, where they are visible, against those of `source`.

    `pixels` and `metadata` are what `read_picture` made of the source, and `decoded` is a model's synthesis of them.
    With alpha, the result is the lower of two: for colour alone, and for all components.
    """
    low, high = metadata.bounds if metadata.span else (0, np.iinfo(pixels.dtype).max)
    if high == low:
        return math.inf
    height, width, components = pixels.shape
    has_alpha = components in (2, 4) and metadata.mode_of(components) in ("LA", "RGBA")
    floats = _unrounded(source)
    squares, visible_count = np.zeros(components), 0
    step = -(-_CHUNK // (width * components))
    for rows in (slice(top, top + step) for top in range(0, height, step)):
        original = restore(pixels[rows], metadata) if floats is None else floats[rows].astype(np.float64) * 255
        error = restore(decoded[rows], metadata)[..., :components].astype(np.float64) - original[..., :components]
        error /= high - low
        visible = pixels[rows, :, -1] > 0 if has_alpha else np.ones(error.shape[:2], bool)
        error[~visible, :-1] = 0  # a clear pixel's colour cannot be seen, but an error in its alpha can
        squares += np.einsum("ijk,ijk->k", error, error)
        visible_count += int(visible.sum())
    worst = max(squares.mean(), squares[: components - has_alpha].mean()) / (visible_count or height * width)
    # Samples that were rounded to 16 bits on the way in may each be off by half a step more.
    rounding = 0.5 / 65535 if metadata.mode == "F" or high - low > 65535 else 0
    return _decibels((math.sqrt(worst) + rounding) ** 2)


def _unrounded(source: Any) -> np.ndarray | None:
    """The samples of a float array or tensor, which `read_picture` rounds to 8 bits."""
    if hasattr(source, "is_floating_point") and source.is_floating_point():
        planes = source.detach().cpu().float().numpy()
        source = np.moveaxis(planes, 0, -1) if planes.ndim == 3 else planes
    return np.atleast_3d(np.asarray(source)) if isinstance(source, np.ndarray) and source.dtype.kind == "f" else None


def _decibels(error: float) -> float:
    return -10 * math.log10(error) if error else math.inf
