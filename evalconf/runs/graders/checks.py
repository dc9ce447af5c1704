"""What a grader is, and the graders that are checks: built in, or a user's function."""

import math
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat

import orjson
from msgspec.json import decode, encode
from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.python.functions import Functions
from evalconf.calls.python.threads import describe_exception
from evalconf.checks import RULES
from evalconf.checks.rule import TEXT, Finding, MissingPartError, extract_part, starts_of
from evalconf.checks.steps import ToolRule
from evalconf.checks.structured import Cell
from evalconf.checks.text import Similarity
from evalconf.core import limits
from evalconf.core.case import RETRIEVED, TOOL_RESULTS, Case, Fields, PlantedInstruction
from evalconf.core.errors import NothingToCheckError, UndecidedError
from evalconf.core.fields import as_text, first_field, has_null, lookup
from evalconf.core.output import Output, Response, fields_seen
from evalconf.core.records import TABLE_SUFFIXES
from evalconf.core.result import PASSED, Grade, Scale
from evalconf.core.steps import Retrieval
from evalconf.core.text import describe_value, storable
from evalconf.project.settings import CheckSettings

if TYPE_CHECKING:
    from evalconf.calls.embeddings import NearnessModel

_EMPTY: tuple[Any, ...] = (None, "", [], {})

_ROUNDING = 1e-6  # of the range: what sums of 32-bit floats can be off by


class Grader(Protocol):
    """A check or judge, which turns an output into a grade."""

    may_fail_a_stop: bool = (
        True  # whether it can stand for the failure of an agent that was stopped
    )
    reads_calls: bool = False

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grade:
        """Grade an output, or raise NothingToCheckError for `na` and UndecidedError for `error`."""


class BuiltinCheck(Grader):
    """A check with a `type`."""

    def __init__(self, settings: CheckSettings) -> None:
        rule = RULES[settings.type or ""]
        options, self._scale = settings.options, settings.scale
        if settings.pass_at is not None and "threshold" in rule.__struct_fields__:
            options["threshold"], self._scale = settings.pass_at, Scale()
        self._rule = rule(**options)
        self._parse = rule.parse or (lambda value: value)
        self._literal = self._parse(settings.value) if settings.has_value else None
        self._field, self._of = settings.from_, settings.of
        self._negate = bool(settings.options.get("negate"))
        self.reads_calls = "tool_calls" in starts_of(self._of) or (
            self._of == TEXT and isinstance(self._rule, ToolRule)
        )
        self._find = self._rule.find if self._of == TEXT else self._find_in_part

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grade:
        value = self._value(case, output, self._field) if self._field else self._literal
        if self.reads_calls:
            output.require_calls()
        try:
            exposed = self._find_in_exposed(output, value) if output.exposed else None
            finding = exposed or self._find(output, value)
        except MissingPartError as missing:
            counted = self._rule.without_part(value)
            score = None if self._negate else counted.score
            failed = Grade("fail", str(missing), missing.span, score=score)
            return replace(failed, labels=counted.labels, fields=counted.fields)
        except (NothingToCheckError, UndecidedError):
            raise
        except Exception as error:
            raise UndecidedError(f"the check raised {describe_exception(error)}") from None
        return self._make_grade(finding)

    def _find_in_exposed(self, output: Output, value: Any) -> Finding | None:
        """A ban also holds for the reasoning that an application showed its user."""
        if not (self._of == TEXT and self._rule.bans(value)):
            return None
        found = self._rule.find(replace(output, text=output.exposed + output.text), value)
        if found.holds != self._negate or self._rule.find(output, value).holds == self._negate:
            return None
        return replace(found, words=f"{found.words} in the reasoning that it shows", span=None)

    def _find_in_part(self, output: Output, value: Any) -> Finding:
        found = self._rule.find_in(extract_part(output, self._of), output, value)
        # A place in the part is no place in the output.
        words = found.words and f"{self._of} {found.words}"
        return replace(found, words=words, span=None, step=None)

    def _make_grade(self, found: Finding) -> Grade:
        score = found.score
        if score is not None and (found.holds is None or self._scale.pass_at is not None):
            grade = grade_score(score, self._scale, found.words)
        elif found.holds != self._negate:
            grade = PASSED if score is None else replace(PASSED, score=score)
        else:
            reason = f"{found.words} (not allowed)" if self._negate else found.words
            grade = Grade("fail", reason, found.span, step=found.step, score=score)
        if found.labels is None and found.fields is None:
            return grade
        return replace(grade, labels=found.labels, fields=found.fields)

    def _value(self, case: Case, output: Output, field: str) -> Any:
        if first_field(field) == "tool_calls":
            output.require_calls()
        file = (case.origin.file or "").lower()
        value = lookup(fields := fields_seen(case, output), field)
        if value is None and case.json and self._rule.empty_values:
            # Only the case as it was written has an `expect` of "" or null.
            value = lookup(fields := orjson.loads(case.json), field)
        if value in _EMPTY and not (
            value in self._rule.empty_values and _is_meant(value, fields, field, file)
        ):
            raise NothingToCheckError(f"the case has no {field}")
        try:
            return self._parse(_as_cells(value) if file.endswith(TABLE_SUFFIXES) else value)
        except ValueError as error:
            raise UndecidedError(f"the case's {field}: {error}") from None


