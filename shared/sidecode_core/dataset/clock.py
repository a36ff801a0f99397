"""The moments that labels stand for, on one timeline, so that two datasets can be compared."""

import contextlib
import dataclasses
import datetime
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.dataset.names import (
    find_time_parts,
    is_identifier_name,
    is_row_time_name,
    is_time_name,
    normalize_name,
)
from sidecode_core.dataset.variable import Variable

Moments = NDArray[np.datetime64]  # In microseconds; in UTC if there is a zone; NaT if unknown.
Seconds = NDArray[np.floating]  # Since 1970.

TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)  # The units of Unix time.

_DAY = 86_400
_UNITS = {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}
_UNITS |= {"d": _DAY, "mon": 30.436875 * _DAY, "y": 365.2425 * _DAY}
_SINCE = re.compile(
    r"\s*([a-z]+) +since +(\d{1,4})-(\d\d?)(?:-(\d\d?))?[ t]*(\d\d?)?:?(\d\d?)?:?(\d\d?\.?\d*)?"
    r" *([+-]\d\d?)?:?(\d\d)?"
)
_YEAR_DAYS = {"360_day": 360, "365_day": 365, "noleap": 365, "366_day": 366, "all_leap": 366}
_NAMES = ("valid_time", "time", "timestamp", "datetime", "date")
_ISO = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_SECONDS_BY_PART = {"hour": 3600, "minute": 60, "second": 1}
_SECONDS_BY_DATETIME_UNIT = {"Y": 366 * _DAY, "M": 31 * _DAY, "W": 7 * _DAY, "D": _DAY}
_SECONDS_BY_DATETIME_UNIT |= {"h": 3600, "m": 60}
_MAX_CANDIDATES = 64
_MIN_UNNAMED_ROWS = 8  # Fewer numbers may be valid digit timestamps by chance.
_FARTHEST_SECONDS = 1e12


class _Counting(NamedTuple):
    unit: float  # In seconds.
    origin: float  # In seconds since 1970, by its own calendar.
    year_days: int | None  # If its years are all alike.


class Timeline(NamedTuple):
    moments: Moments
    variables: list[Variable]  # Those that it was read from, the date first.


def moments(variables: Sequence[Variable]) -> Moments | None:
    """Return the moments of `find_timeline(variables)`, if there is a timeline."""
    timeline = find_timeline(variables)
    return None if timeline is None else timeline.moments


@np.errstate(all="ignore")
def find_timeline(variables: Sequence[Variable]) -> Timeline | None:
    """Return the time of each element of `variables`, which are all of one shape.

    Of several times, the index comes first, then one that varies, then the most usual name.
    """
    labels = [variable for variable in variables if variable.values is not None]
    by_name = {variable.name: variable for variable in labels}
    names = [it.name for it in labels if np.asarray(it.values).dtype.kind in "iufOU"]
    parts = {part: by_name[name] for part, name in find_time_parts(names).items()}
    timelines = [
        _add_time_of_day(Timeline(parsed, [variable]), labels, parts)
        for variable in sorted(labels, key=_get_name_rank)[:_MAX_CANDIDATES]
        if (parsed := _parse_moments(variable)) is not None
    ]
    if calendar := _combine_date_parts(parts):
        timelines.append(_add_time_of_day(calendar, labels, parts))
    if not timelines:
        return None
    best = min(timelines, key=_get_timeline_rank)
    return next((timeline for timeline in timelines if _is_refinement(timeline, best)), best)


def _is_refinement(timeline: Timeline, dates: Timeline) -> bool:
    """Return whether `timeline` has the same days as `dates`, and the time of day too."""
    if timeline is dates or np.array_equal(timeline.moments, dates.moments, equal_nan=True):
        return False
    return np.array_equal(timeline.moments.astype("M8[D]"), dates.moments, equal_nan=True)


