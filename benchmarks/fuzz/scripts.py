"""A sound conversation of every kind."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.fuzz import samples
from benchmarks.fuzz.samples import COUNTS, FIELD, FRAMES, GAPPY, ROWS, SIDE, SIDE_FRAMES, SIDE_ROWS
from sidecode.arrays import as_dataset
from sidecode.link import Link
from sidecode_core.dataset import container
from sidecode_server.storage.store import Store


@dataclass(frozen=True)
class Script:
    name: str
    source: Any  # A list is a feed's batches.
    side: Any
    keywords: dict[str, Any]
    model: Callable[[], bytes] | None = None

    @property
    def is_exact(self) -> bool:
        """Whether only one result will do. For other targets a damaged plan may change it."""
        return "lossless" in self.keywords

    def prepare(self, store: Store) -> None:
        if self.side is not None:
            file = io.BytesIO(b"".join(container.pieces(as_dataset(self.side))))
            store.put(f"side-{self.name}", file, replace=True)
        if self.model:
            store.models.put(self.name, self.model(), {}, replace=True)

    def play(self, link: Link) -> None:
        side = None if self.side is None else f"side-{self.name}"
        keywords = {"seed": 1, **self.keywords}
        if self.model:
            keywords["model"] = self.name
        if "quantizer" in keywords:
            keywords["quantizer"] = keywords["quantizer"]()
        if not isinstance(self.source, list):
            link.send(self.source, side, name="x", transfer_id="key", **keywords)
            return
        with link.stream("x", side, **keywords) as stream:
            for batch in self.source:
                stream.extend(batch)


def _joint(name: str, with_side: bool) -> Script:
    keywords = {"quantizer": lambda: samples.quantizer(with_side)}
    side = SIDE_ROWS if with_side else None
    return Script(name, ROWS, side, keywords, lambda: samples.quantizer(with_side).to_bytes())


_BOUND, _EXACT, _RMSE = {"max_error": 0.01}, {"lossless": True}, {"rmse": 0.01}
_DIRECT, _POLAR, _RACE = ({"codec": codec} for codec in ("direct", "polar", "race"))
_WAVELET = {"front_end": "wavelet"}
_PAPER = {"noise": 0.1, "paper": True, "candidates": 256, "bins": 4}
_PICKED = {"noise": 0.05, "predict": True, "rows": np.arange(99, -1, -1)}
_TABLE, _SIDE_TABLE = samples.table(ROWS), samples.table(SIDE_ROWS)
_HOURS = [_TABLE[:30], _TABLE[30:31], _TABLE[31:32], _TABLE[32:]]

SCRIPTS = {
    script.name: script
    for script in (
        Script("direct", GAPPY, SIDE, _DIRECT | _BOUND),
        Script("direct-wavelet", FIELD, SIDE, _DIRECT | _WAVELET | _BOUND),
        Script("direct-lossless", GAPPY, GAPPY, _DIRECT | _EXACT),
        Script("polar", GAPPY, SIDE, _POLAR | _BOUND),
        Script("polar-wavelet", FIELD, SIDE, _POLAR | _WAVELET | _BOUND),
        Script("polar-rmse", FIELD, SIDE, _POLAR | _RMSE),
        Script("polar-lossless", COUNTS, SIDE, _POLAR | _EXACT),
        Script("race", FIELD, SIDE, _RACE | _RMSE),
        Script("race-hash", GAPPY, SIDE, {"noise": 0.01, "block": 2, "feedback": "hash:48"}),
        Script("race-paper", FIELD[:4], SIDE[:4], _PAPER | {"model": "gaussian:1,0.01"}),
        Script("table", _TABLE, _SIDE_TABLE, _EXACT),
        Script("fields", samples.fields(FRAMES), samples.fields(SIDE_FRAMES), _BOUND),
        Script("feed", np.split(FRAMES, 4), SIDE_FRAMES, _BOUND),
        Script("feed-race", np.split(FRAMES[:2, :9], 2), SIDE_FRAMES[:, :9], {"noise": 0.01}),
        Script("feed-table", _HOURS, _SIDE_TABLE, _EXACT),
        _joint("joint", with_side=False),
        _joint("joint-side", with_side=True),
        Script("mixture", FRAMES[:1], SIDE_FRAMES[:1], _POLAR | _BOUND, samples.mixture_model),
        Script("rows", ROWS[:100], SIDE_ROWS, _PICKED, samples.row_model),
        Script("ratio", ROWS[:20], SIDE_ROWS[:20], _PAPER | {"block": 3}, samples.ratio_model),
    )
}
