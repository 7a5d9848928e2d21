"""Small valid input for the fuzzers to start from."""

import struct
from functools import cache

import numpy as np
from PIL import Image, ImageCms
from skimage import data

import codec
from codec.registry import model_class

MODELS = ("image", "cae", "material")


@cache
def streams(model: str) -> list[bytes]:
    photo = data.astronaut()[100:140, 200:250]
    if model == "material":
        lights = np.random.default_rng(0).uniform((-1, -1, 0.5), 1, (12, 3))
        images = (photo[:16, :20] * lights[:, 2, None, None, None]).astype(np.uint8)
        captures = [(images, lights), (images / np.float32(50), lights, lights[::-1])]
        return [codec.encode(capture, model=model, k=3, width=4, effort=0.005) for capture in captures]
    tagged = Image.fromarray(np.dstack([photo, photo[..., 0]]))
    tagged.info["icc_profile"] = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    grey = photo[..., 1]
    sources = [photo, tagged, grey * np.uint16(16), grey > 99, Image.fromarray(grey).convert("F")]
    lossy = [codec.encode(source, model=model, weights=model_class(model).bundled_weights[-1]) for source in sources]
    if model != "image":
        return lossy
    holes = np.where(grey[..., None] > 200, np.nan, photo / np.float32(7))
    holes[::9, ::7, 0] = 1e9 * (1 + np.arange(8) % 4)
    cut_out = np.dstack([photo, (grey.clip(100, 151) - 100) * 5])
    sources += [holes, cut_out, cut_out.astype(np.float16) / 255, cut_out.astype(np.int64) << 40]
    with_gains = [codec.encode(cut_out, metric=metric, importance=grey) for metric in ("mse", "perceptual")]
    return [*(codec.encode(source) for source in sources), *with_gains, *lossy[:3]]


def lp_files() -> list[bytes]:
    return [b"2\na.jpg 0 0 1\nb.jpg 0.6 0 0.8\n", '\ufeff1\r\n\r\n"C:\\my é.JPG"\t0,5\t-1e-3\t0,7\r\n'.encode()]


def btf_files() -> list[bytes]:
    """One of each kind, with 2x2 texels, two views and two lights."""

    def factors(rows: int) -> bytes:
        return struct.pack("<BIII", 2, 1, rows, 4) + np.ones(1 + rows + 4, "<f2").tobytes()

    table = struct.pack("<II256xIII", 291, 4, 1, 0, 3) + b"".join(struct.pack("<IB", 1, name) for name in b"RGB")
    head = table + struct.pack("<I", 2) + 2 * struct.pack("<ffI4f", 0.1, 0, 2, 0, 0, 0.5, 1) + struct.pack("<II", 2, 2)
    return [
        b"!FMF12FCER" + head + struct.pack("<IBIIII", 0, 2, 1, 0, 0, 1) + factors(12),
        b"!DFMF08FCR" + head + struct.pack("<IIi48x", 0, 1, 11) + 3 * factors(4),
        b"!BDIF06R2!" + head + struct.pack("<IB4BII", 4, 2, 1, 0, 1, 1, 0, 72) + np.ones(36, "<f2").tobytes(),
    ]
