"""How hard the polar decoder works for each value."""

import math
from dataclasses import dataclass, replace

from sidecode_core.binning.cancellation import Search
from sidecode_server import binning

# Up to here the bytes come first, at a few microseconds a value.
MOST_CAREFUL_VALUES = 1 << 20
# Each step has a fixed cost, which a small array makes up for with a little less care.
_MOST_BRISK_VALUES = 160_000
# Here a further step saves no more than its message costs, and a network has little to learn from.
MOST_SWIFT_VALUES = 1 << 14


@dataclass(frozen=True)
class Effort:
    binning: binning.Effort
    predictors: int  # Shifted side arrays that the guide is made of.
    neighbours: int  # Decoded values that each prediction reads.
    thorough: bool  # Whether the network sees the whole neighbourhood, or only its activity.
    hidden: int  # Units in each hidden layer, the constant among them.
    components: int
    samples: int  # The most values of a pass that one step learns from.
    enough: float  # A pass that has learnt from so many learns no more.
    epochs: float  # Training samples for each value that is about to be predicted.
    # For the planner: its misses beside the direct coder's, in bits, and the share that binning
    # adds to the first bit of a value. It adds little to the others.
    lead: float
    overhead: float
    hurried: bool = False  # Whether to take as few steps as when round trips are scarce.


CAREFUL = Effort(
    binning.CAREFUL, predictors=12, neighbours=40, thorough=True, hidden=48, components=3,
    samples=10_000, enough=math.inf, epochs=4.0, lead=0.25, overhead=0.1,
)  # fmt: skip
BRISK = replace(
    CAREFUL,
    binning=replace(binning.CAREFUL, search=Search(48, 11.5, 8.0), loss=1.12, sample=1 << 12),
    hidden=32,
    samples=1_500,
    enough=1_500,
    epochs=2.0,
)
FAST = Effort(
    binning.FAST, predictors=3, neighbours=14, thorough=False, hidden=1, components=2,
    samples=2_000, enough=1_000, epochs=0.03, lead=0.0, overhead=0.17,
)  # fmt: skip
SWIFT = replace(
    BRISK,
    binning=replace(BRISK.binning, sample=1 << 9),
    neighbours=10,
    thorough=False,
    hidden=1,
    samples=600,
    enough=500,
    lead=0.1,
    hurried=True,
)


def effort_for(values: int) -> Effort:
    if values > MOST_CAREFUL_VALUES:
        return FAST
    if values <= MOST_SWIFT_VALUES:
        return SWIFT
    return BRISK if values <= _MOST_BRISK_VALUES else CAREFUL
