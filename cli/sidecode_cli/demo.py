"""The demo command: a real field, through a real server, beside other compressors."""

import importlib
import importlib.util
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sidecode
from sidecode_cli.flags import Json
from sidecode_cli.launch import launch
from sidecode_cli.output import print_json, print_table
from sidecode_core.extras import needing
from sidecode_core.limits import FRAMING_BYTES

if TYPE_CHECKING:
    from numpy.typing import NDArray


# colpex.pp is in the Met Office's PP format: equal records of big-endian 32-bit words.
_RECORD_WORDS, _STASH_CODE_WORD, _FIRST_DATA_WORD = 7461, 42, 67
_PRESSURE_STASH_CODE = 408
_FIELD_SHAPE = (10, 83, 83)  # Model level, latitude, longitude.

_INTRODUCTION = """\
Air pressure over hilly terrain, {shape} points, from a weather model. The sender has the field
at 23:00. The server holds those of 22:40 and 22:50, which the sender never sees. Every value must
arrive within {bound:.2f} Pa, a thousandth of the range.
"""
_NOTES = """
Bytes are the uplink's, with an estimate of gRPC's framing: for sidecode on every message, and for
the others on one. sidecode's errors are measured on the array fetched back from the server.
JPEG XL is given the quantized values, in the image layout that suits it best. Side data
pays unusually well on this pair: the README has typical figures.
Data: COLPEX, from iris-sample-data. British Crown copyright 2018, Met Office, under the Open
Government Licence."""


class _Row(NamedTuple):
    method: str
    bytes: int
    bits_a_value: float
    max_error: float
    rmse: float


def demo(as_json: Json = False) -> None:
    """Send a real field to a real server, and compare the cost."""
    with needing("demo"):
        for module in ("sidecode_server.service.server", "imagecodecs"):
            importlib.import_module(module)
        *_, earlier, latest, source = _read_pressure_fields()
    from sidecode_cli import peers

    bound = 0.001 * float(source.max() - source.min())
    if not as_json:
        shape = " x ".join(map(str, source.shape))
        print(_INTRODUCTION.format(shape=shape, bound=bound), flush=True)

    rows = [_make_row("uncompressed", source.nbytes + FRAMING_BYTES, source, source)]
    with (
        tempfile.TemporaryDirectory(prefix="sidecode-demo-") as data_directory,
        launch(Path(data_directory)) as server,
        sidecode.Admin(server.url) as admin,
        sidecode.connect(server.address) as link,
    ):
        admin.put("22:40", earlier)
        admin.put("22:50", latest)
        for label, sides in (("with side data", ["22:50", "22:40"]), ("no side data", [])):
            report = link.send(source, sides, max_error=bound)
            result = admin.get(report.name)
            rows.append(_make_row(f"sidecode, {label}", report.wire_bytes, source, result))
    compressors = {"JPEG XL": peers.compress_jpeg_xl, "SPERR": peers.compress_sperr}
    if importlib.util.find_spec("pysz"):  # It has no wheel for Linux on ARM.
        compressors["SZ3"] = peers.compress_sz3
    for name, compress in compressors.items():
        byte_count, decompress = compress(source, bound)
        rows.append(_make_row(name, byte_count + FRAMING_BYTES, source, decompress()))
    if as_json:
        print_json([row._asdict() for row in rows])
        return
    cells = [(name, f"{size:,}", *(f"{it:.3f}" for it in figures)) for name, size, *figures in rows]
    print_table([("", "bytes", "bits a value", "max error", "RMSE"), *cells], "<>>>>")
    print(_NOTES)


def _read_pressure_fields() -> "NDArray[Any]":
    """Return the pressure in Pa, as float32 (time, level, latitude, longitude) at 10 min steps."""
    import iris_sample_data
    import numpy as np

    words = np.fromfile(Path(iris_sample_data.path, "colpex.pp"), ">i4").reshape(-1, _RECORD_WORDS)
    data = words[words[:, _STASH_CODE_WORD] == _PRESSURE_STASH_CODE, _FIRST_DATA_WORD:]
    planes = data[:, : _FIELD_SHAPE[1] * _FIELD_SHAPE[2]].view(">f4")
    return planes.astype(np.float32).reshape(-1, *_FIELD_SHAPE)


def _make_row(label: str, size: int, source: "NDArray[Any]", result: "NDArray[Any]") -> _Row:
    errors = abs(result.astype(float) - source)
    return _Row(label, size, 8 * size / source.size, errors.max(), (errors**2).mean() ** 0.5)
