"""The vectors printed in docs/protocol-race.md."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from race import oracle
from race.ends import converse, sender_of

from sidecode_core.philox import derive
from sidecode_core.race import draws
from sidecode_core.race.candidates import CELL_WIDTHS, Cells, names_of
from sidecode_core.race.range_coder import Writer
from sidecode_core.v1.transfer_pb2 import Down

PAGE = (Path(__file__).parents[2] / "docs" / "protocol-race.md").read_text(encoding="utf-8")
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])


def test_keys_names_words_and_hashes():
    vector = VECTORS["draw"]
    seed, block = (np.array([vector[field]], np.uint64) for field in ("seed", "block"))
    keys = derive(seed, block, vector["stage"], vector["chunk"])
    coordinates = np.array([vector["coordinates"]])
    (name,) = names_of(coordinates)
    words = draws.draw(keys[0], name, vector["arrival"], 0)
    hashes = Cells(keys, 2, 1.0, 1.0).hashes(np.arange(1), coordinates, 40)
    assert [f"{keys[0]:016x}", f"{name:016x}"] == [vector["key"], vector["name"]]
    assert [f"{word:08x}" for word in words] == vector["words"]
    assert f"{hashes[0, 0]:010x}" == vector["hash_40"]


def test_normals():
    for word, fixed in VECTORS["normal"].items():
        assert draws.normal(np.uint64(int(word, 16))) == fixed / 2**24


def test_the_range_coder():
    vector, writer = VECTORS["coder"], Writer()
    writer.counts(np.array(vector["counts"]), vector["most"])
    writer.digits(np.array(vector["digits"]), np.array(vector["radices"]))
    assert writer.finish().hex() == vector["bytes"]


@pytest.mark.parametrize("vector", VECTORS["transfers"])
def test_the_sender_answers_recorded_replies_with_the_recorded_bits(vector):
    sender = sender_of(np.array(vector["source"]), **vector["options"])
    messages = list(sender.start())
    for reply in vector["down"]:
        messages += sender.receive(Down.FromString(bytes.fromhex(reply)))
    assert messages[0].race_pilot.SerializeToString().hex() == vector["race_pilot"]
    assert [message.bits.hex() for message in messages] == vector["up_bits"]


@pytest.mark.parametrize("vector", VECTORS["transfers"])
def test_the_server_ends_with_the_recorded_values_whatever_its_side(vector):
    result = converse(np.array(vector["source"]), np.zeros(5), **vector["options"])
    assert result.tolist() == vector["result"]


def test_a_sender_written_from_the_page_makes_the_same_message():
    """One round of cells, three values a block."""
    source, seen = np.random.default_rng(0).normal(size=20), []
    result = converse(
        source, source, lambda _, up: seen.append(up), noise=0.1, seed=9, max_rounds=1
    )
    pilot, width = seen[0].race_pilot, CELL_WIDTHS[2]
    half = int((pilot.spread + 9) / width) + 1
    blocks = np.append((source - pilot.centre) / pilot.unit, 0).reshape(7, 3)
    winners = []
    for number, block in enumerate(blocks):
        low, high, _, _ = oracle.philox(9, number, 0, 0, 0)
        winners.append(oracle.cell_winner(low | high << 32, block, 1, width, half))
    arrivals, cells, points = (np.ravel(part).tolist() for part in zip(*winners, strict=True))
    assert seen[0].bits == oracle.range_code(arrivals, 511, cells, [2 * half] * 21)
    assert result.tolist() == [point * pilot.unit + pilot.centre for point in points[:20]]
    assert f"| w | {' | '.join(f'{each:g}' for each in CELL_WIDTHS)} |" in PAGE
