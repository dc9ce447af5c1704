"""A run on one screen."""

from collections.abc import Mapping

from rich.table import Table
from rich.text import Text

from evalconf.common.text import excerpt, plural
from evalconf.judges.trust import trust_sentences, trust_word
from evalconf.lock.moves import pin_text
from evalconf.stats.wording import rate_cells
from evalconf.store.database import Store
from evalconf.store.results import Result, Standing, read_results
from evalconf.store.runs import Run
from evalconf.store.tally import pass_rate

from .. import console
from ..console import styled
from .figures import calls_text

_CASES_LISTED = 5
_MODES_LISTED = 4


def print_summary(store: Store, run: Run) -> None:
    _print_heading(run)
    standings = run.tally.standings
    if new := standings[Standing.NEW]:
        title = plural(new, "new failure" if run.scope.has_baseline else "failure")
        _print_cases(store, run, Standing.NEW, styled(f"✗ {title}", "bold red"))
    if errors := standings[Standing.ERROR]:
        title = f"! {plural(errors, 'case')} could not be decided"
        _print_cases(store, run, Standing.ERROR, styled(title, "bold yellow"))
    console.say()
    console.out().print(_rates(run))
    console.say()
    for judge, counts in run.tally.judges.items():
        for at, sentence in enumerate(trust_sentences(judge, run.trust[judge], counts)):
            console.fact("" if at else "judge", sentence)
    for label, text in _facts(store, run):
        console.fact(label, text)
    console.fact("result", _verdict(run))


def next_command(run: Run, store: Store) -> str:
    standings = run.tally.standings
    if run.status != "finished" or (run.tally.with_errors and not standings[Standing.NEW]):
        return "`evalconf run --resume` runs what is missing or had an error"
    first = next(read_results(store, run.number, order="standing", limit=1), None)
    if first is None or first.standing == Standing.FINE:
        return f"`evalconf show {run.id}` lists the cases"
    accept = f"`evalconf baseline set {run.id}`"
    can_be_baseline = not (run.scope.filtered or run.scope.unlocked)
    if can_be_baseline and standings[Standing.NEW] and not run.scope.has_baseline:
        return f"`evalconf show {run.id} --failed` gives the reasons; {accept} accepts them"
    if can_be_baseline and run.tally.with_fixes and not standings[Standing.NEW]:
        return f"{accept} keeps the fixes from breaking again unnoticed"
    return f"`evalconf tui` steps through the failures, as does `evalconf show {run.id} --failed`"


def _print_heading(run: Run) -> None:
    scope, pins = run.scope, run.pins
    marks = {
        "UNLOCKED": scope.unlocked,
        "filtered": scope.cases or scope.where,
        f"shard {'/'.join(map(str, scope.shard or ()))}": scope.shard,
        f"{scope.repeat} repeats": scope.repeat > 1,
    }
    console.say(
        styled(pins["dataset"], "bold"),
        f" · {run.target} · {run.tier} · {plural(run.total, 'case')} · run {run.id}",
        *(styled(f" · {mark}", "yellow") for mark, holds in marks.items() if holds),
    )
    shown = {"model": pins.get("model", {}).get("name")} | {
        pin: pins.get(pin) for pin in ("prompt", "code", "fixture")
    }
    if parts := [f"{pin} {pin_text(value)}" for pin, value in shown.items() if value]:
        console.say(styled(" · ".join(parts), "dim"))


def _print_cases(store: Store, run: Run, standing: Standing, title: Text) -> None:
    console.say()
    console.out().print(title)
    for result in read_results(
        store, run.number, standings=[standing], order="standing", limit=_CASES_LISTED
    ):
        line = styled(f"  {result.case_id}  ", "bold") + styled(excerpt(first_reason(result), 300))
        # Cut to fit a terminal, but left whole in a log.
        terminal = console.out().is_terminal
        console.out().print(line, no_wrap=True, overflow="ellipsis", soft_wrap=not terminal)
    if (more := run.tally.standings[standing] - _CASES_LISTED) > 0:
        console.say(styled(f"  and {more:,} more", "dim"))


def first_reason(result: Result) -> str:
    if result.outcome == "error" and "error" in result.details:
        return str(result.details["error"])
    names = result.details.get("blocking") or [
        name for name, grade in result.grades.items() if grade.outcome == result.outcome
    ]
    if not names or result.outcome in ("pass", "na"):
        return ""
    others = f" (and {', '.join(names[1:])})" if len(names) > 1 else ""
    return f"{names[0]}: {result.grades[names[0]].reason}{others}"


def _rates(run: Run) -> Table:
    table = console.table("", ">passed", ">rate", "95% interval", ">error", ">na")

    def add(name: object, counts: Mapping[str, int], style: str = "") -> None:
        left_out = (
            f"{counts[outcome]:,}" if counts[outcome] else "" for outcome in ("error", "na")
        )
        table.add_row(styled(name), *rate_cells(pass_rate(counts)), *left_out, style=style)

    for name, counts in run.tally.checks.items():
        add(name, counts)
    for name, counts in run.tally.judges.items():
        add(f"{name} (judge, {trust_word(run.trust[name])})", counts)
    add("all cases", run.tally.counts, "bold")
    return table


def _facts(store: Store, run: Run) -> list[tuple[str, str]]:
    tally, usage = run.tally, run.usage
    facts = []
    if tally.with_fixes:
        fixed = read_results(
            store, run.number, standings=[Standing.FIXED], order="standing", limit=5
        )
        names = ", ".join(result.case_id for result in fixed)
        count = f"{plural(tally.with_fixes, 'case')} with a known failure that now passes"
        facts.append(("fixed", f"{count}: {names}" if names else count))
    if tally.unmeasured:
        modes = sorted(tally.unmeasured.items(), key=lambda mode: -mode[1])
        named = [f"{mode} ({count})" for mode, count in modes[:_MODES_LISTED]]
        more = f" and {len(modes) - len(named)} more" if modes[_MODES_LISTED:] else ""
        facts.append(("unmeasured", ", ".join(named) + more))
    if tally.flaky:
        facts.append(("flaky", f"{plural(tally.flaky, 'case')} both passed and failed"))
    if usage.recorded:
        models = dict.fromkeys(name for names in usage.reported.values() for name in names)
        source = f" from {', '.join(models)}" if models else ""
        facts.append(("replayed", f"{plural(usage.recorded, 'recorded response')}{source}"))
    if run.status != "baseline":
        facts.append(("calls", calls_text(usage)))
    return facts


def _verdict(run: Run) -> Text:
    standings = run.tally.standings
    tolerated = [
        f"{standings[standing]:,} {standing.name.lower()}"
        for standing in (Standing.KNOWN, Standing.ADVISORY)
        if standings[standing]
    ]
    aside = f" ({' and '.join(tolerated)} failures do not block)" if tolerated else ""
    if standings[Standing.NEW]:
        return styled(f"✗ blocked by {plural(standings[Standing.NEW], 'case')}", "bold red") + aside
    if run.status in ("running", "stopped"):
        return styled(f"! incomplete: {run.tally.done:,} of {run.total:,} cases ran", "bold yellow")
    if run.tally.with_errors:
        errors = plural(run.tally.with_errors, "case")
        return styled(f"! incomplete: {errors} had errors", "bold yellow") + aside
    return styled("✓ nothing blocks", "bold green") + aside
