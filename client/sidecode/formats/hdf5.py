"""HDF5 as h5py sees it: groups, datasets, attributes and dimension scales."""

import dataclasses
import posixpath
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sidecode.formats import cf, export, hdf5_links, origin, records
from sidecode.formats.blocks import buffered
from sidecode.formats.choice import Choice, Found
from sidecode.formats.hdf5_attributes import (
    create_dtype,
    describe_dtype,
    read_attributes,
    write_attributes,
)
from sidecode.formats.lazy import Lazy, labels_of, unname_conflicting_dims, whole
from sidecode.formats.snapshot import Snapshot, guard_dataset
from sidecode_core import chunks, npy
from sidecode_core.chunks import Box
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import Attributes

_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def read(path: Path, choice: Choice) -> Dataset:
    file = h5py.File(path, "r")  # It closes when the last of its arrays is let go.
    found, group_attrs, node_forms, chunk_shapes = [], {}, {}, {}
    source_names = set[str]()
    links, first_paths = hdf5_links.describe_links(file)
    for name, node in hdf5_links.walk_nodes(file["/"], choice.columns):
        attrs, types = read_attributes(node)
        node_form = {"attribute_types": types} if types else {}
        if isinstance(node, h5py.Group):
            group_attrs[name] = attrs
        elif isinstance(node, h5py.Dataset) and _ONLY_A_DIMENSION not in _get_scale_name(node):
            axes = _describe_axes(node, first_paths)
            found.append(_read_variable(name, node, attrs, axes))
            source_names.update(_list_source_files(node))
            node_form |= _describe_dataspace(node, axes)
            chunk_shapes[name] = None if node.dtype.shape else node.chunks
        if node_form:
            node_forms[name] = node_form
    source_paths = [path.parent / name for name in source_names]
    snapshots = [Snapshot(it, keep_open=False) for it in source_paths if it.is_file()]
    found = [Found(*item) for item in unname_conflicting_dims(found)]
    found, layouts = records.split_records(found, group_attrs)
    file_form = {
        "format": "hdf5",
        "nodes": node_forms,
        "records": layouts,
        "links": links,
    }
    found = [_decode_dtype(*item) for item in found]
    dataset = origin.create_dataset(choice, found, group_attrs, file_form)
    return buffered(guard_dataset(dataset, snapshots), chunk_shapes)


def write(dataset: Dataset, path: Path) -> None:
    group_attrs, file_form = labels_of(dataset).attrs, origin.get_file_form(dataset, "hdf5")
    items = [_encode_dtype(*item) for item in export.prepare_variables(dataset, "hdf5")]
    items = records.join_records(items, file_form.get("records", {}), group_attrs)
    links = hdf5_links.select_links(file_form.get("links", {}), items)
    items = [item for item in items if hdf5_links.find_link(item[0].name, links) is None]
    node_forms, variable_names = file_form.get("nodes", {}), {item[0].name for item in items}
    with h5py.File(path, "w", track_order=True) as file:
        for name, attrs in group_attrs.items():
            if name not in variable_names and hdf5_links.find_link(name, links) is None:
                types = node_forms.get(name, {}).get("attribute_types", {})
                write_attributes(file.require_group(name or "/"), attrs, types)
        for variable, array in items:
            node_form = node_forms.get(variable.name, {})
            node = _write_dataset(file, variable, array, node_form)
            if "scale_name" in node_form:
                node.make_scale(node_form["scale_name"])
            elif not file_form and variable.dims == (variable.name,):
                node.make_scale(posixpath.basename(variable.name))
            write_attributes(node, variable.attrs, node_form.get("attribute_types", {}))
        hdf5_links.write_links(file, links)
        for variable, _ in items:
            axes = node_forms.get(variable.name, {}).get("axes", [])
            if not file_form:
                axes = [
                    ["", [dim] if dim and dim != variable.name else []] for dim in variable.dims
                ]
            _write_axes(file, variable.name, axes)


def _read_variable(name: str, node: Any, attrs: Attributes, axes: list[Any]) -> Found:
    if node.shape is None:  # It has only attributes.
        return Found(Variable(name, ("",), None, True, attrs), np.zeros(0, node.dtype))
    is_axis = node.is_scale and node.ndim == 1 and not node.dtype.shape
    dims = (name,) if is_axis else tuple(_get_dim(name, *axis) for axis in axes)

    def read_box(box: Box) -> Any:
        values = node[box[: node.ndim]]
        return values[(..., *box[node.ndim :])] if node.dtype.shape else values

    variable = Variable(name, dims + ("",) * node.dtype.ndim, None, is_axis, attrs)
    fill_status = node.id.get_create_plist().fill_value_defined()
    is_defined = fill_status == h5py.h5d.FILL_VALUE_USER_DEFINED
    if is_defined and node.dtype.names and not node.dtype.hasobject:
        variable = dataclasses.replace(variable, form={"record_fill": node.fillvalue})
    elif is_defined and node.dtype.kind in "iuf" and node.fillvalue:  # 0 is only the default.
        variable = dataclasses.replace(variable, form={"fill_value": node.fillvalue})
        variable = cf.derive_attributes(variable, {"_FillValue": node.fillvalue})
    return Found(variable, Lazy(node.shape + node.dtype.shape, node.dtype.base, read_box))


