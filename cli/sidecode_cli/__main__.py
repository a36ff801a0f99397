"""The `sidecode` process, which `python -m sidecode_cli` starts too."""

import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

_START_SECONDS = 2.0
_CLEANUP_TIMEOUT_SECONDS = 8.0
_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def run() -> NoReturn:
    """Imports make many objects and little garbage: collecting took a third of a short command."""
    gc.disable()
    _start_timer(_START_SECONDS, gc.enable)
    from sidecode_cli.main import main

    try:
        with _unwind_on_termination():
            main()
    except SystemExit as exit_request:
        # The resume key is deleted, so a kill during shutdown would make a script append twice.
        if not exit_request.code and "--append" in sys.argv:
            sys.stdout.flush()
            os._exit(0)
        raise
    finally:
        gc.freeze()  # Nor is there any use in collecting on the way out.


@contextlib.contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """Unwind the stack as Ctrl-C does, which deletes temporary files, then exit by the signal."""
    received_signals: list[int] = []

    def handle_signal(number: int, _frame: object) -> None:
        if not received_signals:  # A repeated signal must not interrupt the cleanup.
            received_signals.append(number)
            _start_timer(_CLEANUP_TIMEOUT_SECONDS, lambda: os._exit(128 + number))
            raise KeyboardInterrupt

    for number in _TERMINATION_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:  # `nohup` ignores SIGHUP.
            signal.signal(number, handle_signal)
    try:
        yield
    finally:
        if received_signals:
            signal.signal(received_signals[0], signal.SIG_DFL)
            signal.raise_signal(received_signals[0])


def _start_timer(delay_seconds: float, callback: Callable[[], object]) -> None:
    timer = threading.Timer(delay_seconds, callback)
    timer.daemon = True
    timer.start()


if __name__ == "__main__":
    run()
