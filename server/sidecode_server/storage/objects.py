"""Where the values of large chunks lie: in objects that are written once, under random names."""

import functools
import os
import weakref
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import obstore.exceptions
from numpy.typing import NDArray
from obstore.store import S3Store

from sidecode_core.errors import InputError
from sidecode_server.storage.durability import sync_directory, sync_file
from sidecode_server.storage.faults import preparing

if TYPE_CHECKING:
    from obstore.store import ClientConfig

Bytes = NDArray[np.uint8]

WHOLE = slice(None)
_CACHED_OBJECTS = 16  # Of up to 32 MiB each. A box that is read often cuts across several.
_MAX_OBJECT_MIB = 32
# obstore's timeout includes the body, so a request gets this long for each MiB that it may carry.
TIMEOUT_SECONDS_PER_MIB = 30.0


class Objects(Protocol):
    def write(self, name: str, data: Bytes) -> None:
        """Returns once the object would survive a loss of power."""

    def read(self, name: str, part: slice = WHOLE) -> Bytes:
        """FileNotFoundError if there is none."""

    def delete(self, names: Sequence[str]) -> None:
        """Some may not exist."""

    def has(self, name: str) -> bool:
        """Raises if their home does not answer."""


class Folder:
    """obstore's own local store neither syncs nor maps its files."""

    def __init__(self, root: Path) -> None:
        self._root = root
        with preparing(root.parent):
            make_private(root.parent)
            make_private(root)
            sync_directory(root.parent)

    def write(self, name: str, data: Bytes) -> None:
        try:
            with (self._root / name).open("xb") as file:
                file.write(data.data)
                file.flush()
                sync_file(file.fileno())
        except OSError:
            self.delete([name])  # At once, for the disk may be full.
            raise
        sync_directory(self._root)

    def read(self, name: str, part: slice = WHOLE) -> Bytes:
        """Mapped, so that only the pages that are used take memory."""
        path = self._root / name
        return (
            np.memmap(path, np.uint8, "r")[part] if path.stat().st_size else np.empty(0, np.uint8)
        )

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self._root / name).unlink(missing_ok=True)

    def has(self, name: str) -> bool:
        return (self._root / name).exists()


class Bucket:
    """obstore takes the endpoint and the region from the AWS_ variables too."""

    def __init__(self, url: str) -> None:
        # Without keys, obstore would go and ask the cloud's metadata address for some.
        key, secret = os.getenv("AWS_ACCESS_KEY_ID"), os.getenv("AWS_SECRET_ACCESS_KEY")
        if not key or not secret:
            raise InputError("a bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        allows_http: Any = os.getenv("AWS_ALLOW_HTTP", "false")
        timeout = timedelta(seconds=TIMEOUT_SECONDS_PER_MIB)

        def open_store(client_options: "ClientConfig") -> S3Store:
            return S3Store.from_url(
                url,
                access_key_id=key,
                secret_access_key=secret,
                # Given any client options, obstore ignores those of the environment.
                client_options={"allow_http": allows_http, **client_options},
                retry_config={"max_retries": 3, "retry_timeout": 6 * timeout},
            )

        # An upload receives nothing until it ends, so it cannot have a `read_timeout`.
        self._get_upload_store = functools.cache(lambda mib: open_store({"timeout": mib * timeout}))
        try:
            self._store = open_store(
                {"timeout": _MAX_OBJECT_MIB * timeout, "read_timeout": timeout}
            )
        except (ValueError, obstore.exceptions.BaseError) as fault:
            raise InputError(f"cannot use the bucket: {str(fault).splitlines()[0]}") from None
        self._cached = functools.lru_cache(_CACHED_OBJECTS)(self._fetch)
        self._in_memory = weakref.WeakValueDictionary[str, Bytes]()

    def write(self, name: str, data: Bytes) -> None:
        size_mib = 1 << (data.nbytes >> 20).bit_length()  # Rounded up, so that few clients exist.
        # The parts of an upload that was cut would lie in the bucket unseen.
        self._get_upload_store(size_mib).put(name, data.data, use_multipart=False)

    def read(self, name: str, part: slice = WHOLE) -> Bytes:
        if part == WHOLE or name in self._in_memory:
            return self._cached(name)[part]
        # A download crosses many chunks at each step, and would fetch them all anew each time.
        data = self._store.get_range(name, start=part.start, end=part.stop)
        return np.frombuffer(data.to_bytes(), np.uint8)

    def delete(self, names: Sequence[str]) -> None:
        self._store.delete(names)

    def has(self, name: str) -> bool:
        try:
            self._store.head(name)
        except FileNotFoundError:
            return False
        return True

    def _fetch(self, name: str) -> Bytes:
        data = np.frombuffer(self._store.get(name).bytes().to_bytes(), np.uint8)
        self._in_memory[name] = data
        return data


def make_private(folder: Path) -> None:
    """Or the machine's other users would need no token. One that exists is left as it is."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