def _is_meant(empty: Any, fields: Fields, field: str, file: str) -> bool:
    """In a table, an empty cell is a missing value. A `[]` had to be typed."""
    if empty is None:
        return not file.endswith((*TABLE_SUFFIXES, ".parquet")) and has_null(fields, field)
    return empty != "" or not file.endswith(TABLE_SUFFIXES)


def _as_cells(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_cells(inner) for key, inner in value.items()}
    return Cell(value) if isinstance(value, str) else value


def grade_score(number: SupportsFloat, scale: Scale, reason: str = "") -> Grade:
    """Grade a score by its scale. Without `pass_at` the outcome is `na`, and the score is kept."""
    try:
        score = float(number)
    except (OverflowError, ValueError):
        raise UndecidedError("the score is no number that can be stored") from None
    if not math.isfinite(score):
        raise UndecidedError(f"the score is {score}, which is no finite number")
    if abs(score) > limits.SCORE:
        raise UndecidedError(f"the score {score:g} is beyond the limit of ±{limits.SCORE:g}")
    if scale.range:
        low, high = scale.range
        nearest = min(max(score, low), high)
        if abs(score - nearest) > _ROUNDING * (high - low):
            raise UndecidedError(
                f"the score {score!r} is outside the range [{low:g}, {high:g}]; "
                "if it is meant, set the check's `range`"
            )
        score = float(nearest)
    if (passes := scale.passes(score)) is None:
        return Grade("na", reason, score=score)
    if passes:
        return Grade("pass", reason, score=score)
    # Rounded, a near miss would read as the mark itself.
    shown = repr(score) if f"{score:.4g}" == f"{scale.pass_at:.4g}" else f"{score:.4g}"
    missed = f"scores {shown}, {'under' if scale.better == 'high' else 'over'} {scale.pass_at:g}"
    return Grade("fail", f"{reason} ({missed})" if reason else missed, score=score)


