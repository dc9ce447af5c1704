"""The one reader of conversations: messages in any SDK's shape as steps, and steps as messages.

First come the parts of a message (texts, tool calls, results and passages), then whole lists of
messages, and last the frameworks whose messages are first made into those of the chat API.
"""

import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import orjson
from msgspec.structs import replace

from evalconf.core import limits
from evalconf.core.case import Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.json_files import STORABLE_INTEGERS, load_exactly
from evalconf.core.secrets import safe_message
from evalconf.core.steps import TEXT_KEYS, Message, Passage, Step, ToolCall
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

_ROLES = {
    "user": "user", "human": "user", "assistant": "assistant", "ai": "assistant",
    "model": "assistant", "system": "system", "developer": "system", "tool": "tool",
    "function": "tool", "chatbot": "assistant",
}  # fmt: skip
_CONTENT_KEYS = ("content", "parts", "contents", "text")
_CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls")
_KNOWN_KEYS = {*_CONTENT_KEYS, *_CALL_KEYS, "function_call", "refusal", "additional_kwargs"}
_MAY_LIST_CALLS = re.compile(r"tool.|.tool|call|action|invocation", re.IGNORECASE)
_OFFERS_TOOLS = ("tools", "functions", "available_tools", "tool_definitions")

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
    """Read a tool call in any SDK's shape. A bare text is a tool's name."""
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
    """What a tool returned, with what tells which call it answers."""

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
        return plain_json(msgspec.to_builtins(value, enc_hook=_unpack), depth + 1)
    except (TypeError, RecursionError):
        raise UndecidedError(f"a {type(value).__name__} is neither text nor JSON") from None


def _unpack(value: Any) -> Any:
    if isinstance(value, int | float):  # a subclass, as numpy has them
        return float(value) if isinstance(value, float) else int(value)
    if (fields := read_fields(value)) is None:
        raise TypeError
    return fields


def read_steps(messages: Any) -> tuple[Step, ...]:
    """Read messages as steps, in which each tool call holds its result.

    A shape that is not understood is an UndecidedError.
    """
    return tuple(Conversation(messages).steps)


def last_text(steps: Sequence[Step], role: str = "assistant") -> str | None:
    """The last thing that this role said."""
    said = (step for step in reversed(steps) if isinstance(step, Message) and step.role == role)
    return next((message.text for message in said), None)


class Conversation:
    """Steps, built from messages as they are added."""

    def __init__(self, messages: Any) -> None:
        self.steps: list[Step] = []
        self.call_ids: dict[int, str] = {}  # by the step's place
        # Logs reuse ids, so a result belongs to a call of the latest turn where it can.
        self._turn: dict[int, ToolCall] = {}
        self._overdue: dict[str, tuple[int, ToolCall]] = {}
        self._answered = False
        self._is_waiting = False  # for the result of the latest call
        self.add(messages)

    def add(self, messages: Any) -> None:
        messages = parse_if_json(messages)
        if isinstance(messages, str):
            raise UndecidedError("messages must be a list of {role, content}, but is a text")
        for number, message in enumerate(_walk_messages(messages, 0), 1):
            try:
                fields = read_fields(message)
                for one in as_chat(fields, self.call_ids.values()) if fields else [message]:
                    self._add_message(one)
            except UndecidedError as error:
                raise UndecidedError(f"message {number}: {error}") from None

    def _add_message(self, message: Any) -> None:
        fields = read_fields(message) or {}
        role = _role(fields)
        if role is None and "type" in fields:  # an item of OpenAI's responses, such as a call
            self._add_parts("assistant", read_parts(fields))
        elif fields.get("kind") in ("message", "tool", "retrieval"):
            self.steps.append(_own_step(fields))
        elif role == "tool":
            self._add_parts(role, _read_results(fields))
        elif role not in _ROLES and any(c.name == fields.get("role") for c in self._turn.values()):
            # Some logs give a result its tool's name for a role.
            self._add_result(
                read_result({"name": fields["role"], "content": fields.get("content")})
            )
        elif role is None or not (fields.keys() & _KNOWN_KEYS or len(fields) == 1):
            raise not_understood_error("it", message)
        else:
            parts = list(_read_message_parts(fields))
            if role == "assistant":
                self._end_turn()
            if role not in ("user", "system"):
                _refuse_other_calls(fields, parts)
            self._add_parts(role, parts)

    def _add_parts(self, role: str, parts: Iterable[Part]) -> None:
        """What a message says comes before what it calls, and after the results that it holds."""
        texts: list[str] = []
        calls: list[Call] = []
        for part in parts:
            if isinstance(part, ToolResult):
                self._add_said(role, texts, calls)
                texts, calls = [], []
                self._add_result(part)
            elif isinstance(part, Call):
                calls.append(part)
            else:
                texts.append(part)
        self._add_said(role, texts, calls)

    def _add_said(self, role: str, texts: list[str], calls: list[Call]) -> None:
        # A reply is cut into blocks at each citation, even within a sentence.
        if text := ("" if role == "assistant" else "\n").join(texts):
            self.steps.append(Message(role, text))
        if calls and self._answered:
            self._end_turn()
        for call in calls:
            if call.id:
                self.call_ids[len(self.steps)] = call.id
            self._turn[len(self.steps)] = call.step
            self.steps.append(replace(call.step, parallel=True) if self._is_waiting else call.step)
            self._is_waiting = self._is_waiting or not call.has_run

    def _end_turn(self) -> None:
        ids = self.call_ids
        self._overdue |= {ids[at]: (at, call) for at, call in self._turn.items() if at in ids}
        self._turn, self._answered, self._is_waiting = {}, False, False

    def _add_result(self, result: ToolResult) -> None:
        self._answered = True
        if found := self._take_call(result):
            at, _ = found
            self.steps[at] = replace(self.steps[at], result=result.value, error=result.error)
            # Some logs give each call of one reply a message of its own.
            for later in range(at + 1, len(self.steps)):
                if isinstance(step := self.steps[later], ToolCall) and step.parallel is not True:
                    self.steps[later] = replace(step, parallel=True)
        else:
            self.steps.append(
                Message("tool", "" if result.value is None else as_text(result.value))
            )

    def _take_call(self, result: ToolResult) -> tuple[int, ToolCall] | None:
        fitting = (
            at
            for at, call in self._turn.items()
            if result.name in (None, call.name) and not (result.id and at in self.call_ids)
        )
        same_id = [at for at in self._turn if result.id and self.call_ids.get(at) == result.id]
        same_name = (at for at in same_id if self._turn[at].name == result.name)
        at = next(same_name, same_id[0]) if same_id else next(fitting, None)
        return self._overdue.pop(result.id or "", None) if at is None else (at, self._turn.pop(at))


