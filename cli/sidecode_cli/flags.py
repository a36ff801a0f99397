"""The flags that several commands share."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from sidecode_core import network

ADMIN_URL = f"http://{network.HTTP_ADDRESS}"


def flag(metavar: str, text: str, *names: str, **options: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, **options)


AdminUrl = Annotated[str, flag("URL", "The REST API.", "--admin", envvar="SIDECODE_ADMIN")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Replace = Annotated[bool, Option("--replace", help="Replace the array of that name, if any.")]
Token = Annotated[str | None, flag("TOKEN", "If the server needs one.", envvar="SIDECODE_TOKEN")]
Ca = Annotated[Path | None, flag("FILE", "Use TLS, and trust this CA.", envvar="SIDECODE_CA")]
Columns = Annotated[
    list[str] | None, flag("NAME", "Only this, with its index or coordinates; repeat.", "--column")
]
LossyIntegers = Annotated[
    bool, Option("--lossy-integers", help="Apply the target to integers without units too.")
]
Csv = Annotated[
    list[str] | None,
    flag("HINT", "What a CSV file leaves open: day-first, decimal-comma, cp1252...; repeat."),
]

FIGURES = ("max_error", "rmse", "noise")  # The targets that `figures` reads.


def figures(option: str, texts: Sequence[str] | None) -> Any:
    """Each text is FIGURE or NAME=FIGURE. A bare one is the blanket target."""
    given: dict[str, float | str] = {}
    for text in texts or ():
        name, _, figure = text.rpartition("=")
        try:
            value = figure if figure.endswith("%") else float(figure)
            if given.setdefault(name, value) is not value:
                raise ValueError
        except ValueError:
            raise BadParameter(
                f"{text!r} is not a number, a share such as 0.1%, or NAME= and one of those,"
                " given once",
                param_hint=f"'--{option.replace('_', '-')}'",
            ) from None
    usual = given.pop("", None)
    if not given:
        return usual
    return given if usual is None else {None: usual, **given}


def number(text: str) -> float:
    """A whole one stays an int: a float cannot tell one 64-bit integer from the next."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


@dataclass
class _TransferFlags:
    """Named as in `sidecode.options.Keywords`, where their values are checked."""

    max_error: Annotated[
        list[str] | None, flag("[NAME=]E", "Target: every value within E, or E% of the range.")
    ] = None
    rmse: Annotated[
        list[str] | None, flag("[NAME=]E", "Target: root-mean-square error at most E.")
    ] = None
    noise: Annotated[
        list[str] | None, flag("[NAME=]S", "Target: add Gaussian noise of deviation S.")
    ] = None
    lossless: Annotated[bool, Option("--lossless", help="Target: the same bits.")] = False
    quantizer: Annotated[Path | None, flag("FILE", "Target: a joint quantizer's rows.")] = None
    lossy_integers: LossyIntegers = False

    codec: Annotated[str | None, flag("NAME", "auto (the default), race, polar or direct.")] = None
    front_end: Annotated[str | None, flag("NAME", "rounding or wavelet; else the cheaper.")] = None
    model: Annotated[str | None, flag("NAME", "A fitted model; in `try`, its file.")] = None
    rows: Annotated[int | None, flag("N", "Its rows belong to the side's from row N on.")] = None
    predict: Annotated[bool, Option("--predict", help="Ask for the model's predictions.")] = False
    max_rounds: Annotated[int | None, flag("N", "At most N round trips, for more bytes.")] = None
    fill: Annotated[float | None, flag("V", "A value that marks gaps.", parser=number)] = None
    seed: Annotated[int | None, flag("N", "The seed of the shared randomness.")] = None
    device: Annotated[str | None, flag("NAME", "auto (the default), cpu or cuda.")] = None
    trace: Annotated[bool, Option("--trace", help="Print each message.")] = False

    block: Annotated[int | None, flag("K", "Race: values in a block, 1 to 8.")] = None
    candidates: Annotated[int | None, flag("N", "Race: use N independent candidates.")] = None
    bins: Annotated[int | None, flag("L", "Race: bins that the first message picks from.")] = None
    feedback: Annotated[str | None, flag("KIND", "Race: msb, hash:BITS or none.")] = None
    retransmit: Annotated[str | None, flag("KIND", "Race: more, all, or a number L2.")] = None
    fuse: Annotated[bool, Option("--fuse", help="Race: fuse --noise with the side data.")] = False
    paper: Annotated[bool, Option("--paper", help="Race: the protocol as published.")] = False


def takes_transfer_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the transfer flags in place of the command's `**flags`."""
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(_TransferFlags).parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
