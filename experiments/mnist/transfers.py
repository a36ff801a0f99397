"""What a method hands back, and what its transfers cost."""

from typing import NamedTuple

from torch import Tensor

from experiments.study import Row
from sidecode import Report


class Sent(NamedTuple):
    method: str
    hints: Tensor  # For the decoder, made only from what has arrived.
    costs: Row


def costs(images: int, *reports: Report) -> Row:
    """For each image, but for the round trips."""
    return {
        "bits": sum(each.uplink_bits for each in reports) / images,
        "whole_message_bits": 8 * sum(each.uplink_bytes for each in reports) / images,
        "downlink_bits": 8 * sum(each.downlink_bytes for each in reports) / images,
        "round_trips": sum(each.round_trips for each in reports),
    }
