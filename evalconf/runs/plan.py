"""Deciding what a command will run, and refusing before any call what cannot work."""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import orjson
from msgspec.structs import replace

from evalconf.core.case import PLANTED, Case
from evalconf.core.environment import in_ci, now, run_git, user_name
from evalconf.core.errors import InputError, StateError, suggest
from evalconf.core.fields import first_field, has_null, leaves, lookup, matches
from evalconf.core.json_files import read_versioned_lines, write_jsonl
from evalconf.core.result import CAUSES, Scale
from evalconf.core.run import CallOptions, Run, Scope, Selection, Trust, Unmeasured
from evalconf.core.tally import Tally
from evalconf.project.cases import Dataset
from evalconf.project.editing import Overrides, apply_overrides, expand_grid
from evalconf.project.fixtures import Fixture, freeze_docs, load_fixture, retrieval_checks
from evalconf.project.loading import Project
from evalconf.project.lock import describe_move, require_current_for_run
from evalconf.project.pins import default_target, endpoint_of, find_moves, hash_meanings, pin_run
from evalconf.project.settings import Tier
from evalconf.runs.archive import require_usable_name
from evalconf.runs.baseline import Baseline, read_baseline
from evalconf.runs.clusters import start_cluster_tally
from evalconf.runs.project_files import collect_project_files, edited_between
from evalconf.runs.verdict import baseline_id
from evalconf.store.database import Store
from evalconf.store.runs import list_runs, read_project_files

_ADDED_TO_CASES = ("retrieved", "tool_calls", PLANTED)  # by a target, or by `inject`

VERSION = 1


class Plan(NamedTuple):
    """One suite, one target and one tier."""

    run: Run
    dataset: Dataset
    fixtures: dict[str, Fixture]
    baseline: Baseline | None
    other_docs: Sequence[Fixture] = ()  # in the gate, the snapshot on the other side

    def cases(self) -> Iterator[Case]:
        return _select_cases(self.dataset, self.run.scope)


def new_id() -> str:
    return os.urandom(5).hex()


def plan_runs(project: Project, selection: Selection) -> list[Plan]:
    """A plan for each suite, target and variant of the selection."""
    tier = project.config.tiers[project.pick("tiers", selection.tier)]
    targets = [project.pick("targets", name) for name in dict.fromkeys(selection.targets)]
    variants = expand_grid(selection.sets)
    if selection.name is not None:
        require_usable_name(selection.name)
    datasets = [Dataset(project, suite) for suite in _choose_suites(project, selection, tier)]
    frozen = freeze_docs(project, {c for d in datasets for c in d.collections}, is_trial=True)
    if not selection.unlocked:
        require_current_for_run(project, datasets, frozen)
    _require_effect(project, variants[0], datasets, targets)
    _require_known_cases(selection.cases, datasets)
    batch, (commit, dirty) = new_id(), _read_git_state(project.root)
    plans = []
    for written in datasets:
        for target, overrides in product(
            targets or [_own_target(project, written.suite)], variants
        ):
            own, docs = apply_overrides(project, target, overrides), frozen
            if _sets("chunking", overrides):
                docs = freeze_docs(own, written.collections, is_trial=True)
            dataset = written.with_fixtures(docs)
            scope = Scope(
                judges=tier.judges,
                repeat=selection.repeat or tier.repeat,
                cases=list(selection.cases),
                where=selection.where,
                tier_where=tier.where,
                shard=list(selection.shard) if selection.shard else None,
                unlocked=selection.unlocked,
                name=selection.name,
                overrides=overrides,
                suites=max(1, len(_suites_of_tier(project, tier))),
                oracle=selection.oracle,
                in_memory=project.supplied is not None,
            )
            if run := make_run(own, dataset, target, selection.tier, scope):
                run.batch, run.git_commit, run.git_dirty = batch, commit, dirty
                plans.append(plan := _make_plan(project, run, dataset))
                run.endpoint, run.baseline_id = endpoint_of(own, target), baseline_id(plan.baseline)
                run.scope = replace(scope, confirm=_confirms(selection, tier, plan.baseline))
    if not plans:
        filters = {**tier.where, **selection.where}
        wanted = " and ".join(f"{path}={' or '.join(values)}" for path, values in filters.items())
        raise InputError(f"no case has {wanted}", code="NOTHING_SELECTED")
    if tier.judges == "blocking":
        _require_trusted_judges(plans, selection)
    return plans


