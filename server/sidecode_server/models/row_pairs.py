"""Past pairs of rows as training data, and the training that every model of rows shares."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from sidecode_core import gaps
from sidecode_core.errors import InputError
from sidecode_server.models.layers import Affine, perceptron
from sidecode_server.models.network import Network
from sidecode_server.models.rows import RowModel, check_encoders

_BATCH, _RATE, _DECAY = 256, 6e-3, 0.02
_HIDDEN, _PROJECTED = 128, 32
_CHECKS, _MOST_HELD_BACK, _LEAST_ROWS = 20, 4096, 20

Advance = Callable[[int], object]


class Pairs:
    """The rows that have no gaps, and the way from their sides to a context."""

    def __init__(
        self,
        source: ArrayLike,
        sides: Sequence[ArrayLike],
        encoders: Sequence[nn.Module] | None,
        head: nn.Module | None,
    ) -> None:
        if not isinstance(sides, Sequence):
            raise InputError(f"sides must be a list of arrays, not a {type(sides).__name__}")
        values, *arrays = map(_singles, (source, *sides))
        if (missing := gaps.find(np.ascontiguousarray(values))[0]) is not None:
            values = np.where(missing, np.nan, values)
        if {len(side) for side in arrays} != {len(values)}:
            counts = [len(side) for side in arrays]
            raise InputError(f"the source has {len(values)} rows, and its sides have {counts}")
        self._shape, self._shapes = values.shape, [side.shape[1:] for side in arrays]
        self._whole = np.logical_and.reduce(
            [np.isfinite(_flat(each)).all(1) for each in (values, *arrays)]
        )
        if (count := int(self._whole.sum())) < _LEAST_ROWS:
            raise InputError(f"{count} rows have no gaps: fitting needs {_LEAST_ROWS} or more")
        self.rows, self.width = self.beside(values), math.prod(values.shape[1:])

        arrays = [side[self._whole] for side in arrays]
        if encoders is not None:
            check_encoders(encoders, sides)
            each = zip(encoders, arrays, strict=True)
            arrays = [Network("an encoder", net, side.shape[1:], True)(side) for net, side in each]
        self._sides = [torch.from_numpy(_flat(side)) for side in arrays]
        # A head expects the context as it is. Otherwise a wide side is boiled down, once a row.
        self._learns = encoders is None and head is None
        self._learnt = nn.ModuleList(
            _projection(side) if self._learns else nn.Identity() for side in self._sides
        )
        self._encoders, self._head = encoders, head

    def beside(self, values: ArrayLike) -> Tensor:
        """What broadcasts to the source, as rows."""
        given = _singles(values)
        try:
            rows = np.broadcast_to(given, self._shape)[self._whole]
        except ValueError:
            raise InputError(f"{given.shape} does not broadcast to {self._shape}") from None
        return torch.from_numpy(_flat(rows))

    def context(self, at: Tensor) -> Tensor:
        return torch.cat(
            [net(side[at]) for net, side in zip(self._learnt, self._sides, strict=True)], 1
        )

    def network(self, means: Tensor, deviations: Tensor, outputs: int) -> nn.Sequential:
        """It takes inputs with these moments, then the context."""
        with torch.no_grad():
            context = self.context(torch.randperm(len(self.rows))[:_MOST_HELD_BACK])
        centre, spread = (0, 1) if self._learns else moments(context)
        blank = torch.zeros(context.shape[1])
        means, deviations = (
            torch.cat([means, blank + centre]),
            torch.cat([deviations, blank + spread]),
        )
        body = perceptron(len(means), _HIDDEN, _HIDDEN, _HIDDEN, outputs)
        return nn.Sequential(_standardiser(means, deviations), *body)

    def train(
        self, network: nn.Module, loss: Callable[[Tensor], Tensor], steps: int, advance: Advance
    ) -> None:
        """It ends with the weights that did best on some rows held back."""
        whole, order = nn.ModuleList([network, self._learnt]), torch.randperm(len(self.rows))
        held = min(len(order) // 10, _MOST_HELD_BACK)
        checked, learnt = order[:held].repeat(_MOST_HELD_BACK // held), order[held:]
        optimiser = torch.optim.AdamW(whole.parameters(), weight_decay=_DECAY, fused=True)
        length = max(steps + 1, 11)  # At 10, torch divides by a warm-up of no steps.
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, length, pct_start=0.1)
        least, best = math.inf, copy.deepcopy(whole.state_dict())
        for left in reversed(range(steps)):
            optimiser.zero_grad()
            loss(learnt[torch.randint(len(learnt), (_BATCH,))]).backward()
            nn.utils.clip_grad_norm_(whole.parameters(), 5.0, foreach=True)
            optimiser.step()
            schedule.step()
            advance(1)
            if left % (steps // _CHECKS + 1) == 0:
                with torch.no_grad(), torch.random.fork_rng([]):
                    torch.manual_seed(0)
                    if (score := float(loss(checked))) < least:
                        least, best = score, copy.deepcopy(whole.state_dict())
        whole.load_state_dict(best)

    def model(self, **parts: Any) -> RowModel:
        encoders = self._encoders
        if self._learns:
            # A row of one number has no axis to flatten.
            flat = [nn.Flatten() if shape else nn.Unflatten(0, (-1, 1)) for shape in self._shapes]
            encoders = [nn.Sequential(*each) for each in zip(flat, self._learnt, strict=True)]
        return RowModel(self.width, self._shapes, encoders=encoders, head=self._head, **parts)


def _singles(given: Any) -> NDArray[np.float32]:
    """With NaN for what is masked."""
    if isinstance(given, Tensor):
        given = given.float().numpy(force=True)
    elif np.ma.is_masked(given):
        given = given.astype(np.float32).filled(np.nan)
    return np.array(given, np.float32, ndmin=1, copy=None)


def _flat(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


def moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    deviations = rows.std(0)
    return rows.mean(0), torch.where(deviations > 0, deviations, 1)


def _standardiser(means: Tensor, deviations: Tensor) -> Affine:
    return Affine(means.shape, 1 / deviations, -means / deviations)


def _projection(side: Tensor) -> nn.Module:
    means, deviations = moments(side)
    if side.shape[1] <= _PROJECTED:
        return _standardiser(means, deviations)
    # Pixels that hardly ever change must not be magnified.
    deviations = deviations.clamp(float(side.std(0).quantile(0.75)))
    return nn.Sequential(
        _standardiser(means, deviations), perceptron(len(means), _HIDDEN, _PROJECTED)
    )
