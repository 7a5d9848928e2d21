"""What exactness costs, and what outliers do to a cut: `python -m benchmarks.image.exact FOLDER`.

Times are one thread's CPU time, and each figure is a median over the pictures unless its name says otherwise.
"""

import os
from collections.abc import Iterator
from statistics import median
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, ImageFilter

import codec
from benchmarks.image.curves import cuts
from benchmarks.image.study import Study, argument_parser
from benchmarks.timing import cpu_seconds, medians
from codec.support.threads import THREADS_VARIABLE
from codec_image.wavelet.model import ImageModel

QUALITIES = (42, 44, 46, 48)
K = 22

Row = dict[str, float]


def whole(pixels: np.ndarray, model: dict[str, Any]) -> Row:
    """The uncut stream against lossless JPEG XL at effort 7."""

    def peer() -> bytes:
        return imagecodecs.jpegxl_encode(pixels, lossless=True, effort=7, numthreads=1)

    def decode() -> np.ndarray:
        return codec.decode(stream, weights=model["weights"], output="numpy")

    stream, file = codec.encode(pixels, **model), peer()
    ((_, decoded),) = cuts(stream, [len(stream)], model["weights"])
    if not np.array_equal(decoded, pixels):
        raise SystemExit("the whole stream is not the original")
    return {
        "size": len(stream) / len(file),
        "encoding time": cpu_seconds(lambda: codec.encode(pixels, **model)) / cpu_seconds(peer),
        "decoding time": cpu_seconds(decode) / cpu_seconds(lambda: imagecodecs.jpegxl_decode(file, numthreads=1)),
    }


def fine_cuts(pixels: np.ndarray, model: dict[str, Any]) -> Iterator[tuple[int, float]]:
    """Bytes for each PSNR against the lossy weights image-1, where those reach it."""
    for quality in QUALITIES:
        try:
            lossy = codec.encode(pixels, psnr=quality, weights=ImageModel.bundled_weights[-1])
        except codec.CodecError:
            return
        yield quality, len(codec.encode(pixels, psnr=quality, **model)) / len(lossy)


def cut(pixels: np.ndarray, model: dict[str, Any]) -> np.ndarray:
    return codec.decode(codec.encode(pixels, k=K, **model), weights=model["weights"], output="numpy")


def outliers(pixels: np.ndarray, model: dict[str, Any]) -> Row:
    """The decibels that the other samples lose to each fault, in data that is made from the green component."""
    random, green = np.random.default_rng(0), pixels[..., 1]
    fine = green + random.random(green.shape)
    sensor, heights = (16 * fine).astype(np.uint16), (200 + fine).astype(np.float32)
    hot, area = np.zeros((2, *green.shape), bool)
    height, width = green.shape
    hot[height // 3, width // 3] = area[: height // 10, : width // 10] = True
    scattered = random.random(green.shape) < 0.01
    faults = {
        "12 bits, one hot pixel": (sensor, hot, 65535),
        "floats, one hot pixel": (heights, hot, 1e9),
        "floats, 1% scattered NaN": (heights, scattered, np.nan),
        "floats, 1% in one area of -3.4e38": (heights, area, np.finfo(np.float32).min),
        "signed, 1% scattered -32768": (sensor.astype(np.int16), scattered, -32768),
        "8 bits, 1% scattered 0": (green, scattered, 0),
    }
    losses = {}
    for name, (clean, places, value) in faults.items():
        spoilt = np.where(places, clean.dtype.type(value), clean)
        errors = [np.square(cut(one, model)[~places] - clean[~places].astype(float)).mean() for one in (spoilt, clean)]
        losses[name] = 10 * np.log10(errors[0] / errors[1])
    return losses


def alpha_changes(pixels: np.ndarray, model: dict[str, Any]) -> Row:
    """The percentage of clear and opaque pixels that change, where the picture's bright half is cut out."""
    brightness = np.asarray(Image.fromarray(pixels).convert("L").filter(ImageFilter.GaussianBlur(8)))
    mask = Image.fromarray((brightness > np.median(brightness)) * np.uint8(255))
    changes = {}
    for name, outline in {"hard outline": mask, "soft outline": mask.filter(ImageFilter.GaussianBlur(2))}.items():
        alpha = np.asarray(outline)
        changed = cut(np.dstack([pixels, alpha]), model)[..., 3] != alpha
        changes[name] = 100 * changed[(alpha == 0) | (alpha == 255)].mean()
    return changes


def spreads(rows: list[Row]) -> dict[str, Row]:
    return {name: {"median": value, "highest": max(row[name] for row in rows)} for name, value in medians(rows).items()}


def main() -> None:
    os.environ[THREADS_VARIABLE] = "1"
    study = Study("exact", argument_parser(__doc__).parse_args())
    wholes, losses, changes, ratios = [], [], [], {quality: [] for quality in QUALITIES}
    for name, pixels in study.pictures():
        wholes.append(whole(pixels, study.model))
        study.add("uncut", name, wholes[-1:])
        for quality, ratio in fine_cuts(pixels, study.model):
            ratios[quality].append(ratio)
        losses.append(outliers(pixels, study.model))
        changes.append(alpha_changes(pixels, study.model))
    fine = {
        f"{quality} dB": {"median": median(found), "highest": max(found), "pictures": len(found)}
        for quality, found in ratios.items()
        if found
    }
    study.report("uncut, against lossless JPEG XL", spreads(wholes))
    study.report("bytes against the weights image-1", fine)
    study.report(f"dB that other samples lose at k={K}", spreads(losses))
    study.report(f"% of clear and opaque pixels that change at k={K}", spreads(changes))
    study.save()


if __name__ == "__main__":
    main()
