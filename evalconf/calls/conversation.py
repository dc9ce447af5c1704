"""What captured requests say: an attempt's steps, its prompt, and where a replay went astray."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import orjson
from msgspec.structs import replace

from evalconf.calls.protocols.base import Json
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import read_steps
from evalconf.core.output import Response
from evalconf.core.steps import Message, ModelCall, Step, ToolCall, in_one_reply

# A request in parts, by a name such as `tools` or `message 3`.
Parts = dict[str, Any]

SYSTEM, TOOLS, MESSAGE = "system prompt", "tools", "message"
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_MESSAGE_FIELDS = ("messages", "input", "contents")
# These name who asks, and shape no reply. Frameworks fill them with a new id for each run.
_BOOKKEEPING = ("user", "metadata", "safety_identifier", "prompt_cache_key", "labels")
_INLINE_FILE = re.compile(r"[A-Za-z0-9+/_-]{1000,}=*")
_SHOWN_AROUND = 40  # characters, on each side of a difference


def is_message(name: str) -> bool:
    """Whether the part of this name is a message, and not a setting."""
    return name.startswith(f"{MESSAGE} ")


def split_request(body: Json) -> Parts:
    """The parts of a request that shape its reply: its settings, and then each message."""
    parts: Parts = {}
    messages: list[Any] = []
    for name, value in body.items():
        if name in _MESSAGE_FIELDS:
            messages += as_list(value)
        elif name not in _BOOKKEEPING:
            parts[SYSTEM if name in _SYSTEM_FIELDS and SYSTEM not in parts else name] = value
    return parts | {f"{MESSAGE} {number}": one for number, one in enumerate(messages, 1)}


class CapturedConversation:
    """The steps of one attempt, put together from its model calls in the order of their start.

    What the model said and called comes from its replies, and what the tools gave from the next
    request. So earlier turns and examples in a prompt are not taken for what this attempt did.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.unread: str | None = None
        self._history: list[Step] = []
        self._tools: dict[bytes, Any] = {}
        self._waiting: dict[int, Json] = {}  # calls without a result, by step, the latest first

    def add_request(self, new: Parts) -> None:
        """Take in those parts of a request that no earlier request of the attempt had."""
        for tool in as_list(new.get(TOOLS)):
            self._tools[canonical_json(tool)] = tool
        messages = [value for name, value in new.items() if is_message(name)]
        try:
            self._add_messages(list(_system_messages(new.get(SYSTEM))), messages)
        except UndecidedError as error:
            self.unread = self.unread or f"in a request to the model, {error}"

    def add_reply(self, response: Response, call: ModelCall) -> None:
        """The call's figures go on the first step that it gave."""
        said = [Message("assistant", response.text)] if response.text else []
        steps = [*response.steps, *said, *in_one_reply(response.tool_calls)]
        self.steps += [replace(step, call=call) for step in steps[:1]] + steps[1:]
        first = len(self.steps) - len(response.tool_calls)
        ids = [one.get("id") for one in response.echo.calls] if response.echo else []
        made: dict[int, Json] = {
            first + at: {"id": call_id, "name": one.name, "arguments": {}}
            for at, (one, call_id) in enumerate(zip_longest(response.tool_calls, ids))
        }
        self._waiting = made | self._waiting
        self.unread = self.unread or response.unread

    def prompt(self) -> list[Json]:
        """What the models were given, as messages: system prompts, tools, and earlier turns."""
        messages = [step for step in (*self.steps, *self._history) if isinstance(step, Message)]
        prompt = [{"role": "system", "content": m.text} for m in messages if m.role == "system"]
        if self._tools:
            tools = orjson.dumps(list(self._tools.values()), option=orjson.OPT_INDENT_2)
            prompt.append({"role": TOOLS, "content": tools.decode()})
        prompt += [
            {"role": step.role, "content": step.text}
            if isinstance(step, Message)
            else {"role": "tool", "content": as_text(getattr(step, "result", None))}
            for step in self._history
        ]
        asked = (step for step in self.steps if isinstance(step, Message) and step.role == "user")
        return prompt + [{"role": "user", "content": step.text} for step in asked]

    def _add_messages(self, system: list[Json], messages: list[Any]) -> None:
        own = [at for at, one in enumerate(messages) if _is_models(one)]
        end = own[-1] + 1 if own else 0
        before = [_as_message(one) for one in messages[:end]]
        system += [one for one in before if _is_system(one)]
        earlier = [one for one in before if not _is_system(one)]
        if earlier and not self.steps:
            with suppress(UndecidedError):  # it is only shown
                self._history = list(read_steps(earlier))
        elif earlier and self._waiting:
            self._read_results([one for one in earlier if not _is_models(one)])
        opening = read_steps(system) if system else ()
        for step in (*opening, *self._read_results(map(_as_message, messages[end:]))):
            if not isinstance(step, Message) or step.role == "tool":
                continue  # the result of a call from before this attempt
            if step.role != "system" or step not in self.steps:
                self.steps.append(step)

    def _read_results(self, messages: Iterable[Any]) -> Sequence[Step]:
        """Give the waiting calls their results. Returns the steps of all else in the messages."""
        places = list(self._waiting)
        turn = [{"role": "assistant", "tool_calls": list(self._waiting.values())}] if places else []
        read = read_steps([*turn, *messages])
        for at, step in zip(places, read, strict=False):
            if isinstance(step, ToolCall) and (step.result is not None or step.error):
                self.steps[at] = replace(self.steps[at], result=step.result, error=step.error)
                del self._waiting[at]
        return read[len(places) :]


