"""A run's `label` checks by class and `json_fields` checks by field, the same in every view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from evalconf.core.tally import Tally
from evalconf.core.text import excerpt, plural
from evalconf.stats.classes import ClassCounts, ClassTable
from evalconf.stats.proportions import Rate, pass_rate
from evalconf.stats.tallied import design_of
from evalconf.stats.wording import rate_cells

ROWS_ON_SCREEN = 8
_MOST_COLUMNS = 6
_NAME_WIDTH = 30


class Breakdown(NamedTuple):
    headers: Sequence[str]  # one that starts with > aligns right
    rows: Sequence[Sequence[str]]
    remark: str = ""


def breakdowns(tally: Tally, most: int | None = ROWS_ON_SCREEN) -> Iterator[Breakdown]:
    """Each with at most this many rows, the worst first."""
    for name in tally.checks:
        if name in tally.labels:
            confusion = ClassTable.of(tally.labels[name])
            is_small = len(confusion.cells) <= _MOST_COLUMNS
            yield _grid(name, confusion) if is_small else _mistakes(name, confusion, most)
            yield _classes(tally, name, most)
        if name in tally.fields:
            yield _fields(tally, name, most)


def breakdowns_json(tally: Tally) -> dict[str, Any]:
    return {
        "labels": {name: _labels_json(tally, name) for name in tally.labels},
        "fields": {
            name: {field: rate.to_json() for field, rate in _field_rates(tally, name).items()}
            for name in tally.fields
        },
    }


def _field_rates(tally: Tally, check: str) -> dict[str, Rate]:
    return {
        field: pass_rate(counts).clustered(design_of(tally, "field", check, field))
        for field, counts in sorted(tally.fields[check].items())
    }


def _class_rates(tally: Tally, check: str, label: str, one: ClassCounts) -> dict[str, Rate]:
    return {
        kind: rate.clustered(design_of(tally, kind, check, label.casefold()))
        for kind, rate in (("recall", one.recall), ("precision", one.precision))
    }


def _labels_json(tally: Tally, check: str) -> dict[str, Any]:
    confusion = ClassTable.of(tally.labels[check])
    classes = {
        name: {kind: rate.to_json() for kind, rate in _class_rates(tally, check, name, one).items()}
        for name, one in confusion.classes.items()
    }
    return {"confusion": confusion.cells, "macro_f1": confusion.macro_f1, "classes": classes}


def _grid(name: str, confusion: ClassTable) -> Breakdown:
    cells, rows = confusion.cells, []
    has_others = any(given not in cells for row in cells.values() for given in row)
    for expected, row in cells.items():
        counts = [row.get(given, 0) for given in cells]
        counts += [sum(row.values()) - sum(counts)] * has_others
        rows.append([_short(expected), *(f"{count:,}" if count else "·" for count in counts)])
    columns = [*map(_short, cells), *["(no class)"] * has_others]
    return Breakdown([f"{name}: expected ↓ given →", *(f">{one}" for one in columns)], rows)


def _mistakes(name: str, confusion: ClassTable, most: int | None) -> Breakdown:
    wrong = Counter(
        {
            (expected, given): count
            for expected, row in confusion.cells.items()
            for given, count in row.items()
            if given != expected
        }
    )
    rows = [[*map(_short, pair), f"{count:,}"] for pair, count in wrong.most_common(most)]
    remark = _more(len(wrong) - len(rows), "rarer mistake") if wrong else "no mistake"
    return Breakdown([f"{name}: expected", "given", ">cases"], rows, remark)


def _classes(tally: Tally, check: str, most: int | None) -> Breakdown:
    confusion = ClassTable.of(tally.labels[check])
    classes = sorted(confusion.classes.items(), key=lambda one: one[1].f1)
    rows = [
        [_short(label), *chain(*map(rate_cells, _class_rates(tally, check, label, one).values()))]
        for label, one in classes[:most]
    ]
    remarks = [f"macro F1 {confusion.macro_f1:.3f}", _more(len(classes) - len(rows), "other")]
    headers = ["class", ">", ">recall", "95% interval", ">", ">precision", "95% interval"]
    return Breakdown(headers, rows, " · ".join(filter(None, remarks)))


def _fields(tally: Tally, name: str, most: int | None) -> Breakdown:
    rates = _field_rates(tally, name)
    worst = sorted(rates, key=lambda field: rates[field].value or 0)[:most]
    return Breakdown(
        [f"{name}: field", ">right", ">rate", "95% interval"],
        [[_short(field), *rate_cells(rates[field])] for field in worst],
        _more(len(rates) - len(worst), "other"),
    )


def _short(name: str) -> str:
    return excerpt(name, _NAME_WIDTH)


def _more(count: int, noun: str) -> str:
    return f"{plural(count, noun)} not shown, which --json lists" if count else ""
