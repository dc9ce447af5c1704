"""A collection's eval set: questions, each with the place that should be retrieved for it."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from evalconf.checks.grounding import find_expected
from evalconf.core.chunk import TOP, Hit
from evalconf.core.errors import InputError
from evalconf.core.files import shown_path
from evalconf.core.hashing import digest
from evalconf.core.records import Record, read_records
from evalconf.project.loading import Project

_SOURCE, _RANGE, _REF = _EXPECTATIONS = ("expectedSource", "expectedOrdinalRange", "expectedRef")
_TYPED_RANGE = re.compile(r"\[?\s*(\d{1,9})(?:\s*(?:-|–|\.\.|,|;|to)\s*(\d{1,9}))?\s*\]?")


class Question(NamedTuple):
    """A question, with the place that a search should find for it."""

    text: str
    source: str | None
    ordinals: tuple[int, int] | None
    ref: str | None
    any_of: tuple[str, ...] = ()  # refs or quotes, as a `retrieval` check expects them
    cluster: str | None = None  # of the case that it was taken from
    case: str = ""  # that case's id
    origin: str = ""  # and its file and line

    def find_rank(self, hits: Sequence[Hit]) -> int | None:
        """The rank of the first hit that answers it."""
        if self.any_of:
            places = [at for one in self.any_of for at in find_expected(one, hits)]
        else:
            places = [
                at for at, hit in enumerate(hits) if self.is_at(hit.source, hit.ordinal, hit.ref)
            ]
        return min(places) + 1 if places else None

    def is_at(self, source: str, ordinal: int, ref: str) -> bool:
        """Whether a chunk is in the place that an eval set names."""
        return (
            self.source in (None, source)
            and self.ref in (None, ref, ref.removesuffix(f"#{TOP}"))
            and (self.ordinals is None or self.ordinals[0] <= ordinal <= self.ordinals[1])
        )

    @property
    def expected(self) -> str:
        span = f" [{self.ordinals[0]}–{self.ordinals[1]}]" if self.ordinals else ""
        return f"{self.ref or self.source or ' or '.join(self.any_of)}{span}"


class EvalSet(NamedTuple):
    """The questions that the gate tests a collection's search with."""

    questions: list[Question]

    @property
    def digest(self) -> str:
        """A hash of the questions. Their order and format are left out, as neither matters."""
        return digest(sorted(digest((*one[:4], *one.any_of)) for one in self.questions))


def load_eval_set(project: Project, collection: str) -> EvalSet:
    name = project.config.collections[collection].eval_set
    example = '[{"question": "What does a seat cost?", "expectedSource": "pricing.md"}]'
    if name is None:
        raise InputError(
            f"{project.place('collections', collection)}: has no eval_set, which the gate needs",
            hint=f"draft a suite with `evalconf cases draft faq --from {collection}`, or name a "
            f"file there that holds questions such as {example}",
        )
    path = project.root / name
    records = read_records(path, required=["question"], known=_EXPECTATIONS)
    if not (questions := [_read_question(record) for record in records]):
        raise InputError(
            f"{shown_path(path)}: holds no questions", hint=f"write some, as in {example}"
        )
    return EvalSet(questions)


def _read_question(record: Record) -> Question:
    for field in record.data.keys() - {"question", *_EXPECTATIONS}:
        # Ignoring a misspelt range would make the question easier than its author meant.
        if meant := get_close_matches(field, _EXPECTATIONS, n=1, cutoff=0.88):
            raise record.error(f"unknown field '{field}'; did you mean '{meant[0]}'?")
    if not (text := " ".join(record.name("question").split())):
        raise record.error("the question is empty")
    source = record.name(_SOURCE).replace("\\", "/").removeprefix("./")
    ref, ordinals = record.name(_REF), _read_ordinals(record, record.data.get(_RANGE))
    if not source and (ordinals or not ref):
        raise record.error(f"'{_SOURCE}' is missing", "give the document's path under `sources`")
    return Question(text, source or None, ordinals, ref or None)


def _read_ordinals(record: Record, value: Any) -> tuple[int, int] | None:
    if value in (None, "", []):
        return None
    typed = _TYPED_RANGE.fullmatch(str(value).replace("'", "").strip())
    if not typed:
        raise record.error(
            f"'{_RANGE}' must be two counts such as [140, 150] or 140-150, but is {value!r}",
            "a spreadsheet turns 3-4 into a date, but leaves [3, 4] alone",
        )
    first, last = int(typed[1]), int(typed[2] or typed[1])
    if first > last:
        raise record.error(f"'{_RANGE}' runs backwards, from {first} to {last}")
    return first, last
