"""Small tasks whose true posteriors are known, and quantizers fitted to them."""

import numpy as np
import pytest
from joint.tasks import both_see, draw, posterior

from sidecode import JointQuantizer


@pytest.fixture(scope="session")
def rows():
    return draw(1500, seed=0)[0]


@pytest.fixture(scope="session")
def fresh():
    """Rows, and their side rows, that no quantizer was fitted to."""
    return draw(3000, seed=1)


@pytest.fixture(scope="session")
def plain(rows):
    quantizer = JointQuantizer(0.2, 4.0, max_codewords=40, stand_in=32, random_state=0)
    return quantizer.fit(rows, predictor=posterior)


@pytest.fixture(scope="session")
def _sided():
    rows, side = draw(3000, seed=2)
    quantizer = JointQuantizer(0.002, 1.0, distortion=None, max_codewords=100, random_state=0)
    return quantizer.set_params(stand_in=16, tol=1e-3).fit(rows, side=side, predictor=both_see)


@pytest.fixture
def sided(_sided):
    return _sided.set_params(min_gain=0.0)


@pytest.fixture
def generator():
    return np.random.default_rng(3)
