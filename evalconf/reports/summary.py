"""A run as blocks: the short summary that `run` prints, and the whole of `show` and reports."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from evalconf.core.blocks import (
    Block,
    CaseEntry,
    Cases,
    Facts,
    Fold,
    Heading,
    Headline,
    Paragraph,
    Phrase,
    Range,
    Row,
    Table,
    join_phrases,
)
from evalconf.core.errors import Exit
from evalconf.core.result import NOT_STORED, Standing, group_errors
from evalconf.core.run import Run
from evalconf.core.text import excerpt, plural, some_of
from evalconf.reports.comparison import describe_changes, describe_review, state_comparison
from evalconf.reports.run import (
    ALL_CASES,
    ROWS_ON_SCREEN,
    Failures,
    Slices,
    describe_case,
    find_first_reason,
    list_facts,
    list_marks,
    list_pins,
    list_rate_rows,
    score_lines,
    tabulate_breakdowns,
    tabulate_scores,
    tabulate_slices,
)
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.recording import record_command
from evalconf.runs.verdict import verdict_of
from evalconf.stats.rates import pass_rate, rate_cells
from evalconf.store.results import Results

# These explain a verdict or warn about it, so no report folds them away.
_URGENT_FACTS = ("stopped", "lost", "fell", "obeyed", "not tested", "flaky", "fixed")
# The short summary leaves these to `show`.
_BACKGROUND_FACTS = ("clusters", "judge", "unmeasured")
_FAILURES_IN_BRIEF = 5
_CHECKS_IN_BRIEF = 8
_SCORES_IN_BRIEF = 3
_CAUSES_IN_BRIEF = 8  # of errors, beyond those that are shown in full
_REASON_LENGTH = 300


def state_verdict(run: Run, *, name_target: bool = False) -> tuple[Headline, Paragraph]:
    """Whether the run is fine in one sentence, and the counts that the sentence leaves out."""
    verdict, tally = verdict_of(run), run.tally
    name = f"{run.suite} on {run.subject}" if name_target else run.suite
    new, passed = tally.standings[Standing.NEW], tally.counts["pass"]
    cases = plural(tally.done, "case")
    tells_count = False
    if new and run.has_baseline:
        sentence = f"{plural(new, 'new failure')} in {name}."
    elif new:
        sentence, tells_count = f"{new:,} of {cases} of {name} failed.", True
    elif tally.losses:
        sentence = f"The run of {name} is worse than its baseline."
    elif verdict.exit_code != Exit.OK:
        sentence = f"The run of {name} is {verdict.words}."
    elif tally.worse_judges:
        sentence = f"No new failures in {name}, but {', '.join(tally.worse_judges)} got worse."
    elif verdict.outcome != "pass":
        sentence = f"Nothing was checked in {name}."
    elif not tally.done:
        sentence = f"No case of {name} was selected."
    elif tally.counts["fail"]:
        kind = "new failures" if run.has_baseline else "failure that blocks"
        sentence = f"No {kind} in {name}."
    elif not passed:
        sentence, tells_count = f"{cases} of {name} got a score. No check passes or fails.", True
    elif passed == tally.done:
        every = f"All {cases}" if passed > 1 else "The one case"
        sentence, tells_count = f"{every} of {name} passed.", True
    else:
        sentence, tells_count = f"{passed:,} of {cases} of {name} passed, and none failed.", True
    counts = list(_count_tolerated(run))
    if not tells_count and tally.counts["pass"] + tally.counts["fail"]:
        counts.insert(0, f"{passed:,} of {cases} passed")
    return Headline(sentence, verdict.outcome), Paragraph("; ".join(counts) + "." if counts else "")


def _count_tolerated(run: Run) -> Iterator[str]:
    """The cases that neither passed nor block."""
    tally = run.tally
    if known := tally.standings[Standing.KNOWN]:
        yield f"{known:,} failed in the baseline too"
    if advised := tally.standings[Standing.ADVISORY] - tally.unconfirmed:
        yield f"{advised:,} failed only a judge that does not block"
    if tally.unconfirmed:
        yield f"{tally.unconfirmed:,} failed, but passed when tried again"
    if tally.standings[Standing.NEW] and (errors := tally.standings[Standing.ERROR]):
        yield f"{errors:,} had an error"
    if (idle := tally.counts["na"] - tally.scored) and not run.untested:
        yield f"{idle:,} had nothing to check"


def summarise_run(
    results: Results,
    *,
    name_target: bool = False,
    fits: Callable[[list[Block]], bool] | None = None,
) -> list[Block]:
    """What `run` prints: the verdict, as many failures as `fits` allows, and each check's count."""
    run = results.run
    head: list[Block] = [*state_verdict(run, name_target=name_target)]
    if marks := list_marks(run):
        head.append(Paragraph(Phrase(f"This run: {', '.join(marks)}.", "error")))
    urgent = [Standing.NEW]
    if run.scope.cases:  # who names a case wants to see it, although its failure is known
        urgent += [Standing.KNOWN, Standing.ADVISORY]
    failures, erred = Failures(results, urgent), _find_errors(results)
    lines = [line for topic, line in _facts_by_topic(results) if topic not in _BACKGROUND_FACTS]
    facts = Facts([*_count_graders(run), *lines])
    for most in range(_FAILURES_IN_BRIEF, 0, -1):
        errors = _describe_errors(results, erred, 1 if run.tally.standings[Standing.NEW] else most)
        blocks = [*head, failures.describe(most), *errors, facts]
        if not fits or fits(blocks):
            break
    return blocks


