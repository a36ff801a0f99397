"""Pairs of arrays, and the two ends of a transfer with a hand on the wire between them."""

import numpy as np

import sidecode
from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server.in_memory import InMemoryServer

BOUND = 0.02


def rough_pair(shape, seed=0):
    """White noise, of which only the side array can tell anything: 4.3 bits a value."""
    source, noise = np.random.default_rng(seed).normal(size=(2, *shape))
    return source.astype("f4"), (source + 0.05 * noise).astype("f4")


def smooth(shape, seed=0, width=0.08):
    """Of unit deviation, with frequencies up to about `width` cycles a place."""
    white = np.random.default_rng(seed).normal(size=shape)
    squares = sum(each**2 for each in np.ix_(*map(np.fft.fftfreq, shape)))
    field = np.fft.ifftn(np.fft.fftn(white) / (1 + squares / width**2) ** 2).real
    return ((field - field.mean()) / field.std()).astype("f4")


def send(source, sides, **keywords):
    """The report of a trial that kept its promise, at `BOUND` unless another target is given."""
    if not {"max_error", "rmse", "lossless"} & keywords.keys():
        keywords["max_error"] = BOUND
    result, report = sidecode.trial(source, sides, **{"seed": 1, **keywords})
    assert_promise(source, result, keywords)
    return report


def assert_promise(source, result, keywords):
    present = np.isfinite(source)
    assert result[~present].tobytes() == source[~present].tobytes()
    errors = result[present].astype(float) - source[present]
    if "max_error" in keywords:
        assert np.abs(errors).max(initial=0) <= keywords["max_error"]
    elif "rmse" in keywords:
        assert np.sqrt(np.mean((errors / keywords["rmse"]) ** 2)) <= 1.02
    else:
        assert result.tobytes() == source.tobytes()


def converse(source, sides, up=None, down=None, **keywords):
    """One chunk. `up` and `down` may alter each message in place, given its turn from 0.

    Returns the server, whose array has kept the promise, and all the messages in order.
    """
    names = [f"side{at}" for at in range(len(sides))]
    sender = Sender(source, make_request(source, names, seed=1, name="x", **keywords))
    server, messages = InMemoryServer(sides), []
    outbox = sender.start()
    while not sender.done:
        (message,), turn = outbox, len(messages) // 2
        assert turn < 100, "the conversation does not end"
        if up:
            up(turn, message)
        reply = Down.FromString(server.answer(message.SerializeToString()))
        if down:
            down(turn, reply)
        messages += [message, reply]
        outbox = sender.receive(reply)
    assert_promise(source, server.array, keywords)
    return server, messages
