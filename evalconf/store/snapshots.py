"""A collection's snapshots, the switches that say which is live, and its history."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations, takewhile
from sqlite3 import Row
from typing import Any, Literal

import orjson
from msgspec import Struct, to_builtins
from msgspec.structs import astuple, replace

from evalconf.core.chunk import Chunk, FileKey, Source
from evalconf.core.hashing import canonical_json, digest
from evalconf.store.database import Store

_ID = "(SELECT id FROM sources WHERE collection = ? AND digest = ?)"
_CHUNKS = (
    "SELECT name, ordinal, ref, text, heading FROM sources JOIN chunks ON source_id = id"
    " WHERE collection = ? AND digest = ?"
)

SnapshotStatus = Literal["draft", "active", "retired", "rejected"]

FIXTURE_PREFIX = "fixture"

_SELECT = """
SELECT id, CASE
    WHEN id = (SELECT snapshot FROM switches WHERE collection = :c ORDER BY counter DESC LIMIT 1)
        THEN 'active'
    WHEN rejected THEN 'rejected'
    WHEN id IN (SELECT snapshot FROM switches WHERE collection = :c) THEN 'retired'
    ELSE 'draft'
END, created, chunk_count, settings
FROM snapshots WHERE collection = :c
"""
_ONE = "collection = ? AND id = ?"

Action = Literal[
    "promoted",
    "blocked",
    "awaiting_approval",
    "dry_run",
    "error",
    "stale",
    "waived",
    "approved",
    "rejected",
    "rolled_back",
    "switch_failed",
    "reconciled",
    "dropped",
]

_SUMMARY = "at, who, action, snapshot, previous, why"


class SourceFigures(Struct, frozen=True):
    """What ingest reports of a source. `digest` covers its name, chunks and hard error."""

    name: str
    digest: str
    chunk_count: int
    short_lengths: list[int]
    warnings: list[str]
    error: str | None

    @classmethod
    def of(cls, source: Source) -> "SourceFigures":
        content = digest([source.name, source.error, [chunk[1:] for chunk in source.chunks]])
        return cls(
            name=source.name,
            digest=content,
            chunk_count=len(source.chunks),
            short_lengths=source.short_lengths(),
            warnings=list(source.warnings),
            error=source.error,
        )

    def trivial_count(self, below: int) -> int:
        return bisect_left(self.short_lengths, below)


def _read_figures(row: Row) -> SourceFigures:
    return SourceFigures(
        name=row["name"],
        digest=row["digest"],
        chunk_count=row["chunk_count"],
        short_lengths=orjson.loads(row["short_lengths"]),
        warnings=orjson.loads(row["warnings"]),
        error=row["error"],
    )


class Sources:
    """The sources of one collection, by their digests."""

    def __init__(self, store: Store, collection: str) -> None:
        self._store = store
        self._collection = collection

    def add(self, source: Source) -> SourceFigures:
        figures = SourceFigures.of(source)
        lists = _json(figures.short_lengths), _json(figures.warnings)
        with self._store.transaction():
            added = self._store.execute(
                "INSERT OR IGNORE INTO sources (collection, name, digest, chunk_count,"
                " short_lengths, warnings, error) VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    self._collection,
                    figures.name,
                    figures.digest,
                    figures.chunk_count,
                    *lists,
                    source.error,
                ),
            )
            if added.rowcount:
                key = added.lastrowid
                self._store.executemany(
                    "INSERT INTO chunks (source_id, place, ordinal, ref, text, heading)"
                    " VALUES (?, ?, ?, ?, ?, ?)",
                    [(key, place, *chunk[1:]) for place, chunk in enumerate(source.chunks)],
                )
        return figures

    def remember_file(self, key: FileKey, sources: Sequence[SourceFigures]) -> None:
        digests = _json([source.digest for source in sources])
        warnings = _json({source.name: source.warnings for source in sources if source.warnings})
        self._store.execute(
            "INSERT OR REPLACE INTO parsed_files VALUES (?, ?, ?, ?, ?)",
            (self._collection, key.reading, digests, key.content, warnings),
        )

    def of_file(self, key: FileKey) -> list[SourceFigures] | None:
        """What a file gave when it was last parsed, if all of that is still here."""
        rows = self._store.execute(
            "SELECT s.*, f.warnings AS file_warnings"
            " FROM parsed_files f JOIN json_each(f.source_digests) d"
            " LEFT JOIN sources s ON s.collection = f.collection AND s.digest = d.value"
            " WHERE f.collection = ? AND f.key = ?",
            (self._collection, key.reading),
        ).fetchall()
        if not rows or any(row["id"] is None for row in rows):
            return None
        warnings = orjson.loads(rows[0]["file_warnings"])
        return [replace(_read_figures(row), warnings=warnings.get(row["name"], [])) for row in rows]

    def read_differently(
        self, before: Sequence[SourceFigures], after: Sequence[SourceFigures]
    ) -> set[str]:
        """The sources of files that one reader put into `before`, and another into `after`."""
        old, new = ({source.digest: source.name for source in side} for side in (before, after))
        readings = defaultdict(list)
        sql = "SELECT content_key, source_digests FROM parsed_files WHERE collection = ?"
        for content, digests in self._store.execute(sql, (self._collection,)):
            readings[content].append(set(orjson.loads(digests)))
        names = old | new
        return {
            names[source]
            for of_one_file in readings.values()
            for first, second in permutations(of_one_file, 2)
            if first <= old.keys() and second <= new.keys()
            for source in first ^ second
        }

    def chunks(self, source_digest: str) -> list[Chunk]:
        rows = self._store.execute(f"{_CHUNKS} ORDER BY place", (self._collection, source_digest))
        return list(map(Chunk._make, rows))

    def chunk(self, source_digest: str, place: int) -> Chunk | None:
        arguments = self._collection, source_digest, place
        row = self._store.execute(f"{_CHUNKS} AND place = ?", arguments).fetchone()
        return Chunk._make(row) if row else None

    def refs(self, source_digest: str) -> dict[int, str]:
        """Each chunk's ref, by its ordinal."""
        sql = f"SELECT ordinal, ref FROM chunks WHERE source_id = {_ID}"
        return dict(map(tuple, self._store.execute(sql, (self._collection, source_digest))))

    def terms(self, source_digest: str, tokeniser: str) -> list[str] | None:
        row = self._store.execute(
            f"SELECT terms FROM source_terms WHERE source_id = {_ID} AND tokeniser = ?",
            (self._collection, source_digest, tokeniser),
        ).fetchone()
        return row[0].split("\n") if row else None

    def keep_terms(self, tokeniser: str, by_source: Mapping[str, Sequence[str]]) -> None:
        with self._store.transaction():
            self._store.executemany(
                "INSERT OR IGNORE INTO source_terms"
                " SELECT id, ?, ? FROM sources WHERE collection = ? AND digest = ?",
                (
                    (tokeniser, "\n".join(terms), self._collection, source_digest)
                    for source_digest, terms in by_source.items()
                ),
            )

    def delete_unused(self) -> None:
        self._store.execute(
            "DELETE FROM sources WHERE collection = ?"
            " AND id NOT IN (SELECT source_id FROM snapshot_sources)",
            (self._collection,),
        )


