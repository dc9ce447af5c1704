"""What a case asks: the field that holds its request, and the drafts or traces like it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from evalconf.core.case import Case
from evalconf.core.fields import as_text, leaves, lookup
from evalconf.core.text import loose_form
from evalconf.project.cases import Dataset, has_cases
from evalconf.project.loading import Project

# In "Incident T-48213, 2026-03-09" the ticket's id names one situation, and the date does not.
_ID_IN_TEXT = re.compile(r"\b(?!\d{4}-\d\d-\d\d\b)(?=[\w-]*\d)\w[\w-]{3,}")
_DISTINCTIVE_CHARACTERS = 30
_NO_PART_OF_THE_QUESTION = {
    "retrieved",
    "customer",
    "draft",
    "sent",
    "source",
    "created",
    "tool_results",
    "model",
    "error",
    "session_id",
    "user_id",
}
_NO_PARTICULAR = re.compile(
    r"(.*_)?id|.*[a-z]Id|.*_at|created|timestamp|date|draft|source|retrieved|usage|model|error"
    r"|unread|steps|messages|history|tool_calls|tool_results"
)
_CASES_LOOKED_AT = 50
REQUEST_FIELDS = ("question", "query", "request", "input", "message", "body", "prompt", "task")
REFERENCE_FIELDS = (
    "expect.reference", "expect.answer", "expect.sent", "reference", "reference_answer",
    "ground_truth", "expected", "expect",
)  # fmt: skip
EVIDENCE_FIELDS = ("retrieved", "context", "contexts", "passages", "documents")
FROM_TRACE = "trace-"  # begins the id of a case that was made from a trace


class EvalCases:
    """Every suite's cases, indexed by their ids and their longer texts."""

    def __init__(self, project: Project) -> None:
        self._by_name: dict[str, str] = {}
        self._by_draft: dict[str, str] = {}
        self.situations: dict[str, list[str]] = {}  # the cases, by what they are about
        self._particulars: dict[str, dict[str, str]] = {}  # by case
        for suite in filter(partial(has_cases, project), project.config.suites):
            for case in Dataset(project, suite):
                label, source = f"{case.id} of '{suite}'", as_text(case.about.get("source", ""))
                inputs = case.inputs
                names = [case.id.removeprefix(FROM_TRACE), source, *_ID_IN_TEXT.findall(source)]
                self._by_name |= dict.fromkeys(filter(None, [*names, *_own_ids(inputs)]), label)
                self._by_draft[_draft(inputs)] = label
                self.situations.setdefault(situation_text(inputs), []).append(label)
                sent = lookup(case.fields, "expect.sent")
                self._particulars[label] = find_particulars({**inputs, "sent": sent})
        self._by_draft.pop("", None)
        self.situations.pop("", None)

    def find(self, record_id: str, record: Mapping[str, Any]) -> str | None:
        """The case that stands for the same situation, as `ID of 'SUITE'`."""
        names = [record_id, as_text(record.get("source") or ""), *_own_ids(record)]
        if named := next(filter(None, map(self._by_name.get, names)), None):
            return named
        about = situation_text(record)
        if not about:
            return self._by_draft.get(_draft(record))
        return self.situations[about][-1] if about in self.situations else None

    def find_same(self, record_id: str, record: Mapping[str, Any]) -> str | None:
        """Find the case that is this very record.

        Unlike `find`, it passes over a case of another trace, or with the same question, that
        differs.
        """
        found = self.find(record_id, record)
        if found is None or found.startswith(f"{FROM_TRACE}{record_id} of "):
            return found
        alike = self.situations.get(situation_text(record), [])
        if found in alike:
            return self.find_agreeing(alike, record)
        return self.find_agreeing([found], record) if found.startswith(FROM_TRACE) else found

    def find_agreeing(self, cases: Iterable[str], record: Mapping[str, Any]) -> str | None:
        """The first case that has no other value for any of the record's particulars."""
        own = find_particulars(record).items()
        for case in cases:
            if all(self._particulars[case].get(path, value) == value for path, value in own):
                return case
        return None


def find_particulars(record: Mapping[str, Any], parent: str = "") -> dict[str, str]:
    """What sets two like questions apart: short fields, figures, and the right answer, by path."""
    found: dict[str, str] = {}
    for field, value in record.items():
        if value is None or _NO_PARTICULAR.fullmatch(field):
            continue
        if isinstance(value, dict):
            found |= find_particulars(value, f"{parent}{field}.")
        elif field != "sent" and isinstance(value, str) and len(value) >= _DISTINCTIVE_CHARACTERS:
            found[parent + field] = " ".join(re.findall(r"\d+", value))
        else:
            found[parent + field] = loose_form(as_text(value))
    return found


def situation_text(record: Mapping[str, Any]) -> str:
    """What was asked, as one text. Empty where the record has only short fields."""
    return " ".join(sorted(set(_long_texts(record))))


def _draft(record: Mapping[str, Any]) -> str:
    return loose_form(as_text(record.get("draft") or ""))


def _own_ids(record: Mapping[str, Any]) -> list[str]:
    ids = (lookup(record, path) for path in ("ticket.id", "ticket_id", "draft_id"))
    return [as_text(one) for one in ids if one]


def _long_texts(record: Mapping[str, Any]) -> Iterator[str]:
    """Unrelated cases share passages and customers, and a draft is no part of the question."""
    for field, value in record.items():
        if field in _NO_PART_OF_THE_QUESTION or (field == "id" and "steps" in record):
            continue
        if isinstance(value, dict):
            yield from _long_texts(value)
        elif isinstance(value, str) and len(value) >= _DISTINCTIVE_CHARACTERS:
            yield loose_form(value)


def first_cases(project: Project, suite: str) -> list[Case]:
    """Enough of a suite's cases to tell how it names its fields."""
    if not has_cases(project, suite):
        return []
    return list(islice(Dataset(project, suite), _CASES_LOOKED_AT))


def find_request_field(project: Project, cases: Iterable[Case]) -> str | None:
    """The input that holds what is asked: one with a usual name, or else the one with most text."""
    outputs = {target.field for target in project.config.targets.values()}
    others = {*outputs, *REFERENCE_FIELDS, *EVIDENCE_FIELDS}
    lengths: dict[str, int] = {}
    for case in cases:
        for path, value in leaves(case.inputs):
            if isinstance(value, str) and path not in others:
                lengths[path] = lengths.get(path, 0) + len(value)

    def fitness(path: str) -> tuple[bool, int]:
        return path.split(".")[-1] in REQUEST_FIELDS, lengths[path]

    return max(lengths, key=fitness, default=None)
