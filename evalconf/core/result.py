"""A case's result in a run: its attempts, their grades, and what those add up to."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from math import fsum
from typing import Final, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.case import Case
from evalconf.core.output import Output, add_costs
from evalconf.core.steps import Step
from evalconf.core.text import Span

Cause = Literal["docs", "search", "answer"]
# What each says of the passage that a case needs.
CAUSES: Final[dict[Cause, str]] = {
    "docs": "not in the fixture",
    "search": "not retrieved",
    "answer": "retrieved, still wrong",
}

Outcome = Literal["pass", "fail", "error", "na"]
OUTCOMES: Final[tuple[Outcome, ...]] = ("pass", "fail", "error", "na")
WORST_FIRST: Final[tuple[Outcome, ...]] = ("fail", "error", "pass", "na")

Better = Literal["high", "low"]

# In the error of a call that could neither be replayed nor go out.
NOT_STORED = "neither the recording nor the cache has this response"
_WORDS_OF_A_KIND = 4  # with which similar errors begin


class Blame(Struct, frozen=True, omit_defaults=True):
    """Whose fault a failure is: the docs', the search's or the answer's."""

    cause: Cause
    missed: tuple[str, ...] = ()  # the expected refs that were not retrieved
    fixture: str | None = None  # where to look for them
    by_text: bool = False  # `missed` holds quotes in place of refs


class Grade(Struct, frozen=True, omit_defaults=True):
    """What one check or judge says of one output."""

    outcome: Outcome
    reason: str
    span: Span | None = None  # the offending part of the text
    quote: str | None = None  # a judge's evidence
    step: int | None = None  # the offending step, by its place among the output's
    score: float | None = None
    labels: tuple[str, str] | None = None  # the expected class, and the one that was given
    fields: dict[str, bool] | None = None  # whether each expected field was right
    blame: Blame | None = None  # of a failing attempt, on one of its `retrieval` checks


Grades = dict[str, Grade]  # by the grader's name
PASSED = Grade("pass", "")


def blame_of(grades: Grades) -> Blame | None:
    """The cause of a failure, where one of its grades names one."""
    return next((grade.blame for grade in grades.values() if grade.blame), None)


def combine_outcomes(outcomes: Iterable[str]) -> Outcome:
    """The outcome that several add up to: the worst of them."""
    seen = set(outcomes)
    for outcome in WORST_FIRST:
        if outcome in seen:
            return outcome
    return "na"


class Attempt(Struct, frozen=True, omit_defaults=True):
    """One try of a target at a case, with its grades.

    It has an output, a failure or, where it was cut off, both. One from a baseline has neither.
    """

    output: Output | None
    grades: Grades
    failure: str | None = None
    prompt: bytes | None = None  # exactly what was sent, as JSON
    cost: float | None = None  # of the target's and the judges' responses, when they were made
    steps: tuple[Step, ...] = ()  # taken before a failure that left no output

    @property
    def outcome(self) -> Outcome:
        if self.failure is not None:
            return "error"
        return combine_outcomes([grade.outcome for grade in self.grades.values()])


class Standing(IntEnum):
    """What a result means for the person who reads it, most urgent first."""

    NEW = 0  # a failure that blocks
    KNOWN = 1  # every failure that would block is in the baseline
    ADVISORY = 2  # only judges that do not block failed, or the failure did not come again
    ERROR = 3
    FIXED = 4  # the baseline has a failure that now passes, and nothing fails
    FINE = 5


