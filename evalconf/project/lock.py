"""evals.lock: reading it, writing it, and holding the project against it.

A pin that moved is explained in words, as in "3 cases were added" or "the prompt changed".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from evalconf.core.environment import run_git
from evalconf.core.errors import EvalconfError, InputError, StateError, notify
from evalconf.core.fields import lookup
from evalconf.core.files import (
    ConflictError,
    check_version,
    read_text,
    rewrite_text,
    write_atomically,
)
from evalconf.core.hashing import canonical_json, digest
from evalconf.core.json_files import parse_json, read_json, write_json
from evalconf.core.run import PinTree
from evalconf.core.templates import Template
from evalconf.core.text import plural, some_of
from evalconf.core.values import split_reference
from evalconf.core.yaml_files import read_yaml
from evalconf.project.cases import Dataset
from evalconf.project.fixtures import committed_fixtures, freeze_docs, load_fixture, pages_between
from evalconf.project.loading import Project, load_project
from evalconf.project.pins import (
    Move,
    check_pins,
    find_moves,
    pin_collection,
    pin_judge,
    pin_suite,
    pin_target,
)
from evalconf.project.prompts import read_prompt
from evalconf.store.database import FILE_NAME, open_store
from evalconf.store.results import Results
from evalconf.store.runs import list_runs

VERSION = 1
_PINS_OF = {
    "targets": pin_target,
    "judges": pin_judge,
    "checks": check_pins,
    "collections": pin_collection,
}
SECTIONS = ("suites", *_PINS_OF)
FIXTURES = "fixtures"  # the section that says what each fixture without a hash stands for

# What the pins that are hashes stand for, by the last part of their path.
_HASHED = {"cases": "the cases", "eval_set": "the questions of the eval_set"}
_NAME_FIXTURES = ("*.lock", "*.yaml", "*.yml", "suites/*/baseline.*.json")
_PAGES_NAMED = 10
_OWNERS = {"checks": "check", "judges": "judge", "judge": "judge"}


def lock_path(project: Project) -> Path:
    return project.source.path.with_suffix(".lock")


def read_lock(project: Project) -> PinTree | None:
    path = lock_path(project)
    return parse_lock(read_text(path), path) if path.exists() else None


def parse_lock(text: str, path: Path) -> PinTree:
    try:
        lock: PinTree = parse_json(text, path)
        check_version(path, lock.get("version") if isinstance(lock, dict) else None, VERSION)
        parts = [lock.setdefault(section, {}) for section in (*SECTIONS, "tags")]
        parts.append(lock.setdefault(FIXTURES, {}))
        if not all(isinstance(pins, dict) for part in parts for pins in part.values()):
            raise InputError(
                f"{path.name}: a section holds something other than pins",
                hint="restore it from git, then run `evalconf lock`",
            )
    except ConflictError as error:
        raise StateError(error.cause, hint=error.hint, code="LOCK_DAMAGED") from None
    except (InputError, AttributeError) as error:
        raise StateError(
            f"{path.name} is damaged: {error}",
            hint="restore it from git, then run `evalconf lock`",
            code="LOCK_DAMAGED",
        ) from None
    return lock


def pin_project(project: Project, datasets: Iterable[Dataset], sections: Iterable[str]) -> PinTree:
    """Make the lock's pins of these suites, and of all entries in these sections."""
    pins = {"suites": {dataset.suite: pin_suite(project, dataset) for dataset in datasets}}
    for section in sections:
        names = getattr(project.config, section)
        pins[section] = {name: _PINS_OF[section](project, name) for name in names}
    return pins


def _fixture_pins(frozen: Mapping[str, str]) -> PinTree:
    return {collection: {"fixture": name} for collection, name in frozen.items()}


def require_current_for_run(
    project: Project, datasets: Sequence[Dataset], frozen: Mapping[str, str] | None = None
) -> None:
    """Exit 3 unless the lock has today's pins of all that these runs depend on.

    Other suites and the collections cannot change them, so they are not read. `frozen` has
    today's docs by collection. The gate gives none, as the docs are what it tests.
    """
    lock = _existing_lock(project)
    current = pin_project(project, datasets, ("targets", "judges", "checks"))
    locked = {section: lock[section] for section in current}
    locked["suites"] = {d.suite: lock["suites"].get(d.suite) for d in datasets}
    current[FIXTURES] = _fixture_pins(frozen or {})
    locked[FIXTURES] = {name: lock[FIXTURES].get(name) for name in current[FIXTURES]}
    if moves := list(find_moves(locked, current)):
        raise stale_lock_error(project, moves)


