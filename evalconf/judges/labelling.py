"""Labelling: who gets which draft, what they have left, and their labels, which are only added."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from evalconf.core.environment import time_after, user_name
from evalconf.core.errors import InputError, StateError
from evalconf.core.files import Stamp, append_lines, lines_of, stamp_of, write_atomically
from evalconf.core.json_files import json_line
from evalconf.core.records import read_records
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import loose_form, storable
from evalconf.judges.findings import LabelsNeeded, count_labels_needed
from evalconf.project.audits import audit_paths, audited_drafts
from evalconf.project.calibration import (
    calibration_path,
)
from evalconf.project.labels import (
    LABEL_FIELDS,
    VERSION,
    Draft,
    DraftLine,
    Label,
    Verdicts,
    add_drafts,
    draft_of,
    given_path,
    outdated_drafts,
    questions_of,
    read_draft_id,
    read_drafts,
    shared_random,
    with_labels,
    writable_path,
)
from evalconf.project.loading import Project
from evalconf.project.settings import JudgeSettings
from evalconf.store.database import take_turn

OVERLAP = 0.15  # the share of drafts that two people label


class WrittenLabel(NamedTuple):
    """A label that was written, with what it takes to undo that."""

    judge: str
    draft: Draft  # as it was before
    label: Label


def set_label(
    project: Project, judge: str, draft: Draft, verdict: str, reason: str = "", pile: str = ""
) -> WrittenLabel:
    """Write this person's label, unless their own has changed since `draft` was read."""
    label = _signed(project, judge, verdict, reason)
    seen = draft.verdicts.last_of(label.by)
    return _add(project, judge, draft, label, lambda now: now.last_of(label.by) == seen, pile)


def settle_dispute(
    project: Project, judge: str, draft: Draft, verdict: str, reason: str
) -> WrittenLabel:
    """Decide between the labels that `draft` was read with. They stay as they were given."""
    seen = draft.verdicts.heard
    label = replace(_signed(project, judge, verdict, reason), settles=tuple(o.key for o in seen))
    return _add(project, judge, draft, label, lambda now: now.heard == seen)


def undo_label(project: Project, given: WrittenLabel) -> None:
    """Put back what this person had said before. Nobody else's label is touched."""
    judge, draft, label = given

    def own(verdicts: Verdicts) -> Label:
        found = verdicts.last_of(label.by, settlement=bool(label.settles))
        return found or replace(label, verdict="", reason="")

    def is_unchanged(verdicts: Verdicts) -> bool:
        # The time is left out, because undoing a later label has written this one anew.
        now = own(verdicts)
        return (now.verdict, now.reason, now.question) == (
            label.verdict,
            label.reason,
            label.question,
        )

    _add(project, judge, draft, own(draft.verdicts), is_unchanged)


def _signed(project: Project, judge: str, verdict: str, reason: str) -> Label:
    question = project.config.judges[judge].question or ""
    return Label(verdict, storable(reason), question, storable(user_name(project.root)))


def _add(
    project: Project,
    judge: str,
    draft: Draft,
    label: Label,
    is_as_seen: Callable[[Verdicts], bool],
    pile: str = "",
) -> WrittenLabel:
    with take_turn(project.home, f"{judge}.labels"):
        (current,) = with_labels(project, judge, [draft])
        if not is_as_seen(current.verdicts):
            raise StateError(
                f"a label of '{draft.id}' has been changed elsewhere in the meantime",
                hint="nothing was written; look at the new label, then give yours again",
                code="STALE",
            )
        append_lines(writable_path(project, judge, "labels"), [_format_label(current, label, pile)])
    return WrittenLabel(judge, current, label)


def _format_label(draft: Draft, label: Label, pile: str = "") -> str:
    optional = {
        "question": label.question,
        "settles": label.settles,
        "pile": pile or draft.verdicts.pile,
    }
    row = {
        "draft_id": draft.id,
        "verdict": label.verdict or None,
        "reason": label.reason,
        **{field: value for field, value in optional.items() if value},
        "labelled_by": label.by,
        "labelled": time_after(one.when for one in draft.verdicts.latest),
        "version": VERSION,
    }
    return json_line(row)


class GivenLabel(NamedTuple):
    """A verdict that came back on a sheet."""

    draft: Draft
    verdict: str
    reason: str


def set_labels(project: Project, judge: str, given: Sequence[GivenLabel], person: str) -> list[str]:
    """Write a person's labels at once. Gives for each whether it is added, changed or unchanged."""
    question = project.config.judges[judge].question or ""
    changes, lines = [], []
    with take_turn(project.home, f"{judge}.labels"):
        drafts = with_labels(project, judge, [one.draft for one in given])
        for draft, (_, verdict, reason) in zip(drafts, given, strict=True):
            label = Label(verdict, storable(reason), question, storable(person))
            old = draft.verdicts.last_of(label.by)
            if not (old and old.verdict) or old.is_outdated(question):
                changes.append("added")
            elif old.verdict != verdict or label.reason not in ("", old.reason):
                changes.append("changed")
            else:
                changes.append("unchanged")
                continue
            lines.append(_format_label(draft, label))
        if lines:
            append_lines(writable_path(project, judge, "labels"), lines)
    return changes


def set_piles(project: Project, judge: str, piles: Mapping[str, str]) -> Path:
    """Write the pile of each of these drafts. Other lines stay as people typed them."""
    path, left = writable_path(project, judge, "labels"), dict(piles)
    with take_turn(project.home, f"{judge}.labels"):
        lines = lines_of(path)
        for record in read_records(path, known=LABEL_FIELDS) if lines else ():
            if (draft_id := read_draft_id(record)) in piles:
                lines[record.line - 1] = json_line(record.data | {"pile": piles[draft_id]})
                left.pop(draft_id, None)
        lines += [json_line({"draft_id": key, "pile": pile}) for key, pile in left.items()]
        write_atomically(path, lines)
    return path


def _keep_disagreement(
    project: Project, judge: str, draft: DraftLine, verdict: str, reason: str
) -> WrittenLabel:
    """Keep an output that the judge got wrong as a labelled draft, to iterate on."""
    for other in read_drafts(project, judge):
        if other.pile in ("build", "sealed") and other.source == draft["source"]:
            raise InputError(
                f"the source '{other.source}' is in the {other.pile} pile, so it cannot join dev"
            )
    add_drafts(project, judge, [draft])
    kept = next(one for one in read_drafts(project, judge) if one.id == draft["draft_id"])
    return set_label(project, judge, kept, verdict, reason, pile="dev")


class LabelStamps(NamedTuple):
    """The state of a judge's files, which tells that they changed without reading them."""

    drafts: Stamp  # and the audits, which decide their order
    verdicts: Stamp  # the people's, and the judge's in its calibration


class Workload(NamedTuple):
    """A judge's drafts as one person is to label them."""

    judge: str
    settings: JudgeSettings
    person: str
    drafts: list[Draft]  # in the order for this person
    due: set[str]  # the ids of those that want this person's label
    audited: dict[str, str]  # the run whose audit drew each
    needs: LabelsNeeded
    stamps: LabelStamps

    @property
    def unlabelled(self) -> set[str]:
        return {draft.id for draft in self.drafts if draft.label is None}

    @property
    def awaited(self) -> dict[str, str]:
        """The drafts that an audit drew, and for which it still lacks a label."""
        drawn = (draft for draft in self.drafts if draft.id in self.audited)
        question = self.settings.question
        lacking = (d.id for d in drawn if d.label is None or d.label.is_outdated(question))
        return {draft_id: self.audited[draft_id] for draft_id in lacking}


