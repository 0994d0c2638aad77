"""Eight floats as one value inside kernels.

Loops over a few dozen nodes are too short for LLVM to vectorise well by itself. It lowers these vectors to
whatever the processor has. Offsets count floats from the start of a C-ordered array and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from simstudy.arrays import Floats

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_extending: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _extending.intrinsic


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Return an array in which no vector straddles two cache lines."""
    memory = np.zeros(rows * columns + LANES)
    skip = -memory.ctypes.data % (8 * LANES) // 8
    return memory[skip : skip + rows * columns].reshape(rows, columns)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


def _data_model(manager: Any, kind: Any) -> Any:
    return _extending.models.PrimitiveModel(manager, kind, _VECTOR)


_lanes = _LanesType()
_extending.register_model(_LanesType)(_data_model)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit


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
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(reduce, [ir.DoubleType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float64(_lanes), emit


@_intrinsic
def any_above(_: Any, value: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_lanes, _lanes), emit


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
