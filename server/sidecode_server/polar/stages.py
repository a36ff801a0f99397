"""Which device predicts and unbins a chunk."""

from sidecode_core.device import Device
from sidecode_core.limits import FRAMING_BYTES
from sidecode_server.binning import WIDE, Unbinner
from sidecode_server.polar.effort import FAST, Effort
from sidecode_server.polar.fields import Fields
from sidecode_server.polar.model import Model
from sidecode_server.polar.predictors import Predictors


def make_stages(
    device: Device, fields: Fields, predictors: Predictors, effort: Effort
) -> tuple[Model, Unbinner]:
    """A chunk that does not fit beside those already on the GPU is decoded on the CPU.

    `auto` keeps to the CPU: the GPU costs some bytes, and the host's share of the work remains.
    """
    if device is Device.CUDA and effort is FAST:
        from sidecode_core.gpu.runtime import if_it_fits
        from sidecode_server.gpu.model import DeviceModel
        from sidecode_server.gpu.unbinner import DeviceUnbinner

        def on_device() -> tuple[Model, Unbinner]:
            components = effort.components + 1  # With room for a plateau.
            unbinner = DeviceUnbinner(WIDE, fields.flat.shape[1], components)
            return DeviceModel(fields, predictors, effort), unbinner

        if stages := if_it_fits(on_device):
            return stages
    return Model(fields, predictors, effort), Unbinner(effort.binning, FRAMING_BYTES)
