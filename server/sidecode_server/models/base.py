"""What every named model offers. Each codec asks for more, of the kinds that it can use."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from sidecode_core.dataset import Array, Dataset
from sidecode_core.dataset.physical import physical_arrays
from sidecode_core.header import Header
from sidecode_server.slot import Slot


class DecoderModel:
    """One instance serves many transfers at once, so a transfer leaves nothing in it."""

    by_row = False  # Whether side arrays may have any shape, their rows paired with the source's.

    def row_arrays(self, side: Dataset, earlier: Sequence[Array]) -> list[Array]:
        """What a model that goes `by_row` reads of a side, after those of the sides before it."""
        return physical_arrays(side)

    def check(self, header: Header, sides: Sequence[Array]) -> None:
        """Raises `InputError` for a variable that it cannot serve."""

    def predictions(self, slot: Slot, decoded: NDArray[Any]) -> NDArray[Any] | None:
        """What its head says of each of a chunk's rows, or None if it has no head."""
        return None


def is_closed_form(name: str) -> bool:
    """Such a name holds the whole model, as in `gaussian:1,0.01`."""
    return name.partition(":")[0] == "gaussian"
