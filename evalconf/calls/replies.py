"""The one reader of a model's reply, whole or streamed.

A stream is split into its events and put together, and then read like any other reply. Refusals,
cut-off answers and some outages come with HTTP 200.
"""

import codecs
import json
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from evalconf.calls.errors import (
    TransientError,
    UnavailableError,
    UnusableReplyError,
    classify_error,
    endings_in,
    error_in,
    raise_for_outage,
    raise_unless_answer,
    with_ending,
)
from evalconf.calls.protocols import anthropic, gemini, openai, responses
from evalconf.calls.protocols.base import OTHER_SHAPE, Completion, Json, Protocol
from evalconf.core.fields import as_text, lookup
from evalconf.core.messages import clean_text, read_tool_calls
from evalconf.core.output import Billing, Echo, Response
from evalconf.core.steps import ToolCall
from evalconf.core.text import join_surrogates, make_json_safe, split_reasoning

PROTOCOLS = {
    "openai": openai.PROTOCOL,
    "responses": responses.PROTOCOL,
    "anthropic": anthropic.PROTOCOL,
    "gemini": gemini.PROTOCOL,
}
NO_ENDING = "the reply does not say why it ended, so it may not be whole"
_MOST_TOKENS = 2**32  # any count beyond this is no count
_TIER_PATHS = (
    # OpenAI, Anthropic, Bedrock
    "service_tier",
    "usage.service_tier",
    "serviceTier.type",
    # Gemini, Vertex
    "usageMetadata.serviceTier",
    "usageMetadata.trafficType",
)

Framing = Literal["sse", "ndjson"]
DONE = "[DONE]"

_LINE_END = re.compile(r"\r\n|\r|\n")  # not splitlines: a token may hold U+2028
_SSE_START = re.compile(r"\s*(?:(?::|event:|id:|retry:).*[\r\n]+)*data:.*\r?\n(?:\r?\n|data:|id:)")
_LINE_TYPES = ("ndjson", "jsonl", "jsonlines", "json-lines", "stream+json")


def read_reply(protocol: str, body: bytes | str | Json | list[Json]) -> Response:
    """Read a model's reply as a response.

    `body` is a reply or a stream as it came, or parsed: an object, or a list of events. Raises
    CallError for all but a whole answer, a call of tools and a reply that was cut off.
    """
    reply = _parse_body(body) if isinstance(body, bytes | str) else body
    parts = reply if isinstance(reply, list) else [reply]
    for part in parts:
        raise_for_error(part)
    endings = [ending for part in parts for ending in endings_in(part)]
    raise_for_outage(endings)
    whole, completion = extract_completion(PROTOCOLS[protocol], reply)
    return read_completion(completion, endings, tier_in(whole))


def protocol_of(reply: Any) -> Protocol | None:
    """The protocol of a reply that came some other way, if it is a provider's own."""
    is_object = isinstance(reply, dict)
    return next((one for one in PROTOCOLS.values() if is_object and one.gives(reply)), None)


def extract_completion(protocol: Protocol, reply: Json | list[Json]) -> tuple[Json, Completion]:
    """The whole reply that this is, or that these events stand for, and what it holds."""
    try:
        if isinstance(reply, list):
            # A server that counts in UTF-16 may cut an emoji in two.
            whole = make_json_safe(protocol.assemble(reply), join_surrogates)
        else:
            whole = make_json_safe(reply)
        return whole, protocol.completion(whole)
    except OTHER_SHAPE:
        raise TransientError(
            f"the reply holds no message: {as_text(make_json_safe(reply))}"
        ) from None


def _parse_body(body: bytes | str) -> Json | list[Json]:
    text = body if isinstance(body, str) else body.decode("utf-8-sig", "replace")
    try:
        if detect_framing(text) == "sse":
            splitter = Splitter("sse")
            events = filter(None, [*splitter.feed(text.encode()), splitter.rest()])
            reply = [json.loads(one.text) for one in events if one.text.strip() not in ("", DONE)]
        else:
            # Not orjson: a reply cut off inside an emoji holds half a character, which it refuses.
            reply = json.loads(text)
    except (ValueError, RecursionError):
        reply = None
    if not isinstance(reply, dict | list):
        raise TransientError(f"the reply is not a JSON object: {text}")
    return reply


def raise_for_error(reply: Any) -> None:
    """Raise an error object as the status that it names, or else as an outage."""
    is_event = lookup(reply, "type") in ("error", "response.failed")
    if error := error_in(reply) or (is_event and reply):
        code, text = lookup(error, "code"), as_text(make_json_safe(error))
        if isinstance(code, int) and 400 <= code < 600:
            raise classify_error(code, text, {})
        raise UnavailableError(f"the reply holds an error: {text}")


def tier_in(reply: Any) -> str | None:
    """The tier of service that a reply says it is billed at."""
    named = (lookup(reply, path) for path in _TIER_PATHS)
    tier = next((one for one in named if one and isinstance(one, str)), None)
    return tier and tier.lower().removeprefix("on_demand_")


