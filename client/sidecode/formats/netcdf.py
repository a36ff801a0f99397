"""NetCDF as it is stored. xarray would alter some of it, and is slow to import."""

import dataclasses
import math
import posixpath
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from sidecode.formats import cf, export, netcdf_fills, origin, records
from sidecode.formats.blocks import buffered
from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import Lazy, blaming, labels_of, whole
from sidecode_core import dtypes, npy
from sidecode_core.chunks import Box, Shape
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import Attributes
from sidecode_core.errors import InputError

_LOCK = threading.RLock()  # The C library is not safe for threads, even on different files.
_RESERVED_ATTRIBUTES = ("CLASS", "NAME")  # For dimension scales. PyTables writes CLASS too.
_TEMPORARY_ATTRIBUTE = "sidecode_fill_value"


def read(path: Path, choice: Choice) -> Dataset:
    with _LOCK:
        file = _File(path)
        _check_length(file, path)
        axes = {
            dim for node in file.nodes for dim in _get_dims(node)[: -1 if _is_char(node) else None]
        }
        group_attrs = {_get_path(group): _read_attrs(group) for group in file.groups}
        variables = (_read_variable(file, node, axes) for node in file.nodes)
        found, layouts = records.split_records(variables, group_attrs)
        file_form = {"format": "netcdf", "records": layouts, "dims": _describe_dimensions(file)}
        dataset = origin.create_dataset(choice, found, group_attrs, file_form)
        chunk_shapes = {_get_path(n.group(), n.name): _get_chunk_shape(n) for n in file.nodes}
        return buffered(dataset, chunk_shapes)


def write(dataset: Dataset, path: Path) -> None:
    labels, file_form = labels_of(dataset), origin.get_file_form(dataset, "netcdf")
    # Data of unknown origin with named dimensions may be from NetCDF, where defaults are fills.
    may_have_default_fills = not labels.table and not origin.get_file_form(dataset)
    items = records.join_records(
        export.prepare_variables(dataset, "netcdf"), file_form.get("records", {}), labels.attrs
    )
    text_widths: dict[str, int] = {}
    for variable, array in items:
        if dim := variable.form.get("char_dim"):
            text_widths[dim] = max(text_widths.get(dim, 0), array.dtype.itemsize)
    items = [_convert_dtype(variable, array, text_widths) for variable, array in items]
    if not file_form:
        items = [
            (variable, array)
            if may_have_default_fills and all(variable.dims)
            else netcdf_fills.avoid_default_fill(variable, array)
            for variable, array in items
        ]
    with _LOCK, netCDF4.Dataset(path, "w") as file:
        variable_names = {variable.name for variable, _ in items}
        for group_path, attrs in labels.attrs.items():
            if group_path not in variable_names:
                _write_attrs(_require_group(file, group_path), attrs)
        dimensions = _create_dimensions(file, items, file_form.get("dims", {}))
        nodes = []  # Define all first: each switch to writing values flushes all definitions.
        for variable, array in items:
            with blaming(f"the variable {variable.name!r}"):
                dims = [dimensions[dim] for dim in _get_visible_dims(variable, array.shape)]
                nodes.append(_define_variable(file, variable, array, dims, bool(file_form)))
        for node, (variable, array) in zip(nodes, items, strict=True):
            with blaming(f"the variable {variable.name!r}"):
                _write_values(node, array)


class _File:
    """It closes when the last of its arrays is let go."""

    def __init__(self, path: Path) -> None:
        root = netCDF4.Dataset(path.resolve())
        weakref.finalize(self, _close_file, root)
        root.set_auto_maskandscale(False)
        root.set_auto_chartostring(False)
        self.groups = list(_walk_groups(root))
        self.nodes = [node for group in self.groups for node in group.variables.values()]

    def read_box(self, node: Any, box: Box) -> Any:
        with _LOCK:
            return node[box or ...]


def _close_file(root: Any) -> None:
    with _LOCK:
        root.close()


def _check_length(file: _File, path: Path) -> None:
    """The library returns zeros for what a truncated NetCDF 3 file lacks."""
    if file.groups[0].disk_format != "NETCDF3":
        return
    data_bytes = sum(math.prod(node.shape) * node.dtype.itemsize for node in file.nodes)
    if (file_bytes := path.stat().st_size) < data_bytes:
        raise InputError(
            f"it is truncated: {file_bytes:,} bytes cannot hold {data_bytes:,} of values"
        )


