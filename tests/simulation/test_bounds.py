"""Measured rates and mismatches stay under each bound, and a broken race does not.

The finite-N bounds need bounded ratios with finite moments, so they are tried on a small alphabet.
"""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import tensor
from torch.distributions import Categorical, Normal

from experiments import gaussian
from sidecode import bounds
from sidecode.simulation import Race, randomness

PROPOSAL = np.full(4, 0.25)
P, Q = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.1, 0.25, 0.25, 0.4])
OMEGA, SIZE, COUNT = 1.6, 4096, 1200


@pytest.fixture(params=[False, True], ids=["sound", "broken"])
def broken(request, monkeypatch):
    """A broken race has fresh times whenever it looks at them."""
    real, generator = randomness.uniforms, np.random.default_rng(0)

    def unshared(*arguments):
        drawn = real(*arguments)
        drawn[..., 0] = generator.random(drawn.shape[:2])
        return drawn

    if request.param:
        monkeypatch.setattr(randomness, "uniforms", unshared)
    return request.param


def on_the_alphabet(masses, count=COUNT, candidates=SIZE):
    race = Race(Categorical(tensor(PROPOSAL)), 0)
    return race, race.run(Categorical(tensor(masses)), count=count, candidates=candidates)


def test_theorem_1_and_section_9(broken):
    race, winners = on_the_alphabet(P)
    ranks, divergence = race.ranks(winners).numpy(), stats.entropy(P, PROPOSAL, base=2)
    delta = bounds.penalty(OMEGA, *(bounds.moment(order, P, PROPOSAL) for order in (2, 3)))
    bits = 8 * len(race.encode(winners)) / COUNT  # A real code, so no less than the entropy.
    held = [
        np.log2(ranks).mean() <= bounds.log_rank(divergence + delta / SIZE),
        bits <= bounds.rank_entropy(divergence, SIZE, delta),
        bits <= bounds.rank_entropy_by_factor(divergence, SIZE, OMEGA, 0.1),
    ]
    assert held == [not broken] * 3


def test_the_rate_of_a_gaussian_channel(broken):
    source = tensor(gaussian.pair((COUNT,), 0)[0]).float()
    race = Race(Normal(0.0, math.sqrt(1.04)), 0)
    winners = race.run(Normal(source, 0.2), candidates=SIZE)
    information, bits = math.log2(1 + 1 / 0.04) / 2, 8 * len(race.encode(winners)) / COUNT
    assert (information < bits <= bounds.rank_entropy(information)) != broken
    assert (race.ranks(winners).log2().mean() <= bounds.log_rank(information)) != broken


def test_the_lemma_for_each_winner(broken):
    first, second = on_the_alphabet(P)[1], on_the_alphabet(Q)[1]
    parted, winners = (first.indices != second.indices).numpy(), first.samples.numpy()
    measured = np.bincount(winners, parted) / np.bincount(winners)
    ratios, moments = (P / PROPOSAL, Q / PROPOSAL), [bounds.moment(n, P, PROPOSAL) for n in (3, 5)]
    for correction in (
        1,
        bounds.correction(*ratios, SIZE, OMEGA, *moments),
        bounds.correction_by_factor(*ratios, SIZE, OMEGA, 0.1),
    ):
        held = measured <= bounds.mismatch(np.log2(P / Q), correction)
        assert held.tolist() == [not broken] * 4


def test_proposition_1_at_eight_candidates(broken):
    first, second = (on_the_alphabet(masses, 8000, 8)[1].indices.numpy() for masses in (P, Q))
    everyone = np.repeat(np.arange(8)[:, None], 8000, axis=1)
    points = (4 * randomness.uniforms(randomness.race_keys(0, 8000), everyone, 1)[..., 1]).T
    letters = points.astype(int)
    each = bounds.mismatch_given_candidates(P[letters], Q[letters])[np.arange(8000), first]
    assert (np.mean(first != second) <= each.mean()) != broken


def test_the_conditional_lemma_and_propositions_2_and_3(broken):
    noise, distortion = 0.02, 0.02
    source, side = gaussian.pair((COUNT,), 0)
    race = Race(Normal(0.0, math.sqrt(1 + noise)), 0)
    target = Normal(tensor(source), math.sqrt(noise))
    belief = Normal(tensor(gaussian.SHRINK * side), math.sqrt(gaussian.POSTERIOR_VARIANCE + noise))
    sent = race.run(target, candidates=SIZE)
    information = (target.log_prob(sent.samples) - belief.log_prob(sent.samples)) / math.log(2)
    information, surprising = information.numpy(), (information > 0.5).numpy()

    def within(winners):
        return (gaussian.fuse(winners.samples.numpy(), side, noise) - source) ** 2 <= distortion

    for bins in 2, 32:
        found = race.match(race.encode(sent, bins=bins), belief)
        assert torch.equal(found.indices % bins, sent.indices % bins)
        parted = (found.indices != sent.indices).numpy()
        conditional = bounds.mismatch(information - math.log2(bins))
        held = [
            parted[surprising].mean() <= conditional[surprising].mean(),
            parted[~surprising].mean() <= conditional[~surprising].mean(),
            parted.mean() <= bounds.binned_mismatch(information, bins),
        ]
        assert held == [not broken] * 3
    excess = bounds.excess_distortion(information, within(sent), 32)
    assert (1 - within(found).mean() <= excess) != broken


@pytest.mark.parametrize("candidates", [4, 32])
def test_the_distance_from_the_target(candidates):
    target = np.array([0.97, 0.01, 0.01, 0.01])
    samples = on_the_alphabet(target, 20_000, candidates)[1].samples.numpy()
    distance = np.abs(np.bincount(samples) / 20_000 - target).sum() / 2
    margin = math.log2(candidates) - stats.entropy(target, PROPOSAL, base=2)
    tight = target @ bounds.shortfall(target / PROPOSAL, candidates)
    assert distance <= tight <= bounds.total_variation(margin, 3.88)


def test_values_worked_by_hand():
    assert bounds.log_rank(1) == pytest.approx(2.530738)
    assert bounds.rank_entropy(2, 100, 100) == 9
    assert bounds.rank_entropy_by_factor(1.5, 10**9, 2, 0.5) == pytest.approx(9 + math.log2(6))
    assert bounds.moment(3, [0.5, 0.5, 0], [0.25, 0.75, 0]) == 1.75
    assert bounds.penalty(2, 2, 8) == 6 + 2 + 4 + 16
    assert bounds.penalty(2, *[bounds.moment(n, [1, 0], [0.5, 0.5]) for n in (2, 3)]) == math.inf
    assert bounds.mismatch([-np.inf, 0, 1, np.inf], 2) == pytest.approx([0, 2 / 3, 0.8, 1])
    assert bounds.correction(2, 2, 3, 2, 2, 8) == pytest.approx(1 + 5 * (2 + 408 / 9) ** 0.5 + 16)
    assert bounds.correction_by_factor(1, 1, 3, 1, 0.5) == pytest.approx(3 + 18 / math.e**0.5)
    assert bounds.excess_distortion([2, 2], [True, False], 4) == 0.75
    assert bounds.total_variation([1, 80], 2) == pytest.approx([math.inf, 2**-8])
