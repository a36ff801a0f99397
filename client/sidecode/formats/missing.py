"""Declaring missing values so that the readers of an output format recognize them."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.formats import cf, origin
from sidecode.formats.lazy import Lazy, contents, iterate_slabs, whole
from sidecode_core import dtypes
from sidecode_core.chunks import Box
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import CF_FILL_ATTRIBUTES, to_numbers
from sidecode_core.marks import Marks


def apply_fill_option(dataset: Dataset, format_name: str) -> Dataset:
    """Declare the sender's `fill` option in attributes, unless `format_name` is the source's."""
    if dataset.labels is None or origin.get_file_form(dataset, format_name):
        return dataset
    variables = [
        declare_fills(variable, array, [variable.form["fill_option"]])
        if "fill_option" in variable.form
        else variable
        for variable, array in contents(dataset)
    ]
    return Dataset(dataset.arrays, dataclasses.replace(dataset.labels, variables=variables))


def declare_fills(variable: Variable, array: Array, fills: Iterable[Any]) -> Variable:
    """Return `variable` with those of `fills` that `array` contains in its CF attributes."""
    if not dtypes.is_real(array.dtype):
        return variable
    attrs = dict(variable.attrs)
    if "_FillValue" in attrs and cf.cast_fill(attrs["_FillValue"], array.dtype) is None:
        del attrs["_FillValue"]  # Such as NaN for integers: no element can equal it.
    for fill in (cf.cast_fill(number, array.dtype) for number in fills):
        declared = [number for key in CF_FILL_ATTRIBUTES for number in to_numbers(attrs.get(key))]
        if fill is None or fill.item() in declared or not contains_value(array, fill):
            continue
        if "_FillValue" in attrs:
            others = (cf.cast_fill(n, array.dtype) for n in to_numbers(attrs.get("missing_value")))
            attrs["missing_value"] = np.array([*(n for n in others if n is not None), fill])
        else:
            attrs["_FillValue"] = fill
    return dataclasses.replace(variable, attrs=attrs)


def replace_missing(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Replace every missing value with `_FillValue`, for a reader that ignores valid ranges.

    Without that attribute, floats get NaN, and integers their first missing value.
    """
    if array.dtype.kind not in "iuf":
        return variable, array
    missing_by_slab = (slab[variable.find_missing(slab)] for slab in iterate_slabs(array))
    first_missing = next((values[0] for values in missing_by_slab if values.size), None)
    if first_missing is None:
        return variable, array
    fill = cf.cast_fill(variable.attrs.get("_FillValue"), array.dtype)
    if fill is None:
        fill = array.dtype.type(np.nan if array.dtype.kind == "f" else first_missing)

    def read_box(box: Box) -> NDArray[Any]:
        values = np.asarray(array[box])
        return np.where(variable.find_missing(values), fill, values)

    declared = dataclasses.replace(variable, attrs=variable.attrs | {"_FillValue": fill})
    return declared, Lazy(array.shape, array.dtype, read_box)


def encode_null_text(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Replace None with a `_FillValue`: the empty string or, if that occurs, one that does not."""
    if array.dtype.kind != "O" or None not in (strings := set(whole(array).flat)):
        return variable, array
    if not isinstance(fill := variable.attrs.get("_FillValue"), str):
        candidates = itertools.chain(("", "NA"), (f"NA{index}" for index in itertools.count(1)))
        fill = next(candidate for candidate in candidates if candidate not in strings)
    values = np.array([fill if text is None else text for text in whole(array).flat], object)
    variable = dataclasses.replace(variable, attrs=variable.attrs | {"_FillValue": fill})
    return variable, values.reshape(array.shape)


def contains_value(array: Array, value: np.generic) -> bool:
    marks = Marks((value.item(),))
    return any(marks.among(slab) is not None for slab in iterate_slabs(array))
