"""Pictures with the faults of real data."""

import numpy as np
from PIL import Image, ImageFilter
from skimage import data

import codec

_random = np.random.default_rng(0)
PHOTO, GREY = data.astronaut()[40:168, 160:288], data.moon()[200:328, 200:328]
Y, X = np.mgrid[:128, :128]
HEIGHTS = (300 + 40 * np.sin(X / 9) * np.cos(Y / 13) + _random.normal(0, 0.5, X.shape)).astype(np.float32)
SENSOR = data.camera()[100:228, 200:328] * np.uint16(15) + _random.integers(0, 15, X.shape, np.uint16)
SCATTERED, HOT, COAST = _random.random(X.shape) < 0.01, (X == 70) & (Y == 31), X + 9 * np.sin(Y / 7) < 80
DISC = (np.hypot(X - 64, Y - 64) < 44) * np.uint8(255)
SOFT_DISC = np.asarray(Image.fromarray(DISC).filter(ImageFilter.GaussianBlur(3)))


def spoilt(picture, places, value):
    picture = picture.copy()
    picture[places] = value
    return picture


def decoded(stream, **options):
    return codec.decode(stream, output="numpy", **options)


def same_bits(first, second):
    return (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())
