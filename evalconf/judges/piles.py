"""Dealing labelled drafts into piles, a whole source at a time, and identical drafts together."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evalconf.core.fields import as_text, lookup
from evalconf.core.tally import slice_of
from evalconf.core.text import loose_form
from evalconf.project.labels import PILES, Draft
from evalconf.project.settings import JudgeSettings

StratumKey = tuple[str, bool]  # the slice, and whether the label is `fail`
_NAMES = ("draft_id", "id", "source")
_TRIES_A_SOURCE = 60
TOO_SHORT_TO_TELL = 12  # characters: "Yes, it is." may answer any question, and stand in any prompt


@dataclass(frozen=True)
class PileShares:
    """The shares of all labelled drafts that build and dev get. The sealed pile takes the rest."""

    build: float = 0.15
    dev: float = 0.35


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
