"""The frames whose calls failed, and the rules that tell their retries from new readings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sidecode.feed import rows
from sidecode.feed.rows import At
from sidecode.options import fingerprint
from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError


@dataclass(frozen=True, eq=False)
class FrameIdentity:
    """What identifies a frame at any position in the feed. It holds none of the frame's values."""

    digest: int
    first_row_digest: int
    row_count: int
    # The sorted, distinct values of "times", "at_row" and "at_time", where the frame has them.
    keys: dict[str, NDArray[np.int64]]
    has_time_index: bool

    @classmethod
    def from_rows(cls, dataset: Dataset, at: At) -> Self:
        keys, labels, row_count = {}, dataset.labels, rows.count(dataset)
        if at is not None:
            location = rows.placed(at, 0, dataset)
            kind = "at_time" if location.HasField("time") else "at_row"
            keys[kind] = np.array([location.time or location.lead])
        times = labels.times if labels else None
        if times is not None and not np.isnat(times).all():
            keys["times"] = np.unique(times[~np.isnat(times)].astype(np.int64))
        has_time_index = labels is not None and any(
            variable.coordinate and np.asarray(variable.values).dtype.kind == "M"
            for variable in labels.variables
            if variable.dims == (labels.first_dim,)
        )
        digest = _hash_rows(dataset)
        first_row_digest = digest if row_count == 1 else _hash_rows(_select_first_row(dataset))
        return cls(digest, first_row_digest, row_count, keys, has_time_index)

    def compare_keys(self, other: "FrameIdentity") -> dict[str, bool]:
        """Return, for each kind of key that both frames have, whether they share a value."""
        return {
            kind: bool(np.isin(self.keys[kind], other.keys[kind]).any())
            for kind in self.keys.keys() & other.keys.keys()
        }


@dataclass(eq=False)
class FailedFrame:
    identity: FrameIdentity
    stream_id: int
    position: int
    is_stored: bool | None  # None until the server has been asked.
    is_dismissed: bool = False  # The caller has passed retry=False for a frame that resembles it.
    outage_index: int = 0  # Equal for failures with no acknowledged frame between them.
    run_index: int = 0  # Equal for consecutive failures of equal frames.


class FailureLog:
    """One stream's unacknowledged frames. Each stays until a retry of it is acknowledged."""

    def __init__(self) -> None:
        self.pending: FailedFrame | None = None  # The one whose `is_stored` is None.
        self._by_digest: dict[int, list[FailedFrame]] = {}
        self._possibly_stored: list[FailedFrame] = []
        # Sent, and not stored when the server was asked. It may still have been committing one.
        self._abandoned: list[FailedFrame] = []
        self._last_acknowledged: FrameIdentity | None = None
        self._last_failed: FrameIdentity | None = None
        self._outage_index = self._run_index = 0
        self._repeating_kinds: set[str] = set()  # The keys that two readings have shared.

    def find_original(self, identity: FrameIdentity, retry: bool | None) -> FailedFrame | None:
        """Return the failed frame that `identity` repeats. Raises InputError if it is ambiguous."""
        if retry is False:
            for failed in self._find_overlapping(identity):
                failed.is_dismissed = True
                self._record_repeating_keys(identity, failed.identity)
            return None
        equal_frames = [
            failed
            for failed in self._by_digest.get(identity.digest, ())
            if all(identity.compare_keys(failed.identity).values())
        ]
        if retry:
            return self._select_original(equal_frames)
        for failed in equal_frames:
            if self._has_unique_key(identity, failed.identity):
                return failed
        if any(f.is_stored is not False and not f.is_dismissed for f in equal_frames):
            raise InputError(
                "the frame equals an unacknowledged frame, which may be stored: pass retry=True if"
                " it is the same reading, or retry=False if it is a new one"
            )
        return None

    def check_no_overlap(self, identity: FrameIdentity) -> None:
        """Raise InputError if the frame may repeat a part of a stored, unacknowledged frame."""
        for failed in self._find_overlapping(identity):
            if not failed.is_dismissed:
                raise InputError(
                    "the frame overlaps an unacknowledged frame, which was stored as rows"
                    f" {failed.position} to {failed.position + failed.identity.row_count - 1}:"
                    " leave those rows out, or pass retry=False if all of its rows are new"
                )

    def add(self, failed: FailedFrame) -> None:
        self._record_repeating_keys(failed.identity, self._last_acknowledged)
        if self._last_failed and self._last_failed.digest != failed.identity.digest:
            self._run_index += 1
        self._last_failed = failed.identity
        failed.outage_index, failed.run_index = self._outage_index, self._run_index
        self._by_digest.setdefault(failed.identity.digest, []).append(failed)
        if failed.is_stored is None:
            self.pending = failed
            self._possibly_stored.append(failed)

    def remove(self, failed: FailedFrame) -> None:
        equal_frames = self._by_digest[failed.identity.digest]
        equal_frames.remove(failed)
        if not equal_frames:
            del self._by_digest[failed.identity.digest]
        if failed.is_stored is not False:
            self._possibly_stored.remove(failed)
        if failed is self.pending:
            self.pending = None
        if failed in self._abandoned:
            self._abandoned.remove(failed)

    def resolve_pending(self, is_stored: bool) -> None:
        if failed := self.pending:
            failed.is_stored, self.pending = is_stored, None
            if not is_stored:
                self._possibly_stored.remove(failed)
                self._abandoned.append(failed)

    @property
    def has_abandoned_frames(self) -> bool:
        return bool(self._abandoned)

    def record_late_commit(self, position: int, row_count: int) -> bool:
        """Mark the one abandoned frame that explains `row_count` new rows as stored, if any."""
        matches = [
            failed
            for failed in self._abandoned
            if (failed.position, failed.identity.row_count) == (position, row_count)
        ]
        self._abandoned = []
        if len(matches) != 1:
            return False
        matches[0].is_stored = True
        self._possibly_stored.append(matches[0])
        return True

    def record_acknowledgement(self, identity: FrameIdentity) -> None:
        self._abandoned = []
        self._record_repeating_keys(identity, self._last_acknowledged)
        self._last_acknowledged = identity
        self._outage_index += 1

    def _select_original(self, equal_frames: list[FailedFrame]) -> FailedFrame:
        """Return the latest, unless the choice among equal frames changes the order of rows."""
        if not equal_frames:
            raise InputError("retry=True, but the frame differs from every unacknowledged frame")
        *earlier_frames, latest = equal_frames
        if any(
            failed.is_stored is not False
            and failed.outage_index == latest.outage_index
            and failed.run_index != latest.run_index
            for failed in earlier_frames
        ):
            raise InputError(
                "retry=True, but several unacknowledged frames are equal and one may be stored:"
                " open a new stream, and continue from its `stored`"
            )
        return latest

    def _has_unique_key(self, identity: FrameIdentity, other: FrameIdentity) -> bool:
        """Whether the two share a key that no two readings are known to share."""
        kinds = identity.compare_keys(other).keys() - self._repeating_kinds
        if self._last_acknowledged is None and not identity.has_time_index:
            kinds.discard("times")  # Nothing shows yet that this column differs between readings.
        return bool(kinds)

    def _find_overlapping(self, identity: FrameIdentity) -> list[FailedFrame]:
        return [f for f in self._possibly_stored if self._may_overlap(identity, f.identity)]

    def _may_overlap(self, identity: FrameIdentity, other: FrameIdentity) -> bool:
        is_shared = identity.compare_keys(other)
        if not all(is_shared.values()):
            return False
        if is_shared.keys() - self._repeating_kinds:
            return True
        # A buffer that has grown, or a batch that was split, begins with the same row.
        is_resized = identity.row_count != other.row_count
        has_same_start = is_resized and identity.first_row_digest == other.first_row_digest
        return has_same_start or identity.digest == other.digest

    def _record_repeating_keys(self, identity: FrameIdentity, other: FrameIdentity | None) -> None:
        if other is not None:
            is_shared = identity.compare_keys(other)
            self._repeating_kinds |= {kind for kind in is_shared if is_shared[kind]}


def _select_first_row(dataset: Dataset) -> Dataset:
    arrays = [np.asarray(a[(slice(0, 1), *whole(a.shape[1:]))]) for a in dataset.arrays]
    return Dataset(arrays, dataset.labels and dataset.labels.rows(slice(0, 1)))


def _hash_rows(dataset: Dataset) -> int:
    return fingerprint(dataset, repr([(a.dtype.name, tuple(a.shape)) for a in dataset.arrays]))
