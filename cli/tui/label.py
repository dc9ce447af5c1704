"""The pages for labelling a judge's drafts, and for settling disputes.

Neither shows the judge's verdict, and Label hides a colleague's too, since those would sway.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from evalconf import judges
from evalconf.core.errors import EvalconfError, UndecidedError
from evalconf.core.text import plural
from evalconf.judges import (
    Workload,
    WrittenLabel,
    labeller_agreement,
    load_workload,
    set_label,
    settle_dispute,
    shown_to_judge,
)
from evalconf.project.labels import Draft, Label
from evalconf.reports.case import mark_answer

from .dialogs import Ask, Confirm, Pick
from .page import Page, UndoableAction
from .text import (
    MUTED,
    WARN,
    Piece,
    join,
    join_with_dots,
    line,
    literal,
    one_line,
    outcome_word,
    render_phrases,
    render_progress,
)
from .widgets import Columns, Line, Reader, Rows, TextPanel


class DraftsPage(Page):
    """What Label and Disputes share: a judge's drafts, and saving a label."""

    DEFAULT_CSS = "DraftsPage #question { padding: 0 1; text-style: bold; }"
    WHILE_EMPTY = ("reload", "judge")
    BINDINGS: ClassVar[list[BindingType]] = [Binding("c", "judge", "Another judge", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self.work: Workload | None = None
        self.wanted: str | None = None  # the id of the draft in view

    def on_mount(self) -> None:
        self.when_changed(
            lambda: self.work and judges.stamp_labels(self.project, self.work.judge),
            self._follow_files,
        )

    def _follow_files(self) -> None:
        if self.work and self.work.stamps != judges.stamp_labels(self.project, self.work.judge):
            self.refresh_decisions()

    def show_work(self, work: Workload) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        judges = self.project.config.judges
        if not judges:
            return self.show_empty("There are no judges.", "evalconf judge new --help")
        judge = self.project.pick("judges", self.shell.subjects.judge or next(iter(judges)))
        work = partial(load_workload, self.project, judge)
        return self.load(work, self._show_loaded, failed=self.show_error)

    def refresh_decisions(self) -> None:
        if self.work is None:
            return self.reload()
        work = partial(judges.refresh_workload, self.project, self.work)
        return self.load(work, self._show_loaded, failed=self.show_error)

    def _show_loaded(self, work: Workload) -> None:
        if self.work and self.work.judge != work.judge:
            self.wanted = None
        self.work = work
        if work.drafts:
            return self.show_work(work)
        command = f"evalconf judge drafts {work.judge} --from latest"
        return self.show_empty(f"'{work.judge}' has no drafts.", command)

    def show_draft(self, work: Workload, draft: Draft) -> None:
        self.wanted = draft.id
        self.put("question", work.settings.question or "Does this draft pass?")
        self.put("draft", render_phrases(mark_answer(draft.text)))
        try:
            seen = shown_to_judge(work.settings, draft).items()
            self.put("seen", join((line(literal(f"{k}\n", MUTED), v) for k, v in seen), "\n\n"))
        except UndecidedError as error:
            self.put("seen", literal(error, WARN))

    def save_label(
        self,
        what: str,
        draft: Draft,
        reason: str,
        write: Callable[[], WrittenLabel],
        then: Callable[[Workload], object],
    ) -> None:
        """Write a label, and offer to undo it. If that is refused, the reason is kept."""
        project, work = self.project, self.work
        assert work is not None

        def on_saved(result: tuple[WrittenLabel, Workload]) -> None:
            back = partial(judges.undo_label, project, result[0])
            self.shell.undoable.append(
                UndoableAction(what, back, lambda: setattr(self, "wanted", draft.id))
            )
            self.shell.unsaved.pop((work.judge, draft.id), None)
            then(result[1])
            self._show_loaded(result[1])

        def on_failure(error: EvalconfError) -> None:
            self.shell.unsaved[work.judge, draft.id] = reason
            self.shell.show_error(error)
            self.refresh_decisions()

        self.workers.cancel_group(self, "load")
        self.save(
            lambda: (write(), judges.refresh_workload(project, work)), on_saved, failed=on_failure
        )

    def action_judge(self) -> None:
        def choose(name: str) -> None:
            self.shell.subjects.judge = name
            self.reload()

        judges = {name: name for name in self.project.config.judges}
        self.ask(Pick("Judge", judges, current=self.work.judge if self.work else None), choose)


def label_text(label: Label) -> Piece:
    return join([outcome_word(label.verdict), label.reason], "  ")


class DisputesPage(DraftsPage):
    LEGEND = (
        "A settlement decides which verdict counts, and leaves everybody's own label as it is. "
        "A judge has no trust while a sealed draft is disputed."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "settle('pass')", "Settle as pass"),
        Binding("f", "settle('fail')", "Settle as fail"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Disputed", moved=self.show_from_top)
        self._disputed: list[Draft] = []

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield Line(id="question")
        with Container(classes="split"):
            yield self._rows
            yield Reader(
                TextPanel("labels", "Labels"),
                Columns(
                    [TextPanel("draft", "Draft")],
                    [TextPanel("seen", "What the judge sees with it")],
                ),
            )

    def show_work(self, work: Workload) -> None:
        found = labeller_agreement(work.drafts)
        agreement, disputed = found.agreement, found.disputed
        self._disputed = sorted(disputed, key=lambda d: (d.pile != "sealed", d.id))
        agreed = f"People agree on {agreement}" if agreement.unanimous.n else ""
        if not self._disputed:
            return self.show_empty(f"No draft of '{work.judge}' is disputed.\n{agreed}".strip())
        self.put("status", join_with_dots(agreed, work.judge))
        ids = [draft.id for draft in self._disputed]
        self._rows.show(
            [
                line(one_line(d.id), literal("  sealed" if d.pile == "sealed" else "", WARN))
                for d in self._disputed
            ],
            ids.index(self.wanted) if self.wanted in ids else None,
        )
        self.show_current()
        return self.show_body()

    def show_current(self) -> None:
        if self.work and self._disputed:
            draft = self._disputed[self._rows.cursor]
            said = (
                line(
                    literal(f"{one.by}{' settled it' if one.settles else ''}: ", MUTED),
                    label_text(one),
                )
                for one in draft.verdicts.heard
            )
            self.put("labels", join(said, "\n"))
            self.show_draft(self.work, draft)

    def action_settle(self, verdict: str) -> None:
        if (work := self.work) is None:
            return
        draft = self._disputed[self._rows.cursor]

        def store(reason: str) -> None:
            write = partial(settle_dispute, self.project, work.judge, draft, verdict, reason)
            self.save_label(f"the settlement of {draft.id}", draft, reason, write, lambda _: None)

        dialog = Ask(
            f"Settle {draft.id} as {verdict}: why?",
            value=self.shell.unsaved.get((work.judge, draft.id), ""),
            hint="The rule that decides such drafts",
            required="a settlement needs its reason",
        )
        self.ask(dialog, store)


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
        if self._at == before:
            self.show_current()
        else:
            self.show_from_top()
        self.show_body()

    def show_current(self) -> None:
        if (work := self.work) is None:
            return
        draft, total = work.drafts[self._at], len(work.drafts)
        done = render_progress(total - len(work.unlabelled), total, "labelled")
        again = len(work.due - work.unlabelled)
        place = literal(f"{draft.id} ({self._at + 1:,})", MUTED)
        second = f"{again:,} for a second label" if again else ""
        self.put("status", join_with_dots(done, second, place, work.judge))
        self.put("label", _render_standing(work, draft))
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
            self.save_label(f"the label on {draft.id}", draft, reason, write, move_on)

        def move_on(now: Workload) -> None:
            following, awaited = [*work.drafts[at + 1 :], *work.drafts[:at]], now.awaited
            following.sort(key=lambda one: one.id not in awaited)
            due = (one for one in following if one.id in now.due and draft.id in work.due)
            self.wanted = next(due, work.drafts[min(at + 1, len(work.drafts) - 1)]).id
            if (run := work.awaited.get(draft.id)) and run not in awaited.values():
                self.tell(f"The audit is labelled. Next: evalconf judge audit {work.judge} {run}")
            elif work.due and not now.due:
                self.tell(f"All are labelled. Next: evalconf judge split {work.judge}")

        if warning := _render_warning(work, draft, verdict):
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


def _render_standing(work: Workload, draft: Draft) -> Piece:
    if own := _own(work, draft):
        is_older = own.is_outdated(work.settings.question)
        older = f"It answered an older question: {own.question}" if is_older else ""
        return join([label_text(own), literal(older, WARN)], "\n")
    if draft.label and draft.id not in work.due:
        return literal(f"{draft.label.by} has labelled it. You are not shown how.", MUTED)
    return ""


def _render_warning(work: Workload, draft: Draft, verdict: str) -> Piece:
    is_sealed = draft.pile == "sealed"
    if (own := _own(work, draft)) and own.verdict != verdict:
        void = "It is in the sealed pile, so the change voids the judge's calibration."
        return join(["This replaces:", label_text(own), void if is_sealed else ""], "\n")
    if not own and is_sealed and draft.id not in work.due:
        return (
            "It is in the sealed pile, and has its label already. If yours differs, the judge "
            "has no trust until that is settled."
        )
    return ""
