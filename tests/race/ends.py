"""Pairs to send, and both ends wired together with a hand on the messages between them."""

import numpy as np

from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server.in_memory import InMemoryServer


def gaussian_pair(count, seed=0):
    """The paper's: a standard normal source, and a side with noise of variance 0.01."""
    source, noise = np.random.default_rng(seed).normal(size=(2, count))
    return source, source + 0.1 * noise


def rms(errors):
    return np.sqrt(np.mean(np.square(errors, dtype=np.float64)))


def sender_of(source, sides=1, **keywords):
    return Sender(source, make_request(source, [f"side{at}" for at in range(sides)], **keywords))


def converse(source, side, on_up=None, on_down=None, **keywords):
    """The server's array for a one-chunk transfer. A hook gets a message's number, and edits it."""
    sender, server = sender_of(source, **keywords), InMemoryServer([side])
    (message,) = sender.start()
    for number in range(100):
        if on_up:
            on_up(number, message)
        reply = Down.FromString(server.answer(message.SerializeToString()))
        if on_down:
            on_down(number, reply)
        following = list(sender.receive(reply))
        if sender.done:
            return server.array if server.summary else None
        (message,) = following
    raise AssertionError("the transfer never ends")
