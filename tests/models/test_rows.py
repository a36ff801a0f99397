"""Models that pair rows, through whole transfers."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn

import sidecode
from sidecode_core.dataset import Dataset, Labels, Variable
from sidecode_core.model_file import ModelFile
from sidecode_server import models
from sidecode_server.models.layers import Affine, Argmax
from sidecode_server.models.row_fitting import fit_density, fit_ratio
from sidecode_server.models.rows import RowModel

SPREAD, NOISE = 0.1, 0.1


def branches(count, seed):
    """Two values on one of two branches, set by the brightness of a 6 × 6 image's halves."""
    generator = np.random.default_rng(seed)
    hidden = generator.uniform(-1, 1, (count, 2))
    images = np.repeat(hidden, 18, axis=1) + 0.02 * generator.normal(size=(count, 36))
    branch = generator.choice([-1, 1], (count, 1))
    source = 0.5 * hidden + branch + SPREAD * generator.normal(size=(count, 2))
    return source.astype(np.float32), images.reshape(count, 6, 6).astype(np.float32)


@functools.cache
def fitted(kind):
    source, images = branches(4000, 0)
    if kind == "ratio":
        return fit_ratio(source, [images], NOISE, steps=700)
    return fit_density(source, [images], chained=kind == "chained", steps=500)


def bits_a_row(model, source, side, **keywords):
    decoded, report = sidecode.trial(source, side, model=model, seed=1, **keywords)
    if "noise" in keywords:
        errors = (decoded - source)[np.isfinite(source)] / keywords["noise"]
        assert stats.kstest(errors, "norm").pvalue > 1e-3
    else:
        assert np.nanmax(np.abs(decoded - source)) <= keywords["max_error"]
    assert np.array_equal(np.isnan(decoded), np.isnan(source))
    return report.uplink_bits / len(source)


@pytest.mark.parametrize(("kind", "branch_bits"), [("plain", 2), ("chained", 1)])
def test_polar_comes_near_the_conditional_entropy(kind, branch_bits):
    # At a step of one deviation, a rounded normal has 2.105 bits.
    entropy = 2 * 2.105 + branch_bits
    bits = bits_a_row(fitted(kind).pack(), *branches(8000, 1), max_error=SPREAD / 2)
    assert entropy < bits < entropy + 2 * 0.3


@pytest.mark.parametrize(
    ("kind", "keywords", "most"),
    [
        ("ratio", {"candidates": 1 << 13}, 5.2),
        ("ratio", {"candidates": 1 << 19, "block": 4}, 4.2),
        ("plain", {"candidates": 1 << 13}, 6),
        ("plain", {"block": 2}, 6),
        ("ratio", {"block": 1}, 11),  # Cells can use only its moments.
    ],
)
def test_the_race_finds_the_branches(kind, keywords, most):
    assert bits_a_row(fitted(kind), *branches(101, 1), noise=NOISE, **keywords) < most


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("chained", {"max_error": 0.05}),
        ("plain", {"noise": NOISE}),
        ("ratio", {"noise": NOISE, "candidates": 1 << 13}),
    ],
)
@pytest.mark.parametrize("fault", ["shuffled", "far", "gaps", "side gaps", "overflow"])
def test_a_wrong_model_costs_only_bits(kind, keywords, fault):
    source, images = branches(1000 if kind == "chained" else 60, 2)
    right = bits_a_row(fitted(kind), source, images, **keywords)
    if fault == "shuffled":
        images = images[::-1]
    elif fault == "far":
        source = source + 100
    elif fault == "gaps":
        source[::7, 0] = np.nan
    else:
        images[::7, 2, 2] = np.nan if fault == "side gaps" else 3e38
    assert right < bits_a_row(fitted(kind), source, images, **keywords) < 40


@pytest.mark.parametrize("codec", ["race", "polar"])
@pytest.mark.parametrize("bias", [0.1, 0.3])
def test_a_model_that_is_sure_and_a_little_off_cannot_spoil_an_rmse(codec, bias):
    side = np.random.default_rng(0).normal(size=(6000, 1))
    density = Affine([3], [0.0, 1.0, 0.0], [0.0, bias, -10.0])
    model = RowModel(1, [(1,)], density=density)
    decoded, _ = sidecode.trial(side, side, model=model, rmse=0.05, codec=codec, seed=1)
    assert np.sqrt(np.mean((decoded - side) ** 2)) <= 1.02 * 0.05


def test_a_tensor_of_one_deviation_is_a_noise():
    source = branches(30, 2)[0]
    draws = [sidecode.trial(source, noise=it, seed=1)[0] for it in (torch.tensor(0.5), 0.5)]
    assert np.array_equal(*draws)


