"""The race in plain numpy, from the paper and docs/protocol-race.md. It prunes nothing."""

import itertools

import numpy as np
from scipy import special, stats

MASK = 0xFFFFFFFF


def philox(key, *counter):
    """Four words for a 64-bit key and four counter words, any of which may be an array."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in np.broadcast_arrays(*counter))
    for step in range(10):
        low = (int(key) + step * 0x9E3779B9) & MASK
        high = ((int(key) >> 32) + step * 0xBB67AE85) & MASK
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ low, second & MASK, (first >> 32) ^ d ^ high, first & MASK
    return [a, b, c, d]


def uniforms(key, names, arrival, count):
    """(names, count): each candidate's first `count` words, as uniforms."""
    names = np.asarray(names, np.uint64)
    groups = [philox(key, names & MASK, names >> 32, arrival, group) for group in range(3)]
    return (np.stack([word for group in groups for word in group][:count], axis=-1) + 0.5) / 2**32


def independent_points(key, numbers, block, deviation):
    """The candidates' exponential times S, and their points."""
    drawn = uniforms(key, numbers, 0, 1 + block)
    return -np.log1p(-drawn[:, 0]), special.ndtri(drawn[:, 1:]) * deviation


def paper_winner(key, numbers, deviation, mean, variance):
    """Equations 22 and 25 of the paper: the least S p(W) / q(W) among `numbers`."""
    times, points = independent_points(key, numbers, len(mean), deviation)
    proposal = stats.norm.logpdf(points, 0, deviation).sum(axis=1)
    target = stats.norm.logpdf(points, mean, np.sqrt(variance)).sum(axis=1)
    return numbers[np.argmin(np.log(times) + proposal - target)]


def name_of(cell):
    name = 0
    for coordinate in cell:
        name = (name * 0x9E3779B97F4A7C15 + int(coordinate)) % 2**64
    return name


def cell_winner(key, value, noise, width, half, reach=3, arrivals=40):
    """The same rule, with a flat proposal, over the arrivals of the cells around `value`."""
    middle = np.floor(value / width).astype(int) + half
    cells = middle + np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(value))))
    names = np.array([name_of(cell) for cell in cells], np.uint64)
    drawn = uniforms(key, names[:, None], np.arange(arrivals), 1 + len(value))
    times = np.cumsum(-np.log1p(-drawn[..., 0]), axis=1)
    points = (cells[:, None] - half + drawn[..., 1:]) * width
    scores = np.log(times) + ((points - value) ** 2).sum(axis=-1) / (2 * noise**2)
    cell, arrival = np.unravel_index(np.argmin(scores), scores.shape)
    return arrival, cells[cell], points[cell, arrival]


def range_code(counts, most, digits, radices):
    """A section of counts and one of digits, on an integer as long as the message."""
    symbols, weights = [], [[1, 1] for _ in range(16)]
    for count in counts:
        for place in range(min(count + 1, most)):
            stop, go_on = weight = weights[min(place, 15)]
            symbols.append(
                (stop, go_on, stop + go_on) if place < count else (0, stop, stop + go_on)
            )
            weight[place < count] += 2
    for digit, radix in zip(digits, radices, strict=True):
        while radix > 1:
            symbols.append((digit % 2**24, 1, min(radix, 2**24)))
            digit, radix = digit // 2**24, -(-radix // 2**24)

    low, span, length = 0, 2**56, 1
    for start, size, total in symbols:
        low, span = low + span // total * start, span // total * size
        while span < 2**48:
            low, span, length = low * 256, span * 256, length + 1
    return (-(-low // 2**48)).to_bytes(length, "big")
