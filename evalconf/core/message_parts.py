"""What a message holds, read from any SDK's shape: texts, tool calls, results and passages."""

import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import orjson

from evalconf.core import limits
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.json_files import STORABLE_INTEGERS, load_exactly
from evalconf.core.secrets import safe_message
from evalconf.core.steps import TEXT_KEYS, Passage, ToolCall
from evalconf.core.text import storable

CALL_ID_KEYS = (
    "call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "tool_id", "id",
)  # fmt: skip
NAME_KEYS = ("name", "tool_name", "toolName", "tool", "function_name", "function")
_WRAPPERS = ("tool_call", "function", "custom", "toolUse", "functionCall", "function_call")
_ARGUMENT_KEYS = (
    "arguments", "args", "input", "kwargs", "parameters", "params", "inputs", "tool_input",
    "toolInput", "tool_args", "tool_arguments", "input_parameters", "tool_kwargs",
)  # fmt: skip
_CALL_RESULT_KEYS = ("result", "output", "tool_output")
_KNOWN_CALL_KEYS = {
    *CALL_ID_KEYS, *NAME_KEYS, *_ARGUMENT_KEYS, *_CALL_RESULT_KEYS,
    "type", "kind", "index", "status", "error", "is_error", "isError",
}  # fmt: skip

_TEXTS = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "function", "invalid_tool_call"}
_RESULT_ENDINGS = ("tool_result", "_call_output", "_call_response", "_call_result", "tool_error")
_RESULT_KEYS = ("output", "response", "result", "content", "error")
_AI_SDK_FAILURES = ("error-text", "error-json", "execution-denied")
_AI_SDK_OUTPUTS = ("text", "json", "content", *_AI_SDK_FAILURES)
_MEDIA = {
    "image": "image", "image_url": "image", "input_image": "image", "audio": "audio",
    "audio_url": "audio", "input_audio": "audio", "video": "video", "video_url": "video",
    "file": "file", "input_file": "file", "document": "file", "document_url": "file",
    "blob": "file", "uri": "file", "binary": "file", "inline_data": "file", "inlineData": "file",
    "file_data": "file", "fileData": "file", "container_upload": "file", "text_plain": "file",
}  # fmt: skip
# What a model thinks is not what it said, and the rest is bookkeeping.
_UNSAID = {
    "thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoningContent",
    "cachePoint", "mcp_list_tools", "item_reference", "compaction", "step_start", "source",
    "source_url", "source_document", "tool_approval_request", "tool_approval_response",
}  # fmt: skip
# Bedrock and Gemini name a part's type by its only key.
_TYPE_BY_KEY = {
    "toolUse": "tool_use", "functionCall": "tool_use", "function_call": "tool_use",
    "toolResult": "tool_result", "functionResponse": "tool_result",
    "function_response": "tool_result", "text": "text",
    **{key: key for key in (*_MEDIA, *sorted(_UNSAID))},
}  # fmt: skip

_REF_KEYS = ("ref", "id", "id_", "source")


class Call(NamedTuple):
    """A tool call as it was read, with the id by which its result is found."""

    id: str | None
    step: ToolCall
    has_run: bool = False  # it was logged with its result, which no message then brings


def read_tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    """Read tool calls from an SDK's shape, `{name, arguments}`, or bare names."""
    return tuple(call.step for call in read_calls(calls))


def are_logged_calls(value: Any) -> bool:
    """Whether it is a list of evalconf's own steps of the kind `tool`."""
    steps = value if isinstance(value, list) else []
    return bool(steps) and all(isinstance(s, dict) and s.get("kind") == "tool" for s in steps)


def read_calls(calls: Any) -> list[Call]:
    if calls and not isinstance(calls, list | tuple):
        raise UndecidedError("tool_calls must be a list of {name, arguments}")
    return [read_call(call) for call in calls or ()]


def read_call(call: Any) -> Call:
    fields = {"name": call} if isinstance(call, str) else read_fields(call) or {}
    for key in _WRAPPERS:
        if inner := read_fields(fields.get(key)):
            fields = fields | {name: value for name, value in inner.items() if value is not None}
    name = first_of(fields, NAME_KEYS)
    # Arguments under a key that is not known would let a forbidden call pass.
    unread = not _has_arguments(fields) and any(
        value is not None and key not in _KNOWN_CALL_KEYS and key not in _WRAPPERS
        for key, value in fields.items()
    )
    if not isinstance(name, str) or not name or unread:
        raise not_understood_error("a tool call", call)
    result = plain_json(first_of(fields, _CALL_RESULT_KEYS))
    has_failed = is_failure(fields) or is_failure(read_fields(fields.get("tool_output")) or {})
    step = ToolCall(clean_text(name), _read_arguments(fields), result, has_failed)
    return Call(call_id(fields), step, has_run=result is not None)


