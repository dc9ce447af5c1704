"""What the commands of `evalconf judge` print: the answer, the evidence and the next step."""

import shlex
from collections.abc import Iterator
from pathlib import Path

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
from evalconf.core.text import excerpt, plural, some_of
from evalconf.judges import (
    DrawnDrafts,
    ExportedSheet,
    Findings,
    ImportedLabels,
    LabellerAgreement,
    SliceGap,
    Split,
    VersionComparison,
)
from evalconf.project.audits import Audit
from evalconf.project.calibration import RATES, Confusion
from evalconf.project.labels import Label, ways_to_label
from evalconf.reports.run import describe_calls
from evalconf.stats.rates import fail_rate
from evalconf.stats.wording import change_cells, rate_cells

_PILE_USES = {
    "build": "examples for the prompt",
    "dev": "improving the prompt",
    "sealed": "the final test",
}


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
        return f"Commit judges/{judge}/, and it can fail a run in a tier with `judges: blocking`."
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
    parts = measured.sliced(found.drafts, trust.by).values() if trust.by else [measured.confusion]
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
