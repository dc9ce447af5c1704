"""The compare page: its keys, and which pair and case it shows."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from evalconf.comparison import wording
from evalconf.formats.stamps import stamp_of
from evalconf.formats.transcript import MARGIN, shown_inputs

from ..page import Page
from ..runs.latest import usual_pair
from ..shell import Deed
from ..text import (
    MUTED,
    WARN,
    dotted,
    fields,
    labelled,
    literal,
)
from ..widgets.dialogs import Pick, Viewer
from ..widgets.lines import Line
from ..widgets.reader import Reader
from ..widgets.rows import Rows
from ..widgets.sheet import Columns, TextPanel
from . import details
from .loading import Loaded, load_pair
from .verdicts import verdict_table

_SIDES = ("left", "right", "old-path", "new-path")


class ComparePage(Page):
    DEFAULT_CSS = """
    ComparePage #verdicts { max-height: 40%; text-wrap: nowrap; text-overflow: ellipsis; }
    ComparePage #preferences, ComparePage #limits { padding: 0 1; }
    ComparePage.-narrow .split > Rows { height: 4; }
    """
    LEGEND = (
        "● is the difference, ━ its 95% interval and │ no change. Words that the other side lacks "
        "are underlined. Blind mode shuffles the cases and their sides."
    )
    WHILE_EMPTY = ("reload", "pick")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "pick", "Pick runs", tooltip="Pick two runs"),
        Binding(
            "v",
            "verdict",
            "Verdict",
            tooltip="Every verdict, with pins and cost",
        ),
        Binding("x", "blind", "Blind", tooltip="Turn blind mode on or off"),
        Binding("h,left", "prefer(0)", "Left is better"),
        Binding("l,right", "prefer(1)", "Right is better"),
        Binding("equals_sign", "prefer(None)", "Tie"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows(moved=self.show_from_top)
        self._loaded: Loaded | None = None
        self._is_blind = False
        self._pair: tuple[str, str] | None = None

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        yield Line(id="verdicts", classes="framed")
        yield Line(id="limits")
        yield Line(id="preferences")
        with Container(classes="split"):
            yield self._rows
            yield Reader(
                Columns([TextPanel("left")], [TextPanel("right")], always=True),
                Columns([TextPanel("old-path", hang=MARGIN)], [TextPanel("new-path", hang=MARGIN)]),
                TextPanel("input", "Input"),
                TextPanel("facts", "What differs between the runs"),
            )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        fits_mode = {"prefer": self._is_blind, "verdict": not self._is_blind}.get(action, True)
        return fits_mode and super().check_action(action, parameters)

    def on_resize(self) -> None:
        if self._loaded:
            self._show(self._loaded)

    def on_mount(self) -> None:
        self.when_store_changes(self._follow_runs)
        self.when_changed(
            lambda: self._loaded and stamp_of([self._loaded.preferences.path]),
            self.refresh_decisions,
        )

    def _follow_runs(self) -> None:
        if (
            not (self._is_blind or self.shell.subjects.pair)
            and usual_pair(self.archive) != self._pair
        ):
            self.reload()

    def refresh_decisions(self) -> None:
        if loaded := self._loaded:  # by the writer, so that it cannot overtake a vote
            self.save(loaded.preferences.reload, lambda _: self._show(self._loaded or loaded))

    def reload(self) -> None:
        self._pair = self.shell.subjects.pair or usual_pair(self.archive)
        if pair := self._pair:
            self.load(
                partial(load_pair, self.project, pair),
                self._arrived,
                busy="comparing",
                failed=self.show_error,
            )
        else:
            self.show_empty("Comparing takes two runs. p picks them.", "evalconf run")

    def _arrived(self, loaded: Loaded) -> None:
        if not self._loaded or self._loaded.changed != loaded.changed:
            self._rows.cursor = 0
        self._loaded = loaded
        self._show(loaded)

    def _show(self, loaded: Loaded) -> None:
        found, is_blind = loaded.comparison, self._is_blind
        sides = " → ".join(f"{run.id} ({run.target})" for run in (found.before, found.after))
        moved = f"changed: {', '.join(found.changed)}" if found.changed else "no pin changed"
        self.put(
            "status", dotted(literal(sides, "bold"), literal("blind" if is_blind else moved, MUTED))
        )
        self.put("limits", literal(details.not_compared(found), WARN))
        table = verdict_table(found, self.size.width)
        self.put("verdicts", "" if is_blind else table, found.after.pins.dataset)
        self.put("preferences", "" if is_blind else details.votes(loaded.preferences))
        self.put("facts", "" if is_blind else labelled(wording.facts(found)))
        self._rows.border_title = literal("Which is better?" if is_blind else "Changed cases")
        row = partial(details.blind_row if is_blind else partial(details.row, self.archive), loaded)
        self._rows.fill(len(loaded.shuffled if is_blind else loaded.changed), row)
        self.show_current()
        self.show_body()

    def show_current(self) -> None:
        loaded, rows = self._loaded, self._rows
        rows.border_subtitle = literal(f"{min(rows.cursor + 1, rows.count):,} of {rows.count:,}")
        if not loaded or not rows.count:
            is_partial = loaded and details.not_compared(loaded.comparison)
            nothing = (
                "Of what could be compared, nothing differs." if is_partial else "No case differs."
            )
            for panel in (*_SIDES, "input"):
                self.put(panel, nothing * (panel == "left"), "")
            return
        case_id = loaded.shuffled[rows.cursor] if self._is_blind else loaded.changed[rows.cursor][0]
        runs = loaded.comparison.before, loaded.comparison.after
        runs = loaded.preferences.sides(case_id) if self._is_blind else runs
        old, new = (self.archive.result(run, case_id) for run in runs)
        sides = details.blind_sides(old, new) if self._is_blind else details.sides(old, new)
        sides += [("", "")] * 2 if self._is_blind else details.paths(old, new)
        for panel, (title, text) in zip(_SIDES, sides, strict=True):
            self.put(panel, text, title)
        self.put(
            "input", fields(shown_inputs(new.case.inputs or old.case.inputs, new.output)), "Input"
        )

    def action_pick(self) -> None:
        runs = {run.id: details.described(run) for run in self.archive.runs(200)}

        def compare(before: str, after: str) -> None:
            self.shell.subjects.pair = before, after
            self.reload()

        def pick_after(before: str) -> None:
            others = {key: text for key, text in runs.items() if key != before}
            self.ask(Pick("After", others), partial(compare, before))

        self.ask(Pick("Before", {**runs, "baseline": "baseline"}), pick_after)

    def action_verdict(self) -> None:
        if self._loaded:
            self.app.push_screen(Viewer("Verdict", details.verdict(self._loaded.comparison)))

    def action_blind(self) -> None:
        if loaded := self._loaded:
            self._is_blind = not self._is_blind
            waiting = (
                at for at, one in enumerate(loaded.shuffled) if one not in loaded.preferences.chosen
            )
            self.refresh_bindings()
            self._rows.cursor = next(waiting, 0) if self._is_blind else 0
            self._show(loaded)

    def action_prefer(self, side: int | None) -> None:
        if not ((loaded := self._loaded) and self._rows.count):
            return
        at = self._rows.cursor
        case_id = loaded.shuffled[at]
        preferred = None if side is None else loaded.preferences.sides(case_id)[side]

        def saved(take_back: Callable[[], object]) -> None:
            deed = Deed(f"the vote on {case_id}", take_back, lambda: self._rows.move_to(at))
            self.shell.deeds.append(deed)
            if at == self._rows.count - 1:
                self.tell("That was the last. x shows the sum.")
            self._rows.action_step(1)
            self._show(loaded)

        self.save(partial(loaded.preferences.record, case_id, preferred), saved)
