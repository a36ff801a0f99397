"""/v1/arrays"""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from sidecode_core.dataset import Dataset, container
from sidecode_core.dataset.byte_order import restore_array_order
from sidecode_server.service.preview import Preview, preview
from sidecode_server.service.rest.bodies import GIVES_BYTES, TAKES_BYTES, Piped
from sidecode_server.service.rest.parameters import Limit, Name, Pins, Text
from sidecode_server.storage.store import Entry, Store


def router(store: Store) -> APIRouter:
    router = APIRouter(tags=["arrays"])

    @router.get("")
    def list_arrays(prefix: Text = None, after: Text = None, limit: Limit = 1000) -> list[Entry]:
        """By name. For the next page, give the last name as `after`."""
        return store.entries(prefix or "", after or "", limit)

    @router.put("/{name}", status_code=201, **TAKES_BYTES)
    def put_array(name: Name, body: Piped, replace: bool = False) -> Entry:
        """Store the body, a .npy or a .sidecode file. It is durable when this answers."""
        return store.put(name, body, replace)

    @router.get("/{name}", **GIVES_BYTES)
    def get_array(name: Name, pipe: Piped, pins: Pins) -> Response:
        """A plain array as a .npy file, and one with labels as a .sidecode file."""
        stored = store.read(name, pins)
        arrays = restore_array_order(stored.arrays, stored.entry.get_big_endian_flags())
        dataset = Dataset(arrays, stored.labels)
        return pipe.reply(container.pieces(dataset), container.size(dataset))

    @router.delete("/{name}", status_code=204)
    def remove_array(name: Name) -> None:
        """Transfers and downloads that are reading the array finish first."""
        store.remove(name)

    @router.get("/{name}/entry")
    def get_entry(name: Name) -> Entry:
        """What the list says of this array."""
        return store.entry(name)

    @router.get("/{name}/preview")
    def preview_array(
        name: Name,
        pins: Pins,
        variable: Annotated[int, Query(ge=0, description="Its place in `variables`.")] = 0,
        size: Annotated[int, Query(ge=2, le=256, description="The most along an axis.")] = 96,
    ) -> Preview:
        """Evenly spaced values from the array's last plane."""
        dataset = store.read(name, pins)
        return preview(Dataset(dataset.arrays, dataset.last_labels), variable, size)

    return router
