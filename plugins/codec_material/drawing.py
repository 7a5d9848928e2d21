"""Renders as files."""

import io
import math

import imagecodecs
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from codec import CodecError, LimitError
from codec.pictures.metadata import Metadata
from codec.pictures.writing import picture_file
from codec_material.directions import unit
from codec_material.material import Material

_ANIMATIONS = {".webp": "WEBP", ".gif": "GIF", ".png": "PNG"}
_TURN_MILLISECONDS, _SHORTEST_FRAME_MILLISECONDS = 3000, 20
_MOST_FRAMES, _MOST_SWEPT_PIXELS = 3600, 1 << 29  # Pillow holds every frame at once


def still_file(material: Material, light: ArrayLike, view: ArrayLike, suffix: str) -> bytes:
    colours = material.render(light, view)
    if suffix.lower() == ".hdr":
        return bytes(imagecodecs.rgbe_encode(colours))
    return picture_file(material.domain.display(colours), Metadata(), suffix)


def sweep_file(material: Material, light: ArrayLike, view: ArrayLike, frames: int, suffix: str) -> bytes:
    """An animation in which `light` goes once round the normal, anticlockwise."""
    if suffix.lower() not in _ANIMATIONS:
        raise CodecError(f"an animation is one of {', '.join(_ANIMATIONS)}, not {suffix!r}")
    if frames > (most := min(_MOST_FRAMES, _MOST_SWEPT_PIXELS // math.prod(material.shape[:2]))):
        raise LimitError(f"a sweep of this material may have {most} frames, not {frames}")
    x, y, z = unit(light, "light")[0]
    turned = complex(x, y) * np.exp(2j * np.pi * np.arange(frames) / frames)
    first, *rest = (
        Image.fromarray(material.domain.display(material.render((at.real, at.imag, z), view))) for at in turned
    )
    file, duration = io.BytesIO(), max(_TURN_MILLISECONDS // frames, _SHORTEST_FRAME_MILLISECONDS)
    first.save(
        file, _ANIMATIONS[suffix.lower()], save_all=True, append_images=rest, duration=duration, loop=0, quality=90
    )
    return file.getvalue()
