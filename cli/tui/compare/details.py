"""A comparison and its cases, as the page words them."""

from textual.content import Content

from evalconf.app.archive import Archive
from evalconf.comparison import wording
from evalconf.comparison.preferences import Preferences
from evalconf.comparison.values import Comparison
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import plural
from evalconf.formats.transcript import parting_of
from evalconf.reports.gist import gist_of
from evalconf.reports.wording import missing_output
from evalconf.stats.tallied import rate_of

from ..conversation import conversation
from ..diff import side_by_side
from ..text import (
    BAD,
    GOOD,
    MUTED,
    Piece,
    fitted,
    grade_lines,
    joined,
    labelled,
    line,
    literal,
    one_line,
    outcome_word,
)
from .loading import Loaded
from .verdicts import verdict_list

_KINDS = {
    "broke": ("▼", BAD),
    "broke more": ("▼", BAD),
    "fixed": ("▲", GOOD),
    "other path": ("·", MUTED),
    "reworded": ("·", MUTED),
}


def row(archive: Archive, loaded: Loaded, index: int) -> Content:
    case_id, kind = loaded.changed[index]
    mark, style = _KINDS[kind]
    result = archive.results(loaded.comparison.after).get(case_id)
    gist = literal(f"  {gist_of(result.case)}", MUTED) if result else ""
    return line(fitted(literal(f"{mark} {kind}", style), 13), one_line(case_id), gist)


def blind_row(loaded: Loaded, index: int) -> Content:
    case_id = loaded.shuffled[index]
    return line("✎ " if case_id in loaded.preferences.chosen else "  ", one_line(case_id))


def sides(old: Result, new: Result) -> list[tuple[Piece, Piece]]:
    """The title and the text of each side, with the grades that differ."""
    texts = side_by_side(old.text or "", new.text or "")
    shown: list[tuple[Piece, Piece]] = []
    for name, result, text in zip(("Before", "After"), (old, new), texts, strict=True):
        output = text if None not in (old.output, new.output) else _plain(result)
        moved = {n: g for n, g in result.grades.items() if old.grades.get(n) != new.grades.get(n)}
        title = line(f"{name}  ", outcome_word(result.outcome))
        shown.append((title, joined([output, grade_lines(moved)], "\n\n")))
    return shown


def paths(old: Result, new: Result) -> list[tuple[Piece, Piece]]:
    """The title and the steps of each side, from the one at which they part."""
    if not (parting := parting_of(old, new)):
        return [("", "")] * 2
    shown: list[tuple[Piece, Piece]] = []
    for name, entry, result in zip(("Before", "After"), parting, (old, new), strict=True):
        if entry and result.output:
            steps = conversation(result.output.steps, result.grades, start=entry.number - 1)
            shown.append((f"{name}, from step {entry.number}, where the paths part", steps))
        else:
            shown.append((f"{name}, where the paths part", literal("nothing more", MUTED)))
    return shown


def blind_sides(left: Result, right: Result) -> list[tuple[Piece, Piece]]:
    texts = side_by_side(left.text or "", right.text or "")
    named = zip(("Left", "Right"), texts, strict=True)
    return [(name, text or literal("(empty)", MUTED)) for name, text in named]


def votes(preferences: Preferences) -> Content:
    agreement = preferences.readers_agreement
    sums = {
        "blind": preferences.summary,
        "readers": f"agree on {agreement}" * bool(agreement.unanimous.n),
    }
    return labelled(item for item in sums.items() if item[1])


def verdict(found: Comparison) -> Content:
    sentences = [sentence for _, sentence in wording.headline(found)]
    facts = labelled(wording.facts(found))
    return joined([*sentences, wording.reach(found.total), verdict_list(found), facts], "\n\n")


def not_compared(found: Comparison) -> str:
    has_baseline = "baseline" in (found.before.status, found.after.status)
    left_out = {
        "in one run only": found.only_before + found.only_after,
        "edited in between": found.edited,
        "with an error": found.total.errors,
    }
    parts = ["the outputs, which a baseline does not keep"] * has_baseline
    parts += [f"{plural(count, 'case')} {why}" for why, count in left_out.items() if count]
    return f"Not compared: {'; '.join(parts)}." if parts else ""


def described(run: Run) -> str:
    started = run.started[5:16].replace("T", " ")
    return f"{run.id}  {started}  {run.suite}  {run.target}  {rate_of(run.tally)}"


def _plain(result: Result) -> Content:
    return literal(missing_output(result), MUTED) if result.text is None else literal(result.text)
