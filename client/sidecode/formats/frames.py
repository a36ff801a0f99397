"""pandas' objects, and any dataset as a table."""

import dataclasses
import posixpath
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from sidecode import formats
from sidecode.formats import arrow, missing
from sidecode.formats.choice import Choice, Found
from sidecode.formats.layout import assemble_dataset
from sidecode.formats.lazy import contents, labels_of, whole
from sidecode.formats.series import from_series, to_series, with_form
from sidecode_core import dtypes
from sidecode_core.dataset import Array, Dataset, Labels, Variable
from sidecode_core.errors import InputError

Labelled = tuple[Hashable, Found]  # A column or an index level, with its pandas label.

UNNAMED_INDEX = "index"
_UNNAMED = "values"


def from_object(table: "pd.DataFrame | pd.Series[Any]", choice: Choice) -> Dataset:
    frame = _frame(table)
    attrs = {str(key): value for key, value in frame.attrs.items()}
    found = _pack_decimal_measurements(_encode_frame(frame), choice)
    return choice.dataset(found, {"": attrs}, table=True)


def name_columns(levels: Sequence[Labelled], columns: Sequence[Labelled]) -> list[Found]:
    """Name the variables after their pandas labels: index levels first, each with a unique name."""
    found, used_names = [], {str(label) for label, _ in columns}
    for label, level in levels:
        name = UNNAMED_INDEX if label is None else str(label)
        while name in used_names:
            name += "_"
        used_names.add(name)
        found.append(_rename(level, name, label, is_index=True))
    return found + [_rename(column, str(label), label) for label, column in columns]


def encode_index(index: "pd.Index[Any]") -> list[Labelled]:
    """Return the levels of `index`, or none if it only counts the rows."""
    if index.names == [None] and index.equals(pd.RangeIndex(len(index))):
        return []
    return [
        (label, from_series(str(label), index.get_level_values(level).to_series()))
        for level, label in enumerate(index.names)
    ]


def to_object(dataset: Dataset) -> pd.DataFrame:
    dataset = as_table(dataset)
    held = [(v, to_series(v, whole(array))) for v, array in contents(dataset)]
    frame = pd.DataFrame({_name(v): series for v, series in held if not v.coordinate})
    if levels := [pd.Index(series).rename(_name(v)) for v, series in held if v.coordinate]:
        frame = frame.set_index(list(levels))
    frame.attrs.update(labels_of(dataset).attrs.get("", {}))
    return frame


def like(original: "pd.DataFrame | pd.Series[Any]", dataset: Dataset) -> Any:
    held = {variable.name: (variable, array) for variable, array in contents(dataset)}
    source = _frame(original)
    source = source.loc[:, [str(label) in held for label in source.columns]]
    columns = {}
    for label, series in source.items():
        variable, array = held[str(label)]
        if variable.values is None:
            decoded = to_series(variable, whole(array))
            is_converted = series.dtype == object or isinstance(series.dtype, pd.SparseDtype)
            series = decoded.astype(series.dtype) if is_converted else decoded
        columns[str(label)] = series.reset_index(drop=True)
    frame = pd.DataFrame(columns).set_axis(source.index).set_axis(source.columns, axis="columns")
    frame.attrs.update(original.attrs)
    if isinstance(original, pd.DataFrame):
        return frame
    series = frame.iloc[:, 0]
    series.name = original.name
    return series


