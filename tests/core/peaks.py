"""Prints each model's estimates beside the peaks that a fresh process measures, as lines of JSON. It needs Linux."""

import ctypes
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from skimage import data

import codec
from codec.registry import load_model
from codec_material import memory

PICTURES = [
    ("image", (800, 1000, 3), np.uint8),
    ("image", (500, 500, 4), np.uint16),
    ("image", (1500, 1500, 1), np.uint8),
    ("image", (1, 30_000, 3), np.uint8),
    ("cae", (800, 400, 4), np.uint8),
    ("cae", (1, 10_000, 3), np.uint8),
]


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, estimate, function, *arguments, **options):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # starts the high-water mark anew
    before = resident("VmRSS")
    result = function(*arguments, **options)
    print(json.dumps([name, estimate, resident("VmHWM") - before]))
    return result


def measure_decoding(name, stream):
    header = codec.inspect(stream).header
    measure(f"decoding {name}", load_model(header.model).decoding_memory(header), codec.decode, stream)


def picture(shape, dtype):
    photo = np.dstack([data.astronaut(), data.camera()])[: shape[0], : shape[1], : shape[2]]
    padding = [(0, wanted - size) for wanted, size in zip(shape, photo.shape, strict=True)]
    return np.pad(photo, padding, "symmetric") * dtype(np.iinfo(dtype).max // 255)


def capture(side):
    lights = np.random.default_rng(0).uniform((-1, -1, 0.5), 1, (12, 3))
    return (picture((side, side, 3), np.uint8) * lights[:, 2, None, None, None]).astype(np.uint8), lights


if __name__ == "__main__":
    for model, shape, dtype in PICTURES:
        codec.decode(codec.encode(picture((64, 64, 3), dtype), model=model))  # loads the libraries and the kernels
        name, estimate = f"{model} {shape}", load_model(model).encoding_memory(shape)
        measure_decoding(name, measure(f"encoding {name}", estimate, codec.encode, picture(shape, dtype), model=model))
    heights = picture((600, 700, 3), np.uint8) / 7
    heights[::7, ::9] = np.nan
    header = codec.inspect(stream := codec.encode(heights)).header
    measure("decoding doubles", load_model("image").decoding_memory(header), codec.decode, stream, output="numpy")
    options = {"model": "material", "k": 8, "effort": 0.002}
    codec.decode(codec.encode(capture(16), **options))
    stream = measure("encoding a material", memory.encoding(256**2, 12, 8), codec.encode, capture(256), **options)
    measure_decoding("a material", stream)
    measure_decoding("a material's header", replace(codec.inspect(stream).header, shape=(2000, 2000, 3)).to_bytes())
