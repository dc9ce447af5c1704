"""How the causes of failures moved between two runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from evalconf.core.blame import CAUSES
from evalconf.core.grade import Outcome, blame_of
from evalconf.core.result import Brief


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
        """The largest group first."""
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
