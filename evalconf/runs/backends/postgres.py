"""PostgreSQL with pgvector. The database, not the local store, knows which snapshot is live."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, repeat
from typing import Any

import orjson
from msgspec.structs import astuple

from evalconf.calls.caller import Account
from evalconf.core.chunk import Chunk, Hit, Source
from evalconf.core.errors import InputError, StateError, missing_extra
from evalconf.core.secrets import safe_message
from evalconf.core.settings import stemmers_for
from evalconf.project.loading import Project
from evalconf.project.settings import Postgres
from evalconf.runs.backends import postgres_schema
from evalconf.runs.backends.base import BackendError, ExportedSnapshot, IndexSettings, LostRaceError
from evalconf.runs.backends.vectors import SnapshotVectors, chunk_input, vector_key
from evalconf.store.snapshots import NEVER_SWITCHED, Snapshots, Switch, keep_vectors

_DEFAULTS = {"connect_timeout": "10", "application_name": "evalconf", "client_encoding": "utf8"}
_ONE = "FROM evalconf_data.snapshots WHERE view = %s AND id = %s"

_SWITCHES = "SELECT counter, snapshot, kind FROM evalconf_data.switches WHERE view = %s"

try:
    import psycopg

    from evalconf.runs.backends.postgres_schema import Connection
except ImportError:
    raise missing_extra("the PostgreSQL backend", "postgres") from None


class PostgresBackend:
    """Keeps a collection's snapshots and switches in PostgreSQL, behind one view."""

    def __init__(
        self,
        project: Project,
        snapshots: Snapshots,
        url: str,
        settings: Postgres,
        account: Account | None,
    ) -> None:
        self._account = account
        self._project = project
        self._snapshots = snapshots
        usual = re.sub(r"\W", "_", snapshots.collection)[:24] + "_chunks"
        self._view = (settings.view or usual).lower()
        self._indexes_vectors = settings.index == "hnsw"
        self._place = project.place("collections", snapshots.collection, "backend", "postgres")
        self._connection: Connection | None = None
        try:
            self._options: dict[str, Any] = _DEFAULTS | psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # Without psycopg's message, which would quote the password.
            raise InputError(
                f"{self._place}: url must look like postgresql://user@host/db"
            ) from None

    def index(self, snapshot: str) -> None:
        known = self._read(f"SELECT key {_ONE}", snapshot)
        if not known:
            self._add(snapshot)
        # The live one keeps the search that the gate scored.
        wants_index = self._indexes_vectors and snapshot != self.active()
        with self._session(f"index {snapshot}") as db:
            if known:
                postgres_schema.set_up_schema(db, self._view)
            for (key,) in self._read(f"SELECT key {_ONE}", snapshot) if wants_index else ():
                postgres_schema.add_vector_index(db, key)

    def _add(self, snapshot: str) -> None:
        found = self._snapshots.get(snapshot)
        if found is None or found.chunk_count is None:
            raise self._unknown_snapshot_error(snapshot)
        settings = IndexSettings.model_validate(found.settings)
        sources = [(s.name, s.warnings, s.error) for s in self._snapshots.figures(snapshot)]
        vectors = SnapshotVectors(
            project=self._project,
            snapshots=self._snapshots,
            snapshot=snapshot,
            settings=settings,
            account=self._account,
        ).of_chunks()
        # The first vector comes once all are embedded, which no open transaction should wait for.
        first = next(vectors, None)
        with self._session(f"index {snapshot}") as db:
            postgres_schema.set_up_schema(db, self._view)
            with db.transaction():
                configs = _text_configs(db, settings)
                added = db.execute(
                    "INSERT INTO evalconf_data.snapshots"
                    " (view, id, created, settings, sources, text_configs)"
                    " VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING key",
                    (
                        self._view,
                        snapshot,
                        found.created,
                        *map(_json, (found.settings, sources)),
                        configs,
                    ),
                ).fetchone()
                if added is None:  # another job has just indexed it
                    return
                self._copy_chunks(db, added[0], snapshot, chain([first], vectors, repeat(None)))
                if settings.method != "dense":
                    postgres_schema.add_postings(
                        db, added[0], self._snapshots.chunks(snapshot), configs
                    )

    def search(self, snapshot: str, queries: Sequence[str], top_k: int) -> list[list[Hit]]:
        if not (rows := self._read(f"SELECT key, settings {_ONE}", snapshot)):
            raise self._unknown_snapshot_error(snapshot)
        key, settings = rows[0][0], IndexSettings.model_validate(rows[0][1])
        embedder = SnapshotVectors(
            project=self._project,
            snapshots=self._snapshots,
            snapshot=snapshot,
            settings=settings,
            account=self._account,
        )
        vectors = embedder.of_queries(queries)
        statement = "SELECT * FROM evalconf_data.search(%s, %s, %s::integer, %s::vector)"
        with self._session("search") as db:
            found = [
                [Hit(*row) for row in db.execute(statement, (key, query, top_k, _literal(vector)))]
                for query, vector in zip(queries, vectors, strict=True)
            ]
        # Had it been dropped meanwhile, its empty answers would pass for misses.
        if not all(found) and not self._read(f"SELECT 1 {_ONE}", snapshot):
            raise self._unknown_snapshot_error(snapshot)
        return found

    def activate(self, switch: Switch, replacing: Switch) -> None:
        with self._session("switch") as db, db.transaction():
            if (live := self._lock(db)) != replacing:
                raise LostRaceError(replacing.snapshot, live.snapshot)
            if not db.execute(f"SELECT 1 {_ONE}", (self._view, switch.snapshot)).fetchone():
                raise BackendError(f"snapshot {switch.snapshot} is no longer in PostgreSQL")
            db.execute(
                "INSERT INTO evalconf_data.switches VALUES (%s, %s, %s, %s)",
                (self._view, *astuple(switch)),
            )

    def active(self) -> str | None:
        rows = self._read("SELECT id FROM evalconf_data.live WHERE view = %s")
        return rows[0][0] if rows else None

    def drop(self, snapshot: str) -> None:
        for (key,) in self._read(f"SELECT key {_ONE}", snapshot):
            with self._session(f"drop {snapshot}") as db, db.transaction():
                if self._lock(db).snapshot == snapshot:
                    raise StateError(f"snapshot {snapshot} has just gone live, so it was kept")
                db.execute("DELETE FROM evalconf_data.snapshots WHERE key = %s", (key,))
                db.execute("DELETE FROM evalconf_data.chunks WHERE snapshot_key = %s", (key,))
                db.execute("DELETE FROM evalconf_data.postings WHERE snapshot_key = %s", (key,))
            with self._session(f"drop {snapshot}") as db:
                postgres_schema.drop_vector_index(db, key)

    def switches(self) -> list[Switch]:
        return [Switch(*row) for row in self._read(f"{_SWITCHES} ORDER BY counter")]

    def export(self, snapshot: str) -> ExportedSnapshot | None:
        if not (rows := self._read(f"SELECT key, created, settings, sources {_ONE}", snapshot)):
            return None
        key, created, settings, sources = rows[0]
        with self._session(f"read {snapshot}") as db:
            stored = db.execute(
                "SELECT source, ordinal, ref, text, heading, embedding::real[]"
                " FROM evalconf_data.chunks WHERE snapshot_key = %s ORDER BY place",
                (key,),
                binary=True,
            )
            chunks, vectors = [], []
            for *fields, vector in stored:
                chunks.append(Chunk(*fields))
                vectors.append(array("f", vector or ()).tobytes())
        # With these, a job that starts with an empty store still embeds only what has changed.
        if embedding := IndexSettings.model_validate(settings).embedding:
            keys = (vector_key(embedding, chunk_input(embedding, chunk)) for chunk in chunks)
            keep_vectors(self._snapshots.store, zip(keys, vectors, strict=True))
        of = {name: tuple(own) for name, own in groupby(chunks, lambda chunk: chunk.source)}
        whole = [
            Source(name, of.get(name, ()), tuple(notes), error) for name, notes, error in sources
        ]
        return ExportedSnapshot(created, settings, whole)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _session(self, action: str) -> Iterator[Connection]:
        try:
            if self._connection is None or self._connection.closed:
                # Behind a pooler, the next statement may reach a server that has prepared nothing.
                self._connection = psycopg.connect(
                    autocommit=True, prepare_threshold=None, **self._options
                )
                _refuse_newer_format(self._connection)
            yield self._connection
        except psycopg.Error as error:
            cause = safe_message(
                " ".join(str(error).split()), [self._options.get("password") or ""]
            )
            raise BackendError(
                f"PostgreSQL failed to {action}: {cause}",
                hint=f"check that PostgreSQL is running, and the address at {self._place}",
            ) from None

    def _read(self, statement: str, *arguments: str) -> list[tuple[Any, ...]]:
        """Rows about this view. A database that evalconf has not yet written to has none."""
        with self._session("answer") as db:
            if not postgres_schema.relation_exists(db, "evalconf_data.format"):
                return []
            return db.execute(statement, (self._view, *arguments)).fetchall()

    def _lock(self, db: Connection) -> Switch:
        """Make other jobs wait until the transaction ends, and give the last switch."""
        db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        db.execute(
            "SELECT 1 FROM evalconf_data.views WHERE name = %s FOR NO KEY UPDATE", (self._view,)
        )
        last = db.execute(f"{_SWITCHES} ORDER BY counter DESC LIMIT 1", (self._view,)).fetchone()
        return Switch(*last) if last else NEVER_SWITCHED

    def _copy_chunks(
        self, db: Connection, key: int, snapshot: str, vectors: Iterator[bytes | None]
    ) -> None:
        with db.cursor().copy("COPY evalconf_data.chunks FROM STDIN") as copy:
            for place, chunk in enumerate(self._snapshots.chunks(snapshot)):
                copy.write_row((key, place, *chunk, _literal(next(vectors))))

    def _unknown_snapshot_error(self, snapshot: str) -> StateError:
        return StateError(
            f"snapshot {snapshot} is not in PostgreSQL",
            hint=f"run `evalconf snapshot list {self._snapshots.collection}`",
        )


def _refuse_newer_format(db: Connection) -> None:
    newer = "SELECT version FROM evalconf_data.format WHERE version > %s"
    if (
        postgres_schema.relation_exists(db, "evalconf_data.format")
        and db.execute(newer, (postgres_schema.VERSION,)).fetchone()
    ):
        raise StateError(
            "the schema evalconf_data in PostgreSQL was written by a newer evalconf",
            hint="upgrade evalconf",
            code="NEWER_FORMAT",
        )


def _text_configs(db: Connection, settings: IndexSettings) -> list[str]:
    """PostgreSQL names its text search configurations as Snowball does, but has fewer."""
    stemmers = stemmers_for(settings.languages)
    there = {name for (name,) in db.execute("SELECT cfgname::text FROM pg_ts_config")}
    return sorted({name if name in there else "simple" for name in stemmers}) or ["simple"]


def _literal(vector: bytes | None) -> str | None:
    return _json(array("f", vector).tolist()) if vector else None


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
