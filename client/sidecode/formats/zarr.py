"""Zarr stores of version 2 and 3, with xarray's conventions for dimensions and `_FillValue`."""

import base64
import dataclasses
import posixpath
import struct
import warnings
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec
from zarr.errors import UnstableSpecificationWarning
from zarr.storage import LocalStore

from sidecode.formats import cf, export, origin, records
from sidecode.formats.blocks import buffered
from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import Lazy, blaming, labels_of
from sidecode.formats.snapshot import Snapshot
from sidecode_core import dtypes, npy
from sidecode_core.chunks import Shape, shape_of
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import Attributes

_ROOT_ARRAY_NAME = "values"
_DIMENSIONS_ATTRIBUTE = "_ARRAY_DIMENSIONS"  # Version 2 has no metadata for them.
_BIG_ENDIAN_CODEC = BytesCodec(endian="big")
_FLOAT64 = struct.Struct("<d")


def read(path: Path, choice: Choice) -> Dataset:
    store = _GuardedStore(path.resolve(), read_only=True)
    store.snapshot = Snapshot(path)
    with store.snapshot.guard_read():
        root = zarr.open(store=store, mode="r")
        nodes: dict[str, Any] = {_ROOT_ARRAY_NAME: root}
        if isinstance(root, zarr.Group):
            root = zarr.open_group(store, mode="r", use_consolidated=False)  # It may be stale.
            # A directory lists its entries in any order, and a feed's batches must agree on one.
            members = sorted(root.members(None), key=lambda item: posixpath.split(item[0]))
            nodes = {"": root} | dict(members)
        arrays = {name: node for name, node in nodes.items() if isinstance(node, zarr.Array)}
        group_attrs = {name: dict(node.attrs) for name, node in nodes.items() if name not in arrays}
        dims = _resolve_dims(arrays)
        variables = (_read_variable(name, node, dims[name]) for name, node in arrays.items())
        found, layouts = records.split_records(variables, group_attrs)
        file_form = {
            "format": "zarr",
            "version": root.metadata.zarr_format,
            "root_array": isinstance(root, zarr.Array),
            "records": layouts,
        }
        dataset = origin.create_dataset(choice, found, group_attrs, file_form)
    return buffered(dataset, {name: _get_chunk_shape(node) for name, node in arrays.items()})


def write(dataset: Dataset, path: Path) -> None:
    group_attrs, file_form = labels_of(dataset).attrs, origin.get_file_form(dataset, "zarr")
    items = records.join_records(
        export.prepare_variables(dataset, "zarr"), file_form.get("records", {}), group_attrs
    )
    version, variable_names = file_form.get("version", 3), {variable.name for variable, _ in items}
    is_root_array = file_form.get("root_array") and len(items) == 1
    for name in () if is_root_array else sorted({"", *group_attrs} - variable_names):
        attrs = _to_json(group_attrs.get(name, {}))
        zarr.create_group(path, path=name, zarr_format=version, attributes=attrs)
    for variable, array in items:
        with blaming(f"the variable {variable.name!r}"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UnstableSpecificationWarning)  # Fixed-length strings.
            if not file_form:
                variable, array = _adapt_to_xarray(variable, array)
            _write_array(path, None if is_root_array else variable.name, variable, array, version)


class _GuardedStore(LocalStore):
    """Raises InputError for a key that has changed since `snapshot` was created."""

    snapshot: Snapshot

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        try:
            return await super().get(key, prototype, byte_range)
        finally:
            self.snapshot.check_file(self.root / key)

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        try:
            return super().get_sync(key, prototype=prototype, byte_range=byte_range)
        finally:
            self.snapshot.check_file(self.root / key)


def _get_chunk_shape(node: Any) -> Shape:
    return tuple(max(sizes, default=1) for sizes in node.read_chunk_sizes)


def _get_dimension_names(node: Any) -> list[str]:
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get(_DIMENSIONS_ATTRIBUTE)
    is_valid = isinstance(names, list | tuple) and len(names) == node.ndim
    return [str(name or "") for name in names] if is_valid else [""] * node.ndim


