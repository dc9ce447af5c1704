"""The case in view on the triage page, and the keys that act on it."""

from contextlib import ExitStack, suppress
from functools import partial
from typing import ClassVar

from msgspec import to_builtins
from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType

from evalconf.app import labelling
from evalconf.app.archive import browsing
from evalconf.app.review import About
from evalconf.core.errors import InputError
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.formats.transcript import ANY_STEP, MARKED_STEP
from evalconf.reports.wording import prompt_text

from ..notes import NotingPage, entry_text
from ..shell import Deed
from ..text import MUTED, WARN, dotted, literal, passages
from ..widgets.dialogs import Ask, Pick, Viewer
from ..widgets.reader import Reader
from . import actions, details

_HISTORY = 12


class CasePage(NotingPage):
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

    def show_case(self, listed: Run, result: Result, place: str) -> None:
        """Where the case was rerun here, the rerun takes its place."""
        run, whole = self.reruns.get(result.case.id, (listed, result))
        if self._attempt and self._attempt[:2] != (run.id, whole.case.id):
            self._attempt = None
        at = self._attempt[2] if self._attempt else None
        # Keys act on the attempt that is on the screen.
        result = whole if at is None else Result.of(whole.case, whole.attempts[at])
        self.shown, self._whole = (run, result), whole
        rerun = literal(f"rerun {run.id}", WARN) if run is not listed else ""
        sightings = browsing.case_history(self.archive.results(run), result.case.id, _HISTORY)
        heading = details.heading(
            result, dotted(details.attempts(whole, at), details.history(sightings, run))
        )
        self.put("heading", dotted(literal(place, MUTED), rerun, heading))
        self.put("notes", entry_text(self.notebook.entry(About(result.case.id, run.suite))))
        pattern = next(iter(self.project.config.citation_patterns), None)
        for panel, text in details.panels(run, result, pattern, folded=self._folded).items():
            self.put(panel, text)
        self.put("missed", passages(to_builtins(self.archive.missed(result))))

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
        self.ask_note([About(result.case.id, run.suite)])

    def action_mode(self) -> None:
        run, result = self.in_view
        self.ask_mode([About(result.case.id, run.suite)])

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
                actions.edit(self.project, self.in_view[1])

    def action_rerun(self) -> None:
        run, result = self.in_view
        self.shell.reload_project()

        def done(again: tuple[Run, Result]) -> None:
            self.reruns[result.case.id] = again
            self.show_current()
            self.tell(f"{result.case.id}: {result.outcome} → {again[1].outcome}")

        from evalconf.app.running import rerun

        work = partial(rerun, self.project, run, result.case.id)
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
            self.save(partial(labelling.overrule, self.project, run, result, judge, reason), saved)

        def saved(given: labelling.Given) -> None:
            back = partial(labelling.take_back, self.project, given)
            self.shell.deeds.append(Deed(f"the label on {given.draft.id}", back))
            self.tell(f"Labelled {given.label.verdict}, in the dev pile of {given.judge}.")

        if len(decided) == 1:
            return explain(next(iter(decided)))
        return self.ask(
            Pick("Which judge?", {n: f"{n}: {g.outcome}" for n, g in decided.items()}), explain
        )