def what_is_asked(parts: Parts) -> object:
    """Reduce a request to what it asks, which is the same for any model and any protocol."""
    conversation = CapturedConversation()
    conversation.add_request({name: part for name, part in parts.items() if name != TOOLS})
    if conversation.unread or not (prompt := conversation.prompt()):
        return {name: part for name, part in parts.items() if name != "model"}
    return prompt


def _system_messages(prompt: Any) -> Iterator[Json]:
    if prompt:
        yield {"role": "system", "content": lookup(prompt, "parts") or prompt}


def _as_message(item: Any) -> Any:
    """The Responses API takes a bare text for the user's message, and Gemini one with no role."""
    if isinstance(item, str):
        return {"role": "user", "content": item}
    return {"role": "user", **item} if isinstance(item, dict) and "parts" in item else item


def _is_system(message: Any) -> bool:
    return lookup(message, "role") in ("system", "developer")


def _is_models(message: Any) -> bool:
    is_item = str(lookup(message, "type")).endswith(("_call", "reasoning", "item_reference"))
    return is_item or lookup(message, "role") in ("assistant", "model")


def without_files(value: Any) -> Any:
    """A part of a request, with a word in place of each picture or file in it."""
    return orjson.loads(_INLINE_FILE.sub("(file)", canonical_json(value).decode()))


def describe_difference(asked: Parts, recorded: Sequence[Mapping[str, Any]]) -> str | None:
    """Say where a request first differs from the nearest of the requests that were recorded."""
    for name, value in asked.items():
        olds = [parts[name] for parts in recorded if name in parts]
        if value in olds:
            continue
        if not olds:
            return f"no recorded request has its {name}"
        new = _lines(value)
        old = max(map(_lines, olds), key=lambda lines: _likeness(lines, new))
        pairs = zip_longest(old, new, fillvalue="")
        was, now = next(((a, b) for a, b in pairs if a != b), (as_text(olds[0]), as_text(value)))
        at = next((n for n, (a, b) in enumerate(zip_longest(was, now)) if a != b), 0)
        return (
            f"the request differs from the recording in its {name}: "
            f"'{_around(was, at)}' was recorded, and it has '{_around(now, at)}'"
        )
    return None


def _lines(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [line for name in sorted(value) for line in _lines(value[name])]
    if isinstance(value, list):
        return [line for item in value for line in _lines(item)]
    return as_text(value).splitlines()


def _likeness(old: list[str], new: list[str]) -> float:
    return SequenceMatcher(None, " ".join(old).split(), " ".join(new).split()).quick_ratio()


def _around(line: str, at: int) -> str:
    start, end = max(0, at - _SHOWN_AROUND), at + _SHOWN_AROUND
    return f"{'…' if start else ''}{line[start:end]}{'…' if line[end:] else ''}"
