"""The Triage page: a run's failures, with the filters and slices that narrow them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from evalconf.core.case import Case
from evalconf.core.errors import InputError
from evalconf.core.fields import as_list, as_text, leaves
from evalconf.core.result import CAUSES, Brief, Standing
from evalconf.core.run import Run
from evalconf.core.text import excerpt
from evalconf.reports.tables import SLICE_HEADERS, Slices, slice_results
from evalconf.runs.archive import Archive
from evalconf.store import results
from evalconf.store.results import Results, find_cases
from evalconf.traces import Notebook, NoteSubject

from . import case
from .case import CasePage
from .dialogs import Ask, Pick
from .page import Page
from .runs import most_urgent, newer_run
from .text import MUTED, WARN, Piece, align_rows, fit_width, join_with_dots, line, literal
from .widgets import Line, Reader, Rows

_PAGE = 100
FAILING = "failures and errors"
GROUPS = {
    FAILING: [Standing.NEW, Standing.KNOWN, Standing.ADVISORY, Standing.ERROR],
    "new failures": [Standing.NEW],
    "known failures": [Standing.KNOWN],
    "advisory failures": [Standing.ADVISORY],
    "errors": [Standing.ERROR],
    "fixed": [Standing.FIXED],
    "pass": [Standing.FIXED, Standing.FINE],
    "na": [Standing.FINE],
    "all cases": list(Standing),
}

Narrow = Callable[[tuple[str, str]], object]
_CASES_SAMPLED = 50
_LONGEST_VALUE = 40
_MOST_SLICES = 500
_FRAME_ROWS = 11  # of the dialog, around its rows
_MARGINS, _WIDEST = 14, 100
_FIGURES_WIDTH = 44  # up to the end of the interval


@dataclass(frozen=True)
class Filter:
    """Which of a run's cases are listed."""

    group: str = FAILING
    check: str = ""
    where: dict[str, list[str]] = field(default_factory=dict)
    text: str = ""
    cause: str = ""
    within: tuple[str, str] | None = None  # a slice

    @property
    def outcome(self) -> str:
        return self.group if self.group in ("pass", "na") else ""

    @property
    def needs_search(self) -> bool:
        return any((self.check, self.where, self.text, self.outcome, self.cause, self.within))

    def search(self, results: Results) -> list[str]:
        return find_cases(
            results,
            GROUPS[self.group],
            where=self.where,
            cause=self.cause,
            within=self.within,
            outcome=self.outcome,
            check=self.check,
            text=self.text,
        )

    def __str__(self) -> str:
        fields = (f"{path}={values[0]}" for path, values in self.where.items())
        within = "=".join(self.within or ())
        parts = (
            self.group,
            self.cause,
            self.check,
            *fields,
            within,
            self.text and f'"{self.text}"',
        )
        return " · ".join(filter(None, parts))


class CaseListing:
    """The listed cases, read a page at a time: these ids, or else all of one group."""

    def __init__(self, results: Results, group: str, ids: list[str] | None = None) -> None:
        self._results, self._ids = results, ids
        self._standings = GROUPS[group]
        self._pages: dict[int, list[Brief]] = {}

    def __len__(self) -> int:
        counts = (self._results.run.tally.standings[standing] for standing in self._standings)
        return sum(counts) if self._ids is None else len(self._ids)

    def at(self, index: int) -> Brief | None:
        """The case at this place, or None if the run has lost it meanwhile."""
        if self._ids is not None:
            case_id = self._ids[index : index + 1]
            return self._results.brief(case_id[0]) if case_id else None
        page, offset = divmod(index, _PAGE)
        if page not in self._pages:
            briefs = self._results.briefs(self._standings, "standing", _PAGE, page * _PAGE)
            self._pages[page] = list(briefs)
        return next(iter(self._pages[page][offset:]), None)

    def index_of(self, case_id: str) -> int | None:
        if self._ids is not None:
            return self._ids.index(case_id) if case_id in self._ids else None
        return results.rank_among(self._results, self._standings, case_id)


