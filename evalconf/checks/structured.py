"""Checks on values and JSON: equality, numbers, fields and schemas."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice
from math import isfinite
from typing import Annotated, Any, NamedTuple

import orjson
from msgspec.structs import replace
from pydantic import Field

from evalconf.checks.grounding import find_citations, mask_citations
from evalconf.checks.numerals import Notation, doubt_about, find_last_number
from evalconf.checks.rule import (
    Finding,
    IgnoreCase,
    MissingPartError,
    Negate,
    Rule,
    TextRule,
    Verbatim,
    parse_output_json,
)
from evalconf.core.errors import NothingToCheckError
from evalconf.core.fields import as_text
from evalconf.core.json_files import STORABLE_INTEGERS, load_exactly
from evalconf.core.matching import plain_form, text_forms
from evalconf.core.output import Output
from evalconf.core.text import describe_value, quoted, visible

Tolerance = Annotated[
    float, Field(ge=0, allow_inf_nan=False, description="How far a number may be off.")
]
Written = Annotated[
    Notation | None,
    Field(description="Whether 1.234 is read as English or German. Default: as the text suggests."),
]

Path = tuple[str, ...]

ABSENT: Any = object()
_PATHS_NAMED = 5
Same = Callable[[Any, Any], bool]


class Equals(TextRule, frozen=True):
    """The output is the value: the same text, or the same JSON."""

    parse = staticmethod(lambda value: value)
    empty_values = (None, "", [], {})

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        may_be_json = of_part or literal is None or isinstance(literal, dict | list)
        return "JSON as written" if may_be_json and not (self.verbatim or self.negate) else None

    def find(self, output: Output, value: Any) -> Finding:
        is_json = isinstance(value, dict | list) and not self.negate
        readings = [self.comparable(output.text)] if is_json else self.readings(output.text)
        if self.comparable(as_text(value)) in readings:
            return Finding(True, f"is {quoted(output.text)}")
        if not isinstance(value, str):
            try:
                return self._compare(parse_output_json(output.text), value)
            except MissingPartError:
                pass
        got, wanted = contrast_texts(self.trimmed(output.text), self.trimmed(as_text(value)))
        return Finding(False, f"is '{got}', not '{wanted}'")

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        if self.verbatim:
            return self.find(Output(as_text(part)), value)
        if isinstance(part, str) and isinstance(value, str):
            rule = self if self.negate else replace(self, verbatim=True)
            return rule.find(Output(part), value)
        return self._compare(part, value)

    def _compare(self, got: Any, value: Any) -> Finding:
        if words := describe_difference(find_differences(got, value, same=self._same)):
            is_nested = type(got) is type(value) and isinstance(got, dict | list)
            return Finding(False, f"differs: {words}" if is_nested else words)
        return Finding(True, f"is {quoted(as_text(got))}")

    def _same(self, got: Any, wanted: Any) -> bool:
        # A program reads JSON as it is written. Only a ban sees through typography.
        verbatim = self.verbatim or not self.negate
        return same_scalar(got, wanted, ignore_case=self.ignore_case, verbatim=verbatim)


def is_within(got: float | Decimal, wanted: float | Decimal, tolerance: float) -> bool:
    """Whether two numbers differ by at most the tolerance.

    It counts in decimal, so that 1.01 is within 0.01 of 1, and 0.1 + 0.2 is 0.3.
    """
    return abs(_decimal(got) - _decimal(wanted)) <= _decimal(tolerance)


def _decimal(number: float | Decimal) -> Decimal:
    if isinstance(number, float):
        return Decimal(repr(number) if number.is_integer() else f"{number:.15g}")
    return Decimal(number)


def _number(value: Any) -> Any:
    if type(value) is int or (type(value) is float and isfinite(value)):
        return value
    if isinstance(value, str) and find_last_number(text := plain_form(value).text):
        if doubt := doubt_about(text):
            raise ValueError(f"the value {quoted(value)} {doubt}; write a number, as in 7 or -7.5")
        return text
    raise ValueError(f"the value must be a number, not {describe_value(value)}")


class Number(Rule, frozen=True):
    """The output's last number is the value, within a tolerance."""

    parse = _number
    negate: Negate = False
    tolerance: Tolerance = 0
    notation: Written = None

    def find(self, output: Output, value: Any) -> Finding:
        refs = [passage.ref for passage in output.passages or ()]
        cited = find_citations(output.text, retrieved=refs or None)
        form = plain_form(mask_citations(output.text, cited))
        if (found := find_last_number(form.text, self.notation)) is None:
            return Finding(False, f"holds no number: {quoted(output.text)}")
        span = form.written(found.span)
        words = f"its last number is {quoted(output.text[slice(*span)])}"
        return replace(self._compare(found.readings, value, words), span=span)

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        if isinstance(part, str):
            found = self.find(Output(part), value)
            return replace(found, words=found.words.replace("its last number is", "is", 1))
        if type(part) not in (int, float):
            return Finding(False, f"is {describe_value(part)}, which is no number")
        return self._compare((part,), value, f"is {part}")

    def _compare(self, readings: tuple[Any, ...], value: Any, words: str) -> Finding:
        written = find_last_number(value, self.notation) if isinstance(value, str) else None
        wanted = written.readings[0] if written else value
        if any(is_within(one, wanted, self.tolerance) for one in readings):
            return Finding(True, words)
        margin = f" ± {self.tolerance:g}" if self.tolerance else ""
        return Finding(False, f"{words}, not {wanted}{margin}")