def _walk_messages(value: Any, depth: int) -> Iterator[Any]:
    """Also from a whole response, a list of lists, and LangChain's pairs of role and text."""
    if depth > limits.NESTING:
        raise UndecidedError(f"messages are nested deeper than the limit of {limits.NESTING}")
    if (fields := read_fields(value)) is not None:
        inner = None if "role" in fields else _find_inner_messages(fields)
        yield from [fields] if inner is None else _walk_messages(inner, depth + 1)
    elif not isinstance(value, list | tuple):
        if value is not None or depth > 0:
            yield value
    elif len(value) == 2 and isinstance(value[0], str) and value[0].lower() in _ROLES:
        yield {"role": value[0], "content": value[1]}
    else:
        for item in value:
            yield from _walk_messages(item, depth + 1)


def _find_inner_messages(fields: dict[str, Any]) -> Any:
    if isinstance(choices := first_of(fields, ("choices", "candidates")), list):
        return choices[:1]
    if fields.get("object") == "response":
        return fields.get("output") or []
    if "type" in fields and (data := read_fields(fields.get("data"))) and "content" in data:
        return {"type": fields["type"], **data}
    if "parts" in (content := read_fields(fields.get("content")) or {}):
        return content
    if "stop_reason" in fields and "messages" in fields:  # AutoGen's TaskResult
        return fields["messages"]
    return read_fields(fields.get("message"))


def _role(fields: dict[str, Any]) -> str | None:
    if isinstance(role := fields.get("role"), str):
        return _ROLES.get(role.lower()) or clean_text(role).lower()
    if isinstance(kind := fields.get("type"), str) and "function" not in fields:
        return _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    return None


def _read_message_parts(fields: dict[str, Any]) -> Iterator[Part]:
    extra = read_fields(fields.get("additional_kwargs")) or {}
    listed = _listed_calls(fields) or _listed_calls(extra)
    ids = {call.id for call in listed if call.id}
    content = first_of(fields, _CONTENT_KEYS) or fields.get("refusal") or extra.get("refusal")
    for part in read_parts(content):
        # LangChain keeps a call both in the content and in a list.
        if not (isinstance(part, Call) and (part.id in ids or part in listed)):
            yield part
    yield from listed


def _refuse_other_calls(fields: dict[str, Any], parts: list[Part]) -> None:
    """A call under a key that is not read would get past a ban."""
    read = {part.step.name for part in parts if isinstance(part, Call)}
    for key, value in (fields | (read_fields(fields.get("additional_kwargs")) or {})).items():
        if not value or key in (*_CALL_KEYS, "function_call", "additional_kwargs", *_OFFERS_TOOLS):
            continue
        is_list_of_calls = isinstance(value, list | tuple) and _MAY_LIST_CALLS.search(str(key))
        if (is_list_of_calls and not read) or not read.issuperset(find_names_called(value)):
            raise not_understood_error(
                f"its '{clean_text(str(key))}', which may hold tool calls,", value
            )


def _listed_calls(fields: dict[str, Any]) -> list[Call]:
    calls = [call for key in _CALL_KEYS for call in read_calls(parse_if_json(fields.get(key)))]
    single = fields.get("function_call")
    return calls or ([read_call(single)] if single else [])


def _read_results(fields: dict[str, Any]) -> Iterable[Part]:
    """A tool's message is one result, or holds several as its parts."""
    content = first_of(fields, ("parts", "content"))
    if isinstance(content, list) and "tool_call_id" not in fields:
        try:
            parts = list(read_parts(content))
        except UndecidedError:  # a list that the tool returned
            parts = []
        if any(isinstance(part, ToolResult) for part in parts):
            return parts
    # Beside the id of its call, or LangChain's `type`, `id` names the message itself.
    own = {"id": None} if "type" in fields else {}
    return [read_result(fields | own | {"content": content})]


def _own_step(fields: dict[str, Any]) -> Step:
    try:
        step: Step = msgspec.convert(plain_json(fields), Step)
    except msgspec.ValidationError as error:
        raise UndecidedError(f"it is no step: {error}") from None
    return step


def write_chat_messages(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Write steps as the messages of OpenAI's chat API.

    Each call is followed by its result, as the API demands, and a retrieval has no message. Ids are
    numbered, so the same steps always make the same request.
    """
    messages: list[dict[str, Any]] = []
    for step in steps:
        if isinstance(step, Message):
            role = step.role if step.role in ("system", "assistant") else "user"
            messages.append({"role": role, "content": step.text})
        elif isinstance(step, ToolCall):
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            # Nine letters and digits are the one form that every provider takes.
            call_id = f"call{len(messages):05}"
            function = {"name": step.name, "arguments": as_text(step.arguments)}
            messages[-1]["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
            result = "" if step.result is None else as_text(step.result)
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return messages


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
