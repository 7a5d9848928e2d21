"""What a mask gains, and what the rest of the picture pays: `python -m benchmarks.image.importance FOLDER`.

The mask is a disc over a tenth of the picture, at its centre and then off it. The rings around the disc show how
gradually the gain falls away.
"""

from itertools import pairwise, product

import numpy as np

import codec
from benchmarks.image.curves import slices
from benchmarks.image.study import Study, argument_parser
from codec.pictures.quality import psnr

RATE, SHARE = 0.25, 0.1
CENTRES = ((0.5, 0.5), (0.3, 0.7))
RINGS = (0, 8, 16, 32, 64)  # pixels outside the disc


def distances(shape: tuple[int, ...], centre: tuple[float, float] = CENTRES[0]) -> np.ndarray:
    """How far outside the disc each pixel lies."""
    rows, columns = np.indices(shape[:2])
    return np.hypot(rows - centre[0] * shape[0], columns - centre[1] * shape[1]) - np.sqrt(SHARE * rows.size / np.pi)


def disc(shape: tuple[int, ...]) -> np.ndarray:
    return distances(shape) <= 0


def gains(pixels: np.ndarray, outside: np.ndarray, plain: np.ndarray, masked: np.ndarray) -> dict[str, float]:
    parts = {"inside": outside <= 0, "all the rest": outside > 0}
    parts |= {f"{near} to {far} pixels outside": (outside > near) & (outside <= far) for near, far in pairwise(RINGS)}
    return {
        name: psnr(pixels[part][None], masked[part][None]) - psnr(pixels[part][None], plain[part][None])
        for name, part in parts.items()
    }


def main() -> None:
    study = Study("importance", argument_parser(__doc__).parse_args())

    def decoded(pixels: np.ndarray, **options: object) -> np.ndarray:
        stream = codec.encode(pixels, bpp=RATE, **options, **study.model)
        return next(slices(stream, [RATE], study.model["weights"]))[1]

    found: dict[str, list[dict[str, float]]] = {"mse": [], "perceptual": []}
    for (name, pixels), metric in product(study.pictures(), found):
        plain = decoded(pixels, metric=metric)
        for outside in (distances(pixels.shape, centre) for centre in CENTRES):
            found[metric].append(gains(pixels, outside, plain, decoded(pixels, metric=metric, importance=outside <= 0)))
        study.add(metric, name, found[metric][-len(CENTRES) :])
    for metric, rows in found.items():
        columns = {part: [row[part] for row in rows] for part in rows[0]}
        spreads = {
            part: {"mean": np.mean(each), "lowest": min(each), "highest": max(each)} for part, each in columns.items()
        }
        study.report(f"dB gained at {RATE} bits a pixel, {metric}", spreads)
    study.save()


if __name__ == "__main__":
    main()
