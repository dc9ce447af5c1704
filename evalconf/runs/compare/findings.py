"""What a comparison finds: how the cases moved, and what differs between the runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Any, Literal

import orjson
from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from evalconf.core.environment import run_git
from evalconf.core.errors import Exit
from evalconf.core.fields import lookup
from evalconf.core.result import CAUSES, Brief, Grade, Outcome, Scale, blame_of
from evalconf.core.run import ProjectFile, Run, Trusted
from evalconf.core.secrets import without_secrets
from evalconf.core.tally import is_only_outcome
from evalconf.project.pins import Move, find_moves
from evalconf.stats.paired import Paired, Shifts, Verdict, cases_needed, detectable_change, holm
from evalconf.stats.rates import Clusters
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import read_project_files

_CASES_READ = 200  # of each run, for the prompts that its application sent
_SENT = {"system": "the system prompt", "tools": "the tools"}  # by their role in a kept prompt

RowKind = Literal["total", "check", "judge", "slice"]
# The outcomes that cases can be lost to, beside going from pass to fail.
LOSSES: tuple[Outcome, ...] = ("fail", "na", "error")


def pin_moves(before: Run, after: Run) -> list[Move]:
    """The pins that differ between two runs."""
    # A tier that turns judges off has not changed them.
    skipped = "judges" if "off" in (before.scope.judges, after.scope.judges) else None
    return [move for move in find_moves(before.pins, after.pins) if move.path[0] != skipped]


def unpinned_differences(before: Run, after: Run) -> list[Move]:
    """What else differs between two runs. A figure that only one knows does not count."""
    moves = find_moves(_circumstances(before), _circumstances(after))
    return [move for move in moves if None not in (move.old, move.new)]


def _circumstances(run: Run) -> dict[str, Any]:
    commit = run.git_commit and run.git_commit[:7] + (" with edits" if run.git_dirty else "")
    return {
        "tier": run.tier,
        "repeat": run.scope.repeat,
        "endpoint": run.endpoint,
        "called_models": sorted(run.usage.called_models) or None,
        "reported_model": {name: sorted(names) for name, names in run.usage.reported.items()},
        "commit": commit,
    }


class FileDiff(Struct, frozen=True):
    """How one prompt or file of code differs between two runs."""

    file: str
    lines: list[str]  # of a unified diff
    remark: str = ""  # why there are none

    def to_json(self) -> dict[str, Any]:
        return {"file": self.file, "diff": "\n".join(self.lines), "remark": self.remark or None}


def diff_sources(root: Path, store: Store, before: Run, after: Run) -> list[FileDiff]:
    """The changes to the prompt and the code that two runs depended on."""
    olds, news = read_project_files(store, before), read_project_files(store, after)
    edits = _diff_what_was_sent(store, before, after)
    for key, new in news.items() if olds else ():
        if (old := olds.get(key)) and old.hash != new.hash:
            name = new.name if old.name == new.name else f"{old.name} → {new.name}"
            edits.append(_edit(name, _text(root, before, old), _text(root, after, new)))
        elif not old and before.target == after.target and before.tier == after.tier:
            edits.append(FileDiff(new.name, [], "only the run after depends on it"))
    return edits


def _diff_what_was_sent(store: Store, before: Run, after: Run) -> list[FileDiff]:
    """How the application's system prompts and tools changed, on the cases of both runs.

    They may differ from case to case, so the change that is shown is the most common one.
    """
    if not (before.usage.called_models and after.usage.called_models):
        return []
    olds, news = _read_what_was_sent(store, before), _read_what_was_sent(store, after)
    edits = []
    for role, name in _SENT.items():
        pairs = Counter((olds[case][role], news[case][role]) for case in news if case in olds)
        changes: Counter[tuple[str, ...]] = Counter()
        examples: dict[tuple[str, ...], FileDiff] = {}
        for (old, new), cases in pairs.items():
            if old != new:
                edit = _edit(name, without_secrets(old), without_secrets(new))
                change = tuple(line for line in edit.lines if line[0] in "+-")
                changes[change] += cases
                examples.setdefault(change, edit)
        edits += [examples[change] for change, _ in changes.most_common(1)]
    return edits


def _read_what_was_sent(store: Store, run: Run) -> dict[tuple[str, str], dict[str, str]]:
    sent = {}
    for result in Results(store, run).read(order="id", limit=_CASES_READ):
        if result.worst.prompt and isinstance(prompt := orjson.loads(result.worst.prompt), list):
            sent[result.case.id, result.case.hash] = {
                role: "\n\n".join(
                    str(one.get("content")) for one in prompt if lookup(one, "role") == role
                )
                for role in _SENT
            }
    return sent


def _edit(name: str, old: str | None, new: str | None) -> FileDiff:
    if old is None or new is None:
        return FileDiff(name, [], "its text was not kept, or its commit is not in this clone")
    sides = (text.strip().splitlines() for text in (old, new))
    lines = list(unified_diff(next(sides), next(sides), n=2, lineterm=""))[2:]
    return FileDiff(name, lines, "" if lines else "only secrets or empty lines at its ends differ")


def _text(root: Path, run: Run, source: ProjectFile) -> str | None:
    # An imported run may say anything, so only a hash goes into the command.
    if not (source.is_committed and run.git_commit and run.git_commit.isalnum()):
        return source.text
    text = run_git(root, "cat-file", "blob", f"{run.git_commit}:./{source.name}")
    return without_secrets(text.removeprefix("\ufeff")) if text else None


class ScoreRow(Struct):
    """One line of a comparison, for a check that gives a score."""

    name: str
    scale: Scale
    shifts: Shifts
    only_outcomes: bool = True  # so the check's own row says it all
    obstacle: str = ""  # why the row is not comparable
    p_adjusted: float = 1.0  # by Holm, among the scores
    has_vanished: bool = False  # from more cases than chance explains
    incomplete: bool = False  # errors hide how it went

    def add(self, case_id: str, old: Grade, new: Grade) -> None:
        if "error" not in (old.outcome, new.outcome):
            self.shifts.add(case_id, old.score, new.score)
            for grade in (old, new):
                self.only_outcomes &= grade.score is None or is_only_outcome(
                    grade.score, grade.outcome
                )

    @property
    def verdict(self) -> Verdict:
        if self.obstacle:
            return "inconclusive"
        verdict = "worse" if self.has_vanished else self.shifts.verdict(self.p_adjusted)
        return "inconclusive" if verdict == "better" and self.incomplete else verdict

    @property
    def worse_cases(self) -> list[str]:
        """The cases whose score fell, the greatest loss first."""
        ranked = sorted(zip(self.shifts.gains, self.shifts.cases, strict=True))
        return [case_id for gain, case_id in ranked if gain < 0]

    def to_json(self) -> dict[str, Any]:
        shifts, interval = self.shifts, self.shifts.interval
        return {
            "n": shifts.n,
            "before": shifts.before,
            "after": shifts.after,
            "delta": shifts.delta,
            "interval": interval and list(interval),
            "p": shifts.p,
            "verdict": self.verdict,
            "p_adjusted": self.p_adjusted,
            "comparable": not self.obstacle,
            "better": self.scale.better,
            "vanished": shifts.presence.broke,
            "worse_cases": self.worse_cases,
        }


class ScoreRows(dict[str, ScoreRow]):
    """A row for each check that gives a score on either side."""

    def __init__(self, scale_of: Callable[[str], Scale], clusters: Clusters | None = None) -> None:
        self._scale_of, self._clusters = scale_of, clusters

    def add(self, name: str, case_id: str, old: Grade, new: Grade) -> None:
        if old.score is None and new.score is None:
            return
        if name not in self:
            scale = self._scale_of(name)
            shifts = Shifts(
                scale.range, high_is_better=scale.better == "high", clusters=self._clusters
            )
            self[name] = ScoreRow(name, scale, shifts)
        self[name].add(case_id, old, new)

    def as_family(self) -> list[ScoreRow]:
        """The rows, corrected for their number, with real changes first."""
        comparable = [row for row in self.values() if not row.obstacle]
        moved = holm([row.shifts.p for row in comparable])
        vanished = holm([row.shifts.presence.p for row in comparable])
        for row, p_moved, p_vanished in zip(comparable, moved, vanished, strict=True):
            row.p_adjusted = p_moved
            row.has_vanished = row.shifts.presence.verdict(p_vanished) == "worse"
        return sorted(self.values(), key=lambda row: row.verdict == "inconclusive")


class CauseMoves:
    """Each paired case, by what it was in both runs: a cause, or else its outcome."""

    def __init__(self, checks: Collection[str]) -> None:
        """`checks` are those that were the same in both runs. Only their word counts."""
        self._checks = checks
        self._cases: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, old: Brief, new: Brief, was: Outcome, now: Outcome) -> None:
        if "fail" in (was, now):
            states = self._state(old, was), self._state(new, now)
            # With no cause on one side, that on the other would look like a gain or a loss.
            if {"error", "fail"}.isdisjoint(states):
                self._cases[states].append(new.case_id)

    def _state(self, brief: Brief, outcome: Outcome) -> str:
        blame = blame_of({n: grade for n, grade in brief.grades.items() if n in self._checks})
        return blame.cause if blame and outcome == "fail" else outcome

    def counts(self, side: int) -> dict[str, int]:
        return {
            cause: sum(len(ids) for states, ids in self._cases.items() if states[side] == cause)
            for cause in CAUSES
        }

    @property
    def moved(self) -> list[tuple[str, str, list[str]]]:
        """The cases that went from one cause or outcome to another, the largest group first."""
        found = [(old, new, ids) for (old, new), ids in self._cases.items() if old != new]
        return sorted(found, key=lambda move: (-len(move[2]), move[:2]))

    def facts(self) -> Iterator[tuple[str, str]]:
        if not self._cases:
            return
        before, after = self.counts(0), self.counts(1)
        yield "causes", " · ".join(f"{c} {before[c]:,} → {after[c]:,}" for c in CAUSES)
        if moved := self.moved:
            yield "moved", ", ".join(f"{len(ids):,} from {a} to {b}" for a, b, ids in moved)

    def to_json(self) -> dict[str, Any]:
        moved = [{"from": old, "to": new, "cases": ids} for old, new, ids in self.moved]
        return {"before": self.counts(0), "after": self.counts(1), "moved": moved}


class OutcomeRow(Struct):
    """One line of a comparison: all cases, a check, a judge, or a value of the `by` field."""

    name: str
    kind: RowKind
    table: Paired
    errors: int  # cases left out for an error in either run
    errors_after: int  # of those, the ones with an error in the later run
    na: int
    fixed: list[str]  # case ids
    broken: list[str]
    p_adjusted: float  # by Holm, among the checks and judges, or among the slices
    obstacle: str = ""  # why the row is not comparable
    # For each of LOSSES, the cases that came to it and left it, and those that grew beyond chance.
    drifts: dict[Outcome, Paired] = {}
    losses: list[Outcome] = []
    scored: int = 0  # of those that are `na`, the ones with a score in both runs
    # The earlier run has errors beyond chance, or the cases with errors could make the row worse.
    hidden: bool = False
    passes_lost: int = 0  # of `errors_after`, the ones that passed in the earlier run

    @property
    def comparable(self) -> bool:
        return not self.obstacle

    @property
    def verdict(self) -> Verdict:
        if not self.comparable:
            return "inconclusive"
        if "fail" in self.losses or "na" in self.losses:
            return "worse"
        verdict = self.table.verdict(self.p_adjusted)
        return "inconclusive" if verdict == "better" and self.incomplete else verdict

    @property
    def incomplete(self) -> bool:
        """Whether errors in either run hide how it went."""
        return "error" in self.losses or self.hidden or self.errors > self.table.n + self.scored

    @property
    def changed(self) -> bool:
        """Whether any case has another outcome than before."""
        return any(table.fixed or table.broke for table in self.drifts.values())

    def to_json(self) -> dict[str, Any]:
        unsure = self.comparable and self.verdict == "inconclusive"
        return {
            **self.table.to_json(),
            "verdict": self.verdict,
            "p_adjusted": self.p_adjusted,
            "comparable": self.comparable,
            **({} if self.comparable else {"reason": f"not comparable: {self.obstacle}"}),
            "passed": {"before": self.table.before.to_json(), "after": self.table.after.to_json()},
            "errors": self.errors,
            "errors_after": self.errors_after,
            "na": self.na,
            "lost_to": {outcome: self.drifts[outcome].broke for outcome in self.losses},
            "incomplete": self.incomplete,
            "detectable": detectable_change(self.table) if unsure else None,
            "cases_needed": cases_needed(self.table) if unsure else None,
            "broken_cases": self.broken,
            "fixed_cases": self.fixed,
        }


class Shift(Struct, frozen=True):
    """A figure in both runs. None where a run does not know it."""

    before: float | None
    after: float | None


class Comparison(Struct):
    """Two runs, paired case by case."""

    before: Run
    after: Run
    total: OutcomeRow
    rows: list[OutcomeRow]  # checks and judges, real changes first
    scores: list[ScoreRow]
    causes: CauseMoves
    by: str | None
    slices: list[OutcomeRow]
    moves: list[Move]  # pins that differ
    circumstances: list[Move]  # what else differs: tier, address, the model a provider reported
    # The checks and judges that went from pass to fail, by case, also where it failed already.
    breaks: dict[str, list[str]]
    flaky: list[str]
    cost: Shift  # of one repeat of the paired cases, whoever paid for the responses
    latency: Shift  # the median, in seconds
    latency_p95: Shift
    only_before: int
    only_after: int
    edited: int  # the same id, but another case
    notes: list[str] = []  # how the runs were made comparable
    cluster: str | None = None  # the suite's
    clusters: dict[str, str] | None = None  # each case's key
    cluster_count: int | None = None  # among the paired cases
    edits: list[FileDiff] = []  # of the prompt and the code
    against: str = ""  # what to call the earlier run, where it was named by a git ref or a date
    review: list[str] = []  # against a git ref: what this branch does to the tests themselves

    @property
    def broken(self) -> list[str]:
        """The cases that passed and now fail."""
        return self.total.broken

    @property
    def fixed(self) -> list[str]:
        return self.total.fixed

    @property
    def also_broken(self) -> list[str]:
        """The cases that did not pass before, and in which something that passed now fails."""
        broken = set(self.broken)
        return [case_id for case_id in self.breaks if case_id not in broken]

    @property
    def rate_rows(self) -> list[OutcomeRow]:
        """The rows to show, with the total last. A check that only measures has none."""
        scored = {row.name for row in self.scores}
        rows = (r for r in self.rows if r.name not in scored or r.table.n or r.changed)
        return [*rows, self.total]

    @property
    def score_rows(self) -> list[ScoreRow]:
        """The scores to show, which are those that say more than their check's rate."""
        return [row for row in self.scores if not row.only_outcomes]

    @property
    def findings(self) -> list[OutcomeRow]:
        """The checks and judges that really changed."""
        return [row for row in self.rows if row.verdict != "inconclusive"]

    @property
    def deciding_rows(self) -> list[OutcomeRow]:
        """The rows that may block: the checks, and the trusted judges of a blocking tier."""
        judges_block = self.after.scope.judges == "blocking"
        return [r for r in self.rows if r.kind == "check" or (judges_block and self._is_trusted(r))]

    def _is_trusted(self, row: OutcomeRow) -> bool:
        return isinstance(self.after.trust.get(row.name), Trusted)

    @property
    def exit_code(self) -> Exit:
        """The exit code under `--fail-on worse`."""
        rows: list[OutcomeRow | ScoreRow] = [*self.deciding_rows, *self.score_rows]
        return Exit.QUALITY if any(row.verdict == "worse" for row in rows) else self.doubt[0]

    @property
    def doubt(self) -> tuple[Exit, str]:
        """What keeps the deciding rows from being shown no worse, and the exit code for that."""
        checks = self.deciding_rows
        if blocked := next((row for row in checks if not row.comparable), None):
            return Exit.STATE, f"{blocked.name} cannot be compared, as {blocked.obstacle}"
        if not checks and (self.before.pins.checks or self.after.pins.checks):
            return Exit.STATE, "the runs have no code check in common"
        if hidden := [row.name for row in checks if row.incomplete]:
            return Exit.INCOMPLETE, f"errors hide how {', '.join(hidden)} went"
        for side, run in {"after": self.after, "before": self.before}.items():
            if run.cut_short:
                return Exit.INCOMPLETE, f"the run {side} did not finish"
        if self.after.untested:
            return Exit.INCOMPLETE, f"{self.after.untested} of the run after"
        return Exit.OK, ""

    @property
    def changed(self) -> list[str]:
        """The pins that differ, by their first name."""
        names = (move.path[0] for move in self.moves)
        return list(dict.fromkeys("dataset" if name == "cases" else name for name in names))

    def to_json(self) -> dict[str, Any]:
        judges = {
            row.name: {**row.to_json(), "trust": to_builtins(self.after.trust.get(row.name))}
            for row in self.rows
            if row.kind == "judge"
        }
        return {
            "runs": {"before": _identity(self.before), "after": _identity(self.after)},
            **self.total.to_json(),
            "checks": {row.name: row.to_json() for row in self.rows if row.kind == "check"},
            "judges": judges,
            "scores": {row.name: row.to_json() for row in self.scores},
            "causes": self.causes.to_json(),
            "clusters": self.cluster_count,
            "by": self.by,
            "slices": {row.name: row.to_json() for row in self.slices},
            "changed": self.changed,
            "pins": [move.to_json() for move in self.moves],
            "unpinned": [move.to_json() for move in self.circumstances],
            "edits": [edit.to_json() for edit in self.edits],
            "flaky": self.flaky,
            "cost": asdict(self.cost),
            "latency": {"median": asdict(self.latency), "p95": asdict(self.latency_p95)},
            "unpaired": {
                "only_before": self.only_before,
                "only_after": self.only_after,
                "edited": self.edited,
            },
            "notes": self.notes,
            **({"review": self.review} if self.review else {}),
            "doubt": self.doubt[1] or None,
        }


def _identity(run: Run) -> dict[str, Any]:
    own = {"name": run.scope.name, "set": run.scope.overrides}
    return {"id": run.id, "suite": run.suite, "target": run.target, "tier": run.tier, **own}
