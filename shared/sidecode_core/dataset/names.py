"""What a variable's name says about it. The sender's role rule and the clock share this."""

import functools
import itertools
import re
from collections.abc import Iterable

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_NAME_WITH_UNIT = re.compile(r"([^(\[]+)[(\[]([^)\]]*)[)\]]\s*")

# Words that mark a time wherever they occur in a name.
_TIME_WORDS = frozenset(
    {"timestamp", "datetime", "date", "datum", "fecha", "epoch", "unix", "unixtime", "utc", "gmt"}
    | {
        "doy",
        "jday",
        "yday",
        "mjd",
        "bjd",
        "hjd",
        "julian",
        "hhmm",
        "hhmmss",
        "hrmn",
        "zeitstempel",
    }
)
# Words that say which time it is, in what unit or in which zone.
_QUALIFIER = (
    r"(start|end|stop|begin|valid|obs|observation|mess|measurement|sample|sampling|event|local"
    r"|gps|device|logger|log|record|system|server|elapsed|forecast|lead|reference|ref|init"
    r"|utc|gmt|lst|iso|unix|epoch|decimal|dec|frac|fractional|julian|stamp"
    r"|s|ms|us|ns|sec|seconds|min|minutes|h|hr|hrs|hours|days|years|offset|ces?t|[ecmp][sd]t)"
)
_TIMESTAMP_NOUN = (
    r"(time|times|date|date_?time|timestamp|datum|fecha|zeit|zeitstempel|when|epoch|unix|unixtime"
    r"|utc|t|ts|dt)"
)
_TIMESTAMP_NAME = re.compile(rf"({_QUALIFIER}_)*{_TIMESTAMP_NOUN}(_{_QUALIFIER})*")
_CALENDAR_NOUN = (
    r"(year|yr|month|week|weekday|dow|day|hour|minute|second|doy|jday|yday|mjd|hhmm|hhmmss|hr_?mn)"
)
_PLAIN_TIME_NAME = re.compile(
    rf"({_QUALIFIER}_)*(time|times|zeit|when|(?!second){_CALENDAR_NOUN})"
    rf"(_{_QUALIFIER}|_ending|_since_\w+)*"
    rf"|(time|{_CALENDAR_NOUN})_?of_?{_CALENDAR_NOUN}|time_{_CALENDAR_NOUN}|hh|yy"
    r"|yy(yy)?(_?mm(_?dd(_?hh(_?mm(_?ss)?)?)?)?|_?ddd)?|ymdh?"
)
_EVENT_TIME_NAME = re.compile(
    r"(day|hour|minute|second|week|month|time)_?of_?\w+|\w+_at"
    r"|(arrival|arr|departure|dep|pickup|dropoff|scan|acquisition|creation|origin)_?time"
)
_PART_NAMES = {
    "year": ("year", "yr", "yyyy", "yy"),
    "month": ("month", "mo", "mon"),
    "day": ("day", "dy", "dd"),
    "day_of_year": ("doy", "jday", "yday", "day_of_year", "dayofyear", "julian_day"),
    "hour": ("hour", "hr", "hh"),
    "hour_minute": ("hhmm", "hr_mn", "hrmn"),
    "minute": ("minute", "min", "mn", "mi"),
    "second": ("second", "sec", "ss"),
}
_MM_NEIGHBOURS = {"month": "dd", "minute": "hh"}
# An abbreviation is a part of a time only beside one of the next larger parts.
_LARGER_PARTS = {
    "month": {"year"},
    "day": {"month"},
    "hour": {"day", "day_of_year"},
    "minute": {"hour"},
    "second": {"minute", "hour_minute"},
}
_IDENTIFIER_WORDS = frozenset({"id", "ids", "uid", "uuid", "guid", "idx", "rowid"})
_IDENTIFIER_NAME = re.compile(r"key|zip|(\w+_|zip|post)?code")


@functools.lru_cache(maxsize=1 << 14)
def normalize_name(name: str) -> str:
    """Return the words of `name` in lower case, joined by underscores."""
    return "_".join(_WORD.findall(name.replace("DoY", "Doy"))).lower()


def split_unit(name: str) -> tuple[str, str]:
    """Return `name` without its bracketed unit, as in `Time (s)`, and that unit or ""."""
    match = _NAME_WITH_UNIT.fullmatch(name)
    return (match[1].strip(), match[2].strip()) if match else (name, "")


def is_numbered_name(name: str) -> bool:
    """Return whether `name` has a digit: `day_7` and `sensor_2` are columns of a wide table."""
    return any(map(str.isdigit, split_unit(name)[0]))


def is_identifier_name(name: str) -> bool:
    """Return whether `name` alone shows an identifier."""
    words = normalize_name(name)
    has_word = not _IDENTIFIER_WORDS.isdisjoint(words.split("_"))
    return has_word or bool(_IDENTIFIER_NAME.fullmatch(words))


def is_time_name(name: str) -> bool:
    """Return whether `name` alone shows a time or a part of one."""
    if not _TIME_WORDS.isdisjoint(normalize_name(name).split("_")):
        return True
    words = normalize_name(split_unit(name)[0])
    if is_numbered_name(name):
        return words in ("time", "zeit")
    return bool(_PLAIN_TIME_NAME.fullmatch(words) or _EVENT_TIME_NAME.fullmatch(words))


def is_plain_time_name(name: str) -> bool:
    """Return whether all of `name` is about time, as `start_date` is and `sales_to_date` is not."""
    words = normalize_name(split_unit(name)[0])
    return is_time_name(name) and bool(
        _PLAIN_TIME_NAME.fullmatch(words) or _TIMESTAMP_NAME.fullmatch(words)
    )


def is_row_time_name(name: str) -> bool:
    """Return whether `name` suits a row's own timestamp, as `t` does and `birth_date` does not."""
    return bool(_TIMESTAMP_NAME.fullmatch(normalize_name(split_unit(name)[0])))


def find_time_parts(names: Iterable[str]) -> dict[str, str]:
    """Return, for each calendar part ("year" to "second"), the name of the column that holds it."""
    columns: dict[str, list[str]] = {}
    for name in itertools.filterfalse(is_numbered_name, names):
        columns.setdefault(normalize_name(name), []).append(name)
    if "max" in columns:
        columns.pop("min", None)
    parts: dict[str, str] = {}
    for part, spellings in _PART_NAMES.items():
        has_larger_part = not _LARGER_PARTS.get(part, set()).isdisjoint(parts)
        candidates = [words for words in spellings if has_larger_part or is_time_name(words)]
        # "mm" is also millimetres, so it needs a neighbour in the same notation.
        if has_larger_part and _MM_NEIGHBOURS.get(part) in columns:
            candidates.append("mm")
        if words := next((words for words in candidates if columns.get(words)), None):
            parts[part] = columns[words].pop(0)
    return parts
