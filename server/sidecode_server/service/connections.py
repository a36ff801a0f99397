"""Bounds on connections, which need no token, so that they cannot use up the process's files."""

import asyncio
import math
import sys
import time
from typing import cast

from uvicorn.protocols.http.h11_impl import H11Protocol

from sidecode_core import network
from sidecode_server.service.settings import Settings

MOST_FOR_HTTP = 512
SPARE_FOR_GRPC = 1024  # Beyond the streams: for links at rest, and for senders to be told "busy".
_OTHER_FILES = 4096  # Mapped chunks, the catalogue, and TLS handshakes.


def grpc_options(settings: Settings) -> list[tuple[str, int]]:
    return [
        *network.FLOW_CONTROL,
        ("grpc.so_reuseport", 0),  # Or a second server would share the port, and half the senders.
        ("grpc.max_allowed_incoming_connections", _most_for_grpc(settings)),
        ("grpc.max_connection_idle_ms", min(math.ceil(1000 * settings.idle_seconds), 1 << 30)),
        ("grpc.http2.min_ping_interval_without_data_ms", network.KEEPALIVE_MS // 2),
        # A sender whose link has died gives up its room, while its retry still waits for that.
        # One that lives pings first, so this costs it nothing.
        ("grpc.keepalive_time_ms", 3 * network.KEEPALIVE_MS // 2),
        # The server pings only after silence, so the acknowledgement is behind no upload.
        ("grpc.keepalive_timeout_ms", network.KEEPALIVE_MS),
        ("grpc.http2.ping_timeout_ms", network.KEEPALIVE_MS),  # It overrides the one above.
    ]


def allow_open_files(settings: Settings) -> None:
    """As far as the system lets it. A shell's usual limit is 1,024."""
    if sys.platform == "win32":  # It has no such limit on sockets.
        return
    import resource

    needed = _most_for_grpc(settings) + MOST_FOR_HTTP + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(needed, hard)), hard))


def _most_for_grpc(settings: Settings) -> int:
    return min(settings.max_streams + SPARE_FOR_GRPC, 1 << 19)


class HttpConnection(H11Protocol):
    """One too many ends the oldest that has no request running, so probes still get through."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._made = time.monotonic()
        if len(self.connections) > MOST_FOR_HTTP:
            others = cast(set[HttpConnection], self.connections)
            oldest = min((it for it in others if it._rests), key=lambda it: it._made)
            self.connections.remove(oldest)  # At once, for more may come before it has closed.
            oldest.transport.abort()

    @property
    def _rests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete
