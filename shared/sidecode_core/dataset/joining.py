"""Concatenating the batches of one variable, and checking that they mean the same."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.dataset import clock, forms, promotion
from sidecode_core.dataset.attributes import to_json
from sidecode_core.dataset.variable import CF_FILL_ATTRIBUTES, Variable
from sidecode_core.errors import InputError

# The attributes that say what a stored number means. All batches must agree on them.
SEMANTIC_ATTRIBUTES = (
    *("units", "calendar", "scale_factor", "add_offset", "_FillValue", "missing_value"),
    *("valid_range", "valid_min", "valid_max", "flag_values", "flag_masks", "flag_meanings"),
    *("standard_name", "positive", "_Unsigned", "_Encoding", "dtype"),
)
# Those names and their synonyms outside CF, without separators.
_SEMANTIC_NAME = re.compile(
    "|".join(key.replace("_", "") for key in SEMANTIC_ATTRIBUTES)
    + r"|.*units?|units?ofmeasure(?:ment)?|uom|slope|intercept|gain|factor|multiplier"
    + r"|(?:data)?(?:scal(?:e|ing)(?:factor)?|(?:add)?offset)s?",
    re.IGNORECASE,
)

_TIME_UNIT = re.compile(r"^\s*\w+(?= +since )", re.IGNORECASE)
_TIME_ATOL_US, _TIME_RTOL = 5e-4, 2.0**-51  # Half a nanosecond, plus the precision of float64.


def group_by_name(batches: Sequence[Sequence[Variable]]) -> list[list[Variable]]:
    """Return each variable's parts, in the first batch's order. Raises InputError."""
    by_name = [{variable.name: variable for variable in batch} for batch in batches]
    for batch in by_name:
        if batch.keys() != by_name[0].keys():
            raise InputError(f"cannot append {', '.join(batch)} to {', '.join(by_name[0])}")
    return [[batch[name] for batch in by_name] for name in by_name[0]]


def concatenate_variable(parts: Sequence[Variable], axis: int | None, validate: bool) -> Variable:
    """Join `parts` along `axis`, which is None for a variable that does not grow.

    With `validate`, raise InputError unless the result represents every part exactly.
    """
    parts = _convert_time_units(parts, validate)
    first, values = parts[0], None
    fill = next((part.attrs["_FillValue"] for part in parts if promotion.is_nullable(part)), None)
    if validate:
        for part in parts[1:]:
            if difference := _find_difference(first, part, axis):
                raise InputError(f"cannot append {first.name!r}: it differs in its {difference}")
        if fill is not None and any(_contains_value(part, fill) for part in parts):
            raise InputError(
                f"cannot append {first.name!r}: it holds {fill}, which marks a missing value in"
                " another batch"
            )
    if first.values is not None:
        if axis is None:
            return first
        values = promotion.concatenate_values(parts, axis, validate)
    attrs, form = first.attrs, forms.merge_forms(parts, values)
    if fill is not None:
        attrs = attrs | {"_FillValue": fill}
        form.setdefault("dtype", promotion.NULLABLE_DTYPES[fill.dtype.name])
    joined = dataclasses.replace(first, values=values, attrs=attrs, form=form)
    return joined if values is None else promotion.adapt_to_dtype(joined, values.dtype)


def get_text_type(values: NDArray[Any]) -> type | None:
    """Return `str` or `bytes`, or None if all of `values` are missing."""
    word = next((word for word in values.flat if word is not None), None)
    return None if word is None else bytes if isinstance(word, bytes) else str


def _contains_value(part: Variable, value: Any) -> bool:
    if part.values is None or part.values.dtype.kind not in "iu":
        return False
    return bool(np.any(promotion.select_present(part, part.values) == value))


def _convert_time_units(parts: Sequence[Variable], validate: bool) -> Sequence[Variable]:
    """Count all times from the first part's origin, in its unit or else in a finer one.

    Whole counts are preferred, since readers round a large fractional one.
    """
    first, units = parts[0], str(parts[0].attrs.get("units"))
    if not _TIME_UNIT.match(units) or all(str(p.attrs.get("units")) == units for p in parts):
        return parts
    if not first.is_packed:
        conversions = (
            [clock.recounted(part, like) for part in parts]
            for like in (first, _replace_time_unit(first, "seconds"))
        )
        exact = [each for each in conversions if all(map(_is_exact_conversion, parts, each))]
        if whole := next((each for each in exact if not any(map(_has_fractions, each))), None):
            return whole
        rounded = [_convert_to_whole_microseconds(part, first) for part in parts]
        if all(rounded):
            return list(filter(None, rounded))
        if exact:
            return exact[0]
    return parts if validate else [clock.recounted(part, first) for part in parts]


def _replace_time_unit(variable: Variable, unit: str) -> Variable:
    """Return a template for `clock.recounted`, with the origin of `variable`."""
    units = _TIME_UNIT.sub(unit, str(variable.attrs.get("units")))
    return dataclasses.replace(variable, attrs=variable.attrs | {"units": units})


def _count_microseconds(variable: Variable, like: Variable) -> NDArray[np.float64]:
    """Return the times of `variable` in microseconds since the origin of `like`."""
    converted = clock.recounted(variable, _replace_time_unit(like, "microseconds"))
    return np.asarray(converted.values, np.float64)


def _convert_to_whole_microseconds(part: Variable, first: Variable) -> Variable | None:
    """Return None unless each time is a whole number of microseconds since `first`'s origin."""
    like = _replace_time_unit(first, "microseconds")
    if clock.recounted(part, like) is part:
        return part if part.attrs.get("units") == like.attrs["units"] else None
    own_counts = _count_microseconds(part, part)
    origin = Variable(part.name, (), np.zeros(1), attrs=_get_time_attributes(part))
    counts = np.rint(own_counts) + np.rint(_count_microseconds(origin, first))
    if np.any(np.abs(counts) > 2**53) or not _are_same_instants(np.rint(own_counts), own_counts):
        return None
    if like.attrs["units"] != first.attrs["units"]:  # Then NaN marks every missing time.
        attrs = {key: value for key, value in like.attrs.items() if key not in CF_FILL_ATTRIBUTES}
        form = {key: value for key, value in like.form.items() if key != "fill_value"}
        like = dataclasses.replace(like, attrs=attrs, form=form)
    # Readers decode integers exactly. A float's fill value would not fit them.
    has_float_fill = dtypes.is_float(np.asarray(first.values).dtype) and bool(like.fills)
    is_integer = not (has_float_fill or np.isnan(counts).any())
    return dataclasses.replace(like, values=counts.astype(np.int64) if is_integer else counts)


