"""The `sidecode` command. Its modules import what is slow only in the command that needs it."""

import os
import sys
from typing import NoReturn

import typer

from sidecode_cli import arrays, demo, models, sending, serve, tokens, warmup
from sidecode_cli.output import printable
from sidecode_core.errors import SidecodeError

app = typer.Typer(
    help="rsync for numbers: compress an array for a server that already holds a related one.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("demo")(demo.demo)
app.command("serve")(serve.serve)
app.command("warmup")(warmup.warmup)
app.command("put")(arrays.put)
app.command("send")(sending.send)
app.command("get")(arrays.get)
app.command("ls")(arrays.list_arrays)
app.command("rm")(arrays.remove)
app.command("stats")(arrays.stats)
app.command("measure")(arrays.measure)
app.command("try")(sending.try_out)
app.command("fit")(models.fit)
app.add_typer(models.commands, name="model")
app.add_typer(tokens.commands, name="token")
app.command("certificates")(tokens.certificates)


def main() -> NoReturn:
    # gRPC would repeat our errors in its own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="sidecode", standalone_mode=False))
    except typer.TyperException as misuse:
        _fail(misuse.format_message(), status=2)
    except SidecodeError as error:
        _fail(str(error), status=1)


def _fail(message: str, status: int) -> NoReturn:
    print(f"sidecode: {printable(message)}", file=sys.stderr)
    sys.exit(status)
