"""How a device is chosen, with the GPU played by stand-ins."""

import logging

import numpy as np
import pytest

import sidecode
from sidecode_core import device
from sidecode_core.device import Device
from sidecode_core.gpu import race, runtime
from sidecode_core.race import cells, independent


@pytest.fixture
def pretend(monkeypatch):
    """That there is a GPU, or none, whose search of cells is this one."""

    def pretend(search_cells=cells.search, present=True):
        monkeypatch.setattr(runtime, "has_gpu", lambda: present)
        monkeypatch.setattr(runtime, "gpu_name", lambda: "Stand-in")
        monkeypatch.setattr(race, "search_cells", search_cells)
        monkeypatch.setattr(race, "search_independent", independent.search)
        device.obstacle.cache_clear()

    yield pretend
    device.obstacle.cache_clear()


def broken(*_):
    raise RuntimeError("no such symbol\nand more lines")


def test_without_a_gpu_cuda_is_refused_and_auto_is_the_cpu(pretend):
    pretend(present=False)
    with pytest.raises(sidecode.InputError, match="cuda cannot be used: no NVIDIA GPU"):
        sidecode.trial(np.ones(9), lossless=True, device="cuda")
    assert (Device.AUTO.describe(), Device.AUTO.offloads(100)) == ("cpu", False)


def test_an_unknown_device_is_refused():
    with pytest.raises(sidecode.InputError, match="auto, cpu or cuda, not 'tpu'"):
        sidecode.trial(np.ones(9), lossless=True, device="tpu")


@pytest.mark.parametrize(
    ("search", "reason"),
    [(lambda *given: cells.search(*given) + 1, "differ from the CPU's$"), (broken, "such symbol$")],
)
def test_a_gpu_that_fails_the_self_test_is_not_used(pretend, caplog, search, reason):
    pretend(search)
    assert (Device.AUTO.describe(), Device.AUTO.offloads(100)) == ("cpu", False)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    with pytest.raises(sidecode.InputError, match=reason):
        Device.named("cuda")


def test_auto_keeps_small_work_on_the_cpu(pretend):
    pretend()
    assert [each.offloads(100) for each in Device] == [True, False, True]
    assert [each.offloads(1e-5) for each in Device] == [False, False, True]


def test_auto_starts_the_gpu_only_once_that_would_have_paid(pretend, monkeypatch):
    pretend()
    monkeypatch.setattr(device, "_offered_seconds", 0.0)
    assert [Device.AUTO.offloads(0.9) for _ in range(5)] == [False] * 3 + [True] * 2


def test_the_server_names_its_device(pretend, start_server):
    pretend()
    with start_server(device=Device.AUTO) as server, sidecode.Admin(server.url) as admin:
        assert admin.stats()["device"] == "cuda: Stand-in"