def _walk_groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _walk_groups(child)


def _get_path(group: Any, name: str = "") -> str:
    return posixpath.join(group.path, name).strip("/")


def _get_dims(node: Any) -> tuple[str, ...]:
    return tuple(_get_path(dim.group(), dim.name) for dim in node.get_dims())


def _get_chunk_shape(node: Any) -> Shape | None:
    return tuple(chunking) if isinstance(chunking := node.chunking(), list) else None


def _is_char(node: Any) -> bool:
    return bool(node.dtype == "S1")


def _describe_dimensions(file: _File) -> Attributes:
    """Return the dimensions in order, or {} if the variables imply them.

    An unused one has its length, which is 0 if it is unlimited. The others have None.
    """
    used = dict.fromkeys(dim for node in file.nodes for dim in _get_dims(node))
    lengths = {
        _get_path(group, name): 0 if dim.isunlimited() else len(dim)
        for group in file.groups
        for name, dim in group.dimensions.items()
    }
    return {} if list(lengths) == list(used) else lengths | used


def _read_variable(file: _File, node: Any, axes: set[str]) -> Found:
    """Characters are strings along a last dimension that is none of the `axes`."""
    name, dims, attrs = _get_path(node.group(), node.name), _get_dims(node), _read_attrs(node)
    dtype = np.dtype(object if isinstance(node.datatype, netCDF4.VLType) else node.dtype)
    array: Array = Lazy(node.shape, dtype, lambda box: file.read_box(node, box))
    form = netcdf_fills.describe_masking(attrs, dtype)
    unlimited = [path for path, dim in zip(dims, node.get_dims(), strict=True) if dim.isunlimited()]
    if unlimited:
        form["unlimited"] = unlimited
    if _is_char(node) and dims and dims[-1] not in (*axes, *unlimited):
        array = np.ascontiguousarray(whole(array)).view(f"S{node.shape[-1]}")[..., 0]
        dims, form["char_dim"] = dims[:-1], dims[-1]
    if isinstance(node.datatype, netCDF4.EnumType | netCDF4.CompoundType):
        form["type_name"] = _find_type_path(node)
    is_coordinate = [posixpath.basename(dim) for dim in dims] == [node.name]
    variable = Variable(name, dims, None, is_coordinate, attrs, form)
    if isinstance(node.datatype, netCDF4.EnumType):
        variable = cf.describe_enum(variable, node.datatype.enum_dict, dtype)
    return Found(variable, array)


def _find_type_path(node: Any) -> str:
    group, name = node.group(), node.datatype.name
    while group.parent is not None and name not in group.enumtypes | group.cmptypes:
        group = group.parent
    return _get_path(group, name)


def _read_attrs(node: Any) -> Attributes:
    """As Latin-1, which loses no byte: read as UTF-8, other text would be replaced."""
    return {key: _decode_attribute(node.getncattr(key, "latin-1")) for key in node.ncattrs()}


def _decode_attribute(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_attribute(item) for item in value]
    return cf.text(value.encode("latin-1")) if isinstance(value, str) else value


def _write_attrs(node: Any, attrs: Attributes) -> None:
    for key, value in attrs.items():
        with blaming(f"the attribute {key!r}"):
            is_boolean = np.asarray(value).dtype.kind == "b"  # NetCDF has no such type.
            name = f"{key}_" if key in _RESERVED_ATTRIBUTES else key
            node.setncattr(name, np.asarray(value, np.int8) if is_boolean else value)


def _require_group(file: Any, path: str) -> Any:
    return file.createGroup(path) if path else file


def _convert_dtype(
    variable: Variable, array: Array, text_widths: dict[str, int]
) -> tuple[Variable, Array]:
    """Return the variable in a type that NetCDF has."""
    kind, changes = array.dtype.kind, dict[str, Any]()
    if kind in "OU":
        array = whole(array).astype(object)
    elif kind == "b":  # As xarray has it.
        array, changes = whole(array).astype("i1"), {"attrs": variable.attrs | {"dtype": "bool"}}
    elif kind == "S" and (array.dtype.itemsize > 1 or "char_dim" in variable.form):
        dim = variable.form.get("char_dim", f"string{array.dtype.itemsize}")
        strings = whole(array).astype(f"S{text_widths.get(dim, array.dtype.itemsize)}")
        array, changes = strings[..., np.newaxis].view("S1"), {"dims": (*variable.dims, dim)}
    elif kind == "f" and array.dtype.itemsize < 4:
        array = Lazy(
            array.shape, np.dtype("f4").newbyteorder(array.dtype.byteorder), array.__getitem__
        )
    return dataclasses.replace(variable, **changes), array


