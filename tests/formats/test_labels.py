"""Packed labels: exact, small, and refused when they are damaged."""

import contextlib
import io
import json

import numpy as np
import pytest
from formats import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sidecode.arrays import as_dataset
from sidecode_core.dataset import Labels, Variable, container, packing, wire
from sidecode_core.errors import InputError, ProtocolError

HOURS = np.datetime64("2024-01-01", "ns") + np.arange(8760) * np.timedelta64(1, "h")
DTYPES = ["?", "i1", ">i4", "i8", "u8", "f2", "f4", ">f8", "M8[ns]", "m8[s]", "S3", "U3"]


def table(**columns):
    exact = [Variable(name, ("row",), np.asarray(values)) for name, values in columns.items()]
    return Labels([*exact, Variable("x", ("row",))], table=True)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(DTYPES).flatmap(lambda dtype: arrays.arrays(dtype, st.integers(0, 12))))
def test_values_come_back_bit_for_bit(values):
    labels = table(a=values)
    for like in (None, labels):
        back = Labels.unpack(labels.pack(like), [values.shape], like).variables[0].values
        assert back.astype(values.dtype).tobytes() == values.tobytes()


def test_a_curved_grid_comes_back_and_gains_from_its_rows():
    rng = np.random.default_rng(0)
    corners = np.float32(50 + rng.random((1, 40, 2)) + np.arange(30)[:, None, None] / 64)
    labels = Labels([Variable("corners", ("y", "x", "end"), corners), Variable("v", ("y", "x"))])
    assert len(labels.pack()) < corners.nbytes / 8
    np.testing.assert_equal(Labels.unpack(labels.pack(), [(30, 40)]).variables[0].values, corners)


def test_the_format_is_frozen():
    packed = bytes.fromhex(
        "0243d68b2209d69b07d50c5299882405750648380949d81f2e5a81b024361600068bc88284028b09010106a0012102024bfc0f00092010200101"
    )
    labels = Labels.unpack(packed, [(3,)])
    assert [variable.values.tolist() for variable in labels.variables[1:3]] == [
        [0.5, 1, 2],
        ["a", None, "a"],
    ]
    np.testing.assert_equal(labels.times, HOURS[:3])


@pytest.mark.parametrize(
    ("values", "most"),
    [
        (HOURS, 35),
        (np.delete(HOURS, [5, 6, 7, 4000, 8000]), 55),
        (np.arange(8760) % 24, 120),
        (np.float32(np.arange(-1800, 1800) / 10), 35),
        (np.array(["buoy"] * 8760, object), 40),
    ],
)
def test_regular_labels_cost_next_to_nothing(values, most):
    assert len(table(time=values).pack()) <= most


def test_the_next_row_of_a_feed_costs_a_few_bytes():
    labels = table(time=HOURS, site=np.array(["buoy"] * 8760, object))
    before, row = labels.rows(slice(0, 24)), labels.rows(slice(24, 25))
    packed = row.pack(before)
    assert len(packed) <= 7
    joined = Labels.concatenate([before, Labels.unpack(packed, [(1,)], before)])
    assert joined.pack() == labels.rows(slice(0, 25)).pack()
    with pytest.raises(ProtocolError, match="not known"):
        Labels.unpack(packed, [(1,)])


def test_frames_join_only_if_they_mean_the_same():
    fields = samples.fields()
    frames = [as_dataset(fields.isel(time=at)).labels.as_row() for at in range(3)]
    np.testing.assert_equal(Labels.concatenate(frames).times, as_dataset(fields).labels.times)
    strangers = {
        "scale_factor": fields.assign(air=fields.air.assign_attrs(scale_factor=2.0)),
        "'lat'": fields.assign_coords(lat=fields.lat + 1),
        "cannot append air, spans": fields.drop_vars("rain"),
    }
    for cause, stranger in strangers.items():
        with pytest.raises(InputError, match=cause):
            Labels.concatenate([as_dataset(fields).labels, as_dataset(stranger).labels])


@pytest.mark.parametrize("sample", [samples.table(40), samples.fields()], ids=["table", "fields"])
def test_damaged_labels_are_refused_or_usable(sample):
    dataset = as_dataset(sample)
    packed, shapes = dataset.labels.pack(), [array.shape for array in dataset.arrays]
    for at in range(len(packed)):
        with pytest.raises(ProtocolError):
            Labels.unpack(packed[:at], shapes)
        with contextlib.suppress(ProtocolError):
            altered = packed[:at] + bytes([packed[at] ^ 1 << at % 8]) + packed[at + 1 :]
            labels = Labels.unpack(altered, shapes)
            assert len(labels.marks) == len(labels.scales) == len(shapes)
            assert labels.times is None or len(labels.times) == shapes[0][0]


@pytest.mark.parametrize(
    "entry",
    [
        ["a", ["other"], "i8", [2**40]],
        ["a", ["other"], "i8", [-1]],
        ["a", ["other"], "i8", [1.5]],
        ["a", ["n"], "U999999", [0]],
        ["a", ["n"], "V8", [0]],
        ["a", [], "i8", [], 0, {"k": {"U999999": "x"}}],
        ["a", [], "i8", [], 0, {}, []],
        ["a", ["n"]],
        ["x", [], "i8"],
        [7, [], "i8"],
    ],
)
def test_labels_that_lie(entry):
    description = json.dumps([False, {}, [["x", ["n"]], entry]]).encode()
    packed = bytes([2 * packing.VERSION]) + wire.deflated(description) + b"\x03\x00"
    with pytest.raises(ProtocolError):
        Labels.unpack(packed, [(1000,)])


def test_attributes_may_hold_anything():
    odd = [[1, [2, 3]], {"a": np.ones(2)}, 10**400, "text", None, np.array([np.nan, np.inf])]
    for value in odd:
        attrs = dict.fromkeys(["_FillValue", "scale_factor", "units", "calendar"], value)
        sent = Labels(
            [Variable("t", ("t",), np.arange(2), attrs=attrs), Variable("x", ("t",), attrs=attrs)]
        )
        labels = Labels.concatenate([Labels.unpack(sent.pack(), [(2,)])] * 2)
        assert (labels.scales, len(labels.marks), labels.times) == ([1], 1, None)


def test_files_that_count_time_from_their_own_dates_join():
    def counted(units, *counts):
        time = Variable("time", ("time",), np.array(counts), True, {"units": units})
        return Labels([time, Variable("x", ("time",))])

    parts = [counted("days since 2024-01-01", 0), counted("hours since 2024-01-02", 0, 6)]
    np.testing.assert_equal(Labels.concatenate(parts).times, HOURS[[0, 24, 30]])


def test_a_container_cut_short_or_of_another_version():
    data = b"".join(container.pieces(as_dataset(samples.table())))
    for damaged in (*(data[:at] for at in range(0, len(data), 7)), data + b"!"):
        with pytest.raises(InputError):
            container.collect(io.BytesIO(damaged))
    with pytest.raises(InputError, match="version 9"):
        container.read(io.BytesIO(container.MAGIC + b"\x09" + data[7:]))