def _get_name_rank(variable: Variable) -> tuple[bool, bool, int]:
    """Rank by name: a forecast also says when it was issued, and a log when a row was written."""
    words = normalize_name(variable.name)
    if words in _NAMES:
        rank = _NAMES.index(words)
    elif is_row_time_name(variable.name) or "year" in find_time_parts([variable.name]):
        rank = len(_NAMES)
    else:
        is_time = np.asarray(variable.values).dtype.kind == "M" or is_time_name(variable.name)
        rank = len(_NAMES) + (1 if is_time else 2)
    return variable.dims != (variable.name,), not variable.coordinate, rank


def _get_timeline_rank(timeline: Timeline) -> tuple[bool, bool, bool, int]:
    is_not_axis, is_not_coordinate, name_rank = _get_name_rank(timeline.variables[0])
    known = timeline.moments[~np.isnat(timeline.moments)]
    is_constant = not known.size or (timeline.moments.size > 1 and known.min() == known.max())
    return is_not_axis, is_not_coordinate, bool(is_constant), name_rank


def _parse_moments(variable: Variable) -> Moments | None:
    """Parse datetimes, a CF count since a date, ISO text, digit timestamps or Unix time."""
    values = np.asarray(variable.values)
    if values.dtype.kind == "M":
        return _convert_to_microseconds(values)
    if counting := _counting(variable):
        return _as_moments(_counted(variable, counting))
    seconds = None
    if values.dtype.kind in "OU":
        seconds = _parse_iso_text(values)
    if seconds is None and _holds_numbers(values):
        numbers = _get_numbers(variable)
        is_named = is_time_name(variable.name) or is_row_time_name(variable.name)
        if is_named or "time" in variable.name.lower():
            seconds = parse_digit_timestamps(numbers)
            seconds = _parse_unix_time(numbers) if seconds is None else seconds
        elif numbers.size >= _MIN_UNNAMED_ROWS and not is_identifier_name(variable.name):
            seconds = parse_digit_timestamps(numbers)
            if seconds is None and numbers.ndim == 1 and np.all(np.diff(numbers) > 0):
                seconds = _parse_unix_time(numbers)
    return None if seconds is None else _as_moments(seconds)


def _get_numbers(variable: Variable) -> NDArray[np.float64]:
    """Return physical values. Digits with leading zeros are text; other text gives NaN."""
    values = np.asarray(variable.values)
    if dtypes.is_real(values.dtype):
        return variable.physical(values).astype(np.float64)
    numbers = [
        float(it) if isinstance(it, str) and it.isdecimal() else np.nan for it in values.flat
    ]
    return np.reshape(numbers, values.shape)


def _convert_to_microseconds(values: NDArray[np.datetime64]) -> Moments:
    """Return NaT for a date too far from 1970 to count in microseconds."""
    if np.can_cast(values.dtype, "M8[ms]"):
        unit, count = np.datetime_data(values.dtype)
        unit_seconds = (1e-3 if unit == "ms" else _SECONDS_BY_DATETIME_UNIT.get(unit, 1)) * count
        is_near = np.abs(values.astype(np.int64) * float(unit_seconds)) < _FARTHEST_SECONDS
        values = np.where(is_near, values, np.array("NaT", values.dtype))
    return values.astype("M8[us]")


def _holds_numbers(values: NDArray[Any]) -> bool:
    if values.dtype.kind in "OU":
        return _get_first_text(values).isdecimal()
    return dtypes.is_real(values.dtype) and values.size > 0


def _get_first_text(values: NDArray[Any]) -> str:
    return next((word for word in values.flat if isinstance(word, str) and word), "")


def _parse_iso_text(values: NDArray[Any]) -> Seconds | None:
    """Parse ISO timestamps, which pandas leaves as text unless it is told otherwise."""
    if _ISO.match(_get_first_text(values)):
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            seconds = [_parsed(word) if word else np.nan for word in values.flat]
            return np.reshape(seconds, values.shape)
    return None


