"""The store's tables, as named migrations. Once released, a migration never changes.

A migration also converts the rows of an earlier format, once, so that no reader knows of them.
Recordings and exported runs are converted as their files are loaded. All of it works on plain JSON,
which later changes to the classes cannot move.
"""

import sqlite3
from collections.abc import Callable
from typing import Any

import orjson
from blake3 import blake3

from evalconf.core.text import split_reasoning

Json = dict[str, Any]

_USAGE = ("origin", "latency", "cost", "tokens_in", "tokens_out")
_RESPONSE_COLUMNS = ("text", "model", "tokens_out", "truncated")
_OLD_DETAILS = {"retrieved", "tool_calls", "repeats"}

Migration = str | Callable[[sqlite3.Connection], None]  # SQL, or a function

_SNAPSHOTS = """
-- A source is kept once, however many snapshots hold it.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    digest TEXT NOT NULL,
    name TEXT NOT NULL,
    chunk_count INTEGER NOT NULL,
    short_lengths TEXT NOT NULL,
    warnings TEXT NOT NULL,
    error TEXT,
    UNIQUE (collection, digest)
);
CREATE TABLE chunks (
    source_id INTEGER NOT NULL REFERENCES sources (id) ON DELETE CASCADE,
    place INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    ref TEXT NOT NULL,
    heading TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (source_id, place)
);
CREATE TABLE source_terms (
    source_id INTEGER NOT NULL REFERENCES sources (id) ON DELETE CASCADE,
    tokeniser TEXT NOT NULL,
    terms TEXT NOT NULL,
    UNIQUE (source_id, tokeniser)
);
CREATE TABLE parsed_files (
    collection TEXT NOT NULL,
    key TEXT NOT NULL,
    source_digests TEXT NOT NULL,
    PRIMARY KEY (collection, key)
);
CREATE TABLE embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL);

-- No chunk_count: a backend named this snapshot as live, and its content is not known here.
CREATE TABLE snapshots (
    key INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    id TEXT NOT NULL,
    created TEXT NOT NULL,
    settings TEXT NOT NULL,
    chunk_count INTEGER,
    rejected INTEGER NOT NULL DEFAULT 0,
    indexed_by TEXT,
    UNIQUE (collection, id)
);
CREATE TABLE snapshot_sources (
    snapshot_key INTEGER NOT NULL REFERENCES snapshots (key) ON DELETE CASCADE,
    source_id INTEGER NOT NULL REFERENCES sources (id),
    PRIMARY KEY (snapshot_key, source_id)
) WITHOUT ROWID;
CREATE INDEX snapshot_sources_by_source ON snapshot_sources (source_id);

-- The last switch names the active snapshot, so there cannot be two.
CREATE TABLE switches (
    collection TEXT NOT NULL,
    counter INTEGER NOT NULL,
    snapshot TEXT,
    kind TEXT NOT NULL,
    PRIMARY KEY (collection, counter)
);
CREATE TABLE switch_intents (
    collection TEXT PRIMARY KEY,
    switch TEXT NOT NULL,
    events TEXT NOT NULL
);

CREATE TABLE gate_history (
    id INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    at TEXT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    snapshot TEXT,
    previous TEXT,
    why TEXT NOT NULL,
    report TEXT
);
CREATE INDEX gate_history_by_snapshot ON gate_history (collection, snapshot);
CREATE TRIGGER gate_history_is_not_updated BEFORE UPDATE ON gate_history
BEGIN SELECT RAISE(ABORT, 'the history is append-only'); END;
CREATE TRIGGER gate_history_is_not_deleted BEFORE DELETE ON gate_history
BEGIN SELECT RAISE(ABORT, 'the history is append-only'); END;
"""

_READINGS = """
-- A file's key now also covers what read it. The earlier keys covered its content alone.
ALTER TABLE parsed_files ADD COLUMN content_key TEXT;
UPDATE parsed_files SET content_key = key;
-- Equal chunks can come with other warnings, so those of a source's row may be another file's.
ALTER TABLE parsed_files ADD COLUMN warnings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE snapshots ADD COLUMN unread TEXT;
"""

