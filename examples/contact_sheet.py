"""Encode a photograph once, cut the stream at several k, and lay the pictures out with their sizes and PSNR."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import codec
from codec.pictures.quality import psnr

CUTS = (1, 4, 8, 14, 22)
SIDE, GAP, CAPTION = 256, 8, 48
ZOOM = 2


def sheet(pictures: list[tuple[Image.Image, str]], focus: tuple[float, float]) -> Image.Image:
    """A column for each picture: all of it, an enlarged detail around `focus`, and its caption."""
    width, height = ImageOps.contain(pictures[0][0], (SIDE, SIDE)).size
    page = Image.new("RGB", (len(pictures) * (SIDE + GAP) + GAP, height + SIDE + CAPTION + 3 * GAP), "white")
    for column, (picture, caption) in enumerate(pictures):
        left, reach = GAP + column * (SIDE + GAP), SIDE // ZOOM // 2
        x, y = round(focus[0] * picture.width), round(focus[1] * picture.height)
        detail = picture.crop((x - reach, y - reach, x + reach, y + reach))
        page.paste(picture.resize((width, height), Image.Resampling.LANCZOS), (left + (SIDE - width) // 2, GAP))
        page.paste(detail.resize((SIDE, SIDE), Image.Resampling.NEAREST), (left, height + 2 * GAP))
        ImageDraw.Draw(page).text((left, height + SIDE + 3 * GAP), caption, "black", ImageFont.load_default(16))
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--photo", type=Path, help="default: NASA's portrait of Eileen Collins, from scikit-image")
    arguments = parser.parse_args()
    if arguments.photo:
        original, focus = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB"), (0.5, 0.5)
    else:
        from skimage import data

        original, focus = Image.fromarray(data.astronaut()), (0.44, 0.23)

    stream = codec.encode(original)
    pictures = []
    for k in CUTS:
        cut = codec.truncate(stream, k=k)
        decoded = codec.decode(cut)
        bpp, quality = 8 * len(cut) / (original.width * original.height), psnr(np.array(original), np.array(decoded))
        pictures.append((decoded, f"k = {k}: the first {len(cut):,} bytes\n{bpp:.2f} bits a pixel, {quality:.1f} dB"))
    size = f"{original.width} by {original.height}\n{np.array(original).nbytes:,} bytes uncompressed"
    pictures.append((original, f"the original: {size}"))

    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    sheet(pictures, focus).save(arguments.output)
    print(*(caption.replace("\n", ", ") for _, caption in pictures), f"wrote {arguments.output}", sep="\n")


if __name__ == "__main__":
    main()
