"""The kernels against the sums and searches that they stand for."""

import itertools

import numpy as np
import pytest
from binning.steps import beliefs_of, step
from scipy.special import expit

from sidecode_core.binning import frames
from sidecode_core.binning.cancellation import ListDecoder, Search
from sidecode_core.binning.order import bit_order
from sidecode_server.beliefs import code_length
from sidecode_server.binning import likelihood, pacing, split_rounds, tallies


def given(index, size, positions):
    held, known = frames.empty_frame(size), frames.empty_frame(size)
    frames.write_bits(held, known, positions, frames.read_bits(index, positions))
    return known, held


def noisy_frame(size, deviation, seed):
    rng = np.random.default_rng(seed)
    bits = (rng.random(size) < 0.5).astype(np.uint8)
    ratios = 2 * (1 - 2.0 * bits + deviation * rng.normal(size=size)) / deviation**2
    return bits, ratios.astype(np.float32)


@pytest.mark.parametrize("size", [7, 64, 100, 300])
def test_a_list_with_room_for_all_holds_each_candidate_at_its_true_cost(size):
    bits, ratios = noisy_frame(size, 1.5, size)
    unknown = np.random.default_rng(size).choice(size, 6, replace=False).astype(np.uint32)
    positions = np.setdiff1d(np.arange(size, dtype=np.uint32), unknown)
    known, index = given(frames.index_of(frames.pack(bits)), size, positions)
    expected = {}
    for guess in itertools.product((0, 1), repeat=unknown.size):
        filled = index.copy()
        frames.write_bits(filled, known.copy(), unknown, np.array(guess, np.uint8))
        frame = frames.frame_of(filled, size)
        signs = 1 - 2.0 * frames.unpack(frame, size)
        expected[frame.tobytes()] = np.logaddexp(0, -0.9 * ratios * signs).sum()
    found = ListDecoder(size, Search(64, 1e4)).decode(ratios, 0.9, known, index)
    costs = {frame.tobytes(): cost for frame, cost in zip(found.frames, found.costs, strict=True)}
    assert costs == pytest.approx(expected, rel=0.03)


def test_a_list_decodes_what_one_path_cannot():
    def successes(search):
        count = 0
        for seed in range(20):
            bits, ratios = noisy_frame(3000, 0.98, seed)  # Half a bit each.
            frame = frames.pack(bits)
            held = given(frames.index_of(frame), 3000, bit_order(3000, 0)[:1640])
            found = ListDecoder(3000, search).decode(ratios, 1.0, *held)
            count += (found.frames == frame).all(axis=1).any()
        return count

    assert successes(Search(1, 1.0)) < 8
    assert successes(Search(128, 13.0, 8.0)) > 16


def test_a_hopeless_frame_is_given_up():
    bits, ratios = noisy_frame(20_000, 0.98, 0)
    held = given(frames.index_of(frames.pack(bits)), 20_000, bit_order(20_000, 0)[:8000])
    assert ListDecoder(20_000, Search(32, 10.0, 8.0)).decode(ratios, 1.0, *held).costs.size == 0


@pytest.mark.parametrize("scale", [0.01, 0.2, 1.0, 6.0])
@pytest.mark.parametrize("plane", [0, 1, 4])
def test_ratios_are_sums_over_the_candidates(scale, plane):
    beliefs, integers = step(300, scale)
    low = integers & (1 << plane) - 1
    candidates = low + (np.arange(-4000, 4000)[:, None, None] << plane)
    distance = np.abs(candidates - beliefs.means)
    cells = expit((0.5 - distance) / beliefs.scales) - expit((-0.5 - distance) / beliefs.scales)
    masses = (beliefs.weights * cells).sum(axis=1)
    ratios = likelihood.plane_ratios(
        beliefs.weights, beliefs.means, beliefs.scales, low, plane, 0.0
    )
    exact = masses[::2].sum(axis=0) / masses.sum(axis=0)
    np.testing.assert_allclose(expit(ratios), exact, atol=0.015)


@pytest.mark.parametrize("scale", [0.02, 0.5, 3000.0])
def test_the_planes_add_up_to_the_code_length(scale):
    beliefs, integers = step(5000, scale)
    total = 0
    for plane in range(24):
        fields = beliefs.weights, beliefs.means, beliefs.scales
        ratios = likelihood.plane_ratios(*fields, integers & (1 << plane) - 1, plane, 1e-6)
        total += tallies.ideal_length(ratios, 1.0, (integers >> plane & 1).astype(np.uint8))
    assert total == pytest.approx(code_length(beliefs, integers), rel=0.005)


def test_code_length_keeps_its_precision_in_the_tails():
    beliefs = beliefs_of(1, (1, 0), (0, 0), (0.5, 1))
    nats = 999.5 / 0.5 - np.log(1 - np.exp(-2))
    assert code_length(beliefs, np.array([1000], np.int32)) == pytest.approx(nats / np.log(2))


def test_dearer_rounds_buy_fewer_failures_with_more_bits():
    plan = pacing.plan(5000 + 200 * pacing.SCORES, 20_000, 0, failed=False)
    assert (np.diff(plan.bid) >= 0).all()
    assert (np.diff(plan.failures) <= 1e-12).all()
    assert plan.bid[0] < 5000 < plan.bid[-1]


def test_rounds_are_split_whole_and_by_size():
    rounds = split_rounds(60, [100 << doublings for doublings in range(12)])
    assert sum(rounds) == 60
    assert 1 <= rounds[0] < rounds[-1]
    assert split_rounds(2, [10, 1000, 10]) == [1, 1, 1]
