"""Under an error bound, values stay in the source's range and both extremes are exact."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import sidecode
from sidecode_core import lattice, limits
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.lattice_pb2 import Lattice

TARGETS = [{"max_error": 1.3}, {"rmse": 0.9}]


def make_field(seed, shape=(90, 100)):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4)
    return field / field.std()


def make_saturated_pair(dtype, shape=(90, 100), gain=40):
    """Return a source and side data that saturate at two values off any round grid."""
    field = make_field(0, shape)
    return [
        np.clip(50 + gain * values, 3.7, 97.1).astype(dtype)
        for values in (field, field + 0.03 * make_field(1, shape))
    ]


def assert_range_preserved(source, result, max_error=None, rmse=None):
    is_valid = np.isfinite(source)
    source, result = source[is_valid], result[is_valid]
    for extreme in (source.min(), source.max()):
        assert (result[source == extreme] == extreme).all()
    assert (result.min(), result.max()) == (source.min(), source.max())
    errors = (np.maximum(source, result) - np.minimum(source, result)).astype(np.float64)
    assert errors.max() <= max_error if max_error else np.sqrt(np.mean(errors**2)) <= rmse


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8"])
@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
@pytest.mark.parametrize("codec", ["direct", "polar"])
def test_saturated_values_are_exact(codec, front_end, dtype, target):
    source, side = make_saturated_pair(dtype)
    result, report = sidecode.trial(source, side, codec=codec, front_end=front_end, **target)
    assert (report.codec, report.front_end) == (codec, front_end)
    assert_range_preserved(source, result, **target)


@pytest.mark.parametrize("target", TARGETS)
def test_zero_precipitation_is_cheaper_than_a_mask(target):
    source = (40 * np.maximum(make_field(2, (150, 150)), 0) ** 2).astype("f4")
    result, report = sidecode.trial(source, front_end="wavelet", **target)
    assert_range_preserved(source, result, **target)
    _, masked_report = sidecode.trial(source, front_end="wavelet", fill=0, **target)
    assert report.uplink_bytes < 0.9 * masked_report.uplink_bytes


@pytest.mark.parametrize("target", [{"max_error": 1.0}, {"rmse": 0.5}])
def test_saturation_just_off_the_grid_adds_few_bytes(target):
    field = 50 + 40 * make_field(3, (150, 150))
    sizes = []
    for maximum in (99.9, 100.0, 100.1):
        source = field.clip(0, maximum).astype("f4")
        result, report = sidecode.trial(source, front_end="rounding", **target)
        assert_range_preserved(source, result, **target)
        sizes.append(report.uplink_bytes)
    assert max(sizes) < 1.015 * min(sizes)


@pytest.mark.parametrize(("codec", "gain"), [("polar", 19), ("race", 19), ("race", 40)])
def test_fused_values_keep_the_range(codec, gain):
    source, side = make_saturated_pair("f4", (140, 140), gain)
    source[:3, :5] = np.nan
    front_end = {"front_end": "rounding"} if codec == "polar" else {}
    result, report = sidecode.trial(source, side, rmse=0.9, codec=codec, seed=1, **front_end)
    assert (report.codec, report.distortion_basis) == (codec, "estimated")
    assert_range_preserved(source, result, rmse=0.9)


def test_race_keeps_the_range_of_integers():
    source, side = make_saturated_pair("i2", (30, 30))
    result, report = sidecode.trial(source, side, rmse=3, codec="race", seed=1)
    assert report.codec == "race"
    assert_range_preserved(source, result, rmse=3)


def test_extreme_repeated_only_across_chunks_is_exact():
    source = np.sin(np.arange(limits.CHUNK_VALUES + 2, dtype="f4") / 900)
    source[[5, -5]] = 1.2345
    result, _ = sidecode.trial(source, max_error=0.1, front_end="rounding")
    assert_range_preserved(source, result, max_error=0.1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("row_shape", [(), (3,), (24, 25)])
def test_feed_keeps_the_range(row_shape, dtype, target):
    frames, _ = make_saturated_pair(dtype, (30, *row_shape), gain=60)
    with sidecode.trial_stream(None, **target) as stream:
        for frame in frames:
            stream.send(frame)
        assert_range_preserved(frames, stream.result, **target)


def test_feed_sends_unchanged_limits_once():
    frames = np.tile([1.2345, 7.6543], (6, 1))
    with sidecode.trial_stream(None, max_error=0.1) as stream:
        sizes = [stream.send(frame).uplink_bytes for frame in frames]
        assert (stream.result == frames).all()
    assert sizes[-1] < 16 + 2 * frames.itemsize  # The digest and both limits.


@pytest.mark.parametrize("seed", range(150))
def test_random_arrays_keep_the_range(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["f2", "f4", "f8", "i1", "u1", "i2", "u4", "i8", "u8"]))
    field = rng.normal(size=rng.integers(1, 25, rng.integers(1, 4))).cumsum(-1)
    field = np.clip(field, *np.quantile(field, np.sort(rng.random(2))))
    top = min(
        float((np.finfo if dtype.kind == "f" else np.iinfo)(dtype).max) / 2,
        10 ** rng.uniform(1, 19),
    )
    offset = top * rng.random() if dtype.kind == "u" else -top * rng.random()
    span = float(top) * 10 ** rng.uniform(-3, 0)
    source = (offset + span * (field - field.min()) / (np.ptp(field) or 1)).astype(dtype)
    target = {str(rng.choice(["max_error", "rmse"])): span * 10 ** rng.uniform(-7, 1)}
    result, _ = sidecode.trial(source, front_end=str(rng.choice(["rounding", "wavelet"])), **target)
    assert_range_preserved(source, result, **target)


@pytest.mark.parametrize(
    "fields", [{"low": b"\0"}, {"high": np.float32("nan").tobytes()}, {"snap": b"\1"}]
)
def test_malformed_limits_are_rejected(fields):
    with pytest.raises(ProtocolError):
        lattice.reconstruct(Lattice(**fields), np.zeros(3, "i4"), np.dtype("f4"), None)
