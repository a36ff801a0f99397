"""How an array is cut into chunks."""

import itertools
import math

Shape = tuple[int, ...]
Box = tuple[slice, ...]


def cut(shape: Shape, most_values: int) -> list[Box]:
    """Near-equal boxes of at most `most_values` values, in C order. An empty array is one box."""
    if math.prod(shape) == 0:
        return [whole(shape)]
    pieces = [1] * len(shape)
    sides = list(shape)
    while math.prod(sides) > most_values:
        longest = sides.index(max(sides))
        pieces[longest] += 1
        sides[longest] = -(-shape[longest] // pieces[longest])
    spans = [
        [slice(length * at // count, length * (at + 1) // count) for at in range(count)]
        for length, count in zip(shape, pieces, strict=True)
    ]
    return list(itertools.product(*spans))


def cut_rows(shape: Shape, most_values: int) -> list[Box]:
    """As `cut`, but along the first axis alone."""
    most_rows = most_values // max(math.prod(shape[1:]), 1)
    return [(*rows, *whole(shape[1:])) for rows in cut(shape[:1], most_rows)]


def whole(shape: Shape) -> Box:
    return tuple(slice(0, length) for length in shape)


def shape_of(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)
