"""What the gate needs of a backend, and the backend that a user writes as a Python class."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from evalconf.calls.python.loading import load_function
from evalconf.calls.python.threads import describe_exception
from evalconf.core.chunk import Hit, Source, bare_ref
from evalconf.core.errors import IncompleteError, InputError, StateError
from evalconf.core.settings import Chunking, Section
from evalconf.core.text import excerpt, storable
from evalconf.project.loading import Project
from evalconf.store.snapshots import NEVER_SWITCHED, Snapshots, Switch

_Returned = TypeVar("_Returned")

_METHODS = ("index", "search", "activate", "active", "drop")


class BackendError(IncompleteError):
    """A backend could not do what it was asked."""

    code = "BACKEND_FAILED"


class LostRaceError(StateError):
    """The live snapshot is no longer the one that a decision was based on."""

    code = "STALE"

    def __init__(self, compared: str | None, found: str | None) -> None:
        moved = (
            f"{found} was replaced and has come back"
            if compared == found
            else f"the active snapshot changed from {compared or 'none'} to {found or 'none'}"
        )
        super().__init__(
            f"{moved} in the meantime, so nothing was switched",
            hint="run the command again, to compare with what is live now",
        )


class ExportedSnapshot(NamedTuple):
    """A snapshot as a backend gives it back, for a store that lacks it."""

    created: str
    settings: dict[str, Any]
    sources: list[Source]


class Backend(Protocol):
    """A place where snapshots are indexed, searched and made live.

    Snapshots go by id. A backend reads their chunks from the store that it was opened with.
    """

    def index(self, snapshot: str) -> None:
        """Make a snapshot searchable, without touching any other. Quick where it is already."""

    def search(self, snapshot: str, queries: Sequence[str], top_k: int) -> list[list[Hit]]: ...

    def activate(self, switch: Switch, replacing: Switch) -> None:
        """Make the switch, or raise `LostRaceError` where `replacing` is not the last one."""

    def active(self) -> str | None: ...

    def drop(self, snapshot: str) -> None: ...

    def switches(self) -> list[Switch]:
        """Every change of the live snapshot so far, as the backend has it."""

    def export(self, snapshot: str) -> ExportedSnapshot | None:
        """A snapshot that another machine indexed, where the backend can give it back."""

    def close(self) -> None: ...


class Embedding(Section):
    """The model that embeds a snapshot, and what it is sent before each text."""

    name: str
    params: dict[str, Any]
    query_prefix: str
    chunk_prefix: str


class IndexSettings(Section):
    """The settings that shape an index. They are a part of a snapshot's id."""

    languages: tuple[str, ...]
    chunking: Chunking
    method: Literal["bm25", "dense", "hybrid"]
    embedding: Embedding | None

    @classmethod
    def from_project(cls, project: Project, collection: str) -> "IndexSettings":
        """The settings that evals.yaml gives a collection today."""
        settings = project.config.collections[collection]
        retrieval, embedding = settings.retrieval, None
        if retrieval.model:
            model = project.config.models[project.pick("models", retrieval.model)]
            embedding = Embedding(
                name=model.name,
                params=model.params,
                query_prefix=retrieval.query_prefix,
                chunk_prefix=retrieval.chunk_prefix,
            )
        return cls(
            languages=tuple(settings.language),
            chunking=settings.chunking,
            method=retrieval.method,
            embedding=embedding,
        )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


@cache
def _instance(factory: Callable[[str], Any], collection: str) -> Any:
    """The user's backend. It is made once in a process, so that it can keep its connections."""
    return factory(collection)


class PythonBackend:
    """Adapts a user's class with five methods, and explains whatever it raises."""

    def __init__(self, project: Project, snapshots: Snapshots, reference: str) -> None:
        self._snapshots = snapshots
        self._reference = reference
        factory = load_function(project.root, reference)
        self._own = self._guard("start", lambda: _instance(factory, snapshots.collection))
        for name in _METHODS:
            method = getattr(self._own, name, None)
            if not callable(method) or inspect.iscoroutinefunction(method):
                raise InputError(
                    f"the backend {reference} has no plain (not async) method '{name}'",
                    hint=f"a backend needs {', '.join(_METHODS)}; see docs/gate.md",
                )

    def index(self, snapshot: str) -> None:
        if self._snapshots.indexed_by(snapshot) == self._reference:
            return
        # Indexing may empty an index first: never the live one, nor one whose chunks are not here.
        if self.active() != snapshot and (chunks := list(self._snapshots.chunks(snapshot))):
            self._guard("index", lambda: self._own.index(snapshot, chunks))
        self._snapshots.mark_indexed(snapshot, self._reference)

    def search(self, snapshot: str, queries: Sequence[str], top_k: int) -> list[list[Hit]]:
        def hits(query: str) -> list[Hit]:
            found: Iterable[Any] = self._own.search(snapshot, query, top_k) or ()
            # More than was asked for would flatter the hit rate.
            return [_read_hit(one) for one in islice(found, top_k)]

        return self._guard("search", lambda: list(map(hits, queries)))

    def activate(self, switch: Switch, replacing: Switch) -> None:
        if (live := self.active()) != replacing.snapshot:
            raise LostRaceError(replacing.snapshot, live)
        try:
            self._guard("activate", lambda: self._own.activate(switch.snapshot))
        except BackendError:
            # It may have failed half-way, after the switch itself.
            if replacing.snapshot and self.active() == switch.snapshot:
                self._guard("switch back", lambda: self._own.activate(replacing.snapshot))
            raise

    def active(self) -> str | None:
        live = self._guard("name its active snapshot", self._own.active)
        if not isinstance(live, str | None):
            raise BackendError(f"{self._reference}: active() must give an id or None, not {live!r}")
        return (live or "").strip() or None

    def drop(self, snapshot: str) -> None:
        was_live = any(switch.snapshot == snapshot for switch in self._snapshots.switches())
        if was_live or self._snapshots.indexed_by(snapshot) == self._reference:
            self._snapshots.mark_indexed(snapshot, None)
            self._guard("drop", lambda: self._own.drop(snapshot))

    def switches(self) -> list[Switch]:
        """The store's switches, and one more if the user's backend names another as live."""
        known, live = self._snapshots.switches(), self.active()
        last = known[-1] if known else NEVER_SWITCHED
        if live == last.snapshot:
            return known
        return [*known, Switch(last.counter + 1, live, "outside")]

    def export(self, snapshot: str) -> ExportedSnapshot | None:
        return None

    def close(self) -> None:
        pass

    def _guard(self, action: str, call: Callable[[], _Returned]) -> _Returned:
        try:
            return call()
        except (Exception, SystemExit) as error:
            cause = f"the backend {self._reference} failed to {action}: {describe_exception(error)}"
            raise BackendError(cause) from error


def _read_hit(found: Any) -> Hit:
    """Read a hit from a dict, or from any object with its attributes, such as a chunk."""

    def field(name: str) -> Any:
        return found.get(name) if isinstance(found, Mapping) else getattr(found, name, None)

    source, ordinal = field("source"), field("ordinal")
    if not isinstance(source, str) or ordinal is None:
        raise TypeError(f"a hit needs a source and an ordinal, but is {excerpt(repr(found))}")
    ref, text = str(field("ref") or bare_ref(source)), str(field("text") or "")
    return Hit(
        source=source,
        ordinal=int(ordinal),
        ref=ref,
        text=storable(text),
        score=float(field("score") or 0),
    )
