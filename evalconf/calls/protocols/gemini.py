"""Gemini's generateContent. It takes a field's name in camel case and in snake case alike."""

import re
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import orjson

from evalconf.calls.protocols.base import (
    PLAIN_KEYWORDS,
    THINKING_TOKENS,
    Completion,
    Json,
    Protocol,
    Wire,
    functions_of,
    nested,
    own_turn,
    parts_of,
    read_arguments,
    read_image,
    require,
    split_system,
    tool_call,
    turn_echo,
    unknown_part,
)
from evalconf.calls.providers import Address
from evalconf.core.fields import as_list, lookup

_TOOL_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
# From Gemini 3 on, a call needs its signature. This is Google's stand-in for one that has none.
_NO_SIGNATURE = b64encode(b"skip_thought_signature_validator").decode()
_GEMINI_2 = re.compile(r"gemini-2\.")
_KNOWN_FIELDS = {
    "text",
    "thoughtSignature",
    "functionCall",
    "executableCode",
    "codeExecutionResult",
    "inlineData",
    "fileData",
}


def _build_request(
    address: Address, facts: Callable[[], Json], messages: list[Json], params: Json
) -> Wire:
    model = address.model
    require(model.startswith("gemini-"))  # Gemma takes no system instruction, for one
    system, turns = split_system(messages)
    body: Json = {"contents": _build_contents(turns, signed=not _GEMINI_2.match(model))}
    if system:
        body["system_instruction"] = {"parts": [_part(part) for part in system]}
    for name, value in params.items():
        if name == "tools":
            body[name] = [
                {"function_declarations": list(map(_declare_function, functions_of(value)))}
            ]
        elif name == "tool_choice":
            body["toolConfig"] = {"functionCallingConfig": _tool_mode(value)}
        elif name == "safety_settings":
            body["safetySettings"] = value
        else:
            body.setdefault("generationConfig", {}).update(
                _convert_setting(name, value, model, facts)
            )
    limit = lookup(body, "generationConfig.max_output_tokens")
    thinking = lookup(body, "generationConfig.thinkingConfig")
    if limit and "reasoning_effort" in params and thinking.get("thinkingBudget", 0) >= limit:
        thinking["thinkingBudget"] = limit // 2  # it counts towards the limit
    headers = {"x-goog-api-key": address.key} if address.key else {}
    return Wire(f"/models/{model}:generateContent", headers, body)


def _convert_setting(name: str, value: Any, model: str, facts: Callable[[], Json]) -> Json:
    match name:
        case "temperature" | "top_p" | "top_k":
            require(facts().get("supports_sampling_params", True))  # litellm says why not
            return {name: value}
        case "max_tokens" | "max_completion_tokens":
            return {"max_output_tokens": value}
        case "stop":
            return {"stop_sequences": as_list(value)}
        case "response_format" if value["type"] == "json_object":
            return {"response_mime_type": "application/json"}
        case "response_format":
            schema = value["json_schema"]["schema"]
            return {"response_mime_type": "application/json", "response_json_schema": schema}
        case "reasoning_effort":
            tokens = THINKING_TOKENS[value]
            way = {"thinkingBudget": tokens} if _GEMINI_2.match(model) else {"thinkingLevel": value}
            return {"thinkingConfig": {**way, "includeThoughts": True}}
    require(name in ("seed", "thinkingConfig"))
    return {name: value}


def _tool_mode(choice: Any) -> Json:
    if isinstance(choice, str):
        return {"mode": _TOOL_MODES[choice]}
    return {"mode": "ANY", "allowed_function_names": [choice["function"]["name"]]}


def _declare_function(function: Json) -> Json:
    declared: Json = {
        field: function[field] for field in ("name", "description") if field in function
    }
    schema = function.get("parameters")
    if not schema:
        return declared
    # `parameters` takes only a part of JSON Schema, and the rest is not to be dropped.
    fits = all(map(_is_plain, nested(schema)))
    return {**declared, "parameters" if fits else "parameters_json_schema": schema}


def _is_plain(schema: Json) -> bool:
    kind = schema.get("type")
    needed = {"object": "properties", "array": "items"}.get(str(kind), "type")
    is_whole = isinstance(kind, str) and bool(schema.get(needed))
    return (
        is_whole and schema.keys() <= PLAIN_KEYWORDS and (kind == "string" or "enum" not in schema)
    )


