"""Binning's rounds with the decoding on the GPU. What to ask for is settled as on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.binning import blocks, frames
from sidecode_core.binning.blocks import MAX_WIDTH
from sidecode_core.binning.frames import Words
from sidecode_core.gpu.runtime import DeviceArray, download, empty, write
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning.block import Block
from sidecode_server.binning.calibration import Calibration, Guess, Outlook
from sidecode_server.binning.effort import Effort
from sidecode_server.binning.unbinner import Unbinner
from sidecode_server.gpu import advance as launch
from sidecode_server.gpu.advance import BLOCK, DONE, FRAME, INDEX, NOTHING, PLANE, WRONG_GUESS
from sidecode_server.gpu.beliefs import DeviceBeliefs

# Without a list, only its check speaks for a frame, and a wrong one wastes the planes above.
_ODDS_AGAINST, _CHECKS = 1.0, 20


@dataclass(frozen=True)
class _View:
    """The front, as the last launch saw it."""

    number: int
    below: Guess | None
    ahead: list[Outlook]

    @property
    def outlook(self) -> Outlook:
        return self.ahead[0]

    def outlooks(self, width: int, negligible: float) -> list[Outlook]:
        ends = (
            rise + 1 for rise, each in enumerate(self.ahead) if rise and each.upsets < negligible
        )
        return self.ahead[: next(ends, None)]


class _Block(Block):
    def __init__(self, part: slice, calibration: Calibration, effort: Effort) -> None:
        super().__init__(part.stop - part.start, _View(0, None, []), calibration, effort)
        self.part = part
        for plane in self.planes:
            plane.least_checks = _CHECKS
        self._span = self.planes[0].index.size
        self._outlier_share = calibration.outlier_share(self.size)

    def describe(self, planes: NDArray[Any], words: list[Words], at: int) -> tuple[float, ...]:
        """Fill in its `planes`, add their `words` from place `at`, and return its `BLOCK`."""
        if self._must_go_back():
            self._front = _View(0, None, [])
        for number in range(self._front.number, self.width):
            plane = self.planes[number]
            if plane.frame is not None:
                holding, held = FRAME, [plane.frame]
            elif plane.complete:
                holding, held = FRAME, [frames.frame_of(plane.index, self.size)]
            elif plane.check.length and not plane.failed:
                holding, held = INDEX, [plane.index, plane.known]
            else:
                break
            planes[number] = holding, at, plane.check.value, plane.check.length, 0, 0, 0, 0
            words += held
            at += len(held) * self._span
        return (
            self.part.start, self.size, self._span, self.width,
            min(self._effort.sample, 16 * self.size), self._check.value, self._check.length,
            self._outlier_share, self._front.number, 0, 0,
        )  # fmt: skip

    def conclude(self, block: Any, planes: list[Any], words: Words, integers: DeviceArray) -> None:
        """Take in the records as the kernel left them."""
        *_, front, ending, outliers = block
        below = self._front.below
        for number in range(self._front.number, front):
            _, at, _, _, *sums, length = planes[number]
            plane, outlook, excess = self.planes[number], Outlook(self.size, *sums), None
            if plane.frame is None:
                plane.believe(words[at : at + self._span].copy(), _ODDS_AGAINST)
                if not outlook.is_noise:
                    excess = self._calibration.learn(outlook, below, length)
            below = excess
        ahead = [Outlook(self.size, *plane[4:7]) for plane in planes[front : self.width]]
        self._front, self._upset_ahead = _View(front, below, ahead), ending == WRONG_GUESS
        if ending == DONE:
            self._calibration.learn_outliers(outliers, self.size)
            self.integers = download(integers[self.part])
        elif front == self.width:
            self._refuse_if_whole()
        elif planes[front][0] != NOTHING:
            self.planes[front].fail()


class DeviceUnbinner(Unbinner):
    """For steps of up to `size` values and `components`. It takes all its memory at the start."""

    def __init__(self, effort: Effort, size: int, components: int) -> None:
        super().__init__(effort)
        most_blocks = -(-size >> effort.block_depth)
        padded = 2 * size + 64
        self._records = empty(most_blocks, BLOCK), empty((most_blocks, MAX_WIDTH), PLANE)
        self._words = empty(2 * MAX_WIDTH * padded // 64, np.int64)
        self._uploaded = self._mixtures = empty(size * 3 * components, np.float32)
        self._orders, self._lows = empty(size, np.uint32), empty(size, np.int32)
        self._trees, self._integers = empty(2 * padded, np.float32), empty(size, np.int32)

    def _blocks(self, beliefs: Beliefs, depth: int) -> Sequence[Block]:
        assert depth <= launch.MOST_DEPTH
        if isinstance(beliefs, DeviceBeliefs):
            self._mixtures, size = beliefs.mixtures, beliefs.size
        else:
            mixtures = np.array([beliefs.weights, beliefs.means, beliefs.scales]).transpose(2, 0, 1)
            write(self._uploaded, mixtures)
            self._mixtures = self._uploaded[: mixtures.size].reshape(mixtures.shape)
            size = len(mixtures)
        made = [_Block(part, self._calibration, self._effort) for part in blocks.cut(size, depth)]
        write(self._orders, np.concatenate([blocks.shuffle(block.size) for block in made]))
        self._advance(made)  # With no bits yet, this only gives their outlooks.
        return made

    def _advance(self, waiting: Sequence[Any]) -> None:
        planes, words, records = np.zeros((len(waiting), MAX_WIDTH), PLANE), [np.zeros(1, int)], []
        for block, own in zip(waiting, planes, strict=True):
            records.append(block.describe(own, words, sum(each.size for each in words)))
        held = np.concatenate(words)
        targets = (*self._records, self._words)
        for target, array in zip(targets, (np.array(records, BLOCK), planes, held), strict=True):
            write(target, array)
        launch.advance.launch(
            len(waiting) * launch.advance.block_threads, *targets, self._mixtures, self._orders,
            self._lows, self._trees, self._integers,
        )  # fmt: skip
        found = (download(each, len(waiting)).tolist() for each in self._records)
        held = download(self._words, held.size)
        for block, record, own in zip(waiting, *found, strict=True):
            block.conclude(record, own, held, self._integers)
