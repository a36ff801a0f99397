"""xarray's objects. The groups of a file or of a tree are a dict by path, as xarray gives them."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sidecode.formats import cf, export, missing
from sidecode.formats.choice import Choice, Found
from sidecode.formats.lazy import Lazy, contents, is_exact_as_float, labels_of, whole
from sidecode_core import dtypes
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.variable import Attributes

Labelled = xr.DataArray | xr.Dataset | xr.DataTree

_UNNAMED = "values"
# Attributes that `decode_coords="all"` moves into the encoding.
_LINKS = ("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms")
_PACKING = ("scale_factor", "add_offset")
_MODEL_TIME = "microseconds since 1970-01-01"


def from_object(labelled: Labelled, choice: Choice) -> Dataset:
    groups, found = _groups(labelled), []
    for path, group in groups.items():
        for name, held in group.variables.items():
            dims = tuple(_dim(groups, path, str(dim), held.sizes[dim]) for dim in held.dims)
            array, attrs = _values(held)
            variable = Variable(
                _path(path, name), dims, None, name in group.coords, attrs, _describe_encoding(held)
            )
            found.append(Found(variable, array))
    return choice.dataset(found, {path.strip("/"): dict(g.attrs) for path, g in groups.items()})


def to_groups(dataset: Dataset) -> dict[str, xr.Dataset]:
    """Undecoded, and each group before those inside it."""
    labels = labels_of(dataset)
    # Gathered first, since xarray copies a group each time that it is added to.
    held: dict[tuple[str, bool], dict[str, xr.Variable[Any, Any, Any]]] = defaultdict(dict)
    for variable, array in contents(dataset):
        path, name = ("", variable.name) if labels.table else posixpath.split(variable.name)
        held[path, variable.coordinate][name] = _held(variable, array)
    return {
        f"/{path}": xr.Dataset(held[path, False], held[path, True], labels.attrs.get(path))
        for path in sorted({"", *labels.attrs, *(path for path, _ in held)})
    }


def to_object(dataset: Dataset) -> xr.Dataset | xr.DataTree:
    """Decoded, as xarray would open it."""
    groups = {
        path: _restore_byte_order(_decoded(group), group)
        for path, group in to_groups(dataset).items()
    }
    return groups["/"] if len(groups) == 1 else xr.DataTree.from_dict(groups)


def like(original: Labelled, dataset: Dataset) -> Labelled:
    new = {v.name: whole(array) for v, array in contents(dataset) if v.values is None}
    kept = {variable.name for variable, _ in contents(dataset)}
    if isinstance(original, xr.DataArray):
        return _holding(original, whole(dataset.arrays[0]))
    groups = {}
    for path, group in _groups(original).items():
        paths = {name: _path(path, name) for name in group.variables}
        changed = {
            name: _holding(held, new[paths[name]])
            for name, held in group.variables.items()
            if paths[name] in new
        }
        dropped = [name for name in paths if paths[name] not in kept]
        groups[path] = group.drop_vars(dropped).assign(changed)
    return groups["/"] if isinstance(original, xr.Dataset) else xr.DataTree.from_dict(groups)


def _holding[Held: (xr.DataArray, xr.Variable[Any, Any, Any])](
    original: Held, values: NDArray[Any]
) -> Held:
    """Integers that were read as `_Unsigned` says go back to the dtype that they came in."""
    is_retyped = "_Unsigned" in original.attrs and original.dtype.kind in "iu"
    return original.copy(data=values.astype(original.dtype) if is_retyped else values)


def _decoded(group: xr.Dataset) -> xr.Dataset:
    """bfloat16, and integers that float64 would round, keep their dtype and `_FillValue`."""
    unmasked = {
        str(name): False
        for name, held in group.variables.items()
        if not is_exact_as_float(Variable(str(name), (), attrs=held.attrs), held.to_numpy())
        and not held.attrs.keys() & _PACKING
        and not {"since", "nanoseconds"} & set(str(held.attrs.get("units")).split())
    }
    for name, variable in group.variables.items():
        if dtypes.is_bfloat16(variable.dtype):  # xarray cannot mask it.
            unmasked[str(name)] = False
    options: dict[str, Any] = {"concat_characters": False, "mask_and_scale": unmasked or True}
    try:
        return xr.decode_cf(group, **options)
    except ValueError:  # A count of months since a date, say, is no moment to xarray.
        return xr.decode_cf(group, decode_times=False, **options)


def _restore_byte_order(decoded: xr.Dataset, stored: xr.Dataset) -> xr.Dataset:
    """Undo xarray's conversion to native order, except in indexes, where pandas requires it."""
    for name, variable in decoded.variables.items():
        dtype = stored.variables[name].dtype
        is_swapped = dtypes.is_big_endian(dtype) and variable.dtype == dtype.newbyteorder("=")
        if is_swapped and name not in decoded.xindexes:
            variable.values = variable.values.astype(dtype)
    return decoded