def _build_contents(messages: list[Json], *, signed: bool) -> list[Json]:
    contents: list[Json] = []
    names: dict[str, str] = {}  # a result is known by its tool's name, not only by an id
    previous, has_ids = None, signed
    for message in messages:
        role = message["role"]
        calls = message.get("tool_calls") or []
        names |= {call["id"]: call["function"]["name"] for call in calls}
        if role == "tool":
            parts = [_result(message, names[message["tool_call_id"]], has_ids)]
        elif parts := own_turn(message, "gemini"):
            has_ids = any(lookup(part, "functionCall.id") for part in parts)
        else:
            has_ids = signed
            parts = [_part(part) for part in parts_of(message)]
            parts += [_call(call, signed, is_first=not n) for n, call in enumerate(calls)]
        require(parts)
        if role == previous:
            contents[-1]["parts"] += parts
        else:
            speaker = {"user": "user", "tool": "user", "assistant": "model"}[role]
            contents.append({"role": speaker, "parts": parts})
        previous = role
    return contents


def _part(part: Json) -> Json:
    if part["type"] == "text":
        require("cache_control" not in part)
        return {"text": part["text"]}
    media_type, data = read_image(part)
    require(media_type)  # litellm downloads any other
    return {"inline_data": {"mime_type": media_type, "data": data}}


def _call(call: Json, signed: bool, *, is_first: bool) -> Json:
    function = {"name": call["function"]["name"], "args": read_arguments(call)}
    part: Json = {"function_call": function | ({"id": call["id"]} if signed else {})}
    signature = lookup(call, "provider_specific_fields.thought_signature")
    if signature or (signed and is_first):
        part["thoughtSignature"] = signature or _NO_SIGNATURE
    return part


def _result(message: Json, name: str, has_id: bool) -> Json:
    text = "".join(part["text"] for part in parts_of(message))
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = None
    result = {"name": name, "response": value if isinstance(value, dict) else {"content": text}}
    return {"function_response": result | ({"id": message["tool_call_id"]} if has_id else {})}


def _read_completion(reply: Json) -> Completion:
    blocked = lookup(reply, "promptFeedback.blockReason")
    parts = [] if blocked else lookup(reply["candidates"][0], "content.parts") or []
    if unknown := [part for part in parts if part and _KNOWN_FIELDS.isdisjoint(part.keys())]:
        raise unknown_part(unknown[0])
    usage = reply.get("usageMetadata") or {}
    thoughts = usage.get("thoughtsTokenCount", 0)
    code = [part["executableCode"] for part in parts if "executableCode" in part]
    return Completion(
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        reasoning="".join(part.get("text", "") for part in parts if part.get("thought")),
        calls=[_tool_call(part) for part in parts if "functionCall" in part],
        hosted_calls=[tool_call("code_execution", one) for one in code],
        model=reply.get("modelVersion"),
        usage={
            "prompt_tokens": usage.get("promptTokenCount"),
            "completion_tokens": usage.get("candidatesTokenCount", 0) + thoughts,
            "prompt_tokens_details": {"cached_tokens": usage.get("cachedContentTokenCount")},
            "completion_tokens_details": {"reasoning_tokens": thoughts},
        },
        echo=turn_echo("gemini", parts),
    )


def _tool_call(part: Json) -> Json:
    call = tool_call(part["functionCall"]["name"], part["functionCall"].get("args"))
    call["id"] = part["functionCall"].get("id")
    if signature := part.get("thoughtSignature"):
        call["provider_specific_fields"] = {"thought_signature": signature}
    return call


def _assemble(events: list[Json]) -> Json:
    whole = {name: value for event in events for name, value in event.items()}
    parts = [part for one in events for part in lookup(one, "candidates.0.content.parts") or ()]
    return whole | {"candidates": [{"content": {"parts": parts}}]}


def _gives(reply: Json) -> bool:
    return isinstance(lookup(reply, "candidates.0.content.parts"), list)


def _streams(event: Json) -> bool:
    return _gives(event) or bool(lookup(event, "candidates.0.finishReason"))


PROTOCOL = Protocol(
    request=_build_request,
    completion=_read_completion,
    assemble=_assemble,
    gives=_gives,
    streams=_streams,
)
