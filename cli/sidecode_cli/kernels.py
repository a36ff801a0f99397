"""Compiling the kernels, which numba does on first use and then keeps on disk."""

import contextlib
import sys
from collections.abc import Iterator

from numba.core import event

import sidecode
from sidecode.warmup import list_sample_transfers


def warming() -> Iterator[None]:
    """Load or compile the kernels of both ends by small transfers, yielding after each."""
    for source, side, options in list_sample_transfers():
        options["codec"] = "race" if "noise" in options else "polar"
        sidecode.trial(source, [side], **options)
        yield
    with sidecode.trial_stream(max_error=0.01, device="cpu") as stream:
        stream.send(source[0])
    yield


@contextlib.contextmanager
def compilation_notice() -> Iterator[None]:
    """Says so, once, if a kernel has to be compiled."""
    with event.install_listener("numba:compile", _Notice()):
        yield


class _Notice(event.Listener):  # type: ignore[misc]  # numba has no types.
    _given = False

    def on_start(self, _: object) -> None:
        if not self._given:
            self._given = True
            print("Compiling kernels. Only the first run does this.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        pass
