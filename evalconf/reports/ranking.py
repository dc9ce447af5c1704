"""A ranking of stored runs as blocks, with its plot of quality against cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from evalconf.core.blocks import Block, Facts, Headline, Listing, Paragraph, Phrase, Row, Table
from evalconf.core.fields import assign
from evalconf.core.run import Run
from evalconf.core.text import money, plural
from evalconf.core.yaml_files import dump_yaml
from evalconf.project.loading import Project
from evalconf.project.pins import default_target
from evalconf.reports.comparison import seconds_text
from evalconf.runs.archive import Archive
from evalconf.runs.compare.ranking import Column, Contender, Ranking, rank_runs
from evalconf.stats.rates import Rate, rate_cells, score_text

_LEGEND = "★ cannot be shown worse than any other · ▼ shown worse than another"

_TICKS = 4


def rank_stored_runs(
    archive: Archive, names: Sequence[str], *, on: str | None = None, common: bool = False
) -> list[Ranking]:
    """Rank the named runs. A name may stand for a whole command, which is ranked suite by suite."""
    groups = list(map(archive.find_all, names))
    by_suite: dict[str, dict[str, Run]] = defaultdict(dict)
    has_several_suites = any(len({run.suite for run in runs}) > 1 for runs in groups)
    for run in (run for runs in groups for run in runs):
        by_suite[run.suite if has_several_suites else ""][run.id] = run
    return [
        rank_runs(archive.store, list(runs.values()), on=on, common=common, project=archive.project)
        for runs in by_suite.values()
    ]


def rankings_json(project: Project, rankings: list[Ranking]) -> dict[str, Any]:
    return {
        "runs": [one.entry_json(entry) for one in rankings for entry in one.entries],
        "adopt": {
            one.entries[0].run.suite: write_adoption_yaml(project, one) or None for one in rankings
        },
        "notes": [note for one in rankings for note in one.notes],
    }


def describe_ranking(project: Project, ranking: Ranking, *, short: bool = False) -> list[Block]:
    """Which run is best, the table, and what to adopt. `short` shortens the variants' names."""
    runs = f"{plural(len(ranking.entries), 'run')} on {plural(ranking.cases, 'case')}"
    blocks: list[Block] = [
        _state_best(ranking),
        Paragraph(Phrase(f"{ranking.entries[0].run.pins.dataset} · {runs}", "muted")),
        _tabulate_ranking(ranking, short),
        Facts(list(list_ranking_facts(ranking))),
    ]
    if lines := write_adoption_yaml(project, ranking):
        name = variant_label(ranking, ranking.cheapest or ranking.entries[0])
        lead = f"To adopt {name}, set these in evals.yaml, keep the rest, and run `evalconf lock`:"
        blocks += [Paragraph(lead), Listing(lines.splitlines())]
    return blocks


def _state_best(ranking: Ranking) -> Headline:
    best = ranking.best
    ranked = [entry for entry in ranking.entries if not entry.obstacle]
    if not best:
        return Headline("No run could be ranked.", "error")
    if len(ranked) == 1:
        return Headline("Only one run could be ranked, so nothing is shown to be better.", "error")
    if len(best) == 1:
        name = variant_label(ranking, best[0])
        return Headline(f"The best is {name}: each of the others is shown to be worse.")
    which = f"the {len(best)} marked ★" if len(best) < len(ranked) else "the runs"
    return Headline(
        f"No single best: these {plural(ranking.cases, 'case')} cannot tell {which} apart."
    )


def _tabulate_ranking(ranking: Ranking, short: bool) -> Table:
    others = choose_other_columns(ranking)
    count = ">cases" if ranking.criterion.kind == "score" else ">passed"
    headers = ["", "variant", "run", count, f">{column_title(ranking.criterion)}", "95% interval"]
    headers += [">cost", ">latency", *map(column_title, others), ""]
    labels = [variant_label(ranking, entry) for entry in ranking.entries]
    rows = []
    for entry, label in zip(
        ranking.entries, shorten_labels(ranking) if short else labels, strict=True
    ):
        remarks = [entry.obstacle] if entry.obstacle else []
        if entry.errors:
            remarks.append(f"{entry.errors:,} with errors")
        cells = [
            "★" if entry.best else "!" if entry.obstacle else "▼",
            label,
            entry.run.id,
            *format_figure(entry, ranking.criterion),
            money(entry.cost),
            seconds_text(entry.latency),
            *(format_other_cell(entry, column) for column in others),
            ", ".join(remarks),
        ]
        rows.append(Row(cells, strong=entry.best))
    return Table(headers, rows, _LEGEND, keys=2)