def find_names_called(value: Any, depth: int = 0) -> Iterator[str]:
    """The names of whatever looks like a call, anywhere in a value whose shape is not known."""
    if depth > limits.NESTING:
        return
    if isinstance(value, dict):
        name = first_of(value, NAME_KEYS)
        if isinstance(name, str) and _has_arguments(value) and "description" not in value:
            yield name
            return
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            yield from find_names_called(inner, depth + 1)


def _has_arguments(fields: dict[str, Any]) -> bool:
    return not fields.keys().isdisjoint(_ARGUMENT_KEYS)


def call_id(fields: dict[str, Any]) -> str | None:
    # One that is a list may also come as JSON.
    found = parse_if_json(first_of(fields, CALL_ID_KEYS))
    return clean_text(str(found)) if found not in (None, "") else None


def is_failure(fields: dict[str, Any]) -> bool:
    """Whether a call or its result is marked as failed. What a result says is not a mark."""
    marked = any(fields.get(key) for key in ("is_error", "isError", "error"))
    return marked or fields.get("status") in ("error", "failed")


def _read_arguments(fields: dict[str, Any]) -> Any:
    for key in _ARGUMENT_KEYS:
        # Text that is no JSON is a finding, so it is kept.
        arguments = plain_json(parse_if_json(fields.get(key)))
        if isinstance(arguments, list) and arguments and key != "arguments":
            raise not_understood_error("a tool call whose arguments have no names", fields)
        if arguments and arguments != "null":
            return arguments
    return {}


class ToolResult(NamedTuple):
    id: str | None
    name: str | None
    value: Any
    error: bool


Part = str | Call | ToolResult


def read_parts(content: Any) -> Iterator[Part]:
    """Read a message's content as texts, tool calls and their results."""
    if content is None:
        return
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(part, str):
            yield clean_text(part)
        else:
            yield from _read_typed_part(part)


def _read_typed_part(part: Any) -> Iterator[Part]:
    fields = read_fields(part) or {}
    kind = fields.get("type")
    if kind is None and (key := next((k for k in _TYPE_BY_KEY if fields.get(k) is not None), "")):
        kind = "thinking" if fields.get("thought") else _TYPE_BY_KEY[key]
        fields = read_fields(fields[key]) or fields
    kind = kind.replace("-", "_") if isinstance(kind, str) else ""
    if kind in _TEXTS:
        text = first_of(fields, ("text", "content", "refusal"))
        if not isinstance(text, str | None):
            raise not_understood_error("a text", part)
        yield clean_text(text or "")
    elif kind.endswith(_RESULT_ENDINGS):
        yield read_result(fields)
    elif kind in _CALLS or kind.endswith("_call"):
        yield read_call(fields) if first_of(fields, NAME_KEYS) else _read_hosted_call(kind, fields)
    elif kind in _MEDIA:
        yield f"[{_MEDIA[kind]}]"
    elif kind == "search_result":
        yield from read_parts(fields.get("content"))
    elif kind not in _UNSAID and "reasoning" not in kind.lower() and not kind.startswith("data_"):
        raise not_understood_error("a part of a message", part)


def _read_hosted_call(kind: str, fields: dict[str, Any]) -> Call:
    """A tool that the provider runs, such as `web_search_call`, is named by its type."""
    if kind in _CALLS or kind.endswith(("tool_call", "function_call")):
        return read_call(fields)
    results = ("results", "outputs", "result")
    others = {"type", "id", "call_id", "status", *results}
    given = {key: value for key, value in fields.items() if key not in others and value is not None}
    arguments = read_fields(given.get("action")) or given
    name, result = kind.removesuffix("_call"), first_of(fields, results)
    call = read_call(fields | {"name": name, "arguments": arguments, "result": result})
    return call._replace(has_run="call_id" not in fields)


def read_result(fields: dict[str, Any]) -> ToolResult:
    name, value = first_of(fields, NAME_KEYS), plain_json(first_of(fields, _RESULT_KEYS))
    name = name if isinstance(name, str) else None
    has_failed = is_failure(fields)
    if "toolCallId" in fields and isinstance(value, dict) and value.get("type") in _AI_SDK_OUTPUTS:
        has_failed = has_failed or value["type"] in _AI_SDK_FAILURES
        value = first_of(value, ("value", "reason"))
    return ToolResult(call_id(fields), name, unwrap_result(value), has_failed)


