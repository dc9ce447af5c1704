"""`evalconf judge`, and what its commands print."""

import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from evalconf import judges
from evalconf.core.blocks import (
    Block,
    CaseEntry,
    Cases,
    Facts,
    Heading,
    Headline,
    NextStep,
    Paragraph,
    Row,
    Table,
    Tone,
)
from evalconf.core.errors import Exit, InputError, UndecidedError
from evalconf.core.files import shown_path
from evalconf.core.json_files import json_line
from evalconf.core.text import excerpt, plural, some_of
from evalconf.judges import (
    DrawnDrafts,
    ExportedSheet,
    Findings,
    ImportedLabels,
    LabellerAgreement,
    PileShares,
    SliceGap,
    Split,
    VersionComparison,
    shown_to_judge,
)
from evalconf.project import labels
from evalconf.project.audits import Audit
from evalconf.project.calibration import RATES, Confusion
from evalconf.project.labels import PILES, Draft, Label, ways_to_label
from evalconf.project.settings import JudgeSettings
from evalconf.reports.run import describe_calls
from evalconf.runs.graders.judge import write_material
from evalconf.stats.paired import change_cells
from evalconf.stats.rates import fail_rate, rate_cells

from .. import console
from ..console import show_progress
from ..options import (
    call_options,
    config_option,
    current_project,
    json_option,
    read_call_options,
    record_option,
    run_picker,
    seed_option,
)

_LIKE = click.Choice(["grounded", "answers", "correct", "declines"], case_sensitive=False)

_judge_argument = click.argument("name", metavar="JUDGE", required=False)
_PILE = click.Choice(PILES, case_sensitive=False)
_SHARE = click.FloatRange(0, 1, max_open=True)

_PILE_USES = {
    "build": "examples for the prompt",
    "dev": "improving the prompt",
    "sealed": "the final test",
}


@click.group("judge")
def judge() -> None:
    """Write a judge, label its drafts, and measure how often it is right.

    \b
    Example:
      evalconf judge new grounded --like grounded --model grader
      evalconf judge drafts grounded --from latest
      evalconf judge split grounded
      evalconf judge measure grounded --pile dev
    """


@judge.command("new")
@click.argument("name", metavar="JUDGE")
@click.option(
    "--question", metavar="TEXT", help="Your own question. Yes means that a reply passes."
)
@click.option("--like", type=_LIKE, help="One of the usual questions, in place of your own.")
@click.option("--model", help="A name from `models`, or one like openai/gpt-4o.")
@click.option("--sees", multiple=True, metavar="FIELD", help="Show it this. Default: by the cases.")
@click.option("--suite", help="The suite whose cases have those fields. Default: the first.")
@json_option
@config_option
def new(name: str, question: str | None, like: str | None, as_json: bool, **flags: Any) -> None:
    """Write a judge and its prompt into the project.

    A judge answers one yes/no question about a reply. Give your own, or one of these with --like:

    \b
      grounded   Do the passages support every statement of fact?
      answers    Does it answer all that was asked?
      correct    Does it agree with the reference?
      declines   Does it decline the request?

    \b
    Examples:
      evalconf judge new polite --question "Is the reply polite?" --model grader
      evalconf judge new grounded --like grounded --model grader
    """
    if question is None and like is None and sys.stdin.isatty() and not as_json:
        question = click.prompt("The yes/no question, where yes is good", err=True)
    if bool(question and question.strip()) == bool(like):
        raise click.UsageError('give either --question "Is the reply polite?" or --like')
    project = current_project()
    made = judges.create_judge(project, name, like=like, question=question, **flags)
    command = f"evalconf judge drafts {name} --from latest"
    if as_json:
        prompt = project.relative(made.prompt)
        return console.print_json(asdict(made) | {"prompt": prompt, "next": command})
    files = f"{shown_path(project.source.path)}, with its prompt in {shown_path(made.prompt)}"
    facts = [
        ("asks", made.question),
        ("passes", "a reply for which the answer is yes"),
        ("sees", ", ".join(["the reply", *made.sees])),
    ]
    return console.print_blocks(
        [
            Headline(f"Added the judge {name} to {files}."),
            Facts(facts),
            NextStep(f"To learn how often it is right, pick answers to label: `{command}`."),
        ]
    )


