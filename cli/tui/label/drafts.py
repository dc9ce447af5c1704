"""What the pages on labels and on disputes share. Neither shows the judge's verdict."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from evalconf.app import labelling
from evalconf.app.judges import shown_to
from evalconf.app.labelling import Draft, Given, Label, Workload
from evalconf.core.errors import EvalconfError, UndecidedError

from ..page import Page
from ..shell import Deed
from ..text import MUTED, WARN, Piece, joined, line, literal, outcome_word, with_citations
from ..widgets.dialogs import Pick


class DraftsPage(Page):
    DEFAULT_CSS = "DraftsPage #question { padding: 0 1; text-style: bold; }"
    WHILE_EMPTY = ("reload", "judge")
    BINDINGS: ClassVar[list[BindingType]] = [Binding("c", "judge", "Another judge", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self.work: Workload | None = None
        self.wanted: str | None = None  # the id of the draft in view

    def on_mount(self) -> None:
        self.when_changed(
            lambda: self.work and labelling.stamps_of(self.project, self.work.judge),
            self._follow_files,
        )

    def _follow_files(self) -> None:
        if self.work and self.work.stamps != labelling.stamps_of(self.project, self.work.judge):
            self.refresh_decisions()

    def show_work(self, work: Workload) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        judges = self.project.config.judges
        if not judges:
            return self.show_empty("There are no judges.", "evalconf judge new --help")
        judge = self.project.pick("judges", self.shell.subjects.judge or next(iter(judges)))
        work = partial(labelling.workload, self.project, judge)
        return self.load(work, self._arrived, failed=self.show_error)

    def refresh_decisions(self) -> None:
        if self.work is None:
            return self.reload()
        work = partial(labelling.refreshed, self.project, self.work)
        return self.load(work, self._arrived, failed=self.show_error)

    def _arrived(self, work: Workload) -> None:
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
        self.put("draft", with_citations(draft.text))
        try:
            seen = shown_to(work.settings, draft).items()
            self.put("seen", joined((line(literal(f"{k}\n", MUTED), v) for k, v in seen), "\n\n"))
        except UndecidedError as error:
            self.put("seen", literal(error, WARN))

    def give(
        self,
        what: str,
        draft: Draft,
        reason: str,
        write: Callable[[], Given],
        then: Callable[[Workload], object],
    ) -> None:
        project, work = self.project, self.work
        assert work is not None

        def saved(result: tuple[Given, Workload]) -> None:
            back = partial(labelling.take_back, project, result[0])
            self.shell.deeds.append(Deed(what, back, lambda: setattr(self, "wanted", draft.id)))
            self.shell.unsaved.pop((work.judge, draft.id), None)
            then(result[1])
            self._arrived(result[1])

        def failed(error: EvalconfError) -> None:
            self.shell.unsaved[work.judge, draft.id] = reason
            self.shell.show_error(error)
            self.refresh_decisions()

        self.workers.cancel_group(self, "load")
        self.save(lambda: (write(), labelling.refreshed(project, work)), saved, failed=failed)

    def action_judge(self) -> None:
        def choose(name: str) -> None:
            self.shell.subjects.judge = name
            self.reload()

        judges = {name: name for name in self.project.config.judges}
        self.ask(Pick("Judge", judges, current=self.work.judge if self.work else None), choose)


def label_text(label: Label) -> Piece:
    return joined([outcome_word(label.verdict), label.reason], "  ")
