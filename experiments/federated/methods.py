"""Each way to get the test rows to the head. Rates are in bits a row."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Unpack

import torch
from torch import Tensor, nn

import sidecode
from experiments.federated.networks import Head, minimise
from experiments.federated.on_demand import Answer, Halves, Judge, converse
from experiments.federated.quantisers import Codebook, EntropyCoder
from experiments.federated.tasks import VALUES, Task
from sidecode.options import Keywords
from sidecode.report import Report
from sidecode_server.models.layers import Affine
from sidecode_server.models.row_fitting import fit_density, fit_ratio
from sidecode_server.models.rows import RowModel

Channel = Callable[[Tensor], Tensor]  # From the values sent to those received.
Shape = Callable[[int, float], Codebook]

_REACHES = torch.arange(1, 4.1, 0.25).tolist()


class Result(NamedTuple):
    hits: Tensor  # For each test row.
    expected: float  # The accuracy on the training rows, which is all that a choice may look at.
    costs: dict[str, float]


@dataclass
class Methods:
    """Every method has the head tuned to its own errors: `head_steps`, or thrice on demand."""

    task: Task
    head_steps: int
    model_steps: int
    seed: int = 0  # Of the race.

    def uncompressed(self) -> Result:
        head, expected = self._tuned(lambda values: values)
        return Result(self._hits(head, self.task.test.source), expected, {"bits": 32 * VALUES})

    def fixed_length(self, codebook: Codebook) -> Result:
        """The only one with no message. Its bits are counted, and not rounded up to a whole."""
        head, expected = self._tuned(codebook.nearest)
        hits = self._hits(head, codebook.nearest(self.task.test.source))
        return Result(hits, expected, {"bits": codebook.fixed_bits(VALUES)})

    def entropy_coded(self, codebook: Codebook) -> Result:
        head, expected = self._tuned(codebook.nearest)
        examples, sent = (codebook.indices(rows.source).int().numpy() for rows in self.task[:2])
        coder = EntropyCoder(examples, len(codebook.points))
        message = coder.encode(sent)
        received = codebook.values(torch.from_numpy(coder.decode(message, len(sent))))
        return Result(self._hits(head, received), expected, {"bits": 8 * len(message) / len(sent)})

    def best_range(self, shape: Shape, count: int) -> Codebook:
        """That on which the head loses least."""
        rows, codebooks = self.task.train, [shape(count, reach) for reach in _REACHES]
        with torch.no_grad():
            return min(
                codebooks, key=lambda it: self.task.head.loss(it.nearest(rows.source), rows).item()
            )

    def published(self, variance: float, candidates: int, bins: int) -> Result:
        """Independent candidates, scored by a classifier. A wrong guess costs the whole index.

        The target is an RMSE, because so few candidates give noise that is not quite Gaussian,
        which the target `noise` refuses.
        """
        noise = math.sqrt(variance)
        head, expected = self._tuned(partial(_noisy, noise))
        source, side, _ = self.task.train
        model = fit_ratio(source, [side], noise, head=head.layers, steps=self.model_steps)
        protocol: Keywords = {"block": VALUES, "candidates": candidates, "bins": bins}
        protocol |= {"rmse": noise, "retransmit": "all"}
        return self._send(self.task.test.source, model, expected, **protocol)

    def cells(self, noise: float) -> Result:
        head, expected = self._tuned(partial(_noisy, noise))
        source, side, _ = self.task.train
        model = fit_density(source, [side], chained=False, head=head.layers, steps=self.model_steps)
        return self._send(self.task.test.source, model, expected, noise=noise, block=VALUES)

    def polar(self, step: float) -> Result:
        """All the rows at once, as whole numbers of steps."""
        head, expected = self._tuned(lambda values: (values / step).round() * step)
        examples, sent = ((rows.source / step).round().short() for rows in self.task[:2])
        scale = Affine([2 * VALUES], torch.tensor([step, 1.0]).repeat_interleave(VALUES))
        layers, side = nn.Sequential(scale, head.layers), self.task.train.side
        model = fit_density(examples, [side], 1, head=layers, steps=self.model_steps)
        return self._send(sent, model, expected, lossless=True, codec="polar")

    def on_demand(self, step: float, prices: Iterable[float]) -> Iterator[Result]:
        train, test, _ = self.task
        judge = Judge(self.task, step, 3 * self.head_steps)  # It is a head for every width.
        answer, examples = Answer(judge), (train.source / step).round()
        first = fit_density(examples, [train.side], 1, head=answer, steps=self.model_steps)
        reports: list[Report] = []

        def rehearse(values: Tensor, sides: list[Tensor]) -> Tensor:
            return answer.forward(torch.cat([values, *sides], 1))

        def transfer(values: Tensor, sides: list[Tensor]) -> Tensor:
            model, shapes = first, [(VALUES,)] * len(sides)
            if reports:
                model = RowModel(VALUES, shapes, density=Halves(judge), head=answer)
            reports.append(self._trial(values, sides, model, lossless=True, codec="polar"))
            return torch.tensor(reports[-1].predictions)

        for price in prices:
            judge.price = price
            reports.clear()
            with torch.no_grad():
                expected = train.chances(converse(train, step, rehearse)).mean().item()
            hits = test.chances(converse(test, step, transfer))
            yield Result(hits, expected, _costs(reports, len(hits)))

    def _tuned(self, channel: Channel) -> tuple[Head, float]:
        torch.manual_seed(0)
        head, rows = copy.deepcopy(self.task.head), self.task.train
        minimise(
            lambda batch: head.loss(channel(batch.source), batch),
            head.parameters(),
            rows,
            self.head_steps,
            rate=0.003,
        )
        return head, rows.hits(head(channel(rows.source), rows.side)).mean().item()

    def _hits(self, head: Head, received: Tensor) -> Tensor:
        return self.task.test.hits(head(received, self.task.test.side))

    def _send(
        self, values: Tensor, model: RowModel, expected: float, /, **keywords: Unpack[Keywords]
    ) -> Result:
        report = self._trial(values, [self.task.test.side], model, **keywords)
        hits = self.task.test.hits(torch.tensor(report.predictions))
        return Result(hits, expected, _costs([report], len(hits)))

    def _trial(
        self, values: Tensor, sides: list[Tensor], model: RowModel, /, **keywords: Unpack[Keywords]
    ) -> Report:
        keywords |= {"model": model, "predict": True, "seed": self.seed}
        return sidecode.trial(values, sides, **keywords)[1]


def _costs(reports: list[Report], rows: int) -> dict[str, float]:
    """The downlink's whole messages hold the predictions, and its payload does not."""
    return {
        "bits": sum(each.uplink_bits for each in reports) / rows,
        "message_bits": 8 * sum(each.uplink_bytes for each in reports) / rows,
        "downlink_bits": sum(each.downlink_bits for each in reports) / rows,
        "downlink_message_bits": 8 * sum(each.downlink_bytes for each in reports) / rows,
        "round_trips": sum(each.round_trips for each in reports),
    }


def _noisy(deviation: float, values: Tensor) -> Tensor:
    return values + deviation * torch.randn_like(values)
