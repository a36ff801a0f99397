"""scikit-learn's conventions, other libraries' objects, and clear errors."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from joint.tasks import CENTRES, both_see, posterior
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sidecode import InputError, JointQuantizer
from sidecode.joint import Loss

UNMET = dict.fromkeys(
    ["check_estimators_unfitted", "check_dtype_object"], "It wants another class of error."
)


def small(**options):
    defaults = {"task_weight": 2, "max_codewords": 8, "stand_in": 0, "random_state": 0}
    return JointQuantizer(**defaults | options)


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_scikit_learns_own_checks():
    check_estimator(small(task_weight=0), expected_failed_checks=UNMET, on_skip=None)


def test_a_search_over_a_pipeline(rows):
    pipeline = make_pipeline(StandardScaler(), small())
    search = GridSearchCV(pipeline, {"jointquantizer__max_codewords": [2, 16]}, cv=2)
    search.fit(rows, jointquantizer__predictor=posterior)
    assert search.best_params_ == {"jointquantizer__max_codewords": 16}
    assert pickle.loads(pickle.dumps(search)).predict(rows).shape == (len(rows), 4)


def test_a_torch_module_serves_and_is_left_as_it_was(rows):
    linear = torch.nn.Linear(3, 4, bias=False)
    linear.weight.data = torch.tensor(CENTRES).float()
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), linear, torch.nn.Softmax(dim=1))
    quantizer = small().fit(torch.tensor(rows, requires_grad=True), predictor=module)
    expected = small().fit(rows, predictor=posterior).predictions_
    assert quantizer.predictions_ == pytest.approx(expected, abs=1e-4)
    assert module[0].training


def test_a_predictor_that_picks_columns_by_name_gets_a_table(rows):
    table = pd.DataFrame(rows, columns=["a", "b", "c"])
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    model.fit(table, table.a > 0)
    quantizer = small(loss="absolute", task_weight=100).fit(table, predictor=model.predict_proba)
    assert (quantizer.predict(rows) == model.predict(table)).mean() > 0.99
    with pytest.raises(InputError, match="columns must be"):
        quantizer.encode(table[["b", "a", "c"]])


def test_a_predictor_may_change_its_argument(rows):
    def halving(given):
        given /= 2
        return posterior(given)

    own = rows.copy()
    found = small().fit(own, predictor=halving).transform(own)
    assert np.array_equal(own, rows)
    expected = small().fit(rows, predictor=lambda given: posterior(given / 2))
    assert np.array_equal(found, expected.transform(rows))


def test_a_predictor_without_weight_still_gives_predictions(rows):
    quantizer = small(task_weight=0, tol=0).fit(rows, predictor=posterior)
    cell = quantizer.indices(rows) == 0
    assert quantizer.predictions_[0] == pytest.approx(posterior(rows[cell]).mean(axis=0))
    assert JointQuantizer.load(quantizer.to_bytes()).encode(rows) == quantizer.encode(rows)


def test_the_base_install_is_enough():
    script = """
import sys
sys.modules.update(dict.fromkeys(["scipy", "sklearn", "torch", "pandas"]))
import numpy as np, sidecode
rows = np.random.default_rng(0).random((50, 2))
q = sidecode.JointQuantizer(0.01, 1, loss="absolute").fit(rows, predictor=lambda x: x[:, 0])
q = sidecode.JointQuantizer.load(q.to_bytes())
q.decode(q.encode(rows))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 9.97e36])
def test_a_bad_value_is_named_by_its_row(bad, rows, plain):
    rows = rows.copy()
    rows[7, 2] = bad
    for call in small(task_weight=0).fit, plain.encode:
        with pytest.raises(InputError, match=r"NaN.* row 7 has .* column 2"):
            call(rows)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.zeros((5, 4)), "has 4 features"),
        (np.zeros(3), "Reshape"),
        ([[1, 2, 3], [4]], "rectangular"),
        ([["a", "b", "c"]], "real numbers"),
        (np.ma.masked_equal([[1, 2, 3]], 2), "masked"),
    ],
)
def test_rows_of_the_wrong_kind(given, cause, plain):
    with pytest.raises(InputError, match=cause):
        plain.encode(given)


