import numpy as np
import pytest
from race.ends import converse, gaussian_pair, rms
from scipy import stats

import sidecode

SOURCE = np.random.default_rng(0).standard_t(2, 50_000)
SIDE = SOURCE + 0.1 * np.random.default_rng(1).normal(size=SOURCE.size)


@pytest.mark.parametrize(("sides", "block"), [([SIDE], 3), ([], 3), ([SIDE], 1), ([SIDE], 5)])
def test_noise_is_normal_and_independent_of_a_heavy_tailed_source(sides, block):
    result, report = sidecode.trial(SOURCE, sides, noise=0.2, block=block, seed=block + len(sides))
    noise = (result - SOURCE) / 0.2
    assert (report.codec, report.distortion_basis) == ("race", "measured")
    tails = np.abs(SOURCE) > np.quantile(np.abs(SOURCE), 0.98)
    for sample in (noise, (noise * np.sign(SOURCE))[tails]):
        assert stats.kstest(sample, "norm").pvalue > 1e-3

    def octiles(values):
        return (stats.rankdata(values) - 1) * 8 // len(values)

    # A quantiser's error would follow the source's place within a cell.
    for other in (SOURCE, SOURCE % 0.05, SIDE - SOURCE, np.roll(noise, 1), np.roll(noise, 2)):
        table = stats.contingency.crosstab(octiles(noise), octiles(other)).count
        assert stats.chi2_contingency(table).pvalue > 1e-4


def test_a_constant_gets_its_noise_too():
    result, _ = sidecode.trial(np.full(5000, 7.5), noise=2, seed=0)
    assert stats.kstest(result, stats.norm(7.5, 2).cdf).pvalue > 1e-3


def test_independent_candidates_give_normal_noise_where_there_are_enough():
    source, side = gaussian_pair(5000)
    result, _ = sidecode.trial(source, side, noise=0.2, candidates=20_000, seed=0)
    assert stats.kstest(result - source, stats.norm(0, 0.2).cdf).pvalue > 1e-3


def test_the_result_depends_on_the_seed_and_not_on_the_side():
    source, side = gaussian_pair(3000)
    first, alone, other = (
        sidecode.trial(source, sides, noise=0.1, seed=seed)[0]
        for sides, seed in (([side], 1), ([], 1), ([side], 2))
    )
    assert np.array_equal(first, alone)
    assert not np.isin(first, other).any()


def test_a_chunk_that_is_resent_keeps_its_noise():
    def spoil_the_seal(number, message):
        if number == 0:
            message.seal.digest = bytes(16)

    source, side = gaussian_pair(3000)
    expected, _ = sidecode.trial(source, side, noise=0.1, seed=1)
    assert np.array_equal(converse(source, side, spoil_the_seal, noise=0.1, seed=1), expected)


@pytest.mark.parametrize("model", [None, "gaussian:1,0.01"])
def test_fusion_reaches_the_inverse_variance_error(model):
    source, side = gaussian_pair(20_000)
    result, report = sidecode.trial(source, side, noise=0.1, fuse=True, model=model, seed=0)
    assert rms(result - source) == pytest.approx((1 / 0.01 + 1 / 0.0099) ** -0.5, rel=0.02)
    assert report.distortion_basis == "estimated"
    assert report.distortion == pytest.approx(report.rmse, rel=0.03)