def read_completion(completion: Completion, endings: Sequence[str], tier: str | None) -> Response:
    """Make a response of what a reply holds. Raises unless it is an answer or a call of tools."""
    text, inline = split_reasoning(completion.text)
    reasoning = "\n\n".join(filter(None, (completion.reasoning.strip(), inline)))
    tokens_in, tokens_out, billing = _read_usage(completion.usage, tier)
    response = Response(
        clean_text(text.lstrip() if reasoning else text),
        model=clean_text(as_text(completion.model)) if completion.model else None,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        tool_calls=read_tool_calls(completion.calls),
        steps=read_tool_calls(completion.hosted_calls),
        reasoning=clean_text(reasoning),
        billing=billing if billing != Billing() else None,
        echo=_echo(completion),
    )
    if completion.refusal:
        raise UnusableReplyError(f"the model refused: {completion.refusal}", response)
    if not endings:
        raise TransientError(NO_ENDING)
    raise_unless_answer(endings, response)
    response = with_ending(response, endings)
    thought = reasoning or lookup(completion.usage, "completion_tokens_details.reasoning_tokens")
    if not response.text.strip() and not response.tool_calls and (response.truncated or thought):
        cause = "the reply is empty: its tokens all went into reasoning; raise max_tokens"
        raise UnusableReplyError(cause, response)
    return response


def _echo(completion: Completion) -> Echo | None:
    kept = ("id", "provider_specific_fields", "extra_content")
    calls = [{name: call[name] for name in kept if lookup(call, name)} for call in completion.calls]
    return Echo(completion.echo, calls) if completion.echo or any(calls) else None


def build_assistant_message(response: Response, place: int) -> Json:
    """A reply as the next request repeats it. `place` is its number among the messages."""
    echo = response.echo or Echo({}, [{}] * len(response.tool_calls))
    if not response.tool_calls:
        return {"role": "assistant", "content": response.text} | echo.message
    calls = [
        {"id": f"call{place + at:05}", "type": "function", "function": _function(call), **own}
        for at, (call, own) in enumerate(zip(response.tool_calls, echo.calls, strict=True))
    ]
    message = {"role": "assistant", "content": response.text or None, "tool_calls": calls}
    return message | echo.message


def _function(call: ToolCall) -> Json:
    """Providers refuse a request that repeats arguments which are no JSON."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {"name": call.name, "arguments": as_text(arguments)}


def _read_usage(usage: Any, tier: str | None) -> tuple[int | None, int | None, Billing]:
    def count(*paths: str) -> int:
        values = (lookup(usage, path) for path in paths)
        return next((n for n in values if type(n) is int and 0 < n < _MOST_TOKENS), 0)

    tokens_in, cost = count("prompt_tokens"), _read_reported_cost(usage)
    tokens_out = count("completion_tokens")
    # Missing usage arrives from litellm as 0 tokens, which no request has.
    if not tokens_in or lookup(usage, "completion_tokens") != tokens_out:
        return None, None, Billing(reported=cost, tier=tier)
    # Some hosts show thinking only in the total, and bill it as output.
    tokens_out = max(tokens_out, count("total_tokens") - tokens_in)
    cached = min(tokens_in, count("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens"))
    written = count("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    return tokens_in, tokens_out, Billing(cached, min(written, tokens_in - cached), cost, tier)


def _read_reported_cost(usage: Any) -> float | None:
    def dollars(path: str, unit: float = 1) -> float | None:
        amount = lookup(usage, path)
        return amount * unit if type(amount) in (int, float) and 0 <= amount * unit < 1e4 else None

    # OpenRouter, Perplexity, DeepInfra and xAI.
    found = [*map(dollars, ("cost", "cost.total_cost", "estimated_cost"))]
    found.append(dollars("cost_in_usd_ticks", 1e-10))
    cost = next((float(amount) for amount in found if amount is not None), None)
    if cost is not None and lookup(usage, "is_byok"):
        # With your own key, OpenRouter's `cost` is only its fee.
        return cost + (dollars("cost_details.upstream_inference_cost") or 0)
    return cost


class StreamEvent(NamedTuple):
    """One event or line of a stream."""

    name: str
    text: str
    value: Any  # the text as JSON, or else the text
    is_json: bool

    @classmethod
    def of(cls, text: str, name: str = "") -> "StreamEvent":
        try:
            return cls(name, text, json.loads(text), True)
        except (ValueError, RecursionError):
            return cls(name, text, text, False)


class Splitter:
    """Takes bytes as they come, cut anywhere, and gives the events that they complete."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line: list[str] = []
        self._after_return = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, part: bytes) -> list[StreamEvent]:
        if not (text := self._decoder.decode(part)):
            return []
        fresh = text.removeprefix("\n") if self._after_return else text
        self._after_return = text.endswith("\r")
        *ends, rest = _LINE_END.split(fresh)
        events = []
        for end in ends:
            line, self._line = "".join([*self._line, end]), []
            events.append(self._take(line))
        self._line.append(rest)
        return list(filter(None, events))

    def rest(self) -> StreamEvent | None:
        """The event that had begun when the reply ended."""
        return self._take("".join(self._line)) or self._take("")

    def _take(self, line: str) -> StreamEvent | None:
        if self._framing == "ndjson":
            return StreamEvent.of(line) if line.strip() else None
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        elif not line:
            name, data, self._name, self._data = self._name, self._data, "", []
            if data or name:
                return StreamEvent.of("\n".join(data), "" if name == "message" else name)
        return None


def detect_framing(text: str, content_type: str = "text/plain") -> Framing | None:
    """Tell how a reply is split into events. None if it is no stream."""
    if content_type == "text/event-stream" or _SSE_START.match(text):
        return "sse"
    if content_type == "text/plain" or not text.startswith("{"):
        return None
    lines = [line for line in text.split("\n", 3)[:3] if line.strip()]
    is_lines = len(lines) > 1 and all(
        isinstance(StreamEvent.of(line).value, dict) for line in lines
    )
    return "ndjson" if is_lines or (len(lines) > 1 and content_type.endswith(_LINE_TYPES)) else None
