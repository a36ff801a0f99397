"""What the server holds, as one token may see it."""

from collections.abc import Mapping
from dataclasses import dataclass

from sidecode_core.dataset import Dataset
from sidecode_core.manifest import Manifest
from sidecode_server.holdings import Destination, Holdings, Tail
from sidecode_server.models.base import DecoderModel
from sidecode_server.service.access import Caller


@dataclass(frozen=True)
class Permitted:
    """A `Holdings`. The opening message has been checked, but a feed's frames name things too."""

    holdings: Holdings
    caller: Caller
    own_models: Mapping[str, DecoderModel]  # The operator's code. It comes before stored files.

    def dataset(self, name: str) -> Dataset:
        self.caller.check_side(name)
        return self.holdings.dataset(name)

    def model(self, name: str) -> DecoderModel:
        self.caller.check_model(name)
        return self.own_models[name] if name in self.own_models else self.holdings.model(name)

    def destination(self, manifest: Manifest) -> Destination:
        self.caller.check_write(manifest.name)
        return self.holdings.destination(manifest)

    def tail(self, name: str) -> Tail:
        self.caller.check_write(name)
        return self.holdings.tail(name)
