"""A Parquet file, or a directory of them, as one table."""

import contextlib
import functools
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sidecode.formats import arrow
from sidecode.formats.lazy import Lazy
from sidecode_core.errors import InputError

_DATE_PARTS = {"year", "month", "week", "day", "hour", "minute", "second"}
_DOCUMENT_SUFFIXES = {"", ".md", ".rst", ".txt", ".html", ".pdf", ".json", ".yaml", ".yml", ".crc"}


class _Part(NamedTuple):
    path: str
    metadata: Any
    partition_keys: dict[str, Any]


class ParquetSource:
    """Parts are concatenated in pyarrow's order. A column that a part lacks is null there."""

    def __init__(self, path: Path, prefers_microseconds: bool) -> None:
        """`prefers_microseconds` gives INT96 one unit for all batches, whatever their years."""
        self._prefers_microseconds = prefers_microseconds
        self._open_part = functools.lru_cache(1)(self._open_uncached)
        self._read_floats = functools.lru_cache(1)(self._read_floats_uncached)
        self._parts = _discover_parts(path)
        schemas = [self._open_part(index)[0].schema_arrow for index in range(len(self._parts))]
        self.schema = schemas[0]
        if len(schemas) > 1:
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
            column_names = set(self.schema.names)
            if any(set(schema.names) != column_names for schema in schemas):
                fields = [field.with_nullable(True) for field in self.schema]
                self.schema = pa.schema(fields, self.schema.metadata)
        self._row_groups = [
            (part_index, group_index)
            for part_index, part in enumerate(self._parts)
            for group_index in range(part.metadata.num_row_groups)
        ]
        sizes = [self._parts[p].metadata.row_group(g).num_rows for p, g in self._row_groups]
        self._row_offsets = np.cumsum([0, *sizes])
        self.row_count = int(self._row_offsets[-1])

    def read_columns(self, fields: list[Any]) -> dict[str, Any]:
        """Return the columns of `fields`, which must come from `schema`, by name."""
        chunks: dict[str, list[Any]] = {field.name: [] for field in fields}
        for part_index, part in enumerate(self._parts):
            columns = self._read_part(part_index, list(chunks))
            for field in fields:
                chunks[field.name].append(
                    columns[field.name]
                    if field.name in columns
                    else pa.chunked_array([pa.nulls(part.metadata.num_rows, field.type)])
                )
        int96_names = {name for i in range(len(self._parts)) for name in self._list_int96(i)}
        return {
            field.name: self._concatenate_int96(field.name, chunks[field.name])
            if field.name in int96_names
            else _concatenate(chunks[field.name], field.type)
            for field in fields
        }

    def read_partition_columns(self) -> dict[str, Any]:
        """Return the Hive partition keys that the files do not store, dictionary-encoded."""
        names = dict.fromkeys(name for part in self._parts for name in part.partition_keys)
        row_counts = [part.metadata.num_rows for part in self._parts]
        part_indices = np.repeat(np.arange(len(self._parts)), row_counts)
        return {
            name: _encode_partition_keys(name, self._parts).take(part_indices)
            for name in names
            if name not in self.schema.names
        }

    def open_floats(self, field: Any) -> Lazy:
        """Return a float column that is read one row group at a time."""
        dtype = np.dtype(field.type.to_pandas_dtype())

        def read_rows(rows: slice) -> Any:
            first = np.searchsorted(self._row_offsets, rows.start, "right") - 1
            stop = np.searchsorted(self._row_offsets[:-1], rows.stop)
            pieces = [
                self._read_floats(field, index)[max(rows.start - offset, 0) : rows.stop - offset]
                for index, offset in enumerate(self._row_offsets[first:stop].tolist(), int(first))
            ]
            return np.concatenate(pieces) if pieces else []

        return Lazy((self.row_count,), dtype, lambda box: read_rows(*box))

    def _open_uncached(self, part_index: int) -> tuple[Any, set[str]]:
        """Return the file and its column names."""
        part = self._parts[part_index]
        file = pq.ParquetFile(pa.OSFile(part.path))
        if not file.metadata.equals(part.metadata):
            raise InputError(f"{part.path} changed while it was being read")
        return file, set(file.schema_arrow.names)

    def _list_int96(self, part_index: int) -> list[str]:
        schema = self._parts[part_index].metadata.schema
        return [column.path for column in schema if column.physical_type == "INT96"]

    def _read_part(self, part_index: int, names: list[str]) -> dict[str, Any]:
        file, stored_names = self._open_part(part_index)
        table = file.read([name for name in names if name in stored_names])
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if int96_names := [name for name in self._list_int96(part_index) if name in columns]:
            path = pa.OSFile(self._parts[part_index].path)
            coarse = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read(int96_names)
            for name in int96_names:
                columns[name] = _select_int96_unit(name, columns[name], coarse[name])
        return columns

    def _concatenate_int96(self, name: str, chunks: list[Any]) -> Any:
        """Use nanoseconds, as pyarrow does, unless a year is outside 1678 to 2261."""
        for unit in ("us", "ns") if self._prefers_microseconds else ("ns", "us"):
            try:
                return _concatenate(chunks, pa.timestamp(unit, self.schema.field(name).type.tz))
            except pa.ArrowInvalid:
                continue
        raise _create_int96_error(name)

    def _read_floats_uncached(self, field: Any, index: int) -> NDArray[Any]:
        part_index, group_index = self._row_groups[index]
        file, stored_names = self._open_part(part_index)
        if field.name in stored_names:
            column = file.read_row_group(group_index, [field.name], use_threads=False)[field.name]
        else:
            column = pa.nulls(self._row_offsets[index + 1] - self._row_offsets[index])
        return arrow.encode_floats(column.cast(field.type))


