"""What an operator can set."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.network import Address, is_loopback
from sidecode_server.storage.settings import StorageSettings, check_positive

if TYPE_CHECKING:  # The command's help imports this module, and must be quick.
    from sidecode_server.models.base import DecoderModel


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    storage: StorageSettings
    grpc: Address  # Port 0 takes any that is free.
    http: Address
    tls_cert: Path | None = None  # These two are PEM files, for both ports.
    tls_key: Path | None = None
    tls_proxy: bool = False  # The operator's word that clients arrive through one.
    workers: int = field(default_factory=usable_cores)  # Decoding threads.
    device: Device = Device.CPU
    models: Mapping[str, "DecoderModel"] = field(default_factory=dict)  # Beside the stored ones.
    max_streams: int = 2048  # Open at once, resting feeds included.
    max_transfers: int = 256  # Being decoded at once.
    max_values: int = 1 << 25  # Held by those, together.
    idle_seconds: float = 600  # How long a stream or an upload may stay silent.
    drain_seconds: float = 8  # For running requests, at a stop. Compose kills after 10.

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        for address in (self.grpc, self.http):
            if not (is_loopback(address.host) or self.is_encrypted):
                raise InputError(
                    f"{address} is not a loopback address, so it needs TLS: give --tls-cert and "
                    "--tls-key, or --tls-proxy if a proxy in front provides it"
                )
        check_positive(self, "workers", "max_streams", "max_transfers", "max_values")
        check_positive(self, "idle_seconds", "drain_seconds")

    @property
    def is_encrypted(self) -> bool:
        """As clients see it."""
        return self.tls_cert is not None or self.tls_proxy

    def is_exposed(self, address: Address) -> bool:
        """Whether other machines can reach that port."""
        return self.tls_proxy or not is_loopback(address.host)
