"""Resume keys on disk: an interrupted `send` that is run again resumes and stores nothing twice."""

import contextlib
import hashlib
import os
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Self

import typer

from sidecode_core.errors import InputError, SidecodeError, UnavailableError

if TYPE_CHECKING:
    from sidecode.feed.rows import At
    from sidecode.feed.stream import Stream
    from sidecode.report import Report
    from sidecode_core.dataset import Dataset


class ResumeKey:
    """One command's key. Print the result inside the `with` block: the key is deleted on exit.

    The key is kept for as long as the server may hold data that the user has not been told of.
    Without a writable configuration directory, a plain send works but cannot resume. An append
    then keeps its key beside the file, and is refused if it cannot.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._may_be_stored = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        is_refused = isinstance(error, SidecodeError) and not isinstance(error, UnavailableError)
        if self._path and (error is None or (is_refused and not self._may_be_stored)):
            sys.stdout.flush()
            with contextlib.suppress(OSError):
                self._path.unlink()

    def get_transfer_id(self, *identity: object) -> str:
        """Return the `transfer_id` of an interrupted run with this `identity`, or a new one."""
        self._path = path = _get_key_path(identity)
        if not (transfer_id := _read_key(path)):
            transfer_id = secrets.token_hex(8)
            with contextlib.suppress(OSError):
                _write_key(path, transfer_id)
        return transfer_id

    def append_file(
        self,
        stream: "Stream",
        dataset: "Dataset",
        at: "At",
        batch: bool,
        directory: Path,
        *identity: object,
    ) -> "Report":
        """Append `dataset`, unless an interrupted run with this `identity` and `at` stored it.

        `directory` is that of the file.
        """
        key_path = _get_key_path(identity if at is None else (*identity, at))
        paths = [key_path, directory / f".sidecode-{key_path.name}"]
        self._path = next(filter(_read_key, paths), None)
        resume_token = _read_key(self._path) if self._path else None

        def save_resume_token(token: str) -> None:
            for path in [self._path] if self._path else paths:
                with contextlib.suppress(OSError):
                    _write_key(path, token)
                    self._path = path
                    return
            raise InputError(
                f"cannot write a resume key in {key_path.parent} or {directory}: without one,"
                " a repeated --append could store the file twice"
            )

        try:
            return stream.append(dataset, at, batch, resume_token, save_resume_token)
        finally:
            self._may_be_stored = bool(resume_token) or stream.has_unacknowledged_frame


def _get_key_path(identity: tuple[object, ...]) -> Path:
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    return Path(typer.get_app_dir("sidecode"), "unfinished", name)


def _read_key(path: Path) -> str | None:
    try:
        return path.read_text() or None
    except OSError:
        return None


def _write_key(path: Path, key: str) -> None:
    """Replace the file atomically, so that a killed process never leaves part of a key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (temporary_path := path.with_suffix(".tmp")).open("w") as file:
        file.write(key)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
