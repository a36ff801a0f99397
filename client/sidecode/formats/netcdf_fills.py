"""Which values netCDF4 masks beyond those that the attributes list, and how to avoid it."""

import dataclasses
import math
from typing import Any

import netCDF4
import numpy as np

from sidecode.formats import cf
from sidecode.formats.lazy import Lazy, iterate_slabs
from sidecode.formats.missing import contains_value
from sidecode_core.dataset import Array, Variable
from sidecode_core.dataset.variable import Attributes, to_numbers

_CANDIDATE_COUNT = 1 << 16


def describe_masking(attrs: Attributes, dtype: np.dtype[Any]) -> Attributes:
    """Return the `form` entries that make `Variable.find_missing` agree with netCDF4."""
    form = Attributes()
    default_fill = _get_default_fill(dtype)
    if default_fill is not None and not _get_exact_numbers(attrs.get("_FillValue"), dtype):
        form["fill_value"] = default_fill
    if dtype.kind in "iuf" and attrs.keys() & cf.RANGE_ATTRIBUTES:
        limits = _get_exact_numbers(attrs.get("valid_range"), dtype)
        if len(limits) != 2:
            limits = [*_get_exact_numbers(attrs.get("valid_min"), dtype), -math.inf][:1]
            limits += [*_get_exact_numbers(attrs.get("valid_max"), dtype), math.inf][:1]
        form["valid_range"] = limits
    return form


def avoid_default_fill(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Keep an integer that equals NetCDF's default fill, such as 65535, from being masked.

    The variable gets a `_FillValue` that does not occur or, if there is none, a wider dtype.
    """
    default_fill = _get_default_fill(array.dtype) if array.dtype.kind in "iu" else None
    if (
        default_fill is None
        or "_FillValue" in variable.attrs
        or variable.find_missing(np.array([default_fill]))[0]
        or not contains_value(array, default_fill)
    ):
        return variable, array
    offsets = np.arange(_CANDIDATE_COUNT).astype(array.dtype)
    candidates = np.iinfo(array.dtype).max - offsets
    for slab in iterate_slabs(array):
        candidates = candidates[~np.isin(candidates, slab)]
    if not candidates.size:
        return variable, Lazy(
            array.shape, np.dtype(f"i{2 * array.dtype.itemsize}"), array.__getitem__
        )
    attrs = variable.attrs | {"_FillValue": candidates[0]}
    return dataclasses.replace(variable, attrs=attrs), array


def _get_default_fill(dtype: np.dtype[Any]) -> Any:
    """Bytes have none: each of their values is likely to be data."""
    if dtype.kind not in "iuf" or dtype.itemsize == 1:
        return None
    return dtype.type(netCDF4.default_fillvals[dtype.str[1:]])


def _get_exact_numbers(value: Any, dtype: np.dtype[Any]) -> list[Any]:
    """netCDF4 ignores an attribute unless `dtype` represents each of its numbers exactly."""
    numbers = to_numbers(value)
    casts = [cf.cast_fill(number, dtype) for number in numbers]
    is_exact = all(
        cast is not None and (cast.item() == number or math.isnan(number))
        for cast, number in zip(casts, numbers, strict=True)
    )
    return casts if is_exact else []