def _sets(section: str, overrides: Overrides) -> bool:
    return any(path.startswith(f"{section}.") for path in overrides)


def _require_effect(
    project: Project, overrides: Overrides, datasets: list[Dataset], targets: list[str]
) -> None:
    """Refuse a sweep of a collection's settings whose variants would all be the same run."""
    if _sets("chunking", overrides) and not any(dataset.collections for dataset in datasets):
        raise InputError(
            "--set chunking cannot change a fixture with a hash, whose chunks are frozen",
            hint="give the suite a `fixture:` with no hash, such as `fixture: docs`",
        )
    if _sets("retrieval", overrides):
        names = targets or [_own_target(project, dataset.suite) for dataset in datasets]
        searches = [project.config.targets[name].retrieve for name in names]
        if not any(one and not one.python and one.search == "collection" for one in searches):
            raise InputError(
                f"--set retrieval changes the collection's search, which '{names[0]}' does not use",
                hint="give the target `retrieve:`, with neither `python` nor `search: keywords`",
            )


def _confirms(selection: Selection, tier: Tier, baseline: Baseline | None) -> bool:
    chosen = tier.confirm if selection.confirm is None else selection.confirm
    return bool(baseline and baseline.has_repeats) if chosen is None else chosen


def _require_trusted_judges(plans: list[Plan], selection: Selection) -> None:
    """A tier that lets judges block would be green for lack of one that can."""
    lets = f"the tier '{selection.tier}' lets judges block"
    is_whole = not (selection.suites or selection.cases or selection.where)
    if is_whole and not any(plan.run.trust for plan in plans):
        raise StateError(
            f"{lets}, but none of its suites has a judge",
            hint="name one under a suite's `judges:`, or set the tier's judges to off",
            code="JUDGE_UNTRUSTED",
        )
    for plan in plans:
        trusts = plan.run.trust
        if trusts and not any(t.covers(c.fields) for c in plan.dataset for t in trusts.values()):
            raise StateError(
                f"{lets}, but no judge is trusted on the cases of {plan.run.suite}",
                details=[f"{name} is {t.word}: {t.reason or ''}" for name, t in trusts.items()],
                hint=f"`evalconf judge measure {next(iter(trusts))}` says what is missing; "
                "until then, make the tier's judges advisory",
                code="JUDGE_UNTRUSTED",
            )


def plan_resumption(
    project: Project, store: Store, selection: Selection, options: CallOptions
) -> list[Plan]:
    """The unfinished runs of the last command that left any, or the last command's errors.

    Flags that are given pick the command. One that began with others is never resumed.
    """
    runs = [
        run
        for run in list_runs(store)
        if run.suite in (selection.suites or [run.suite])
        and run.target in (selection.targets or [run.target])
        and not run.scope.in_memory
    ]
    last = _last_unfinished([run for run in runs if not _find_other_flags(run, selection, options)])
    if other := last or _last_unfinished(runs):
        batch = [run for run in runs if run.batch == other.batch]
        flags = _find_other_flags(other, selection, options)
        flags += [f"--suite {s}" for s in selection.suites if all(r.suite != s for r in batch)]
        flags += [f"--target {t}" for t in selection.targets if all(r.target != t for r in batch)]
        if flags:
            raise InputError(
                f"the unfinished run {other.id} did not begin with the same {', '.join(flags)}",
                hint="`evalconf run --resume` alone finishes it as it began; "
                "without --resume a new run begins, and the cache keeps what was answered",
                code="RESUME_DIFFERS",
            )
    if last is None:
        raise InputError(
            "there is no unfinished run to resume",
            hint="leave out --resume to start a new run",
            code="NOTHING_SELECTED",
        )
    plans = []
    for run in reversed([run for run in runs if run.batch == last.batch and not run.complete]):
        dataset = Dataset(project, project.pick("suites", run.suite))
        target = project.pick("targets", run.target)
        own = apply_overrides(project, target, run.scope.overrides)
        dataset = dataset.with_fixtures(freeze_docs(own, dataset.collections, is_trial=True))
        pins = pin_run(own, dataset, target, with_judges=run.scope.judges != "off")
        changes = list(map(describe_move, find_moves(run.pins, pins)))
        if changes := changes or edited_between(
            read_project_files(store, run), collect_project_files(project, run)
        ):
            raise StateError(
                f"run {run.id} cannot be resumed, because its inputs have changed",
                details=changes,
                hint=f"start anew with `evalconf run --tier {run.tier} --suite {run.suite} "
                f"--target {run.target}`: the cache keeps what was answered",
                code="RUN_STALE",
            )
        plans.append(_make_plan(project, run, dataset))
    return plans


