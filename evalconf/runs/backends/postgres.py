"""PostgreSQL with pgvector. The database, not the local store, knows which snapshot is live.

Of all that evalconf keeps there, applications use only a collection's view and its function.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
from evalconf.runs.backends.base import BackendError, ExportedSnapshot, IndexSettings, LostRaceError
from evalconf.runs.backends.vectors import SnapshotVectors, chunk_input, vector_key
from evalconf.store.snapshots import NEVER_SWITCHED, Snapshots, Switch, keep_vectors

try:
    import psycopg
    from psycopg import sql
except ImportError:
    raise missing_extra("the PostgreSQL backend", "postgres") from None

_DEFAULTS = {"connect_timeout": "10", "application_name": "evalconf", "client_encoding": "utf8"}
_ONE = "FROM evalconf_data.snapshots WHERE view = %s AND id = %s"

_SWITCHES = "SELECT counter, snapshot, kind FROM evalconf_data.switches WHERE view = %s"

VERSION = 2

# The tables of version 1. `upgrade` goes on from there, and adds the functions.
# Not `evalconf`: a role of that name would find the schema first in its search path.
TABLES = r"""
CREATE EXTENSION IF NOT EXISTS vector;
CREATE SCHEMA IF NOT EXISTS evalconf_data;
CREATE TABLE evalconf_data.format (version integer NOT NULL);
INSERT INTO evalconf_data.format VALUES (1);

CREATE TABLE evalconf_data.views (name text PRIMARY KEY);
CREATE TABLE evalconf_data.snapshots (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    view text NOT NULL REFERENCES evalconf_data.views,
    id text NOT NULL,
    created text NOT NULL,
    settings json NOT NULL,
    sources json NOT NULL,
    text_configs text[] NOT NULL,
    UNIQUE (view, id)
);
CREATE TABLE evalconf_data.chunks (
    snapshot_key bigint NOT NULL,
    place integer NOT NULL,
    source text NOT NULL,
    ordinal integer NOT NULL,
    ref text NOT NULL,
    text text NOT NULL,
    heading text NOT NULL,
    embedding vector,
    PRIMARY KEY (snapshot_key, place)
);
-- Each term's BM25 weight in each chunk. PostgreSQL's own ranking knows no document frequencies.
CREATE TABLE evalconf_data.postings (
    snapshot_key bigint NOT NULL,
    term text COLLATE "C" NOT NULL,
    places integer[] NOT NULL,
    weights real[] NOT NULL,
    PRIMARY KEY (snapshot_key, term)
);
-- The last row names the live snapshot. A switch is one insert, which blocks no reader.
CREATE TABLE evalconf_data.switches (
    view text NOT NULL REFERENCES evalconf_data.views,
    counter integer NOT NULL,
    snapshot text NOT NULL,
    kind text NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (view, counter)
);
CREATE VIEW evalconf_data.live AS
SELECT snapshots.* FROM evalconf_data.snapshots
WHERE id = (
    SELECT snapshot FROM evalconf_data.switches
    WHERE switches.view = snapshots.view ORDER BY counter DESC LIMIT 1
);
"""

VIEW = """
CREATE VIEW {view} AS
SELECT live.id AS snapshot_id, source, ordinal, ref, heading, text, embedding,
    live.settings->'embedding'->>'name' AS embedding_model
FROM evalconf_data.live JOIN evalconf_data.chunks ON snapshot_key = live.key
WHERE live.view = {name};

CREATE OR REPLACE FUNCTION {function}(
    query text, top_k integer DEFAULT 5, query_embedding vector DEFAULT NULL
) RETURNS TABLE (
    snapshot_id text, source text, ordinal integer, ref text, text text, score double precision
) LANGUAGE sql STABLE AS $$
    SELECT live.id, found.*
    FROM evalconf_data.live, evalconf_data.search(live.key, query, top_k, query_embedding) AS found
    WHERE live.view = {name}
$$;
"""

# BM25 with k1 = 1.2 and b = 0.75, as in the embedded index. `staged` holds the search texts.
POSTINGS = """
WITH counts AS MATERIALIZED (
    SELECT place, term COLLATE "C" AS term, occurrences, length
    FROM staged, LATERAL (
        SELECT *, sum(occurrences) OVER () AS length
        FROM evalconf_data.terms(%(configs)s, searchable)
    ) AS terms
), weighted AS (
    SELECT place, term, count(*) OVER (PARTITION BY term) AS holders,
        2.2 * occurrences::float8 / (occurrences + 1.2 * (
            0.25 + 0.75 * length::float8 * %(size)s / (SELECT sum(occurrences) FROM counts)
        )) AS weight
    FROM counts
)
INSERT INTO evalconf_data.postings
SELECT %(key)s, term, array_agg(place),
    array_agg((weight * ln(1 + (%(size)s - holders + 0.5::float8) / (holders + 0.5::float8)))::real)
