"""A span: one timed piece of an application's work, with the messages that it took and gave."""

import ast
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.hashing import digest
from evalconf.core.messages import (
    first_of,
    last_text,
    parse_if_json,
    plain_json,
    read_fields,
    read_steps,
    unwrap_result,
)

# An event is one message of the model call that is its parent, sent apart from that call.
# A score did no work: it only brings its `fields` to a trace.
SpanKind = Literal["model", "tool", "retrieval", "event", "score", "other"]

SECOND = 10**9
_LAST_TIME = 2**63

_KINDS: dict[str, SpanKind] = {
    "chat": "model", "text_completion": "model", "generate_content": "model", "llm": "model",
    "completion": "model", "generation": "model", "chat_model": "model", "execute_tool": "tool",
    "tool": "tool", "retrieval": "retrieval", "retrieve": "retrieval", "retriever": "retrieval",
}  # fmt: skip

_SDK_METADATA = ("ls_", "lc_", "LANGSMITH_", "LANGCHAIN_", "langgraph_", "checkpoint_")
_SDK_METADATA_KEYS = ("attributes", "resourceAttributes", "scope", "usage_metadata")

_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_PROMPT_KEYS = ("messages", "contents", "input", "prompt", "prompts")
QUESTION_KEYS = (
    "input", "question", "query", "user_input", "user_message", "new_message", "message", "prompt",
    "text", "inputs",
)  # fmt: skip
ANSWER_KEYS = (
    "output", "answer", "final_output", "reply", "response", "result", "completion", "text",
    "content", "outputs", "raw",
)  # fmt: skip
_LITERAL_CHARACTERS = 100_000
_OBJECT_REPR = re.compile(r"[A-Z]\w+\(\w+=|<[\w.]+ object |\w+=['\"]")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_REPR_TOKEN = re.compile(rf"{_STRING}|[\[\](){{}}]|(?:^| )(\w+)=", re.DOTALL)
_REPR_FIELDS = ("role", "content", "tool_calls", "tool_call_id")
_LANGCHAIN_TYPE = re.compile(r"(ai|human|tool)(message(chunk)?)?", re.IGNORECASE)
_CUT_MESSAGES = re.compile(r'\s*[\[{].{0,200}"(role|messages|parts)"\s*:', re.DOTALL)


class TraceSpan(Struct, frozen=True, omit_defaults=True):
    """One timed piece of an application's work, whichever tool recorded it."""

    trace: str
    id: str
    parent: str = ""
    kind: SpanKind = "other"
    name: str = ""
    start: int = 0  # nanoseconds since 1970, or 0 where it is not known
    end: int = 0
    input: Any = None
    output: Any = None
    error: str | None = None  # not None where it failed
    call_id: str | None = None
    model: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    continues: bool = False  # the provider kept the history, so the input is only what is new
    is_cut: bool = False  # some of what was recorded of it was dropped
    turn: int = 0  # orders the calls of a log that has no times
    fields: dict[str, Any] = {}  # what it says of the whole trace, such as the session


def kind_named(name: Any) -> SpanKind:
    """The kind of span that a tracing tool's own word stands for."""
    return _KINDS.get(str(name).strip('"').lower(), "other")


