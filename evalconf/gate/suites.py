"""The suites that a collection's gate runs, on the live snapshot and on the candidate."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from math import comb
from typing import NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, Services, for_each, with_services
from evalconf.calls.request import Accept, Request
from evalconf.checks.grounding import read_expected
from evalconf.core.case import Case
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.hashing import digest
from evalconf.core.output import Output, Response
from evalconf.core.result import Attempt, Result
from evalconf.core.run import CallOptions, Measured, Pins, Run, Scope, Trust, Trusted
from evalconf.core.tally import cluster_key
from evalconf.core.templates import RenderError, Template
from evalconf.gate.collection import OpenCollection, Progress
from evalconf.project.calibration import read_trust
from evalconf.project.cases import Dataset
from evalconf.project.fixtures import (
    Fixture,
    SearchedFixture,
    freeze_docs,
    load_fixture,
    retrieval_checks,
)
from evalconf.project.loading import Project
from evalconf.project.lock import require_current_for_run
from evalconf.project.pins import default_target, pin_run
from evalconf.project.questions import EvalSet, Question, load_eval_set
from evalconf.runs.clusters import suite_clusters
from evalconf.runs.evaluator import make_target_setup
from evalconf.runs.open_run import OpenRun
from evalconf.runs.plan import Plan, make_run, new_id
from evalconf.runs.search import render_queries
from evalconf.runs.targets.base import TargetSetup
from evalconf.runs.targets.kinds import make_target
from evalconf.runs.targets.python import start_application
from evalconf.runs.targets.retrieval import WithPassages
from evalconf.runs.verdict import apply_baseline
from evalconf.stats.paired import ALPHA

_QUESTION_FIELDS = ("question", "query", "input")

# Responses that no run would take from the cache, such as a Python target's, are kept under this
# name. They serve only for cases whose passages are the same, where they can decide nothing.
_KEPT_FOR = "gate"
_MOST_DRAWS = 20  # on each side, to confirm a break


class GateSuite(NamedTuple):
    """A suite as the gate runs it.

    `dataset` has the collection's name for its fixture, and only the judges that may block.
    """

    dataset: Dataset
    target: str
    pins: Pins
    trust: dict[str, Trust]  # of all its judges
    takes_chunks: bool = False  # known once its target has been loaded
    takes_snapshot: bool = False  # it is a service, which is told the snapshot's id

    @property
    def name(self) -> str:
        return self.dataset.suite

    def query(self, project: Project) -> Template | None:
        """The template of what its target searches for, if evalconf does that search."""
        retrieve = project.config.targets[self.target].retrieve
        place = project.place("targets", self.target, "retrieve", "query")
        return Template(retrieve.query, place) if retrieve else None


class GateInputs(NamedTuple):
    """All that the gate asks of a snapshot."""

    eval_set: EvalSet
    suites: list[GateSuite]
    suites_digest: str
    not_run: list[str]  # why, for each suite that reads the collection and cannot be run


class _UnrunnableSuiteError(InputError):
    """A suite that the gate cannot run. It is refused if `gate.suites` lists it, or else named."""


def load_gate_inputs(project: Project, collection: str) -> GateInputs:
    """Read a collection's eval set and suites, and hash the suites for an approval to rest on."""
    suites, not_run = _load_suites(project, collection)
    parts = [(one.pins, one.trust, one.dataset.settings.model_dump()) for one in suites]
    suites_digest = digest(to_builtins(parts)) if parts else ""
    return GateInputs(_load_questions(project, collection, suites), suites, suites_digest, not_run)


def _load_suites(project: Project, collection: str) -> tuple[list[GateSuite], list[str]]:
    listed = project.config.collections[collection].gate.suites
    suites, not_run = [], []
    for name in project.config.suites if listed is None else dict.fromkeys(listed):
        try:
            dataset = (
                _load_if_on_docs(project, collection, name)
                if listed is None
                else Dataset(project, name)
            )
            if dataset is not None:
                suites.append(_load_suite(project, collection, dataset))
        except _UnrunnableSuiteError as error:
            not_run.append(_name_or_refuse(project, collection, error))
    return suites, not_run


