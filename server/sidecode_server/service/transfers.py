"""The gRPC service: who may open a stream, and how its end is told."""

import asyncio
import logging
import time
from concurrent import futures
from contextlib import ExitStack

import grpc

from sidecode_core.limits import MAX_NAME_LENGTH
from sidecode_core.statuses import status_of
from sidecode_server.reception import receive
from sidecode_server.service.access import Gate, bearer
from sidecode_server.service.capacity import Capacity
from sidecode_server.service.faults import explain
from sidecode_server.service.holdings import Permitted
from sidecode_server.service.settings import Settings
from sidecode_server.service.stream import Context, Stream
from sidecode_server.service.telemetry import Metrics
from sidecode_server.storage.store import Store

# Of UTF-8. Percent-encoding can triple it, and nginx buffers 4 KiB of a reply's headers.
_MAX_DETAILS_BYTES = 1024

_log = logging.getLogger(__name__)


class Decoder:
    """The servicer of `sidecode.v1.Decoder`."""

    def __init__(
        self,
        store: Store,
        pool: futures.Executor,
        gate: Gate,
        capacity: Capacity,
        metrics: Metrics,
        settings: Settings,
    ) -> None:
        self._store = store
        self._pool = pool
        self._gate = gate
        self._capacity = capacity
        self._metrics = metrics
        self._settings = settings
        self._draining: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def drain(self) -> None:
        """Ends each stream as soon as it holds nothing, as a feed does between frames."""
        self._draining.set_result(None)

    async def Transfer(self, _: object, context: Context) -> None:  # noqa: N802
        began = time.perf_counter()
        facts: dict[str, object] = {"peer": context.peer(), "status": "CANCELLED"}
        try:
            await self._serve(context, facts)
            facts["status"] = "OK"
        except Exception as fault:
            error = explain(fault)
            facts |= {"status": status_of(error).grpc, "error": str(error)}
            code = grpc.StatusCode[status_of(error).grpc]
            details = str(error).encode(errors="replace")[:_MAX_DETAILS_BYTES]
            await context.abort(code, details.decode(errors="ignore"))
        finally:
            self._metrics.streams.labels(facts["status"]).inc()
            level = logging.ERROR if facts["status"] == "INTERNAL" else logging.INFO
            seconds = round(time.perf_counter() - began, 4)
            _log.log(level, "A stream ended.", extra=facts | {"seconds": seconds})

    async def _serve(self, context: Context, facts: dict[str, object]) -> None:
        """Adds what it learns to `facts`, for the log."""
        with self._capacity.stream() as hold, ExitStack() as pins:
            authorization = dict(context.invocation_metadata() or ()).get("authorization", "")
            caller = await self._gate.admit(bearer(str(authorization)))
            facts["sender"] = caller.token.name
            async with Stream(
                context, self._pool, caller, self._draining, self._metrics, self._settings
            ) as stream:
                first = await stream.first()
                if first.HasField("open"):  # `receive` refuses any other.
                    facts["array"] = first.open.name[:MAX_NAME_LENGTH]
                    caller.check_opening(first.open)
                device = self._settings.device
                held = self._store.holdings(pins, caller.token.name, device)
                holdings = Permitted(held, caller, self._settings.models)
                endpoint = receive(first, holdings, device)
                try:
                    await stream.pump(endpoint, hold)
                finally:
                    if endpoint.done:  # A sender may hang up as soon as it has its last answer.
                        facts["status"] = "OK"
