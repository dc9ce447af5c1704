"""Recognising a draft or a trace that is also an eval case."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from evalconf.cases.case import inputs_of
from evalconf.cases.dataset import Dataset
from evalconf.common.fields import as_text, lookup
from evalconf.common.text import loose
from evalconf.config.project import Project

# In "Vorfall T-48213, 2026-03-09" the ticket's id names one situation, and the date does not.
_ID_IN_TEXT = re.compile(r"\b(?!\d{4}-\d\d-\d\d\b)(?=[\w-]*\d)\w[\w-]{3,}")
_DISTINCTIVE_CHARACTERS = 30


class EvalCases:
    """The ids and the longer texts of every suite's cases."""

    def __init__(self, project: Project) -> None:
        self._by_name: dict[str, str] = {}
        self._by_text: dict[str, str] = {}
        for suite in project.config.suites:
            for case in Dataset(project, suite):
                label, source = f"{case.id} of '{suite}'", as_text(case.data.get("source", ""))
                inputs = inputs_of(case.data)
                names = [case.id, source, *_ID_IN_TEXT.findall(source), *_own_ids(inputs)]
                self._by_name |= dict.fromkeys(filter(None, names), label)
                self._by_text |= dict.fromkeys(_long_texts(inputs), label)

    def find(self, record_id: str, record: Mapping[str, Any]) -> str | None:
        """The case that stands for the same situation, as `ID of 'SUITE'`."""
        names = [record_id, as_text(record.get("source") or ""), *_own_ids(record)]
        by_name = (self._by_name.get(name) for name in names)
        by_text = (self._by_text.get(text) for text in _long_texts(record))
        return next(filter(None, by_name), None) or next(filter(None, by_text), None)


def _own_ids(record: Mapping[str, Any]) -> list[str]:
    ids = (lookup(record, path) for path in ("ticket.id", "ticket_id", "draft_id"))
    return [as_text(one) for one in ids if one]


def _long_texts(record: Mapping[str, Any]) -> Iterator[str]:
    """Passages and a customer's details are shared by unrelated cases, so they say nothing."""
    for field, value in record.items():
        if field in ("retrieved", "customer", "subject"):
            continue
        if isinstance(value, dict):
            yield from _long_texts(value)
        elif isinstance(value, str) and len(value) >= _DISTINCTIVE_CHARACTERS:
            yield loose(value)