_SNAPSHOT_MIGRATIONS: dict[str, Migration] = {
    "001_snapshots": _SNAPSHOTS,
    "002_readings": _READINGS,
}

_JUDGE_MIGRATIONS: dict[str, Migration] = {
    "create_measurements": """
        -- Of the build and dev piles. Those of the sealed pile are in git.
        CREATE TABLE judge_measurements (
            id INTEGER PRIMARY KEY,
            judge TEXT NOT NULL,
            pile TEXT NOT NULL,
            measurement TEXT NOT NULL
        );
    """,
}

_TRACE_MIGRATIONS: dict[str, Migration] = {
    "create_traces": """
        CREATE TABLE traces (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            created TEXT,
            distance REAL,  -- from the draft to what was sent
            data TEXT NOT NULL
        );
        CREATE INDEX traces_by_distance ON traces (distance DESC, id, created);
        CREATE INDEX traces_by_time ON traces (created, number, id);
        CREATE TABLE drift_history (
            id INTEGER PRIMARY KEY,
            suite TEXT NOT NULL,
            report TEXT NOT NULL
        );
    """,
    "create_spans": """
        CREATE TABLE spans (
            trace TEXT NOT NULL,
            id TEXT NOT NULL,
            data BLOB NOT NULL,
            UNIQUE (trace, id)
        );
    """,
    "create_outdated_traces": """
        CREATE TABLE outdated_traces (trace TEXT PRIMARY KEY);  -- they lack their latest spans
    """,
}


def upgrade_response(response: Json) -> Json | None:
    """A response with its reasoning apart from its text. None for one that is no answer."""
    from_model = response.get("model") is not None
    if reasoning := response.get("reasoning"):
        if from_model or response.get("exposed") is not None:
            return response
        return response | {"exposed": f"<think>{reasoning}</think>"}
    if response.get("billing") is not None:
        return response
    whole = response["text"]
    text, reasoning = split_reasoning(whole)
    if not text.strip() and not response.get("tool_calls"):
        was_outage = response.get("truncated") or (from_model and not response.get("tokens_out"))
        if reasoning or was_outage:
            return None
    if text == whole:
        return response
    exposed = None if from_model else whole.removesuffix(text)
    return response | {"text": text, "reasoning": reasoning, "exposed": exposed}


def upgrade_details(result: Json) -> Json:
    """A result's details with steps and attempts, in place of passages, calls and repeats."""
    old: Json = result["details"]
    if _OLD_DETAILS.isdisjoint(old):
        return old
    details = {name: value for name, value in old.items() if name not in _OLD_DETAILS}
    steps = [{"kind": "tool", **call} for call in old.get("tool_calls") or ()]
    if passages := old.get("retrieved"):
        steps.insert(0, {"kind": "retrieval", "query": None, "passages": passages})
    if steps:
        details["steps"] = steps
    if repeats := old.get("repeats"):
        details["attempts"] = _upgrade_attempts(repeats, result, details)
    return details


def _upgrade_attempts(repeats: list[Json], result: Json, details: Json) -> list[Json]:
    """Each repeat kept only its text and grades. The worst takes the steps and the cost."""
    worst = next((one for one in repeats if one["outcome"] == result["outcome"]), None)
    attempts = []
    for repeat in repeats:
        text = result["output"] if repeat is worst else repeat["output"]
        output = {"text": text, "usage": {"latency": result["latency"]}}
        if repeat is worst:
            output["steps"] = details.get("steps", [])
            output["truncated"] = bool(result["truncated"])
            output["usage"] = {name: result[name] for name in _USAGE} if result["origin"] else {}
        attempts.append(
            {
                "output": None if text is None else output,
                "grades": repeat["results"],
                "failure": details.get("error") if text is None else None,
                "cost": result["cost"] if repeat is worst else 0.0,
            }
        )
    return attempts


