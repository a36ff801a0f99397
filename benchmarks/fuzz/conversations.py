"""Real transfers into a real store, with one message damaged on its way up or down."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any, Self, cast

import numpy as np
from google.protobuf.message import DecodeError

from benchmarks.fuzz import mutations
from benchmarks.fuzz.cases import Case, Target
from benchmarks.fuzz.scripts import SCRIPTS, Script
from sidecode.call import Dial
from sidecode.link import Link
from sidecode_core.chunks import whole
from sidecode_core.device import Device
from sidecode_core.errors import (
    BusyError,
    ProtocolError,
    SidecodeError,
    UnknownNameError,
)
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.holdings import Holdings
from sidecode_server.reception import Endpoint, receive
from sidecode_server.storage.store import Store

Tamper = Callable[[bytes, Any], list[bytes]]  # From a message and its class, to what arrives.

_MAX_LOAD = 1 << 20  # Values. It keeps cases quick, as a server's capacity would.
_MAX_MESSAGES = 2000
_SENDERS = map(str, itertools.count())  # A store would take a sender's second case for a repeat.


@dataclass
class Wire:
    """It stands in for a `Dial`, and for its `Call`."""

    holdings: Holdings
    tamper: Tamper
    case: Case
    retry_seconds: float = 0
    passed: int = 0
    _endpoint: Endpoint | None = None
    _replies: deque[bytes] = field(default_factory=deque)

    def call(self) -> Self:
        self._endpoint, self._replies = None, deque()
        return self

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = end_writing = close

    def write(self, messages: Iterable[Up]) -> None:
        for message in messages:
            for arrived in self._carry(message):
                self._answer(_parse(Up, arrived))

    def read(self) -> Down:
        if not self._replies:
            raise ProtocolError("each end waits for the other, until the idle limit")
        return _parse(Down, self._replies.popleft())

    def _answer(self, message: Up) -> None:
        self._endpoint = self._endpoint or receive(message, self.holdings, Device.CPU)
        job = self._endpoint.admit(message)
        if self._endpoint.load > _MAX_LOAD:
            raise BusyError("the server is busy")
        self.case.load = max(self.case.load, self._endpoint.load)
        if job:
            self._replies.extend(self._carry(job()))

    def _carry(self, message: Up | Down) -> list[bytes]:
        self.passed += 1
        assert self.passed < _MAX_MESSAGES, "the conversation does not end"
        return self.tamper(message.SerializeToString(), type(message))


class Stage:
    """Plays a script, first as it is, to learn its length and its result."""

    def __init__(self, store: Store, script: Script) -> None:
        self._store, self._script = store, script
        self._sound: tuple[int, list[Any]] | None = None

    def __call__(self, random: Random, case: Case) -> None:
        if self._sound is None:
            self._script.prepare(self._store)
            try:
                self._sound = self._play(lambda data, _: [data], Case(0)), self._stored()
            except SidecodeError as error:
                raise AssertionError("the undamaged script fails") from error
        length, expected = self._sound
        victim = int(length * random.random() ** 3)  # The early messages have the most in them.
        try:
            self._play(partial(_damage, random, case, victim, []), case)
        finally:
            if self._script.is_exact and _differ(self._stored(), expected):
                raise AssertionError("wrong values were stored")

    def _play(self, tamper: Tamper, case: Case) -> int:
        for entry in self._store.entries():
            if not entry.name.startswith("side"):
                self._store.remove(entry.name)
        with contextlib.ExitStack() as pins:
            wire = Wire(self._store.holdings(pins, next(_SENDERS), Device.CPU), tamper, case)
            self._script.play(Link(cast(Dial, wire)))
        return wire.passed

    def _stored(self) -> list[Any]:
        with contextlib.ExitStack() as pins, contextlib.suppress(UnknownNameError):
            return [array[whole(array.shape)] for array in self._store.read("x", pins).arrays]
        return []


def targets(store: Store) -> Iterator[tuple[str, Target]]:
    return ((name, Stage(store, script)) for name, script in SCRIPTS.items())


def _damage(
    random: Random, case: Case, victim: int, earlier: list[bytes], data: bytes, kind: Any
) -> list[bytes]:
    earlier.append(data)
    if len(earlier) - 1 != victim:
        return [data]
    draw = random.random()
    if draw < 0.08:
        return random.choice(([], [data, data], [case.given(random.choice(earlier))]))
    if draw < 0.16:
        return [case.given(mutations.data(random, data))]
    message = kind.FromString(data)
    for _ in range(random.choice((1, 1, 2, 3))):
        mutations.message(random, message)
    return [case.given(message.SerializeToString())]


def _parse[Kind: (Up, Down)](kind: type[Kind], data: bytes) -> Kind:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ProtocolError("a message does not parse") from None


def _differ(stored: list[Any], expected: list[Any]) -> bool:
    """A feed may have stopped early."""
    pairs = zip(stored, expected, strict=False)
    return not all(np.array_equal(it, sound[: len(it)], equal_nan=True) for it, sound in pairs)
