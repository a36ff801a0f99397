"""Arrow columns whose values or type pandas' default conversion would change."""

import contextlib
import dataclasses
import decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sidecode.formats.choice import Found
from sidecode.formats.nullable import encode_nullable
from sidecode_core.dataset import Variable

# A null is the default NaN. Arrow's own NaN gets another payload, which the codecs preserve.
_NAN_BITS = {2: 0x7E01, 4: 0x7FC0_0001, 8: 0x7FF8_0000_0000_0001}
_INT64_DIGITS = 18
# Tried first for a type wider than int64: it leaves nine digits on either side of the point.
_PREFERRED_SCALE = 9
_MAX_PRECISION = 76
_BINARY_TYPE_IDS = {
    arrow_type.id for arrow_type in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))
}


def encode_column(name: str, column: Any, is_nullable: bool = False) -> Found | None:
    """Return None for a type that pandas converts exactly.

    With `is_nullable`, integers and booleans get a fill even if `column` has no nulls.
    """
    arrow_type = column.type
    if isinstance(arrow_type, pa.BaseExtensionType) and is_binary(arrow_type.storage_type):
        return encode_column(name, column.cast(arrow_type.storage_type))
    if pa.types.is_decimal(arrow_type):
        return encode_decimals(name, column)
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        if not (is_nullable or column.null_count):
            return None
        values = _to_numpy(column.fill_null(pa.scalar(0).cast(arrow_type)))
        found = encode_nullable(name, values, _to_numpy(column.is_null()))
        dtype = pd.array(values[:0]).dtype.name
        variable = dataclasses.replace(found.variable, form=found.variable.form | {"dtype": dtype})
        return found._replace(variable=variable)
    form = {}
    if pa.types.is_floating(arrow_type):
        values = encode_floats(column)
    elif pa.types.is_date(arrow_type):
        values = _to_numpy(column.cast(pa.date32()))
    elif pa.types.is_time(arrow_type):
        unit = "ns" if arrow_type.unit == "ns" else "us"
        ticks = column.cast(pa.time64(unit)).cast(pa.int64())
        values, form = _to_numpy(ticks.cast(pa.duration(unit))), {"clock": True}
    elif is_binary(arrow_type):
        values, form = np.array(list(map(_escape, column.to_pylist())), object), {"binary": True}
    else:
        return None
    return Found(Variable(name, ("row",), form=form), values)


def is_binary(arrow_type: Any) -> bool:
    return arrow_type.id in _BINARY_TYPE_IDS


def encode_floats(column: Any) -> NDArray[Any]:
    values = _to_numpy(column).copy()
    is_nan = np.isnan(values) & _to_numpy(column.is_valid())
    values.view(f"u{values.itemsize}")[is_nan] = _NAN_BITS[values.itemsize]
    return values


def decode_floats(values: NDArray[Any]) -> Any:
    is_nan = values.view(f"u{values.itemsize}") == _NAN_BITS[values.itemsize]
    return pa.array(np.where(is_nan, np.nan, values), mask=np.isnan(values) & ~is_nan)


def decode_binary(values: NDArray[Any]) -> NDArray[Any]:
    """Invert `_escape`."""
    items = (text and text.encode().decode("unicode_escape") for text in values.tolist())
    return np.array([None if item is None else item.encode("latin-1") for item in items], object)


def decode_decimals(variable: Variable, values: NDArray[Any]) -> NDArray[Any]:
    """Return `decimal.Decimal` objects, with None for a missing value."""
    if values.dtype.kind == "O":
        return np.array([text and decimal.Decimal(text) for text in values.tolist()], object)
    scale = variable.form["decimal_scale"]
    stored_scale = round(-np.log10(variable.scale))
    multiplier = 10 ** (scale - stored_scale)
    pairs = zip(values.tolist(), variable.find_missing(values).tolist(), strict=True)
    return np.array(
        [
            None if is_missing else decimal.Decimal(f"{count * multiplier}E{-scale}")
            for count, is_missing in pairs
        ],
        object,
    )


def get_alias(arrow_type: Any) -> str | None:
    """Return the name from which pyarrow can rebuild `arrow_type`, if there is one."""
    with contextlib.suppress(ValueError):
        if pa.type_for_alias(str(arrow_type)) == arrow_type:
            return str(arrow_type)
    return None


def serialize_field(field: Any) -> str | bytes:
    """Return the type's alias if that describes all of `field`, and else Arrow's IPC encoding."""
    if field.nullable and not field.metadata and (alias := get_alias(field.type)):
        return alias
    return bytes(pa.schema([field.with_name("")]).serialize())


def deserialize_field(name: str, serialized: str | bytes) -> Any:
    if isinstance(serialized, str):
        return pa.field(name, serialized)
    return pa.ipc.read_schema(pa.py_buffer(serialized)).field(0).with_name(name)


def cast_if_exact(column: Any, arrow_type: Any) -> Any:
    """Return `column` unchanged if `arrow_type` cannot hold it, as after a wider append."""
    if column.type == arrow_type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), arrow_type)
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        converted = column.cast(arrow_type)
        # Arrow's safe cast raises for any loss except the rounding of floats.
        if not pa.types.is_floating(arrow_type) or np.array_equal(
            _to_numpy(converted), _to_numpy(column), equal_nan=True
        ):
            return converted
    return column


def _to_numpy(column: Any) -> NDArray[Any]:
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


def _escape(item: bytes | None) -> str | None:
    r"""Return the bytes as UTF-8 text, with `\xNN` for NUL and for invalid bytes."""
    if item is None:
        return None
    return item.replace(b"\\", b"\\\\").replace(b"\0", rb"\x00").decode(errors="backslashreplace")


def encode_decimals(name: str, column: Any) -> Found:
    """Return packed int64 values, or exact text if they have too many significant digits."""
    scale = column.type.scale
    scales = list(range(scale, min(scale, 0) - 1, -1))
    if column.type.precision > _INT64_DIGITS:
        scales.insert(0, min(scale, _PREFERRED_SCALE))
    for stored_scale in scales:
        try:
            rescaled = column.cast(pa.decimal256(_MAX_PRECISION, stored_scale))
            unscaled = pa.chunked_array(rescaled).combine_chunks()
            counts = unscaled.view(pa.decimal256(_MAX_PRECISION, 0)).cast(pa.int64())
        except pa.ArrowInvalid:
            continue
        variable, array = encode_nullable(
            name, _to_numpy(pc.fill_null(counts, 0)), _to_numpy(counts.is_null())
        )
        packing = {"scale_factor": float(f"1e{-stored_scale}")} if stored_scale else {}
        attrs, form = variable.attrs | packing, {"decimal_scale": scale, "dtype": "Int64"}
        return Found(dataclasses.replace(variable, attrs=attrs, form=form), array)
    texts = [None if item is None else str(item) for item in column.to_pylist()]
    return Found(Variable(name, ("row",), form={"decimal": True}), np.array(texts, object))
