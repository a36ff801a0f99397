"""A batch that differs from the rows before it is stored without a change, or refused."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode_core.dataset import Dataset, Labels, Variable, promotion

HOURS = pd.date_range("2024-01-01", periods=8, freq="h", name="time")


@pytest.fixture
def append_all(link, admin):
    """Append each batch on a stream of its own, and return the download."""

    def append_all(*batches):
        for batch in batches:
            with link.stream("feed", lossless=True) as stream:
                stream.extend(batch)
        return admin.get("feed")

    return append_all


def make_column(name, values, dtype=None):
    return pd.DataFrame({name: pd.Series(values, dtype=dtype), "level": 1.5})


def make_field(hour, global_attrs=None, **attrs):
    values = np.full((1, 3), hour, np.int16)
    return xr.Dataset(
        {"air": (("time", "x"), values, attrs)}, {"time": HOURS[[hour]]}, global_attrs
    )


@pytest.mark.parametrize("name", ["count", "id"], ids=["data", "label"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (([5], "Int16"), ([100_000, None], "Int32")),
        (([5], "int8"), ([2**40], "int64")),
        (([2**40], "int64"), ([5], "int8")),
        (([2**60 + 1], "int64"), ([None, 7], "Int64")),
        (([2**63 + 1], "uint64"), ([None, 7], "UInt64")),
        (([200], "UInt8"), ([-3], "Int8")),
        (([1.5], "Float32"), ([51.123456789, None], "Float64")),
        (([1.5], "float32"), ([0.1], "float64")),
        (([7], "int64"), ([0.5, None], "float64")),
        (([True], "bool"), ([None, False], "boolean")),
    ],
)
def test_column_is_promoted_as_by_pandas(append_all, name, first, second):
    batches = [make_column(name, *first), make_column(name, *second), make_column(name, *first)]
    pd.testing.assert_frame_equal(
        append_all(*batches), pd.concat(batches, ignore_index=True), check_exact=True
    )


def test_promotion_applies_to_large_and_uploaded_chunks(append_all, admin, rng):
    first = pd.DataFrame({"count": pd.array(rng.integers(-9, 9, 40_000), "Int64")})
    first.loc[3, "count"] = None
    admin.put("feed", first)
    result = append_all(pd.DataFrame({"count": [0.25]}))
    np.testing.assert_array_equal(result["count"], [*first["count"].astype(float), 0.25])


@pytest.mark.parametrize(
    ("batches", "cause"),
    [
        ([([2**53 + 1], "int64"), ([1], "int64"), ([1], "int64"), ([0.5], "float64")], "as large"),
        ([([0.5], "float64"), ([2**53 + 1], "int64")], "as large"),
        ([([-(2**63)], "int64"), ([None], "Int64")], "marks a missing value"),
        ([(["2024-01"], "period[M]"), (["2024-02-01"], "period[D]")], "period"),
        (
            [(["2024"], "datetime64[s, Asia/Tokyo]"), (["2024"], "datetime64[s, Europe/Rome]")],
            "time zone",
        ),
        ([(["2500"], "M8[s]"), *[(["2024"], "M8[s]")] * 2, (["2024"], "M8[ns]")], "no one unit"),
        ([(["a"], pd.CategoricalDtype(list(it), ordered=True)) for it in ("ab", "ba")], "order"),
        ([([True], "bool"), ([None, 2], "Int64")], "cannot append"),
    ],
)
def test_batch_that_would_change_a_value_is_refused(append_all, admin, batches, cause):
    *accepted, refused = [make_column("count", *batch) for batch in batches]
    append_all(*accepted)
    with pytest.raises(sidecode.InputError, match=cause):
        append_all(refused)
    pd.testing.assert_frame_equal(admin.get("feed"), pd.concat(accepted, ignore_index=True))


def test_categories_are_united(append_all):
    dtypes = [pd.CategoricalDtype(list(categories)) for categories in ("ab", "cd")]
    result = append_all(make_column("sky", ["b"], dtypes[0]), make_column("sky", ["c"], dtypes[1]))
    assert result["sky"].tolist() == ["b", "c"]
    assert result["sky"].cat.categories.tolist() == list("abcd")


@pytest.mark.parametrize(
    "attrs",
    [
        {"scale_factor": 0.5},
        {"units": "degC"},
        {"_FillValue": np.int16(1)},
        {"nodata": 1},
        {"standard_name": "dew_point_temperature"},
    ],
)
def test_changed_semantic_attribute_is_refused(append_all, admin, attrs):
    append_all(make_field(0, units="K"))
    with pytest.raises(sidecode.InputError, match="cannot append 'air'"):
        append_all(make_field(1, **{"units": "K", **attrs}))
    assert admin.get("feed").sizes["time"] == 1


def test_changed_descriptive_attributes_are_listed(append_all):
    histories = ["one", "one", "one", "two", "two"]
    fields = [make_field(hour, {"history": text}) for hour, text in enumerate(histories)]
    result = append_all(*fields, make_field(5, {"history": "two"}, comment="iced"))
    assert result.attrs["history"] == "one"
    assert list(map(json.loads, result.attrs["attribute_changes"].splitlines())) == [
        {"row": 3, "group": "", "attribute": "history", "value": "two"},
        {"row": 5, "variable": "air", "attribute": "comment", "value": "iced"},
    ]


def test_times_counted_from_other_origins_stay_exact(append_all):
    times = pd.to_datetime(["2024-01-01 00:00:00", "2024-01-01 07:00:01", "2025-03-01 00:20:00"])
    batches = [
        Dataset(
            [np.ones(1)],
            Labels(
                [
                    Variable("time", ("time",), np.zeros(1, int), True, {"units": units}),
                    Variable("air", ("time",)),
                ]
            ),
        )
        for units in times.strftime("days since %Y-%m-%d %H:%M:%S")
    ]
    np.testing.assert_array_equal(append_all(*batches)["time"], times)


def test_changed_static_coordinate_is_refused(append_all):
    append_all(make_field(0).assign_coords(x=np.float32([1, 2, 3])))
    append_all(make_field(1).assign_coords(x=np.float64([1, 2, 3])))
    with pytest.raises(sidecode.InputError, match="'x': it differs in its values"):
        append_all(make_field(2).assign_coords(x=[1, 2, 3.5]))


def test_time_axis_keeps_its_index(append_all):
    fields = [make_field(hour).transpose("x", "time") for hour in range(3)]
    xr.testing.assert_identical(append_all(*fields), xr.concat(fields, "time"))


def test_index_is_never_renumbered(append_all):
    table = pd.DataFrame({"level": np.arange(9) / 2})
    with pytest.raises(sidecode.InputError, match="does not count on from 4"):
        append_all(table[:2], table[2:4], table[7:])
    pd.testing.assert_frame_equal(append_all(table[4:]), table)


def test_new_column_is_refused_even_if_empty(append_all):
    with pytest.raises(sidecode.InputError, match="note"):
        append_all(pd.DataFrame({"level": [1.5]}), pd.DataFrame({"level": [2.5], "note": None}))


@pytest.mark.parametrize("kind", ["U", "S"])
def test_text_counts_at_its_real_length(append_all, monkeypatch, kind):
    def make_batch(notes):
        variables = {"level": ("n", np.ones(len(notes))), "note": ("n", np.array(notes, kind))}
        return xr.Dataset(variables)

    monkeypatch.setattr("sidecode_core.dataset.packing.MOST_BYTES", 50_000)
    monkeypatch.setattr(promotion, "MAX_PADDED_BYTES", 20_000)
    notes = [["ok"] * 900, ["x" * 1000], ["ok"] * 900, ["y" * 1000, *["ok"] * 900]]
    result = append_all(*map(make_batch, notes))
    assert result["note"].values.tolist() == np.concatenate(notes).astype(kind).tolist()
