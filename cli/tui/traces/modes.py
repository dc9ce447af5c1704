"""The failure modes page."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from evalconf.app import traces
from evalconf.app.review import About, ModeTable, Notebook, mode_table, require_modes
from evalconf.core.errors import InputError
from evalconf.core.options import CallOptions
from evalconf.core.text import plural
from evalconf.stats.proportions import Rate
from evalconf.stats.wording import rate_cells
from evalconf.traces.clustering import Clustered
from evalconf.traces.modes import Mode

from ..notes import NotingPage
from ..text import ACCENT, MUTED, WARN, Piece, aligned, joined, line, literal
from ..widgets.dialogs import Ask, Confirm, Pick, PickSeveral
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.rows import Rows
from ..widgets.sheet import TextPanel

_FIXED, _UNMEASURED = "\0fixed", "\0unmeasured"


class ModesPage(NotingPage):
    DEFAULT_CSS = "ModesPage Rows { height: auto; max-height: 50%; }"
    LEGEND = "* marks a mode that a model proposed, and nobody has edited yet."
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "rename", "Rename"),
        Binding("m", "merge", "Merge", tooltip="Merge into another mode"),
        Binding("x", "discard", "Discard", tooltip="Discard the mode, and keep its notes"),
        Binding("s", "status", "Status", tooltip="Say how the mode is measured, or was fixed"),
        Binding("a", "move", "Assign", tooltip="Give some of these notes another mode"),
        Binding("c", "cluster", "Cluster", tooltip="Have a model propose modes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Failure modes", moved=self.show_from_top)
        self._table = ModeTable([], 0, 0, [], [], [])

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield self._rows
        yield Reader(TextPanel("notes", "Notes"))

    def reload(self) -> None:
        self.notebook = Notebook(self.project)
        self.show_notes()

    def show_notes(self) -> None:
        before = [row.mode.name for row in self._table.rows[self._rows.cursor :][:1]]
        self._table = table = mode_table(self.notebook)
        has_ungrouped = bool(table.ungrouped or table.ungrouped_cases)
        if not (table.rows or has_ungrouped):
            return self.show_empty("No fault has been noted yet.", "evalconf tui --page traces")
        rows: list[tuple[Piece, ...]] = [
            (
                row.mode.name + " *" * bool(row.mode.proposed_by),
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
        self.put("status", f"{plural(table.read, 'trace')} read, {table.fine:,} of them fine")
        # The order follows the counts, and the cursor has to stay on its mode.
        same = (at for at, row in enumerate(table.rows) if row.mode.name in before)
        self._rows.show(aligned(rows, right=(1, 2)), next(same, None))
        self.show_current()
        return self.show_body()

    @property
    def _notes(self) -> dict[About, str]:
        table, row = self._table, self._table.rows[self._rows.cursor :][:1]
        ids, cases = (
            (row[0].traces, row[0].cases) if row else (table.ungrouped, table.ungrouped_cases)
        )
        return {about: self.notebook.entry(about).note for about in (*map(About, ids), *cases)}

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
        self.put("notes", joined([literal(about, "bold"), *notes], "\n"))

    def _change(self, what: str, change: Callable[[Notebook], object], *names: str) -> None:
        def guarded(notebook: Notebook) -> None:
            require_modes(notebook, *names)
            change(notebook)

        self.change_notes(f"{what} {names[0]}", guarded)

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
        def done(result: tuple[Clustered, ModeTable]) -> None:
            found = result[0]
            self.refresh_decisions()
            self.tell(" ".join([f"Grouped {len(found.assigned):,} notes.", *found.errors[:1]]))

        work = partial(traces.cluster, self.project, None, CallOptions(), lambda *_: None)
        dialog = Confirm("Ask a model?", f"It is sent {len(self._table.ungrouped):,} notes.", "Ask")
        self.ask(dialog, lambda _: self.load(work, done, busy="asking the model"))


def _name(about: About) -> str:
    return f"{about.id} of {about.suite}" if about.suite else about.id


def _cases(cases: list[About]) -> str:
    return f"+ {plural(len(cases), 'case')}" * bool(cases)
