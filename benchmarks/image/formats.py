"""Round-trip every file under a folder with all channels: `python -m benchmarks.image.formats FOLDER`."""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import codec
from codec.pictures.quality import psnr
from codec.pictures.samples import read_samples

RESULTS = Path(__file__).with_name("results") / "formats.csv"


def displayed(image: Image.Image, background: str) -> Image.Image:
    """8-bit RGB, as a viewer shows the picture."""
    if image.mode.startswith("I;16"):
        grey = np.asarray(image)
        opaque = grey != image.info.get("transparency", -1)
        image = Image.fromarray(np.dstack([grey >> 8, 255 * opaque]).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA")).convert("RGB")


def compare(decoded: Image.Image, path: Path) -> tuple[float, bool]:
    """The lower PSNR, over white and over black, against Pillow's reading of `path`; and whether the profiles agree."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    pairs = ([np.asarray(displayed(one, ground)) for one in (upright, decoded)] for ground in ("white", "black"))
    return min(psnr(*pair) for pair in pairs), decoded.info.get("icc_profile") == upright.info.get("icc_profile")


def is_exact(stream: bytes, path: Path) -> bool:
    """Whether the stream gives back every bit of the file's samples."""
    decoded, true = np.atleast_3d(codec.decode(stream, output="numpy")), read_samples(path).upright().values
    return (decoded.shape, decoded.dtype, decoded.tobytes()) == (true.shape, true.dtype, true.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    measured, refused = [], []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        try:
            stream = codec.encode(path)
            quality, same_profile = compare(codec.decode(stream), path)
            measured.append((path.relative_to(folder), round(quality, 2), same_profile, is_exact(stream, path), ""))
        except codec.CodecError as error:
            refused.append((path.relative_to(folder), "", "", "", str(error)))
    with RESULTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [("file", "psnr", "same profile", "exact", "error"), *measured, *refused]
        )
    name, lowest, *_ = min(measured, key=lambda row: row[1])
    print(f"{len(measured)} round trips, at least {lowest} dB against Pillow ({name}); {len(refused)} files refused")
    print(f"{sum(row[3] for row in measured)} are exact; {sum(not row[2] for row in measured)} profiles changed")


if __name__ == "__main__":
    main()
