"""First codewords, by greedy k-means++ under the terms' own cost."""

import numpy as np
from numpy.typing import NDArray

from sidecode.joint.lagrangian import Entries, Lagrangian, Terms, count_rows, select, take
from sidecode_core.joint.network import Floats, batches

Rows = NDArray[np.int64]

_SAMPLE_ROWS, _SAMPLE_VALUES = 16384, 1 << 21
_TRIALS = 3  # For each seed.
_MOST_AT_ONCE = 64
_ROUNDING = 1e-12  # Of a cost in float64, relative to its parts.


def sow(terms: Terms, size: int, generator: np.random.Generator) -> tuple[Entries, float]:
    """At most `size` seeds, and roughly a row's mean cost with them."""
    count, width = count_rows(terms), sum(term.values[0].size for term in terms.values())
    wanted = min(max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // width), 4 * size), count)
    sample = np.sort(generator.choice(count, wanted, replace=False))
    chosen, seeds, cost = _choose(take(terms, sample), size, generator)
    if len(chosen) < size and wanted < count:
        # The sample ran out of rows that differ, so it may have missed rare ones.
        parts = batches(count, width + size)
        costs = [Lagrangian(take(terms, part)).costs(seeds).min(axis=1) for part in parts]
        costliest = np.argsort(np.concatenate(costs))[-wanted:]
        seeds = _choose(take(terms, np.union1d(sample[chosen], costliest)), size, generator)[1]
    return seeds, cost


def _choose(terms: Terms, size: int, generator: np.random.Generator) -> tuple[Rows, Entries, float]:
    sample = Lagrangian(terms)
    alone, _ = sample.settle(np.arange(sample.rows, dtype=np.int32))  # Each row's own centroid.
    floors = _floors(sample, alone)
    chosen = [int(generator.integers(sample.rows))]
    costs = sample.costs(select(alone, chosen))[:, 0]
    while len(chosen) < size and (excess := np.maximum(costs - floors, 0)).any():
        # One more seed changes the odds little once there are many, so several share a pass.
        count = min(1 + len(chosen) // 16, _MOST_AT_ONCE, size - len(chosen))
        drawn = generator.choice(sample.rows, (count, _TRIALS), p=excess / excess.sum())
        offers = sample.costs(select(alone, drawn.ravel())).T.reshape(count, _TRIALS, -1)
        for tried, offered in zip(drawn, offers, strict=True):
            outcomes = np.minimum(offered, costs)
            best = outcomes.sum(axis=1).argmin()
            if costs[row := tried[best]] > floors[row]:
                chosen.append(row)
                costs = outcomes[best]
    return np.array(chosen), select(alone, chosen), max(costs.mean(), 0)


def _floors(sample: Lagrangian, alone: Entries) -> Floats:
    """What each row costs with its own centroid, and a little for rounding."""
    parts = np.array_split(np.arange(sample.rows), -(-sample.rows // _MOST_AT_ONCE))
    costs = np.concatenate([sample.costs(select(alone, part), part).diagonal() for part in parts])
    return np.asarray(costs + _ROUNDING * (np.abs(sample.baselines) + np.abs(costs)))