def upgrade_stored_responses(connection: sqlite3.Connection) -> None:
    """Convert the cache, and delete from it what is no answer."""
    query = """
        SELECT (SELECT text FROM texts WHERE id = details_text),
               (SELECT text FROM texts WHERE id = output_text), model, tokens_out, truncated
        FROM responses WHERE key = ?
    """
    for (key,) in connection.execute("SELECT key FROM responses").fetchall():
        stored, *columns = connection.execute(query, (key,)).fetchone()
        details = orjson.loads(stored or "{}")
        if is_list := isinstance(details, list):
            details = {"tool_calls": details[0] or [], "retrieved": details[1]}
        old = dict(zip(_RESPONSE_COLUMNS, columns, strict=True)) | details
        new = upgrade_response(old)
        if new is None:
            connection.execute("DELETE FROM responses WHERE key = ?", (key,))
        elif is_list or new != old:
            details = {name: value for name, value in new.items() if name not in _RESPONSE_COLUMNS}
            texts = new["text"].encode(), orjson.dumps(details)
            connection.execute(
                "UPDATE responses SET output_text = ?, details_text = ? WHERE key = ?",
                (*(_store_text(connection, text) for text in texts), key),
            )


def upgrade_stored_results(connection: sqlite3.Connection) -> None:
    """Convert the results whose details hold passages, calls or repeats."""
    columns = ("outcome", "truncated", *_USAGE)
    keys = connection.execute(
        """
        SELECT run, case_id FROM results JOIN texts ON id = details_text
        WHERE instr(text, '"retrieved":') OR instr(text, '"tool_calls":')
           OR instr(text, '"repeats":')
        """
    )
    query = f"""
        SELECT (SELECT text FROM texts WHERE id = details_text),
               (SELECT text FROM texts WHERE id = output_text), {", ".join(columns)}
        FROM results WHERE run = ? AND case_id = ?
    """
    for key in keys.fetchall():
        stored, *values = connection.execute(query, key).fetchone()
        result = dict(zip(("output", *columns), values, strict=True))
        old = orjson.loads(stored)
        if (new := upgrade_details(result | {"details": old})) != old:
            connection.execute(
                "UPDATE results SET details_text = ? WHERE run = ? AND case_id = ?",
                (_store_text(connection, orjson.dumps(new)), *key),
            )


def _store_text(connection: sqlite3.Connection, text: bytes) -> int:
    hashed = blake3(text).digest(16)
    connection.execute(
        "INSERT OR IGNORE INTO texts (hash, text) VALUES (?, CAST(? AS TEXT))", (hashed, text)
    )
    return int(connection.execute("SELECT id FROM texts WHERE hash = ?", (hashed,)).fetchone()[0])


