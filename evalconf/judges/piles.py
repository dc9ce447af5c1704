"""A judge's piles: splitting its labelled drafts, picking examples, and finding leaks.

Drafts are dealt a whole source at a time, and identical ones together.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any

from msgspec import Struct

from evalconf.core.errors import InputError
from evalconf.core.fields import as_text, lookup
from evalconf.core.files import read_text
from evalconf.core.tally import slice_of
from evalconf.core.text import loose_form, plural, some_of
from evalconf.judges.labelling import set_piles
from evalconf.project.calibration import (
    read_calibration,
)
from evalconf.project.labels import (
    PILES,
    Draft,
    PileShares,
    disputed_drafts,
    outdated_drafts,
    read_drafts,
    require_labelled,
)
from evalconf.project.loading import Project
from evalconf.project.overlap import EvalCases
from evalconf.project.settings import JudgeSettings
from evalconf.stats.rates import Rate

StratumKey = tuple[str, bool]  # the slice, and whether the label is `fail`
_NAMES = ("draft_id", "id", "source")
_TRIES_A_SOURCE = 60
TOO_SHORT_TO_TELL = 12  # characters: "Yes, it is." may answer any question, and stand in any prompt


def divided_sources(drafts: Iterable[Draft]) -> list[str]:
    """The sources that are in several piles, so that one pile leaks into another."""
    piles: defaultdict[str, set[str]] = defaultdict(set)
    for draft in drafts:
        piles[draft.source] |= {draft.pile} - {""}
    return sorted(source for source in piles if len(piles[source]) > 1)


def exposed_drafts(drafts: list[Draft]) -> list[Draft]:
    """Sealed drafts whose source is also in a pile that the judge's author sees."""
    divided = set(divided_sources(drafts))
    return [draft for draft in drafts if draft.pile == "sealed" and draft.source in divided]


def deal_piles(
    labelled: list[Draft], settings: JudgeSettings, shares: PileShares, seed: int
) -> dict[str, str]:
    """A pile for each draft that has none, by id."""
    by = settings.trust.by

    def stratum(draft: Draft) -> StratumKey:
        return slice_of(draft.fields, by) if by else "", draft.fails

    drafts = sorted(labelled, key=lambda draft: draft.id)  # so the file's order changes nothing
    settled = {draft.source: draft.pile for draft in drafts if draft.pile}
    groups = _group_sources(drafts, settings)
    of_groups = {groups[source]: pile for source, pile in settled.items()}
    table = _Table(_size_piles(Counter(map(stratum, drafts)), shares))
    free: defaultdict[str, Counter[StratumKey]] = defaultdict(Counter)
    for draft in drafts:
        if pile := draft.pile or settled.get(draft.source) or of_groups.get(groups[draft.source]):
            table.add(pile, {stratum(draft): 1})
        else:
            free[groups[draft.source]][stratum(draft)] += 1
    of_groups |= _search(table, free, random.Random(seed))
    unpiled = (draft for draft in drafts if not draft.pile)
    return {d.id: settled.get(d.source) or of_groups[groups[d.source]] for d in unpiled}


def twin_key(draft: Draft, settings: JudgeSettings) -> str:
    """What identical drafts share. Short ones must also be alike in all that the judge is given.

    Or else a classifier's few labels would tie all of its drafts together.
    """
    if len(text := loose_form(draft.text)) >= TOO_SHORT_TO_TELL:
        return text
    if settings.python:  # it is given every field
        given = [item for item in sorted(draft.fields.items()) if item[0] not in _NAMES]
    else:
        given = [(path, lookup(draft.fields, path)) for path in settings.sees]
    return f"{text}\0{loose_form(as_text(given))}"


def _group_sources(drafts: list[Draft], settings: JudgeSettings) -> dict[str, str]:
    """For each source, one that stands for all those that identical drafts tie it to."""
    leaders = {draft.source: draft.source for draft in drafts}

    def leader_of(source: str) -> str:
        while leaders[source] != source:
            leaders[source] = leaders[leaders[source]]
            source = leaders[source]
        return source

    first_with: dict[str, str] = {}
    for draft in drafts:
        first = first_with.setdefault(twin_key(draft, settings), draft.source)
        leaders[leader_of(draft.source)] = leader_of(first)
    return {source: leader_of(source) for source in leaders}


