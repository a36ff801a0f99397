"""Arrays that have broken other compressors, through both ends, checked as a user would."""

import math
import zlib
from fractions import Fraction

import numpy as np
import pytest

import sidecode
from sidecode_core import limits

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)]
SHAPE = (60, 85)  # Enough values to be binned.


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


# Without side data, "auto" is the direct coder. Binning takes its time by the round trip.
MODES = {
    "alone": (False, {}),
    "side": (True, {}),
    "binned": (True, {"codec": "polar", "max_rounds": 14}),
    "binned alone": (False, {"codec": "polar", "max_rounds": 14}),
    "direct": (True, {"codec": "direct"}),
}
in_every_mode = pytest.mark.parametrize("send", MODES, indirect=True)


@pytest.fixture(params=["alone", "side", "binned"])
def send(request):
    """Sends an array, checks the promise, and returns the result and the report."""
    sided, mode = MODES[request.param]

    def send(values, side=None, gaps=None, **keywords):
        if side is None:
            side = values.copy()
            side.reshape(-1)[1::3] = values.reshape(-1)[:-1:3]
        before = values.copy()
        result, report = sidecode.trial(values, [side] if sided else [], **mode, **keywords)
        assert same_bits(values, before)
        assert_promise(values, result, gaps, keywords)
        return result, report

    return send


def same_bits(one, other):
    native = one.dtype.newbyteorder("=")
    return one.astype(native).tobytes() == other.astype(native).tobytes()


def errors_of(values, result):
    """Python's integers are exact."""
    if values.dtype.kind not in "iu":
        return np.abs(values.astype(float) - result.astype(float)).tolist()
    return [abs(a - b) for a, b in zip(values.tolist(), result.tolist(), strict=True)]


def assert_promise(values, result, gaps, keywords):
    assert (result.shape, result.dtype) == (values.shape, values.dtype)
    gaps = ~np.isfinite(values) if gaps is None else gaps
    assert same_bits(values[gaps], result[gaps])
    errors = errors_of(values[~gaps], result[~gaps])
    if "max_error" in keywords:
        assert all(error <= keywords["max_error"] for error in errors)
    elif "rmse" in keywords:
        squares = sum((error / keywords["rmse"]) ** 2 for error in errors)
        assert squares <= 1.02**2 * len(errors)
    else:
        assert same_bits(values, result)


def targets(figure):
    return [{"max_error": figure}, {"rmse": figure}, {"lossless": True}]


def field(rng, shape=SHAPE):
    """Smooth, with a little noise, within ±1."""
    values = rng.normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return values / np.abs(values).max(initial=1)


def land(shape=SHAPE):
    rows, columns = np.indices(shape)
    return np.sin(rows / 7) + np.cos(columns / 9) > 0.8


@in_every_mode
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, ">f2", ">f8", ">i2", ">u8"])
def test_every_dtype_meets_every_target(send, rng, dtype):
    values = (field(rng) * 60 + 64).astype(dtype)
    for target in targets(1.7):
        send(values, **target)


@pytest.mark.parametrize("send", ["binned", "binned alone"], indirect=True)
def test_the_binned_modes_do_bin(send, rng):
    for target in targets(0.01):
        assert send(field(rng).astype("f2"), **target)[1].codec == "polar"


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "uint64"])
def test_either_front_end_meets_a_target_and_is_not_much_finer(send, rng, dtype, front_end):
    values = (field(rng) * 500 + 512).astype(dtype)
    _, report = send(values, max_error=6.3, front_end=front_end)
    assert report.front_end == front_end
    assert report.max_error > 4
    _, report = send(values, rmse=4.0, front_end=front_end)
    assert report.rmse > 4.0 * 10 ** (-1.5 / 20)


@in_every_mode
@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinities_come_back_in_place(send, rng, dtype):
    ramp = np.arange(36, dtype=dtype).reshape(6, 6)
    ramp[2, 3] = np.nan
    mixed = field(rng).astype(dtype)
    mixed[land()] = rng.choice(np.array([np.nan, -np.nan, np.inf, -np.inf], dtype), land().sum())
    for values in (ramp, mixed, np.full(SHAPE, np.nan, dtype)):
        for target in [*targets(0.01), {"max_error": 0.01, "front_end": "wavelet"}]:
            send(values, **target)


