import numpy as np
import pytest
from race.ends import gaussian_pair, rms

import sidecode

SOURCE, SIDE = gaussian_pair(6000)
pytestmark = pytest.mark.filterwarnings("error")


def check(source, side=(), **target):
    """The error as a multiple of the target, and the report, once the gaps are found in place."""
    result, report = sidecode.trial(source, side, codec="race", seed=0, **target)
    assert (result.shape, result.dtype) == (source.shape, source.dtype)
    finite = np.isfinite(source)
    assert np.array_equal(result[~finite], source[~finite], equal_nan=True)
    differences = result[finite].astype(object) - source[finite].astype(object)
    error = rms(np.array(differences / max(target.values()), float)) if finite.any() else 0
    assert error <= (1.02 if "rmse" in target else 4)
    return error, report


@pytest.mark.parametrize("target", ["rmse", "noise"])
@pytest.mark.parametrize(
    "shape", [(), *((length,) for length in (*range(8), 31, 32, 33)), (1, 1000), (3, 1, 5), (4, 0)]
)
def test_tiny_and_odd_shapes(shape, target):
    source, side = (each[: int(np.prod(shape))].reshape(shape) for each in (SOURCE, SIDE))
    check(source, side, **{target: 0.05})


@pytest.mark.parametrize("target", ["rmse", "noise"])
@pytest.mark.parametrize("gaps", [[8], slice(None), slice(1, None), slice(None, None, 5)])
@pytest.mark.parametrize("gap", [np.nan, -np.inf])
def test_gaps_come_back_in_place(gaps, gap, target):
    source = SOURCE.copy()
    source[gaps] = gap
    check(source, SIDE, **{target: 0.05})


def test_a_fill_costs_what_nan_does():
    land = np.arange(6000) % 1000 < 150
    sizes = []
    for fill in (np.nan, 1e20):
        source, side = (np.where(land, fill, each).astype(np.float32) for each in (SOURCE, SIDE))
        result, report = sidecode.trial(source, side, rmse=0.05, codec="race", seed=0)
        assert np.array_equal(result[land], source[land], equal_nan=True)
        sizes.append(report.uplink_bytes)
    assert sizes[1] < 1.02 * sizes[0]


@pytest.mark.parametrize("target", ["rmse", "noise"])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("f2", 1),
        ("f2", 1e3),
        ("f4", 1e-35),
        ("f4", 1e-41),
        ("f4", 1e37),
        ("f8", 1e300),
        ("f8", 1e-315),
    ],
)
def test_any_magnitude(dtype, scale, target):
    source, side = (SOURCE * scale).astype(dtype), (SIDE * scale).astype(dtype)
    error, report = check(source, side, **{target: 0.05 * scale})
    assert report.codec == "race"
    assert 0.85 < error < 1.05
    assert report.uplink_bytes < 3 * source.size / 8


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_up_to_the_largest(dtype):
    largest = np.finfo(dtype).max
    check((np.clip(SOURCE, -1, 1) * float(largest)).astype(dtype), SIDE, rmse=float(largest) / 50)


@pytest.mark.parametrize("rmse", [3, 1, 0.6, 0.3, 0.1])
def test_rounding_to_the_dtype_is_counted(rmse):
    check((1e7 + 30 * SOURCE).astype(np.float32), SIDE, rmse=rmse)


@pytest.mark.parametrize("rmse", [1e-9, 1e-300])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_target_under_the_resolution_gives_the_same_values(dtype, rmse):
    assert check((300 + 9 * SOURCE).astype(dtype), SIDE, rmse=rmse)[0] == 0


@pytest.mark.parametrize("rmse", [0.2, 0.5, 0.51, 7, 1e18])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_integer_extremes(dtype, rmse):
    source = np.clip(100 + 20 * SOURCE[:500], 0, 127).astype(dtype)
    source[::50], source[1::50] = np.iinfo(dtype).min, np.iinfo(dtype).max
    source[2] = np.iinfo(dtype).max - 3
    check(source, SIDE[:500], rmse=rmse)


def test_integers_that_float64_cannot_tell_apart():
    check(np.uint64(2**63) + np.arange(500, dtype=np.uint64), rmse=2)


@pytest.mark.parametrize("value", [0, 7.5])
def test_a_constant_takes_a_few_dozen_bytes(value):
    assert check(np.full(6000, value), SIDE, rmse=0.05)[1].uplink_bytes < 130


def test_memory_layout_changes_nothing():
    plain = SOURCE.reshape(60, 100)
    frozen = plain.copy()
    frozen.flags.writeable = False
    views = [np.asfortranarray(plain), plain[::-1].copy()[::-1], plain.astype(">f8"), frozen]
    results = [sidecode.trial(each, rmse=0.1, codec="race", seed=0)[0] for each in (plain, *views)]
    assert all(np.array_equal(results[0], result) for result in results)


@pytest.mark.parametrize(("dtype", "rmse"), [("u1", 0.01), ("i2", 0.01), ("f4", 1e-3)])
def test_nothing_to_gain_is_not_much_larger_than_the_array(dtype, rmse):
    source = np.random.default_rng(0).integers(0, 2**16, 6000).astype(dtype)
    assert check(source, SIDE, rmse=rmse)[1].uplink_bytes < 1.1 * source.nbytes
