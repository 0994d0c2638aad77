"""Eight doubles, or eight rows of eight single-precision floats, as one value inside kernels.

Loops over a few dozen nodes are too short for LLVM to vectorise well by itself. It lowers these vectors to
whatever the processor has. Offsets count floats from the start of a C-ordered array and are not checked.
A vector has the precision of the array that it is read from, so one kernel can serve both.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy.typing import DTypeLike

from simstudy.arrays import Floats
from simstudy.compiled import kernel
from simstudy.compiled.numba_private import array_address, llvm_function, no_result

LANES = 8
SINGLE_LANES = 64
"""Several registers' worth, so that a kernel's branches and indexing cost little beside its arithmetic."""
TILE_BYTES = 128
"""A tile is a vector of this size in either precision: 16 doubles, or 32 single-precision floats."""
_SERIES = [1 / math.factorial(power) for power in range(12)]
_SINGLE_SERIES = [1.000000076, 1.000000011, 0.499988638, 0.166665045, 0.041918126, 0.008369237]
"""Interpolates the exponential at the Chebyshev points within +-log(2) / 2."""
_extending: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _extending.intrinsic


@kernel
def aligned(count: int) -> Floats:
    """Return floats among which no vector straddles two cache lines."""
    memory = np.empty(count + LANES)
    skip = -np.int64(memory.ctypes.data) % (8 * LANES) // 8
    return memory[skip : skip + count]


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = float) -> Floats:
    count = math.prod(shape)
    return aligned(-(-count * np.dtype(dtype).itemsize // 8)).view(dtype)[:count].reshape(shape)


def lanes_of(dtype: DTypeLike) -> int:
    return SINGLE_LANES if dtype == np.float32 else LANES


class _LanesType(types.Type):
    def __init__(self, dtype: Any, is_tile: bool = False) -> None:
        self.dtype, self.is_single = dtype, dtype == types.float32
        self.count = 8 * TILE_BYTES // dtype.bitwidth if is_tile else SINGLE_LANES if self.is_single else LANES
        super().__init__(name=f"Lanes({dtype}, {self.count})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.is_single else ir.DoubleType(), self.count)

    @property
    def whole_numbers(self) -> Any:
        """With as many bits."""
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.count)


def _data_model(manager: Any, kind: Any) -> Any:
    return _extending.models.PrimitiveModel(manager, kind, kind.vector)


_lanes = _LanesType(types.float64)
_extending.register_model(_LanesType)(_data_model)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, step: int, count: int) -> Any:
    """Point at `count` floats of the array in the first argument. The second is a position that counts `step`."""
    data = array_address(context, builder, signature.args[0], arguments[0])
    pointer = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(step))])
    return builder.bitcast(
        pointer, ir.VectorType(_LanesType(signature.args[0].dtype).vector.element, count).as_pointer()
    )


def _pick(builder: Any, vector: Any, places: Iterable[int]) -> Any:
    places = list(places)
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(places))


def _as_lanes(context: Any, builder: Any, kind: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments, with each plain number put in every lane."""

    def everywhere(number: Any, given: Any) -> Any:
        number = context.cast(builder, number, given, kind.dtype)
        return _pick(
            builder, builder.insert_element(kind.vector(ir.Undefined), number, ir.IntType(32)(0)), [0] * kind.count
        )

    each = zip(arguments, signature.args, strict=True)
    return [everywhere(value, given) if isinstance(given, types.Number) else value for value, given in each]


def _call(builder: Any, name: str, vector: Any) -> Any:
    suffix = f"v{vector.type.count}{vector.type.element.intrinsic_name}"
    return builder.call(
        llvm_function(builder, ir.FunctionType(vector.type, [vector.type]), f"llvm.{name}.{suffix}"), [vector]
    )


def _access(counts_vectors: bool, is_tile: bool = False) -> tuple[Callable[..., Any], ...]:
    """Define reading, writing and adding at a position."""

    def kind(array: Any) -> _LanesType:
        return _LanesType(array.dtype, is_tile)

    def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = kind(signature.args[0]).count
        return _address(context, builder, signature, arguments, count if counts_vectors else 1, count)

    def emit_read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments), align=4)

    def emit_write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], address(context, builder, signature, arguments), align=4)
        return no_result(context)

    def emit_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        added = builder.fadd(emit_read(context, builder, signature, arguments), arguments[2])
        return emit_write(context, builder, signature, (*arguments[:2], added))

    return (
        _intrinsic(lambda _, array, at: (kind(array)(array, types.intp), emit_read)),
        _intrinsic(lambda _, array, at, value: (types.void(array, types.intp, kind(array)), emit_write)),
        _intrinsic(lambda _, array, at, value: (types.void(array, types.intp, kind(array)), emit_add)),
    )


