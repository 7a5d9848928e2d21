"""Sixteen 32-bit or thirty-two 16-bit integers as one value, for arithmetic too short for numba to vectorise.

Vectors have the usual operators. A plain integer beside a vector stands for a copy of itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from codec_image.wavelet.kernels import intrinsic

LANES, SHORT_LANES = 16, 32
_I32 = ir.IntType(32)
_LANES = ir.VectorType(_I32, LANES)


class _VectorType(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        super().__init__(f"Vector({count} x {element})")
        self.element, self.lanes = element, ir.VectorType(ir.IntType(element.bitwidth), count)


_VECTOR, _SHORT_VECTOR = _VectorType(types.int32, LANES), _VectorType(types.int16, SHORT_LANES)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.lanes))


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _lanewise(build: Callable[..., Any]) -> Any:
    """Turns `build(builder, first, second)` on LLVM vectors into a function of vectors or integers."""

    def typing(typing_context: Any, first: Any, second: Any) -> Any:
        vector = _vector_among(first, second)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def as_vector(value: Any, kind: Any) -> Any:
                if kind == vector:
                    return value
                element = context.cast(builder, value, kind, vector.element)
                single = builder.insert_element(vector.lanes(None), element, _I32(0))
                return builder.shuffle_vector(single, single, ir.VectorType(_I32, vector.lanes.count)(None))

            return build(builder, *map(as_vector, values, signature.args))

        return vector(first, second), generate

    return intrinsic(typing)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    operation = _lanewise(lambda builder, first, second: getattr(builder, instruction)(first, second))

    @overload(symbol, jit_options={"forceinline": True})
    def implement(first: Any, second: Any) -> Any:
        def apply(first: Any, second: Any) -> Any:
            return operation(first, second)

        return apply if _vector_among(first, second) else None


for _symbol, _instruction in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.lshift: "shl",
    operator.rshift: "ashr",
}.items():
    _define_operator(_symbol, _instruction)


@_lanewise
def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


@_lanewise
def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)


@_lanewise
def with_sign_of(builder: Any, value: Any, other: Any) -> Any:
    """The value, negated where the other is negative."""
    return builder.select(
        builder.icmp_signed("<", other, other.type(None)), builder.sub(value.type(None), value), value
    )


@_lanewise
def log2_lanes(builder: Any, value: Any, fraction_bits: Any) -> Any:
    """`simd.log2_fixed` of each lane."""
    bits = builder.bitcast(builder.sitofp(value, ir.VectorType(ir.FloatType(), LANES)), _LANES)
    return builder.ashr(
        builder.sub(bits, _LANES([127 << 23] * LANES)), builder.sub(_LANES([23] * LANES), fraction_bits)
    )


@_lanewise
def first_lanes(builder: Any, value: Any, count: Any) -> Any:
    """The first `count` lanes, and zeros after them."""
    return builder.select(builder.icmp_signed("<", _LANES(list(range(LANES))), count), value, _LANES(None))


@intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_I32, [_LANES]), f"llvm.vector.reduce.add.v{LANES}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return types.int32(_VECTOR), generate


def _address(builder: Any, start: Any, at: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(start, [at]), ir.VectorType(start.type.pointee, count).as_pointer())


def _loader(vector: _VectorType) -> Any:
    def typing(typing_context: Any, start: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(builder, values[0], values[1], vector.lanes.count)
            return builder.sext(builder.load(address, align=1), vector.lanes)

        return vector(start, types.int64), generate

    return intrinsic(typing)


load, load_short = _loader(_VECTOR), _loader(_SHORT_VECTOR)
"""A vector of the signed values that start `at` elements after a pointer."""


@intrinsic
def load_halves(typing_context: Any, start: Any, first: Any, second: Any) -> Any:
    """Like `load`, but eight values from each of two places."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = (builder.load(_address(builder, values[0], at, LANES // 2), align=1) for at in values[1:])
        return builder.sext(builder.shuffle_vector(*halves, _LANES(list(range(LANES)))), _LANES)

    return _VECTOR(start, types.int64, types.int64), generate


@intrinsic
def store(typing_context: Any, start: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(builder, values[0], values[1], vector.lanes.count)
        builder.store(builder.trunc(values[2], address.type.pointee), address, align=1)

    return types.void(start, types.int64, vector), generate


@intrinsic
def pointer(typing_context: Any, array: Any, at: Any) -> Any:
    """The address of an element of a flat array. It is indexed like an array, but -1 means the element before it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(array.dtype)(array, types.int64), generate
