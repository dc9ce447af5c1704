"""A collection that is open for one operation: finding, searching and switching its snapshots.

Any number of threads may search while promotions go on. A switch in an outside backend cannot
share the store's transaction. So its intent is recorded first, and what the backend then says
decides what enters the history, at once or after a crash.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.chunk import Hit
from evalconf.core.environment import now, user_name
from evalconf.core.errors import InputError, StateError
from evalconf.core.secrets import secret_replacer
from evalconf.core.text import storable
from evalconf.project.decisions import VERSION, Decision, Decisions
from evalconf.project.fixtures import Fixture
from evalconf.project.loading import Project
from evalconf.project.settings import Collection
from evalconf.runs.backends import open_backend
from evalconf.runs.backends.base import Backend, BackendError, LostRaceError
from evalconf.store.database import Store, hold_lock, open_store
from evalconf.store.snapshots import (
    NEVER_SWITCHED,
    Action,
    Event,
    History,
    Intent,
    Snapshot,
    Snapshots,
    Switch,
)

Progress = Callable[[str], None]

_SHORTEST_PREFIX = 4


def no_progress(_: str) -> None:
    """For a caller that shows no progress."""


@dataclass
class OpenCollection:
    """A collection with its store and backend. `by` is who its history names."""

    project: Project
    name: str
    store: Store
    snapshots: Snapshots
    history: History
    by: str | None

    @property
    def settings(self) -> Collection:
        return self.project.config.collections[self.name]

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.project, self.snapshots)

    def close(self) -> None:
        if "backend" in vars(self):
            self.backend.close()

    def turn_to_switch(self) -> AbstractContextManager[None]:
        """The lock that is held while a snapshot's state changes. Searching never waits for it."""
        return hold_lock(self.project.home / "locks" / f"{self.name}.switch")

    def turn_to_ingest(self) -> AbstractContextManager[None]:
        """The lock that is held while sources are stored or deleted."""
        return hold_lock(self.project.home / "locks" / f"{self.name}.ingest")

    def event(self, action: Action, snapshot: str | None, previous: str | None, why: str) -> Event:
        """An entry for the history, by this user and at this time."""
        self.by = self.by or user_name(self.project.root)
        why = secret_replacer()(why)
        return Event(
            at=now(), who=self.by, action=action, snapshot=snapshot, previous=previous, why=why
        )

    def decisions(self) -> Decisions:
        """The committed approvals and rejections, as the file has them at this moment."""
        return Decisions(self.project, self.name)

    def new_decision(
        self, kind: Literal["approved", "rejected", "reopened"], snapshot: str, reason: str
    ) -> Decision:
        """A decision by this user and at this time, which is not yet written."""
        return Decision(
            version=VERSION,
            decision=kind,
            snapshot=snapshot,
            at=self.decisions().next_time(),
            by=self.by or user_name(self.project.root),
            reason=secret_replacer()(reason.strip()),
        )

    def all(self) -> list[Snapshot]:
        """List the snapshots, the newest first. Their status shows any machine's rejection."""
        rejections = self.decisions().rejections()
        return [_apply_rejections(one, rejections) for one in self.snapshots.all()]

    def get(self, snapshot: str) -> Snapshot | None:
        """The snapshot with this very id, with its status as in `all`."""
        found = self.snapshots.get(snapshot)
        return found and _apply_rejections(found, self.decisions().rejections())

    def find(self, wanted: str) -> Snapshot:
        """The snapshot with this id or unique prefix, or the one that `active` stands for."""
        if not (wanted := wanted.strip()):
            raise InputError(
                "the snapshot id is empty", hint="check the variable that should hold it"
            )
        if wanted == "active":
            wanted = self.require_active(self.snapshots.live().snapshot)
        if found := self.get(wanted):
            return found
        matches = [one for one in self.all() if names_snapshot(wanted, one.id)]
        if len(matches) == 1:
            return matches[0]
        if not matches and (found := self.adopt(wanted)):
            return found
        raise InputError(
            f"'{wanted}' fits {len(matches)} snapshots of '{self.name}'"
            if matches
            else f"'{self.name}' has no snapshot '{wanted}'",
            hint=f"run `evalconf snapshot list {self.name}`",
            code="UNKNOWN_SNAPSHOT",
        )

    def with_content(self, wanted: str) -> Snapshot:
        """Find a snapshot, and refuse one whose chunks are not in this store."""
        snapshot = self.find(wanted)
        if snapshot.chunk_count is None:
            raise StateError(
                f"snapshot {snapshot.id} was made elsewhere, and its chunks are not in this store",
                hint="point EVALCONF_HOME at the store that made it",
            )
        return snapshot

    def adopt(self, snapshot: str) -> Snapshot | None:
        """Copy a snapshot that another machine put into the backend."""
        if self.settings.backend and (exported := self.backend.export(snapshot)):
            with self.store.transaction():
                figures = [self.snapshots.sources.add(source) for source in exported.sources]
                self.snapshots.add(snapshot, exported.created, exported.settings, figures)
        return self.get(snapshot)

    def require_active(self, active: str | None) -> str:
        if active is None:
            raise StateError(
                f"'{self.name}' has no live snapshot yet",
                hint=f"run `evalconf promote {self.name} --snapshot`",
                code="NO_ACTIVE_SNAPSHOT",
            )
        return active


