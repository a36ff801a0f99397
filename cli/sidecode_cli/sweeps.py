"""What `try` shows when it is given no target."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sidecode_cli.output import (
    figure,
    format_lossy_integers_hint,
    print_json,
    print_table,
    printable,
    report_fields,
    unused_rows,
)
from sidecode_core.errors import InputError
from sidecode_core.extras import needing

if TYPE_CHECKING:
    from sidecode.sweeps import Point

_PICTURES = (".png", ".svg", ".pdf")


def print_sweep(points: Sequence["Point"], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                {
                    "bound": point.bound,
                    "with_side": point.with_side and report_fields(point.with_side),
                    "alone": report_fields(point.alone),
                }
                for point in points
            ]
        )
        return
    rows: list[Sequence[str]] = [
        ("bound", "max error", "RMSE", "bytes alone", "with side", "saved")
    ]
    for point in points:
        best, alone = point.with_side or point.alone, point.alone.uplink_bytes
        errors = figure(best.max_error), figure(best.rmse)
        aided = f"{best.uplink_bytes:,}", f"{1 - best.uplink_bytes / alone:.0%}"
        rows.append(
            (f"{point.bound}", *errors, f"{alone:,}", *(aided if point.with_side else "--"))
        )
    print_table(rows, ">>>>>>")
    if last := points[-1].with_side:
        print_table(unused_rows(last), "<<")
    first = points[0].with_side or points[0].alone
    if exact_names := [it.name for it in first.variables if it.target == "lossless"]:
        hints = format_lossy_integers_hint(first)
        hints = [(key, f"at {points[0].bound}, {text}") for key, text in hints]
        print_table([("exact", printable(", ".join(exact_names))), *hints], "<<")


def check_plot(path: Path) -> None:
    """Before the sweep is spent."""
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"a plot is written as one of {', '.join(_PICTURES)}, not as {path.name}")
    if not path.resolve().parent.is_dir():
        raise InputError(f"cannot write {path}: there is no such folder")
    with needing("plot"):
        import matplotlib  # noqa: F401


def plot_sweep(points: Sequence["Point"], path: Path) -> None:
    from matplotlib.figure import Figure

    from sidecode.files import replacing

    picture = Figure(figsize=(6, 4), layout="constrained")
    axes = picture.subplots()
    curves = {
        "alone": [point.alone for point in points],
        "with the side data": [point.with_side for point in points if point.with_side],
    }
    for label, reports in curves.items():
        if lossy := [(it.max_error, it.uplink_bytes) for it in reports if it.max_error]:
            axes.loglog(*zip(*lossy, strict=True), "o-", label=label)
            axes.legend()
    axes.set(xlabel="greatest error", ylabel="bytes on the uplink")
    axes.grid(alpha=0.3, which="both")
    with replacing(path) as file:
        picture.savefig(file, format=path.suffix[1:].lower(), dpi=150)
