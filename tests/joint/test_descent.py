"""The quantizer against the paper's definitions, written out plainly, and against known optima."""

import math

import numpy as np
import pytest
from joint.tasks import posterior
from scipy import optimize, special, stats

from sidecode import InputError, JointQuantizer
from sidecode.joint import Loss, codebook_size, excess_bound, kernels, phi_divergence

# Max (1960), Table I: the positive levels, and the mean squared error.
LLOYD_MAX = {
    2: ([0.7980], 0.3634),
    3: ([1.224], 0.1902),
    4: ([0.4528, 1.510], 0.1175),
    6: ([0.3177, 1.000, 1.894], 0.05798),
    8: ([0.2451, 0.7560, 1.344, 2.152], 0.03454),
    16: ([0.1284, 0.3881, 0.6568, 0.9424, 1.256, 1.618, 2.069, 2.733], 0.009497),
}
COSTS = np.array([[0, 1, 0.2], [3, 0, 0.2], [1, 1, 0.2], [0.5, 2, 0.2]])


def manhattan(values, entries):
    return np.abs(values - entries).sum(axis=-1)


def squared(values, entries):
    return np.square(values - entries).sum(axis=-1)


def class_one(rows):
    return posterior(rows)[:, :2].sum(axis=1)


# The option, the predictor, and the posterior expected loss of each output under one prediction.
LOSSES = {
    "kl": ("kl", posterior, lambda p, u: special.rel_entr(p, u).sum(axis=1)),
    "hellinger": ("hellinger", posterior, lambda p, u: squared(np.sqrt(p), np.sqrt(u))),
    "absolute": ("absolute", class_one, lambda eta, u: u + (1 - 2 * u) * eta),
    "zero_one": ("zero_one", posterior, lambda p, u: 1 - p[:, u]),
    "squared": ("squared", class_one, lambda mean, u: (mean - u) ** 2),
    "costs": (COSTS, posterior, lambda p, u: p @ COSTS[:, u]),
    "own": (manhattan, posterior, manhattan),
    "phi": (
        phi_divergence(lambda t: t * np.log(t)),
        posterior,
        lambda p, u: special.rel_entr(u, p).sum(axis=1),
    ),
}


def plain_costs(quantizer, rows, outputs, loss, distortion=squared):
    """Equation 34's bracket, (rows, codewords)."""
    entries = quantizer.reconstructions_, quantizer.predictions_, quantizer.lengths_
    return np.column_stack(
        [
            distortion(rows, point)
            + quantizer.task_weight * loss(outputs, prediction)
            + quantizer.rate_weight * length
            for point, prediction, length in zip(*entries, strict=True)
        ]
    )


@pytest.mark.parametrize("size", LLOYD_MAX)
def test_it_meets_lloyd_and_max(size):
    levels, error = LLOYD_MAX[size]
    gaussian = stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000)[:, None]
    quantizer = JointQuantizer(max_codewords=size, random_state=0).fit(gaussian)
    unseen = np.random.default_rng(0).normal(size=(1_000_000, 1))
    assert np.mean((quantizer.transform(unseen) - unseen) ** 2) == pytest.approx(error, rel=0.01)
    found = np.sort(quantizer.reconstructions_[:, 0])
    assert ((found - found[::-1]) / 2)[-len(levels) :] == pytest.approx(levels, rel=0.01)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_descends_the_papers_lagrangian(name, rows):
    option, predictor, loss = LOSSES[name]
    rows, values = rows[:400], []
    for iterations in 1, 2, 4, 100:
        quantizer = JointQuantizer(0.3, 3.0, loss=option, max_codewords=9, stand_in=0, tol=0)
        quantizer.set_params(max_iter=iterations, random_state=0).fit(rows, predictor=predictor)
        costs = plain_costs(quantizer, rows, predictor(rows), loss)
        assert (quantizer.indices(rows) == costs.argmin(axis=1)).all()
        values.append(costs.min(axis=1).mean())
        assert -quantizer.score(rows) == pytest.approx(values[-1])
        assert values[-1] <= quantizer.lagrangians_[-1] + 1e-5
    assert (np.diff(values) <= 1e-6).all()
    assert values[-1] < values[0]
    assert quantizer.lagrangians_[-1] == pytest.approx(values[-1], rel=1e-4)


@pytest.mark.parametrize("name", ["kl", "hellinger", "phi"])
def test_no_distribution_beats_a_centroid(name, rows):
    option, predictor, loss = LOSSES[name]
    rows = rows[rows[:, 0] > 0.5]
    quantizer = JointQuantizer(0, 1, loss=option, max_codewords=1, stand_in=0)
    found, outputs = quantizer.fit(rows, predictor=predictor).predictions_[0], predictor(rows)
    best = optimize.minimize(lambda z: loss(outputs, special.softmax(z)).mean(), np.zeros(4))
    assert loss(outputs, found).mean() == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize("distortion", [manhattan, Loss(manhattan, lambda at: np.median(at, 0))])
def test_a_users_distortion_finds_the_medians(distortion, generator):
    rows = generator.exponential(size=(600, 2)) + np.repeat([0, 50], 300)[:, None]
    quantizer = JointQuantizer(distortion=distortion, max_codewords=2, random_state=0).fit(rows)
    medians = np.median(rows.reshape(2, 300, 2), axis=1)
    assert np.sort(quantizer.reconstructions_, axis=0) == pytest.approx(medians)


