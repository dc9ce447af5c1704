"""Two runs, side by side."""

import sys
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content

from evalconf.core.blocks import Phrase, Range, Steps, Table
from evalconf.core.case import gist_of
from evalconf.core.files import stamp_of
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import plural
from evalconf.core.transcript import MARGIN, abridge_inputs, find_divergence
from evalconf.project.loading import Project
from evalconf.reports import comparison
from evalconf.reports.case import describe_steps, list_grades
from evalconf.reports.run import missing_output
from evalconf.runs.archive import Archive
from evalconf.runs.clusters import rate_of
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.compare.votes import Preferences
from evalconf.store.results import find_cases_with_other_calls, find_cases_with_other_output

from ..layout import LABEL_WIDTH
from .dialogs import Pick, Viewer
from .page import Page, UndoableAction
from .runs import choose_pair
from .text import (
    BAD,
    GOOD,
    MUTED,
    WARN,
    Piece,
    diff_side_by_side,
    fit_width,
    join,
    line,
    literal,
    one_line,
    outcome_word,
    render_blocks,
    render_facts,
    render_fields,
    render_phrases,
    render_steps,
)
from .widgets import Columns, Line, Reader, Rows, TextPanel

_SIDES = ("left", "right", "old-path", "new-path")

_KINDS = {
    "broke": ("▼", BAD),
    "broke more": ("▼", BAD),
    "fixed": ("▲", GOOD),
    "other path": ("·", MUTED),
    "reworded": ("·", MUTED),
}

_NAME_AND_VERDICT = 2  # the first columns of each table
_HALF_A_BAR = 7
_FRAME = 4


class LoadedPair(NamedTuple):
    """Two runs as the page shows them: their comparison, cases and votes."""

    comparison: Comparison
    changed: list[tuple[str, str]]  # each case's id, and how it changed
    shuffled: list[str]  # the cases whose outputs differ
    preferences: Preferences


def load_pair(project: Project, pair: tuple[str, str]) -> LoadedPair:
    """Compare two runs, and read all that the page shows of that."""
    with Archive(project) as archive:
        found = archive.compare(pair, common=True)
        results = archive.results(found.after)
        differing = find_cases_with_other_output(results, found.before)
        other_calls = find_cases_with_other_calls(results, found.before)
        preferences = archive.preferences(found)
    changed: dict[str, str] = {}
    kinds = {
        "broke": found.broken,
        "broke more": found.also_broken,
        "fixed": found.fixed,
        "other path": other_calls,
        "reworded": differing,
    }
    for kind, ids in kinds.items():
        changed |= {case_id: kind for case_id in ids if case_id not in changed}
    return LoadedPair(
        found, list(changed.items()), sorted(differing, key=preferences.lot), preferences
    )