def _get_time_attributes(variable: Variable) -> dict[str, Any]:
    return {key: variable.attrs[key] for key in ("units", "calendar") if key in variable.attrs}


def _are_same_instants(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Both count microseconds."""
    return np.allclose(actual, expected, _TIME_RTOL, _TIME_ATOL_US, equal_nan=True)


def _has_fractions(variable: Variable) -> bool:
    values = np.asarray(variable.values)
    with np.errstate(invalid="ignore"):
        return dtypes.is_float(values.dtype) and bool(np.any(values % 1 > 0))


def _is_exact_conversion(original: Variable, converted: Variable) -> bool:
    """Whole counts must stay whole, and fractional ones must keep their instant to 1 ns."""
    if converted is original:
        return True
    if _has_fractions(original):
        return _are_same_instants(
            _count_microseconds(converted, original), _count_microseconds(original, original)
        )
    before, after = np.asarray(original.values), np.asarray(converted.values)
    is_large = np.abs(before.astype(np.float64)) > 2**53
    is_too_large = (np.abs(after) > 2**53) | (is_large & ~np.isnan(after))
    return not (_has_fractions(converted) or is_too_large.any())


def _find_difference(first: Variable, other: Variable, axis: int | None) -> str | None:
    if first.dims != other.dims:
        return "dimensions"
    if (first.values is None) != (other.values is None):
        return "role: it is a label in only one"
    if conflict := forms.find_form_conflict(first, other):
        return conflict
    is_boolean = promotion.is_boolean(first)
    if is_boolean != promotion.is_boolean(other):
        return "type: it is boolean in only one"
    # Any numeric column can take missing values, and an earlier version recorded no default fill.
    first, other = (
        dataclasses.replace(part, form=peer.form | part.form, attrs=_get_attributes(part))
        for part, peer in ((first, other), (other, first))
    )
    for key in filter(_is_semantic_attribute, first.attrs | other.attrs):
        if to_json(first.attrs.get(key)) != to_json(other.attrs.get(key)):
            return key
    if first.marks != other.marks:
        return "fill value or valid range"
    if first.values is None or other.values is None:
        return None
    if axis is None:
        return None if _are_equal(first.values, other.values) else "values"
    kinds = {first.values.dtype.kind, other.values.dtype.kind}
    if kinds <= set("OSU"):
        if {get_text_type(first.values), get_text_type(other.values)} == {str, bytes}:
            return "type (text and bytes)"
    elif len(kinds) > 1 and not (is_boolean or kinds <= set("iuf")):
        return f"type ({first.values.dtype} and {other.values.dtype})"
    shapes = {part.shape[:axis] + part.shape[axis + 1 :] for part in (first.values, other.values)}
    return "shape" if len(shapes) > 1 else None


def _is_semantic_attribute(key: str) -> bool:
    return bool(_SEMANTIC_NAME.fullmatch(re.sub(r"[\W_]", "", key)))


def _get_attributes(variable: Variable) -> dict[str, Any]:
    is_nullable = promotion.is_nullable(variable)
    return {k: v for k, v in variable.attrs.items() if not (is_nullable and k == "_FillValue")}


def _are_equal(one: NDArray[Any], other: NDArray[Any]) -> bool:
    is_same_kind = one.dtype.kind == other.dtype.kind
    has_nan = dtypes.is_float(one.dtype) or one.dtype.kind in "Mm"
    return is_same_kind and np.array_equal(one, other, equal_nan=has_nan)