def _last_unfinished(runs: list[Run]) -> Run | None:
    newest = [run for run in runs if run.batch == runs[0].batch and not run.complete]
    return next(iter(newest or (run for run in runs if run.status != "finished")), None)


def _find_other_flags(run: Run, selection: Selection, options: CallOptions) -> list[str]:
    """The flags by which a command asks for something else than this run is."""
    scope = run.scope
    # Who names a tier or some cases means all of those, and not the part that this run took.
    chooses = bool(selection.tier or selection.cases or selection.where or selection.shard)
    differs = {
        "--tier": selection.tier not in ("", run.tier),
        "--case": chooses and set(selection.cases) != set(scope.cases),
        "--where": chooses and selection.where != scope.where,
        "--shard": chooses and list(selection.shard or ()) != (scope.shard or []),
        "--repeat": selection.repeat not in (None, scope.repeat),
        "--confirm": selection.confirm is True and not scope.confirm,
        "--no-confirm": selection.confirm is False and scope.confirm,
        "--oracle": selection.oracle and not scope.oracle,
        "--record": options.record and not scope.record,
        "--no-cache": options.no_cache and not scope.no_cache,
    }
    return [flag for flag, is_other in differs.items() if is_other]


def _suites_of_tier(project: Project, tier: Tier) -> list[str]:
    suites = project.config.suites
    return [n for n in suites if not suites[n].holdout] if tier.suites is None else tier.suites


def _choose_suites(project: Project, selection: Selection, tier: Tier) -> list[str]:
    suites = project.config.suites
    names = [project.pick("suites", name) for name in dict.fromkeys(selection.suites)]
    for name in names:
        if suites[name].holdout and not selection.allow_holdout:
            refuse_in_ci(name)
    in_tier = _suites_of_tier(project, tier)
    if not (names or in_tier):
        raise InputError(
            f"the tier '{selection.tier}' has no suite to run",
            hint="draft one from your docs with `evalconf cases draft faq`, add one under "
            "`suites:` in evals.yaml, or name one with --suite",
            code="NOTHING_SELECTED",
        )
    return names or in_tier


def _own_target(project: Project, suite: str) -> str:
    if target := default_target(project, suite):
        return target
    raise InputError(
        f"{project.place('suites', suite)}: the suite names no target",
        hint="add `target:` to it, or pass --target",
    )


def _require_known_cases(wanted: Sequence[str], datasets: list[Dataset]) -> None:
    ids = {case_id for dataset in datasets for case_id in dataset.ids} if wanted else set()
    for case_id in wanted:
        if case_id not in ids:
            cause = f"there is no case '{case_id}'{suggest(case_id, ids)}"
            raise InputError(cause, code="NOTHING_SELECTED")


def _select_cases(dataset: Dataset, scope: Scope) -> Iterator[Case]:
    cases = iter(dataset)
    if ids := set(scope.cases):
        cases = (case for case in cases if case.id in ids)
    if scope.where or scope.tier_where:
        cases = (
            c
            for c in cases
            if matches(c.fields, scope.where) and matches(c.fields, scope.tier_where)
        )
    if scope.shard:
        # By rank of id, so that every machine agrees whatever order its files are in.
        own = set(sorted(dataset.ids)[scope.shard[0] - 1 :: scope.shard[1]])
        cases = (case for case in cases if case.id in own)
    return cases