def test_the_bottleneck_keeps_the_classes_and_drops_the_rest(generator):
    rows = np.column_stack([generator.integers(4, size=2000), 100 * generator.normal(size=2000)])
    quantizer = JointQuantizer(0.1, 1, distortion=None, stand_in=0, random_state=0)
    quantizer.fit(rows, predictor=lambda rows: np.eye(4)[rows[:, 0].astype(int)])
    assert np.sort(quantizer.reconstructions_[:, 0]) == pytest.approx(range(4))
    assert quantizer.lagrangians_[-1] == pytest.approx(0.1 * 2, rel=0.01)


def test_with_a_rate_weight_a_gaussian_nears_the_limit_of_scalar_quantizers():
    rows = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    quantizer = JointQuantizer(max_bits=3, max_codewords=32, random_state=0).fit(rows)
    bits = quantizer.lengths_[quantizer.indices(rows)].mean()
    error = np.mean((quantizer.transform(rows) - rows) ** 2)
    assert bits + math.log2(error) / 2 == pytest.approx(
        math.log2(math.pi * math.e / 6) / 2, abs=0.02
    )


@pytest.mark.parametrize("budget", [0, 0.5, 1.2, 3, 4.5])
@pytest.mark.parametrize("distortion", ["squared", None])
def test_a_budget_is_kept_and_used(budget, distortion, rows):
    quantizer = JointQuantizer(0, 30, distortion=distortion, max_bits=budget, stand_in=0)
    quantizer.set_params(random_state=0).fit(rows, predictor=posterior)
    bits = quantizer.lengths_[quantizer.indices(rows)].mean()
    assert budget - 0.5 <= bits <= budget + 0.01


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-20), (0, 1e25)])
def test_units_do_not_matter(offset, scale, rows):
    errors = []
    for each, unit in (rows, 1), (offset + scale * rows, scale):
        found = JointQuantizer(max_codewords=20, random_state=0).fit(each).transform(each)
        errors.append(np.mean(((found - each) / unit) ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_fine_detail_survives_far_clusters(generator):
    rows = generator.uniform(size=(2000, 1)) + np.repeat([0, 1e5], 1000)[:, None]
    quantizer = JointQuantizer(max_codewords=16, random_state=0).fit(rows)
    assert np.mean((quantizer.transform(rows) - rows) ** 2) < 1.1 / 8**2 / 12


def test_rare_rows_that_a_sample_misses_get_codewords(generator):
    rows = np.zeros((400_000, 1))
    rows[generator.choice(len(rows), 20), 0] = np.arange(1, 21)
    assert len(JointQuantizer(random_state=0).fit(rows).lengths_) == 21


def test_an_outlier_that_a_sample_misses_does_not_spoil_the_rest(generator):
    rows = generator.uniform(size=(200_000, 1))
    rows[5] = 1234567.8
    quantizer = JointQuantizer(max_codewords=5, random_state=0).fit(rows)
    assert quantizer.lagrangians_[-1] == pytest.approx(1 / 4**2 / 12, rel=0.02)


def test_no_weight_makes_the_lagrangian_overflow(rows):
    def fit(weight):
        quantizer = JointQuantizer(weight, weight, loss="squared", stand_in=0, random_state=0)
        return quantizer.fit(rows[:50], predictor=lambda rows: 1e29 * rows)

    assert np.isfinite(fit(1e100).lagrangians_).all()
    with pytest.raises(InputError, match="rate_weight must be"):
        fit(1e300)


@pytest.mark.parametrize("count", [1, 3])
def test_repeated_rows_get_a_codeword_each(count):
    rows = np.tile(np.arange(2 * count).reshape(count, 2), (50, 1))
    quantizer = JointQuantizer(random_state=0).fit(rows)
    assert len(quantizer.lengths_) == count
    assert quantizer.decode(quantizer.encode(rows))[0] == pytest.approx(rows)


@pytest.mark.parametrize(("count", "columns", "size"), [(1, 1, 1), (37, 5, 13), (160, 28, 64)])
def test_the_kernel_is_an_argmin(count, columns, size, generator):
    statistics = generator.integers(-9, 9, (count, columns)).astype(np.float32)
    slopes = generator.integers(-8, 9, (size, columns)).astype(np.float64)
    slopes[0, 0] = 8  # Scaling by it is exact, so ties stay ties.
    assert (kernels.cheapest(statistics, slopes) == (statistics @ slopes.T).argmin(axis=1)).all()


def test_the_bounds_follow_the_paper():
    problem = {"rate_weight": 2, "task_weight": 3, "max_distortion": 1, "max_loss": 1}
    assert codebook_size(**problem) == 16
    given = problem | {"vc_dimension": 5, "constant": 7, "delta": math.exp(-2)}
    expected = 12 * (7 * math.sqrt(5 * 16 * math.log(16) / 100) + math.sqrt(4 / 100))
    assert excess_bound(100, **given) == pytest.approx(expected)
    assert excess_bound(100, **given, plug_in_error=0.1) == pytest.approx(expected + 0.3)
    assert excess_bound(100, **given | {"rate_weight": 1e-3}) == math.inf
    for fault in {"rate_weight": 0}, {"delta": 1}, {"max_loss": math.inf}, {"constant": -1}:
        with pytest.raises(InputError):
            excess_bound(100, **given | fault)
