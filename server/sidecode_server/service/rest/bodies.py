"""Uploads and downloads, which pass a piece at a time."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import anyio.from_thread
from fastapi import Depends, Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from sidecode_core.errors import BusyError, InputError
from sidecode_server.service.rest.guard import AdminCaller

MOST_AT_ONCE = 24  # Each holds a chunk, and may hold one of the 40 threads that all routes share.

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
# For the routes' decorators: FastAPI cannot see these in a signature.
TAKES_BYTES: dict[str, Any] = {"openapi_extra": {"requestBody": {"content": _BYTES}}}
GIVES_BYTES: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": _BYTES}},
}


@dataclass
class Traffic:
    idle_seconds: float
    running: int = 0


class Pipe:
    """A request's body, as an `npy.Stream` for a worker thread, and the way to stream a reply."""

    def __init__(self, request: Request, caller: AdminCaller, idle_seconds: float) -> None:
        self.announced = int(request.headers.get("content-length", 0))  # h11 has checked it.
        self._pieces = request.stream()
        self._caller = caller
        self._idle_seconds = idle_seconds
        self._buffer = bytearray()

    def read(self, size: int, /) -> bytes:
        if len(self._buffer) < size:
            anyio.from_thread.run(self._fill, size)
        data = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return data

    def reply(self, pieces: Iterator[bytes], size: int) -> StreamingResponse:
        first = next(pieces)  # A fault in it still gets a status.
        return _Download(
            map(self._allowed, itertools.chain([first], pieces)), size, self._idle_seconds
        )

    def _allowed(self, piece: bytes) -> bytes:
        self._caller.check_still_valid()
        return piece

    async def _fill(self, size: int) -> None:
        try:
            while len(self._buffer) < size:
                async with asyncio.timeout(self._idle_seconds):
                    self._buffer += self._allowed(await anext(self._pieces))
        except StopAsyncIteration:
            return
        except (TimeoutError, ClientDisconnect):
            raise InputError("the upload stopped before its end") from None


class _Download(StreamingResponse):
    """It gives up on a reader that has stopped reading."""

    media_type = "application/octet-stream"

    def __init__(self, pieces: Iterator[bytes], size: int, idle_seconds: float) -> None:
        super().__init__(pieces, headers={"Content-Length": str(size)})
        self._idle_seconds = idle_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            try:
                await asyncio.wait_for(send(message), self._idle_seconds)
            except TimeoutError:
                raise InputError(f"the reader took nothing for {self._idle_seconds:g} s") from None

        await super().__call__(scope, receive, send_in_time)


async def _pipe(request: Request, caller: AdminCaller) -> AsyncIterator[Pipe]:
    traffic: Traffic = request.app.state.traffic
    if traffic.running >= MOST_AT_ONCE:
        raise BusyError(f"the server is busy: it has {MOST_AT_ONCE} uploads and downloads running")
    traffic.running += 1
    try:
        yield Pipe(request, caller, traffic.idle_seconds)
    finally:
        traffic.running -= 1


Piped = Annotated[Pipe, Depends(_pipe)]
