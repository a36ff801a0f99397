"""Drives an `Endpoint` over one gRPC stream: messages on the event loop, jobs in the pool."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from typing import Any, Self

import grpc
from google.protobuf.message import DecodeError

from sidecode_core.errors import ProtocolError, UnavailableError
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.reception import Endpoint
from sidecode_server.service.access import Caller
from sidecode_server.service.settings import Settings
from sidecode_server.service.telemetry import Metrics

type Context = grpc.aio.ServicerContext[Up, Down]

_BYTES_A_VALUE = 32  # So many bytes of a message still in parts count as one value in flight.
_MOST_UNREAD = 1 << 17  # Replies. More than a transfer has chunks, but a feed has no end.


class Stream:
    def __init__(
        self,
        context: Context,
        pool: futures.Executor,
        caller: Caller,
        draining: asyncio.Future[None],
        metrics: Metrics,
        settings: Settings,
    ) -> None:
        self._context = context
        self._pool = pool
        self._caller = caller
        self._draining = draining
        self._metrics = metrics
        self._settings = settings
        self._submitted: set[futures.Future[Down]] = set()
        self._jobs: set[asyncio.Future[Down]] = set()
        self._replies: deque[Down] = deque()
        self._reading: asyncio.Task[Up | None] | None = None
        self._writing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Running jobs cannot be stopped, and need their pins and their room until they end."""
        for pending in self._pending():
            if not (pending.cancel() or pending.cancelled()):
                pending.exception()  # Only the first fault is reported.
        running = [job for job in self._submitted if not job.cancel() and not job.done()]
        await asyncio.gather(*map(asyncio.wrap_future, running), return_exceptions=True)

    async def first(self) -> Up:
        """`pump` begins with the same message."""
        self._reading = asyncio.create_task(self._read())
        await self._next_event(is_resting=True)
        return self._reading.result() or Up()

    async def pump(self, endpoint: Endpoint, hold: Callable[[int], None]) -> None:
        """Reading waits for room in the pool but never for a write, so the ends cannot deadlock."""
        sender_has_more, in_parts, load = True, 0, 1
        while self._jobs or self._writing or (sender_has_more and not endpoint.done):
            if sender_has_more and not self._reading and len(self._jobs) <= self._settings.workers:
                self._reading = asyncio.create_task(self._read())
            await self._next_event(is_resting=not (load or self._jobs or self._writing))

            job = None
            if self._reading and self._reading.done():
                message, self._reading = self._reading.result(), None
                if message is None:
                    sender_has_more = False
                else:
                    job = endpoint.admit(message)
                    in_parts = 0 if job else in_parts + message.ByteSize()
            self._pass_replies_on()
            hold(load := max(endpoint.load, -(-in_parts // _BYTES_A_VALUE)))
            if job:
                self._jobs.add(self._submit(job))
        if load and not endpoint.done:
            raise ProtocolError("the stream ended before the array was whole")

    def _submit(self, work: Callable[[], Down]) -> asyncio.Future[Down]:
        queued = time.perf_counter()

        def timed() -> Down:
            self._metrics.waits.observe(time.perf_counter() - queued)
            with self._metrics.jobs.time():
                return work()

        self._submitted = {job for job in self._submitted if not job.done()}
        self._submitted.add(job := self._pool.submit(timed))
        return asyncio.wrap_future(job)

    def _pass_replies_on(self) -> None:
        for finished in [job for job in self._jobs if job.done()]:
            self._jobs.remove(finished)
            self._replies.append(finished.result())
        if len(self._replies) > _MOST_UNREAD:
            raise ProtocolError("the sender does not read its replies")
        if self._writing and self._writing.done():
            self._writing.result()
            self._writing = None
        if self._replies and not self._writing:
            self._writing = asyncio.create_task(self._write(self._replies.popleft()))

    async def _next_event(self, is_resting: bool) -> None:
        """A resting stream has nothing to lose, so a drain does not wait for it."""
        patience = None if self._jobs else self._settings.idle_seconds
        awaited = [*self._pending(), self._caller.revoked, *[self._draining] * is_resting]
        events, _ = await asyncio.wait(awaited, timeout=patience, return_when="FIRST_COMPLETED")
        self._caller.check_still_valid()
        if self._draining in events:
            raise UnavailableError("the server is stopping")
        if not events:
            raise UnavailableError(f"the sender was silent for {patience:g} s")

    def _pending(self) -> list[asyncio.Future[Any]]:
        return [*self._jobs, *(task for task in (self._reading, self._writing) if task)]

    async def _read(self) -> Up | None:
        try:
            message = await self._context.read()
        except DecodeError:
            raise ProtocolError("a message does not parse") from None
        if not isinstance(message, Up):
            return None
        self._metrics.uplink.inc(message.ByteSize())
        return message

    async def _write(self, reply: Down) -> None:
        self._metrics.downlink.inc(reply.ByteSize())
        try:
            await self._context.write(reply)
        except grpc.aio.BaseError:
            raise UnavailableError("the sender has gone") from None
