"""The operations of `vector`, in LLVM's portable vector types. Only `lowering` imports this, since it needs numba."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from codec.compiled import vector
from codec.compiled.processors import BYTE_PRODUCTS, PAIR_PRODUCTS, REGISTER_BYTES

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        super().__init__(f"Vector({lanes} x {dtype})")
        self.dtype, self.lanes = dtype, lanes
        self.signed = getattr(dtype, "signed", False)
        self.llvm = ir.VectorType(ir.IntType(getattr(dtype, "bitwidth", 1)), lanes)


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


class _Emitter:
    """One call of an operation: its types, and shorthand to build on its values."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.kinds, self.result = context, builder, signature.args, signature.return_type

    def argument(self, kind: Any, value: Any) -> Any:
        """Arrays become pointers, integers 64 bits wide, and tuples lists."""
        if isinstance(kind, types.Tuple | types.UniTuple):
            return list(map(self.argument, kind, cgutils.unpack_tuple(self.builder, value)))
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value).data
        return self.context.cast(self.builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value

    def element(self, memory: Any, at: Any) -> Any:
        return self.builder.gep(memory, [at], source_etype=self.context.get_data_type(self.kinds[0].dtype))

    def spread(self, value: Any, kind: ir.VectorType) -> Any:
        """A vector as it is, or an integer in every lane."""
        if isinstance(value.type, ir.VectorType):
            return value
        single = self.builder.insert_element(kind(None), self.builder.trunc(value, kind.element), _I32(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(_I32, kind.count)(None))

    def resize(self, value: Any, kind: VectorType, dtype: Any) -> Any:
        target = VectorType(dtype, kind.lanes).llvm
        if target.element.width <= kind.llvm.element.width:
            return self.builder.trunc(value, target)
        return (self.builder.sext if kind.signed else self.builder.zext)(value, target)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)


def _implements(function: Any, result: Callable[..., Any], *pattern: Any) -> Callable[[Callable[..., Any]], None]:
    """Registers `build(emitter, *values)` as `function`. `result` gives its type from the arguments' types, or None."""

    def typer(*kinds: Any, **named: Any) -> Any:
        return result(*typer.pysig.bind(*kinds, **named).args)  # type: ignore[attr-defined]

    typer.pysig = inspect.signature(function if inspect.isfunction(function) else result)  # type: ignore[attr-defined]

    def register(build: Callable[..., Any]) -> None:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = _Emitter(context, builder, signature)
            built = build(emitter, *map(emitter.argument, signature.args, values))
            return context.get_dummy_value() if signature.return_type == types.void else built

        type_callable(function)(lambda context: typer)
        lower_builtin(function, *(pattern or [types.VarArg(types.Any)]))(generate)

    return register


def _of_constant(kind: Any, make: Callable[[int], Any]) -> Any:
    """numba offers a constant as a plain integer first, and with its value once that is refused."""
    return make(kind.literal_value) if isinstance(kind, types.IntegerLiteral) else None


def _vector_among(*kinds: Any) -> Any:
    """The one type of vector among these, if the rest are integers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Integer)}
    return others.pop() if len(others) == 1 and isinstance(next(iter(others)), VectorType) else None


@_implements(vector.pointer, lambda memory, at: types.CPointer(memory.dtype))
def _pointer(emit: _Emitter, memory: Any, at: Any) -> Any:
    return emit.element(memory, at)


def array_at(context: Any, builder: Any, kind: Any, data: Any, shape: Sequence[Any]) -> Any:
    """A contiguous array of the type `kind` that owns no memory."""
    array, strides = context.make_array(kind)(context, builder), [_I64(context.get_abi_sizeof(data.type.pointee))]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@_implements(vector.view, lambda memory, shape: types.Array(memory.dtype, len(shape), "C"))
def _view(emit: _Emitter, memory: Any, shape: Any) -> Any:
    return array_at(emit.context, emit.builder, emit.result, memory, shape)


@_implements(vector.stack, lambda dtype, count: _of_constant(count, lambda _: types.CPointer(dtype.dtype)))
def _stack(emit: _Emitter, dtype: Any, count: Any) -> Any:
    element = emit.context.get_data_type(emit.result.dtype)
    with emit.builder.goto_entry_block():
        return emit.builder.alloca(element, emit.kinds[1].literal_value)


@_implements(vector.address_of, lambda memory: types.int64)
def _address_of(emit: _Emitter, memory: Any) -> Any:
    return emit.builder.ptrtoint(memory, _I64)


@_implements(vector.at_address, lambda address, dtype: types.CPointer(dtype.dtype))
def _at_address(emit: _Emitter, address: Any, dtype: Any) -> Any:
    return emit.builder.inttoptr(address, emit.context.get_value_type(emit.result))


@_implements(vector.call_address, lambda address, arguments: types.void)
def _call_address(emit: _Emitter, address: Any, values: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_I64] * len(values))
    emit.builder.call(emit.builder.inttoptr(address, kind.as_pointer()), values)


@_implements(vector.register_bytes, lambda: types.int64)
def _register_bytes(emit: _Emitter) -> Any:
    return emit.call(REGISTER_BYTES, _I64)


@_implements(vector.load, lambda source, at, lanes: _of_constant(lanes, partial(VectorType, source.dtype)))
def _load(emit: _Emitter, source: Any, at: Any, lanes: Any) -> Any:
    return emit.builder.load(emit.builder.bitcast(emit.element(source, at), emit.result.llvm.as_pointer()), align=1)


@_implements(vector.store, lambda target, at, lanes: types.void)
def _store(emit: _Emitter, target: Any, at: Any, lanes: Any) -> None:
    value = emit.resize(lanes, emit.kinds[2], emit.kinds[0].dtype)
    emit.builder.store(value, emit.builder.bitcast(emit.element(target, at), value.type.as_pointer()), align=1)


@_implements(vector.cast, lambda lanes, dtype: VectorType(dtype.dtype, lanes.lanes))
def _cast(emit: _Emitter, lanes: Any, dtype: Any) -> Any:
    return emit.resize(lanes, emit.kinds[0], emit.result.dtype)


@_implements(
    vector.reinterpret,
    lambda lanes, dtype: VectorType(dtype.dtype, lanes.lanes * lanes.dtype.bitwidth // dtype.dtype.bitwidth),
)
def _reinterpret(emit: _Emitter, lanes: Any, dtype: Any) -> Any:
    return emit.builder.bitcast(lanes, emit.result.llvm)


@_implements(vector.join, lambda first, second: VectorType(first.dtype, 2 * first.lanes))
def _join(emit: _Emitter, first: Any, second: Any) -> Any:
    count = emit.result.lanes
    return emit.builder.shuffle_vector(first, second, ir.VectorType(_I32, count)(list(range(count))))


@_implements(vector.repeat, lambda part, times: _of_constant(times, lambda n: VectorType(part.dtype, n * part.lanes)))
def _repeat(emit: _Emitter, part: Any, times: Any) -> Any:
    whole = ir.IntType(part.type.count * part.type.element.width)  # as one integer, it takes a single broadcast
    copies = emit.spread(emit.builder.bitcast(part, whole), ir.VectorType(whole, emit.kinds[1].literal_value))
    return emit.builder.bitcast(copies, emit.result.llvm)


@_implements(vector.where, lambda condition, chosen, otherwise: _vector_among(chosen, otherwise))
def _where(emit: _Emitter, condition: Any, *choices: Any) -> Any:
    return emit.builder.select(condition, *(emit.spread(choice, emit.result.llvm) for choice in choices))


@_implements(vector.total, lambda lanes: lanes.dtype)
def _total(emit: _Emitter, lanes: Any) -> Any:
    return emit.call(f"llvm.vector.reduce.add.v{lanes.type.count}{lanes.type.element}", lanes.type.element, lanes)


@_implements(vector.add_pair_products, lambda sums, first, second: sums)
def _add_pair_products(emit: _Emitter, sums: Any, first: Any, second: Any) -> Any:
    return emit.builder.add(sums, emit.call(PAIR_PRODUCTS, sums.type, first, second))


@_implements(vector.add_byte_products, lambda sums, first, second: sums)
def _add_byte_products(emit: _Emitter, sums: Any, first: Any, second: Any) -> Any:
    return emit.call(BYTE_PRODUCTS, sums.type, sums, first, second)


@_implements(vector.to_mask, lambda condition: types.int64)
def _to_mask(emit: _Emitter, condition: Any) -> Any:
    return emit.builder.zext(emit.builder.bitcast(condition, ir.IntType(condition.type.count)), _I64)


@_implements(vector.from_mask, lambda mask, lanes: _of_constant(lanes, partial(VectorType, types.boolean)))
def _from_mask(emit: _Emitter, mask: Any, lanes: Any) -> Any:
    return emit.builder.bitcast(emit.builder.trunc(mask, ir.IntType(emit.result.lanes)), emit.result.llvm)


@_implements(vector.lowest_bit, lambda mask: types.int64)
def _lowest_bit(emit: _Emitter, mask: Any) -> Any:
    return emit.builder.cttz(mask, ir.IntType(1)(0))


@_implements(vector.bit_count, lambda mask: types.int64)
def _bit_count(emit: _Emitter, mask: Any) -> Any:
    return emit.builder.ctpop(mask)


@_implements(vector.float_bits, lambda value: _vector_among(value) or types.int32)
def _float_bits(emit: _Emitter, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return emit.builder.bitcast(
            emit.builder.sitofp(value, ir.VectorType(ir.FloatType(), value.type.count)), value.type
        )
    return emit.builder.bitcast(emit.builder.sitofp(emit.builder.trunc(value, _I32), ir.FloatType()), _I32)


def _lanewise(function: Any, build: Callable[..., Any], compares: bool = False) -> None:
    """Registers `build(builder, signed, first, second)` for two vectors, or a vector and an integer."""

    def result(first: Any, second: Any) -> Any:
        kind = _vector_among(first, second)
        return VectorType(types.boolean, kind.lanes) if kind and compares else kind

    def generate(emit: _Emitter, *values: Any) -> Any:
        kind = _vector_among(*emit.kinds)
        return build(emit.builder, kind.signed, *(emit.spread(value, kind.llvm) for value in values))

    for pattern in ((VectorType, VectorType), (VectorType, types.Integer), (types.Integer, VectorType)):
        _implements(function, result, *pattern)(generate)


def _arithmetic(instructions: tuple[str, str], builder: Any, signed: bool, first: Any, second: Any) -> Any:
    return getattr(builder, instructions[signed])(first, second)


def _comparison(symbol: str, builder: Any, signed: bool, first: Any, second: Any) -> Any:
    return (builder.icmp_signed if signed else builder.icmp_unsigned)(symbol, first, second)


def _extreme(symbol: str, builder: Any, signed: bool, first: Any, second: Any) -> Any:
    return builder.select(_comparison(symbol, builder, signed, first, second), first, second)


for _name, _instruction in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and_": "and_",
    "or_": "or_",
    "xor": "xor",
}.items():
    _lanewise(getattr(operator, _name), partial(_arithmetic, (_instruction, _instruction)))
_lanewise(operator.lshift, partial(_arithmetic, ("shl", "shl")))
_lanewise(operator.rshift, partial(_arithmetic, ("lshr", "ashr")))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _lanewise(getattr(operator, _name), partial(_comparison, _symbol), compares=True)
_lanewise(vector.smaller, partial(_extreme, "<"))
_lanewise(vector.larger, partial(_extreme, ">"))


@_implements(operator.neg, lambda value: _vector_among(value), VectorType)
def _negative(emit: _Emitter, lanes: Any) -> Any:
    return emit.builder.sub(lanes.type(None), lanes)


@_implements(abs, lambda value: _vector_among(value), VectorType)
def _absolute(emit: _Emitter, lanes: Any) -> Any:
    negative = _comparison("<", emit.builder, emit.result.signed, lanes, lanes.type(None))
    return emit.builder.select(negative, emit.builder.sub(lanes.type(None), lanes), lanes)
