"""What the other end is told when a request fails."""

import logging

from sidecode_core.errors import SidecodeError

_log = logging.getLogger(__name__)


def explain(fault: Exception) -> SidecodeError:
    """Refusals pass as they are. The server's own faults are logged in full, and told in brief."""
    if isinstance(fault, SidecodeError):
        return fault
    _log.error("A request failed.", exc_info=fault)
    return SidecodeError(f"the server failed with {type(fault).__name__}: its log has the details")
