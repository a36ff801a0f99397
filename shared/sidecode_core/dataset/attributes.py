"""Attributes as JSON, with their types kept. All but plain values is a dict of one tagged entry."""

import math
from typing import Any

import numpy as np

from sidecode_core import dtypes
from sidecode_core.dataset import columns
from sidecode_core.errors import InputError

_MOST_ITEM_BYTES = 16


def to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            return to_json(array.tolist())
        if dtypes.is_bfloat16(array.dtype):  # It has no cast to text.
            return {columns.spell(array.dtype): array.astype(np.float32).astype(str).tolist()}
        if array.dtype.kind in "biufcMm":
            plain = array.astype(np.int64) if array.dtype.kind in "Mm" else array
            spelled = plain.astype(np.uint8) if array.dtype.kind == "b" else plain
            return {columns.spell(array.dtype): spelled.astype(str).tolist()}
    elif isinstance(value, float) and math.isnan(value):  # As text, it compares equal to itself.
        return to_json(np.float64(value))
    elif value is None or isinstance(value, str | int | float):
        return value
    elif isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    elif isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [to_json(item) for item in value]}
    elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": entries_to_json(value)}
    kind = getattr(value, "dtype", type(value).__name__)
    raise InputError(f"it is of type {kind}, which cannot be kept: make it text")


def from_json(spelled: Any) -> Any:
    if not isinstance(spelled, dict | list):
        return spelled
    ((tag, content),) = dict(spelled).items()
    match tag:
        case "bytes":
            return content.encode("latin-1")
        case "list" | "tuple":
            return (list if tag == "list" else tuple)(from_json(item) for item in content)
        case "dict":
            return entries_from_json(content)
    dtype = columns.parse(tag)
    if dtypes.is_bfloat16(dtype):
        return np.array(content, object).astype(np.float32).astype(dtype)[()]
    if dtype.kind not in "biufcMm" or dtype.itemsize > _MOST_ITEM_BYTES:
        raise ValueError(tag)
    through = np.int64 if dtype.kind in "bMm" else dtype
    return np.array(content, object).astype(through).astype(dtype)[()]


def entries_to_json(entries: dict[str, Any]) -> dict[str, Any]:
    spelled = {}
    for key, value in entries.items():
        try:
            spelled[str(key)] = to_json(value)
        except InputError as fault:
            raise InputError(f"the attribute {key!r}: {fault}") from None
    return spelled


def entries_from_json(spelled: dict[str, Any]) -> dict[str, Any]:
    return {key: from_json(value) for key, value in spelled.items()}
