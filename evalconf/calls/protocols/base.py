"""What the protocols have in common."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import orjson

from evalconf.calls.errors import CallError
from evalconf.calls.providers import Address
from evalconf.core.fields import as_text, lookup

Json = dict[str, Any]

# For models that take a number of tokens to think in, rather than an effort. As in litellm.
THINKING_TOKENS = {"low": 1024, "medium": 2048, "high": 4096}
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,(.*)", re.DOTALL)
# What every provider takes of JSON Schema.
PLAIN_KEYWORDS = {"type", "properties", "required", "items", "enum", "description"}
# What translating raises where a request or a reply has another shape than expected.
OTHER_SHAPE = (LookupError, TypeError, AttributeError)
OWN_TURN = "own_turn"  # the field of an assistant's message that holds it as it came


class UntranslatedError(Exception):
    """The request holds something that only litellm can translate."""


class Wire(NamedTuple):
    """A request as a provider takes it."""

    path: str  # added to the endpoint, unless that ends in it already
    headers: dict[str, str]
    body: Json


class Completion(NamedTuple):
    """What a reply holds, in the terms of OpenAI's chat completions."""

    text: str
    reasoning: str
    calls: list[Json]
    model: Any
    usage: Any
    echo: Json  # the fields with which the turn goes back as it came
    hosted_calls: list[Json] | None = None  # of tools that the provider has run itself
    refusal: str = ""


class Protocol(NamedTuple):
    """How to write one protocol's requests, and to recognise and read its replies."""

    # From the address, litellm's facts about the model, the messages and the params.
    request: Callable[[Address, Callable[[], Json], list[Json], Json], Wire]
    completion: Callable[[Json], Completion]
    assemble: Callable[[list[Json]], Json]  # the reply that a stream's events stand for
    gives: Callable[[Json], bool]  # whether a whole reply is one of its own
    streams: Callable[[Json], bool]  # whether an event is one of its own


def require(condition: object) -> None:
    """Leave the request to litellm unless the condition holds."""
    if not condition:
        raise UntranslatedError


def split_system(messages: list[Json]) -> tuple[list[Json], list[Json]]:
    """The parts of the system messages that open a conversation, and the other messages."""
    is_system = [message["role"] in ("system", "developer") for message in messages]
    count = sum(is_system)
    require(all(is_system[:count]) and count < len(messages))
    return [part for one in messages[:count] for part in parts_of(one)], messages[count:]


def parts_of(message: Json) -> list[Json]:
    """A message's content as a list, without empty texts, which providers reject."""
    require("cache_control" not in message)
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [part for part in parts if part["type"] != "text" or part["text"]]


def read_image(part: Json) -> tuple[str | None, str]:
    """The media type and data of an inline image, or None and the address of another."""
    require(part["type"] == "image_url")
    image = part["image_url"]
    url = image if isinstance(image, str) else image["url"]
    inline = _DATA_URL.fullmatch(url)
    return (inline[1], inline[2]) if inline else (None, url)


def read_arguments(call: Json) -> Json:
    """A call's arguments as a mapping. Broken ones are dropped, as no protocol can carry them."""
    arguments = call["function"].get("arguments") or {}
    try:
        arguments = orjson.loads(arguments) if isinstance(arguments, str) else arguments
    except orjson.JSONDecodeError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def functions_of(tools: Iterable[Json]) -> list[Json]:
    """The definitions of tools that are all plain functions."""
    require(all(tool.keys() == {"type", "function"} for tool in tools))
    return [tool["function"] for tool in tools]


def nested(schema: Json) -> Iterable[Json]:
    """A JSON schema, and those of its properties and items."""
    yield schema
    for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        yield from nested(inner)


def tool_call(name: Any, arguments: Any, call_id: Any = None) -> Json:
    """A call of a tool, in the shape of OpenAI's chat completions."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_in(part: Any) -> str:
    """The text of a part of a reply's content."""
    text = part if isinstance(part, str) else lookup(part, "text")
    if not isinstance(text, str):
        raise unknown_part(part)
    return text


def unknown_part(part: Any) -> CallError:
    """The error for a part of a reply that is not known, and may hold what a check forbids."""
    return CallError(f"the reply holds a part that evalconf cannot read: {as_text(part)}")


def turn_echo(protocol: str, parts: list[Json]) -> Json:
    """The fields with which an assistant's turn goes back as this protocol gave it."""
    return {OWN_TURN: {protocol: parts}} if parts else {}


def own_turn(message: Json, protocol: str) -> list[Json]:
    """The parts of an assistant's turn as this protocol gave them, if it did."""
    return list(lookup(message, f"{OWN_TURN}.{protocol}") or ())


def is_whole_json(text: str) -> bool:
    try:
        return text.rstrip().endswith("}") and isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False
