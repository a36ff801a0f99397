"""Data folders that earlier releases wrote. Add one with each revision, and never change one.

`python tests/storage/test_frozen.py` writes the present revision's, through a real server.
"""

import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sidecode
from sidecode_core.network import Address
from sidecode_server.service.server import serving
from sidecode_server.service.settings import Settings
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.tokens import Token

FROZEN = Path(__file__).parent / "frozen"
SECRET = "opens-only-this-folder"
FIELD = (np.arange(200)[:, np.newaxis] % 7 + np.arange(200) % 5).astype(np.float32)  # An object.
LOG = pd.DataFrame(
    {"level": np.arange(7) / 4, "note": list("abcdefg")},
    pd.date_range("2024-01-01", periods=7, freq="h", name="time", unit="us"),
)


@pytest.mark.parametrize("revision", ["0001", "0002", "0003"])
def test_an_old_folder_opens_and_takes_more(start_server, tmp_path, revision):
    shutil.unpack_archive(FROZEN / f"{revision}.zip", tmp_path / "data")
    with (
        start_server() as server,
        sidecode.Admin(server.url, token=SECRET) as admin,
        sidecode.connect(server.address, token=SECRET) as link,
    ):
        assert np.array_equal(admin.get("field"), FIELD)
        assert np.array_equal(admin.get("sent"), FIELD[:2])
        assert server.server.store.models.get("model") == b"any bytes"
        (record,) = admin.transfers(name="sent")
        assert (record["sender"], record["promise"]) == ("operator", "lossless")
        assert admin.rounds(record["number"])
        with link.stream("log", lossless=True) as stream:
            stream.extend(LOG[5:])
        pd.testing.assert_frame_equal(admin.get("log"), LOG, check_freq=False)
        assert admin.stats()["transfers"] == 7


def freeze():
    anywhere = Address("127.0.0.1", 0)
    with tempfile.TemporaryDirectory() as folder:
        with serving(Settings(StorageSettings(Path(folder)), anywhere, anywhere)) as server:
            server.store.tokens.add(
                Token("operator", admin=True), hashlib.sha256(SECRET.encode()).hexdigest()
            )
            server.store.models.put("model", b"any bytes", {}, replace=False)
            with sidecode.Admin(server.url, token=SECRET) as admin:
                admin.put("field", FIELD)
            with sidecode.connect(str(server.grpc_address), token=SECRET) as link:
                link.send(FIELD[:2], name="sent", lossless=True)
                with link.stream("log", lossless=True) as stream:
                    for row in range(5):
                        stream.extend(LOG[row : row + 1])
            with server.store.shelf.catalogue.reading() as database:
                revision = database.exec_driver_sql("SELECT * FROM alembic_version").scalar()
        assert not (FROZEN / f"{revision}.zip").exists()
        shutil.make_archive(str(FROZEN / revision), "zip", folder)


if __name__ == "__main__":
    freeze()
