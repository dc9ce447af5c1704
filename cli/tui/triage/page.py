"""The triage page: which run it shows, and which of its cases."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.content import Content

from evalconf.app.archive import Archive
from evalconf.app.review import About, Notebook
from evalconf.core.run import Run

from ..runs.latest import most_urgent, newer_run
from ..text import WARN, dotted, line, literal
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.rows import Rows
from . import details, filters, slices
from .case import CasePage
from .listing import CaseListing, Filter


class TriagePage(CasePage):
    LEGEND = (
        "✓ pass  ✗ fail  ! error  – na  ✎ has a note. What a check objects to is underlined. "
        "In the history, [ ] is this run and | an edit of the case."
    )
    WHILE_EMPTY = ("reload", "outcome", "check", "cause", "slices", "search", "clear", "latest")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", tooltip="Search the text"),
        Binding("o", "outcome", "Outcome", tooltip="Filter by outcome"),
        Binding("c", "check", "Check", tooltip="Filter by check or judge", show=False),
        Binding("f", "field", "Field", tooltip="Filter by a field", show=False),
        Binding("w", "cause", "Filter by whose fault it is: docs, search or answer", show=False),
        Binding("s", "slices", "Rates and scores by the values of a field", show=False),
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
        with Container(classes="split"):
            yield self._rows
            with Vertical():
                yield Line(id="heading", classes="status")
                yield Reader(details.layout())

    def on_mount(self) -> None:
        self.when_store_changes(self._follow_run)

    def _follow_run(self) -> None:
        if self.run is None or (self.run.status == "running" and not self._filter.needs_search):
            self.reload()
        elif newer_run(self.archive, self.run):
            self._show_status() if self.shell.subjects.run else self.reload()

    def _show_status(self) -> None:
        if self.run:
            newer = literal("l: a newer run" * bool(newer_run(self.archive, self.run)), WARN)
            self.put("status", dotted(newer, details.status(self.run)))

    def reload(self) -> None:
        subjects = self.shell.subjects
        if subjects.run:
            run = self.archive.find(subjects.run)
        elif newer := newer_run(self.archive, self.run):
            run, subjects.case = newer, subjects.case or self._still_failing(newer)
            self.tell(f"This is the newer run {run.id}.")
        elif self.run:
            run = self.archive.find(self.run.id)
        elif batch := self.archive.last_batch():
            run = most_urgent(batch)
        else:
            return self.show_empty("There is no run yet.", "R starts one, as does: evalconf run")
        wanted = subjects.case or (self.case_id)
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
            self._filter, self._listing = (
                chosen,
                CaseListing(self.archive.results(run), chosen.group, ids),
            )
            cursor = self._listing.index_of(wanted) if wanted else None
            if cursor is None:  # the case in view is not kept
                self.query_one(Reader).to_top()
            self._rows.border_title = literal(chosen)
            self._rows.fill(len(self._listing), partial(self._row, run), cursor or 0)
            self.show_current()

        self.workers.cancel_group(self, "load")
        self.load(search, show, busy="searching") if chosen.needs_search else show(None)

    def _row(self, run: Run, index: int) -> Content:
        brief = self._listing.at(index) if self._listing else None
        if not (brief and (result := self.archive.results(run).get(brief.case_id))):
            return line()
        return details.row(result, self.notebook.entry(About(brief.case_id, run.suite)).read)

    def show_current(self) -> None:
        run, rows = self.run, self._rows
        brief = self._listing.at(rows.cursor) if self._listing else None
        result = run and brief and self.archive.results(run).get(brief.case_id)
        if not (run and result):
            self.shown = None
            cause = f"Run {run and run.id} has no case under: {self._filter}."
            return self.show_empty(
                cause, "o lists other outcomes · esc clears the filters · 2 lists the runs"
            )
        self.show_case(run, result, f"{rows.cursor + 1:,} of {rows.count:,}")
        return self.show_body()

    def show_notes(self) -> None:
        self._rows.redraw()
        self.show_current()

    def action_outcome(self) -> None:
        filters.by_outcome(self, self._filter, self._apply)

    def action_check(self) -> None:
        filters.by_check(self, self._filter, self.run, self._apply)

    def action_field(self) -> None:
        filters.by_field(self, self._filter, self.in_view[1].case, self._apply)

    def action_cause(self) -> None:
        filters.by_cause(self, self._filter, self.run, self._apply)

    def action_slices(self) -> None:
        if self.run:
            slices.ask_field(
                self, self.run, lambda to: self._apply(replace(self._filter, within=to))
            )

    def action_search(self) -> None:
        filters.by_text(self, self._filter, self._apply)

    def action_clear(self) -> None:
        self._apply(Filter(), self.case_id)
