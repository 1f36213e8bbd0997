"""What a listing says has changed since the last version, and the catalogue that follows once those files are read."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, pairwise, starmap

import numpy as np

from distsub.arrays import TEXT, Array, spans
from distsub.errors import BadFileError
from distsub.pipeline.files.listing import Files, Listing
from distsub.pipeline.files.read import FilesToRead, FileToRead, failed
from distsub.pipeline.files.source import Source
from distsub.settings import fingerprint
from distsub.store.catalog import Entry, from_columns, to_columns
from distsub.store.groups import Group
from distsub.store.storage import Storage
from distsub.store.table import PART_ROWS, Part, Table, written_parts

Landmarks = Mapping[str, tuple[float, ...]]
#: What is known of a listed file.
_UNWANTED, _UNREAD, _UNCHANGED, _READ, _FAILED = range(5)
_NEW = -1


def _rows_by_id(known: Array, ids: Array) -> Array:
    """For each id, its row among the known, or _NEW. Both are sorted."""
    if len(known) == len(ids) and (known == ids).all():
        return np.arange(len(ids))
    row_of = {name: row for row, name in enumerate(known.tolist())}
    return np.array([row_of.get(name, _NEW) for name in ids.tolist()], int)


def _with_landmarks(files: Files, landmarks: Landmarks) -> Array:
    """Stamps that change with a file's landmarks too."""
    stamps = [
        f"{stamp}+{fingerprint(landmarks[name])}" if stamp and name in landmarks else stamp for name, _, stamp in files
    ]
    return np.array(list(map(str.encode, stamps)), np.bytes_)


