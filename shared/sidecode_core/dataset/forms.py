"""Merging `Variable.form`, the encoding of a variable, across the batches of a feed."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.dataset.attributes import to_json
from sidecode_core.dataset.promotion import UNTYPED_KEY
from sidecode_core.dataset.variable import Attributes, Variable

BATCH_KEYS = ("words", "missing_text")  # They describe one batch's cells, and are not stored.

_TYPE_KEYS = ("clock", "decimal", "decimal_scale", "binary")
# These describe the joined values only if all parts agree on them.
_UNANIMOUS_KEYS = ("arrow_type", "fill_option", UNTYPED_KEY)
_ZONE_KEYS = ("zone", "changes", "offsets")
_NUMERIC_DTYPE = re.compile(r"(u?int\d+|float\d*|double)(\[pyarrow\])?", re.IGNORECASE)
_FIXED_ZONE = re.compile(r"UTC(?:([-+])(\d\d):(\d\d))?")


def find_form_conflict(first: Variable, other: Variable) -> str | None:
    """Return the property by which the two cannot share one form, if there is one."""
    forms = first.form, other.form
    for key in _TYPE_KEYS:
        if to_json(first.form.get(key)) != to_json(other.form.get(key)):
            return f"type ({key})"
    dtypes = {str(form.get("dtype", "another dtype")) for form in forms}
    if len(dtypes) > 1 and any(dtype.startswith("period") for dtype in dtypes):
        return f"dtype ({' and '.join(sorted(dtypes))})"
    if ("zone" in first.form) != ("zone" in other.form):  # A local time would pass for UTC.
        return "time zone, which only one has"
    zones = [str(form.get("zone")) for form in forms]
    if zones[0] != zones[1] and not all(map(_FIXED_ZONE.fullmatch, zones)):
        return f"time zone ({zones[0]} and {zones[1]})"
    if any(form.get("ordered") for form in forms):
        categories = [np.ravel(form.get("categories", ())).tolist() for form in forms]
        is_prefix = all(one == two for one, two in zip(*categories, strict=False))
        if not (is_prefix and all(form.get("ordered") for form in forms)):
            return "order of categories"
    return None


def merge_forms(parts: Sequence[Variable], values: NDArray[Any] | None) -> Attributes:
    """Return a form that suits every part. `values` are theirs, joined, if they are labels."""
    forms = [part.form for part in parts]
    merged = {key: value for key, value in forms[0].items() if key not in BATCH_KEYS}
    for key in ("fill_value", "valid_range"):  # Feeds of earlier versions did not record these.
        merged |= next(({key: form[key]} for form in forms if key in form), {})
    for key in _UNANIMOUS_KEYS:
        if not _have_equal(forms, key):
            merged.pop(key, None)
    if not _have_equal(forms, "dtype"):
        merged.pop("dtype", None)
        merged |= _promote_dtypes([form.get("dtype") for form in forms])
    # A sender's form may hold anything. What cannot be merged stays as in the first part.
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if "categories" in merged and not _have_equal(forms, "categories"):
            merged["categories"] = _unite([f["categories"] for f in forms if "categories" in f])
        if "digits" in merged and not _have_equal(forms, "digits"):
            digits = [form["digits"] for form in forms if "digits" in form]
            scale = max(own_scale for _, own_scale in digits)
            merged["digits"] = (scale + max(total - own for total, own in digits), scale)
        if values is not None and "zone" in merged:
            if values.dtype.kind != "M":
                merged = {key: merged[key] for key in merged if key not in _ZONE_KEYS}
            elif not _have_equal(forms, *_ZONE_KEYS):
                merged |= _merge_offsets(parts, values)
    return merged


def find_utc_offsets(form: Attributes, times: NDArray[Any]) -> NDArray[np.int64]:
    """Return the minutes east of UTC at each of `times`, for a `form` that has "changes"."""
    indices = np.maximum(np.searchsorted(form["changes"], times, "right") - 1, 0)
    return np.asarray(form["offsets"], np.int64)[indices]


def _have_equal(forms: Sequence[Attributes], *keys: str) -> bool:
    return all(len({repr(to_json(form.get(key))) for form in forms}) == 1 for key in keys)


def _promote_dtypes(names: Sequence[Any]) -> Attributes:
    """Return the pandas extension dtype that holds all of `names`. None is a NumPy dtype."""
    matches = [_NUMERIC_DTYPE.fullmatch(str(name)) for name in names if name is not None]
    if not all(matches):
        return {}
    aliases = {"float": "float32"}  # As Arrow names it.
    try:
        dtypes = {np.dtype(aliases.get(m[1].lower(), m[1].lower())) for m in matches if m}
    except TypeError:
        return {}
    dtype = np.result_type(*dtypes)
    if None in names and dtype.name != "uint64":
        dtype = np.result_type(dtype, np.int64)
    return {"dtype": dtype.name.capitalize().replace("Uint", "UInt")}


def _unite(categories: Sequence[Any]) -> Any:
    if all(isinstance(each, np.ndarray) for each in categories):
        joined = np.concatenate(categories)
        return joined[np.sort(np.unique(joined, return_index=True)[1])]
    return list(dict.fromkeys(itertools.chain.from_iterable(categories)))


def _merge_offsets(parts: Sequence[Variable], times: NDArray[Any]) -> Attributes:
    """Return UTC offsets that vary by row, as the times of their changes and minutes east."""
    offsets = np.concatenate([_get_offsets(part).ravel() for part in parts])
    times = times.ravel()
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnat(times))]
    changes = order[np.flatnonzero(np.diff(offsets[order], prepend=offsets[order[0]] - 1))]
    zone = datetime.timezone(datetime.timedelta(minutes=int(offsets[order[0]])))
    return {
        "zone": "UTC" if changes.size > 1 else str(zone),
        "changes": times[changes],
        "offsets": offsets[changes],
    }


def _get_offsets(part: Variable) -> NDArray[np.int64]:
    times, form = np.asarray(part.values), part.form
    if "changes" in form:
        return find_utc_offsets(form, times)
    if not (match := _FIXED_ZONE.fullmatch(form["zone"])):
        raise ValueError(f"{form['zone']} has no fixed offset")
    minutes = 60 * int(match[2] or 0) + int(match[3] or 0)
    return np.full(times.shape, -minutes if match[1] == "-" else minutes, np.int64)
