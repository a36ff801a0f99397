"""One chunk as its encoder sees it."""

from collections.abc import Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sidecode.options import Request
from sidecode.source import Source
from sidecode_core import gaps
from sidecode_core.dataset import Array
from sidecode_core.target import Promise
from sidecode_core.v1.transfer_pb2 import Down, Seal, Up

if TYPE_CHECKING:
    from sidecode.frontends import Estimates

# An encoder yields messages and is sent the server's replies, until the server has the chunk.
Conversation = Generator[Up, Down, None]

_FARTHEST_ERROR = 16  # In RMSEs, of the codecs that cannot mend a value.


class Chunk:
    def __init__(self, request: Request, index: int, array: Array, variable: int = 0) -> None:
        self.request = request
        self.header = request.manifest.headers[variable]
        self.marks, elsewhere, packing = request.fills[variable]
        self.index = index
        # At least one axis, in C order and native byte order. It may be the caller's memory.
        self.values = np.ascontiguousarray(array[self.header.boxes[index]], self.header.dtype)
        self.gaps: gaps.Mask | None = None
        self.detected_fills: list[float] = []
        if self.header.target.promise is not Promise.JOINT:  # A quantizer takes whole rows.
            # Gaps travel exactly, which would disclose a measurement that is to get noise.
            strict = self.header.target.promise is Promise.NOISE
            has_limits = self.header.target.promise in (Promise.MAX_ERROR, Promise.RMSE)
            self.gaps, self.detected_fills = gaps.find(
                self.values, self.marks, elsewhere, packing, strict=strict, mask_isolated=has_limits
            )
        self.estimates: Estimates | None = None
        self.sealed: NDArray[Any] | None = None
        self.rounds_left = self.header.rounds  # Counting the message that is being made.

    @cached_property
    def source(self) -> Source:
        return Source(self.values, self.gaps, self.header.target)

    def present(self) -> NDArray[Any]:
        """The values that are not gaps, flat."""
        return self.source.present()

    def near_marks(self) -> gaps.Mask:
        """The values that such a codec might turn into what the variable declares missing."""
        return self.marks.near(self.source.floats, _FARTHEST_ERROR * self.header.target.figure)

    def strays(self, result: NDArray[Any]) -> gaps.Mask | None:
        """Where `result` would be read as missing and the source is not, if anywhere."""
        if (hits := self.marks.among(result)) is not None and self.gaps is not None:
            hits &= ~self.gaps
        return hits if hits is not None and hits.any() else None

    def exclude(self, outliers: gaps.Mask) -> None:
        """Carry these values exactly, as gaps. Only before the encoder's first message."""
        if outliers.any():
            self.gaps = outliers if self.gaps is None else self.gaps | outliers
            vars(self).pop("source", None)
            self.estimates = None

    def seal(self, reconstruction: NDArray[Any]) -> Seal:
        """Commit to what the server must end with: the chunk's shape and dtype, gaps filled in."""
        if self.gaps is not None:
            np.copyto(reconstruction, self.values, where=self.gaps)
        self.sealed = reconstruction
        digest = self.header.digest(self.index, reconstruction)
        return Seal(digest=digest, error=self.error(reconstruction))

    def error(self, reconstruction: NDArray[Any]) -> float:
        """The RMSE outside the gaps, as a multiple of the target's figure."""
        if not self.header.target.figure:
            return 0.0
        return self.source.errors(reconstruction).rms

    def note(self, text: str) -> None:
        """A line for `--trace`."""
        if self.request.trace:
            self.request.trace(text)