def _fields(value: Any) -> dict[Path, Any]:
    if not isinstance(value, dict) or not value:
        raise ValueError("the value must be a mapping of the expected fields")
    if not (fields := dict(_leaves(value, ()))):
        raise NothingToCheckError("the case expects no field")
    return fields


def _leaves(value: dict[Any, Any], parents: Path) -> Iterator[tuple[Path, Any]]:
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            yield from _leaves(inner, (*parents, str(key)))
        elif inner or not isinstance(inner, Cell):  # an empty cell expects nothing
            yield (*parents, str(key)), inner


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


class JsonFields(Rule, frozen=True):
    """The output's JSON has the expected fields. Others do not count, and a list is one field."""

    parse = _fields
    scores = True
    ignore_case: IgnoreCase = False
    verbatim: Verbatim = False  # is accepted, as on other checks; fields match as written anyway
    tolerance: Tolerance = 0

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        return None if self.verbatim else "fields as written"

    def find(self, output: Output, fields: dict[Path, Any]) -> Finding:
        return self.find_in(parse_output_json(output.text), output, fields)

    def find_in(self, part: Any, output: Output, fields: dict[Path, Any]) -> Finding:
        found = {
            ".".join(path): list(
                find_differences(_at(part, path), wanted, ".".join(path), same=self._same)
            )
            for path, wanted in fields.items()
        }
        right = {name: not wrong for name, wrong in found.items()}
        words = describe_difference(chain.from_iterable(found.values()))
        score = sum(right.values()) / len(right)
        return Finding(not words, words and f"differs: {words}", score=score, fields=right)

    def without_part(self, fields: dict[Path, Any]) -> Finding:
        return self.find_in(None, Output(""), fields)

    def _same(self, got: Any, wanted: Any) -> bool:
        if type(got) in (int, float) and type(number := cell_value(wanted)) in (int, float):
            return is_within(got, number, self.tolerance)
        return same_scalar(got, wanted, ignore_case=self.ignore_case, verbatim=True)


class IsJson(Rule, frozen=True):
    """The output is JSON."""

    negate: Negate = False

    def find(self, output: Output, value: Any) -> Finding:
        try:
            parsed = parse_output_json(output.text)
        except MissingPartError as missing:
            return Finding(False, str(missing), missing.span)
        return self.find_in_json(parsed, value)

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        return (
            self.find(Output(part), value)
            if isinstance(part, str)
            else self.find_in_json(part, value)
        )

    def find_in_json(self, parsed: Any, value: Any) -> Finding:
        return Finding(True, "is JSON")


def _read_schema(value: Any) -> dict[str, Any]:
    from evalconf.checks.schemas import read_schema

    return read_schema(value)


