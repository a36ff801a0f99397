"""What surrounds every request: the check of its site, safe headers, the log and the metrics."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sidecode_core.errors import AccessError, SidecodeError
from sidecode_core.statuses import status_of
from sidecode_server.service.faults import explain
from sidecode_server.service.rest.guard import refuse_other_sites
from sidecode_server.service.settings import Settings
from sidecode_server.service.telemetry import Metrics

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'; form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refusal:
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    statuses: {"model": Refusal, "description": "One line that names the cause."}
    for statuses in ("4XX", "5XX")
}


def refusal(fault: Exception) -> JSONResponse:
    error = explain(fault)
    challenge = {"WWW-Authenticate": "Bearer"} if isinstance(error, AccessError) else None
    return JSONResponse({"detail": str(error)}, status_of(error).http, challenge)


class Envelope:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 0

        async def forward(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        try:
            refuse_other_sites(request, self._settings)
            await self._app(scope, receive, forward)
        except Exception as fault:
            if not status:
                await refusal(fault)(scope, receive, forward)
            else:  # Too late to say why. The server cuts the connection.
                # Starlette wraps a refusal that it can no longer answer.
                cause = explain(
                    fault.__cause__ if isinstance(fault.__cause__, SidecodeError) else fault
                )
                _log.error("A reply was cut.", extra={"path": scope["path"], "error": str(cause)})
        finally:
            self._note(request, status, time.perf_counter() - began)

    def _note(self, request: Request, status: int, seconds: float) -> None:
        """Neither the query nor a header is logged: they may hold a secret."""
        route = getattr(request.scope.get("route"), "name", "other")
        self._metrics.requests.labels(route, status).observe(seconds)
        facts = {
            "peer": request.client and request.client.host,
            "token": getattr(request.state, "token_name", None),
            "method": request.method,
            "path": request.scope["path"],
            "status": status,
            "seconds": round(seconds, 4),
        }
        is_routine = request.method == "GET" and status < 400  # Probes and dashboards never rest.
        _log.log(logging.DEBUG if is_routine else logging.INFO, "A request ended.", extra=facts)
