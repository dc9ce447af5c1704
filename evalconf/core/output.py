"""What a target makes of a case: its output, and the responses and the cost behind it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from evalconf.core.case import Case, Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.messages import (
    clean_text,
    last_text,
    parse_if_json,
    plain_json,
    read_fields,
    read_passages,
    read_steps,
    read_tool_calls,
)
from evalconf.core.steps import Message, ModelCall, Passage, Retrieval, Step, ToolCall
from evalconf.core.text import describe_value, split_reasoning, storable

# `estimated` is what a dry run gives in place of a live call.
Origin = Literal["live", "cached", "recorded", "estimated"]

_LOG_THEM = "give the record `tool_calls` ([] for none), or `messages` that go on to the answer"

_LEVELS_SEARCHED = 8


class Usage(Struct, frozen=True, omit_defaults=True):
    """What an output took, when it was first made. It is empty where no call was needed."""

    origin: Origin | None = None
    latency: float | None = None  # seconds
    cost: float | None = None  # None is unknown, which is not the same as free
    tokens_in: int | None = None
    tokens_out: int | None = None


class Output(Struct, frozen=True, omit_defaults=True):
    """A target's answer to a case, with the steps that led to it."""

    text: str
    steps: tuple[Step, ...] = ()
    data: dict[str, Any] = {}
    usage: Usage = Usage()
    truncated: bool = False
    reasoning: str = ""
    unfinished: str | None = None  # why an agent was stopped, which fails the attempt
    # No calls among the steps means that none were made only where both of these are None.
    unreported: str | None = None  # how to report them, where the target did not
    unread: str | None = None  # what of its report could not be read
    exposed: str = ""  # reasoning that an application showed its user ahead of the text

    def require_calls(self) -> None:
        """Raise UndecidedError unless the steps are known to hold every tool call."""
        if self.unread:
            raise UndecidedError(f"the tool calls are not all known: {self.unread}")
        if self.unreported:
            raise UndecidedError(f"no tool calls were reported: {self.unreported}")

    @property
    def passages(self) -> list[Passage] | None:
        """All that was retrieved. None where no step retrieved."""
        found = [step.passages for step in self.steps if isinstance(step, Retrieval)]
        return [passage for passages in found for passage in passages] if found else None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step for step in self.steps if isinstance(step, ToolCall)]

    def trail(self) -> dict[str, list[dict[str, Any]]]:
        """The passages and tool calls, under the names that users' code and JSON know them by."""
        if not self.steps:
            return {}
        trail = {
            "retrieved": [{"ref": one.ref, "text": one.text} for one in self.passages or ()],
            "tool_calls": [{"name": c.name, "arguments": c.arguments} for c in self.tool_calls],
        }
        return {name: items for name, items in trail.items() if items}


def fields_seen(case: Case, output: Output) -> Fields:
    """What users' paths and functions address: the case, with what was retrieved and called."""
    fields = case.fields
    fields["retrieved"] = []
    if "tool_calls" in fields:
        fields["tool_calls"] = []
    return fields | output.trail() if output.steps else fields


class Billing(Struct, frozen=True, omit_defaults=True):
    """What a provider says of a call's cost, beyond the counts of tokens in and out."""

    cached: int = 0  # of the tokens in, those read from the provider's cache
    written: int = 0  # and those written to it
    reported: float | None = None  # US dollars
    tier: str | None = None  # of service, such as `priority`


class Echo(Struct, frozen=True):
    """What a provider wants back with its turn, such as signed thoughts and its calls' ids."""

    message: dict[str, Any]  # fields of the assistant's message
    calls: list[dict[str, Any]]  # and of each of its calls


class RawReply(Struct, frozen=True, omit_defaults=True):
    """A provider's reply or stream as it came, for an application that reads it itself."""

    body: str
    content_type: str
    fault: str | None = None  # why it is no answer, as when the model refused
    # Only a recording keeps another: an error, or 0 where the application gave the call up.
    status: int = 200