def _get_visible_dims(variable: Variable, shape: Shape) -> list[str]:
    """A variable sees only the dimensions of its own group and of that group's ancestors."""
    group_path = posixpath.dirname(variable.name)
    return [
        dim
        if "/" not in dim or variable.name.startswith(f"{posixpath.dirname(dim)}/")
        else posixpath.join(group_path, posixpath.basename(dim))
        for dim in export.get_dimension_names(variable, shape)
    ]


def _create_dimensions(
    file: Any, items: Sequence[tuple[Variable, Array]], declared_lengths: Attributes
) -> dict[str, Any]:
    unlimited = {dim for variable, _ in items for dim in variable.form.get("unlimited", ())}
    lengths = dict(declared_lengths)
    for variable, array in items:
        lengths.update(zip(_get_visible_dims(variable, array.shape), array.shape, strict=True))
    return {
        path: _require_group(file, posixpath.dirname(path)).createDimension(
            posixpath.basename(path), None if path in unlimited else length
        )
        for path, length in lengths.items()
        if length is not None
    }


def _require_compound_type(group: Any, name: str, dtype: np.dtype[Any]) -> Any:
    if name in group.cmptypes and group.cmptypes[name].dtype.names == dtype.names:
        return group.cmptypes[name]
    for field in dtype.names or ():
        if dtype[field].names:
            _require_compound_type(group, f"{name}_{field}", dtype[field])
    return group.createCompoundType(dtype, name)


def _require_type(file: Any, variable: Variable, array: Array) -> Any:
    dtype = array.dtype.newbyteorder("=")
    type_path = variable.form.get("type_name", f"{variable.name}_type")
    group_path, name = posixpath.split(type_path)
    if dtype.names:
        return _require_compound_type(_require_group(file, group_path), name, dtype)
    if "enum" in variable.form and "type_name" in variable.form:
        group = _require_group(file, group_path)
        members = dict(variable.form["enum"])
        return group.enumtypes.get(name) or group.createEnumType(dtype, name, members)
    return str if dtype.kind == "O" else dtype


def _define_variable(
    file: Any, variable: Variable, array: Array, dims: list[Any], keep_fill_type: bool
) -> Any:
    group_path, name = posixpath.split(variable.name)
    datatype, attrs = _require_type(file, variable, array), dict(variable.attrs)
    fill = attrs.pop("_FillValue", None)
    has_mismatched_fill = (
        fill is not None
        and array.dtype.kind in "iuf"
        and np.asarray(fill).dtype.name != array.dtype.name
        and (keep_fill_type or cf.cast_fill(fill, array.dtype) is None)
    )
    big_endian = isinstance(datatype, np.dtype) and dtypes.is_big_endian(array.dtype)
    node = _require_group(file, group_path).createVariable(
        name,
        array.dtype if big_endian else datatype,
        dims,
        endian="big" if big_endian else "native",
        fill_value=None if has_mismatched_fill else fill,
    )
    node.set_auto_maskandscale(False)
    node.set_auto_chartostring(False)
    if has_mismatched_fill:  # netCDF4 would cast it, NaN to 0, and so mask other values.
        node.setncattr(_TEMPORARY_ATTRIBUTE, fill)
        node.renameAttribute(_TEMPORARY_ATTRIBUTE, "_FillValue")
    _write_attrs(node, attrs)
    return node


def _write_values(node: Any, array: Array) -> None:
    for box in npy.slabs(array.shape):
        values = array[box]
        if isinstance(node.datatype, netCDF4.EnumType):
            # An unwritten element need not be a member. netCDF4 checks values against this dict.
            members: Any = node.datatype.enum_dict
            members |= {f"/{code}": code for code in np.unique(values).tolist()}
        node[box or ...] = values
