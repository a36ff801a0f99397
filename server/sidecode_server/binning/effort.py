"""The server's choice between time and bits."""

import math
from dataclasses import dataclass

from sidecode_core.binning.cancellation import Search


@dataclass(frozen=True)
class Effort:
    block_depth: int
    search: Search
    loss: float  # The bits that this search wastes, relative to a list of 128.
    sample: int  # How many of a block's values stand for it in a forecast.
    sounding_price: (
        float  # The bits a value that measuring a plane's noise must save, for its time.
    )
    doubt: float = 1.0  # How far off the beliefs are taken to be at first, against the default's.


CAREFUL = Effort(20, Search(256, 14.0, 8.0), loss=0.92, sample=1 << 13, sounding_price=0.0)
FAST = Effort(18, Search(4, 7.0, 8.0), loss=1.6, sample=1 << 12, sounding_price=0.008)
# On a GPU, which keeps no list and takes no soundings.
WIDE = Effort(18, Search(1, 7.0), loss=2.7, sample=1 << 14, sounding_price=math.inf)
