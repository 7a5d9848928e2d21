"""Samples that nobody sees, such as the colour of clear pixels, replaced by what is cheapest to code."""

from collections.abc import Iterable

import numpy as np
from PIL import Image


def fill_invisible(pixels: np.ndarray) -> np.ndarray:
    """Replace the colour of wholly transparent pixels by a smooth continuation of the visible ones.

    What editors leave there costs bytes, and it bleeds across the outline as a fringe when a stream is cut.
    """
    invisible = pixels[..., -1] == 0
    if not invisible.any():
        return pixels
    filled = pixels.copy()
    fill_smoothly(np.moveaxis(filled, -1, 0)[:-1], invisible)
    return filled


def fill_smoothly(planes: Iterable[np.ndarray], gaps: np.ndarray) -> None:
    """Overwrite the `gaps` in each of the integer `planes` with a smooth continuation of the other samples."""
    weights = _pyramid(~gaps)
    for plane in planes:
        plane[gaps] = 0
        guess = Image.new("F", (1, 1))
        for sums, weight in zip(_pyramid(plane), weights, strict=True):  # from one pixel up to half the size
            coarse, known = np.asarray(guess.resize(weight.size, Image.Resampling.BILINEAR)), np.asarray(weight)
            guess = Image.fromarray(np.divide(np.asarray(sums), known, out=coarse.copy(), where=known > 0))
        smooth = np.asarray(guess.resize(gaps.shape[::-1], Image.Resampling.BILINEAR))
        np.rint(smooth, out=plane, where=gaps, casting="unsafe")


def _pyramid(plane: np.ndarray) -> list[Image.Image]:
    levels = [Image.fromarray(plane.astype(np.float32)).reduce(2)]
    while levels[-1].size != (1, 1):
        levels.append(levels[-1].reduce(2))
    return levels[::-1]
