"""Something that the server needs goes, and comes back. Each returns what the sender was told."""

import itertools
import subprocess
from contextlib import closing
from typing import Any

import sidecode
from benchmarks.faults.fleet import fetch, holds, source, wait_until
from benchmarks.faults.replica import Replica
from sidecode_cli.launch import COMMAND
from sidecode_server.storage.shelf import RESERVED_BYTES
from tests.programs import PostgreSQL, Program, SeaweedFS, find, unavailable


class _OnSmallDisk(Replica):
    """The disk is a tmpfs that only this server sees."""

    spawn = Program.spawn

    def prepare(self) -> list[str]:
        isolated = [find("unshare"), "--map-root-user", "--mount"]
        if subprocess.run([*isolated, "true"], capture_output=True).returncode:
            unavailable("unshare may not make a mount namespace here")
        mount = f"mkdir data && mount -t tmpfs -o size={RESERVED_BYTES + (2 << 20)} none data"
        return [*isolated, "sh", "-c", f'{mount} && exec "$@"', "sh", *COMMAND, *super().prepare()]


class _Client:
    def __init__(self, server: Replica) -> None:
        self._link = sidecode.connect(server.address, retry_seconds=0.5)
        self.admin = sidecode.Admin(server.url)
        self.acknowledged: list[str] = []

    def close(self) -> None:
        self._link.close()
        self.admin.close()

    def refusal(self, name: str) -> str | None:
        try:
            self._link.send(source(name), name=name, lossless=True)
        except sidecode.SidecodeError as error:
            return f"{type(error).__name__}: {error}"
        self.acknowledged.append(name)
        return None

    def is_intact(self) -> bool:
        """The server holds what it acknowledged, and nothing else."""
        names = [entry["name"] for entry in self.admin.arrays()]
        whole = (holds(fetch(self.admin, name), source(name)) for name in names)
        return names == sorted(self.acknowledged) and all(whole)


def full_disk(kind: str) -> dict[str, Any]:
    """Arrays of that kind fill a real file system. Removing some must be enough to recover."""
    with _OnSmallDisk() as server, closing(_Client(server)) as client:
        names = (f"{kind}-{number}" for number in itertools.count())
        error = next(filter(None, map(client.refusal, names)))
        result = {"error": error, "stored": len(client.acknowledged), "intact": client.is_intact()}
        while client.acknowledged:
            client.admin.remove(client.acknowledged.pop())
        wait_until(lambda: client.refusal(next(names)) is None)
        return {**result, "recovered": client.is_intact()}


def lost_program(lost: Program, database: PostgreSQL, objects: SeaweedFS) -> dict[str, Any]:
    """`lost` is one of the other two. It crashes, and the server is not restarted."""
    database.empty()
    flags = ("--database", database.url, "--bucket", objects.new_bucket())
    with (
        Replica(*flags, variables=objects.environment) as server,
        closing(_Client(server)) as client,
    ):
        wait_until(lambda: server.get("/readyz").is_success)
        client.refusal("table-before")
        lost.stop()
        try:
            error = client.refusal("table-during")
            probes = {path: server.get(f"/{path}").status_code for path in ("healthz", "readyz")}
        finally:
            lost.start()
        wait_until(lambda: client.refusal("table-after") is None)
        recovered = client.is_intact() and len(client.acknowledged) == 2
        return {"error": error, **probes, "recovered": recovered}
