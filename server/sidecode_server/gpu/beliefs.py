"""Beliefs that stay on the GPU, from the model that makes them to the decoder that uses them."""

from functools import cached_property

import numpy as np

from sidecode_core.gpu.runtime import DeviceArray, download
from sidecode_server.beliefs import Beliefs
from sidecode_server.polar.taps import Floats


class DeviceBeliefs(Beliefs):
    """Good until the model's next step. Reading a field copies them all to the host."""

    def __init__(self, mixtures: DeviceArray, size: int) -> None:
        self.mixtures = mixtures  # (values; weights, means and scales; components)
        self.size = size

    @cached_property
    def _copy(self) -> Floats:
        return np.ascontiguousarray(download(self.mixtures, self.size).transpose(1, 2, 0))

    weights = property(lambda self: self._copy[0])
    means = property(lambda self: self._copy[1])
    scales = property(lambda self: self._copy[2])
