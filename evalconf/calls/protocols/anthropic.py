"""Anthropic's messages API."""

from collections.abc import Callable
from typing import Any

import orjson

from evalconf.calls.errors import DeniedError
from evalconf.calls.protocols.base import (
    PLAIN_KEYWORDS,
    THINKING_TOKENS,
    Completion,
    Json,
    Protocol,
    Wire,
    functions_of,
    is_whole_json,
    nested,
    own_turn,
    parts_of,
    read_arguments,
    read_image,
    require,
    split_system,
    text_in,
    tool_call,
    turn_echo,
    unknown_part,
)
from evalconf.calls.providers import Address
from evalconf.core.fields import as_list, lookup

_AS_THEY_ARE = {"temperature", "top_p", "top_k", "max_tokens", "stop_sequences", "extra_body"}
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")  # what the provider has run itself
_UNSAID = ("redacted_thinking", "compaction", "container_upload")
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_LEAST_BUDGET = 1024
_ANSWER_TOKENS = 4096  # the API insists on a limit


def _build_request(
    address: Address, facts: Callable[[], Json], messages: list[Json], params: Json
) -> Wire:
    require(not (address.key or "").startswith("sk-ant-oat"))  # a login, not a key
    system, turns = split_system(messages)
    body: Json = {"model": address.model, "messages": _build_turns(turns)}
    if system:
        body["system"] = [_block(part) for part in system]
    for name, value in params.items():
        for field, setting in _convert_setting(name, value, facts).items():
            is_shared = field in ("tool_choice", "output_config")  # two params fill each
            body[field] = body.get(field, {}) | setting if is_shared else setting
    if "tool_choice" in body:
        body["tool_choice"].setdefault("type", "auto")
    if "max_tokens" not in body:
        thinking = body.get("thinking", {}).get("budget_tokens", 0)
        most = facts().get("max_output_tokens", _ANSWER_TOKENS)
        body["max_tokens"] = thinking + _ANSWER_TOKENS if thinking else most
    elif "budget_tokens" in body.get("thinking", {}):
        body["thinking"] = _fit_thinking(body["thinking"], body["max_tokens"], "thinking" in params)
    headers = {"anthropic-version": "2023-06-01"}
    if address.key:
        headers["x-api-key"] = address.key
    return Wire("/v1/messages", headers, body)


