"""Senders that keep a server busy, and an audit of what it holds against what they were told."""

import collections
import contextlib
import io
import itertools
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sidecode
from sidecode_core.dataset import Dataset, Labels, Variable, container

BOUND = 0.05
_COLUMNS = Labels([Variable(name, ("row",)) for name in "abcd"], table=True)
_PATIENCE_SECONDS = 180


def noise(name: str, *shape: int) -> NDArray[np.float64]:
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)


def source(name: str) -> Dataset:
    """What is sent under a name follows from the name."""
    match name.partition("-")[0]:
        case "small":  # It lies in the catalogue.
            return Dataset([noise(name, 1000)])
        case "table" | "upload" | "latest":  # Four objects, staged one by one.
            return Dataset(list(noise(name, 4, 20_000)), _COLUMNS)
        case "field":  # Many round trips, against side data.
            return Dataset([noise("side", 64, 64) + 0.1 * noise(name, 64, 64)])
        case _:
            return Dataset([noise(name, 64, 64)])


def holds(stored: Dataset, sent: Dataset) -> bool:
    pairs = zip(stored.arrays, sent.arrays, strict=True)
    return all(a.shape == b.shape and np.abs(np.subtract(a, b)).max() <= BOUND for a, b in pairs)


def fetch(admin: sidecode.Admin, name: str) -> Dataset:
    file = io.BytesIO()
    admin.download(name, file)
    file.seek(0)
    return container.collect(file)


class Fleet:
    """One sender for each kind. `latest` keeps replacing one name, and `feed` appends to one."""

    def __init__(self, link: sidecode.Link, admin: sidecode.Admin, kinds: list[str]) -> None:
        self.acknowledged: list[str] = []
        self.failures: collections.Counter[str] = collections.Counter()
        self.lost: set[str] = set()
        self.wrong: set[str] = set()
        self._link = link
        self._admin = admin
        self._kinds = kinds
        self._generation = 0  # The last of `latest` that was begun.
        self._frames = 0  # Acknowledged.
        admin.put("side", source("side"))

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        stopping = threading.Event()
        with ThreadPoolExecutor(len(self._kinds)) as pool:
            self._senders = [pool.submit(self._keep_sending, it, stopping) for it in self._kinds]
            try:
                yield
            finally:
                stopping.set()
        for sender in self._senders:
            sender.result()

    def wait_for_each(self) -> None:
        """Until every kind has been acknowledged once more."""
        before = len(self.acknowledged)

        def each_has_been() -> bool:
            for sender in self._senders:
                if sender.done():
                    sender.result()
            return {it.partition("-")[0] for it in self.acknowledged[before:]} == {*self._kinds}

        wait_until(each_has_been)

    def audit(self) -> None:
        """Of the two arrays that change, which a later send could mend. Senders may be running."""
        told, frames = list(self.acknowledged), self._frames
        feed = fetch(self._admin, "feed")
        (length, _) = feed.arrays[0].shape
        self._judge("feed", holds(feed, Dataset([_frames(0, length)])), is_kept=length >= frames)

        last = max(int(name.partition("-")[2]) for name in told if name.startswith("latest"))
        latest = fetch(self._admin, "latest")
        tried = range(self._generation, -1, -1)
        found = next((it for it in tried if holds(latest, source(f"latest-{it}"))), None)
        self._judge("latest", found is not None, is_kept=found is None or found >= last)

    def _judge(self, name: str, is_whole: bool, is_kept: bool) -> None:
        if not is_whole:
            self.wrong.add(name)
        if not is_kept:
            self.lost.add(name)

    def result(self) -> dict[str, Any]:
        """Once the senders have stopped, it reads every array, acknowledged or not."""
        self.audit()
        stats, names = self._admin.stats(), {entry["name"] for entry in self._admin.arrays()}
        told = {name for name in self.acknowledged if not name.startswith(("latest", "feed"))}
        for name in (names | told) - {"latest", "feed"}:
            is_whole = name not in names or holds(fetch(self._admin, name), source(name))
            self._judge(name, is_whole, is_kept=name in names)
        once = sum(name.startswith(("small", "table", "field")) for name in names)
        rows = self._admin.entry("feed")["shape"][0]
        replacements = self._admin.transfers(1000, name="latest")
        repeated = len(replacements) - len({record["id"] for record in replacements})
        return {
            "acknowledged": len(self.acknowledged),
            "failed": dict(self.failures),
            "lost": sorted(self.lost),
            "partial_or_wrong": sorted(self.wrong),
            "stored_twice": stats["transfers"] - once - rows - len(replacements) + repeated,
        }

    def _keep_sending(self, kind: str, stopping: threading.Event) -> None:
        for number in itertools.count():
            try:
                self._send(kind, f"{kind}-{number}", number)
                self.acknowledged.append(f"{kind}-{number}")
            except sidecode.UnavailableError:
                self.failures[kind] += 1
                time.sleep(0.2)
            if stopping.wait(0.1):
                return

    def _send(self, kind: str, name: str, number: int) -> None:
        if kind == "upload":
            self._admin.put(name, source(name))
        elif kind == "latest":
            self._generation = number
            self._link.send(source(name), name=kind, replace=True, lossless=True)
        elif kind == "feed":
            with self._link.stream(kind, max_error=BOUND) as stream:
                for row in range(stream.stored, stream.stored + 5):
                    stream.send(_frames(row, row + 1)[0])
                    self._frames = row + 1
        elif kind == "field":
            self._link.send(source(name), "side", name=name, max_error=BOUND, codec="polar")
        else:
            self._link.send(source(name), name=name, lossless=True)


def _frames(start: int, stop: int) -> NDArray[np.float64]:
    return np.sin(np.arange(start, stop)[:, np.newaxis] * np.arange(1, 9)) * 10


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the server never recovered")
        time.sleep(0.05)
