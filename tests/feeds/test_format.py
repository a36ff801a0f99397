"""The kernels against a plain decoder, and the vectors of docs/protocol-feed.md."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from direct.oracle import Fit, Model, Reader, f32, neighbours

from sidecode_core.direct.ranges import Stream
from sidecode_core.feed.follower import Follower
from sidecode_core.feed.levels import levels_of
from sidecode_server.feed.in_memory import InMemoryFeed

PAGE = Path(__file__).parents[2] / "docs" / "protocol-feed.md"
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])


class PlainFollower:
    """In the order of the page. `row` has one axis or two."""

    def __init__(self, row):
        self.row, taps = row, 12 if len(row) == 1 else 40
        self.steps = neighbours((99, *row), taps)
        self.model = Model(None, taps, 12, 1)
        self.model.scale_fit = Fit([0.5 / 12] * 12 + [0, 0.45, 0], 64)
        self.own = min(math.isqrt(2**19 // math.prod(row)), 18, taps)
        self.values, self.errors, self.borders, self.places, self.usual = {}, {}, {}, {}, {}

    def decode(self, packed, time, gaps):
        self.model.reader = Reader(packed)
        rows = [self.value((time, *at), gaps[at]) for at in np.ndindex(self.row)]
        return np.reshape(rows, self.row)

    def value(self, at, is_gap):
        model, values, errors = self.model, self.values, self.errors
        near = [tuple(np.add(at, step)) for step in self.steps]
        near = [p if min(p[1:]) >= 0 and np.less(p[1:], self.row).all() else None for p in near]
        nearest = next(filter(None, near))
        anchor = values.get((at[0] - 1, *at[1:]) if len(self.row) == 1 else nearest, f32(0))
        if is_gap:
            values[at], errors[at] = anchor, model.recent
            return 0
        border = self.borders.setdefault(tuple(map(bool, near)), Fit([0] * (model.taps + 1), 8))
        place = self.places.setdefault(at[1:], Fit([0] * (self.own + 1), 24))
        usual = self.usual.get(at[1:], f32(0))
        taps = [values.get(p, f32(0)) if p else anchor for p in near]
        sizes = [*(errors.get(p or nearest, f32(0)) for p in near[:12]), usual]
        change, scale = model.predict(border, anchor, taps, sizes)
        shared = float(anchor) + float(change)
        features = [float(tap) - shared if p else 0.0 for tap, p in zip(taps, near, strict=True)]
        features, own = [*features[: self.own], 1.0], place.weights[-1]
        for feature, weight in zip(features[:-1], place.weights, strict=False):
            own += feature * weight
        change += f32(own)
        integer = model.value(anchor, change, scale)
        values[at] = f32(integer)
        errors[at] = abs(values[at] - anchor - change) + f32(2**-20)

        scale, error = float(scale), float(errors[at])
        trust = 1 / (scale * scale + error * error / 4 + 0.1)
        self.teach(place, features, integer - shared, trust)
        self.usual[at[1:]] = f32(float(usual) + (error - float(usual)) / min(place.age, 64))
        if border.age < 256 or (place.age + np.ravel_multi_index(at[1:], self.row)) % 2 == 0:
            moved = [float(each) - float(anchor) for each in (*taps, integer)]
            border.learn([*moved[:-1], anchor], moved[-1], trust)
            weight = 1 / (scale * (scale + error / 8 + 0.25) + 0.01)
            model.scale_fit.learn([*sizes, model.recent, 1], error, weight)
        model.recent = model.recent * f32(7 / 8) + errors[at] * f32(1 / 8)
        return integer

    def teach(self, place, features, target, trust):
        place.moments += np.outer(np.multiply(features, trust), features)
        place.targets += np.multiply(features, trust) * target
        place.age += 1
        if place.age % 8 == 0:
            place.solve()
        if place.age >= 256 and place.age % 64 == 0:
            place.moments *= 0.94
            place.targets *= 0.94


@pytest.mark.parametrize(("row", "count"), [((2,), 350), ((9,), 20), ((4, 5), 10)])
def test_a_plain_decoder_reads_the_warm_coder(rng, row, count):
    gaps = rng.random((count, *row)) < 0.05
    frames = (9 * rng.normal(size=gaps.shape).cumsum(0).cumsum(1) * ~gaps).astype(np.int32)
    follower, plain = Follower(row), PlainFollower(row)
    for time, (frame, mask) in enumerate(zip(frames, gaps, strict=True)):
        follower.code(stream := Stream.writer(7 * frame.size), frame[None], mask[None])
        np.testing.assert_array_equal(plain.decode(stream.finish(), time, mask), frame)


def test_the_levels_are_those_of_the_page():
    for vector in VECTORS["levels"]:
        assert "".join(map(str, levels_of(tuple(vector["shape"])).flat)) == vector["levels"]


@pytest.mark.parametrize("vector", VECTORS["feeds"], ids=lambda vector: vector["dtype"])
def test_the_feeds_of_the_page_decode(vector):
    server = InMemoryFeed({})
    for message in vector["messages"]:
        server.answer(bytes.fromhex(message))
    expected = np.array(vector["stored"], vector["dtype"])
    assert server.stored().arrays[0].tobytes() == expected.tobytes()
