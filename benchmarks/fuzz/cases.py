"""One case, run under watch. A target's name and a seed make the same case again."""

import contextlib
import faulthandler
import resource
import sys
import time
import traceback
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from sidecode_core.errors import SidecodeError

MOST_CPU_SECONDS = 20  # The race's own limit on work is a good part of this.
MOST_BYTES, BYTES_A_VALUE = 64 << 20, 400  # The second, for the values that a server has admitted.
_HANG_SECONDS = 600  # Then the process ends, with its stack. First calls compile.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass
class Case:
    seed: int
    input: bytes = field(default=b"", repr=False)  # The damaged part.
    load: int = 0  # The most values that a server has been told of.
    refusal: str | None = None
    finding: str | None = None

    def given(self, data: bytes) -> bytes:
        self.input = data
        return data


Target = Callable[[Random, Case], None]


def run(target: Target, seeds: range) -> Iterator[Case]:
    """A cost counts only if it comes twice, since the first time may import or compile."""
    with contextlib.suppress(Exception):  # Most of that is done here, where no tracing slows it.
        target(Random(seeds.start), Case(seeds.start))
    for seed in seeds:
        case, is_costly = _watch(target, seed)
        yield _watch(target, seed)[0] if is_costly else case


def _watch(target: Target, seed: int) -> tuple[Case, bool]:
    case, began, resident = Case(seed), time.process_time(), _peak_resident_bytes()
    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=sys.__stderr__ or 2)
    tracemalloc.start()
    try:
        target(Random(seed), case)
    except SidecodeError as error:
        case.refusal = str(error)
        if not case.refusal.isprintable():
            case.finding = f"the refusal is not one printable line: {case.refusal[:200]!a}"
    except Exception:
        case.finding = traceback.format_exc(limit=-4)
    finally:
        # tracemalloc sees numpy and numba. Only the kernel's count sees other native code.
        allocated = max(tracemalloc.get_traced_memory()[1], _peak_resident_bytes() - resident)
        tracemalloc.stop()
        faulthandler.cancel_dump_traceback_later()
    seconds = time.process_time() - began
    is_costly = seconds > MOST_CPU_SECONDS or allocated > MOST_BYTES + BYTES_A_VALUE * case.load
    if is_costly:
        case.finding = f"{seconds:.1f} s and {allocated:,} bytes, for {case.load:,} values"
    return case, is_costly


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