def _size_piles(
    counts: Counter[StratumKey], shares: PileShares
) -> dict[str, dict[StratumKey, float]]:
    """Build is balanced, and sealed keeps the natural mix."""
    targets: dict[str, dict[StratumKey, float]] = {pile: {} for pile in PILES}
    sealed = 1 - shares.build - shares.dev
    for (value, fails), count in counts.items():
        both = counts[value, True], counts[value, False]
        # Examples take at most half of the rarer verdict that the sealed pile leaves over.
        build = min(shares.build * sum(both) / 2, min(both) * (1 - sealed) / 2)
        dev = max(0.0, count * (1 - sealed) - build) if shares.dev else 0.0
        for pile, target in zip(PILES, (build, dev, count - build - dev), strict=True):
            targets[pile][value, fails] = target
    return {pile: wanted for pile, wanted in targets.items() if any(wanted.values())}


class _Table:
    """How far the piles are from their targets."""

    def __init__(self, targets: dict[str, dict[StratumKey, float]]) -> None:
        self.targets = targets
        self._counts: Counter[tuple[str, StratumKey]] = Counter()

    def add(self, pile: str, drafts: Mapping[StratumKey, int], sign: int = 1) -> float:
        """Gives the change in the distance."""
        change = 0.0
        for stratum, count in drafts.items():
            target = self.targets.get(pile, {}).get(stratum, 0.0)
            before = self._counts[pile, stratum]
            self._counts[pile, stratum] = after = before + sign * count
            change += ((after - target) ** 2 - (before - target) ** 2) / (target + 1)
        return change

    def move(self, drafts: Mapping[StratumKey, int], old: str, new: str) -> float:
        return self.add(old, drafts, -1) + self.add(new, drafts)


def _search(
    table: _Table, free: Mapping[str, Counter[StratumKey]], chance: random.Random
) -> dict[str, str]:
    """Deal at random, then keep each move or swap of sources that brings the targets nearer."""
    sources, piles = list(free), list(table.targets)
    sizes = [sum(table.targets[pile].values()) for pile in piles]
    dealt = dict(zip(sources, chance.choices(piles, sizes, k=len(sources)), strict=True))
    for source, pile in dealt.items():
        table.add(pile, free[source])
    for _ in range(_TRIES_A_SOURCE * len(sources)):
        first, second = chance.choice(sources), chance.choice(sources)
        swap = [(first, dealt[second]), (second, dealt[first])]
        moves = swap if dealt[first] != dealt[second] else [(first, chance.choice(piles))]
        if sum(table.move(free[source], dealt[source], pile) for source, pile in moves) < -1e-9:
            dealt.update(moves)
        else:
            for source, pile in moves:
                table.move(free[source], pile, dealt[source])
    return dealt


def load_pile(project: Project, judge: str, drafts: list[Draft], pile: str) -> list[Draft]:
    """The labelled drafts of one pile. It is an error if there is none."""
    labelled = require_labelled(project, judge, drafts)
    if found := [draft for draft in labelled if draft.pile == pile]:
        return found
    others = sorted({draft.pile for draft in labelled} - {""})
    hint = f"run `evalconf judge split {judge}`"
    if all(draft.pile for draft in labelled):
        hint = f"label more drafts and {hint}; the piles there are: {', '.join(others)}"
    raise InputError(f"'{judge}' has no draft in the {pile} pile", hint=hint, code="EMPTY_PILE")


def warn_of_leaks(project: Project, judge: str, drafts: list[Draft]) -> Iterator[str]:
    """Say what could make a measurement look better or surer than it is."""
    if old := outdated_drafts(drafts):
        yield (
            f"{plural(len(old), 'label')} answered an older wording of the question: "
            f"{some_of([draft.id for draft in old])}; `evalconf tui --judge {judge}` asks again, "
            f"and `evalconf judge reworded {judge}` keeps them if it still means the same"
        )
    if open_ := disputed_drafts(drafts):
        yield (
            f"people disagree on {plural(len(open_), 'draft')}: {some_of([d.id for d in open_])}; "
            f"the first label counts until `evalconf tui --judge {judge} --page disputes` "
            "settles it"
        )
    if sources := divided_sources(drafts):
        yield f"drafts of one source are in several piles: {some_of(sources)}"
    if leaked := find_drafts_in_prompt(project, judge, drafts, "dev"):
        names = some_of([draft.id for draft in leaked])
        yield f"the prompt holds drafts of the dev pile, which its figures leave out: {names}"
    # Every draft from a run is an eval case, which does no harm until it stands in the prompt.
    used = {draft.id for draft in find_drafts_in_prompt(project, judge, drafts, "build")}
    if build := [d for d in drafts if d.pile == "build" and (d.id in used or not d.drawn.run)]:
        yield from _warn_of_examples_among_cases(project, build)


