"""Detection of a source file or directory that is modified while it is being read."""

import contextlib
import functools
import os
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode.formats.lazy import Lazy
from sidecode_core.chunks import Box
from sidecode_core.dataset import Array, Dataset
from sidecode_core.errors import InputError

# Two writes within one tick of the kernel's clock can get the same timestamp.
_TIMESTAMP_RESOLUTION_SECONDS = 0.01


class _FileVersion(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


class Snapshot:
    """The version of the file at `path`, or of each file under it, when this object was created."""

    def __init__(self, path: Path, keep_open: bool = True) -> None:
        """With `keep_open`, a file may be replaced by a rename: its reader has it open."""
        self._path, self._resolved_path = path, path.resolve()
        self._descriptor: int | None = None
        if path.is_dir():
            file_paths = [
                directory / name
                for directory, _, names in self._resolved_path.walk(follow_symlinks=True)
                for name in names
            ]
        else:
            file_paths = [self._resolved_path]
            if keep_open:
                self._descriptor = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._descriptor)
        self._versions = {file_path: _get_version(file_path) for file_path in file_paths}
        last_change_ns = max((v.ctime_ns for v in self._versions.values() if v), default=0)
        age_seconds = abs(time.time_ns() - last_change_ns) / 1e9
        time.sleep(max(0.0, _TIMESTAMP_RESOLUTION_SECONDS - age_seconds))

    def check_file(self, file_path: Path) -> None:
        """Raise InputError if `file_path`, under the resolved path, was written or deleted."""
        if _get_version(file_path) != self._versions.get(file_path):
            raise InputError(
                f"{self._path} changed while it was being read:"
                " try again after its writer has finished"
            )

    def check_files(self) -> None:
        """Raise InputError if any file of the snapshot was written, replaced or deleted."""
        for file_path in self._versions:
            self.check_file(file_path)

    @contextlib.contextmanager
    def guard_read(self) -> Iterator[None]:
        """Check the files after the block. A change takes precedence over the error it caused."""
        try:
            yield
        except Exception:
            self.check_files()
            raise
        self.check_files()

    def check_open_source(self) -> None:
        """A reader keeps its version of an open file that was unlinked or replaced by a rename."""
        if self._descriptor is not None:
            status, version = os.fstat(self._descriptor), self._versions[self._resolved_path]
            is_intact = version and version[:3] == _to_version(status)[:3]
            if status.st_nlink == 0 and is_intact:
                return
        self.check_files()


def guard_dataset(dataset: Dataset, snapshots: Sequence[Snapshot]) -> Dataset:
    """Return `dataset` with lazy arrays that raise InputError once a source has changed."""

    def check_sources() -> None:
        for snapshot in snapshots:
            snapshot.check_open_source()

    def read_box(array: Array, box: Box) -> NDArray[Any]:
        check_sources()  # A C library may crash on a file that no longer matches its header.
        try:
            return array[box]
        finally:
            check_sources()

    arrays = [
        Lazy(array.shape, array.dtype, functools.partial(read_box, array))
        if snapshots and not isinstance(array, np.ndarray)
        else array
        for array in dataset.arrays
    ]
    return Dataset(arrays, dataset.labels)


def _get_version(file_path: Path) -> _FileVersion | None:
    try:
        return _to_version(file_path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return None


def _to_version(status: os.stat_result) -> _FileVersion:
    return _FileVersion(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
