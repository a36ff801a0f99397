"""Starts and stops the two services."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor

import anyio.from_thread
import grpc
import uvicorn
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sidecode_core import network
from sidecode_core.errors import SidecodeError
from sidecode_core.v1 import transfer_pb2, transfer_pb2_grpc
from sidecode_server.blas import one_blas_thread
from sidecode_server.service import connections, dashboard, ports, rest
from sidecode_server.service.access import Gate
from sidecode_server.service.capacity import Capacity
from sidecode_server.service.settings import Settings
from sidecode_server.service.telemetry import Metrics
from sidecode_server.service.transfers import Decoder
from sidecode_server.storage.store import Store

_DECODER = transfer_pb2.DESCRIPTOR.services_by_name["Decoder"].full_name

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def serving(settings: Settings) -> Iterator["Server"]:
    """Serves on a thread of its own, leaving the caller's free to warm kernels and take signals."""
    connections.allow_open_files(settings)
    with one_blas_thread(), anyio.from_thread.start_blocking_portal() as portal:
        server = Server(settings, portal)
        with portal.wrap_async_context_manager(server.running()):
            yield server


class Server:
    grpc_address: network.Address  # As bound: never port 0.
    http_address: network.Address
    store: Store
    metrics: Metrics

    def __init__(self, settings: Settings, portal: anyio.from_thread.BlockingPortal) -> None:
        self._settings = settings
        self._portal = portal
        self._ready = threading.Event()
        self._health = health.aio.HealthServicer()

    @property
    def url(self) -> str:
        return f"{'https' if self._settings.tls_cert else 'http'}://{self.http_address}"

    def declare_ready(self) -> None:
        """Transfers are accepted before this, but the probes tell balancers to wait."""
        self._portal.call(self._set_health, health_pb2.HealthCheckResponse.SERVING)
        self._ready.set()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        settings = self._settings
        async with contextlib.AsyncExitStack() as stack:
            # Ports first, so that a server that cannot listen makes no folder.
            credentials = ports.grpc_credentials(settings)
            listener = stack.enter_context(ports.bind_http(settings.http))
            self.http_address = settings.http._replace(port=listener.getsockname()[1])
            rpc = grpc.aio.server(options=connections.grpc_options(settings))
            self.grpc_address = ports.bind_grpc(rpc, settings.grpc, credentials)
            try:
                self.store = store = stack.enter_context(Store(settings.storage))
                is_exposed = any(map(settings.is_exposed, (settings.grpc, settings.http)))
                gate = Gate(store.tokens, is_exposed)
            except SidecodeError:
                await rpc.start()  # Only a server that has started gives its port back.
                await rpc.stop(None)
                raise
            # Both pools use the store, so they must be idle before it closes.
            stack.push_async_callback(asyncio.get_running_loop().shutdown_default_executor)
            pool = stack.enter_context(ThreadPoolExecutor(settings.workers, "decode"))
            stack.callback(asyncio.create_task(gate.watch()).cancel)

            capacity = Capacity(settings)
            self.metrics = metrics = Metrics(capacity)
            decoder = Decoder(store, pool, gate, capacity, metrics, settings)
            await self._start_grpc(rpc, decoder)
            app = rest.create_app(store, gate, metrics, settings, self._ready)
            dashboard.mount(app, store)
            web = self._web_server(app)
            web_task = asyncio.create_task(web.serve([listener]))
            facts = {"device": settings.device.describe(), "needs_tokens": gate.needs_tokens}
            _log.info("Listening.", extra={"grpc": str(self.grpc_address), "url": self.url} | facts)
            try:
                yield
            finally:
                _log.info("Draining.", extra={"streams": capacity.streams})
                self._ready.clear()
                await self._health.enter_graceful_shutdown()
                decoder.drain()
                grace = settings.drain_seconds
                await asyncio.gather(_stop_web(web, web_task, grace), rpc.stop(grace))

    def _web_server(self, app: rest.App) -> uvicorn.Server:
        config = uvicorn.Config(
            app,
            http=connections.HttpConnection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # The app writes its own, without queries.
            proxy_headers=False,
            server_header=False,
            ssl_certfile=self._settings.tls_cert,
            ssl_keyfile=self._settings.tls_key,
        )
        return uvicorn.Server(config)

    async def _start_grpc(self, rpc: grpc.aio.Server, decoder: Decoder) -> None:
        # The stubs' types leave out servicers that call `read` and `write`.
        transfer_pb2_grpc.add_DecoderServicer_to_server(decoder, rpc)  # type: ignore[arg-type]
        health_pb2_grpc.add_HealthServicer_to_server(self._health, rpc)
        reflection.enable_server_reflection(
            (_DECODER, health.SERVICE_NAME, reflection.SERVICE_NAME), rpc
        )
        await self._set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
        await rpc.start()

    async def _set_health(self, status: "health_pb2.HealthCheckResponse.ServingStatus") -> None:
        for service in (health.OVERALL_HEALTH, _DECODER):
            await self._health.set(service, status)


async def _stop_web(web: uvicorn.Server, task: asyncio.Task[None], grace: float) -> None:
    web.should_exit = True
    await asyncio.wait([task], timeout=grace)
    # uvicorn's own timeout cancels handlers and abandons their threads. A cut lets them tidy up.
    for connection in list(web.server_state.connections):
        connection.transport.abort()
    await task
