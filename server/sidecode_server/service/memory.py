"""Keeps the server's footprint near what it really holds."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def return_large_blocks() -> None:
    """glibc keeps freed blocks of up to 32 MiB for each thread, adding a quarter to the peak."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 3 << 19)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 << 20)  # Or small arrays would fault in at every use.
