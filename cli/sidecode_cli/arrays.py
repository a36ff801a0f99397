"""The commands that speak REST: put, get, ls, rm, stats and measure."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import sidecode
from sidecode_cli.flags import ADMIN_URL, AdminUrl, Ca, Columns, Csv, Json, Replace, Token, flag
from sidecode_cli.output import figure, moment, print_json, print_table, progress

if TYPE_CHECKING:
    from sidecode.admin import Record

Name = Annotated[str, Argument(help="An array on the server.")]

_STATS = {
    "arrays": "arrays",
    "stored_bytes": "bytes stored",
    "transfers": "transfers",
    "values": "values sent",
    "raw_bytes": "bytes before compression",
    "uplink_bytes": "bytes up",
    "downlink_bytes": "bytes down",
    "rate": "rate, in bits a value",
    "distortion": "mean distortion (RMSE)",
    "mismatch_rate": "mean mismatch rate",
    "round_trips": "mean round trips",
}


def put(
    file: Annotated[Path, Argument(help="A file of any format that `send` takes.")],
    name: Annotated[str, flag("NAME", "The name to store it under.", "--as")],
    columns: Columns = None,
    csv: Csv = None,
    replace: Replace = False,
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """Hand the server an array as it is, to serve as side data."""
    from sidecode import files

    dataset = files.load(file, columns, csv=csv)
    with sidecode.Admin(url, token=token, ca=ca) as admin, progress("Uploading") as show:
        entry = admin.put(name, dataset, replace=replace, progress=show)
    if as_json:
        print_json(entry)
    else:
        print(f"Stored {name}: {' '.join(_layout(entry))}")


def get(
    name: Name,
    output: Annotated[Path, flag("FILE", "Its suffix gives the format.", "--output", "-o")],
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """Fetch an array from the server."""
    from sidecode import files
    from sidecode.formats.lazy import blaming
    from sidecode_core.header import check_name

    check_name(name)
    files.check_writable(output)
    # Beside the output, since the system's temporary folder may be held in memory.
    with tempfile.TemporaryDirectory(".partial", ".sidecode-", output.resolve().parent) as folder:
        fetched = Path(folder, "fetched.sidecode")
        with (
            sidecode.Admin(url, token=token, ca=ca) as admin,
            progress("Downloading") as show,
            blaming(f"cannot write {output}"),
            fetched.open("xb") as file,
        ):
            admin.download(name, file, show)
        files.save(files.load(fetched), output)
    if as_json:
        print_json({"name": name, "output": str(output)})


def list_arrays(
    prefix: Annotated[str, Argument(help="Only the names that begin so.")] = "",
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """List the server's arrays."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        entries = admin.arrays(prefix)
    if as_json:
        print_json(entries)
        return
    rows = [
        (it["name"], *_layout(it), figure(it["bytes"]), moment(it["modified"])) for it in entries
    ]
    print_table([("name", "dtype", "shape", "bytes", "stored"), *rows], "<<<><")


def remove(
    name: Name, url: AdminUrl = ADMIN_URL, token: Token = None, ca: Ca = None, as_json: Json = False
) -> None:
    """Remove an array from the server."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        admin.remove(name)
    if as_json:
        print_json({"removed": name})


def stats(
    url: AdminUrl = ADMIN_URL, token: Token = None, ca: Ca = None, as_json: Json = False
) -> None:
    """Show the rate, distortion and round trips of all transfers."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        totals = admin.stats()
    if as_json:
        print_json(totals)
    else:
        print_table([(label, figure(totals[field])) for field, label in _STATS.items()], "<>")


def measure(
    name: Name,
    source: Annotated[Path, Argument(help="The file that was sent.")],
    columns: Columns = None,
    csv: Csv = None,
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """Have the server compare an array with its source, and record the error."""
    from sidecode import files

    dataset = files.load(source, columns, csv=csv)
    with sidecode.Admin(url, token=token, ca=ca) as admin, progress("Uploading") as show:
        record = admin.measure(name, dataset, progress=show)
    if as_json:
        print_json(record)
        return
    rmse, worst = figure(record["measured_distortion"]), figure(record["measured_max_error"])
    reported = f"{figure(record['distortion'])} RMSE, {record['distortion_basis']}"
    print_table([("found", f"{rmse} RMSE, {worst} at the most"), ("reported", reported)], "<<")


def _layout(entry: "Record") -> tuple[str, str]:
    """The dtype, or else the number of variables, and the first one's shape."""
    count = len(entry["variables"])
    return entry["dtype"] if count == 1 else f"{count} variables", str(tuple(entry["shape"]))