def _load_if_on_docs(project: Project, collection: str, name: str) -> Dataset | None:
    """The suite's cases, if they have a fixture from the collection or a service that reads it."""
    own = project.config.suites[name].fixture
    try:
        dataset = Dataset(project, name)
    except InputError as error:
        if own and _is_replaced(collection, own):
            raise
        cause = f"the suite '{name}' cannot be read, and may use these docs: {error.cause}"
        raise _UnrunnableSuiteError(cause) from None
    if any(_is_replaced(collection, fixture) for fixture in dataset.fixtures):
        return dataset
    is_only = len(project.config.collections) == 1 and not dataset.fixtures
    return dataset if is_only and _takes_snapshot(project, default_target(project, name)) else None


def _name_or_refuse(project: Project, collection: str, error: _UnrunnableSuiteError) -> str:
    if project.config.collections[collection].gate.suites is not None:
        place = project.place("collections", collection, "gate", "suites")
        raise InputError(f"{place}: {error.cause}", hint=error.hint) from None
    return "; ".join(filter(None, [f"not run: {error.cause}", error.hint]))


def _load_questions(project: Project, collection: str, suites: Sequence[GateSuite]) -> EvalSet:
    if project.config.collections[collection].eval_set or not suites:
        return load_eval_set(project, collection)
    questions = [one for suite in suites for one in _derive_questions(project, collection, suite)]
    if not questions:
        raise InputError(
            f"{project.place('collections', collection)}: has no eval_set, and no case of its "
            "gate's suites says what should be retrieved",
            hint="name an eval_set, or give the suites a check of the type `retrieval`",
        )
    return EvalSet(questions)


def require_suites_current(project: Project, suites: Sequence[GateSuite]) -> None:
    """Refuse suites that differ from the lock."""
    if suites:
        require_current_for_run(project, [Dataset(project, suite.name) for suite in suites])


def drop_blind_suites(project: Project, collection: str, inputs: GateInputs) -> GateInputs:
    """Leave out the suites whose target never sees the snapshot, and say why.

    Such a target would answer alike on both sides, and always pass.
    """

    async def load(services: Services) -> GateInputs:
        suites, not_run = [], list(inputs.not_run)
        for suite in inputs.suites:
            setup = TargetSetup(
                project=project, name=suite.target, services=services, fixtures={}, pins=suite.pins
            )
            if setup.settings.python:
                await start_application(setup, Account(services))
                make_target(setup)
            if hint := _explain_blindness(setup):
                cause = (
                    f"the target '{suite.target}' of the suite '{suite.name}' "
                    "cannot be given a snapshot"
                )
                not_run.append(
                    _name_or_refuse(project, collection, _UnrunnableSuiteError(cause, hint=hint))
                )
            else:
                suites.append(
                    suite._replace(
                        takes_chunks=setup.takes_chunks,
                        takes_snapshot=_takes_snapshot(project, suite.target),
                    )
                )
        return inputs._replace(suites=suites, not_run=not_run)

    return with_services(project, CallOptions(), load) if inputs.suites else inputs


def _takes_snapshot(project: Project, target: str | None) -> bool:
    http = project.config.targets[target].http if target else None
    return bool(http and http.takes_snapshot)


def _explain_blindness(setup: TargetSetup) -> str:
    """What would let the target see a snapshot. Empty if it does already."""
    if _takes_snapshot(setup.project, setup.name):
        return ""
    if not setup.gets_fixture and setup.settings.http:
        return "use {{ snapshot }} in its address, headers or body, or give it `retrieve:`"
    if not setup.gets_fixture:
        return "give it `retrieve:`, or name `chunks` as a parameter of a Python target"
    # A suite that checks only the search needs no answer from the passages.
    of_search = retrieval_checks(setup.project, setup.pins.checks)
    if not setup.answers_from_passages and len(of_search) < len(setup.pins.graders):
        return "its answers do not depend on the passages: use `retrieved` in its prompt or body"
    return ""


def _is_replaced(collection: str, fixture: str | None) -> bool:
    """Whether a snapshot takes the place of this fixture. Another collection's stays."""
    return fixture is None or fixture.partition("@")[0] == collection


