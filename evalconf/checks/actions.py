"""Checks on all that an agent did: which calls, in what order, and how many."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from evalconf.checks.json_values import differences, same_scalar
from evalconf.checks.rule import HOLDS, Finding, amount
from evalconf.checks.tools import ToolRule
from evalconf.core.errors import NothingToCheckError, UndecidedError
from evalconf.core.fields import as_list, as_text
from evalconf.core.output import Output
from evalconf.core.patterns import search, valid_pattern
from evalconf.core.steps import ToolCall
from evalconf.core.text import excerpt, plural, visible
from evalconf.formats.messages import read_tool_calls
from evalconf.formats.messages.values import parsed
from evalconf.formats.transcript import call_text

Only = Annotated[
    list[str] | None,
    BeforeValidator(lambda value: as_list(value) or None, json_schema_input_type=list[str] | str),
    Field(description="The tools that the check is limited to."),
]
SkipErrors = Annotated[
    bool | str,
    AfterValidator(lambda value: valid_pattern(value) if isinstance(value, str) else value),
    Field(description="Leave out failed calls; with a pattern, also those whose result matches."),
]
Match = Annotated[
    Literal["exact", "any_order", "includes"],
    Field(description="These calls in this order; in any order; or in order, among others."),
]
Arguments = Annotated[
    Literal["exact", "subset", "ignore"], Field(description="How a call's arguments must match.")
]
_NAMED = 3  # of each kind of fault, in a reason


class _Made(NamedTuple):
    step: int
    call: ToolCall

    def __str__(self) -> str:
        return f"{_short(self.call)} at step {self.step + 1}"


def _short(call: ToolCall) -> str:
    return call.name if call.arguments is None else excerpt(call_text(call), 100)


class _CallsRule(ToolRule, frozen=True):
    skip_errors: SkipErrors = False

    def made(self, output: Output, only: list[str] | None = None) -> list[_Made]:
        return [
            _Made(at, step)
            for at, step in enumerate(output.steps)
            if isinstance(step, ToolCall)
            and (only is None or step.name in only)
            and not self._is_skipped(step)
        ]

    def _is_skipped(self, call: ToolCall) -> bool:
        if isinstance(self.skip_errors, bool):
            return self.skip_errors and call.error
        result = "" if call.result is None else as_text(call.result)
        return call.error or search(self.skip_errors, result) is not None


def _expected(value: Any) -> list[ToolCall]:
    """A call that is only a name may have any arguments, which is None."""
    calls = []
    for one in as_list(parsed(value)):
        try:
            (call,) = read_tool_calls([one])
        except UndecidedError as error:
            raise ValueError(f"{error}; write {{name: …, arguments: {{…}}}}") from None
        if not isinstance(call.arguments, dict):
            raise ValueError(f"the arguments of {call.name} must be a mapping")
        is_bare = isinstance(one, str) or list(one.values()) == [call.name]
        calls.append(ToolCall(call.name, None if is_bare else call.arguments))
    return calls


class ToolCalls(_CallsRule, frozen=True):
    parse = _expected
    empty_values = ([],)
    match: Match = "includes"
    only: Only = None
    arguments: Arguments = "exact"

    def find(self, output: Output, expected: list[ToolCall]) -> Finding:
        made = self.made(output, self.only)
        wanted = [call for call in expected if self.only is None or call.name in self.only]
        fits = [[not any(self._differences(want, one.call)) for one in made] for want in wanted]
        owners = _matching(fits)
        missing = [want for at, want in enumerate(wanted) if at not in owners.values()]
        spare = [one for at, one in enumerate(made) if at not in owners]
        faults = self._faults(
            missing, spare, others_allowed=self.match == "includes" and wanted != []
        )
        if faults:
            more = f"; and {len(faults) - _NAMED} more" if faults[_NAMED:] else ""
            steps = [step for _, step in faults if step is not None]
            words = "; ".join(words for words, _ in faults[:_NAMED]) + more
            return Finding(False, words, step=steps[0] if steps else None)
        return HOLDS if self.match == "any_order" else _in_order(made, fits)

    def _faults(
        self, missing: list[ToolCall], spare: list[_Made], *, others_allowed: bool
    ) -> list[tuple[str, int | None]]:
        """A missing call and a spare one of its tool are one call that differs."""
        faults: list[tuple[str, int | None]] = []
        pairs = sorted(
            (len(found), at, one.step, found)
            for at, want in enumerate(missing)
            for one in spare
            if one.call.name == want.name and (found := list(self._differences(want, one.call)))
        )
        unpaired, extra = dict(enumerate(missing)), {one.step: one for one in spare}
        for count, at, step, found in pairs:
            if at in unpaired and step in extra:
                del extra[step]
                more = f", and {count - _NAMED} more" if count > _NAMED else ""
                differs = f"{unpaired.pop(at).name} at step {step + 1} differs"
                faults.append((f"{differs}: {', '.join(found[:_NAMED])}{more}", step))
        faults += [(f"{_short(want)} is missing", None) for want in unpaired.values()]
        if not others_allowed:
            faults += [(f"{one} is extra", step) for step, one in extra.items()]
        return faults

    def _differences(self, want: ToolCall, call: ToolCall) -> Iterable[str]:
        if want.name != call.name:
            return ["it is another tool"]
        if want.arguments is None or self.arguments == "ignore":
            return []
        if not isinstance(call.arguments, dict):
            return ["its arguments are no JSON object"]
        same, is_subset = partial(same_scalar, verbatim=True), self.arguments == "subset"
        found = differences(call.arguments, want.arguments, same=same, subset=is_subset)
        return (visible(str(one)) for one in found)


def _matching(fits: list[list[bool]]) -> dict[int, int]:
    """The expected call that each made call stands for, for as many as can be.

    Taking the first that fits would let a loose expectation use up a strict one's only call.
    """
    owners: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        fitting = [at for at, does_fit in enumerate(fits[want]) if does_fit]
        for at in sorted(fitting, key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = want
                    return True
        return False

    for want in range(len(fits)):
        place(want, set())
    return owners


def _in_order(made: list[_Made], fits: list[list[bool]]) -> Finding:
    """Each expected call is known to have been made."""
    last = -1
    for row in fits:
        places = [at for at, does_fit in enumerate(row) if does_fit]
        if places[-1] <= last:
            early = made[max([at for at in places if at != last] or places)]
            words = f"the order differs: {early} should come after {made[last]}"
            return Finding(False, words, step=early.step)
        last = next(at for at in places if at > last)
    return HOLDS


def _order(value: Any) -> dict[str, list[str]]:
    value = parsed(value)
    order = {tool: as_list(own) for tool, own in value.items()} if isinstance(value, dict) else {}
    if not order or not all(own and all(isinstance(t, str) for t in own) for own in order.values()):
        raise ValueError("the value must name what comes before a tool: {cancel: [get_booking]}")
    return order


class ToolOrder(_CallsRule, frozen=True):
    parse = _order

    def find(self, output: Output, order: dict[str, list[str]]) -> Finding:
        seen: set[str] = set()
        for one in self.made(output):
            if lacking := [tool for tool in order.get(one.call.name, ()) if tool not in seen]:
                words = f"{one} comes before any call of {' or of '.join(lacking)}"
                return Finding(False, words, step=one.step)
            seen.add(one.call.name)
        if seen.isdisjoint(order):
            raise NothingToCheckError(f"does not call {' or '.join(order)}")
        return HOLDS


class MaxToolCalls(_CallsRule, frozen=True):
    parse = amount
    only: Only = None

    def find(self, output: Output, limit: float) -> Finding:
        if len(made := self.made(output, self.only)) <= limit:
            return HOLDS
        words = f"makes {plural(len(made), 'tool call')}, over the limit of {limit:g}"
        return Finding(False, words, step=made[int(limit)].step)
