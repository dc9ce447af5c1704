"""The messages of Pydantic AI, AutoGen, LlamaIndex and the AI SDK, as those of the chat API."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

from evalconf.core.case import Fields
from evalconf.core.fields import as_text
from evalconf.core.message_parts import (
    call_id,
    first_of,
    not_understood_error,
    plain_json,
    read_fields,
)

_PYDANTIC_ROLES = {
    "system-prompt": "system", "retry-prompt": "system", "retry-feedback": "system",
    "user-prompt": "user",
}  # fmt: skip
_PYDANTIC_UNSAID = {
    "thinking", "compaction", "instruction", "instruction-digest", "instruction-baseline",
    "capability",
}  # fmt: skip
_LLAMA_INDEX_TYPES = {"cache": "cachePoint", "citable": "search_result"}
_AUTOGEN_SAID = {
    "TextMessage", "MultiModalMessage", "StopMessage", "HandoffMessage", "StructuredMessage",
    "UserMessage", "AssistantMessage", "ToolCallRequestEvent", "CodeGenerationEvent",
}  # fmt: skip
_AUTOGEN_RESULTS = {"ToolCallExecutionEvent", "FunctionExecutionResultMessage"}
_AUTOGEN_UNSAID = {
    "ThoughtEvent", "MemoryQueryEvent", "UserInputRequestedEvent", "SelectSpeakerEvent",
    "SelectorEvent", "ModelClientStreamingChunkEvent",
}  # fmt: skip


def as_chat(message: Fields, call_ids: Collection[str]) -> list[Fields]:
    """Turn a framework's message into those of the chat API. Any other is left as it is.

    `call_ids` are those of the calls before it.
    """
    if message.get("kind") in ("request", "response") and "parts" in message:
        return list(_from_pydantic_ai(message))
    if "role" not in message and isinstance(message.get("type"), str):
        return _from_autogen(message, call_ids)
    if "blocks" in message and not message.get("content"):
        return [_from_llama_index(message)]
    if message.get("tool_responses"):  # AutoGen 0.2 and AG2
        return _each(message["tool_responses"])
    if message.get("toolInvocations") or any(map(_ui_call, _ui_parts(message))):
        return list(_from_ui_message(message))
    return [message]


def _each(items: Any) -> list[Fields]:
    found = [read_fields(one) for one in items] if isinstance(items, list | tuple) else [None]
    if None in found:
        raise not_understood_error("a list of parts", items)
    return [one for one in found if one is not None]


def _result(fields: Fields, value: Any, *, is_error: bool) -> Fields:
    name = first_of(fields, ("tool_name", "toolName", "name"))
    ids = {"tool_call_id": call_id(fields), "name": name}
    return {"role": "tool", **ids, "content": value, "is_error": is_error}


def _from_pydantic_ai(message: Fields) -> Iterator[Fields]:
    parts = map(_convert_pydantic_part, _each(message["parts"]))
    for role, group in groupby(filter(None, parts), lambda one: one["role"]):
        if role == "assistant":  # one reply
            yield {"role": role, "content": [one["content"] for one in group]}
        else:
            yield from group


def _convert_pydantic_part(part: Fields) -> Fields | None:
    kind, content = str(part.get("part_kind")), part.get("content")
    if kind in ("tool-call", "builtin-tool-call"):
        return {"role": "assistant", "content": part | {"type": "tool_call"}}
    if kind in ("tool-return", "builtin-tool-return"):
        return _result(part, content, is_error=part.get("outcome", "success") != "success")
    if kind == "retry-prompt" and part.get("tool_name"):
        return _result(part, content, is_error=True)
    if kind in ("text", "file"):
        return {"role": "assistant", "content": {"type": kind, "content": content}}
    if kind == "speech":
        return {"role": part.get("speaker"), "content": part.get("transcript") or "[audio]"}
    if kind == "user-prompt" and isinstance(content, list | tuple):
        return {"role": "user", "content": list(map(_pydantic_input, content))}
    if kind in _PYDANTIC_ROLES:
        return {"role": _PYDANTIC_ROLES[kind], "content": as_text(plain_json(content))}
    if kind not in _PYDANTIC_UNSAID:
        raise not_understood_error("a part of a message", part)
    return None


def _pydantic_input(item: Any) -> Any:
    if (fields := read_fields(item)) is None:
        return item
    kind = str(fields.get("kind"))
    if kind.endswith("-content"):
        return fields.get("content")
    return {"type": {"cache-point": "cachePoint", "uploaded-file": "file"}.get(kind, kind)}


def _from_autogen(message: Fields, call_ids: Collection[str]) -> list[Fields]:
    kind, content = message["type"].partition("[")[0], message.get("content")
    if kind in _AUTOGEN_UNSAID:
        return []
    if kind in _AUTOGEN_RESULTS:
        return [{"role": "tool", **one} for one in _each(content)]
    if kind == "ToolCallSummaryMessage":
        # It repeats the events before it, where those were kept.
        calls, results = (
            [one for one in _each(message.get(key, ())) if call_id(one) not in call_ids]
            for key in ("tool_calls", "results")
        )
        made = [{"role": "assistant", "tool_calls": calls}] if calls else []
        answered = [{"role": "tool", **one} for one in results]
        return [*made, *answered, {"role": "assistant", "content": content}]
    if kind == "CodeExecutionEvent":
        ran = read_fields(message.get("result")) or {}
        call = {"name": "execute_code", "result": ran.get("output"), "error": ran.get("exit_code")}
        return [{"role": "assistant", "tool_calls": [call]}]
    if kind not in _AUTOGEN_SAID or "source" not in message:
        return [message]
    is_user = kind == "UserMessage" or message["source"] in ("user", "user_proxy")
    if kind == "StructuredMessage":
        content = as_text(plain_json(content))
    elif isinstance(content, list | tuple) and kind in ("AssistantMessage", "ToolCallRequestEvent"):
        return [{"role": "assistant", "tool_calls": content}]
    elif isinstance(content, list | tuple):
        content = [one if isinstance(one, str) else {"type": "image"} for one in content]
    return [{**message, "role": "user" if is_user else "assistant", "content": content}]


def _from_llama_index(message: Fields) -> Fields:
    rest = {key: value for key, value in message.items() if key != "blocks"}
    parts = list(map(_llama_index_part, _each(message["blocks"])))
    if message.get("role") not in ("tool", "function"):
        return rest | {"content": parts}
    extra = read_fields(message.get("additional_kwargs")) or {}
    texts = [one.get("text") or f"[{one['type']}]" for one in parts if one.get("text") != ""]
    return _result(extra, "\n".join(map(str, texts)), is_error=False)


def _llama_index_part(block: Fields) -> Fields:
    kind = str(block.get("block_type", block.get("type")))
    if kind == "citation":
        return _llama_index_part(read_fields(block.get("cited_content")) or {})
    if kind == "citable":
        block = block | {"content": list(map(_llama_index_part, _each(block.get("content"))))}
    return block | {"type": _LLAMA_INDEX_TYPES.get(kind, kind)}


def _ui_parts(message: Fields) -> list[Any]:
    return list(parts) if isinstance(parts := message.get("parts"), list | tuple) else []


def _ui_call(part: Any) -> Fields | None:
    """A part of the AI SDK's UIMessage that holds a call and its result."""
    fields = read_fields(part) or {}
    if (kind := str(fields.get("type"))) == "tool-invocation":  # version 4
        return read_fields(fields.get("toolInvocation"))
    if "state" in fields and (kind == "dynamic-tool" or kind.startswith("tool-")):
        return {"toolName": kind.removeprefix("tool-"), **fields}
    return None


def _from_ui_message(message: Fields) -> Iterator[Fields]:
    """One such message holds several replies of the model, which `step-start` or `step` parts."""
    parts = _ui_parts(message)
    ids = {call_id(call) for call in map(_ui_call, parts) if call}
    listed = [
        {"type": "tool-invocation", "toolInvocation": call}
        for call in _each(message.get("toolInvocations") or ())
        if call_id(call) not in ids
    ]
    said: list[Any] = []
    results: list[Fields] = []
    step = None
    for part in [*listed, *(parts or [message.get("content") or ""])]:
        call = _ui_call(part)
        if results and (call is None or call.get("step") != step):
            yield from [{"role": "assistant", "content": said}, *results]
            said, results = [], []
        if call is None:
            said.append(part)
            continue
        step, arguments = call.get("step"), first_of(call, ("input", "args", "rawInput"))
        made = {"id": call_id(call), "name": call.get("toolName"), "arguments": arguments}
        said.append({"type": "tool_call", **made})
        has_failed = call.get("state") in ("output-error", "output-denied")
        value = first_of(call, ("output", "result", "errorText"))
        results.append(_result(call, value, is_error=has_failed))
    yield from [{"role": "assistant", "content": said}, *results]
