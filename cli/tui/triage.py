"""The Triage page: a run's failures, the filters that narrow them, and the case in view."""

import os
import shlex
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.content import Content

from evalconf import judges
from evalconf.core.case import Case, gist_of
from evalconf.core.errors import InputError
from evalconf.core.fields import as_list, as_text, leaves
from evalconf.core.files import is_inside
from evalconf.core.result import CAUSES, Brief, Result, Standing
from evalconf.core.run import Run
from evalconf.core.text import excerpt
from evalconf.core.transcript import ANY_STEP, MARKED_STEP
from evalconf.project.loading import Project
from evalconf.reports.case import CaseSections, prompt_text
from evalconf.reports.run import (
    SLICE_HEADERS,
    Slices,
    cause_of,
    list_marks,
    slice_results,
    standing_word,
)
from evalconf.runs.archive import Archive
from evalconf.store import results
from evalconf.store.results import Results, find_cases
from evalconf.traces import Notebook, NoteSubject

from .dialogs import Ask, Pick, Viewer
from .notes import NotingPage, entry_text
from .page import Page, UndoableAction
from .runs import most_urgent, newer_run
from .text import (
    BAD,
    MUTED,
    WARN,
    Piece,
    align_rows,
    fit_width,
    join,
    join_with_dots,
    line,
    literal,
    one_line,
    outcome_sign,
    outcome_word,
    render_section,
    render_verdict,
)
from .widgets import Columns, Line, Reader, Rows, TextPanel, conversation_panel

_HISTORY = 12

_GIST = 70  # characters of the question, in the list
# The sections that have a panel. The heading has the attempts, and the input has the note.
_PANELS = (
    "question", "output", "error", "checks", "reasoning", "conversation", "input", "missed",
    "retrieved",
)  # fmt: skip

_OUTCOME_VERBS = {
    "pass": "passes",
    "fail": "fails",
    "error": "could not be decided",
    "na": "has nothing to check",
}

_TAKE_A_LINE = {"vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx"}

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


