"""Orders that are the same on every machine, and the fusion of several."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# Indexes add 32-bit floats in an order of their own, so closer scores than this are one score.
_TIE = 1e-5
_FUSION_DAMPING = 60
FUSION_DEPTH = 50


class Scored(NamedTuple):
    position: int
    score: float


def best(fetch: Callable[[int], Sequence[Scored]], top_k: int, size: int) -> list[Scored]:
    """The `top_k` best of an index of `size` chunks. Among tied chunks the earlier one wins.

    `fetch(n)` gives the n highest scores, highest first. It is asked for more for as long as a tie
    reaches past what it gave.
    """
    if top_k < 1 or size < 1:
        return []
    limit = top_k + 1
    while True:
        found = fetch(min(limit, size))
        ties = _group_ties(found)
        if len(found) < limit or limit >= size or len(found) - len(ties[-1]) >= top_k:
            break
        limit *= 8
    ranked = [
        Scored(position, round(tie[0].score, 4)) for tie in ties for position, _ in sorted(tie)
    ]
    return ranked[:top_k]


def fuse(rankings: Iterable[Sequence[Scored]], top_k: int) -> list[Scored]:
    """Reciprocal rank fusion, which needs no common scale for the rankings' scores."""
    totals: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, (position, _) in enumerate(ranking, start=1):
            totals[position] += 1 / (_FUSION_DAMPING + rank)
    fused = [Scored(position, round(total, 8)) for position, total in totals.items()]
    return sorted(fused, key=lambda scored: (-scored.score, scored.position))[:top_k]


def _group_ties(found: Sequence[Scored]) -> list[list[Scored]]:
    ties: list[list[Scored]] = []
    for scored in found:
        if ties and math.isclose(ties[-1][0].score, scored.score, rel_tol=_TIE):
            ties[-1].append(scored)
        else:
            ties.append([scored])
    return ties
