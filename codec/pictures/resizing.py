"""Cropping, padding and reducing pictures whose samples may be integers or floats of any width."""

from typing import Any

import numpy as np

_STRIP_SAMPLES = 1 << 18


def cropped(picture: Any, box: tuple[int, int, int, int], output: str = "numpy") -> Any:
    """As Pillow's `crop`, for each kind of `output`: a new picture, with zeros where the box lies outside."""
    left, top, right, bottom = box
    if output == "pil":
        return picture.crop(box)
    if output == "torch":
        import torch

        pixels = cropped(picture.permute(1, 2, 0).numpy(), box)
        return torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)))
    inside = picture[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    result = np.zeros((bottom - top, right - left, *picture.shape[2:]), picture.dtype)
    if inside.size:
        result[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
    return result


def reduced(pixels: np.ndarray, factor: int, has_alpha: bool) -> np.ndarray:
    """As Pillow's `reduce`: the mean of each cell of `factor` by `factor` pixels, with colour weighed by alpha.

    NaN and infinity are left out of a mean. A cell that holds nothing else keeps its first sample.
    """
    height, width, components = pixels.shape
    result = np.empty((-(-height // factor), -(-width // factor), components), pixels.dtype)
    rows = max(1, _STRIP_SAMPLES // (factor * width))
    for row in range(0, len(result), rows):
        strip = pixels[row * factor : (row + rows) * factor]
        opacity = _opacity(strip[..., -1]) if has_alpha else None
        for component in range(components):
            weights = opacity if component < components - 1 else None
            means = _float_means if pixels.dtype.kind == "f" else _integer_means
            result[row : row + rows, :, component] = means(strip[..., component], factor, weights)
    return result


def _opacity(alpha: np.ndarray) -> np.ndarray:
    """From 0 to 1. It is never quite 0, so that a wholly clear cell gets the plain mean of its colours."""
    opacity = np.where(np.isfinite(alpha) & (alpha > 0), alpha, 0).astype(np.float64)
    return np.maximum(opacity / (opacity.max() or 1), 2.0**-100)


def _means(plane: np.ndarray, factor: int, weights: np.ndarray | None) -> np.ndarray:
    if weights is not None:
        return _over_cells(np.add, plane * weights, factor) / _over_cells(np.add, weights, factor)
    rows, columns = (np.minimum(size - np.arange(0, size, factor), factor) for size in plane.shape)
    return _over_cells(np.add, plane.astype(np.float64), factor) / np.outer(rows, columns)


@np.errstate(all="ignore")
def _float_means(plane: np.ndarray, factor: int, weights: np.ndarray | None) -> np.ndarray:
    is_finite = np.isfinite(plane)
    weights = is_finite * (1.0 if weights is None else weights) / factor**2  # so that no sum overflows
    means = _means(np.where(is_finite, plane, 0), factor, weights)
    # Rounding must not take a mean beyond its samples, which may be all the same, or the largest that there are.
    least, most = (_over_cells(extreme, np.where(is_finite, plane, np.nan), factor) for extreme in (np.fmin, np.fmax))
    return np.where(np.isnan(least), plane[::factor, ::factor], means.clip(least, most))


def _integer_means(plane: np.ndarray, factor: int, weights: np.ndarray | None) -> np.ndarray:
    if plane.itemsize < 8:
        return np.floor(_means(plane, factor, weights) + 0.5)
    # Floats cannot hold these, so only each sample's distance from the least of its cell passes through them.
    least, most = (_over_cells(extreme, plane, factor).astype(np.uint64) for extreme in (np.minimum, np.maximum))
    distances = plane.astype(np.uint64) - least.repeat(factor, 0).repeat(factor, 1)[: len(plane), : plane.shape[1]]
    means = np.floor(_means(distances, factor, weights) + 0.5)
    offsets = np.minimum(means.clip(max=np.nextafter(2.0**64, 0)).astype(np.uint64), most - least)
    return (least + offsets).astype(plane.dtype)


def _over_cells(combine: np.ufunc, plane: np.ndarray, factor: int) -> np.ndarray:
    for _ in range(2):
        cells = plane[::factor].copy(order="K")
        for offset in range(1, factor):
            rows = plane[offset::factor]
            combine(cells[: len(rows)], rows, out=cells[: len(rows)])
        plane = cells.T
    return plane
