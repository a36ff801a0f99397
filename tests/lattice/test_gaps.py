import numpy as np
import pytest

from sidecode_core import gaps
from sidecode_core.marks import Marks

RNG = np.random.default_rng(1)
SEA = RNG.normal(280, 9, 5000)
LAND = RNG.random(5000) < 0.3


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("f4", 1e20), ("f8", 9.969e36), ("f4", -1e30), ("f4", -999), ("f4", -4444), ("f2", -9999),
     ("i2", -32768), ("u2", 65535), ("i4", -9999), ("i8", -(2**63)), ("u8", 2**64 - 1)],
)  # fmt: skip
@pytest.mark.parametrize("share", [0.001, 0.3, 0.99])
def test_a_fill_is_detected(dtype, fill, share):
    values, land = SEA.astype(dtype), np.random.default_rng(2).random(5000) < share
    values[land] = fill
    mask, detected = gaps.find(values)
    assert (mask == land).all()
    assert detected == [values[land][0].item()]


def test_several_fills_are_detected_among_nan():
    values = SEA.copy()
    values[:40] = np.repeat([1e20, 9.969e36, -9999, np.nan], 10)
    mask, detected = gaps.find(values)
    assert np.flatnonzero(mask).tolist() == list(range(40))
    assert sorted(detected) == [-9999, 1e20, 9.969e36]


@pytest.mark.parametrize(
    "values",
    [
        SEA,
        SEA * 1e300,
        SEA * LAND,
        LAND * 255,
        (LAND * 255).astype("u1"),
        np.where(LAND, 3e20, 2e20),
        np.arange(10_000),
        np.arange(-999.0, 1000),
        RNG.normal(128, 80, 5000).clip(0, 255).astype("u1"),
        RNG.normal(0, 30_000, 5000).clip(-32768, 32767).astype("i2"),
        RNG.choice([0, 85, 170, 255], 5000).astype("u1"),
        RNG.choice([0, 1, 2, 100], 5000),
        np.minimum(SEA, 290),
        np.append(SEA, 1e6),
        RNG.lognormal(0, 4, 5000).round(),
    ],
)
def test_ordinary_values_raise_no_alarm(values):
    assert gaps.find(values) == (None, [])


def test_a_declared_fill_is_compared_in_the_dtype():
    assert gaps.find(np.array([0.1, 0.2], "f4"), Marks((0.1,)))[0].tolist() == [True, False]
    assert gaps.find(np.array([2**63 - 1, 2**63 - 2]), Marks((2**63 - 1,)))[0].tolist() == [
        True,
        False,
    ]
    for fill in (-1, 0.5, 1e20, np.nan):
        assert gaps.find(np.array([0, 255], "u1"), Marks((fill,)))[0] is None
    assert gaps.find(np.array([0, 1], "f2"), Marks((1e20,)))[0] is None


def test_equal_values_travel_once():
    message = gaps.pack_values(np.full(1000, np.nan, "f4"))
    assert message.ByteSize() == 6
    assert np.isnan(gaps.unpack_values(message, 1000, np.dtype("f4"))).all()
