"""Flushing files and directories to the storage medium, on each operating system."""

import errno
import os
import sys
from pathlib import Path


def sync_file(descriptor: int) -> None:
    """Return once the data written to `descriptor` would survive a power loss."""
    if sys.platform == "darwin":  # There, fsync stops at the drive's volatile cache.
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno != errno.ENOTSUP:  # Only some file systems implement it.
                raise
    os.fsync(descriptor)


def sync_directory(directory: Path) -> None:
    """Return once the entries of `directory` would survive a power loss."""
    if sys.platform == "win32":  # It cannot open a directory. NTFS journals a new file's entry.
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)
