"""The range-coded streams: against the plain decoder, against their entropy, and frozen."""

import hashlib

import numpy as np
import pytest
from direct import oracle
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays_of

from sidecode_core import gaps
from sidecode_core.direct import arrays, pack_integers, unpack_integers
from sidecode_core.lattice.bands import bands
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

ROUNDING = Lattice(front_end=FrontEnd.ROUNDING)


def jitter(shape, spread):
    """Integers that depend on no library's generator."""
    count = int(np.prod(shape))
    raw = np.frombuffer(hashlib.shake_128(b"sidecode").digest(4 * count), "<u4").astype(np.int64)
    return (raw % (2 * spread + 1) - spread).reshape(shape)


def hills(shape, spread):
    return (jitter(shape, spread).cumsum(0).cumsum(-1) // 8).astype(np.int32)


def entropy_bytes(values):
    counts = np.unique(values, return_counts=True)[1]
    return -counts @ np.log2(counts / values.size) / 8


@settings(deadline=None, derandomize=True)
@given(arrays_of.arrays(np.int32, st.integers(0, 80)))
def test_any_list_comes_back(integers):
    assert unpack_integers(pack_integers(integers), integers.size).tolist() == integers.tolist()


@pytest.mark.parametrize("deviation", [0.4, 3, 1000, 1e6])
def test_a_short_list_costs_a_few_bytes_over_its_entropy(deviation):
    integers = np.rint(np.random.default_rng(1).normal(0, deviation, 64)).astype(np.int32)
    ideal = 64 / 16 * np.log2(2 * np.pi * np.e * (deviation**2 + 1 / 12))
    assert len(pack_integers(integers)) < ideal + 5


@pytest.mark.parametrize("integers", [jitter(700, 1), jitter(90, 2**30), hills(700, 40)])
def test_the_plain_decoder_reads_lists(integers):
    packed = pack_integers(integers.astype(np.int32))
    assert (oracle.integer_list(packed, integers.size) == integers).all()


@pytest.mark.parametrize(
    ("shape", "effort"),
    [
        ((9, 11), (3, 2, 1)),
        ((1500,), (10, 4, 1)),
        ((19, 21, 3), (10, 4, 1)),
        ((92, 90), (24, 12, 8)),
    ],
)
def test_the_plain_decoder_reads_rounded_arrays(shape, effort):
    holes = hills(shape, 9) % 50 > 40
    integers = np.where(holes, 0, hills(shape, 30))
    packed = arrays.encode(ROUNDING, integers, holes, integers.size)
    assert (oracle.rounded(packed, shape, holes, effort) == integers).all()
    assert (arrays.decode(ROUNDING, packed, shape, holes) == integers).all()


@pytest.mark.parametrize(
    ("shape", "levels", "alone"),
    [((301,), [4], 0), ((21, 30), [2, 3], 0), ((17, 9, 10), [2, 2, 1], 1)],
)
def test_the_plain_decoder_reads_bands(shape, levels, alone):
    lattice = Lattice(front_end=FrontEnd.WAVELET, levels=levels, alone=alone)
    integers = (jitter(shape, 3) * (hills(shape, 5) % 4)).astype(np.int32)
    integers[bands(lattice)[2].box] = 0
    packed = arrays.encode(lattice, integers, None, integers.size)
    assert (oracle.banded(packed, shape, bands(lattice)) == integers).all()
    assert (arrays.decode(lattice, packed, shape, None) == integers).all()


@pytest.mark.parametrize("shape", [(1,), (900,), (40, 50), (6, 7, 41), (1, 33, 1, 2)])
def test_the_plain_decoder_reads_masks(shape):
    mask = hills(shape, 3) % 40 < 20
    packed = gaps.pack_mask(mask)
    assert (oracle.mask(packed, shape) == mask).all()
    assert (gaps.unpack_mask(packed, shape) == mask).all()


@pytest.mark.parametrize("deviation", [0.2, 1, 30, 5000])
def test_the_rate_is_near_the_entropy_of_what_cannot_be_predicted(deviation):
    steps = np.rint(np.random.default_rng(2).normal(0, deviation, (300, 400))).astype(np.int32)
    integers = steps.cumsum(1, dtype=np.int32)
    ideal = entropy_bytes(steps) + steps.size / 8 * 0.15 * (
        deviation > 1000
    )  # Rare values bias it.
    assert len(arrays.encode(ROUNDING, integers, None, integers.size)) < 1.02 * ideal + 200


def test_a_mask_that_repeats_in_time_costs_little_more_than_once():
    coast = hills((90, 120), 9) > 0
    once = len(gaps.pack_mask(coast))
    assert once < coast.size / 8 / 3
    assert len(gaps.pack_mask(np.tile(coast, (50, 1, 1)))) < 1.5 * once + 30


def test_scattered_gaps_cost_about_their_entropy():
    mask = np.random.default_rng(3).random(100_000) < 0.02
    assert len(gaps.pack_mask(mask)) < 1.1 * entropy_bytes(mask)


@pytest.mark.parametrize(
    ("shape", "levels", "digest"),
    [
        ((300, 400), None, "90c293da8692e636"),
        ((30, 100, 101), None, "ec6a958240ef5960"),
        ((1100, 1000), None, "d7aadc3039150274"),
        ((30, 100, 101), [3, 4, 4], "eae35fc72f7ee0e7"),
        ((1100, 1000), [5, 5], "d1e3f35f17d6abf0"),
    ],
)
def test_streams_are_frozen(shape, levels, digest):
    lattice = Lattice(front_end=FrontEnd.WAVELET, levels=levels, alone=1) if levels else ROUNDING
    integers = hills(shape, 20) % 7 * jitter(shape, 2) if levels else hills(shape, 20)
    packed = arrays.encode(lattice, integers.astype(np.int32), None, integers.size)
    assert hashlib.sha256(packed).hexdigest()[:16] == digest
    assert (arrays.decode(lattice, packed, shape, None) == integers).all()