def unwrap_result(result: Any) -> Any:
    """A result that came as blocks of text is that text. Any other stays as it is."""
    if isinstance(result, list) and result and all(map(_is_text_block, result)):
        return "\n".join(block["text"] for block in result)
    return result


def _is_text_block(block: Any) -> bool:
    if not isinstance(block, dict) or not isinstance(block.get("text"), str):
        return False
    return len(block) == 1 or block.get("type") in ("text", "input_text", "output_text")


def read_passages(passages: Any) -> tuple[Passage, ...] | None:
    """Read passages from `{ref, text}`, documents or bare texts.

    None is where nothing is said of retrieval.
    """
    if passages is None or (isinstance(passages, str) and not passages):
        return None
    listed = passages if isinstance(passages, list | tuple) else [passages]
    return tuple(_read_passage(one, number) for number, one in enumerate(listed, 1))


def _read_passage(one: Any, number: int) -> Passage:
    fields = {"text": one} if isinstance(one, str) else read_fields(one) or {}
    fields = read_fields(fields.get("document") or fields.get("node")) or fields
    ref, text = first_of(fields, _REF_KEYS), first_of(fields, TEXT_KEYS)
    # An id alone is a passage, but beside other keys it may hide the text.
    is_ref_alone = ref is not None and fields.keys() <= {*_REF_KEYS, "score"}
    if text is None and not is_ref_alone and not fields.keys() & {"ref", "text"}:
        held = safe_message(ascii(one))
        raise UndecidedError(f"retrieved must be a list of {{ref, text}}, but holds {held:.80}")
    if ref is None:
        ref = first_of(read_fields(fields.get("metadata")) or {}, _REF_KEYS)
    ref, text = f"passage-{number}" if ref is None else ref, "" if text is None else text
    return Passage(as_text(plain_json(ref)), as_text(plain_json(text)))


def clean_text(text: str) -> str:
    """An output in the form that cases have, so that a check compares like with like."""
    if len(text) > limits.RESPONSE_BYTES:
        raise too_large_error()
    return unicodedata.normalize("NFC", storable(text))


def too_large_error() -> UndecidedError:
    most = limits.RESPONSE_BYTES // limits.MIB
    return UndecidedError(f"the response is over the limit of {most} MiB")


def not_understood_error(what: str, value: Any) -> UndecidedError:
    try:
        shown = storable(reprlib.repr(value))[:120]
    except ValueError:  # a number with thousands of digits
        shown = type(value).__name__
    return UndecidedError(f"{what} has a shape that is not understood: {shown}")


def read_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a mapping, an SDK's object or LangChain's serialised form, or else None."""
    if isinstance(value, dict):
        is_serialised = "lc" in value and isinstance(value.get("kwargs"), dict)
        if is_serialised and isinstance(path := value.get("id"), list) and path:
            return {"type": path[-1], **value["kwargs"]}
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, msgspec.Struct):
        return dict(msgspec.to_builtins(value))
    if isinstance(value, str | type) or callable(value):
        return None
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if names := getattr(value, "__dataclass_fields__", None) or getattr(value, "__dict__", None):
        return {name: getattr(value, name) for name in names if not name.startswith("_")} or None
    return None


def first_of(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def parse_if_json(value: Any) -> Any:
    """What a text holds if it is a JSON object or list, also one that was encoded twice."""
    inner = value
    while isinstance(inner, str) and inner.lstrip()[:1] in ("{", "[", '"'):
        try:
            inner = load_exactly(inner)
        except orjson.JSONDecodeError:
            break
    return value if isinstance(inner, str) else inner


def plain_json(value: Any, depth: int = 0) -> Any:
    """The value as JSON can hold it, with each text cleaned."""
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if depth > limits.NESTING:
        raise UndecidedError(f"a value is nested deeper than the limit of {limits.NESTING}")
    if value is None or type(value) in (bool, float):
        return value
    if type(value) is int:
        if value not in STORABLE_INTEGERS:
            raise UndecidedError("a number is too large for JSON")
        return value
    if isinstance(value, dict):
        return {clean_text(str(key)): plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item, depth + 1) for item in value]
    try:
        return plain_json(msgspec.to_builtins(value, enc_hook=_unpacked), depth + 1)
    except (TypeError, RecursionError):
        raise UndecidedError(f"a {type(value).__name__} is neither text nor JSON") from None


def _unpacked(value: Any) -> Any:
    if isinstance(value, int | float):  # a subclass, as numpy has them
        return float(value) if isinstance(value, float) else int(value)
    if (fields := read_fields(value)) is None:
        raise TypeError
    return fields