class CasePage(NotingPage):
    """The half of Triage that shows one case, and acts on it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "note", "Note", tooltip="Write a note, and give its mode"),
        Binding("m", "mode", "Mode", tooltip="Assign a failure mode"),
        Binding("d", "disagree", "Disagree", tooltip="Disagree with the judge"),
        Binding("p", "prompt", "Prompt", tooltip="View the exact prompt sent"),
        Binding("e", "edit", "Edit", tooltip="Open the case in $EDITOR"),
        Binding("r", "rerun", "Rerun", tooltip="Rerun this case"),
        Binding("a", "attempt", "The next attempt, of a case that was repeated", show=False),
        Binding("x", "objection", "Go to the next step that a check failed on", show=False),
        Binding("z", "fold", "Fold or unfold long tool results", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.shown: tuple[Run, Result] | None = None
        self.reruns: dict[str, tuple[Run, Result]] = {}
        self._folded = True
        self._attempt: tuple[str, str, int] | None = None  # a run's id, a case's, and its index
        self._whole: Result | None = None  # with all the attempts of the case in view

    @property
    def in_view(self) -> tuple[Run, Result]:
        if self.shown is None:
            raise InputError("no case is in view")
        return self.shown

    @property
    def case_id(self) -> str | None:
        return self.shown[1].case.id if self.shown else None

    @cached_property
    def _sections(self) -> CaseSections:
        return CaseSections(self.archive.project)

    def show_case(self, listed: Run, result: Result, place: str) -> None:
        """Fill the panels with a case. If it was rerun here, the rerun takes its place."""
        run, whole = self.reruns.get(result.case.id, (listed, result))
        if self._attempt and self._attempt[:2] != (run.id, whole.case.id):
            self._attempt = None
        at = self._attempt[2] if self._attempt else None
        # Keys act on the attempt that is on the screen.
        result = whole if at is None else Result.of(whole.case, whole.attempts[at])
        self.shown, self._whole = (run, result), whole
        rerun = literal(f"rerun {run.id}", WARN) if run is not listed else ""
        sightings = results.read_case_history(self.archive.results(run), result.case.id, _HISTORY)
        heading = render_heading(
            result, join_with_dots(render_attempts(whole, at), render_history(sightings, run))
        )
        self.put("heading", join_with_dots(literal(place, MUTED), rerun, heading))
        self.put("notes", entry_text(self.notebook.entry(NoteSubject(result.case.id, run.suite))))
        sections = {one.name: one for one in self._sections.describe(run, result)}
        for name in _PANELS:
            if section := sections.get(name):
                self.put(name, *render_section(section, folded=self._folded))
            else:
                self.put(name, "")

    def action_attempt(self) -> None:
        run, whole = self.in_view[0], self._whole
        if whole is None or len(whole.attempts) < 2:
            return self.tell("This case ran once. `evalconf run --repeat 4` makes more attempts.")
        at = self._attempt[2] if self._attempt else whole.attempts.index(whole.worst)
        self._attempt = run.id, whole.case.id, (at + 1) % len(whole.attempts)
        return self.show_from_top()

    def action_objection(self) -> None:
        if not self.query_one(Reader).go_to_next(MARKED_STEP):
            self.tell("No check failed on a single step of this case.")

    def action_fold(self) -> None:
        self._folded = not self._folded
        with self.query_one(Reader).keeping_place(ANY_STEP):
            self.show_current()

    def action_note(self) -> None:
        run, result = self.in_view
        self.ask_note([NoteSubject(result.case.id, run.suite)])

    def action_mode(self) -> None:
        run, result = self.in_view
        self.ask_mode([NoteSubject(result.case.id, run.suite)])

    def action_prompt(self) -> None:
        result = self.in_view[1]
        if not result.worst.prompt:
            return self.tell("This target was sent no prompt: it is given the case itself.")
        self.app.push_screen(Viewer(f"Sent for {result.case.id}", prompt_text(result)))
        return None

    def action_edit(self) -> None:
        with ExitStack() as stack:
            with suppress(SuspendNotSupported):
                stack.enter_context(self.app.suspend())
            # Inside the block, because Textual does not come back from one that raises.
            with self.shell.reporting():
                edit_case(self.project, self.in_view[1])

    def action_rerun(self) -> None:
        run, result = self.in_view
        self.shell.reload_project()

        def on_done(again: tuple[Run, Result]) -> None:
            self.reruns[result.case.id] = again
            self.show_current()
            when = "still" if again[1].outcome == result.outcome else "now"
            self.tell(f"{result.case.id} {when} {_OUTCOME_VERBS[again[1].outcome]}.")

        from evalconf.runs.batch import rerun_case

        work = partial(rerun_case, self.project, run, result.case.id)
        self.load(work, on_done, busy=f"running {result.case.id}", group=f"rerun {result.case.id}")

    def action_disagree(self) -> None:
        run, result = self.in_view
        decided = {
            n: g
            for n, g in result.grades.items()
            if n in run.trust and g.outcome in ("pass", "fail")
        }
        if not decided or result.output is None:
            return self.tell("No judge gave a verdict on this output.")

        def explain(judge: str) -> None:
            said = f"{judge} said {decided[judge].outcome.upper()}: {decided[judge].reason}"
            dialog = Ask("Why is the judge wrong?", said, required="a label needs its reason")
            self.ask(dialog, partial(save, judge))

        def save(judge: str, reason: str) -> None:
            self.save(partial(judges.overrule, self.project, run, result, judge, reason), on_saved)

        def on_saved(given: judges.WrittenLabel) -> None:
            back = partial(judges.undo_label, self.project, given)
            self.shell.undoable.append(UndoableAction(f"the label on {given.draft.id}", back))
            self.tell(
                f"Saved your {given.label.verdict} as a label for {given.judge}. "
                f"`evalconf judge measure {given.judge} --pile dev` lists where you disagree."
            )

        if len(decided) == 1:
            return explain(next(iter(decided)))
        return self.ask(
            Pick("Which judge?", {n: f"{n}: {g.outcome}" for n, g in decided.items()}), explain
        )


def make_case_panels() -> tuple[TextPanel, Columns]:
    """The question, then what came of it, and beside or below that what the target was given."""
    found = [TextPanel(name) for name in ("output", "error", "checks")]
    found += [TextPanel("notes", "Notes"), TextPanel("reasoning"), conversation_panel()]
    given = [TextPanel(name) for name in ("input", "missed", "retrieved")]
    return TextPanel("question"), Columns(found, given)


def render_case_row(result: Result, has_note: bool) -> Content:
    word = "" if result.standing == Standing.FINE else result.standing.name.lower()
    failed = (name for name, grade in result.grades.items() if grade.outcome in ("fail", "error"))
    named = line(
        outcome_sign(result.outcome),
        " ",
        fit_width(literal(word, BAD if result.standing == Standing.NEW else MUTED), 9),
        one_line(result.case.id),
        " ✎" if has_note else "",
    )
    cause = literal(f"cause: {cause_of(result.grades)}", WARN) if cause_of(result.grades) else ""
    gist = gist_of(result.case, _GIST)
    return join([named, gist, literal(", ".join(failed), MUTED), cause], "  ")


def render_status(run: Run) -> Content:
    """The run's verdict, and as far as the line has room, which run it is."""
    about = (literal(text, MUTED) for text in (*list_marks(run), run.target, run.tier, run.id))
    return join([render_verdict(run), join_with_dots(*about)], "  ")