def test_a_useless_model_is_dropped_for_the_direct_coder():
    source, images = branches(2000, 2)
    _, report = sidecode.trial(source + 100, images, model=fitted("plain"), max_error=0.05)
    assert report.codec == "direct"


def test_rows_name_the_side_rows():
    source, images = branches(3000, 3)
    picked = np.random.default_rng(0).permutation(3000)[:2000]
    model = fitted("chained")
    paired = bits_a_row(model, source[picked], images[picked], max_error=0.05)
    assert bits_a_row(model, source[picked], images, rows=picked, max_error=0.05) == paired


@pytest.mark.parametrize("rows", [np.uint8([254, 255, 0]), np.int8([7, 7, 3]), []])
def test_the_head_sees_the_side_rows_that_are_named(rows):
    model, source = RowModel(1, [()], head=nn.Identity()), np.zeros(len(rows))
    _, report = sidecode.trial(
        source, np.arange(300.0), rows=rows, model=model, predict=True, lossless=True
    )
    assert report.predictions[:, 1].tolist() == list(rows)


class Sums(nn.Module):
    def forward(self, rows):
        return torch.stack([rows[:, :2].sum(1), rows[:, 2:].sum(1)], 1)


@pytest.mark.parametrize("count", [0, 1, 2000])
@pytest.mark.parametrize("target", [{"noise": 0.5}, {"max_error": 0.5}, {"lossless": True}])
def test_the_head_sees_what_was_decoded_beside_its_side_rows(count, target):
    source, images = branches(count, 4)
    model = RowModel(2, [(6, 6)], head=Sums())
    decoded, report = sidecode.trial(source, images, model=model, predict=True, **target)
    wanted = np.stack([decoded.sum(1), images.sum((1, 2))], 1)
    np.testing.assert_allclose(report.predictions, wanted, atol=1e-4)


def test_a_head_that_is_trained_further_still_predicts_in_evaluation_mode():
    source, images = branches(30, 4)
    head = nn.Sequential(nn.BatchNorm1d(38, eps=1e-12), nn.Dropout())
    model = RowModel(2, [(6, 6)], head=head)
    head.train()
    _, report = sidecode.trial(source, images, model=model, predict=True, lossless=True)
    np.testing.assert_allclose(report.predictions[:, :2], source, rtol=1e-6)
    assert head[0].num_batches_tracked == 0


class Fussy(nn.Module):
    def forward(self, rows):
        assert rows.max() < 9, "out of range"
        return rows[:, :1].squeeze()


def test_a_head_may_squeeze_a_lone_row_and_its_failure_is_named():
    send = functools.partial(
        sidecode.trial, model=RowModel(2, [], head=Fussy()), predict=True, lossless=True
    )
    assert send([[3.0, 4.0]])[1].predictions.tolist() == [3.0]
    with pytest.raises(sidecode.InputError, match=r"head fails .*: out of range"):
        send([[3.0, 40.0]])


def test_a_head_is_never_given_packed_numbers():
    source, images = branches(30, 4)
    model = RowModel(2, [(6, 6)], head=Sums())

    def packed(values):
        attributes = {"scale_factor": 1e-3, "add_offset": 2.0}
        variable = Variable("v", ("row", "x", "y")[: values.ndim], attrs=attributes)
        return Dataset([np.rint((values - 2) * 1e3).astype(np.int16)], Labels([variable]))

    _, report = sidecode.trial(source, packed(images), model=model, predict=True, lossless=True)
    np.testing.assert_allclose(report.predictions[:, 1], images.sum((1, 2)), atol=0.02)
    with pytest.raises(sidecode.InputError, match="packed"):
        sidecode.trial(packed(source), images, model=model, predict=True, lossless=True)


def test_a_class_comes_back_in_one_byte():
    source, images = branches(50, 4)
    model = RowModel(2, [(6, 6)], head=Argmax()).pack()
    decoded, report = sidecode.trial(source, images, model=model, predict=True, lossless=True)
    assert report.predictions.dtype == np.uint8
    assert np.array_equal(report.predictions, np.c_[decoded, images.reshape(50, -1)].argmax(1))


def test_fitting_keeps_the_encoders_and_the_head():
    source, images = branches(200, 5)
    encoder, head = nn.Sequential(nn.Flatten(), nn.Linear(36, 3)), nn.Linear(5, 4)
    source[0, 0] = np.nan
    model = models.load(
        fit_ratio(source, [images], 0.1, encoders=[encoder], head=head, steps=3).pack()
    )
    decoded, report = sidecode.trial(source, images, model=model, noise=0.1, predict=True)
    wanted = head(torch.cat([torch.tensor(decoded), encoder(torch.tensor(images))], 1))
    np.testing.assert_allclose(report.predictions, wanted.detach(), atol=1e-5)


