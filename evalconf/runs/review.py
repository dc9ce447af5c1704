"""What a branch does to the tests themselves, which no comparison of their results can show."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalconf.core.case import Case
from evalconf.core.errors import EvalconfError, InputError, collect_notices
from evalconf.core.git import copy_commit, is_changed, is_tracked
from evalconf.core.text import plural, some_of
from evalconf.project.cases import Dataset, has_cases
from evalconf.project.loading import Project, load_project
from evalconf.project.pins import check_pins, definitions_today, find_moves, pin_judge, pin_policy
from evalconf.project.questions import load_eval_set
from evalconf.runs.baseline import read_baseline
from evalconf.runs.history import SuiteHistory
from evalconf.store.database import Store

_NAMED = 8
_HASHED = ("code", "imports", "prompt")


def review_branch(
    project: Project, store: Store, commit: str, suite: str | None = None
) -> list[str]:
    """Say, in a sentence each, how the project asks less than it did at a commit, or may.

    With `suite`, the cases and checks of the other suites are left out.
    """
    suites = [suite] if suite else list(project.config.suites)
    found = [
        sentence
        for name in suites
        for target in project.config.targets
        for sentence in _review_baseline(
            project, SuiteHistory(project, store, name, target), commit
        )
    ]
    with TemporaryDirectory() as folder, collect_notices(lambda _: None):
        root = Path(folder, "base")
        try:
            copy_commit(project.root, commit, root)
            if (config := root / project.source.path.name).exists():
                (root / ".env").unlink(missing_ok=True)  # loading it would set this process's
                found += _review_project(load_project(config), project, suite)
        except EvalconfError as error:
            cause = error.cause.replace(f"{root}/", "")
            found.append(
                f"may remove or loosen cases and checks: they cannot be compared ({cause})"
            )
    return [f"This branch {sentence}." for sentence in dict.fromkeys(found)]


def list_changed_collections(project: Project, commit: str) -> list[str]:
    """The collections whose committed docs, or whose settings, may differ from a commit's."""
    has_new_settings = is_changed(project.root, commit, project.source.path.name)
    return [
        name
        for name, collection in project.config.collections.items()
        if is_changed(project.root, commit, collection.sources)
        or (
            has_new_settings
            and has_gate(project, name)
            and is_tracked(project.root, collection.sources)
        )
    ]


def has_gate(project: Project, collection: str) -> bool:
    """Whether an eval set or a suite is there to test a collection's docs."""
    settings = project.config.collections[collection]
    if settings.eval_set or settings.gate.suites is not None:
        return bool(settings.eval_set or settings.gate.suites)
    try:
        datasets = [Dataset(project, suite) for suite in project.config.suites]
    except InputError:  # the gate says what is wrong
        return True
    return any(one.partition("@")[0] == collection for own in datasets for one in own.fixtures)


def _review_baseline(project: Project, history: SuiteHistory, commit: str) -> Iterator[str]:
    try:
        ours = read_baseline(project, history.suite, history.target)
        theirs = history.read_baseline(commit)
    except EvalconfError as error:
        yield f"may accept new failures: the baselines cannot be compared ({error.cause})"
        return
    if not ours:
        if theirs:
            yield f"deletes the baseline {history.file}"
        return
    accepted = []
    for case_id, case in ours.cases.items():
        known = theirs.cases[case_id].results if theirs and case_id in theirs.cases else {}
        failed = (name for name, outcome in case.results.items() if outcome == "fail")
        if any(known.get(name) != "fail" for name in failed):
            accepted.append(case_id)
    if accepted:
        failures, names = plural(len(accepted), "new failure"), some_of(accepted, _NAMED)
        yield f"accepts {failures} into the baseline of {history.suite}: {names}"


