"""Evidence of a variable's role in its values."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.roles import CODE_ROLES, NO_EVIDENCE, Confidence, Evidence, Role
from sidecode.roles.metadata import get_position_axis, has_physical_units
from sidecode.roles.references import get_short_name
from sidecode_core import chunks, dtypes, limits
from sidecode_core.dataset import Array, Variable, clock
from sidecode_core.dataset.names import (
    is_plain_time_name,
    is_row_time_name,
    is_time_name,
    normalize_name,
    split_unit,
)

Float64Array = NDArray[np.float64]

MIN_EVIDENCE_VALUES = 8  # Fewer values fit a pattern by chance.
MIN_CODE_VALUES = 32  # The same, for a few small whole numbers.
_MAX_CODE = 9
_MIN_SERIAL_NUMBER = 1e11
_MAX_SAMPLE_VALUES = 1 << 16
_MAX_DEGREES = 360
_PROBE_VALUES = 256
_STEP_TOLERANCE = 1e-3  # Relative to the step.
_MIN_EVEN_FRACTION = 0.8
_MAX_JITTER = 0.25  # Relative to the step.
_MIN_ORDERED_FRACTION = 0.9  # Times restart at each station of a long table.
_UNIX_SECONDS = (6e8, 4e9)  # 1989 to 2096.
# Decimal years, spreadsheet and modified Julian days, and Julian days.
_DAY_COUNT_RANGES = ((1800, 2200), (25_000, 80_000), (2_378_000, 2_525_000))
# Names that are evidence only if the values agree.
_POSSIBLE_TIME_NAME = re.compile(
    r"(\w+_)?(t|ts|\w*time|elapsed|millis|sec|seconds?|hr|jd|stamp|created|updated|modified)(_\w+)?"
)
_POSSIBLE_AXIS_NAME = re.compile(
    r"[xyz]|depth|height|alt(itude)?|level|distance|position|wavelength|freq(uency)?|bin"
)
_POSSIBLE_CODE_NAMES = {
    Role.INDEX: re.compile(r"\w+_(no|nr|num|number|index|key|type)|\w+id|(\w+_)?(fips|wmo|wban)"),
    Role.FLAG: re.compile(r"\w+flags?|(status|quality)_\w+"),
}


def is_stored_as_integer(variable: Variable, array: Array) -> bool:
    """Return whether `array` has integers, or floats that xarray made of them to mask some."""
    if not dtypes.is_float(array.dtype):
        return True
    return bool(variable.form.get("is_integer")) and _has_whole_values(variable, array)


@np.errstate(all="ignore")
def check_name_evidence(evidence: Evidence, variable: Variable, array: Array) -> Evidence:
    """Return `evidence` with more confidence if the values agree with it, and less if not."""
    role, confidence = evidence
    if confidence is Confidence.CERTAIN:
        return evidence
    is_weak_name = confidence is Confidence.POSSIBLE
    if role in CODE_ROLES:
        if not _has_whole_values(variable, array):
            return NO_EVIDENCE if is_weak_name else Evidence(role, Confidence.POSSIBLE)
        is_short = dtypes.is_float(array.dtype) and math.prod(array.shape) < MIN_EVIDENCE_VALUES
        return Evidence(role, Confidence.PROBABLE) if is_short else Evidence(role)
    if is_weak_name:
        return evidence
    name, values = get_short_name(variable), _read_sample(variable, array)
    if role is Role.TIME:
        is_confirmed = _is_timestamp(values) or (
            is_plain_time_name(name) and _can_be_time(name, values)
        )
    elif get_position_axis(name):
        is_confirmed = bool(np.all(np.abs(values) <= _MAX_DEGREES))
    else:
        is_confirmed = normalize_name(split_unit(name)[0]) in ("easting", "northing")
    return Evidence(role) if is_confirmed else evidence


def is_named_timestamp(variable: Variable, array: Array) -> bool:
    """Return whether a column such as `t` holds timestamps. A single row shows that."""
    if len(array.shape) != 1 or not is_row_time_name(get_short_name(variable)):
        return False
    return _is_timestamp(_read_sample(variable, array))


@np.errstate(all="ignore")
def find_value_evidence(variable: Variable, array: Array) -> Evidence:
    """Return what the values of the numeric `array` show."""
    if is_named_timestamp(variable, array):
        return Evidence(Role.TIME)
    has_units = has_physical_units(variable)
    if not has_units and _is_binary(variable, array):
        return Evidence(Role.FLAG)
    if not array.shape:
        return NO_EVIDENCE
    name, values = split_unit(get_short_name(variable))[0], _read_sample(variable, array)
    words, is_column = normalize_name(name), sum(length > 1 for length in array.shape) <= 1
    candidates = [_find_timestamp_evidence(values, words, has_units, is_column)]
    if values.size >= MIN_EVIDENCE_VALUES:
        candidates.append(_find_axis_evidence(values, words, has_units, is_column))
    if not has_units and values.size and _is_whole(values):
        candidates += [
            Evidence(role, Confidence.PROBABLE)
            for role, pattern in _POSSIBLE_CODE_NAMES.items()
            if pattern.fullmatch(words)
        ]
        if is_column and is_time_name(words):  # A numbered name, such as `Year1`.
            candidates.append(Evidence(Role.TIME, Confidence.POSSIBLE))
    if is_column and values.size >= MIN_EVIDENCE_VALUES:
        is_unitless_integer = not has_units and is_stored_as_integer(variable, array)
        candidates.append(_find_column_evidence(values, words, has_units, is_unitless_integer))
    return select_strongest(candidates)


def select_strongest(candidates: Iterable[Evidence]) -> Evidence:
    """Return the first of the most confident `candidates`."""
    present = (evidence for evidence in candidates if evidence != NO_EVIDENCE)
    return max(present, key=lambda evidence: evidence.confidence, default=NO_EVIDENCE)


def is_ordered(values: NDArray[Any]) -> bool:
    """Return whether nearly all steps of `values` go one way."""
    rises = np.count_nonzero(values[1:] > values[:-1])
    falls = np.count_nonzero(values[1:] < values[:-1])
    return bool(max(rises, falls) >= _MIN_ORDERED_FRACTION * (rises + falls) > 0)


def _find_timestamp_evidence(
    values: Float64Array, words: str, has_units: bool, is_column: bool
) -> Evidence:
    """Measurements may have the magnitude of Unix times, so their name and order count too."""
    if not _is_timestamp(values):
        return NO_EVIDENCE
    has_time_name = bool(_POSSIBLE_TIME_NAME.fullmatch(words))
    is_long = values.size >= MIN_EVIDENCE_VALUES
    has_order = is_long and is_ordered(values)
    if has_order and (has_time_name or _has_even_steps(values)):
        return Evidence(Role.TIME)
    if has_order or has_time_name or (is_long and clock.parse_digit_timestamps(values) is not None):
        return Evidence(Role.TIME, Confidence.PROBABLE)
    return Evidence(Role.TIME, Confidence.POSSIBLE) if is_column and not has_units else NO_EVIDENCE


def _find_axis_evidence(
    values: Float64Array, words: str, has_units: bool, is_column: bool
) -> Evidence:
    """Return the evidence of a regular axis, or of one that a grid repeats."""
    axis = _get_distinct_axis(values)
    is_repeated, is_even = axis.size < values.size, _has_even_steps(axis)
    if not (_is_monotonic(axis) if is_repeated else is_even and is_column):
        return NO_EVIDENCE
    role = Role.INDEX if _is_whole(axis) else Role.COORDINATE
    has_axis_name = _POSSIBLE_AXIS_NAME.fullmatch(words) or _POSSIBLE_TIME_NAME.fullmatch(words)
    if has_axis_name:
        return Evidence(role, Confidence.CERTAIN if is_even else Confidence.PROBABLE)
    if has_units or not is_even or not is_column:
        return Evidence(role, Confidence.POSSIBLE)
    return Evidence(role, Confidence.PROBABLE if is_repeated else Confidence.CERTAIN)


def _find_column_evidence(
    values: Float64Array, words: str, has_units: bool, is_unitless_integer: bool
) -> Evidence:
    low, high, steps = values.min(), values.max(), np.diff(values)
    if _POSSIBLE_TIME_NAME.fullmatch(words) and is_ordered(values) and np.median(steps) > 0:
        return Evidence(Role.TIME, Confidence.PROBABLE)
    if _is_monotonic(values):
        if any(first < low and high < last for first, last in _DAY_COUNT_RANGES) and not has_units:
            return Evidence(Role.TIME, Confidence.POSSIBLE)
        if _POSSIBLE_AXIS_NAME.fullmatch(words):
            return Evidence(Role.COORDINATE, Confidence.PROBABLE)
        if is_unitless_integer and steps[0] > 0:
            return Evidence(Role.INDEX, Confidence.POSSIBLE)
        is_near_median = np.abs(steps / np.median(steps) - 1) < _MAX_JITTER
        if is_near_median.mean() >= _MIN_ORDERED_FRACTION:  # An axis with jitter.
            return Evidence(Role.COORDINATE, Confidence.POSSIBLE)
    if is_unitless_integer and low > _MIN_SERIAL_NUMBER:
        return Evidence(Role.INDEX, Confidence.POSSIBLE)
    is_code = values.size >= MIN_CODE_VALUES and -1 <= low < high <= _MAX_CODE
    if is_code and not has_units and _is_whole(values):
        return Evidence(Role.FLAG, Confidence.POSSIBLE)
    return NO_EVIDENCE


def _can_be_time(name: str, values: Float64Array) -> bool:
    """Return whether `values` rise, or are whole numbers under a name such as `month`."""
    if not is_row_time_name(name) and _is_whole(values):
        return True
    if not values.size:
        return True
    steps = np.diff(_get_distinct_axis(values))
    return bool(np.sum(steps > 0) >= _MIN_ORDERED_FRACTION * np.count_nonzero(steps))


def _is_timestamp(values: Float64Array) -> bool:
    """Return whether all of `values` are Unix times in one unit, or digits such as 20240131."""
    if not values.size:
        return False
    (first, last), low, high = _UNIX_SECONDS, values.min(), values.max()
    if any(first * ticks < low and high < last * ticks for ticks in clock.TICKS_PER_SECOND):
        return True
    return clock.parse_digit_timestamps(values) is not None


def _get_distinct_axis(values: Float64Array) -> Float64Array:
    """Return the axis that `values` repeat or tile, as in a flattened grid; or else `values`."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    if starts.size > 2 and np.ptp(np.diff(starts)) == 0:  # Runs of one length.
        values = values[starts]
    restarts = np.flatnonzero(values == values[0])
    if restarts.size > 1 and (period := restarts[1]) <= values.size // 2:
        return values[:period] if np.array_equal(values[period:], values[:-period]) else values
    return values


