"""The standard codecs that pictures are compared with, each at its best settings for the measure."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import imagecodecs
import numpy as np
import PIL
from PIL import Image

from benchmarks.image.cache import cached
from codec.support.threads import thread_count


@dataclass(frozen=True)
class Peer:
    """One of Pillow's formats. It is given bare pixels, so that no file carries metadata."""

    format: str
    settings: Sequence[float]
    typical: float
    """The setting that is timed: about 1.3 bits a pixel on photographs."""
    options: Mapping[str, object] = field(default_factory=dict)
    library: str = f"Pillow {PIL.__version__}"

    def encode(self, pixels: np.ndarray, setting: float) -> bytes:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, self.format, max_threads=thread_count(), **self._at(setting), **self.options)
        return file.getvalue()

    def decode(self, data: bytes) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))

    def file(self, pixels: np.ndarray, setting: float) -> bytes:
        """Like `encode`, but each picture is encoded once in a machine's life."""
        recipe = repr((self.format, self.options, self.library, float(setting), pixels.shape))
        return cached(partial(self.encode, pixels, setting), recipe, pixels.tobytes())

    def _at(self, setting: float) -> dict[str, object]:
        return {"quality": int(setting)}


class Jpeg2000(Peer):
    """Its setting is bits a pixel."""

    def _at(self, setting: float) -> dict[str, object]:
        return {"quality_layers": [24 / setting]}


class JpegXl(Peer):
    """Its setting is the Butteraugli distance."""

    def encode(self, pixels: np.ndarray, setting: float) -> bytes:
        return bytes(imagecodecs.jpegxl_encode(pixels, distance=setting, numthreads=thread_count(), **self.options))

    def decode(self, data: bytes) -> np.ndarray:
        return imagecodecs.jpegxl_decode(data, numthreads=thread_count())


_AVIF_QUALITIES = (5, 15, 25, 35, 45, 55, 65, 75, 85, 92)
_FULL_COLOUR = {"subsampling": "4:4:4", "advanced": {"tune": "psnr"}}

ANCHOR = "AVIF 4:4:4"
SLOW_AVIF = "AVIF 4:4:4 speed 2"
PEERS = {
    "JPEG": Peer("JPEG", (5, 10, 20, 35, 50, 70, 82, 90, 95, 98), 82, {"optimize": True, "progressive": True}),
    "WebP": Peer("WEBP", (0, 5, 15, 30, 50, 70, 82, 90, 95, 100), 82, {"method": 6}),
    "JPEG 2000": Jpeg2000(
        "JPEG2000",
        (0.06, 0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4),
        1.3,
        {"irreversible": True, "mct": 1, "no_jp2": True},
    ),
    "JPEG XL": JpegXl(
        "JXL", (20, 14, 10, 7, 4.5, 3, 2, 1.3, 0.8, 0.5, 0.3), 1.5, {"effort": 7}, imagecodecs.jpegxl_version()
    ),
    "AVIF": Peer("AVIF", _AVIF_QUALITIES, 70),
    ANCHOR: Peer("AVIF", _AVIF_QUALITIES, 70, {"speed": 6, **_FULL_COLOUR}),
    SLOW_AVIF: Peer("AVIF", (15, 40, 65, 85), 70, {"speed": 2, **_FULL_COLOUR}),
}
QUICK_PEERS = [name for name in PEERS if name != SLOW_AVIF]
PEER_COLOURS = {
    "JPEG": "#b9bec6",
    "WebP": "#5aa469",
    "JPEG 2000": "#e69f00",
    "JPEG XL": "#9467bd",
    "AVIF": "#7cc4ec",
    ANCHOR: "#1f77b4",
    SLOW_AVIF: "#12355b",
}
