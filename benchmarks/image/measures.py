"""The judges of a decoded picture. Each takes two 8-bit RGB arrays, and is higher when they are closer."""

import math
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from codec.pictures.quality import psnr

_SMALLEST_FOR_MS_SSIM = 161  # its window must fit the fifth scale


def ms_ssim(original: np.ndarray, decoded: np.ndarray) -> float:
    """In decibels, -10 log10(1 - MS-SSIM), as papers on learned codecs plot it. NaN for a very small picture."""
    import pytorch_msssim
    import torch

    if min(original.shape[:2]) < _SMALLEST_FOR_MS_SSIM:
        return math.nan
    pair = (torch.from_numpy(pixels.astype(np.float32))[None].permute(0, 3, 1, 2) for pixels in (original, decoded))
    loss = 1 - pytorch_msssim.ms_ssim(*pair, data_range=255).item()
    return -10 * math.log10(loss) if loss > 0 else math.inf


def ssimulacra2(original: np.ndarray, decoded: np.ndarray) -> float:
    return float(_judged_by("ssimulacra2", original, decoded))


def butteraugli(original: np.ndarray, decoded: np.ndarray) -> float:
    """Its 3-norm, negated."""
    return -float(_judged_by("butteraugli_main", original, decoded).split("3-norm:")[1])


def _judged_by(tool: str, original: np.ndarray, decoded: np.ndarray) -> str:
    """What one of libjxl's own tools prints."""
    if not shutil.which(tool):
        raise SystemExit(f"libjxl's {tool} is not on the PATH; Debian 13 has it in libjxl-devtools")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "original.ppm"), Path(folder, "decoded.ppm")]
        for path, pixels in zip(paths, (original, decoded), strict=True):
            Image.fromarray(pixels).save(path)
        return subprocess.run([tool, *paths], capture_output=True, text=True, check=True).stdout


MEASURES = {"psnr": psnr, "ms_ssim": ms_ssim, "ssimulacra2": ssimulacra2, "butteraugli": butteraugli}
