"""Making the pilot, from which the server learns what its side data is worth."""

import math

import numpy as np

from sidecode import frontends
from sidecode.chunk import Chunk
from sidecode.polar import shaped
from sidecode_core import pilot
from sidecode_core.direct.lists import pack_integers
from sidecode_core.v1.lattice_pb2 import FrontEnd
from sidecode_core.v1.polar_pb2 import PolarPilot

_LEAST_DETAILS = 48
_DETAILS_PER_ROOT_BYTE = 0.8
_UNITS_PER_DETAIL = 3  # Of a typical one, unless the target is finer.
_MOST_UNITS_PER_DETAIL = 64


def make_pilot(chunk: Chunk) -> PolarPilot:
    sizes, lead, _ = frontends.estimates(chunk)
    wavelet_bytes = sizes.get(FrontEnd.WAVELET)
    (rounding_bytes,) = (size for code, size in sizes.items() if code != FrontEnd.WAVELET)
    message = PolarPilot(must_bin=chunk.request.codec == "polar", can_shape=shaped.suits(chunk))
    message.lead = round(8 * lead)
    wanted = chunk.request.front_end
    if wavelet_bytes is not None and wanted != FrontEnd.ROUNDING:
        message.wavelet_bytes = round(wavelet_bytes)
    if wavelet_bytes is None or wanted != FrontEnd.WAVELET:
        message.rounding_bytes = round(rounding_bytes)

    count = _DETAILS_PER_ROOT_BYTE * math.sqrt(rounding_bytes)
    message.count = round(min(max(count, _LEAST_DETAILS), pilot.MOST_DETAILS))
    places = pilot.places(chunk.values.size, message.count)
    figure = chunk.header.target.figure
    # The bits go to the finest scale whose details the target does not round away.
    for message.octave in range(pilot.most_octave(chunk.values.shape) + 1):
        details = pilot.details(chunk.source.floats, places, message.octave)
        sizes_seen = np.abs(details[np.isfinite(details)])
        typical = float(np.quantile(sizes_seen, 0.7)) if sizes_seen.size else 0.0
        if typical > figure:
            break
    unit = max(min(figure, typical / _UNITS_PER_DETAIL), typical / _MOST_UNITS_PER_DETAIL)
    message.exponent = math.frexp(unit or figure)[1]
    with np.errstate(over="ignore"):
        units = np.nan_to_num(np.ldexp(details, -message.exponent), posinf=0, neginf=0)
    message.details = pack_integers(np.rint(units.clip(-4096, 4096)).astype(np.int32))
    return message
