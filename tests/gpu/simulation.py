"""What numba's CUDA simulator lacks for these kernels, and a record of what it has run."""

import atexit
import contextlib
import os
import pickle
import threading
from functools import partial
from pathlib import Path

import numpy as np

ACTIVE = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
RECORD = "SIDECODE_TEST_LAUNCHES"  # Names a file for one launch's arguments, for each kernel.

_BLOCK_THREADS = 2


def sized(simulated, real):
    return simulated if ACTIVE else real


def out_of_memory(*_):
    from numba.cuda.cudadrv.driver import CudaAPIError

    fault = CudaAPIError(2, "out of memory")
    fault.code = 2  # The simulator's has none.
    raise fault


def install():
    from numba import cuda
    from numba.cuda.cudadrv import driver
    from numba.cuda.simulator import kernel, kernelapi

    from sidecode_core.gpu import runtime

    # The steps shared with the CPU stay compiled, and so need plain arrays.
    kernel.FakeWithinKernelCUDAArray = _plain
    # Its swap of each module's `cuda` is undone by whichever thread leaves a function first.
    kernel.swapped_cuda_module = lambda *_: contextlib.nullcontext()
    cuda.__getattr__ = _inside_a_kernel
    # Its barrier polls, and costs milliseconds. Here a block is smaller than a warp.
    barrier = threading.Barrier(_BLOCK_THREADS, timeout=60)
    kernelapi.FakeCUDAModule.syncthreads = lambda _: barrier.wait()
    kernelapi.FakeCUDAModule.syncwarp = lambda _: barrier.wait()
    kernel.BlockManager.run = _run_block

    jit = cuda.jit
    cuda.jit = lambda function, max_registers=None, **options: jit(function, **options)
    cuda.per_thread_default_stream = cuda.stream
    driver.host_to_device = driver.device_to_host = _copy
    runtime.gpu_name = lambda: "simulator"
    runtime.kernel = lambda loose=False, **_: partial(
        runtime.Kernel, block_threads=_BLOCK_THREADS, loose=loose
    )

    seen, launch = {}, runtime.Kernel.launch

    def recording(self, threads, *arguments):
        seen[self.function.__module__, self.function.__name__] = [*map(_plain, arguments)]
        launch(self, threads, *arguments)

    if RECORD in os.environ:
        runtime.Kernel.launch = recording
        atexit.register(lambda: Path(os.environ[RECORD]).write_bytes(pickle.dumps(seen)))


def _inside_a_kernel(name):
    from numba.cuda.simulator import kernel

    return getattr(kernel._get_kernel_context(), name)


def _run_block(manager, block, *arguments):
    from numba.cuda.simulator.kernel import BlockThread

    threads = [
        BlockThread(partial(manager._f, *arguments), manager, block, (at, 0, 0), debug=False)
        for at in range(_BLOCK_THREADS)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
        if thread.exception:
            raise thread.exception[0].with_traceback(thread.exception[1])


def _copy(target, source, size, _):
    target, source = (_plain(each).reshape(-1).view(np.uint8) for each in (target, source))
    target[:size] = source[:size]


def _plain(argument):
    return getattr(argument, "_ary", argument)