def _find_errors(results: Results) -> list[list[str]]:
    """The ids of the cases with an error, by its cause."""
    return group_errors(results.briefs([Standing.ERROR], "standing"))


def advise_recording(results: Results) -> str:
    """How to record the responses that a run lacked. Empty if its errors have other causes."""
    run = results.run
    groups = _find_errors(results)
    firsts = filter(None, (results.get(ids[0]) for ids in groups[:_CAUSES_IN_BRIEF]))
    can_record = not (run.scope.departures or run.scope.in_memory or run.scope.snapshot)
    if not (can_record and any(NOT_STORED in find_first_reason(one) for one in firsts)):
        return ""
    return (
        "If a request changed by mistake, mend that. Otherwise record it, with a key: "
        f"`{record_command(run)}`."
    )


def _describe_errors(results: Results, groups: list[list[str]], most: int) -> list[Block]:
    """A case for each cause of an error: `most` of them in full, and further ones on a line."""
    entries: list[CaseEntry] = []
    for first, *others in groups[: most + _CAUSES_IN_BRIEF]:
        result = results.get(first)
        assert result
        if len(entries) < most:
            entry = describe_case(result)
            alike = ("alike", f"{len(others):,} more had the same error: {some_of(others, 3)}")
            entries.append(replace(entry, lines=[*entry.lines, alike]) if others else entry)
        else:
            remark = f"and {len(others):,} more" if others else ""
            reason = excerpt(find_first_reason(result), _REASON_LENGTH)
            entries.append(CaseEntry(first, reason, tone="error", remark=remark))
    if not (rest := groups[len(entries) :]):
        return [Cases(entries)]
    more = f"… and {sum(map(len, rest)):,} more, with {plural(len(rest), 'other cause')}"
    return [Cases(entries), Paragraph(Phrase(more, "muted"))]


def _facts_by_topic(results: Results) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each line with its own label, or that of the line which it continues."""
    topic = ""
    for label, text in list_facts(results):
        topic = label or topic
        yield topic, (label, text)


def _count_graders(run: Run) -> Iterator[tuple[str, str]]:
    """How many cases each check and judge passed, and each score's mean."""
    tally = run.tally
    checks = {name: c for name, c in tally.checks.items() if not tally.only_measures(name)}
    shown = list(checks)
    if len(shown) > _CHECKS_IN_BRIEF:
        shown.sort(key=lambda name: -checks[name]["fail"] - checks[name]["error"])
    counts = [f"{name} {rate_cells(pass_rate(checks[name]))[0]}" for name in shown]
    if more := counts[_CHECKS_IN_BRIEF:]:
        counts[_CHECKS_IN_BRIEF:] = [f"and {len(more):,} more"]
    if counts:
        yield "checks", " · ".join(counts)
    for name, judged in tally.judges.items():
        yield "judge", f"{name} {rate_cells(pass_rate(judged))[0]} ({run.trust[name].word})"
    for line in score_lines(tally)[:_SCORES_IN_BRIEF]:
        _, mean, interval = line.figures
        yield "score", f"{line.name} averages {mean} {interval}".rstrip()


def identify_run(run: Run) -> Paragraph:
    """Which run this is, on one line."""
    about = [run.pins.dataset, run.target, run.tier, plural(run.total, "case"), f"run {run.id}"]
    return Paragraph(Phrase(" · ".join([*about, *list_marks(run)]), "muted"))