def variant_label(ranking: Ranking, entry: Contender) -> str:
    """The name, target and settings that tell a run from the others."""
    runs, run = [one.run for one in ranking.entries], entry.run
    name = run.scope.name if len({one.scope.name for one in runs}) > 1 else None
    target = run.target if len({one.target for one in runs}) > 1 else None
    return " ".join(filter(None, [name, target, run.scope.variant])) or run.target


def shorten_labels(ranking: Ranking) -> list[str]:
    """The variants' labels with `k=3` for `params.k=3`, unless two paths end alike."""
    labels = [variant_label(ranking, entry) for entry in ranking.entries]
    paths = {path for entry in ranking.entries for path in entry.run.scope.overrides}
    ends = {path: path.rpartition(".")[2] for path in paths}
    for path, end in ends.items() if len(set(ends.values())) == len(ends) else ():
        labels = [one.replace(f"{path}=", f"{end}=") for one in labels]
    return labels


def column_title(column: Column) -> str:
    return f"{column.name} ({column.kind})" if column.kind in ("score", "judge") else column.name


def choose_other_columns(ranking: Ranking) -> list[Column]:
    """The columns besides the one ranked on, without a check that only repeats the total."""
    others = [column for column in ranking.columns if column != ranking.criterion]
    rates = [column for column in ranking.columns if column.kind != "score"]
    is_repeated = len(rates) == 2 and all(
        entry.figures[rates[0]] == entry.figures[rates[1]] for entry in ranking.entries
    )
    repeated = rates[rates[0] == ranking.criterion] if is_repeated else None
    return [column for column in others if column != repeated]


def format_figure(entry: Contender, column: Column) -> tuple[str, str, str]:
    """A count, the rate or mean, and its interval."""
    found = entry.figures[column]
    if isinstance(found, Rate):
        return rate_cells(found)
    if not found.n:
        return "0", "–", ""
    ends = f"[{', '.join(map(score_text, found.interval))}]" if found.interval else ""
    return f"{found.n:,}", score_text(found.value), ends


def format_other_cell(entry: Contender, column: Column) -> str:
    """Format a figure by which the runs are not ranked. ▼ marks one that is shown to be worse."""
    count, value, interval = format_figure(entry, column)
    parts = [value, interval] if column.kind == "score" else [count, value, interval]
    if column in entry.worse_on:
        parts.append("▼")
    return " ".join(filter(None, parts))


def list_ranking_facts(ranking: Ranking) -> Iterator[tuple[str, str]]:
    best, chosen = ranking.best, ranking.cheapest
    ranked = [entry for entry in ranking.entries if not entry.obstacle]
    if chosen and len(best) > 1:
        yield _describe_choice(ranking, chosen)
    for entry in (entry for entry in best if entry.passed_over):
        yield "not chosen", f"{variant_label(ranking, entry)}: {entry.passed_over}"
    if chosen and chosen.worse_on:
        columns = ", ".join(map(column_title, chosen.worse_on))
        yield "but", f"{variant_label(ranking, chosen)} is shown worse than another on {columns}"
    if ranking.is_settled and not ranking.beats_present and len(ranked) > 1:
        yield from _why_to_keep(ranking)
    if left := len(ranking.entries) - len(ranked):
        yield "not ranked", f"{plural(left, 'run')} marked !; `evalconf run --resume` may mend that"
    yield from (("note", note) for note in ranking.notes)


def _why_to_keep(ranking: Ranking) -> Iterator[tuple[str, str]]:
    present = ranking.present
    if present and any(
        e.run.scope.overrides or e.run.target != present.target for e in ranking.entries
    ):
        yield "keep", f"the present setting (run {present.id}), as no better one is shown"
    elif any(entry.run.scope.overrides for entry in ranking.entries):
        yield "keep", "the present setting, until it has a run to compare with: add it to --set"


