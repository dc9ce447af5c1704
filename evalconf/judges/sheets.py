"""Labels from a person who has no terminal: a page or a spreadsheet, sent out and read back."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import orjson
from msgspec import Struct, to_builtins

from evalconf.core.errors import InputError, StateError, UndecidedError, notify
from evalconf.core.fields import as_text
from evalconf.core.files import (
    check_version,
    replace_file,
    shown_path,
    write_atomically,
    write_failure,
)
from evalconf.core.hashing import digest
from evalconf.core.records import Record, read_records
from evalconf.core.tables import csv_line, unguarded_cell
from evalconf.core.text import excerpt, loose_form, plural, printable
from evalconf.judges.labelling import GivenLabel, load_workload, set_labels
from evalconf.judges.measurement import shown_to_judge
from evalconf.project.labels import Draft, no_drafts_error, questions_of, read_drafts
from evalconf.project.loading import Project
from evalconf.project.settings import JudgeSettings

VERSION = 1
_COLUMNS = ("draft_id", "verdict", "reason", "judge_question", "draft", "stamp")
_NO_QUESTION = "Is this draft good enough to pass?"
# The format's version, and hashes of the question, the draft's id and what was shown of it.
_STAMP = re.compile(r"v(\d{1,4})-([0-9a-f]{8})-([0-9a-f]{10})-([0-9a-f]{8})")

_YES = "yes y pass passed ok okay true 1 + ja j wahr oui vrai sí si sim ✓ ✔ ✅ 👍"
_NO = "no n fail failed false 0 nein falsch non faux não nee ✗ ✘ ❌ 👎"
_VERDICTS = dict.fromkeys(_YES.split(), "pass") | dict.fromkeys(_NO.split(), "fail")
_UNANSWERED = ("", "?", "??", "???", "n/a", "na", "skip", "unsure", "not sure", "don't know")
_MISTAKES_SHOWN = 20
_LETTERS_COMPARED = 200
_FEWEST_LETTERS_COMPARED = 20  # a spreadsheet may turn a shorter text into a number or a date
_LONGEST_CELL = 32_000  # Excel holds no more


class _SheetRow(Struct, frozen=True):
    """One draft as a labeller sees it. It holds no verdict and no pile."""

    draft_id: str
    draft: str
    shown: dict[str, str]
    stamp: str


class ExportedSheet(Struct, frozen=True):
    """How many drafts went into a sheet."""

    drafts: int
    unlabelled: int  # of those. They come first.


class ImportedLabels(Struct, frozen=True):
    """What became of the rows of a sheet."""

    added: int
    changed: int  # this person had said something else
    unchanged: int
    unanswered: int
    disputed: list[str]  # the drafts of the sheet on which people disagree


def export_sheet(
    project: Project, judge: str, path: Path, *, person: str = "", size: int | None = None
) -> ExportedSheet:
    """Write a judge's drafts for labelling, less those that `person` has labelled already."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", ".xlsx", ".csv"):
        raise InputError(
            f"{shown_path(path)}: the name does not say which kind of file to write",
            hint="end it in .html for a page, or in .xlsx or .csv for a spreadsheet",
        )
    if suffix in (".xlsx", ".csv") and path.exists() and not _is_blank_sheet(path):
        raise InputError(
            f"{shown_path(path)} exists already, and may hold somebody's work",
            hint="choose another name, or delete the file",
            code="FILES_EXIST",
        )
    settings = project.config.judges[judge]
    drafts = _choose_drafts(project, judge, person)[:size]
    asked = _question_hash(judge, settings.question)
    rows = [_sheet_row(settings, draft, asked) for draft in drafts]
    question = settings.question or _NO_QUESTION
    if suffix == ".csv":
        # Without the byte-order mark, Excel does not read the file as UTF-8.
        write_atomically(path, ["\ufeff", *map(csv_line, _tabulate_drafts(question, rows))])
    elif suffix == ".xlsx":
        _write_workbook(path, _tabulate_drafts(question, rows))
    else:
        write_atomically(path, _page(judge, question, rows, person))
    return ExportedSheet(len(drafts), sum(map(_lacks_label, drafts)))


