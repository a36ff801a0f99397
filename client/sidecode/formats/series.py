"""One column of pandas as numpy values, with the form that restores its dtype."""

import contextlib
import dataclasses
import datetime
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sidecode.formats import arrow
from sidecode.formats.choice import Found
from sidecode.formats.nullable import encode_nullable
from sidecode_core.dataset import Variable

_MIDNIGHT = datetime.datetime(1970, 1, 1)
_TYPED_OBJECT_KINDS = ("boolean", "integer", "datetime", "timedelta")


def column(name: str, values: NDArray[Any], **form: Any) -> Found:
    return Found(Variable(name, ("row",), form=form), values)


def with_form(found: Found, **form: Any) -> Found:
    variable = dataclasses.replace(found.variable, form=found.variable.form | form)
    return found._replace(variable=variable)


def from_series(name: str, series: "pd.Series[Any]") -> Found:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_objects(name, series) if dtype.kind == "O" else column(name, series.to_numpy())
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow_series(name, series)
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(name, series)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column(name, series.dt.tz_convert(None).to_numpy(), zone=_get_zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return column(name, series.dt.to_timestamp().to_numpy(), dtype=dtype.name)
    if isinstance(dtype, pd.SparseDtype):
        return from_series(name, pd.Series(np.asarray(series)))
    if dtype.kind in "iub":
        values = series.to_numpy(dtype.type, na_value=0)
        return with_form(encode_nullable(name, values, series.isna().to_numpy()), dtype=dtype.name)
    if dtype.kind == "f":
        return column(name, series.to_numpy(dtype.type, na_value=np.nan), dtype=dtype.name)
    found = column(name, _to_objects(series))
    return found if dtype.name == "str" else with_form(found, dtype=dtype.name)


def to_series(variable: Variable, values: NDArray[Any]) -> "pd.Series[Any]":
    """Return physical values. The recorded dtype is restored only if it holds all of them."""
    form = variable.form
    series = decode_values(variable, values)
    if "categories" in form:
        series = _to_categorical(variable, series)
    elif "dtype" in form and "decimal_scale" not in form:
        series = _cast_if_exact(series, form["dtype"])
    if form.get("objects"):
        return pd.Series(_to_objects(series), dtype=object)
    if form.get("arrow_backed"):
        return pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(variable, series)))
    return series


def to_arrow(variable: Variable, series: "pd.Series[Any]") -> Any:
    """Return `series` as an Arrow column, of the variable's recorded type if that holds it."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "f":
        converted = arrow.decode_floats(series.to_numpy())
    else:
        converted = pa.array(series)
    if "arrow_type" in variable.form:
        field = arrow.deserialize_field(variable.name, variable.form["arrow_type"])
        return arrow.cast_if_exact(converted, field.type)
    if "digits" in variable.form:  # Decimals in stored data that has no `arrow_type`.
        return arrow.cast_if_exact(converted, pa.decimal128(*variable.form["digits"]))
    return converted


def decode_values(variable: Variable, values: NDArray[Any]) -> "pd.Series[Any]":
    """Return physical values with their missing mask, before any recorded dtype is applied."""
    form, values = variable.form, values.astype(values.dtype.newbyteorder("="))
    if "decimal_scale" in form or form.get("decimal"):
        return pd.Series(arrow.decode_decimals(variable, values), dtype=object)
    if form.get("binary"):
        return pd.Series(arrow.decode_binary(values), dtype=object)
    if values.dtype.kind in "iuf":
        return _decode_numbers(variable, values)
    if form.get("clock") and values.dtype == "m8[ns]":  # `datetime.time` ends at microseconds.
        times = pa.array(values).cast(pa.int64()).cast(pa.time64("ns"))
        return pd.Series(pd.arrays.ArrowExtensionArray(times))
    series: pd.Series[Any] = pd.Series(values, dtype=object if form.get("objects") else None)
    if form.get("clock"):
        return pd.Series(_to_objects((series + _MIDNIGHT).dt.time), dtype=object)
    if values.dtype == "M8[D]":
        return pd.Series(_to_objects(series.dt.date), dtype=object)
    if "zone" in form:
        series = series.dt.tz_localize("UTC").dt.tz_convert(form["zone"])
    return series


def _decode_numbers(variable: Variable, values: NDArray[Any]) -> "pd.Series[Any]":
    missing_mask = variable.find_missing(values)
    if variable.is_packed:
        values = variable.physical(values)
    if values.dtype.kind == "f":
        return pd.Series(np.where(missing_mask, np.nan, values))
    if variable.form.get("dtype") in ("boolean", "bool[pyarrow]"):
        return pd.Series(pd.arrays.BooleanArray(values > 0, missing_mask))
    if variable.form.get("dtype") == "bool":
        return pd.Series(values > 0)
    return pd.Series(pd.arrays.IntegerArray(values, missing_mask) if missing_mask.any() else values)


def _cast_if_exact(series: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    """A feed records its first batch's dtype, and later batches may exceed it."""
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        converted: pd.Series[Any] = series.astype(dtype)
        present = series.notna()
        if isinstance(converted.dtype, pd.PeriodDtype):
            is_exact = (converted.dt.to_timestamp() == series)[present].all()
        else:
            is_exact = converted[present].tolist() == series[present].tolist()
        if is_exact:
            return converted
    if series.dtype.kind in "iuf" and isinstance(series.dtype, np.dtype):
        return pd.Series(pd.array(series.to_numpy()))
    return series


