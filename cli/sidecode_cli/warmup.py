"""The warmup command."""

import contextlib
import time
from typing import Annotated

from typer import Option

from sidecode_cli.flags import Json
from sidecode_cli.output import print_json
from sidecode_core.errors import SidecodeError
from sidecode_core.extras import MissingDependencyError


def warmup(
    sender_only: Annotated[bool, Option("--sender", help="Omit the server's kernels.")] = False,
    as_json: Json = False,
) -> None:
    """Compile the kernels now, so that the first transfer does not wait for them."""
    from sidecode.warmup import compile_sender_kernels
    from sidecode_cli import kernels
    from sidecode_core.kernel_cache import KernelCache

    start_time, ends = time.perf_counter(), ["sender"]
    compile_sender_kernels()
    if not sender_only:
        with contextlib.suppress(MissingDependencyError):  # The base install has no server.
            list(kernels.warming())
            ends.append("server")
    if KernelCache.write_error:
        raise SidecodeError(
            f"cannot save the compiled kernels ({KernelCache.write_error}):"
            " set NUMBA_CACHE_DIR to a writable directory"
        )
    seconds = time.perf_counter() - start_time
    if as_json:
        print_json({"ends": ends, "seconds": seconds})
    else:
        print(f"The kernels of the {' and the '.join(ends)} are ready, after {seconds:.1f} s.")
