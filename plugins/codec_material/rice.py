"""Matrices of integers in Rice codes, with a parameter for each row. No integer takes less than a bit."""

from collections.abc import Sequence

import numpy as np

LARGEST = 32767
_PARAMETER_BITS = 4
_PLACES = np.arange(1 << _PARAMETER_BITS, dtype=np.int32)


def pack(matrices: Sequence[np.ndarray]) -> bytes:
    """Every row's parameter, then every integer's low bits, then the rest of every integer in unary."""
    rows = [row << 1 ^ row >> 31 for matrix in matrices for row in matrix.astype(np.int32)]
    parameters = np.array([((row[:, None] >> _PLACES) + _PLACES).sum(0).argmin() for row in rows])
    folded, widths = np.concatenate(rows), parameters.repeat([len(row) for row in rows])
    ends = np.cumsum((folded >> widths) + 1)
    unary = np.zeros(ends[-1], bool)
    unary[ends - 1] = True
    fields = _to_bits(parameters, np.full(len(rows), _PARAMETER_BITS)), _to_bits(folded, widths), unary
    return np.packbits(np.concatenate(fields)).tobytes()


def unpack(data: bytes, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    """Raises ValueError, before anything is allocated, if `data` is too short or too long for `shapes`."""
    sizes = [rows * columns for rows, columns in shapes]
    if not sum(sizes) <= 8 * len(data) <= 24 * sum(sizes):
        raise ValueError(f"{len(data):,} bytes cannot be {sum(sizes):,} weights")
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    lengths = [columns for rows, columns in shapes for _ in range(rows)]
    parameters, bits = _from_bits(bits, np.full(len(lengths), _PARAMETER_BITS))
    widths = parameters.repeat(lengths)
    low, bits = _from_bits(bits, widths)
    ends = np.flatnonzero(bits)
    if len(ends) != len(widths) or len(bits) - ends[-1] > 8:
        raise ValueError("its weights do not fill its layers exactly")
    folded = np.diff(ends, prepend=-1) - 1 << widths | low
    if folded.max() > 2 * LARGEST:
        raise ValueError("a weight is too large")
    parts = np.split(folded >> 1 ^ -(folded & 1), np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _to_bits(numbers: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return (numbers[:, None] >> _PLACES[::-1] & 1)[_PLACES[::-1] < widths[:, None]].astype(bool)


def _from_bits(bits: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, and the bits that are left."""
    if len(bits) < widths.sum():
        raise ValueError("its weights end early")
    table = np.zeros((len(widths), len(_PLACES)), np.uint8)
    table[_PLACES[::-1] < widths[:, None]] = bits[: widths.sum()]
    return np.packbits(table).view(">u2").astype(np.int64), bits[widths.sum() :]
