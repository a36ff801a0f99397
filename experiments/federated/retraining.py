"""One more network at the sender, trained with the head for the quantiser that follows it."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from experiments.federated.networks import Rows, minimise
from experiments.federated.tasks import VALUES, Task
from sidecode_server.models.layers import perceptron
from sidecode_server.models.row_fitting import surprise

_HIDDEN, _COMPONENTS = 64, 3
_EARLIER = torch.ones(VALUES, VALUES).tril(-1)  # For each value, those that go before it.


def for_levels(task: Task, levels: int, steps: int) -> Task:
    """For `quantisers.scalar(levels, levels / 2)`, whose step is 1."""
    return _retrain(task, lambda values: values.tanh() * (levels - 1) / 2, None, [], steps)


def for_rate(task: Task, price: float, steps: int, *, given_side: bool) -> Task:
    """For rounding to whole numbers, where a nat sent costs `price` nats of the head's loss."""
    torch.manual_seed(0)
    prior = perceptron(3 * VALUES, _HIDDEN, _HIDDEN, 3 * _COMPONENTS)

    def cost(values: Tensor, side: Tensor) -> Tensor:
        parts = values[:, None] * _EARLIER, _EARLIER, side[:, None] * given_side
        outputs = prior(torch.cat(torch.broadcast_tensors(*parts), 2))
        return price * surprise(outputs, values, 1).sum(1).mean()

    return _retrain(task, lambda values: values, cost, [prior], steps)


def _retrain(
    task: Task,
    squeeze: Callable[[Tensor], Tensor],
    cost: Callable[[Tensor, Tensor], Tensor] | None,
    others: list[nn.Module],
    steps: int,
) -> Task:
    torch.manual_seed(0)
    change, head = perceptron(VALUES, _HIDDEN, _HIDDEN, VALUES), copy.deepcopy(task.head)

    def encode(rows: Rows) -> Tensor:
        return squeeze(rows.source + change(rows.source))

    def loss(rows: Rows) -> Tensor:
        # Uniform noise stands in for the rounding, which has no gradient.
        received = encode(rows) + torch.rand_like(rows.source) - 0.5
        return head.loss(received, rows) + (cost(received, rows.side) if cost else 0)

    minimise(loss, nn.ModuleList([change, head, *others]).parameters(), task.train, steps)
    with torch.no_grad():
        train, test = (rows._replace(source=encode(rows)) for rows in task[:2])
    return Task(train, test, head)
