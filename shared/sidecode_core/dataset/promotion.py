"""Type promotion for the batches of one variable, without changing any value."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.dataset.variable import Variable
from sidecode_core.errors import InputError

# The `_FillValue` of a table's nullable integer or boolean column, by the dtype that stores it.
NULL_FILLS: dict[str, Any] = {
    "int64": np.int64(-(2**63)),
    "uint64": np.uint64(2**63),
    "int8": np.int8(-1),
}
NULLABLE_DTYPES = {"int64": "Int64", "uint64": "UInt64", "int8": "boolean"}  # In pandas.
UNTYPED_KEY = "untyped"  # In `Variable.form`: a feed's column has had only missing values so far.
MAX_PADDED_BYTES = 1 << 26  # Fixed-width strings that would take more are joined as objects.

_MAX_EXACT_FLOAT64_INTEGER = 2**53
_TIME_UNITS = ("ns", "us", "ms", "s")
_INTEGER_DTYPE = re.compile(r"u?int\d+.*", re.IGNORECASE)


def get_null_fill(dtype: np.dtype[Any]) -> Any:
    """Return the entry of `NULL_FILLS` for a column of the integer or boolean `dtype`."""
    if dtype.kind == "b":
        return NULL_FILLS["int8"]
    return NULL_FILLS["uint64" if dtype.name == "uint64" else "int64"]


def is_nullable(variable: Variable) -> bool:
    """Whether it is a table's column that marks its missing values by one of `NULL_FILLS`."""
    fill = variable.attrs.get("_FillValue")
    is_column = variable.dims == ("row",) and "dtype" in variable.form
    return is_column and isinstance(fill, np.integer) and fill == NULL_FILLS.get(fill.dtype.name)


def is_boolean(variable: Variable) -> bool:
    has_bool_dtype = variable.values is not None and variable.values.dtype.kind == "b"
    return has_bool_dtype or (is_nullable(variable) and variable.attrs["_FillValue"].itemsize == 1)


def adapt_to_dtype(variable: Variable, dtype: np.dtype[Any]) -> Variable:
    """Remove the metadata of a nullable integer column once its values have a float `dtype`."""
    if not dtypes.is_float(dtype) or not is_nullable(variable):
        return variable
    attrs, form = dict(variable.attrs), dict(variable.form)
    del attrs["_FillValue"]
    if _INTEGER_DTYPE.fullmatch(str(form["dtype"])):
        del form["dtype"]
    return dataclasses.replace(variable, attrs=attrs, form=form)


def cast_numbers(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast `values` to `dtype`, converting between a 64-bit integer's null fill and NaN."""
    with np.errstate(invalid="ignore"):
        result = values.astype(dtype, copy=False)
    if values.dtype.name in ("int64", "uint64") and dtypes.is_float(dtype):
        result[values == NULL_FILLS[values.dtype.name]] = np.nan
    elif dtypes.is_float(values.dtype) and dtype.name in ("int64", "uint64"):
        result[np.isnan(values)] = NULL_FILLS[dtype.name]
    return result


def select_present(variable: Variable, values: NDArray[Any]) -> NDArray[Any]:
    return values[values != variable.attrs["_FillValue"]] if is_nullable(variable) else values


def check_exact_cast(variable: Variable, values: NDArray[Any], dtype: np.dtype[Any]) -> None:
    """Raise InputError if `dtype`, a promotion of that of `values`, could round an integer."""
    if values.dtype.kind in "iu" and dtypes.is_float(dtype):
        present = select_present(variable, values)
        extreme = max(int(present.min(initial=0)), int(present.max(initial=0)), key=abs)
        if abs(extreme) > _MAX_EXACT_FLOAT64_INTEGER:
            raise InputError(
                f"cannot append {variable.name!r}: its batches need {dtype}, which cannot hold"
                f" integers as large as {extreme}"
            )


def concatenate_values(parts: Sequence[Variable], axis: int, validate: bool) -> NDArray[Any]:
    """Join the values in a dtype that holds them all.

    With `validate`, raise InputError if there is none. Without, such timestamps become ISO text.
    """
    arrays = [np.asarray(part.values) for part in parts]
    kinds = {array.dtype.kind for array in arrays}
    if all(dtypes.is_real(array.dtype) for array in arrays):
        dtype = np.result_type(*{array.dtype for array in arrays})
        for part, array in zip(parts, arrays, strict=True) if validate else ():
            check_exact_cast(part, array, dtype)
        arrays = [cast_numbers(array, dtype) for array in arrays]
    elif kinds <= set("Mm"):
        arrays = _convert_times(parts[0].name, arrays, validate)
    elif kinds <= set("OSU"):
        width = max(array.itemsize for array in arrays)
        if len(kinds) > 1 or width * sum(array.size for array in arrays) > MAX_PADDED_BYTES:
            arrays = [array.astype(object, copy=False) for array in arrays]
    return np.concatenate(arrays, axis)


def _convert_times(name: str, arrays: list[NDArray[Any]], validate: bool) -> list[NDArray[Any]]:
    dtype = np.result_type(*{array.dtype for array in arrays})
    fallbacks = [] if validate else [np.dtype(f"{dtype.kind}8[{unit}]") for unit in _TIME_UNITS]
    for candidate in (dtype, *fallbacks):
        with contextlib.suppress(OverflowError):  # Earlier NumPy versions wrap around instead.
            converted = [array.astype(candidate, copy=False) for array in arrays]
            if all(
                new is old or np.array_equal(new.astype(old.dtype), old, equal_nan=True)
                for new, old in zip(converted, arrays, strict=True)
            ):
                return converted
    if validate:
        raise InputError(f"cannot append {name!r}: no one unit holds its times")
    return [np.where(np.isnat(array), np.array(None), array.astype(str)) for array in arrays]