def _list_source_files(node: Any) -> list[str]:
    """Return the files that hold the values of a virtual or an externally stored dataset."""
    if node.is_virtual:
        return [source.file_name for source in node.virtual_sources()]
    return [str(Path(name).absolute()) for name, _, _ in node.external or ()]


def _describe_axes(node: Any, first_paths: dict[Any, str]) -> list[Any]:
    """Return each axis's label and the paths of its scales. `scale.name` would search the file."""
    return [
        [axis.label, [first_paths[scale] for scale in axis.values() if scale in first_paths]]
        for axis in (node.dims if node.shape else ())
    ]


def _get_dim(name: str, label: str, scale_paths: list[str]) -> str:
    if scale_paths:
        return scale_paths[0]
    return posixpath.join(posixpath.dirname(name), label) if label else ""


def _get_scale_name(node: Any) -> str:
    name = node.attrs.get("NAME", b"") if node.is_scale else b""
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def _describe_dataspace(node: Any, axes: list[Any]) -> Attributes:
    if node.shape is None:
        return {"empty": True}
    form: Attributes = {"scale_name": _get_scale_name(node)} if node.is_scale else {}
    if node.dtype.shape:
        form["subarray_rank"] = node.dtype.ndim
    return form | ({"axes": axes} if any(map(any, axes)) else {})


def _decode_dtype(variable: Variable, array: Array) -> Found:
    """Move h5py's dtype metadata into `variable`, and decode variable-length strings."""
    if not array.dtype.metadata:
        return Found(variable, array)
    description = describe_dtype(array.dtype)
    if "enum" in description:
        variable = cf.describe_enum(variable, description["enum"], array.dtype.str)
    elif "encoding" in description:
        form = variable.form | {"encoding": description["encoding"]}
        variable = dataclasses.replace(variable, form=form)
    is_text = array.dtype.kind == "O" and h5py.check_string_dtype(array.dtype)

    def read_box(box: Box) -> Any:
        # Most writers leave the encoding at ASCII, whatever they write.
        return _convert_strings(array[box], bytes.decode) if is_text else array[box]

    return Found(variable, Lazy(array.shape, np.dtype(array.dtype.str), read_box))


def _encode_dtype(variable: Variable, array: Array) -> tuple[Variable, Array]:
    dtype = create_dtype(array.dtype, variable.form)
    if array.dtype.kind in "OU":
        array = _convert_strings(whole(array), str.encode)
    return variable, Lazy(array.shape, dtype, array.__getitem__)


def _convert_strings(strings: NDArray[Any], codec: Any) -> NDArray[Any]:
    converted = [codec(string, errors="surrogateescape") for string in strings.flat]
    return np.array(converted, object).reshape(strings.shape)


def _write_dataset(file: Any, variable: Variable, array: Array, node_form: Attributes) -> Any:
    if node_form.get("empty"):
        return file.create_dataset(variable.name, data=h5py.Empty(array.dtype))
    fill = cf.cast_fill(variable.form.get("fill_value"), array.dtype)
    if array.dtype.names:
        fill = variable.form.get("record_fill")
    rank = len(array.shape) - node_form.get("subarray_rank", 0)
    shape, subarray_shape = array.shape[:rank], array.shape[rank:]
    dtype = np.dtype((array.dtype, subarray_shape)) if subarray_shape else array.dtype
    node = file.create_dataset(variable.name, shape, dtype, fillvalue=fill)
    for box in npy.slabs(shape):
        node[box] = array[box + chunks.whole(subarray_shape)]
    return node


def _write_axes(file: Any, name: str, axes: list[Any]) -> None:
    """Appended frames add a leading axis. A dimension that has no scale becomes a label."""
    node = file[name]
    file_axes = list(node.dims) if axes else []
    for axis, (label, scale_paths) in zip(file_axes[::-1], axes[::-1], strict=False):
        for scale_path in scale_paths:
            if getattr(file.get(scale_path), "is_scale", False):
                axis.attach_scale(file[scale_path])
            else:
                label = label or posixpath.basename(scale_path)
        if label:
            axis.label = label
