"""Random tables come back as pyarrow and pandas read them, whole or in appended batches."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.random_tables import (
    ROW_COUNT,
    create_arrow_table,
    create_csv_frame,
    create_frame,
)

from sidecode import files

MAX_ERROR = 0.25
BATCH_SLICES = list(itertools.starmap(slice, itertools.pairwise([0, 10, 11, ROW_COUNT])))


@pytest.fixture(params=[{"lossless": True}, {"max_error": MAX_ERROR}], ids=["lossless", "bound"])
def target(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["send", "append"])
def is_feed(request):
    return request.param


@pytest.fixture
def seed(target, is_feed):
    """Each combination gets another table."""
    return 2 * is_feed + ("lossless" in target)


@pytest.fixture
def transfer_file(tmp_path, link, admin, target, is_feed):
    def transfer_file(write_rows, suffix):
        """Return the paths of all rows as `write_rows` writes them, and as they are fetched."""
        source, output = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
        if is_feed:
            with link.stream("table", **target) as stream:
                for rows in BATCH_SLICES:
                    write_rows(rows, source)
                    stream.extend(files.load(source, growing=True))
        write_rows(slice(None), source)
        if not is_feed:
            link.send(files.load(source), name="table", **target)
        with (tmp_path / "table.sidecode").open("wb") as file:
            admin.download("table", file)
        files.save(files.load(tmp_path / "table.sidecode"), output)
        return source, output

    return transfer_file


def assert_frames_match(actual, expected, target):
    """Floats may differ by the bound. Everything else, and every missing mask, is exact."""
    float_names = [name for name, dtype in expected.dtypes.items() if dtype.kind == "f"]
    pd.testing.assert_series_equal(actual.dtypes, expected.dtypes)
    pd.testing.assert_frame_equal(
        actual.drop(columns=float_names), expected.drop(columns=float_names), check_exact=True
    )
    for name in float_names:
        assert actual[name].isna().equals(expected[name].isna())
        floats = (frame[name].to_numpy(float, na_value=np.nan) for frame in (actual, expected))
        np.testing.assert_allclose(*floats, rtol=0, atol=target.get("max_error", 0))


def test_parquet_written_by_pyarrow(transfer_file, target, seed):
    table = create_arrow_table(seed)
    paths = transfer_file(lambda rows, path: pq.write_table(table[rows], path, 7), ".parquet")
    expected, actual = map(pq.read_table, paths)
    assert actual.schema.equals(expected.schema)
    assert actual.field("level").metadata == expected.field("level").metadata
    for field in expected.schema:
        assert actual[field.name].is_null() == expected[field.name].is_null()
        if pa.types.is_floating(field.type):
            floats = (each[field.name].to_numpy().astype(float) for each in (actual, expected))
            np.testing.assert_allclose(*floats, rtol=0, atol=target.get("max_error", 0))
        else:
            assert actual[field.name].to_pylist() == expected[field.name].to_pylist(), field


def test_parquet_written_by_pandas(transfer_file, target, seed):
    # pandas cannot read all of its own Arrow dtypes, and reads integer categories as floats.
    frame = create_frame(seed).filter(regex="^(?!arrow|long_kind)")
    paths = transfer_file(lambda rows, path: frame[rows].to_parquet(path), ".parquet")
    expected, actual = map(pd.read_parquet, paths)
    assert_frames_match(actual, expected, target)


def test_csv_written_by_pandas(transfer_file, target, seed):
    frame = create_csv_frame(seed)
    paths = transfer_file(lambda rows, path: frame[rows].to_csv(path, index=False), ".csv")
    options = {"dtype_backend": "numpy_nullable"}
    expected, actual = (pd.read_csv(path, parse_dates=["time"], **options) for path in paths)
    assert_frames_match(actual, expected, target)


def test_data_frame(link, admin, target, is_feed, seed):
    frame = create_frame(seed)
    if is_feed:
        with link.stream("table", **target) as stream:
            for rows in BATCH_SLICES:
                stream.extend(frame[rows])
    else:
        link.send(frame, name="table", **target)
    assert_frames_match(admin.get("table"), frame, target)
