"""OpenAI's Responses API."""

import re
from collections.abc import Callable
from typing import Any

from evalconf.calls.protocols.base import (
    Completion,
    Json,
    Protocol,
    Wire,
    functions_of,
    own_turn,
    parts_of,
    require,
    text_in,
    tool_call,
    turn_echo,
    unknown_part,
)
from evalconf.calls.protocols.openai import REASONING_MODEL, bearer
from evalconf.calls.providers import Address
from evalconf.core.fields import as_text, lookup

_AS_THEY_ARE = {
    "temperature",
    "top_p",
    "parallel_tool_calls",
    "store",
    "include",
    "service_tier",
    "user",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "top_logprobs",
    "max_output_tokens",
    "reasoning",
    "text",
    "metadata",
    "extra_body",
}
_NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-(5\.([4-9]|\d\d)|[6-9])")
# What the provider has run itself.
_HOSTED_CALLS = {
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "tool_search_call",
}
_UNSAID = {"mcp_list_tools", "compaction", "tool_search_output"}


def is_needed(model: str, facts: Callable[[], Json], params: Json) -> bool:
    """Whether OpenAI would refuse this request as a chat completion."""
    if not REASONING_MODEL.match(model):
        return model.startswith("responses/")
    effort = params.get("reasoning_effort", facts().get("default_reasoning_effort"))
    has_tools = "tools" in params and effort != "none" and _NO_TOOLS_WHILE_REASONING.match(model)
    return bool(has_tools) or facts().get("mode") == "responses"


def _build_request(
    address: Address, facts: Callable[[], Json], messages: list[Json], params: Json
) -> Wire:
    model = address.model.removeprefix("responses/")
    items = [item for message in messages for item in _build_items(message)]
    body: Json = {"model": model, "input": items, "store": False}
    if REASONING_MODEL.match(model):
        body["include"] = ["reasoning.encrypted_content"]  # for want of a stored one
    for name, value in params.items():
        for field, setting in _convert_setting(name, value).items():
            is_shared = field in ("text", "reasoning")
            body[field] = body.get(field, {}) | setting if is_shared else setting
    return Wire("/responses", bearer(address), body)


def _convert_setting(name: str, value: Any) -> Json:
    match name:
        case "max_tokens" | "max_completion_tokens":
            return {"max_output_tokens": value}
        case "reasoning_effort":
            return {"reasoning": value if isinstance(value, dict) else {"effort": value}}
        case "verbosity":
            return {"text": {name: value}}
        case "response_format":
            return {"text": {"format": {"type": value["type"], **value.get("json_schema", {})}}}
        case "tools":
            # Unlike a chat completion's, a function is strict unless it says otherwise.
            usual = {"type": "function", "strict": False, "parameters": None}
            return {name: [usual | function for function in functions_of(value)]}
        case "tool_choice" if isinstance(value, str):
            return {name: value}
        case "tool_choice":
            return {name: {"type": "function", "name": value["function"]["name"]}}
    require(name in _AS_THEY_ARE)
    return {name: value}


def _build_items(message: Json) -> list[Json]:
    if turn := own_turn(message, "responses"):
        return turn
    role, parts = message["role"], parts_of(message)
    if role == "tool":
        output = "".join(part["text"] for part in parts)
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    is_text = all(part["type"] == "text" for part in parts)
    content = "".join(part["text"] for part in parts) if is_text else list(map(_part, parts))
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    said = {"type": "message", "role": role, "content": content}
    return [said, *calls] if content or not calls else calls


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    require(part["type"] == "image_url")
    image = {"url": part["image_url"]} if isinstance(part["image_url"], str) else part["image_url"]
    return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}


def _read_completion(reply: Json) -> Completion:
    texts: list[str] = []
    thoughts: list[str] = []
    calls, hosted, refusal = [], [], ""
    items = reply["output"]
    has_answer = any(one["type"] == "message" and one.get("phase") != "commentary" for one in items)
    for item in items:
        if item["type"] == "message":
            said = [part for part in item["content"] if part["type"] != "refusal"]
            refusal += "".join(part["refusal"] for part in item["content"] if part not in said)
            is_aside = has_answer and item.get("phase") == "commentary"
            (thoughts if is_aside else texts).append("".join(map(text_in, said)))
        elif item["type"] == "reasoning":
            thoughts += [part["text"] for part in item.get("content") or item.get("summary") or ()]
        elif item["type"] in ("function_call", "custom_tool_call"):
            arguments = item.get("arguments", item.get("input"))
            calls.append(tool_call(item["name"], arguments, item.get("call_id")))
        elif item["type"] in _HOSTED_CALLS:
            name = item.get("name") or item["type"].removesuffix("_call")
            hosted.append(tool_call(name, item.get("arguments") or item.get("action") or {}))
        elif item["type"] not in _UNSAID:
            raise unknown_part(item)
    usage = reply.get("usage") or {}
    return Completion(
        text="\n\n".join(filter(None, texts)),
        reasoning="\n\n".join(thoughts),
        calls=calls,
        hosted_calls=hosted,
        refusal=refusal,
        model=reply.get("model"),
        usage={
            **usage,
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
        echo=turn_echo("responses", items),
    )


def _assemble(events: list[Json]) -> Json:
    """The last event holds the whole reply. Some hosts leave its items, or all of it, out."""
    whole: Json = {}
    output: list[Json] = []
    done: list[Json] = []
    pieces: list[str] = []
    for event in events:
        kind = lookup(event, "type")
        if kind == "response.output_text.delta":
            pieces.append(as_text(event["delta"]))
        elif kind == "response.output_item.done":
            done.append(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            whole = event.get("response") or {}
            said = {"type": "message", "content": [{"type": "text", "text": "".join(pieces)}]}
            output += whole.get("output") or done or [said]
            done, pieces = [], []
    return whole | {"output": output}


def _gives(reply: Json) -> bool:
    return reply.get("object") == "response"


def _streams(event: Json) -> bool:
    return str(event.get("type")).startswith("response.")


PROTOCOL = Protocol(
    request=_build_request,
    completion=_read_completion,
    assemble=_assemble,
    gives=_gives,
    streams=_streams,
)