class ComparePage(Page):
    DEFAULT_CSS = """
    ComparePage #verdicts { max-height: 40%; text-wrap: nowrap; text-overflow: ellipsis; }
    ComparePage #headline, ComparePage #preferences, ComparePage #limits { padding: 0 1; }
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
        self._loaded: LoadedPair | None = None
        self._is_blind = False
        self._pair: tuple[str, str] | None = None

    def body(self) -> ComposeResult:
        yield Line(id="headline")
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
                TextPanel("facts", "What differs between the runs", hang=LABEL_WIDTH),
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
            and choose_pair(self.archive) != self._pair
        ):
            self.reload()

    def refresh_decisions(self) -> None:
        if loaded := self._loaded:  # by the writer, so that it cannot overtake a vote
            self.save(loaded.preferences.reload, lambda _: self._show(self._loaded or loaded))

    def reload(self) -> None:
        self._pair = self.shell.subjects.pair or choose_pair(self.archive)
        if pair := self._pair:
            self.load(
                partial(load_pair, self.project, pair),
                self._show_loaded,
                busy="comparing",
                failed=self.show_error,
            )
        else:
            self.show_empty("Comparing takes two runs. p picks them.", "evalconf run")

    def _show_loaded(self, loaded: LoadedPair) -> None:
        if not self._loaded or self._loaded.changed != loaded.changed:
            self._rows.cursor = 0
        self._loaded = loaded
        self._show(loaded)

    def _show(self, loaded: LoadedPair) -> None:
        found, is_blind = loaded.comparison, self._is_blind
        sides = " → ".join(f"{run.id} ({run.target})" for run in (found.before, found.after))
        moved = f"changed: {', '.join(found.changed)}" if found.changed else "same settings"
        self.put(
            "status",
            literal(f"{sides} · {'blind' if is_blind else moved}", MUTED),
        )
        headline = render_blocks([comparison.state_comparison(found)], self.size.width)
        self.put("headline", "" if is_blind else headline)
        self.put("limits", literal(describe_not_compared(found), WARN))
        table = verdict_table(found, self.size.width)
        self.put("verdicts", "" if is_blind else table, found.after.pins.dataset)
        self.put("preferences", "" if is_blind else render_votes(loaded.preferences))
        self.put("facts", "" if is_blind else render_facts(comparison.list_comparison_facts(found)))
        self._rows.border_title = literal("Which is better?" if is_blind else "Changed cases")
        row = partial(blind_row if is_blind else partial(render_pair_row, self.archive), loaded)
        self._rows.fill(len(loaded.shuffled if is_blind else loaded.changed), row)
        self.show_current()
        self.show_body()

    def show_current(self) -> None:
        loaded, rows = self._loaded, self._rows
        rows.border_subtitle = literal(f"{min(rows.cursor + 1, rows.count):,} of {rows.count:,}")
        if not loaded or not rows.count:
            is_partial = loaded and describe_not_compared(loaded.comparison)
            nothing = (
                "Of what could be compared, nothing differs." if is_partial else "No case differs."
            )
            for panel in (*_SIDES, "input"):
                self.put(panel, nothing if panel == "left" else "", "")
            return
        case_id = loaded.shuffled[rows.cursor] if self._is_blind else loaded.changed[rows.cursor][0]
        runs = loaded.comparison.before, loaded.comparison.after
        runs = loaded.preferences.sides(case_id) if self._is_blind else runs
        old, new = (self.archive.result(run, case_id) for run in runs)
        sides = blind_sides(old, new) if self._is_blind else render_outputs(old, new)
        sides += [("", "")] * 2 if self._is_blind else render_parting_steps(old, new)
        for panel, (title, text) in zip(_SIDES, sides, strict=True):
            self.put(panel, text, title)
        self.put(
            "input",
            render_fields(abridge_inputs(new.case.inputs or old.case.inputs, new.output)),
            "Input",
        )

    def action_pick(self) -> None:
        runs = {run.id: describe_run(run) for run in self.archive.runs(200)}

        def compare(before: str, after: str) -> None:
            self.shell.subjects.pair = before, after
            self.reload()

        def pick_after(before: str) -> None:
            others = {key: text for key, text in runs.items() if key != before}
            self.ask(Pick("After", others), partial(compare, before))

        self.ask(Pick("Before", {**runs, "baseline": "baseline"}), pick_after)

    def action_verdict(self) -> None:
        if self._loaded:
            self.app.push_screen(Viewer("Verdict", explain_verdict(self._loaded.comparison)))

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

        def on_saved(take_back: Callable[[], object]) -> None:
            action = UndoableAction(
                f"the vote on {case_id}", take_back, lambda: self._rows.move_to(at)
            )
            self.shell.undoable.append(action)
            if at == self._rows.count - 1:
                self.tell("That was the last case. x shows which run you preferred.")
            self._rows.action_step(1)
            self._show(loaded)

        self.save(partial(loaded.preferences.record, case_id, preferred), on_saved)


def render_pair_row(archive: Archive, loaded: LoadedPair, index: int) -> Content:
    case_id, kind = loaded.changed[index]
    mark, style = _KINDS[kind]
    result = archive.results(loaded.comparison.after).get(case_id)
    gist = literal(f"  {gist_of(result.case)}", MUTED) if result else ""
    return line(fit_width(literal(f"{mark} {kind}", style), 13), one_line(case_id), gist)


def blind_row(loaded: LoadedPair, index: int) -> Content:
    """A case in the list of blind mode, where ✎ marks one that has a vote."""
    case_id = loaded.shuffled[index]
    return line("✎ " if case_id in loaded.preferences.chosen else "  ", one_line(case_id))


def render_outputs(old: Result, new: Result) -> list[tuple[Piece, Piece]]:
    """The title and the text of each side, with the grades that differ."""
    texts = diff_side_by_side(old.text or "", new.text or "")
    shown: list[tuple[Piece, Piece]] = []
    for name, result, text in zip(("Before", "After"), (old, new), texts, strict=True):
        output = text if None not in (old.output, new.output) else _plain(result)
        moved = {n: g for n, g in result.grades.items() if old.grades.get(n) != new.grades.get(n)}
        title = line(f"{name}  ", outcome_word(result.outcome))
        shown.append((title, join([output, render_phrases(list_grades(moved).phrases)], "\n\n")))
    return shown


def render_parting_steps(old: Result, new: Result) -> list[tuple[Piece, Piece]]:
    """The title and the steps of each side, from the one at which they part."""
    if not (parting := find_divergence(old, new)):
        return [("", "")] * 2
    shown: list[tuple[Piece, Piece]] = []
    for name, entry, result in zip(("Before", "After"), parting, (old, new), strict=True):
        if entry and result.output:
            entries = describe_steps(result.output.steps, result.grades).entries
            steps = render_steps(Steps(entries[entry.number - 1 :]))
            shown.append((f"{name}, from step {entry.number}, where the two differ", steps))
        else:
            shown.append((name, literal("It took no further step.", MUTED)))
    return shown


def blind_sides(left: Result, right: Result) -> list[tuple[Piece, Piece]]:
    """The two outputs, with nothing that tells which run made which."""
    texts = diff_side_by_side(left.text or "", right.text or "")
    named = zip(("Left", "Right"), texts, strict=True)
    return [(name, text or literal("(empty)", MUTED)) for name, text in named]


def render_votes(preferences: Preferences) -> Content:
    agreement = preferences.readers_agreement
    sums = {
        "blind": preferences.summary,
        "readers": f"agree on {agreement}" if agreement.unanimous.n else "",
    }
    return render_facts(item for item in sums.items() if item[1])


def explain_verdict(found: Comparison) -> Content:
    sentences = [sentence for _, sentence in comparison.describe_findings(found)]
    facts = render_facts(comparison.list_comparison_facts(found))
    return join(
        [*sentences, comparison.describe_detectable(found.total), verdict_list(found), facts],
        "\n\n",
    )


def describe_not_compared(found: Comparison) -> str:
    has_baseline = "baseline" in (found.before.status, found.after.status)
    left_out = {
        "in one run only": found.only_before + found.only_after,
        "edited in between": found.edited,
        "with an error": found.total.errors,
    }
    parts = ["the outputs, which a baseline does not keep"] if has_baseline else []
    parts += [f"{plural(count, 'case')} {why}" for why, count in left_out.items() if count]
    return f"Not compared: {'; '.join(parts)}." if parts else ""


def describe_run(run: Run) -> str:
    started = run.started[5:16].replace("T", " ")
    return f"{run.id}  {started}  {run.suite}  {run.target}  {rate_of(run.tally)}"


def _plain(result: Result) -> Content:
    return literal(missing_output(result), MUTED) if result.text is None else literal(result.text)


def verdict_table(found: Comparison, width: int) -> Content:
    """The tables of `evalconf compare`, with a bar for each change and the columns that fit."""
    tables = map(_with_bars, comparison.tabulate_verdicts(found))
    return join((_render_what_fits(table, width - _FRAME) for table in tables), "\n")


def verdict_list(found: Comparison) -> Content:
    """Every verdict, for a dialog, since the page cuts a long table."""
    tables = comparison.tabulate_verdicts(found)
    return render_blocks(
        [_first_columns(table, _NAME_AND_VERDICT) for table in tables], sys.maxsize
    )


def _render_what_fits(table: Table, width: int) -> Content:
    for count in range(len(table.headers), _NAME_AND_VERDICT, -1):
        shown = render_blocks([_first_columns(table, count)], sys.maxsize)
        if all(row.cell_length <= width for row in shown.split()):
            return shown
    return render_blocks([_first_columns(table, _NAME_AND_VERDICT)], width)


def _first_columns(table: Table, count: int) -> Table:
    rows = [replace(row, cells=row.cells[:count]) for row in table.rows]
    return replace(table, headers=table.headers[:count], rows=rows)


def _with_bars(table: Table) -> Table:
    """The table with each row's plot drawn in a last column."""
    axis = f"{'worse':{_HALF_A_BAR}}0{'better':>{_HALF_A_BAR}}"
    rows = [
        replace(row, cells=[*row.cells, _bar(row.plot) if row.plot else ""]) for row in table.rows
    ]
    return replace(table, headers=[*table.headers, axis], rows=rows)


def _bar(plot: Range) -> Phrase:
    half = _HALF_A_BAR
    low, high, value = (half + round(half * x / plot.axis[1]) for x in (*plot.interval, plot.value))
    cells = ["━" if low <= at <= high else " " for at in range(2 * half + 1)]
    cells[half] = "┿" if cells[half] != " " else "│"
    cells[value] = "●"
    return Phrase("".join(cells), plot.tone)