def _describe_encoding(held: xr.Variable[Any, Any, Any]) -> Attributes:
    """Return the `form` entries for what xarray's decoding has hidden or left unmasked."""
    if not isinstance(held.dtype, np.dtype) or not dtypes.is_real(held.dtype):
        return {}
    packing = {key: held.encoding[key] for key in _PACKING if key in held.encoding}
    stored = Variable("", (), attrs=held.attrs | packing)
    if not packing or not dtypes.is_float(held.dtype):
        fill = cf.cast_fill(held.encoding.get("fill_value"), held.dtype)  # Zarr's.
        form: Attributes = {"fill_value": fill} if fill and np.isfinite(fill) else {}
        stored_dtype = np.dtype(held.encoding.get("dtype", held.dtype))
        if dtypes.is_float(held.dtype) and stored_dtype.kind in "iu":  # Converted for masking.
            form["is_integer"] = True
        return form
    if not held.attrs.keys() & cf.RANGE_ATTRIBUTES:
        return {}
    # The values are unpacked and the range is not. Half a step allows for xarray's rounding.
    limits = stored.marks.low - 0.5, stored.marks.high + 0.5
    unpacked_limits = sorted(limit * stored.scale + stored.offset for limit in limits)
    return {"valid_range": unpacked_limits, "unpacked": True}


def _groups(labelled: Labelled) -> dict[str, xr.Dataset]:
    if isinstance(labelled, xr.DataArray):
        return {"/": labelled.to_dataset(name=_UNNAMED if labelled.name is None else labelled.name)}
    if isinstance(labelled, xr.Dataset):
        return {"/": labelled}
    nodes = labelled.subtree_with_keys
    return {"/" + path.strip("."): node.to_dataset(inherit=path == ".") for path, node in nodes}


def _path(group: str, name: object) -> str:
    return f"{group.strip('/')}/{name}".lstrip("/")


def _dim(groups: Mapping[str, xr.Dataset], path: str, dim: str, size: int) -> str:
    """Named after the outermost group that has it: two groups may each have their own."""
    around = [at for at in sorted(groups) if f"{path}/".startswith(f"{at.rstrip('/')}/")]
    return _path(next(at for at in around if groups[at].sizes.get(dim) == size), dim)


def _values(held: xr.Variable[Any, Any, Any]) -> tuple[Array, Attributes]:
    attrs = {key: held.encoding[key] for key in _LINKS if held.encoding.get(key)}
    attrs |= {str(key): value for key, value in held.attrs.items()}
    if isinstance(held.dtype, np.dtype) and held.dtype.kind != "O":
        return Lazy(held.shape, held.dtype, lambda box: held[box].to_numpy()), attrs
    values = held.to_numpy().astype(object)
    if calendar := getattr(next(values.flat, None), "calendar", None):
        import cftime  # Installed, since these are its objects.

        counts = np.asarray(cftime.date2num(values, _MODEL_TIME, calendar))
        return counts, attrs | {"units": _MODEL_TIME, "calendar": calendar}
    return np.where(held.isnull().to_numpy(), np.array(None), values), attrs


def _held(variable: Variable, array: Array) -> xr.Variable[Any, Any, Any]:
    values = whole(array)
    variable = missing.declare_fills(variable, values, [variable.form.get("fill_value")])
    variable, array = cf.decode_text(variable, values)
    dims = [posixpath.basename(dim) for dim in export.get_dimension_names(variable, array.shape)]
    encoding: Attributes = {} if "_FillValue" in variable.attrs else {"_FillValue": None}
    values = whole(array).astype(object) if array.dtype.kind == "U" else whole(array)
    return xr.Variable(dims, values, variable.attrs, encoding)
