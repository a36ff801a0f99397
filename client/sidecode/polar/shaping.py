"""A vector quantiser: integers near given points, whose lowest plane is a polar codeword.

Rounding leaves errors in a cube, which wastes a quarter of a bit. Here part of the lowest plane's
index is drawn from a seed, and so is free to send, and the decoder's own search finds the nearest
integers that agree with it. Their errors fill something close to a sphere.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.binning import blocks, frames
from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.cancellation import ListDecoder, Search
from sidecode_core.binning.ledger import Ledger

_SEARCH = Search(paths=4, spread=4.0)
_SHARPNESS = 4.25


def shape(points: NDArray[np.float32], seed: int) -> Integers:
    """Each integer is within 1 of its point; on dithered points, the error is `SHAPED_MSE`."""
    integers = np.empty(points.size, np.int32)
    for number, part in enumerate(blocks.cut(points.size, blocks.SHAPED_BLOCK_DEPTH)):
        size = part.stop - part.start
        places = blocks.shuffle(size)
        shuffled = points[part][places]
        floors = np.floor(shuffled)
        below = floors.astype(np.int32)
        # The squared distance to the odd neighbour less that to the even one.
        ratios = (1 - 2 * (shuffled - floors)) * (1 - 2 * (below & 1)).astype("f4")
        index, known = frames.empty_frame(size), frames.empty_frame(size)
        seeded = Ledger(size).enter_seeded()
        frames.write_bits(index, known, seeded, blocks.seeded_bits(seed, number, seeded.size))
        found = ListDecoder(size, _SEARCH).decode(ratios, _SHARPNESS, known, index)
        parities = frames.unpack(found.frames[found.costs.argmin()], size)
        integers[part][places] = below + ((below ^ parities) & 1)
    return integers