class Changes:
    """It starts from sizes and stamps alone. Each file that they do not settle is then read, and recorded.

    Its arrays have a row for each of the listing's files. `usable` says which of the models `before` may be kept.
    """

    def __init__(self, source: Source, listing: Listing, landmarks: Landmarks, before: Table, usable: Array) -> None:
        self.before = before
        self.failures: dict[str, Entry] = {}
        self._source = source
        self._listing = listing
        self._files = files = listing.files
        self._landmarks = landmarks
        self._stamps = _with_landmarks(files, landmarks) if landmarks else files.stamps
        self._states = np.where(listing.is_wanted, np.int8(_UNREAD), np.int8(_UNWANTED))
        self._earlier = np.full(len(files), _NEW, np.int32)
        # These two are for the files that are read. Zeros take no memory until they are written to.
        self._digests = np.zeros(len(files), "S64")
        self._side_files: dict[int, str] = {}
        self._usable = np.append(usable, False)  # for _NEW

        cuts = [0, *(bisect_left(files.ids, cut) for cut in before.cuts), len(files)]
        #: For each part of the earlier catalogue, the files whose ids belong in it.
        self._spans = list(starmap(slice, pairwise(cuts)))
        for part, start, span in zip(before.parts, before.starts, self._spans, strict=False):
            if part.rows:
                self._compare(part, start, span)
        for name in files.misnamed:
            if (at := listing.position(name)) is not None:
                self.record(failed(self._listed(at), BadFileError("has a name that is not UTF-8; rename it")))

    def _compare(self, part: Part, start: int, span: slice) -> None:
        rows = _rows_by_id(part.columns["id"], self._files.ids[span])
        is_known = (rows != _NEW) & self._listing.is_wanted[span]
        self._earlier[span] = np.where(is_known, start + rows, _NEW)
        stamps = self._stamps[span].astype(TEXT)
        is_same = self._usable[self._earlier[span]] & (stamps != "")
        is_same &= part.columns["size"][rows] == self._files.sizes[span]
        is_same &= part.columns["stamp"][rows] == stamps
        side_files = part.columns["sides"]
        for at in np.flatnonzero(is_same & (side_files != "")[rows]):
            is_same[at] = self._are_unchanged(side_files[rows[at]])
        self._states[span][is_same] = _UNCHANGED

    def _are_unchanged(self, side_files: str) -> bool:
        stamps = json.loads(side_files) if side_files else {}
        return all(
            (self._files.stamp(name) or self._source.stamp(name)) == tuple(then) for name, then in stamps.items()
        )

    def _listed(self, at: int) -> Entry:
        return Entry(self._files.ids[at], int(self._files.sizes[at]), self._stamps[at].decode())

    def take_up(self, outcomes: Iterable[Entry]) -> None:
        """Earlier failures, or what a run read without committing it. Those whose files are unchanged still hold."""
        for then in outcomes:
            at = self._listing.position(then.id)
            if at is None or then.retry or not then.stamp:
                continue
            now = self._listed(at)
            if (then.size, then.stamp) == (now.size, now.stamp) and self._are_unchanged(then.side_files):
                self.record(then)

    def record(self, entry: Entry) -> None:
        at = self._files.position(entry.id)
        assert at is not None
        if entry.reason:
            self._states[at] = _FAILED
            self.failures[entry.id] = entry
            return
        self._states[at] = _READ
        self._digests[at] = entry.sha256
        if entry.side_files:
            self._side_files[at] = entry.side_files
        self.failures.pop(entry.id, None)

    def unread(self, sizes: Array | None = None) -> FilesToRead:
        """The files that are yet to be read, or those of them that have one of these sizes."""
        positions = np.flatnonzero(self._states == _UNREAD)
        if sizes is not None:
            positions = positions[np.isin(self._files.sizes[positions], sizes)]

        def take(span: slice) -> list[FileToRead]:
            entries = map(self._listed, positions[span].tolist())
            return [FileToRead(entry, self._landmarks.get(entry.id, ())) for entry in entries]

        return FilesToRead(self._files.sizes[positions], take)

    @property
    def _keeps_its_entry(self) -> Array:
        """A model that fails may be half uploaded, so its last good entry stays, as stale."""
        is_stale = (self._states == _FAILED) & self._usable[self._earlier]
        keeps: Array = (self._states == _UNCHANGED) | is_stale
        return keeps

    @property
    def _is_model(self) -> Array:
        is_model: Array = self._keeps_its_entry | (self._states == _READ)
        return is_model

    @property
    def model_count(self) -> int:
        return int(np.count_nonzero(self._is_model))

    def _earlier_digests(self, positions: Array) -> Iterator[tuple[Array, Array]]:
        """Part by part: some of these files, which must have been models, and the digests that they had."""
        for number, places, rows in self.before.by_part(self._earlier[positions]):
            yield positions[places], self.before.parts[number].columns["sha256"][rows]

    def lost(self, stale_before: Iterable[str]) -> list[str]:
        """The models that are gone or newly stale; but not those that were only moved, or are yet to be read."""
        is_present = self._states != _FAILED
        for at in map(self._files.position, stale_before):
            if at is not None and self._usable[self._earlier[at]]:
                is_present[at] = True
        is_absent = np.ones(len(self.before) + 1, bool)
        is_absent[self._earlier[is_present]] = False
        if not is_absent[:-1].any():
            return []
        absent = self.before.where(is_absent[:-1])
        gone = set(absent.column("sha256").tolist())
        for _, digests in self._earlier_digests(np.flatnonzero(self._states == _UNCHANGED)):
            gone.difference_update(digests.tolist())
        read = np.flatnonzero(self._states == _READ)
        for span in spans(len(read), PART_ROWS):
            gone.difference_update(self._digests[read[span]].astype(TEXT).tolist())
        return [entry.id for entry in absent if entry.sha256 in gone]

    def counts(self) -> dict[str, int]:
        was_model = self._earlier != _NEW
        read_again = np.flatnonzero(was_model & (self._states == _READ))
        changed = sum(
            int(np.count_nonzero(self._digests[positions].astype(TEXT) != digests))
            for positions, digests in self._earlier_digests(read_again)
        )
        models = self.model_count
        kept = int(np.count_nonzero(was_model & self._is_model))
        return {"models": models, "added": models - kept, "changed": changed, "removed": len(self.before) - kept}

    def _entries(self, number: int, is_model: Array) -> Iterator[Entry]:
        """Today's models among the files that belong in this part."""
        earlier = from_columns(self.before.parts[number].columns)
        start = self.before.starts[number]
        span = self._spans[number]
        for at in map(int, span.start + np.flatnonzero(is_model[span])):
            if self._states[at] == _READ:
                yield self._listed(at)._replace(
                    side_files=self._side_files.get(at, ""), sha256=self._digests[at].decode()
                )
            else:
                yield earlier[self._earlier[at] - start]

    def catalogue(self, storage: Storage) -> Table:
        """Today's models. Only the parts in which something has changed are written; with none, it is `before`."""
        is_model = self._is_model
        keeps_its_entry = self._keeps_its_entry

        def still_serves(number: int) -> bool:
            part, span = self.before.parts[number], self._spans[number]
            is_untouched = part.rows == np.count_nonzero(keeps_its_entry[span]) == np.count_nonzero(is_model[span])
            return is_untouched and isinstance(part.columns, Group) and part.rows <= PART_ROWS

        serving = list(map(still_serves, range(len(self._spans))))
        if all(serving):
            return self.before
        parts: list[Part] = []
        for serves, run in groupby(range(len(serving)), serving.__getitem__):
            numbers = list(run)
            if serves:
                parts += [self.before.parts[number] for number in numbers]
                continue
            entries = (entry for number in numbers for entry in self._entries(number, is_model))
            count = sum(int(np.count_nonzero(is_model[self._spans[number]])) for number in numbers)
            parts += written_parts(storage, entries, count)
        return Table(parts or [Part(Group.write(storage, "models", to_columns([])), 0, "")])