def cached_vector(store: Store, key: bytes) -> bytes | None:
    row = store.execute("SELECT vector FROM embeddings WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def keep_vectors(store: Store, vectors: Iterable[tuple[bytes, bytes]]) -> None:
    with store.transaction():
        store.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", vectors)


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


class Snapshot(Struct, frozen=True):
    """One version of a collection's docs.

    `chunk_count` is None for one that is known only as the name of a backend's live index.
    """

    id: str
    status: SnapshotStatus
    created: str
    chunk_count: int | None
    settings: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {
            "snapshotId": self.id,
            "status": self.status,
            "chunkCount": self.chunk_count,
            "created": self.created,
            "settings": self.settings,
        }


class Switch(Struct, frozen=True, array_like=True):
    """The nth change of a collection's live snapshot. One from `outside` was not evalconf's."""

    counter: int
    snapshot: str | None
    kind: Literal["promotion", "rollback", "outside"]


class Unread(Struct, frozen=True):
    """What the latest ingest that gave a snapshot left out. It is no part of the snapshot's id."""

    skipped: list[str]
    warnings: dict[str, list[str]]
    textless: Sequence[str] = ()  # the documents in the folder that gave no chunk
    chunk_files: Sequence[str] | None = None  # those of ready-made chunks, which name their sources


NEVER_SWITCHED = Switch(0, None, "outside")


class Snapshots:
    """The snapshots of one collection."""

    def __init__(self, store: Store, collection: str) -> None:
        self.store = store
        self.collection = collection
        self.sources = Sources(store, collection)

    def all(self) -> list[Snapshot]:
        """List the snapshots, the newest first, without the fixtures that were indexed for runs."""
        return self._select(
            "AND id NOT GLOB :hidden ORDER BY key DESC", hidden=f"{FIXTURE_PREFIX}*"
        )

    def get(self, snapshot: str) -> Snapshot | None:
        return next(iter(self._select("AND id = :id", id=snapshot)), None)

    def add(
        self,
        snapshot: str,
        created: str,
        settings: dict[str, Any],
        sources: Sequence[SourceFigures] | None,
    ) -> None:
        """Record a snapshot whose sources are stored. One that is here already stays as it is."""
        chunk_count = None if sources is None else sum(source.chunk_count for source in sources)
        with self.store.transaction():
            changed = self.store.execute(
                "INSERT INTO snapshots (collection, id, created, settings, chunk_count)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT (collection, id) DO UPDATE"
                " SET settings = excluded.settings, chunk_count = excluded.chunk_count"
                " WHERE snapshots.chunk_count IS NULL",
                (
                    self.collection,
                    snapshot,
                    created,
                    canonical_json(settings).decode(),
                    chunk_count,
                ),
            )
            if changed.rowcount:
                self.store.executemany(
                    "INSERT INTO snapshot_sources SELECT key, sources.id"
                    " FROM snapshots JOIN sources USING (collection)"
                    " WHERE collection = ? AND snapshots.id = ? AND digest = ?",
                    [(self.collection, snapshot, source.digest) for source in sources or ()],
                )

    def figures(self, snapshot: str) -> list[SourceFigures]:
        """A snapshot's sources in the order of their names, which is the order of an index."""
        rows = self.store.execute(
            "SELECT sources.* FROM snapshot_sources JOIN sources ON id = source_id"
            f" WHERE snapshot_key = (SELECT key FROM snapshots WHERE {_ONE}) ORDER BY name",
            (self.collection, snapshot),
        )
        return list(map(_read_figures, rows))

    def unread(self, snapshot: str) -> Unread | None:
        """What its ingest left out. None where that was not kept, as on another machine."""
        sql = f"SELECT unread FROM snapshots WHERE {_ONE}"
        row = self.store.execute(sql, (self.collection, snapshot)).fetchone()
        return Unread(**orjson.loads(row[0])) if row and row[0] else None

    def keep_unread(self, snapshot: str, unread: Unread) -> None:
        arguments = canonical_json(to_builtins(unread)).decode(), self.collection, snapshot
        self.store.execute(f"UPDATE snapshots SET unread = ? WHERE {_ONE}", arguments)

    def chunks(self, snapshot: str) -> Iterator[Chunk]:
        for source in self.figures(snapshot):
            yield from self.sources.chunks(source.digest)

    def reject(self, snapshot: str) -> None:
        sql = f"UPDATE snapshots SET rejected = 1 WHERE {_ONE}"
        self.store.execute(sql, (self.collection, snapshot))

    def delete(self, snapshot: str) -> None:
        self.store.execute(f"DELETE FROM snapshots WHERE {_ONE}", (self.collection, snapshot))
        self.sources.delete_unused()

    def indexed_by(self, snapshot: str) -> str | None:
        sql = f"SELECT indexed_by FROM snapshots WHERE {_ONE}"
        row = self.store.execute(sql, (self.collection, snapshot)).fetchone()
        return row[0] if row else None

    def mark_indexed(self, snapshot: str, backend: str | None) -> None:
        sql = f"UPDATE snapshots SET indexed_by = ? WHERE {_ONE}"
        self.store.execute(sql, (backend, self.collection, snapshot))

    def live(self) -> Switch:
        return next(iter(self._switches("DESC LIMIT 1")), NEVER_SWITCHED)

    def switches(self) -> list[Switch]:
        return self._switches("ASC")

    def add_switch(self, switch: Switch) -> None:
        self.store.execute(
            "INSERT INTO switches VALUES (?, ?, ?, ?)", (self.collection, *astuple(switch))
        )

    def mirror_switches(self, switches: Sequence[Switch]) -> None:
        """Take over an outside backend's account, which is the true one."""
        with self.store.transaction():
            self.store.execute("DELETE FROM switches WHERE collection = ?", (self.collection,))
            for switch in switches:
                self.add_switch(switch)

    def _switches(self, order: str) -> list[Switch]:
        sql = (
            f"SELECT counter, snapshot, kind FROM switches WHERE collection = ? ORDER BY 1 {order}"
        )
        return [Switch(*row) for row in self.store.execute(sql, (self.collection,))]

    def _select(self, clause: str, **arguments: str) -> list[Snapshot]:
        rows = self.store.execute(_SELECT + clause, {"c": self.collection, **arguments})
        return [
            Snapshot(row[0], row[1], row[2], row[3], settings=orjson.loads(row[4])) for row in rows
        ]


class Event(Struct, frozen=True, array_like=True):
    """One line of a collection's history.

    `previous` was live at the time. `report` is the gate's, as JSON, where one ran.
    """

    at: str
    who: str
    action: Action
    snapshot: str | None
    previous: str | None
    why: str
    report: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "at": self.at,
            "who": self.who,
            "action": self.action,
            "snapshotId": self.snapshot,
            "previousSnapshotId": self.previous,
            "why": self.why,
        }


