"""A slow, plain decoder for the range-coded streams, in the order of docs/protocol-lattice.md."""

import itertools
import math

import numpy as np

f32 = np.float32


class Reader:
    def __init__(self, packed):
        self.bytes = itertools.chain(packed, itertools.repeat(0))
        self.low, self.span = self.take(7), 2**56

    def take(self, count):
        return int.from_bytes(bytes(itertools.islice(self.bytes, count)))

    def symbol(self, starts, bits=20):
        unit = self.span >> bits
        symbol = int(np.searchsorted(starts[:-1], self.low // unit, side="right")) - 1
        self.low -= int(starts[symbol]) * unit
        self.span = int(starts[symbol + 1] - starts[symbol]) * unit
        if self.span < 2**32:
            self.low, self.span = self.low << 24 | self.take(3), self.span << 24
        return symbol

    def number(self, bits):
        some = min(bits, 16)
        if not bits:
            return 0
        return self.symbol(np.arange(2**some + 1), some) << bits - some | self.number(bits - some)


def neighbours(shape, count):
    axes = [axis for axis, length in enumerate(shape) if length > 1][-4:]
    reach = count if len(axes) < 3 else 3
    reaches = [min(reach, count, n - 1) if axis in axes else 0 for axis, n in enumerate(shape)]
    steps = itertools.product(*(range(-each, each + 1) for each in reaches))
    earlier = sorted((step for step in steps if step < (0,) * len(shape)), reverse=True)
    return sorted(earlier, key=lambda step: sum(2 * d * d + (d > 0) for d in step))[:count]


def mask(packed, shape):
    reader, size = Reader(packed), math.prod(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    back = strides[reader.number(3)]
    others = [-int(np.dot(step, strides)) for step in neighbours(shape, 11)]
    distances = [back, *(each for each in others if each > 0 and each != back)][:11]
    bits, counts, changed = {}, {}, 0

    def bit(context, prior):
        seen = counts.setdefault(context, [0, 0])
        chance = (seen[1] + 2 * prior) / (sum(seen) + 2)
        value = reader.symbol([0, 2**20 - 1 - int(chance * (2**20 - 2)), 2**20])
        seen[value] += 1
        return value

    for start in range(0, size, 32):
        stretch = range(start, min(start + 32, size))
        edge = back >= 32 and any(
            bits.get(at - back, 0) != bits.get(start - 1, 0) for at in stretch
        )
        changed = bit(("flag", edge, changed), 0.5)
        for at in stretch:
            pattern = tuple(bits.get(at - distance, 0) for distance in distances)
            if not changed:
                bits[at] = pattern[0]
                continue
            near = counts.setdefault(("near", pattern[:3]), [0, 0])
            bits[at] = bit(pattern, (near[1] + 0.5) / (sum(near) + 1))
            near[bits[at]] += 1
    return np.array(list(bits.values()), bool).reshape(shape)


def first_of(token):
    return token if token < 16 else (4 + token % 4) * 2 ** (token // 4 - 2)


class Table:
    def __init__(self, octave, quarter, offset):
        def student(edge):
            t = (edge - offset) / math.sqrt(scale * scale + 0.06 * math.sqrt(scale))
            u = t / math.sqrt(4 + t * t)
            return u * (3 - u * u) / 4

        scale = 2.0**octave * (1 + (quarter + 0.5) / 4)
        ends = [first_of(token + 1) for token in range(136)]
        within = [student(end // 2 + 0.5) - student(-((end - 1) // 2) - 0.5) for end in ends]
        self.counts = (np.maximum(np.diff(within, prepend=0), 0) * (48 * 2**16)).astype(int)
        self.seen = self.due = 0

    def token(self, reader):
        if self.seen == self.due:
            total = int(self.counts.sum())
            shares = (self.counts.cumsum() * ((2**20 - 136) / total)).astype(int)
            self.starts = np.append(0, shares + np.arange(1, 137))
            self.counts -= self.counts // 4 * (total > 2**29)
            self.due += min(4 + self.seen // 4, 512)
        token = reader.symbol(self.starts)
        self.counts[token] += 2**16
        self.seen += 1
        return token


class Fit:
    def __init__(self, prior, ridge):
        self.prior, self.weights, self.ridge = prior, list(prior), ridge
        self.moments, self.targets = np.zeros((len(prior),) * 2), np.zeros(len(prior))
        self.age = self.wait = 0

    def learn(self, features, target, weight):
        weighted = np.array(features, float) * weight
        self.moments += np.outer(weighted, np.array(features, float))
        self.targets += weighted * target
        self.age += 1
        if self.age < 8 or self.age % (4 if self.age < 32 else 16 if self.age < 256 else 128) == 0:
            self.solve()
            if self.age >= 256:
                self.moments *= 0.94
                self.targets *= 0.94

    def solve(self):
        size, e, lower, r, y = len(self.prior), {}, {}, {}, {}
        for i in range(size):
            d = self.moments[i, i] * (1 + 2**-40) + self.ridge
            y[i] = self.targets[i] + self.ridge * self.prior[i]
            for j in range(i):
                e[j] = self.moments[i, j]
                for k in range(j):
                    e[j] -= e[k] * lower[j, k]
                lower[i, j] = e[j] * r[j]
                d -= e[j] * lower[i, j]
                y[i] -= lower[i, j] * y[j]
            r[i] = 1 / max(d, self.ridge)
        for i in reversed(range(size)):
            w = y[i] * r[i]
            for j in range(i + 1, size):
                w -= lower[j, i] * self.weights[j]
            self.weights[i] = w if abs(w) < 1024 else 0.0


class Model:
    def __init__(self, reader, taps, probes, patience, hints=0, recent=1):
        self.reader, self.taps, self.probes, self.patience = reader, taps, probes, patience
        self.tables, self.recent = {}, f32(recent)
        self.scale_fit = Fit([0.5 / (probes + hints)] * (probes + hints) + [0.45, 0], 64)

    def array(self, shape, smooth, gaps=None, hints=()):
        steps = neighbours(shape, max(self.taps, self.probes))
        reach = np.array([(0,) * len(shape), *steps])
        before, after = -reach.min(axis=0), reach.max(axis=0)
        integers, values, errors = (np.zeros(shape, kind) for kind in (np.int32, f32, f32))
        fits, run, last_kind = {}, [], None
        for at in np.ndindex(shape):
            kind = tuple(
                min(i, b) if i < n - a else i
                for i, n, b, a in zip(at, shape, before, after, strict=True)
            )
            places = [tuple(np.add(at, step)) for step in steps]
            places = [p if min(p) >= 0 and np.less(p, shape).all() else None for p in places]
            places += [None] * (max(self.taps, self.probes) - len(steps))
            nearest = next((place for place in places if place), None)
            anchor = values[nearest] if smooth and nearest else f32(0)
            fit = fits.setdefault(kind if smooth else None, Fit([0] * (self.taps + 1), 8))
            is_gap = gaps is not None and gaps[at]
            if is_gap or (at[:-1], kind) != last_kind:
                self.end(run)
            last_kind = at[:-1], kind
            if is_gap:
                values[at], errors[at] = anchor, self.recent
                continue

            taps = [values[place] if place else anchor for place in places[: self.taps]]
            sizes = [errors[p or nearest] if nearest else f32(0) for p in places[: self.probes]]
            sizes += [hint[at] for hint in hints]
            change, scale = self.predict(fit, anchor, taps, sizes)
            integers[at] = values[at] = self.value(anchor, change, scale)
            errors[at] = error = abs(values[at] - anchor - change) + f32(2**-20)
            moved = [float(each) - float(anchor) for each in (*taps, values[at])]
            sizes += [self.recent, 1]
            run.append((fit, [*moved[:-1], anchor], moved[-1], sizes, float(error), float(scale)))
            self.recent = self.recent * f32(7 / 8) + error * f32(1 / 8)
            if len(run) == min(1 + fit.age // 8, 256):
                self.end(run)
        self.end(run)
        return integers, errors

    def predict(self, fit, anchor, taps, sizes):
        change = anchor * f32(fit.weights[-1])
        for tap, weight in zip(taps, fit.weights[:-1], strict=True):
            change += (tap - anchor) * f32(weight)
        *weights, of_recent, constant = map(f32, self.scale_fit.weights)
        scale = self.recent * of_recent + constant
        for size, weight in zip(sizes, weights, strict=True):
            scale += size * weight
        scale = min(max(scale, self.recent * f32(1 / 16) + f32(2**-8)), f32(2**30))
        return change if abs(change) < 2**25 else f32(0), scale

    def value(self, anchor, change, scale):
        offset = change - np.rint(change)
        fraction, exponent = math.frexp(scale)
        eighth = min(int(8 * abs(offset)), 3)
        key = exponent - 1, int(8 * fraction) - 4, (eighth + 0.5) / 8 if scale < 2 else 0.25
        if key not in self.tables:
            self.tables[key] = Table(*key)
        token = self.tables[key].token(self.reader)
        folded = first_of(token) + self.reader.number(token // 4 - 2 if token >= 16 else 0)
        return int(anchor + np.rint(change)) + unfolded(folded) * (1 if offset >= 0 else -1)

    def end(self, run):
        for fit, features, target, sizes, error, scale in run:
            if fit.wait == 0:
                fit.learn(features, target, 1 / (scale * scale + error * error / 4 + 0.1))
                self.scale_fit.learn(sizes, error, 1 / (scale * (scale + error / 8 + 0.25) + 0.01))
                fit.wait = min(1 + fit.age // 256, self.patience)
            fit.wait -= 1
        run.clear()


def unfolded(folded):
    return (folded + 1) // 2 if folded % 2 else -folded // 2


def integer_list(packed, count):
    reader = Reader(packed)
    smooth, octave = reader.number(1), 31 - reader.number(5)
    return Model(reader, 3 * smooth, 2, 16, recent=2**octave).array((count,), smooth)[0]


def rounded(packed, shape, gaps, effort):
    reader = Reader(packed)
    reader.number(1)
    order = sorted(range(len(shape)), key=lambda axis: min(shape[axis], 16))
    turned = tuple(shape[axis] for axis in order)
    integers, _ = Model(reader, *effort).array(turned, True, gaps.transpose(order))
    return integers.transpose(np.argsort(order))


def banded(packed, shape, bands):
    reader = Reader(packed)
    reader.number(1)
    order = sorted(range(len(shape)), key=lambda axis: min(shape[axis], 16))
    model, integers, sizes = Model(reader, 4, 8, 64, hints=3), np.zeros(shape, np.int32), {}
    for band in bands:
        view = integers[band.box].transpose(order)
        errors = np.zeros(view.shape, f32)
        if reader.number(1):
            hints = []
            for other in relatives(band, list(sizes)) * 3:
                ratios = (np.array(other.strides) // band.strides)[order]
                lengths = zip(view.shape, ratios, sizes[other].shape, strict=True)
                places = [np.minimum(np.arange(n) // ratio, most - 1) for n, ratio, most in lengths]
                hints.append(sizes[other][np.ix_(*places)])
            view[...], errors = model.array(view.shape, not sizes, None, hints[:3] or [errors] * 3)
        for axis in range(len(shape))[-2:]:
            places = np.arange(errors.shape[axis])
            before, after = (errors.take(places + side, axis, mode="clip") for side in (-1, 1))
            errors = (errors + errors + before + after) * f32(0.25)
        sizes[band] = errors
    return integers


def relatives(band, coded):
    def turns(other):
        return np.count_nonzero(np.sign(band.starts) != np.sign(other.starts))

    found = []
    for above in np.subtract(band.depths, np.eye(len(band.depths), dtype=int)):
        found += sorted((each for each in coded if each.depths == tuple(above)), key=turns)[:1]
    return found + [each for each in coded[::-1] if each.depths == band.depths]
