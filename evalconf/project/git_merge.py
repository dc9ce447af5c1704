"""Locking a project, after putting right the files that git could not merge."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from evalconf.core import files
from evalconf.core.environment import run_git
from evalconf.core.errors import InputError, notify
from evalconf.core.files import (
    BY_HAND,
    MERGE,
    ConflictError,
    check_version,
    conflict_line,
    read_lines,
    rewrite_text,
    shown_path,
)
from evalconf.core.hashing import digest
from evalconf.core.json_files import parse_json
from evalconf.core.records import read_records
from evalconf.core.run import PinTree
from evalconf.project import failure_modes
from evalconf.project.baseline import BASELINE_VERSION, Json, merge_baseline, write_baseline
from evalconf.project.case_ids import write_ids
from evalconf.project.cases import Dataset, find_case_files
from evalconf.project.labels import writable_path
from evalconf.project.loading import Project, load_project
from evalconf.project.lock import (
    LockChanges,
    check_lock,
    describe_moves,
    lock_path,
    parse_lock,
    read_lock,
    write_lock,
)

# Each line of these stands alone, so both sides' lines are kept. .gitattributes tells git so.
LOGS = (
    "suites/*/recording.*.jsonl",
    "suites/*/holdout-uses.jsonl",
    "suites/*/preferences.jsonl",
    "judges/*/*.jsonl",
    "collections/*/decisions.jsonl",
)

_TAG = re.compile(r"""(?<![\w-])(["']?tag["']?\s*:\s*["']?)([\w.+-]+)""")

_CONFLICT = re.compile(
    r"^<{7} [^\n]*\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n(?P<base>.*?))?"
    r"^={7}\r?\n(?P<theirs>.*?)^>{7} [^\n]*(?:\n|\Z)",
    re.MULTILINE | re.DOTALL,
)


class LockReport(NamedTuple):
    """What `evalconf lock` did."""

    project: Project
    locked: LockChanges
    merged: list[Path]  # the files that had conflict markers
    ids: dict[str, int]  # how many were written, by suite

    @property
    def path(self) -> Path:
        return lock_path(self.project)

    @property
    def moves_in_words(self) -> list[str]:
        return describe_moves(self.project, self.locked.moves)


def lock_project(config: Path | None, *, check: bool, bump: bool, ids: bool) -> LockReport:
    """Check or write the lock. With `bump`, first settle the conflicts of a git merge.

    Each step can be repeated, so after an error the same command goes on.
    """
    try:
        return _lock_project(config, check=check, bump=bump, ids=ids)
    except ConflictError as conflict:
        if bump and conflict.hint == MERGE:  # this is that command, and it left the file as it was
            conflict.hint = BY_HAND
        raise


def _lock_project(config: Path | None, *, check: bool, bump: bool, ids: bool) -> LockReport:
    try:
        project, merged = load_project(config, check_files=True), []
    except ConflictError as conflict:
        if not bump:
            raise
        _merge_tags(conflict.path)
        project, merged = load_project(config, check_files=True), [conflict.path]
    if bump:
        merged += _merge_inputs(project)
    else:
        read_lock(project)
        _refuse_conflicted_baselines(project)
    if check:
        check_lock(project)
        return LockReport(project, LockChanges([], False, {}), [], {})
    suites = project.config.suites if ids else ()
    written = {suite: count for suite in suites if (count := write_ids(project, suite))}
    both = _read_conflicted_lock(project) if bump else None
    locked = write_lock(project, bump=bump, merged=both)
    if bump:
        if both:
            merged.append(lock_path(project))
        merged += _merge_baselines(project)
        _warn_of_remaining_conflicts(project)
    return LockReport(project, locked, merged, written)


def _merge_inputs(project: Project) -> list[Path]:
    return [*_merge_case_files(project), *_merge_logs(project), *_merge_modes(project)]


def _read_conflicted_lock(project: Project) -> PinTree | None:
    """Merge the two sides of a lock that has conflict markers. None if it has none."""
    if text := _read_if_conflicted(path := lock_path(project)):
        return _merge_locks(*(parse_lock(side, path) for side in _sides(text, path)))
    return None


def _merge_baselines(project: Project) -> Iterator[Path]:
    for path in _baselines(project):
        if text := _read_if_conflicted(path):
            # Loaded again, since the baseline is to name the tag that was just raised.
            _merge_baseline(load_project(project.source.path), path, text)
            yield path


def _warn_of_remaining_conflicts(project: Project) -> None:
    unmerged = run_git(project.root, "diff", "--name-only", "--relative", "--diff-filter=U", "-z")
    for name in filter(None, unmerged.split("\0")):
        with suppress(InputError):
            if _read_if_conflicted(project.root / name):
                notify(f"{shown_path(project.root / name)} still has conflict markers: {BY_HAND}")


def _refuse_conflicted_baselines(project: Project) -> None:
    for path in _baselines(project):
        files.refuse_conflicts(_read_if_conflicted(path), path)


def _baselines(project: Project) -> list[Path]:
    return sorted(project.root.glob("suites/*/baseline.*.json"))


def _read_if_conflicted(path: Path) -> str:
    """The file's text if it has conflict markers, else nothing."""
    if path.is_file() and any(line.startswith("<<<<<<< ") for line in read_lines(path)):
        return "".join(read_lines(path))
    return ""