def _warn_of_examples_among_cases(project: Project, build: list[Draft]) -> Iterator[str]:
    try:
        cases = EvalCases(project)
    except InputError as error:
        yield f"the build pile could not be held against the eval cases: {error.cause}"
        return
    found = {
        draft.id: cases.find(draft.id, draft.fields | {"draft": draft.text, "source": draft.source})
        or (draft.drawn.run and draft.source)
        for draft in build
    }
    if among := {draft_id: case for draft_id, case in found.items() if case}:
        (first, case), *others = among.items()
        names = some_of([one for one, _ in others])
        also = f", and {len(others):,} more are eval cases: {names}" if others else ""
        yield (
            f"the build example {first} is also the eval case {case}{also}; "
            "an example in the prompt tells the judge its verdict on that case"
        )


def find_drafts_in_prompt(
    project: Project, judge: str, drafts: list[Draft], pile: str
) -> list[Draft]:
    name = project.config.judges[judge].prompt
    # An example may have been pasted as a JSON string.
    text = read_text(project.root / name) if name else ""
    unescaped = text.replace("\\n", " ").replace("\\", "")
    prompt = loose_form(f"{text} {unescaped}")
    texts = ((draft, loose_form(draft.text)) for draft in drafts if draft.pile == pile)
    return [
        draft
        for draft, text in texts
        if len(text) >= TOO_SHORT_TO_TELL
        and text in prompt
        and re.search(rf"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])", prompt)
    ]


class Split(Struct, frozen=True):
    """A judge's drafts after a split, and how many of them it moved."""

    drafts: list[Draft]
    assigned: int
    retired: int
    warnings: list[str]

    def counts(self, pile: str) -> dict[str, int]:
        own = [draft for draft in self.drafts if draft.pile == pile]
        failing, sources = sum(d.fails for d in own), len({d.source for d in own})
        return {"pass": len(own) - failing, "fail": failing, "sources": sources}

    def to_json(self) -> dict[str, Any]:
        return {
            "piles": {pile: self.counts(pile) for pile in PILES},
            "assigned": self.assigned,
            "retired": self.retired,
            "unlabelled": sum(draft.label is None for draft in self.drafts),
            "warnings": self.warnings,
        }


def split_drafts(
    project: Project, judge: str, shares: PileShares, seed: int, *, retire: bool = False
) -> Split:
    """Give each labelled draft a pile.

    `retire` first moves the sealed drafts that were revealed, or share a source, to dev.
    """
    if shares.build + shares.dev >= 1:
        raise InputError(
            "--build and --dev together leave nothing for the sealed pile",
            hint="lower one of the two",
        )
    drafts = read_drafts(project, judge)
    revealed = read_calibration(project, judge).revealed if retire else set()
    spent = {d.source for d in drafts if d.pile == "sealed" and d.key in revealed}
    spent |= {draft.source for draft in exposed_drafts(drafts) if retire}
    if retired := {d.id: "dev" for d in drafts if d.pile == "sealed" and d.source in spent}:
        set_piles(project, judge, retired)
        drafts = read_drafts(project, judge)
    labelled = require_labelled(project, judge, drafts)
    if piles := deal_piles(labelled, project.config.judges[judge], shares, seed):
        set_piles(project, judge, piles)
        drafts = read_drafts(project, judge)
    done = Split(drafts, len(piles), len(retired), list(warn_of_leaks(project, judge, drafts)))
    trust, sealed = project.config.judges[judge].trust, done.counts("sealed")
    for verdict, least in (("fail", trust.min_tpr), ("pass", trust.min_tnr)):
        if Rate(sealed[verdict], sealed[verdict]).interval[0] < least:
            done.warnings.append(
                f"with {plural(sealed[verdict], f'sealed {verdict}ing draft')}, even a flawless "
                f"judge cannot be shown to reach {least:.0%}; label more"
            )
    return done


def pick_examples(project: Project, judge: str, limit: int | None) -> tuple[list[Draft], list[str]]:
    """Pick drafts for the prompt, with warnings about them.

    Failing and passing drafts come in turn, those with a reason first.
    """
    drafts = read_drafts(project, judge)
    build = [d for d in load_pile(project, judge, drafts, "build") if not d.verdicts.disputed]
    # A pile that was set by hand may hold a sealed draft's twin.
    settings = project.config.judges[judge]
    sealed = {twin_key(draft, settings) for draft in drafts if draft.pile == "sealed"}
    build = [draft for draft in build if twin_key(draft, settings) not in sealed]
    build.sort(key=lambda draft: not (draft.label and draft.label.reason))
    failing, passing = ([d for d in build if d.fails == fails] for fails in (True, False))
    mixed = [draft for draft in chain.from_iterable(zip_longest(failing, passing)) if draft]
    return mixed[:limit], list(warn_of_leaks(project, judge, drafts))