FROM weighted GROUP BY term
"""

Connection = psycopg.Connection[tuple[Any, ...]]

# Functions that run with their owner's rights must find nothing that a caller could have made.
_SAFE_PATH = "SET search_path = pg_catalog, pg_temp"

# In the locale C, PostgreSQL takes every character past ASCII for a letter that has no case.
_FOLDED = r"""regexp_replace(lower(normalize(piece, NFKC) COLLATE {collation}) COLLATE "default",
    '[\u00a1-\u00bf\u00d7\u00f7\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u2bff'
    '\u3000-\u3004\u3008-\u3020\u30fb\U0001f000-\U0001faff]', ' ', 'g')"""
_COLLATIONS = ["pg_c_utf8", "und-x-icu", "C.utf8", "C.UTF-8", "en_US.utf8", "en_US.UTF-8"]

_FUNCTIONS = r"""
UPDATE evalconf_data.format SET version = 2;

-- The snapshots that have an HNSW index, and the type that it casts their vectors to.
CREATE TABLE evalconf_data.vector_indexes (
    snapshot_key bigint PRIMARY KEY REFERENCES evalconf_data.snapshots ON DELETE CASCADE,
    type text NOT NULL CHECK (type IN ('vector', 'halfvec')),
    dimensions integer NOT NULL
);
GRANT SELECT ON evalconf_data.vector_indexes TO PUBLIC;

-- Stems and their starts. Chinese, Japanese and Korean go character by character.
-- A long text goes in pieces, because a tsvector holds at most 1 MB.
CREATE OR REPLACE FUNCTION evalconf_data.terms(text_configs text[], content text)
RETURNS TABLE (term text, occurrences integer) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT term, max(occurrences)::integer FROM (
        SELECT config, term, sum(cardinality(positions)) AS occurrences
        FROM unnest(text_configs) AS config,
            generate_series(1, length(content), 50000) AS start,
            substr(content, start, 50000) AS piece,
            unnest(to_tsvector(config::regconfig, regexp_replace(
                regexp_replace({normal}, '[-/<>_]', ' ', 'g'),
                '[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]', ' \& ', 'g'
            ))),
            unnest(CASE WHEN length(lexeme) > 5 AND lexeme !~ '\d'
                THEN ARRAY[lexeme, left(lexeme, 5)] ELSE ARRAY[lexeme] END) AS term
        GROUP BY config, term
    ) AS by_config GROUP BY term
$$;

CREATE FUNCTION evalconf_data.nearest(of_key bigint, wanted {vector}.vector, most integer)
RETURNS TABLE (place integer, score numeric) LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    indexed evalconf_data.vector_indexes;
    breadth text := coalesce(nullif(current_setting('hnsw.ef_search', true), ''), '40');
BEGIN
    SELECT * INTO indexed FROM evalconf_data.vector_indexes WHERE snapshot_key = of_key;
    IF NOT FOUND OR most > 1000 THEN
        RETURN QUERY SELECT chunks.place,
            round((1 - (embedding OPERATOR({vector}.<=>) wanted))::numeric, 6)
        FROM evalconf_data.chunks WHERE snapshot_key = of_key ORDER BY 2 DESC, 1 LIMIT most;
        RETURN;
    END IF;
    -- The planner takes a partial index only where the statement spells out its key and type.
    PERFORM set_config('hnsw.ef_search', greatest(most, 200, breadth::integer)::text, true);
    RETURN QUERY EXECUTE format(
        'SELECT place, round((1 - (embedding OPERATOR(%1$I.<=>) $1))::numeric, 6)'
        ' FROM evalconf_data.chunks WHERE snapshot_key = %4$s'
        ' ORDER BY embedding::%1$I.%2$I(%3$s) OPERATOR(%1$I.<=>) $1::%1$I.%2$I(%3$s) LIMIT %5$s',
        {vector_name}, indexed.type, indexed.dimensions, of_key, most
    ) USING wanted;
    PERFORM set_config('hnsw.ef_search', breadth, true);
END
$$;

