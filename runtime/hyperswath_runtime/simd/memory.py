"""Moving vectors to and from memory, by raw pointer and with no bounds check."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from hyperswath_runtime.simd.jit import intrinsic
from hyperswath_runtime.simd.machine import LANES
from hyperswath_runtime.simd.vectors import (
    FLOAT,
    INT,
    REGISTER,
    Vectors,
    registers,
    splat,
)

Pointer = Any  # a pointer to floats, inside a kernel
POINTER = types.CPointer(types.float32)
LONG = ir.IntType(64)
# The stored types that `convert` reads. One compiled kernel handles all of them, so a camera with
# another type never waits for the compiler.
STORED_DTYPES = tuple(map(np.dtype, ("u1", "<u2", "<i2", "<i4", "<f4", "<f8", ">u2", ">i2", ">f4")))


def viewer(kind: Any) -> Callable[..., Any]:
    """Return a function with which a kernel casts an integer address to the pointer type `kind`.

    If `kind` is a NumPy dtype, the function casts the address to a record of that dtype.
    """
    seen = from_dtype(kind) if isinstance(kind, np.dtype) else kind

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(seen))

    return intrinsic(lambda _, address: (seen(types.int64), generate))


floats_at, longs_at = viewer(POINTER), viewer(types.CPointer(types.int64))


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """Return a pointer to an array's first element. The caller must keep the array alive."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], LONG)

    return types.int64(pointer), generate


def _slots(builder: Any, pointer: Any, at: Any, step: Any, kind: Vectors) -> list[Any]:
    starts = (builder.add(at, builder.mul(step, LONG(i))) for i in range(kind.count))
    return [builder.bitcast(builder.gep(pointer, [i]), kind.register.as_pointer()) for i in starts]


