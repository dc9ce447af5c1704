"""Stored runs, with the prompts and code behind them, and measurements of judges."""

import sqlite3
import zlib
from typing import Any

import orjson
from msgspec import ValidationError, convert, to_builtins
from msgspec.json import decode, encode

from evalconf.core.errors import IncompleteError
from evalconf.core.run import ProjectFiles, Run
from evalconf.store.database import Store, store_texts

_JSON_COLUMNS = ("scope", "tally", "usage", "pins", "trust")
# A row or an export keeps these fields of a run under `scope`, and so needs no column for them.
_KEPT_WITH_SCOPE = (
    "endpoint", "meanings", "has_baseline", "baseline", "has_draws", "stopped_early",
    "fixture_unused",
)  # fmt: skip


def encode_run(run: Run) -> dict[str, Any]:
    """Turn a run into JSON values, less its results and its key in this store."""
    record: dict[str, Any] = to_builtins(run)
    del record["number"]
    record["scope"] |= {name: record.pop(name) for name in _KEPT_WITH_SCOPE}
    return record


def decode_run(record: dict[str, Any], *, strict: bool = True) -> Run:
    """Make a run of what `encode_run` gave, in this release or an earlier one."""
    scope = record["scope"]
    found = {name: scope[name] for name in _KEPT_WITH_SCOPE if name in scope}
    return convert(record | found, Run, strict=strict)


def _encode_row(run: Run) -> dict[str, Any]:
    """The run as a row. It is read back first, as one bad row would hide every run."""
    record = encode_run(run)
    try:
        row = record | {column: orjson.dumps(record[column]).decode() for column in _JSON_COLUMNS}
        _decode_row(row)
    except (TypeError, ValidationError) as error:
        raise IncompleteError(
            f"the totals of run {run.id} cannot be stored: {error}",
            hint="look for a huge score, cost or count among what your code returns",
            code="WRITE_FAILED",
        ) from None
    return row


def _decode_row(row: sqlite3.Row | dict[str, Any]) -> Run:
    return decode_run(dict(row) | {c: orjson.loads(row[c]) for c in _JSON_COLUMNS}, strict=False)


def add_run(store: Store, run: Run) -> None:
    row = _encode_row(run)
    query = f"INSERT INTO runs ({', '.join(row)}) VALUES ({', '.join(f':{c}' for c in row)})"
    run.number = store.execute(query, row).lastrowid or 0


def update_run(store: Store, run: Run) -> None:
    columns = ", ".join(f"{c} = :{c}" for c in ("status", "finished", "scope", "tally", "usage"))
    store.execute(f"UPDATE runs SET {columns} WHERE id = :id", _encode_row(run))


def delete_runs(store: Store, runs: list[Run]) -> None:
    store.executemany("DELETE FROM responses WHERE scratch_of = ?", [(run.id,) for run in runs])
    store.executemany("DELETE FROM runs WHERE id = ?", [(run.id,) for run in runs])


def runs_by_prefix(store: Store, prefix: str) -> list[Run]:
    query = "SELECT * FROM runs WHERE substr(id, 1, length(:prefix)) = :prefix"
    return [_decode_row(row) for row in store.execute(query, {"prefix": prefix})]


def list_runs(
    store: Store,
    *,
    suite: str | None = None,
    target: str | None = None,
    batch: str | None = None,
    before: Run | None = None,
    limit: int = -1,
    of_gate: bool = False,
) -> list[Run]:
    """List runs, the last to enter this store first. The gate's are a list of their own."""
    rows = store.execute(
        """
        SELECT * FROM runs
        WHERE status != 'baseline' AND suite = coalesce(?, suite) AND target = coalesce(?, target)
          AND batch = coalesce(?, batch) AND number < coalesce(?, number + 1)
          AND (json_extract(scope, '$.snapshot') IS NOT NULL) = ?
        ORDER BY number DESC LIMIT ?
        """,
        (suite, target, batch, before and before.number, of_gate, limit),
    )
    return [_decode_row(row) for row in rows]


def keep_outcomes(store: Store, run: Run, outcomes: bytes) -> None:
    """Keep a run's outcomes, as a baseline file, for when the run itself is pruned."""
    about = (run.id, run.suite, run.target, run.started, run.git_commit, run.number)
    query = "REPLACE INTO pruned_runs VALUES (?, ?, ?, ?, ?, ?, ?)"
    store.execute(query, (*about, zlib.compress(outcomes)))


def list_pruned_runs(
    store: Store, suite: str, target: str
) -> list[tuple[int, str, str, str | None]]:
    """The number, id, start and commit of each run of which only the outcomes are left."""
    query = """
        SELECT number, id, started, git_commit FROM pruned_runs
        WHERE suite = ? AND target = ? AND id NOT IN (SELECT id FROM runs)
    """
    return list(map(tuple, store.execute(query, (suite, target))))


def read_outcomes(store: Store, run_id: str) -> bytes:
    """The baseline file that was kept of a pruned run."""
    [outcomes] = store.execute(
        "SELECT outcomes FROM pruned_runs WHERE id = ?", (run_id,)
    ).fetchone()
    return zlib.decompress(outcomes)


def add_unsaved(store: Store, run: Run, entries: list[str]) -> None:
    """Keep what the run has yet to write to its recording, in case it is killed."""
    rows = [(run.number, entry) for entry in entries]
    store.executemany("INSERT INTO unsaved_recordings VALUES (?, ?)", rows)


def read_unsaved(store: Store, run: Run) -> list[str]:
    """Read the responses that a run has recorded, but not yet written to its recording."""
    query = "SELECT entry FROM unsaved_recordings WHERE run = ? ORDER BY rowid"
    return [row[0] for row in store.execute(query, (run.number,))]


def drop_unsaved(store: Store, run: Run) -> None:
    store.execute("DELETE FROM unsaved_recordings WHERE run = ?", (run.number,))


def keep_project_files(store: Store, run: Run, files: ProjectFiles) -> None:
    """Store the prompts and code that a run depends on. Call it in a transaction."""
    if files:
        [text_id] = store_texts(store, [encode(files)]).values()
        store.execute("INSERT INTO run_sources VALUES (?, ?)", (run.number, text_id))


def read_project_files(store: Store, run: Run) -> ProjectFiles:
    """The prompts and code that were stored with a run."""
    query = "SELECT text FROM run_sources JOIN texts ON id = sources_text WHERE run = ?"
    row = store.execute(query, (run.number,)).fetchone()
    return decode(row[0], type=ProjectFiles) if row else {}


def add_measurement(store: Store, judge: str, pile: str, measurement: dict[str, Any]) -> None:
    query = "INSERT INTO judge_measurements (judge, pile, measurement) VALUES (?, ?, ?)"
    store.execute(query, (judge, pile, orjson.dumps(measurement).decode()))


def list_measurements(store: Store, judge: str, pile: str) -> list[dict[str, Any]]:
    """List a judge's measurements on one pile, the oldest first."""
    query = "SELECT measurement FROM judge_measurements WHERE judge = ? AND pile = ? ORDER BY id"
    return [orjson.loads(row[0]) for row in store.execute(query, (judge, pile))]