def _require_settled(text: str, path: Path, hint: str = BY_HAND) -> str:
    if line := conflict_line(text):
        raise ConflictError(path, conflict_line(_read_if_conflicted(path)) or line, hint)
    return text


def _sides(text: str, path: Path) -> list[str]:
    hint = (
        f"some markers are missing: bring them back with `git checkout --merge {shown_path(path)}`"
    )
    return [_require_settled(side, path, hint) for side in _split_conflicts(text)]


def _merge_tags(path: Path) -> None:
    if text := _read_if_conflicted(path):
        rewrite_text(path, text := _with_later_tags(text))
        _require_settled(text, path)


def _merge_case_files(project: Project) -> Iterator[Path]:
    """Settle the files whose one conflict is that both sides added cases at the end."""
    paths = (path for suite in project.config.suites for path in find_case_files(project, suite))
    for path in dict.fromkeys(paths):
        if path.suffix.lower() in (".xlsx", ".parquet") or not (text := _read_if_conflicted(path)):
            continue
        with suppress(ConflictError):
            deque(read_records(path), 0)
            continue  # the markers are a cell's own text
        ours, theirs = _split_conflicts(text)
        earlier = (_read_ancestor(path, text) or "").removeprefix("\ufeff")
        base = _find_common_start(earlier, ours, theirs)
        added = [side.removeprefix(base).lstrip("\n") for side in (ours, theirs)]
        # In YAML, an added line may also belong to the last case.
        whole = path.suffix.lower() not in (".yaml", ".yml") or all(
            part.startswith(("-", "#")) for part in added
        )
        both = ours + theirs.removeprefix(base) if base and whole else text
        rewrite_text(path, _require_settled(both, path))
        yield path


def _merge_logs(project: Project) -> Iterator[Path]:
    paths = [path for pattern in LOGS for path in sorted(project.root.glob(pattern))]
    for judge in project.config.judges:
        paths += [writable_path(project, judge, kind) for kind in ("drafts", "labels")]
    for path in dict.fromkeys(paths):
        if text := _read_if_conflicted(path):
            rewrite_text(path, _require_settled(_resolve_conflicts(text, str.__add__), path))
            yield path


def _merge_modes(project: Project) -> Iterator[Path]:
    if text := _read_if_conflicted(path := failure_modes.modes_path(project)):
        sides = [_read_ancestor(path, text) or "{}", *_sides(text, path)]
        base, ours, theirs = (
            failure_modes.parse_modes(parse_json(side, path), path) for side in sides
        )
        failure_modes.write_modes(project, failure_modes.merge_modes(base, ours, theirs))
        yield path


