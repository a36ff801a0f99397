"""Launches and memory. Each host thread has a stream of its own, so transfers share no queue."""

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numba import config, cuda
from numba.cuda.cudadrv import driver
from numpy.typing import DTypeLike, NDArray

from sidecode_core.errors import UnavailableError
from sidecode_core.kernel_cache import KernelCache, record_source

DeviceArray = Any  # numba has no types.

_BLOCK_REGISTERS = 1 << 16
_OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY

_this_thread = threading.local()

warnings.filterwarnings("ignore", "(?s).*Grid size .* under-utilization")  # The work decides it.


def has_gpu() -> bool:
    return bool(cuda.is_available())


def gpu_name() -> str:
    name = cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else str(name)


class CudaKernelCache(KernelCache):
    def serialize_kernel(self, kernel: Any) -> Any:
        return kernel._reduce_states()

    def rebuild_kernel(self, state: Any) -> Any:
        return cuda.dispatcher._Kernel._rebuild(**state)


class Kernel:
    """Compiled on first use, and cached on disk."""

    def __init__(self, function: Callable[..., None], block_threads: int, loose: bool) -> None:
        self.function, self.block_threads, self.loose = function, block_threads, loose
        registers = min(_BLOCK_REGISTERS // block_threads, 255)
        self._compiled = cuda.jit(function, fastmath=loose, max_registers=registers)
        if not config.ENABLE_CUDASIM:  # The simulator compiles nothing.
            self._compiled._cache = CudaKernelCache(self._compiled)

    def launch(self, threads: int, *arguments: Any) -> None:
        """On at least so many threads, in whole blocks. It does not wait for them.

        Each block gets a float64 of dynamic shared memory for each thread.
        """
        if blocks := -(-threads // self.block_threads):
            self._compiled[blocks, self.block_threads, _stream(), 8 * self.block_threads](
                *arguments
            )


def kernel(*, block_threads: int = 128, loose: bool = False) -> Callable[[Any], Kernel]:
    """A decorator. `loose` allows rough division, exp and log, as for `jit.loose_kernel`."""
    return lambda function: Kernel(function, block_threads, loose)


def device_function[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel that needs CUDA itself. Steps that do not are `jit.scalar`."""
    record_source(function)
    return cast(Function, cuda.jit(function, device=True))


def upload(array: NDArray[Any]) -> DeviceArray:
    return cuda.to_device(np.ascontiguousarray(array), _stream())


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    return cuda.device_array(shape, dtype, stream=_stream())


def write(target: DeviceArray, array: NDArray[Any]) -> None:
    """Over the start of `target`. It allocates nothing, so does not hold up other threads."""
    array = np.ascontiguousarray(array, target.dtype)
    assert array.size <= target.size
    driver.host_to_device(target, array, array.nbytes, _stream())


def download(array: DeviceArray, rows: int | None = None) -> NDArray[Any]:
    """The first `rows`, or all, once everything that this thread has launched is done."""
    copy = np.empty((len(array) if rows is None else rows, *array.shape[1:]), array.dtype)
    assert copy.size <= array.size
    stream = _stream()
    stream.synchronize()  # First, since a copy that waits can keep other threads from theirs.
    driver.device_to_host(copy, array, copy.nbytes, stream)
    stream.synchronize()
    return copy


def if_it_fits[Result](work: Callable[[], Result]) -> Result | None:
    """None if the GPU runs out of memory."""
    try:
        return work()
    except driver.CudaAPIError as fault:
        if fault.code != _OUT_OF_MEMORY:
            raise
        return None


def in_batches[Item: np.generic](
    count: int, most: int, work: Callable[[slice], NDArray[Item]]
) -> NDArray[Item]:
    """`work` on slices of `count` rows, joined. The slices are halved while memory is short."""
    done: list[NDArray[Item]] = []
    start = 0
    while start < count:
        stop = min(start + most, count)
        if (result := if_it_fits(partial(work, slice(start, stop)))) is not None:
            done.append(result)
            start = stop
        elif not (most := (stop - start) // 2):
            raise UnavailableError("the GPU is out of memory")
    return np.concatenate(done)


def _stream() -> Any:
    """Kept, because fetching it, which also binds the thread to the GPU, costs more than a copy."""
    if not hasattr(_this_thread, "stream"):
        _this_thread.stream = cuda.per_thread_default_stream()
    return _this_thread.stream
