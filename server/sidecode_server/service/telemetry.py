"""What the server says of itself: Prometheus metrics, and a log of JSON lines."""

import logging
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from pythonjsonlogger.json import JsonFormatter

from sidecode_server.service.capacity import Capacity


class Metrics:
    """Of this process, since it started. /v1/stats has the totals of all replicas."""

    def __init__(self, capacity: Capacity) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, namespace="sidecode", registry=registry)
        gauge = partial(Gauge, namespace="sidecode", registry=registry)
        histogram = partial(Histogram, namespace="sidecode", registry=registry)

        self.streams = counter("streams", "Streams ended, by gRPC status.", ["status"])
        self.uplink = counter("uplink_bytes", "Bytes of the messages from senders.")
        self.downlink = counter("downlink_bytes", "Bytes of the messages to senders.")
        self.waits = histogram("job_wait_seconds", "How long a message waited for a thread.")
        self.jobs = histogram("job_seconds", "How long a thread took to answer a message.")
        self.requests = histogram(
            "http_request_seconds", "REST requests, to their last byte.", ["route", "status"]
        )
        gauge("open_streams", "Resting feeds included.").set_function(lambda: capacity.streams)
        gauge("open_transfers", "Streams being decoded.").set_function(lambda: capacity.transfers)
        gauge("values_in_flight", "Held by those.").set_function(lambda: capacity.values)


def log_as_json(level: str) -> None:
    """To stderr. Other libraries are heard from their warnings up."""
    handler = logging.StreamHandler()
    fields = {"levelname": "level", "exc_info": "traceback"}
    handler.setFormatter(
        JsonFormatter(["levelname", "message"], rename_fields=fields, timestamp="time")
    )
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("sidecode_server").setLevel(level.upper())
