"""Tests that take `gpu` need one, or numba's simulator, which test_without_a_gpu.py starts."""

import pytest
from gpu import simulation

from sidecode_core.device import Device

if simulation.ACTIVE:
    simulation.install()


@pytest.fixture(scope="session")
def gpu():
    from sidecode_core.gpu import runtime

    if not runtime.has_gpu():
        pytest.skip("there is no GPU")
    return Device.named("cuda")


@pytest.fixture
def real_gpu(gpu):
    if simulation.ACTIVE:
        pytest.skip("too much for the simulator")
    return gpu


@pytest.fixture
def launches(monkeypatch):
    """The names of the kernels launched so far."""
    from sidecode_core.gpu.runtime import Kernel

    names, launch = [], Kernel.launch

    def noting(kernel, *arguments):
        names.append(kernel.function.__name__)
        launch(kernel, *arguments)

    monkeypatch.setattr(Kernel, "launch", noting)
    return names
