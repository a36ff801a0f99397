"""Small changes to bytes, to JSON and to protobuf messages, drawn to land near the edges."""

import copy
import math
from collections.abc import Iterator
from random import Random
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

_FLOATS = (0.0, -0.0, 1.0, -1.0, 5e-324, 1e-38, 1e38, 1e308, -1e308, math.inf, -math.inf, math.nan)
_TEXTS = ("", "x", "side", "row", "model", "gaussian:1,1", "..", "a/b", "\0", "\n", "雪" * 300)
_RANGES = {
    Field.CPPTYPE_INT32: (-(1 << 31), 1 << 31),
    Field.CPPTYPE_INT64: (-(1 << 63), 1 << 63),
    Field.CPPTYPE_UINT32: (0, 1 << 32),
    Field.CPPTYPE_UINT64: (0, 1 << 64),
    Field.CPPTYPE_ENUM: (0, 14),
}
_SHARE_UNSET = 0.3  # Of the changes to a message, those that may pick a field that it lacks.


def integer(random: Random, old: int) -> int:
    edge = (1 << random.randrange(66)) - random.randrange(2)
    return random.choice((0, -1, old + 1, old - 1, 2 * old, old // 2, random.randrange(20), edge))


def real(random: Random, old: float) -> float:
    return random.choice((random.choice(_FLOATS), -old, old * 10.0 ** random.randint(-20, 20)))


def data(random: Random, old: bytes) -> bytes:
    """Positions crowd towards the front, where headers and lengths are."""
    at = int(len(old) * random.random() ** random.choice((1, 4)))
    count = 1 << random.randrange(random.choice((1, 4, 10)))
    head, part, tail = old[:at], old[at : at + count], old[at + count :]
    flipped = bytes([part[0] ^ 1 << random.randrange(8)]) + part[1:] if part else b""
    filled = random.choice((b"\0", b"\xff", b"\x80", b"\x7f", b"9")) * count
    middles = (flipped, flipped, filled, random.randbytes(count), b"", part + filled, 2 * part)
    return head if random.random() < 0.1 else head + random.choice(middles) + tail


def document(random: Random, old: Any) -> Any:
    """A copy of parsed JSON, with one part changed, dropped or copied from elsewhere."""
    root = [copy.deepcopy(old)]
    places = list(_places(root))
    (parent, key), (other, its_key) = random.choice(places), random.choice(places)
    value = parent[key]
    if random.random() < 0.4 or not isinstance(value, int | float | str):
        strangers = (None, True, 1, 0.5, "", [], {}, [value], [value] * 9, other[its_key])
        parent[key] = copy.deepcopy(random.choice(strangers))
        if parent is not root and random.random() < 0.2:
            del parent[key]
    elif isinstance(value, str):
        altered = data(random, value.encode(errors="replace")).decode(errors="surrogateescape")
        parent[key] = random.choice((altered, random.choice(_TEXTS)))
    else:
        parent[key] = integer(random, value) if isinstance(value, int) else real(random, value)
    return root[0]


def message(random: Random, target: Message) -> None:
    """Changes one field, at any depth."""
    fields = [field for field, _ in target.ListFields()]
    if not fields or random.random() < _SHARE_UNSET:
        fields = list(target.DESCRIPTOR.fields)
    if not fields:
        return
    # A nested message has many fields, so it is worth several.
    (field,) = random.choices(fields, [4 if it.message_type else 1 for it in fields])
    value = getattr(target, field.name)
    if random.random() < 0.07:
        target.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        message(random, value[random.randrange(4)])
    elif field.is_repeated:
        _repeated(random, field, value)
    elif field.message_type:
        value.SetInParent()
        message(random, value)
    else:
        setattr(target, field.name, _scalar(random, field, value))


def _repeated(random: Random, field: Field, values: Any) -> None:
    if not values and field.message_type:
        values.add()
    elif not values:
        values.append("" if field.cpp_type == Field.CPPTYPE_STRING else 0)
    at, draw = random.randrange(len(values)), random.random()
    if draw < 0.15:
        del values[at]
    elif draw < 0.3:
        values.extend([values[at]] * random.choice((1, 1, 7, 40, 5000)))
    elif field.message_type:
        message(random, values[at])
    else:
        values[at] = _scalar(random, field, values[at])


def _scalar(random: Random, field: Field, old: Any) -> Any:
    if field.cpp_type in _RANGES:
        least, end = _RANGES[field.cpp_type]
        return (integer(random, old) - least) % (end - least) + least
    match old:
        case bool():
            return not old
        case bytes():
            return data(random, old)
        case str():
            return random.choice(_TEXTS)
    return real(random, old)


def _places(parent: list[Any] | dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(child := parent[key], list | dict):  # type: ignore[index]
            yield from _places(child)
