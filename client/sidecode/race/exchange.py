"""The sender's part in the paper's three steps: LSBs, feedback, acknowledgement."""

from collections.abc import Generator

import numpy as np

from sidecode.chunk import Chunk
from sidecode_core.errors import ProtocolError
from sidecode_core.race.candidates import Candidates, Indices
from sidecode_core.race.cells import Integers
from sidecode_core.race.prefix import MOST_BITS, Prefix
from sidecode_core.race.range_coder import Reader, Writer
from sidecode_core.v1.race_pb2 import RacePlan
from sidecode_core.v1.transfer_pb2 import Down, Up

_TRACED_BLOCKS = 4


def send_indices(
    chunk: Chunk, candidates: Candidates, winners: Indices, order: Down, message: Up
) -> Generator[Up, Down, Down]:
    """Follows the plan in `order`, with the first bits in `message`. Returns the last reply."""
    settings, plan = chunk.header.message.race, order.race_plan
    planned = not plan.whole and not settings.bins
    first_bits = _first_bits(plan, order.bits, len(winners.arrivals) if planned else 0)
    prefix = Prefix(settings, candidates, plan, first_bits)
    writer = Writer()
    writer.counts(winners.arrivals, candidates.last_arrival)
    while True:
        places, radices = prefix.extend()
        digits = winners.coordinates[prefix.rows] // places % radices
        writer.digits(digits, radices)
        step = "whole index" if plan.whole else "LSBs" if prefix.instalments == 1 else "resent MSBs"
        _note_digits(chunk, f"sender's {step}", prefix.rows, digits, radices)
        message.bits = writer.finish()
        reply = yield message

        prefix.keep(~prefix.whole)
        if not prefix.is_checked or not prefix.rows.size:
            return reply
        reader, radices = Reader(reply.bits), prefix.feedback_radices
        guesses = reader.digits(radices)
        reader.finish()
        wrong = (guesses != prefix.feedback(winners.coordinates[prefix.rows])).any(axis=1)
        step = "hash" if settings.hash_bits else "MSBs"
        _note_digits(chunk, f"server's {step}", prefix.rows, guesses, radices)
        verdicts = ["wrong" if each else "right" for each in wrong[:_TRACED_BLOCKS]]
        _note(chunk, f"acknowledgement ({wrong.sum()} wrong)", prefix.rows, verdicts)

        writer, message = Writer(), Up()
        writer.counts(wrong.astype(np.int64), 1)
        prefix.keep(wrong)


def _first_bits(plan: RacePlan, coded: bytes, blocks: int) -> Integers:
    if not blocks:
        return np.zeros(0, np.int64)
    if plan.bits > MOST_BITS:
        raise ProtocolError(f"the server plans prefixes of {plan.bits} bits")
    reader = Reader(coded)
    excess = reader.counts(blocks, MOST_BITS)
    reader.finish()
    return plan.bits + excess


def _note_digits(
    chunk: Chunk, step: str, rows: Integers, digits: Integers, radices: Integers
) -> None:
    shown = [
        " ".join(f"{digit}/{radix}" for digit, radix in zip(*block, strict=True))
        for block in zip(digits[:_TRACED_BLOCKS], radices[:_TRACED_BLOCKS], strict=True)
    ]
    _note(chunk, step, rows, shown)


def _note(chunk: Chunk, step: str, rows: Integers, shown: list[str]) -> None:
    if shown:
        listed = ", ".join(f"#{row} {text}" for row, text in zip(rows, shown, strict=False))
        chunk.note(f"   {step}, {len(rows)} blocks: {listed}{', ...' * (len(rows) > len(shown))}")
