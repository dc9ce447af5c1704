"""A judge's drafts, the labels on them, and the questions that those labels answered.

The files only grow, and git's union merge shuffles and doubles their lines, so nothing that
evalconf writes rests on the order of lines.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, ValidationError, convert, to_builtins

from evalconf.core.case import Case
from evalconf.core.environment import NEVER, now, parse_time
from evalconf.core.errors import InputError, UndecidedError, notify, suggest
from evalconf.core.fields import as_list, as_text
from evalconf.core.files import append_lines, check_version, read_lines, shown_path
from evalconf.core.hashing import digest, short_hash
from evalconf.core.json_files import json_line, parse_json
from evalconf.core.messages import read_passages
from evalconf.core.output import Output, fields_seen
from evalconf.core.records import Record, read_choice, read_records
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import loose_form
from evalconf.project.loading import Project
from evalconf.store.database import take_turn

VERSION = 2
PILES = ("build", "dev", "sealed")  # from the most seen to the least
VERDICTS = ("pass", "fail")

QUESTIONS_VERSION = 1

DRAWN = "drawn_from_run"
LABEL_FIELDS = (
    "draft_id", "id", "source", "pile", "verdict", "reason", "question", "labelled_by", "labelled",
)  # fmt: skip
_Rows = dict[str, list[tuple[Record, bool]]]  # by draft, each with whether it is an addition

DraftLine = dict[str, Any]


class Label(Struct, frozen=True):
    """One person's verdict on a draft, or their settlement of a dispute about it."""

    verdict: str  # empty where its giver took it back
    reason: str = ""
    question: str = ""  # the wording that it answered
    by: str = ""
    when: datetime = NEVER
    settles: tuple[str, ...] = ()  # of a settlement: the keys of the labels that it was made on

    @property
    def key(self) -> str:
        made = f", settled {self.when.isoformat()}" if self.settles else ""
        return f"{loose_form(self.by)}: {self.verdict}{made}"

    def is_outdated(self, question: str | None) -> bool:
        return bool(question and self.question) and loose_form(self.question) != loose_form(
            question or ""
        )


class Verdicts(NamedTuple):
    """What all the rows on one draft come to."""

    latest: tuple[Label, ...] = ()  # each person's last label and last settlement, the oldest first
    heard: tuple[Label, ...] = ()  # those that stand, less older wordings once the new has a label
    pile: str = ""

    @property
    def standing(self) -> list[Label]:
        """The labels that no settlement has decided on."""
        settled = {key for label in self.heard for key in label.settles}
        return [label for label in self.heard if label.key not in settled]

    @property
    def disputed(self) -> bool:
        return len({label.verdict for label in self.standing}) > 1

    @property
    def by_person(self) -> dict[str, Label]:
        """What each person said alone, which a settlement does not change."""
        return {loose_form(one.by): one for one in self.heard if one.by and not one.settles}

    def last_of(self, person: str, *, settlement: bool = False) -> Label | None:
        own = (one for one in self.latest if loose_form(one.by) == loose_form(person))
        return next((one for one in own if bool(one.settles) == settlement), None)


class _Row(NamedTuple):
    label: Label | None
    pile: str
    is_added: bool  # to a file that evalconf does not rewrite
    is_logged: bool  # in format 2, where a change is a new row
    record: Record

    @property
    def rank(self) -> tuple[bool, bool, datetime]:
        return self.is_added, self.is_logged, self.label.when if self.label else NEVER


def _sum_up_verdicts(
    draft_id: str, records: Sequence[tuple[Record, bool]], question: str | None
) -> Verdicts:
    """Sum up the rows on a draft. Each comes with whether it is from the file of additions."""
    rows = [_read_row(*record) for record in records]
    if not any("verdict" in row.record.data for row in rows):
        record = rows[0].record
        raise record.error(f"'verdict' is missing (the fields there: {', '.join(record.data)})")
    piled = [row for row in rows if row.pile]
    piled = [row for row in piled if row.is_added] or piled
    # Where two branches dealt differently, a draft that either has shown cannot be sealed.
    pile = min((row.pile for row in piled), key=PILES.index, default="")
    if any(row.label and row.is_added and not row.is_logged for row in rows):
        rows = [row for row in rows if row.is_added]  # in format 1, an addition was a correction
    latest = sorted(_keep_latest(draft_id, rows), key=lambda one: (one.when, loose_form(one.by)))
    given = [label for label in latest if label.verdict]
    given = [label for label in given if label.by] or given  # an unsigned label is nobody's view
    heard = [label for label in given if not label.is_outdated(question)] or given
    return Verdicts(tuple(latest), tuple(heard), pile)


