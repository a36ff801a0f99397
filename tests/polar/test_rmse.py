"""Shaped and fused chunks, whose error the server only estimates."""

import math

import numpy as np
import pytest
from polar.ends import rough_pair, send, smooth

import sidecode
from sidecode_server.polar.fusion import Fusion

SHAPE = (200, 200)


def pair(kind):
    random = np.random.default_rng(0)
    side, misses = random.normal(size=(2, *SHAPE))
    if kind == "heavy-tailed":
        misses = random.standard_t(1.5, SHAPE).clip(-3000, 3000)
    elif kind == "heteroscedastic":
        misses *= np.exp(1.5 * smooth(SHAPE, 1, 0.03))
    elif kind == "smooth":
        side, misses = 3 * smooth(SHAPE, 1), 4 * smooth(SHAPE, 2, 0.15)
    return (side + 0.1 * misses).astype("f4"), side


@pytest.mark.parametrize("target", [0.06, 0.01])
@pytest.mark.parametrize("kind", ["gaussian", "heavy-tailed", "heteroscedastic", "smooth"])
def test_the_error_is_just_under_the_target_and_well_estimated(either_effort, kind, target):
    source, side = pair(kind)
    report = send(source, [side], rmse=target, front_end="rounding")
    assert report.distortion_basis == "estimated"
    assert 10 ** (-1.5 / 20) < report.rmse / target <= 1
    assert report.distortion == pytest.approx(report.rmse, rel=0.025)


@pytest.mark.parametrize("decibels", [-24.49, -40])
def test_the_gaussian_pair_comes_near_the_wyner_ziv_bound(decibels):
    source, noise = np.random.default_rng(0).normal(size=(2, 1 << 17))
    report = send(source, [source + 0.1 * noise], rmse=10 ** (decibels / 20))
    bound = math.log2(0.01 / 1.01 / report.rmse**2) / 2
    assert 0 < 8 * report.uplink_bytes / source.size - bound < 0.25


def test_a_side_that_is_within_the_target_costs_little():
    source, side = rough_pair(SHAPE)
    report = send(source, [side], rmse=0.1)
    assert 8 * report.uplink_bytes < 0.5 * source.size


def test_each_result_may_be_the_next_side_under_the_same_seed(fast):
    """Fusion takes the dither to be independent of the side."""
    source, side = rough_pair(SHAPE)
    for _ in range(8):
        side, report = sidecode.trial(source, side, rmse=0.1, seed=1)
        assert report.distortion_basis == "estimated"
        assert report.distortion == pytest.approx(report.rmse, abs=0.005)


def test_plateaus_and_coarse_grids_are_not_dithered(fast):
    source, side = rough_pair(SHAPE)
    for clustered in (np.round(source), np.maximum(source, 1)):
        report = send(clustered, [side], rmse=0.005)
        assert report.distortion_basis == "measured"
        assert report.uplink_bytes < send(clustered, [], rmse=0.005).uplink_bytes + 150


@pytest.mark.parametrize("most", [14, 20, 64])
def test_an_estimate_over_the_target_leads_to_a_resend_within_max_rounds(fast, monkeypatch, most):
    monkeypatch.setattr(Fusion, "stretch", lambda _: 4.0)
    source, side = rough_pair(SHAPE)
    report = send(source, [side], rmse=0.005, max_rounds=most, codec="polar")
    assert (report.codec, report.distortion_basis) == ("direct", "measured")
    assert 4 < report.round_trips <= most