load, store, _ = _access(counts_vectors=False)
get, put, add = _access(counts_vectors=True)
"""For work arrays, at a position that counts vectors."""
get_tile, put_tile, add_tile = _access(counts_vectors=True, is_tile=True)


def _part_of_row(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> tuple[Any, Any, Any]:
    """The first arguments are an array of doubles, a position and a count. Return the address, its mask and zeros."""
    address = _address(context, builder, signature, arguments, 1, kind.count)
    counts = ir.VectorType(arguments[2].type, kind.count)
    count = _pick(
        builder, builder.insert_element(counts(ir.Undefined), arguments[2], ir.IntType(32)(0)), [0] * kind.count
    )
    return address, builder.icmp_signed("<", counts(list(range(kind.count))), count), address.type.pointee(None)


def _masked(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        llvm_function(builder, kind, f"llvm.masked.{name}.v{arguments[-1].type.count}f64.p0"), arguments
    )


@_intrinsic
def load_tile(_: Any, doubles: Any, at: Any, count: Any, model: Any) -> Any:
    """Read at most `count` doubles into a tile with the precision of `model`. Its other lanes are 0."""
    kind = _LanesType(model.dtype, is_tile=True)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask, zeros = _part_of_row(context, builder, signature, arguments, kind)
        found = _masked(builder, "load", zeros.type, address, ir.IntType(32)(8), mask, zeros)
        return builder.fptrunc(found, kind.vector)

    return kind(doubles, types.intp, types.intp, model), emit


@_intrinsic
def add_to_doubles(_: Any, doubles: Any, at: Any, count: Any, tile: Any) -> Any:
    """Add at most `count` lanes of a tile."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask, zeros = _part_of_row(context, builder, signature, arguments, tile)
        found = _masked(builder, "load", zeros.type, address, ir.IntType(32)(8), mask, zeros)
        added = builder.fadd(found, builder.fpext(arguments[3], zeros.type))
        _masked(builder, "store", ir.VoidType(), added, address, ir.IntType(32)(8), mask)
        return no_result(context)

    return types.void(doubles, types.intp, types.intp, tile), emit


@_intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring this position into the cache. It may lie beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, word = _address(context, builder, signature, arguments, 1, 1), ir.IntType(32)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(llvm_function(builder, kind, "llvm.prefetch.p0"), [address, word(0), word(2), word(1)])
        return no_result(context)

    return types.void(array, types.intp), emit


@_intrinsic
def flush_subnormals(_: Any, flush: Any) -> Any:
    """Have results too small for full precision become 0, or not. Return what held before, which must be restored.

    An x86 processor is many times slower with such numbers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not builder.module.triple.startswith("x86_64"):
            return arguments[0]
        word, flag = ir.IntType(32), ir.IntType(32)(0x8000)
        with builder.goto_entry_block():
            control = builder.alloca(word)
        address = builder.bitcast(control, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type])
        builder.call(llvm_function(builder, kind, "llvm.x86.sse.stmxcsr"), [address])
        before = builder.load(control)
        cleared = builder.and_(before, builder.not_(flag))
        builder.store(builder.select(arguments[0], builder.or_(before, flag), cleared), control)
        builder.call(llvm_function(builder, kind, "llvm.x86.sse.ldmxcsr"), [address])
        return builder.icmp_unsigned("!=", before, cleared)

    return types.boolean(types.boolean), emit


def _repeating(place: Callable[[int], int]) -> Callable[..., Any]:
    """Define reading a run of floats, of which each lane gets one. The position counts such runs."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = list(map(place, range(signature.return_type.count)))
        address = _address(context, builder, signature, arguments, max(places) + 1, max(places) + 1)
        return _pick(builder, builder.load(address, align=4), places)

    return _intrinsic(lambda _, array, at: (_LanesType(array.dtype)(array, types.intp), emit))


get_one = _repeating(lambda lane: 0)
"""Put one of an array's floats in every lane."""
get_row = _repeating(lambda lane: lane % LANES)
"""Put the same eight floats in every row."""
get_column = _repeating(lambda lane: lane // LANES)
"""Fill each row with a float of its own."""


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, _lanes, signature, arguments)[0]

    return _lanes(types.float64), emit