def _load_suite(project: Project, collection: str, dataset: Dataset) -> GateSuite:
    name, own = dataset.suite, project.config.collections[collection].gate.target
    if dataset.settings.holdout:
        raise _UnrunnableSuiteError(f"'{name}' is a holdout, which each promotion would wear out")
    if not any(_is_replaced(collection, case.fixture) for case in dataset):
        raise _UnrunnableSuiteError(
            f"the suite '{name}' cannot be given a snapshot of '{collection}', "
            f"as it reads {', '.join(sorted(dataset.fixtures))}"
        )
    if not (target := own or default_target(project, name)):
        raise _UnrunnableSuiteError(
            f"the suite '{name}' names no target", hint="add `target:` to it"
        )
    others = dataset.collections - {collection}
    dataset = dataset.with_fixtures(freeze_docs(project, others, is_trial=True))
    dataset.fixtures = {
        collection,
        *(f for f in dataset.fixtures if not _is_replaced(collection, f)),
    }
    trust = {judge: read_trust(project, judge) for judge in sorted(dataset.judges)}
    dataset.judges = {judge for judge in trust if _is_ever_trusted(trust[judge])}
    pins = pin_run(project, dataset, target, with_judges=True)
    return GateSuite(dataset=dataset, target=target, pins=pins, trust=trust)


def _is_ever_trusted(trust: Trust) -> bool:
    slices = trust.slices.values() if isinstance(trust, Measured) else ()
    return isinstance(trust, Trusted) or any(part.trusted for part in slices)


def _derive_questions(project: Project, collection: str, suite: GateSuite) -> Iterator[Question]:
    """One for each case of which a `retrieval` check expects something."""
    checks = {n: one for n, one in project.config.checks.items() if one.type == "retrieval"}
    query, path = suite.query(project), suite_clusters(suite.dataset)
    for case in (case for case in suite.dataset if _is_replaced(collection, case.fixture)):
        own = (checks[name] for name in case.graders if name in checks)
        values = [
            (lookup(case.fields, one.from_) if one.from_ else one.value, one.options.get("by"))
            for one in own
        ]
        try:
            refs = sorted(
                {one for value, by in values if value for one in read_expected(value, by or "ref")}
            )
            if refs:
                text = query.render(case.fields) if query else _guess_query(case)
                cluster = path and f"{suite.name}/{cluster_key(case, path)}"
                yield Question(
                    text=" ".join(text.split()),
                    source=None,
                    ordinals=None,
                    ref=None,
                    any_of=tuple(refs),
                    cluster=cluster,
                    case=case.id,
                    origin=str(case.origin),
                )
        except (ValueError, RenderError) as error:
            raise InputError(f"{case.origin}: the gate cannot ask '{case.id}': {error}") from None


def _guess_query(case: Case) -> str:
    """What a target that searches by itself is likely to search for."""
    texts = {name: value for name, value in case.inputs.items() if isinstance(value, str)}
    named = [texts[name] for name in _QUESTION_FIELDS if name in texts]
    if not named and len(texts) != 1:
        raise ValueError("it has no field `question`; add one under the suite's `fields`")
    return next(iter(named or texts.values()))


class Trial(NamedTuple):
    """One suite's runs on both snapshots, with the candidate's last.

    `same` cases got the same passages from both. `unasked` of those had no response yet.
    """

    runs: list[Run]
    same: int
    unasked: int
    by_chance: dict[str, tuple[str, ...]]  # the graders of each case whose break was not confirmed


def run_trial(
    collection: OpenCollection,
    suite: GateSuite,
    snapshots: Sequence[str],
    progress: Progress,
    *,
    ask_all: bool = False,
) -> Trial:
    """Run a suite on each snapshot. `ask_all` also pays for cases whose passages are the same."""
    project, batch = collection.project, new_id()
    plans = [_plan_run(collection, suite, snapshot, batch) for snapshot in snapshots]
    docs = [plan.fixtures[collection.name] for plan in plans]
    plans = [plan._replace(other_docs=docs[:at] + docs[at + 1 :]) for at, plan in enumerate(plans)]
    retrieve = project.config.targets[suite.target].retrieve
    hands_out_chunks = suite.takes_chunks or bool(retrieve and retrieve.python)

    async def work(services: Services) -> Trial:
        sides: list[OpenRun] = []
        for plan in plans:
            # Code that indexes its chunks once would answer both sides from one snapshot.
            own = services.with_own_functions() if sides and hands_out_chunks else services
            sides.append(await OpenRun.start(project, plan, own, scratch_of=_KEPT_FOR))
        return await _Sides(collection, suite, sides, services, ask_all=ask_all).run(progress)

    return with_services(project, CallOptions(), work)


