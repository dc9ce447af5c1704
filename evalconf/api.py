"""The Python API. Each function gives what its command prints with --json, and `exit_code`."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from evalconf.calls.python.functions import Functions
from evalconf.calls.python.loading import fingerprint
from evalconf.core.errors import Exit, InputError
from evalconf.core.fields import as_list, as_text
from evalconf.core.files import write_atomically
from evalconf.core.run import CallOptions, Selection
from evalconf.project.cases import read_supplied_cases
from evalconf.project.loading import (
    STORE_ONLY,
    Project,
    Supplied,
    load_project,
    make_supplied_project,
)
from evalconf.reports.json import batch_json, stored_run_json
from evalconf.runs.archive import Archive
from evalconf.runs.batch import arun_batch, run_batch
from evalconf.store.database import make_home

ConfigPath = str | Path | None
Checks = Mapping[str, Callable[..., Any] | Mapping[str, Any]] | Iterable[Callable[..., Any]]

Function = Callable[..., Any]


def run(
    tier: str = "smoke",
    *,
    suite: str | None = None,
    targets: Sequence[str] = (),
    cases: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    repeat: int | None = None,
    confirm: bool | None = None,
    concurrency: int = 8,
    no_cache: bool = False,
    offline: bool = False,
    unlocked: bool = False,
    budget: float | None = None,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Run a tier and record it. Failing cases raise nothing: look at `exit_code`."""
    _require_positive(repeat, concurrency)
    project = load_project(config, check_files=True)
    selection = Selection(
        tier=tier,
        suites=as_list(suite),
        targets=_list_names(targets),
        cases=_list_names(cases),
        where={path: list(map(as_text, as_list(value))) for path, value in (where or {}).items()},
        repeat=repeat,
        unlocked=unlocked,
        confirm=confirm,
    )
    options = CallOptions(
        concurrency=concurrency, no_cache=no_cache, offline=offline, budget=budget
    )
    ran = run_batch(project, selection, options)
    return {**batch_json(ran), "exit_code": int(ran.exit_code)}