def render_heading(result: Result, history: Content) -> Content:
    marks = [standing_word(result)]
    if result.flaky:
        marks.append("flaky")
    if result.truncated:
        marks.append("truncated")
    if cause := cause_of(result.grades):
        marks.append(f"cause: {cause}")
    name, outcome = one_line(result.case.id, "bold"), outcome_word(result.outcome)
    return join_with_dots(name, outcome, *marks, history)


def render_attempts(result: Result, in_view: int | None) -> Content:
    """The outcome of each attempt, with brackets on the one in view: at first, the worst."""
    if len(result.attempts) < 2:
        return line()
    in_view = result.attempts.index(result.worst) if in_view is None else in_view
    signs = [outcome_sign(attempt.outcome) for attempt in result.attempts]
    signs[in_view] = line("[", signs[in_view], "]")
    return join([literal("attempts", MUTED), *signs], " ")


def render_history(sightings: list[results.Sighting], run: Run) -> Content:
    """The case's outcome in its last runs. A bar marks an edit, and brackets this run."""
    parts: list[Content] = []
    for at, one in enumerate(sightings):
        if at and one.case_hash != sightings[at - 1].case_hash:
            parts.append(literal("|", MUTED))
        parts.append(
            line("[", outcome_sign(one.outcome), "]")
            if one.run == run.id
            else outcome_sign(one.outcome)
        )
    return join([literal("history", MUTED), *parts], " ") if sightings[1:] else line()


def edit_case(project: Project, result: Result) -> None:
    """Open the case's file in the user's editor, at its line if the editor allows."""
    path = project.root / (result.case.origin.file or "")
    if not (path.is_file() and is_inside(path, project.root)):
        raise InputError(f"the case's file, {result.case.origin.file}, is not in this project")
    named = os.environ.get("EDITOR") or os.environ.get("VISUAL")
    command = shlex.split(named or ("notepad" if os.name == "nt" else "vi"), posix=os.name != "nt")
    line = [f"+{result.case.origin.line}"] if Path(command[0]).stem in _TAKE_A_LINE else []
    try:
        subprocess.run([*command, *line, str(path)], check=False)
    except OSError as error:
        raise InputError(
            f"cannot start {command[0]}: {error.strerror}", hint="set $EDITOR"
        ) from None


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
        yield Reader(*make_case_panels())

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
            self.put("status", join_with_dots(newer, render_status(self.run)))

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
        return render_case_row(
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
