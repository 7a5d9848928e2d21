"""The standard codecs that pictures are compared with, each at its best settings for the measure."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import imagecodecs
import numpy as np
from PIL import Image

from codec.parallel import thread_count


@dataclass(frozen=True)
class Peer:
    encode: Callable[[np.ndarray, float], bytes]
    """From bare pixels, so that no file carries metadata."""
    decode: Callable[[bytes], np.ndarray]
    settings: Sequence[float]
    typical: float
    """The setting that is timed: about 1.3 bits a pixel on photographs."""


def _save(format: str, pixels: np.ndarray, quality: float, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, quality=int(quality), **options)
    return file.getvalue()


def _open(data: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def _jpeg_2000(pixels: np.ndarray, bpp: float) -> bytes:
    return _save("JPEG2000", pixels, 0, irreversible=True, mct=1, no_jp2=True, quality_layers=[24 / bpp])


def _jpeg_xl(pixels: np.ndarray, distance: float) -> bytes:
    return bytes(imagecodecs.jpegxl_encode(pixels, distance=distance, effort=7, numthreads=thread_count()))


def _avif(qualities: Sequence[float] = (5, 15, 25, 35, 45, 55, 65, 75, 85, 92), **options: object) -> Peer:
    return Peer(partial(_save, "AVIF", max_threads=thread_count(), **options), _open, qualities, 70)


_FULL_COLOUR = {"subsampling": "4:4:4", "advanced": {"tune": "psnr"}}

ANCHOR = "AVIF 4:4:4"
PEERS = {
    "JPEG": Peer(
        partial(_save, "JPEG", optimize=True, progressive=True), _open, (5, 10, 20, 35, 50, 70, 82, 90, 95, 98), 82
    ),
    "WebP": Peer(partial(_save, "WEBP", method=6), _open, (0, 5, 15, 30, 50, 70, 82, 90, 95, 100), 82),
    "JPEG 2000": Peer(_jpeg_2000, _open, (0.06, 0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4), 1.3),
    "JPEG XL": Peer(_jpeg_xl, imagecodecs.jpegxl_decode, (20, 14, 10, 7, 4.5, 3, 2, 1.3, 0.8, 0.5, 0.3), 1.5),
    "AVIF": _avif(),
    ANCHOR: _avif(speed=6, **_FULL_COLOUR),
    "AVIF 4:4:4 speed 2": _avif((10, 30, 50, 70, 88), speed=2, **_FULL_COLOUR),
}
SLOW = ("AVIF 4:4:4 speed 2",)
