"""A plain sender, written from docs/protocol-binning.md and sharing no code with the real one."""

import functools
import math


def shuffle(size):
    length = (size - 1).bit_length()
    places = []
    for x in range(2**length):
        for odd in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
            x = x * odd % 2**length
            x ^= x >> (length + 1) // 2
        places += [x] * (x < size)
    return places


def number(bits):
    return sum(bit << i for i, bit in enumerate(bits))


def bits_of(value, length):
    return [value >> i & 1 for i in range(length)]


def padded_depth(size):
    return max(6, (size - 1).bit_length())


def words_of(frame, length):
    padded = frame + [0] * (2 ** padded_depth(len(frame)) - len(frame))
    return [number(padded[i : i + length]) for i in range(0, len(padded), length)]


def polar(items):
    supersets = ((x for j, x in enumerate(items) if j & i == i) for i in range(len(items)))
    return [functools.reduce(int.__xor__, each) for each in supersets]


def index_of(frame):
    index, mask = [], 0
    for word in polar(words_of(frame, 64)):
        index += bits_of(number(polar(bits_of(word, 64))) ^ mask, 64)
        mixed = (mask ^ word) * 0x2545F4914F6CDD1D % 2**64
        mask = (mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D % 2**64
    return index


def check(words):
    def mix(x):
        x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
        x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
        return x ^ x >> 16

    return sum(mix(word % 2**32 ^ mix(i + 1)) for i, word in enumerate(words)) % 2**32


@functools.cache
def order(size, design):
    top = min(padded_depth(size), 8)
    needs = [2.0]
    for _ in range(padded_depth(size) - top):
        roots = [math.sqrt(y / 2 * (y / 2) + y * (0.8 - 0.012 / (y + 0.05))) for y in needs]
        needs = [y / 2 + root for y, root in zip(needs, roots, strict=True)] + [
            y / 2 for y in needs
        ]
    grid = [(1 + j % 8 / 8) * 2.0 ** (j // 8 - 20) for j in range(208)]
    curves = [list(grid) for _ in range(math.ceil(size / len(needs)))]
    e = (-0.17, 0, 0.14, 0.28)[design]
    for span in (2**stage for stage in reversed(range(top))):
        for i in (i for i in range(len(curves) - span) if not i & span):
            for j, (a, b) in enumerate(zip(curves[i], curves[i + span], strict=True)):
                high, gap = max(a, b), abs(a - b)
                loss = (0.79 + e - 0.23 / (1 + 5 * high)) / (1 + gap * (1 + gap) / 2)
                curves[i][j], curves[i + span][j] = max(a * b / (high + loss), 1e-15), a + b
        e *= 0.78

    def key(position):
        q, y = curves[position // len(needs)], needs[position % len(needs)]
        j = next((j for j in range(206) if q[j + 1] > y), 206)
        return 128 * j + int(128 * min(max((y - q[j]) / (q[j + 1] - q[j]), 0), 1))

    return sorted(range(size), key=lambda position: -key(position))


def take(bits, length):
    taken = bits[:length]
    del bits[:length]
    return taken


def unary(bits):
    return len(take(bits, bits.index(1) + 1)) - 1


def count(bits):
    length = number(take(bits, 5))
    return number([*take(bits, length - 1), 1]) if length else 0


class Plane:
    def __init__(self, frame, seeded):
        self.frame, self.check = frame, bits_of(check(words_of(frame, 32)), 32)
        self.prefix = len(frame) * 11 // 20 * seeded
        self.sent = set(order(len(frame), 1)[: self.prefix] if seeded else ())

    def answer(self, probe, bits, design, checks):
        start, self.prefix = self.prefix, self.prefix + bits
        if bits == len(self.frame) and not self.sent:
            return self.frame + take(self.check, checks)
        index, answer = index_of(self.frame), []
        for position in [*range(probe), *order(len(self.frame), design)[start : self.prefix]]:
            answer += [index[position]] * (position not in self.sent)
            self.sent.add(position)
        return answer + take(self.check, checks)


class Block:
    def __init__(self, integers, shaped):
        values = [integers[place] for place in shuffle(len(integers))]
        fits = (w for w in range(25) if all(-(2**w) < 2 * v + 1 < 2**w for v in values))
        self.width = next(fits) if any(values) else 0
        self.check = bits_of(check(values), 32) if self.width else []
        frames = ([v >> p & 1 for v in values] for p in range(self.width))
        self.planes = [Plane(frame, shaped and p == 0) for p, frame in enumerate(frames)]

    def answer(self, request):
        answer, plane = take(self.check, 4 * unary(request)), -1
        while take(request, 1) == [1]:
            plane += 1 + unary(request)
            probe = count(request) if take(request, 1) == [1] else 0
            bits = count(request)
            ask = probe, bits, number(take(request, 2 * (bits > 0))), 4 * unary(request)
            answer += self.planes[plane].answer(*ask) if plane < self.width else []
        return answer


class Sender:
    def __init__(self, integers, shaped=False):
        self.integers, self.shaped, self.blocks = [int(v) for v in integers], shaped, []

    def answer(self, message):
        request = bits_of(int.from_bytes(message, "little"), 8 * len(message))
        first, answer = not self.blocks, []
        if first:
            size = 2 ** number(take(request, 5))
            starts = range(0, len(self.integers), size)
            self.blocks = [Block(self.integers[at : at + size], self.shaped) for at in starts]
        for block in self.blocks:
            answer += bits_of(block.width, 5 * first) + block.answer(request)
        return number(answer).to_bytes(math.ceil(len(answer) / 8), "little")
