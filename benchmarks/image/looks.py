"""Crops beside default AVIF at equal bytes, to be judged by eye: `python -m benchmarks.image.looks [PICTURE ...]`.

Without arguments it draws the README's figure, from scikit-image's photographs and a page of red text.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import codec
from benchmarks.charts import FIGURES
from benchmarks.image.curves import cuts
from benchmarks.image.peers import PEERS
from benchmarks.image.pictures import rgb

SIDE, ZOOM = 128, 2
_LABEL = 20  # pixels

Subject = tuple[np.ndarray, tuple[int, int]]
"""A picture, and the centre of its crop."""


def red_text() -> np.ndarray:
    page = Image.new("RGB", (512, 384), "white")
    page.paste(Image.fromarray(data.coffee()[8:392, 150:450]), (212, 0))
    ImageDraw.Draw(page).text((110, 150), "Half price\nuntil noon\non Friday", "#d01010", ImageFont.load_default(19))
    return np.asarray(page)


def subjects() -> dict[str, Subject]:
    return {
        "face": (data.astronaut(), (115, 225)),
        "fur": (data.chelsea(), (150, 235)),
        "grass": (np.dstack([data.grass()] * 3) // np.array([3, 2, 5], np.uint8), (256, 256)),
        "dusk": (data.rocket(), (340, 330)),
        "text on white": (red_text(), (185, 165)),
    }


def draw(chosen: dict[str, Subject], quality: int, weights: Path | None, output: Path) -> None:
    """One pixel of the figure is one of the zoomed crop."""
    cell, avif = SIDE * ZOOM, PEERS["AVIF"]
    width, height = len(chosen) * (cell + 4), 3 * (cell + _LABEL)
    figure = Figure(figsize=(width / 100, height / 100), dpi=100)
    for column, (name, (pixels, (y, x))) in enumerate(chosen.items()):
        file = avif.encode(pixels, quality)
        stream = codec.encode(pixels, max_bytes=len(file), metric="perceptual", weights=weights)
        ((size, ours),) = cuts(stream, [len(file)], weights)
        versions = {name: pixels, f"AVIF, {len(file):,} bytes": avif.decode(file), f"ours, {size:,} bytes": ours}
        for row, (label, version) in enumerate(versions.items()):
            crop = version[max(y - SIDE // 2, 0) :, max(x - SIDE // 2, 0) :][:SIDE, :SIDE]
            left, bottom = column * (cell + 4), (2 - row) * (cell + _LABEL)
            figure.figimage(crop.repeat(ZOOM, 0).repeat(ZOOM, 1), left, bottom)
            figure.text(left / width, (bottom + cell + 4) / height, label, size=9, parse_math=False)
    figure.savefig(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, help="their centres are shown")
    parser.add_argument("--quality", type=int, default=40, help="AVIF's, which sets the size")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--output", type=Path, default=FIGURES / "beside-avif.png")
    arguments = parser.parse_args()
    own = {path.stem: (pixels := rgb(path), (len(pixels) // 2, pixels.shape[1] // 2)) for path in arguments.pictures}
    draw(own or subjects(), arguments.quality, arguments.weights, arguments.output)


if __name__ == "__main__":
    main()
