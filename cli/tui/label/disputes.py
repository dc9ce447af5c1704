"""The disputes page."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from evalconf.app.labelling import Draft, Workload, accord, settle

from ..text import MUTED, WARN, dotted, joined, line, literal, one_line
from ..widgets.dialogs import Ask
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.rows import Rows
from ..widgets.sheet import Columns, TextPanel
from .drafts import DraftsPage, label_text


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
        agreement, disputed = accord(work.drafts)
        self._disputed = sorted(disputed, key=lambda d: (d.pile != "sealed", d.id))
        agreed = f"People agree on {agreement}" * bool(agreement.unanimous.n)
        if not self._disputed:
            return self.show_empty(f"No draft of '{work.judge}' is disputed.\n{agreed}".strip())
        self.put("status", dotted(agreed, work.judge))
        ids = [draft.id for draft in self._disputed]
        self._rows.show(
            [
                line(one_line(d.id), literal("  sealed" * (d.pile == "sealed"), WARN))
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
                    literal(f"{one.by}{' settled it' * bool(one.settles)}: ", MUTED),
                    label_text(one),
                )
                for one in draft.verdicts.heard
            )
            self.put("labels", joined(said, "\n"))
            self.show_draft(self.work, draft)

    def action_settle(self, verdict: str) -> None:
        if (work := self.work) is None:
            return
        draft = self._disputed[self._rows.cursor]

        def store(reason: str) -> None:
            write = partial(settle, self.project, work.judge, draft, verdict, reason)
            self.give(f"the settlement of {draft.id}", draft, reason, write, lambda _: None)

        dialog = Ask(
            f"Settle {draft.id} as {verdict}: why?",
            value=self.shell.unsaved.get((work.judge, draft.id), ""),
            hint="The rule that decides such drafts",
            required="a settlement needs its reason",
        )
        self.ask(dialog, store)
