"""How much the server takes on at once. What does not fit is refused, so nothing queues unseen."""

import contextlib
from collections.abc import Callable, Iterator

from sidecode_core.errors import BusyError
from sidecode_server.service.settings import Settings


class Capacity:
    """Used on the event loop alone."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.streams = 0
        self.transfers = 0  # The streams that hold values.
        self.values = 0

    @contextlib.contextmanager
    def stream(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that sets how many values the stream holds, or raises BusyError."""
        if self.streams >= self._settings.max_streams:
            raise BusyError(f"the server is busy: it has {self.streams:,} streams open")
        held = 0

        def hold(values: int) -> None:
            nonlocal held
            self._exchange(held, values)
            held = values

        self.streams += 1
        try:
            yield hold
        finally:
            hold(0)
            self.streams -= 1

    def _exchange(self, old: int, new: int) -> None:
        transfers, values = self.transfers - bool(old), self.values - old  # The other streams'.
        if new > old and transfers >= self._settings.max_transfers:
            raise BusyError(f"the server is busy: it is decoding {transfers:,} transfers")
        # A transfer larger than the whole allowance goes alone. Its waves bound what it holds.
        if new > old and values and values + new > self._settings.max_values:
            raise BusyError(f"the server is busy: it is decoding {values:,} values")
        self.transfers, self.values = transfers + bool(new), values + new
