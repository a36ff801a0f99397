"""Floats with few significant bits are binned by rank, and so gain from side data."""

import numpy as np
import pytest

import sidecode
from sidecode_core.lattice import ranks
from sidecode_core.v1.lattice_pb2 import Lattice


def truncate_to_bfloat16(values):
    return (values.astype("f4").view("u4") & 0xFFFF0000).view("f4")


@pytest.mark.parametrize(
    ("origin", "integers", "expected_ranks"),
    [
        (
            0,
            [-20, -16, -10, -7, 0, 7, 8, 10, 14, 16, 20],
            [-13, -12, -9, -7, 0, 7, 8, 9, 11, 12, 13],
        ),
        (16, [-17, -2, 0, 4, 16], [-13, -1, 0, 1, 4]),
    ],
)
def test_ranks_match_the_test_vectors(origin, integers, expected_ranks):
    lattice = Lattice(precision=3, origin=origin)
    assert ranks.convert_to_ranks(lattice, np.array(integers, "i4")).tolist() == expected_ranks
    assert ranks.convert_from_ranks(lattice, np.array(expected_ranks, "i4")).tolist() == integers


@pytest.mark.parametrize("convert", [np.float16, truncate_to_bfloat16])
@pytest.mark.parametrize("mean", [0, -0.07])
def test_lossless_16_bit_floats_gain_from_side_data(convert, mean):
    rng = np.random.default_rng(0)
    weights = rng.normal(mean, 0.04, (100, 200))
    source, side = convert(weights + rng.normal(0, 0.002, weights.shape)), convert(weights)
    # These have no rank, or lie outside the grid.
    source[0, :5] = np.nan, -0.0, np.inf, 0.123456789, 60_000
    result, report = sidecode.trial(source, side, lossless=True, seed=1)
    assert (result.tobytes(), report.codec) == (source.tobytes(), "polar")
    assert report.uplink_bytes < 0.8 * sidecode.trial(source, lossless=True)[1].uplink_bytes
