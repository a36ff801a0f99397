"""A table of features through a quantizer comes back as that table."""

import numpy as np
import pandas as pd
import pytest
from joint.tasks import both_see, posterior

import sidecode
from sidecode import InputError, JointQuantizer, UnavailableError
from sidecode_core.dataset import Dataset, Labels, Variable
from sidecode_core.model_file import ModelFile
from sidecode_server.storage.intake import Intake

FEATURES = ["a", "hour", "on"]


@pytest.fixture
def table(fresh):
    a, hour, on = fresh[0].T
    columns = {"id": np.arange(len(a)), "a": a.astype(np.float32), "note": "x", "truth": a + on}
    return pd.DataFrame(columns | {"hour": np.rint(4 * hour).astype(int), "on": on > 0})


@pytest.fixture
def named(table, admin):
    quantizer = JointQuantizer(0.1, 1, max_codewords=16, stand_in=0, random_state=0)
    quantizer.fit(table[FEATURES], predictor=posterior)
    admin.put_model("q", quantizer.to_bytes())
    return quantizer


def expected(table, quantizer):
    a, hour, on = quantizer.transform(table[FEATURES]).T
    return table.assign(a=a.astype(np.float32), hour=np.rint(hour).astype(int), on=on > 0.5)


def test_the_named_columns_are_quantized_and_the_others_kept(table, named, admin, link):
    report = link.send(table, quantizer=named, model="q", name="t")
    pd.testing.assert_frame_equal(result := admin.get("t"), expected(table, named))
    assert np.array_equal(report.predictions, named.predict(table[FEATURES]))
    errors = result[FEATURES].to_numpy(float) - table[FEATURES].to_numpy(float)
    assert report.distortion == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (report.values, report.round_trips) == (errors.size, 1)
    assert admin.transfers()[0]["downlink_bytes"] == report.downlink_bytes


def test_a_trial_takes_the_same_columns(table, named):
    result, _ = sidecode.trial(table, quantizer=named)
    pd.testing.assert_frame_equal(result, expected(table, named))


def test_a_cut_between_two_columns_loses_none(table, named, admin, link, small_chunks, monkeypatch):
    stage, calls = Intake.stage, iter(range(99))

    def failing(*arguments):
        if next(calls) == 4:
            raise UnavailableError("for a moment")
        stage(*arguments)

    monkeypatch.setattr(Intake, "stage", failing)
    for _ in range(2):
        report = link.send(table, quantizer=named, model="q", name="t", transfer_id="once")
        pd.testing.assert_frame_equal(admin.get("t"), expected(table, named))
        assert np.array_equal(report.predictions, named.predict(table[FEATURES]))
    assert len(admin.transfers()) == 1


def test_a_table_that_does_not_fit_is_refused(table, named, link):
    for wrong, cause in [
        (table.drop(columns="hour"), "a column of numbers named 'hour'"),
        (table[FEATURES[::-1]], "in that order"),
        (table.assign(a=table.a.shift()), "NaN"),
        (table.assign(hour=table.hour.astype("Int64").shift()), "declared missing"),
    ]:
        with pytest.raises(InputError, match=cause):
            link.send(wrong, quantizer=named, model="q")


def test_without_names_it_takes_the_numbers_that_are_no_labels(plain, fresh, admin, link):
    rows = fresh[0].copy()
    rows[:, 1] = rows[:, 1] > 0
    table = pd.DataFrame(rows, columns=[*"abc"]).assign(id=7)
    admin.put_model("q", plain.to_bytes())
    link.send(table, quantizer=plain, model="q", name="t")
    wanted = np.column_stack([plain.transform(rows), table.id])
    assert np.array_equal(admin.get("t"), wanted)
    selected, _ = sidecode.trial(table, quantizer=plain, columns=[*"abc"])
    assert np.array_equal(selected, plain.transform(rows))
    with pytest.raises(InputError, match=r"takes 3 columns.*--column"):
        link.send(table[["a", "c"]], quantizer=plain, model="q")


def test_side_columns_are_found_by_name_and_read_in_their_own_units(sided, fresh):
    rows, side = fresh[0][:50], fresh[1][:50].round(2)
    side[3, 0] = np.nan
    file = ModelFile.unpack(sided.to_bytes())
    file.fields["forms"][1]["columns"] = ["x", "day", "z"]  # As a fit to a DataFrame leaves it.
    wanted = sided.predict(rows, side)
    quantizer = JointQuantizer.load(file.pack(), predictor=both_see)
    shuffled = pd.DataFrame(side, columns=["x", "day", "z"])[["z", "x", "day"]]
    packing = {"scale_factor": 0.01, "_FillValue": -(2**15)}
    packed = Dataset(
        [np.nan_to_num(np.rint(100 * side), nan=-(2**15)).astype(np.int16)],
        Labels([Variable("side", ("", ""), attrs=packing)]),
    )
    split = [shuffled[["x"]], shuffled[["z", "day"]]]
    for given in shuffled.assign(other=1.5), packed, split:
        report = sidecode.trial(rows, given, quantizer=quantizer, rows=0)[1]
        assert report.predictions == pytest.approx(wanted)
    for given in shuffled.add_suffix("_2"), split[::-1]:
        with pytest.raises(InputError, match="no column 'x'"):
            sidecode.trial(rows, given, quantizer=quantizer)
    with pytest.raises(InputError, match="columns must be"):
        quantizer.predict(rows, shuffled)
