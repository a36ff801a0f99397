"""Several variables on one stream, each with a target of its own."""

import numpy as np
import pytest

import sidecode
from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core.dataset import Dataset, Labels, Variable
from sidecode_server.in_memory import InMemoryServer


def dataset(attrs=None, **arrays):
    variables = [
        Variable(name, tuple(f"{name}{axis}" for axis in range(array.ndim)), attrs=attrs or {})
        for name, array in arrays.items()
    ]
    return Dataset(list(arrays.values()), Labels(variables))


def worst(result, source):
    return [
        np.nanmax(np.abs(got.astype(float) - sent))
        for got, sent in zip(result.arrays, source.arrays, strict=True)
    ]


@pytest.fixture
def weather():
    rng = np.random.default_rng(0)
    return dataset(
        warmth=rng.normal(size=900).cumsum(),
        pressure=(1000 * rng.normal(size=(30, 40))).astype(np.float32),
        count=rng.integers(0, 50, 700, np.int16),
    )


def test_each_variable_has_its_own_bound_and_the_rest_are_exact(weather):
    result, report = sidecode.trial(weather, max_error={"warmth": 0.01, "pressure": 5})
    warmth, pressure, count = worst(result, weather)
    assert 0.005 < warmth <= 0.01
    assert 2.5 < pressure <= 5
    assert count == 0
    assert (report.values, report.round_trips, report.max_error) == (2800, 1, pressure)
    assert report.distortion == pytest.approx(report.rmse, rel=1e-4)
    assert [array.dtype for array in result.arrays] == [array.dtype for array in weather.arrays]


def test_a_bound_for_no_variable_is_refused(weather):
    with pytest.raises(sidecode.InputError, match=r"'wind'.*'warmth', 'pressure', 'count'"):
        sidecode.trial(weather, max_error={"wind": 1})


def test_a_share_is_of_each_variables_own_range(weather):
    result, _ = sidecode.trial(weather, max_error="5%", lossy_integers=True)
    for error, array in zip(worst(result, weather), weather.arrays, strict=True):
        assert 0.03 * np.ptp(array) < error <= 0.05 * np.ptp(array)


@pytest.mark.parametrize(
    ("gap", "keywords"), [(np.nan, {}), (np.inf, {}), (-9999, {}), (150, {"fill": 150})]
)
def test_a_share_leaves_out_the_gaps(small_chunks, gap, keywords):
    values = np.random.default_rng(0).uniform(0, 100, 9000)
    values[:2], values[5::7] = (0, 100), gap
    request = make_request(values, [], max_error="0.1%", **keywords)
    assert request.manifest.message.max_error == pytest.approx(0.1)


@pytest.mark.parametrize("values", [np.full(5, 2.5), np.full(5, np.nan), np.zeros(0), np.array(3)])
def test_a_share_of_no_range_is_lossless(values):
    assert np.array_equal(sidecode.trial(values, max_error="1%")[0], values, equal_nan=True)


@pytest.mark.parametrize("share", ["0.1", "%", "-1%", "0%", "nan%", "one%"])
def test_what_is_no_share_is_refused(share):
    with pytest.raises(sidecode.InputError, match="max_error must be"):
        sidecode.trial(np.arange(9.0), max_error=share)


def test_a_packed_variables_bound_is_in_its_own_unit():
    stored = np.random.default_rng(0).integers(-9000, 9000, 999, np.int16)
    packed = dataset({"scale_factor": 0.01}, warmth=stored)
    result, report = sidecode.trial(packed, max_error=0.205)
    assert worst(result, packed) == [20]
    assert report.max_error == pytest.approx(0.2)


def test_variables_do_not_share_their_noise():
    result, _ = sidecode.trial(dataset(a=np.zeros(999), b=np.zeros(999)), noise=1)
    assert abs(np.corrcoef(*result.arrays)[0, 1]) < 0.15


def test_the_digest_covers_the_labels():
    sent, other = dataset(a=np.arange(9.0)), dataset(b=np.arange(9.0))
    (message,) = Sender(sent, make_request(sent, [], lossless=True)).start()
    message.labels = other.labels.pack()
    with pytest.raises(sidecode.ProtocolError, match="digest"):
        InMemoryServer([]).answer(message.SerializeToString())


def test_a_dataset_is_stored_whole(link, admin, weather, small_chunks):
    seen = []
    link.send(weather, lossless=True, name="w", progress=lambda *done: seen.append(done))
    stored = admin.get("w")
    for name, array in zip(weather.labels.names, weather.arrays, strict=True):
        assert np.array_equal(stored[name], array)
    assert (len(seen), seen[-1]) == (3, (2800, 2800))


def test_a_name_that_is_not_unicode_is_refused():
    with pytest.raises(sidecode.ProtocolError, match="labels are damaged"):
        Labels.unpack(Labels([Variable("\ud800", ("x",))]).pack(), [(3,)])


def test_any_column_of_paired_rows_may_help():
    side = dataset(**dict(zip("uv", np.random.default_rng(0).normal(size=(2, 4000)), strict=True)))
    source = side.arrays[1][1000:]
    aided = sidecode.trial(source, side, rows=1000, max_error=0.01)[1]
    assert aided.uplink_bytes < sidecode.trial(source, max_error=0.01)[1].uplink_bytes / 3
