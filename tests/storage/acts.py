"""What the service does to a store, without the service."""

import io
import time
from unittest import mock

import numpy as np

from sidecode_core import limits
from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset, Labels, Variable, container
from sidecode_core.device import Device
from sidecode_core.header import dtype_code
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, summarise
from sidecode_core.v1 import transfer_pb2 as pb

ROUNDS = [Round(0, 100, 10, 0.5), Round(0, 20, 4, 0.25)]
OUTCOME = pb.Outcome(present=1, error=0.5, rounds=2, uplink_bytes=120, blocks=4, mismatches=1)


def dataset_of(values):
    return values if isinstance(values, Dataset) else Dataset([np.asarray(values)])


def table(first, count):
    """Those rows of an endless log: two measurements, a timestamp and a text."""
    rows = np.arange(first, first + count)
    columns = [
        Variable(
            "time", ("row",), np.datetime64("2024-01-01", "us") + rows * 10**6, coordinate=True
        ),
        Variable("level", ("row",), attrs={"units": "m"}),
        Variable("count", ("row",)),
        Variable("note", ("row",), np.array([f"note {row}" for row in rows], object)),
    ]
    return Dataset([rows / 8, rows.astype(np.int16)], Labels(columns, table=True))


def serialized(values):
    return b"".join(container.pieces(dataset_of(values)))


def put(store, values, name="x", replace=False):
    return store.put(name, io.BytesIO(serialized(values)), replace)


def values_of(dataset):
    return dataset.arrays[0][whole(dataset.arrays[0].shape)]


def manifest_of(values, name, max_error=0.5, **fields):
    dataset = dataset_of(values)
    first, *others = (
        {"dtype": dtype_code(array.dtype), "shape": array.shape, "max_error": max_error}
        for array in dataset.arrays
    )
    opening = pb.Open(version=limits.PROTOCOL_VERSION, name=name, others=others, **first, **fields)
    return Manifest(opening, dataset.labels.pack() if dataset.labels else b"")


def summary_of(manifest):
    return summarise(manifest, [OUTCOME] * len(manifest.chunks))


class Attempt:
    """One attempt at a transfer. Those with the same arguments are at the same transfer."""

    def __init__(self, store, pins, values, name="x", sender="", **fields):
        self._arrays = dataset_of(values).arrays
        self._manifest = manifest_of(values, name, **fields)
        self._destination = store.holdings(pins, sender, Device.CPU).destination(self._manifest)
        self.staged = set(self._destination.staged)

    def stage(self, *numbers):
        for number in numbers:
            variable, index = self._manifest.chunks[number]
            values = self._arrays[variable][self._manifest.headers[variable].boxes[index]]
            self._destination.stage(number, np.asarray(values), OUTCOME)
            self.staged.add(number)

    def finish(self):
        self.stage(*sorted(set(range(len(self._manifest.chunks))) - self.staged))
        self._destination.publish(summary_of(self._manifest), ROUNDS)


def tail_of(store, pins, name="x", sender=""):
    return store.holdings(pins, sender, Device.CPU).tail(name)


def append(tail, frames, after, key=None, name="x"):
    manifest = manifest_of(frames, name)
    tail.append(
        dataset_of(frames), after, manifest, summary_of(manifest), ROUNDS, key or str(after)
    )


def at(moment):
    """Sets the clock."""
    return mock.patch.object(time, "time", return_value=moment)


def sweep(store, seconds_on):
    with at(time.time() + seconds_on):
        while store.shelf.sweep():
            pass
