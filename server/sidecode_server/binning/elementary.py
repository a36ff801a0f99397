"""exp and log in float32, rough but open to vectorisation, which libm's are not."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from sidecode_core.jit import scalar

f32 = np.float32

_ONE, _LN2 = f32(1), f32(math.log(2))


def _reinterpret(source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    return intrinsic(lambda _, value: (target(source), emit))


_as_float = _reinterpret(types.int32, types.float32)
_as_integer = _reinterpret(types.float32, types.int32)


def _floor(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.call(
            builder.module.declare_intrinsic("llvm.floor", [values[0].type]), values
        )

    return types.float32(types.float32), emit


floor = intrinsic(_floor)  # CUDA has no `np.floor`, and `math.floor` gives an integer.


@scalar
def exp(x: f32) -> f32:
    """Good to 1e-4 on [-27, 27], and flat beyond."""
    power = min(max(x, f32(-27)), f32(27)) / _LN2
    whole = floor(power)
    part = power - whole
    fraction = _ONE + part * (f32(0.695117) + part * (f32(0.227645) + part * f32(0.077067)))
    return f32(fraction * _as_float(np.int32(np.int32(whole) + 127 << 23)))


@scalar
def log(x: f32) -> f32:
    """Good to 1e-5, for positive x."""
    exponent = np.int32(np.int32(_as_integer(x) - 0x3F3504F3) >> 23)
    near_one = _as_float(np.int32(_as_integer(x) - (exponent << 23)))
    z = (near_one - _ONE) / (near_one + _ONE)
    return f32(f32(exponent) * _LN2 + z * (f32(2) + z * z * (f32(2 / 3) + z * z * f32(0.4))))