def test_single_values_are_rows_too_and_fills_do_not_spoil_the_fit():
    side = np.random.default_rng(0).uniform(-2, 2, 3000)
    source = np.abs(side)
    model = fit_density(np.where(np.arange(3000) % 20, source, -9999), [side], steps=200).pack()
    assert bits_a_row(model, source, side, max_error=0.05) < 1.5


def test_fitting_takes_an_encoders_tensors_and_leaves_out_what_is_masked():
    source, images = branches(400, 7)
    images, noise = (torch.tensor(it, requires_grad=True) for it in (images, [0.1, 0.2]))
    source[::2] = 50
    model = fit_ratio(np.ma.masked_equal(source, 50), [images], noise, steps=9)
    means = ModelFile.unpack(model.pack()).tensors["reference"][0]
    assert means == pytest.approx(source[1::2].mean(0), abs=1e-5)


def test_a_ratio_for_noise_too_fine_for_its_trial_is_not_lost():
    fitted = sidecode.fit(*branches(400, 7), kind="ratio", noise=0.001, effort=0.002)
    assert models.describe(fitted.model)["kind"] == "ratio"


def test_a_declared_fill_is_left_out_of_a_ratio():
    source, images = branches(400, 7)
    source[::2] = 3
    fitted = sidecode.fit(source, images, kind="ratio", noise=0.3, fill=3, effort=0.002)
    assert np.abs(ModelFile.unpack(fitted.model).tensors["reference"][0]).max() < 0.3


def predict_from_a_table(source, model):
    sidecode.trial(pd.DataFrame(source, columns=["a", "b"]), model=model, noise=1, predict=True)


def too_many_rows():
    model = RowModel(1, [(1,)], head=nn.Linear(2, 1 << 16))
    sidecode.trial(np.zeros(5000), np.zeros((5000, 1)), model=model, lossless=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, i, m: sidecode.trial(s[:, :1], i, model=m, noise=1), "rows of 2 values, not 1"),
        (lambda s, i, m: sidecode.trial(s, i[:, :5], model=m, noise=1), r"not \[\(5, 6\)\]"),
        (lambda s, i, m: sidecode.trial(s, model=m, noise=1), r"not \[\]"),
        (lambda s, i, m: sidecode.trial(s, i, model=m, noise=1, predict=True), "no head"),
        (lambda s, i, m: sidecode.trial(s, noise=[1, 2], codec="polar"), "noise needs the race"),
        (lambda s, i, m: predict_from_a_table(s, m), "not several variables or columns"),
        (lambda s, i, m: too_many_rows(), "up to 4,096 rows at once"),
        (lambda s, i, m: fit_ratio(i, [s], 0.1), "up to 8 values, not 36"),
        (lambda s, i, m: fit_ratio(s, [i], 0), "noise must be positive"),
        (lambda s, i, m: fit_density(s, [i[:9]]), r"30 rows, and its sides have \[9\]"),
        (lambda s, i, m: fit_ratio(s, [i], [1, 2, 3]), "does not broadcast"),
        (lambda s, i, m: fit_density(s, i), "sides must be a list"),
        (lambda s, i, m: fit_density(s, [i], encoders=nn.Flatten()), "a list of 1"),
        (lambda s, i, m: fit_density(s, []), r"its sides have \[\]"),
        (lambda s, i, m: fit_density(s * np.nan, [i]), "0 rows have no gaps"),
        (lambda *_: RowModel(2, [(3,)]), "needs a density, a ratio or a head"),
        (lambda *_: RowModel(2, [(3,)], ratio=nn.Linear(4, 1)), r"ratio fails on .* \(5,\)"),
        (lambda *_: RowModel(2, [(3,)], ratio=nn.Linear(5, 2)), "one logit"),
        (lambda *_: RowModel(2, [(3,)], density=nn.Linear(3, 7)), "not 7"),
        (lambda *_: RowModel(2, [(3,)], head=nn.Flatten(0)), "a row for each row"),
        (lambda *_: RowModel(2, [(3,)], head=torch.tanh), "head must be a torch module"),
        (lambda *_: RowModel(2, [(3,)], head=nn.GRU(5, 1)), "one tensor, not a tuple"),
        (lambda *_: RowModel(2, (3,), head=Sums()), "a list of up to 32 shapes"),
        (lambda *_: RowModel(2, [(3,)], head=Sums()).pack(), "a Sums cannot go in a model file"),
    ],
)
def test_what_does_not_fit_is_refused(call, cause):
    with pytest.raises(sidecode.InputError, match=cause):
        call(*branches(30, 6), fitted("plain"))
