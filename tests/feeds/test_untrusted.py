"""Damaged and lying messages end in a clear error, or in the right values."""

import contextlib
import errno
import os
from unittest import mock

import numpy as np
import pytest
from feeds.feeding import jumping
from google.protobuf.message import DecodeError

import sidecode
from sidecode.arrays import as_dataset
from sidecode.feed.trials import TrialStream
from sidecode.options import make_request
from sidecode_core.feed.frames import PAST_SIDES
from sidecode_core.v1.feed_pb2 import FeedOpen, FrameDown, FrameUp, Update
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice
from sidecode_core.v1.race_pb2 import RaceSettings
from sidecode_core.v1.transfer_pb2 import Down, Dtype, Open, Up
from sidecode_server.feed.in_memory import InMemoryFeed
from sidecode_server.reception import receive

OPENING = Up(open=Open(version=2, name="buoy", feed=FeedOpen()))
ROW = {"dtype": Dtype.INT16, "shape": [4], "lossless": True}


class Recorder(InMemoryFeed):
    def __init__(self, sides):
        super().__init__(sides)
        self.heard = []

    def answer(self, serialized):
        self.heard.append(serialized)
        return super().answer(serialized)


def replay(messages, sides=()):
    server = InMemoryFeed(dict(sides))
    return server, [server.answer(message) for message in messages]


def frame(layout=ROW, **fields):
    return Up(open=Open(**layout), frame=FrameUp(**{"rows": 1, **fields}))


def whole(**fields):
    opening = Open(**{"version": 2, "name": "buoy", **ROW, **fields})
    return [Up(frame=FrameUp(whole=True)), Up(open=opening)]


def test_damage_never_stores_other_values(rng):
    frames, side = jumping(rng, 4, (200,))
    frames[3, 5], frames[3, 9] = np.nan, 1e9
    sides = {"side": as_dataset(side)}
    stream = TrialStream(recorder := Recorder(sides), ["side"], {"max_error": 0.01})
    stream.extend(frames[:3])
    truth, before = stream.server.stored(), recorder.heard[:]
    stream.close()
    stream = TrialStream(recorder, ["side"], {"max_error": 0.01})
    assert stream.send(frames[3]).codec == "polar"
    after = recorder.heard[len(before) :]
    manifest = make_request(truth, [], lossless=True).manifest
    for which, message in enumerate(after):
        for at in rng.choice(len(message), min(len(message), 25), replace=False):
            flipped = bytes([*message[:at], message[at] ^ 1 << rng.integers(8), *message[at + 1 :]])
            server = InMemoryFeed(sides)
            server.append(truth, 0, manifest, None, [], "before")
            damaged = flipped if at % 3 else message[:at]
            with contextlib.suppress(sidecode.SidecodeError, DecodeError):
                for each in [*after[:which], damaged, *after[which + 1 :]]:
                    server.answer(each)
            stored = server.stored().arrays[0]
            assert stored.tobytes() == stream.result[: len(stored)].tobytes()


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([Up(bits=b"x")], "begin with its description"),
        ([Up(frame=FrameUp(rows=1))], "needs a target"),
        ([frame(rows=0)], "give its rows"),
        ([frame(rows=2**32 - 1)], "whole"),
        ([frame({**ROW, "shape": [2**40]})], "limit"),
        ([frame({**ROW, "sides": ["secret"]})], "only its variables"),
        ([frame(updates=[Update(variable=1)])], "variables"),
        ([frame(updates=[Update(grid=Lattice(step=np.nan))])], "out of range"),
        ([frame(updates=[Update(repairs=Lattice(front_end=FrontEnd.WAVELET))])], "wavelet"),
        ([frame(updates=[Update(mask=b"", gap_values=b"abc")])], "packed values"),
        ([frame(), frame({**ROW, "shape": [5]})], "its shape"),
        (whole(name="other"), "opening did not"),
        (whole(sides=["secret"]), "opening did not"),
        (whole(race=RaceSettings()), "opening did not"),
        (whole(model="secret"), "opening did not"),
        (whole(predict=True), "opening did not"),
        (whole(shape=[]), "rows"),
    ],
)
def test_a_lie_is_refused(messages, cause):
    with pytest.raises(sidecode.SidecodeError, match=cause):
        replay(message.SerializeToString() for message in [OPENING, *messages])


def test_a_message_before_the_last_is_answered_is_refused():
    feed = receive(OPENING, InMemoryFeed({}), None)
    feed.admit(OPENING)()
    assert feed.load == 0
    feed.admit(frame())
    assert feed.load == 4
    with pytest.raises(sidecode.ProtocolError, match="out of turn"):
        feed.admit(frame())


def test_a_frame_that_fails_its_digest_is_sent_again(rng):
    class Garbler(InMemoryFeed):
        def answer(self, serialized):
            message = Up.FromString(serialized)
            if message.frame.coded and self._length == 1:
                message.frame.coded = message.frame.coded[::-1]
            return super().answer(message.SerializeToString())

    frames = rng.integers(100, size=(4, 30))
    stream = TrialStream(Garbler({}), [], {"lossless": True})
    assert [stream.send(each).round_trips for each in frames] == [1, 2, 1, 1]
    np.testing.assert_array_equal(stream.result, frames)


@pytest.mark.parametrize(
    "reply",
    [Down(), Down(bits=b"\x14\x03"), Down(frame=FrameDown(level=0), bits=b"\x34")],
    ids=["nothing", "no step", "for ever"],
)
def test_a_server_that_talks_nonsense_is_not_obeyed(reply):
    class Liar(InMemoryFeed):
        def answer(self, serialized):
            is_opening = Up.FromString(serialized).open.HasField("feed")
            return (
                Down(frame=FrameDown(offer_over=1)) if is_opening else reply
            ).SerializeToString()

    with pytest.raises(sidecode.ProtocolError):
        TrialStream(Liar({}), [], {"lossless": True}).send(np.arange(50) ** 2)


def test_a_model_does_not_see_the_stored_rows():
    opening = Up(open=Open(version=2, name="buoy", model="m", predict=True, feed=FeedOpen()))
    messages = [opening, *whole(model="m", predict=True, sides=PAST_SIDES)]
    with pytest.raises(sidecode.ProtocolError, match="opening did not"):
        replay(message.SerializeToString() for message in messages)


def test_a_frame_that_the_disk_cannot_hold_is_refused_at_once(monkeypatch):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(os, "posix_fallocate", mock.Mock(side_effect=full))
    with pytest.raises(sidecode.SidecodeError, match="No space left"):
        replay(message.SerializeToString() for message in [OPENING, *whole(shape=[1 << 26])])
