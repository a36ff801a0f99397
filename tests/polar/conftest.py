import warnings

import pytest

from sidecode_server.polar import effort


@pytest.fixture(autouse=True)
def no_numpy_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture
def fast(monkeypatch):
    """The effort that large arrays get. It is also several times quicker on small ones."""
    monkeypatch.setattr(effort, "MOST_CAREFUL_VALUES", 0)


@pytest.fixture
def careful(monkeypatch):
    """The whole model and all the steps, which the smallest arrays do without."""
    monkeypatch.setattr(effort, "MOST_SWIFT_VALUES", 0)


@pytest.fixture(params=["careful", "fast"])
def either_effort(request):
    request.getfixturevalue(request.param)
