"""The disk cache of compiled kernels, which replaces numba's own.

numba's cache has three properties that do not suit this package:

- It validates an entry against the kernel's own source file only, so a kernel keeps running an
  old callee or constant from another file. Here an entry holds a digest of all its dependencies.
- It ignores a directory that it cannot write. Here every directory is read, and an entry is
  written to the first that accepts it.
- Concurrent writers share an index file, and can corrupt it. Here each entry is one file, which
  is replaced atomically.

numba has no public interface for this, so pyproject.toml limits it to the tested minor version.
"""

import abc
import contextlib
import functools
import inspect
import pickle
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize, sigutils

_TOOLCHAIN = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
# Their source is identified by `_TOOLCHAIN`, and is not read.
_LIBRARIES = frozenset({"llvmlite", "numba", "numpy", *sys.stdlib_module_names})


class KernelCache(abc.ABC):
    """The entries of one dispatcher, with the methods that numba calls on its `_cache`.

    An entry's file name identifies the function, signature and processor. The file holds the
    dependency digest, a checksum of the payload, and the payload, so a recompiled kernel
    overwrites its stale entry, and a file truncated by a power loss is a cache miss.
    """

    write_error: ClassVar[OSError | None] = None  # Set if any kernel could not be saved.

    def __init__(self, dispatcher: Any) -> None:
        self._function: FunctionType = dispatcher.py_func
        self._options: dict[str, Any] = dispatcher.targetoptions
        self._context = dispatcher.targetctx
        self._dispatcher_class = type(dispatcher)  # Its source decides how the code is generated.
        self._source_path = inspect.getfile(self._function)
        record_source(self._function)
        record_source(self._dispatcher_class)

    @abc.abstractmethod
    def serialize_kernel(self, kernel: Any) -> Any | None:
        """Return the picklable state of `kernel`, or None if it cannot be cached."""

    @abc.abstractmethod
    def rebuild_kernel(self, state: Any) -> Any:
        """Invert `serialize_kernel`."""

    @property
    def cache_path(self) -> str:
        return str(self._directories[0])

    def load_overload(self, signature: Any, _context: Any) -> Any | None:
        """Return the compiled kernel for `signature`, or None on a cache miss."""
        self._context.refresh()
        file_name, digest = self._identify_entry(signature)
        for directory in self._directories:
            with contextlib.suppress(OSError):
                entry = (directory / file_name).read_bytes()
                payload = entry[2 * len(digest) :]
                if entry.startswith(digest + xxhash.xxh3_128_digest(payload)):
                    return self.rebuild_kernel(pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, kernel: Any) -> None:
        """Write `kernel` to the first writable directory. With none, nothing is written."""
        if (state := self.serialize_kernel(kernel)) is None:
            return
        file_name, digest = self._identify_entry(signature)
        payload = serialize.dumps(state)
        entry = digest + xxhash.xxh3_128_digest(payload) + payload
        for directory in self._directories:
            try:
                _write_atomically(directory / file_name, entry)
                return
            except OSError as error:
                last_error = error
        KernelCache.write_error = last_error

    @functools.cached_property
    def _directories(self) -> list[Path]:
        """NUMBA_CACHE_DIR if it is set, else `__pycache__`; then the user's cache directory."""
        has_setting = bool(numba.config.CACHE_DIR)
        first = caching.UserProvidedCacheLocator if has_setting else caching.InTreeCacheLocator
        return [
            Path(locator(self._function, self._source_path).get_cache_path())
            for locator in (first, caching.UserWideCacheLocator)
        ]

    def _identify_entry(self, signature: Any) -> tuple[str, bytes]:
        """Return the entry's file name, and the digest of all that its code was compiled from."""
        argument_types, _ = sigutils.normalize_signature(signature)
        target = (self._context.codegen().magic_tuple(), sys.implementation.cache_tag)
        key = xxhash.xxh3_64_hexdigest(repr((list(map(str, argument_types)), target)).encode())
        digest = xxhash.xxh3_128(repr(_TOOLCHAIN).encode())
        roots = (self._function, self._options, self._dispatcher_class, argument_types)
        for description in _describe_dependencies(roots, (), set()):
            digest.update(description)
        stem = f"{Path(self._source_path).stem}.{self._function.__name__}"
        return f"{stem}-{key}.kernel", digest.digest()


class CpuKernelCache(KernelCache):
    def serialize_kernel(self, kernel: Any) -> Any | None:
        # Dynamic globals are addresses in this process.
        return None if kernel.library.has_dynamic_globals else kernel._reduce()

    def rebuild_kernel(self, state: Any) -> Any:
        return compiler.CompileResult._rebuild(self._context, *state)


def record_source(definition: Any) -> None:
    """Hash the file of a function or class at import, before an upgrade can replace it."""
    _hash_file(inspect.getfile(definition))


def _describe_dependencies(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[bytes]:
    """Yield bytes that change whenever `value`, or anything that it refers to, changes.

    A function or class is described by its source file, and a constant by its value.
    `names` are the identifiers in the code that refers to `value`: only those attributes of a
    module are followed. `seen` holds the functions that have been described.
    """
    children: Any = ()
    if isinstance(value, numba.types.Type):  # A named tuple's type omits its field names.
        children = getattr(value, "fields", ()), getattr(value, "types", ())
        yield str(value).encode()
    elif isinstance(value, ModuleType):
        if not _is_library(value.__name__) and (value, names) not in seen:
            seen.add((value, names))
            children = [vars(value)[name] for name in names if name in vars(value)]
    elif isinstance(value, tuple | list):
        children = value
    elif isinstance(value, dict):
        children = sorted(value.items())
    elif isinstance(value, set | frozenset):
        children = sorted(value)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif not callable(value):
        yield repr(value).encode()
    elif (function := inspect.unwrap(value)) not in seen:  # Dispatchers and intrinsics wrap one.
        seen.add(function)
        yield getattr(function, "__name__", "").encode()
        if isinstance(function, FunctionType | type) and not _is_library(function.__module__):
            yield _hash_file(inspect.getfile(function))
            if isinstance(function, FunctionType):
                names = tuple(_list_names(function.__code__))
                children = (
                    [function.__globals__[name] for name in names if name in function.__globals__],
                    [cell.cell_contents for cell in function.__closure__ or ()],
                    function.__defaults__,
                    getattr(value, "targetoptions", None),
                )
    for child in children:
        yield from _describe_dependencies(child, names, seen)


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


@functools.cache
def _hash_file(path: str) -> bytes:
    return xxhash.xxh3_128_digest(Path(path).read_bytes())


def _write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{secrets.token_hex(8)}")
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
