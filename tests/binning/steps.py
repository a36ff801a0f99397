"""Seeded beliefs with integers drawn from them, and the two ends wired together."""

import numpy as np

from sidecode.polar.binning import Binner
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import split_rounds


def beliefs_of(size, weights, means, scales):
    fields = ([np.broadcast_to(row, size) for row in field] for field in (weights, means, scales))
    return Beliefs(*(np.array(field, np.float32) for field in fields))


def step(size, scale, seed=0, understated=1.0):
    """Scales spread log-normally about `scale`, and one value in ten is 2.5 times wilder."""
    rng = np.random.default_rng([seed, size])
    scales, means = scale * np.exp(0.8 * rng.normal(size=size)), 30 * rng.normal(size=size)
    noise = rng.logistic(size=size) * np.where(rng.random(size) < 0.1, 2.5, 1)
    integers = np.rint(means + scales * noise).astype(np.int32)
    believed = scales / understated
    return beliefs_of(size, (0.9, 0.1), (means, means), (believed, 2.5 * believed)), integers


def doubling(total):
    return [total >> halvings for halvings in range(total.bit_length() - 8, 0, -1)]


def converse(requests, answer):
    """What the server returned, and the requests that it made."""
    made, reply = [], None
    try:
        while True:
            made.append(requests.send(reply))
            reply = answer(made[-1])
    except StopIteration as end:
        return end.value, made


def transfer(unbinner, steps, shaped_seed=None):
    """A chunk in 62 rounds at most. Returns its uplink bits, with 3 bytes for each message."""
    for done, (beliefs, integers) in enumerate(steps):
        left, sizes = 62 - unbinner.rounds, [each.size for _, each in steps[done:]]
        rounds = split_rounds(left - 2, sizes)[0]
        spare = max(left - rounds - 2 * (len(sizes) - 1), 1)
        requests = unbinner.decode(beliefs, rounds, spare=spare, shaped_seed=shaped_seed)
        decoded, _ = converse(requests, Binner(integers, shaped_seed).answer)
        np.testing.assert_array_equal(decoded, integers)
    assert unbinner.rounds <= 62
    return unbinner.uplink_bits + 24 * unbinner.rounds
