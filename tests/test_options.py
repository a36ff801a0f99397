"""What a caller may hand to the Python API, and what is refused."""

import numpy as np
import pytest

import sidecode

VALUES = np.arange(6.0)


@pytest.mark.parametrize(
    "wrong",
    [
        {"fill": "a"},
        {"fill": [1, 2]},
        {"fill": 10**400},
        {"rmse": 10**400},
        {"rmse": np.ones(2)},
        {"lossless": 0},
        {"replace": "no"},
        {"trace": True},
        {"name": 3},
        {"model": 3},
        {"front_end": ["wavelet"]},
        {"colour": 1},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_an_option_of_the_wrong_kind_is_named(wrong):
    with pytest.raises(sidecode.InputError, match=next(iter(wrong))):
        sidecode.trial(VALUES, **{"rmse": 0.1, **wrong})


def test_numpy_scalars_serve_as_options():
    options = {"noise": np.array(0.1), "lossless": np.False_, "block": np.int8(2)}
    _, report = sidecode.trial(VALUES, **options, paper=np.False_, seed=np.uint64(1))
    assert report.codec == "race"


class Labelled:
    """As pandas, xarray and torch offer their values."""

    def __array__(self, dtype=None, copy=None):
        return VALUES


@pytest.mark.parametrize("side", [None, VALUES, Labelled(), [Labelled()], (VALUES, list(VALUES))])
def test_side_is_nothing_an_array_or_a_list_of_them(side):
    assert np.array_equal(sidecode.trial(VALUES, side, lossless=True)[0], VALUES)


def test_a_front_end_is_refused_with_the_race():
    with pytest.raises(sidecode.InputError, match="no front_end"):
        sidecode.trial(np.ones(9), noise=0.1, front_end="wavelet")


def test_an_empty_name_is_no_model():
    assert sidecode.trial(np.arange(3.0), lossless=True, model="")[0].tolist() == [0, 1, 2]
