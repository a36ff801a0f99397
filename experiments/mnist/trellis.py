"""A convolutional code along the batch, which says what part of the codebook each image may use.

An image puts `bits` into a shift register, and the register gives it one of 4 * 2^bits colours.
So only a quarter of the colours are open to it, but the sender chooses the whole path at once,
and nearly always arrives where a good codeword is. The images share the gain of a long code.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

FREE_BITS = 2  # Of a colour's number, which the path implies but does not spend.


class Trellis:
    def __init__(self, bits: int, memory: int) -> None:
        self.bits = bits
        # With these outer taps, paths that part or merge differ in colour.
        newest = 1 << np.arange(bits)
        inner = np.random.default_rng(0).integers(1, 1 << (bits + FREE_BITS), memory - bits)
        self._colours = np.zeros(1, np.int64)  # Of each content of the register.
        for tap in (*newest, *inner, *(newest << FREE_BITS)):
            self._colours = np.concatenate([self._colours, self._colours ^ tap])

    def cheapest(self, costs: Tensor) -> Tensor:
        """The path whose colours have the least sum of these (image, colour) costs."""
        return torch.from_numpy(_viterbi(costs.float().numpy(), self._colours, self.bits))

    def colours(self, path: Tensor) -> Tensor:
        register, colours = 0, []
        for step in path.tolist():
            register = (register << self.bits | step) % len(self._colours)
            colours.append(self._colours[register])
        return torch.from_numpy(np.array(colours))


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _viterbi(
    costs: NDArray[np.float32], colours: NDArray[np.int64], bits: int
) -> NDArray[np.int64]:
    states = len(colours) >> bits
    totals = np.full(states, np.inf)
    totals[0] = 0
    dropped = np.zeros((len(costs), states), np.uint8)  # The oldest bits, on the best way in.
    for image in range(len(costs)):
        before, totals = totals, np.full(states, np.inf)
        for oldest in range(1 << bits):
            for state in range(states):
                register = oldest * states + state
                total = before[register >> bits] + costs[image, colours[register]]
                better = total < totals[state]
                totals[state] = total if better else totals[state]
                dropped[image, state] = oldest if better else dropped[image, state]
    path, state = np.empty(len(costs), np.int64), int(totals.argmin())
    for image in range(len(costs) - 1, -1, -1):
        path[image] = state % (1 << bits)
        state = (int(dropped[image, state]) * states + state) >> bits
    return path