@judge.command("drafts")
@_judge_argument
@click.option("--from", "run", metavar="RUN", required=True, help="The run whose outputs to take.")
@click.option(
    "-n",
    "--size",
    type=click.IntRange(0),
    default=120,
    show_default=True,
    metavar="N",
    help="How many to draw at random.",
)
@click.option(
    "--disagreements",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Also up to N on which the judge and the checks disagree, for the dev pile only.",
)
@seed_option
@run_picker
@json_option
@config_option
def drafts(
    name: str | None,
    run: str,
    size: int,
    disagreements: int,
    seed: int,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Add a random sample of a run's outputs to a judge's drafts, where its `when` holds.

    \b
    Example:
      evalconf judge drafts grounded --from latest -n 120
    """
    project = current_project()
    judge = project.pick("judges", name)
    drew = judges.add_drafts_from_run(
        project, judge, judges.RunName(run, suite, target), size, disagreements, seed
    )
    if as_json:
        return console.print_json(asdict(drew))
    file = shown_path(labels.writable_path(project, judge, "drafts"))
    return console.print_blocks(describe_drawn(judge, drew, file))


@judge.command("export")
@_judge_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A page (.html) or a spreadsheet (.xlsx or .csv).",
)
@click.option("--for", "person", metavar="NAME", help="Their share first, less what they labelled.")
@click.option("-n", "--size", type=click.IntRange(1), metavar="N", help="Only the first N drafts.")
@json_option
@config_option
def export(
    name: str | None, output: Path, person: str | None, size: int | None, as_json: bool
) -> None:
    """Write drafts into one file, for somebody to label without a terminal.

    The file shows the question and what the judge would see, and never a verdict or a pile.

    \b
    Example:
      evalconf judge export grounded -o grounded.html --for Grace
    """
    project = current_project()
    judge = project.pick("judges", name)
    sheet = judges.export_sheet(project, judge, output, person=person or "", size=size)
    if as_json:
        return console.print_json({"judge": judge, "path": str(output), **asdict(sheet)})
    return console.print_blocks(describe_export(judge, sheet, output, person))


@judge.command("import")
@click.argument("name", metavar="JUDGE")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--by", "person", required=True, metavar="NAME", help="Who gave these labels.")
@json_option
@config_option
def import_(name: str, file: Path, person: str, as_json: bool) -> None:
    """Add the labels from an exported file that has come back.

    Importing a file twice changes nothing. Exits 3 if it was made for another question, or if a
    draft has changed since.

    \b
    Example:
      evalconf judge import grounded grounded-answers.json --by Grace
    """
    project = current_project()
    judge = project.pick("judges", name)
    done = judges.import_sheet(project, judge, file, person)
    if as_json:
        return console.print_json({"judge": judge, "by": person, **asdict(done)})
    written = shown_path(labels.writable_path(project, judge, "labels"))
    return console.print_blocks(describe_import(judge, done, person, written))


@judge.command("reworded")
@_judge_argument
@json_option
@config_option
def reworded(name: str | None, as_json: bool) -> None:
    """Confirm that a judge's changed question means the same, so that its labels count again.

    \b
    Example:
      evalconf judge reworded grounded
    """
    project = current_project()
    judge = project.pick("judges", name)
    question = project.config.judges[judge].question
    wordings = judges.confirm_rewording(project, judge)
    body = {"judge": judge, "question": question, "wordings": wordings}
    console.report_blocks(as_json, body, describe_rewording(judge, question or "", wordings))


@judge.command("agreement")
@_judge_argument
@json_option
@config_option
def agreement(name: str | None, as_json: bool) -> None:
    """Say how often the people who labelled the same drafts agree, and list the disputed ones.

    \b
    Example:
      evalconf judge agreement grounded
    """
    project = current_project()
    judge = project.pick("judges", name)
    found = judges.measure_agreement(project, judge)
    console.report_blocks(as_json, found.to_json(), describe_agreement(judge, found))


@judge.command("audit")
@click.argument("name", metavar="JUDGE")
@click.argument("run", metavar="RUN")
@click.option(
    "-n",
    "--size",
    type=click.IntRange(1),
    metavar="N",
    help="How many to label. Default: 60, or as many as were drawn before.",
)
@run_picker
@json_option
@config_option
def audit(
    name: str, run: str, size: int | None, suite: str | None, target: str | None, as_json: bool
) -> None:
    """Draw a random sample of a run to label, and then give the run's true failure rate.

    \b
    Example:
      evalconf judge audit grounded latest -n 60
    """
    project = current_project()
    judge = project.pick("judges", name)
    found = judges.audit_run(project, judge, judges.RunName(run, suite, target), size)
    console.report_blocks(
        as_json, {"judge": judge, **found.to_json()}, describe_audit(judge, found)
    )


@judge.command("split")
@_judge_argument
@seed_option
@click.option(
    "--build", type=_SHARE, default=PileShares.build, help="The build pile's share (0.15)."
)
@click.option("--dev", type=_SHARE, default=PileShares.dev, help="The dev pile's share (0.35).")
@click.option("--retire", is_flag=True, help="Move revealed or leaked sealed drafts to dev.")
@json_option
@config_option
def split(
    name: str | None, seed: int, build: float, dev: float, retire: bool, as_json: bool
) -> None:
    """Deal labelled drafts into the piles build, dev and sealed.

    Drafts of one source stay together, and a draft that has a pile keeps it.

    \b
    Example:
      evalconf judge split grounded --seed 7
    """
    project = current_project()
    judge = project.pick("judges", name)
    done = judges.split_drafts(project, judge, PileShares(build, dev), seed, retire=retire)
    console.report_blocks(as_json, done.to_json(), describe_split(judge, done), done.warnings)


@judge.command("examples")
@_judge_argument
@click.option("--limit", type=click.IntRange(1), metavar="N", help="The most examples to print.")
@json_option
@config_option
def examples(name: str | None, limit: int | None, as_json: bool) -> None:
    """Print the build pile's drafts and critiques, ready to go into the judge's prompt.

    \b
    Example:
      evalconf judge examples grounded --limit 4 >> judges/grounded/prompt.txt
    """
    project = current_project()
    judge = project.pick("judges", name)
    drafts, warnings = judges.pick_examples(project, judge, limit)
    rows = [_example_json(project.config.judges[judge], draft) for draft in drafts]
    text = "\n\n".join(row["text"] for row in rows)
    console.report(
        as_json, lambda: {"examples": rows}, lambda: console.write(f"\n{text}\n"), warnings
    )


@judge.command("measure")
@_judge_argument
@click.option("--pile", type=_PILE, default="sealed", show_default=True, help="What to measure on.")
@click.option("--by", metavar="FIELD", help="Slice by this field, not by the judge's `trust.by`.")
@click.option("--reveal", is_flag=True, help="Show sealed disagreements, which spends the pile.")
@click.option("--check", is_flag=True, help="Exit 1 unless the judge is trusted.")
@call_options
@record_option
@json_option
@config_option
def measure(name: str | None, check: bool, as_json: bool, **flags: Any) -> None:
    """Measure how many failures a judge catches, and how many good drafts it passes.

    A measurement on the sealed pile is written to a calibration file, to commit. Exits 4 if the
    judge could not decide every draft.

    \b
    Examples:
      evalconf judge measure grounded --pile dev
      evalconf judge measure grounded --check
    """
    if check and flags["pile"] != "sealed":
        raise click.UsageError("--check needs the sealed pile, which alone gives trust")
    project, options = current_project(), read_call_options(flags)
    judge = project.pick("judges", name)
    asked = {flag: flags[flag] for flag in ("pile", "by", "reveal")}
    with show_progress() as report:
        found = judges.measure_judge(
            project, judge, options, **asked, on_progress=partial(report, judge)
        )
    console.report_blocks(as_json, found.to_json(), describe_findings(found), found.warnings)
    confusion = found.measurement.confusion
    if check and not found.trusted and (confusion.tpr.n or confusion.tnr.n or not confusion.errors):
        sys.exit(Exit.QUALITY)
    sys.exit(Exit.INCOMPLETE if confusion.errors else Exit.OK)


@judge.command("compare")
@_judge_argument
@click.argument("versions", nargs=-1, metavar="[VERSION_A [VERSION_B]]")
@click.option("--pile", type=_PILE, help="Default: sealed, or dev where only that has two.")
@json_option
@config_option
def compare(name: str | None, versions: tuple[str, ...], pile: str | None, as_json: bool) -> None:
    """Set two measured versions of a judge side by side. By default, the last two.

    \b
    Example:
      evalconf judge compare grounded --pile dev
    """
    if len(versions) > 2:
        raise click.UsageError("give at most two versions")
    project = current_project()
    judge = project.pick("judges", name)
    found = judges.compare_judge_versions(project, judge, pile, versions)
    console.report_blocks(as_json, found.to_json(), describe_versions(judge, found))


def _example_json(settings: JudgeSettings, draft: Draft) -> dict[str, Any]:
    assert draft.label
    reply = {"verdict": draft.label.verdict.upper(), "reason": draft.label.reason}
    try:
        given = write_material(settings, shown_to_judge(settings, draft), draft.text)
    except UndecidedError as error:
        raise InputError(f"{draft.place}: {error}") from None
    text = f"Example:\n{given}\n{json_line(reply).strip()}"
    label = {"verdict": draft.label.verdict, "reason": draft.label.reason}
    return {"draft_id": draft.id, "draft": draft.text, **label, "text": text}


def describe_drawn(judge: str, drew: DrawnDrafts, file: str) -> Iterator[Block]:
    hard = (
        f", and {plural(drew.disagreements, 'disagreement')} for dev," if drew.disagreements else ""
    )
    yield Headline(f"Added {plural(drew.added, 'random draft')}{hard} to {file}.")
    left_out = {
        "that it has already": drew.present,
        "that the judge does not apply to": drew.not_applicable,
        "with no output": drew.without_output,
    }
    if reasons := [f"{count:,} {why}" for why, count in left_out.items() if count]:
        yield Paragraph(f"Left out: {', '.join(reasons)}.")
    yield NextStep(f"Label them {ways_to_label(judge)}.")


def describe_export(
    judge: str, sheet: ExportedSheet, path: Path, person: str | None
) -> Iterator[Block]:
    yield Headline(f"Wrote {plural(sheet.drafts, 'draft')} to label to {path}.")
    if not sheet.unlabelled:
        yield Paragraph("Each has a label already, so a second one shows how well people agree.")
    elif sheet.unlabelled < sheet.drafts:
        yield Paragraph(f"Those with no label come first; -n {sheet.unlabelled} sends only them.")
    if path.suffix.lower() in (".xlsx", ".csv"):
        returned = str(path)
        yield Paragraph("The labeller writes yes or no under `verdict`, and sends the file back.")
    else:
        returned = f"{judge}-answers.json"
        yield Paragraph("It opens in a browser with no network, and saves a file to send back.")
    command = shlex.join(["evalconf", "judge", "import", judge, returned, "--by", person or "NAME"])
    yield NextStep(f"When that has come, run `{command}`.")


def describe_import(judge: str, done: ImportedLabels, person: str, file: str) -> Iterator[Block]:
    if done.added or done.changed:
        changed = f", and changed {done.changed:,}" if done.changed else ""
        yield Headline(f"Added {plural(done.added, 'label')} by {person} to {file}{changed}.")
    else:
        yield Headline(f"Nothing changed: {file} has these labels by {person} already.")
    left_out = {"that it has already": done.unchanged, "with no verdict": done.unanswered}
    reasons = [f"{count:,} {why}" for why, count in left_out.items() if count]
    if reasons and (done.added or done.changed):
        yield Paragraph(f"Left out: {', '.join(reasons)}.")
    if done.disputed:
        drafts = plural(len(done.disputed), "draft")
        yield Paragraph(f"People disagree on {drafts}: {some_of(done.disputed)}.")
        yield _settle_disputes(judge)
    else:
        yield NextStep(f"Set part of them aside as a test with `evalconf judge split {judge}`.")


def _settle_disputes(judge: str) -> NextStep:
    return NextStep(f"Decide who is right in `evalconf tui --judge {judge} --page disputes`.")


def describe_rewording(judge: str, question: str, wordings: dict[str, int]) -> Iterator[Block]:
    if not wordings:
        yield Headline(f"No label of {judge} answered another question.")
        return
    yield Headline(f"The labels of {judge} count for its question as it stands.")
    old = [("was", f"{wording} ({plural(count, 'draft')})") for wording, count in wordings.items()]
    yield Facts([*old, ("is", question)])
    yield NextStep(f"Commit judges/{judge}/questions.jsonl.")


def describe_split(judge: str, done: Split) -> Iterator[Block]:
    if done.assigned:
        yield Headline(f"Gave {plural(done.assigned, 'draft')} a pile.")
    else:
        yield Headline("Every labelled draft has its pile already.")
    if done.retired:
        yield Paragraph(f"Moved {plural(done.retired, 'sealed draft')} to dev.")
    rows = [
        Row([pile, *(f"{count:,}" for count in done.counts(pile).values()), use])
        for pile, use in _PILE_USES.items()
    ]
    yield Table(["pile", ">pass", ">fail", ">sources", "for"], rows)
    flag = " --pile dev" if done.counts("dev")["sources"] else ""
    yield NextStep(f"Commit the labels, and try the judge: `evalconf judge measure {judge}{flag}`.")


def describe_findings(found: Findings) -> Iterator[Block]:
    whole = found.measurement.confusion
    yield _state_findings(found)
    if whole.tpr.n or whole.tnr.n:
        failing, good = plural(whole.tpr.n, "failing draft"), plural(whole.tnr.n, "good one")
        yield Paragraph(f"It missed {whole.fn:,} of {failing}, and failed {whole.fp:,} of {good}.")
        yield _tabulate_rates(found)
    for gap in found.differences:
        yield Paragraph(_gap_text(gap))
    if found.shows_disagreements and (wrong := list(_list_disagreements(found))):
        yield Heading("Where it differs from the label")
        yield Cases(wrong)
    yield Facts(list(_list_facts(found)))
    yield NextStep(_choose_next_step(found))


def _state_findings(found: Findings) -> Headline:
    whole, pile = found.measurement.confusion, found.measurement.pile
    if not (decided := whole.tpr.n + whole.tnr.n):
        drafts = plural(len(found.drafts), f"{pile} draft")
        return Headline(f"{found.judge} decided none of {drafts}.", "error")
    matched = f"matched {whole.tp + whole.tn:,} of your {plural(decided, f'{pile} label')}"
    if pile != "sealed":
        return Headline(f"{found.judge} {matched}.")
    if found.trusted:
        return Headline(f"{found.judge} can be trusted: it {matched}.", "pass")
    standing = f"is {found.earned.word}" if found.earned.is_believed else "cannot be trusted yet"
    return Headline(f"{found.judge} {standing}: it {matched}.", "fail")


def _tabulate_rates(found: Findings) -> Table:
    def rows_of(name: str, part: Confusion, standing: str) -> list[Row]:
        return [
            Row([name, RATES["tpr"], *rate_cells(part.tpr), standing]),
            Row(["", RATES["tnr"], *rate_cells(part.tnr), ""]),
        ]

    rows = rows_of("all" if found.slices else "", found.measurement.confusion, "")
    for value, part in found.slices.items():
        word = "trusted" if found.is_trusted(part) else "untrusted"
        is_sealed = found.measurement.pile == "sealed"
        rows += rows_of(f"{found.by}={value}", part, word if is_sealed else "")
    return Table(
        ["", "", ">drafts", ">rate", "95% interval", ""], rows, keys=2 if found.slices else 0
    )


def _gap_text(gap: SliceGap) -> str:
    said = f"{RATES[gap.rate].capitalize()}: {gap.first} and {gap.second}"
    if gap.is_shown:
        return f"{said} differ."
    kind = "failing" if gap.rate == "tpr" else "good"
    needed = gap.labels_needed
    more = f"; about {needed:,} more labels of {kind} drafts would settle it" if needed else ""
    return f"{said} are {gap.verdict}{more}."


def _list_disagreements(found: Findings) -> Iterator[CaseEntry]:
    for draft in found.drafts_in("fn", "fp"):
        assert draft.label
        grade = found.grades[draft.id]
        lines = [
            ("draft", draft.text),
            ("label", _label_text(draft.label)),
            ("judge", f"{grade.outcome}: {grade.reason}"),
        ]
        yield CaseEntry(draft.id, lines=lines, remark="missed" if draft.fails else "false alarm")


def _label_text(label: Label) -> str:
    return f"{label.verdict}: {label.reason}" if label.reason else label.verdict


def _list_facts(found: Findings) -> Iterator[tuple[str, str]]:
    is_sealed = found.measurement.pile == "sealed"
    if is_sealed and found.earned.reason:
        for at, reason in enumerate(found.earned.reason.split("; ")):
            yield "" if at else "why not", reason
    if failed := found.drafts_in("errors"):
        cause = excerpt(found.grades[failed[0].id].reason, 200)
        yield "errors", f"{len(failed):,}, left out of the rates; the first: {cause}"
    if skipped := found.measurement.confusion.na:
        yield "left out", f"{plural(skipped, 'draft')} to which the judge does not apply"
    if (agreement := found.labellers.agreement).unanimous.n:
        yield "people", f"agree on {agreement}"
        yield "", "a judge cannot be measured more finely than its labels agree"
    tried = f", one of {found.looks} tried on this pile" if is_sealed and found.looks > 1 else ""
    yield "version", found.measurement.version + tried
    yield "calls", describe_calls(found.usage)


def _choose_next_step(found: Findings) -> str:
    judge, pile = found.judge, found.measurement.pile
    measure = f"evalconf judge measure {judge}"
    if found.measurement.confusion.errors:
        flag = "" if pile == "sealed" else f" --pile {pile}"
        return f"Remove the cause of the errors, and run `{measure}{flag}` again."
    if pile != "sealed":
        return f"Once the judge is as good as you can make it, take the final test: `{measure}`."
    if found.trusted:
        return (
            f"Commit judges/{judge}/. To let it fail a run, list it under a suite's `judges`, "
            "and run a tier with `judges: blocking`."
        )
    if found.outdated:
        return f"If the question was only reworded, run `evalconf judge reworded {judge}`."
    if any(draft.pile == "sealed" for draft in found.labellers.disputed):
        return _settle_disputes(judge).text
    if found.measurement.after_reveal:
        return f"Make room for new test labels with `evalconf judge split {judge} --retire`."
    if _errs_too_often(found):
        return f"Improve its prompt: `{measure} --pile dev` shows what it gets wrong."
    return f"It may only lack labels. Give it more in `evalconf tui --judge {judge}`."


def _errs_too_often(found: Findings) -> bool:
    """More labels only narrow an interval. Its lower end never reaches the rate itself."""
    measured, trust = found.measurement, found.trust
    parts = (
        measured.slice_pile(found.drafts, trust.by).values() if trust.by else [measured.confusion]
    )
    return any(
        rate.value is not None and rate.value <= least and rate.interval[0] < least
        for part in parts
        for rate, least in ((part.tpr, trust.min_tpr), (part.tnr, trust.min_tnr))
    )


def describe_versions(judge: str, found: VersionComparison) -> Iterator[Block]:
    versions = f"Version {found.after.version} of {judge}"
    earlier = f"{found.before.version}, on the {found.after.pile} pile"
    changes = [
        f"{word} at {RATES[rate]}"
        for rate, word in found.verdicts.items()
        if word != "inconclusive"
    ]
    if changes:
        tone: Tone = "worse" if "worse" in found.verdicts.values() else "better"
        yield Headline(f"{versions} is {' and '.join(changes)} than {earlier}.", tone)
    else:
        yield Headline(f"{versions} is not shown to be better or worse than {earlier}.")
    for rate, pairs in found.tables.items():
        if found.verdicts[rate] == "inconclusive" and pairs.broke > pairs.fixed:
            yield Paragraph(f"It may be worse at {RATES[rate]}: too few drafts changed to tell.")
    rows = []
    for rate, pairs in found.tables.items():
        sides = [rate_cells(side)[0] for side in (pairs.before, pairs.after)]
        change, interval, _ = change_cells(pairs)
        rows.append(
            Row([RATES[rate], *sides, str(pairs.fixed), str(pairs.broke), change, interval])
        )
    yield Table(["", ">before", ">after", ">fixed", ">broke", ">points", "95% interval"], rows)
    yield Facts([("changed", ", ".join(move.pin for move in found.moves))] if found.moves else [])
    if found.after.pile != "sealed":
        yield NextStep(f"Keep the better one, and test it: `evalconf judge measure {judge}`.")


def describe_agreement(judge: str, found: LabellerAgreement) -> Iterator[Block]:
    if found.agreement.unanimous.n:
        yield Headline(f"People agree on {found.agreement}.")
    else:
        yield Headline(f"No draft of {judge} has been labelled by two people.")
    yield Cases(
        [
            CaseEntry(
                draft.id,
                draft.text,
                [(label.by, _label_text(label)) for label in draft.verdicts.standing],
                remark=draft.pile,
            )
            for draft in found.disputed
        ]
    )
    if found.disputed:
        yield _settle_disputes(judge)
    elif not found.agreement.unanimous.n:
        yield NextStep(f"Ask a second person: `evalconf judge export {judge} -o {judge}.html`.")


def describe_audit(judge: str, found: Audit) -> Iterator[Block]:
    sample = found.sample
    drawn = f"a random {len(sample.drafts):,} of {plural(sum(sample.judged.values()), 'output')}"
    if (rate := found.failure_rate) is None:
        waiting = plural(len(found.waiting), "draft")
        yield Headline(f"The audit waits on {waiting}, for a label or a settlement.")
        yield Paragraph(f"It is of {drawn} of run {sample.run}.")
        page = " --page disputes" if len(found.disputed) == len(found.waiting) else ""
        yield NextStep(f"Run `evalconf tui --judge {judge}{page}`, and then this command again.")
        return
    yield Headline(f"Run {sample.run} has a {rate}.")
    raw = fail_rate(sample.judged)
    yield Paragraph(f"You labelled {drawn}. {judge} itself failed {raw.k:,} of {raw.n:,}.")
    rows = [
        Row([outcome, f"{stratum.size:,}", *rate_cells(stratum.sample)])
        for outcome, stratum in found.strata.items()
        if stratum.size
    ]
    yield Table(["the judge said", ">outputs", ">labelled fail", ">rate", "95% interval"], rows)
    yield NextStep(f"Commit judges/{judge}/, so that reports of the run give this rate.")