def _merge_baseline(project: Project, path: Path, text: str) -> None:
    suite, earlier = path.parent.name, _read_ancestor(path, text)
    dataset = Dataset(project, suite) if suite in project.config.suites else None
    try:
        ours, theirs = (parse_json(side, path) for side in _sides(text, path))
        base: Json | None = None
        with suppress(InputError):
            base = parse_json(earlier, path) if earlier else None
        for side in (ours, theirs):
            check_version(path, side.get("version"), BASELINE_VERSION)
        write_baseline(path, merge_baseline(base, ours, theirs, dataset))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{shown_path(path)} cannot be merged: a part is missing or has the wrong shape",
            hint="delete it, then run `evalconf run` and `evalconf baseline set latest`",
        ) from None


def _with_later_tags(text: str) -> str:
    """evals.yaml without those conflicts whose sides differ only in their tags."""

    def choose(ours: str, theirs: str) -> str | None:
        if _TAG.sub(r"\1", ours) != _TAG.sub(r"\1", theirs):
            return None
        others = _TAG.finditer(theirs)
        return _TAG.sub(lambda tag: tag[1] + max(tag[2], next(others)[2], key=_natural), ours)

    return _resolve_conflicts(text, choose)


def _natural(tag: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", tag)]


def _merge_locks(ours: PinTree, theirs: PinTree) -> PinTree:
    """Our pins, since all are about to be taken anew, and the tags of both sides."""
    tags = {suite: dict(hashes) for suite, hashes in ours["tags"].items()}
    for suite, hashes in theirs["tags"].items():
        for tag, hashed in hashes.items():
            if (own := tags.setdefault(suite, {}).setdefault(tag, hashed)) != hashed:
                # It has named two sets of cases, so from now on it matches none.
                tags[suite][tag] = digest(sorted([own, hashed]))
    return ours | {"tags": tags}


def _resolve_conflicts(text: str, choose: Callable[[str, str], str | None]) -> str:
    """Replace each conflict with what `choose` makes of its two sides. None leaves it."""

    def replacement(conflict: re.Match[str]) -> str:
        chosen = choose(conflict["ours"], conflict["theirs"])
        return conflict[0] if chosen is None else chosen

    return _CONFLICT.sub(replacement, text)


def _split_conflicts(text: str) -> tuple[str, str]:
    """The whole text with our side of each conflict, and with theirs."""
    with_ours = _resolve_conflicts(text, lambda ours, _: ours)
    with_theirs = _resolve_conflicts(text, lambda _, theirs: theirs)
    return with_ours, with_theirs


def _find_common_start(earlier: str, ours: str, theirs: str) -> str:
    """What both sides have up to the earlier file's last line. Nothing if they differ before it."""
    pairs = zip(ours.split("\n"), theirs.split("\n"), strict=False)
    shared = [line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
    old = earlier.rstrip().split("\n") if earlier.strip() else []
    for start, at, size in SequenceMatcher(None, old, shared).get_matching_blocks():
        if size and start + size == len(old):
            return "\n".join(shared[: at + size]) + "\n"
    return ""


def _read_ancestor(path: Path, text: str) -> str | None:
    """The file before the two branches parted, if git or the markers still tell."""
    folder, name = path.parent, f"./{path.name}"
    if staged := run_git(folder, "show", f":1:{name}"):
        return staged
    # The markers may have been added, or even committed.
    parents = run_git(folder, "rev-parse", "HEAD", "MERGE_HEAD")
    parents = parents or run_git(folder, "log", "-1", "--merges", "--format=%P", "--", name)
    if parents and (commit := run_git(folder, "merge-base", *parents.split())):
        return run_git(folder, "show", f"{commit}:{name}") or None
    if all(conflict["base"] is not None for conflict in _CONFLICT.finditer(text)):
        return _CONFLICT.sub(lambda conflict: conflict["base"], text)
    return None
