"""Installs that lack an optional package, and the warmup command."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import sidecode
from sidecode_cli.launch import COMMAND
from sidecode_cli.warmup import warmup

# Sends each kind of transfer, and prints the kernels that it had to compile.
SENDS = """
import sys, numpy as np, sidecode
from numba.core import event
source = np.load(sys.argv[2])
with sidecode.connect(sys.argv[1]) as link, event.install_recorder("numba:compile") as recorder:
    for dtype in (np.float32, np.float64):
        values = source.astype(dtype)
        for options in ({"max_error": 0.01}, {"rmse": 0.01}, {"lossless": True}, {"noise": 0.01}):
            link.send(values, **options)
            link.send(values, "side", **options)
        with link.stream(dtype.__name__, max_error=0.01) as stream:
            for row in values[:3]:
                stream.send(row)
print(sorted({it.data["dispatcher"].__name__ for _, it in recorder.buffer}))
"""


def run_without(module, program):
    """Run `program` in a process that cannot import `module`."""
    prelude = f"import sys; sys.modules[{module!r}] = None\n"
    return subprocess.run([sys.executable, "-c", prelude + program], capture_output=True, text=True)


def test_sender_compiles_nothing_after_warmup(server, admin, field_pair, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    output = subprocess.check_output([*COMMAND, "warmup", "--sender", "--json"], env=environment)
    assert json.loads(output)["ends"] == ["sender"]
    np.save(tmp_path / "source.npy", field_pair[0])
    admin.put("side", field_pair[1])
    command = [sys.executable, "-c", SENDS, server.address, tmp_path / "source.npy"]
    assert subprocess.check_output(command, env=environment, text=True) == "[]\n"


def test_warmup_fails_if_the_kernels_cannot_be_saved(monkeypatch):
    error = PermissionError("Read-only file system")
    monkeypatch.setattr("sidecode_core.kernel_cache.KernelCache.write_error", error)
    with pytest.raises(sidecode.SidecodeError, match=r"Read-only.*NUMBA_CACHE_DIR"):
        warmup(sender_only=True)


def test_transfers_and_the_server_need_no_constriction():
    result = run_without(
        "constriction",
        "import numpy, sidecode, sidecode.simulation, sidecode_server.service.server\n"
        "print(sidecode.trial(numpy.arange(9), lossless=True)[0].sum())",
    )
    assert (result.stdout, result.stderr) == ("36\n", "")


def test_features_that_need_constriction_say_so_in_one_line(monkeypatch):
    from sidecode.simulation import zipf

    monkeypatch.setitem(sys.modules, "constriction", None)
    rows = np.random.default_rng(0).normal(size=(100, 1))
    with pytest.raises(sidecode.SidecodeError, match=r"^a joint quantizer needs constriction.*$"):
        sidecode.JointQuantizer(max_codewords=4, random_state=0).fit(rows).encode(rows)
    with pytest.raises(sidecode.SidecodeError, match=r"^channel simulation needs constriction.*$"):
        zipf.encode(np.array([1, 2, 3]), 8)