def _is_monotonic(values: Float64Array) -> bool:
    steps = np.diff(values)
    return bool(steps.size and (steps.min() > 0 or steps.max() < 0))


def _has_even_steps(values: Float64Array) -> bool:
    """Return whether `values` are a regular axis, from which a few rows may be missing."""
    if values.size < 3 or not _is_monotonic(values):
        return False
    steps = np.diff(values)
    is_usual = np.abs(steps / np.median(steps) - 1) <= _STEP_TOLERANCE
    return bool(is_usual.mean() >= _MIN_EVEN_FRACTION)


def _is_binary(variable: Variable, array: Array) -> bool:
    """Return whether `array` holds both 0 and 1, and nothing else."""
    zero_count = one_count = 0
    for values in _read_valid_values(variable, array):
        zeros, ones = int(np.sum(values == 0)), int(np.sum(values == 1))
        if zeros + ones < values.size:
            return False
        zero_count, one_count = zero_count + zeros, one_count + ones
    return zero_count > 0 < one_count and math.prod(array.shape) >= MIN_EVIDENCE_VALUES


def _is_whole(values: Float64Array) -> bool:
    return bool(np.all(values == np.rint(values)))


def _has_whole_values(variable: Variable, array: Array) -> bool:
    if not dtypes.is_float(array.dtype) and not variable.is_packed:
        return True
    return all(map(_is_whole, _read_valid_values(variable, array)))


def _read_valid_values(variable: Variable, array: Array) -> Iterator[Float64Array]:
    """Yield the values of a small probe, which settles most questions, and then of each chunk."""
    if math.prod(array.shape) > _PROBE_VALUES:
        *outer_shape, length = array.shape
        probe = (*(slice(size // 2, size // 2 + 1) for size in outer_shape),)
        yield _read_box(variable, array, (*probe, slice(0, min(length, _PROBE_VALUES))))
    for box in chunks.cut(array.shape, limits.CHUNK_VALUES):
        yield _read_box(variable, array, box)


def _read_sample(variable: Variable, array: Array) -> Float64Array:
    """Return the first valid values in C order, as `_read_box` does."""
    box, remaining_count = list[slice](), _MAX_SAMPLE_VALUES
    for length in reversed(array.shape):
        box.insert(0, slice(0, min(length, remaining_count)))
        remaining_count //= max(box[0].stop, 1)
    return _read_box(variable, array, tuple(box))


def _read_box(variable: Variable, array: Array, box: chunks.Box) -> Float64Array:
    """Return the physical values in `box` that are not missing, flat."""
    values = variable.physical(np.ravel(array[box])).astype(np.float64)
    return values[np.isfinite(values)]