_RUN_MIGRATIONS: dict[str, Migration] = {
    "create_runs": """
        -- Each text is kept once, however many runs hold it.
        CREATE TABLE texts (
            id INTEGER PRIMARY KEY,
            hash BLOB NOT NULL UNIQUE,
            text TEXT NOT NULL
        );
        CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            batch TEXT NOT NULL,  -- shared by the runs of one command
            suite TEXT NOT NULL,
            target TEXT NOT NULL,
            tier TEXT NOT NULL,
            status TEXT NOT NULL,
            started TEXT NOT NULL,
            finished TEXT,
            git_commit TEXT,
            git_dirty INTEGER NOT NULL,
            total INTEGER NOT NULL,
            pins TEXT NOT NULL,
            scope TEXT NOT NULL,
            trust TEXT NOT NULL,
            tally TEXT NOT NULL,
            usage TEXT NOT NULL
        );
        -- Columns that point into texts declare no foreign key: it would need an index on each.
        CREATE TABLE results (
            run INTEGER NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
            case_id TEXT NOT NULL,
            case_hash TEXT NOT NULL,
            position INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            standing INTEGER NOT NULL,
            line INTEGER NOT NULL,
            origin TEXT,
            truncated INTEGER NOT NULL,
            flaky INTEGER NOT NULL,
            latency REAL,
            cost REAL,
            tokens_in INTEGER,
            tokens_out INTEGER,
            file_text INTEGER,
            input_text INTEGER,
            prompt_text INTEGER,
            output_text INTEGER,
            grades_text INTEGER NOT NULL,
            details_text INTEGER,
            PRIMARY KEY (run, case_id)
        ) WITHOUT ROWID;
        CREATE INDEX results_by_standing ON results (run, standing, position);
        CREATE TABLE responses (
            key BLOB PRIMARY KEY,
            output_text INTEGER NOT NULL,
            details_text INTEGER,
            latency REAL,
            model TEXT,
            tokens_in INTEGER,
            tokens_out INTEGER,
            cost REAL,
            truncated INTEGER NOT NULL,
            created TEXT NOT NULL,
            scratch_of TEXT  -- the run that alone may use it
        ) WITHOUT ROWID;
        CREATE INDEX responses_by_run ON responses (scratch_of) WHERE scratch_of IS NOT NULL;

        CREATE VIEW case_results AS
            SELECT runs.id AS run, runs.suite, runs.target, case_id, outcome,
                   (SELECT text FROM texts WHERE id = input_text) AS input,
                   (SELECT text FROM texts WHERE id = prompt_text) AS prompt,
                   (SELECT text FROM texts WHERE id = output_text) AS output,
                   (SELECT text FROM texts WHERE id = grades_text) AS grades,
                   origin, truncated, latency, cost, tokens_in, tokens_out
            FROM results JOIN runs ON runs.number = results.run;
        CREATE VIEW check_results AS
            SELECT runs.id AS run, runs.suite, runs.target, case_id, grade.key AS name,
                   json_extract(grade.value, '$.outcome') AS outcome,
                   json_extract(grade.value, '$.reason') AS reason
            FROM results
            JOIN runs ON runs.number = results.run
            JOIN texts ON texts.id = grades_text
            JOIN json_each(texts.text) AS grade;
    """,
    "keep_attempts": """
        CREATE VIEW steps AS
            SELECT runs.id AS run, runs.suite, runs.target, case_id, step.key AS number,
                   json_extract(step.value, '$.kind') AS kind, step.value AS step
            FROM results
            JOIN runs ON runs.number = results.run
            JOIN texts ON texts.id = details_text
            JOIN json_each(texts.text, '$.steps') AS step;
    """,
    "keep_unsaved_recordings": """
        -- What `run --record` has yet to write to its file, so that --resume can.
        CREATE TABLE unsaved_recordings (
            run INTEGER NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
            entry TEXT NOT NULL
        );
    """,
    "keep_run_sources": """
        -- The prompts and the code that a run depended on, as JSON.
        CREATE TABLE run_sources (
            run INTEGER PRIMARY KEY REFERENCES runs (number) ON DELETE CASCADE,
            sources_text INTEGER NOT NULL
        );
    """,
    "forget_raw_streams": """
        -- Version 1 kept an endpoint's events as its answer.
        DELETE FROM responses WHERE model IS NULL AND EXISTS (
            SELECT 1 FROM texts WHERE id = output_text
            AND char(10) || text GLOB '*' || char(10) || 'data:*' || char(10) || '*'
            AND substr(ltrim(text), 1, instr(ltrim(text), ':'))
                IN ('data:', 'event:', 'id:', 'retry:', ':')
        );
    """,
    "upgrade_responses": upgrade_stored_responses,
    "upgrade_results": upgrade_stored_results,
    "keep_pruned_outcomes": """
        -- What the trend needs of a whole run that was pruned.
        CREATE TABLE pruned_runs (
            id TEXT PRIMARY KEY,
            suite TEXT NOT NULL,
            target TEXT NOT NULL,
            started TEXT NOT NULL,
            git_commit TEXT,
            number INTEGER NOT NULL,  -- the one that it had among the runs
            outcomes BLOB NOT NULL  -- a baseline file, with its version, compressed by zlib
        );
    """,
}

MIGRATIONS: dict[str, dict[str, Migration]] = {
    "runs": _RUN_MIGRATIONS,
    "snapshots": _SNAPSHOT_MIGRATIONS,
    "judges": _JUDGE_MIGRATIONS,
    "traces": _TRACE_MIGRATIONS,
}
