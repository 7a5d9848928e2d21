"""Vector operations that numba's auto-vectoriser does not find.

They are written in LLVM's portable vector types, with no instruction of any one processor. LLVM turns them into
AVX-512, AVX2, NEON or scalar code, and each gives the same result. Positions count elements of flat arrays.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

from codec_image.wavelet.kernels import inline, intrinsic

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))

MASK_WIDTH = 64
TILE_ROWS = 8
"""Rows that `dense_tile` computes at once. Buffers hold a multiple of this."""

# Accumulators must stay in registers: AVX-512 has room for all the rows, narrower processors for two at a time.
_COMPILING_FOR_HOST = not vars(config)["CPU_NAME"]
_ROWS_IN_FLIGHT = TILE_ROWS if _COMPILING_FOR_HOST and binding.get_host_cpu_features().get("avx512bw") else 2


class _Emitter:
    """The arguments of one intrinsic, arrays as pointers and integers as 64 bits, and shorthand to build on them."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def load(self, array: Any, at: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.builder.gep(array, [at]), kind.as_pointer()), align=1)

    def store(self, array: Any, at: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(self.builder.gep(array, [at]), value.type.as_pointer()), align=1)

    def pick(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))

    def splat(self, value: Any, element: Any, count: int) -> Any:
        narrow = self.builder.trunc(value, element)
        return self.pick(self.builder.insert_element(ir.VectorType(element, 1)(None), narrow, I32(0)), [0] * count)

    def offset(self, start: Any, index: Any, stride: Any) -> Any:
        return self.builder.add(start, self.builder.mul(index, stride))


