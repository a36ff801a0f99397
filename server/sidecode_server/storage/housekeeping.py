"""What a store does in its own time. Every replica does it, and none depends on another."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from sidecode_server.storage.records import Records
from sidecode_server.storage.shelf import Shelf
from sidecode_server.storage.totals import DAY

_TURNS_A_LEASE = 4
_BREATH_SECONDS = 0.02  # Between the batches of a long chore, for other writers.

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def housekeeping(shelf: Shelf, records: Records) -> Iterator[None]:
    """Each chore has a thread, so that a slow deletion cannot make a lease lapse."""
    stopping = threading.Event()
    usual_pause = shelf.settings.lease_seconds / _TURNS_A_LEASE

    def repeat(chore: Callable[[], bool | None]) -> None:
        has_more: bool | None = False
        while not stopping.wait(_BREATH_SECONDS if has_more else usual_pause):
            try:
                has_more = chore()
            except Exception as fault:  # Whatever it is, leases must still be renewed.
                has_more = False
                _log.warning("Housekeeping failed, and will be tried again: %r", fault)

    chores: list[Callable[[], bool | None]] = [shelf.renew_leases, shelf.sweep]
    if days := shelf.settings.retention_days:
        chores.append(lambda: records.forget(max(time.time() - days * DAY, 0)))
    threads = [threading.Thread(target=repeat, args=[chore], daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