class Intent(Struct, frozen=True):
    """A switch that an outside backend is about to be asked for.

    `events` enter the history once the switch is known to have happened.
    """

    switch: Switch
    events: Sequence[Event]


class History:
    """What happened to one collection's snapshots. Events are only ever added."""

    def __init__(self, store: Store, collection: str) -> None:
        self._store = store
        self._collection = collection

    def append(self, events: Iterable[Event]) -> None:
        with self._store.transaction():
            self._store.executemany(
                f"INSERT INTO gate_history (collection, {_SUMMARY}, report)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(self._collection, *astuple(event)) for event in events],
            )

    def events(self, limit: int | None = None) -> list[Event]:
        """List the events, the newest first, without their reports."""
        rows = self._store.execute(
            f"SELECT {_SUMMARY} FROM gate_history WHERE collection = ? ORDER BY id DESC LIMIT ?",
            (self._collection, -1 if limit is None else limit),
        )
        return [Event(*row) for row in rows]

    def gate_results(self, snapshot: str) -> Iterable[Event]:
        """A snapshot's events with a report, the newest first. Dropping it voids them."""
        rows = self._store.execute(
            f"SELECT {_SUMMARY}, report FROM gate_history"
            " WHERE collection = ? AND snapshot = ? AND (report IS NOT NULL OR action = 'dropped')"
            " ORDER BY id DESC",
            (self._collection, snapshot),
        )
        return takewhile(lambda event: event.report, (Event(*row) for row in rows.fetchall()))

    def intent(self) -> Intent | None:
        sql = "SELECT switch, events FROM switch_intents WHERE collection = ?"
        if not (row := self._store.execute(sql, (self._collection,)).fetchone()):
            return None
        switch, events = map(orjson.loads, row)
        return Intent(Switch(*switch), [Event(*event) for event in events])

    def set_intent(self, intent: Intent) -> None:
        parts = (
            orjson.dumps(to_builtins(part)).decode() for part in (intent.switch, intent.events)
        )
        sql = "INSERT INTO switch_intents VALUES (?, ?, ?)"
        self._store.execute(sql, (self._collection, *parts))

    def clear_intent(self) -> None:
        self._store.execute("DELETE FROM switch_intents WHERE collection = ?", (self._collection,))
