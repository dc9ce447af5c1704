"""The traces page."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from evalconf.app import traces
from evalconf.app.review import FINE, About, Filing, Notebook, reading_orders, stored_trace
from evalconf.checks.citations import find_citations
from evalconf.config.project import Project
from evalconf.traces.shaping import other_fields, steps_of

from ..conversation import conversation, conversation_panel
from ..diff import inline
from ..notes import NotingPage, entry_text
from ..text import (
    ACCENT,
    MUTED,
    dotted,
    fields,
    joined,
    literal,
    one_line,
    passages,
    progress,
    with_citations,
)
from ..widgets.dialogs import Confirm, Pick
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.sheet import Columns, TextPanel


class TracesPage(NotingPage):
    LEGEND = "In what was sent, [-this-] was removed from the draft and {+this+} was added."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "n,enter", "note", "Note", tooltip="Note the first thing that is wrong, and its mode"
        ),
        Binding("f", "fine", "Fine", tooltip="Nothing is wrong"),
        Binding("m", "mode", "Mode", tooltip="Assign a failure mode"),
        Binding("x", "select", "Select", tooltip="Select this trace, to file several at once"),
        Binding("escape", "deselect", "Select none", show=False),
        Binding("c", "case", "Case", tooltip="Make a case of it"),
        Binding("j,down", "step(1)", "Next"),
        Binding("k,up", "step(-1)", "Previous", show=False),
        Binding("o", "order", "Order", tooltip="Choose the sample, or the order"),
        Binding("z", "fold", "Fold or unfold long tool results", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._orders: dict[str, list[str]] = {}
        self._order = ""
        self._at = 0
        self._folded = True
        self._selected: list[str] = []
        self._just_noted: About | None = None  # the trace before, while it still lacks a mode

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield Line(id="aim", classes="status")
        written = TextPanel("notes", "Notes"), TextPanel("draft", "Draft"), TextPanel("sent")
        given = TextPanel("input", "Input"), TextPanel("retrieved", "Retrieved")
        yield Reader(Columns(written, given), conversation_panel())

    def on_mount(self) -> None:
        self.when_store_changes(self._follow_traces)

    def _follow_traces(self) -> None:
        """New traces join the orders, and change neither the one in view nor what a key acts on."""

        def arrived(orders: dict[str, list[str]]) -> None:
            in_view = self._about.id if self._orders else ""
            if orders != self._orders and in_view in orders.get(self._order, ()):
                self._orders, self._at = orders, orders[self._order].index(in_view)
                self.show_current()

        if not self._orders:
            self.reload()
        else:  # announced, so that no key waits for it
            work = partial(reading_orders, self.project, self.notebook.reader)
            self.load(work, arrived, busy="reading", group="orders")

    def reload(self) -> None:
        project = self.project
        self.load(lambda: _load(project), self._arrived, failed=self.show_error)

    def _arrived(self, loaded: tuple[Notebook, dict[str, list[str]]]) -> None:
        in_view = self._about if self._orders else None
        self.notebook, self._orders = loaded
        if not self._orders:
            return self.show_empty("There are no traces yet.", "evalconf traces import FILE")
        self._start(
            self._order if self._order in self._orders else next(iter(self._orders)), in_view
        )
        return self.show_body()

    def _start(self, order: str, wanted: About | None = None) -> None:
        read = self.notebook.traces()
        self._order = order
        self._at = next((at for at, one in enumerate(self._orders[order]) if one not in read), 0)
        self.return_to(wanted or self._about)
        self.show_current()

    def return_to(self, about: About) -> None:
        ids, self._just_noted = self._orders[self._order], None
        self._at = ids.index(about.id) if about.id in ids else self._at

    def refresh_decisions(self) -> None:
        super().refresh_decisions() if self._orders else self.reload()

    @property
    def _about(self) -> About:
        return About(self._orders[self._order][self._at])

    @property
    def _abouts(self) -> list[About]:
        return [About(one) for one in self._selected] or [self._about]

    @property
    def _aim(self) -> str:
        """Says so wherever a key acts on other traces than the one in view."""
        if self._selected:
            this = "with" if self._about.id in self._selected else "without"
            keys = "n, m, f and c act on them · esc clears"
            return f"{len(self._selected):,} selected, {this} this one · {keys}"
        return f"Noted {self._just_noted.id} · m gives it a mode" if self._just_noted else ""

    def show_current(self) -> None:
        ids, trace = self._orders[self._order], stored_trace(self.project, self._about.id)
        data, read = trace.data, self.notebook.traces().keys() & ids
        place = literal(f"no. {self._at + 1:,} in: {self._order}", MUTED)
        self.put(
            "status",
            dotted(progress(len(read), len(ids), "read"), one_line(trace.id, "bold"), place),
        )
        self.put("aim", literal(self._aim, ACCENT))
        self.put("notes", entry_text(self.notebook.entry(self._about)))
        self.put("draft", with_citations(data["draft"]))
        if trace.distance:
            self.put(
                "sent", inline(data["draft"], data["sent"]), f"Sent, {trace.distance:.0%} changed"
            )
        else:
            self.put("sent", literal("unchanged" if "sent" in data else "not known", MUTED), "Sent")
        self.put("input", fields(other_fields(trace)))
        self.put("conversation", conversation(steps_of(trace), folded=self._folded))
        refs = [passage["ref"] for passage in data.get("retrieved", ())]
        cited = (citation.ref for citation in find_citations(data["draft"], retrieved=refs))
        self.put("retrieved", passages(data.get("retrieved", ()), cited))

    def action_step(self, by: int) -> None:
        self._just_noted = None
        self._at = max(0, min(self._at + by, len(self._orders[self._order]) - 1))
        self.show_from_top()

    def action_fold(self) -> None:
        self._folded = not self._folded
        self.show_current()

    def action_select(self) -> None:
        here = self._about.id
        self._selected.remove(here) if here in self._selected else self._selected.append(here)
        self.action_step(1)

    def action_deselect(self) -> None:
        self._selected = []
        self.action_step(0)

    def action_note(self) -> None:
        self.ask_note(self._abouts, partial(self._filed, self._abouts))

    def action_fine(self) -> None:
        self.file(self.notebook, self._abouts, Filing(FINE), partial(self._filed, self._abouts))

    def action_mode(self) -> None:
        if self._just_noted:  # a note moves on, and its mode must not go to a trace nobody has read
            self.return_to(self._just_noted)
            self.show_from_top()
        self.ask_mode(self._abouts, partial(self._filed, self._abouts))

    def _filed(self, abouts: list[About], filing: Filing) -> None:
        entry, self._selected = self.notebook.entry(self._about), []
        is_done = self._about in abouts and entry.read
        lacks_mode = filing.note and abouts == [self._about] and entry.faults and not entry.mode
        self.action_step(int(is_done))
        if lacks_mode and self._about not in abouts:
            self._just_noted = abouts[0]
            self.show_current()

    def action_case(self) -> None:
        self.shell.reload_project()
        ids, suites = [about.id for about in self._abouts], list(self.project.config.suites)
        subject = ids[0] if len(ids) == 1 else f"{len(ids):,} traces"
        # Saving a note moves on, so this may well be another trace than the one that was meant.
        unread = [about.id for about in self._abouts if not self.notebook.entry(about).read]
        caution = f"There is no note on {', '.join(unread[:3])}{', …' * (len(unread) > 3)}."
        caution *= bool(unread)

        def make(suite: str) -> None:
            work = partial(traces.to_cases, self.project, traces.Wanted({}, ids), suite, None, None)
            self.save(work, made)

        def made(written: traces.WrittenCases) -> None:
            had = [
                f"{trace} is already the case {case}."
                for trace, case in written.choice.already.items()
            ]
            where = self.project.relative(written.destination)
            new = f"Wrote {', '.join(written.files)} to {where}. R runs a tier." * bool(
                written.files
            )
            self.action_deselect()
            self.tell(joined([new, *had[:3]], " ").plain)

        if len(suites) > 1:
            options = {one: one for one in suites}
            self.ask(Pick(f"Make a case of {subject}, in", options, caution), make)
        else:
            suite = self.project.pick("suites", None)
            dialog = Confirm(
                f"Make a case of {subject}?", f"It joins the suite {suite}. {caution}", "Make it"
            )
            self.ask(dialog, lambda _: make(suite))

    def action_order(self) -> None:
        options = {name: f"{name} ({len(ids):,})" for name, ids in self._orders.items()}
        self.ask(Pick("Read", options, current=self._order), self._start)


def _load(project: Project) -> tuple[Notebook, dict[str, list[str]]]:
    notebook = Notebook(project)
    return notebook, reading_orders(project, notebook.reader)
