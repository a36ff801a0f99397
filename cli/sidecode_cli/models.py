"""The commands for decoder models: fit one here, and keep it on a server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

import sidecode
from sidecode_cli.flags import (
    ADMIN_URL,
    AdminUrl,
    Ca,
    Columns,
    Csv,
    Json,
    LossyIntegers,
    Token,
    figures,
    flag,
    number,
)
from sidecode_cli.output import (
    moment,
    print_json,
    print_table,
    printable,
    progress,
    telling_of_compilation,
)

if TYPE_CHECKING:
    from sidecode.fitting import Fit

commands = Typer(help="Put, list and remove a server's decoder models.")

Figures = list[str] | None


def fit(
    source: Annotated[Path, Argument(help="Past values, like those that will be sent.")],
    sides: Annotated[list[Path], Argument(help="Their side data, in the order of --side.")],
    output: Annotated[Path, flag("FILE", "Write the model.", "--output", "-o")],
    kind: Annotated[str, flag("KIND", "mixture, or ratio for rows in the race.")] = "mixture",
    max_error: Annotated[Figures, flag("[NAME=]E", "Target, as for send.")] = None,
    rmse: Annotated[Figures, flag("[NAME=]E", "Target, as for send.")] = None,
    noise: Annotated[Figures, flag("[NAME=]S", "Target, as for send.")] = None,
    lossless: Annotated[bool, Option("--lossless", help="Target, as for send.")] = False,
    lossy_integers: LossyIntegers = False,
    columns: Columns = None,
    csv: Csv = None,
    fill: Annotated[float | None, flag("V", "A value that marks gaps.", parser=number)] = None,
    effort: Annotated[float, flag("X", "Learn for X times as long.")] = 1.0,
    device: Annotated[str | None, flag("NAME", "auto (the default), cpu or cuda.")] = None,
    as_json: Json = False,
) -> None:
    """Learn a decoder model from past pairs, and measure it on the last eighth of them.

    Give the target that senders will use. With none, it is fitted for bounds from 1% to 0.1%.
    """
    from sidecode import files

    dataset = files.load(source, columns, csv=csv)
    side = [files.load(path, csv=csv) for path in sides]
    files.check_no_input(output, [source, *sides])
    files.check_place(output)
    given = {"max_error": max_error, "rmse": rmse, "noise": noise}
    keywords: dict[str, Any] = {key: figures(key, texts) for key, texts in given.items()}
    keywords |= {"kind": kind, "lossless": lossless, "fill": fill, "device": device}
    keywords |= {"columns": columns, "lossy_integers": lossy_integers}
    with telling_of_compilation(), progress("Fitting") as show:
        fitted = sidecode.fit(dataset, side, effort=effort, progress=show, **keywords)
    fitted.save(output)
    _print_fit(fitted, output, as_json)


def _print_fit(fitted: "Fit", path: Path, as_json: bool) -> None:
    if as_json:
        held_back = [each._asdict() for each in fitted.comparisons]
        summary = {"model": str(path), "bytes": len(fitted.model), "saving": fitted.saving}
        print_json({**summary, "held_back": held_back})
        return
    rows = [(label, *(f"{it:,}" for it in counts)) for label, *counts in fitted.comparisons]
    print_table([("target", "values held back", "default bytes", "with the model"), *rows], "<>>>")
    verdict = f"saves {fitted.saving:.1%} over"
    if fitted.saving < 0:
        verdict = f"costs {-fitted.saving:.1%} more than"
    print(f"Wrote {printable(str(path))}, which {verdict} the default on the values held back")


@commands.command("put")
def put(
    file: Annotated[Path, Argument(help="A model file.")],
    name: Annotated[str, flag("NAME", "Its name on the server.", "--as")],
    replace: Annotated[bool, Option("--replace", help="Replace the model of that name.")] = False,
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """Hand the server a model, which senders can then name with --model."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        entry = admin.put_model(name, file, replace=replace)
    if as_json:
        print_json(entry)
    else:
        print(f"Stored the model {name}")


@commands.command("ls")
def list_models(
    url: AdminUrl = ADMIN_URL, token: Token = None, ca: Ca = None, as_json: Json = False
) -> None:
    """List the server's models."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        entries = admin.models()
    if as_json:
        print_json(entries)
        return
    rows = [("name", "kind", "bytes", "modified")]
    for entry in entries:
        name, kind = printable(entry["name"]), printable(entry["description"]["kind"])
        rows.append((name, kind, f"{entry['bytes']:,}", moment(entry["modified"])))
    print_table(rows, "<<><")


@commands.command("rm")
def remove(
    name: Annotated[str, Argument(help="The model's name.")],
    url: AdminUrl = ADMIN_URL,
    token: Token = None,
    ca: Ca = None,
    as_json: Json = False,
) -> None:
    """Remove a model from the server."""
    with sidecode.Admin(url, token=token, ca=ca) as admin:
        admin.remove_model(name)
    if as_json:
        print_json({"removed": name})
