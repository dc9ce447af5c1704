"""Making responses and outputs of what an application returns, or a log says that it did."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.message_parts import (
    clean_text,
    parse_if_json,
    plain_json,
    read_fields,
    read_passages,
    read_tool_calls,
)
from evalconf.core.messages import last_text, read_steps
from evalconf.core.output import Output, Response
from evalconf.core.steps import Message, Retrieval, Step, ToolCall
from evalconf.core.text import describe_value, split_reasoning, storable

_LOG_THEM = "give the record `tool_calls` ([] for none), or `messages` that go on to the answer"

_LEVELS_SEARCHED = 8


def response_of(
    output: Any, retrieved: Any = None, tool_calls: Any = None, messages: Any = None
) -> Response:
    """Make a response of what a function returned or an endpoint sent.

    Without an output, the text is the last that the assistant says in `messages`.

    `tool_calls` is None where nothing is said of them, and empty where none were made.
    """
    steps = read_steps(messages)
    if output is None and messages is not None:
        output = last_text(steps)
        if output is None and not tool_calls and not any(isinstance(s, ToolCall) for s in steps):
            raise UndecidedError("the assistant neither says nor does anything in the messages")
    try:
        text = "" if output is None else as_text(output)
    except TypeError as error:
        raise UndecidedError(f"the output is neither text nor JSON: {error}") from None
    calls = read_tool_calls(tool_calls)
    text, reasoning = split_reasoning(shown := clean_text(text))
    if reasoning and not text and not calls:
        raise UndecidedError("the output is all reasoning, and no answer; raise max_tokens")
    has_search = any(isinstance(step, Retrieval) for step in steps)
    return Response(
        text,
        retrieved=None if has_search else read_passages(retrieved),
        tool_calls=_not_among(steps, calls),
        steps=steps,
        reasoning=reasoning,
        exposed=shown.removesuffix(text) or None,
        reported=tool_calls is not None or _tell_the_answer(steps, text),
        unread=_lost_call(steps),
    )


def _tell_the_answer(steps: Sequence[Step], text: str) -> bool:
    """Messages that stop at the question, or at a call still to be run, do not tell all."""
    told = [step for step in steps if not isinstance(step, Retrieval)]
    said = (one.text for one in told if isinstance(one, Message) and one.role == "assistant")
    if not told or (isinstance(last := told[-1], Message) and last.role in ("user", "system")):
        return any(text in one for one in said)
    if isinstance(last, ToolCall) and last.result is None and not last.error:
        # The call itself may be the answer, as with a tool `final_answer`.
        given = [
            last.arguments,
            *(last.arguments.values() if isinstance(last.arguments, dict) else ()),
        ]
        is_the_answer = parse_if_json(text) in given
        return is_the_answer or not text or any(text in one or one in text for one in said)
    return True


def _lost_call(steps: Sequence[Step]) -> str | None:
    for number, step in enumerate(steps, 1):
        if isinstance(step, Message) and step.role == "tool":
            return f"step {number} is the result of a call that the messages lack"
    return None


def _not_among(steps: Sequence[Step], calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """A call that is both listed and in the messages was made once."""
    made, others = [(s.name, s.arguments) for s in steps if isinstance(s, ToolCall)], []
    for call in calls:
        if (call.name, call.arguments) in made:
            made.remove((call.name, call.arguments))
        else:
            others.append(call)
    return tuple(others)


def may_be_messages(value: Any) -> bool:
    """Whether a value could be messages. A count or a list of texts is not, whatever its name."""
    value = parse_if_json(value)
    return isinstance(value, list | tuple) and any(
        isinstance(one, list | tuple) or read_fields(one) for one in value
    )


def read_logged_output(output: Any, fields: Mapping[str, Any]) -> Output:
    """Make an output of a logged text, with the steps that its record holds."""
    if "steps" in fields and (lost := fields.get("unread")):  # a forbidden call may be among it
        raise UndecidedError(f"some of the trace could not be read: {as_text(lost)}")
    steps, unread = steps_if_any(fields, "steps")
    # Logged steps need not hold results, so a call may well be the last.
    ends_in_a_call = bool(steps) and isinstance(steps[-1], ToolCall)
    if not (steps or unread):
        steps, unread = steps_if_any(fields, "messages")
    # In a table, an empty cell is a missing value.
    calls = None if fields.get("tool_calls") == "" else fields.get("tool_calls")
    read = response_of(output, fields.get("retrieved"), calls, steps or None)
    return Output(
        read.text,
        read.as_output().steps,
        reasoning=read.reasoning,
        exposed=read.exposed or "",
        unreported=None if read.reported or ends_in_a_call else _LOG_THEM,
        unread=unread or read.unread,
    )


def steps_if_any(fields: Mapping[str, Any], name: str) -> tuple[tuple[Step, ...], str | None]:
    """The steps in a field that may well mean something else, or why they cannot be read."""
    try:
        return read_steps(fields[name]) if may_be_messages(fields.get(name)) else (), None
    except UndecidedError as error:
        return (), f"in '{name}', {error}"


def logged_case(
    name: str, text: str, fields: Mapping[str, Any], graders: tuple[str, ...] = ()
) -> tuple[Case, Output]:
    """A trace or a judge's draft, as the case and the output that graders are given."""
    return Case.of(name, fields, graders), read_logged_output(text, fields)


def data_of(reply: Any, known: Collection[str]) -> dict[str, Any]:
    """A reply's other keys. What JSON cannot hold is described, since no check may need it."""
    if not isinstance(reply, dict):
        return {}
    return {_name(key): _make_storable(value) for key, value in reply.items() if key not in known}


def _name(key: Any) -> str:
    return storable(key) if isinstance(key, str) else describe_value(key)


def _make_storable(value: Any, depth: int = 1) -> Any:
    try:
        return plain_json(value, depth)
    except UndecidedError:
        if depth < _LEVELS_SEARCHED and isinstance(value, dict):
            return {_name(key): _make_storable(item, depth + 1) for key, item in value.items()}
        if depth < _LEVELS_SEARCHED and isinstance(value, list | tuple):
            return [_make_storable(item, depth + 1) for item in value]
        return describe_value(value)
