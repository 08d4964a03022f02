"""Vector registers as a Numba type, and their arithmetic."""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from hyperswath_runtime.simd.jit import intrinsic
from hyperswath_runtime.simd.machine import DOUBLE_LANES, LANES

FLOAT, INT = ir.FloatType(), ir.IntType(32)
REGISTER = ir.VectorType(FLOAT, LANES)
REGISTERS = {types.float32: REGISTER, types.float64: ir.VectorType(ir.DoubleType(), DOUBLE_LANES)}


class Vectors(types.Type):  # type: ignore[misc]
    """The type of `count` float32 or float64 registers. Arithmetic works on all their lanes."""

    def __init__(self, count: int, dtype: Any) -> None:
        self.count, self.dtype, self.register = count, dtype, REGISTERS[dtype]
        super().__init__(f"Vectors({count}x{self.register.count}x{dtype})")


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vectors: Vectors) -> None:
        super().__init__(manager, vectors, ir.ArrayType(vectors.register, vectors.count))


def registers(builder: Any, vectors: Any) -> list[Any]:
    """Emit code that splits a `Vectors` value into its registers."""
    return [builder.extract_value(vectors, i) for i in range(vectors.type.count)]


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(lanes))(lanes))


def splat(builder: Any, scalar: Any) -> Any:
    """Emit code that copies a number into every lane of a register."""
    lanes = DOUBLE_LANES if scalar.type == ir.DoubleType() else LANES
    one = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT(0))
    return shuffle(builder, one, one, [0] * lanes)


