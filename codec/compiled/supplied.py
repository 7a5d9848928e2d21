"""The few functions that each processor has a way of its own to compute."""

from collections.abc import Sequence

from llvmlite import ir

from codec.compiled.processors import BYTE_PRODUCTS, PAIR_PRODUCTS, REGISTER_BYTES, Processor

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WIDTH = 64  # bytes of each argument
_BYTES, _SHORTS, _WORDS = (ir.VectorType(ir.IntType(8 * size), _WIDTH // size) for size in (1, 2, 4))


def supplied_functions(processor: Processor) -> ir.Module:
    module = ir.Module()
    _define(module, REGISTER_BYTES, _I64).ret(_I64(processor.register_bytes))
    pairs = _define(module, PAIR_PRODUCTS, _WORDS, _SHORTS, _SHORTS)
    pairs.ret(_pair_products(pairs, processor))
    fours = _define(module, BYTE_PRODUCTS, _WORDS, _WORDS, _BYTES, _BYTES)
    fours.ret(_byte_products(fours, processor, pairs.function))
    return module


def _define(module: ir.Module, name: str, result: ir.Type, *parameters: ir.Type) -> ir.IRBuilder:
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.attributes.add("alwaysinline")
    return ir.IRBuilder(function.append_basic_block())


def _pair_products(builder: ir.IRBuilder, processor: Processor) -> ir.Value:
    if processor.short_pairs:
        return _in_parts(builder, processor, processor.short_pairs, _WORDS, builder.function.args)
    products = builder.mul(*(builder.sext(each, ir.VectorType(_I32, _SHORTS.count)) for each in builder.function.args))
    return builder.add(*(_pick(builder, range(parity, _SHORTS.count, 2), products) for parity in (0, 1)))


def _byte_products(builder: ir.IRBuilder, processor: Processor, pair_products: ir.Function) -> ir.Value:
    sums, *factors = builder.function.args
    if processor.byte_fours:
        return _in_parts(builder, processor, processor.byte_fours, _WORDS, builder.function.args)
    if processor.byte_pairs:  # it saturates, but never where one factor has seven bits
        shorts = _in_parts(builder, processor, processor.byte_pairs, _SHORTS, factors)
        return builder.add(sums, builder.call(pair_products, [shorts, _SHORTS([1] * _SHORTS.count)]))
    eight, shorts = _SHORTS([8] * _SHORTS.count), [builder.bitcast(each, _SHORTS) for each in factors]
    for halves in (shorts, [builder.shl(each, eight) for each in shorts]):
        sums = builder.add(sums, builder.call(pair_products, [builder.ashr(each, eight) for each in halves]))
    return sums


def _in_parts(
    builder: ir.IRBuilder, processor: Processor, intrinsic: str, result: ir.VectorType, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Apply an intrinsic to as much of the arguments at a time as it takes, and join the results."""
    count, parts = _WIDTH // processor.vector_bytes, []
    result_part, *kinds = (
        ir.VectorType(kind.element, kind.count // count) for kind in (result, *(each.type for each in arguments))
    )
    function = ir.Function(builder.module, ir.FunctionType(result_part, kinds), f"llvm.{intrinsic}")
    for part in range(count):
        spans = (range(part * kind.count, (part + 1) * kind.count) for kind in kinds)
        parts.append(builder.call(function, [_pick(builder, *pair) for pair in zip(spans, arguments, strict=True)]))
    while len(parts) > 1:
        parts = [_pick(builder, range(2 * parts[0].type.count), *parts[at : at + 2]) for at in range(0, len(parts), 2)]
    return parts[0]


def _pick(builder: ir.IRBuilder, lanes: range, *vectors: ir.Value) -> ir.Value:
    return builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(_I32, len(lanes))(list(lanes)))
