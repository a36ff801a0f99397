"""A loopback TCP relay that emulates a link's round-trip time and bit rate."""

import asyncio
import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import anyio.from_thread

from sidecode_core.network import Address

_SEGMENT_BYTES = 1400


class LinkProfile(NamedTuple):
    round_trip_seconds: float
    bit_rate: float = math.inf  # Of TCP payload, in bit/s, in each direction.

    def compute_upload_seconds(self, byte_count: int) -> float:
        """Return the time to send one message and receive its acknowledgement."""
        return 8 * byte_count / self.bit_rate + self.round_trip_seconds


PROFILES = {"satellite": LinkProfile(0.6, 64e3), "cellular": LinkProfile(0.05, 1e6)}


@contextlib.contextmanager
def emulate_link(target: str, profile: LinkProfile) -> Iterator[str]:
    """Yield a HOST:PORT that leads to `target`. The relay's queue is unbounded."""

    async def relay_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.CancelledError, ConnectionError):
            await asyncio.sleep(profile.round_trip_seconds)  # The TCP handshake.
            target_reader, target_writer = await asyncio.open_connection(*Address.parse(target))
            await asyncio.gather(
                _forward_bytes(reader, target_writer, profile),
                _forward_bytes(target_reader, writer, profile),
            )

    if profile == LinkProfile(0):
        yield target
        return
    with anyio.from_thread.start_blocking_portal() as portal:
        relay = portal.call(asyncio.start_server, relay_connection, "127.0.0.1", 0)
        yield str(Address(*relay.sockets[0].getsockname()))
        portal.call(relay.close)


async def _forward_bytes(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, profile: LinkProfile
) -> None:
    """Serialize each segment after the one before, and deliver it half a round trip later."""
    get_time = asyncio.get_running_loop().time
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
    read_bytes = _SEGMENT_BYTES if profile.bit_rate < math.inf else 1 << 20

    async def deliver_segments() -> None:
        while True:
            arrival_time, segment = await in_flight.get()
            await asyncio.sleep(arrival_time - get_time())
            if not segment or writer.is_closing():
                return writer.close()
            writer.write(segment)

    delivery, idle_time = asyncio.create_task(deliver_segments()), 0.0
    with contextlib.suppress(ConnectionError):
        while segment := await reader.read(read_bytes):
            idle_time = max(idle_time, get_time()) + 8 * len(segment) / profile.bit_rate
            in_flight.put_nowait((idle_time + profile.round_trip_seconds / 2, segment))
    in_flight.put_nowait((get_time() + profile.round_trip_seconds / 2, b""))
    await delivery
