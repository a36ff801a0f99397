"""The decoders that open feeds keep between frames, within one budget for the whole process."""

import math
import threading
import weakref

from sidecode_core.manifest import Manifest
from sidecode_server.feed.decoder import Decoder

MOST_BYTES = 1 << 30
# About what a variable's models take, for each place in a row and at the most.
_PLACE_BYTES, _MOST_VARIABLE_BYTES, _LEAST_VARIABLE_BYTES = 3 << 10, 20 << 20, 64 << 10

_lock = threading.Lock()
_kept: weakref.WeakKeyDictionary[object, tuple[Decoder, int]] = weakref.WeakKeyDictionary()


def start(feed: object, first: Manifest) -> Decoder:
    """The feeds that have rested longest make room."""
    places = (math.prod(header.shape[1:]) for header in first.headers)
    size = sum(_LEAST_VARIABLE_BYTES + min(n * _PLACE_BYTES, _MOST_VARIABLE_BYTES) for n in places)
    decoder = Decoder(first)
    with _lock:
        room = MOST_BYTES - size
        for other, (_, held) in reversed(list(_kept.items())):
            if (room := room - held) < 0:
                del _kept[other]
        _kept[feed] = decoder, size
    return decoder


def take(feed: object) -> Decoder | None:
    """None if it has had to make room."""
    with _lock:
        if kept := _kept.pop(feed, None):
            _kept[feed] = kept
    return kept[0] if kept else None


def drop(feed: object) -> None:
    with _lock:
        _kept.pop(feed, None)