def require_current(project: Project, section: str, name: str) -> None:
    """Exit 3 unless the lock has today's pins of one target, judge, check or collection."""
    locked = _existing_lock(project)[section].get(name)
    if moves := list(find_moves(locked, _PINS_OF[section](project, name), (section, name))):
        raise stale_lock_error(project, moves)


def _existing_lock(project: Project) -> PinTree:
    lock = read_lock(project)
    if lock is None:
        raise missing_lock_error(project)
    return lock


def missing_lock_error(project: Project) -> StateError:
    return StateError(
        f"there is no {lock_path(project).name}",
        hint="run `evalconf lock` to write it",
        code="LOCK_MISSING",
    )


def stale_lock_error(project: Project, moves: list[Move]) -> StateError:
    """The error that says what changed, with the one command that accepts it."""
    command = "evalconf lock"
    # That command locks every suite, also those that the failed one did not read.
    with suppress(InputError, StateError):
        if _need_new_tags(_datasets(project), _existing_lock(project)):
            command += " --bump"
    return StateError(
        f"{lock_path(project).name} is out of date",
        details=describe_moves(project, moves),
        hint=f"run `{command}` to accept the change",
        code="LOCK_STALE",
    )


class LockChanges(NamedTuple):
    """What writing the lock changed."""

    moves: list[Move]
    created: bool
    bumped: dict[str, str]  # each suite's new tag


def check_lock(project: Project) -> None:
    """Exit 3 unless the lock has today's pins of the whole project."""
    lock = read_lock(project)
    current = _pin_whole_project(project, _datasets(project), is_trial=True)
    if lock is None:
        raise missing_lock_error(project)
    if moves := _moves(lock, current):
        raise stale_lock_error(project, moves)


def write_lock(
    project: Project, *, bump: bool = False, merged: PinTree | None = None
) -> LockChanges:
    """Pin the project as it is. `merged` stands in for a lock that has conflict markers."""
    earlier = merged or read_lock(project)
    lock = earlier or {section: {} for section in (*SECTIONS, FIXTURES, "tags")}
    datasets = _datasets(project)
    current = _pin_whole_project(project, datasets, is_trial=False)
    # Every tag that was ever locked is remembered, so that none comes back with other cases.
    tags = {suite: dict(hashes) for suite, hashes in lock["tags"].items()}
    changed = _need_new_tags(datasets, lock)
    if changed and not bump:
        raise StateError(
            "cases changed under a tag that is already locked",
            details=[
                f"{d.name}: {describe_dataset_change(project, d, tags[d.suite][d.settings.tag])}"
                for d in changed
            ],
            hint="run `evalconf lock --bump` to raise the tag, or undo the change",
            code="TAG_UNCHANGED",
        )
    bumped = {d.suite: _choose_next_tag(d.settings.tag, tags[d.suite]) for d in changed}
    if bumped:
        _write_tags(project, bumped)
    for dataset in datasets:
        tag = bumped.get(dataset.suite, dataset.settings.tag)
        current["suites"][dataset.suite]["dataset"] = f"{dataset.suite}@{tag}"
        tags.setdefault(dataset.suite, {})[tag] = dataset.hash
    moves = _moves(lock, current)
    if moves or merged or earlier is None or tags != lock["tags"]:
        if not current[FIXTURES]:
            del current[FIXTURES]
        ordered = orjson.loads(canonical_json({**current, "tags": tags}))
        write_json(lock_path(project), {"version": VERSION, **ordered})
    for dataset in datasets:
        if dataset.unnamed:
            notify(
                f"{plural(len(dataset.unnamed), 'case')} of {dataset.suite} without an id: an edit "
                "makes such a case a new one, with no history; `evalconf lock --write-ids` writes "
                "into the files the ids that they have now"
            )
    return LockChanges(moves, earlier is None, bumped)


def list_old_fixtures(project: Project) -> list[str]:
    """The fixtures of the docs that the lock follows, which nothing in the project names any more.

    A case may be newer than the lock, and another configuration may share the collection.
    """
    try:
        followed = (read_lock(project) or {}).get(FIXTURES, {})
        old = [name for name in committed_fixtures(project) if name.partition("@")[0] in followed]
        named = {name for dataset in _datasets(project) for name in dataset.fixtures} if old else ()
        files = (path for pattern in _NAME_FIXTURES for path in project.root.glob(pattern))
        texts = [read_text(path) for path in files if old and path.is_file()]
    except EvalconfError:  # what cannot be read may name any of them
        return []
    return [
        name
        for name in old
        if name not in named and not any(name in text for text in texts)
        if not run_git(project.root, "grep", "--untracked", "-lFI", "-e", name)
    ]


