"""The server's part in the paper's three steps: LSBs, feedback, acknowledgement."""

from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.race.candidates import Candidates, Clues, Indices, names_of
from sidecode_core.race.prefix import Prefix
from sidecode_core.race.range_coder import Reader, Writer
from sidecode_core.v1.transfer_pb2 import Down, Outcome, Up
from sidecode_server.race.density import Density


def receive_indices(
    candidates: Candidates, prefix: Prefix, density: Density, message: Up, outcome: Outcome
) -> Generator[Down, Up, Indices]:
    """`density` is of the source, (blocks, block), and `message` has the first bits."""
    blocks = len(prefix.rows)
    reader = Reader(message.bits)
    found = Indices(reader.counts(blocks, candidates.last_arrival), np.zeros_like(prefix.moduli))
    residues, refused = np.zeros_like(prefix.moduli), np.empty((blocks, 0), np.uint64)

    def keep(still_open: NDArray[np.bool_]) -> None:
        nonlocal residues, refused
        residues, refused = residues[still_open], refused[still_open]
        prefix.keep(still_open)

    while True:
        places, radices = prefix.extend()
        residues += places * reader.digits(radices)
        reader.finish()
        outcome.uplink_bits += 8 * len(message.bits)
        if (residues >= candidates.size).any():
            raise ProtocolError("an index is past the last candidate")
        found.coordinates[prefix.rows] = residues
        keep(~prefix.whole)
        rows = prefix.rows
        if not rows.size:
            return found

        clues = Clues(found.arrivals[rows], residues, prefix.moduli, refused)
        guesses = density.guess(candidates, rows, clues)
        found.coordinates[rows] = guesses
        if not prefix.is_checked:
            return found
        writer = Writer()
        writer.digits(prefix.feedback(guesses), prefix.feedback_radices)
        reply = Down(bits=writer.finish())
        outcome.downlink_bits += 8 * len(reply.bits)
        message = yield reply

        reader = Reader(message.bits)
        wrong = reader.counts(len(rows), 1).astype(np.bool_)
        if prefix.instalments == 1:
            outcome.mismatches += int(wrong.sum())
        refused = np.column_stack([refused, names_of(guesses)])
        keep(wrong)
