"""Parquet, as pandas and as other writers make it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sidecode
from sidecode import files
from sidecode.arrays import as_dataset, as_object
from sidecode_core.errors import InputError


@pytest.fixture
def sent(tmp_path):
    def sent(table, suffix=".parquet"):
        pq.write_table(table, tmp_path / "in.parquet", row_group_size=2)
        decoded, _ = sidecode.trial(files.load(tmp_path / "in.parquet"), lossless=True)
        files.save(decoded, tmp_path / f"out{suffix}")
        return tmp_path / f"out{suffix}"

    return sent


def test_an_index_that_is_named_as_a_column_is(sent):
    frame = pd.DataFrame({"depth": [0.5, 2], "index": [7.5, 1]}, [4, 9])
    for each in (frame, frame.set_index("depth", drop=False)):
        pd.testing.assert_frame_equal(pd.read_parquet(sent(pa.Table.from_pandas(each))), each)


@pytest.mark.parametrize("kind", [pa.float16(), pa.float32(), pa.float64()])
def test_nan_is_not_null(sent, kind):
    column = pa.array([1.5, float("nan"), None, 2, None, float("nan")], kind)
    back = pq.read_table(sent(pa.table({"x": column, "lat": column})))
    assert repr(back.to_pydict()) == repr(dict.fromkeys(["x", "lat"], column.to_pylist()))


def test_nanoseconds_of_the_day_and_the_digits_of_decimals(sent):
    table = pa.table(
        {
            "at": pa.array([3_600_000_000_001, None], pa.time64("ns")),
            "price": pa.array([Decimal("1.50"), None], pa.decimal128(12, 2)),
            "x": [1.5, 2],
        }
    )
    for each in (table, table.drop_columns("price")):
        assert pq.read_table(sent(each)).equals(each)
    assert sent(table, ".csv").read_text() == "at,price,x\n01:00:00.000000001,1.50,1.5\n,,2\n"
    frame = as_object(as_dataset(table.to_pandas(types_mapper=pd.ArrowDtype)))
    assert pa.array(frame["at"]) == table["at"].chunk(0)
    assert frame.price[0] == Decimal("1.50")


def test_an_index_of_months(sent):
    frame = pd.DataFrame({"x": [1.5, 2]}, pd.period_range("2024-01", periods=2, freq="M"))
    pd.testing.assert_frame_equal(pd.read_parquet(sent(pa.Table.from_pandas(frame))), frame)


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(source, growing=False, **options):
        dataset = files.load(source, growing=growing)
        decoded, _ = sidecode.trial(dataset, **options or {"lossless": True})
        files.save(decoded, tmp_path / "out.parquet")
        return pq.read_table(tmp_path / "out.parquet")

    return round_trip


@pytest.mark.parametrize("arrow_type", [pa.decimal128(9, 2), pa.decimal128(38, 18)])
def test_decimal_measurement_is_exact_or_within_its_bound(tmp_path, round_trip, arrow_type):
    counts = np.random.default_rng(0).integers(-99_999, 99_999, 300).tolist()
    expected = [None, *(Decimal(count).scaleb(-2) for count in counts)]
    table = pa.table({"energy": pa.array(expected, arrow_type)})
    pq.write_table(table, tmp_path / "in.parquet")
    assert round_trip(tmp_path / "in.parquet").equals(table)

    actual = round_trip(tmp_path / "in.parquet", max_error=0.5)["energy"]
    errors = [abs(a - b) for a, b in zip(actual.to_pylist()[1:], expected[1:], strict=True)]
    assert (actual.type, actual[0].as_py()) == (arrow_type, None)
    assert 0 < max(errors) <= 0.5


def test_decimal_with_more_digits_than_int64_is_exact(sent):
    values = [Decimal("-12345678901234567890.123456789012345678"), None]
    table = pa.table({"long": pa.array(values, pa.decimal128(38, 18)), "x": [1.5, 2]})
    assert pq.read_table(sent(table)).equals(table)
    assert sent(table, ".csv").read_text() == f"long,x\n{values[0]},1.5\n,2\n"


def test_decimal_objects_are_measured_if_there_is_nothing_else():
    frame = pd.DataFrame({"energy": [Decimal("1.25"), None, Decimal("-300.5")]})
    decoded, _ = sidecode.trial(frame, lossless=True)
    pd.testing.assert_frame_equal(decoded, frame)


def test_binary_column_is_text_in_csv(sent):
    table = pa.table({"site": ["é".encode(), b"\xff\0\\"], "x": [1.5, 2]})
    assert pq.read_table(sent(table)).equals(table)
    assert sent(table, ".csv").read_text().split() == ["site,x", "é,1.5", r"\xff\x00\\,2"]


@pytest.mark.parametrize(
    ("timestamps", "unit"),
    [(["2024-01-01T00:00:00.000000001", "NaT"], "ns"), (["9999-12-31", "1500-01-01", "NaT"], "us")],
)
def test_int96_keeps_nanoseconds_or_distant_years(tmp_path, round_trip, timestamps, unit):
    table = pa.table({"at": np.array(timestamps, f"M8[{unit}]"), "x": np.ones(len(timestamps))})
    source = tmp_path / "in.parquet"
    pq.write_table(table, source, use_deprecated_int96_timestamps=True, store_schema=False)
    assert round_trip(source).equals(table)
    assert round_trip(source, growing=True).equals(table)


def test_hive_directory_equals_what_pyarrow_reads(tmp_path, round_trip):
    rng = np.random.default_rng(0)
    columns = {"level": rng.normal(size=60), "year": rng.integers(2022, 2025, 60)}
    table = pa.table(columns | {"site": rng.choice(["a/b", "é c"], 60)})
    pq.write_to_dataset(table, tmp_path / "readings", ["year", "site"], row_group_size=4)
    (tmp_path / "readings" / "_SUCCESS").touch()
    actual, expected = round_trip(tmp_path / "readings"), pq.read_table(tmp_path / "readings")
    assert actual.to_pydict() == expected.to_pydict()


def test_directory_keeps_every_column_of_every_part(tmp_path, round_trip):
    parts = {
        "station=007": pa.table({"level": pa.array([1.5], pa.float32())}),
        "station=7": pa.table({"level": [0.1], "flow": [2.5], "count": [2**60 + 1]}),
        "station=__HIVE_DEFAULT_PARTITION__": pa.table({"level": [3.5]}),
    }
    for name, table in parts.items():
        (tmp_path / "in.parquet" / name).mkdir(parents=True)
        pq.write_table(table, tmp_path / "in.parquet" / name / "part-0.parquet")
    assert round_trip(tmp_path / "in.parquet").to_pydict() == {
        "level": [1.5, 0.1, 3.5],
        "flow": [None, 2.5, None],
        "count": [None, 2**60 + 1, None],
        "station": ["007", "7", None],
    }


def test_directory_without_parquet_files_is_refused(tmp_path):
    (tmp_path / "in.parquet").mkdir()
    with pytest.raises(InputError, match="no Parquet files"):
        files.load(tmp_path / "in.parquet")


def test_named_columns_leave_out_file_metadata(tmp_path):
    table = pa.table({"x": [1.5], "salary": [2.5]}, metadata={"columns": "x, salary"})
    pq.write_table(table, tmp_path / "in.parquet")
    assert not files.load(tmp_path / "in.parquet", columns=["x"]).labels.attrs


@pytest.mark.parametrize("labels", [[3, 7], pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")])])
def test_column_labels_keep_their_type(sent, labels):
    frame = pd.DataFrame([[1.5, 2.5], [0.5, 4]], columns=labels)
    pd.testing.assert_frame_equal(pd.read_parquet(sent(pa.Table.from_pandas(frame))), frame)


def test_directory_skips_documents(tmp_path):
    pq.write_table(pa.table({"level": [1.5, 2.5]}), tmp_path / "part-0.parquet")
    for name in ("README.md", "LICENSE", "metadata.json"):
        (tmp_path / name).write_text("about this table")
    assert as_object(files.load(tmp_path)).level.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("name", "content"), [("part-1.parquet", b""), ("000001_0", b"PAR1cut"), ("rows.csv", b"x\n1")]
)
def test_directory_refuses_unreadable_file_that_may_hold_rows(tmp_path, name, content):
    pq.write_table(pa.table({"level": [1.5, 2.5]}), tmp_path / "part-0.parquet")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not a Parquet file"):
        files.load(tmp_path)
