"""How an encoder reasons about side data that it never sees.

The side rows are grouped into a few situations, each with a real row as its example. The encoder
knows their odds given its own row, so it can average a codeword's loss and length over them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sidecode.joint.learning import learn, sample_rows
from sidecode.joint.lloyd import k_means
from sidecode.joint.losses import Array
from sidecode.joint.predictor import Predictor
from sidecode_core.joint.network import Floats, Network, Tensors, batches
from sidecode_core.model_file import ModelFile

_MOST_SITUATIONS = 64
_ROWS_EACH = 20
_MOST_OUTPUTS = 1 << 25  # For all rows in all situations.
_PROBES = 8
_UNITS, _STEPS = 64, 2000


@dataclass(frozen=True)
class Situations:
    examples: Floats  # (situations, side values)
    odds: Network  # Of each, from a row.

    @classmethod
    def find(
        cls, rows: Array, side: Array, predictor: Predictor | None, generator: np.random.Generator
    ) -> Self:
        """Side rows belong together if they lead to the same predictions, or else are close."""
        outputs = 1 if predictor is None else predictor(rows[:1], side[:1]).size
        most = min(_MOST_SITUATIONS, len(rows) // _ROWS_EACH, _MOST_OUTPUTS // len(rows) // outputs)
        chosen = sample_rows(len(rows), rows[0].size + side[0].size + _PROBES * outputs, generator)
        rows = rows[chosen]
        traits = side = side[chosen]
        if predictor is not None:
            probes = (np.tile(row, (len(side), 1)) for row in rows[:_PROBES])
            traits = np.hstack([predictor(probe, side) for probe in probes])
            traits = traits if predictor.gives == "numbers" else np.sqrt(traits)  # As Hellinger.
        labels, means = k_means(traits, np.ones(len(traits)), max(most, 1), generator)
        by_distance = np.argsort(np.square(traits - means[labels]).sum(axis=1))
        central = by_distance[np.unique(labels[by_distance], return_index=True)[1]]
        odds = learn(rows, labels, _UNITS, _STEPS, generator, outcomes=len(central))
        return cls(side[central].astype(np.float64), odds)

    def shares(self, rows: Array) -> Array:
        """(rows, situations)."""
        parts = batches(len(rows), self.odds.widest)
        return np.concatenate([self.odds(rows[part]) for part in parts])

    def outputs(self, predictor: Callable[..., Array], rows: Array) -> Array:
        """(rows, situations, outputs)."""
        sides = (np.tile(example, (len(rows), 1)) for example in self.examples)
        return np.stack([predictor(rows, side) for side in sides], axis=1)

    def tensors(self) -> Tensors:
        return {"situations": self.examples} | self.odds.tensors("odds")

    @classmethod
    def read(cls, file: ModelFile, features: int, side_width: int) -> Self:
        examples = file.tensor("situations", None, side_width, dtype=np.float64)
        return cls(examples, Network.read(file, "odds", features, len(examples)))


def foresee(
    rows: Array, predictor: Callable[..., Array] | None, situations: Situations | None
) -> tuple[Array | None, Array]:
    """The predictor's outputs for each row in each situation, and the situations' shares."""
    if situations is None:
        outputs = None if predictor is None else predictor(rows)[:, None]
        return outputs, np.broadcast_to(1.0, (len(rows), 1))
    outputs = None if predictor is None else situations.outputs(predictor, rows)
    return outputs, situations.shares(rows)