def _resolve_dims(arrays: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """Return each array's dimensions as paths, in the outermost group that has them.

    Zarr lets arrays of one group disagree on a dimension's length. Then it is the array's own.
    """
    lengths: dict[str, int] = {}
    dims = {}
    for name, node in sorted(arrays.items(), key=lambda item: item[0].count("/")):
        groups = ["/".join(parent.parts) for parent in PurePosixPath(name).parents]
        paths = []
        for dim, length in zip(_get_dimension_names(node), node.shape, strict=True):
            candidates = [posixpath.join(group, dim) for group in reversed(groups)]
            lengths.setdefault(candidates[-1], length)
            matches = (path for path in candidates if lengths.get(path) == length)
            paths.append(dim and next(matches, posixpath.join(name, dim)))
        dims[name] = tuple(paths)
    return dims


def _read_variable(name: str, node: Any, dims: tuple[str, ...]) -> Found:
    attrs = {key: value for key, value in node.attrs.items() if key != _DIMENSIONS_ATTRIBUTE}
    is_coordinate = [posixpath.basename(dim) for dim in dims] == [posixpath.basename(name)]
    fill, form = node.fill_value, Attributes()
    is_numeric, is_named = node.dtype.kind in "iuf", any(dims)
    # 0 is the default fill value, and zarr omits chunks of zeros. xarray masks it in version 2.
    is_masked_by_xarray = node.metadata.zarr_format == 2 and _DIMENSIONS_ATTRIBUTE in node.attrs
    is_missing = is_numeric and fill is not None and bool(fill or is_masked_by_xarray)
    if is_masked_by_xarray and not dims:
        form["named_scalar"] = True
    if node.dtype.names and fill is not None:
        form["record_fill"] = fill
    elif node.dtype.kind != "V":
        form["fill_value" if is_missing else "default_value"] = fill
    if node.dtype.kind == "f" and node.metadata.zarr_format == 3:
        attrs, form = _decode_fill_attribute(attrs, form)
    variable = Variable(name, dims, None, is_coordinate, attrs, form)
    if is_missing and (is_masked_by_xarray or not is_named):
        variable = cf.derive_attributes(variable, {"_FillValue": fill})
    # Version 3 has the byte order in a codec, and zarr reports a native dtype.
    big_endian = getattr(node.serializer, "endian", None) == _BIG_ENDIAN_CODEC.endian
    dtype = node.dtype.newbyteorder(">") if big_endian else node.dtype
    return Found(variable, Lazy(node.shape, dtype, node.__getitem__))


def _decode_fill_attribute(attrs: Attributes, form: Attributes) -> tuple[Attributes, Attributes]:
    """xarray writes a floating-point `_FillValue` in base64, since JSON has no NaN."""
    encoded = attrs.get("_FillValue")
    if not (isinstance(encoded, str) and len(encoded) == 12 and encoded.endswith("=")):
        return attrs, form
    (fill,) = _FLOAT64.unpack(base64.b64decode(encoded))
    return attrs | {"_FillValue": fill}, form | {"base64_fill": True}


def _adapt_to_xarray(variable: Variable, array: Array) -> tuple[Variable, Array]:
    """Give a variable from another format the metadata that xarray needs to open it."""
    variable, array = cf.decode_text(variable, array)
    form = dict(variable.form)
    fill = cf.cast_fill(variable.attrs.get("_FillValue"), array.dtype)
    form["fill_value"] = np.nan if fill is None and array.dtype.kind == "f" else fill
    form["base64_fill"] = array.dtype.kind == "f"
    attrs = variable.attrs if fill is None else variable.attrs | {"_FillValue": fill}
    dims = tuple(export.get_dimension_names(variable, array.shape))
    return dataclasses.replace(variable, dims=dims, attrs=attrs, form=form), array


def _write_array(
    store_path: Path, name: str | None, variable: Variable, array: Array, version: Any
) -> None:
    attrs, form = _to_json(variable.attrs), variable.form
    if form.get("base64_fill") and "_FillValue" in attrs:
        attrs["_FillValue"] = base64.b64encode(_FLOAT64.pack(attrs["_FillValue"])).decode()
    dims = [posixpath.basename(dim) or None for dim in variable.dims]
    if array.dtype.names:  # Those names were generated.
        dims = [
            None if it.startswith(f"{variable.name}/") else dim
            for it, dim in zip(variable.dims, dims, strict=True)
        ]
    if version == 2 and all(dims) and (dims or "named_scalar" in form):
        attrs[_DIMENSIONS_ATTRIBUTE] = dims
    needs_codec = version == 3 and dtypes.is_big_endian(array.dtype)
    first_slab = next(npy.slabs(array.shape))
    node = zarr.create_array(
        store_path,
        name=name,
        shape=array.shape,
        dtype=str if array.dtype.kind == "O" else array.dtype,
        chunks=tuple(max(length, 1) for length in shape_of(first_slab)),
        fill_value=form.get("record_fill", form.get("fill_value", form.get("default_value"))),
        serializer=_BIG_ENDIAN_CODEC if needs_codec else "auto",
        zarr_format=version,
        attributes=attrs,
        dimension_names=dims if version == 3 and any(dims) else None,
        config={"write_empty_chunks": True},  # Or -0.0 and a NaN's payload could be lost.
    )
    for box in npy.slabs(array.shape):
        node[box] = array[box]


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _to_json(value.tolist())
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
