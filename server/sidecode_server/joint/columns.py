"""Rows that came as one array, stored as the table that they were."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from sidecode_core.header import Header
from sidecode_core.joint.columns import as_stored
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Outcome
from sidecode_server.holdings import Destination


class ByColumn:
    """A `Destination`. A chunk of rows has the number and the outcome of its first column."""

    def __init__(self, table: Destination, rows: Header) -> None:
        self._table, self._rows = table, rows
        self.staged = {at: it for at, it in table.staged.items() if at < len(rows.boxes)}

    def stage(self, number: int, values: NDArray[Any], outcome: Outcome) -> None:
        first, *others = as_stored(self._rows, values)
        for at, column in enumerate(others, 1):
            self._table.stage(at * len(self._rows.boxes) + number, column, Outcome())
        self._table.stage(number, first, outcome)  # Last, for it says that the others are there.

    def publish(self, summary: Summary, rounds: Sequence[Round]) -> None:
        self._table.publish(summary, rounds)