def test_gaps_in_the_side_alone_do_no_harm(send, rng):
    values = field(rng).astype("f4")
    for side in (np.where(land(), np.nan, values), np.full(SHAPE, np.nan), values * np.inf):
        for target in targets(0.01):
            send(values, side, **target)


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
@pytest.mark.parametrize("fill", [1e20, 9.969e36, -9999])
def test_a_fill_is_found_and_costs_what_nan_does(send, rng, fill, front_end):
    sea = field(rng) * 15 + 290
    filled, holed = (np.where(land(), gap, sea).astype("f4") for gap in (fill, np.nan))
    side = (sea + rng.normal(0, 0.1, SHAPE)).astype("f4")
    options = {"max_error": 0.05, "front_end": front_end, "seed": 1}
    _, report = send(filled, np.where(land(), np.float32(fill), side), land(), **options)
    _, with_nan = send(holed, np.where(land(), np.nan, side), **options)
    assert report.detected_fills == (np.float32(fill),)
    assert report.uplink_bytes <= with_nan.uplink_bytes * 1.02


@pytest.mark.parametrize(
    ("dtype", "fill"), [("f4", 0.1), ("bfloat16", 0.1), ("i2", -1), ("u1", 0), ("u8", 2**64 - 1)]
)
def test_a_declared_fill_comes_back_exactly(send, rng, dtype, fill):
    values = (field(rng) * 40 + 42).astype(dtype)
    values[land()] = fill
    for target in targets(3.0):
        send(values, gaps=land(), fill=fill, **target)


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
@pytest.mark.parametrize("dtype", ["u1", "bfloat16", "f4"])
def test_no_value_comes_back_as_the_declared_fill(send, rng, dtype, front_end):
    values = (np.abs(field(rng)) * 40 + 1).astype(dtype)
    values[land()], values[0, :2] = 0, 255 if dtype == "u1" else (1e30, 2e30)
    for target in targets(3.0):
        result, _ = send(values, gaps=values == 0, fill=0, front_end=front_end, **target)
        assert np.array_equal(result == 0, values == 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_values_half_way_between_levels_keep_the_bound(send, rng, dtype):
    for bound in (0.1, 0.25, 1 / 3):
        send(((2 * rng.integers(-300, 300, SHAPE) + 1) * bound).astype(dtype), max_error=bound)


@pytest.mark.parametrize("bound", [0.1, 0.5, 0.99, 1.0, 1.4, 2.6, 7.0])
def test_the_bound_holds_after_the_cast(send, rng, bound):
    values = (1e7 + field(rng) * 300).astype("f4")
    for front_end in ("rounding", "wavelet"):
        send(values, max_error=bound, front_end=front_end)


def test_a_target_under_the_resolution_gives_the_same_bits(send, rng):
    values = (300 + field(rng)).astype("f4")
    for target in targets(1e-9)[:2]:
        assert same_bits(send(values, **target)[0], values)


@pytest.mark.parametrize("level", [7.5, 0.0, -0.0, 0.1, 1e30])
def test_a_constant_takes_a_few_dozen_bytes(send, level):
    for target in targets(0.01):
        assert send(np.full(SHAPE, level, "f4"), **target)[1].uplink_bytes < 120


def test_a_constant_side_does_no_harm(send, rng):
    for target in targets(0.01):
        send(field(rng), np.full(SHAPE, 7.5), **target)


def test_tiny_and_odd_shapes_are_kept(send, rng):
    shapes = [(length,) for length in (*range(8), 63, 64, 65, 255, 256, 257, 4095, 4096, 4097)]
    shapes += [
        (),
        (1, 1000),
        (1000, 1),
        (3, 1, 5),
        (0, 4),
        (2, 0, 3),
        (1700, 3),
        (2,) * 8,
        (3,) * 8,
    ]
    for shape in shapes:
        values = np.asarray(field(rng, shape), "f4")
        for target in [*targets(0.01), {"max_error": 0.01, "front_end": "wavelet"}]:
            send(values, **target)


def test_the_memory_layout_makes_no_difference(send, rng):
    plain = field(rng).astype("f4")
    frozen = plain.copy()
    frozen.flags.writeable = False
    layouts = [
        np.asfortranarray(plain),
        np.repeat(plain, 2, axis=1)[:, ::2],
        plain[::-1, ::-1].copy()[::-1, ::-1],
        plain.astype(">f4"),
        frozen,
    ]
    for target in targets(0.01):
        expected, _ = send(plain, plain * 0.9, seed=1, **target)
        for values in layouts:
            assert same_bits(send(values, plain * 0.9, seed=1, **target)[0], expected)


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("f4", 1e-35), ("f4", 1e-42), ("f4", 3.4e38), ("f2", 65504.0), ("f2", 1e-5),
     ("bfloat16", 3.38e38), ("bfloat16", 1e-38),
     ("f8", 1e300), ("f8", 1.79e308), ("f8", 1e-300), ("f8", 1e-320)],
)  # fmt: skip
def test_extreme_magnitudes_keep_the_bound(send, rng, dtype, size):
    values = (field(rng) * size).astype(dtype)
    for target in [*targets(size / 100), {"max_error": size / 100, "front_end": "wavelet"}]:
        send(values, **target)


