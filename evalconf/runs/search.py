"""Searching a run's fixtures as the gate searches a snapshot: by its collection's own search."""

from collections.abc import Iterable
from contextlib import closing, suppress
from hashlib import sha256
from itertools import groupby
from math import ceil

from msgspec import json

from evalconf.calls.caller import Account, CallEstimate, Services
from evalconf.calls.recording import Place, Recording, Use
from evalconf.core.case import Case
from evalconf.core.chunk import Hit, Source
from evalconf.core.environment import now
from evalconf.core.errors import IncompleteError
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Response, add_costs
from evalconf.core.run import PinTree
from evalconf.core.settings import Chunking
from evalconf.core.templates import RenderError, compile_case_template
from evalconf.project.editing import apply_overrides
from evalconf.project.fixtures import Fixture, SearchedFixture
from evalconf.project.loading import Project
from evalconf.runs.backends import open_backend
from evalconf.runs.backends.base import IndexSettings
from evalconf.runs.backends.vectors import SnapshotVectors
from evalconf.runs.plan import Plan
from evalconf.runs.recording import SEARCH
from evalconf.store.database import hold_lock
from evalconf.store.snapshots import FIXTURE_PREFIX, Snapshots

Found = dict[str, list[Hit]]  # by query


def render_queries(project: Project, target: str, cases: Iterable[Case]) -> dict[str, str]:
    """What the target's `retrieve` asks, by case id."""
    queries = {}
    if retrieve := project.config.targets[target].retrieve:
        template = compile_case_template(
            retrieve.query, project.place("targets", target, "retrieve", "query")
        )
        for case in cases:
            with suppress(RenderError):  # the case's error, once it runs
                queries[case.id] = template.render(case.given)
    return queries


def with_searches(
    project: Project,
    plan: Plan,
    services: Services,
    recording: Recording,
    *,
    estimate: CallEstimate | None = None,
) -> Plan:
    """The plan, with all its queries answered beforehand, so that they are embedded in batches.

    A dry run asks no backend, and adds what it would embed to `estimate`. For what the recording
    lacks, the keyword search stands in.
    """
    run, fixtures = plan.run, dict(plan.fixtures)
    own = apply_overrides(project, run.target, run.scope.overrides)
    retrieve = own.config.targets[run.target].retrieve
    for name, fixture in plan.fixtures.items():
        pins = run.pins.search.get(fixture.collection)
        # The gate's snapshot goes by the collection's bare name, and has been searched already.
        if not (pins and retrieve) or name == fixture.collection:
            continue
        queries = render_queries(own, run.target, (c for c in plan.cases() if c.fixture == name))
        search = _Search(
            project=own,
            account=Account(services, run.usage),
            fixture=fixture,
            pins=pins,
            top_k=retrieve.top_k,
        )
        found = search.replay(recording, queries.values())
        if missing := [query for query in dict.fromkeys(queries.values()) if query not in found]:
            found |= search.estimate(missing, estimate) if estimate else search.ask(missing)
        for case_id, query in queries.items() if services.options.record and not estimate else ():
            hits = Response(json.encode(found[query]).decode())
            recording.keep(Place(Use(case_id, SEARCH), search.key(query).hex()), hits, {})
        fixtures[name] = SearchedFixture(fixture, found)
    return plan._replace(fixtures=fixtures)


class _Search:
    """A fixture, indexed in its collection's backend under an id that no snapshot has."""

    def __init__(
        self, project: Project, account: Account, fixture: Fixture, pins: PinTree, top_k: int
    ) -> None:
        self._account, services = account, account.services
        self._project, self._options = project, services.options
        self._fixture, self._top_k = fixture, top_k
        self._snapshots = Snapshots(services.store, fixture.collection)
        self._backend = project.config.collections[fixture.collection].backend
        self._id = FIXTURE_PREFIX + sha256(canonical_json([fixture.digest, pins])).hexdigest()[:12]

    def key(self, query: str) -> bytes:
        return sha256(canonical_json([self._id, query, self._top_k])).digest()[:16]

    def replay(self, recording: Recording, queries: Iterable[str]) -> Found:
        # A user's own backend can change behind its file, and a replay would hide that.
        is_own = self._backend and self._backend.python and not self._options.offline
        if is_own or self._options.no_cache:
            return {}
        kept = ((query, recording.response_to(self.key(query))) for query in queries)
        return {query: json.decode(one.text, type=list[Hit]) for query, one in kept if one}

    def estimate(self, queries: list[str], estimate: CallEstimate) -> Found:
        if not self._backend and not self._needs_calls(queries):
            return self.ask(queries)
        retrieval = self._project.config.collections[self._fixture.collection].retrieval
        if retrieval.model and not (self._backend and self._backend.python):
            from evalconf.calls.embeddings import estimate_embedding

            texts = self._vectors().list_missing(self._fixture.chunks, queries)
            tokens, cost = estimate_embedding(self._project.model(retrieval.model), texts)
            estimate.live += ceil(len(texts) / retrieval.batch_size)
            estimate.tokens_in += tokens
            estimate.cost = estimate.full_cost = add_costs(estimate.cost, cost)
        return {query: self._fixture.search(query, self._top_k) for query in queries}

    def ask(self, queries: list[str]) -> Found:
        collection = self._fixture.collection
        if self._options.offline and self._needs_calls(queries):
            raise IncompleteError(
                f"--offline, and the recording lacks what the search of '{collection}' finds",
                hint="run once with --record, or set the target's `retrieve.search` to keywords",
            )
        if not (self._backend and self._backend.python):
            self._vectors().keep_queries(queries)
        with closing(open_backend(self._project, self._snapshots, self._account)) as backend:
            with hold_lock(self._project.home / "locks" / f"{collection}.ingest"):
                self._store()
                backend.index(self._id)
            return dict(zip(queries, backend.search(self._id, queries, self._top_k), strict=True))

    def _needs_calls(self, queries: list[str]) -> bool:
        if self._backend:
            return self._backend.postgres is not None
        return bool(self._vectors().list_missing(self._fixture.chunks, queries))

    def _settings(self) -> IndexSettings:
        configured = IndexSettings.from_project(self._project, self._fixture.collection)
        frozen = {"languages": self._fixture.languages, "chunking": Chunking()}
        return configured.model_copy(update=frozen)

    def _vectors(self) -> SnapshotVectors:
        return SnapshotVectors(
            project=self._project,
            snapshots=self._snapshots,
            snapshot=self._id,
            settings=self._settings(),
            account=self._account,
        )

    def _store(self) -> None:
        """A backend reads what it indexes from the store."""
        if self._snapshots.get(self._id) is None:
            by_source = groupby(self._fixture.chunks, key=lambda chunk: chunk.source)
            sources = (Source(name, tuple(chunks)) for name, chunks in by_source)
            with self._snapshots.store.transaction():
                figures = list(map(self._snapshots.sources.add, sources))
                self._snapshots.add(self._id, now(), self._settings().to_json(), figures)