def load_workload(project: Project, judge: str, person: str | None = None) -> Workload:
    """Read a person's drafts: first those that are due, and of those, an audit's."""
    stamps = stamp_labels(project, judge)
    person = user_name(project.root) if person is None else person
    drafts = order_for_labelling(read_drafts(project, judge), person, project.config.judges[judge])
    found = _make_workload(project, judge, person, drafts, audited_drafts(project, judge), stamps)
    drafts.sort(key=lambda draft: (draft.id not in found.due, draft.id not in found.audited))
    return found


def refresh_workload(project: Project, earlier: Workload) -> Workload:
    """Read the labels anew. The order is kept unless the drafts have changed."""
    judge, stamps = earlier.judge, stamp_labels(project, earlier.judge)
    if stamps.drafts != earlier.stamps.drafts:
        return load_workload(project, judge)
    drafts = with_labels(project, judge, earlier.drafts)
    return _make_workload(project, judge, earlier.person, drafts, earlier.audited, stamps)


def overrule(project: Project, run: Run, result: Result, judge: str, reason: str) -> WrittenLabel:
    """Label an output with the verdict that the judge did not give."""
    verdict = "pass" if result.grades[judge].outcome == "fail" else "fail"
    draft = draft_of(run, result)
    return _keep_disagreement(project, project.pick("judges", judge), draft, verdict, reason)


def stamp_labels(project: Project, judge: str) -> LabelStamps:
    """Give values that differ whenever the judge's drafts, or its labels, were written."""
    drafts, labels = (
        [way(project, judge, kind) for way in (given_path, writable_path)]
        for kind in ("drafts", "labels")
    )
    return LabelStamps(
        stamp_of([*drafts, *audit_paths(project, judge)]),
        stamp_of([*labels, calibration_path(project, judge)]),
    )


def _make_workload(
    project: Project,
    judge: str,
    person: str,
    drafts: list[Draft],
    audited: dict[str, str],
    stamps: LabelStamps,
) -> Workload:
    settings, needs = project.config.judges[judge], count_labels_needed(project, judge, drafts)
    due = {draft.id for draft in drafts if is_due(draft, person, settings.question)}
    return Workload(
        judge=judge,
        settings=settings,
        person=person,
        drafts=drafts,
        due=due,
        audited=audited,
        needs=needs,
        stamps=stamps,
    )


def is_due(draft: Draft, person: str, question: str | None) -> bool:
    """Whether the draft is waiting for a label that this person can give."""
    if draft.label is None or draft.label.is_outdated(question):
        return True
    given = draft.verdicts.by_person
    return _is_overlap(draft) and len(given) == 1 and loose_form(person) not in given


def order_for_labelling(
    drafts: Sequence[Draft], person: str, settings: JudgeSettings
) -> list[Draft]:
    """The order in which this person labels: their own share, then what the others have left.

    Each share is shuffled, so that whoever stops early has still labelled a random sample.
    """
    me = loose_form(person)
    signers = {name for draft in drafts for name in draft.verdicts.by_person}
    team = {me, *(map(loose_form, settings.labellers) if settings.labellers else signers)}

    def place(draft: Draft) -> tuple[bool, float]:
        ranked = sorted(team, key=lambda name: shared_random("share", name, draft.id))
        if _is_overlap(draft):  # at the same point for both, who may each stop anywhere
            return me not in ranked[:2], shared_random("order", draft.id)
        # Two who do not know of each other yet still start on different drafts.
        return me != ranked[0], shared_random("order", me, draft.id)

    return sorted(drafts, key=place)


def _is_overlap(draft: Draft) -> bool:
    return shared_random("overlap", draft.id) < OVERLAP


def confirm_rewording(project: Project, judge: str) -> dict[str, int]:
    """Note that the older wordings of the question mean the same as today's.

    Gives each such wording, with the number of drafts whose labels count again.
    """
    old = outdated_drafts(read_drafts(project, judge))
    wordings = Counter(
        question for draft in old for question in {one.question for one in draft.verdicts.heard}
    )
    if wordings:
        questions_of(project, judge).confirm(sorted(wordings), user_name(project.root))
    return dict(wordings)
