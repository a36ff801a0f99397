"""The two listening sockets, and their TLS."""

import os
import socket
import ssl

import grpc

from sidecode_core.errors import InputError, UnavailableError
from sidecode_core.network import Address
from sidecode_server.service.settings import Settings


def grpc_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key = settings.tls_cert, settings.tls_key
    if cert is None or key is None:
        return None
    try:  # gRPC would blame a bad file on the port. The password keeps OpenSSL from prompting.
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise InputError(f"{cert} and {key} are not a PEM certificate and its plain key") from None
    except OSError as fault:
        raise InputError(f"cannot read {cert} or {key}: {fault.strerror}") from None
    return grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])


def bind_grpc(
    rpc: grpc.aio.Server, address: Address, credentials: grpc.ServerCredentials | None
) -> Address:
    """The address as bound."""
    if address.host == "localhost":  # gRPC would be content with either of its two addresses.
        address = address._replace(host="127.0.0.1")
    try:
        if credentials:
            return address._replace(port=rpc.add_secure_port(str(address), credentials))
        return address._replace(port=rpc.add_insecure_port(str(address)))
    except RuntimeError:
        raise UnavailableError(
            f"cannot listen on {address} for gRPC: address already in use, or not permitted"
        ) from None


def bind_http(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as fault:
        reason = os.strerror(fault.errno or 0).lower()
        raise UnavailableError(f"cannot listen on {address} for REST: {reason}") from None
    # asyncio sets this only on sockets that it made. Without it, replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
