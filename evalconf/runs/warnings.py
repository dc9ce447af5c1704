"""The warnings that a finished run is shown with."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import to_builtins

from evalconf.calls.caller import Services
from evalconf.core.output import find_swapped_models
from evalconf.core.result import Standing
from evalconf.core.run import CallOptions, Run
from evalconf.core.text import some_of
from evalconf.project.fixtures import changed_pages, read_newer_docs
from evalconf.project.loading import Project
from evalconf.runs.baseline import Baseline
from evalconf.runs.plan import Plan
from evalconf.runs.targets.retrieval import list_fixture_warnings
from evalconf.stats.paired import LEAST_DRAWS
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import list_runs

_RUNS_LOOKED_BACK = 50


def list_warnings(
    project: Project, services: Services, plan: Plan, called: Counter[str]
) -> Iterator[str]:
    """`called` counts the application's calls of each model from before the run was resumed."""
    yield from _warn_of_changed_models(project, services.store, run := plan.run)
    yield from _warn_of_swapped_models(services.store, run)
    yield from _warn_of_unseen_calls(project, run, services.options)
    yield from _warn_of_baseline(run, plan.baseline)
    yield from list_fixture_warnings(run)
    yield from _warn_of_outdated_fixtures(project, services.store, plan)
    if not run.scope.filtered:
        for kind, tallies in (("check", run.tally.checks), ("judge", run.tally.judges)):
            for name, counts in tallies.items():
                if counts["na"] == sum(counts.values()) and name not in run.tally.scores:
                    yield f"the {kind} '{name}' applied to no case of {run.suite}"
    yield from _warn_of_mixed_models(run, called)


def _warn_of_outdated_fixtures(project: Project, store: Store, plan: Plan) -> Iterator[str]:
    """A case that was brought up to date fails on a fixture whose hash was not."""
    by_hash = plan.fixtures.keys() - plan.dataset.frozen.values()
    if not (by_hash and plan.run.tally.counts["fail"]):
        return
    failing = set(Results(store, plan.run).ids([Standing.NEW]))
    for name in sorted(by_hash & {case.fixture for case in plan.cases() if case.id in failing}):
        fixture = plan.fixtures[name]
        if today := read_newer_docs(project, fixture):
            yield (
                f"cases failed on the fixture {name}, which is older than the docs and differs in "
                f"{some_of(changed_pages(fixture, today))}; unless it keeps an incident, "
                f"write `fixture: {fixture.collection}`, and `evalconf lock` freezes today's docs"
            )


def _warn_of_unseen_calls(project: Project, run: Run, options: CallOptions) -> Iterator[str]:
    """What users' own code calls, evalconf can neither see nor hold back."""
    target, config = project.config.targets[run.target], project.config
    is_unkept = (target.python or target.command) and target.depends_on is None
    # A call that failed names no model.
    may_be_captured = target.capture and (run.usage.called_models or run.tally.with_errors)
    if options.record and is_unkept and not may_be_captured:
        yield (
            f"nothing of '{run.target}' was recorded, since no model call of it was captured; "
            "to record its outputs whole, list what it reads in `depends_on` ([] for nothing)"
        )
    if options.offline:
        is_python = (target.python and run.usage.live) or (
            target.retrieve and target.retrieve.python
        )
        names = [f"the Python target '{run.target}'"] if is_python else []
        if target.command and run.usage.live:  # it made no call that was captured
            names.append(f"the command of '{run.target}'")
        names += [f"the Python judge '{n}'" for n in run.pins.judges if config.judges[n].python]
        if names:
            yield f"--offline still ran {' and '.join(names)}, and cannot stop calls made there"
        if target.http and run.tally.with_errors:
            yield f"--offline did not call the HTTP target '{run.target}'"


def _warn_of_baseline(run: Run, baseline: Baseline | None) -> Iterator[str]:
    cases = baseline.cases.values() if baseline else ()
    for name in baseline.redefined if baseline else ():
        if any(case.results.get(name) == "fail" for case in cases):
            yield (
                f"'{name}' has been redefined since the baseline, so none of its failures is "
                "known; once you have read them, set the baseline again"
            )
    if (
        run.scope.confirm
        and run.scope.repeat < LEAST_DRAWS
        and not (baseline and baseline.has_repeats)
    ):
        yield (
            f"confirming needs a baseline from `evalconf run --repeat {LEAST_DRAWS}` to tell "
            "flaky cases from broken ones; without it, a case that seldom passes may block"
        )


def _model_pins(run: Run) -> list[Any]:
    return [
        to_builtins(run.pins.model),
        *(judge.get("model") for judge in run.pins.judges.values()),
    ]


def _warn_of_swapped_models(store: Store, run: Run) -> Iterator[str]:
    """An application may take its model from the environment, which no pin would show."""
    if not (now := run.usage.called_models.keys()) or run.scope.overrides:
        return
    for previous in list_runs(store, suite=run.suite, target=run.target, before=run, limit=1):
        swap = find_swapped_models(previous.usage.called_models, now)
        if swap and previous.pins.code == run.pins.code:
            yield (
                f"'{run.target}' called {swap[1]}; in run {previous.id}, "
                f"with the same code, it called {swap[0]}"
            )


def _warn_of_mixed_models(run: Run, earlier: Counter[str]) -> Iterator[str]:
    """Only a warning, since an application may choose its model by the case."""
    if swap := find_swapped_models(earlier, Counter(run.usage.called_models) - earlier):
        yield (
            f"'{run.target}' called {swap[0]} before the run was resumed, and {swap[1]} since; "
            "if its model was swapped, run it anew"
        )


def _warn_of_changed_models(project: Project, store: Store, run: Run) -> Iterator[str]:
    """A provider can put another model behind a name, which no pin would show."""
    if not run.usage.reported:
        return
    earlier = list_runs(store, suite=run.suite, before=run, limit=_RUNS_LOOKED_BACK)
    for name, reported in run.usage.reported.items():
        same = (one for one in earlier if name in one.usage.reported)
        if name in run.usage.called_models:
            under = f"name ({name})"
        else:
            model = project.config.models[name]
            under, pin = f"pin ({model.name})", {"name": model.name, "params": model.params}
            same = (one for one in same if pin in _model_pins(one))
        previous = next(same, None)
        if previous and set(reported) != set(previous.usage.reported[name]):
            yield (
                f"under the same {under}, the provider now reports the model "
                f"{', '.join(reported)}; in run {previous.id} it was "
                f"{', '.join(previous.usage.reported[name])}"
            )