def _need_new_tags(datasets: list[Dataset], lock: PinTree) -> list[Dataset]:
    """The datasets whose tag is locked with other cases."""
    tags = lock["tags"]
    return [d for d in datasets if tags.get(d.suite, {}).get(d.settings.tag, d.hash) != d.hash]


def _datasets(project: Project) -> list[Dataset]:
    return [Dataset(project, suite) for suite in project.config.suites]


def _moves(lock: PinTree, current: PinTree) -> list[Move]:
    return list(find_moves({section: lock[section] for section in current}, current))


def _pin_whole_project(project: Project, datasets: list[Dataset], *, is_trial: bool) -> PinTree:
    """Today's pins, once it is clear that what they pin can be used."""
    fixtures = {fixture for dataset in datasets for fixture in dataset.fixtures}
    collections = {name for dataset in datasets for name in dataset.collections}
    for fixture in sorted(fixtures - collections):
        load_fixture(project, fixture, or_trial=False)
    for target in project.config.targets:
        for message in read_prompt(project, target):
            Template(message.source, message.place, is_file=message.is_file)
    _refuse_leaked_holdouts(datasets)
    frozen = freeze_docs(project, collections, is_trial=is_trial)
    return pin_project(project, datasets, SECTIONS[1:]) | {FIXTURES: _fixture_pins(frozen)}


def _refuse_leaked_holdouts(datasets: list[Dataset]) -> None:
    leaks = []
    for holdout in (dataset for dataset in datasets if dataset.settings.holdout):
        # By inputs, since a copied case usually gets another id.
        held = {digest(case.inputs): case for case in holdout}
        for other in datasets:
            if other is holdout or (other.settings.holdout and other.suite < holdout.suite):
                continue
            for case in other:
                if twin := held.get(digest(case.inputs)):
                    leaks.append(
                        f"{twin.origin}: {twin.id} of the holdout '{holdout.suite}' "
                        f"is also {case.id} of '{other.suite}' ({case.origin})"
                    )
    if leaks:
        raise InputError(
            "a holdout shares cases with another suite",
            details=leaks[:20],
            hint="remove them from one of the two: a holdout that was tuned on proves nothing",
            code="HOLDOUT_SHARED",
        )


def _choose_next_tag(tag: str, taken: dict[str, str]) -> str:
    while tag in taken:
        # The last number counts up, unless the tag is a date, which would then be a false one.
        number = None if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", tag) else re.search(r"\d+$", tag)
        if number:
            tag = tag[: number.start()] + str(int(number[0]) + 1).zfill(len(number[0]))
        else:
            tag += ".2"
    return tag


def _write_tags(project: Project, tags: dict[str, str]) -> None:
    """Change the tags in the file's own text, so that comments and layout stay as they are."""
    path = project.source.path
    original = path.read_bytes().decode("utf-8")
    source = read_yaml(path)
    text, edits = source.text, []
    for suite, tag in tags.items():
        if span := source.spans.get(("suites", suite, "tag")):
            written = text[slice(*span)]
            edits.append((*span, written.replace(project.config.suites[suite].tag, tag)))
        else:
            start = source.starts[("suites", suite)]
            indent = text[text.rfind("\n", 0, start) + 1 : start]
            if text[start] == "{":
                edits.append((start + 1, start + 1, f"tag: {tag}, "))
            else:
                edits.append((start, start, f"tag: {tag}\n{indent}"))
    for start, end, replacement in sorted(set(edits), reverse=True):
        text = text[:start] + replacement + text[end:]
    rewrite_text(path, text)
    wanted = {name: tags.get(name, suite.tag) for name, suite in project.config.suites.items()}
    try:
        done = {name: s.tag for name, s in load_project(path).config.suites.items()} == wanted
    except InputError:
        done = False
    if not done:
        write_atomically(path, original)
        raise InputError(
            f"{path.name} shares tags or suites through anchors, so they cannot be raised safely",
            hint=f"set them by hand: {', '.join(f'{s}: {t}' for s, t in tags.items())}",
        )


def describe_move(move: Move) -> str:
    """One move of a run's or a suite's pins. A setting shows its values, and a hash does not."""
    path = move.path
    if path == ("fixture",):
        return f"the docs changed ({move.change})"
    if not any(str(value).startswith("sha256:") for value in (move.old, move.new)):
        return f"{'tag' if path == ('dataset',) else move.pin} {move.change}".strip()
    verb = "was added" if move.old is None else "was removed" if move.new is None else "changed"
    if path[0] in _OWNERS and path[1:]:
        owner = f"the {_OWNERS[path[0]]} {path[1]}"
        return f"{_name_pin(path[2:])} of {owner} {verb}" if path[2:] else f"{owner} {verb}"
    return f"{_name_pin(path)} {verb}"


