"""Sixteen floats as one value, so that a step written for a number also runs on a SIMD register.

A polar decoder spends its time in loops of 1 to 32 turns, which LLVM leaves scalar. These are
LLVM's portable vectors: it splits them to fit AVX2 or NEON. They exist only inside kernels, where
`+`, `-`, `*`, `abs`, `min`, `max` and `math.copysign` accept them, mixed with plain numbers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sidecode_core.kernel_cache import record_source

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands, fastmath=("reassoc", "nnan"))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach numba `function` on lanes; `emit` takes the builder and the operands as vectors."""

    def result(a: Any, b: Any = None) -> Any:
        return _lanes if _lanes in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    type_callable(function)(lambda _: result)
    binary = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
    for kinds in binary if arity == 2 else [(_LanesType,)]:
        lower_builtin(function, *kinds)(lower)


_define(operator.add, 2, lambda b, x, y: b.fadd(x, y, flags=("contract",)))
_define(operator.sub, 2, lambda b, x, y: b.fsub(x, y, flags=("contract",)))
_define(operator.mul, 2, lambda b, x, y: b.fmul(x, y, flags=("contract",)))
_define(min, 2, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_define(max, 2, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define(abs, 1, lambda b, x: _call(b, "fabs", _VECTOR, x))
_define(math.copysign, 2, lambda b, x, y: _call(b, "copysign", _VECTOR, x, y))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    record_source(definition)
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + LANES]` of a contiguous float32 array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _lanes), emit


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], signature.args[0])

    return _lanes(number), emit


@_intrinsic
def choose(_: Any, bits: Any, ones: Any, zeros: Any) -> Any:
    """Lane i comes from `ones` if bit i of `bits` is set, and otherwise from `zeros`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        options = (_broadcast(context, builder, values[i], signature.args[i]) for i in (1, 2))
        return builder.select(builder.bitcast(values[0], _FLAGS), *options)

    return _lanes(types.uint16, ones, zeros), emit


@_intrinsic
def negatives(_: Any, lanes: Any) -> Any:
    """An integer whose bit i is set if lane i is below zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("<", values[0], _VECTOR(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_lanes), emit


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, in any order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), *values)

    return types.float32(_lanes), emit


@_intrinsic
def least(_: Any, lanes: Any) -> Any:
    """The smallest lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.fmin", ir.FloatType(), *values)

    return types.float32(_lanes), emit