@_intrinsic
def spread_like(_: Any, model: Any, value: Any) -> Any:
    """As `spread`, with the precision of an array or of a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, signature.return_type, signature, arguments)[1]

    return (model if isinstance(model, _LanesType) else _LanesType(model.dtype))(model, value), emit


@_intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """Of the vectors that `get` reads from this array."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, _LanesType(array.dtype).count)


@_intrinsic
def fold(_: Any, value: Any) -> Any:
    """Add up the rows, which gives eight doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rest = arguments[0]
        while (half := rest.type.count // 2) >= LANES:
            rest = builder.fadd(_pick(builder, rest, range(half)), _pick(builder, rest, range(half, 2 * half)))
        return builder.fpext(rest, _lanes.vector) if value.is_single else rest

    return _lanes(value), emit


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """Add up the lanes, in their own precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = value.vector.element
        kind = ir.FunctionType(number, [number, value.vector])
        reduce = llvm_function(builder, kind, f"llvm.vector.reduce.fadd.v{value.count}{number.intrinsic_name}")
        return builder.fpext(builder.call(reduce, [number(-0.0), arguments[0]], fastmath=("reassoc",)), ir.DoubleType())

    return types.float64(value), emit


def _any(comparison: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = signature.args[0]
        holds = builder.fcmp_ordered(comparison, *_as_lanes(context, builder, kind, signature, arguments))
        bits = builder.bitcast(holds, ir.IntType(kind.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _intrinsic(lambda _, value, other: (types.boolean(value, other), emit))


any_above, any_equal = _any(">"), _any("==")


@_intrinsic
def where_equal(_: Any, value: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """All but `value` may be plain numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = _as_lanes(context, builder, value, signature, arguments)
        return builder.select(builder.fcmp_ordered("==", left, right), *choices)

    return value(value, other, then, otherwise), emit


@_intrinsic
def maximum(_: Any, value: Any, least: Any) -> Any:
    """A NaN in `value` gives `least`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _as_lanes(context, builder, value, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", *both), *both)

    return value(value, least), emit


@_intrinsic
def split_powers(_: Any, value: Any) -> Any:
    """Return m and k such that each positive lane is m 2^k, with m from 1 to 2."""
    format = np.finfo(value.dtype.name)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, bias = value.whole_numbers, format.maxexp - 1
        bits = builder.bitcast(arguments[0], whole)
        twos = builder.sub(builder.lshr(bits, whole(format.nmant)), whole(bias))
        rest = builder.or_(builder.and_(bits, whole(2**format.nmant - 1)), whole(bias << format.nmant))
        parts = [builder.bitcast(rest, value.vector), builder.sitofp(twos, value.vector)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), emit


@_intrinsic
def exp(_: Any, value: Any) -> Any:
    """Numba's own does not vectorise.

    It is accurate to 1e-13, with the argument held within +-700, or in single precision to 2e-7, within +-60.
    """
    format = np.finfo(value.dtype.name)
    largest, coefficients = (60.0, _SINGLE_SERIES) if value.is_single else (700.0, _SERIES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, constant, whole = arguments[0], value.vector, value.whole_numbers
        for comparison, limit in ((">", constant(largest)), ("<", constant(-largest))):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        twos = _call(builder, "rint", builder.fmul(x, constant(1 / math.log(2))))
        rest = builder.fsub(x, builder.fmul(twos, constant(math.log(2))))
        series = constant(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            series = builder.fadd(builder.fmul(series, rest), constant(coefficient))
        narrow = builder.fptosi(twos, ir.VectorType(ir.IntType(32), value.count))
        exponent = builder.add(builder.sext(narrow, whole), whole(format.maxexp - 1))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, whole(format.nmant)), value.vector))

    return value(value), emit


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    """Either side may be a plain number."""

    def result(*sides: Any) -> Any:
        vectors = {side for side in sides if not isinstance(side, types.Number)}
        return vectors.pop() if [type(vector) for vector in vectors] == [_LanesType] else None

    def typing(context: Any) -> Any:
        return lambda left, right: result(left, right)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_as_lanes(context, builder, signature.return_type, signature, arguments))

    for symbol in operators:
        _extending.type_callable(symbol)(typing)
        for sides in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            _extending.lower_builtin(symbol, *sides)(emit)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
