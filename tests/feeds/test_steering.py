"""A feed gains from its past and from its side data, and takes the cheaper way frame by frame."""

import numpy as np
import pytest
from feeds.feeding import drifting, fed, jumping, mean_bytes, worst

import sidecode
from sidecode.arrays import as_dataset
from sidecode.feed.trials import TrialStream
from sidecode_core.feed import frames as format_of_frames


def codecs(reports):
    return {report.codec for report in reports}


def test_frames_that_follow_their_past_take_one_message(rng):
    frames = drifting(rng, 30, (30, 30))
    _, reports = fed(frames, rng.normal(size=frames.shape), max_error=0.005)
    _, alone = sidecode.trial(frames[-1], max_error=0.005)
    assert {report.round_trips for report in reports[10:]} == {1}
    assert mean_bytes(reports[10:]) < alone.uplink_bytes


def test_each_place_learns_its_own_ways(rng):
    """Half of the places copy the one to their left, and the rest the one above."""
    frames, left = rng.normal(size=(120, 12, 12)), rng.random((12, 12)) < 0.5
    for y, x in np.ndindex(11, 11):
        copied = frames[:, y + 1, x] if left[y, x] else frames[:, y, x + 1]
        frames[:, y + 1, x + 1] = copied + 0.3 * frames[:, y + 1, x + 1]
    _, reports = fed(frames, max_error=0.1)
    assert mean_bytes(reports[100:]) < mean_bytes(reports[3:8]) - 4


@pytest.mark.parametrize("row", [(500,), (20, 25), (5, 10, 10)])
def test_side_data_pays_where_the_past_does_not(rng, row):
    frames, side = jumping(rng, 12, row)
    result, reports = fed(frames, 273.15 + 1.8 * side, max_error=0.01)
    assert worst(frames, result) <= 0.01
    assert mean_bytes(reports[4:]) < 0.35 * mean_bytes(fed(frames, max_error=0.01)[1])
    assert np.mean([report.round_trips for report in reports[4:]]) <= 3


def test_what_the_side_misses_is_taken_from_decoded_neighbours(rng):
    _, side = jumping(rng, 8, (40, 50))
    smooth = rng.normal(size=side.shape).cumsum(1).cumsum(2) / 50
    _, many = fed(side + smooth, side, max_error=0.01)
    _, few = fed(side + smooth, side, max_error=0.01, max_rounds=5)
    assert max(report.round_trips for report in few[3:]) <= 5
    assert mean_bytes(many[4:]) < 0.7 * mean_bytes(few[4:])


@pytest.mark.parametrize("keywords", [{"max_rounds": 1}, {"max_rounds": 3}, {"codec": "direct"}])
def test_binning_can_be_ruled_out(rng, keywords):
    _, reports = fed(*jumping(rng, 6), max_error=0.01, **keywords)
    assert {report.round_trips for report in reports} == {1}


def test_the_choice_follows_the_side_data_as_it_goes_bad_and_recovers(rng):
    frames, side = jumping(rng, 60)
    side[10:25] = rng.normal(size=side[10:25].shape)
    result, reports = fed(frames, side, max_error=0.01)
    plain = mean_bytes(fed(frames[:8], max_error=0.01)[1])
    assert worst(frames, result) <= 0.01
    assert max(report.uplink_bytes for report in reports) < 2.6 * plain
    assert codecs(reports[4:10]) == codecs(reports[35:]) == {"polar"}
    assert mean_bytes(reports[16:25]) < 1.02 * plain
    assert mean_bytes(reports[40:]) < 0.4 * plain


def test_a_sender_with_no_memory_gains_from_the_stored_rows(rng):
    frames = rng.normal(size=(20, 25)) + 0.01 * rng.normal(size=(10, 20, 25))
    with sidecode.trial_stream(max_error=0.01) as stream:
        first = stream.append(as_dataset(frames[0]))
        stream.extend(frames[1:-1])
    last = TrialStream(stream.server, [], {"max_error": 0.01}).append(as_dataset(frames[-1]))
    assert last.codec == "polar"
    assert last.uplink_bytes < 0.5 * first.uplink_bytes
    assert worst(frames, stream.result) <= 0.01


def test_a_large_frame_gains_as_a_send_does(rng, monkeypatch):
    monkeypatch.setattr(format_of_frames, "MOST_VALUES", 2000)
    news, side = jumping(rng, 2, (70, 70))
    frames = news.cumsum(axis=0)
    result, reports = fed(frames, side, max_error=0.01)
    _, sent = sidecode.trial(frames[1], [side[1], result[0]], max_error=0.01, seed=1)
    assert worst(frames, result) <= 0.01
    assert reports[1].uplink_bytes < 1.1 * sent.uplink_bytes < 0.45 * frames[1].size
    assert reports[1].unused_sides == ()


def test_a_first_batch_of_some_size_gains_from_side_data(rng):
    frames, side = jumping(rng, 10)
    with sidecode.trial_stream(side, max_error=0.01) as stream:
        assert stream.extend(frames).uplink_bytes < 0.4 * frames.size


@pytest.mark.parametrize("decimals", [0, 2, 9])
def test_single_values_settle_on_a_grid(rng, decimals):
    """The first lies on a coarse grid by luck, and the later ones do not."""
    values = np.append(64, 60 + rng.normal(size=50).cumsum().round(decimals))
    sizes = np.array([report.uplink_bytes for report in fed(values, max_error=0.03)[1]])
    is_extreme = (values == np.minimum.accumulate(values)) | (
        values == np.maximum.accumulate(values)
    )
    assert (sizes - 14 * is_extreme)[20:].mean() < 26  # A new extreme is sent exactly, in 14 bytes.


def test_a_few_values_cost_little_more_than_their_digest(rng):
    frames = drifting(rng, 40, (4,))
    frames[0, :2] = frames.min(), frames.max()  # A new extreme would be sent as well.
    _, reports = fed(frames, max_error=0.05)
    assert reports[0].uplink_bytes < 75 + 14  # With the limits of the range.
    assert mean_bytes(reports[1:]) < 28
