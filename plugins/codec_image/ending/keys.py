"""Keys: samples of any type as int64, in the same order and with every bit kept."""

import numpy as np


def to_keys(samples: np.ndarray) -> np.ndarray:
    """A new, contiguous array."""
    if samples.dtype.kind == "f":
        return _mirrored(samples.view(f"i{samples.itemsize}")).astype(np.int64, order="C")
    keys = samples.astype(np.int64, order="C")
    return keys ^ np.int64(-1 << 63) if samples.dtype == np.uint64 else keys


def from_keys(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Only a damaged stream gives keys beyond the type's, and they wrap."""
    if dtype.kind == "f":
        return _mirrored(keys.astype(f"i{dtype.itemsize}")).view(dtype)
    return (keys ^ np.int64(-1 << 63) if dtype == np.uint64 else keys).astype(dtype)


def _mirrored(bits: np.ndarray) -> np.ndarray:
    """A negative float falls as its bits rise, so all but its sign are inverted."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