CREATE OR REPLACE FUNCTION evalconf_data.search(
    of_key bigint, query text, top_k integer, query_embedding {vector}.vector
) RETURNS TABLE (source text, ordinal integer, ref text, text text, score double precision)
LANGUAGE sql STABLE {safe_path} SET jit = off AS $$
    WITH snapshot AS (
        SELECT text_configs, settings->>'method' AS method
        FROM evalconf_data.snapshots WHERE key = of_key
    ), lexical AS (
        SELECT place, round(sum(weight::float8)::numeric, 4) AS score
        FROM evalconf_data.postings, unnest(places, weights) AS found (place, weight)
        WHERE snapshot_key = of_key AND term = ANY (ARRAY(
            SELECT term FROM snapshot, evalconf_data.terms(text_configs, query)
        ))
        GROUP BY place ORDER BY 2 DESC, 1 LIMIT greatest(top_k, 50)
    ), dense AS (
        SELECT * FROM evalconf_data.nearest(of_key, query_embedding, greatest(top_k, 50))
        WHERE (SELECT method FROM snapshot) <> 'bm25'
    ), ranked AS (
        SELECT *, row_number() OVER (ORDER BY score DESC, place) AS rank FROM lexical
        UNION ALL
        SELECT *, row_number() OVER (ORDER BY score DESC, place) FROM dense
    ), best AS (
        SELECT place, CASE (SELECT method FROM snapshot)
            WHEN 'hybrid' THEN round(sum(1.0 / (60 + rank)), 8) ELSE sum(score) END AS score
        FROM ranked GROUP BY place ORDER BY 2 DESC, 1 LIMIT top_k
    )
    SELECT source, ordinal, ref, text, score::float8
    FROM best, LATERAL (
        SELECT * FROM evalconf_data.chunks
        WHERE snapshot_key = of_key AND place = best.place LIMIT 1
    ) AS chunk
    ORDER BY best.score DESC, best.place
$$;
"""

# The most dimensions that pgvector indexes, in full and in half precision.
_MOST_DIMENSIONS = {"vector": 2000, "halfvec": 4000}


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
                set_up_schema(db, self._view)
            for (key,) in self._read(f"SELECT key {_ONE}", snapshot) if wants_index else ():
                add_vector_index(db, key)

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
        ).embed_chunks()
        # The first vector comes once all are embedded, which no open transaction should wait for.
        first = next(vectors, None)
        with self._session(f"index {snapshot}") as db:
            set_up_schema(db, self._view)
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
                    add_postings(db, added[0], self._snapshots.chunks(snapshot), configs)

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
        vectors = embedder.embed_queries(queries)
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
                drop_vector_index(db, key)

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
            if not relation_exists(db, "evalconf_data.format"):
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
    if relation_exists(db, "evalconf_data.format") and db.execute(newer, (VERSION,)).fetchone():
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


def upgrade(db: Connection) -> bool:
    """Upgrade the schema from version 1. Gives whether its postings are stale afterwards."""
    collation = _collation_for_case(db)
    normal: sql.Composable = sql.SQL("normalize(piece, NFKC)")
    if collation:
        normal = sql.SQL(_FOLDED).format(collation=sql.Identifier("pg_catalog", collation))
    vector = _find_vector_schema(db)
    names = {"vector": sql.Identifier(vector), "vector_name": sql.Literal(vector)}
    db.execute(sql.SQL(_FUNCTIONS).format(normal=normal, safe_path=sql.SQL(_SAFE_PATH), **names))
    for (view,) in db.execute("SELECT name FROM evalconf_data.views").fetchall():
        lend_rights(db, view)
    return collation is not None


def lend_rights(db: Connection, view: str) -> None:
    """Let a view's function read the tables, as the view does, for those who are granted it."""
    functions = db.execute(
        "SELECT oid::regprocedure::text FROM pg_proc"
        " WHERE proname = %s AND strpos(prosrc, 'evalconf_data.search(') > 0",
        (f"{view}_search",),
    ).fetchall()
    # Until now everyone could call it, and it worked for those who could read the tables.
    readers = db.execute(
        "SELECT rolname FROM pg_roles WHERE NOT rolsuper"
        " AND has_table_privilege(oid, 'evalconf_data.chunks', 'SELECT')"
    ).fetchall()
    for function in (sql.SQL(name) for (name,) in functions):
        db.execute(sql.SQL(f"ALTER FUNCTION {{}} SECURITY DEFINER {_SAFE_PATH}").format(function))
        db.execute(sql.SQL("REVOKE EXECUTE ON FUNCTION {} FROM PUBLIC").format(function))
        for reader in (sql.Identifier(name) for (name,) in readers):
            db.execute(sql.SQL("GRANT EXECUTE ON FUNCTION {} TO {}").format(function, reader))


def _find_vector_schema(db: Connection) -> str:
    [(name,)] = db.execute(
        "SELECT nspname FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace"
        " WHERE extname = 'vector'"
    )
    return str(name)