def _keep_latest(draft_id: str, rows: Iterable[_Row]) -> list[Label]:
    kept: dict[tuple[str, bool], _Row] = {}
    for row in sorted(rows, key=lambda row: row.rank):
        if (label := row.label) is None:
            continue
        person = loose_form(label.by)
        for (other, _), old in kept.items():
            # Only a time, or another name, explains two verdicts.
            is_explained = (
                old.rank != row.rank or row.is_logged or (other and person and other != person)
            )
            if old.label and old.label.verdict != label.verdict and not is_explained:
                raise row.record.error(
                    f"'{draft_id}' has the verdict {label.verdict} here, "
                    f"but {old.label.verdict} on line {old.record.line}",
                    "keep one of the two lines, or name each one's person in `labelled_by`",
                )
        kept[person, bool(label.settles)] = row
    return [row.label for row in kept.values() if row.label]


def _read_row(record: Record, is_added: bool) -> _Row:
    data = record.data
    if isinstance(version := data.get("version"), int):
        check_version(record.path, version, VERSION)
    verdict, pile = read_choice(record, "verdict", VERDICTS), read_choice(record, "pile", PILES)
    is_logged = version == VERSION
    # In people's own files, a row with an empty verdict is a draft that awaits its label.
    if not (verdict or (is_logged and "verdict" in data)):
        return _Row(label=None, pile=pile, is_added=is_added, is_logged=is_logged, record=record)
    reason, question, by = (
        as_text(data.get(field) or "") for field in ("reason", "question", "labelled_by")
    )
    settles = tuple(map(as_text, as_list(data.get("settles") or [])))
    label = Label(
        verdict=verdict,
        reason=reason,
        question=question,
        by=by.strip(),
        when=parse_time(data.get("labelled")),
        settles=settles,
    )
    return _Row(label=label, pile=pile, is_added=is_added, is_logged=is_logged, record=record)


class _Line(Struct, omit_defaults=True):
    version: int
    question: str
    drafts: str = ""  # the keys of those whose labels name no question, and answered this one
    rewords: list[str] = []  # the wordings that a person confirmed to mean the same
    by: str = ""
    when: str = ""


class Questions:
    """The wordings of a judge's question that mean the same, kept in `questions.jsonl`."""

    def __init__(self, folder: Path, question: str | None) -> None:
        """`question` is today's wording."""
        self.path, self.question = folder / "questions.jsonl", question or ""
        lines = self._read()
        groups = [set(map(loose_form, [line.question, *line.rewords])) for line in lines]
        # The loose forms of today's question, and of all that were confirmed to mean the same.
        self.wordings = {loose_form(self.question)}
        while joined := [one for one in groups if one & self.wordings and not one <= self.wordings]:
            self.wordings.update(*joined)
        lines.sort(key=lambda line: loose_form(line.question) in self.wordings)
        self._assumed = {key: line.question for line in lines for key in line.drafts.split()}

    def answered(self, draft_key: str, named: str) -> str:
        """The question that a label answered, in today's wording if it means the same."""
        question = named or self._assumed.get(draft_key, "")
        return self.question if question and loose_form(question) in self.wordings else question

    def assume(self, draft_keys: Iterable[str]) -> None:
        """Note that these labels, which name no question, answer today's."""
        if self.question and (new := sorted(set(draft_keys) - self._assumed.keys())):
            self._add(_Line(QUESTIONS_VERSION, self.question, drafts=" ".join(new)))

    def confirm(self, wordings: list[str], by: str) -> None:
        self._add(_Line(QUESTIONS_VERSION, self.question, rewords=wordings, by=by, when=now()))

    def _add(self, line: _Line) -> None:
        append_lines(self.path, [json_line(to_builtins(line))])

    def _read(self) -> list[_Line]:
        lines = []
        for number, text in enumerate(read_lines(self.path) if self.path.exists() else (), 1):
            if text.strip():
                try:
                    line = convert(parse_json(text, self.path, number), _Line)
                except ValidationError as error:
                    cause = f"{shown_path(self.path)}:{number}: this line is damaged: {error}"
                    raise InputError(cause, hint="restore it from git") from None
                check_version(self.path, line.version, QUESTIONS_VERSION)
                lines.append(line)
        return lines


