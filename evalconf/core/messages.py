"""The one reader of conversations: messages as steps, and steps as messages again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from evalconf.core import limits
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.frameworks import as_chat
from evalconf.core.message_parts import (
    Call,
    Part,
    ToolResult,
    clean_text,
    find_names_called,
    first_of,
    not_understood_error,
    parse_if_json,
    plain_json,
    read_call,
    read_calls,
    read_fields,
    read_parts,
    read_result,
)
from evalconf.core.steps import Message, Step, ToolCall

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