class TriagePage(CasePage):
    # The list has the whole width, so that each case's question can be read in it.
    DEFAULT_CSS = """
    TriagePage Rows { height: auto; max-height: 28%; }
    TriagePage.-narrow Rows { max-height: 5; }
    """
    LEGEND = (
        "✓ passed  ✗ failed  ! could not be decided  – does not apply  ✎ has a note. "
        "A known failure is in the baseline too, and an advisory one cannot block. "
        "What a check objects to is underlined. "
        "In the history, [ ] is this run and | an edit of the case."
    )
    WHILE_EMPTY = ("reload", "outcome", "check", "cause", "slices", "search", "clear", "latest")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", tooltip="Search the text"),
        Binding("o", "outcome", "Outcome", tooltip="Filter by outcome"),
        Binding("c", "check", "Check", tooltip="Filter by check or judge"),
        Binding("f", "field", "Field", tooltip="Filter by a field"),
        Binding("w", "cause", "Filter by whose fault it is: docs, search or answer", show=False),
        Binding("s", "slices", "Slices", tooltip="Rates and scores by the values of a field"),
        Binding("l", "latest", "Follow the latest run", show=False),
        Binding("escape", "clear", "Clear the filters", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self._filter = Filter()
        self._listing: CaseListing | None = None
        self._rows = Rows(moved=self.show_from_top)

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield self._rows
        yield Line(id="heading", classes="status")
        yield Reader(*case.make_case_panels())

    def on_mount(self) -> None:
        self.when_store_changes(self._follow_run)

    def _follow_run(self) -> None:
        if self.run is None or (self.run.status == "running" and not self._filter.needs_search):
            self.reload()
        elif newer_run(self.archive, self.run):
            if self.shell.subjects.run:
                self._show_status()
            else:
                self.reload()

    def _show_status(self) -> None:
        if self.run:
            newer = literal("l: a newer run", WARN) if newer_run(self.archive, self.run) else ""
            self.put("status", join_with_dots(newer, case.render_status(self.run)))

    def reload(self) -> None:
        subjects = self.shell.subjects
        if subjects.run:
            run = self.archive.find(subjects.run)
        elif newer := newer_run(self.archive, self.run):
            run, subjects.case = newer, subjects.case or self._still_failing(newer)
            self.tell("A newer run has finished, and is shown here.")
        elif self.run:
            run = self.archive.find(self.run.id)
        elif batch := self.archive.last_batch():
            run = most_urgent(batch)
        else:
            return self.show_empty("There is no run yet.", "Press R to start one, or: evalconf run")
        wanted = subjects.case or self.case_id
        if self.run is None or run.id != self.run.id:
            self._filter, self.reruns, wanted = Filter(), {}, subjects.case
            if run.status != "running" and not CaseListing(
                self.archive.results(run), self._filter.group
            ):
                self._filter = Filter("all cases")
        if (
            wanted
            and CaseListing(self.archive.results(run), self._filter.group).index_of(wanted) is None
        ):
            self._filter = Filter("all cases") if subjects.case else self._filter
        self.run, self.notebook = run, Notebook(self.project)
        subjects.case = None
        self._show_status()
        return self._apply(self._filter, wanted)

    def _still_failing(self, run: Run) -> str | None:
        """The case in view, if the other run lists it too."""
        case_id = self.case_id or ""
        listing = CaseListing(self.archive.results(run), Filter().group)
        return None if listing.index_of(case_id) is None else case_id

    def refresh_decisions(self) -> None:
        if self.run:
            super().refresh_decisions()

    def action_latest(self) -> None:
        self.shell.subjects.run = None
        self.reload()

    def _apply(self, chosen: Filter, wanted: str | None = None) -> None:
        run, project = self.run, self.project
        if run is None:
            return

        def search() -> list[str]:
            with Archive(project) as archive:
                return chosen.search(archive.results(run))

        def show(ids: list[str] | None) -> None:
            self._filter = chosen
            self._listing = CaseListing(self.archive.results(run), chosen.group, ids)
            cursor = self._listing.index_of(wanted) if wanted else None
            if cursor is None:  # the case in view is not kept
                self.query_one(Reader).to_top()
            self._rows.border_title = literal(chosen)
            self._rows.fill(len(self._listing), partial(self._row, run), cursor or 0)
            self.show_current()

        self.workers.cancel_group(self, "load")
        if chosen.needs_search:
            self.load(search, show, busy="searching")
        else:
            show(None)

    def _row(self, run: Run, index: int) -> Content:
        brief = self._listing.at(index) if self._listing else None
        if not (brief and (result := self.archive.results(run).get(brief.case_id))):
            return line()
        return case.render_case_row(
            result, self.notebook.entry(NoteSubject(brief.case_id, run.suite)).read
        )

    def show_current(self) -> None:
        run, rows = self.run, self._rows
        brief = self._listing.at(rows.cursor) if self._listing else None
        result = run and brief and self.archive.results(run).get(brief.case_id)
        if not (run and result):
            self.shown = None
            cause = f"This run has no case under: {self._filter}."
            return self.show_empty(
                cause, "o lists other outcomes · esc clears the filters · 2 lists the runs"
            )
        self.show_case(run, result, f"{rows.cursor + 1:,} of {rows.count:,}")
        return self.show_body()

    def show_notes(self) -> None:
        self._rows.redraw()
        self.show_current()

    def action_outcome(self) -> None:
        ask_outcome_filter(self, self._filter, self._apply)

    def action_check(self) -> None:
        ask_check_filter(self, self._filter, self.run, self._apply)

    def action_field(self) -> None:
        ask_field_filter(self, self._filter, self.in_view[1].case, self._apply)

    def action_cause(self) -> None:
        ask_cause_filter(self, self._filter, self.run, self._apply)

    def action_slices(self) -> None:
        if self.run:
            ask_slices(self, self.run, lambda to: self._apply(replace(self._filter, within=to)))

    def action_search(self) -> None:
        ask_text_filter(self, self._filter, self._apply)

    def action_clear(self) -> None:
        self._apply(Filter(), self.case_id)


Apply = Callable[[Filter], object]


def ask_outcome_filter(page: Page, now: Filter, apply: Apply) -> None:
    dialog = Pick("Show", {group: group for group in GROUPS}, current=now.group)
    page.ask(dialog, lambda group: apply(replace(now, group=group)))


def ask_check_filter(page: Page, now: Filter, run: Run | None, apply: Apply) -> None:
    counts = run.tally.checks | run.tally.judges if run else {}
    options = {n: line(n, literal(f"  {c['fail']:,} failing", MUTED)) for n, c in counts.items()}
    dialog = Pick("Filter by check or judge", {"": "(any)", **options}, current=now.check)
    page.ask(dialog, lambda check: apply(replace(now, check=check)))


def ask_cause_filter(page: Page, now: Filter, run: Run | None, apply: Apply) -> None:
    if not (run and run.tally.causes):
        return page.tell("Failures have a cause only in a suite with a `retrieval` check.")
    counts = run.tally.causes
    rows = [(c, f"{counts.get(c, 0):,}", literal(words, MUTED)) for c, words in CAUSES.items()]
    options: dict[str, Content] = dict(
        zip(map(str, CAUSES), align_rows(rows, right=[1]), strict=True)
    )
    dialog = Pick("Filter by cause", {"": "(any)", **options}, current=now.cause)
    return page.ask(dialog, lambda cause: apply(replace(now, cause=cause)))


def ask_field_filter(page: Page, now: Filter, case: Case, apply: Apply) -> None:
    """Ask for a field's value to filter by, offering those that this case has."""
    values = ((path, as_text(v)) for path, own in leaves(case.fields) for v in as_list(own))
    options = [f"{path}={value}" for path, value in values if len(value) <= 60]

    def narrow(condition: str) -> None:
        path, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"'{condition}' must look like customer.plan=Pro")
        apply(replace(now, where=now.where | {path.strip(): [value.strip()]}))

    page.ask(Pick("Filter by field", {one: one for one in options}, new="FIELD=VALUE"), narrow)


