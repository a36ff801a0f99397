"""The REST API."""

import threading

import anyio.to_thread
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from sidecode_core.errors import InputError, SidecodeError, UnavailableError
from sidecode_server.service.access import Gate
from sidecode_server.service.rest import arrays, guard, history, models
from sidecode_server.service.rest.bodies import Traffic
from sidecode_server.service.rest.envelope import REFUSALS, Envelope, refusal
from sidecode_server.service.settings import Settings
from sidecode_server.service.telemetry import Metrics
from sidecode_server.storage.store import Store

type App = FastAPI


def create_app(
    store: Store, gate: Gate, metrics: Metrics, settings: Settings, ready: threading.Event
) -> App:
    app = FastAPIOffline(
        title="sidecode",
        version="1",
        exception_handlers=dict.fromkeys((SidecodeError, RequestValidationError), _refuse),
        responses=REFUSALS,
        redirect_slashes=False,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},  # That is another host.
    )
    app.state.gate, app.state.traffic = gate, Traffic(settings.idle_seconds)
    app.add_middleware(Envelope, settings, metrics)
    app.include_router(_probes(store, ready))
    app.include_router(guard.login(settings))

    guarded = APIRouter(dependencies=[Depends(guard.admin)])
    guarded.include_router(arrays.router(store), prefix="/v1/arrays")
    guarded.include_router(models.router(store, settings.models), prefix="/v1/models")
    guarded.include_router(history.router(store, settings.device.describe()), prefix="/v1")

    @guarded.get("/metrics", response_class=Response, tags=["operations"])
    async def prometheus_metrics() -> Response:
        """This process's counters, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.include_router(guarded)
    return app


def _probes(store: Store, ready: threading.Event) -> APIRouter:
    router = APIRouter(tags=["operations"])
    # Anyone may probe, and a store that hangs must not take the threads of the other routes.
    one_thread = anyio.CapacityLimiter(1)

    @router.get("/healthz")
    async def health() -> dict[str, str]:
        """The process is alive. This answers even when every thread is busy."""
        return {"status": "alive"}

    @router.get("/readyz")
    async def readiness() -> dict[str, str]:
        """The kernels are warm, storage answers, and the server is not stopping."""
        if not ready.is_set():
            raise UnavailableError("the server is starting or stopping")
        await anyio.to_thread.run_sync(store.shelf.check, limiter=one_thread)
        return {"status": "ready"}

    return router


async def _refuse(_: Request, fault: Exception) -> Response:
    if isinstance(fault, RequestValidationError):  # FastAPI's own answer is a list.
        first = fault.errors()[0]
        fault = InputError(f"{first['loc'][-1]}: {first['msg']}")
    return refusal(fault)
