"""What the libraries raise, as sidecode's errors: without paths, addresses or SQL."""

import contextlib
import errno
import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import filelock
import obstore.exceptions
import sqlalchemy as sa

from sidecode_core.errors import InputError, SidecodeError, UnavailableError

_POSTGRESQL_DISK_FULL = "53100"

_log = logging.getLogger(__name__)


class DiskFullError(SidecodeError):
    def __init__(self) -> None:
        super().__init__("the server's disk is full")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """A fault that may pass is an `UnavailableError`, which makes a sender try again."""
    try:
        yield
    except SidecodeError:
        raise
    except (OSError, sa.exc.DBAPIError, sa.exc.TimeoutError, obstore.exceptions.BaseError) as fault:
        _log.error("Storage failed: %s", getattr(fault, "orig", fault))
        raise _explain(fault) from fault


@contextlib.contextmanager
def preparing(folder: Path) -> Iterator[None]:
    """At the start, it is the operator who is told."""
    try:
        yield
    except SidecodeError:
        raise
    except OSError as fault:
        raise InputError(f"cannot keep data in {folder}: {fault.strerror}") from None


def _explain(fault: Exception) -> SidecodeError:
    cause = getattr(fault, "orig", fault)
    if (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL
    ):
        return DiskFullError()
    if isinstance(fault, filelock.Timeout):
        return UnavailableError("the server cannot use its catalogue: another process locks it")
    if isinstance(fault, OSError):
        reason = fault.strerror or type(fault).__name__
        return SidecodeError(f"the server's storage failed: {reason}")
    if isinstance(fault, obstore.exceptions.BaseError):
        return UnavailableError("the server cannot use its object store")
    if isinstance(fault, sa.exc.DataError):
        return InputError("the request has text or a number that the catalogue cannot hold")
    if isinstance(cause, sqlite3.Error):
        return UnavailableError(f"the server cannot use its catalogue: {cause}")
    return UnavailableError("the server cannot use its database")