def _parsed(word: str) -> float:
    moment = datetime.datetime.fromisoformat(word.replace("/", "-").removesuffix(" UTC"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def _as_moments(seconds: Seconds) -> Moments:
    known = np.abs(seconds) < _FARTHEST_SECONDS
    ticks = np.round(np.where(known, seconds, 0) * 1e6).astype(np.int64)
    return np.where(known, ticks.astype("M8[us]"), np.datetime64("NaT", "us"))


def _add_time_of_day(
    dates: Timeline, labels: Sequence[Variable], parts: dict[str, Variable]
) -> Timeline:
    """Add the time of day to `dates` at midnight: tables often give it in other columns."""
    if np.any(dates.moments > dates.moments.astype("M8[D]")):
        return dates
    for variable in labels:
        if variable not in dates.variables and (seconds := _parse_clock(variable)) is not None:
            used = [variable]
            break
    else:
        if "hour" not in parts or not _holds_numbers(np.asarray(parts["hour"].values)):
            return dates
        present = [part for part in _SECONDS_BY_PART if part in parts]
        used = [parts[part] for part in present]
        seconds = np.sum([_get_numbers(parts[it]) * _SECONDS_BY_PART[it] for it in present], axis=0)
        if len(used) == 1 and (hour_minute := _parse_hour_minute(seconds / 3600)) is not None:
            seconds = hour_minute
    offsets = _as_moments(seconds) - np.datetime64(0, "us")
    return Timeline(np.asarray(dates.moments + offsets), dates.variables + used)


def _parse_clock(variable: Variable) -> Seconds | None:
    """Return the seconds since midnight, if `variable` is a time of day."""
    values, words = np.asarray(variable.values), normalize_name(variable.name)
    is_named_time = is_row_time_name(variable.name) and "time" in words
    if values.dtype.kind == "m" and ("clock" in variable.form or is_named_time):
        return np.asarray(values / np.timedelta64(1, "s"))
    if "hour_minute" in find_time_parts([variable.name]) and _holds_numbers(values):
        return _convert_hour_minute(_get_numbers(variable))
    if is_named_time and _holds_numbers(values):
        return _parse_hour_minute(_get_numbers(variable))
    if values.dtype.kind in "OU" and is_named_time:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            seconds = [_parsed(f"1970-01-01T{word}") if word else np.nan for word in values.flat]
            return np.reshape(seconds, values.shape)
    return None


def _parse_hour_minute(numbers: NDArray[np.float64]) -> Seconds | None:
    """Return the seconds since midnight, if `numbers` can only be HHMM."""
    is_invalid = (numbers < 0) | (numbers > 2400) | (numbers % 100 >= 60) | (numbers % 1 > 0)
    return _convert_hour_minute(numbers) if np.any(numbers > 24) and not is_invalid.any() else None


def _convert_hour_minute(numbers: NDArray[np.float64]) -> Seconds:
    return numbers // 100 * 3600 + numbers % 100 * 60


@np.errstate(all="ignore")
def recounted(variable: Variable, like: Variable) -> Variable:
    """Counted as `like` is, if it can be: each file of a series may count from its own date."""
    own, wanted = _counting(variable), _counting(like)
    if own is None or wanted is None or own == wanted or own.year_days != wanted.year_days:
        return variable
    if variable.values is None or like.values is None or "bounds" in variable.attrs:
        return variable
    counts = (_seconds(variable, own) + (own.origin - wanted.origin)) / wanted.unit
    is_whole = (
        not dtypes.is_float(like.values.dtype)
        and np.all(np.abs(counts) < 2**53)
        and not np.any(counts % 1)
    )
    return dataclasses.replace(like, values=counts.astype(np.int64) if is_whole else counts)


def _counting(variable: Variable) -> _Counting | None:
    """By the CF conventions: units such as "hours since 1900-01-01", and a calendar."""
    found = _SINCE.match(str(variable.attrs.get("units", "")).lower())
    if not found or not dtypes.is_real(np.asarray(variable.values).dtype):
        return None
    unit = next((size for start, size in _UNITS.items() if found[1].startswith(start)), np.nan)
    year, month, day, hour, minute, second, zone_hours, zone_minutes = (
        float(part or 0) for part in found.groups()[1:]
    )
    zone = zone_hours * 3600 + math.copysign(zone_minutes * 60, zone_hours)
    origin = (max(day, 1) - 1) * _DAY + hour * 3600 + minute * 60 + second - zone
    calendar = str(variable.attrs.get("calendar", "standard")).lower()
    if days := _YEAR_DAYS.get(calendar):
        like = 2000 if days == 366 else 2001
        into = (
            (month - 1) * 30 * _DAY
            if days == 360
            else _month_start(like, month) - _month_start(like)
        )
        return _Counting(unit, origin + float(into) + (year - 1970) * days * _DAY, days)
    if calendar == "julian" or (calendar != "proleptic_gregorian" and year < 1583):
        march_year = year - (month < 3)  # Julian dates lag by the leap days since dropped.
        origin += (march_year // 100 - march_year // 400 - 2) * _DAY
    return _Counting(unit, origin + float(_month_start(year, month)), None)


def _seconds(variable: Variable, counting: _Counting) -> Seconds:
    """Since its origin."""
    return variable.physical(np.asarray(variable.values, np.float64)) * counting.unit


def _counted(variable: Variable, counting: _Counting) -> Seconds:
    seconds = _seconds(variable, counting) + counting.origin
    if counting.year_days is None:
        return seconds
    # A model's year is stretched over the real one, which keeps its moments apart and in order.
    years, rest = np.divmod(seconds, counting.year_days * _DAY)
    start, end = _month_start(1970 + years), _month_start(1971 + years)
    return start + rest * ((end - start) / (counting.year_days * _DAY))


def _month_start(year: Seconds | float, month: Seconds | float = 1) -> Seconds:
    months = np.asarray((year - 1970) * 12 + month - 1)
    known = np.abs(months) < 1e6
    starts = np.where(known, months, 0).astype(np.int64).astype("M8[M]").astype("M8[s]")
    return np.where(known, starts.astype(np.int64), np.nan)


def _combine_date_parts(parts: dict[str, Variable]) -> Timeline | None:
    """Return the dates of year, month and day columns, or of year and day-of-year columns."""
    day_part = "day" if "month" in parts else "day_of_year"
    used = {part: parts[part] for part in ("year", "month", day_part) if part in parts}
    if "year" not in used or len(used) < 2:
        return None
    if not all(_holds_numbers(np.asarray(variable.values)) for variable in used.values()):
        return None
    numbers = {part: _get_numbers(variable) for part, variable in used.items()}
    seconds = _month_start(numbers["year"], numbers.get("month", 1))
    return Timeline(_as_moments(seconds + (numbers.get(day_part, 1) - 1) * _DAY), [*used.values()])


@np.errstate(invalid="ignore")
def parse_digit_timestamps(numbers: NDArray[np.float64]) -> Seconds | None:
    """Parse YYYYMMDD, with HH, HHMM or HHMMSS after it. Return None unless all are valid or NaN."""
    low, high = (end.reduce(numbers, None, initial=np.nan) for end in (np.fmin, np.fmax))
    for pair_count in range(len(_SECONDS_BY_PART) + 1):
        if 1800_00_00 * 100**pair_count < low and high < 2200_00_00 * 100**pair_count:
            break
    else:
        return None
    dates, clock_digits = np.divmod(numbers, 100**pair_count)
    hhmmss = clock_digits * 100 ** (len(_SECONDS_BY_PART) - pair_count)
    year, month, day = dates // 10_000, dates // 100 % 100, dates % 100
    hour, minute, second = hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100
    is_invalid = (month < 1) | (month > 12) | (day < 1) | (day > 31)
    if np.any(is_invalid | (hour > 24) | (minute > 59) | (second > 60) | (numbers % 1 > 0)):
        return None
    within_month: Seconds = (day - 1) * _DAY + hour * 3600 + minute * 60 + second
    return _month_start(year, month) + within_month


def _parse_unix_time(numbers: NDArray[np.float64]) -> Seconds | None:
    """Parse Unix time from 1973 to 2128, in any unit of `TICKS_PER_SECOND`."""
    low, high = np.fmin.reduce(numbers, None), np.fmax.reduce(numbers, None)
    for ticks in TICKS_PER_SECOND:
        if 1e8 * ticks <= low and high < 5e9 * ticks:
            return numbers / ticks
    return None
