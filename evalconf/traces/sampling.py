"""Choosing traces to read: the latest, the most rewritten, or a random sample."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from itertools import cycle
from statistics import median
from typing import Any, NamedTuple

from msgspec import Struct

from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import Where, matches
from evalconf.core.redaction import Redactor
from evalconf.core.tally import NO_VALUE, slice_of
from evalconf.project.loading import Project
from evalconf.stats.rates import Rate
from evalconf.store.database import Store
from evalconf.store.traces import Trace, distances, read_trace, read_traces, trace_ids
from evalconf.traces.importing import open_traces
from evalconf.traces.shared_sample import MissingTraceError, missing_sample_hint, read_sample
from evalconf.traces.trace import input_of

METHODS = ("random", "consecutive", "stratified")

REWRITTEN_FROM = 0.2
_BANDS = {"unchanged": 0.0, "up to 5%": 0.05, "up to 20%": 0.2, "up to 50%": 0.5, "over 50%": 1.0}

_BY_TIME, _BY_DISTANCE = "all, the oldest first", "all, the most rewritten first"


def find_traces(store: Store, where: Where) -> Iterator[Trace]:
    """The stored traces that match, the oldest first. It is an error if there is none."""
    stored = found = False
    for trace in read_traces(store):
        stored = True
        if matches(trace.data, where):
            found = True
            yield trace
    if not stored:
        raise _no_traces_error()
    if not found:
        wanted = " and ".join(f"{path}={' or '.join(values)}" for path, values in where.items())
        hint = "`evalconf traces show TRACE` shows the fields of one"
        raise InputError(f"no trace has {wanted}", hint=hint, code="NOTHING_SELECTED")


def _no_traces_error() -> InputError:
    return MissingTraceError("there are no traces yet", hint="run `evalconf traces import FILE`")


def require_trace(store: Store, trace_id: str) -> Trace:
    if trace := read_trace(store, trace_id):
        return trace
    stored, redactor = trace_ids(store), Redactor()
    # It is found by its id as it came and as it was redacted, in whichever form it is stored.
    wanted = redactor.redact_id(trace_id)
    for one in stored:
        if redactor.redact_id(one) == wanted and (trace := read_trace(store, one)):
            return trace
    begun = [one for one in stored if one.startswith(trace_id)]
    nearest = f"; did you mean '{begun[0]}'?" if begun else suggest(trace_id, stored[:5000])
    guess = nearest if nearest.endswith("?") else ""
    raise MissingTraceError(
        f"there is no trace '{trace_id}'{guess}",
        hint="`evalconf traces list` shows those that are stored",
    )


def group_into_strata(traces: Iterable[Trace], by: str | None) -> dict[str, list[str]]:
    """The traces' ids, by their value of a field."""
    strata = defaultdict(list)
    for trace in traces:
        strata[slice_of(trace.data, by) if by else ""].append(trace.id)
    if strata.keys() == {NO_VALUE}:
        raise InputError(
            f"no trace has the field '{by}'", hint="write a nested one as customer.plan"
        )
    return dict(sorted(strata.items()))


def apportion(sizes: dict[str, int], size: int) -> dict[str, int]:
    """Whole shares of `size`, in proportion, by the largest remainders."""
    total = sum(sizes.values())
    exact = {value: divmod(count * min(size, total), total) for value, count in sizes.items()}
    left = min(size, total) - sum(whole for whole, _ in exact.values())
    rounded_up = sorted(exact, key=lambda value: -exact[value][1])[:left]
    return {value: whole + (value in rounded_up) for value, (whole, _) in exact.items()}


def _draw_traces(
    traces: Iterable[Trace], size: int, method: str, by: str | None, seed: int
) -> list[str]:
    chance, strata = random.Random(seed), group_into_strata(traces, by)
    if method == "consecutive":
        ids = strata.get("", [])
        start = chance.randint(0, max(0, len(ids) - size))
        return ids[start : start + size]
    shares = apportion({value: len(ids) for value, ids in strata.items()}, size)
    return [
        one for value, ids in strata.items() for one in chance.sample(sorted(ids), shares[value])
    ]


