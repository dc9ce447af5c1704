"""A suite's drafted cases: the files that hold them, and a person's review of each."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from msgspec import Struct

from evalconf.checks.grounding import has_words, split_words
from evalconf.core.case import DRAFTED
from evalconf.core.chunk import bare_ref
from evalconf.core.errors import (
    InputError,
    StateError,
)
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.files import append_lines, shown_path
from evalconf.core.json_files import json_line, read_versioned_lines, write_jsonl
from evalconf.core.records import read_records
from evalconf.project.cases import find_case_files
from evalconf.project.editing import add_entry, add_to_list
from evalconf.project.loading import Project, load_project
from evalconf.store.database import take_turn

REVIEWED = "reviewed"  # the tag of a drafted case that a person has kept
VERSION = 1  # of the file of dropped cases

_CHECKS: dict[str, dict[str, Any]] = {
    "says_expected": {"type": "contains", "from": "expect.says", "ignore_case": True},
    "quote_found": {"type": "retrieval", "from": "expect.quote", "by": "text"},
}

Record = dict[str, Any]


class DraftedCase(Struct, frozen=True):
    """A question, its answer, and the words of the docs that give the answer."""

    id: str
    question: str
    answer: str
    quote: str
    source: str
    is_reviewed: bool = False

    @classmethod
    def new(cls, *, question: str, answer: str, quote: str, source: str) -> "DraftedCase":
        """Make a case whose id names its page, and stays when the case is edited."""
        page = "-".join(re.findall(r"\w+", bare_ref(source).rpartition("/")[2].lower()))[:24]
        case_id = f"{page.rstrip('-') or 'case'}-{sha256(question.encode()).hexdigest()[:6]}"
        return cls(id=case_id, question=question, answer=answer, quote=quote, source=source)

    @classmethod
    def of(cls, record: Record) -> "DraftedCase":
        """Read any case's fields. Those that it lacks are empty."""

        def text(path: str) -> str:
            return ", ".join(map(as_text, as_list(lookup(record, path))))

        return cls(
            id=text("id"),
            question=text("question"),
            answer=text("expect.says"),
            quote=text("expect.quote"),
            source=text("source"),
            is_reviewed=REVIEWED in as_list(record.get("tags")),
        )

    def to_json(self) -> Record:
        return {
            "id": self.id,
            "question": self.question,
            "expect": {"says": self.answer, "quote": self.quote},
            "source": self.source,
            "tags": [DRAFTED],
        }


class CaseReview(Struct, frozen=True):
    """A case before and after a person kept, edited or dropped it, so that it can be undone."""

    position: int
    before: Record
    after: Record | None


