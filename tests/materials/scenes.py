"""A generated surface whose appearance is known under every light and view."""

from itertools import product

import numpy as np
from PIL import Image

from codec_material.directions import spiral
from codec_material.fitting.samples import read_pieces

LIGHTS = spiral(40, lowest=0.3)


def shade(light, view=(0, 0, 1), height=24, width=32):
    """A glossy, painted dome on a rippled plate: linear light from 0 to 1."""
    y, x = np.meshgrid(np.linspace(1, -1, height), np.linspace(-1, 1, width), indexing="ij")
    on_dome = x * x + y * y < 0.5
    normals = np.dstack([np.where(on_dome, x, 0.2 * np.sin(9 * x)), np.where(on_dome, y, 0), np.ones_like(x)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    paint = np.dstack([0.45 + 0.2 * x, 0.4 + 0.2 * np.sin(3 * y), 0.25 + 0.15 * x * y])
    halfway = np.add(light, view) / np.linalg.norm(np.add(light, view))
    gloss = 0.25 * (normals @ halfway).clip(0) ** 12
    return (paint * (normals @ light).clip(0)[..., None] + gloss[..., None]).astype(np.float32)


def photographs(lights=LIGHTS, **size):
    return np.stack([np.rint(255 * shade(light, **size)).astype(np.uint8) for light in lights])


def btf(count=12, brightness=40):
    """HDR images, lights and views."""
    lights, views = np.array(list(product(spiral(count, lowest=0.3), repeat=2))).transpose(1, 0, 2)
    return brightness * np.stack(list(map(shade, lights, views))), lights, views


def write_rti(folder, images, lights, name="shot {}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [str(len(images))]
    for index, (image, light) in enumerate(zip(images, lights, strict=True)):
        Image.fromarray(image).save(folder / name.format(index))
        lines.append(" ".join([name.format(index), *(f"{value:.6f}" for value in light)]))
    (folder / "lights.lp").write_text("\n".join(lines) + "\n", "utf-8")
    return folder


def read_all(capture, texels=None):
    """Directions, texels and RGB, as a fit sees them."""
    texels = np.arange(capture.texels) if texels is None else np.asarray(texels)
    values = np.full((3 * len(capture.lights), len(texels)), np.nan, np.float32)
    for rows, columns, piece in read_pieces(capture, texels, lambda share: None):
        values[rows, columns] = piece
    return values.reshape(-1, 3, len(texels)).transpose(0, 2, 1)


def psnr(a, b):
    return -10 * np.log10(np.mean(np.square(np.subtract(a, b, dtype=float))) + 1e-20)