def _deal_to_readers(ids: Sequence[str], readers: Sequence[str]) -> dict[str, str | None]:
    """Deal traces out in turn, so that each reader gets a like share of each stratum."""
    return dict(zip(ids, cycle(readers or [None])))


class Week(Struct, frozen=True):
    """How far the drafts of one week were rewritten."""

    name: str
    median: float
    rewritten: Rate


class RewriteRanking(Struct, frozen=True):
    """Traces in the order of how far their draft was rewritten before it was sent."""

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


def _rank_by_rewriting(store: Store, where: Where) -> RewriteRanking:
    wanted = {trace.id for trace in find_traces(store, where)} if where else None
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
        raise _no_traces_error()
    weeks = [
        Week(name, median(own), Rate(sum(d > REWRITTEN_FROM for d in own), len(own)))
        for name, own in sorted(by_week.items())
    ]
    return RewriteRanking(traces, weeks, not_sent)


@cache
def _week(day: str) -> str:
    return date.fromisoformat(day).strftime("%G-W%V")


def stored_trace(project: Project, trace_id: str) -> Trace:
    with open_traces(project) as store:
        return require_trace(store, trace_id)


def lacking_sample(project: Project) -> str | None:
    """What to do, if the saved sample has traces that are not stored here."""
    with open_traces(project) as store:
        return missing_sample_hint(project, trace_ids(store))


def order_for_reading(project: Project, reader: str) -> dict[str, list[str]]:
    """The ways to go through the traces, by name. The reader's own part of a sample is first."""
    sample = read_sample(project).traces
    with open_traces(project) as store:
        by_time, by_distance = trace_ids(store), [row[0] for row in distances(store)]
        if sample and not by_time:
            raise _no_traces_error()
    redactor = Redactor(project.config.traces.redact)
    stored = {redactor.redact_id(one): one for one in by_time} | {one: one for one in by_time}
    readers = sorted(set(filter(None, sample.values())))
    parts = {name: [one for one in sample if sample[one] == name] for name in readers}
    own = {name: ids for name, ids in parts.items() if name.casefold() == reader.casefold()}
    orders = {f"the sample of {name}": ids for name, ids in own.items()}
    orders["the sample"] = list(sample)
    orders |= {f"the sample of {name}": ids for name, ids in parts.items()}
    orders = {name: [stored[one] for one in ids if one in stored] for name, ids in orders.items()}
    orders |= {_BY_TIME: by_time, _BY_DISTANCE: by_distance}
    return {name: ids for name, ids in orders.items() if ids}


class ListedTrace(Struct, frozen=True):
    """A trace as `traces list` shows it."""

    id: str
    created: str | None
    input: Any
    draft: str


def list_traces(project: Project, where: Where, limit: int | None) -> tuple[list[ListedTrace], int]:
    """The latest traces, the oldest of them first, and how many match in all."""
    latest: deque[ListedTrace] = deque(maxlen=limit)
    total = 0
    with open_traces(project) as store:
        for trace in read_traces(store):
            if matches(trace.data, where):
                latest.append(
                    ListedTrace(trace.id, trace.created, input_of(trace), trace.data["draft"])
                )
                total += 1
    return list(latest), total


def rank_traces(
    project: Project, where: Where, drafts: int
) -> tuple[RewriteRanking, dict[str, str]]:
    """The ranking, and that many of the most rewritten drafts, by their trace's id."""
    with open_traces(project) as store:
        found = _rank_by_rewriting(store, where)
        top = (require_trace(store, one) for one, _ in found.traces[:drafts])
        return found, {trace.id: trace.data["draft"] for trace in top}


class SampleRequest(NamedTuple):
    """How many traces to draw, and how."""

    size: int
    method: str = "random"
    by: str | None = None
    seed: int = 0


def sample_traces(
    project: Project, where: Where, draw: SampleRequest, readers: Sequence[str]
) -> dict[str, str | None]:
    """Draw traces to read, and give each one's reader."""
    with open_traces(project) as store:
        ids = _draw_traces(find_traces(store, where), *draw)
    return _deal_to_readers(ids, readers)
