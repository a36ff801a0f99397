"""Who may use the API: the bearer of an admin token, and no other site's page."""

from importlib import resources
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from sidecode_core.errors import ForbiddenError, InputError
from sidecode_core.network import Address, is_loopback
from sidecode_server.service.access import Caller, Gate
from sidecode_server.service.settings import Settings

_COOKIE = "sidecode_token"

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def admin(request: Request, bearer: Bearer) -> Caller:
    """A dependency. Programs send the token as a header, and browsers as a cookie."""
    gate: Gate = request.app.state.gate
    caller = await gate.admit(bearer.credentials if bearer else request.cookies.get(_COOKIE))
    request.state.token_name = caller.token.name
    caller.check_is_admin()
    return caller


AdminCaller = Annotated[Caller, Depends(admin)]


def login(settings: Settings) -> APIRouter:
    """The login address is /login#TOKEN. A browser sends no fragment, so no log can hold it."""
    router = APIRouter(prefix="/login", include_in_schema=False)
    page = resources.files(__package__).joinpath("login.html").read_text()

    @router.get("")
    async def login_page() -> HTMLResponse:
        return HTMLResponse(page)

    @router.post("", status_code=204)
    async def log_in(response: Response, bearer: Bearer, caller: AdminCaller) -> None:
        if bearer and caller.token.name:  # Then it is a token that the server has checked.
            response.set_cookie(
                _COOKIE,
                bearer.credentials,
                secure=settings.is_encrypted,
                httponly=True,
                samesite="strict",
            )

    @router.delete("", status_code=204)
    async def log_out(response: Response) -> None:
        response.delete_cookie(_COOKIE)

    return router


def refuse_other_sites(request: Request, settings: Settings) -> None:
    """Keeps other sites' pages from reaching the server through the operator's browser."""
    host = request.headers.get("host", "")
    # A site whose name has been pointed at 127.0.0.1 still sends that name. It has no cookie
    # of ours, so a server that is exposed, and therefore has tokens, may go by any name.
    names_loopback = _names_loopback(host) or _names_loopback(f"{host}:80")
    if not (names_loopback or settings.is_exposed(settings.http)):
        raise ForbiddenError(f"the Host header must name a loopback address, not {host!r}")
    own = f"{'https' if settings.is_encrypted else 'http'}://{host}"
    # Browsers leave Origin out of a plain GET, as for a script or an image.
    fetched_by = request.headers.get("sec-fetch-site", "none")
    if request.headers.get("origin", own) != own or fetched_by not in ("none", "same-origin"):
        raise ForbiddenError("requests from other sites' pages are refused")


def _names_loopback(authority: str) -> bool:
    try:
        return is_loopback(Address.parse(authority).host)
    except InputError:
        return False
