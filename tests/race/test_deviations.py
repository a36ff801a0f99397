"""An encoder network's output: a mean and a deviation for each value."""

import numpy as np
import pytest
import torch
import xarray
from race.ends import gaussian_pair
from scipy import stats

import sidecode

SOURCE, SIDE = (each.reshape(-1, 2) for each in gaussian_pair(6000))
DEVIATIONS = np.exp(np.random.default_rng(1).uniform(-1, 0, SOURCE.shape)) * [0.15, 2]


@pytest.mark.parametrize("options", [{}, {"max_rounds": 1}, {"candidates": 1 << 14, "block": 2}])
def test_each_value_gets_its_own_noise(options):
    source = np.where(np.arange(len(SOURCE))[:, None] % 50, SOURCE, [np.nan, 0])
    decoded, _ = sidecode.trial(source, SIDE, noise=DEVIATIONS, seed=3, **options)
    assert np.array_equal(np.isnan(decoded), np.isnan(source))
    for errors in ((decoded - source) / DEVIATIONS).T:
        assert stats.kstest(errors, "norm", nan_policy="omit").pvalue > 1e-3


def test_deviations_broadcast_and_may_be_a_tensor():
    noise = torch.tensor([0.05, 0.5], requires_grad=True)
    decoded, _ = sidecode.trial(SOURCE, SIDE, noise=noise, seed=3)
    np.testing.assert_allclose((decoded - SOURCE).std(axis=0), [0.05, 0.5], rtol=0.05)


@pytest.mark.parametrize("scale", [0.1, 10.0])
def test_deviations_are_in_the_unit_of_a_packed_variable(scale):
    source = xarray.DataArray(SOURCE, attrs={"scale_factor": scale})
    decoded, _ = sidecode.trial(source, noise=[0.5, 1], seed=3, max_rounds=1)
    np.testing.assert_allclose(scale * (decoded - source).std(axis=0), [0.5, 1], rtol=0.05)


def test_many_wide_values_do_not_hide_that_a_few_narrow_ones_were_missed():
    source = np.random.default_rng(0).normal(size=40_000)
    noise = np.where(np.arange(source.size) % 40, 1, 0.25)
    with pytest.raises(sidecode.InputError, match="the nearest were"):
        sidecode.trial(source, noise=noise, candidates=32, seed=1, max_rounds=1)


def test_each_chunk_takes_its_own_deviations():
    noise = np.repeat([0.5, 1.0], 140_000)
    decoded, _ = sidecode.trial(np.zeros(noise.size), noise=noise, seed=3, max_rounds=1)
    np.testing.assert_allclose(decoded.reshape(2, -1).std(axis=1), [0.5, 1], rtol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": [1, 2, 3]}, "broadcast to"),
        ({"noise": ["a", "b"]}, "broadcast to"),
        ({"noise": [1, 0]}, "positive"),
        ({"noise": [1, np.nan]}, "positive"),
        ({"noise": [1, 2], "fuse": True}, "one noise for all"),
        ({"noise": [1, 1e-3]}, "differ too much"),
        ({"noise": [1, 1e-20], "candidates": 64}, "resolution"),
        ({"noise": [10, 1e-3], "candidates": 256}, "too fine"),
    ],
)
def test_deviations_that_cannot_be_met_are_refused(options, cause):
    with pytest.raises(sidecode.InputError, match=cause):
        sidecode.trial(SOURCE, SIDE, **options)
