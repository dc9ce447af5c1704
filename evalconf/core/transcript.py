"""Steps as a person reads them. The terminal, the TUI, reports and judges all draw from this."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import orjson

from evalconf.core.blocks import Phrase, StepEntry, Tone, join_phrases
from evalconf.core.case import Fields, without_pictures
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.messages import read_steps
from evalconf.core.output import Output
from evalconf.core.result import Grade, Result
from evalconf.core.steps import Message, Retrieval, Step, ToolCall
from evalconf.core.text import excerpt, money, plural

MARGIN = 14  # the columns of a line that hold a step's number and who acts
# How the first line of any step starts, and of one that a grader failed on.
ANY_STEP = re.compile(r" {0,2}✗?\d+ (user|assistant|call|search|system|tool)\b")
MARKED_STEP = re.compile(r" ?✗\d")
_TONES: dict[str, Tone] = {"user": "user", "assistant": "assistant", "call": "accent"}


def has_conversation(steps: Sequence[Step]) -> bool:
    """Whether there is a message or a call to draw. Retrieval alone is shown as passages."""
    return any(not isinstance(step, Retrieval) for step in steps)


def abridge_inputs(fields: Fields, output: Output | None) -> Fields:
    """A case's fields, with a few words for each picture and for the conversation that is drawn."""
    steps = output.steps if output and has_conversation(output.steps) else None

    def abridge(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: abridge(one) for name, one in value.items()}
        if not isinstance(value, list):
            return without_pictures(value) if isinstance(value, str) else value
        with suppress(UndecidedError):
            if steps and read_steps(value) == steps:
                return f"(the {plural(len(steps), 'step')} of the conversation)"
        return list(map(abridge, value))

    return dict(abridge(fields))


def call_text(call: ToolCall) -> str:
    """A tool call as code, such as `cancel(id="B-7", refund=true)`."""
    if not isinstance(call.arguments, dict):
        return f"{call.name}({'' if call.arguments is None else as_text(call.arguments)})"
    given = (f"{name}={value_text(value)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(given)})"


def value_text(value: Any) -> str:
    """JSON with spaces, at which a line can wrap."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {value_text(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    return orjson.dumps(value).decode()


def list_step_entries(
    steps: Sequence[Step], grades: Mapping[str, Grade] | None = None
) -> list[StepEntry]:
    """Each step in words, with the reasons of the graders that failed on it."""
    objections: dict[int, tuple[str, ...]] = {}
    for name, grade in (grades or {}).items():
        if grade.outcome == "fail" and grade.step is not None:
            objections[grade.step] = (*objections.get(grade.step, ()), f"{name}: {grade.reason}")
    return [
        _describe_step(at + 1, step)._replace(
            objections=objections.get(at, ()), figures=_describe_call(step)
        )
        for at, step in enumerate(steps)
    ]


def _describe_call(step: Step) -> str:
    if isinstance(step, Retrieval) or not (call := step.call):
        return ""
    parts = [call.model]
    if call.tokens_in is not None:
        parts.append(f"{call.tokens_in:,} tokens in, {call.tokens_out or 0:,} out")
    if call.cost is not None:
        parts.append(money(call.cost))
    if call.latency is not None:
        parts.append(f"{call.latency:.2f} s")
    return " · ".join(parts)


def _describe_step(number: int, step: Step) -> StepEntry:
    if isinstance(step, ToolCall):
        result = step.result if isinstance(step.result, str) else value_text(step.result)
        detail = "" if step.result is None else result or '""'
        return StepEntry(
            number=number, who="call", text=call_text(step), detail=detail, is_error=step.error
        )
    if isinstance(step, Retrieval):
        found = "\n".join(f"[{one.ref}] {one.text}" for one in step.passages)
        return StepEntry(
            number, "search", step.query or plural(len(step.passages), "passage"), found
        )
    if step.role in ("system", "tool"):
        return StepEntry(number, step.role, "", step.text)
    return StepEntry(number, step.role, step.text)


def lay_out_steps(shown: Sequence[StepEntry], *, folded: bool = True) -> Iterator[list[Phrase]]:
    """The entries as lines for a terminal.

    Each line's first piece is its margin, so that wrapped text can hang from it.
    """
    for entry in shown:
        tone: Tone = "objection" if entry.objections else _TONES.get(entry.who, "muted")
        number = f"✗{entry.number}" if entry.objections else str(entry.number)
        margin = Phrase(f"{number:>3} {entry.who}"[: MARGIN - 1].ljust(MARGIN), tone)
        for line in list(_lay_out_body(entry, folded)) or [[]]:
            yield [margin, *line]
            margin = Phrase(" " * MARGIN)


def _lay_out_body(entry: StepEntry, folded: bool) -> Iterator[list[Phrase]]:
    tone: Tone = "accent" if entry.who == "call" else "plain"
    yield from ([Phrase(text, tone)] for text in entry.text.splitlines() if text.strip())
    lead = "→ " if entry.text and entry.detail else ""
    if entry.is_error:
        lead = "→ error: "
    tone = "objection" if entry.is_error else "muted"
    if folded and entry.is_long:
        yield [
            Phrase(f"{lead}{entry.gist}", tone),
            Phrase(f" ({len(entry.detail):,} characters)", "muted"),
        ]
    else:
        for text in f"{lead}{entry.detail}".splitlines():
            yield [Phrase(text, tone)]
    if entry.figures:
        yield [Phrase(entry.figures, "muted")]
    for objection in entry.objections:
        yield [Phrase(f"✗ {objection}", "objection")]


def transcript(steps: Sequence[Step]) -> str:
    """The steps as plain text, for a judge.

    Only a step's first line is not indented, so none can be forged.
    """
    entries = [_describe_step(number, step) for number, step in enumerate(steps, 1)]
    drawn = lay_out_steps(entries, folded=False)
    return "\n".join(
        (f"{margin.text.strip()}: " if margin.text.strip() else "    ") + join_phrases(rest)
        for margin, *rest in drawn
    )


class Divergence(NamedTuple):
    """Where two paths first differ: the entry of each side, or None where that side has ended."""

    before: StepEntry | None
    after: StepEntry | None

    def __str__(self) -> str:
        sides = [one for one in self if one]
        in_result = len(sides) == 2 and sides[0].text == sides[1].text
        before, after = (_told(one, in_result) for one in self)
        return f"before, {before}; after, {after}"


def _told(entry: StepEntry | None, with_result: bool) -> str:
    if entry is None:
        return "nothing more"
    said = excerpt(entry.text, 100) if entry.who == "call" else f"'{excerpt(entry.text, 60)}'"
    verb = "calls" if entry.who == "call" else f"has the {entry.who} say"
    result = f" and gets {excerpt(entry.detail, 60) or 'nothing'}" if with_result else ""
    return f"step {entry.number} {verb} {said}{result}"


def find_divergence(old_result: Result, new_result: Result) -> Divergence | None:
    """Find the step at which two results' conversations part.

    It goes by the calls, since wording nearly always differs, or else by what is said.
    """
    if not (old_result.output and new_result.output):
        return None
    before, after = old_result.output.steps, new_result.output.steps
    if not (has_conversation(before) or has_conversation(after)):
        return None
    kind = ToolCall if any(isinstance(step, ToolCall) for step in (*before, *after)) else Message
    paths = (
        [(number, step) for number, step in enumerate(steps, 1) if isinstance(step, kind)]
        for steps in (before, after)
    )
    for old, new in zip_longest(*paths):
        if not (old and new and _describe_step(0, old[1]) == _describe_step(0, new[1])):
            return Divergence(old and _describe_step(*old), new and _describe_step(*new))
    return None
