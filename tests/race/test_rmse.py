import numpy as np
import pytest
from race.ends import gaussian_pair, rms

import sidecode
from sidecode_core import limits
from sidecode_server.race import fusion


def race(source, side, rmse, **keywords):
    """The bits a value, of a transfer that the race carried and that met its target."""
    result, report = sidecode.trial(source, side, rmse=rmse, codec="race", seed=1, **keywords)
    assert report.codec == "race"
    assert report.verified
    assert rms(result - source) <= rmse
    assert report.round_trips <= keywords.get("max_rounds", 64)
    return 8 * report.uplink_bytes / source.size, report


@pytest.mark.parametrize(
    ("block", "paper_bits", "decibels"),
    [
        (1, 2.133, -20.61),
        (1, 3.425, -24.41),
        (5, 1.18, -21.78),
        (5, 1.33, -22.33),
        (5, 3.06, -28.84),
    ],
)
def test_fewer_bits_than_the_papers_table(block, paper_bits, decibels):
    bits, report = race(*gaussian_pair(100_000), 10 ** (decibels / 20), block=block)
    assert np.log2(0.0099 / 10 ** (decibels / 10)) / 2 < bits <= 0.9 * paper_bits
    assert report.distortion_basis == "estimated"
    assert report.distortion == pytest.approx(report.rmse, rel=0.03)
    assert 0 < report.uplink_bits < 8 * report.uplink_bytes
    assert 0 < report.downlink_bits < 8 * report.downlink_bytes
    assert 0 < report.mismatch_rate < 1


@pytest.mark.parametrize("block", range(1, 9))
def test_every_block_size(block):
    race(*gaussian_pair(1001), 0.05, block=block)


SOURCE, SIDE = gaussian_pair(20_000)
OTHER = np.random.default_rng(5).normal(size=20_000)
POSITIONS = np.arange(20_000)


@pytest.mark.parametrize(
    ("sides", "most_bits"),
    [
        pytest.param([SIDE], 2.3, id="good"),
        pytest.param([], 5.6, id="none"),
        pytest.param([OTHER], 5.6, id="unrelated"),
        pytest.param([SIDE * 0 + 7], 5.6, id="constant"),
        pytest.param([SIDE * np.nan], 5.6, id="all NaN"),
        pytest.param([np.where(POSITIONS < 10_000, SIDE, OTHER)], 4.4, id="wrong from half-way"),
        pytest.param([np.where(OTHER > 1.3, np.nan, SIDE)], 3.3, id="a tenth NaN"),
        pytest.param([np.where(OTHER > 2.6, 1e6 * OTHER, SIDE)], 2.9, id="outliers"),
        pytest.param([5e300 - 1e300 * SIDE], 2.3, id="other units"),
        pytest.param([OTHER, SIDE + OTHER, SIDE * 0], 2.5, id="only good together"),
        pytest.param([SIDE] * limits.MAX_SIDES, 2.5, id="many"),
    ],
)
def test_poor_side_data_costs_bits_and_never_accuracy(sides, most_bits):
    assert race(SOURCE, sides, 0.05)[0] < most_bits


def test_heavy_tails_and_outliers():
    source = SIDE + 0.1 * np.random.default_rng(2).standard_t(1.5, SIDE.size)
    source[[7, 10_001]] = 1e7, -3e8
    assert race(source, SIDE, 0.05)[0] < 5


def test_decoded_neighbours_stand_in_for_side_data():
    walk = SOURCE.cumsum() / 10
    assert race(walk, [], 0.05)[0] < 3  # Its spread alone would take 7 bits.


@pytest.mark.parametrize("model", ["gaussian:1,0.01", "gaussian:1e-6,1e-12", "gaussian:1e9,1e9"])
def test_a_wrong_model_costs_only_bits(model):
    assert (race(SOURCE, SIDE, 0.05, model=model)[0] < 2.1) == (model == "gaussian:1,0.01")


@pytest.mark.parametrize("model", [None, "gaussian:1e-6,1e-12"])
@pytest.mark.parametrize("noise", [1.2, 8])
def test_a_plan_that_overshoots_is_refined(monkeypatch, noise, model):
    monkeypatch.setattr(fusion.Fusion, "noise_for", lambda *_: noise)
    assert race(SOURCE, SIDE, 0.05, model=model)[1].distortion_basis == "estimated"


def test_an_estimate_that_never_meets_the_target_is_not_stored(monkeypatch):
    monkeypatch.setattr(fusion.Estimate, "meets_target", lambda *_: False)
    result, report = sidecode.trial(SOURCE, SIDE, rmse=0.05, codec="race")
    assert (report.codec, report.distortion_basis) == ("direct", "measured")
    assert rms(result - SOURCE) <= 0.05 * 1.02


def test_the_estimate_is_unbiased_and_its_standard_error_is_right(monkeypatch):
    """With a side that fails, and tails that the model does not expect."""
    seen, check = [], fusion.Estimate.meets_target
    monkeypatch.setattr(fusion.Estimate, "meets_target", lambda it: seen.append(it) or check(it))
    source = SIDE[:5000] + 0.03 * np.random.default_rng(3).standard_t(2, 5000)
    side, scores = np.where(POSITIONS < 4000, SIDE, OTHER)[:5000], []
    for seed in range(60):
        result, _ = sidecode.trial(source, side, rmse=0.05, block=1, seed=seed)
        actual = np.sum((result - source) ** 2) / 0.05**2
        scores.append((seen[-1].errors.sum() - actual) / np.sqrt(seen[-1].doubts.sum()))
    assert abs(np.mean(scores)) < 0.5
    assert 0.7 < np.std(scores) < 1.3


@pytest.mark.parametrize("source", [SOURCE[:1000], np.rint(50 * SOURCE).astype(np.int16)])
def test_small_arrays_and_integers_are_measured_not_fused(source):
    _, report = race(source, SIDE[: len(source)], 0.05 * source.std())
    assert report.distortion_basis == "measured"
    assert report.distortion == pytest.approx(report.rmse)


@pytest.mark.parametrize("rounds", [1, 2, 3, 4, 5, 8, 9, 12, 21, 33])
def test_any_number_of_rounds(rounds):
    race(SOURCE, np.where(POSITIONS % 97, SIDE, OTHER), 0.05, max_rounds=rounds)


def test_each_chunk_has_its_own_candidates(monkeypatch):
    monkeypatch.setattr(limits, "RACE_CHUNK_VALUES", 500)
    source = np.tile(SOURCE[:500], 2)
    result, _ = sidecode.trial(source, rmse=0.05, codec="race", seed=1)
    assert abs(np.corrcoef((result - source).reshape(2, 500))[0, 1]) < 0.2