def ask_text_filter(page: Page, now: Filter, apply: Apply) -> None:
    dialog = Ask("Search ids, inputs, outputs and reasons", value=now.text)
    page.ask(dialog, lambda text: apply(replace(now, text=text)))


class SliceTable(Pick):
    KEYS = "↑↓ move · enter list its cases · esc cancel"

    def on_mount(self) -> None:
        self.MOST_ROWS = max(3, self.app.size.height - _FRAME_ROWS)


def ask_slices(page: Page, run: Run, narrow: Narrow) -> None:
    """Ask for a field with short values, and show the rates for each of its values."""
    sample = page.archive.results(run).read(limit=_CASES_SAMPLED)
    paths = {
        path
        for result in sample
        for path, own in leaves(result.case.fields)
        if path != "id" and all(len(as_text(one)) <= _LONGEST_VALUE for one in as_list(own))
    }
    project = page.project

    def count(by: str) -> Slices:
        with Archive(project) as archive:
            return slice_results(archive.results(run), by)

    def load(by: str) -> None:
        page.load(
            partial(count, by), partial(_show_slices, page, narrow), busy="counting", group="slices"
        )

    options = {path: path for path in sorted(paths, key=lambda path: (path.count("."), path))}
    page.ask(Pick("Slice by which field?", options, new="FIELD"), load)


def _show_slices(page: Page, narrow: Narrow, found: Slices) -> None:
    room = min(page.app.size.width - _MARGINS, _WIDEST)
    name_width = max(12, min(_LONGEST_VALUE, room - _FIGURES_WIDTH))
    values: list[str] = []
    table: list[list[Piece]] = [[title.removeprefix(">") for title in SLICE_HEADERS]]
    for one in found.slices[:_MOST_SLICES]:
        (value, *figures), *others = one.rows()
        table.append([literal(cell, "bold") for cell in (excerpt(value, name_width), *figures)])
        table += ([f"  {excerpt(name, name_width - 2)}", *cells] for name, *cells in others)
        values += [one.value] * (1 + len(others))
    header, *lines = align_rows(table, right=(1, 2))
    cut = f", {_MOST_SLICES} of {len(found.slices):,}" if found.slices[_MOST_SLICES:] else ""
    options = {f"row {at}": one for at, one in enumerate(lines)}
    value_of = dict(zip(options, values, strict=True))
    dialog = SliceTable(
        f"By {found.by}, worst first{cut}",
        options,
        line("  ", fit_width(header, room).stylize(MUTED)),
    )
    page.ask(dialog, lambda row: narrow((found.by, value_of[row])))
