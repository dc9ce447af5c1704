"""A run and its results, as --json and the Python API give them."""

from typing import Any

import orjson
from msgspec import to_builtins
from msgspec.json import encode

from evalconf.core.result import Attempt, Grades, Result, Standing, blame_of
from evalconf.core.run import Run
from evalconf.reports.run import Slices, breakdowns_json, calls_saved, scores_json, slice_results
from evalconf.runs.archive import Archive
from evalconf.runs.clusters import intervals_json, pass_k_of
from evalconf.runs.compare.twins import planted_json
from evalconf.runs.runner import Batch
from evalconf.runs.verdict import verdict_of
from evalconf.store.results import Results


def run_json(run: Run) -> dict[str, Any]:
    tally, usage, scope = run.tally, run.usage, run.scope
    return {
        **_some(run, "id", "suite", "target", "tier"),
        **_some(tally, "counts", "checks", "judges"),
        **_some(usage, "calls", "cost"),
        "user": usage.user and _some(usage.user, "calls", "cost"),
        "pass_k": {str(k): one.to_json() for k, one in pass_k_of(tally).items()},
        **intervals_json(tally),
        "full_cost": tally.full_cost,
        "tokens": {"input": usage.tokens_in, "output": usage.tokens_out},
        "reported_models": usage.reported,
        "called_models": dict(sorted(usage.called_models.items())),
        **_some(run, "status", "total"),
        "verdict": verdict_of(run).to_json(),
        "name": scope.name,
        "set": scope.overrides,
        "stopped_early": run.stopped_early
        and to_builtins(run.stopped_early) | {"calls_saved": calls_saved(run)},
        "standings": {s.name.lower(): tally.standings[s] for s in Standing},
        **_some(tally, "truncated", "flaky", "unmeasured", "unconfirmed", "losses", "falls"),
        "worse_judges": tally.worse_judges,
        "causes": tally.causes,
        "oracle": scope.oracle,
        "fixture_unused": run.fixture_unused,
        "scores": scores_json(tally),
        **breakdowns_json(tally),
        **_some(scope, "unlocked", "filtered", "shard", "repeat"),
        "endpoint": run.endpoint,
        "confirm": scope.confirm,
        **_some(run, "started", "finished", "trust", "pins"),
        "git": {"commit": run.git_commit, "dirty": run.git_dirty},
    }


def result_json(result: Result, *, whole: bool = False) -> dict[str, Any]:
    """One case's result as JSON. `whole` adds the case and the prompt."""
    output, blame = result.output, blame_of(result.grades)
    repeats = [
        {
            "outcome": a.outcome,
            "output": a.output and a.output.text,
            "results": _grades(a.grades),
            "steps": _steps(a),
        }
        for a in result.attempts
    ]
    where_present = {
        "error": result.failure,
        "missed": blame and list(blame.missed),
        "unfinished": output and output.unfinished,
        "reasoning": output and output.reasoning,
        "repeats": repeats if len(repeats) > 1 else None,
        **{
            mark: list(getattr(result, mark))
            for mark in ("blocking", "known", "fixed", "unconfirmed")
        },
        "redraws": [attempt.outcome for attempt in result.redraws],
    }
    given = {"input": result.case.json or b"{}", "prompt": result.worst.prompt or b"null"}
    return {
        "id": result.case.id,
        "outcome": result.outcome,
        "standing": result.standing.name.lower(),
        "output": result.text,
        "results": _grades(result.grades),
        "cause": blame and blame.cause,
        "steps": _steps(result.worst),
        "data": output.data if output else {},
        "origin": output and output.usage.origin,
        **_some(result, "truncated", "flaky", "latency", "cost"),
        **(output.trail() if output else {}),
        **{name: value for name, value in where_present.items() if value},
        **{name: orjson.loads(text) for name, text in given.items() if whole},
    }


def _grades(grades: Grades) -> dict[str, Any]:
    """The blame is told of the case as a whole."""
    found: dict[str, Any] = to_builtins(grades)
    for grade in found.values():
        grade.pop("blame", None)
        grade.setdefault("score", None)
    return found


def _steps(attempt: Attempt) -> Any:
    return orjson.loads(encode(attempt.output.steps if attempt.output else attempt.steps))


def _some(value: object, *names: str) -> dict[str, Any]:
    return {name: to_builtins(getattr(value, name)) for name in names}


def stored_run_json(
    archive: Archive, name: str, case_id: str | None = None, by: str | None = None
) -> dict[str, Any]:
    run = archive.find(name)
    if case_id is not None:
        return one_case_json(run, archive.result(run, case_id))
    results = archive.results(run)
    head = head_json(results, None if by is None else slice_results(results, by))
    return {**head, "cases": list(map(result_json, results.read(order="position")))}


def one_case_json(run: Run, result: Result) -> dict[str, Any]:
    return {**run_json(run), "cases": [result_json(result, whole=True)]}


def head_json(results: Results, slices: Slices | None) -> dict[str, Any]:
    """All but the cases, which the command writes out one by one."""
    return run_json(results.run) | planted_json(results) | (slices.to_json() if slices else {})


def batch_json(ran: Batch) -> dict[str, Any]:
    """What `run --json` prints."""
    return {
        "runs": [run_json(run) | ran.planted[run.id] for run in ran.runs],
        "warnings": ran.warnings,
        **(ran.stopped_by.to_json() if ran.stopped_by else {}),
        "comparisons": [comparison.to_json() for comparison in ran.comparisons],
        "ranking": [one.entry_json(entry) for one in ran.rankings for entry in one.entries],
    }
