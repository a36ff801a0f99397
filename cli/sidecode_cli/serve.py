"""The serve command."""

import gc
import json
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from sidecode_cli.flags import Json, flag
from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.extras import needing
from sidecode_core.network import GRPC_ADDRESS, HTTP_ADDRESS, Address
from sidecode_server.service.settings import Settings, usable_cores
from sidecode_server.storage.settings import StorageSettings

if TYPE_CHECKING:
    from sidecode_server.models.base import DecoderModel

DATA = Path("sidecode-data")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _setting(name: str, metavar: str, text: str) -> Any:
    return flag(metavar, text, f"--{name}", envvar=f"SIDECODE_{name.upper().replace('-', '_')}")


Data = Annotated[Path, _setting("data", "DIR", "The data folder.")]
Database = Annotated[str | None, _setting("database", "URL", "PostgreSQL; else SQLite in DIR.")]


def serve(
    data: Data = DATA,
    database: Database = None,
    bucket: Annotated[str | None, _setting("bucket", "URL", "S3, for chunks; else DIR.")] = None,
    grpc: Annotated[str, _setting("grpc", "HOST:PORT", "For senders.")] = GRPC_ADDRESS,
    http: Annotated[str, _setting("http", "HOST:PORT", "For the REST API.")] = HTTP_ADDRESS,
    tls_cert: Annotated[Path | None, _setting("tls-cert", "FILE", "PEM, for both ports.")] = None,
    tls_key: Annotated[Path | None, _setting("tls-key", "FILE", "Its key.")] = None,
    tls_proxy: Annotated[
        bool, Option("--tls-proxy", envvar="SIDECODE_TLS_PROXY", help="A proxy in front has TLS.")
    ] = False,
    workers: Annotated[
        int | None, _setting("workers", "N", "Decoding threads; else one for each core.")
    ] = None,
    device: Annotated[str, _setting("device", "NAME", "auto, cpu or cuda.")] = "auto",
    own_models: Annotated[
        list[str] | None, _setting("model", "NAME=MODULE:OBJECT", "A model in your code; repeat.")
    ] = None,
    max_streams: Annotated[
        int, _setting("max-streams", "N", "Open at once, resting feeds included.")
    ] = Settings.max_streams,
    max_transfers: Annotated[
        int, _setting("max-transfers", "N", "Being decoded at once.")
    ] = Settings.max_transfers,
    max_values: Annotated[
        int, _setting("max-values", "N", "Being decoded at once, in all.")
    ] = Settings.max_values,
    idle_seconds: Annotated[
        float, _setting("idle-seconds", "S", "How long a sender may stay silent.")
    ] = Settings.idle_seconds,
    drain_seconds: Annotated[
        float, _setting("drain-seconds", "S", "How long a stop waits for transfers.")
    ] = Settings.drain_seconds,
    staging_seconds: Annotated[
        float, _setting("staging-seconds", "S", "How long a cut transfer can be resumed.")
    ] = StorageSettings.staging_seconds,
    retention_days: Annotated[
        float | None, _setting("retention-days", "D", "How long records are kept; else for ever.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning"],
        _setting("log-level", "NAME", "debug, info or warning."),
    ] = "info",
    as_json: Json = False,
) -> None:
    """Run the server until SIGINT or SIGTERM. Port 0 takes any free port."""
    with needing("server"):
        from sidecode_server.service.memory import return_large_blocks
        from sidecode_server.service.server import serving
        from sidecode_server.service.telemetry import log_as_json

    log_as_json(log_level)
    chosen = Device.named(device)
    settings = Settings(
        StorageSettings(data, database, bucket, staging_seconds, retention_days),
        Address.parse(grpc),
        Address.parse(http),
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_proxy=tls_proxy,
        workers=usable_cores() if workers is None else workers,
        device=chosen,
        models=dict(_imported(text, chosen) for text in own_models or ()),
        max_streams=max_streams,
        max_transfers=max_transfers,
        max_values=max_values,
        idle_seconds=idle_seconds,
        drain_seconds=drain_seconds,
    )
    return_large_blocks()
    stop = _stop_on_signal()
    with serving(settings) as server:
        addresses = {"server": str(server.grpc_address), "admin": server.url}
        if not as_json:
            for name, address in addresses.items():
                print(f"SIDECODE_{name.upper()}={address}", flush=True)
        if _warm_kernels(stop):
            gc.freeze()  # Or each full collection would stall all requests, walking numba's heap.
            server.declare_ready()
            print(json.dumps(addresses) if as_json else "Ready.", flush=True)
            stop.wait()


def _imported(text: str, device: Device) -> tuple[str, "DecoderModel"]:
    from sidecode_server import models

    name, _, place = text.rpartition("=")
    if not name:
        raise InputError(f"write the model as NAME=MODULE:OBJECT, not {text!r}")
    return name, models.imported(place, device)


def _warm_kernels(stop: threading.Event) -> bool:
    """False if it was told to stop first."""
    from sidecode_cli import kernels

    with kernels.compilation_notice():
        return not any(stop.is_set() for _ in kernels.warming())


def _stop_on_signal() -> threading.Event:
    """The first signal sets the event. A second ends the process at once, which loses nothing."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in _STOP_SIGNALS:
        signal.signal(number, handle)
    return stop