def _fit_thinking(thinking: Json, limit: int, is_pinned: bool) -> Json:
    """The budget counts towards `max_tokens`, and must leave room for an answer."""
    if thinking["budget_tokens"] < limit:
        return thinking
    least = thinking["budget_tokens"] if is_pinned else _LEAST_BUDGET
    if limit <= least:
        cause = f"thinking takes {least:,} tokens, so max_tokens must be more, and is {limit:,}"
        raise DeniedError(cause, always=True)
    return thinking | {"budget_tokens": max(least, limit // 2)}


def _convert_setting(name: str, value: Any, facts: Callable[[], Json]) -> Json:
    match name:
        case "max_completion_tokens":
            return {"max_tokens": value}
        case "stop":
            return {"stop_sequences": as_list(value)}
        case "tools":
            return {"tools": [_tool(function) for function in functions_of(value)]}
        case "tool_choice" if isinstance(value, str):
            return {name: {"type": _TOOL_CHOICES[value]}}
        case "tool_choice":
            return {name: {"type": "tool", "name": value["function"]["name"]}}
        case "parallel_tool_calls":
            return {"tool_choice": {"disable_parallel_tool_use": not value}}
        case "thinking":
            # litellm turns one kind of thinking into the kind that the model takes.
            is_adaptive = facts().get("supports_adaptive_thinking")
            require(value["type"] == ("adaptive" if is_adaptive else "enabled"))
            return {name: value}
        case "reasoning_effort":
            tokens = THINKING_TOKENS[value]
            if not facts().get("supports_adaptive_thinking"):
                return {"thinking": {"type": "enabled", "budget_tokens": tokens}}
            adaptive = {"type": "adaptive", "display": "summarized"}
            return {"thinking": adaptive, "output_config": {"effort": value}}
        case "response_format":
            schema = value["json_schema"]["schema"]
            require(facts().get("supports_native_structured_output"))
            require(all(map(_is_closed, nested(schema))))
            return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    require(name in _AS_THEY_ARE)
    return {name: value}


def _is_closed(schema: Json) -> bool:
    if not schema.keys() <= PLAIN_KEYWORDS | {"additionalProperties"}:
        return False
    return schema.get("type") != "object" or schema.get("additionalProperties") is False


def _tool(function: Json) -> Json:
    require(function.keys() <= {"name", "description", "parameters"})
    schema = {"type": "object", "properties": {}, **function.get("parameters", {})}
    named: Json = {field: function[field] for field in ("name", "description") if field in function}
    return {"type": "custom", **named, "input_schema": schema}


def _build_turns(messages: list[Json]) -> list[Json]:
    """Roles must alternate, and the results of tools are the user's."""
    turns: list[Json] = []
    for message in messages:
        role = {"user": "user", "tool": "user", "assistant": "assistant"}[message["role"]]
        blocks = _build_blocks(message)
        require(blocks)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _build_blocks(message: Json) -> list[Json]:
    if turn := own_turn(message, "anthropic"):
        return turn
    blocks = [_block(part) for part in parts_of(message)]
    if message["role"] == "tool":
        content = message["content"] if isinstance(message.get("content"), str) else blocks
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    uses = [
        {
            "type": "tool_use",
            "id": c["id"],
            "name": c["function"]["name"],
            "input": read_arguments(c),
        }
        for c in message.get("tool_calls") or ()
    ]
    return [*(message.get("thinking_blocks") or ()), *blocks, *uses]


def _block(part: Json) -> Json:
    if part["type"] == "text":
        return part
    media_type, data = read_image(part)
    inline = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": inline if media_type else {"type": "url", "url": data}}


def _read_completion(reply: Json) -> Completion:
    texts, thoughts, calls, hosted = [], [], [], []
    for block in reply["content"]:
        if block["type"] == "text":
            texts.append(text_in(block))
        elif block["type"] == "thinking":
            thoughts.append(block.get("thinking", ""))
        elif block["type"] == "tool_use":
            calls.append(tool_call(block["name"], block["input"], block.get("id")))
        elif block["type"] in _HOSTED_CALLS:
            hosted.append(tool_call(block["name"], block["input"]))
        elif block["type"] not in _UNSAID and not block["type"].endswith("_tool_result"):
            raise unknown_part(block)
    usage = reply.get("usage") or {}
    # Unlike OpenAI's, `input_tokens` leaves out what the cache took or gave.
    read, written = (usage.get(f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
    return Completion(
        text="".join(texts),
        reasoning="".join(thoughts),
        calls=calls,
        hosted_calls=hosted,
        model=reply.get("model"),
        usage={
            "prompt_tokens": (usage.get("input_tokens") or 0) + read + written,
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        },
        # The API gives empty texts, and refuses them.
        echo=turn_echo("anthropic", [one for one in reply["content"] if one.get("text") != ""]),
    )


def _assemble(events: list[Json]) -> Json:
    whole: Json = {}
    usage: Json = {}
    blocks: list[tuple[Json, dict[str, list[str]]]] = []  # each with the pieces of its fields
    latest: dict[Any, dict[str, list[str]]] = {}
    for event in events:
        kind, index, delta = event.get("type"), event.get("index"), event.get("delta") or {}
        if kind == "message_start":
            whole, latest = event.get("message") or {}, {}
        elif kind == "content_block_start" or (
            kind == "content_block_delta" and index not in latest
        ):
            latest[index] = {}
            blocks.append((event.get("content_block") or _opened_by(delta), latest[index]))
        if kind == "content_block_delta" and delta["type"] != "citations_delta":
            if not (field := _DELTA_FIELDS.get(delta["type"])):
                raise unknown_part(delta)
            latest[index].setdefault(field, []).append(delta[field])
        counts = lookup(event, "message.usage") or event.get("usage") or {}
        usage |= {name: count for name, count in counts.items() if count is not None}
    return whole | {"content": [_join_pieces(*block) for block in blocks], "usage": usage}


def _opened_by(delta: Json) -> Json:
    """An application may pass on a block's pieces without its start."""
    is_thought = delta["type"] in ("thinking_delta", "signature_delta")
    return {"type": "thinking" if is_thought else delta["type"].removesuffix("_delta")}


def _join_pieces(start: Json, pieces: dict[str, list[str]]) -> Json:
    block = start | {field: start.get(field, "") + "".join(own) for field, own in pieces.items()}
    if arguments := block.pop("partial_json", ""):
        block["input"] = orjson.loads(arguments) if is_whole_json(arguments) else arguments
    return block


def _gives(reply: Json) -> bool:
    return reply.get("type") == "message" and "stop_reason" in reply


def _streams(event: Json) -> bool:
    return event.get("type") in ("message_start", "content_block_start", "content_block_delta")


PROTOCOL = Protocol(
    request=_build_request,
    completion=_read_completion,
    assemble=_assemble,
    gives=_gives,
    streams=_streams,
)