class DraftOrigin(Struct, frozen=True, omit_defaults=True):
    """The run that a draft was taken from."""

    run: str = ""
    target: str = ""
    pins: str = ""  # a digest of the target's
    pile: Literal["", "dev"] = ""  # set where the draw was not left to chance alone

    @property
    def name(self) -> str:
        return f"{self.target}@{self.pins}"


@dataclass(frozen=True)
class Draft:
    """An output that is kept for measuring a judge, with its labels."""

    id: str
    source: str
    text: str
    fields: dict[str, Any]  # what a case would hold
    place: str
    drawn: DraftOrigin = field(default_factory=DraftOrigin)
    verdicts: Verdicts = field(default_factory=Verdicts)
    is_outdated: bool = False  # its label answered another question than the judge's

    @cached_property
    def label(self) -> Label | None:
        """The label that counts. While people disagree that is the first, and earns no trust."""
        return next(iter(self.verdicts.standing), None)

    @property
    def pile(self) -> str:
        return (self.verdicts.pile or self.drawn.pile) if self.label else ""

    @property
    def fails(self) -> bool:
        return self.label is not None and self.label.verdict == "fail"

    @property
    def key(self) -> str:
        """A hash that stands for the draft in a calibration, so as to give no disagreement away."""
        return digest(self.id)[-10:]


def judge_folder(project: Project, judge: str) -> Path:
    return project.root / "judges" / judge


def questions_of(project: Project, judge: str) -> Questions:
    """The wordings of a judge's question that count as today's."""
    return Questions(judge_folder(project, judge), project.config.judges[judge].question)


def given_path(project: Project, judge: str, kind: str) -> Path:
    """The file of `drafts` or `labels` that evals.yaml names, or the usual one."""
    name = getattr(project.config.judges[judge], kind)
    return project.root / name if name else judge_folder(project, judge) / f"{kind}.jsonl"


def writable_path(project: Project, judge: str, kind: str) -> Path:
    """The file that new drafts or labels go to.

    Rewriting a spreadsheet would lose its layout, so additions to one go beside it.
    """
    path = given_path(project, judge, kind)
    is_lines = path.suffix.lower() in (".jsonl", ".ndjson")
    # A row that holds only a label has no place among drafts.
    is_own = kind == "drafts" or path != given_path(project, judge, "drafts")
    return path if is_lines and is_own else path.with_name(f"{path.stem}.added.jsonl")


def read_drafts(project: Project, judge: str) -> list[Draft]:
    """Every draft, in the file's order, with its label if it has one."""
    settings = project.config.judges[judge]
    paths = [*settings.sees, *(settings.when.where if settings.when else ()), settings.trust.by]
    known = ["draft_id", "id", "source", "retrieved", *filter(None, paths)]
    known += [path.partition(".")[0] for path in known]
    drafts: dict[str, Draft] = {}
    for record in _records(project, judge, "drafts", known=known, required=["draft"]):
        draft = _read_draft(record)
        first = drafts.setdefault(draft.id, draft)
        if first is not draft and _content(first) != _content(draft):
            raise record.error(f"the id '{draft.id}' is already taken, at {first.place}")
        if draft.drawn.pile:
            drafts[draft.id] = draft
    rows = _read_label_rows(project, judge, drafts)
    for draft_id, ((record, _), *_) in rows.items():
        if draft_id not in drafts:
            file = shown_path(given_path(project, judge, "drafts"))
            nearest = suggest(draft_id, drafts)
            guess = nearest if nearest.endswith("?") else ""
            raise record.error(f"{file} has no draft '{draft_id}'{guess}")
    questions = questions_of(project, judge)
    return [_attach_labels(draft, rows, questions) for draft in drafts.values()]


