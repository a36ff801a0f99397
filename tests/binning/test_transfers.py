"""Whole steps and chunks: always the right integers, in few bits and within the rounds."""

import dataclasses
import itertools

import numpy as np
import pytest
from binning.steps import beliefs_of, converse, doubling, step, transfer

from sidecode.polar.binning import Binner
from sidecode.polar.shaping import shape
from sidecode_core.errors import InputError
from sidecode_core.shaped import SHAPED_MSE
from sidecode_server.beliefs import code_length
from sidecode_server.binning import CAREFUL, FAST, Unbinner, plane

LIMIT = 1 << 23


def ideal(steps):
    return sum(code_length(*each) for each in steps)


@pytest.mark.parametrize(
    ("effort", "total", "scale", "most"),
    [
        (CAREFUL, 120_000, 0.1, 1.11),
        (CAREFUL, 120_000, 1.5, 1.045),
        (FAST, 1_200_000, 0.1, 1.14),
        (FAST, 1_200_000, 1.5, 1.055),
    ],
)
def test_a_chunk_costs_little_over_its_ideal_length(effort, total, scale, most):
    steps, unbinner = [step(size, scale) for size in doubling(total)], Unbinner(effort)
    assert ideal(steps) < transfer(unbinner, steps) < most * ideal(steps)
    assert unbinner.downlink_bits < 0.08 * unbinner.uplink_bits + 8 * 500
    assert 0 < unbinner.first_try_failures < unbinner.frames


@pytest.mark.parametrize("effort", [CAREFUL, FAST])
def test_scales_that_miss_from_step_to_step_cost_little_more(effort):
    sizes, misses = doubling(100_000), np.exp(0.4 * np.random.default_rng(1).normal(size=20))
    steps = [step(size, 0.3, understated=miss) for size, miss in zip(sizes, misses, strict=False)]
    assert transfer(Unbinner(effort), steps) < 1.22 * ideal(step(size, 0.3) for size in sizes)


@pytest.mark.parametrize(
    ("share", "first", "most"), [(1e-4, 0, 1.2), (1e-2, 0, 1.6), (3e-3, -1, 1.3)]
)
def test_outliers_do_not_make_it_ask_for_everything(share, first, most):
    steps, rng = [step(size, 0.3) for size in doubling(100_000)], np.random.default_rng(2)
    clean = ideal(steps)
    for _, integers in steps[first:]:
        wild = rng.random(integers.size) < share
        integers[wild] += rng.integers(-1000, 1000, wild.sum(), np.int32)
    assert transfer(Unbinner(FAST), steps) < most * clean


@pytest.mark.parametrize("seed", range(4))
def test_outliers_in_a_step_that_is_short_of_rounds_cost_little_more_than_their_bits(seed):
    rng, size = np.random.default_rng(seed), 1 << 18
    means = 30 * rng.normal(size=size)
    integers = np.rint(means + 0.08 * rng.logistic(size=size)).astype(np.int32)
    beliefs = beliefs_of(size, (1,), (means,), (0.08,))
    clean = code_length(beliefs, integers)
    integers[rng.integers(size, size=80)] += rng.integers(-16, 16, 80, np.int32)
    unbinner = Unbinner(FAST)
    decoded, _ = converse(unbinner.decode(beliefs, 6, spare=10), Binner(integers).answer)
    np.testing.assert_array_equal(decoded, integers)
    assert unbinner.uplink_bits < 1.35 * clean


def test_rounds_are_fewer_where_their_framing_costs_more_than_they_save():
    steps = [step(size, 0.3) for size in doubling(20_000)]
    bare, framed = Unbinner(CAREFUL), Unbinner(CAREFUL, framing_bytes=40)
    costs = [transfer(each, steps) + 320 * each.rounds for each in (bare, framed)]
    assert framed.rounds < 0.6 * bare.rounds
    assert costs[1] < 0.9 * costs[0]


