"""Traces by how much people rewrote the draft: where staff silently repair the assistant."""

from collections import defaultdict
from datetime import date
from functools import cache
from statistics import median
from typing import Any, NamedTuple

from evalconf.core.fields import Where
from evalconf.stats.proportions import Rate
from evalconf.store.database import Store
from evalconf.store.traces import distances
from evalconf.traces.sampling import matching, no_traces

REWRITTEN_FROM = 0.2
_BANDS = {"unchanged": 0.0, "up to 5%": 0.05, "up to 20%": 0.2, "up to 50%": 0.5, "over 50%": 1.0}


class Week(NamedTuple):
    name: str
    median: float
    rewritten: Rate


class RewriteRanking(NamedTuple):
    traces: list[tuple[str, float]]  # the most rewritten first
    weeks: list[Week]
    not_sent: int

    @property
    def distribution(self) -> dict[str, Rate]:
        counts = dict.fromkeys(_BANDS, 0)
        for _, distance in self.traces:
            counts[next(band for band, most in _BANDS.items() if distance <= most)] += 1
        return {band: Rate(count, len(self.traces)) for band, count in counts.items()}

    def to_json(self, limit: int | None = None) -> dict[str, Any]:
        return {
            "traces": [{"id": id, "distance": distance} for id, distance in self.traces[:limit]],
            "not_sent": self.not_sent,
            "distribution": {band: rate.to_json() for band, rate in self.distribution.items()},
            "weeks": [
                {"week": w.name, "median": w.median, "rewritten": w.rewritten.to_json()}
                for w in self.weeks
            ],
        }


def rank(store: Store, where: Where) -> RewriteRanking:
    wanted = {trace.id for trace in matching(store, where)} if where else None
    traces, by_week, not_sent = [], defaultdict(list), 0
    for trace_id, created, distance in distances(store):
        if wanted is not None and trace_id not in wanted:
            continue
        if distance is None:
            not_sent += 1
            continue
        traces.append((trace_id, distance))
        if created:
            by_week[_week(created[:10])].append(distance)
    if not (traces or not_sent):
        raise no_traces()
    weeks = [
        Week(name, median(own), Rate(sum(d > REWRITTEN_FROM for d in own), len(own)))
        for name, own in sorted(by_week.items())
    ]
    return RewriteRanking(traces, weeks, not_sent)


@cache
def _week(day: str) -> str:
    return date.fromisoformat(day).strftime("%G-W%V")