def with_labels(project: Project, judge: str, drafts: Sequence[Draft]) -> list[Draft]:
    """The same drafts with their labels as they are now, which is quicker than reading both."""
    rows = _read_label_rows(project, judge, {draft.id for draft in drafts})
    questions = questions_of(project, judge)
    return [_attach_labels(draft, rows, questions) for draft in drafts]


def read_draft_id(record: Record) -> str:
    if not (draft_id := record.name("draft_id") or record.name("id")):
        raise record.error(f"'draft_id' is missing (the fields there: {', '.join(record.data)})")
    return draft_id


def outdated_drafts(drafts: Sequence[Draft]) -> list[Draft]:
    """Those whose labels answered another wording of the judge's question."""
    return [draft for draft in drafts if draft.is_outdated]


def disputed_drafts(drafts: Sequence[Draft]) -> list[Draft]:
    """Those whose labellers disagree, and that nobody has settled."""
    return [draft for draft in drafts if draft.verdicts.disputed]


def require_labelled(project: Project, judge: str, drafts: list[Draft]) -> list[Draft]:
    """Give the drafts that have a label. It is an error if there is none."""
    if labelled := [draft for draft in drafts if draft.label]:
        return labelled
    if not drafts:
        raise no_drafts_error(project, judge)
    raise InputError(
        f"{shown_path(given_path(project, judge, 'labels'))}: there are no labels for '{judge}'",
        hint=f"label its drafts {ways_to_label(judge)}",
    )


def ways_to_label(judge: str) -> str:
    """The end of a sentence that asks for labels."""
    export = f"evalconf judge export {judge} -o {judge}.csv"
    return f"with `evalconf tui --judge {judge}`, or without a terminal with `{export}`"


def no_drafts_error(project: Project, judge: str) -> InputError:
    return InputError(
        f"{shown_path(given_path(project, judge, 'drafts'))}: there are no drafts for '{judge}'",
        hint=f"take some answers of a run with `evalconf judge drafts {judge} --from latest`",
    )


def _records(
    project: Project, judge: str, kind: str, known: Sequence[str], required: Sequence[str] = ()
) -> Iterator[Record]:
    for path in dict.fromkeys(way(project, judge, kind) for way in (given_path, writable_path)):
        if path.exists():
            yield from read_records(path, known=known, required=required, literals=["retrieved"])


def _read_draft(record: Record) -> Draft:
    draft_id = read_draft_id(record)
    # Where drafts and labels share a file, a Python judge must not be handed the answer.
    hidden = ("draft", "verdict", "reason", "pile")
    fields = {name: value for name, value in record.data.items() if name not in hidden}
    try:
        fields["retrieved"] = to_builtins(list(read_passages(fields.get("retrieved")) or ()))
    except UndecidedError as error:
        raise record.error(str(error)) from None
    try:
        drawn = convert(fields.pop(DRAWN, None) or {}, DraftOrigin)
    except ValidationError as error:
        raise record.error(f"'{DRAWN}' is damaged: {error}", "restore the line from git") from None
    text = as_text(record.data["draft"])
    return Draft(
        id=draft_id,
        source=record.name("source") or draft_id,
        text=text,
        fields=fields,
        place=record.place,
        drawn=drawn,
    )


def _content(draft: Draft) -> tuple[str, dict[str, Any]]:
    """Equal for a line that a merge has doubled, and for a draft that is listed for each person."""
    return draft.text, {k: v for k, v in draft.fields.items() if k not in LABEL_FIELDS}


def _read_label_rows(project: Project, judge: str, drafts: Collection[str]) -> _Rows:
    rows: _Rows = defaultdict(list)
    given = given_path(project, judge, "labels")
    for record in _records(project, judge, "labels", known=list(LABEL_FIELDS), required=[]):
        rows[read_draft_id(record)].append((record, record.path != given))
    for path in _find_earlier_labels(project, judge):
        own: _Rows = defaultdict(list)
        for record in read_records(path, known=list(LABEL_FIELDS)):
            if "draft" not in record.data and read_draft_id(record) in drafts:
                own[read_draft_id(record)].append((record, False))
        for draft_id, more in own.items():
            if any("verdict" in record.data for record, _ in (*more, *rows.get(draft_id, ()))):
                both = [*rows[draft_id], *more]
                rows[draft_id] = list(map(_sign, both)) if len(both) > len(more) else both
    return rows


