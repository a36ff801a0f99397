"""A user's own torch module as a density model."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sidecode_core.dataset import Array
from sidecode_core.errors import InputError
from sidecode_core.header import Header
from sidecode_server.models.density import DEVIATIONS_PER_SCALE, DensityModel, Mixture
from sidecode_server.models.layers import first_line
from sidecode_server.slot import Slot

_BATCH, _MOST_COMPONENTS = 1 << 14, 16


class ModuleDensity(DensityModel):
    """The module maps (values, sides) to logits, means and deviations, each (values, K).

    It is given the side values at each place, as float32 with NaN in their gaps, on its own device.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module.eval()  # In training mode, a transfer would change its statistics.
        tensors = itertools.chain(module.parameters(), module.buffers())
        self._device = next(tensors, torch.empty(0)).device

    def check(self, header: Header, sides: Sequence[Array]) -> None:
        if not sides:
            raise InputError("the model needs side data")
        self._run(torch.zeros(2, len(sides)))

    def expect(self, slot: Slot) -> Mixture:
        sides = torch.stack([torch.tensor(side.ravel()).float() for side in slot.sides], 1)
        logits, means, deviations = torch.cat([*map(self._run, sides.split(_BATCH))], 1).mT
        fields = logits.softmax(0), means, deviations / DEVIATIONS_PER_SCALE
        return Mixture(*(np.ascontiguousarray(each).reshape(-1, *slot.shape) for each in fields))

    @torch.no_grad()
    def _run(self, sides: Tensor) -> Tensor:
        try:
            outputs = torch.stack(tuple(self._module(sides.to(self._device))))
        except Exception as fault:  # A user's code may raise anything.
            cause = first_line(fault)
            raise InputError(f"the model fails on {sides.shape[1]} side arrays: {cause}") from fault
        if outputs.shape[:-1] != (3, len(sides)) or not 0 < outputs.shape[-1] <= _MOST_COMPONENTS:
            raise InputError(
                f"the model must give logits, means and deviations, each of shape ({len(sides)}, K)"
                f" with K up to {_MOST_COMPONENTS}, not {tuple(outputs.shape)} in all"
            )
        return outputs.cpu().to(torch.promote_types(outputs.dtype, torch.float32))
