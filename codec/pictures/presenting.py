"""A model's samples, as the kind of picture that the caller asked for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from codec.errors import CodecError
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.colour import as_profile
from codec.pictures.levels import table
from codec.pictures.meaning import Samples
from codec.pictures.metadata import NUMERIC_MODES, PLAIN_MODES, Metadata
from codec.pictures.rendering import in_eight_bits

if TYPE_CHECKING:
    from PIL import Image

OUTPUTS = ("pil", "numpy", "torch")


def present(pixels: np.ndarray, metadata: bytes, output: str = "pil", limits: Limits = DEFAULT_LIMITS) -> Any:
    """A PIL image, an array (height, width, and colour unless grey) or a tensor (colour, height, width).

    An array or a tensor may share memory with `pixels`.
    """
    check_output(output)
    described = Metadata.of(metadata, pixels.shape[2], pixels.dtype.str[1:], limits)
    if output == "pil":
        return to_pillow(_unpacked(pixels, described), described)
    samples = restore(pixels, described)
    if output == "numpy":
        return samples[..., 0] if samples.shape[2] == 1 else samples
    import torch

    return torch.from_numpy(np.require(np.moveaxis(samples, -1, 0), requirements=["C", "W"]))


def check_output(output: str) -> None:
    if output not in OUTPUTS:
        raise CodecError(f"output must be one of {', '.join(OUTPUTS)}, not {output!r}")


def restore(pixels: np.ndarray, metadata: Metadata) -> np.ndarray:
    """Undo what `read_picture` did to the samples for the sake of coding."""
    samples = _unpacked(pixels, metadata)
    if metadata.level_table:
        return table(metadata.level_table)[samples]
    return samples.astype(np.float32) if metadata.floats and samples.itemsize == 2 else samples


def _unpacked(pixels: np.ndarray, metadata: Metadata) -> np.ndarray:
    """As a picture file would hold the samples: floats that are 8-bit levels stay levels."""
    if metadata.span:
        low, high = metadata.bounds
        values = np.linspace(low, high, 1 << 16)
        if metadata.mode != "F":
            values = np.rint(values).clip(max=np.iinfo(metadata.dtype).max)
        pixels = values.astype(metadata.dtype)[pixels]
    if metadata.mode == "1":
        return (pixels >> 7) * np.uint8(255)
    if metadata.mode in PLAIN_MODES.values():
        return np.dstack([pixels, np.full_like(pixels[..., 0], np.iinfo(pixels.dtype).max)])
    return pixels


def to_pillow(samples: np.ndarray, metadata: Metadata) -> "Image.Image":
    """Restored samples as Pillow would open them: it has 16 bits for grey alone."""
    from PIL import Image  # a process that writes a PNG file never needs it

    height, width, components = samples.shape
    mode = metadata.pillow_mode(components, 8 * samples.itemsize)
    if mode == "I":  # an outlier may lie beyond Pillow's 32 bits
        samples = samples.clip(*_limits_within_32_bits(samples.dtype)).astype(np.int32, copy=False)
    elif mode == "F":
        with np.errstate(over="ignore", invalid="ignore"):
            samples = samples.astype(np.float32, copy=False)
    elif metadata.mode in NUMERIC_MODES:
        samples = in_eight_bits(Samples(samples, metadata)).values
    if samples.dtype == np.uint16 and components > 1:
        samples = (Samples(samples, metadata).full_range() >> 8).astype(np.uint8)
        samples = samples[..., [0, 0, 0, 1]] if components == 2 else samples
    if mode == "LAB":
        image = Image.merge(mode, [Image.fromarray(samples[..., band]) for band in range(3)])
    else:
        layout = {"1": "1;8", "I;16": "I;16N"}.get(mode, mode)
        image = Image.frombytes(mode, (width, height), np.ascontiguousarray(samples).data, "raw", layout)
    image.info.update(metadata.pillow_info())
    # Pillow's writers and ImageCms know no code points, so they get the same colours as a profile.
    if metadata.cicp[3:] == b"\1" and (profile := as_profile(metadata, is_grey=len(image.getbands()) < 3)):
        image.info["icc_profile"] = profile
    return image


def _limits_within_32_bits(dtype: np.dtype) -> tuple[int, int]:
    return max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
