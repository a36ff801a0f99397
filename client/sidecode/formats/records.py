"""Arrays of a compound dtype, as a group with one variable for each field, and the inverse."""

import functools
import math
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.formats import cf
from sidecode.formats.choice import Found
from sidecode.formats.lazy import Lazy, whole
from sidecode_core.chunks import Box, shape_of
from sidecode_core.dataset import Array, Variable
from sidecode_core.dataset.variable import Attributes, is_fill_attribute

FieldPath = tuple[str, ...]  # The names that lead to a field of a nested compound dtype.
_Field = tuple[FieldPath, int, Array]  # The path, the rank of its subarray, and its values.

# Reading one field reads whole records, so a table up to this size is read once, for all fields.
_MAX_CACHED_BYTES = 1 << 28
_FIELD_FILL_KEYS = ("fill_value", "default_value")  # In `form`. Only the first marks missing data.


def split_records(
    found: Iterable[Found], group_attrs: dict[str, Attributes]
) -> tuple[list[Found], Attributes]:
    """Return the variables with each compound one split, and the layouts for `join_records`.

    The attributes of a compound variable are added to `group_attrs`. Its fill value is
    `form["record_fill"]`, of which each field gets its part.
    """
    variables, layouts = list[Found](), Attributes()
    for variable, array in found:
        if not array.dtype.names:
            variables.append(Found(variable, array))
            continue
        if math.prod(array.shape) * array.dtype.itemsize <= _MAX_CACHED_BYTES:
            array = whole(array)
        dims = tuple(
            dim or posixpath.join(variable.name, f"axis{axis}" if axis else "row")
            for axis, dim in enumerate(variable.dims)
        )
        fields = {}
        for path, dtype in _list_fields(array.dtype):
            name = posixpath.join(variable.name, "/".join(path))
            read_box = functools.partial(_read_field, array, path)
            field = _describe_field(variable, path, name, dims + ("",) * dtype.ndim)
            variables.append(Found(field, Lazy(array.shape + dtype.shape, dtype.base, read_box)))
            fields[name] = [path, dtype.ndim]
        packed_size = sum(dtype.itemsize for _, dtype in _list_fields(array.dtype))
        layouts[variable.name] = {"fields": fields, "aligned": array.dtype.itemsize > packed_size}
        group_attrs[variable.name] = variable.attrs
    return variables, layouts


def join_records(
    items: Iterable[tuple[Variable, Array]], layouts: Attributes, group_attrs: dict[str, Attributes]
) -> list[tuple[Variable, Array]]:
    """Return `items` with the fields of each compound variable joined, where the first one was."""
    by_name = {variable.name: (variable, array) for variable, array in items}
    records, field_names = {}, set[str]()
    for record_name, layout in layouts.items():
        names = [name for name in layout["fields"] if name in by_name]
        fields: list[Any] = [(*layout["fields"][name], by_name[name][1]) for name in names]
        shapes = {array.shape[: len(array.shape) - rank] for _, rank, array in fields}
        if len(shapes) != 1:  # No field was sent, or the fields no longer line up.
            continue
        shape, first = shapes.pop(), by_name[names[0]][0]
        attrs = group_attrs.get(record_name, {})
        dtype = _create_dtype(fields, layout["aligned"])
        form = {key: first.form[key] for key in first.form if key not in _FIELD_FILL_KEYS}
        form |= _join_fills([(layout["fields"][n][0], by_name[n][0]) for n in names], dtype)
        records[first.name] = (
            Variable(record_name, first.dims[: len(shape)], attrs=attrs, form=form),
            Lazy(shape, dtype, functools.partial(_read_records, fields, dtype)),
        )
        field_names.update(names)
    return [
        records.get(name, item)
        for name, item in by_name.items()
        if name in records or name not in field_names
    ]


def _describe_field(
    record: Variable, path: FieldPath, name: str, dims: tuple[str, ...]
) -> Variable:
    """Return a field's variable, with the missing values that `record` declares."""
    form = dict(record.form)
    if (record_fill := form.pop("record_fill", None)) is not None:
        fill = _select_field(np.asarray(record_fill), path)
        if fill.dtype.kind in "iuf" and np.unique(fill).size == 1 and fill.any():
            form["fill_value"] = fill.flat[0]
        elif any(fill.tobytes()):  # Zeros are only the default.
            form["default_value"] = fill[()]
    attrs = {
        key: _select_field(np.asarray(value), path)[()]
        if isinstance(value, np.void | np.ndarray) and value.dtype.names
        else value
        for key, value in record.attrs.items()
        if is_fill_attribute(key) or key in cf.RANGE_ATTRIBUTES
    }
    return cf.derive_attributes(Variable(name, dims, form=form), attrs)


def _join_fills(fields: Sequence[tuple[FieldPath, Variable]], dtype: np.dtype[Any]) -> Attributes:
    """Return the `form` entry with the fill value of the record, or {} if no field has one."""
    record_fill, has_fill = np.zeros((), dtype), False
    for path, variable in fields:
        for key in variable.form.keys() & _FIELD_FILL_KEYS:
            _select_field(record_fill, path)[...], has_fill = variable.form[key], True
    return {"record_fill": record_fill[()]} if has_fill else {}


def _list_fields(dtype: np.dtype[Any]) -> Iterator[tuple[FieldPath, np.dtype[Any]]]:
    for name in dtype.names or ():
        if dtype[name].names:
            yield from (((name, *path), leaf) for path, leaf in _list_fields(dtype[name]))
        else:
            yield (name,), dtype[name]


def _select_field(records: NDArray[Any], path: FieldPath) -> NDArray[Any]:
    for name in path:
        records = records[name]
    return records


def _read_field(array: Array, path: FieldPath, box: Box) -> Any:
    rank = len(array.shape)
    records = np.asarray(array[box[:rank]], array.dtype)
    return _select_field(records, path)[(slice(None),) * rank + box[rank:]]


def _create_dtype(fields: Sequence[_Field], is_aligned: bool) -> np.dtype[Any]:
    members: dict[str, list[_Field]] = {}
    for path, rank, array in fields:
        members.setdefault(path[0], []).append((path[1:], rank, array))
    entries: list[Any] = []
    for name, children in members.items():
        path, rank, array = children[0]
        dtype = _create_dtype(children, is_aligned) if path else array.dtype
        entries.append((name, dtype, array.shape[-rank:]) if rank and not path else (name, dtype))
    return np.dtype(entries, align=is_aligned)


def _read_records(fields: Sequence[_Field], dtype: np.dtype[Any], box: Box) -> NDArray[Any]:
    records = np.zeros(shape_of(box), dtype)
    for path, _, array in fields:
        subarray_box = tuple(slice(0, length) for length in array.shape[len(box) :])
        _select_field(records, path)[...] = array[box + subarray_box]
    return records
