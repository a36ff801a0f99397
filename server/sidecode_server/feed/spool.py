"""A frame that comes as an ordinary transfer: its chunks are gathered, then appended as one."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.dataset import Dataset
from sidecode_core.errors import SidecodeError
from sidecode_core.header import Header
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Outcome
from sidecode_server.feed.surroundings import Surroundings
from sidecode_server.holdings import Holdings

_MOST_BYTES_IN_MEMORY = 1 << 26


class Spool:
    """The transfer's `Holdings`, and its `Destination`, which a `Receiver` asks for first."""

    def __init__(
        self,
        surround: Callable[[Manifest], Surroundings],
        holdings: Holdings,
        append: Callable[[Dataset, Manifest, Summary, Sequence[Round]], None],
    ) -> None:
        self.model, self.tail = holdings.model, holdings.tail
        self.staged: dict[int, Outcome] = {}
        self._surround, self._append = surround, append

    def destination(self, manifest: Manifest) -> Self:
        on_disk = manifest.raw_bytes > _MOST_BYTES_IN_MEMORY
        self._manifest = manifest
        self._arrays = [_room(header, on_disk) for header in manifest.headers]
        return self

    def dataset(self, name: str) -> Dataset:
        return self._surround(self._manifest).dataset(name)

    def stage(self, number: int, values: NDArray[Any], outcome: Outcome) -> None:
        variable, index = self._manifest.chunks[number]
        self._arrays[variable][self._manifest.headers[variable].boxes[index]] = values

    def publish(self, summary: Summary, rounds: Sequence[Round]) -> None:
        rows = Dataset(self._arrays, self._manifest.unpacked_labels)
        self._append(rows, self._manifest, summary, rounds)


def _room(header: Header, on_disk: bool) -> NDArray[Any]:
    if not (on_disk and header.size):
        return np.empty(header.shape, header.dtype)
    with tempfile.TemporaryFile() as file:  # The mapping outlives it.
        # On a full disk, a write through the mapping would kill the process.
        if sys.platform == "linux":
            try:
                os.posix_fallocate(file.fileno(), 0, header.size * header.dtype.itemsize)
            except OSError as fault:
                raise SidecodeError(f"the server cannot hold the frame: {fault.strerror}") from None
        return np.memmap(file, header.dtype, "r+", shape=header.shape)
