"""How each error crosses the network, so that it is the same class at both ends."""

from typing import NamedTuple

from sidecode_core import errors


class Status(NamedTuple):
    error: type[errors.SidecodeError]
    grpc: str  # A name in `grpc.StatusCode`.
    http: int


_OTHER = Status(errors.SidecodeError, "INTERNAL", 500)

# Subclasses come before their bases.
STATUSES = (
    Status(errors.LimitError, "RESOURCE_EXHAUSTED", 413),
    Status(errors.InputError, "INVALID_ARGUMENT", 422),
    Status(errors.UnknownNameError, "NOT_FOUND", 404),
    Status(errors.NameTakenError, "ALREADY_EXISTS", 409),
    Status(errors.AccessError, "UNAUTHENTICATED", 401),
    Status(errors.ForbiddenError, "PERMISSION_DENIED", 403),
    Status(errors.ProtocolError, "FAILED_PRECONDITION", 400),
    Status(errors.BusyError, "ABORTED", 429),
    Status(errors.UnavailableError, "UNAVAILABLE", 503),
    _OTHER,
)


def status_of(error: errors.SidecodeError) -> Status:
    return next(status for status in STATUSES if isinstance(error, status.error))


def error_for(code: str | int, message: str) -> errors.SidecodeError:
    """`code` is a gRPC status's name or an HTTP status."""
    status = next((status for status in STATUSES if code in (status.grpc, status.http)), _OTHER)
    return status.error(message)
