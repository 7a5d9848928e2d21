"""Colour that nobody can see."""

import numpy as np
from PIL import Image


def fill_invisible(pixels: np.ndarray) -> np.ndarray:
    """Replace the colour of wholly transparent pixels by a smooth continuation of the visible ones.

    What editors leave there costs bytes, and it bleeds across the outline as a fringe when a stream is cut.
    """
    invisible = pixels[..., -1] == 0
    if not invisible.any():
        return pixels
    weights = _pyramid(~invisible)
    filled = pixels.copy()
    for colour in np.moveaxis(filled, -1, 0)[:-1]:
        colour[invisible] = 0
        guess = Image.new("F", (1, 1))
        for sums, weight in zip(_pyramid(colour), weights, strict=True):  # from one pixel up to half the size
            coarse, known = np.asarray(guess.resize(weight.size, Image.Resampling.BILINEAR)), np.asarray(weight)
            guess = Image.fromarray(np.divide(np.asarray(sums), known, out=coarse.copy(), where=known > 0))
        smooth = np.asarray(guess.resize(invisible.shape[::-1], Image.Resampling.BILINEAR))
        np.rint(smooth, out=colour, where=invisible, casting="unsafe")
    return filled


def _pyramid(plane: np.ndarray) -> list[Image.Image]:
    levels = [Image.fromarray(plane.astype(np.float32)).reduce(2)]
    while levels[-1].size != (1, 1):
        levels.append(levels[-1].reduce(2))
    return levels[::-1]
