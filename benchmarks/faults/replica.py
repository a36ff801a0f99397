"""`sidecode serve` as a process that can be killed, and started again on the same ports."""

import multiprocessing
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import httpx

from sidecode_cli.main import main
from tests.programs import HOST, Program, free_ports

# Loading the kernels at every start would take most of a run.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["benchmarks.faults.loaded"])
_WEB = httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"})


class Replica(Program):
    """`stop` is `kill -9`. Its data folder is `data`, in its own folder."""

    def __init__(self, *flags: str, variables: Mapping[str, str] = {}) -> None:
        self.ports = free_ports(2)
        self.address, http = (f"{HOST}:{port}" for port in self.ports)
        self.url = f"http://{http}"
        # The caller's own settings could point it at a real catalogue or bucket.
        usual = {k: it for k, it in os.environ.items() if not k.startswith(("SIDECODE_", "AWS_"))}
        self.variables = {**usual, **variables}
        listening = ("--grpc", self.address, "--http", http, "--log-level", "warning")
        self._arguments = ["serve", "--data", "data", *listening, *flags]

    def prepare(self) -> list[str]:
        return self._arguments

    def spawn(self) -> "_Fork":
        return _Fork(self._arguments, self.folder, self.variables)

    def probe(self) -> None:
        self.get("/healthz").raise_for_status()

    def get(self, path: str) -> httpx.Response:
        return _WEB.get(self.url + path)


class _Fork:
    """The part of `subprocess.Popen` that a `Program` uses."""

    def __init__(self, *arguments: object) -> None:
        self._process = _FORKS.Process(target=_serve, args=arguments)
        self._process.start()
        self.wait = self._process.join

    def poll(self) -> int | None:
        return self._process.exitcode

    def send_signal(self, _: int) -> None:
        self._process.kill()


def _serve(arguments: list[str], folder: Path, variables: Mapping[str, str]) -> None:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    with (folder / "log").open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    sys.argv[1:] = arguments
    main()
