"""The downloads, against a loopback server that holds files in the publishers' formats."""

import gzip
import hashlib
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from experiments import images


def made_up(shape):
    generator = np.random.default_rng(0)
    draw = partial(generator.integers, 0, dtype=np.uint8)
    return images.Images(draw(256, (10, *shape)), draw(10, 10), draw(256, (3, *shape)), draw(10, 3))


SETS = {"mnist": made_up((28, 28)), "cifar10": made_up((32, 32, 3))}


def publish(folder):
    stems = "train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"
    for stem, array in zip(stems, SETS["mnist"], strict=True):
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        (folder / f"{stem}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    cifar, batches = SETS["cifar10"], folder / "cifar-10-batches-bin"
    batches.mkdir()
    names = [f"data_batch_{1 + n // 2}" for n in range(10)] + ["test_batch"] * 3
    pairs = zip([*cifar.x_train, *cifar.x_test], [*cifar.y_train, *cifar.y_test], strict=True)
    for name, (image, label) in zip(names, pairs, strict=True):
        with (batches / f"{name}.bin").open("ab") as file:
            file.write(bytes([label]) + b"".join(image[..., c].tobytes() for c in range(3)))
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(batches, batches.name)


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    publish(folder)
    sums = {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in images.SHA256
    }
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(images, "SHA256", sums)
        monkeypatch.setattr(images, "SITES", dict.fromkeys(images.SITES, url))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", SETS)
def test_a_set_is_downloaded_once(site, tmp_path, name):
    np.testing.assert_equal(images.load(name, tmp_path / "new"), SETS[name])
    for file in site.glob("*.gz"):
        file.unlink()
    np.testing.assert_equal(images.load(name, tmp_path / "new"), SETS[name])


def test_an_altered_download_is_refused_and_not_kept(site, tmp_path):
    (site / "cifar-10-binary.tar.gz").write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        images.load("cifar10", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_arrays_needs_no_download(site, tmp_path):
    own = made_up((5, 5))
    np.savez(tmp_path / "mnist.npz", **own._asdict())
    np.testing.assert_equal(images.load("mnist", tmp_path), own)