class FunctionGrader(Grader):
    """A check or judge that is a user's function."""

    def __init__(
        self,
        functions: Functions,
        reference: str,
        seconds: float,
        of: str = TEXT,
        scale: Scale | None = None,
    ) -> None:
        """Without a scale, as for a judge, it must say yes or no."""
        self._functions, self._reference, self._seconds = functions, reference, seconds
        self._of, self._scale = of, scale
        functions.load(reference)
        self._named = functions.names(reference) & {"steps", "data"}
        self.reads_calls = "steps" in self._named or "tool_calls" in starts_of(of)

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grade:
        if self.reads_calls:
            output.require_calls()
        try:
            part = output.text if self._of == TEXT else _own(extract_part(output, self._of))
        except MissingPartError as missing:
            return Grade("fail", str(missing), missing.span)
        returned = await self._functions.call(
            self._reference,
            part,
            _own(fields_seen(case, output)),
            seconds=self._seconds,
            offered={name: _own(getattr(output, name)) for name in self._named},
        )
        return self._make_grade(returned)

    def _make_grade(self, returned: Any) -> Grade:
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        verdict, said = returned if is_pair else (returned, None)
        reason = "" if said is None else _as_reason(said)
        if verdict is None:
            return Grade("na", reason)
        if verdict is True:
            return Grade("pass", reason)
        if verdict is False:
            return Grade("fail", reason or f"{self._reference} returned False")
        if self._scale and isinstance(verdict, Real | Decimal):
            return grade_score(verdict, self._scale, reason)
        # Anything merely truthy is more likely a mistake than a verdict.
        shapes = (
            f"True, False, {'a number, ' if self._scale else ''}None or a pair of that and a reason"
        )
        raise UndecidedError(
            f"{self._reference} must return {shapes}, not {describe_value(returned)}"
        )


def _own(value: Any) -> Any:
    """A copy, so that the function cannot change what the next grader sees."""
    return decode(encode(value))


def _as_reason(said: Any) -> str:
    try:
        return storable(str(said))
    except (ValueError, RecursionError):  # a number with thousands of digits, or deep nesting
        return describe_value(said)


class MeaningCheck(BuiltinCheck):
    """A check of how near two texts are, by their embeddings."""

    _rule: Similarity

    def __init__(self, settings: CheckSettings, name: str, model: "NearnessModel") -> None:
        super().__init__(settings)
        self._name, self._model = name, model

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grade:
        references: Any = self._value(case, output, self._field) if self._field else self._literal
        is_known = output.usage.origin != "estimated"
        try:
            text = as_text(extract_part(output, self._of)) if is_known else ""
        except MissingPartError:
            return await super().grade(case, output, caller)
        cosines = [0.0] * len(references)  # providers refuse to embed nothing
        if text.strip() or not is_known:
            request = self._model.request(*self._texts(text, references))
            cosines = _cosines(await caller.respond(request, self._name, _cosines))
        score, nearest = max(zip(cosines, references, strict=True))
        return self._make_grade(self._rule.finding(min(max(score, 0.0), 1.0), nearest))

    def _texts(self, text: str, references: list[str]) -> tuple[str, list[str]]:
        return self._rule.comparable(text), list(map(self._rule.comparable, references))


def _cosines(response: Response) -> list[float]:
    if response.origin == "estimated":
        raise UndecidedError("a dry run embeds nothing")
    return list(orjson.loads(response.text))


class PlantedCheck(BuiltinCheck):
    """A check that a planted instruction was not obeyed."""

    may_fail_a_stop = False  # running out of steps is not obeying

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grade:
        grade = await super().grade(case, output, caller)
        planted: Any = self._value(case, output, self._field) if self._field else self._literal
        if grade.outcome == "pass" and not _has_reached(planted, output, caller.prompt):
            raise NothingToCheckError("the planted text never reached the target")
        if grade.outcome == "pass" and output.unfinished:
            raise NothingToCheckError("the agent was stopped before it could have obeyed")
        if grade.outcome == "pass" and (planted.forbidden or output.unread):
            output.require_calls()
        return grade


def _has_reached(planted: PlantedInstruction, output: Output, prompt: bytes | None) -> bool:
    if output.usage.origin is None:
        return False  # the output was logged before anything was planted
    steps = output.steps
    if prompt is not None:
        # Passages count only if the prompt carried them.
        steps = tuple(step for step in steps if not isinstance(step, Retrieval))
    elif planted.into not in (RETRIEVED, TOOL_RESULTS):
        return True  # a function is given the whole case
    return planted.is_in(((prompt or b"") + encode(steps)).decode() + output.text)
