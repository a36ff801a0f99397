"""Feeds that release 0002 of the catalogue acknowledged, and then returned wrongly or not at all.

`frozen/0002.zip` was written by running this file with that release's packages. Never change it.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode_core.dataset import columns
from sidecode_core.network import Address
from sidecode_server.service.server import serving
from sidecode_server.service.settings import Settings
from sidecode_server.storage.settings import StorageSettings

ARCHIVE = Path(__file__).parent / "frozen" / "0002.zip"


def make_column(name, values, dtype):
    return pd.DataFrame({name: pd.Series(values, dtype=dtype), "level": 1.5})


def make_notes(start, notes):
    times = pd.Timestamp("2024") + pd.to_timedelta(np.arange(start, start + len(notes)), "s")
    variables = {"level": ("time", np.ones(len(notes), "f4")), "note": ("time", np.array(notes))}
    return xr.Dataset(variables, {"time": times})


# Two rows and then one stay in two segments. One and then one are merged under the first's dtype.
NARROWED = {
    f"{name}-{row_count}": [
        make_column(name, [small] * row_count, first),
        make_column(name, [large], second),
    ]
    for name, small, first, large, second in [
        ("count", 5, "Int16", 100_000, "Int32"),
        ("id", 5, "UInt8", -500, "Int64"),
        ("lat", 1.5, "Float32", 51.123456789, "Float64"),
        ("grade", 5, pd.CategoricalDtype(np.int8([5])), 500, "category"),
    ]
    for row_count in (1, 2)
}
TIMES = {
    "period-merged": [(["2024-01"], "period[M]"), (["2024-02-15"], "period[D]")],
    "period-split": [(["2024-01"] * 2, "period[M]"), (["2024-02-15"], "period[D]")],
    "units": [
        (["2500"] * 4, "M8[s]"),
        (["2024"] * 2, "M8[s]"),
        (["2024-01-01 00:00:00.5"], "M8[ns]"),
    ],
    "no-unit": [
        (["2500"] * 4, "M8[s]"),
        (["2024"] * 2, "M8[s]"),
        (["2024-01-01 00:00:00.000000001"], "M8[ns]"),
    ],
}
FEEDS = {
    **NARROWED,
    **{name: [make_column("time", *it) for it in batches] for name, batches in TIMES.items()},
    "padded": [
        make_notes(0, ["x" * 1000]),
        *(make_notes(1 + 35_000 * index, ["ok"] * 35_000) for index in range(2)),
    ],
    "text": [make_notes(0, [str(row) * 400 for row in range(4)]), make_notes(4, ["ok"])],
}


@pytest.fixture
def server(start_server, tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path / "data")
    with start_server() as running:
        yield running


def test_narrowed_values_are_read_back_and_appended_to(admin, link):
    for name, batches in NARROWED.items():
        expected = [value for batch in batches for value in batch.iloc[:, 0]]
        assert admin.get(name).iloc[:, 0].tolist() == expected, name
        with link.stream(name, lossless=True) as stream:
            stream.extend(batches[-1])
        assert admin.get(name).iloc[:, 0].tolist() == [*expected, expected[-1]], name


def test_times_of_mixed_units_are_read_back(admin):
    for name, batches in TIMES.items():
        expected = [pd.Timestamp(text) for texts, _ in batches for text in texts]
        assert [pd.Timestamp(str(time)) for time in admin.get(name)["time"]] == expected, name


def test_text_beyond_the_limits_is_read_back(admin, monkeypatch):
    monkeypatch.setattr(columns, "MOST_TEXT_BYTES", 1000)
    for name in ("padded", "text"):
        expected = [note for batch in FEEDS[name] for note in batch["note"].values.tolist()]
        assert admin.get(name)["note"].values.tolist() == expected


def write_archive():
    any_port = Address("127.0.0.1", 0)
    with tempfile.TemporaryDirectory() as directory:
        with (
            serving(Settings(StorageSettings(Path(directory)), any_port, any_port)) as server,
            sidecode.connect(str(server.grpc_address)) as link,
        ):
            for name, batches in FEEDS.items():
                with link.stream(name, lossless=True, codec="direct") as stream:
                    for batch in batches:
                        stream.extend(batch)
        shutil.make_archive(str(ARCHIVE.with_suffix("")), "zip", directory)


if __name__ == "__main__":
    write_archive()
