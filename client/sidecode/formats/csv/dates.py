"""Dates and times of day. One spelling must fit the whole column, and only one reading of it."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sidecode.formats.choice import Found
from sidecode.formats.csv.cells import Cells, Text, matches
from sidecode.formats.series import column

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?:{_MONTHS})[a-z]*\.?"
_YEAR = r"\d\d(?:\d\d)?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d",
        rf"\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        rf"{_MONTH}[-/ ]\d\d?(?:st|nd|rd|th)?[-/, ]+{_YEAR}",
    ]
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# One mark throughout: 1:23.45 is minutes and seconds.
_REST = "|".join(rf"[{m}][0-5]\d(?:[{m}][0-5]\d(?:[.,]\d{{1,9}})?)?" for m in ":.")
_TIME = rf"(?P<hour>\d\d?)(?P<rest>{_REST})" + "[ \u202f]?(?P<half>[ap]\\.?m\\.?)?"
_ZONE = r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?"
_MOMENT = rf"(?i){_WEEKDAY}(?P<date>{_DATE})(?:(?:t|_|,? +){_TIME}{_ZONE})?"
_CLOCK = rf"(?i){_TIME}"
PATTERN = r"\d\d?:\d\d.*|" + _MOMENT.removeprefix("(?i)")

_DOTTED_DATE = r"(0[1-9]|[12]\d|3[01])\.(0[1-9]|1[0-2])\.\d\d"
_ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y"]
_ONE_YEAR = np.timedelta64(366, "D")
_NS = 10**9


def parse(cells: Cells, first: str) -> Found | None:
    """`first` is as in `Hints`."""
    if _is_clock(cells):
        spans = _time_of_day(cells, _parts(cells.present, _CLOCK))
        return column(cells.name, cells.spread(spans, "NaT"), clock=True)
    if not matches(cells.sample, _MOMENT).any():
        return None
    if not cells.all_are(matches(cells.present, _MOMENT), "a date"):
        return None
    parts = _parts(cells.present, _MOMENT)
    days = _days(cells, parts["date"], first)
    if (parts["hour"] == "").all():
        return column(cells.name, cells.spread(days, "NaT"))
    moments = days + _time_of_day(cells, parts)
    if np.any(beyond := np.abs(moments.astype("M8[D]") - days) > np.timedelta64(1, "D")):
        raise cells.fault(beyond, "is too far from today to be kept to the nanosecond")
    if (parts["zone"] == "").all():
        return column(cells.name, cells.spread(moments, "NaT"))
    offsets = _offsets(cells, parts["zone"])
    moments = moments - offsets.astype("m8[m]")
    return column(cells.name, cells.spread(moments, "NaT"), **_zone(moments, offsets))


def _is_clock(cells: Cells) -> bool:
    """18.00.00 is one only in a column that is called a time. 25:10 is not: it stays text."""
    sample = cells.sample
    dots = "time" in cells.name.lower() and not matches(sample, _DOTTED_DATE).all()
    hours = r"(?:(?:[01]?\d|2[0-3])(?::" + (r"|\.\d\d\." if dots else "") + r").*|24:00(?::00)?)"
    return not sample.empty and all(
        matches(text, pattern).all()
        for text in (sample, cells.present)
        for pattern in (_CLOCK, hours)
    )


def _parts(text: Text, pattern: str) -> dict[str, Text]:
    """The pattern's groups, empty where they take no part."""
    groups = pc.extract_regex(pa.array(text.str.lower()), f"^(?:{pattern})$")
    return {field.name: pc.struct_field(groups, field.name).to_pandas() for field in groups.type}


def _days(cells: Cells, spelled: Text, first: str) -> NDArray[np.datetime64]:
    codes, distinct = pd.factorize(spelled)
    words = pd.Series([" ".join(re.findall(rf"\d+|{_MONTHS}", date)) for date in distinct])
    orders = [order for order in _ORDERS if not (order.startswith("%m") and "." in distinct[0])]
    is_short = not words.str.contains(r"\d{4}").any()
    if is_short:  # 24-01-31 may begin with its year. With other marks, nobody writes that.
        orders = [order.replace("Y", "y") for order in orders[0 if "-" in distinct[0] else 1 :]]
    readings = [pd.to_datetime(words, format=o, errors="coerce").to_numpy("M8[D]") for o in orders]
    hinted = [days for o, days in zip(orders, readings, strict=True) if o[1].lower() == first]
    readings = [days for days in hinted if not np.isnat(days).any()] or readings
    best = min(readings, key=lambda days: np.count_nonzero(np.isnat(days)))
    if np.isnat(best).any():
        raise cells.fault(np.isnat(best)[codes], "is no date, in the order that the others have")
    for other in readings:
        if not np.isnat(other).any() and (other != best).any():
            raise cells.fault(
                (other != best)[codes],
                "may have its day or its month first: say --csv day-first or --csv month-first",
            )
    if is_short and np.any(far := best > np.datetime64(datetime.date.today(), "D") + _ONE_YEAR):
        raise cells.fault(far[codes], "may be of this century or the last: write the year in full")
    return best[codes]


def _time_of_day(cells: Cells, parts: dict[str, Text]) -> NDArray[np.timedelta64]:
    hour, rest = _integers(parts["hour"]), parts["rest"].str
    minute, second = _integers(rest[1:3]), _integers(rest[4:6])
    has_half, is_late = (parts["half"] != "").to_numpy(), parts["half"].str.startswith("p")
    if np.any(wrong := (hour * 60 + minute > 24 * 60) | (has_half & (hour > 12))):
        raise cells.fault(wrong, "is no time of day")
    hour = np.where(has_half, hour % 12 + 12 * is_late.to_numpy(), hour)
    part = _integers(rest[7:].str.pad(9, "right", "0"))
    unit = "ns" if np.any(part % 1000) else "us" if part.any() else "s"
    spans: NDArray[np.timedelta64] = ((hour * 3600 + minute * 60 + second) * _NS + part).astype(
        "m8[ns]"
    )
    return spans.astype(f"m8[{unit}]")


def _integers(digits: Text) -> NDArray[np.int64]:
    return np.asarray(("0" + digits).astype("int64[pyarrow]"), np.int64)


def _offsets(cells: Cells, zones: Text) -> NDArray[np.int64]:
    """In minutes east."""
    if (bare := (zones == "").to_numpy()).any():
        raise cells.fault(bare, "has no time zone, and others have")
    digits = _integers(zones.str.replace(r"\D", "", regex=True).str.pad(4, "right", "0"))
    minutes = digits // 100 * 60 + digits % 100
    return np.where(zones.str.contains("-"), -minutes, minutes)


def _zone(moments: NDArray[np.datetime64], offsets: NDArray[np.int64]) -> dict[str, Any]:
    """An offset that changes, as it does in summer, is kept with the moments of its changes."""
    order = np.argsort(moments)
    changes = order[np.flatnonzero(np.diff(offsets[order], prepend=offsets[order[0]] - 1))]
    if changes.size > 1:
        return {"zone": "UTC", "changes": moments[changes], "offsets": offsets[changes]}
    return {"zone": str(datetime.timezone(datetime.timedelta(minutes=int(offsets[0]))))}