def evaluate(
    target: Callable[..., Any],
    cases: Iterable[Mapping[str, Any]],
    checks: Checks,
    *,
    suite: str = "python",
    repeat: int = 1,
    concurrency: int = 8,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Run `target(case)` on each case, check the outputs, and store the run. It needs no file.

    A check is settings, as in evals.yaml, or a function `(output, case)`. The result is what
    `show` gives, with the run's `exit_code`.
    """
    from evalconf.calls.python.threads import run_to_end

    _require_positive(repeat, concurrency)
    project = _make_project(target, cases, checks, suite=suite, config=config)
    return run_to_end(_run_evaluation(project, repeat, concurrency, loop=None))


async def aevaluate(
    target: Callable[..., Any],
    cases: Iterable[Mapping[str, Any]],
    checks: Checks,
    *,
    suite: str = "python",
    repeat: int = 1,
    concurrency: int = 8,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Do what `evaluate` does on the running loop, for a target whose clients belong to it."""
    from evalconf.calls.python.threads import run_in_thread

    loop = asyncio.get_running_loop()

    async def work() -> dict[str, Any]:
        project = _make_project(target, cases, checks, suite=suite, config=config)
        return await _run_evaluation(project, repeat, concurrency, loop=loop)

    _require_positive(repeat, concurrency)
    # A coroutine that uses a blocking client holds up this loop until its call is answered.
    return await run_in_thread(work())


def show(
    run: str = "latest",
    *,
    case: str | None = None,
    by: str | None = None,
    suite: str | None = None,
    target: str | None = None,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Read a stored run, with each case's result. `case` gives only that one, with its input.

    `by` adds `slices`: the counts and scores for each value of that field, the worst first.
    """
    with Archive(load_project(config), suite, target) as archive:
        return {**stored_run_json(archive, run, case, by), "exit_code": int(Exit.OK)}


def compare(
    before: str = "baseline",
    after: str = "latest",
    *,
    common: bool = False,
    by: str | None = None,
    suite: str | None = None,
    target: str | None = None,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Compare two runs. `exit_code` is 1 if a code check is worse, as with `--fail-on worse`."""
    with Archive(load_project(config), suite, target) as archive:
        found = archive.compare((before, after), common=common, by=by)
    return {**found.to_json(), "exit_code": int(found.exit_code)}


def search(
    collection: str, query: str, *, top_k: int | None = None, config: ConfigPath = None
) -> dict[str, Any]:
    """Search the live snapshot. It is safe in any thread, also during a promotion."""
    from evalconf import gate

    found = gate.search(load_project(config), collection, query, top_k)
    return {**found.to_json(), "exit_code": int(Exit.OK)}


def promote(
    collection: str,
    snapshot: str | None = None,
    *,
    dry_run: bool = False,
    initial: bool = False,
    expect_active: str | None = None,
    waive: Sequence[Literal["sanity", "eval", "suite"]] = (),
    reason: str = "",
    against: str | None = None,
    config: ConfigPath = None,
) -> dict[str, Any]:
    """Gate a snapshot, by default the sources as they are now. Being blocked raises nothing."""
    from evalconf import gate

    options = gate.PromoteOptions(
        dry_run=dry_run,
        initial=initial,
        expect_active=expect_active,
        waive=_list_names(waive),
        reason=reason,
        against=against,
    )
    done = gate.promote(load_project(config), collection, snapshot, options)
    return {**done.to_json(), "exit_code": int(done.exit_code)}


def _list_names(given: Sequence[Any]) -> list[Any]:
    return [given] if isinstance(given, str) else list(given)


def _require_positive(repeat: int | None, concurrency: int) -> None:
    if concurrency < 1 or (repeat is not None and repeat < 1):
        raise InputError("concurrency and repeat must be at least 1")


async def _run_evaluation(
    project: Project, repeat: int, concurrency: int, *, loop: asyncio.AbstractEventLoop | None
) -> dict[str, Any]:
    """Run a project that is in no file. Users' coroutines run on `loop`, or on the lasting one."""
    assert project.supplied is not None
    if not project.source.path.exists():
        make_home(project.home)
        write_atomically(project.home / STORE_ONLY, "")
    functions = Functions(project.root, loop)
    for reference, function in project.supplied.functions.items():
        functions.add(reference, function)
    # No lock can pin what is in no file.
    selection = Selection(repeat=repeat, unlocked=True)
    ran = await arun_batch(project, selection, CallOptions(concurrency=concurrency), functions)
    with Archive(project) as archive:
        body = stored_run_json(archive, ran.runs[0].id)
    stopped = ran.stopped_by.to_json() if ran.stopped_by else {}
    return {**body, "warnings": ran.warnings, **stopped, "exit_code": int(ran.exit_code)}


def _make_project(
    target: Function,
    cases: Iterable[Mapping[str, Any]],
    checks: Checks,
    *,
    suite: str,
    config: ConfigPath,
) -> Project:
    """Make the project that evals.yaml would describe, if these objects were in files."""
    if not callable(target):
        raise InputError(f"the target must be callable, but is a {type(target).__name__}")
    supplied = Supplied(cases=read_supplied_cases(cases), functions={}, hashes={})

    def refer(kind: str, name: str, function: Function) -> str:
        word = re.sub(r"\W", "_", name)
        while (reference := f"<{kind}>.py:{word}") in supplied.functions:
            word += "_"
        supplied.functions[reference], supplied.hashes[reference] = function, fingerprint(function)
        return reference

    check_settings = {}
    for name, check in _name_checks(checks).items():
        settings = {"python": check} if callable(check) else check
        if isinstance(settings, Mapping) and callable(own := settings.get("python")):
            settings = {**settings, "python": refer("check", name, own)}
        check_settings[name] = settings
    name = _name_of(target)
    settings = {
        "targets": {name: {"python": refer("target", name, target)}},
        "checks": check_settings,
        "suites": {suite: {"cases": "cases", "checks": list(check_settings)}},
    }
    return make_supplied_project(settings, supplied, config)


def _name_checks(checks: Checks) -> Mapping[str, Any]:
    if isinstance(checks, Mapping):
        named = dict(checks)
    else:
        listed = [checks] if callable(checks) else list(checks)
        named = {_name_of(check): check for check in listed if callable(check)}
        if len(named) < len(listed):
            raise InputError(
                "checks in a list must be functions with names of their own",
                hint='name them: checks={"polite": is_polite, "json": {"type": "is_json"}}',
            )
    if not named:
        raise InputError(
            "there is no check, so nothing could pass or fail", hint="pass at least one in `checks`"
        )
    return named


def _name_of(function: Function) -> str:
    function = function.func if isinstance(function, partial) else function
    return re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))