class Response(Struct, frozen=True, omit_defaults=True):
    """What came back from one call, as the cache and recordings keep it."""

    text: str
    latency: float | None = None  # seconds, of the call that first gave this response
    model: str | None = None  # the name that the provider reported
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None
    truncated: bool = False
    origin: Origin = "live"
    tool_calls: tuple[ToolCall, ...] = ()
    retrieved: tuple[Passage, ...] | None = None
    steps: tuple[Step, ...] = ()
    data: dict[str, Any] = {}
    reasoning: str = ""
    billing: Billing | None = None
    echo: Echo | None = None
    sets_cookie: bool = False  # so that the next turn of its conversation depends on it
    exposed: str | None = None  # the reasoning that an application's own text began with, as it was
    reported: bool | None = None  # whether an application said which tool calls it made
    unread: str | None = None  # what of that could not be read
    unfinished: str | None = None  # the exception of `fails_on` that stopped it
    raw: RawReply | None = None  # of a captured call
    calls: tuple[ModelCall, ...] = ()  # those that an application made for this response
    is_captured: bool = False  # so each of those calls has been counted by itself
    from_spans: bool = False  # its steps are those of the application's OpenTelemetry spans

    def as_output(self) -> Output:
        found = () if self.retrieved is None else (Retrieval(None, self.retrieved),)
        steps = (*found, *self.steps, *self.tool_calls)
        usage = Usage(
            origin=self.origin,
            latency=self.latency,
            cost=self.cost,
            tokens_in=self.tokens_in,
            tokens_out=self.tokens_out,
        )
        return Output(
            text=self.text,
            steps=steps,
            data=self.data,
            usage=usage,
            truncated=self.truncated,
            reasoning=self.reasoning,
            unfinished=self.unfinished,
            unread=self.unread,
            exposed=self.exposed or "",
        )


def add_costs(first: float | None, second: float | None) -> float | None:
    """A sum of costs. One that is unknown makes the sum unknown."""
    return None if first is None or second is None else first + second


def find_swapped_models(before: Collection[str], now: Collection[str]) -> tuple[str, str] | None:
    """The models that only one of two sides called, if each has some. They are named in a row."""
    gone, came = sorted({*before} - {*now}), sorted({*now} - {*before})
    return (", ".join(gone), ", ".join(came)) if gone and came else None


class Spending(Struct):
    """The calls, tokens and cost of a run so far."""

    live: int = 0
    cached: int = 0
    recorded: int = 0
    tokens_in: int = 0  # of live calls, as is the cost
    tokens_out: int = 0
    cost: float | None = 0.0
    # The names that providers reported, by the model's name in evals.yaml.
    reported: dict[str, list[str]] = {}
    called_models: dict[str, int] = {}  # how often the application itself called each
    user: "Spending | None" = None  # the part of all this that went on playing a user

    @property
    def calls(self) -> dict[str, int]:
        return {"live": self.live, "cached": self.cached, "recorded": self.recorded}

    def count(self, response: Response, model: str | None, *, of_user: bool = False) -> None:
        if of_user:
            self.user = self.user or Spending()
            self.user.count(response, model)
        if response.origin == "cached":
            self.cached += 1
        elif response.origin == "recorded":
            self.recorded += 1
        else:
            self.live += 1
            self.tokens_in += response.tokens_in or 0
            self.tokens_out += response.tokens_out or 0
            self.cost = add_costs(self.cost, response.cost)
        for call in response.calls:
            self.count_model(call.model)
        if model and response.model and response.model not in self.reported.get(model, ()):
            self.reported.setdefault(model, []).append(response.model)

    def count_model(self, name: str, times: int = 1) -> None:
        self.called_models[name] = self.called_models.get(name, 0) + times

    def add(self, other: "Spending") -> None:
        for name in ("live", "cached", "recorded", "tokens_in", "tokens_out"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.cost = add_costs(self.cost, other.cost)
        if other.user:
            self.user = self.user or Spending()
            self.user.add(other.user)
        for model, times in other.called_models.items():
            self.count_model(model, times)
        for model, names in other.reported.items():
            self.reported[model] = list(dict.fromkeys(self.reported.get(model, []) + names))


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
        reported=tool_calls is not None or _reach_the_answer(steps, text),
        unread=_lost_call(steps),
    )


def _reach_the_answer(steps: Sequence[Step], text: str) -> bool:
    """Messages that stop at the question, a call or its result may lack the calls after that."""
    told = [step for step in steps if not isinstance(step, Retrieval)]
    said = [one.text for one in told if isinstance(one, Message) and one.role == "assistant"]
    is_said = any(text in one for one in said)
    if not told or (isinstance(last := told[-1], Message) and last.role in ("user", "system")):
        return is_said
    if isinstance(last, Message) or is_said or not text or _gives_the_answer(last, text):
        return True
    # What was said beside a call that is still to be run may be a part of the output.
    return last.result is None and not last.error and any(one in text for one in said)


def _gives_the_answer(call: ToolCall, text: str) -> bool:
    """Frameworks end on a tool such as `final_result`, or pass a tool's result on as it is."""
    values = call.arguments.values() if isinstance(call.arguments, dict) else ()
    given = [call.arguments, *values, parse_if_json(call.result)]
    return call.name.startswith("final_") or parse_if_json(text) in given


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
    return Case.of(name, fields, graders=graders), read_logged_output(text, fields)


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