def _name_pin(path: tuple[str, ...]) -> str:
    if "imports" in path[:-1]:
        return f"the imported file {path[-1]}"
    return _HASHED.get(path[-1], f"the {'.'.join(path)}")


def describe_case_changes(added: int, edited: int, removed: int) -> str:
    """Such as "3 cases were added and 1 was edited"."""
    parts: list[str] = []
    for verb, count in {"added": added, "edited": edited, "removed": removed}.items():
        if count:
            subject = f"{count:,}" if parts else plural(count, "case")
            parts.append(f"{subject} {'was' if count == 1 else 'were'} {verb}")
    return " and ".join(parts) or "the cases changed"


def describe_dataset_change(project: Project, dataset: Dataset, earlier_hash: str) -> str:
    """How a suite's cases differ from those with this hash. A baseline or a run tells which."""
    counts = 0, 0, 0
    if earlier := _find_cases(project, dataset.suite, earlier_hash):
        now = {case.id: case.hash for case in dataset}
        edited = sum(now[case_id] != earlier[case_id] for case_id in now.keys() & earlier.keys())
        counts = len(now.keys() - earlier.keys()), edited, len(earlier.keys() - now.keys())
    return f"{describe_case_changes(*counts)} ({', '.join(dataset.settings.cases)})"


def _find_cases(project: Project, suite: str, dataset_hash: str) -> dict[str, str]:
    """Each case's hash by its id, from a run or a baseline that has the whole of this dataset."""
    with suppress(EvalconfError):  # these only improve a message, so their damage stops nothing
        if (project.home / FILE_NAME).exists():
            with open_store(project.home) as store:
                for run in list_runs(store, suite=suite):
                    is_whole = not (run.cut_short or run.scope.filtered or run.scope.tier_where)
                    if is_whole and run.pins.cases == dataset_hash:
                        return {one.case_id: one.case_hash for one in Results(store, run).briefs()}
    for path in sorted((project.root / "suites" / suite).glob("baseline.*.json")):
        with suppress(EvalconfError, KeyError, TypeError, AttributeError):
            file = read_json(path)
            if file["pins"]["cases"] == dataset_hash and not file["where"]:
                return {case_id: case["hash"] for case_id, case in file["cases"].items()}
    return {}


def describe_moves(project: Project, moves: list[Move]) -> list[str]:
    """A line for each move of the lock. What a suite shows is not repeated for its target."""
    of_suites = [move for move in moves if move.path[0] == "suites"]
    shown = [(move.path[-1], move.old, move.new) for move in of_suites]
    others = [m for m in moves if m.path[0] != "suites" and (m.path[-1], m.old, m.new) not in shown]
    lines = []
    for move in of_suites + others:
        section, name, *pin = move.path
        owner = name if section == "suites" else f"{section.removesuffix('s')} {name}"
        if section == "suites" and pin == ["cases"]:
            words = describe_dataset_change(project, Dataset(project, name), move.old)
        elif section == "fixtures" and not pin:
            words = move.change
        elif section == "fixtures":
            pages = pages_between(project, move.old, move.new)
            words = f"{some_of(pages, _PAGES_NAMED) or 'the docs'} changed ({move.change})"
        else:
            words = describe_move(Move(tuple(pin), move.old, move.new)) if pin else move.change
            if source := _find_source(project, move.path):
                words += f" ({source})"
        lines.append(f"{owner}: {words}")
    return lines


def _find_source(project: Project, path: tuple[str, ...]) -> str:
    """The file behind a pin that is a hash."""
    config = project.config.model_dump(
        include={"suites", "targets", "judges", "checks", "collections"}
    )
    section, name, *pin = path
    if section == "suites" and pin[:1] == ["judge"] and len(pin) > 2:
        section, name, pin = "judges", pin[1], pin[2:]
    elif section == "suites" and pin == ["prompt"]:
        section, name = "targets", config["suites"].get(name, {}).get("target")
    entry = config[section].get(name)
    if pin == ["code"]:
        return split_reference(lookup(entry, "python") or "")[0]
    source = lookup(entry, pin[0]) if pin in (["prompt"], ["eval_set"]) else None
    return source if isinstance(source, str) else ""
