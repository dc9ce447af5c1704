"""The one form in which a trace is stored, and reading its parts back."""

from collections import defaultdict
from typing import Any

import msgspec
from rapidfuzz.distance import Levenshtein

from evalconf.core.case import inputs_of
from evalconf.core.errors import UndecidedError
from evalconf.core.messages import read_steps, read_tool_calls, write_chat_messages
from evalconf.core.redaction import KINDS, Redactor
from evalconf.core.steps import Message, Step, ToolCall
from evalconf.store.database import Store
from evalconf.store.traces import Trace, read_trace

# The time for a distance grows with the length of the texts times the number of changes.
_DISTANCE_WORK = 10**10
_STEP_READERS = {"steps": read_steps, "messages": read_steps, "tool_calls": read_tool_calls}
_NO_INPUT = ("id", "created", "draft", "sent", "retrieved", "steps", "tool_calls", "usage")


def as_trace(data: dict[str, Any], created: str | None, redactor: Redactor) -> Trace:
    """Make a trace of its fields, redacted, and with the distance from draft to sent text."""
    data = redactor.redact(data) | {"id": redactor.redact_id(data["id"])}
    distance = _edit_distance(data["draft"], data["sent"]) if "sent" in data else None
    return Trace(data["id"], created, distance, data)


def redacted(trace: Trace, redactor: Redactor) -> Trace:
    """Redact a trace that may have been stored as it came."""
    return as_trace(trace.data, trace.created, redactor)


def redactor_for(store: Store, trace_id: str, asked: Redactor) -> Redactor:
    """A redactor that also keeps replaced what was replaced in the stored trace."""
    if asked.kinds.issuperset(KINDS):
        return asked
    stored = read_trace(store, trace_id) or read_trace(store, Redactor().redact_id(trace_id))
    return asked.keeping(stored.data) if stored else asked


def _edit_distance(draft: str, sent: str) -> float:
    """Characters changed, as a share of the longer text. An edit that nobody sees is none."""
    draft, sent = (
        text.replace("\r\n", "\n").replace("\xa0", " ").strip() for text in (draft, sent)
    )
    longer = max(len(draft), len(sent), 1)
    most = _DISTANCE_WORK // longer
    if (changes := Levenshtein.distance(draft, sent, score_cutoff=most)) > most:
        raise UndecidedError(
            f"the draft and what was sent have up to {longer:,} characters and differ in over "
            f"{most:,} of them, which is over the limit for comparing them"
        )
    return changes / longer


def steps_of(trace: Trace) -> tuple[Step, ...]:
    """A trace's steps, for a person to read. A field with no steps is shown with the others."""
    return next(filter(None, (_read(trace, field) for field in _STEP_READERS)), ())


def _read(trace: Trace, field: str) -> tuple[Step, ...]:
    try:
        return _STEP_READERS[field](trace.data.get(field))
    except UndecidedError:
        return ()


def input_of(trace: Trace) -> Any:
    """What was asked: the field `input`, or else every field that is no part of the answer."""
    if "input" in trace.data or "usage" in trace.data:
        return trace.data.get("input")
    return {field: value for field, value in trace.data.items() if field not in _NO_INPUT}


def other_fields(trace: Trace) -> dict[str, Any]:
    """The fields that are not shown apart, the input first."""
    drawn = next((field for field in _STEP_READERS if _read(trace, field)), None)
    apart = ("id", "draft", "sent", "retrieved", drawn)
    fields = sorted(trace.data, key=lambda field: field != "input")
    return {field: trace.data[field] for field in fields if field not in apart}


def last_turn(steps: tuple[Step, ...]) -> int:
    """The place of the user's message that the assistant's last text answers, or -1."""
    roles = [step.role if isinstance(step, Message) else "" for step in steps]
    replied = [at for at, role in enumerate(roles) if role in ("assistant", "")]
    asked = [at for at, role in enumerate(roles) if role == "user"]
    return max((at for at in asked if not replied or at < replied[-1]), default=max([-1, *asked]))


def trace_json(trace: Trace) -> dict[str, Any]:
    steps, retrieved = msgspec.to_builtins(steps_of(trace)), trace.data.get("retrieved", [])
    parts = {"id": trace.id, "input": input_of(trace), "steps": steps, "retrieved": retrieved}
    return parts | trace.data | parts


def case_inputs(trace: Trace) -> dict[str, Any]:
    """The fields that let a case replay the trace."""
    inputs, steps = inputs_of(trace.data), steps_of(trace)
    if "steps" in inputs and steps:
        for field in ("usage", "scores", "score"):  # they are about the old draft
            inputs.pop(field, None)
    asked = last_turn(steps)
    added: dict[str, Any] = {}
    if asked >= 0:
        said = [step for step in steps[:asked] if not _is_system(step)]
        added = {
            "history": write_chat_messages(said),
            "messages": write_chat_messages(steps[: asked + 1]),
        }
    calls = [step for step in steps[asked + 1 :] if isinstance(step, ToolCall)]
    if results := _collect_tool_results(calls):
        added["tool_results"] = results
    return inputs | {field: value for field, value in added.items() if field not in inputs}


def _is_system(step: Step) -> bool:
    return isinstance(step, Message) and step.role == "system"


def _collect_tool_results(calls: list[ToolCall]) -> dict[str, Any]:
    """Each tool's result. Where it failed or gave several, the calls themselves."""
    by_tool = defaultdict(list)
    for call in calls:
        if call.result is not None or call.error:
            by_tool[call.name].append(call)
    return {
        tool: own[0].result
        if all(not call.error and call.result == own[0].result for call in own)
        else msgspec.to_builtins(own)
        for tool, own in by_tool.items()
    }
