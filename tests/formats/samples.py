"""A table and a set of fields with every awkward kind of label."""

import datetime
import decimal

import numpy as np
import pandas as pd
import xarray as xr


def table(rows=12):
    rng = np.random.default_rng(0)
    gaps = np.arange(rows) % 5 == 1
    when = pd.date_range("2024-03-30 20:00", periods=rows, freq="h", tz="Europe/Paris", name="when")
    frame = pd.DataFrame(
        {
            "note": pd.Series(rng.choice(["a", "é", ""], rows)).mask(gaps),
            "level": rng.normal(size=rows).astype(np.float32),
            "count": pd.Series(rng.integers(-128, 128, rows), dtype="Int8").mask(gaps),
            "id": pd.Series(2**62 + rng.permutation(rows), dtype="Int64").mask(gaps),
            "on": rng.random(rows) < 0.5,
            "checked": pd.Series(rng.random(rows) < 0.5, dtype="boolean").mask(gaps),
            "size": pd.Categorical(rng.choice(["s", "l"], rows), ["s", "m", "l"], ordered=True),
            "day": [datetime.date(2024, 1, 1 + n % 28) for n in range(rows)],
            "wait": pd.to_timedelta(rng.integers(0, 999, rows), "ms"),
            "price": [decimal.Decimal(f"{n}.10") for n in range(rows)],
            "flow": pd.Series(rng.normal(size=rows), dtype="Float64").mask(gaps),
        }
    ).set_index(pd.DatetimeIndex(when, freq=None))
    frame.attrs["site"] = "buoy"
    return frame


def fields():
    """As a file stores them: packed, with fills, and with times counted in a model's calendar."""
    rng = np.random.default_rng(0)
    packed = rng.integers(-3000, 3000, (3, 4, 5)).astype(np.int16)
    packed[:, 0, 0] = -32767
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(280)}
    clock = {"units": "days since 2000-01-01", "calendar": "360_day", "bounds": "spans"}
    grid = ("time", "lat", "lon")
    return xr.Dataset(
        {
            "air": (grid, packed, packing | {"_FillValue": np.int16(-32767), "units": "K"}),
            "rain": (grid, rng.random((3, 4, 5), np.float32), {"range": np.float32([0, 1.1])}),
            "spans": (("time", "ends"), 58.0 + np.arange(3)[:, None] + [0, 1]),
            "crs": ((), np.int32(4326)),
            "region": ("lat", np.array(["north", "é", "", "south"], object)),
        },
        {
            "time": ("time", [58.5, 59.5, 60.5], clock),
            "lat": np.float32([50.1, 50.2, 50.3, 50.4]),
            "lon": np.linspace(0, 1, 5) / 3,
        },
        {"title": "a test", "version": np.int16(2)},
    )
