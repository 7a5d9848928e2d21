import io
import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

from codec.batch.record import RECORD

ROOT = Path(__file__).resolve().parents[2]
TOYS = Path(__file__).with_name("toys")
CODEC = [sys.executable, "-m", "codec"]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def psnr(a, b, peak=255):
    error = np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2)
    return 10 * np.log10(peak**2 / max(error, 1e-12))


def saved(image, format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def with_disc(pixels):
    """Add alpha: a disc with a soft edge."""
    y, x = np.ogrid[-1 : 1 : 1j * pixels.shape[0], -1 : 1 : 1j * pixels.shape[1]]
    return np.dstack([pixels, (np.clip(8 * (0.8 - np.hypot(x, y)), 0, 1) * 255).astype(np.uint8)])


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outputs(folder):
    """A batch's output folder, without its record."""
    return {name: contents for name, contents in tree(Path(folder)).items() if name != RECORD}


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(TOYS), **variables}


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
