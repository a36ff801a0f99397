"""Where the heavy work runs. CUDA is not loaded until it is first wanted."""

import enum
import functools
import importlib.util
import logging

from sidecode_core.errors import InputError

# In seconds of one core: work that is worth the copies and a launch, and what starting CUDA costs.
_WORTH_A_LAUNCH, _WORTH_A_START = 0.005, 3.0

_log = logging.getLogger(__name__)
_offered_seconds = 0.0


class Device(enum.StrEnum):
    AUTO = "auto"  # A GPU that passes the self-test, for large races.
    CPU = "cpu"
    CUDA = "cuda"  # The GPU, for all that has a CUDA kernel.

    @classmethod
    def named(cls, name: str) -> "Device":
        if name not in list(cls):
            raise InputError(f"device must be auto, cpu or cuda, not {name!r}")
        if name == cls.CUDA and (reason := obstacle()):
            raise InputError(f"device cuda cannot be used: {reason}")
        return cls(name)

    def offloads(self, core_seconds: float) -> bool:
        """Whether the GPU gets work that would take one core about this long."""
        global _offered_seconds
        if self is not Device.AUTO or core_seconds < _WORTH_A_LAUNCH:
            return self is Device.CUDA and core_seconds > 0  # A launch needs something to do.
        # A short-lived sender would lose by starting CUDA, so that waits until it would have paid.
        _offered_seconds += core_seconds
        started = obstacle.cache_info().currsize
        return bool(started or _offered_seconds > _WORTH_A_START) and not obstacle()

    def describe(self) -> str:
        """`cpu`, or `cuda: ` and the GPU's name."""
        if self is Device.CPU or obstacle():
            return "cpu"
        from sidecode_core.gpu import runtime

        return f"cuda: {runtime.gpu_name()}"


@functools.cache
def obstacle() -> str | None:
    """Why no GPU can be used, if none can."""
    if not importlib.util.find_spec("numba_cuda"):
        return "install sidecode with its [cuda] extra"
    try:
        from sidecode_core.gpu import runtime, self_test

        if not runtime.has_gpu():
            return "no NVIDIA GPU and driver were found"
        if self_test.passes():
            return None
        reason = "its results differ from the CPU's"
    except Exception as fault:  # The driver, the compiler and the linker each have their own.
        reason = f"{type(fault).__name__}: {str(fault).strip().partition(chr(10))[0]}"
    _log.warning("The GPU failed its self-test, and is not used: %s", reason)
    return f"the GPU failed its self-test: {reason}"