def as_table(dataset: Dataset) -> Dataset:
    """Fields get a row for each point, with its coordinates. Cell bounds are left out."""
    labels = dataset.labels
    if labels is None:
        return _plain_table(dataset)
    if labels.table:
        return dataset
    dataset = _replace_missing_times(missing.apply_fill_option(dataset, "table"))
    labels = _flatten_single_group(labels_of(dataset))
    # xarray ignores valid ranges and masks integers by converting them to floats, so numbers
    # pass through it undecoded, and get their attributes back afterwards.
    numbers = {v.name: v for v, array in contents(dataset) if _is_plain_number(v, array)}
    undecoded = [
        dataclasses.replace(v, attrs={}, form={}) if v.name in numbers else v
        for v in labels.variables
    ]
    fields = formats.module("fields").to_object(
        Dataset(dataset.arrays, dataclasses.replace(labels, variables=undecoded))
    )
    dims = {frozenset(variable.dims) for variable in labels.measured}
    if len(dims) > 1 or getattr(fields, "children", None):
        raise InputError("a table cannot hold groups, or variables on different dimensions")
    order = fields[labels.names[0]].dims
    fields = fields.drop_dims([dim for dim in fields.dims if dim not in order])
    columns = []
    for label, series in fields.to_dataframe(order).reset_index().items():
        variable, array = from_series(str(label), _convert_to_text(series))
        if source := numbers.get(variable.name):
            variable = dataclasses.replace(variable, attrs=source.attrs, form=source.form)
        columns.append((variable, array))
    return assemble_dataset(columns, labels.names, Labels([], table=True))


def _replace_missing_times(dataset: Dataset) -> Dataset:
    """Give each missing value of the variables that xarray decodes the `_FillValue`."""
    items = (
        item if _is_plain_number(*item) else missing.replace_missing(*item)
        for item in contents(dataset)
    )
    labels = labels_of(dataset)
    return assemble_dataset(items, labels.names, labels)


def _flatten_single_group(labels: Labels) -> Labels:
    """Move the variables to the root if all are in one group, as an HDF5 table's columns are."""
    if len({posixpath.dirname(variable.name) for variable in labels.variables}) > 1:
        return labels
    variables = [dataclasses.replace(v, name=posixpath.basename(v.name)) for v in labels.variables]
    return Labels(variables)


def _is_plain_number(variable: Variable, array: Array) -> bool:
    """Whether the values are numeric, and not xarray's encoding of times or booleans."""
    is_encoded = " since " in str(variable.attrs.get("units")) or "dtype" in variable.attrs
    return dtypes.is_real(array.dtype) and not is_encoded


def _convert_to_text(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert character arrays, and dates of a model calendar such as 30 February."""
    if hasattr(next(iter(series), None), "calendar"):
        return series.map(lambda timestamp: timestamp.isoformat())
    if pd.api.types.infer_dtype(series) == "bytes":
        return series.astype(object).str.decode("utf-8", "backslashreplace")
    return series


def _encode_frame(frame: pd.DataFrame) -> list[Found]:
    columns = [(label, from_series(str(label), series)) for label, series in frame.items()]
    return name_columns(encode_index(frame.index), columns)


def _pack_decimal_measurements(found: list[Found], choice: Choice) -> list[Found]:
    """`Decimal` objects have no fixed scale, so they stay text unless they must be measured."""
    has_numbers = any(dtypes.is_real(array.dtype) and not v.coordinate for v, array in found)
    packed = []
    for variable, array in found:
        is_measured = variable.name in choice.columns if choice.columns else not has_numbers
        if is_measured and variable.form.get("decimal") and not variable.coordinate:
            decimals = pa.array(arrow.decode_decimals(variable, whole(array)), from_pandas=True)
            encoded = arrow.encode_decimals(variable.name, decimals)
            packed.append(_rename(encoded, variable.name, _name(variable)))
        else:
            packed.append(Found(variable, array))
    return packed


def _plain_table(dataset: Dataset) -> Dataset:
    values = whole(dataset.arrays[0])
    if values.ndim > 2:
        raise InputError(f"a table cannot hold a plain array of {values.ndim} dimensions")
    columns = list(values.T) if values.ndim == 2 else [values.ravel()]
    names = [f"column_{at + 1}" for at in range(len(columns))] if values.ndim == 2 else [_UNNAMED]
    return Dataset(columns, Labels([Variable(name, ("row",)) for name in names], table=True))


def _frame(table: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return table.to_frame(_UNNAMED if table.name is None else table.name)


def _rename(found: Found, name: str, label: Hashable, is_index: bool = False) -> Found:
    variable = dataclasses.replace(found.variable, name=name, coordinate=is_index)
    found = found._replace(variable=variable)
    is_serializable = label is None or isinstance(label, str | int | float | tuple)
    return with_form(found, name=label) if label != name and is_serializable else found


def _name(variable: Variable) -> Any:
    return variable.form.get("name", variable.name)
