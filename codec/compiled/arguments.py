"""What a kernel can be passed, and how that is laid out as a row of 64-bit words.

An integer or a bool is one word. An array is its address and then its shape. A `NamedTuple` is its fields in turn.
Nothing in the row is Python's own, so JavaScript can call the same kernels.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

# The annotation of an array gives its type and its number of axes. One for records is spelt out in the same way.
Int8_1D = Annotated[np.ndarray, np.int8, 1]
Int16_1D = Annotated[np.ndarray, np.int16, 1]
Int16_2D = Annotated[np.ndarray, np.int16, 2]
Int16_3D = Annotated[np.ndarray, np.int16, 3]
Int16_4D = Annotated[np.ndarray, np.int16, 4]
Int32_1D = Annotated[np.ndarray, np.int32, 1]
Int32_2D = Annotated[np.ndarray, np.int32, 2]
Int32_3D = Annotated[np.ndarray, np.int32, 3]
Int32_4D = Annotated[np.ndarray, np.int32, 4]
Int64_1D = Annotated[np.ndarray, np.int64, 1]
Int64_2D = Annotated[np.ndarray, np.int64, 2]
Int64_3D = Annotated[np.ndarray, np.int64, 3]
Uint8_1D = Annotated[np.ndarray, np.uint8, 1]
Uint8_2D = Annotated[np.ndarray, np.uint8, 2]
Uint8_3D = Annotated[np.ndarray, np.uint8, 3]
Uint8_4D = Annotated[np.ndarray, np.uint8, 4]
Uint16_1D = Annotated[np.ndarray, np.uint16, 1]
Uint16_2D = Annotated[np.ndarray, np.uint16, 2]
Uint16_3D = Annotated[np.ndarray, np.uint16, 3]

Place = Callable[[np.ndarray], int]
"""Gives the address at which a kernel finds an array."""


class Integer(NamedTuple):
    name: str

    def write(self, value: int, words: list[int], place: Place) -> None:
        words.append(value)


class Array(NamedTuple):
    name: str
    dtype: np.dtype
    axes: int

    def write(self, value: np.ndarray, words: list[int], place: Place) -> None:
        if value.dtype != self.dtype or value.ndim != self.axes or not value.flags.c_contiguous:
            raise TypeError(f"{self.name} must be a contiguous array of {self.dtype} with {self.axes} axes")
        words.append(place(value))
        words += value.shape


class Group(NamedTuple):
    """The fields of a `NamedTuple`, or the parameters of a kernel."""

    owner: Any
    members: Sequence["Parameter"]

    def write(self, value: Sequence[Any], words: list[int], place: Place) -> None:
        for member, item in zip(self.members, value, strict=True):
            member.write(item, words, place)


Parameter = Integer | Array | Group


def parameters_of(owner: Any) -> Group:
    hints = get_type_hints(owner, include_extras=True)
    return Group(owner, [_parameter(name, hint) for name, hint in hints.items() if name != "return"])


def _parameter(name: str, hint: Any) -> Parameter:
    if hint in (int, bool):
        return Integer(name)
    if get_origin(hint) is Annotated:
        _, dtype, axes = get_args(hint)
        return Array(name, np.dtype(dtype), axes)
    if hasattr(hint, "_fields"):
        return parameters_of(hint)
    raise TypeError(f"{name} must be annotated as an int, a bool, an array such as Int16_2D, or a NamedTuple of these")


def address_in_process(array: np.ndarray) -> int:
    return array.ctypes.data
