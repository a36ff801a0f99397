"""The account that both ends keep of a plane: which bits of its index have been sent."""

import numpy as np

from sidecode_core.binning.frames import Positions
from sidecode_core.binning.messages import Ask
from sidecode_core.binning.order import bit_order
from sidecode_core.errors import ProtocolError
from sidecode_core.jit import kernel

_SHAPED_DESIGN = 1


class Ledger:
    def __init__(self, size: int) -> None:
        self.size, self.design = size, 0
        self.prefix = 0  # So many positions of the order are sent,
        self.probe = 0  # and all positions below this one.

    @property
    def begun(self) -> bool:
        return bool(self.prefix or self.probe)

    def enter(self, ask: Ask) -> Positions | None:
        """The positions of the index that answer `ask`, or None for the frame itself, whole."""
        if self.prefix + ask.bits > self.size or ask.probe > self.size:
            raise ProtocolError("the server asked for more bits than a plane has")
        if self.prefix and ask.bits and ask.design != self.design:
            raise ProtocolError("the server changed a plane's order midway")
        if self.probe and ask.probe:
            raise ProtocolError("the server probed a plane twice")
        whole, start = ask.bits == self.size and not self.begun, self.prefix
        self.prefix, self.probe = start + ask.bits, self.probe or ask.probe
        if whole:
            return None
        if not ask.bits and not ask.probe:
            return np.zeros(0, np.uint32)
        self.design = ask.design if ask.bits else self.design
        order = bit_order(self.size, self.design)
        positions = order[start : self.prefix]
        if self.probe:
            selected = np.empty_like(positions)
            positions = selected[: _select_at_least(positions, self.probe, selected)]
        if ask.probe:
            unsent, earlier = np.ones(ask.probe, bool), order[:start]
            unsent[earlier[earlier < ask.probe]] = False
            positions = np.concatenate([np.flatnonzero(unsent).astype(np.uint32), positions])
        positions.flags.writeable = False  # As `order` is, so that kernels compile for one type.
        return positions

    def enter_seeded(self) -> Positions:
        """The positions that come from the seed, if this is the lowest plane of a shaped block."""
        positions = self.enter(Ask(self.size * 11 // 20, design=_SHAPED_DESIGN))
        assert positions is not None
        return positions


@kernel
def _select_at_least(positions: Positions, minimum: int, selected: Positions) -> int:
    """Write `positions[positions >= minimum]` to `selected`, and return their count."""
    count = 0
    for position in positions:
        selected[np.uint64(count)] = position
        count += position >= minimum
    return count