def _vector_operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns `build(emitter, *arguments)` into a function that kernels can call with those arguments."""

    def define(build: Callable[..., Any]) -> Any:
        def typing(typing_context: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                emitter = _Emitter(context, builder, result(*arguments), cgutils.unpack_tuple(builder, values[0]))
                return build(emitter, *emitter.arguments) or context.get_dummy_value()

            return result(types.StarArgTuple.from_types(arguments)), generate

        return intrinsic(typing)

    return define


@_vector_operation(types.int64)
def matches(emit: _Emitter, flags: Any, scores: Any, at: Any, wanted: Any, low: Any, high: Any) -> Any:
    """A bit for each of 64 bytes from `at`: set where `flags & wanted` is not 0 and `low <= scores <= high`."""
    builder, lanes = emit.builder, ir.VectorType(I8, MASK_WIDTH)
    wanted, low, high = (emit.splat(value, I8, MASK_WIDTH) for value in (wanted, low, high))
    flagged = builder.icmp_unsigned("!=", builder.and_(emit.load(flags, at, lanes), wanted), lanes(None))
    score = emit.load(scores, at, lanes)
    in_range = builder.and_(builder.icmp_unsigned(">=", score, low), builder.icmp_unsigned("<=", score, high))
    return builder.bitcast(builder.and_(flagged, in_range), I64)


@_vector_operation(types.int64)
def reaching(emit: _Emitter, values: Any, at: Any, size: Any) -> Any:
    """A bit for each of 64 int16 values from `at`: set where the magnitude is at least `size`."""
    builder, loaded = emit.builder, emit.load(values, at, ir.VectorType(I16, MASK_WIDTH))
    above = builder.icmp_signed(">=", loaded, emit.splat(size, I16, MASK_WIDTH))
    below = builder.icmp_signed("<=", loaded, emit.splat(builder.neg(size), I16, MASK_WIDTH))
    return builder.bitcast(builder.or_(above, below), I64)


@_vector_operation(types.void)
def rewrite(emit: _Emitter, array: Any, at: Any, mask: Any, keep: Any, add: Any) -> None:
    """`byte = byte & keep | add` for those of 64 bytes from `at` whose bit is set in `mask`."""
    builder = emit.builder
    old = emit.load(array, at, ir.VectorType(I8, MASK_WIDTH))
    new = builder.or_(builder.and_(old, emit.splat(keep, I8, MASK_WIDTH)), emit.splat(add, I8, MASK_WIDTH))
    emit.store(array, at, builder.select(builder.bitcast(mask, ir.VectorType(ir.IntType(1), MASK_WIDTH)), new, old))


def _copy(size: int) -> Any:
    def build(emit: _Emitter, source: Any, start: Any, target: Any, at: Any) -> None:
        emit.store(target, at, emit.load(source, start, ir.VectorType(I8, size)))

    return _vector_operation(types.void)(build)


copy_4_bytes, copy_16_bytes = _copy(4), _copy(16)


@inline
def first_bits(count: int) -> int:
    return -1 if count >= MASK_WIDTH else (1 << count) - 1


@_vector_operation(types.int64)
def lowest_bit(emit: _Emitter, mask: Any) -> Any:
    return emit.builder.cttz(mask, ir.IntType(1)(0))


@_vector_operation(types.int64)
def bit_count(emit: _Emitter, mask: Any) -> Any:
    return emit.builder.ctpop(mask)


@_vector_operation(types.int32)
def log2_fixed(emit: _Emitter, value: Any, fraction_bits: Any) -> Any:
    """The position of the leading one of 0 < value < 2**24, followed by the `fraction_bits` bits after that one.

    These are the exponent and the start of the mantissa of the value as a float, which holds it exactly.
    """
    builder = emit.builder
    bits = builder.bitcast(builder.sitofp(builder.trunc(value, I32), ir.FloatType()), I32)
    return builder.ashr(builder.sub(bits, I32(127 << 23)), builder.sub(I32(23), builder.trunc(fraction_bits, I32)))


def _dense_tile(columns: int) -> Any:
    """`TILE_ROWS` rows by `columns` columns of clip((bias + inputs @ weights) >> shift, floor, 32767).

    A row's inputs are `runs` runs of `length` int16 values, which lets a convolution read three lines of a ring buffer
    in place. Weights are stored [input pair][column][2], the order that multiply-add-pairs instructions want.
    """
    vectors, sums, products = columns // 16, ir.VectorType(I32, 16), ir.VectorType(I32, 32)

    def build(emit: _Emitter, *arguments: Any) -> None:
        inputs, start, row_stride, length, runs, first_run, run_stride = arguments[:7]
        weights, weights_at, biases, bias_at, width, shift, floor, outputs, outputs_at = arguments[7:]
        builder = emit.builder
        totals = [[cgutils.alloca_once(builder, sums) for _ in range(vectors)] for _ in range(_ROWS_IN_FLIGHT)]

        def accumulate(first_row: Any, input_at: Any, weight_at: Any) -> None:
            pairs = [
                emit.load(weights, builder.add(weight_at, I64(32 * v)), ir.VectorType(I16, 32)) for v in range(vectors)
            ]
            for row, row_totals in enumerate(totals):
                pair = emit.load(inputs, emit.offset(input_at, builder.add(first_row, I64(row)), row_stride), I32)
                spread = builder.sext(builder.bitcast(emit.splat(pair, I32, 16), ir.VectorType(I16, 32)), products)
                for total, pair_weights in zip(row_totals, pairs, strict=True):
                    product = builder.mul(spread, builder.sext(pair_weights, products))
                    halves = (emit.pick(product, list(range(parity, 32, 2))) for parity in (0, 1))
                    builder.store(builder.add(builder.load(total), builder.add(*halves)), total)

        def finish(total: Any, at: Any) -> None:
            value = builder.ashr(builder.load(total), emit.splat(shift, I32, 16))
            for comparison, bound in (("<", floor), (">", I64(32767))):
                bound = emit.splat(bound, I32, 16)
                value = builder.select(builder.icmp_signed(comparison, value, bound), bound, value)
            emit.store(outputs, at, builder.trunc(value, ir.VectorType(I16, 16)))

        with cgutils.for_range_slice(builder, I64(0), I64(TILE_ROWS), I64(_ROWS_IN_FLIGHT)) as (first_row, _):
            for row_totals in totals:
                for v, total in enumerate(row_totals):
                    builder.store(emit.load(biases, builder.add(bias_at, I64(16 * v)), sums), total)
            with cgutils.for_range(builder, runs) as run:
                run_at = emit.offset(start, builder.and_(builder.add(first_run, run.index), I64(3)), run_stride)
                run_weights = emit.offset(weights_at, builder.mul(run.index, length), width)
                with cgutils.for_range_slice(builder, I64(0), length, I64(2)) as (index, _):
                    accumulate(first_row, builder.add(run_at, index), emit.offset(run_weights, index, width))
            for row, row_totals in enumerate(totals):
                row_at = emit.offset(outputs_at, builder.add(first_row, I64(row)), width)
                for v, total in enumerate(row_totals):
                    finish(total, builder.add(row_at, I64(16 * v)))

    return _vector_operation(types.void)(build)


dense_tile_16, dense_tile_32 = _dense_tile(16), _dense_tile(32)