def _review_project(base: Project, branch: Project, only: str | None) -> Iterator[str]:
    for suite in base.config.suites:
        if suite not in branch.config.suites:
            yield f"removes the suite {suite}"
        elif only in (None, suite):
            yield from _review_suite(base, branch, suite)
    for name, tier in base.config.tiers.items():
        if name not in branch.config.tiers:
            yield f"removes the tier {name}"
        elif moves := _describe_moves(tier.model_dump(), branch.config.tiers[name].model_dump()):
            yield f"changes the tier {name}: {moves}"
    for name in base.config.collections:
        if name not in branch.config.collections:
            yield f"removes the collection {name}, and so its gate"
        else:
            yield from _review_gate(base, branch, name)


def _review_suite(base: Project, branch: Project, suite: str) -> Iterator[str]:
    olds, news = _read_cases(base, suite), _read_cases(branch, suite)
    if branch.config.suites[suite].holdout and not base.config.suites[suite].holdout:
        yield f"makes {suite} a holdout, which no tier runs"
    if removed := [case_id for case_id in olds if case_id not in news]:
        yield f"removes {plural(len(removed), 'case')} from {suite}: {some_of(removed, _NAMED)}"
    pairs = [(old, news[case_id]) for case_id, old in olds.items() if case_id in news]
    loosened = [old.id for old, new in pairs if _expects_otherwise(old, new)]
    if loosened:
        cases = f"{plural(len(loosened), 'case')} of {suite}"
        yield f"changes, and may loosen, what is expected in {cases}: {some_of(loosened, _NAMED)}"
    if edited := [old.id for old, new in pairs if old.inputs != new.inputs]:
        cases = f"{plural(len(edited), 'case')} of {suite}"
        yield f"edits the input of {cases}: {some_of(edited, _NAMED)}"
    for name in dict.fromkeys(name for old, _ in pairs for name in old.graders):
        kind = "check" if name in base.config.checks else "judge"
        graded = [new for old, new in pairs if name in old.graders]
        lost = [new.id for new in graded if name not in new.graders]
        if len(lost) == len(graded):
            yield f"removes the {kind} {name} from {suite}"
            continue
        if lost:
            cases = f"{plural(len(lost), 'case')} of {suite}"
            yield f"removes the {kind} {name} from {cases}: {some_of(lost, _NAMED)}"
        if moves := _describe_grader_moves(base, branch, name):
            yield f"changes, and may loosen, the {kind} {name}: {moves}"


def _read_cases(project: Project, suite: str) -> dict[str, Case]:
    return {case.id: case for case in Dataset(project, suite)} if has_cases(project, suite) else {}


def _expects_otherwise(old: Case, new: Case) -> bool:
    """Whether an expectation is gone or has another value. An added one loosens nothing."""
    before, after = old.fields.get("expect"), new.fields.get("expect")
    return any(move.old is not None for move in find_moves(before, after))


def _describe_grader_moves(base: Project, branch: Project, name: str) -> str:
    """How a grader's settings differ. A change to the comments in its code is none."""
    old, new = (definitions_today(one, [name])[name] for one in (base, branch))
    sides: list[dict[str, Any]] = []
    for project in (base, branch):
        judge = project.config.judges.get(name)
        side = {"trust": judge.trust.model_dump()} if judge else {}
        if old.isdisjoint(new):
            side |= (pin_judge if judge else check_pins)(project, name)
        sides.append(side)
    return _describe_moves(*sides)


def _review_gate(base: Project, branch: Project, name: str) -> Iterator[str]:
    if moves := _describe_moves(pin_policy(base, name), pin_policy(branch, name)):
        yield f"changes the gate of {name}: {moves}"
    old, new = (
        set(load_eval_set(one, name).questions) if one.config.collections[name].eval_set else set()
        for one in (base, branch)
    )
    if gone := old - new:
        yield f"removes or edits {plural(len(gone), 'question')} that the gate of {name} asks"


def _describe_moves(old: dict[str, Any], new: dict[str, Any]) -> str:
    words = (
        f"its {move.path[0]}" if move.path[0] in _HASHED else f"{move.pin} {move.change}"
        for move in find_moves(old, new)
    )
    return some_of(dict.fromkeys(words))