def _read_snapshot_as_fixture(
    collection: OpenCollection, suite: GateSuite, snapshot: str
) -> Fixture:
    retrieve = collection.project.config.targets[suite.target].retrieve
    # The chunks also say what the docs lack. There are none where only an outside backend has them.
    chunks = list(collection.snapshots.chunks(snapshot))
    if not retrieve or retrieve.python or retrieve.search == "keywords":
        languages = collection.with_content(snapshot).settings["languages"]
        return Fixture(collection.name, languages, chunks)
    if suite.takes_chunks:
        collection.with_content(snapshot)
    queries = sorted(set(render_queries(collection.project, suite.target, suite.dataset).values()))
    hits = collection.backend.search(snapshot, queries, retrieve.top_k)
    whole = Fixture(collection.name, (), chunks)
    return SearchedFixture(whole, dict(zip(queries, hits, strict=True)))


def _plan_run(collection: OpenCollection, suite: GateSuite, snapshot: str, batch: str) -> Plan:
    project, name = collection.project, collection.name
    others = suite.dataset.fixtures - {name}
    fixtures = {one: load_fixture(project, one) for one in others}
    fixtures[name] = _read_snapshot_as_fixture(collection, suite, snapshot)
    confirms = collection.settings.gate.suite_rule == "nothing_breaks"
    scope = Scope(judges="blocking", snapshot=snapshot, confirm=confirms)
    run = make_run(project, suite.dataset, suite.target, "gate", scope)
    assert run
    run.batch, run.pins = batch, replace(run.pins, fixture=sorted([*others, f"{name}@{snapshot}"]))
    return Plan(run, suite.dataset, fixtures, None)


class _UnaskedError(Exception):
    pass


class _CacheOnlyCaller(Caller):
    """Gives stored responses, and raises where it would have to make a call."""

    async def respond(self, request: Request, by: str, accept: Accept | None = None) -> Response:
        if self._find_stored(request, self._place(request, by)) is None:
            raise _UnaskedError
        return await super().respond(request, by, accept)


class _SilentTarget:
    """A target that does nothing, so that its output holds only the passages it was handed."""

    async def run(self, case: Case, caller: Caller) -> Output:
        return Output("")


def _newly_failing(old: Result, new: Result | Attempt) -> tuple[str, ...]:
    failing = (name for name, grade in new.grades.items() if grade.outcome == "fail")
    return tuple(name for name in failing if old.grades[name].outcome != "fail")