def test_extreme_targets_are_met(send, rng):
    for values in (field(rng), (field(rng) * 100).astype("i8")):
        for figure in (5e-324, 1e-300, 1e-13, 1e300, 1.7e308):
            send(values, max_error=figure)
            send(values, rmse=figure)


def test_values_of_all_sizes_in_one_array_keep_the_bound(send, rng):
    spiked = field(rng)
    spiked.flat[rng.integers(spiked.size, size=9)] = rng.normal(size=9) * 1e30
    for values in (spiked, rng.normal(size=SHAPE) * 10 ** rng.uniform(-30, 30, SHAPE)):
        for target in [*targets(0.01), {"rmse": 0.01, "front_end": "wavelet"}]:
            send(values.astype("f4"), **target)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_do_not_wrap_around(send, rng, dtype):
    span = np.iinfo(dtype)
    near = rng.integers(0, 9, SHAPE).astype(dtype)
    ends = np.where(land(), span.max - near, span.min + near)
    anywhere = rng.integers(span.min, span.max, SHAPE, dtype, endpoint=True)
    for values in (ends, span.max - near, anywhere):
        for target in [*targets(2.5), {"max_error": span.max / 9, "front_end": "wavelet"}]:
            send(values, **target)


@pytest.mark.parametrize("dtype", FLOATS)
def test_negative_zero_keeps_its_sign(send, rng, dtype):
    send(np.array([0.0, -0.0], dtype), lossless=True)
    send(np.round(field(rng) * 3).astype(dtype), lossless=True)


@pytest.mark.parametrize("dtype", ["u1", "i4", "bfloat16", "f4", "f8"])
def test_noise_is_never_much_larger_than_raw(send, rng, dtype):
    size = math.prod(SHAPE) * np.dtype(dtype).itemsize
    values, side = (np.frombuffer(rng.bytes(size), dtype).reshape(SHAPE) for _ in range(2))
    for target in targets(1e-30):
        assert send(values, side, **target)[1].uplink_bytes < 1.03 * size + 150


def test_a_trial_measures_exactly():
    values = np.array([2**63 - 1, -(2**63), 2**62 + 1, 5] * 9)
    result, report = sidecode.trial(values, max_error=3)
    errors = errors_of(values, result)
    assert report.max_error == max(errors)
    assert report.rmse == pytest.approx(math.sqrt(Fraction(sum(e * e for e in errors), 36)))
    _, report = sidecode.trial(np.linspace(-1e300, 1e300, 999), rmse=1e298)
    assert 0.8e298 < report.rmse <= 1.02e298


def test_the_payload_includes_the_gaps(send, rng):
    values = np.where(rng.random(SHAPE) < 0.5, np.nan, 7.5)
    _, report = send(values, side=field(rng), max_error=0.1)
    assert values.size < report.uplink_bits < 8 * report.uplink_bytes


@pytest.mark.parametrize("target", [{"max_error": 0.07}, {"rmse": 0.07}, {"noise": 0.07}])
@pytest.mark.parametrize("fill", [-9999, 1e20])
def test_a_fill_is_found_in_a_chunk_that_holds_little_else(monkeypatch, rng, fill, target):
    for limit in ("CHUNK_VALUES", "RACE_CHUNK_VALUES"):
        monkeypatch.setattr(limits, limit, 4096)
    values = field(rng, (4 * 4096,)).astype("f4")
    values[: 2 * 4096 - 1] = fill
    result, report = sidecode.trial(values, **target)
    assert np.array_equal(result == values[0], values == values[0])
    assert report.detected_fills == (values[0],)


def test_an_array_that_is_all_fill_comes_back_exactly(send):
    values = np.full(SHAPE, -9999, "f4")
    send(values, gaps=values < 0, max_error=0.07)
