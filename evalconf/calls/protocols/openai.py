"""OpenAI's chat completions, which most hosts and local servers speak too."""

import re
from collections.abc import Callable
from typing import Any

from evalconf.calls.protocols.base import (
    Completion,
    Json,
    Protocol,
    Wire,
    is_whole_json,
    require,
    text_in,
)
from evalconf.calls.providers import PROVIDERS, Address
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.text import make_json_safe

_COMMON_PARAMS = {
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "response_format",
    "extra_body",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
}
REASONING_MODEL = re.compile(r"(ft:)?(o\d|gpt-[5-9]|chat-latest)")
# Each host takes its reasoning back only in the field that it gave it in.
_REASONING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    # litellm's, for Anthropic and the Responses API
    "thinking_blocks",
    "reasoning_items",
)


def _build_request(
    address: Address, facts: Callable[[], Json], messages: list[Json], params: Json
) -> Wire:
    provider = address.provider
    assert provider is not None
    is_openai = provider is PROVIDERS["openai"]
    # A server behind `openai/` and an api_base may take anything, so it is sent everything.
    if provider.params is not None and not (is_openai and address.api_base):
        require(params.keys() <= _COMMON_PARAMS | provider.params)
        require(facts().get("mode", "chat") == "chat")
    if provider.wants_reasoning_back and "tools" in params:
        messages = [_with_reasoning(message) for message in messages]
    body = {"model": address.model, "messages": messages, **params}
    if is_openai and "max_tokens" in body and REASONING_MODEL.match(address.model):
        body["max_completion_tokens"] = body.pop("max_tokens")
    return Wire("/chat/completions", bearer(address), body)


def bearer(address: Address) -> dict[str, str]:
    """The header that carries the key, where there is one."""
    return {"Authorization": f"Bearer {address.key}"} if address.key else {}


def _with_reasoning(message: Json) -> Json:
    return {"reasoning_content": "", **message} if message["role"] == "assistant" else message


def _read_completion(reply: Json) -> Completion:
    message = reply["choices"][0]["message"]
    parts = as_list(message.get("content"))
    thinking = [part for part in parts if lookup(part, "type") == "thinking"]  # Mistral's
    said = [part for part in parts if lookup(part, "type") not in ("thinking", "reference")]
    thoughts = [_field(message, "reasoning_content") or _field(message, "reasoning") or ""]
    thoughts += [text_in(one) for part in thinking for one in as_list(part.get("thinking"))]
    return Completion(
        text="".join(map(text_in, said)),
        reasoning="".join(map(as_text, thoughts)),
        calls=[*(message.get("tool_calls") or ()), *as_list(message.get("function_call"))],
        refusal=as_text(_field(message, "refusal") or ""),
        model=reply.get("model"),
        usage=reply.get("usage"),
        echo=extract_echo(message),
    )


def _field(message: Json, name: str) -> Any:
    return message.get(name) or lookup(message, f"provider_specific_fields.{name}")


def extract_echo(message: Json) -> Json:
    """The fields of an assistant's message that its host wants back in the next request."""
    fields = {name: message[name] for name in _REASONING_FIELDS if message.get(name) is not None}
    blocks = as_list(fields.get("thinking_blocks"))
    if not any(lookup(block, "signature") or lookup(block, "data") for block in blocks):
        fields.pop("thinking_blocks", None)  # litellm's copy of thoughts that nobody signed
    # It may hold reasoning too, which the answer is without.
    return fields | ({"content": message["content"]} if message.get("content") else {})


def _assemble(events: list[Json]) -> Json:
    whole: Json = {}
    content: list[Any] = []
    texts: dict[str, list[str]] = {"reasoning_content": [], "reasoning": [], "refusal": []}
    calls = StreamedCalls()
    for event in events:
        whole |= {name: value for name, value in event.items() if value}
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue  # of `n` answers, the first is read
            delta = choice.get("delta") or {}
            content += as_list(delta.get("content", choice.get("text")))
            for name, pieces in texts.items():
                pieces += as_list(delta.get(name))
            for piece in as_list(delta.get("tool_calls")):
                calls.add(piece)
            if function := delta.get("function_call"):
                calls.add({"index": 0, "function": function})
    message: Json = {name: "".join(pieces) for name, pieces in texts.items() if pieces}
    is_text = all(isinstance(piece, str) for piece in content)
    message |= {"content": "".join(content) if is_text else content, "tool_calls": calls.whole}
    return whole | {"choices": [{"message": message}]}


class StreamedCalls:
    """Joins the pieces of tool calls. Hosts tell calls apart by index, by id, or by neither."""

    def __init__(self) -> None:
        self.whole: list[Any] = []
        self._latest: dict[str, Json] = {}  # by index, and by index and id

    def add(self, piece: Any) -> None:
        if not isinstance(part := lookup(piece, "function"), dict):
            self.whole.append(piece)  # a whole call, in some other shape
            return
        index, call_id = _as_piece(piece.get("index")), piece.get("id")
        name, arguments = _as_piece(part.get("name") or ""), _as_piece(part.get("arguments") or "")
        own_key = f"{index} {_as_piece(call_id)}" if call_id else index
        # Some hosts give each piece a new id, and only a name starts a call.
        call = self._latest.get(own_key) or (None if name else self._latest.get(index))
        if call is None or (name and _is_another(call["function"], name, arguments)):
            call = {**piece, "function": {"name": "", "arguments": ""}}
            self.whole.append(call)
        self._latest[index] = self._latest[own_key] = call
        function = call["function"]
        function["name"] += "" if name == function["name"] else name
        function["arguments"] += arguments


def _as_piece(value: Any) -> str:
    """A text stays as it came, since the other half of its last character may follow."""
    return value if isinstance(value, str) else as_text(make_json_safe(value))


def _is_another(function: Json, name: str, arguments: str) -> bool:
    """Whether a piece with a name starts the next call, where no index or id says so."""
    return is_whole_json(function["arguments"]) and bool(arguments or name != function["name"])


def _gives(reply: Json) -> bool:
    return reply.get("object") == "chat.completion"


def _streams(event: Json) -> bool:
    return isinstance(lookup(event, "choices.0.delta"), dict)


PROTOCOL = Protocol(
    request=_build_request,
    completion=_read_completion,
    assemble=_assemble,
    gives=_gives,
    streams=_streams,
)
