"""All of a dataset but its measurements."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.dataset import clock, joining, packing
from sidecode_core.dataset.variable import Attributes, Variable
from sidecode_core.marks import Marks


@dataclass(frozen=True, eq=False)
class Labels:
    variables: Sequence[Variable]  # In the file's order. A name may be a path: "group/name".
    attrs: dict[str, Attributes] = field(default_factory=dict)  # By group; "" is the whole file.
    table: bool = False  # Then each variable is a column, and a name is never a path.

    @cached_property
    def measured(self) -> list[Variable]:
        """One for each of `Dataset.arrays`."""
        return [variable for variable in self.variables if variable.values is None]

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.measured]

    @cached_property
    def marks(self) -> list[Marks]:
        return [variable.marks for variable in self.measured]

    @cached_property
    def scales(self) -> list[float]:
        """The size of one stored unit in the user's units, in which targets are given."""
        return [abs(variable.scale) for variable in self.measured]

    @property
    def first_dim(self) -> str:
        """The axis along which rows are counted and appended."""
        return next(iter(self.measured[0].dims), "")

    @property
    def times(self) -> NDArray[np.datetime64] | None:
        """The moment of each row, if rows have one."""
        return self.times_along(self.first_dim)

    def times_along(self, dim: str) -> NDArray[np.datetime64] | None:
        if dim not in self._times:
            self._times[dim] = clock.moments([v for v in self.variables if v.dims == (dim,)])
        return self._times[dim]

    @cached_property
    def _times(self) -> dict[str, NDArray[np.datetime64] | None]:
        return {}

    def pack(self, like: "Labels | None" = None, *, limit_text: bool = True) -> bytes:
        """With `like`, the frame before, only what is new. Then `unpack` needs it too."""
        return packing.pack(self, like, limit_text)

    @classmethod
    def unpack(
        cls,
        data: bytes,
        shapes: Sequence[Shape],
        like: "Labels | None" = None,
        *,
        limit_text: bool = True,
    ) -> Self:
        """`shapes` are those of the dataset's arrays. Raises ProtocolError.

        `limit_text=False` is for data that a server has accepted, which must stay readable. Its
        text is then bounded only by deflate's ratio.
        """
        return cls(*packing.unpack(data, shapes, like, limit_text))

    def rows(self, span: slice) -> Self:
        """The labels of `array[span]`."""
        return self._with([self._cut(variable, span) for variable in self.variables])

    def as_row(self) -> Self:
        """The labels of `array[numpy.newaxis]`. A lone timestamp becomes the new axis's."""
        stamps = [v for v in self.variables if not v.dims and clock.moments([v]) is not None]
        dim = min(stamps, key=lambda v: v.name != "time").name if stamps else "frame"
        grown = (
            dataclasses.replace(
                v, dims=(dim, *v.dims), values=None if v.values is None else v.values[np.newaxis]
            )
            if v.values is None or not v.dims or not v.coordinate or self.table
            else v
            for v in self.variables
        )
        return dataclasses.replace(self, variables=list(grown), table=False)

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"], *, validate: bool = True) -> "Labels":
        """Join along the first axis. Descriptive attributes are taken from the first part.

        With `validate`, raise InputError unless the result represents every part exactly.
        """
        first = parts[0]
        variables = [
            joining.concatenate_variable(group, first.get_row_axis(group[0]), validate)
            for group in joining.group_by_name([part.variables for part in parts])
        ]
        return first._with(variables)

    def _with(self, variables: Sequence[Variable]) -> Self:
        return dataclasses.replace(self, variables=variables)

    def get_row_axis(self, variable: Variable) -> int | None:
        """Return the axis of `variable` along which rows are appended, if it has one."""
        named = self.first_dim and self.first_dim in variable.dims
        return variable.dims.index(self.first_dim) if named else None

    def _cut(self, variable: Variable, span: slice) -> Variable:
        if variable.values is None or (axis := self.get_row_axis(variable)) is None:
            return variable
        return dataclasses.replace(
            variable, values=variable.values[(slice(None),) * axis + (span,)]
        )