@pytest.mark.parametrize("seed", range(60))
def test_any_beliefs_give_the_right_integers_within_the_rounds(seed):
    rng = np.random.default_rng(seed)
    size, components = int(rng.choice([1, 2, 63, 64, 65, 500, 2049])), rng.integers(1, 4)
    reach = int(rng.choice([1, 2, 40, LIMIT]))
    integers = rng.integers(-reach, reach, size, np.int32)
    centre = rng.choice([0, 1, 1]) * integers + rng.choice([0, 0, 0.5, 3, -1e9])
    means = centre + rng.choice([0, 1, 1000]) * rng.normal(size=(components, size))
    scales = 10.0 ** rng.uniform(-4, rng.choice([-2, 0, 7]), (components, size))
    beliefs = beliefs_of(size, rng.dirichlet([0.3] * components, size).T, means, scales)
    unbinner = Unbinner(dataclasses.replace((CAREFUL, FAST)[seed % 2], block_depth=10))
    for rounds, spare in (1, 0), (1, 1), (3, 0), (4, 30):
        requests = unbinner.decode(beliefs, rounds, spare=spare)
        decoded, made = converse(requests, Binner(integers).answer)
        assert len(made) <= rounds + spare
        if spare or decoded is not None:
            np.testing.assert_array_equal(decoded, integers, strict=True)


def test_one_round_is_nearly_always_enough():
    unbinner, steps = Unbinner(FAST), [step(4000, 0.4, seed) for seed in range(30)]
    for beliefs, integers in steps:
        decoded, _ = converse(unbinner.decode(beliefs, 1), Binner(integers).answer)
        np.testing.assert_array_equal(decoded, integers)
    assert unbinner.uplink_bits < 1.6 * ideal(steps)


def test_a_plane_accepted_in_error_is_taken_back(monkeypatch):
    beliefs, integers = step(3000, 0.4)
    honest, fooled = plane.Plane.attempt, []

    def attempt(self, *arguments):
        honest(self, *arguments)
        if self.frame is not None and not fooled:
            first_word = np.arange(self.frame.size) == 0
            guesses = (self.frame ^ first_word * flips for flips in itertools.count(1))
            self.frame = next(filter(self.check.passes, guesses))
            fooled.append(self)

    monkeypatch.setattr(plane.Plane, "attempt", attempt)
    unbinner = Unbinner(CAREFUL)
    decoded, _ = converse(unbinner.decode(beliefs, 8, spare=30), Binner(integers).answer)
    np.testing.assert_array_equal(decoded, integers)
    assert fooled
    assert unbinner.uplink_bits < 1.5 * code_length(beliefs, integers)


@pytest.mark.parametrize(("size", "value", "most"), [(0, 0, 0), (50_000, 0, 1), (50_000, 77, 60)])
def test_what_is_certain_costs_almost_nothing(size, value, most):
    integers, unbinner = np.full(size, value, np.int32), Unbinner(CAREFUL)
    requests = unbinner.decode(beliefs_of(size, (1,), (value,), (0.005,)), 4, spare=4)
    decoded, _ = converse(requests, Binner(integers).answer)
    np.testing.assert_array_equal(decoded, integers)
    assert unbinner.uplink_bits <= 8 * most


def test_integers_past_the_limit_are_refused():
    beliefs, _ = step(10, 1.0)
    with pytest.raises(InputError, match="24 bits"):
        converse(Unbinner(FAST).decode(beliefs, 1), Binner(np.full(10, LIMIT, np.int32)).answer)


@pytest.mark.parametrize("noise_over_variance", [1.44, 0.1, 0.01])
def test_shaped_gaussians_come_near_the_wyner_ziv_bound(noise_over_variance):
    rng, variance = np.random.default_rng(3), SHAPED_MSE / noise_over_variance
    deviation, steps, errors = np.sqrt(variance + SHAPED_MSE - 1 / 12), [], []
    for size in doubling(1 << 20):
        means = rng.uniform(-50, 50, size)
        points = (means + np.sqrt(variance) * rng.normal(size=size)).astype(np.float32)
        integers = shape(points, 7)
        errors.append(integers - points)
        # Three logistics that are within 0.001 bit of a Gaussian.
        centres = [means + offset * deviation for offset in (-1.009, 0, 1.009)]
        scales = deviation * np.array([0.401, 0.427, 0.401])
        steps.append((beliefs_of(size, (0.215, 0.57, 0.215), centres, scales), integers))
    errors = np.concatenate(errors)
    assert np.abs(errors).max() <= 1
    assert np.mean(errors**2) == pytest.approx(SHAPED_MSE, rel=0.01)
    rate = transfer(Unbinner(FAST), steps, shaped_seed=7) / errors.size
    assert rate < 0.5 * np.log2(1 + variance / np.mean(errors**2)) + 0.1
