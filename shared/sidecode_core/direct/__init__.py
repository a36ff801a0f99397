"""The ordinary coder: integers to bytes and back, with no side data."""

from sidecode_core.direct.lists import pack_integers, unpack_integers

__all__ = ["pack_integers", "unpack_integers"]
