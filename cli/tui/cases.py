"""The page on which a person keeps, edits or drops drafted cases."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from evalconf.cases import CaseReview, DraftedCase, DraftedCases
from evalconf.checks.text import Contains
from evalconf.core.text import plural

from .dialogs import Ask
from .page import Page, UndoableAction
from .text import ACCENT, GOOD, MUTED, line, literal, mark_spans, one_line
from .widgets import Line, Reader, Rows, TextPanel


class CasesPage(Page):
    """The drafted cases of all suites. Each decision is written at once, and can be undone."""

    DEFAULT_CSS = "CasesPage .split > Rows { width: 40%; max-width: 90; }"
    LEGEND = "✓ marks a case that was kept. A case is in its suite until it is dropped."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "keep", "Keep", tooltip="Keep the case, and tag it as reviewed"),
        Binding("e", "edit_question", "Edit", tooltip="Edit the question, and keep the case"),
        Binding("a", "edit_answer", "Answer", tooltip="Edit the answer, and keep the case"),
        Binding("x", "drop", "Drop", tooltip="Drop the case, and never draft it again"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Drafted cases", moved=self.show_from_top)
        self._cases: list[tuple[DraftedCases, DraftedCase]] = []
        self._has_changes = False

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        with Horizontal(classes="split"):
            yield self._rows
            yield Reader(
                TextPanel("question"), TextPanel("answer", "Expected answer"), TextPanel("quote")
            )

    def reload(self) -> None:
        is_first = not self._cases
        suites = [DraftedCases(self.project, name) for name in self.project.config.suites]
        self._cases = [(suite, case) for suite in suites for case in suite.read()]
        if not self._cases:
            return self.show_empty("There is no drafted case.", "evalconf cases draft SUITE")
        left = [at for at, (_, case) in enumerate(self._cases) if not case.is_reviewed]
        step = " · `evalconf lock --bump` pins your changes" if self._has_changes else ""
        self.put(
            "status", f"{plural(len(self._cases), 'drafted case')}, {len(left):,} to read{step}"
        )
        rows = [
            line(literal("✓ ", GOOD) if case.is_reviewed else "  ", one_line(case.question))
            for _, case in self._cases
        ]
        self._rows.show(rows, left[0] if is_first and left else None)
        self.show_current()
        return self.show_body()

    def show_current(self) -> None:
        suite, case = self._cases[self._rows.cursor]
        span = Contains(ignore_case=True).found(case.answer, case.quote)
        marks = [(span, f"bold underline {ACCENT}")] if span else []
        title = line("Question ", literal(f"{suite.suite} · {case.id}", MUTED))
        self.put("question", literal(case.question), title)
        self.put("answer", literal(case.answer))
        self.put("quote", mark_spans(case.quote, marks), f"Quote from {case.source}")

    def action_keep(self) -> None:
        suite, case = self._cases[self._rows.cursor]
        self._decide(f"keeping {case.id}", suite, partial(suite.keep, case.id))

    def action_drop(self) -> None:
        suite, case = self._cases[self._rows.cursor]
        self._decide(f"dropping {case.id}", suite, partial(suite.drop, case.id))

    def action_edit_question(self) -> None:
        self._edit("question")

    def action_edit_answer(self) -> None:
        self._edit("answer")

    def _edit(self, field: str) -> None:
        suite, case = self._cases[self._rows.cursor]

        def save(text: str) -> None:
            edited = replace(case, **{field: text})
            self._decide(f"the edit of {case.id}", suite, partial(suite.keep, case.id, edited))

        value, required = getattr(case, field), f"The {field} cannot be empty"
        self.ask(Ask(f"The {field} of {case.id}", case.quote, value=value, required=required), save)

    def _decide(self, what: str, suite: DraftedCases, decide: Callable[[], CaseReview]) -> None:
        place = self._rows.cursor

        def on_done(decision: CaseReview) -> None:
            undo = partial(suite.undo, decision)
            self.shell.undoable.append(UndoableAction(what, undo, partial(self._return_to, place)))
            self._has_changes = True
            self.reload()
            if decision.after is not None:
                self._rows.action_step(1)

        self.save(decide, on_done)

    def _return_to(self, place: int) -> None:
        self.reload()
        self._rows.move_to(place)
