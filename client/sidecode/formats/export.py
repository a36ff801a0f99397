"""Variables as the formats with attributes store them: NetCDF, HDF5, Zarr and xarray."""

import dataclasses
import math
import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from sidecode.formats import cf, missing, origin
from sidecode.formats.lazy import check_paths, contents, labels_of, pad_byte_strings
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import to_numbers


def prepare_variables(dataset: Dataset, format_name: str) -> Iterator[tuple[Variable, Array]]:
    """Yield each variable with the attributes and the dtype to write.

    The source's own format gets the source's attributes. Another format also gets attributes for
    what the source's library implied, such as a default fill value.
    """
    check_paths(dataset)
    dataset = missing.apply_fill_option(dataset, format_name)
    is_same_format = bool(origin.get_file_form(dataset, format_name))
    if not (is_same_format and format_name == "zarr"):  # Only Zarr has dtypes for times.
        dataset = cf.counted(dataset)
    if not is_same_format and format_name != "hdf5":
        dataset = _list_auxiliary_coordinates(dataset)
    # Zarr's readers ignore valid ranges. So does xarray, whose objects have no source format.
    needs_fill_outside_range = format_name == "zarr" and bool(origin.get_file_form(dataset))
    for variable, array in contents(dataset):
        variable, array = missing.encode_null_text(variable, pad_byte_strings(variable, array))
        if is_same_format:
            variable = drop_attributes(variable, *variable.form.get("derived", ()))
        else:
            variable = missing.declare_fills(variable, array, variable.fills)
            if needs_fill_outside_range and variable.attrs.keys() & cf.RANGE_ATTRIBUTES:
                variable, array = missing.replace_missing(variable, array)
            variable = _declare_range(variable, array.dtype)
        if "stored_as" in variable.form:
            variable, array = cf.retyped(variable, array, variable.form["stored_as"])
        yield variable, array


def drop_attributes(variable: Variable, *keys: str) -> Variable:
    attrs = {key: value for key, value in variable.attrs.items() if key not in keys}
    return dataclasses.replace(variable, attrs=attrs)


def get_dimension_names(variable: Variable, shape: tuple[int, ...]) -> list[str]:
    """Return the path of each dimension, with a generated name for an unnamed one."""
    lengths = enumerate(zip(variable.dims, shape, strict=True))
    return [dim or f"axis{axis}_{length}" for axis, (dim, length) in lengths]


def _declare_range(variable: Variable, dtype: np.dtype[Any]) -> Variable:
    """Give a packed variable's valid range the units and the dtype of its stored values.

    Readers disagree on the units of floating-point limits, and xarray unpacks only the values.
    """
    limits = to_numbers(variable.form.get("valid_range"))
    needs_conversion = variable.is_packed or variable.form.get("unpacked")
    if not needs_conversion or not any(map(math.isfinite, limits)):
        return variable
    attrs = {
        key: dtype.type(limit)
        for key, limit in zip(("valid_min", "valid_max"), limits, strict=True)
        if math.isfinite(limit)
    }
    if "valid_range" in variable.attrs and len(attrs) == 2:
        attrs = {"valid_range": np.array(limits, dtype)}
    variable = drop_attributes(variable, *cf.RANGE_ATTRIBUTES)
    return dataclasses.replace(variable, attrs=variable.attrs | attrs)


def _list_auxiliary_coordinates(dataset: Dataset) -> Dataset:
    labels = labels_of(dataset)
    auxiliary = [v for v in labels.variables if v.coordinate and not {v.name, ""} & {*v.dims}]
    variables = []
    for variable in labels.variables:
        names = [posixpath.basename(v.name) for v in auxiliary if {*v.dims} <= {*variable.dims}]
        if names and not variable.coordinate:
            attrs = {"coordinates": " ".join(names)} | variable.attrs
            variable = dataclasses.replace(variable, attrs=attrs)
        variables.append(variable)
    return Dataset(dataset.arrays, dataclasses.replace(labels, variables=variables))
