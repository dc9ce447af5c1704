"""Production traces, the spans that they were made from, and the history of drift checks.

Spans are kept, since more of a trace may come later.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import orjson
from msgspec import Struct

from evalconf.core.spans.span import TraceSpan
from evalconf.store.database import Store

_PUT = """
    INSERT INTO traces (id, created, distance, data) {}
    ON CONFLICT (id) DO UPDATE
    SET created = excluded.created, distance = excluded.distance, data = excluded.data
    WHERE data != excluded.data
"""

_ADD = """
    INSERT INTO spans (trace, id, data) VALUES (?, ?, ?)
    ON CONFLICT (trace, id) DO UPDATE SET data = excluded.data WHERE data != excluded.data
"""
_OF_TRACE = "SELECT data FROM spans WHERE trace = ? ORDER BY rowid"
_decode = msgspec.json.Decoder(TraceSpan).decode


class Trace(Struct, frozen=True):
    """One exchange from production. `distance` is how far a person rewrote its draft."""

    id: str
    created: str | None
    distance: float | None
    data: dict[str, Any]  # every field, `id` and `draft` among them


class TraceCounts(Struct, frozen=True):
    """What an import did to the stored traces."""

    added: int
    updated: int
    unchanged: int


def add_traces(store: Store, traces: Iterable[Trace]) -> TraceCounts:
    """Add or update traces, all or none.

    They are staged first, so that reading them holds up no other writer.
    """
    # Large pages hold several traces each, and dropping them need not overwrite a deleted file.
    store.execute("PRAGMA temp.page_size = 65536")
    store.execute("PRAGMA temp.secure_delete = OFF")
    store.execute("CREATE TEMP TABLE staged (id TEXT UNIQUE, created, distance, data)")
    try:
        store.execute("BEGIN")
        store.executemany("REPLACE INTO staged VALUES (?, ?, ?, ?)", map(_row, traces))
        store.execute("COMMIT")
        # What a redacted trace replaces must not linger in the file.
        store.execute("PRAGMA main.secure_delete = ON")
        with store.transaction():
            total, known, same = store.execute(
                "SELECT count(*), count(old.id), total(old.data = staged.data)"
                " FROM staged LEFT JOIN traces AS old USING (id)"
            ).fetchone()
            store.execute(_PUT.format("SELECT * FROM staged WHERE true ORDER BY rowid"))
    finally:
        store.connection.rollback()
        store.execute("DROP TABLE staged")
    return TraceCounts(total - known, known - int(same), int(same))


def put_trace(store: Store, trace: Trace) -> None:
    """Store a trace, in place of any with its id."""
    store.execute(_PUT.format("VALUES (?, ?, ?, ?)"), _row(trace))


def delete_traces(store: Store, ids: Iterable[str]) -> None:
    for trace_id in ids:
        store.execute("DELETE FROM traces WHERE id = ?", (trace_id,))
        store.execute("DELETE FROM spans WHERE trace = ?", (trace_id,))


def _row(trace: Trace) -> tuple[Any, ...]:
    data = orjson.dumps(trace.data, option=orjson.OPT_SORT_KEYS).decode()
    return trace.id, trace.created, trace.distance, data


def _trace(row: Any) -> Trace:
    return Trace(row[0], row[1], row[2], orjson.loads(row[3]))


def read_traces(store: Store) -> Iterator[Trace]:
    """Stream all traces, the oldest first."""
    query = "SELECT id, created, distance, data FROM traces ORDER BY created, number"
    return map(_trace, store.execute(query))


def read_trace(store: Store, trace_id: str) -> Trace | None:
    query = "SELECT id, created, distance, data FROM traces WHERE id = ?"
    return next(map(_trace, store.execute(query, (trace_id,))), None)


def trace_ids(store: Store) -> list[str]:
    """The ids of all traces, the oldest first."""
    return [row[0] for row in store.execute("SELECT id FROM traces ORDER BY created, number")]


def trace_times(store: Store) -> dict[str, str | None]:
    """When each trace was made, by id, the oldest first."""
    query = "SELECT id, created FROM traces ORDER BY created, number"
    return dict(map(tuple, store.execute(query)))


def distances(store: Store) -> Iterator[tuple[str, str | None, float | None]]:
    """Id, time and distance, the most rewritten first, and those that were not sent last."""
    query = "SELECT id, created, distance FROM traces ORDER BY distance DESC, id"
    return map(tuple, store.execute(query))


def add_drift_report(store: Store, suite: str, report: dict[str, Any]) -> None:
    query = "INSERT INTO drift_history (suite, report) VALUES (?, ?)"
    store.execute(query, (suite, orjson.dumps(report).decode()))


def drift_reports(store: Store, suite: str) -> list[dict[str, Any]]:
    """A suite's earlier drift checks, the newest first."""
    query = "SELECT report FROM drift_history WHERE suite = ? ORDER BY id DESC"
    return [orjson.loads(row[0]) for row in store.execute(query, (suite,))]


def add_spans(store: Store, spans: Iterable[TraceSpan]) -> None:
    store.executemany(_ADD, map(_span_row, spans))


def read_spans(store: Store, trace: str) -> list[TraceSpan]:
    return [_decode(row[0]) for row in store.execute(_OF_TRACE, (trace,))]


def has_more_spans(store: Store, trace: str, than: int) -> bool:
    query = "SELECT 1 FROM spans WHERE trace = ? LIMIT 1 OFFSET ?"
    return store.execute(query, (trace, than)).fetchone() is not None


def mark_outdated(store: Store, trace: str) -> None:
    """Note that a trace lacks its latest spans."""
    store.execute("INSERT OR IGNORE INTO outdated_traces VALUES (?)", (trace,))


def mark_current(store: Store, trace: str) -> None:
    """Note that a trace has been put together from all of its spans."""
    store.execute("DELETE FROM outdated_traces WHERE trace = ?", (trace,))


def outdated_traces(store: Store) -> list[str]:
    """The ids of traces that got more spans since they were put together."""
    return [row[0] for row in store.execute("SELECT trace FROM outdated_traces")]


def _span_row(span: TraceSpan) -> tuple[str, str, bytes]:
    return span.trace, span.id, msgspec.json.encode(span)


class SpanSorter:
    """Sorts any number of spans by their trace, in a temporary file."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.execute("PRAGMA page_size = 16384")
        self._connection.execute("CREATE TABLE spans (trace, id, data, UNIQUE (trace, id))")

    def add(self, spans: Iterable[TraceSpan]) -> None:
        self._connection.executemany(_ADD, map(_span_row, spans))

    def take(self, trace: str, span_id: str) -> TraceSpan:
        found = "FROM spans WHERE trace = ? AND id = ?"
        (data,) = self._connection.execute(f"SELECT data {found}", (trace, span_id)).fetchone()
        self._connection.execute(f"DELETE {found}", (trace, span_id))
        return _decode(data)

    def __iter__(self) -> Iterator[list[TraceSpan]]:
        """Each trace's spans, in the order in which they came."""
        traces = "SELECT trace FROM spans GROUP BY trace ORDER BY min(rowid)"
        for trace in self._connection.execute(traces):
            yield [_decode(data) for (data,) in self._connection.execute(_OF_TRACE, trace)]
