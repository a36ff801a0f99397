"""Addresses, and the gRPC settings that the two ends must match."""

import ipaddress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from sidecode_core.errors import InputError

GRPC_ADDRESS = "127.0.0.1:50051"
HTTP_ADDRESS = "127.0.0.1:8000"

KEEPALIVE_MS = 60_000  # The silence after which a sender pings, while a transfer is open.

# The slowest uplink that is not taken for a dead one: 1 kB/s.
MIN_BYTES_PER_KEEPALIVE = 60_000
_WINDOW_BYTES = 4 << 20

# Bandwidth probes cost up to 50 bytes a round trip. A fixed window keeps a long link as full.
FLOW_CONTROL = (("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", _WINDOW_BYTES))


def compute_probe_timeout_ms(queued_bytes: int = 2 * _WINDOW_BYTES) -> int:
    """Return how long a ping or a health check may take behind `queued_bytes` of upload.

    The default exceeds what flow control lets a connection have in flight.
    """
    return round(KEEPALIVE_MS * (2 + queued_bytes / MIN_BYTES_PER_KEEPALIVE))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def bearer(token: str) -> str:
    """The value of an `authorization` header."""
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token holds a line break, or another letter that no token has")
    return f"Bearer {token}"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            url = urlsplit(f"//{text}")
            if url.netloc == text and "@" not in text and url.hostname and url.port is not None:
                return cls(url.hostname, url.port)
        except ValueError:
            pass
        raise InputError(f"{text!r} is not an address: write HOST:PORT, as in {GRPC_ADDRESS}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