def _find_earlier_labels(project: Project, judge: str) -> list[Path]:
    """The files that evalconf wrote labels to before `labels` named another. They still count."""
    folder = judge_folder(project, judge)
    ways = (given_path, writable_path)
    in_use = {way(project, judge, kind) for way in ways for kind in ("drafts", "labels")}
    paths = [folder / "labels.jsonl", *sorted(folder.glob("*.added.jsonl"))]
    paths = [path for path in paths if path not in in_use and path.exists()]
    if paths and (usual := folder / "drafts.jsonl") not in in_use and usual.exists():
        notify(
            f"{shown_path(paths[0])} does not count, since `drafts` does not name "
            f"{shown_path(usual)}"
        )
        return []
    return paths


def _sign(row: tuple[Record, bool]) -> tuple[Record, bool]:
    """Where two files label one draft, each is somebody's view, so that they can disagree."""
    record, is_added = row
    by = record.data.get("labelled_by") or record.path.name
    return msgspec.structs.replace(record, data=record.data | {"labelled_by": by}), is_added


def _attach_labels(draft: Draft, rows: _Rows, questions: Questions) -> Draft:
    if not (own := rows.get(draft.id)):
        return replace(draft, verdicts=Verdicts(), is_outdated=False)
    source = next(filter(None, (record.name("source") for record, _ in own[::-1])), draft.source)
    for record, _ in own:
        named = as_text(record.data.get("question") or "")
        if question := questions.answered(draft.key, named):
            record.data["question"] = question
    verdicts = _sum_up_verdicts(draft.id, own, questions.question)
    is_outdated = any(label.is_outdated(questions.question) for label in verdicts.standing)
    return replace(draft, source=source, verdicts=verdicts, is_outdated=is_outdated)


def add_drafts(project: Project, judge: str, drafts: Iterable[DraftLine]) -> int:
    """Add the drafts that the judge does not have yet, and give how many those were."""
    path = writable_path(project, judge, "drafts")
    with take_turn(project.home, f"{judge}.labels"):
        known = {draft.id for draft in read_drafts(project, judge)}
        if new := [json_line(row) for row in drafts if row["draft_id"] not in known]:
            append_lines(path, new)
    return len(new)


def writer_of(run: Run) -> DraftOrigin:
    """The run's target and its pins, as a draft from that run names them."""
    pins = run.pins
    of_target = to_builtins([pins.target, pins.model, pins.prompt, pins.code])
    return DraftOrigin(run=run.id, target=run.target, pins=short_hash(digest(of_target)))


def draft_of(run: Run, result: Result) -> DraftLine:
    """A result's output with all that a judge may be shown of it, in a draft's line."""
    assert result.output is not None
    return make_draft_of_output(run, result.case, result.output)


def make_draft_of_output(run: Run, case: Case, output: Output) -> DraftLine:
    from evalconf.core.redaction import Redactor

    seen = fields_seen(case, output)
    written = short_hash(digest([case.hash, output.text, output.trail()]))
    source = case.about.get("source") or f"{run.suite}/{case.id}"
    line: dict[str, Any] = {k: v for k, v in seen.items() if k not in ("id", "checks", "judge")}
    shared: DraftLine = Redactor().redact_for_others(line | {"draft": output.text})
    return shared | {
        "draft_id": f"{case.id}-{written}",
        "source": as_text(source),
        DRAWN: to_builtins(writer_of(run)),
    }


def shared_random(*of: str) -> float:
    """A random number in [0, 1) that is the same on every machine, so nobody need hand it out."""
    return int(digest(of)[-12:], 16) / 16**12


@dataclass(frozen=True)
class PileShares:
    """The shares of all labelled drafts that build and dev get. The sealed pile takes the rest."""

    build: float = 0.15
    dev: float = 0.35
