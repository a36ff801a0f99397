"""The kernel cache and compiler, through fresh processes that import a small package."""

import json
import os
import subprocess
import sys

import pytest

SOURCES = {
    "constants.py": "OFFSET = 100\n",
    "records.py": (
        "from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: int\n    second: int\n"
    ),
    "inlined.py": "from sidecode_core.jit import scalar\n@scalar\ndef scale(x): return 2 * x\n",
    "callee.py": (
        "from inlined import scale\n"
        "from sidecode_core.jit import kernel\n"
        "@kernel\n"
        "def transform(x): return scale(x) + 1\n"
    ),
    "caller.py": (
        "import callee\n"
        "from constants import OFFSET\n"
        "from sidecode_core.jit import kernel\n"
        "@kernel\n"
        "def compute(pair): return callee.transform(pair.first) + OFFSET\n"
    ),
    "unrelated.py": "VALUE = 1\n",
}
PROGRAM = """
import json, caller, records, unrelated
result = caller.compute(records.Pair(first=3, second=5))
stats = getattr(caller.compute, "stats", None)
print(json.dumps([result, stats and bool(stats.cache_misses)]))
"""


@pytest.fixture
def package(tmp_path):
    (directory := tmp_path / "package").mkdir()
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    return directory


def start_program(package, program=PROGRAM, **variables):
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(package.parent / "cache"),
        "XDG_CACHE_HOME": str(package.parent / "user-cache"),
        **variables,
    }
    # Without these capabilities, root obeys permission bits too.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*prefix, sys.executable, "-c", program]
    return subprocess.Popen(command, cwd=package, env=environment, stdout=subprocess.PIPE)


def run_program(package, program=PROGRAM, **variables):
    """Return the program's JSON output: for PROGRAM, the result and whether it was compiled."""
    with start_program(package, program, **variables) as process:
        output = process.stdout.read()
    assert process.returncode == 0
    return json.loads(output)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def make_read_only(directory):
    for path in [directory, *directory.rglob("*")]:
        path.chmod(0o555)


def test_kernel_is_recompiled_exactly_when_a_dependency_changes(package):
    assert run_program(package) == [107, True]
    for file_name, old, new, expected in [
        ("unrelated.py", "1", "2", [107, False]),
        ("callee.py", "+ 1", "+ 2", [108, True]),
        ("inlined.py", "2 * x", "3 * x", [111, True]),
        ("constants.py", "100", "200", [211, True]),
        ("records.py", "first: int\n    second", "second: int\n    first", [211, True]),
    ]:
        replace_text(package / file_name, old, new)
        assert run_program(package) == expected, file_name
    assert len(list((package.parent / "cache").rglob("*.kernel"))) == 1


def test_upgrade_during_a_process_does_not_cache_old_code_as_new(package):
    upgrade = (
        "import caller, pathlib; path = pathlib.Path('inlined.py')\n"
        "path.write_text(path.read_text().replace('2 * x', '3 * x'))"
    )
    assert run_program(package, upgrade + PROGRAM) == [107, True]
    assert run_program(package) == [110, True]


@pytest.mark.parametrize("location", ["NUMBA_CACHE_DIR", "__pycache__"])
def test_read_only_warm_cache_is_used(package, location):
    variables = {"NUMBA_CACHE_DIR": ""} if location == "__pycache__" else {}
    assert run_program(package, **variables) == [107, True]
    make_read_only(package.parent)
    assert run_program(package, **variables) == [107, False]


def test_stale_read_only_cache_is_superseded_by_the_user_cache(package):
    run_program(package)
    make_read_only(package.parent / "cache")
    replace_text(package / "callee.py", "+ 1", "+ 2")
    assert run_program(package) == [108, True]
    assert run_program(package) == [108, False]
    assert list((package.parent / "user-cache").rglob("*.kernel"))


def test_kernel_runs_without_any_writable_directory(package):
    make_read_only(package.parent)
    assert [run_program(package) for _ in range(2)] == [[107, True]] * 2


def test_truncated_entry_is_recompiled(package):
    run_program(package)
    (entry,) = (package.parent / "cache").rglob("*.kernel")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_program(package) == [107, True]


def test_concurrent_writers_keep_each_signature(package):
    template = (
        "import callee, json, numpy\n"
        "print(json.dumps([callee.transform(numpy.{}(3)), len(callee.transform.stats.cache_hits)]))"
    )
    programs = [template.format(dtype) for dtype in ("int16", "int64", "float64")]
    for process in [start_program(package, program) for program in programs]:
        process.communicate()
    assert [run_program(package, program) for program in programs] == [[7, 1]] * 3


def test_kernels_run_as_python_when_jit_is_disabled(package):
    assert run_program(package, NUMBA_DISABLE_JIT="1") == [107, None]


def test_exact_callee_keeps_its_rounding_inside_a_fastmath_caller(package):
    (package / "rounding.py").write_text(
        "from sidecode_core.jit import kernel, loose_kernel\n"
        "@kernel\n"
        "def absorb(x): return (x + 1e30) - 1e30\n"
        "@loose_kernel\n"
        "def call(x): return absorb(x)\n"
    )
    assert run_program(package, "import rounding; print(rounding.call(1.0))") == 0.0