@intrinsic
def load(_: Any, count: Any, pointer: Any, at: Any, step: Any) -> Any:
    """Load `count` registers, from `pointer[at]`, `pointer[at + step]` and so on."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        slots = _slots(builder, arguments[1], arguments[2], arguments[3], loaded)
        return cgutils.pack_array(builder, [builder.load(slot, align=4) for slot in slots])

    loaded = Vectors(count.literal_value, pointer.dtype)
    return loaded(count, pointer, types.int64, types.int64), generate


@intrinsic
def load_scattered(_: Any, count: Any, pointer: Any, at: Any, places: Any, first: Any) -> Any:
    """Load `count` registers. The i-th starts at `pointer[at + places[first + i]]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        _, pointer, at, places, first = arguments
        found = []
        for i in range(loaded.count):
            place = builder.load(builder.gep(places, [builder.add(first, LONG(i))]))
            start = builder.gep(pointer, [builder.add(at, place)])
            found.append(
                builder.load(builder.bitcast(start, loaded.register.as_pointer()), align=4)
            )
        return cgutils.pack_array(builder, found)

    loaded = Vectors(count.literal_value, pointer.dtype)
    return loaded(count, pointer, types.int64, places, types.int64), generate


@intrinsic
def spread(_: Any, count: Any, pointer: Any, at: Any, step: Any) -> Any:
    """Load `count` numbers with `load`'s addressing, and broadcast each to a whole register."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        slots = _slots(builder, arguments[1], arguments[2], arguments[3], loaded)
        numbers = [builder.load(builder.bitcast(slot, arguments[1].type)) for slot in slots]
        return cgutils.pack_array(builder, [splat(builder, number) for number in numbers])

    loaded = Vectors(count.literal_value, pointer.dtype)
    return loaded(count, pointer, types.int64, types.int64), generate


@intrinsic
def store(_: Any, vectors: Any, pointer: Any, at: Any, step: Any) -> Any:
    """Store the registers at `pointer[at]`, `pointer[at + step]` and so on."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        slots = _slots(builder, arguments[1], arguments[2], arguments[3], vectors)
        for register, slot in zip(registers(builder, arguments[0]), slots, strict=True):
            builder.store(register, slot, align=4)

    return types.void(vectors, pointer, types.int64, types.int64), generate


@intrinsic
def on_stack(_: Any, count: Any) -> Any:
    """Allocate `count` floats on the stack. They last until the caller returns, even if inlined."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        room = builder.alloca(FLOAT, arguments[0])
        room.align = 64
        return room

    return POINTER(types.int64), generate


@intrinsic
def fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    """Atomically add to the int64 that `counter` points to, and return its old value."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "acq_rel")

    return types.int64(counter, types.int64), generate


@intrinsic
def prefetch(_: Any, address: Any, level: Any) -> Any:
    """Ask for a cache line to be brought to cache `level`, 1 or 2. Any address is safe."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT(0), locality, INT(1)])

    locality = INT(4 - level.literal_value)
    return types.void(types.int64, level), generate


def _read(builder: Any, dtype: np.dtype[Any], address: Any, mask: Any) -> Any:
    """Emit code that loads one register of stored values and converts them to float32.

    If there is a `mask`, memory is read only for the lanes that it selects.
    """
    bits = 8 * dtype.itemsize
    stored = ir.VectorType(ir.IntType(bits), LANES)
    pointer, suffix = builder.inttoptr(address, stored.as_pointer()), f"v{LANES}i{bits}"

    def call(name: str, *arguments: Any) -> Any:
        signature = ir.FunctionType(stored, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, arguments)

    if mask is None:
        raw = builder.load(pointer, align=1)
    else:
        raw = call(f"llvm.masked.load.{suffix}.p0", pointer, INT(1), mask, stored(None))
    if not dtype.isnative:
        raw = call(f"llvm.bswap.{suffix}", raw)
    if dtype.kind != "f":
        return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(raw, REGISTER)
    if bits == 32:
        return builder.bitcast(raw, REGISTER)
    return builder.fptrunc(builder.bitcast(raw, ir.VectorType(ir.DoubleType(), LANES)), REGISTER)


def _cases(builder: Any, index: Any, cases: Sequence[Any]) -> Iterator[Any]:
    """Emit a switch on `index`. The code that the loop's body emits runs for `cases[index]`."""
    done = builder.append_basic_block()
    switch = builder.switch(index, done)
    for number, case in enumerate(cases):
        block = builder.append_basic_block()
        switch.add_case(LONG(number), block)
        builder.position_at_end(block)
        yield case
        builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def read(_: Any, count: Any, kind: Any, address: Any, stride: Any) -> Any:
    """Return `count` registers of the type `STORED_DTYPES[kind]` as float32, `stride` bytes apart.

    Where `kind` is a constant, the compiler keeps only that type's code.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(loaded), zfill=True)
        for dtype in _cases(builder, arguments[1], STORED_DTYPES):
            shifts = (builder.mul(arguments[3], LONG(i)) for i in range(loaded.count))
            values = [_read(builder, dtype, builder.add(arguments[2], x), None) for x in shifts]
            builder.store(cgutils.pack_array(builder, values), result)
        return builder.load(result)

    loaded = Vectors(count.literal_value, types.float32)
    return loaded(count, types.int64, types.int64, types.int64), generate


@intrinsic
def convert(
    _: Any,
    kind: Any,
    address: Any,
    stride: Any,
    count: Any,
    lanes: Any,
    to: Any,
    at: Any,
    step: Any,
) -> Any:
    """Convert `count` groups of `lanes` values from the type `STORED_DTYPES[kind]` to float32.

    The groups start at `address` and are `stride` bytes apart. Each is padded with zeros to a whole
    register, and they are stored at `to[at]`, `to[at + step]` and so on.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        kind, address, stride, count, lanes, to, at, step = arguments
        indices = ir.VectorType(INT, LANES)(list(range(LANES)))
        partial = builder.icmp_signed("<", indices, splat(builder, builder.trunc(lanes, INT)))
        is_partial = builder.zext(builder.icmp_signed("<", lanes, LONG(LANES)), LONG)
        case = builder.add(builder.shl(kind, LONG(1)), is_partial)
        for dtype, mask in _cases(builder, case, list(product(STORED_DTYPES, (None, partial)))):
            with cgutils.for_range(builder, count) as loop:
                source = builder.add(address, builder.mul(loop.index, stride))
                target = builder.add(at, builder.mul(loop.index, step))
                (slot,) = _slots(builder, to, target, step, Vectors(1, types.float32))
                builder.store(_read(builder, dtype, source, mask), slot, align=4)

    long = types.int64
    return types.void(long, long, long, long, long, POINTER, long, long), generate
