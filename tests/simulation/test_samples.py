"""Samples, decoded from real bytes by a second `Race`, follow their targets."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as d
from torch import tensor

from sidecode.simulation import Race, Sampler, randomness
from sidecode.simulation.samplers import as_sampler
from sidecode_core.race.candidates import Independent

COUNT, LEVEL = 4000, 0.001


def received(target, proposal, seed=0, **options):
    sender = Race(proposal, seed)
    sent = sender.run(target, **options)
    winners = Race(proposal, seed).decode(sender.encode(sent))
    assert torch.equal(winners.indices, sent.indices)
    assert torch.equal(winners.samples, sent.samples)
    return winners.samples.numpy()


def fits(samples, cdf):
    return stats.kstest(samples, cdf).pvalue > LEVEL


def test_a_laplace_for_each_race():
    centres = torch.linspace(-1.5, 1.5, COUNT)
    errors = received(d.Laplace(centres, 0.3), d.Normal(0.0, 1.5)) - centres.numpy()
    assert fits(errors, stats.laplace(scale=0.3).cdf)
    assert not fits(errors, stats.norm(scale=0.3 * math.sqrt(2)).cdf)


def test_a_categorical():
    masses = np.array([0.5, 0.0, 0.3, 0.15, 0.04, 0.01])
    samples = received(d.Categorical(tensor(masses)), d.Categorical(torch.ones(6)), count=COUNT)
    counts = np.bincount(samples, minlength=6)
    assert counts[1] == 0
    assert stats.chisquare(counts[masses > 0], COUNT * masses[masses > 0]).pvalue > LEVEL


@pytest.mark.parametrize(
    "proposal", [d.Cauchy(0.0, 2.0), [d.Normal(-2.0, 1.0), d.Normal(3.0, 1.0), d.Laplace(0.0, 3.0)]]
)
def test_a_mixture(proposal):
    parts = d.Normal(tensor([-2.0, 3.0]), tensor([0.5, 1.0]))
    target = d.MixtureSameFamily(d.Categorical(tensor([0.3, 0.7])), parts)
    samples = received(target, proposal, count=COUNT)
    assert fits(samples, lambda y: 0.3 * stats.norm.cdf(y, -2, 0.5) + 0.7 * stats.norm.cdf(y, 3))


def test_too_few_candidates_do_not_pass():
    samples = received(d.Laplace(1.0, 0.3), d.Normal(0.0, 1.5), count=COUNT, candidates=8)
    assert not fits(samples, stats.laplace(1, 0.3).cdf)


def test_a_target_on_part_of_the_proposals_support():
    state = torch.get_rng_state()
    samples = received(d.Gamma(2.0, 3.0), d.Normal(0.5, 1.0), count=1500)
    assert fits(samples, stats.gamma(2, scale=1 / 3).cdf)
    assert torch.equal(torch.get_rng_state(), state)


def test_mixtures_and_strata_of_disjoint_supports():
    parts = d.Uniform(tensor([0.0, 2.0]), tensor([1.0, 3.0]))
    target = d.MixtureSameFamily(d.Categorical(tensor([0.2, 0.8])), parts)
    samples = received(target, [d.Uniform(0.0, 1.5), d.Uniform(1.5, 4.0)], count=1500)
    assert fits(samples, lambda y: np.interp(y, [0, 1, 2, 3], [0, 0.2, 0.2, 1]))


def test_vectors_in_float64():
    covariance = tensor([[0.5, 0.4], [0.4, 0.5]], dtype=torch.float64)
    origin = torch.zeros(2, dtype=torch.float64)
    proposal = d.Independent(d.Normal(origin, 1.0), 1)
    samples = received(d.MultivariateNormal(origin, covariance), proposal, count=1500)
    assert samples.dtype == np.float64
    assert fits(samples @ [1, -1], stats.norm(scale=0.2**0.5).cdf)
    assert fits(samples @ [1, 1], stats.norm(scale=1.8**0.5).cdf)


def test_samplers_and_bare_log_densities():
    flat = Sampler(lambda u: u[..., 0], torch.zeros_like)
    rising = Sampler(lambda u: u.amax(-1), lambda y: (2 * y).log(), uniforms=2)
    assert fits(received(rising, flat, count=1500), np.square)
    unnormalised = received(lambda y: 2 * y.log(), rising, count=1500, candidates=256)
    assert fits(unnormalised, lambda y: y**3)


def test_the_rule_follows_the_hardest_race_and_the_tolerance():
    def chosen(deviations, **options):
        return Race(d.Normal(0.0, 1.0), 0).run(d.Normal(0.0, deviations), **options).candidates

    assert chosen(tensor([0.5, 0.01])) == chosen(tensor([0.01])) >= 32 * chosen(tensor([0.5]))
    assert chosen(0.01, tolerance=0.001) >= 8 * chosen(0.01)
    # The mean ratio under this target is 70.7, so 1% takes about 7,000 candidates.
    assert 7000 < chosen(0.01) <= 4 * 7000


ROWS = tensor([[0.2, 0.8, 0.0], [0.5, 0.1, 0.4]])
VECTORS = d.Independent(d.Laplace(torch.arange(12.0).reshape(2, 3, 2), 0.5), 1)


@pytest.mark.parametrize(
    "law",
    [
        d.Categorical(ROWS),
        d.Bernoulli(tensor([0.1, 0.6])),
        d.Gumbel(tensor([0.0, 5.0]), 2.0),
        d.LogNormal(0.0, tensor([0.2, 0.5])),
        d.Independent(d.Categorical(ROWS), 1),
        d.Independent(d.Exponential(torch.arange(1.0, 13).reshape(2, 2, 3)), 2),
        d.MultivariateNormal(ROWS[:, :2], tensor([[1.0, -0.6], [-0.6, 2.0]])),
        d.MixtureSameFamily(d.Categorical(ROWS), VECTORS),
    ],
    ids=lambda law: type(law).__name__,
)
def test_proposals_draw_as_torch_does(law):
    torch.manual_seed(0)
    sampler = as_sampler(law)
    ours = sampler.points(torch.rand(COUNT, 2, sampler.uniforms))
    theirs = law.expand([2]).sample([COUNT])
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert torch.allclose(sampler.log_prob(ours), law.log_prob(ours), atol=1e-5)
    for race in range(2):
        sums = [each[:, race].reshape(COUNT, -1).sum(1).numpy() for each in (ours, theirs)]
        assert stats.ks_2samp(*sums, method="asymp").pvalue > LEVEL


def test_the_extreme_uniforms_give_finite_points():
    extremes = tensor([0.5 / 2**32, 1 - 0.5 / 2**32]).reshape(2, 1, 1)
    for law in d.Normal(0.0, 1.0), d.Laplace(0.0, 1.0), d.Exponential(1.0):
        assert as_sampler(law).points(extremes).isfinite().all()


def test_the_codec_has_the_same_winners():
    values = np.random.default_rng(0).normal(size=(200, 5))
    codec = Independent(randomness.race_keys(7, 200), 5, 1.0, 1.0, 2000).race(values)
    proposal = d.Independent(d.Normal(torch.zeros(5), math.sqrt(2)), 1)
    ours = Race(proposal, 7).run(d.Independent(d.Normal(tensor(values), 1.0), 1), candidates=2000)
    assert np.array_equal(ours.indices, codec.coordinates[:, 0])
