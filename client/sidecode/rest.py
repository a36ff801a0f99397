"""HTTP requests to a server, with every failure as one of sidecode's errors."""

import contextlib
import os
import ssl
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx

from sidecode_core import network
from sidecode_core.errors import InputError, ProtocolError, SidecodeError, UnavailableError
from sidecode_core.statuses import error_for

Progress = Callable[[int, int], object]  # Takes the bytes that have passed, and those in all.

_TIMEOUT = httpx.Timeout(120, connect=10)
_FROM_A_PROXY = (502, 503, 504)


class Rest:
    def __init__(self, url: str, token: str | None, ca: str | os.PathLike[str] | None) -> None:
        self._url = url
        scheme, host = _split(url)
        if token and scheme == "http" and not network.is_loopback(host):
            raise InputError(f"a token would travel unencrypted to {url}: use https://")
        try:
            trust = ssl.create_default_context(cafile=ca) if scheme == "https" else False
        except OSError as fault:
            raise InputError(f"cannot read certificates from {ca}: {fault.strerror}") from None
        self._http = httpx.Client(
            base_url=url,
            # httpx would refuse a pasted token's last space, and quote the token.
            headers={"Authorization": network.bearer(token).rstrip()} if token else None,
            verify=trust,
            timeout=_TIMEOUT,
            trust_env=False,  # A proxy named there would capture even a loopback address.
        )

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, **options: Any) -> object:
        with self._request(method, path, **options) as response:
            return self._parse(response)

    def pieces(self, path: str, progress: Progress | None = None) -> Iterator[bytes]:
        with self._request("GET", path) as response:
            if response.headers.get("content-type") != "application/octet-stream":
                raise self._stranger(response)
            size = int(response.headers.get("content-length", 0))
            try:
                yield from counted(response.iter_bytes(), size, progress)
            except httpx.RequestError:
                raise UnavailableError(
                    f"the download from {self._url} was cut after {response.num_bytes_downloaded:,}"
                    " bytes: unless the link dropped, the server's log has the cause"
                ) from None

    def delete(self, path: str) -> None:
        with self._request("DELETE", path) as response:
            response.read()

    @contextlib.contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    body = self._parse(response)
                    if not isinstance(body, dict) or "detail" not in body:
                        raise self._stranger(response)
                    raise error_for(response.status_code, str(body["detail"]))
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as fault:
            if "[SSL" in str(fault):
                raise UnavailableError(
                    f"TLS with {self._url} failed, so check the scheme and --ca: {fault}"
                ) from None
            raise UnavailableError(
                f"no sidecode server answers REST at {self._url}: is `sidecode serve` running?"
            ) from None
        except httpx.RequestError as fault:
            reason = str(fault).rstrip(".") or type(fault).__name__
            hint = "; if the server has TLS, use https://" if self._url.startswith("http:") else ""
            raise UnavailableError(f"the request to {self._url} was cut: {reason}{hint}") from None

    def _parse(self, response: httpx.Response) -> object:
        response.read()
        try:
            return response.json()
        except ValueError:
            raise self._stranger(response) from None

    def _stranger(self, response: httpx.Response) -> SidecodeError:
        kind = UnavailableError if response.status_code in _FROM_A_PROXY else ProtocolError
        return kind(
            f"{self._url} does not answer as a sidecode server (HTTP {response.status_code})"
        )


def counted(pieces: Iterable[bytes], size: int, progress: Progress | None) -> Iterator[bytes]:
    done = 0
    for piece in pieces:
        yield piece
        done += len(piece)
        if progress:
            progress(done, size)


def _split(url: str) -> tuple[str, str]:
    """Its scheme and its host."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and url.isprintable()
        ):
            return parts.scheme, parts.hostname
    raise InputError(f"{url!r} is not a URL like http://{network.HTTP_ADDRESS}")