def make_run(
    project: Project, dataset: Dataset, target: str, tier: str, scope: Scope
) -> Run | None:
    """A run with its pins, not yet stored. None where the scope selects no case."""
    everything = not (scope.filtered or scope.tier_where)
    total = len(dataset) if everything else sum(1 for _ in _select_cases(dataset, scope))
    if not total and not scope.shard:  # an empty shard is still needed for the merge
        return None
    if project.config.targets[target].retrieve and not dataset.fixtures:
        raise InputError(
            f"{project.place('suites', dataset.suite)}: the target '{target}' retrieves, "
            "but the suite names no fixture",
            hint="set its `fixture:` to the name of a collection",
        )
    _require_expected_fields(project, dataset)
    pins = pin_run(project, dataset, target, with_judges=scope.judges != "off")
    trust = {name: _read_trust(project, name) for name in pins.judges}
    for name in trust:
        if scope.judges == "blocking" and isinstance(trust[name], Unmeasured):
            raise StateError(
                f"the tier '{tier}' lets judges block, but '{name}' is unmeasured",
                hint=f"run `evalconf judge measure {name}`, or make the tier's judges advisory",
                code="JUDGE_UNMEASURED",
            )
    judges = project.config.judges
    slice_by = {name: by for name in trust if (by := judges[name].trust.by)}
    scales = {n: scale for n in pins.checks if (scale := project.config.checks[n].scale) != Scale()}
    tally = Tally.of(pins.checks, trust, slice_by, scales)
    if retrieval_checks(project, pins.checks):
        tally.causes = dict.fromkeys(CAUSES, 0)
    tally.clusters = start_cluster_tally(project, dataset)
    return Run(
        id=new_id(),
        batch="",
        suite=dataset.suite,
        target=target,
        tier=tier,
        started=now(),
        total=total,
        pins=pins,
        scope=scope,
        tally=tally,
        trust=trust,
        meanings=hash_meanings(project, pins.graders),
    )


def _require_expected_fields(project: Project, dataset: Dataset) -> None:
    """A check whose `from` no case has would check nothing, and so block nothing."""
    for name in sorted(dataset.checks):
        path = project.config.checks[name].from_
        if not path or first_field(path) in _ADDED_TO_CASES or any(_has(c, path) for c in dataset):
            continue
        fields = {field for case in dataset for field, _ in leaves(case.fields)}
        raise InputError(
            f"{project.place('checks', name, 'from')}: no case of {dataset.suite} has "
            f"'{path}'{suggest(path, fields)}",
            hint=f"correct `from`, give a case that field, or take '{name}' out of the suite",
        )


def _has(case: Case, path: str) -> bool:
    """As it was written, where a null or an empty text counts too."""
    fields = orjson.loads(case.json) if case.json else case.fields
    return lookup(fields, path) is not None or has_null(fields, path)


def _make_plan(project: Project, run: Run, dataset: Dataset) -> Plan:
    fixtures = {name: load_fixture(project, name) for name in dataset.fixtures}
    baseline = read_baseline(project, run.suite, run.target)
    run.has_baseline = baseline is not None
    return Plan(run, dataset, fixtures, baseline and baseline.for_run(run))


def _read_git_state(root: Path) -> tuple[str | None, bool]:
    """The commit, and whether tracked files differ from it."""
    lines = run_git(
        root, "status", "--porcelain=v2", "--branch", "--untracked-files=no"
    ).splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), None)
    return None if commit == "(initial)" else commit, any(line[0] != "#" for line in lines)


def _read_trust(project: Project, judge: str) -> Trust:
    from evalconf.project.calibration import read_trust

    return read_trust(project, judge)


def uses_path(project: Project, suite: str) -> Path:
    """The file that lists each use of a holdout."""
    return project.root / "suites" / suite / "holdout-uses.jsonl"


def refuse_in_ci(suite: str) -> None:
    """Raise InputError for a holdout that a CI job asks for."""
    if in_ci():
        raise InputError(
            f"'{suite}' is a holdout, and a job that runs it on every change wears it out",
            hint="for a deliberate use, such as before a release, pass --allow-holdout",
            code="HOLDOUT_IN_CI",
        )


def read_holdout_uses(project: Project, suite: str) -> list[dict[str, object]]:
    """Read the committed lines that say when a holdout suite was run."""
    return read_versioned_lines(uses_path(project, suite), VERSION)


def count_use(project: Project, run: Run) -> int:
    """Note this run, and give the number of uses so far."""
    use = {"version": VERSION, "when": run.started, "who": user_name(project.root), "run": run.id}
    uses = read_holdout_uses(project, run.suite)
    uses.append({**use, "dataset": run.pins.dataset, "target": run.target})
    write_jsonl(uses_path(project, run.suite), uses)
    return len(uses)