def _from_arrow_series(name: str, series: "pd.Series[Any]") -> Found:
    values = pa.chunked_array(pa.array(series.array))
    found = arrow.encode_column(name, values, is_nullable=True)
    found = found or from_series(name, values.to_pandas())
    arrow_type = arrow.serialize_field(pa.field(name, values.type))
    return with_form(found, arrow_type=arrow_type, arrow_backed=True)


def _from_categorical(name: str, series: "pd.Series[Any]") -> Found:
    categories, codes = series.cat.categories, series.cat.codes.to_numpy()
    is_integer = categories.dtype.kind in "iub"  # Without a mask, a gap would make them floats.
    source: Any = pd.array(categories.to_numpy()) if is_integer else categories.array
    found = from_series(name, pd.Series(source.take(codes, allow_fill=True)))
    levels = (
        categories.to_numpy() if is_integer else from_series(name, categories.to_series()).array
    )
    return with_form(found, exact=True, categories=levels, ordered=bool(series.cat.ordered))


def _to_categorical(variable: Variable, series: "pd.Series[Any]") -> "pd.Series[Any]":
    """Appended rows may have added categories, which follow the recorded ones."""
    recorded = variable.form["categories"]
    levels = recorded if isinstance(recorded, np.ndarray) else np.array(recorded, object)
    categories = pd.Index(decode_values(variable, levels))
    present = series.dropna()
    if not (added := present[~present.isin(categories)]).empty:
        categories = categories.append(pd.Index(added.unique().tolist()))
    codes = np.full(len(series), -1)
    codes[series.notna()] = categories.get_indexer(pd.Index(present))
    return pd.Series(pd.Categorical.from_codes(codes, categories, variable.form["ordered"]))


def _from_objects(name: str, series: "pd.Series[Any]") -> Found:
    kind = pd.api.types.infer_dtype(series.dropna())
    if kind == "date":
        return column(name, pd.to_datetime(series).to_numpy("M8[D]"))
    if kind == "time":
        spans = pd.to_timedelta(series.map(str, na_action="ignore"))
        return column(name, spans.to_numpy("m8[us]"), clock=True)
    if kind == "decimal":
        return column(name, _to_objects(series.map(str, na_action="ignore")), decimal=True)
    if kind == "bytes" and (found := arrow.encode_column(name, pa.array(series))):
        return found
    if kind in (*_TYPED_OBJECT_KINDS, "floating", "mixed-integer-float"):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            present = series.dropna()
            typed = (
                present.convert_dtypes() if kind in _TYPED_OBJECT_KINDS else present.infer_objects()
            )
            if typed.dtype != object and typed.tolist() == present.tolist():
                objects = series.where(series.notna(), None)
                found = from_series(name, objects.astype(typed.dtype))
                return with_form(found, objects=True) if kind == "boolean" else found
    return column(name, _to_objects(series), **({"objects": True} if kind == "string" else {}))


def _get_zone_name(zone: datetime.tzinfo) -> str:
    if isinstance(zone, zoneinfo.ZoneInfo | datetime.timezone):
        return str(zone)
    with contextlib.suppress(ValueError, TypeError, KeyError):  # pytz and dateutil.
        return str(pd.DatetimeTZDtype(tz=pa.timestamp("s", zone).tz).tz)
    return "UTC"


def _to_objects(series: "pd.Series[Any]") -> NDArray[Any]:
    return np.where(series.isna(), np.array(None), series.to_numpy(object))
