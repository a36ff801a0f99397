"""Shapes, gaps, chunks and limits on round trips."""

import numpy as np
import pytest
from polar.ends import BOUND, converse, rough_pair, send, smooth

from sidecode_core import limits

SHAPE = (100, 120)


def assert_binned(source, side, bits=3.4, **keywords):
    """A rough pair needs 2.4 bits a value with its side, and 6.7 without."""
    report = send(source, [side], **keywords)
    assert report.codec == "polar"
    assert 8 * report.uplink_bytes < bits * np.isfinite(source).sum()
    return report


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
@pytest.mark.parametrize(
    "shape",
    [(12_001,), (1, 9001), (23, 1, 401), (7, 11, 9, 13), (5, 7, 6, 9, 5), (4, 5, 3, 9, 2, 9),
     (3, 4, 1, 5, 6, 7, 4), (3, 2, 3, 4, 3, 5, 3, 3)],
    ids=str,
)  # fmt: skip
def test_any_number_of_axes(fast, shape, front_end):
    bits = 3.5 if front_end == "rounding" else 5.2
    assert_binned(*rough_pair(shape), bits, front_end=front_end, codec="polar")


def test_eight_axes_with_care(careful):
    assert_binned(*rough_pair((3, 2, 3, 4, 3, 5, 3, 3)))


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(5000,), (70, 70)])
def test_each_channel_has_its_own_gain_wherever_their_axis_is(careful, shape, axis):
    shared, noisy = rough_pair(shape)
    side = np.stack([shared + 50 * channel for channel in range(3)], axis)
    noises = [np.roll(noisy - shared, channel) for channel in range(3)]
    source = np.stack([gain * shared for gain in (1, 2, 0.5)], axis) + np.stack(noises, axis)
    assert_binned(source, side, bits=4.1)


def test_a_shared_mask_costs_almost_nothing_and_another_is_sent(fast):
    source, side = rough_pair(SHAPE)
    mask = np.random.default_rng(1).random(SHAPE) < 0.3
    source[mask] = np.nan
    _, shared = converse(source, [np.where(mask, np.float32(1e20), side)], max_error=BOUND)
    assert sum(up.gaps.ByteSize() for up in shared[::2]) < 20
    assert sum(up.ByteSize() for up in shared[::2]) < 3.1 / 8 * np.sum(~mask)
    server, unshared = converse(source, [side], max_error=BOUND)
    assert unshared[1].send_mask
    assert server.summary.codec == "polar"


@pytest.mark.parametrize(
    "emptied",
    [np.s_[::2], np.s_[1::2], np.s_[:, 0], np.s_[:, 1:], np.s_[:9000], np.s_[::16]],
    ids=["even rows", "odd rows", "first channel", "later channels", "a stretch", "coarse grid"],
)
def test_gaps_may_empty_whole_steps_and_channels(fast, emptied):
    source, side = rough_pair((18_000, 3))
    source[emptied] = np.nan
    for keywords in ({}, {"rmse": BOUND}):
        assert send(source, [side], codec="polar", **keywords).codec == "polar"


@pytest.mark.parametrize("most", [1, 2, 3, 9, 10, 11, 12, 14, 17, 24, 40, 64])
def test_max_rounds_is_never_exceeded(fast, most):
    source, side = rough_pair((140, 140))
    side[70:] += smooth((70, 140), 1) ** 3  # A surprise for every forecast.
    source[smooth(source.shape, 2) > 1.5] = np.nan  # Its mask takes a round.
    for keywords in ({}, {"front_end": "wavelet"}, {"rmse": BOUND}):
        report = send(source, [side], max_rounds=most, codec="polar", **keywords)
        assert report.round_trips <= most
        assert report.codec == "polar" or most <= 16


def test_few_rounds_cost_few_bytes():
    assert (
        assert_binned(*rough_pair(SHAPE), bits=3.8, max_rounds=16, codec="polar").round_trips <= 16
    )


@pytest.mark.parametrize("target", [{"max_error": BOUND}, {"rmse": BOUND}])
def test_each_chunk_has_its_own_plan(fast, monkeypatch, target):
    monkeypatch.setattr(limits, "CHUNK_VALUES", 20_000)
    source, side = rough_pair((300, 260))
    side[:150, :130], source[150:, 130:] = 0, np.nan
    report = send(source, [side], **target)
    assert report.codec == "direct+polar"
    assert report.round_trips <= 64
    assert report.uplink_bytes < 0.66 * send(source, [], **target).uplink_bytes


def test_waves_of_chunks_share_the_round_trips(fast, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_VALUES", 10_000)
    monkeypatch.setattr(limits, "WAVE_VALUES", 20_000)
    report = assert_binned(*rough_pair((200, 200)), bits=4, max_rounds=41)
    assert 20 < report.round_trips <= 41


def test_channels_that_stray_together_are_paid_for_once():
    """One channel needs 6.7 bits a value, and the others about 1 each."""
    rng = np.random.default_rng(0)
    side = rng.normal(size=(6000, 3)).cumsum(axis=0)
    assert_binned(side + rng.normal(size=(6000, 1)), side, bits=4.6)


def test_binning_that_goes_badly_is_given_up():
    """The direct coder follows a pure tone at once. Binning it to the end costs 3.6 times that."""
    time = np.arange(40_000)
    source = 100 * np.sin(1.1 * time) + np.random.default_rng(0).normal(0, 0.01, time.size)
    report = send(source, [100 * np.sin(1.1 * time + 0.7) + 100 * np.sin(0.37 * time)])
    assert report.codec == "direct"
    assert report.uplink_bytes < 2 * send(source, []).uplink_bytes
