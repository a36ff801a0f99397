"""The server's half of binning: it recovers integers from its beliefs and a few of their bits."""

from sidecode_server.binning.effort import CAREFUL, FAST, WIDE, Effort
from sidecode_server.binning.pacing import split_rounds
from sidecode_server.binning.unbinner import Unbinner

__all__ = ["CAREFUL", "FAST", "WIDE", "Effort", "Unbinner", "split_rounds"]
