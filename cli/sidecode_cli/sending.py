"""The commands that compress: send and try."""

import contextlib
import dataclasses
import math
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sidecode
from sidecode_cli import sweeps
from sidecode_cli.flags import (
    FIGURES,
    Ca,
    Columns,
    Csv,
    Json,
    Replace,
    Token,
    figures,
    flag,
    takes_transfer_flags,
)
from sidecode_cli.output import print_report, progress, telling_of_compilation
from sidecode_cli.tickets import ResumeKey
from sidecode_core import limits, network

if TYPE_CHECKING:
    from sidecode_core.dataset import Dataset


@takes_transfer_flags
def send(
    file: Annotated[Path, Argument(help="An array, a table or a field, in any format.")],
    side: Annotated[
        list[str] | None, flag("NAME", "A related array on the server; repeat.")
    ] = None,
    optional_side: Annotated[
        list[str] | None, flag("NAME", "The same, but it may be missing.")
    ] = None,
    name: Annotated[str | None, flag("NAME", "Its name there; else made up.", "--as")] = None,
    replace: Replace = False,
    append: Annotated[bool, Option("--append", help="Add it to the end of that array.")] = False,
    at: Annotated[str | None, flag("WHEN", "Append: the side's row, or a timestamp.")] = None,
    batch: Annotated[bool, Option("--batch", help="Append: its first axis counts frames.")] = False,
    columns: Columns = None,
    csv: Csv = None,
    transfer_id: Annotated[
        str | None, flag("KEY", "A repeat under the same key never stores twice.")
    ] = None,
    server: Annotated[
        str, flag("HOST:PORT", "The gRPC service.", envvar="SIDECODE_SERVER")
    ] = network.GRPC_ADDRESS,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Compress a file to the server, against the side data that it holds.

    Give one target: --max-error, --rmse, --noise, --lossless or --quantizer.
    """
    from sidecode import files
    from sidecode.options import fingerprint

    if append and (name is None or replace or transfer_id):
        raise sidecode.InputError("--append needs --as, and takes no --replace or --transfer-id")
    if not append and (at or batch):
        raise sidecode.InputError("--at and --batch go with --append")
    dataset = files.load(file, columns, growing=append, csv=csv)
    keywords = {**_keywords(flags, columns, as_json), "optional_side": optional_side}
    with ResumeKey() as resume_key:  # The key is deleted only after the result is printed.
        with contextlib.ExitStack() as stack:
            link = stack.enter_context(sidecode.connect(server, token=token, ca=ca))
            stack.enter_context(telling_of_compilation())
            if name is not None and append:
                stream = stack.enter_context(link.stream(name, side, **keywords))
                # A file that is written anew is a new frame, even if it holds the same values.
                same = (server, file.resolve(), file.stat().st_mtime_ns, name, fingerprint(dataset))
                # Text is sent exactly, so under --noise the server must not choose what is text.
                if not flags["noise"] and (hints := _get_text_hints(dataset, stream.text_columns)):
                    dataset = files.load(file, columns, growing=True, csv=[*(csv or ()), *hints])
                stack.enter_context(progress("Appending"))
                directory = file.resolve().parent
                side_row = int(at) if at and at.isdecimal() else at
                report = resume_key.append_file(stream, dataset, side_row, batch, directory, *same)
            else:
                if _size(dataset) > limits.CHUNK_VALUES:
                    keywords["progress"] = stack.enter_context(progress("Sending"))
                    identity = (server, file.resolve(), name, side, flags)
                    transfer_id = transfer_id or resume_key.get_transfer_id(*identity)
                report = link.send(
                    dataset, side, name=name, replace=replace, transfer_id=transfer_id, **keywords
                )
        if not as_json:
            print(f"Stored {report.name}")
        print_report(report, _bytes(dataset), as_json)


@takes_transfer_flags
def try_out(
    source: Annotated[Path, Argument(help="The file that would be sent.")],
    sides: Annotated[list[Path] | None, Argument(help="Those that the server would hold.")] = None,
    output: Annotated[Path | None, flag("FILE", "Write the result.", "--output", "-o")] = None,
    plot: Annotated[Path | None, flag("FILE", "With no target: draw the sweep.")] = None,
    columns: Columns = None,
    csv: Csv = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Run both ends here, to see what a transfer would cost.

    Give one target: --max-error, --rmse, --noise, --lossless or --quantizer. With none, it sweeps
    the bounds, with and without the side data.
    """
    from sidecode import files

    paths = [source, *(sides or ())]
    dataset = files.load(source, columns, csv=csv)
    side = [files.load(path, csv=csv) for path in paths[1:]]
    keywords = _keywords(flags, columns, as_json)
    if not any(flags[target] for target in (*FIGURES, "lossless", "quantizer")):
        if output:
            raise sidecode.InputError("-o needs a target: a sweep has no one result")
        return _sweep(dataset, side, paths[1:], keywords, plot, as_json)
    if plot:
        raise sidecode.InputError("--plot draws a sweep: give no target")
    if output:
        files.check_no_input(output, paths)
        files.check_writable(output)
    with telling_of_compilation(), progress("Trying") as show:
        decoded, report = sidecode.trial(dataset, side, progress=show, **keywords)
    if output:
        files.save(decoded, output)
    return print_report(_naming(paths[1:], report), _bytes(decoded), as_json)


def _sweep(
    dataset: "Dataset",
    side: list["Dataset"],
    paths: list[Path],
    keywords: Any,
    plot: Path | None,
    as_json: bool,
) -> None:
    from sidecode.sweeps import BOUNDS

    if plot:
        sweeps.check_plot(plot)
    points = []
    with telling_of_compilation(), progress("Sweeping") as show:
        show(0, len(BOUNDS))
        for point in sidecode.sweep(dataset, side, **keywords):
            aided = point.with_side and _naming(paths, point.with_side)
            points.append(dataclasses.replace(point, with_side=aided))
            show(len(points), len(BOUNDS))
    sweeps.print_sweep(points, as_json)
    if plot:
        sweeps.plot_sweep(points, plot)


def _naming(paths: list[Path], report: "sidecode.Report") -> "sidecode.Report":
    """A trial numbers its sides, and the user knows them as files."""
    named = {f"side{at}": str(path) for at, path in enumerate(paths)}
    unused = tuple(named.get(side, side) for side in report.unused_sides)
    return dataclasses.replace(report, unused_sides=unused)


def _keywords(flags: dict[str, Any], columns: list[str] | None, as_json: bool) -> dict[str, Any]:
    trace = partial(print, file=sys.stderr if as_json else sys.stdout)
    targets = {option: figures(option, flags[option]) for option in FIGURES}
    return {**flags, **targets, "columns": columns, "trace": trace if flags["trace"] else None}


def _get_text_hints(dataset: "Dataset", text_columns: list[str]) -> list[str]:
    """Return the CSV hints for `text_columns`, or none if `dataset` has them as text already."""
    variables = dataset.labels.variables if dataset.labels else ()
    names = {v.name for v in variables if v.values is None or v.values.dtype.kind != "O"}
    return [f"text={name}" for name in text_columns] if names.intersection(text_columns) else []


def _size(dataset: "Dataset") -> int:
    return sum(math.prod(array.shape) for array in dataset.arrays)


def _bytes(dataset: "Dataset") -> int:
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in dataset.arrays)
