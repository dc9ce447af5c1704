"""Reading traces, and sorting the notes into failure modes."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from evalconf import traces
from evalconf.core.errors import InputError
from evalconf.core.run import CallOptions
from evalconf.core.steps import Passage
from evalconf.core.text import plural
from evalconf.gate import find_production_fixture
from evalconf.project.failure_modes import Mode
from evalconf.project.loading import Project
from evalconf.reports.case import describe_steps, find_cited, list_passages, mark_answer
from evalconf.stats.rates import Rate, rate_cells
from evalconf.traces import (
    FINE,
    ModeTable,
    Notebook,
    NoteChange,
    NoteSubject,
    ProposedModes,
    order_for_reading,
    other_fields,
    require_modes,
    steps_of,
    stored_trace,
    tabulate_modes,
)
from evalconf.traces.cases import undo_cases

from .dialogs import Ask, Confirm, Pick, PickSeveral
from .notes import NotingPage, entry_text
from .page import UndoableAction
from .text import (
    ACCENT,
    MUTED,
    WARN,
    Piece,
    align_rows,
    diff_inline,
    join,
    join_with_dots,
    line,
    literal,
    one_line,
    render_fields,
    render_phrases,
    render_progress,
    render_steps,
)
from .widgets import Columns, Line, Reader, Rows, TextPanel, conversation_panel

_FIXED, _UNMEASURED = "\0fixed", "\0unmeasured"


class TracesPage(NotingPage):
    LEGEND = "In what was sent, [-this-] was removed from the answer and {+this+} was added."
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
        self._just_noted: NoteSubject | None = None  # the trace before, while it still lacks a mode

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield Line(id="aim", classes="status")
        written = TextPanel("notes", "Notes"), TextPanel("draft", "Answer"), TextPanel("sent")
        given = TextPanel("input", "Input"), TextPanel("retrieved", "Retrieved")
        yield Reader(Columns(written, given), conversation_panel())

    def on_mount(self) -> None:
        self.when_store_changes(self._follow_traces)

    def _follow_traces(self) -> None:
        """Take in new traces, and change neither the one in view nor what a key acts on."""

        def on_arrival(orders: dict[str, list[str]]) -> None:
            in_view = self._about.id if self._orders else ""
            if orders != self._orders and in_view in orders.get(self._order, ()):
                self._orders, self._at = orders, orders[self._order].index(in_view)
                self.show_current()

        if not self._orders:
            self.reload()
        else:  # announced, so that no key waits for it
            work = partial(order_for_reading, self.project, self.notebook.reader)
            self.load(work, on_arrival, busy="reading", group="orders")

    def reload(self) -> None:
        project = self.project
        self.load(lambda: _load(project), self._show_loaded, failed=self.show_error)

    def _show_loaded(self, loaded: tuple[Notebook, dict[str, list[str]]]) -> None:
        in_view = self._about if self._orders else None
        self.notebook, self._orders = loaded
        if not self._orders:
            return self.show_empty("There are no traces yet.", "evalconf traces import FILE")
        self._start(
            self._order if self._order in self._orders else next(iter(self._orders)), in_view
        )
        return self.show_body()

    def _start(self, order: str, wanted: NoteSubject | None = None) -> None:
        read = self.notebook.traces()
        self._order = order
        self._at = next((at for at, one in enumerate(self._orders[order]) if one not in read), 0)
        self.return_to(wanted or self._about)
        self.show_current()

    def return_to(self, about: NoteSubject) -> None:
        ids, self._just_noted = self._orders[self._order], None
        self._at = ids.index(about.id) if about.id in ids else self._at

    def refresh_decisions(self) -> None:
        if self._orders:
            super().refresh_decisions()
        else:
            self.reload()

    @property
    def _about(self) -> NoteSubject:
        return NoteSubject(self._orders[self._order][self._at])

    @property
    def _abouts(self) -> list[NoteSubject]:
        return [NoteSubject(one) for one in self._selected] or [self._about]

    @property
    def _aim(self) -> str:
        """A line that says so wherever a key acts on other traces than the one in view."""
        if self._selected:
            this = "with" if self._about.id in self._selected else "without"
            keys = "n, m, f and c act on them · esc clears"
            return f"{len(self._selected):,} selected, {this} this one · {keys}"
        return f"Noted {self._just_noted.id} · m gives it a mode" if self._just_noted else ""

    def show_current(self) -> None:
        ids, trace = self._orders[self._order], stored_trace(self.project, self._about.id)
        data, read = trace.data, self.notebook.traces().keys() & ids
        place = literal(f"no. {self._at + 1:,} of {self._order}", MUTED)
        self.put(
            "status",
            join_with_dots(
                render_progress(len(read), len(ids), "read"), one_line(trace.id, "bold"), place
            ),
        )
        self.put("aim", literal(self._aim, ACCENT))
        self.put("notes", entry_text(self.notebook.entry(self._about)))
        self.put("draft", render_phrases(mark_answer(data["draft"])))
        if trace.distance:
            self.put(
                "sent",
                diff_inline(data["draft"], data["sent"]),
                f"Sent, {trace.distance:.0%} changed",
            )
        else:
            self.put("sent", literal("unchanged" if "sent" in data else "not known", MUTED), "Sent")
        self.put("input", render_fields(other_fields(trace)))
        self.put("conversation", render_steps(describe_steps(steps_of(trace)), folded=self._folded))
        retrieved = [Passage(one["ref"], one["text"]) for one in data.get("retrieved", ())]
        passages = list_passages(retrieved, find_cited(data["draft"], retrieved))
        self.put("retrieved", render_phrases(passages.phrases))

    def action_step(self, by: int) -> None:
        self._just_noted = None
        self._at = max(0, min(self._at + by, len(self._orders[self._order]) - 1))
        self.show_from_top()

    def action_fold(self) -> None:
        self._folded = not self._folded
        self.show_current()

    def action_select(self) -> None:
        here = self._about.id
        if here in self._selected:
            self._selected.remove(here)
        else:
            self._selected.append(here)
        self.action_step(1)

    def action_deselect(self) -> None:
        self._selected = []
        self.action_step(0)

    def action_note(self) -> None:
        self.ask_note(self._abouts, partial(self._move_on, self._abouts))

    def action_fine(self) -> None:
        self.save_note(
            self.notebook, self._abouts, NoteChange(FINE), partial(self._move_on, self._abouts)
        )

    def action_mode(self) -> None:
        if self._just_noted:  # a note moves on, and its mode must not go to a trace nobody has read
            self.return_to(self._just_noted)
            self.show_from_top()
        self.ask_mode(self._abouts, partial(self._move_on, self._abouts))

    def _move_on(self, abouts: list[NoteSubject], change: NoteChange) -> None:
        entry, self._selected = self.notebook.entry(self._about), []
        is_done = self._about in abouts and entry.read
        lacks_mode = change.note and abouts == [self._about] and entry.faults and not entry.mode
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
        named = ", ".join([*unread[:3], "…"] if unread[3:] else unread)
        caution = f"There is no note on {named}." if unread else ""

        def make(suite: str) -> None:
            work = partial(
                traces.make_cases,
                self.project,
                traces.TraceSelection({}, ids),
                suite,
                None,
                partial(find_production_fixture, self.project, named=None),
            )
            self.save(work, on_made)

        def on_made(written: traces.WrittenCases) -> None:
            had = [
                f"{trace} is already the case {case}."
                for trace, case in written.choice.already.items()
            ]
            where = self.project.relative(written.destination)
            new = f"Added {', '.join(written.files)} to {where}. R starts a run, and u undoes this."
            if written.files:
                what = f"making {', '.join(written.files)}"
                back = partial(undo_cases, written)
                self.shell.undoable.append(
                    UndoableAction(what, back, lambda: self.return_to(NoteSubject(ids[0])))
                )
            self.action_deselect()
            self.tell(" ".join([new, *had[:3]] if written.files else had[:3]))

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
    return notebook, order_for_reading(project, notebook.reader)


class ModesPage(NotingPage):
    DEFAULT_CSS = "ModesPage Rows { height: auto; max-height: 50%; }"
    LEGEND = "* marks a mode that a model proposed, and nobody has edited yet."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "rename", "Rename"),
        Binding("m", "merge", "Merge", tooltip="Merge into another mode"),
        Binding("x", "discard", "Discard", tooltip="Discard the mode, and keep its notes"),
        Binding("s", "status", "Status", tooltip="Say how the mode is measured, or was fixed"),
        Binding("a", "move", "Assign", tooltip="Give some of these notes another mode"),
        Binding("c", "cluster", "Group", tooltip="Have a model propose modes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Failure modes", moved=self.show_from_top)
        self._table = ModeTable(
            rows=[], read=0, fine=0, ungrouped=[], ungrouped_cases=[], doubtful=[]
        )

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield self._rows
        yield Reader(TextPanel("notes", "Notes"))

    def reload(self) -> None:
        self.notebook = Notebook(self.project)
        self.show_notes()

    def show_notes(self) -> None:
        before = [row.mode.name for row in self._table.rows[self._rows.cursor :][:1]]
        self._table = table = tabulate_modes(self.notebook)
        has_ungrouped = bool(table.ungrouped or table.ungrouped_cases)
        if not (table.rows or has_ungrouped):
            return self.show_empty("No fault has been noted yet.", "evalconf tui --page traces")
        rows: list[tuple[Piece, ...]] = [
            (
                f"{row.mode.name} *" if row.mode.proposed_by else row.mode.name,
                *rate_cells(row.share),
                _cases(row.cases),
                literal(row.status_text, WARN if row.status == "unmeasured" else MUTED),
            )
            for row in table.rows
        ]
        if has_ungrouped:
            share = rate_cells(Rate(len(table.ungrouped), table.read))
            rows.append(
                (literal("(no mode yet)", MUTED), *share, _cases(table.ungrouped_cases), "")
            )
        faulty = table.read - table.fine
        self.put("status", f"{faulty:,} of the {plural(table.read, 'trace')} read had a fault.")
        # The order follows the counts, and the cursor has to stay on its mode.
        same = (at for at, row in enumerate(table.rows) if row.mode.name in before)
        self._rows.show(align_rows(rows, right=(1, 2)), next(same, None))
        self.show_current()
        return self.show_body()

    @property
    def _notes(self) -> dict[NoteSubject, str]:
        table, row = self._table, self._table.rows[self._rows.cursor :][:1]
        ids, cases = (
            (row[0].traces, row[0].cases) if row else (table.ungrouped, table.ungrouped_cases)
        )
        return {
            about: self.notebook.entry(about).note for about in (*map(NoteSubject, ids), *cases)
        }

    @property
    def _mode(self) -> Mode:
        if self._rows.cursor >= len(self._table.rows):
            raise InputError(
                "these notes have no mode yet", hint="a assigns one, and c asks a model"
            )
        return self._table.rows[self._rows.cursor].mode

    def show_current(self) -> None:
        about = self._mode.description if self._rows.cursor < len(self._table.rows) else ""
        notes = [
            line(literal(_name(one), ACCENT), f"  {note}")
            for one, note in list(self._notes.items())[:200]
        ]
        self.put("notes", join([literal(about, "bold"), *notes], "\n"))

    def _change(self, what: str, change: Callable[[Notebook], object], *names: str) -> None:
        def change_if_unchanged(notebook: Notebook) -> None:
            require_modes(notebook, *names)
            change(notebook)

        self.change_notes(f"{what} {names[0]}", change_if_unchanged)

    def action_rename(self) -> None:
        name = self._mode.name
        dialog = Ask("Rename", value=name, required="a mode needs a name")
        self.ask(dialog, lambda new: self._change("renaming", lambda n: n.rename(name, new), name))

    def action_merge(self) -> None:
        name = self._mode.name
        others = {row.mode.name: row.mode.name for row in self._table.rows if row.mode.name != name}
        self.ask(
            Pick(f"Merge {name} into", others),
            lambda into: self._change("merging", lambda n: n.merge([name], into), name, into),
        )

    def action_discard(self) -> None:
        name = self._mode.name
        dialog = Confirm(f"Discard {name}?", "Its notes stay, without a mode.", "Discard")
        self.ask(dialog, lambda _: self._change("discarding", lambda n: n.discard(name), name))

    def action_status(self) -> None:
        name, config = self._mode.name, self.project.config

        def edit(measured_by: str = "", fixed: str = "") -> None:
            self._change(
                "the status of", lambda n: n.edit(name, measured_by=measured_by, fixed=fixed), name
            )

        def choose(key: str) -> None:
            if key == _FIXED:
                self.ask(
                    Ask("What fixed it?", required="name the fix"), lambda how: edit(fixed=how)
                )
            else:
                edit(measured_by=key.removeprefix(_UNMEASURED))

        graders = {one: f"measured by {one}" for one in (*config.checks, *config.judges)}
        self.ask(
            Pick(name, {**graders, _FIXED: "fixed as a bug", _UNMEASURED: "unmeasured"}), choose
        )

    def action_move(self) -> None:
        notes = {_name(about): (about, note) for about, note in self._notes.items()}
        dialog = PickSeveral(
            "Which notes?", {key: f"{key}  {note}" for key, (_, note) in notes.items()}
        )
        self.ask(dialog, lambda keys: self.ask_mode([notes[key][0] for key in keys]))

    def action_cluster(self) -> None:
        def on_done(result: tuple[ProposedModes, ModeTable]) -> None:
            found = result[0]
            self.refresh_decisions()
            self.tell(" ".join([f"Grouped {len(found.assigned):,} notes.", *found.errors[:1]]))

        work = partial(traces.propose_modes, self.project, None, CallOptions(), lambda *_: None)
        dialog = Confirm("Ask a model?", f"It is sent {len(self._table.ungrouped):,} notes.", "Ask")
        self.ask(dialog, lambda _: self.load(work, on_done, busy="asking the model"))


def _name(about: NoteSubject) -> str:
    return f"{about.id} of {about.suite}" if about.suite else about.id


def _cases(cases: list[NoteSubject]) -> str:
    return f"+ {plural(len(cases), 'case')}" if cases else ""
