"""A baseline's file: its format, and merging those of two branches."""

from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.json import decode

from evalconf.core.fields import matches
from evalconf.core.files import write_atomically
from evalconf.core.json_files import json_page_by_line
from evalconf.core.result import WORST_FIRST, Blame, Cause, Grade, Outcome, Scale, combine_outcomes
from evalconf.core.run import Pins, Trust
from evalconf.project.cases import Dataset
from evalconf.project.pins import dataset_pins
from evalconf.stats.rates import Rate

BASELINE_VERSION = 2

Json = dict[str, Any]

_ABSENT: Any = object()


class KnownCase(Struct, frozen=True, omit_defaults=True):
    """What a baseline knows of one case: each grader's worst outcome, and no output."""

    hash: str
    results: dict[str, Outcome]
    flaky: bool = False
    draws: dict[str, list[Outcome]] = {}  # each repeat's, for the graders where they differ
    scores: dict[str, float] = {}  # each the mean over the repeats
    causes: dict[str, Cause] = {}  # of its failure, under the `retrieval` check that tells
    cluster: str | None = None  # its key

    def grade(self, name: str, repeats: int) -> Grade:
        return self.grade_with(name, self.outcome(name, repeats))

    def grade_with(self, name: str, outcome: Outcome) -> Grade:
        blame = Blame(self.causes[name]) if name in self.causes else None
        return Grade(outcome, "", score=self.scores.get(name), blame=blame)

    def outcome(self, name: str, repeats: int) -> Outcome:
        """What the first so many repeats gave."""
        return (
            combine_outcomes(self.draws[name][:repeats])
            if name in self.draws
            else self.results[name]
        )

    def passes(self, name: str, repeats: int) -> Rate:
        """A grader's passes among the decided draws. There are none if only the worst was kept."""
        drawn = self.draws.get(name) or [self.results.get(name, "na")] * repeats
        known = self.draws or not self.flaky or repeats == 1
        return (
            Rate(drawn.count("pass"), drawn.count("pass") + drawn.count("fail"))
            if known
            else Rate(0, 0)
        )


class BaselineFile(Struct, frozen=True):
    """The committed file: the run that was accepted, and each of its cases."""

    version: int
    suite: str
    target: str
    tier: str
    judges: str
    repeat: int
    where: dict[str, list[str]]
    run: str
    started: str
    git_commit: str | None
    pins: Pins
    trust: dict[str, Trust]
    cases: dict[str, KnownCase]
    meanings: dict[str, str] = {}
    scales: dict[str, Scale] = {}
    cluster: str | UnsetType = UNSET
    cost: float | UnsetType = UNSET  # of one attempt at every case, were nothing cached

    def __post_init__(self) -> None:
        names = self.pins.graders.keys()
        for case_id, case in self.cases.items():
            whole = all(len(drawn) == self.repeat for drawn in case.draws.values())
            whole = whole and case.results.keys() >= case.scores.keys()
            if not (case.hash and whole and names >= case.results.keys() >= case.draws.keys()):
                raise ValueError(f"the case '{case_id}' does not fit the rest of the file")


def write_baseline(path: Path, data: Any) -> None:
    """Write the file. Raises ValidationError, and writes nothing, if it could not be read back."""
    # One line a case, so that a diff shows which failures came and went.
    text = json_page_by_line(data, "cases")
    decode(text, type=BaselineFile)
    write_atomically(path, text)


def merge_baseline(base: Json | None, ours: Json, theirs: Json, dataset: Dataset | None) -> Json:
    """Merge two branches' baselines: keep each side's known failures, less those that either fixed.

    Without `base`, a failure that only one side has counts as fixed by the other, so it blocks.
    """
    base = base or {"cases": {}}
    heads = [{k: v for k, v in side.items() if k != "cases"} for side in (base, ours, theirs)]
    head: Json = _merge_values(*heads)
    # The draws of one side cannot be made up, so the file keeps as many as both have.
    head["repeat"] = min(ours["repeat"], theirs["repeat"])
    today = {case.id: case.hash for case in dataset or () if matches(case.fields, head["where"])}
    cases = {}
    for case_id in today if dataset else ours["cases"] | theirs["cases"]:
        entries = [side["cases"][case_id] for side in (ours, theirs) if case_id in side["cases"]]
        # What was known of a case before an edit says nothing of it now.
        entries = [one for one in entries if one["hash"] == today.get(case_id)] or entries
        if len(entries) == 2 and entries[0]["hash"] == entries[1]["hash"]:
            cases[case_id] = _merge_entry(base["cases"].get(case_id), *entries)
        elif entries:
            cases[case_id] = entries[0]
    pins = head["pins"]
    graders = pins["checks"].keys() | pins["judges"].keys()
    for entry in cases.values():
        for part in entry.keys() & {"results", "draws", "scores", "causes"}:
            entry[part] = {name: one for name, one in entry[part].items() if name in graders}
        _fit_to_results(entry, head["repeat"])
    if dataset and today == {case_id: entry["hash"] for case_id, entry in cases.items()}:
        # Between them, the two sides ran exactly today's cases.
        today_pins = dataset_pins(dataset)
        if dataset.collections:  # only a run knows which docs these stood for
            del today_pins["fixture"]
        pins |= {pin: value for pin, value in today_pins.items() if pin in pins}
    return head | {"cases": cases}


def _fit_to_results(entry: Json, repeat: int) -> None:
    """Its parts may come from different sides, which may have run with another --repeat."""
    results, draws = entry["results"], {}
    for name, drawn in entry.pop("draws", {}).items():
        if len(drawn) > repeat:  # each outcome that came stays, as far as there is room
            seen, others = [one for one in WORST_FIRST if one in drawn], list(drawn)
            for outcome in seen:
                others.remove(outcome)
            drawn = [*seen, *others][:repeat]
        if (
            len(drawn) == repeat
            and len(set(drawn)) > 1
            and combine_outcomes(drawn) == results.get(name)
        ):
            draws[name] = drawn
    if draws:
        entry["draws"] = draws
    if "scores" in entry:
        entry["scores"] = {name: one for name, one in entry["scores"].items() if name in results}


def _merge_entry(base: Json | None, ours: Json, theirs: Json) -> Json:
    base = base if base and base["hash"] == ours["hash"] else {"results": {}}
    entry: Json = _merge_values(base, ours, theirs)
    results = dict(entry["results"])
    for name in ours["results"].keys() & theirs["results"].keys():
        outcomes = {ours["results"][name], theirs["results"][name]}
        if len(outcomes) == 2 and base["results"].get(name) not in outcomes:
            results[name] = next((one for one in ("pass", "fail") if one in outcomes), "na")
    return entry | {"results": results}


def _merge_values(base: Any, ours: Any, theirs: Any) -> Any:
    """What either side changed. Where both changed one value, ours."""
    if ours == base:
        return theirs
    if theirs == base or not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return theirs if ours is _ABSENT and theirs != base else ours
    base = base if isinstance(base, dict) else {}
    values = {
        key: _merge_values(*(side.get(key, _ABSENT) for side in (base, ours, theirs)))
        for key in ours | theirs
    }
    return {key: value for key, value in values.items() if value is not _ABSENT}