def _collation_for_case(db: Connection) -> str | None:
    """A collation that folds letters past ASCII. None where the database's own locale does."""
    [(locale,)] = db.execute("SELECT datctype FROM pg_database WHERE datname = current_database()")
    if locale not in ("C", "POSIX"):
        return None
    there = {name for (name,) in db.execute("SELECT collname::text FROM pg_collation")}
    return next((name for name in _COLLATIONS if name in there), "default")


def relation_exists(db: Connection, relation: str) -> bool:
    return db.execute("SELECT to_regclass(%s) IS NULL", (relation,)).fetchone() == (False,)


def set_up_schema(db: Connection, name: str) -> None:
    """Create or upgrade the schema, and the view of this name. Jobs take turns at it."""
    view = sql.Identifier(name)
    with db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        db.execute("SELECT pg_advisory_xact_lock(hashtext('evalconf'))")
        # Not to_regclass: its cache may not yet show what the lock's last holder created.
        if not db.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'evalconf_data'").fetchone():
            db.execute(TABLES)
            upgrade(db)
        elif db.execute("SELECT version FROM evalconf_data.format").fetchone() == (1,):
            # A role that may write but does not own the schema goes on with version 1.
            with suppress(psycopg.errors.InsufficientPrivilege), db.transaction():
                if upgrade(db):
                    _renew_postings(db)
        register = "INSERT INTO evalconf_data.views VALUES (%s) ON CONFLICT DO NOTHING"
        if db.execute(register, (name,)).rowcount or not relation_exists(db, view.as_string()):
            names = {"view": view, "function": sql.Identifier(f"{name}_search")}
            db.execute(sql.SQL(VIEW).format(name=sql.Literal(name), **names))
            lend_rights(db, name)


def add_postings(db: Connection, key: int, chunks: Iterable[Chunk], configs: list[str]) -> None:
    """Build a snapshot's keyword index."""
    db.execute("CREATE TEMPORARY TABLE staged (place integer, searchable text)")
    size = 0
    with db.cursor().copy("COPY staged FROM STDIN") as copy:
        for size, chunk in enumerate(chunks, start=1):
            copy.write_row((size - 1, chunk.searchable))
    db.execute("SET LOCAL jit = off")
    db.execute(POSTINGS, {"key": key, "configs": configs, "size": size})
    db.execute("DROP TABLE staged")


def _renew_postings(db: Connection) -> None:
    db.execute("DELETE FROM evalconf_data.postings")
    snapshots = db.execute(
        "SELECT key, text_configs FROM evalconf_data.snapshots"
        " WHERE settings->>'method' IS DISTINCT FROM 'dense'"
    )
    for key, configs in snapshots.fetchall():
        rows = db.execute(
            "SELECT source, ordinal, ref, text, heading FROM evalconf_data.chunks"
            " WHERE snapshot_key = %s ORDER BY place",
            (key,),
        )
        add_postings(db, key, (Chunk(*row) for row in rows.fetchall()), configs)


def add_vector_index(db: Connection, key: int) -> None:
    """Build a snapshot's HNSW index.

    Snapshots share a column but not a model, so each index casts to its own dimension.
    """
    found = db.execute(
        "SELECT vector_dims(embedding) FROM evalconf_data.chunks WHERE snapshot_key = %s LIMIT 1",
        (key,),
    ).fetchone()
    if not found or not (dimensions := found[0]):
        return
    kind = next((name for name, most in _MOST_DIMENSIONS.items() if dimensions <= most), None)
    if kind is None:
        raise InputError(
            f"pgvector cannot index vectors of {dimensions:,} dimensions",
            hint="remove `index: hnsw`, or have the model give at most 4,000 `dimensions`",
        )
    statement = (
        "CREATE INDEX {} ON evalconf_data.chunks"
        " USING hnsw ((embedding::{}({})) {}) WHERE snapshot_key = {}"
    )
    home = _find_vector_schema(db)
    cast, operators = sql.Identifier(home, kind), sql.Identifier(home, f"{kind}_cosine_ops")
    with db.transaction():
        note = "INSERT INTO evalconf_data.vector_indexes VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        if db.execute(note, (key, kind, dimensions)).rowcount:
            name = sql.Identifier(_index_name(key))
            db.execute(sql.SQL(statement).format(name, cast, dimensions, operators, key))
    db.execute("ANALYZE evalconf_data.chunks (snapshot_key)")  # or the planner sees few rows


def drop_vector_index(db: Connection, key: int) -> None:
    name = sql.Identifier("evalconf_data", _index_name(key))
    db.execute(sql.SQL("DROP INDEX CONCURRENTLY IF EXISTS {}").format(name))


def _index_name(key: int) -> str:
    return f"chunks_hnsw_{key}"