def text_or_none(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def as_nanoseconds(value: Any) -> int:
    """Read a time from ISO 8601, or from a count since 1970 in any of the usual units."""
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            when = datetime.fromisoformat(value.removesuffix(" UTC"))
            value = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        number = int(value) if str(value).isdecimal() else float(value)
        unit = next((1000**n for n in (3, 2, 1) if number * 1000**n < _LAST_TIME), 1)
        return int(number * unit) if 0 <= number < _LAST_TIME else 0
    return 0


def as_count(value: Any) -> int | None:
    """A number of tokens, given as a number or as text. None for anything else."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 13 else None


def read_token_counts(*usages: Any) -> dict[str, Any]:
    """A span's `tokens_in` and `tokens_out`, from the first of these that has any."""
    for usage in map(parse_if_json, usages):
        if isinstance(usage, dict):
            read, written = (
                _count_tokens(usage, "input", "prompt"),
                _count_tokens(usage, "output", "completion"),
            )
            if read or written:
                return {"tokens_in": read, "tokens_out": written}
    return {}


def _count_tokens(usage: Mapping[str, Any], side: str, older: str) -> int | None:
    if side in usage:  # Langfuse counts each kind apart, as in `input_cache_read`
        parts = [key for key in usage if key.startswith(side) or key.endswith(f"_{side}_tokens")]
    elif f"{side}_tokens" in usage and f"{older}_tokens" not in usage:
        # Anthropic leaves out what was cached, as in `cache_read_input_tokens`.
        parts = [key for key in usage if key.endswith(f"{side}_tokens")]
    else:
        return as_count(first_of(usage, (f"{older}_tokens", f"{older}Tokens", f"{side}Tokens")))
    return sum(as_count(usage[key]) or 0 for key in parts)


def content_id(value: Any) -> str:
    """An id for something that has none, made from its content."""
    return digest(value)[-16:]


def without_unknown(**fields: Any) -> dict[str, Any]:
    """The fields that are neither None nor empty."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def keep_own_metadata(metadata: Any, *, is_outermost: bool) -> dict[str, Any]:
    """A span's metadata, less what an SDK added.

    Inner spans repeat schemas and state, so only their labels count.
    """
    metadata = parse_if_json(metadata)
    if not isinstance(metadata, dict):
        return {"value": metadata} if is_outermost and metadata not in (None, "", "null") else {}
    return {
        key: value
        for key, value in metadata.items()
        if key not in _SDK_METADATA_KEYS and not key.startswith(_SDK_METADATA)
        if is_outermost or not isinstance(value, dict | list)
    }


def score(name: Any, value: Any, comment: Any = None) -> dict[str, Any]:
    """What a user or an evaluator said of a trace. A whole number is filtered on as `0`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return without_unknown(name=str(name), value=value, comment=comment)


def decode_payload(value: Any) -> Any:
    """What a text holds, where it is JSON or Python's spelling of the same."""
    value = parse_if_json(value)
    is_literal = isinstance(value, str) and value.startswith(("{'", "[{'"))
    if is_literal and len(value) < _LITERAL_CHARACTERS:
        return _literal(value)
    return value


def _literal(text: str) -> Any:
    """Or else the text."""
    failures = ValueError, TypeError, SyntaxError, RecursionError, MemoryError, UndecidedError
    with suppress(*failures), warnings.catch_warnings(action="ignore"):
        return plain_json(ast.literal_eval(text))
    return text


def read_function_arguments(value: Any) -> Any:
    """A decorated function's `{args, kwargs}` as one mapping, or as its only argument."""
    value = decode_payload(value)
    if isinstance(value, dict) and value.keys() >= {"tags", "metadata", "kwargs"}:
        # As LangChain's callback has it.
        return decode_payload(first_of(value, ("inputs", "input_str", "query")))
    if not (isinstance(value, dict) and value and value.keys() <= {"args", "kwargs"}):
        return value
    unnamed, named = as_list(value.get("args")), read_fields(value.get("kwargs")) or {}
    if len(unnamed) == 1 and not named:
        return unnamed[0]
    return {"args": unnamed, **named} if unnamed else named


def read_prompt_messages(value: Any) -> list[Any]:
    """What a model was sent."""
    value, system = read_function_arguments(value), None
    if isinstance(value, dict) and "role" not in value:
        system = first_of(value, _SYSTEM_KEYS) or lookup(value, "config.system_instruction")
        inner = decode_payload(first_of(value, _PROMPT_KEYS))
        value = as_text(value) if inner is None and system is None else inner
    messages = [_said_by("user", one) for one in as_list(value) if not _is_tool_definition(one)]
    if system and lookup(messages, "0.role") != "system":
        system = decode_payload(system)
        return [{"role": "system", "content": lookup(system, "parts") or system}, *messages]
    return messages


def read_reply_messages(value: Any) -> list[Any]:
    """What a model gave. JSON that holds no message is its text."""
    inner = decode_payload(value)
    if isinstance(inner, dict):
        if "generations" in inner:  # LangChain's: for each prompt, a list of choices
            first = lookup(inner, "generations.0.0") or lookup(inner, "generations.0")
            return read_reply_messages(lookup(first, "message") or lookup(first, "text"))
        if inner.keys() & {"choices", "candidates"} or _is_message(inner):
            return [inner]
        if isinstance(inner.get("content"), list) or inner.get("tool_calls"):
            return [{"role": "assistant", **inner}]
        for key in ("output", "messages"):
            if key in inner and (len(inner) == 1 or _is_message(lookup(inner, f"{key}.0"))):
                return read_reply_messages(inner[key])
    elif isinstance(inner, list) and inner and all(map(_is_message, inner)):
        inner = [_with_calls_listed(one) for one in inner]
        # Several whole replies are choices, of which an application uses the first.
        are_choices = all("finish_reason" in one for one in inner)
        return inner[:1] if are_choices else inner
    elif lookup(inner, "0.toolName"):
        return [{"role": "assistant", "tool_calls": inner}]
    return [] if value in (None, []) else [_said_by("assistant", as_text(value))]


def _said_by(role: str, message: Any) -> Any:
    if not isinstance(message, str):
        return _with_calls_listed(message)
    if message.startswith("role='"):
        return _parse_printed_message(message)
    if isinstance(parse_if_json(message), str) and _CUT_MESSAGES.match(message):
        raise UndecidedError("its messages are cut off, as by a limit on an attribute's length")
    return {"role": role, "content": message}


def _with_calls_listed(message: Any) -> Any:
    """Koog gives each tool call a message, with the call as its content and any role."""
    calls = parse_if_json(lookup(message, "content")) if isinstance(message, dict) else None
    if not (isinstance(calls, list) and calls and message.get("role") in ("assistant", "tool")):
        return message
    if all(lookup(one, "type") == "function" and lookup(one, "id") for one in calls):
        return {"role": "assistant", "tool_calls": calls}
    return message


def _parse_printed_message(text: str) -> dict[str, Any]:
    """From `role='user' content='Hi' name=None`, as Agno's are traced."""
    starts, depth = [], 0
    for token in _REPR_TOKEN.finditer(text):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if token[1] and not depth:
            starts.append(token)
    ends = [*(token.start() for token in starts[1:]), len(text)]
    return {
        token[1]: _literal(text[token.end() : end])
        for token, end in zip(starts, ends, strict=True)
        if token[1] in _REPR_FIELDS
    }


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return (
        value.get("object") == "response"
        or ("role" in value and not value.keys().isdisjoint(("content", "parts", "contents")))
        or value.get("role") == "assistant"
        or kind in ("reasoning", "constructor", "tool_use")
        or bool(_LANGCHAIN_TYPE.fullmatch(kind))
        or kind.endswith("_call")
        or bool(lookup(value, "message.role") or lookup(value, "content.role"))
    )


def _is_tool_definition(message: Any) -> bool:
    """Langfuse lists the tools that a model may call among its messages."""
    if lookup(message, "role") != "tool" or "tool_call_id" in message:
        return False
    content = message.get("content")
    return isinstance(content, dict) and (
        content.get("type") == "function" or "input_schema" in content
    )


def find_text_said(value: Any, role: str, keys: tuple[str, ...]) -> str | None:
    """The text in what an application as a whole took or gave. None where that is not plain."""
    value = read_function_arguments(value)
    if isinstance(value, str):
        is_dump = _OBJECT_REPR.match(value) or _CUT_MESSAGES.match(value)
        return None if is_dump or not value.strip() else value
    messages = value.get("messages", value) if isinstance(value, dict) else value
    if any(map(_is_message, as_list(messages))):
        with suppress(UndecidedError):
            return last_text(read_steps(messages)[-1 if role == "assistant" else 0 :], role)
        return None
    if not isinstance(value, dict):
        return None
    inner = first_of(value, keys)
    if inner is None and role == "user" and len(value) == 1:
        (inner,) = value.values()
    return None if inner is None else find_text_said(inner, role, keys)


def read_tool_result(value: Any) -> tuple[Any, bool]:
    """What a tool gave, and whether that is marked as a failure."""
    inner = decode_payload(value)
    if isinstance(inner, dict) and inner.keys() - {"kwargs"} == {"output"}:
        value = inner = inner["output"]
    fields = read_fields(inner) or {}
    if "tool_call_id" in fields and "content" in fields:  # LangChain's message of the result
        return unwrap_result(fields["content"]), fields.get("status") == "error"
    text = unwrap_result(inner)
    return (text if isinstance(text, str) else value), False