@pytest.mark.parametrize(
    ("loss", "predictor", "cause"),
    [
        ("kl", None, "needs fit"),
        ("kl", LogisticRegression(), "must be callable"),
        ("kl", lambda x: posterior(x).T, "one output a row"),
        ("kl", lambda x: posterior(x)[:, :, None], "one output a row"),
        ("kl", lambda x: posterior(x).argmax(axis=1), "a probability for each"),
        ("kl", lambda x: x, "softmax"),
        ("kl", lambda x: np.nan * posterior(x), "NaN"),
        ("absolute", posterior, "two classes"),
        (np.ones((3, 2)), posterior, "3 classes"),
        (lambda p, u: p - u, posterior, "reduce the last axis"),
    ],
)
def test_a_predictor_that_does_not_suit(loss, predictor, cause, rows):
    with pytest.raises(InputError, match=cause):
        small(loss=loss).fit(rows, predictor=predictor)


def test_a_predictor_other_than_the_one_fitted(plain, rows):
    with pytest.raises(InputError, match=r"gives 2 outputs.* fitted to 4"):
        JointQuantizer.load(plain.to_bytes(), predictor=lambda x: 0.5 + 0 * x[:, :2]).encode(rows)


@pytest.mark.parametrize(
    "options",
    [
        {"rate_weight": -1},
        {"task_weight": np.nan},
        {"max_codewords": 2.5},
        {"max_codewords": 5000},
        {"loss": "huber"},
        {"distortion": "cosine"},
        {"distortion": None, "task_weight": 0},
        {"max_bits": 2, "rate_weight": 1},
    ],
)
def test_a_bad_option_is_named(options, rows):
    with pytest.raises(InputError, match=next(iter(options))):
        small(**options).fit(rows, predictor=posterior)


def test_side_data_must_be_as_in_fit(plain, sided, fresh):
    rows, side = fresh
    for call, cause in [
        (lambda: small().encode(rows), "not fitted"),
        (lambda: small().fit(rows, side=side[1:], predictor=both_see), "cannot go with"),
        (lambda: plain.predict(rows, side), "without side data"),
        (lambda: sided.predict(rows), "needs it"),
        (lambda: sided.predict(rows, side[1:]), "cannot go with"),
        (lambda: sided.predict(rows, side[:, :2]), "have 2 values"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_a_centroid_of_the_wrong_width_is_refused(rows):
    distortion = Loss(lambda a, b: np.abs(a - b).sum(-1), np.median)
    with pytest.raises(InputError, match="centroid gave 1 numbers"):
        JointQuantizer(distortion=distortion, max_codewords=2).fit(rows)


def test_the_predictor_gets_side_rows_in_their_own_dtype(rows):
    def predictor(rows, stations):
        return np.array([-5.0, 5.0])[stations]

    rows, stations = rows[:200], np.arange(200) % 2
    fitted = JointQuantizer(0, 1, loss="squared", max_codewords=2, stand_in=0, random_state=0)
    fitted.fit(rows, side=stations, predictor=predictor)
    loaded = JointQuantizer.load(fitted.to_bytes(), predictor=predictor)
    assert loaded.predict(rows, stations) == pytest.approx(predictor(rows, stations), abs=0.5)


def test_a_predictor_that_fails_is_told_what_it_was_given(rows):
    with pytest.raises(TypeError, match="given ndarray"):
        JointQuantizer(0, 1).fit(torch.tensor(rows), predictor=lambda it: torch.softmax(it, 1))


def test_a_numpy_seed_is_saved(rows):
    fitted = JointQuantizer(max_codewords=2, random_state=np.int64(3)).fit(rows)
    assert JointQuantizer.load(fitted.to_bytes()).random_state == 3
