"""The pictures that are measured."""

from collections.abc import Sequence
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image

from codec.pictures.reading import read_picture


def rgb(path: Path) -> np.ndarray:
    """A file's pixels as 8-bit RGB, which every peer takes."""
    return read_picture(path).rgb()


def mosaic(photographs: Sequence[Path], width: int, height: int) -> Image.Image:
    """A picture of any size with the detail of real ones: the photographs on their long sides, in a grid."""
    tiles = [Image.fromarray(rgb(path)) for path in photographs]
    tiles = [tile if tile.width >= tile.height else tile.rotate(90, expand=True) for tile in tiles]
    rows = range(0, height, min(tile.height for tile in tiles))
    columns = range(0, width, min(tile.width for tile in tiles))
    picture = Image.new("RGB", (width, height))
    for (top, left), tile in zip(product(rows, columns), cycle(tiles)):
        picture.paste(tile, (left, top))
    return picture