class JsonSchema(IsJson, frozen=True):
    """The output is JSON that fits a schema."""

    parse = _read_schema

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        signs = r'"(format|multipleOf|schema|parameters|input_?[sS]chema)":'
        is_concerned = literal is None or re.search(signs, as_text(literal))
        return "formats and wrappers" if is_concerned else None

    def find_in(self, part: Any, output: Output, schema: dict[str, Any]) -> Finding:
        return self.find_in_json(part, schema)

    def find_in_json(self, parsed: Any, schema: dict[str, Any]) -> Finding:
        from evalconf.checks.schemas import describe_misfit

        misfit = describe_misfit(parsed, schema)
        return Finding(False, misfit) if misfit else Finding(True, "fits the schema")


class Cell(str):
    """A text from a table, where it may stand for a number, true, false or null."""


class Difference(NamedTuple):
    """A place at which two JSON values differ, with what each has there."""

    path: str
    got: Any
    wanted: Any

    def __str__(self) -> str:
        if self.got is ABSENT:
            return f"{self.path} is missing"
        if self.wanted is ABSENT:
            return f"{self.path} is not expected"
        got, wanted = contrast_texts(_written(self.got), _written(self.wanted), 50)
        return f"{self.path} is {got}, not {wanted}".lstrip()


def same_scalar(
    got: Any, wanted: Any, *, ignore_case: bool = False, verbatim: bool = False
) -> bool:
    """Whether two values are the same, where true is not 1."""
    if isinstance(got, str) and isinstance(wanted, str):
        if ignore_case:
            got, wanted = got.casefold(), wanted.casefold()
        return bool(got == wanted) if verbatim else any(f.text == wanted for f in text_forms(got))
    got, wanted = _as_stored(got), _as_stored(cell_value(wanted))
    return bool(got == wanted) and isinstance(got, bool) == isinstance(wanted, bool)


def _as_stored(value: Any) -> Any:
    """Cases and steps hold an integer of over 64 bits as its digits."""
    return str(value) if type(value) is int and value not in STORABLE_INTEGERS else value


def cell_value(wanted: Any) -> Any:
    """What a table's cell stands for, where it is held against something that is no text."""
    try:
        return load_exactly(wanted.lower()) if isinstance(wanted, Cell) else wanted
    except orjson.JSONDecodeError:
        return wanted


def find_differences(
    got: Any, wanted: Any, path: str = "", *, same: Same, subset: bool = False
) -> Iterator[Difference]:
    """Find where two JSON values differ. With `subset`, an object may have further keys."""
    if isinstance(got, dict) and isinstance(wanted, dict):
        for key in wanted if subset else {**wanted, **got}:
            inner = f"{path}.{key}" if path else str(key)
            pair = [got.get(key, ABSENT), wanted.get(key, ABSENT)]
            yield from find_differences(pair[0], pair[1], inner, same=same, subset=subset)
    elif isinstance(got, list) and isinstance(wanted, list):
        for at in range(max(len(got), len(wanted))):
            pair = [items[at] if at < len(items) else ABSENT for items in (got, wanted)]
            yield from find_differences(pair[0], pair[1], f"{path}[{at}]", same=same, subset=subset)
    elif not same(got, wanted):
        yield Difference(path, got, wanted)


def describe_difference(found: Iterator[Difference]) -> str:
    """Name the first few differences, and count the rest."""
    first = [visible(str(one)) for one in islice(found, _PATHS_NAMED)]
    if more := sum(1 for _ in found):
        first.append(f"and {more:,} more")
    return "; ".join(first)


def contrast_texts(first: str, second: str, width: int = 80) -> tuple[str, str]:
    """An excerpt of each, around the place where they part, with nothing in them hidden."""
    same = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    same = min(len(first), len(second)) if same is None else same
    start = same - width // 4 if same > width * 3 // 4 else 0

    def around(text: str) -> str:
        part = visible(text[start : start + width]).replace("\n", "\\n").replace("\t", "\\t")
        return f"{'…' if start else ''}{part}{'…' if len(text) > start + width else ''}"

    return around(first), around(second)


def _written(value: Any) -> str:
    try:
        return as_text([value])[1:-1]
    except TypeError:
        return "a value that is nested too deeply"
