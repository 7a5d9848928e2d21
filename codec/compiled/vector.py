"""The vector layer: what kernels can do beyond plain loops over arrays.

A *vector* is a fixed number of integers, its *lanes*, held in registers. Vectors have `+ - * & | ^ << >>`, comparisons,
`-` and `abs`, lane by lane, and they wrap at their own width. An integer beside a vector stands for a copy of itself in
every lane. Each processor gives the same result.

A *pointer* is indexed like a flat array, except that -1 means the element before it. Nothing checks bounds.

The bodies here say in numpy's terms what an operation means, and `instructions` turns each into LLVM's. Arguments named
`lanes`, `times`, `count` or `dtype` must be constants.
"""

import ctypes
from typing import Any

import numpy as np

from codec.compiled.functions import inline

Vector = Any
Pointer = Any

LANES, SHORT_LANES = 16, 32
"""Lanes of 32 and of 16 bits in the widest register; narrower processors take such a vector in parts."""
MASK_WIDTH = 64
"""The most lanes whose comparisons fit one integer."""


def pointer(memory: np.ndarray | Pointer, at: int) -> Pointer:
    """Where element `at` lies, counted through all the axes of an array."""
    return memory.reshape(-1)[at:]


def view(memory: np.ndarray | Pointer, shape: tuple[int, ...]) -> np.ndarray:
    """The start of `memory` as an array of `shape`."""
    return pointer(memory, 0)[: np.prod(shape)].reshape(shape)


def stack(dtype: type, count: int) -> Pointer:
    """Room for a few values until the function returns. Indexed only by constants, they stay in registers."""
    return np.empty(count, dtype)


def address_of(memory: np.ndarray | Pointer) -> int:
    return memory.ctypes.data


def at_address(address: int, dtype: type) -> Pointer:
    return np.frombuffer(memoryview((ctypes.c_char * (1 << 30)).from_address(address)), dtype)


def call_address(address: int, arguments: tuple[int, ...]) -> None:
    """Call a C function that takes 64-bit integers and returns nothing."""
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(address)(*arguments)


def register_bytes() -> int:
    """How much all the processor's vector registers hold together. It is a constant to the optimiser."""
    return 256


def load(source: np.ndarray | Pointer, at: int, lanes: int) -> Vector:
    """(lanes,) of the source's type."""
    return pointer(source, at)[:lanes].copy()


def store(target: np.ndarray | Pointer, at: int, vector: Vector) -> None:
    """Write every lane, cast to the target's type."""
    pointer(target, at)[: len(vector)] = vector


def cast(vector: Vector, dtype: type) -> Vector:
    """(lanes,) of `dtype`. Narrowing keeps the low bits."""
    return vector.astype(dtype)


def reinterpret(vector: Vector, dtype: type) -> Vector:
    """The same bytes, as lanes of `dtype`."""
    return vector.view(dtype)


def join(first: Vector, second: Vector) -> Vector:
    """(2 * lanes,) from two vectors of one type."""
    return np.concatenate([first, second])


def repeat(vector: Vector, times: int) -> Vector:
    """(times * lanes,): the whole of a vector of at most 64 bits, again and again."""
    return np.tile(vector, times)


def where(condition: Vector, chosen: Vector | int, otherwise: Vector | int) -> Vector:
    """(lanes,), by a comparison of as many lanes. At least one of the choices is a vector."""
    return np.where(condition, chosen, otherwise)


def smaller(first: Vector, second: Vector | int) -> Vector:
    return np.minimum(first, second)


def larger(first: Vector, second: Vector | int) -> Vector:
    return np.maximum(first, second)


def total(vector: Vector) -> int:
    """The sum of the lanes, which wraps at their width."""
    return vector.sum(dtype=vector.dtype)


def add_pair_products(sums: Vector, first: Vector, second: Vector) -> Vector:
    """(16,) int32 `sums`, each plus two neighbouring products of `first` and `second`, which are (32,) int16."""
    return sums + (first.astype(np.int32) * second).reshape(LANES, 2).sum(1, dtype=np.int32)


def add_byte_products(sums: Vector, first: Vector, second: Vector) -> Vector:
    """The same with four products each, of (64,) int8. `first` must not be negative."""
    return sums + (first.astype(np.int32) * second).reshape(LANES, 4).sum(1, dtype=np.int32)


def to_mask(condition: Vector) -> int:
    """A bit for each lane of a comparison, the first lane lowest."""
    return int(np.packbits(np.pad(condition, (0, MASK_WIDTH - len(condition))), bitorder="little").view("<i8")[0])


def from_mask(mask: int, lanes: int) -> Vector:
    """(lanes,) conditions: the inverse of `to_mask`."""
    return mask >> np.arange(lanes) & 1 == 1


def lowest_bit(mask: int) -> int:
    """The position of the lowest one, or 64 if there is none."""
    return int(mask & -mask).bit_length() - 1 if mask else MASK_WIDTH


def bit_count(mask: int) -> int:
    return (int(mask) % (1 << MASK_WIDTH)).bit_count()


def float_bits(value: Vector | int) -> Vector | int:
    """The 32 bits of an int32, or of each lane, once it is converted to a float."""
    return np.float32(value).view(np.int32)


@inline
def log2_fixed(value: Vector | int, fraction_bits: int) -> Any:
    """The position of the leading one of 0 < value < 2**24, followed by the `fraction_bits` bits after that one.

    These are the exponent and the start of the mantissa of the value as a float, which holds it exactly.
    """
    return float_bits(value) - (127 << 23) >> 23 - fraction_bits


@inline
def clip(vector: Vector, low: int, high: int) -> Vector:
    return smaller(larger(vector, low), high)


@inline
def with_sign_of(vector: Vector, other: Vector) -> Vector:
    """`vector`, negated where `other` is negative."""
    return where(other < 0, -vector, vector)


@inline
def first_bits(count: int) -> int:
    """A mask of the lowest `count` bits."""
    return -1 if count >= MASK_WIDTH else (1 << count) - 1
