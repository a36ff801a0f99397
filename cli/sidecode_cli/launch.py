"""`sidecode serve` as a child process, for the demo, the benchmarks and the tests."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sidecode_core.errors import UnavailableError

COMMAND = (sys.executable, "-P", "-m", "sidecode_cli")  # -P: import nothing from this folder.
_USUAL = ("--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "warning", "--json")


@dataclass(frozen=True)
class Launched:
    address: str
    url: str
    process: subprocess.Popen[str]


@contextlib.contextmanager
def launch(
    data: Path, *flags: str, environment: Mapping[str, str] | None = None
) -> Iterator[Launched]:
    """Yields when the server is ready, and stops it afterwards. `flags` override the usual ones."""
    command = [*COMMAND, "serve", "--data", str(data), *_USUAL, *flags]
    # The caller's own settings could point it at a real catalogue.
    variables = {key: it for key, it in os.environ.items() if not key.startswith("SIDECODE_")}
    variables.update(environment or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            assert process.stdout
            if not (line := process.stdout.readline()):
                raise UnavailableError("the server did not start")
            addresses = json.loads(line)
            yield Launched(addresses["server"], addresses["admin"], process)
        finally:
            process.terminate()
