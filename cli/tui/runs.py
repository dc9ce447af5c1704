"""The Runs page: listing runs, choosing which the other pages open on, and running a tier."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from evalconf.core.errors import EvalconfError, StateError
from evalconf.core.run import CallOptions, Run, Selection
from evalconf.core.text import money
from evalconf.project import git_merge
from evalconf.project.loading import Project
from evalconf.project.lock import describe_move
from evalconf.reports.run import (
    list_facts,
    list_marks,
    list_pins,
    tabulate_breakdowns,
    tabulate_scores,
)
from evalconf.reports.summary import tabulate_rates
from evalconf.reports.trend import describe_trend
from evalconf.runs import batch
from evalconf.runs.archive import Archive
from evalconf.runs.clusters import rate_of
from evalconf.runs.compare.findings import pin_moves
from evalconf.runs.runner import Batch
from evalconf.runs.trend import Trend, find_trend, list_series
from evalconf.runs.verdict import verdict_of
from evalconf.stats.rates import pass_rate, rate_cells

from ..layout import LABEL_WIDTH
from .dialogs import Ask, Pick, Viewer
from .page import Page
from .text import (
    ACCENT,
    MUTED,
    WARN,
    Piece,
    align_rows,
    join,
    line,
    literal,
    outcome_sign,
    render_blocks,
    render_facts,
    render_verdict,
)
from .widgets import Line, Reader, Rows, TextPanel

NEWEST, COST = "newest first", "full cost, lowest first"
_Key = Callable[[Run], float | None]

_MOST_RUNS = 300
_FRAME = 4  # the columns that a panel's border and padding take
_MOST_ROWS = 100
_VIEWER_MARGINS = 14  # the columns beside the text of a dialog
_TREND = 8
_LEVELS = "▁▂▃▄▅▆▇█"

_LOOKED_AT = 100

# The list's columns, in the order in which a narrow screen gives them up.
_SPARE_COLUMNS = ("95% interval", "cost", "run", "trend", "suite")
_RIGHT_ALIGNED = ("passed", "rate", "cost", "full cost")
_LIST_MARGINS = 4
_ROOM_FOR_REMARKS = 18

_WAYS_ON = {
    "lock": "Accept these changes, and run",
    "unlocked": "Try them out, and accept nothing yet",
}


def _rate(counts: dict[str, int] | None) -> float | None:
    value = pass_rate(counts).value if counts else None
    return None if value is None else -value


def _of_grader(name: str) -> _Key:
    def key(run: Run) -> float | None:
        tally = run.tally
        if (scores := tally.scores.get(name)) and not scores.only_outcomes:
            return scores.moments()[0] * (1 if tally.scale(name).better == "low" else -1)
        return _rate(tally.checks.get(name) or tally.judges.get(name))

    return key


def sort_keys(runs: list[Run]) -> dict[str, _Key]:
    """The orders on offer, each as a key whose lowest value comes first.

    Full cost counts cached responses too, so that no run looks free.
    """
    graders = dict.fromkeys(name for run in runs for name in run.pins.graders)
    return {
        NEWEST: lambda run: -run.number,
        "pass rate, highest first": lambda run: _rate(run.tally.counts),
        COST: lambda run: run.tally.full_cost,
        **{f"{name}, best first": _of_grader(name) for name in graders},
    }


class RunsView(NamedTuple):
    """The order and the filter of the list."""

    order: str = NEWEST
    text: str = ""

    def arrange(self, runs: list[Run]) -> list[Run]:
        known = sort_keys(runs)
        key = known.get(self.order, known[NEWEST])

        def place(run: Run) -> tuple[bool, float]:
            """A run that is cut short has only a part of its cost, and a rate of other cases."""
            is_partial = self.order != NEWEST and (run.status != "finished" or run.scope.filtered)
            return is_partial, inf if (value := key(run)) is None else value

        return sorted(filter(self._matches, runs), key=place)

    def _matches(self, run: Run) -> bool:
        about = " ".join(
            [run.id, run.pins.dataset, run.target, run.tier, *list_marks(run)]
        ).casefold()
        return all(word in about for word in self.text.casefold().split())

    def __str__(self) -> str:
        parts = ["Runs"]
        if self.text:
            parts.append(f"with “{self.text}”")
        if self.order != NEWEST:
            parts.append(self.order)
        return " · ".join(parts)


class RunsPage(Page):
    DEFAULT_CSS = """
    RunsPage Rows { height: auto; max-height: 55%; }
    RunsPage #header { padding: 0 2; }
    """
    LEGEND = (
        "✓ no new failures  ✗ new failures  ! incomplete  ◆ changed since the run before. "
        "The trend is the pass rate of the last whole runs of that suite, target and tier."
    )
    WHILE_EMPTY = ("reload", "start", "trend", "filter", "clear")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "start", "Run", tooltip="Start a tier, and watch it run"),
        Binding("x", "stop", "Stop", tooltip="Stop the run, and keep what it has done"),
        Binding("T", "trend", "Trend", tooltip="Chart the pass rate over time"),
        Binding("enter", "triage", "Triage", tooltip="Triage this run"),
        Binding("m", "mark", "Mark", tooltip="Mark this run as the one to compare with"),
        Binding(
            "c", "compare", "Compare", tooltip="Compare with the marked run, or the one before"
        ),
        Binding("s", "sort", "Sort", tooltip="Sort by pass rate, cost, a check or a score"),
        Binding("slash", "filter", "Filter", tooltip="Filter by name, suite, target or setting"),
        Binding("escape", "clear", "Clear the filter and the order", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Runs", moved=self.show_from_top)
        self._tiers = TierRunner(self, self._note_started)
        self._all: list[Run] = []
        self._view = RunsView()
        self._runs: list[Run] = []  # those in view
        self._earlier: dict[str, list[Run]] = {}  # the whole runs of its series, up to each run
        self._marked: str | None = None
        self._started: list[str] = []  # the runs that were started here
        self._turned_to = 0  # how many of them the cursor has been put on

    def body(self) -> ComposeResult:
        yield Line(id="header", classes="status")
        yield self._rows
        yield Reader(
            TextPanel("rates"),
            TextPanel("facts", "Details", hang=LABEL_WIDTH),
            TextPanel("breakdowns", "Classes and fields"),
        )

    def on_mount(self) -> None:
        self.when_store_changes(self.reload)

    def on_resize(self) -> None:
        if self._runs:
            self._fill(self._rows.cursor)

    def reload(self) -> None:
        current = self._runs[self._rows.cursor].id if self._runs else None
        if fresh := self._started[self._turned_to :]:
            current, self._turned_to = fresh[-1], self._turned_to + len(fresh)
        self._all = self.archive.runs(_MOST_RUNS)
        self._runs = self._view.arrange(self._all)
        self._rows.border_title = literal(str(self._view))
        if self._all and not self._runs:
            return self.show_empty(f"No run has “{self._view.text}”.", "esc clears the filter")
        if not self._runs:
            ways = "Press r to start one, or: evalconf run. T shows the trend of the baselines."
            return self.show_empty("There is no run yet.", ways)
        series: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
        for run in reversed(self._all):
            own = series[run.suite, run.target, run.tier]
            self._earlier[run.id] = own[-_TREND:]
            if run.status == "finished" and not (run.scope.filtered or run.scope.departures):
                own.append(run)
        self._fill(next((at for at, run in enumerate(self._runs) if run.id == current), 0))
        return self.show_body()

    def _fill(self, cursor: int) -> None:
        rows = [self._render_cells(run) for run in self._runs]
        columns = self._fit_columns(rows)
        right = [at for at, name in enumerate(columns) if name in _RIGHT_ALIGNED]
        table: list[list[Piece]] = [["", *columns, ""]]
        table += [[row["sign"], *(row[name] for name in columns), row["remarks"]] for row in rows]
        header, *lines = align_rows(table, [at + 1 for at in right])
        self.put("header", header.stylize(MUTED))
        self._rows.show(lines, cursor)
        self.show_current()

    def _fit_columns(self, rows: list[dict[str, Piece]]) -> list[str]:
        """The columns that fit between the sign and the remarks. The date and tier always do."""
        widths = {name: max(line(row[name]).cell_length for row in rows) for name in rows[0]}
        room = self.size.width - _LIST_MARGINS - widths.pop("sign")
        room -= min(widths.pop("remarks"), _ROOM_FOR_REMARKS)
        spare = list(_SPARE_COLUMNS)
        if len({run.suite for run in self._all}) == 1:
            spare.sort(key=lambda name: name != "suite")
        for column in spare:
            if sum(max(width, len(name)) + 2 for name, width in widths.items()) > room:
                widths.pop(column, None)
        return list(widths)

    def _render_cells(self, run: Run) -> dict[str, Piece]:
        passed, rate, interval = rate_cells(rate_of(run.tally))
        is_plain = set(list_marks(run)) <= {f"named {run.scope.name}"}
        marked = f"bold reverse {ACCENT}" if run.id == self._marked else ""
        cells: dict[str, Piece] = {
            "sign": outcome_sign(verdict_of(run).outcome),
            "started (UTC)": literal(run.started[:16].replace("T", " "), marked),
            "suite": run.pins.dataset,
            "target": run.target,
            "tier": run.tier,
            "passed": passed,
            "rate": rate,
            "95% interval": interval,
            "trend": _sparkline([*self._earlier[run.id], run][-_TREND:]) if is_plain else "",
        }
        if self._view.order == COST:
            cells["full cost"] = money(run.tally.full_cost)
        else:
            cells["cost"] = money(run.usage.cost)
        return cells | {"run": literal(run.id, MUTED), "remarks": self._render_remarks(run)}

    def _render_remarks(self, run: Run) -> Content:
        """How far a run has come, and what sets it apart from the one before."""
        earlier, marks = self._earlier[run.id], list_marks(run)
        moves = pin_moves(earlier[-1], run) if earlier else []
        if moves and not run.scope.overrides:  # what was set says it better
            marks.insert(0, f"◆ {', '.join(dict.fromkeys(move.path[0] for move in moves))}")
        if run.status != "finished":
            state = "running" if self.archive.is_going_on(run) else "stopped"
            marks.insert(0, f"{state} {run.tally.done:,}/{run.total:,}")
        return literal(", ".join(marks), WARN)

    def show_current(self) -> None:
        run, width = self._runs[self._rows.cursor], self.size.width - _FRAME
        rates = render_blocks([tabulate_rates(run), tabulate_scores(run.tally)], width)
        title = f"{run.pins.dataset} · {run.subject} · run {run.id}"
        self.put("rates", join([render_verdict(run), rates], "\n\n"), title)
        self.put("breakdowns", render_blocks(tabulate_breakdowns(run.tally, _MOST_ROWS), width))
        earlier = self._earlier[run.id]
        moves = pin_moves(earlier[-1], run) if earlier else []
        facts = [("◆ changed", describe_move(move)) for move in moves]
        facts += list_facts(self.archive.results(self.archive.bring_up_to_date(run)))
        if pins := list_pins(run):
            facts.append(("ran with", " · ".join(pins)))
        self.put("facts", render_facts(facts))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "stop":
            return self._tiers.is_running
        return super().check_action(action, parameters)

    def on_rows_chosen(self) -> None:
        self.action_triage()

    def action_triage(self) -> None:
        self.shell.subjects.run = self._runs[self._rows.cursor].id
        self.shell.go_to("triage")

    def action_start(self) -> None:
        self._tiers.ask_to_start()

    def action_stop(self) -> None:
        self._tiers.stop()

    def _note_started(self, run: Run) -> None:
        if run.id not in self._started:
            self._started.append(run.id)

    def action_trend(self) -> None:
        """Show the trend of the run under the cursor, or with no run, that of every suite."""
        project, run = self.project, self._runs[self._rows.cursor] if self._runs else None
        series = [(run.suite, run.target)] if run else list_series(project, None, None)

        def find() -> list[Trend]:
            with Archive(project) as archive:
                return [find_trend(archive, *one) for one in series]

        def show(trends: list[Trend]) -> None:
            blocks = [block for trend in trends for block in describe_trend(trend)]
            text = render_blocks(blocks, self.size.width - _VIEWER_MARGINS)
            self.app.push_screen(Viewer("Trend", text if blocks else "There is no suite yet."))

        self.load(find, show, busy="reading the history", group="trend")

    def action_sort(self) -> None:
        dialog = Pick(
            "Sort by", {name: name for name in sort_keys(self._all)}, current=self._view.order
        )
        self.ask(dialog, lambda order: self._show(self._view._replace(order=order)))

    def action_filter(self) -> None:
        dialog = Ask("Only runs with all these words", value=self._view.text, hint="params.k=3")
        self.ask(dialog, lambda text: self._show(self._view._replace(text=text)))

    def action_clear(self) -> None:
        self._show(RunsView())

    def _show(self, view: RunsView) -> None:
        if view != self._view:
            self._view, self._runs = view, []  # so the cursor goes to the top
            self.reload()

    def action_mark(self) -> None:
        run = self._runs[self._rows.cursor]
        self._marked = None if self._marked == run.id else run.id
        self._fill(self._rows.cursor)

    def action_compare(self) -> None:
        run = self._runs[self._rows.cursor]
        others = [r for r in self._all if r.id == self._marked != run.id] or self._earlier[run.id]
        if not others:
            return self.tell("There is no run before this one. Mark another with m.")
        before, after = sorted((others[-1], run), key=lambda one: one.number)
        self.shell.subjects.pair = before.id, after.id
        return self.shell.go_to("compare")


def _sparkline(runs: list[Run]) -> Content:
    """On a fixed scale, since one that fits the values would make noise look like a cliff."""
    rates = (rate_of(run.tally).value for run in runs)
    levels = (" " if r is None else _LEVELS[round(r * (len(_LEVELS) - 1))] for r in rates)
    return line(literal("".join(levels), ACCENT))


def latest_batch(archive: Archive, fits: Callable[[Run], bool]) -> list[Run]:
    """The runs that fit of the last command that has one, in the order they ran."""
    runs = list(filter(fits, archive.runs(_LOOKED_AT)))
    return [run for run in reversed(runs) if run.batch == runs[0].batch]


def most_urgent(batch: list[Run]) -> Run:
    """The run with the most new failures."""
    return max(batch, key=lambda run: run.tally.standings[0])


def newer_run(archive: Archive, shown: Run | None) -> Run | None:
    """A finished run that is newer than the one shown, if there is one.

    A run of one case is only a rerun, and one that goes on would shift under the reader.
    """
    batch = latest_batch(archive, lambda r: r.status == "finished" and len(r.scope.cases) != 1)
    is_newer = batch and shown and shown.batch != batch[0].batch and shown.number < batch[0].number
    return most_urgent(batch) if is_newer else None


def choose_pair(archive: Archive) -> tuple[str, str] | None:
    """The two runs to compare when none are chosen.

    The second is the last whole run. The first is its sibling, the run before, or its baseline.
    """
    batch = latest_batch(archive, lambda r: r.status == "finished" and not r.scope.filtered)
    if not (batch := batch or archive.last_batch()):
        return None
    last = batch[-1]
    others = [run for run in batch[:-1] if run.suite == last.suite]
    if others := others or [run for run in archive.earlier(last, 20) if not run.scope.filtered]:
        return others[0].id, last.id
    return ("baseline", last.id) if archive.baseline_of(last) else None


class TierRun:
    """One tier that runs on a thread of its own, and that another thread can stop."""

    def __init__(self, on_progress: Callable[[Run], object]) -> None:
        self._on_progress = on_progress
        self._task: asyncio.Task[object] | None = None
        self._is_stopped = False

    def run(self, project: Project, selection: Selection) -> Batch | None:
        """Run the tier to its end. Gives None if it was stopped."""
        try:
            return batch.run_batch(project, selection, CallOptions(), on_progress=self._report)
        except asyncio.CancelledError:
            return None

    def stop(self) -> None:
        """End the run as Ctrl-C does: it makes no more calls, and keeps what it has done."""
        if not self._is_stopped:
            self._is_stopped = True
            self._cancel()

    def _report(self, run: Run) -> None:
        if self._task is None:  # the first report comes from the task that does the whole batch
            self._task = asyncio.current_task()
            if self._is_stopped:
                self._cancel()
        self._on_progress(run)

    def _cancel(self) -> None:
        if self._task:
            with suppress(RuntimeError):  # its loop is closed, so the run has ended by itself
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)


class TierRunner:
    """Starts and stops tiers for a page. `on_progress` is called on the run's own thread."""

    def __init__(self, page: Page, on_progress: Callable[[Run], object]) -> None:
        self._page, self._on_progress = page, on_progress
        self._running: dict[str, TierRun] = {}

    @property
    def is_running(self) -> bool:
        return bool(self._running)

    def ask_to_start(self) -> None:
        page = self._page
        page.shell.reload_project()
        tiers = {name: name for name in page.project.config.tiers}
        dialog = Pick("Run a tier", tiers, "Model calls that are not in the cache are paid for.")
        page.ask(dialog, lambda tier: self._start(Selection(tier)))

    def stop(self) -> None:
        """Stop every tier that was started here."""
        for running in self._running.values():
            running.stop()

    def _start(self, selection: Selection) -> None:
        page, tier = self._page, selection.tier
        if tier in self._running:
            page.tell(f"The tier {tier} is running already. x stops it.")
            return
        self._running[tier] = running = TierRun(self._on_progress)
        page.refresh_bindings()
        page.load(
            partial(running.run, page.project, selection),
            partial(self._show_result, tier),
            busy=f"running {tier}",
            group=f"tier {tier}",
            failed=partial(self._show_failure, tier),
        )

    def _forget(self, tier: str) -> None:
        self._running.pop(tier, None)
        self._page.refresh_bindings()

    def _show_result(self, tier: str, result: Batch | None) -> None:
        page = self._page
        self._forget(tier)
        page.reload()
        if result is None:
            page.tell("Stopped. What was done is kept, and `evalconf run --resume` does the rest.")
        elif result.stopped_by:
            raise result.stopped_by
        else:
            verdicts = [render_verdict(run).plain for run in result.runs]
            page.tell("\n".join([*verdicts, *result.warnings[:2], "1 shows the cases."]))

    def _show_failure(self, tier: str, error: EvalconfError) -> None:
        page = self._page
        self._forget(tier)
        if error.code in ("LOCK_STALE", "LOCK_MISSING"):
            page.load(partial(_lock_changes, page.project), partial(self._offer_changes, tier))
        else:
            page.shell.show_error(error)

    def _offer_changes(self, tier: str, changes: str) -> None:
        page = self._page

        def start_accepted(_: None) -> None:
            page.shell.reload_project()  # for the tags that were raised
            self._start(Selection(tier))

        def go_on(way: str) -> None:
            page.shell.reload_project()
            if way == "lock":
                page.save(partial(_accept, page.project, changes), start_accepted)
            else:
                self._start(Selection(tier, unlocked=True))

        page.ask(Pick("The project has changed", _WAYS_ON, changes), go_on)


def _lock_changes(project: Project) -> str:
    """Describe all that differs from the lock: accepting takes in more than one tier."""
    try:
        git_merge.lock_project(project.source.path, check=True, bump=False, ids=False)
    except StateError as error:
        return str(error)
    return ""


def _accept(project: Project, shown: str) -> None:
    if _lock_changes(project) != shown:
        raise StateError("the project has changed again since you were asked", code="STALE")
    git_merge.lock_project(project.source.path, check=False, bump=True, ids=False)
