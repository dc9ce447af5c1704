"""Handing a target its passages: those that evalconf retrieves, or that the case holds."""

from collections.abc import Iterator

from msgspec import to_builtins
from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.core.case import RETRIEVED, Case, planted_in
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.messages import read_passages
from evalconf.core.output import Output
from evalconf.core.run import Run
from evalconf.core.steps import Passage, Retrieval
from evalconf.core.templates import compile_case_template
from evalconf.core.text import plural
from evalconf.runs.plan import Plan
from evalconf.runs.targets.base import Chunks, Target, TargetSetup
from evalconf.store.database import Store
from evalconf.store.runs import list_runs

_RUNS_LOOKED_BACK = 50
_SUSPICIOUS = 3  # cases that all miss, which is more often a mistake in the wiring
_HAND_IT_OVER = "give the target `retrieve:`, or, if it is a Python function, a parameter `chunks`"
_FREEZE = "set the suite's `fixture:` to the name of a collection"


class WithPassages:
    """Finds the case's passages, and hands them to a target as `retrieved`."""

    def __init__(self, setup: TargetSetup, target: Target) -> None:
        self._setup, self._target = setup, target
        self._retrieve = retrieve = setup.settings.retrieve
        if retrieve:
            self._query = compile_case_template(retrieve.query, setup.place("retrieve", "query"))
        if retrieve and retrieve.python:
            setup.services.functions.load(retrieve.python, version=setup.pins.code)
            self._chunks = Chunks(setup)

    async def run(self, case: Case, caller: Caller) -> Output:
        if (self._retrieve or self._setup.oracle) and (found := await self._find(case)):
            if found.passages and (planted := planted_in(case, RETRIEVED)):
                first, *rest = found.passages
                first = replace(first, text=planted.added_to(first.text))
                found = replace(found, passages=(first, *rest))
        elif "retrieved" in case.inputs:
            found = Retrieval(None, read_passages(case.inputs["retrieved"]) or ())
        else:
            return await self._target.run(case, caller)
        inputs = {**case.inputs, "retrieved": to_builtins(list(found.passages))}
        output = await self._target.run(replace(case, inputs=inputs), caller)
        # What a target says that it retrieved itself is what it used.
        return replace(output, steps=(found, *output.steps)) if output.passages is None else output

    async def _find(self, case: Case) -> Retrieval | None:
        retrieve, oracle = self._retrieve, self._setup.oracle
        if oracle:
            query = self._query.render(case.given) if retrieve else None
            if chunks := oracle.chunks(case, query):
                return Retrieval(query, tuple(Passage(chunk.ref, chunk.text) for chunk in chunks))
        return await self._search(case, retrieve.top_k, retrieve.python) if retrieve else None

    async def _search(self, case: Case, top_k: int, python: str | None) -> Retrieval:
        if case.fixture is None:
            cause = "the target retrieves, but neither case nor suite names a fixture"
            raise UndecidedError(cause)
        setup, query = self._setup, self._query.render(case.given)
        if not python:
            hits = setup.fixtures[case.fixture].search(query, top_k)
            return Retrieval(query, tuple(Passage(hit.ref, hit.text) for hit in hits))
        found = await setup.services.functions.call(
            python, query, self._chunks.of(case.fixture), top_k, seconds=setup.settings.timeout
        )
        return Retrieval(query, read_passages(found) or ())


def check_fixture_reaches_target(setup: TargetSetup, plan: Plan) -> None:
    """Refuse what cannot work, and mark the run if its target never sees the fixture."""
    run = plan.run
    place = setup.project.place("suites", run.suite)
    if setup.takes_chunks and not plan.fixtures:
        cause = f"the target '{run.target}' takes chunks, but the suite names no fixture"
        raise InputError(f"{place}: {cause}", hint=_FREEZE)
    if not setup.oracle:
        run.fixture_unused = bool(plan.fixtures) and not setup.gets_fixture
    elif not run.tally.causes:
        raise InputError(
            f"{place}: --oracle needs a `retrieval` check, which names the expected passages",
            hint="add one, such as `found: {type: retrieval, from: expect.refs}`",
        )
    elif not plan.fixtures:
        cause = "--oracle takes the expected passages from a fixture, but the suite names none"
        raise InputError(f"{place}: {cause}", hint=_FREEZE)
    elif not (setup.answers_from_passages and (setup.gets_fixture or _hold_passages(plan))):
        cause = f"--oracle has no way to hand passages to the target '{run.target}'"
        hint = "use `retrieved` in its prompt or body" if setup.gets_fixture else _HAND_IT_OVER
        raise InputError(f"{setup.place()}: {cause}", hint=hint)
    elif run.total and not run.scope.shard and not any(map(setup.oracle.chunks, plan.cases())):
        raise InputError(
            f"{place}: --oracle has nothing to hand over: no case expects a passage of its fixture",
            hint="give the cases refs such as pricing#plans, or pricing.md for a whole page",
        )


def _hold_passages(plan: Plan) -> bool:
    return all("retrieved" in case.inputs for case in plan.cases())


def list_fixture_warnings(run: Run) -> Iterator[str]:
    """Signs that the fixture or its passages did not reach the target as meant."""
    if run.fixture_unused:
        yield (
            f"the target '{run.target}' was not given the fixture {', '.join(run.pins.fixture)}, "
            f"so that pin says nothing about its answers; {_HAND_IT_OVER}"
        )
    causes = run.tally.causes
    missed = causes.get("search", 0) + causes.get("docs", 0)
    if missed >= _SUSPICIOUS and not (causes.get("answer") or run.tally.counts["pass"]):
        yield (
            f"no case of {run.suite} got what it needs; before you blame the search or the docs, "
            "see that the target reports `retrieved`, with refs written like the expected ones"
        )
    if run.scope.oracle and (left := run.tally.causes.get("search")):
        yield (
            f"the search still fell short in {plural(left, 'case')} under --oracle, so a better "
            "one could gain more: the target or a check's `k` left out passages that it was handed"
        )


def without_oracle(store: Store, run: Run) -> Run | None:
    """The last run of the same cases, under the same pins, with the target's own search."""

    def basis(one: Run) -> tuple[object, ...]:
        scope = one.scope
        return one.pins, scope.cases, scope.where, scope.tier_where, scope.shard, scope.snapshot

    runs = list_runs(store, suite=run.suite, target=run.target, before=run, limit=_RUNS_LOOKED_BACK)
    usual = (one for one in runs if one.status == "finished" and not one.scope.oracle)
    return next((one for one in usual if basis(one) == basis(run)), None)
