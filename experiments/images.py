"""The two image sets, from a folder or else downloaded into it.

MNIST is by LeCun, Cortes and Burges, and comes from the Common Visual Data Foundation's mirror.
CIFAR-10 is from Krizhevsky, "Learning Multiple Layers of Features from Tiny Images" (2009).
"""

import gzip
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch
from numpy.typing import NDArray

SITES = {
    "mnist": "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "cifar10": "https://www.cs.toronto.edu/~kriz/",
}
SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",  # noqa: E501
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",  # noqa: E501
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    "cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
}

Bytes = NDArray[np.uint8]


class Images(NamedTuple):
    """MNIST's are (image, 28, 28), and CIFAR-10's (image, 32, 32, 3)."""

    x_train: Bytes
    y_train: Bytes
    x_test: Bytes
    y_test: Bytes


def load(name: str, folder: Path) -> Images:
    """NAME.npz in the folder, or else the publisher's files, which are fetched if not there."""
    if (path := folder / f"{name}.npz").exists():
        with np.load(path) as arrays:
            return Images(*(arrays[field] for field in Images._fields))
    files = pooch.create(folder, SITES[name], registry=SHA256)
    return {"mnist": _mnist, "cifar10": _cifar10}[name](files.fetch)


def _mnist(fetch: Callable[[str], str]) -> Images:
    def read(file: str, header: int) -> Bytes:
        content = gzip.decompress(Path(fetch(file)).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header).copy()

    def split(stem: str) -> tuple[Bytes, Bytes]:
        pixels = read(f"{stem}-images-idx3-ubyte.gz", header=16)
        return pixels.reshape(-1, 28, 28), read(f"{stem}-labels-idx1-ubyte.gz", header=8)

    return Images(*split("train"), *split("t10k"))


def _cifar10(fetch: Callable[[str], str]) -> Images:
    def split(*batches: str) -> tuple[Bytes, Bytes]:
        """A record is a label, then a plane of each colour."""
        content = b"".join(members[f"cifar-10-batches-bin/{each}.bin"] for each in batches)
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        planes = records[:, 1:].reshape(-1, 3, 32, 32)
        return planes.transpose(0, 2, 3, 1).copy(), records[:, 0].copy()

    with tarfile.open(fetch("cifar-10-binary.tar.gz")) as archive:
        members = {
            each.name: file.read() for each in archive if (file := archive.extractfile(each))
        }
    return Images(*split(*(f"data_batch_{n}" for n in range(1, 6))), *split("test_batch"))