class _Sides:
    """Runs each case on the live snapshot and on the candidate, side by side."""

    def __init__(
        self,
        collection: OpenCollection,
        suite: GateSuite,
        sides: list[OpenRun],
        services: Services,
        *,
        ask_all: bool,
    ) -> None:
        self._collection, self._plan, self._services = collection.name, sides[0].plan, services
        project = collection.project
        self._sides = sides
        setups = [make_target_setup(project, side.plan, side.account.services) for side in sides]
        self._searches = [WithPassages(setup, _SilentTarget()) for setup in setups]
        self._caller_if_same: Callable[..., Caller] = Caller if ask_all else _CacheOnlyCaller
        self._sees_only_passages = not (suite.takes_chunks or suite.takes_snapshot)
        docs = (side.plan.fixtures[collection.name] for side in sides)
        self._texts = [{chunk.text for chunk in one.chunks} for one in docs]
        self._same = self._unasked = 0
        self._policy = collection.settings.gate
        self._to_confirm: list[list[Result]] = []
        self._by_chance: dict[str, tuple[str, ...]] = {}

    async def run(self, progress: Progress) -> Trial:
        run = self._plan.run

        def save(done: int) -> None:
            progress(f"running {run.suite}: {done:,} of {run.total:,} cases")
            for side in self._sides:
                side.commit()

        with ExitStack() as stack:
            for side in self._sides:
                side.register()
                stack.enter_context(side.filling())
            await for_each(
                self._services, map(self._adapt_case, self._plan.cases()), self._try, save
            )
            await self._confirm_breaks(progress)
        return Trial([side.run for side in self._sides], self._same, self._unasked, self._by_chance)

    def _adapt_case(self, case: Case) -> Case:
        """With the snapshot for its fixture, and the judges that are trusted on such a case."""
        trust = self._plan.run.trust
        graders = tuple(n for n in case.graders if n not in trust or trust[n].covers(case.fields))
        fixture = self._collection if _is_replaced(self._collection, case.fixture) else case.fixture
        return replace(case, graders=graders, fixture=fixture)

    async def _try(self, case: Case) -> None:
        sides = self._sides
        if not await self._has_same_passages(case):
            results = [await side.evaluate(case) for side in sides]
            self._require_own_passages(results)
            if self._plan.run.scope.confirm and _newly_failing(results[0], results[-1]):
                self._to_confirm.append(results)
                return
        else:
            # One result for both, so that a model's noise cannot pass for a change.
            self._same += 1
            callers = partial(self._caller_if_same, replace(sides[-1].account, resuming=True))
            try:
                results = [await sides[-1].evaluator.evaluate(case, callers)] * len(sides)
            except _UnaskedError:
                self._unasked += 1
                return
        self._keep(results)

    def _require_own_passages(self, results: Sequence[Result]) -> None:
        """A target that answers both sides from one snapshot would always pass."""
        for side, result, own in zip(self._sides, results, self._texts, strict=True):
            passages = (result.output and result.output.passages) or ()
            if ref := next((one.ref for one in passages if self._is_foreign(one.text, own)), None):
                raise InputError(
                    f"'{side.run.target}' was given snapshot {side.run.scope.snapshot} for the "
                    f"case {result.case.id}, but retrieved {ref} from the other snapshot",
                    hint="have it search the `chunks` or `{{ snapshot }}` of each call, "
                    "and keep no index from one to the next unless they are the same",
                )

    def _is_foreign(self, text: str, own: set[str]) -> bool:
        """Whether it is a chunk of the other snapshot alone, and no excerpt from one of these."""
        if not own or text in own or not any(text in texts for texts in self._texts):
            return False
        return not any(text in chunk for chunk in own)

    def _keep(self, results: Sequence[Result]) -> None:
        for side, result in zip(self._sides, results, strict=True):
            side.add(apply_baseline(result, None, side.run))

    async def _confirm_breaks(self, progress: Progress) -> None:
        """One by one, until enough are confirmed to block: more would only cost calls."""
        total, confirmed = self._plan.run.total, Counter[str]()
        for old, new in sorted(self._to_confirm, key=lambda pair: pair[0].case.origin.position):
            is_blocked = max(confirmed.values(), default=0) > self._policy.tolerance * total
            if not (is_blocked or old.has_errors or new.has_errors):
                progress(f"confirming that {new.case.id} broke")
                failing = _newly_failing(old, new)
                old, new, is_chance = await self._redraw(old, new, changed=total - self._same)
                if is_chance:
                    self._by_chance[new.case.id] = failing
                else:
                    confirmed.update(failing)
            self._keep([old, new])

    async def _redraw(self, old: Result, new: Result, changed: int) -> tuple[Result, Result, bool]:
        """Give both results with further draws, and whether the break was chance.

        It is real if it comes on every draw, and the live side passes beyond chance.
        """
        case, (live, candidate) = new.case, self._sides
        olds, news = [old.worst], [new.worst]
        is_real = False
        while not is_real and _newly_failing(old, news[-1]) and len(news) < _MOST_DRAWS:
            for side, draws in ((live, olds), (candidate, news)):
                caller = Caller(side.account, case.id, len(draws))
                draws.append(await side.evaluator.attempt(case, caller))
            last = Result.of(case, olds[-1]), Result.of(case, news[-1])
            if any(result.has_errors for result in last):
                return *last, False
            passes = sum(not _newly_failing(old, draw) for draw in olds)
            # Fisher's exact test: that all the passes fall on the live side, were the two alike.
            chance = comb(len(olds), passes) / comb(2 * len(olds), passes)
            is_real = bool(_newly_failing(old, news[-1])) and chance <= ALPHA / 2 / changed
        old, new = replace(old, redraws=tuple(olds[1:])), replace(new, redraws=tuple(news[1:]))
        return old, new, not is_real

    async def _has_same_passages(self, case: Case) -> bool:
        if len(self._sides) < 2 or not self._sees_only_passages:
            return False
        caller = Caller(self._sides[0].account)
        try:
            before, after = [(await one.run(case, caller)).passages for one in self._searches]
        except UndecidedError:
            return False
        # None where the passages are not known before the target is called.
        return before is not None and before == after
