import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from race import oracle
from scipy import stats

from sidecode_core.errors import ProtocolError
from sidecode_core.race.range_coder import Reader, Writer

DIGITS = st.integers(1, 2**60).flatmap(
    lambda radix: st.tuples(st.just(radix - 1) | st.integers(0, radix - 1), st.just(radix))
)


def code(counts, most, digits, radices):
    writer = Writer()
    writer.counts(np.array(counts, np.int64), most)
    writer.digits(np.array(digits, np.int64), np.array(radices, np.int64))
    return writer.finish()


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 20)), st.lists(DIGITS))
def test_the_bytes_are_the_oracles_and_read_back(counts, pairs):
    digits, radices = [digit for digit, _ in pairs], [radix for _, radix in pairs]
    coded = code(counts, 20, digits, radices)
    assert coded == oracle.range_code(counts, 20, digits, radices)
    reader = Reader(coded)
    assert reader.counts(len(counts), 20).tolist() == counts
    assert reader.digits(np.array(radices, np.int64)).tolist() == digits
    reader.finish()


@pytest.mark.parametrize("share", [0, 0.01, 0.38, 0.5, 1])
def test_acknowledgements_cost_their_entropy(share):
    wrong = np.random.default_rng(0).random(20_000) < share
    entropy = wrong.size * stats.entropy([wrong.mean(), 1 - wrong.mean()], base=2)
    assert entropy <= 8 * len(code(wrong, 1, [], [])) <= entropy + 24


def test_digits_of_any_radix_cost_its_logarithm():
    digits = np.random.default_rng(0).integers(0, 6, 10_000)
    assert len(code([], 0, digits, [6] * 10_000)) == pytest.approx(10_000 * np.log2(6) / 8, abs=2)


def test_a_message_of_another_length_is_refused():
    radices = np.full(20, 1000)
    coded = code([], 0, np.arange(20), radices)
    for altered in [*(coded[:length] for length in range(len(coded))), coded + b"\0"]:
        reader = Reader(altered)
        reader.digits(radices)
        with pytest.raises(ProtocolError):
            reader.finish()


@pytest.mark.parametrize("junk", [b"", b"\xff" * 300, np.random.default_rng(0).bytes(300)])
def test_junk_reads_as_numbers_in_range(junk):
    reader, radices = Reader(junk), np.array([3, 2**24 + 1, 2**60 - 7] * 50)
    counts, digits = reader.counts(50, 9), reader.digits(radices)
    assert ((counts >= 0) & (counts <= 9)).all()
    assert ((digits >= 0) & (digits < radices)).all()