def _discover_parts(path: Path) -> list[_Part]:
    """pyarrow skips names that begin with "." or "_", such as `_SUCCESS`."""
    if not path.is_dir():
        return [_Part(str(path), pq.read_metadata(pa.OSFile(str(path))), {})]
    parts, errors = [], {}
    for file in ds.dataset(path.absolute(), pa.schema([]), "parquet").files:
        directories = Path(file).relative_to(path.absolute()).parent.parts
        keys = (name.partition("=") for name in directories)
        pairs = ((unquote(key), unquote(value)) for key, equals, value in keys if equals)
        try:
            metadata = pq.read_metadata(pa.OSFile(file))
        except pa.ArrowInvalid as error:
            errors[Path(file)] = error
        else:
            parts.append(_Part(file, metadata, dict(pairs)))
    part_suffixes = {Path(part.path).suffix for part in parts}
    for file_path, cause in errors.items():
        if _may_hold_rows(file_path, part_suffixes):
            raise InputError(f"{file_path} is not a Parquet file: {cause}")
    if not parts:
        raise InputError("the directory has no Parquet files")
    return parts


def _may_hold_rows(path: Path, part_suffixes: set[str]) -> bool:
    """Whether `path` is a damaged part or a table in another format, and not a README."""
    with path.open("rb") as file:
        has_magic = file.read(4) == b"PAR1"
    return has_magic or path.suffix in part_suffixes or path.suffix not in _DOCUMENT_SUFFIXES


def _encode_partition_keys(name: str, parts: list[_Part]) -> Any:
    """Return one value for each part: int32 as pyarrow infers it, but a code like 007 is text."""
    texts = [part.partition_keys.get(name) for part in parts]
    texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
    values = pa.array(texts, pa.string())
    with contextlib.suppress(pa.ArrowInvalid):
        integers = values.cast(pa.int32())
        if name.lower() in _DATE_PARTS or integers.cast(pa.string()).equals(values):
            values = integers
    return pa.chunked_array([values.dictionary_encode()])


def _concatenate(columns: list[Any], arrow_type: Any) -> Any:
    chunks = [chunk for column in columns for chunk in column.cast(arrow_type).chunks]
    return pa.chunked_array(chunks, arrow_type)


def _select_int96_unit(name: str, nanoseconds: Any, microseconds: Any) -> Any:
    """pyarrow wraps an INT96 that overflows nanoseconds, and truncates it to microseconds."""
    fine, coarse = (
        column.cast(pa.int64()).fill_null(0).to_numpy() for column in (nanoseconds, microseconds)
    )
    if np.array_equal(fine // 1000, coarse):
        return nanoseconds
    if np.array_equal(fine, coarse * 1000):  # The product wraps in the same way.
        return microseconds
    raise _create_int96_error(name)


def _create_int96_error(name: str) -> InputError:
    return InputError(
        f"column {name!r} has both nanoseconds and a year outside 1678 to 2261,"
        " which no 64-bit timestamp holds: round it to microseconds"
    )
