"""What the commands print. It is plain text, so a name is never read as markup."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sidecode.report import Report, VariableBound

_TARGET_LABELS = {"max_error": "max error", "rmse": "RMSE", "noise": "noise"}
_MIN_HINT_BYTES = 100
_MIN_HINT_FRACTION = 0.1  # Of the uplink.
_MAX_HINT_FRACTION = 0.9  # The estimate leaves out the side data, so it can pass the uplink.


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(rows: Sequence[Sequence[str]], alignment: str) -> None:
    """`alignment` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignment, widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def figure(number: float | None) -> str:
    if number is None:
        return "-"
    return f"{number:,}" if isinstance(number, int) else f"{number:.4g}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def printable(text: str) -> str:
    """A path or a server's reply may hold line breaks, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """A function of the work done and the work in all. Only a terminal gets the bar."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def telling_of_compilation() -> contextlib.AbstractContextManager[None]:
    """Only on a terminal: to a script, a line on stderr is an error."""
    from sidecode_cli.kernels import compilation_notice

    return compilation_notice() if sys.stderr.isatty() else contextlib.nullcontext()


def report_fields(report: "Report") -> dict[str, Any]:
    predictions = None if report.predictions is None else report.predictions.tolist()
    return {**dataclasses.asdict(report), "predictions": predictions}


def unused_rows(report: "Report") -> list[tuple[str, str]]:
    sides = map(printable, report.unused_sides)
    return [("side not used", f"{side} is missing, or matches nothing") for side in sides]


def print_report(report: "Report", raw_bytes: int, as_json: bool) -> None:
    if as_json:
        print_json(report_fields(report))
        return
    rate = 8 * report.uplink_bytes / max(report.values, 1)
    rows = [
        ("values", f"{report.values:,} ({raw_bytes:,} bytes)"),
        ("codec", ", ".join(filter(None, (report.codec, report.front_end)))),
        ("uplink", f"{report.uplink_bytes:,} bytes, {rate:.3f} bits a value"),
        ("downlink", f"{report.downlink_bytes:,} bytes"),
        ("round trips", f"{report.round_trips}"),
        ("mismatch rate", f"{report.mismatch_rate:.1%}"),
        ("distortion", f"{report.distortion:.4g} RMSE, {report.distortion_basis}"),
        ("time", f"{report.encode_seconds:.2f} s encoding, {report.decode_seconds:.2f} s decoding"),
    ]
    if report.max_error is not None:
        rows.append(("result", f"{report.rmse:.4g} RMSE, {report.max_error:.4g} at the most"))
    if report.detected_fills:
        rows.append(("fills found", ", ".join(f"{fill:g}" for fill in report.detected_fills)))
    rows += unused_rows(report)
    if report.predictions is not None:
        rows.append(("predictions", f"{len(report.predictions):,}, which --json prints"))
    if not report.verified:
        rows.append(("not verified", "some blocks were decoded wrongly, as this mode allows"))
    print_table(rows + format_lossy_integers_hint(report), "<<")
    print()
    print_table([("variable", "bound"), *map(_format_bound, report.variables)], "<<")


def format_lossy_integers_hint(report: "Report") -> list[tuple[str, str]]:
    """Return a row that points to --lossy-integers, if that would save much."""
    fraction = report.lossy_integers_saving / max(report.uplink_bytes, 1)
    if fraction < _MIN_HINT_FRACTION or report.lossy_integers_saving < _MIN_HINT_BYTES:
        return []
    estimate = f"{min(fraction, _MAX_HINT_FRACTION):.0%}"
    return [("hint", f"--lossy-integers would save an estimated {estimate} of the uplink")]


def _format_bound(variable: "VariableBound") -> tuple[str, str]:
    if variable.target == "lossless":
        text = "exact" if variable.role == "measurement" else f"exact ({variable.role})"
    elif variable.target == "joint":
        text = "the quantizer's"
    else:
        text = f"{_TARGET_LABELS[variable.target]} {variable.bound:.6g} {variable.units}"
    return printable(variable.name), printable(text)
