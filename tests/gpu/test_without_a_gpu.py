"""Every kernel is run in the simulator, and compiled for the arguments that it had there."""

import importlib
import os
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
from gpu import simulation
from numba import cuda

from sidecode_core.gpu.runtime import Kernel

PACKAGES = ("sidecode_core.gpu", "sidecode_server.gpu")


def every_kernel():
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            members = vars(importlib.import_module(module.name)).values()
            yield from (each for each in members if isinstance(each, Kernel))


KERNELS = {(each.function.__module__, each.function.__name__): each for each in every_kernel()}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    record, here = tmp_path_factory.mktemp("simulator") / "launches", Path(__file__)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *map(str, here.parent.glob("test_*_kernels.py"))],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1", simulation.RECORD: str(record)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return pickle.loads(record.read_bytes())


def test_every_kernel_agrees_with_the_cpu_in_the_simulator(simulated):
    assert simulated.keys() == KERNELS.keys()


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
@pytest.mark.parametrize("name", KERNELS, ids=".".join)
def test_every_kernel_compiles(simulated, name, capability, monkeypatch):
    device = SimpleNamespace(compute_capability=capability)  # Device functions ask for it.
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    kernel, types = KERNELS[name], tuple(map(numba.typeof, simulated[name]))
    ptx, _ = cuda.compile_ptx(kernel.function, types, fastmath=kernel.loose, cc=capability)
    assert ".target sm_{}{}".format(*capability) in ptx
    assert ".entry" in ptx
