"""A short, seeded run of the fuzzer."""

import numpy as np
import pytest

from benchmarks.fuzz import api, cases, conversations, files
from benchmarks.fuzz.scripts import SCRIPTS


def check(target, count):
    results = list(cases.run(target, range(count)))
    assert not {case.seed: case.finding for case in results if case.finding}
    assert any(case.refusal for case in results)


@pytest.mark.parametrize("name", files.TARGETS)
def test_damaged_files_are_refused_or_harmless(name):
    check(files.TARGETS[name], 40)


@pytest.mark.parametrize("name", SCRIPTS)
def test_damaged_conversations_are_refused_or_harmless(server, name):
    check(conversations.Stage(server.server.store, SCRIPTS[name]), 8)


def test_the_api_keeps_to_its_schema(server, tmp_path):
    server.server.declare_ready()
    is_sound, report = api.check(server.address, server.url, 5, 0, tmp_path)
    assert is_sound, report


@pytest.mark.parametrize(
    ("fault", "words"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: np.empty(1 << 27), "bytes")]
)
def test_the_fuzzer_notices(fault, words):
    assert words in next(cases.run(lambda *_: fault(), range(1))).finding
