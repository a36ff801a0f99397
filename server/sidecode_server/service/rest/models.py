"""/v1/models"""

from collections.abc import Container

from fastapi import APIRouter, Response

from sidecode_core import model_file
from sidecode_core.errors import NameTakenError
from sidecode_server import models
from sidecode_server.models.base import is_closed_form
from sidecode_server.service.rest.bodies import GIVES_BYTES, TAKES_BYTES, Piped
from sidecode_server.service.rest.parameters import Name
from sidecode_server.storage.models import ModelEntry
from sidecode_server.storage.store import Store


def router(store: Store, own_models: Container[str]) -> APIRouter:
    router = APIRouter(tags=["models"])

    @router.get("")
    def list_models() -> list[ModelEntry]:
        """By name."""
        return store.models.all()

    @router.put("/{name}", status_code=201, **TAKES_BYTES)
    def put_model(name: Name, body: Piped, replace: bool = False) -> ModelEntry:
        """Store the body, a model file, if it loads. Nothing in it is run."""
        if name in own_models or is_closed_form(name):
            raise NameTakenError(f"the server's own model {name!r} would hide it: use another name")
        model_file.check_size(body.announced)
        data = body.read(model_file.MOST_BYTES + 1)
        return store.models.put(name, data, models.describe(data), replace)

    @router.get("/{name}", **GIVES_BYTES)
    def get_model(name: Name, pipe: Piped) -> Response:
        """The file as it was stored."""
        data = store.models.get(name)
        return pipe.reply(iter([data]), len(data))

    @router.delete("/{name}", status_code=204)
    def remove_model(name: Name) -> None:
        """Transfers that are using the model finish with it."""
        store.models.remove(name)

    return router
