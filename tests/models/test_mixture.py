"""Fitted mixture models and users' density modules, in tiny versions."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from polar.ends import assert_promise, smooth

import sidecode
from sidecode_core.model_file import ModelFile
from sidecode_server import models
from sidecode_server.models.mixture import networks
from sidecode_server.models.mixture.guises import Guise
from sidecode_server.models.mixture.history import History
from sidecode_server.models.mixture.rehearsal import Rehearsal
from sidecode_server.polar.levels import Levels

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BOUND, NOISE = 0.02, 0.1


def branches(count, seed):
    """The side array or its negative, so that the two are not correlated at all."""
    random = np.random.default_rng(seed)
    side = random.normal(size=count)
    source = side * random.choice((-1, 1), count) + NOISE * random.normal(size=count)
    return source.astype("f4"), side.astype("f4")


def stations(frames, seed):
    """Each grid point errs by an amount of its own, which only past frames can show."""
    side = 5 * smooth((frames, 24, 24), seed)
    errors = np.exp(np.random.default_rng(0).uniform(-4, 0, (24, 24)))
    noise = errors * np.random.default_rng(seed).normal(size=side.shape)
    return (side + noise).astype("f4"), side


def sent(source, side, model, **keywords):
    keywords = keywords or {"max_error": BOUND}
    result, report = sidecode.trial(source, side, model=model, seed=1, **keywords)
    if "noise" in keywords:
        assert np.std(result - source) == pytest.approx(keywords["noise"], rel=0.05)
    else:
        assert_promise(source, result, keywords)
    return report


def ratio(source, side, model, **keywords):
    aided, default = (sent(source, side, each, **keywords) for each in (model, None))
    return aided.uplink_bytes / default.uplink_bytes


def altered(data, change, **fields):
    file = ModelFile.unpack(data)
    tensors = {name: change(name, tensor) for name, tensor in file.tensors.items()}
    tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    return dataclasses.replace(file, tensors=tensors, fields={**file.fields, **fields}).pack()


@pytest.fixture(scope="module")
def branch_fit():
    progress = []
    fitted = sidecode.fit(
        *branches(16_000, 0), max_error=BOUND, effort=0.04, progress=lambda *at: progress.append(at)
    )
    assert progress == sorted(progress)
    assert progress[-1] == pytest.approx((1, 1))
    return fitted


@pytest.fixture(scope="module")
def field_fit():
    return sidecode.fit(*stations(48, 1), max_error=BOUND, effort=0.08)


def test_a_feed_may_name_a_model(field_fit, admin, link):
    source, side = stations(8, 2)
    admin.put("side", side)
    admin.put_model("m", field_fit.model)
    with link.stream("feed", "side", model="m", max_error=BOUND) as stream:
        stream.send(source[0])
        assert stream.extend(source[1:]).codec == "polar"
    assert np.abs(admin.get("feed") - source).max() <= BOUND


class TwoBranches(torch.nn.Module):
    def __init__(self, spoil=lambda outputs: outputs):
        super().__init__()
        self.spoil = spoil

    def forward(self, sides):
        means = torch.cat((sides, -sides), 1)
        return self.spoil((torch.zeros_like(means), means, torch.full_like(means, NOISE)))


@pytest.mark.parametrize("own_module", [False, True])
def test_two_branches_come_near_their_entropy(branch_fit, own_module):
    source, side = branches(30_000, 1)
    entropy = 0.89 + math.log2(NOISE * math.sqrt(2 * math.pi * math.e) / (2 * BOUND))
    report = sent(source, side, TwoBranches() if own_module else branch_fit.model)
    assert entropy < 8 * report.uplink_bytes / source.size < entropy + 0.5
    assert sent(source, side, None).codec == "direct"


def test_the_closing_figure_is_that_of_the_last_eighth(branch_fit):
    source, side = (each[-2000:] for each in branches(16_000, 0))
    (found,) = branch_fit.comparisons
    reports = (
        sidecode.trial(source, side, max_error=BOUND, seed=0, model=model)[1]
        for model in (None, branch_fit.model)
    )
    assert found[1:] == pytest.approx((2000, *(each.uplink_bytes for each in reports)), abs=2)
    assert branch_fit.saving == pytest.approx(1 - found.model_bytes / found.default_bytes)


@pytest.mark.parametrize(
    "target",
    [{"max_error": 0.003}, {"rmse": BOUND}, {"noise": 0.03}, {"rmse": BOUND, "codec": "race"}],
)
def test_a_model_serves_other_targets_and_the_race(branch_fit, target):
    count = 17_000 if target == {"rmse": BOUND} else 3_000  # Enough to be shaped.
    assert ratio(*branches(count, 2), branch_fit.model, **target) < 0.9


def test_it_learns_each_position_of_a_repeated_field(field_fit):
    assert ratio(*stations(16, 2), field_fit.model) < 0.93


def test_the_axes_are_refined_in_the_order_that_was_rehearsed(field_fit):
    model, levels = models.load(field_fit.model), {}
    (variable,) = model.variables
    way = variable.rungs[0].forecast
    assert way.order
    for axis in (0, 2):  # Left to itself, the decoder would begin with the rough axis.
        source, side = stations(42, 2)
        source += np.cumsum(source - side, axis)
        rehearsal = Rehearsal(dataclasses.replace(variable, contexts={}), way, records=False)
        sent(source, side, rehearsal, max_error=10 * BOUND, front_end="rounding")
        levels[axis] = tuple(rehearsal.levels)
    assert levels[0] == levels[2] == way.order


@pytest.mark.parametrize("shape", [(20_001,), (3, 9001), (151, 130), (30, 200, 3), (2, 9, 40, 41)])
def test_woven_steps_take_each_value_once(shape):
    plain, woven = (
        [*Levels(shape, None, hurried=False, weave=weave).steps(None)] for weave in (0, 1)
    )
    places = [
        np.sort(np.concatenate([part.coset.places(shape) for step in steps for part in step]))
        for steps in (plain, woven)
    ]
    assert len(woven) > len(plain)
    assert np.array_equal(*places)


def test_few_round_trips_are_enough_for_a_plan_that_weaves(branch_fit):
    report = sent(*branches(30_000, 1), branch_fit.model, max_error=BOUND, max_rounds=24)
    assert report.codec == "polar"


def test_a_guise_swaps_roles_in_their_own_units_and_keeps_gaps():
    source = np.random.default_rng(0).integers(100, 200, 4096).astype("u1")
    side = 1000.0 * source
    source[::100] = 255
    history = History(source, [side], fill=255)
    lead, (other,) = history.excerpt(4096, Guise(mirrored=(0,), negated=True, lead=1))
    assert lead.dtype.kind == "i"
    assert 40 <= np.isnan(other).sum() <= 41
    assert np.nanmax(np.abs(lead - other / 1000)) < 1


def test_the_wavelet_has_a_network_of_its_own():
    def pair(seed):
        side = smooth((96, 128), seed, width=0.02)
        return np.sin(3 * side) + 3 * smooth(side.shape, seed + 10, width=0.04), side

    fitted = sidecode.fit(*pair(0), max_error=0.1, effort=0.02)
    assert models.describe(fitted.model)["variables"][0]["front_ends"][-1] == "wavelet"
    assert sent(*pair(1), fitted.model, max_error=0.1).front_end == "wavelet"


def test_gaps_and_other_sizes_are_served(field_fit):
    source, side = (each[:, 3:, :17].copy() for each in stations(12, 3))
    source[2], source[:, 5, 5], side[7, :9] = np.nan, np.inf, np.nan
    assert sent(source, side, field_fit.model).codec == "polar"
    sent(np.rint(50 * side[:6]).astype("i2"), 50 * side[:6], field_fit.model, lossless=True)


@pytest.mark.parametrize(
    ("make", "target"),
    [
        (lambda it: 1e300 + 1e298 * it.astype("f8"), {"max_error": 1e296}),
        (lambda it: (40 * it).clip(0, 255).astype("u1").reshape(8, 8, 8, 8), {"lossless": True}),
        (lambda it: np.where(it > 1, np.nan, it).reshape(2, -1), {"rmse": BOUND}),
        (lambda it: np.zeros_like(it), {"max_error": BOUND}),
    ],
)
def test_awkward_arrays_are_fitted(make, target):
    side = branches(4096, 0)[1]
    source, side = make(side + NOISE * branches(4096, 1)[1]), make(side)
    sides = [side, np.full(side.shape, np.nan)]
    fitted = sidecode.fit(source, sides, effort=0.003, **target)
    assert ratio(source, sides, fitted.model, **target) < 1.1


def test_a_stale_model_costs_few_bits(branch_fit):
    _, side = branches(20_000, 3)
    source = (0.5 * side + 7 + NOISE * np.random.default_rng(4).normal(size=side.size)).astype("f4")
    assert ratio(source, side, branch_fit.model) < 1.03
    assert ratio(source[:4000], side[:4000], branch_fit.model, noise=0.03) < 1.05


@pytest.mark.parametrize("gain", [3, 1e30])
def test_wild_weights_cost_few_bits(field_fit, gain):
    def scrambled(name, tensor):
        wild = gain * np.random.default_rng(0).normal(size=tensor.shape).astype("f4")
        return wild if "weight" in name else tensor

    assert ratio(*stations(16, 2), altered(field_fit.model, scrambled)) < 1.08


@pytest.mark.parametrize("junk", [math.nan, math.inf, 0.0, -1e30])
def test_a_module_that_gives_junk_costs_few_bits(junk):
    _, side = branches(6000, 3)
    source = side + NOISE * branches(6000, 4)[1]
    module = TwoBranches(lambda outputs: [torch.full_like(each, junk) for each in outputs])
    assert ratio(source, side, module) < 1.05
    assert ratio(source[:2000], side[:2000], module, noise=0.03) < 1.05


def test_a_transfer_leaves_nothing_in_a_module():
    norm = torch.nn.BatchNorm1d(1)
    sent(*branches(2000, 0), torch.nn.Sequential(norm, TwoBranches()))
    assert (norm.running_mean, norm.running_var) == (0, 1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda it: it[:2], "logits, means and deviations"), (lambda it: 1 / 0, "division by zero")],
)
def test_a_broken_module_is_refused(spoil, cause):
    with pytest.raises(sidecode.InputError, match=cause):
        sent(*branches(2000, 0), TwoBranches(spoil))


def test_arrays_of_another_kind_are_refused(field_fit):
    source, side = stations(4, 0)
    with pytest.raises(sidecode.InputError, match="1 side arrays, and 2 match"):
        sent(source, [side, side], field_fit.model)
    with pytest.raises(sidecode.InputError, match=r"fitted on shape \(42, 24, 24\)"):
        sent(source[0], side[0], field_fit.model)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("0.rounding.first.weight", lambda it: it * np.nan, "holds NaN"),
        ("0.rounding.first.weight", lambda it: it[:, 1:], "has shape"),
        ("0.side.last.bias", lambda it: None, "is missing"),
        ("0.side.miss", lambda it: it.astype("f8"), "is of float64"),
        ("0.moments", lambda it: 0 * it, "positive deviations"),
        ("0.moments", lambda it: it[:1], "1 to 1024 sides"),
        ("0.order0", lambda it: it.repeat(99, 0), "levels"),
        ("0.rungs", lambda it: it.repeat(99, 0), "rungs"),
    ],
)
def test_a_malformed_tensor_is_refused(field_fit, name, change, cause):
    with pytest.raises(sidecode.InputError, match=cause):
        models.load(altered(field_fit.model, lambda key, it: change(it) if key == name else it))


@pytest.mark.parametrize(
    "change",
    [{"shape": it} for it in ([], [1], [42, 0], [2.5], [2] * 9, [10**9] * 3, "x", [42, 24, 25])]
    + [{"blends": 1}, {"front_ends": [[]]}, {"front_ends": ["wavelet"]}],
)
def test_a_malformed_description_is_refused(field_fit, change):
    (entry,) = models.describe(field_fit.model)["variables"]
    for variables in ([entry | change], [entry, entry], [], [change], change):
        with pytest.raises(sidecode.InputError, match="malformed model file"):
            models.load(altered(field_fit.model, lambda _, it: it, variables=variables))


@pytest.mark.parametrize(
    ("count", "keywords", "cause"),
    [
        (500, {}, "fitting needs 2,048"),
        (0, {}, "an array of past values"),
        (4000, {"side": []}, "side data"),
        (4000, {"side": np.zeros(7)}, "shape"),
        (4000, {"kind": "forest"}, "mixture or ratio"),
        (4000, {"kind": "ratio"}, "noise or rmse"),
        (4000, {"effort": 0}, "effort"),
        (4000, {"max_error": 1, "rmse": 1}, "one target"),
    ],
)
def test_what_cannot_be_fitted_is_refused(count, keywords, cause):
    source, side = branches(count, 0)
    with pytest.raises(sidecode.InputError, match=cause):
        sidecode.fit(source, **{"side": side, **keywords})


def test_a_plan_that_the_held_back_values_do_not_bear_out_is_left_to_the_default(branch_fit):
    source, side = branches(96_000, 0)
    # So few levels suit the direct coder.
    source[-12_000:] = np.random.default_rng(1).choice([-1, 0.3, 2], 12_000)
    unconfirmed = sidecode.fit(source, side, max_error=BOUND, effort=0.003)
    assert not models.load(unconfirmed.model).variables[0].rungs
    assert models.load(branch_fit.model).variables[0].rungs


def test_a_model_serves_with_and_without_bfloat16(field_fit, monkeypatch):
    monkeypatch.setattr(networks, "CPU_HAS_BFLOAT16", not networks.CPU_HAS_BFLOAT16)
    assert ratio(*stations(16, 2), field_fit.model) < 0.93
