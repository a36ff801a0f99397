"""/v1/transfers, /v1/series and /v1/stats"""

import dataclasses
import time

from fastapi import APIRouter

from sidecode_core.errors import InputError
from sidecode_server.service.distortion import measure
from sidecode_server.service.rest.bodies import TAKES_BYTES, Piped
from sidecode_server.service.rest.parameters import Limit, Moment, Pins, Text
from sidecode_server.storage.records import Filter, TransferRecord
from sidecode_server.storage.store import Store
from sidecode_server.storage.totals import DAY, Facet, Series, Stats


@dataclasses.dataclass(frozen=True)
class ServerStats(Stats):
    device: str  # `cpu`, or `cuda: ` and the GPU's name.


@dataclasses.dataclass(frozen=True)
class Round:
    """One message and its reply, by name where the record has a tuple."""

    chunk: int
    uplink_bytes: int
    downlink_bytes: int
    seconds: float


def router(store: Store, device: str) -> APIRouter:
    router = APIRouter(tags=["transfers"])

    @router.get("/transfers")
    def list_transfers(
        sender: Text = None,
        name: Text = None,
        codec: Text = None,
        promise: Text = None,
        since: Moment = None,
        until: Moment = None,
        before: int | None = None,
        limit: Limit = 100,
    ) -> list[TransferRecord]:
        """Newest first. For the next page, give the last record's `number` as `before`."""
        return store.records.page(Filter(sender, name, codec, promise, since, until), before, limit)

    @router.get("/transfers/{number}")
    def get_transfer(number: int) -> TransferRecord:
        """One finished transfer, or one append to a feed."""
        return store.records.get(number)

    @router.get("/transfers/{number}/rounds")
    def list_rounds(number: int) -> list[Round]:
        """Each message of the transfer with its answer, in order."""
        return [Round(**it._asdict()) for it in store.records.rounds(number)]

    @router.put("/transfers/{number}/source", **TAKES_BYTES)
    def measure_transfer(number: int, source: Piped, pins: Pins) -> TransferRecord:
        """Record how far the stored array is from the body, its source. The body is not kept."""
        record = store.records.get(number)
        if record.appended:
            raise InputError("this transfer appended frames: only a whole array can be measured")
        result = store.read(record.name, pins)
        if store.entry(record.name).version != record.version:  # After `read`: none comes back.
            raise InputError(f"{record.name!r} has been replaced since this transfer")
        store.records.measure(number, *measure(source, result))
        return store.records.get(number)

    @router.get("/series")
    def series(
        by: Facet = "all", member: Text = None, since: Moment = None, until: Moment = None
    ) -> Series:
        """Totals over time, for the busiest senders or feeds, or one. By default, of a day."""
        until = time.time() if until is None else until
        return store.totals.series(by, until - DAY if since is None else since, until, member)

    @router.get("/stats")
    def stats() -> ServerStats:
        """Totals over the stored arrays and all finished transfers."""
        return ServerStats(**dataclasses.asdict(store.totals.stats()), device=device)

    return router
