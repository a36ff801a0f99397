"""Polar decoding of a whole transfer, with the sender's time left out.

A transfer is run once on one thread, with a real sender, and the server's calls are timed. The
decoder is deterministic, so the sender's messages can then be played to it again, each as soon as
the reply before it is out. That times a server with a thread for each chunk in flight.
"""

import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core.device import Device
from sidecode_core.manifest import Manifest
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server.in_memory import InMemoryServer

Field = NDArray[np.float32]


@dataclass
class Recording:
    manifest: Manifest
    messages: list[list[bytes]]  # Of each chunk.
    seconds: float
    uplink_bytes: int


LENGTH = 10_000  # Of each axis.
MAX_ERROR = 0.05

_WARMING_LENGTH = 1100


def measure() -> dict[str, float]:
    pair, threaded, recordings = field_pair(LENGTH), {}, {}
    for device in (Device.CPU, Device.CUDA):
        record(*field_pair(_WARMING_LENGTH), device)
        recordings[device] = record(*pair, device)
        threaded[device] = replay(recordings[device], *pair, device)
    cpu, gpu = recordings.values()
    return {
        "polar_speedup": cpu.seconds / threaded[Device.CUDA],
        "polar_values": cpu.manifest.size,
        "polar_host_threads": cpu.manifest.lanes,
        "polar_one_core_seconds": cpu.seconds,
        "polar_gpu_seconds": threaded[Device.CUDA],
        "polar_gpu_seconds_with_one_thread": gpu.seconds,
        "polar_cpu_seconds_with_as_many_threads": threaded[Device.CPU],
        "polar_gpu_bytes_over_cpu_bytes": gpu.uplink_bytes / cpu.uplink_bytes,
    }


def field_pair(length: int) -> tuple[Field, Field]:
    """A square source and its side. They differ by a smooth field, and by noise of varying size."""
    random = np.random.default_rng(0)

    def noise() -> Field:
        return random.standard_normal((length, length), np.float32)

    def smooth(reach: int) -> Field:
        field = noise()
        for axis in (0, 1):
            for shift in 2 ** np.arange(reach):
                field += np.roll(field, shift, axis)
        return field / np.float32(2**reach)

    weather = smooth(4)
    side = 7 * weather + noise()
    return side + 0.3 * smooth(2) + 0.1 * np.exp(weather / 2) * noise(), side


def record(source: Field, side: Field, device: Device) -> Recording:
    request = make_request(
        source, ["side"], max_error=MAX_ERROR, codec="polar", front_end="rounding", device="cpu"
    )
    sender, server = Sender(source, request), InMemoryServer([side], device)
    recording = Recording(request.manifest, [[] for _ in request.manifest.chunks], 0.0, 0)
    outboxes = deque([sender.start()])
    while outboxes:
        for message in outboxes.popleft():
            serialized = message.SerializeToString()
            recording.messages[message.chunk].append(serialized)
            began = time.perf_counter()
            reply = server.answer(serialized)
            recording.seconds += time.perf_counter() - began
            assert reply is not None, "a message came in parts"
            outboxes.append(sender.receive(Down.FromString(reply)))
    _check(server, source)
    recording.uplink_bytes = sender.report().uplink_bytes
    return recording


def replay(recording: Recording, source: Field, side: Field, device: Device) -> float:
    """The seconds that it takes."""
    server, lanes = InMemoryServer([side], device), recording.manifest.lanes
    opened = threading.Event()

    def run(lane: int) -> None:
        if lane:
            opened.wait()
        for chunk in recording.messages[lane::lanes]:
            for message in chunk:
                try:
                    server.answer(message)
                finally:
                    opened.set()

    began = time.perf_counter()
    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(run, range(lanes)))
    seconds = time.perf_counter() - began
    _check(server, source)
    return seconds


def _check(server: InMemoryServer, source: Field) -> None:
    assert server.summary is not None
    assert (server.summary.codec, server.summary.verified) == ("polar", True)
    assert np.abs(server.array - source).max() <= MAX_ERROR
