"""A connection to a server: the gRPC driver of `Sender`."""

import os
from typing import TYPE_CHECKING, Self, Unpack

from sidecode.arrays import as_dataset
from sidecode.call import Dial, Retries
from sidecode.options import Keywords, Names, apply_layout_options, make_request, names
from sidecode.report import Report
from sidecode.sender import Sender
from sidecode_core import network
from sidecode_core.errors import ProtocolError, UnavailableError

if TYPE_CHECKING:
    from sidecode.feed.stream import Stream


def connect(
    address: str = network.GRPC_ADDRESS,
    *,
    token: str | None = None,
    ca: str | os.PathLike[str] | None = None,
    retry_seconds: float = 15.0,
) -> "Link":
    """Fails at once if refused. Silence, or a later cut, is borne for some `retry_seconds`."""
    dial = Dial(network.Address.parse(address), token, ca, retry_seconds)
    if obstacle := dial.obstacle(2 * retry_seconds):
        dial.close()
        hint = "is `sidecode serve` running?" if "refused" in obstacle else obstacle
        raise UnavailableError(f"no sidecode server answers gRPC at {dial.address}: {hint}")
    return Link(dial)


class Link:
    """Made by `connect`. Several threads may send on it at once."""

    def __init__(self, dial: Dial) -> None:
        self._dial = dial

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._dial.close()

    def send(self, values: object, side: Names = None, **keywords: Unpack[Keywords]) -> Report:
        """Returns once `values` are durable. `side` names arrays that the server holds."""
        dataset = as_dataset(values, keywords.get("columns"))
        dataset = apply_layout_options(dataset, keywords)
        request = make_request(dataset, names(side, "side"), **keywords)
        sender, retries = Sender(dataset, request), Retries(self._dial)
        while True:
            stored = sender.chunks_stored
            try:
                self._drive(sender)
                return sender.report()
            except UnavailableError as error:
                if sender.chunks_stored > stored:  # Headway earns new patience.
                    retries = Retries(self._dial)
                retries.wait(error)

    def stream(self, name: str, /, side: Names = None, **keywords: Unpack[Keywords]) -> "Stream":
        """Frames appended to the array `name`, each decoded against `side` and those before."""
        from sidecode.feed.stream import Stream  # A plain send need not load it.

        return Stream(self._dial, name, names(side, "side"), keywords)

    def _drive(self, sender: Sender) -> None:
        with self._dial.call() as call:
            call.write(sender.start())
            while not sender.done:
                if (reply := call.read()) is None:
                    raise ProtocolError("the server ended the stream before the array was stored")
                call.write(sender.receive(reply))
            call.end_writing()
