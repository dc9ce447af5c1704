"""`evalconf judge`. What its commands print is in `judge_screens`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from evalconf import judges
from evalconf.core.blocks import Facts, Headline, NextStep
from evalconf.core.errors import Exit, InputError, UndecidedError
from evalconf.core.files import shown_path
from evalconf.core.json_files import json_line
from evalconf.judges import PileShares, shown_to_judge
from evalconf.project import labels
from evalconf.project.labels import PILES, Draft
from evalconf.project.settings import JudgeSettings
from evalconf.runs.graders.judge import write_material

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
from .judge_screens import (
    describe_agreement,
    describe_audit,
    describe_drawn,
    describe_export,
    describe_findings,
    describe_import,
    describe_rewording,
    describe_split,
    describe_versions,
)

_LIKE = click.Choice(["grounded", "answers", "correct", "declines"], case_sensitive=False)

_judge_argument = click.argument("name", metavar="JUDGE", required=False)
_PILE = click.Choice(PILES, case_sensitive=False)
_SHARE = click.FloatRange(0, 1, max_open=True)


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
