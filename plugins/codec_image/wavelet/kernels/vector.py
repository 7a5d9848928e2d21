"""Sixteen 32-bit integers as one value, with the usual operators, for arithmetic too short for numba to vectorise.

A plain integer beside a vector stands for sixteen copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_I32 = ir.IntType(32)
_LANES = ir.VectorType(_I32, LANES)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LANES))


def _lanewise(build: Callable[..., Any]) -> Any:
    """Turns `build(builder, first, second)` on LLVM vectors into a function of vectors or integers."""

    def typing(typing_context: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def as_vector(value: Any, kind: Any) -> Any:
                if kind == _VECTOR:
                    return value
                single = builder.insert_element(_LANES(None), context.cast(builder, value, kind, types.int32), _I32(0))
                return builder.shuffle_vector(single, single, _LANES(None))

            return build(builder, *map(as_vector, values, signature.args))

        return _VECTOR(first, second), generate

    return intrinsic(typing)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    operation = _lanewise(lambda builder, first, second: getattr(builder, instruction)(first, second))

    @overload(symbol, jit_options={"forceinline": True})
    def implement(first: Any, second: Any) -> Any:
        def apply(first: Any, second: Any) -> Any:
            return operation(first, second)

        return apply if _VECTOR in (first, second) else None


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
    return builder.select(builder.icmp_signed("<", other, _LANES(None)), builder.sub(_LANES(None), value), value)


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


def _address(builder: Any, start: Any, at: Any, count: int = LANES) -> Any:
    return builder.bitcast(builder.gep(start, [at]), ir.VectorType(start.type.pointee, count).as_pointer())


@intrinsic
def load(typing_context: Any, start: Any, at: Any) -> Any:
    """Sixteen signed values of 8 or 16 bits, `at` elements after a pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(builder.load(_address(builder, *values), align=1), _LANES)

    return _VECTOR(start, types.int64), generate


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
        address = _address(builder, *values[:2])
        builder.store(builder.trunc(values[2], address.type.pointee), address, align=1)

    return types.void(start, types.int64, _VECTOR), generate


@intrinsic
def pointer(typing_context: Any, array: Any, at: Any) -> Any:
    """The address of an element of a flat array. It is indexed like an array, but -1 means the element before it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(array.dtype)(array, types.int64), generate