def _describe_choice(ranking: Ranking, chosen: Contender) -> tuple[str, str]:
    costs, name = (
        [entry.cost for entry in ranking.best if not entry.passed_over],
        variant_label(ranking, chosen),
    )
    if chosen.cost is None:
        return "highest", f"{name}; no cost is known, so none can be named the cheapest"
    among = "those marked ★" if len(costs) == len(ranking.best) else "the rest marked ★"
    if None in costs:
        among += " whose cost is known"
    if all(cost is None or round(cost - chosen.cost, 10) == 0 for cost in costs):
        return "highest", f"{name}; {among} cost the same"
    leader = ranking.best[0]
    price = f"{name}, at {money(chosen.cost)}, of {among}"
    if leader is chosen:
        return "cheapest", price
    own, top = (format_figure(entry, ranking.criterion)[1] for entry in (chosen, leader))
    said = f"{price}; it has {own}, and the highest has {top} at {money(leader.cost)}"
    if (loss := chosen.may_lose) is not None:
        is_score = ranking.criterion.kind == "score"
        amount = score_text(loss) if is_score else f"{100 * loss:.1f} points"
        said += f"; it may be worse by {amount}"
    return "cheapest", said


def write_adoption_yaml(project: Project, ranking: Ranking) -> str:
    """The lines of evals.yaml that make the chosen variant the suite's target."""
    chosen = ranking.cheapest
    if not (
        chosen
        and ranking.is_settled
        and ranking.beats_present
        and chosen.run.target in project.config.targets
    ):
        return ""
    run, changes = chosen.run, dict[str, Any]()
    for path, value in run.scope.overrides.items():
        assign(changes.setdefault("targets", {}).setdefault(run.target, {}), path, value)
    if run.suite in project.config.suites and default_target(project, run.suite) != run.target:
        changes["suites"] = {run.suite: {"target": run.target}}
    return dump_yaml(changes) if changes else ""


class PlotPoint(Struct, frozen=True):
    """One variant on the plot. Positions are in per cent."""

    label: str
    entry: Contender
    x: float
    y: float
    ends: tuple[float, float]  # of its interval


class Plot(Struct, frozen=True):
    """Where each variant lies on a plot of quality against cost."""

    up: str
    across: str  # cost, or latency where no costs tell the variants apart
    points: list[PlotPoint]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot_of(ranking: Ranking) -> Plot | None:
    """Each variant's quality against its cost or, where none has a cost, its latency."""
    across = "cost" if any(entry.cost for entry in ranking.entries) else "latency"
    shown = []
    for label, entry in zip(shorten_labels(ranking), ranking.entries, strict=True):
        found, effort = entry.figures[ranking.criterion], getattr(entry, across)
        if found.n and found.value is not None and effort is not None:
            ends = found.interval or (found.value, found.value)
            shown.append((label, entry, effort, found.value, ends))
    if not (right := 1.1 * max((one[2] for one in shown), default=0)):
        return None
    low, high = min(one[4][0] for one in shown), max(one[4][1] for one in shown)

    def y(value: float) -> float:
        return round(100 * (high - value) / (high - low), 1) if high > low else 50

    points = [
        PlotPoint(
            label=label,
            entry=entry,
            x=round(100 * effort / right, 1),
            y=y(value),
            ends=(y(ends[0]), y(ends[1])),
        )
        for label, entry, effort, value, ends in shown
    ]
    x_text = money if across == "cost" else seconds_text
    y_text = score_text if ranking.criterion.kind == "score" else "{:.1%}".format
    shares = [step / _TICKS for step in range(_TICKS + 1)]
    values = [low + share * (high - low) for share in shares]
    x_ticks = [(100 * share, x_text(share * right)) for share in shares]
    up = column_title(ranking.criterion)
    return Plot(
        up=f"{up} (low is better)" if ranking.low_is_better else up,
        across=across,
        points=points,
        x_ticks=x_ticks,
        y_ticks=[(y(value), y_text(value)) for value in values],
    )
