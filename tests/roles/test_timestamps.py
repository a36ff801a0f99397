"""Tables are matched by time, however they spell it."""

import numpy as np
import pandas as pd
import pytest

from sidecode.arrays import as_dataset
from sidecode.formats.lazy import whole
from sidecode_server.matching import match

TIMES = pd.date_range("2023-12-30", periods=200, freq="30min")
VALUES = np.random.default_rng(0).normal(size=TIMES.size)
UNIX_SECONDS = TIMES.as_unit("s").astype("int64")


def format_digits(pattern):
    return TIMES.strftime(pattern).astype(int)


TIME_COLUMNS = {
    "constant range first": {"_start": TIMES[0], "_stop": TIMES[-1], "_time": TIMES},
    "constant issue time": {"time": TIMES[0], "target": TIMES},
    "date before timestamp": {"date": TIMES.normalize(), "observed": TIMES},
    "YYYYMMDDHHMM": {"TIMESTAMP_START": format_digits("%Y%m%d%H%M")},
    "YYYYMMDDHHMMSS unnamed": {"obs": format_digits("%Y%m%d%H%M%S")},
    "digits as text": {"MESS_DATUM": TIMES.strftime("%Y%m%d%H%M")},
    "date and HHMM": {"Date": format_digits("%Y%m%d"), "HrMn": format_digits("%H%M")},
    "date and time as HHMM": {"date": TIMES.normalize(), "time": format_digits("%H%M")},
    "date and time as text": {"Date": TIMES.strftime("%Y/%m/%d"), "Time": TIMES.strftime("%H:%M")},
    "date, hour and minute": {"date": TIMES.normalize(), "hour": TIMES.hour, "min": TIMES.minute},
    "day of year": {"Year": TIMES.year, "DoY": TIMES.day_of_year, "Hour": UNIX_SECONDS / 3600 % 24},
    "abbreviated parts": {
        "#YY": TIMES.year,
        "MM": TIMES.strftime("%m"),
        "DD": TIMES.day,
        "hh": TIMES.hour,
        "mm": TIMES.strftime("%M"),
    },
    "unix seconds": {"t": UNIX_SECONDS},
    "unix milliseconds unnamed": {"received": UNIX_SECONDS * 1000},
}


@pytest.mark.parametrize("spelling", TIME_COLUMNS)
def test_side_rows_are_matched_by_time(spelling):
    spelled = pd.DataFrame({**TIME_COLUMNS[spelling], "value": VALUES})
    plain = pd.DataFrame({"time": TIMES, "value": VALUES})
    for source_table, side_table in ((spelled, plain), (plain, spelled)):
        source = as_dataset(source_table[30:130].reset_index(drop=True))
        (view,) = match((100,), source.labels, 0, as_dataset(side_table), most=1)
        np.testing.assert_allclose(whole(view), VALUES[30:130], rtol=1e-6)


def test_identifier_in_the_range_of_unix_time_is_not_a_time():
    table = pd.DataFrame({"order_id": UNIX_SECONDS, "value": VALUES})
    assert as_dataset(table).labels.times is None