def _is_blank_sheet(path: Path) -> bool:
    with suppress(InputError):
        rows = [record.data for record in read_records(path, known=_COLUMNS)]
        return all("stamp" in row and not (row.get("verdict") or row.get("reason")) for row in rows)
    return False


def _lacks_label(draft: Draft) -> bool:
    return draft.label is None or draft.is_outdated


def _choose_drafts(project: Project, judge: str, person: str) -> list[Draft]:
    """In a random order, which tells nothing of piles. Those that lack a label come first."""
    work = load_workload(project, judge, person)
    if not work.drafts:
        raise no_drafts_error(project, judge)
    me = loose_form(person)
    drafts = [one for one in work.drafts if me not in one.verdicts.by_person or one.is_outdated]
    if not drafts:
        raise InputError(
            f"{person} has labelled every draft of '{judge}'",
            hint=f"`evalconf judge drafts {judge} --from latest` adds more",
            code="NOTHING_SELECTED",
        )
    return sorted(drafts, key=lambda draft: not _lacks_label(draft))


def _sheet_row(settings: JudgeSettings, draft: Draft, question_hash: str) -> _SheetRow:
    shown = _shown(settings, draft)
    stamp = f"v{VERSION}-{question_hash}-{draft.key}-{_content_hash(draft, shown)}"
    return _SheetRow(draft_id=draft.id, draft=draft.text, shown=shown, stamp=stamp)


def _shown(settings: JudgeSettings, draft: Draft) -> dict[str, str]:
    try:
        return shown_to_judge(settings, draft)
    except UndecidedError as error:
        raise InputError(
            f"{draft.place}: {error}",
            hint="give the draft that field, or correct the judge's `sees`",
        ) from None


def _question_hash(judge: str, question: str | None) -> str:
    return digest(loose_form(question or judge))[-8:]


def _content_hash(draft: Draft, shown: dict[str, str]) -> str:
    return digest([draft.text, shown])[-8:]


def _tabulate_drafts(question: str, rows: Sequence[_SheetRow]) -> list[list[str]]:
    """The header and the rows, in the order in which a person reads and fills them."""
    fields = list(dict.fromkeys(field for row in rows for field in row.shown))
    own = {_letters(name) for name in _COLUMNS}
    titles = [f"given {field}" if _letters(field) in own else field for field in fields]
    table = [["draft_id", "judge_question", *titles, "draft", "verdict", "reason", "stamp"]]
    for row in rows:
        shown = [row.shown.get(field, "") for field in fields]
        table.append([row.draft_id, question, *shown, row.draft, "", "", row.stamp])
    return table