def tabulate_rates(run: Run) -> Table:
    """The pass rate of each check and judge, and of all cases."""
    rows = []
    for name, counts in list_rate_rows(run).items():
        rate = pass_rate(counts)
        left_out = [f"{counts[kind]:,}" if counts[kind] else "" for kind in ("error", "na")]
        plot = None if rate.value is None else Range(rate.value, rate.interval)
        rows.append(Row([name, *rate_cells(rate), *left_out], strong=name == ALL_CASES, plot=plot))
    return Table(["", ">passed", ">rate", "95% interval", ">errors", ">not checked"], rows)


def tabulate_run(run: Run, most: int = ROWS_ON_SCREEN) -> list[Table]:
    """All of a run's tables. Those of classes and fields have at most `most` rows."""
    return [tabulate_rates(run), tabulate_scores(run.tally), *tabulate_breakdowns(run.tally, most)]


def detail_run(results: Results) -> list[Block]:
    """The figures, facts and settings that the short summary leaves out."""
    return [*tabulate_run(results.run), Facts([*list_facts(results), *_list_settings(results.run)])]


def _list_settings(run: Run) -> list[tuple[str, str]]:
    pins = list_pins(run)
    return [("settings", " · ".join(pins))] if pins else []


def describe_report(
    results: Results,
    comparison: Comparison | None = None,
    slices: Slices | None = None,
    *,
    most_cases: int = 50,
    most_rows: int = 50,
    fold_known: bool = True,
) -> list[Block]:
    """A run for a page: one verdict, the cases behind it, and then the rest, folded."""
    run, facts = results.run, list(_facts_by_topic(results))
    blocks = _open_report(run, comparison)
    blocks.append(Facts([line for topic, line in facts if topic in _URGENT_FACTS]))
    if comparison:
        blocks += describe_changes(results, comparison, most_cases)
    blocks += _list_failures(results, comparison, most_cases, fold_known)
    if slices:
        blocks += [Heading(f"By {slices.by}, worst first"), tabulate_slices(slices, most_rows)]
    started = f"{run.started[:16].replace('T', ' ')} UTC"
    rest = [line for topic, line in facts if topic not in _URGENT_FACTS]
    about = Facts([("started", started), *rest, *_list_settings(run)])
    blocks.append(Fold("Pass rates and scores", tabulate_run(run, most_rows)))
    blocks.append(Fold("Settings and details of this run", [identify_run(run), about]))
    return blocks


def _open_report(run: Run, comparison: Comparison | None) -> list[Block]:
    """The worse news leads: a run that blocks, or else a comparison that shows a loss."""
    verdict, counts = state_verdict(run, name_target=True)
    marks = ", ".join(list_marks(run))
    warning = Paragraph(Phrase(f"This run: {marks}.", "error") if marks else "")
    if not comparison:
        return [verdict, counts, warning]
    change = state_comparison(comparison)
    review = describe_review(comparison.review)
    if (change.tone == "worse" or review) and verdict_of(run).exit_code == Exit.OK:
        passes = f"The run of {run.suite} on {run.subject} does not block."
        tolerated = Paragraph(f"{passes} {join_phrases(counts.text)}")
        return [Headline(change.text, "error"), *review, tolerated, warning]
    return [verdict, Paragraph(Phrase(join_phrases(change.text), change.tone)), *review, warning]


def _list_failures(
    results: Results, comparison: Comparison | None, most: int, fold_known: bool
) -> Iterator[Block]:
    run = results.run
    nouns = {
        Standing.NEW: ("new failure", "") if run.has_baseline else ("failure", ""),
        Standing.ERROR: ("case with an error", "cases with an error"),
        Standing.KNOWN: ("known failure", ""),
        Standing.ADVISORY: ("failure that does not block", "failures that do not block"),
    }
    told = {*comparison.broken, *comparison.also_broken} if comparison else set()
    for standing, (noun, plural_noun) in nouns.items():
        count = run.tally.standings[standing]
        if not count or (count <= len(told) and told.issuperset(results.ids([standing]))):
            continue
        title = plural(count, noun, plural_noun)
        if standing == Standing.ERROR:
            yield from (Heading(title), *_describe_errors(results, _find_errors(results), most))
            if advice := advise_recording(results):
                yield Paragraph(advice)
            continue
        cases = Failures(results, [standing]).describe(most)
        if standing == Standing.NEW or not (fold_known or told):
            yield from (Heading(title), cases)
        else:
            yield Fold(title, [cases])
