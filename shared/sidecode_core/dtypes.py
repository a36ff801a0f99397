"""What `numpy.dtype.kind` and `numpy.dtype.name` leave out: bfloat16 and byte order."""

from typing import Any

import ml_dtypes
import numpy as np

BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)  # This import also registers its name.


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type is BFLOAT16.type


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_real(dtype: np.dtype[Any]) -> bool:
    """Return whether `dtype` is an integer or a floating-point type."""
    return dtype.kind in "iu" or is_float(dtype)


def is_big_endian(dtype: np.dtype[Any]) -> bool:
    return dtype.byteorder == ">"


def with_byte_order(dtype: np.dtype[Any], big_endian: bool) -> np.dtype[Any]:
    """Return `dtype` in big-endian or else native byte order. bfloat16 is always native."""
    return BFLOAT16 if is_bfloat16(dtype) else dtype.newbyteorder(">" if big_endian else "=")


def format_dtype(dtype: np.dtype[Any]) -> str:
    """Return the string from which `numpy.dtype` restores a numeric dtype: "float32" or ">f4"."""
    return dtype.str if is_big_endian(dtype) else dtype.name