def _apply_rejections(snapshot: Snapshot, rejections: dict[str, Decision]) -> Snapshot:
    is_rejected = snapshot.id in rejections and snapshot.status != "active"
    return replace(snapshot, status="rejected") if is_rejected else snapshot


def make_decision_event(decision: Decision, previous: str | None) -> Event:
    """A decision as the history has it, under the name and time of the person who made it."""
    return Event(
        at=decision.at,
        who=decision.by,
        action="dropped" if decision.decision == "reopened" else decision.decision,
        snapshot=decision.snapshot,
        previous=previous,
        why=decision.reason,
    )


@contextmanager
def open_collection(
    project: Project, name: str | None, by: str | None = None
) -> Iterator[OpenCollection]:
    """Open a collection. `by` is who the history will name: by default, the user here."""
    name = project.pick("collections", name)
    with open_store(project.home) as store:
        collection = OpenCollection(
            project=project,
            name=name,
            store=store,
            snapshots=Snapshots(store, name),
            history=History(store, name),
            by=by,
        )
        with closing(collection):
            yield collection


def names_snapshot(wanted: str, snapshot: str) -> bool:
    """Whether what the user typed is this snapshot's id, or enough of its start."""
    return wanted == snapshot or (
        len(wanted) >= _SHORTEST_PREFIX and snapshot.startswith(wanted.lower())
    )


def current_switch(collection: OpenCollection) -> Switch:
    """The switch that made the live snapshot live, after asking an outside backend."""
    if collection.settings.backend is None:
        return collection.snapshots.live()
    with collection.turn_to_switch():
        return reconcile(collection)


def reconcile(collection: OpenCollection, failure: str = "it was interrupted") -> Switch:
    """Take over what the backend knows. The caller has the turn to switch."""
    snapshots, history = collection.snapshots, collection.history
    if collection.settings.backend is None:
        return snapshots.live()
    ours, theirs = snapshots.switches(), collection.backend.switches()
    believed = snapshots.live().snapshot
    live = theirs[-1].snapshot if theirs else None
    if live and not snapshots.get(live) and not collection.adopt(live):
        snapshots.add(live, now(), {}, sources=None)
    events: list[Event] = []
    if intent := history.intent():
        meant = intent.switch
        theirs = [
            meant if (one.counter, one.snapshot) == (meant.counter, meant.snapshot) else one
            for one in theirs
        ]
        if meant in theirs:
            ours, believed = [*ours, meant], meant.snapshot
            events += intent.events
        else:
            events.append(collection.event("switch_failed", meant.snapshot, believed, failure))
    if ours != theirs:
        why = "the backend was switched from elsewhere"
        events.append(collection.event("reconciled", live, believed, why))
    if events:
        with collection.store.transaction():
            snapshots.mirror_switches(theirs)
            history.append(events)
            history.clear_intent()
    return theirs[-1] if theirs else NEVER_SWITCHED


