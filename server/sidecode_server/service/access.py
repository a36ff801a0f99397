"""Tokens: who is calling, and what they may do."""

import asyncio
import hashlib
import logging
import secrets
import weakref
from collections.abc import Sequence
from fnmatch import fnmatchcase

from sidecode_core.errors import AccessError, ForbiddenError, InputError
from sidecode_core.header import check_name
from sidecode_core.v1.transfer_pb2 import Open
from sidecode_server.models.base import is_closed_form
from sidecode_server.service.faults import explain
from sidecode_server.storage.tokens import Token, Tokens

_WATCH_SECONDS = 1  # How long a removed token's streams outlive it.
_ANYONE = Token("", admin=True)  # On a server without tokens.

_log = logging.getLogger(__name__)


def issue(tokens: Tokens, token: Token) -> str:
    """The new token's secret, which is kept nowhere."""
    for pattern in (*token.sides, *token.writes, *token.models):
        check_name(pattern)
    secret = f"sidecode_{secrets.token_urlsafe(24)}"
    tokens.add(token, _digest(secret))
    return secret


def bearer(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class Caller:
    """The bearer of a token, for the length of one stream or request."""

    def __init__(self, token: Token) -> None:
        self.token = token
        self.revoked: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def check_still_valid(self) -> None:
        if self.revoked.done():
            raise AccessError("the token has been removed")

    def check_is_admin(self) -> None:
        if not self.token.admin:
            raise ForbiddenError("a sender's token can only send: this needs an admin token")

    def check_opening(self, opening: Open) -> None:
        """Looks at names alone, so a refusal says nothing of what the server holds."""
        token, races = self.token, opening.HasField("race")
        self.check_write(opening.name)
        for side in opening.sides:
            self.check_side(side)
        if opening.model and not is_closed_form(opening.model):
            self.check_model(opening.model)
        if races and not (token.race or token.admin):
            raise ForbiddenError("this token may not use the race")
        if races and opening.HasField("feed"):  # Its feedback would give the earlier frames away.
            self._check(opening.name, token.sides, "race against the earlier frames of")
        if opening.predict and not (token.predict or token.admin):
            raise ForbiddenError("this token may not ask for predictions")

    def check_write(self, name: str) -> None:
        self._check(name, self.token.writes, "write")

    def check_side(self, name: str) -> None:
        self._check(name, self.token.sides, "use the side array")

    def check_model(self, name: str) -> None:
        self._check(name, self.token.models, "use the model")

    def _check(self, name: str, patterns: Sequence[str], action: str) -> None:
        check_name(name)
        if not (self.token.admin or any(fnmatchcase(name, pattern) for pattern in patterns)):
            allowed = f"only {', '.join(map(repr, patterns[:8]))}" if patterns else "nor any other"
            raise ForbiddenError(f"this token may not {action} {name!r}, {allowed}")


class Gate:
    """A server that only loopback can reach is open to all, until it first sees a token exist."""

    def __init__(self, tokens: Tokens, is_exposed: bool) -> None:
        self._tokens = tokens
        self._callers: weakref.WeakSet[Caller] = weakref.WeakSet()
        self.needs_tokens = tokens.any()
        if is_exposed and not self.needs_tokens:
            raise InputError(
                "a server that other machines can reach needs tokens: "
                "make one with `sidecode token create NAME --admin`"
            )

    async def admit(self, secret: str | None) -> Caller:
        caller = Caller(await asyncio.to_thread(self._find, secret))
        self._callers.add(caller)
        return caller

    async def watch(self) -> None:
        """Revokes the callers whose tokens go. Any replica or command may remove one."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            callers = list(self._callers)  # First: a later one's token may be newer than the list.
            try:
                tokens = await asyncio.to_thread(self._tokens.all)
            except Exception as fault:  # Whatever it is, the watch must go on.
                _log.warning("The tokens cannot be read.", extra={"error": str(explain(fault))})
                continue
            if tokens:
                self.needs_tokens = True
            valid = {(it.name, it.created) for it in (tokens if self.needs_tokens else [_ANYONE])}
            for caller in callers:
                if (caller.token.name, caller.token.created) not in valid:
                    self._callers.remove(caller)
                    caller.revoked.set_result(None)

    def _find(self, secret: str | None) -> Token:
        if not self.needs_tokens:
            if not self._tokens.any():
                return _ANYONE
            self.needs_tokens = True
        if not secret:
            raise AccessError("this server needs a token")
        token = self._tokens.find(_digest(secret))
        if token is None:
            raise AccessError("the server does not know this token")
        return token


def _digest(secret: str) -> str:
    """A secret has 192 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
