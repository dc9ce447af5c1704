"""What a target makes of a case: its output, and the calls' responses and cost."""

from typing import Any, Literal

from msgspec import Struct

from evalconf.core.case import Case, Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.steps import ModelCall, Passage, Retrieval, Step, ToolCall

# `estimated` is what a dry run gives in place of a live call.
Origin = Literal["live", "cached", "recorded", "estimated"]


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
