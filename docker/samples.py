"""What the sample senders send, and the side data that the server holds for them.

The temperatures are from iris-sample-data: British Crown copyright, Met Office, under the Open
Government Licence.
"""

import os
import time
from pathlib import Path
from typing import Any

import h5py
import iris_sample_data
import numpy as np
import typer
from numpy.typing import NDArray

import sidecode

MAX_ERROR = 0.05  # Kelvin.

app = typer.Typer(pretty_exceptions_enable=False)


@app.command()
def sides() -> None:
    """Put the side arrays that the server lacks."""
    wanted = {"scenario-e1": temperatures("E1"), "gaussian-side": gaussian_pair()[1]}
    with sidecode.Admin(os.environ["SIDECODE_ADMIN"], **_access()) as admin:
        for name in wanted.keys() - {entry["name"] for entry in admin.arrays()}:
            admin.put(name, wanted[name])


@app.command()
def feed(pause: float) -> None:
    """Send a year of one climate scenario every PAUSE seconds. The server holds another."""
    years = temperatures("A1B")
    with (
        sidecode.connect(os.environ["SIDECODE_SERVER"], **_access()) as link,
        link.stream("scenario-a1b", side="scenario-e1", max_error=MAX_ERROR) as stream,
    ):
        for year in years[stream.stored :]:
            report = stream.send(year)
            print(f"{stream.stored} of {len(years)}: {year.nbytes} bytes in {report.uplink_bytes}")
            time.sleep(pause)


@app.command()
def source(file: Path) -> None:
    """Write the paper's Gaussian source."""
    np.save(file, gaussian_pair()[0])


def temperatures(scenario: str) -> NDArray[Any]:
    """Yearly means over North America, north at the top, from 2000: earlier ones are the same."""
    with h5py.File(Path(iris_sample_data.path, f"{scenario}_north_america.nc")) as file:
        years: NDArray[Any] = file["air_temperature"][-100:]
    return np.flip(years, axis=1)


def gaussian_pair() -> tuple[NDArray[Any], NDArray[Any]]:
    """A source of variance 1, and that source plus noise of variance 0.01."""
    values, noise = np.random.default_rng(0).normal(size=(2, 2000))
    return values, values + 0.1 * noise


def _access() -> dict[str, Any]:
    return {"token": os.environ["SIDECODE_TOKEN"], "ca": os.environ["SIDECODE_CA"]}


if __name__ == "__main__":
    app()