def _write_workbook(path: Path, table: list[list[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "Labels", "A2"
    wrapped, to_fill = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", "FFF8D6")
    for line, cells in enumerate(table, 1):
        for column, (title, text) in enumerate(zip(table[0], cells, strict=True), 1):
            if len(text) > _LONGEST_CELL:
                text = f"{text[:_LONGEST_CELL]}… (cut off, since a cell holds no more)"
            cell = sheet.cell(line, column, printable(text) or None)
            cell.alignment = wrapped
            if text:  # neither a formula now, nor once somebody has clicked into it
                cell.data_type, cell.quotePrefix = "s", True
            if line == 1:
                cell.font = Font(bold=True)
            elif title in ("verdict", "reason"):
                cell.fill, cell.number_format = to_fill, "@"
    for column, texts in enumerate(zip(*table, strict=True), 1):
        width = 30 if texts[0] == "reason" else min(max(map(len, texts)) + 3, 60)
        sheet.column_dimensions[get_column_letter(column)].width = width
    verdicts = get_column_letter(table[0].index("verdict") + 1)
    choice = DataValidation(
        type="list", formula1='"yes,no"', prompt="yes or no", showInputMessage=True
    )
    choice.add(f"{verdicts}2:{verdicts}{len(table)}")
    sheet.add_data_validation(choice)
    book.save(saved := BytesIO())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_file(path.resolve()) as file:
            file.buffer.write(saved.getvalue())
    except OSError as error:
        raise write_failure(path, error) from None


def _page(judge: str, question: str, rows: Sequence[_SheetRow], person: str) -> str:
    sheet: dict[str, object] = {"judge": judge, "question": question, "drafts": to_builtins(rows)}
    # The page keeps its progress under this, so that no other sheet's answers show.
    sheet["id"] = digest([person, sorted(row.stamp for row in rows)])[-12:]
    # With no `<` in it, no text can end the element that holds it.
    data = orjson.dumps(sheet).decode().replace("<", "\\u003c")
    page = files(__package__).joinpath("labelling.html").read_text("utf-8")
    return page.replace("SHEET_AS_JSON", data)


def import_sheet(project: Project, judge: str, path: Path, person: str) -> ImportedLabels:
    """Add a sheet's verdicts as this person's labels. If any row is wrong, nothing is added."""
    if not person.strip():
        raise InputError("--by is empty", hint="give the name of the person who labelled")
    if path.suffix.lower() in (".html", ".htm"):
        raise InputError(
            f"{shown_path(path)} is the page for labelling, which holds no answers",
            hint='ask for the file that its button "Save my answers" writes',
        )
    reader = _SheetReader(project, judge, path)
    given = reader.read()
    changes = Counter(set_labels(project, judge, given, person.strip()))
    ids = {one.draft.id for one in given}
    return ImportedLabels(
        added=changes["added"],
        changed=changes["changed"],
        unchanged=changes["unchanged"],
        unanswered=reader.unanswered,
        disputed=[d.id for d in read_drafts(project, judge) if d.id in ids and d.verdicts.disputed],
    )


class _Stamp(NamedTuple):
    question: str
    draft_key: str
    content: str


class _SheetReader:
    """Reads a filled sheet, and holds each row against the judge's drafts as they are today."""

    def __init__(self, project: Project, judge: str, path: Path) -> None:
        self.unanswered = 0
        self._judge, self._path, self._settings = judge, path, project.config.judges[judge]
        self._by_id = {draft.id: draft for draft in read_drafts(project, judge)}
        self._by_key = {draft.key: draft for draft in self._by_id.values()}
        self._wordings = questions_of(project, judge).wordings

    def read(self) -> list[GivenLabel]:
        given: dict[str, tuple[GivenLabel, Record]] = {}
        mistakes, changed = [], []
        for record, stamp in self._read_rows():
            typed = _cell(record, "verdict")
            word = loose_form(typed).strip(" .!'\"\ufe0f")
            if word in _UNANSWERED:
                self.unanswered += 1
            elif word not in _VERDICTS:
                mistakes.append(f"{record.place}: '{excerpt(typed, 40)}' is neither yes nor no")
            elif (draft := self._draft_of(record, stamp)) is None:
                name = excerpt(_cell(record, "draft_id"), 40)
                changed.append(f"{record.place}: '{self._judge}' has no draft '{name}'")
            elif cause := self._find_difference(record, stamp, draft):
                changed.append(f"{record.place}: {cause}")
            else:
                label = GivenLabel(draft, _VERDICTS[word], _cell(record, "reason"))
                first, earlier = given.setdefault(draft.id, (label, record))
                if first.verdict != label.verdict:
                    other = f"the opposite verdict on line {earlier.line}"
                    mistakes.append(f"{record.place}: '{draft.id}' has {other}")
        if changed:
            raise StateError(
                f"no label was added, because {plural(len(changed), 'verdict')} may be about "
                "another draft than the one that the judge has today",
                details=changed[:_MISTAKES_SHOWN],
                hint="delete those rows to import the rest, or send a new sheet: "
                f"`evalconf judge export {self._judge} -o FILE`",
                code="STALE",
            )
        if mistakes:
            raise InputError(
                f"no label was added, because of {plural(len(mistakes), 'unclear verdict')}",
                details=mistakes[:_MISTAKES_SHOWN],
                hint="write yes or no, or leave the cell empty; other words go under `reason`",
            )
        if not given:
            raise InputError(
                f"{shown_path(self._path)}: no row has a verdict",
                hint="write yes or no in the column `verdict`, and save the file",
                code="NOTHING_SELECTED",
            )
        return [label for label, _ in given.values()]

    def _read_rows(self) -> Iterator[tuple[Record, _Stamp | None]]:
        for record in read_records(self._path, known=_COLUMNS):
            for column in ("draft_id", "verdict"):
                if column not in record.data:
                    raise record.error(
                        f"'{column}' is missing (the columns there: {', '.join(record.data)})",
                        "keep the header that `evalconf judge export` wrote",
                    )
            stamp = self._stamp_of(record)
            self._require_same_question(record, stamp)
            yield record, stamp

    def _stamp_of(self, record: Record) -> _Stamp | None:
        if not (text := _cell(record, "stamp")):
            notify(
                f"{shown_path(self._path)}: rows with no `stamp` are taken on trust, since only "
                "that shows for which question and drafts a sheet was made"
            )
            return None
        if not (found := _STAMP.fullmatch(text.lower())):
            raise record.error(
                f"the stamp '{excerpt(text, 40)}' is not as evalconf wrote it",
                "copy that cell back from the sheet that you sent",
            )
        check_version(self._path, int(found[1]), VERSION)
        return _Stamp(question=found[2], draft_key=found[3], content=found[4])

    def _require_same_question(self, record: Record, stamp: _Stamp | None) -> None:
        question, asked = self._settings.question, _cell(record, "judge_question")
        hashes = {_question_hash(self._judge, one) for one in self._wordings}
        reads_the_same = _letters(asked) in {_letters(w or _NO_QUESTION) for w in self._wordings}
        if (stamp and stamp.question not in hashes) or (asked and not reads_the_same):
            raise StateError(
                f"{record.place}: this sheet answers another question than '{self._judge}' asks",
                details=[
                    f"the sheet: {asked or 'does not say which'}",
                    f"the judge: {question or _NO_QUESTION}",
                ],
                hint="name the judge that it was made for, or send a new sheet: "
                f"`evalconf judge export {self._judge} -o FILE`",
                code="STALE",
            )

    def _draft_of(self, record: Record, stamp: _Stamp | None) -> Draft | None:
        """The stamp finds it also where a spreadsheet has turned the id 007 into 7."""
        if stamp:
            return self._by_key.get(stamp.draft_key)
        return self._by_id.get(_cell(record, "draft_id"))

    def _find_difference(self, record: Record, stamp: _Stamp | None, draft: Draft) -> str | None:
        """Why the row's verdict may not be about this draft as it is."""
        if stamp and stamp.content != _content_hash(draft, _shown(self._settings, draft)):
            return f"'{draft.id}', or what the judge sees with it, has changed since the export"
        name = _cell(record, "draft_id")
        if name in self._by_id and name.lstrip("0") != draft.id.lstrip("0"):
            return f"'{name}' has the stamp of '{draft.id}'; was one column sorted alone?"
        seen, own = (
            _letters(text)[:_LETTERS_COMPARED] for text in (_cell(record, "draft"), draft.text)
        )
        if seen and len(own) >= _FEWEST_LETTERS_COMPARED and seen != own:
            return f"the text under `draft` is not that of '{draft.id}'"
        return None


def _cell(record: Record, column: str) -> str:
    value = record.data.get(column)
    return "" if value is None else unguarded_cell(as_text(value).strip())


def _letters(text: str) -> str:
    """What is left of a text however a spreadsheet has saved it."""
    return "".join(filter(str.isalnum, loose_form(text)))
