"""One chunk as its decoder sees it."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.device import Device
from sidecode_core.gaps import Mask
from sidecode_core.header import Header
from sidecode_core.marks import NO_MARKS, Marks
from sidecode_core.v1.transfer_pb2 import Down, Outcome, Seal, Up

if TYPE_CHECKING:
    from sidecode_server.models.base import DecoderModel


@dataclass
class Slot:
    header: Header
    index: int
    shape: Shape  # At least one axis.
    device: Device = Device.CPU
    sides: list[NDArray[np.floating[Any]]] = field(default_factory=list)  # NaN in their gaps.
    model: "DecoderModel | None" = None  # The one that the sender named.
    # In place of `sides` for a model that pairs rows: those of this chunk's rows, as stored.
    side_rows: list[NDArray[Any]] = field(default_factory=list)
    marks: Marks = NO_MARKS
    gaps: Mask | None = None
    predictions: NDArray[Any] | None = None  # Where the decoder makes them on its way.
    seal: Seal = field(default_factory=Seal)  # The last that the sender gave.
    outcome: Outcome = field(default_factory=Outcome)  # The decoder adds its bits and blocks.

    @property
    def rounds_left(self) -> int:
        """The messages that may still be asked for."""
        return self.header.rounds - self.outcome.rounds

    @property
    def present(self) -> int:
        return math.prod(self.shape) - (0 if self.gaps is None else int(self.gaps.sum()))


@dataclass
class Decoded:
    """Arrays have the chunk's shape and dtype, and are writable. Their gaps may hold anything."""

    agreed: NDArray[Any]  # What the sender sealed.
    fused: NDArray[Any] | None = None  # Stored in its place, if given.
    fused_error: float = 0.0  # Its estimated RMSE, as a multiple of the target's figure.
    may_differ: bool = False  # The sender chose a mode that can mismatch by design.


# A decoder yields replies and is sent the sender's messages. It returns None to give up on binning.
Decoding = Generator[Down, Up, Decoded | None]
