"""The dashboard: static files that read the REST API, and two routes of their own."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from sidecode_core.header import check_name
from sidecode_server.service.dashboard.sides import SideView, side_view
from sidecode_server.service.rest import guard
from sidecode_server.service.rest.parameters import Name, Pins
from sidecode_server.storage.store import Store

_STATIC = Path(__file__).with_name("static")


def mount(app: FastAPI, store: Store) -> None:
    """The files hold no data, so they need no token."""
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    async def dashboard() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @router.get("/dashboard/caller")
    async def caller_name(caller: guard.AdminCaller) -> str:
        """Empty on a server without tokens. The page cannot see its own cookie."""
        return caller.token.name

    @router.get("/dashboard/side", dependencies=[Depends(guard.admin)])
    def preview_side(
        name: Name,
        side: str,
        pins: Pins,
        variable: Annotated[int, Query(ge=0)],
        size: Annotated[int, Query(ge=2, le=256)],
        appended: bool = False,
    ) -> SideView:
        check_name(side)
        return side_view(store.read(name, pins), variable, store.read(side, pins), size, appended)

    app.include_router(router)
    app.mount("/dashboard/static", StaticFiles(directory=_STATIC))
