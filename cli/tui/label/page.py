"""The label page. It shows neither the judge's verdict nor a colleague's, which would sway."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from evalconf.app.labelling import Draft, Label, Workload, set_label
from evalconf.core.text import plural

from ..text import MUTED, WARN, Piece, dotted, joined, literal, progress
from ..widgets.dialogs import Ask, Confirm
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.sheet import Columns, TextPanel
from .drafts import DraftsPage, label_text


class LabelPage(DraftsPage):
    LEGEND = (
        "Your share of the drafts comes first. A few are given to two people on purpose, "
        "to measure how well you agree."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "label('pass')", "Pass"),
        Binding("f", "label('fail')", "Fail"),
        Binding("j,down", "step(1)", "Next"),
        Binding("k,up", "step(-1)", "Previous"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._at = 0
        self._is_done = False  # nothing was due when the page was last drawn

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield Line(id="needs", classes="status")
        yield Line(id="question")
        yield Reader(
            TextPanel("label", "Label"),
            Columns(
                [TextPanel("draft", "Draft")], [TextPanel("seen", "What the judge sees with it")]
            ),
        )

    def reload(self) -> None:
        if self.work and self.wanted not in self.work.due:
            self.wanted = None
        super().reload()

    def show_work(self, work: Workload) -> None:
        if self._is_done and work.due and self.wanted not in work.due:  # new drafts have come
            self.wanted = next(one.id for one in work.drafts if one.id in work.due)
        before, self._is_done = self._at, not work.due
        self._at = next((at for at, one in enumerate(work.drafts) if one.id == self.wanted), 0)
        audit = f"An audit waits for {plural(len(work.awaited), 'more label')}."
        self.put("needs", literal(audit if work.awaited else work.needs, MUTED))
        self.show_current() if self._at == before else self.show_from_top()
        self.show_body()

    def show_current(self) -> None:
        if (work := self.work) is None:
            return
        draft, total = work.drafts[self._at], len(work.drafts)
        done = progress(total - len(work.unlabelled), total, "labelled")
        again = len(work.due - work.unlabelled)
        place = literal(f"{draft.id} ({self._at + 1:,})", MUTED)
        second = f"{again:,} for a second label" * bool(again)
        self.put("status", dotted(done, second, place, work.judge))
        self.put("label", _standing(work, draft))
        self.show_draft(work, draft)

    def action_step(self, by: int) -> None:
        if self.work:
            self._at = max(0, min(self._at + by, len(self.work.drafts) - 1))
            self.show_from_top()

    def action_label(self, verdict: str) -> None:
        if (work := self.work) is None:
            return
        at, draft = self._at, work.drafts[self._at]
        own = _own(work, draft)

        def ask_reason(_: object = None) -> None:
            kept = own.reason if own and own.verdict == verdict else ""
            typed = self.shell.unsaved.get((work.judge, draft.id), kept)
            self.ask(Ask(f"{verdict.capitalize()}: why?", value=typed, hint="One sentence"), store)

        def store(reason: str) -> None:
            write = partial(set_label, self.project, work.judge, draft, verdict, reason)
            self.give(f"the label on {draft.id}", draft, reason, write, move_on)

        def move_on(now: Workload) -> None:
            following, awaited = [*work.drafts[at + 1 :], *work.drafts[:at]], now.awaited
            following.sort(key=lambda one: one.id not in awaited)
            due = (one for one in following if one.id in now.due and draft.id in work.due)
            self.wanted = next(due, work.drafts[min(at + 1, len(work.drafts) - 1)]).id
            if (run := work.awaited.get(draft.id)) and run not in awaited.values():
                self.tell(f"The audit is labelled. Next: evalconf judge audit {work.judge} {run}")
            elif work.due and not now.due:
                self.tell(f"All are labelled. Next: evalconf judge split {work.judge}")

        if warning := _warning(work, draft, verdict):
            self.ask(Confirm(f"Label {draft.id} {verdict}?", warning, "Label it"), ask_reason)
        else:
            ask_reason()


def _own(work: Workload, draft: Draft) -> Label | None:
    """The label that a new one would replace. One that nobody signed is everybody's to mend."""
    labels = (
        draft.verdicts.last_of(work.person),
        draft.label if draft.label and not draft.label.by else None,
    )
    return next((label for label in labels if label and label.verdict), None)


def _standing(work: Workload, draft: Draft) -> Piece:
    if own := _own(work, draft):
        is_older = own.is_outdated(work.settings.question)
        older = f"It answered an older question: {own.question}" * is_older
        return joined([label_text(own), literal(older, WARN)], "\n")
    if draft.label and draft.id not in work.due:
        return literal(f"{draft.label.by} has labelled it. You are not shown how.", MUTED)
    return ""


def _warning(work: Workload, draft: Draft, verdict: str) -> Piece:
    is_sealed = draft.pile == "sealed"
    if (own := _own(work, draft)) and own.verdict != verdict:
        void = "It is in the sealed pile, so the change voids the judge's calibration."
        return joined(["This replaces:", label_text(own), void * is_sealed], "\n")
    if not own and is_sealed and draft.id not in work.due:
        return (
            "It is in the sealed pile, and has its label already. If yours differs, the judge "
            "has no trust until that is settled."
        )
    return ""
