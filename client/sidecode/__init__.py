"""Compress an array for a server that already holds a related one."""

import importlib
from typing import TYPE_CHECKING

from sidecode_core.errors import (
    AccessError,
    BusyError,
    ForbiddenError,
    InputError,
    LimitError,
    NameTakenError,
    ProtocolError,
    SidecodeError,
    UnavailableError,
    UnknownNameError,
)

if TYPE_CHECKING:
    from sidecode.admin import Admin
    from sidecode.feed.trials import trial_stream
    from sidecode.fitting import fit
    from sidecode.joint import JointQuantizer
    from sidecode.link import Link, connect
    from sidecode.report import Report
    from sidecode.sweeps import sweep
    from sidecode.trials import trial

__all__ = [
    "AccessError",
    "Admin",
    "BusyError",
    "ForbiddenError",
    "InputError",
    "JointQuantizer",
    "LimitError",
    "Link",
    "NameTakenError",
    "ProtocolError",
    "Report",
    "SidecodeError",
    "UnavailableError",
    "UnknownNameError",
    "connect",
    "fit",
    "sweep",
    "trial",
    "trial_stream",
]

# Loaded on first use: numba, gRPC and httpx are slow to import, and few programs need them all.
_MODULES = {
    "Admin": "admin",
    "JointQuantizer": "joint",
    "Link": "link",
    "Report": "report",
    "connect": "link",
    "fit": "fitting",
    "sweep": "sweeps",
    "trial": "trials",
    "trial_stream": "feed.trials",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
