"""The CF conventions for what a format has no type of its own for."""

import dataclasses
import math
import posixpath
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sidecode.formats.lazy import Lazy, contents, labels_of, whole
from sidecode_core import dtypes
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import CF_FILL_ATTRIBUTES, Attributes, to_numbers

RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")

_UNITS = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds", "ms": "milliseconds"}
_UNITS |= {"us": "microseconds", "ns": "nanoseconds"}
_KINDS = {"true": "u", "false": "i"}  # By `_Unsigned`.


def counted(dataset: Dataset) -> Dataset:
    """With moments and spans as counts. Times share a unit with their bounds, as readers assume."""
    labels = labels_of(dataset)
    timed = {v.name: whole(array) for v, array in contents(dataset) if array.dtype.kind in "Mm"}
    units = {name: _unit(values) for name, values in timed.items()}
    for variable in labels.variables:
        said = variable.attrs.get("bounds", variable.attrs.get("climatology"))
        pair = variable.name, posixpath.join(posixpath.dirname(variable.name), str(said))
        if all(name in units for name in pair):
            units |= dict.fromkeys(pair, max(map(units.__getitem__, pair), key=[*_UNITS].index))
    variables = [
        _counted(v, timed[v.name], units[v.name]) if v.name in timed else v
        for v in labels.variables
    ]
    return Dataset(dataset.arrays, dataclasses.replace(labels, variables=variables))


def _unit(values: NDArray[Any]) -> str:
    """The coarsest that loses nothing: few readers know nanoseconds."""
    tries = ((unit, values.astype(f"{values.dtype.kind}8[{unit}]")) for unit in _UNITS)
    return next(unit for unit, it in tries if np.array_equal(it, values, equal_nan=True))


def _counted(variable: Variable, values: NDArray[Any], unit: str) -> Variable:
    attrs: Attributes = {"units": _UNITS[unit], "dtype": values.dtype.name}
    if values.dtype.kind == "M":
        attrs = {"units": f"{_UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}
    if np.isnat(values).any():
        attrs["_FillValue"] = np.iinfo(np.int64).min
    counts = values.astype(f"{values.dtype.kind}8[{unit}]").astype(np.int64)
    return dataclasses.replace(variable, values=counts, attrs=variable.attrs | attrs)


def describe_enum(variable: Variable, members: Mapping[str, int], dtype: DTypeLike) -> Variable:
    """Return `variable` with its enumerated type, and the flag attributes that keep it exact."""
    codes = {name: int(code) for name, code in members.items()}
    flags = {
        "flag_values": np.array(list(codes.values()), dtype),
        "flag_meanings": " ".join(name.replace(" ", "_") for name in codes),
    }
    variable = dataclasses.replace(variable, form=variable.form | {"enum": codes})
    return derive_attributes(variable, flags)


def derive_attributes(variable: Variable, attrs: Attributes) -> Variable:
    """Add those of `attrs` that `variable` lacks. The source format's writer omits them again."""
    if not (keys := [key for key in attrs if key not in variable.attrs]):
        return variable
    form = variable.form | {"derived": [*variable.form.get("derived", ()), *keys]}
    return dataclasses.replace(variable, attrs=attrs | variable.attrs, form=form)


def cast_fill(value: Any, dtype: np.dtype[Any]) -> Any:
    """Return the scalar of `dtype` that the attribute `value` stands for, or None if none does."""
    if len(numbers := to_numbers(value)) != 1 or not dtypes.is_real(dtype):
        return None
    (number,) = numbers
    if dtypes.is_float(dtype):
        with np.errstate(over="ignore"):
            fill = dtype.type(number)
        return fill if math.isinf(fill) == math.isinf(number) else None
    is_in_range = np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    return dtype.type(number) if is_in_range and number == int(number) else None


def decode_text(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Apply NetCDF's `_Encoding` attribute to byte strings, and remove it."""
    attrs = dict(variable.attrs)
    if (encoding := attrs.pop("_Encoding", None)) and array.dtype.kind == "S":
        array = np.asarray(np.char.decode(whole(array), encoding), object)
    return dataclasses.replace(variable, attrs=attrs), array


def text(stored: bytes) -> str | bytes:
    """Text in an unknown encoding stays as it is."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return bytes(stored)


def as_meant(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Apply the conventions that depend on the dtype.

    The valid range of packed floats is in stored units. NetCDF 3 has only signed integers, and
    `_Unsigned` says that they stand for the others.
    """
    if (
        dtypes.is_float(array.dtype)
        and variable.is_packed
        and variable.attrs.keys() & RANGE_ATTRIBUTES
    ):
        limits = {key: variable.attrs[key] for key in variable.attrs.keys() & RANGE_ATTRIBUTES}
        _, *stored_limits = Variable("", (), attrs=limits).marks
        variable = dataclasses.replace(
            variable, form={"valid_range": stored_limits} | variable.form
        )
    kind = _KINDS.get(str(variable.attrs.get("_Unsigned")).lower())
    if kind is None or array.dtype.kind not in "iu" or array.dtype.kind == kind:
        return variable, array
    variable = dataclasses.replace(variable, form=variable.form | {"stored_as": array.dtype.name})
    return retyped(variable, array, f"{kind}{array.dtype.itemsize}")


def retyped(variable: Variable, array: Array, dtype: DTypeLike) -> tuple[Variable, Array]:
    """The same bits as other integers, and so too its fills and its valid range."""

    source_dtype = array.dtype
    target_dtype = dtypes.with_byte_order(np.dtype(dtype), dtypes.is_big_endian(source_dtype))

    def cast(key: str, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.astype(dtype) if value.dtype.name == source_dtype.name else value
        if key not in (*CF_FILL_ATTRIBUTES, *RANGE_ATTRIBUTES):
            return value
        if isinstance(value, list):
            return [cast(key, item) for item in value]
        scalar = cast_fill(value, source_dtype) if isinstance(value, int) else None  # From JSON.
        return value if scalar is None else scalar.astype(dtype).item()

    attrs = {key: cast(key, value) for key, value in variable.attrs.items()}
    form = {key: cast(key, value) for key, value in variable.form.items()}
    bits = Lazy(array.shape, target_dtype, lambda box: np.asarray(array[box]).astype(dtype))
    return dataclasses.replace(variable, attrs=attrs, form=form), bits