def call_llvm(builder: Any, name: str, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic whose arguments and result all have one type."""
    kind = arguments[0].type
    is_register = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_register else kind.intrinsic_name
    name = f"llvm.{name}.{suffix}"
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit` into a kernel function that takes vectors, numbers or a mix of them.

    Numbers are cast to the vectors' precision, or to float32 if there are no vectors. An operand
    with fewer registers than the first vector operand is repeated to match it.
    """

    def typer(_: Any, *operands: Any) -> Any:
        result = next((kind for kind in operands if isinstance(kind, Vectors)), types.float32)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            columns = []
            for kind, value in zip(
                operands, cgutils.unpack_tuple(builder, *arguments), strict=True
            ):
                if isinstance(kind, Vectors):
                    columns.append(registers(builder, value) * (result.count // kind.count))
                    continue
                is_scalar = result == types.float32
                number = context.cast(builder, value, kind, result if is_scalar else result.dtype)
                columns.append([number] if is_scalar else [splat(builder, number)] * result.count)
            results = [emit(builder, *row) for row in zip(*columns, strict=True)]
            return results[0] if result == types.float32 else cgutils.pack_array(builder, results)

        return result(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(typer)


def _choose(comparison: str) -> Callable[..., Any]:
    return _lanewise(lambda b, x, y, yes, no: b.select(b.fcmp_ordered(comparison, x, y), yes, no))


add = _lanewise(lambda b, x, y: b.fadd(x, y))
subtract = _lanewise(lambda b, x, y: b.fsub(x, y))
multiply = _lanewise(lambda b, x, y: b.fmul(x, y))
divide = _lanewise(lambda b, x, y: b.fdiv(x, y))
fma = _lanewise(lambda b, x, y, z: call_llvm(b, "fmuladd", x, y, z))
negate = _lanewise(lambda b, x: b.fneg(x))
absolute = _lanewise(lambda b, x: call_llvm(b, "fabs", x))
square_root = _lanewise(lambda b, x: call_llvm(b, "sqrt", x))
# Each takes (x, y, yes, no). It returns `yes` in the lanes where the comparison of x with y holds,
# and `no` in the others, including those where x or y is NaN.
if_less, if_equal = _choose("<"), _choose("==")


def _across_lanes(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that combines the lanes of one register into a number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (register,) = registers(builder, arguments[0])
        bit = lanes = register.type.count
        while bit := bit // 2:
            other = shuffle(builder, register, register, [lane ^ bit for lane in range(lanes)])
            register = combine(builder, register, other)
        return builder.extract_element(register, INT(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), generate))


sum_of_lanes = _across_lanes(lambda b, x, y: b.fadd(x, y))
smallest_lane = _across_lanes(lambda b, x, y: call_llvm(b, "minnum", x, y))
largest_lane = _across_lanes(lambda b, x, y: call_llvm(b, "maxnum", x, y))


@intrinsic
def filled(_: Any, count: Any, value: Any) -> Any:
    """Return `count` float32 registers with `value` in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[1], value, types.float32)
        return cgutils.pack_array(builder, [splat(builder, number)] * count.literal_value)

    return Vectors(count.literal_value, types.float32)(count, value), generate


@intrinsic
def double_zeros(_: Any, count: Any) -> Any:
    """Return `count` registers of float64 zeros."""

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return Vectors(count.literal_value, types.float64)(count), generate


@intrinsic
def zeros_for(_: Any, count: Any, pointer: Any) -> Any:
    """Return `count` registers of zeros, in the precision of what `pointer` points to."""

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return Vectors(count.literal_value, pointer.dtype)(count, pointer), generate


@intrinsic
def part(_: Any, vectors: Any, first: Any, count: Any) -> Any:
    """Return `count` of the registers, starting at index `first`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rest = registers(builder, arguments[0])[first.literal_value :]
        return cgutils.pack_array(builder, rest[: count.literal_value])

    return Vectors(count.literal_value, vectors.dtype)(vectors, first, count), generate


@intrinsic
def add_products(_: Any, sums: Any, row: Any, column: Any) -> Any:
    """Return `sums` plus the outer product of the registers of `column` and `row`.

    `sums` is a matrix of registers, stored row by row. Its i-th row gains `row * column[i]`.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        old, across, down = (registers(builder, argument) for argument in arguments)
        terms = zip(product(down, across), old, strict=True)
        new = [call_llvm(builder, "fmuladd", *pair, total) for pair, total in terms]
        return cgutils.pack_array(builder, new)

    return sums(sums, row, column), generate


@intrinsic
def sums_of_lanes(_: Any, vectors: Any) -> Any:
    """Sum the lanes of each register, and pack the sums into as few registers as they fill."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = registers(builder, arguments[0])
        evens, odds = (list(range(start, 2 * lanes, 2)) for start in (0, 1))
        while len(rows) > vectors.count // lanes:
            rows = [
                builder.fadd(shuffle(builder, *pair, evens), shuffle(builder, *pair, odds))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return cgutils.pack_array(builder, rows)

    lanes = vectors.register.count
    return Vectors(vectors.count // lanes, vectors.dtype)(vectors), generate


@intrinsic
def add_outer(_: Any, sums: Any, row: Any, weights: Any, at: Any) -> Any:
    """Return `sums` plus the outer product of some numbers in `weights` and the registers `row`.

    `sums` is a matrix of registers, stored row by row. Its i-th row gains `row * weights[at + i]`.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        old, parts = registers(builder, arguments[0]), registers(builder, arguments[1])
        start, new = builder.gep(arguments[2], [arguments[3]]), list[Any]()
        for output in range(sums.count // row.count):
            weight = splat(builder, builder.load(builder.gep(start, [INT(output)])))
            for register in parts:
                new.append(call_llvm(builder, "fmuladd", register, weight, old[len(new)]))
        return cgutils.pack_array(builder, new)

    return sums(sums, row, weights, types.int64), generate


@intrinsic
def transpose(_: Any, square: Any) -> Any:
    """Transpose a square matrix that is held as LANES registers."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows, bit = registers(builder, arguments[0]), 1
        while bit < LANES:  # each pass swaps one bit of the row index with that of the lane
            low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            rows = [
                shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(LANES)
            ]
            bit *= 2
        return cgutils.pack_array(builder, rows)

    return square(square), generate
