"""The case in view on the triage page, and the keys that act on it."""

import os
import shlex
import subprocess
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.content import Content

from evalconf import judges
from evalconf.core.case import gist_of
from evalconf.core.errors import InputError
from evalconf.core.files import is_inside
from evalconf.core.result import Result, Standing
from evalconf.core.run import Run
from evalconf.core.transcript import ANY_STEP, MARKED_STEP
from evalconf.project.loading import Project
from evalconf.reports.case import CaseSections, prompt_text
from evalconf.reports.run import cause_of, list_marks, standing_word
from evalconf.store import results
from evalconf.traces import NoteSubject

from .dialogs import Ask, Pick, Viewer
from .notes import NotingPage, entry_text
from .page import UndoableAction
from .text import (
    BAD,
    MUTED,
    WARN,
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
from .widgets import Columns, Reader, TextPanel, conversation_panel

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

        def done(again: tuple[Run, Result]) -> None:
            self.reruns[result.case.id] = again
            self.show_current()
            when = "still" if again[1].outcome == result.outcome else "now"
            self.tell(f"{result.case.id} {when} {_OUTCOME_VERBS[again[1].outcome]}.")

        from evalconf.runs.batch import rerun_case

        work = partial(rerun_case, self.project, run, result.case.id)
        self.load(work, done, busy=f"running {result.case.id}", group=f"rerun {result.case.id}")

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
            self.save(partial(judges.overrule, self.project, run, result, judge, reason), saved)

        def saved(given: judges.WrittenLabel) -> None:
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