class DraftedCases:
    """The files in which one suite's drafted cases, and the ones that were dropped, are kept."""

    def __init__(self, project: Project, suite: str) -> None:
        self._project, self.suite = project, suite
        self.path = project.root / "suites" / suite / "cases" / "drafted.jsonl"
        # Without it, the cache would bring back what a person turned down.
        self._dropped_path = project.root / "suites" / suite / "dropped-cases.jsonl"

    def read(self) -> list[DraftedCase]:
        return [DraftedCase.of(record) for record in self._records()]

    def read_dropped(self) -> list[DraftedCase]:
        return [DraftedCase.of(line) for line in read_versioned_lines(self._dropped_path, VERSION)]

    def add(self, cases: Sequence[DraftedCase]) -> list[DraftedCase]:
        """Write and give those that another command has not drafted meanwhile."""
        with take_turn(self._project.home, DRAFTED):
            taken = {case.id for case in self.read()}
            new = [case for case in cases if case.id not in taken]
            append_lines(self.path, [json_line(case.to_json()) for case in new])
        return new

    def register(self, collection: str) -> list[str]:
        """Add to evals.yaml what these cases need and it lacks, and say what that was."""
        with take_turn(self._project.home, DRAFTED):
            return self._register(load_project(self._project.source.path), collection)

    def _register(self, project: Project, collection: str) -> list[str]:
        added, checks = [], []
        for usual, settings in _CHECKS.items():
            if (name := _find_check(project, self.suite, settings)) is None:
                name = usual
                while name in project.config.checks or name in project.config.judges:
                    name = f"{DRAFTED}_{name}"
                project = add_entry(project, "checks", name, settings)
                added.append(f"the check {name}")
            checks.append(name)
        file = project.relative(self.path)
        if self.suite not in project.config.suites:
            suite = {
                "cases": project.relative(self.path.parent),
                "target": _choose_target(project),
                "fixture": collection,
                "checks": checks,
            }
            given = {key: value for key, value in suite.items() if value}
            add_entry(project, "suites", self.suite, given)
            return [f"the suite {self.suite}", *added]
        for name in checks:
            if name not in project.config.suites[self.suite].checks:
                project = add_to_list(project, ("suites", self.suite, "checks"), name)
                added.append(f"{name} to the checks of {self.suite}")
        if self.path not in find_case_files(project, self.suite):
            add_to_list(project, ("suites", self.suite, "cases"), file)
            added.append(f"{file} to the cases of {self.suite}")
        return added

    def keep(self, case_id: str, edited: DraftedCase | None = None) -> CaseReview:
        """Tag a case as reviewed, with its question and answer as a person edited them."""
        if edited and not edited.question.strip():
            raise InputError("the question is empty")
        with take_turn(self._project.home, DRAFTED):
            records = self._records()
            at = self._position(records, case_id)
            before = records[at]
            after = before | {"tags": list(dict.fromkeys([*as_list(before.get("tags")), REVIEWED]))}
            if edited:
                after["question"] = edited.question.strip()
            if edited and edited.answer != DraftedCase.of(before).answer:
                if not has_words(split_words(edited.quote), split_words(edited.answer)):
                    raise InputError("the answer must be words of the quote")
                after["expect"] = before["expect"] | {"says": edited.answer.strip()}
            records[at] = after
            write_jsonl(self.path, records)
        return CaseReview(at, before, after)

    def requote(self, quotes: Mapping[str, str]) -> None:
        """Give cases new quotes, by their ids. Each is then to be reviewed again."""
        if not quotes:
            return
        with take_turn(self._project.home, DRAFTED):
            records = self._records()
            for case_id, quote in quotes.items():
                record = records[self._position(records, case_id)]
                record["expect"]["quote"] = quote
                record["tags"] = [tag for tag in as_list(record.get("tags")) if tag != REVIEWED]
            write_jsonl(self.path, records)

    def drop(self, case_id: str) -> CaseReview:
        """Move a case out of the suite, and remember not to draft it again."""
        with take_turn(self._project.home, DRAFTED):
            records = self._records()
            at = self._position(records, case_id)
            before = records.pop(at)
            append_lines(self._dropped_path, [json_line({"version": VERSION, **before})])
            write_jsonl(self.path, records)
        return CaseReview(at, before, None)

    def undo(self, decision: CaseReview) -> None:
        case_id = DraftedCase.of(decision.before).id
        with take_turn(self._project.home, DRAFTED):
            records = self._records()
            if decision.after is None:
                records.insert(decision.position, decision.before)
            elif decision.after in records:
                records[records.index(decision.after)] = decision.before
            else:
                raise StateError(f"{case_id} has been changed since", code="STALE")
            write_jsonl(self.path, records)
            if decision.after is None:
                dropped = read_versioned_lines(self._dropped_path, VERSION)
                write_jsonl(self._dropped_path, [d for d in dropped if d.get("id") != case_id])

    def _records(self) -> list[Record]:
        has_some = self.path.is_file() and self.path.stat().st_size
        return [record.data for record in read_records(self.path)] if has_some else []

    def _position(self, records: list[Record], case_id: str) -> int:
        for at, record in enumerate(records):
            if DraftedCase.of(record).id == case_id:
                return at
        raise StateError(f"{shown_path(self.path)} has no case '{case_id}'", code="STALE")


def _find_check(project: Project, suite: str, wanted: dict[str, Any]) -> str | None:
    """A check that does the same under whatever name, and preferably one of the suite's own."""
    checks, settings = project.config.checks, project.config.suites.get(suite)
    for name in [*(settings.checks if settings else ()), *checks]:
        check = checks[name]
        options = {key: value for key, value in check.options.items() if key != "ignore_case"}
        found = {"type": check.type, "from": check.from_, **options}
        if check.of == "text" and found == {k: v for k, v in wanted.items() if k != "ignore_case"}:
            return name
    return None


def _choose_target(project: Project) -> str | None:
    """The first target that retrieves, or else the first of all."""
    targets = project.config.targets
    return next((name for name in targets if targets[name].retrieve), next(iter(targets), None))
