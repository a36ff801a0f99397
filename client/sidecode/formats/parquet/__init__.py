"""Parquet files and directories. Float columns are read one row group at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sidecode.formats import arrow, frames
from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import contents, labels_of
from sidecode.formats.parquet.source import ParquetSource
from sidecode.formats.series import from_series, to_arrow, with_form
from sidecode_core.dataset import Dataset, Variable
from sidecode_core.errors import InputError

_METADATA_GROUP = "parquet"  # The attribute group that holds the file's key-value metadata.
_PANDAS_KEYS = (b"pandas", b"PANDAS_ATTRS")


def read(path: Path, choice: Choice) -> Dataset:
    source = ParquetSource(path, prefers_microseconds=choice.growing)
    schema = source.schema
    if len(set(schema.names)) < len(schema):
        raise InputError(f"two columns are named {max(schema.names, key=schema.names.count)!r}")
    template = _create_empty_frame(schema)
    index_specs = (schema.pandas_metadata or {}).get("index_columns", [])
    index_names = [spec for spec in index_specs if spec in schema.names]
    data_fields = [field for field in schema if field.name not in index_names]
    data = list(zip(template.columns, template.dtypes, data_fields, strict=True))
    lazy_names = {
        field.name
        for _, dtype, field in data
        if dtype.kind == "f" and pa.types.is_floating(field.type)
    }
    stored = source.read_columns([field for field in schema if field.name not in lazy_names])

    columns: list[frames.Labelled] = []
    for label, dtype, field in data:
        if field.name in lazy_names:
            variable = _encode_field(field, pa.chunked_array([], field.type), dtype).variable
            columns.append((label, Found(variable, source.open_floats(field))))
        else:
            columns.append((label, _encode_field(field, stored[field.name], dtype)))
    for name, keys in source.read_partition_columns().items():
        columns.append((name, _encode_field(pa.field(name, keys.type), keys, None)))

    levels: list[frames.Labelled] = []
    for level, name in enumerate(index_names):
        index = template.index.get_level_values(level)
        levels.append((index.name, _encode_field(schema.field(name), stored[name], index.dtype)))
    if not levels:
        levels = frames.encode_index(_get_range_index(index_specs, source.row_count))
    elif template.index.names == [None] and _counts_rows(levels[0][1]):
        levels = []

    metadata = {k.decode(): v for k, v in (schema.metadata or {}).items() if k not in _PANDAS_KEYS}
    attrs = {"": {str(key): value for key, value in template.attrs.items()}}
    if metadata and not choice.columns:  # Spark's, for one, describes every column.
        attrs[_METADATA_GROUP] = metadata
    return choice.dataset(frames.name_columns(levels, columns), attrs, table=True)


def write(dataset: Dataset, path: Path) -> None:
    metadata = labels_of(dataset).attrs.get(_METADATA_GROUP, {})
    dataset = frames.as_table(dataset)
    frame = frames.to_object(dataset)
    variables = [variable for variable, _ in contents(dataset)]
    index_variables = [variable for variable in variables if variable.coordinate]
    table = pa.Table.from_pandas(frame, preserve_index=bool(index_variables) or None, nthreads=1)
    # pyarrow puts the index levels after the columns.
    variables = [variable for variable in variables if not variable.coordinate] + index_variables
    series = [values for _, values in frame.items()]
    series += [frame.index.get_level_values(i).to_series() for i in range(len(index_variables))]
    columns = [to_arrow(*pair) for pair in zip(variables, series, strict=True)]
    fields = list(map(_create_field, table.column_names, variables, columns))
    schema = pa.schema(fields, table.schema.metadata | metadata)
    with pa.OSFile(str(path), "w") as file:
        pq.write_table(pa.Table.from_arrays(columns, schema=schema), file)


def _create_empty_frame(schema: Any) -> pd.DataFrame:
    """Return a frame with the labels and dtypes that pandas' metadata prescribes."""
    # pandas cannot parse the names of some of its own dtypes, such as "list<item: int8>[pyarrow]".
    specs = (schema.pandas_metadata or {}).get("columns", [])
    names = {spec.get("field_name") for spec in specs if spec["numpy_type"].endswith("[pyarrow]")}
    types = {field.type for field in schema if field.name in names}
    dtypes = {key: pd.ArrowDtype(key) for key in types if arrow.get_alias(key) is None}
    frame: pd.DataFrame = pa.Table.from_batches([], schema).to_pandas(types_mapper=dtypes.get)
    return frame


def _encode_field(field: Any, column: Any, dtype: Any) -> Found:
    """`dtype` is the one that pandas would give the column."""
    # A time zone comes from the column, whose unit may not be that of pandas' metadata.
    if hasattr(dtype, "__from_arrow__") and not isinstance(dtype, pd.DatetimeTZDtype):
        found = from_series(field.name, pd.Series(dtype.__from_arrow__(column)))
    else:
        found = arrow.encode_column(field.name, column) or from_series(
            field.name, column.to_pandas()
        )
        if pa.types.is_boolean(column.type) and column.null_count:
            found = with_form(found, objects=True)  # As pandas reads it.
    field = field.with_type(column.type)
    if _is_default_field(field):
        return found
    return with_form(found, arrow_type=arrow.serialize_field(field))


def _is_default_field(field: Any) -> bool:
    """Whether the values' numpy dtype implies all of `field`, so that it need not be sent."""
    arrow_type = field.type
    is_implied = (
        pa.types.is_floating(arrow_type)
        or arrow_type == pa.int64()  # Narrower integers are widened when they have nulls.
        or (pa.types.is_timestamp(arrow_type) and arrow_type.tz is None)
    )
    return bool(is_implied and field.nullable and not field.metadata)


def _create_field(name: str, variable: Variable, column: Any) -> Any:
    if "arrow_type" not in variable.form:
        return pa.field(name, column.type)
    field = arrow.deserialize_field(name, variable.form["arrow_type"]).with_type(column.type)
    return field.with_nullable(True) if column.null_count else field


def _get_range_index(index_specs: list[Any], row_count: int) -> "pd.Index[Any]":
    """pandas stores a RangeIndex as metadata, and ignores it if its length is not the table's."""
    for spec in index_specs:
        if isinstance(spec, dict):
            index = pd.RangeIndex(spec["start"], spec["stop"], spec["step"], name=spec["name"])
            if len(index) == row_count:
                return index
    return pd.RangeIndex(row_count)


def _counts_rows(level: Found) -> bool:
    values = np.asarray(level.array)
    return values.dtype.kind in "iu" and np.array_equal(values, np.arange(len(values)))
