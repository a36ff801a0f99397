"""Datasets in files. The suffix names the format."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from sidecode import formats
from sidecode.formats.choice import Choice
from sidecode.formats.lazy import blaming, widen_bfloat16
from sidecode.formats.snapshot import Snapshot, guard_dataset
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError

_SIGNS_OF_ZARR = ("zarr.json", ".zgroup", ".zarray")


def load(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    growing: bool = False,
    csv: Sequence[str] | None = None,
) -> Dataset:
    """Measurements stay in the file until they are needed, where the format allows that.

    Reading them raises InputError if the file has been modified since this call.

    `columns` names those to take. `growing` is for a batch of a feed, whose columns must be chosen
    and typed as the other batches' are, whatever their values. `csv` is as the flag.
    """
    path, choice = Path(path), Choice.of(columns, growing, csv)
    with blaming(f"cannot read {path}"):
        path.stat()
        name = formats.name_of(path)
        if path.is_dir() and (name == "parquet" or (name is None and _contains_parquet(path))):
            name = "parquet"
        else:
            _refuse_special(path)
            name = _format(path)
        read_dataset: Callable[[Path, Choice], Dataset] = formats.module(name).read
        if name == "zarr":  # Its reader checks each chunk file: a store may have millions.
            return read_dataset(path, choice)
        snapshot = Snapshot(path)
        with snapshot.guard_read():
            return guard_dataset(read_dataset(path, choice), [snapshot])


def save(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """All of it, or nothing."""
    path = Path(path)
    with _partial(path) as partial:
        name = _format(path)
        has_bfloat16 = name == "native" and path.suffix.lower() != ".npy"
        formats.module(name).write(dataset if has_bfloat16 else widen_bfloat16(dataset), partial)


def check_writable(path: Path) -> None:
    """What can be known before the work is done: the format, its library and the folder."""
    check_place(path)
    with blaming(f"cannot write {path}"):
        formats.module(_format(path))


def check_place(path: Path) -> None:
    """That a file of any format can go there."""
    with blaming(f"cannot write {path}"):
        _refuse_special(path)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def check_no_input(output: Path, inputs: Sequence[Path]) -> None:
    if output.exists() and any(map(output.samefile, inputs)):
        raise InputError(f"{output} is an input: write to another file")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well, and otherwise vanishes."""
    with _partial(path) as partial, partial.open("xb") as file:
        yield file


@contextlib.contextmanager
def _partial(path: Path) -> Iterator[Path]:
    with blaming(f"cannot write {path}"):
        _refuse_special(path)
        target = path.resolve()
        with tempfile.TemporaryDirectory(".partial", ".sidecode-", target.parent) as folder:
            partial = Path(folder, f"new{path.suffix}")
            yield partial
            if target.exists():
                shutil.copymode(target, partial)
            if target.is_dir():  # A folder cannot be renamed over another.
                target.rename(Path(folder, "old"))
            partial.replace(target)


def _format(path: Path) -> str:
    name = formats.name_of(path) if path.suffix else "native"
    if name is None:
        raise InputError(f"{path.suffix} is no known format: use {formats.SUFFIXES}")
    return name


def _contains_parquet(directory: Path) -> bool:
    return any(formats.name_of(path) == "parquet" for path in directory.rglob("*"))


def _refuse_special(path: Path) -> None:
    is_zarr = path.suffix.lower() == ".zarr" and any((path / n).exists() for n in _SIGNS_OF_ZARR)
    if path.suffix.lower() == ".zarr" and path.is_file():
        raise InputError("it is a file, and Zarr is a folder")
    if path.exists() and not path.is_file() and not is_zarr:
        raise InputError("it is a folder" if path.is_dir() else "it is not a regular file")