class Result(Struct, frozen=True):
    """A case's attempts in a run, and what they add up to. It passes only if each does."""

    case: Case
    attempts: tuple[Attempt, ...]
    worst: Attempt  # the one that is shown
    outcome: Outcome
    grades: Grades  # the worst of each name, with the mean of its scores
    failure: str | None  # why an attempt has no output
    truncated: bool
    latency: float | None  # the target's, as the mean over the attempts
    # Without its redraws, or a run that fails more would look dearer beside another.
    cost: float | None
    flaky: bool = False  # a grader both passed and failed it
    standing: Standing = Standing.FINE
    # The graders behind its standing.
    blocking: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()  # they failed, but passed on a redraw
    redraws: tuple[Attempt, ...] = ()  # made to confirm a failure; they count in no rate

    @classmethod
    def of(cls, case: Case, *attempts: Attempt) -> "Result":
        if len(attempts) == 1:
            one = attempts[0]
            return cls._summed(case, attempts, one, one.grades, flaky=False)
        worst = min(attempts, key=lambda attempt: WORST_FIRST.index(attempt.outcome))
        grades, flaky = {}, False
        for name, own in worst.grades.items():
            seen = {one.grades[name].outcome: one.grades[name] for one in reversed(attempts)}
            other = seen[combine_outcomes(seen)]
            # Another attempt's span or step would mark the wrong place.
            is_own = own.outcome == other.outcome
            grades[name] = own if is_own else replace(other, span=None, step=None, blame=own.blame)
            scores = [s for one in attempts if (s := one.grades[name].score) is not None]
            if len(set(scores)) > 1 or (scores and grades[name].score is None):
                mean = fsum(score / len(scores) for score in scores)
                mean = min(max(mean, min(scores)), max(scores))  # rounding may leave the range
                grades[name] = replace(
                    grades[name], score=None if other.outcome == "error" else mean
                )
            flaky = flaky or ("pass" in seen and "fail" in seen)
        return cls._summed(case, attempts, worst, grades, flaky=flaky)

    @classmethod
    def _summed(
        cls,
        case: Case,
        attempts: tuple[Attempt, ...],
        worst: Attempt,
        grades: Grades,
        *,
        flaky: bool,
    ) -> "Result":
        failure, truncated, seconds = None, False, []
        cost: float | None = 0.0
        for one in attempts:
            cost = add_costs(cost, one.cost)
            if one.failure is not None:
                failure = one.failure
            if output := one.output:
                truncated = truncated or output.truncated
                if output.usage.latency is not None:
                    seconds.append(output.usage.latency)
        return cls(
            case=case,
            attempts=attempts,
            worst=worst,
            outcome=worst.outcome,
            grades=grades,
            failure=failure,
            truncated=truncated,
            latency=sum(seconds) / len(seconds) if seconds else None,
            cost=cost,
            flaky=flaky,
        )

    @property
    def output(self) -> Output | None:
        return self.worst.output

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.worst.output.steps if self.worst.output else self.worst.steps

    @property
    def text(self) -> str | None:
        return self.worst.output.text if self.worst.output else None

    @property
    def has_errors(self) -> bool:
        """Whether anything was undecided. It may be a `fail` all the same, by another grader."""
        for grade in self.grades.values():
            if grade.outcome == "error":
                return True
        return self.failure is not None or self.standing == Standing.ERROR

    def has_right(self, check: str, field: str) -> bool:
        """Whether a check found this field right, in every attempt."""
        return all((one.grades[check].fields or {}).get(field, True) for one in self.attempts)


class Brief(NamedTuple):
    """A result without its long texts, for lists and comparisons."""

    case_id: str
    case_hash: str
    position: int
    outcome: Outcome
    standing: Standing
    flaky: bool
    latency: float | None
    cost: float | None
    grades: Grades


def group_errors(briefs: Iterable[Brief]) -> list[list[str]]:
    """The ids of the cases with an error, by its cause. Unlike causes come before similar ones."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for brief in briefs:
        reasons = (grade.reason for grade in brief.grades.values() if grade.outcome == "error")
        causes = tuple(dict.fromkeys(map(_without_numbers, reasons)))
        if causes or brief.standing == Standing.ERROR or brief.outcome == "error":
            groups.setdefault(causes, []).append(brief.case_id)
    seen, turns = Counter[str](), {}
    for causes in groups:
        opening = " ".join(
            re.sub(r"'.*?'|\".*?\"", "", " ".join(causes)).split()[:_WORDS_OF_A_KIND]
        )
        turns[causes] = seen[opening]
        seen[opening] += 1
    return [groups[causes] for causes in sorted(groups, key=turns.__getitem__)]


@lru_cache(maxsize=256)
def _without_numbers(reason: str) -> str:
    """Ids, times and counts differ for one cause. An HTTP status is a cause."""
    return re.sub(r"(?<!HTTP )(?<![\w.:/-])(?=[\w.:/-]*\d)[\w.:/-]+", "#", reason)


class Scale(Struct, frozen=True, omit_defaults=True):
    """What a check's scores mean: their range, which end is better, and the pass mark."""

    range: tuple[float, float] | None = (0.0, 1.0)  # None for a score with no bounds
    better: Better = "high"
    pass_at: float | None = None

    def holds(self, score: float) -> bool:
        return self.range is None or self.range[0] <= score <= self.range[1]

    def passes(self, score: float) -> bool | None:
        """Whether the score reaches the pass mark. None where there is none."""
        if self.pass_at is None:
            return None
        return score >= self.pass_at if self.better == "high" else score <= self.pass_at
