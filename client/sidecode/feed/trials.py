"""A feed with both ends in one process, through the same serialized messages."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack, cast

from sidecode.arrays import as_object
from sidecode.feed.stream import Stream
from sidecode.options import Keywords
from sidecode.trials import side_datasets
from sidecode_core.dataset.axes import restore_axis_order
from sidecode_core.device import Device
from sidecode_core.extras import needing
from sidecode_core.v1.transfer_pb2 import Down, Up

if TYPE_CHECKING:
    from sidecode.call import Dial
    from sidecode_server.feed.in_memory import InMemoryFeed


def trial_stream(side: Any = None, **keywords: Unpack[Keywords]) -> "TrialStream":
    """A stream to a server that holds `side`: an array, or a list of them."""
    with needing("server"):
        from sidecode_server.feed.in_memory import InMemoryFeed

    sides = {f"side{at}": each for at, each in enumerate(side_datasets(side))}
    device = Device.named(keywords.get("device") or Device.AUTO)
    return TrialStream(InMemoryFeed(sides, device), list(sides), keywords)


class TrialStream(Stream):
    def __init__(self, server: "InMemoryFeed", sides: list[str], keywords: Keywords) -> None:
        self.server = server
        super().__init__(cast("Dial", _Loopback(server)), "trial", sides, keywords)

    @property
    def result(self) -> Any:
        """All that the server has stored, as an array, a DataFrame or an xarray Dataset."""
        return as_object(restore_axis_order(self.server.stored()))


class _Loopback:
    """It stands in for a `Dial`, and for its one `Call` at a time."""

    retry_seconds = 0.0

    def __init__(self, server: "InMemoryFeed") -> None:
        self._server = server
        self._replies: deque[bytes] = deque()

    def call(self) -> "_Loopback":
        return self

    def write(self, messages: Iterable[Up]) -> None:
        for message in messages:
            if (reply := self._server.answer(message.SerializeToString())) is not None:
                self._replies.append(reply)

    def read(self) -> Down:
        return Down.FromString(self._replies.popleft())

    def close(self) -> None:
        self._replies.clear()
        self._server.hang_up()

    end_writing = close
