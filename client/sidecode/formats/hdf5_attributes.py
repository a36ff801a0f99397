"""HDF5 attributes as Python values, with the HDF5 types that those values do not show."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from sidecode.formats import cf
from sidecode.formats.lazy import blaming
from sidecode_core.dataset.variable import Attributes

_INTERNAL_PREFIXES = (
    "DIMENSION_LIST",
    "DIMENSION_LABELS",
    "REFERENCE_LIST",
    "_Netcdf4",
    "_NCProperties",
)
_SCALE_ATTRIBUTES = ("CLASS", "NAME")


def read_attributes(node: Any) -> tuple[Attributes, Attributes]:
    """Return the values and, for those that h5py would write as another type, the types."""
    values, types = Attributes(), Attributes()
    is_scale = getattr(node, "is_scale", False)
    for key in node.attrs:
        if key.startswith(_INTERNAL_PREFIXES) or (is_scale and key in _SCALE_ATTRIBUTES):
            continue
        with blaming(f"the attribute {key!r} of {node.name}"):
            value, dtype = node.attrs[key], node.attrs.get_id(key).dtype
        description = describe_dtype(dtype)
        if isinstance(value, h5py.Empty):
            value, description = "", description | {"empty": dtype.str}
        elif h5py.check_string_dtype(dtype):
            value = _map_strings(_decode_string, np.asarray(value, object).tolist())
        values[key] = value
        if description:
            types[key] = description
    return values, types


def write_attributes(node: Any, values: Attributes, types: Attributes) -> None:
    for key, value in values.items():
        with blaming(f"the attribute {key!r}"):
            if (description := types.get(key)) is None:
                node.attrs[key] = value
            elif "empty" in description:
                node.attrs[key] = h5py.Empty(
                    create_dtype(np.dtype(description["empty"]), description)
                )
            elif "enum" in description:
                node.attrs.create(key, value, dtype=create_dtype(value.dtype, description))
            else:
                strings = np.array(_map_strings(_encode_string, value), object)
                if length := description.get("length"):
                    strings = strings.astype(f"S{max(length, *map(len, strings.flat), 1)}")
                node.attrs.create(key, strings, dtype=create_dtype(strings.dtype, description))


def describe_dtype(dtype: np.dtype[Any]) -> Attributes:
    """Return what h5py keeps in the metadata of `dtype`, except the default, UTF-8 strings."""
    if members := h5py.check_enum_dtype(dtype):
        return {"enum": {name: int(code) for name, code in members.items()}}
    string_info = h5py.check_string_dtype(dtype)
    if string_info is None or string_info == ("utf-8", None):
        return {}
    return {"encoding": string_info.encoding, "length": string_info.length}


def create_dtype(dtype: np.dtype[Any], description: Attributes) -> Any:
    """Return `dtype` with the metadata that `describe_dtype` returned."""
    if dtype.kind in "iu" and "enum" in description:
        return h5py.enum_dtype(description["enum"], dtype)
    if dtype.kind == "S":
        return h5py.string_dtype(description.get("encoding", "ascii"), dtype.itemsize)
    if dtype.kind in "OU":
        return h5py.string_dtype(description.get("encoding", "utf-8"))
    return dtype


def _map_strings(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [_map_strings(function, item) for item in value]
    return function(value)


def _encode_string(value: str | bytes) -> bytes:
    """h5py escapes the bytes that are not UTF-8."""
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _decode_string(value: str | bytes) -> str | bytes:
    return cf.text(_encode_string(value))
