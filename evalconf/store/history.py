"""A collection's append-only history, and the switch that an outside backend is about to make."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import orjson

from evalconf.store.database import Store
from evalconf.store.snapshots import Switch

Action = Literal[
    "promoted", "blocked", "awaiting_approval", "dry_run", "error", "stale", "waived", "approved",
    "rejected", "rolled_back", "switch_failed", "reconciled", "dropped",
]  # fmt: skip


class Event(NamedTuple):
    """`previous` was live at the time. `report` is the gate's, as JSON, where one ran."""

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


class Intent(NamedTuple):
    """`events` enter the history once the switch is known to have happened."""

    switch: Switch
    events: Sequence[Event]


_SUMMARY = "at, who, action, snapshot, previous, why"


class History:
    def __init__(self, store: Store, collection: str) -> None:
        self._store = store
        self._collection = collection

    def append(self, events: Iterable[Event]) -> None:
        with self._store.transaction():
            self._store.executemany(
                f"INSERT INTO gate_history (collection, {_SUMMARY}, report)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(self._collection, *event) for event in events],
            )

    def events(self, limit: int | None = None) -> list[Event]:
        """The newest first, without their reports."""
        rows = self._store.execute(
            f"SELECT {_SUMMARY} FROM gate_history WHERE collection = ? ORDER BY id DESC LIMIT ?",
            (self._collection, -1 if limit is None else limit),
        )
        return [Event(*row) for row in rows]

    def gate_results(self, snapshot: str) -> Iterable[Event]:
        """Its events that carry a report, the newest first. Dropping a snapshot voids them."""
        rows = self._store.execute(
            f"SELECT {_SUMMARY}, report FROM gate_history"
            " WHERE collection = ? AND snapshot = ? AND (report IS NOT NULL OR action = 'dropped')"
            " ORDER BY id DESC",
            (self._collection, snapshot),
        )
        return takewhile(lambda event: event.report, map(Event._make, rows.fetchall()))

    def intent(self) -> Intent | None:
        sql = "SELECT switch, events FROM switch_intents WHERE collection = ?"
        if not (row := self._store.execute(sql, (self._collection,)).fetchone()):
            return None
        switch, events = map(orjson.loads, row)
        return Intent(Switch(*switch), [Event(*event) for event in events])

    def set_intent(self, intent: Intent) -> None:
        parts = (orjson.dumps(part, default=tuple).decode() for part in intent)
        sql = "INSERT INTO switch_intents VALUES (?, ?, ?)"
        self._store.execute(sql, (self._collection, *parts))

    def clear_intent(self) -> None:
        self._store.execute("DELETE FROM switch_intents WHERE collection = ?", (self._collection,))
