"""What is timed: each feature, as each interface spells it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import sidecode
from benchmarks.interfaces.bench import Inputs, Ways, fresh
from sidecode import files

_FIT_EFFORT = 0.05
_FITTED_ROWS = 20_000


class Feature(NamedTuple):
    name: str
    python: Callable[[], object]
    command: Callable[[], object] | None = None
    rest: Callable[[], object] | None = None


def prepare(inputs: Inputs, ways: Ways) -> None:
    """Gives the server all that the features name."""
    for suffix in ("npy", "nc", "csv"):
        ways.admin.put(
            f"side.{suffix}", files.load(inputs.directory / f"side.{suffix}"), replace=True
        )
    fitted = sidecode.fit(inputs.source, inputs.side, max_error=inputs.bound, effort=_FIT_EFFORT)
    fitted.save(inputs.directory / "model.safetensors")
    quantizer = sidecode.JointQuantizer(random_state=0).fit(inputs.rows[:_FITTED_ROWS])
    quantizer.save(inputs.directory / "quantizer.safetensors")
    for name in ("model", "quantizer"):
        ways.admin.put_model(name, inputs.directory / f"{name}.safetensors", replace=True)


def remote(inputs: Inputs, ways: Ways) -> Iterator[Feature]:
    """Those that speak to the server."""
    link, admin, bound = ways.link, ways.admin, inputs.bound

    def send(name: str, values: object, file: str, side: str | None, **options: object) -> Feature:
        flags = [
            f"--{key.replace('_', '-')} {'' if it is True else it}" for key, it in options.items()
        ]
        line = " ".join(["send", file, f"--side {side}" if side else "", *flags])
        return Feature(name, lambda: link.send(values, side, **options), lambda: ways.command(line))  # type: ignore[arg-type]

    plain = inputs.source, "source.npy"
    yield send("send, no side", *plain, None, max_error=bound)
    yield send("send --max-error", *plain, "side.npy", max_error=bound)
    yield send("send --rmse", *plain, "side.npy", rmse=bound)
    yield send("send --lossless", *plain, "side.npy", lossless=True)
    yield send("send --noise", *plain, "side.npy", noise=bound)
    yield send("send --model", *plain, "side.npy", max_error=bound, model="model")
    yield send("send NetCDF", inputs.field, "source.nc", "side.nc", max_error=bound)
    yield send("send CSV", inputs.table, "source.csv", "side.csv", max_error=bound)
    quantizer = inputs.directory / "quantizer.safetensors"
    yield send(
        "send --quantizer", inputs.rows, "rows.npy", None, quantizer=quantizer, model="quantizer"
    )

    feed = fresh()
    with link.stream(fresh(), max_error=bound) as stream:
        yield Feature(
            "append a frame",
            lambda: stream.send(inputs.frames[stream.stored % len(inputs.frames)]),
            lambda: ways.command(f"send frame.npy --append --as {feed} --max-error {bound}"),
        )
    yield Feature(
        "put",
        lambda: admin.put(fresh(), inputs.source),
        lambda: ways.command(f"put source.npy --as {fresh()}"),
        lambda: ways.rest("PUT", f"arrays/{fresh()}", "source.npy"),
    )
    yield Feature(
        "put CSV",
        lambda: admin.put(fresh(), inputs.table),
        lambda: ways.command(f"put source.csv --as {fresh()}"),
    )
    for suffix, kind in (("npy", ""), ("nc", " NetCDF"), ("csv", " CSV")):
        name = f"side.{suffix}"
        yield Feature(
            f"get{kind}",
            lambda name=name: admin.get(name),  # type: ignore[misc]
            lambda name=name: ways.command(f"get {name} -o got-{name}"),  # type: ignore[misc]
            lambda name=name: ways.rest("GET", f"arrays/{name}"),  # type: ignore[misc]
        )
    yield Feature(
        "model put",
        lambda: admin.put_model(fresh(), inputs.directory / "model.safetensors"),
        lambda: ways.command(f"model put model.safetensors --as {fresh()}"),
        lambda: ways.rest("PUT", f"models/{fresh()}", "model.safetensors"),
    )
    yield Feature(
        "ls", admin.arrays, lambda: ways.command("ls"), lambda: ways.rest("GET", "arrays")
    )
    yield Feature(
        "stats", admin.stats, lambda: ways.command("stats"), lambda: ways.rest("GET", "stats")
    )


def local(inputs: Inputs, ways: Ways) -> Iterator[Feature]:
    """Those that need no server, so that no delay touches them."""
    pair, names, bound = (inputs.source, inputs.side), "source.npy side.npy", inputs.bound
    yield Feature(
        "try",
        lambda: sidecode.trial(*pair, max_error=bound),
        lambda: ways.command(f"try {names} --max-error {bound}"),
    )
    yield Feature(
        "try, sweeping", lambda: list(sidecode.sweep(*pair)), lambda: ways.command(f"try {names}")
    )
    yield Feature(
        f"fit --effort {_FIT_EFFORT}",
        lambda: sidecode.fit(*pair, max_error=bound, effort=_FIT_EFFORT),
        lambda: ways.command(f"fit {names} --max-error {bound} --effort {_FIT_EFFORT} -o fitted"),
    )
    quantizer = sidecode.JointQuantizer(max_iter=20, random_state=0)
    yield Feature("quantizer: fit", lambda: quantizer.fit(inputs.rows))
    yield Feature("quantizer: both ways", lambda: quantizer.decode(quantizer.encode(inputs.rows)))
