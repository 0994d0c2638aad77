"""Eight floats as one value inside kernels.

Loops over a few dozen nodes are too short for LLVM to vectorise well by itself. It lowers these vectors to
whatever the processor has. Offsets count floats from the start of a C-ordered array and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from simstudy.arrays import Floats
from simstudy.compiled import kernel
from simstudy.compiled.numba_private import array_address, llvm_function, no_result

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_extending: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _extending.intrinsic


@kernel
def aligned(count: int) -> Floats:
    """Return floats among which no vector straddles two cache lines."""
    memory = np.empty(count + LANES)
    skip = -np.int64(memory.ctypes.data) % (8 * LANES) // 8
    return memory[skip : skip + count]


def aligned_empty(shape: tuple[int, ...]) -> Floats:
    return aligned(math.prod(shape)).reshape(shape)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


def _data_model(manager: Any, kind: Any) -> Any:
    return _extending.models.PrimitiveModel(manager, kind, _VECTOR)


_lanes = _LanesType()
_extending.register_model(_LanesType)(_data_model)


def _access(step: int) -> tuple[Callable[..., Any], ...]:
    """Define reading, writing and adding at a position that counts `step` floats."""

    def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = array_address(context, builder, signature.args[0], arguments[0])
        offset = builder.mul(arguments[1], arguments[1].type(step))
        return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())

    def emit_read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, arguments), align=8)

    def emit_write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], address(context, builder, signature, arguments), align=8)
        return no_result(context)

    def emit_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        added = builder.fadd(emit_read(context, builder, signature, arguments), arguments[2])
        return emit_write(context, builder, signature, (*arguments[:2], added))

    return (
        _intrinsic(lambda _, array, at: (_lanes(array, types.intp), emit_read)),
        _intrinsic(lambda _, array, at, value: (types.void(array, types.intp, _lanes), emit_write)),
        _intrinsic(lambda _, array, at, value: (types.void(array, types.intp, _lanes), emit_add)),
    )


load, store, _ = _access(1)
get, put, add = _access(LANES)
"""For work arrays, at a position that counts vectors."""


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float64), emit


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        reduce = llvm_function(builder, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(reduce, [ir.DoubleType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float64(_lanes), emit


@_intrinsic
def any_above(_: Any, value: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_lanes, _lanes), emit


@_intrinsic
def exp(_: Any, value: Any) -> Any:
    """Accurate to 1e-13, with the argument held within +-700. Numba's own does not vectorise."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def constant(number: float) -> Any:
            return _VECTOR([number] * LANES)

        x = arguments[0]
        for comparison, limit in ((">", constant(700.0)), ("<", constant(-700.0))):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        rint = llvm_function(builder, kind, f"llvm.rint.v{LANES}f64")
        twos = builder.call(rint, [builder.fmul(x, constant(1 / math.log(2)))])
        rest = builder.fsub(x, builder.fmul(twos, constant(math.log(2))))
        series = constant(1 / math.factorial(11))
        for power in range(10, -1, -1):
            series = builder.fadd(builder.fmul(series, rest), constant(1 / math.factorial(power)))
        narrow, wide = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 64))
        exponent = builder.add(builder.sext(builder.fptosi(twos, narrow), wide), wide([1023] * LANES))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, wide([52] * LANES)), _VECTOR))

    return _lanes(_lanes), emit


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    def typing(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    for symbol in operators:
        _extending.type_callable(symbol)(typing)
        _extending.lower_builtin(symbol, _LanesType, _LanesType)(emit)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
