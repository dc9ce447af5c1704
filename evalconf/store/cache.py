"""The cache of responses."""

import sqlite3
from typing import Any

import orjson
from msgspec import convert, to_builtins
from msgspec.structs import replace

from evalconf.core.environment import now
from evalconf.core.output import Response
from evalconf.store.database import Store, store_texts

_COLUMNS = Response.__struct_fields__[:8]  # up to `origin`; the other fields are the details
_SELECT = """
    SELECT (SELECT text FROM texts WHERE id = output_text), latency, model, tokens_in, tokens_out,
           cost, truncated, (SELECT text FROM texts WHERE id = details_text)
    FROM responses WHERE key = ?
"""


class Cache:
    """The responses that were paid for, by the key of their request.

    Writes wait for `flush`, since a commit for each would cost more than the rest of a case.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: dict[bytes, tuple[Response, str | None]] = {}
        self._reader: sqlite3.Connection | None = None

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def get(self, key: bytes) -> Response | None:
        if key in self._pending:
            return replace(self._pending[key][0], origin="cached")
        # One read lock for all lookups until the next flush: taking it costs more than a lookup.
        self._reader = self._reader or self._store.reader()
        if not self._reader.in_transaction:
            self._reader.execute("BEGIN")
        row = self._reader.execute(_SELECT, (key,)).fetchone()
        if row is None:
            return None
        columns: tuple[Any, ...] = (*row[:6], bool(row[6]), "cached")
        if not row[7]:
            return Response(*columns)
        details = orjson.loads(row[7])
        return convert(dict(zip(_COLUMNS, columns, strict=True)) | details, Response)

    def put(self, key: bytes, response: Response, scratch_of: str | None = None) -> None:
        """Keep a response. With `scratch_of`, only that run may use it, when it is resumed."""
        self._pending[key] = (response, scratch_of)

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def flush(self) -> None:
        if self._reader:
            self._reader.rollback()
        if not self._pending:
            return
        texts = [(r.text.encode(), _details(r)) for r, _ in self._pending.values()]
        created = now()
        with self._store.transaction():
            ids = store_texts(self._store, (text for pair in texts for text in pair))
            rows = []
            for (key, (r, run)), (text, details) in zip(self._pending.items(), texts, strict=True):
                figures = (r.latency, r.model, r.tokens_in, r.tokens_out, r.cost, r.truncated)
                rows.append((key, ids[text], ids.get(details), *figures, created, run))
            self._store.executemany("REPLACE INTO responses VALUES (?,?,?,?,?,?,?,?,?,?,?)", rows)
        self._pending.clear()

    def clear(self) -> None:
        """Delete all responses but those that a run keeps for being resumed."""
        query = "DELETE FROM responses WHERE coalesce(scratch_of, '') NOT IN (SELECT id FROM runs)"
        self._store.execute(query)

    def drop_scratch(self, run_id: str) -> None:
        self._store.execute("DELETE FROM responses WHERE scratch_of = ?", (run_id,))


def _details(response: Response) -> bytes | None:
    details = {name: v for name, v in to_builtins(response).items() if name not in _COLUMNS}
    return orjson.dumps(details) if details else None