def switch_snapshot(
    collection: OpenCollection,
    snapshot: str,
    kind: Literal["promotion", "rollback"],
    replacing: Switch,
    events: Sequence[Event],
) -> None:
    """Make a snapshot live if `replacing` is still the last switch. The caller has the turn."""
    if (live := reconcile(collection)) != replacing:
        raise LostRaceError(replacing.snapshot, live.snapshot)
    found = collection.get(snapshot)
    if found is None or found.status == "rejected":
        fate = "rejected" if found else "dropped"
        raise StateError(
            f"snapshot {snapshot} was {fate} in the meantime",
            hint="run the command again, to work from the snapshots as they are",
            code="STALE",
        )
    meant = Switch(replacing.counter + 1, snapshot, kind)
    if collection.settings.backend:
        _switch_outside(collection, Intent(meant, events), replacing)
        return
    with collection.store.transaction():
        collection.backend.activate(meant, replacing)
        collection.history.append(events)


def _switch_outside(collection: OpenCollection, intent: Intent, replacing: Switch) -> None:
    collection.history.set_intent(intent)
    failure = "the backend accepted the switch, but did not make it"
    try:
        collection.backend.activate(intent.switch, replacing)
    except LostRaceError:
        collection.history.clear_intent()
        reconcile(collection)
        raise
    except BackendError as error:
        failure = error.cause
    try:
        live = reconcile(collection, failure)
    except BackendError as error:
        raise BackendError(
            f"it is not known whether {intent.switch.snapshot} went live",
            details=[error.cause],
            hint=f"once the backend answers, `evalconf history {collection.name}` finds out",
            code="SWITCH_UNCONFIRMED",
        ) from None
    if intent.switch not in collection.snapshots.switches():
        raise BackendError(
            f"the switch to {intent.switch.snapshot} failed: {failure}",
            details=[f"the live snapshot is {live.snapshot or 'none'}"],
            hint="mend the backend, then run the command again",
            code="SWITCH_FAILED",
        )


class SearchResult(Struct, frozen=True):
    """The hits of one search, and the snapshot that they are from."""

    snapshot: str
    hits: list[Hit]

    def to_json(self) -> dict[str, Any]:
        return {"snapshotId": self.snapshot, "hits": [hit.to_json() for hit in self.hits]}


def search(
    project: Project,
    name: str | None,
    query: str,
    top_k: int | None = None,
    snapshot: str | None = None,
) -> SearchResult:
    """Search the snapshot that is asked for, or else the one that is live at the start."""
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be at least 1, but is {top_k}")
    with open_collection(project, name) as collection:
        if snapshot in (None, "active"):
            snapshot = collection.require_active(collection.backend.active())
        else:
            snapshot = collection.find(snapshot).id
            collection.backend.index(snapshot)
        query = storable(query).replace("\0", " ")
        [hits] = collection.backend.search(snapshot, [query], top_k or collection.settings.top_k)
        return SearchResult(snapshot, hits)


def read_active_as_fixture(project: Project, name: str | None) -> tuple[str, Fixture] | None:
    """The live snapshot's id, and the fixture that freezing it would give. Nothing is written."""
    with open_collection(project, name) as collection:
        if (active := current_switch(collection).snapshot) is None:
            return None
        languages = collection.with_content(active).settings["languages"]
        chunks = list(collection.snapshots.chunks(active))
        return active, Fixture(collection.name, languages, chunks)
