import json
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from evalconf.core.errors import UndecidedError
from evalconf.core.messages import (
    last_text,
    read_passages,
    read_steps,
    read_tool_calls,
    write_chat_messages,
)
from evalconf.core.steps import Message, Passage, Retrieval, ToolCall
from support.workspace import shared_data

ARGS = {"order": "Z-0"}
STEPS = (
    Message("user", "Where is it?"),
    Message("assistant", "One moment."),
    ToolCall("find", ARGS, "unknown", error=True),
    Message("assistant", "I cannot find it."),
)
USER = {"role": "user", "content": "Where is it?"}
LAST = {"role": "assistant", "content": "I cannot find it."}
FUNCTION = {"name": "find", "arguments": json.dumps(ARGS)}
USE = {"type": "tool_use", "id": "a", "name": "find", "input": ARGS}
MOMENT = {"type": "text", "text": "One moment."}
LANGCHAIN = [
    {"type": "human", "content": "Where is it?"},
    {
        "type": "ai",
        "content": [MOMENT, USE],
        "tool_calls": [{"name": "find", "args": ARGS, "id": "a"}],
        "additional_kwargs": {"tool_calls": [{"id": "a", "function": FUNCTION}]},
    },
    {"type": "tool", "id": "m3", "tool_call_id": "a", "content": "unknown", "status": "error"},
    {"type": "ai", "content": "I cannot find it."},
]


class Live(BaseModel, extra="allow"):
    pass


def serialised(message):
    name = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}[message["type"]]
    rest = {key: value for key, value in message.items() if key != "type"}
    return {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": rest}


SDK_CALL = {"toolCallId": "a", "toolName": "find"}
SDK_FAILURE = {"type": "error-text", "value": "unknown"}
UI_CALL = {"toolCallId": "a", "input": ARGS, "state": "output-error", "errorText": "unknown"}
UI_LAST = [{"type": "step-start"}, {"type": "text", "text": "I cannot find it."}]
PYDANTIC_CALL = {"tool_name": "find", "tool_call_id": "a"}
AUTOGEN_CALL = {"id": "a", **FUNCTION}
AUTOGEN_RESULT = {"content": "unknown", "name": "find", "call_id": "a", "is_error": True}


def autogen(kind, content, source="agent", **more):
    return {"id": "m", "source": source, "metadata": {}, "content": content, "type": kind, **more}


def pydantic_ai(kind, *parts):
    return {"kind": kind, "parts": [{"part_kind": name, **fields} for name, fields in parts]}


FRAMEWORKS = {
    "AI SDK": [
        USER,
        {
            "role": "assistant",
            "content": [MOMENT, {"type": "tool-call", **SDK_CALL, "input": ARGS}],
        },
        {"role": "tool", "content": [{"type": "tool-result", **SDK_CALL, "output": SDK_FAILURE}]},
        LAST,
    ],
    "AI SDK, UI": [
        {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Where is it?"}]},
        {
            "id": "2",
            "role": "assistant",
            "parts": [MOMENT, {"type": "tool-find", **UI_CALL}, *UI_LAST],
        },
    ],
    "pydantic-ai": [
        pydantic_ai("request", ("user-prompt", {"content": "Where is it?"})),
        pydantic_ai(
            "response",
            ("thinking", {"content": "Hm"}),
            ("text", {"content": "One moment."}),
            ("tool-call", {**PYDANTIC_CALL, "args": json.dumps(ARGS), "id": None}),
        ),
        pydantic_ai("request", ("retry-prompt", {**PYDANTIC_CALL, "content": "unknown"})),
        pydantic_ai("response", ("text", {"content": "I cannot find it."})),
    ],
    "AutoGen": [
        autogen("TextMessage", "Where is it?", "user"),
        autogen("ThoughtEvent", "Hm"),
        autogen("TextMessage", "One moment."),
        autogen("ToolCallRequestEvent", [AUTOGEN_CALL]),
        autogen("ToolCallExecutionEvent", [AUTOGEN_RESULT]),
        autogen(
            "ToolCallSummaryMessage",
            "I cannot find it.",
            tool_calls=[AUTOGEN_CALL],
            results=[AUTOGEN_RESULT],
        ),
    ],
}
SHAPES = {
    "chat": [
        USER,
        {
            "role": "assistant",
            "content": "One moment.",
            "tool_calls": [{"id": "a", "type": "function", "function": FUNCTION}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "unknown", "is_error": True},
        {"choices": [{"index": 0, "message": LAST}]},
    ],
    "old chat": [
        ("human", "Where is it?"),
        {"role": "assistant", "content": "One moment.", "function_call": FUNCTION},
        {"role": "function", "name": "find", "content": "unknown", "error": True},
        LAST,
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Where is it?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": [MOMENT | {"type": "output_text"}]},
        {"type": "function_call", "id": "item", "call_id": "a", **FUNCTION},
        {"type": "function_call_output", "call_id": "a", "output": "unknown", "status": "failed"},
        {"object": "response", "output": [LAST]},
    ],
    "anthropic": [
        USER,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, MOMENT, USE]},
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "a",
                    "content": [{"type": "text", "text": "unknown"}],
                    "is_error": True,
                }
            ],
        },
        LAST,
    ],
    "langchain": LANGCHAIN,
    "langchain, serialised": [[serialised(message) for message in LANGCHAIN]],
    "langchain, stored": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "objects": [Live(**message) for message in LANGCHAIN],
    "text of JSON": json.dumps(LANGCHAIN),
    **FRAMEWORKS,
    "steps": STEPS,
    "steps as JSON": msgspec.to_builtins(STEPS),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_steps(shape):
    assert read_steps(SHAPES[shape]) == STEPS


def test_llama_index_keeps_a_call_in_its_blocks_and_beside_them():
    block = {"block_type": "tool_call", **PYDANTIC_CALL, "tool_kwargs": ARGS}
    listed = {"tool_calls": [{"id": "a", "function": FUNCTION}]}
    answer = {"role": "tool", "additional_kwargs": {"tool_call_id": "a"}}
    answer["blocks"] = [{"block_type": "text", "text": "here"}]
    for extra in ({}, listed):
        asked = {"role": "assistant", "additional_kwargs": extra, "blocks": [block]}
        assert read_steps([asked, answer]) == (ToolCall("find", ARGS, "here"),)


def test_the_invocations_of_an_ai_sdk_4_message_are_calls_of_their_step():
    made = [
        {"state": "result", "step": step, "toolCallId": name, "toolName": name, "result": 1}
        for step, name in ((0, "a"), (1, "b"), (1, "c"))
    ]
    parts = [{"type": "tool-invocation", "toolInvocation": one} for one in made]
    message = {"role": "assistant", "content": "One moment.", "toolInvocations": made}
    steps = (ToolCall("a", {}, 1), ToolCall("b", {}, 1), ToolCall("c", {}, 1, parallel=True))
    for one in (message, message | {"parts": [*parts, MOMENT]}):
        assert read_steps([one]) == (*steps, Message("assistant", "One moment."))


def calls(*ids):
    listed = [{"id": one, "name": f"tool{at}", "arguments": {}} for at, one in enumerate(ids)]
    return {"role": "assistant", "tool_calls": listed}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


@pytest.mark.parametrize(
    ("messages", "results"),
    [
        ([calls("a", "b"), result("b", "B"), result("a", "A")], ["A", "B"]),
        ([calls("a"), result("a", "1"), calls("a"), result("a", "2")], ["1", "2"]),
        ([calls("a"), calls("a"), result("a", "2")], [None, "2"]),
        ([calls("a", "a"), result("a", "1"), result("a", "2")], ["1", "2"]),
        ([calls(None, None), result(None, "1"), result(None, "2")], ["1", "2"]),
        ([calls("a"), calls("b"), result("a", "late")], ["late", None]),
    ],
)
def test_results_are_paired_within_a_turn(messages, results):
    assert [step.result for step in read_steps(messages)] == results


def test_a_result_without_its_call_is_kept_apart():
    steps = read_steps([calls("a"), result("b", "stray")])
    assert steps == (ToolCall("tool0", {}), Message("tool", "stray"))


def test_a_tool_that_the_provider_runs_is_a_call():
    search = {"type": "web_search_call", "id": "w", "status": "failed", "action": {"query": "x"}}
    assert read_steps([search]) == (ToolCall("web_search", {"query": "x"}, error=True),)


def test_a_picture_is_named():
    parts = [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": "x"}}]
    assert read_steps([{"role": "user", "content": parts}]) == (Message("user", "This?\n[image]"),)


@dataclass
class Action:
    tool: str
    tool_input: dict


@pytest.mark.parametrize(
    "call",
    [
        *({"name": "find", key: ARGS} for key in ("arguments", "args", "input", "kwargs")),
        {"name": "find", "parameters": json.dumps(json.dumps(ARGS))},
        {"name": "find", "args": [], "kwargs": ARGS},
        {"toolName": "find", "input": ARGS},
        {"toolUse": USE},
        SimpleNamespace(id="a", function=SimpleNamespace(**FUNCTION)),
        Action("find", ARGS),
    ],
)
def test_arguments_are_found_under_every_usual_key(call):
    assert read_tool_calls([call]) == (ToolCall("find", ARGS),)


def test_a_bare_name_and_broken_json_are_calls():
    read = read_tool_calls(["find", {"name": "find", "arguments": '{"order": '}])
    assert read == (ToolCall("find", {}), ToolCall("find", '{"order": '))


@pytest.mark.parametrize(
    "call", [{"name": "find", "payload": ARGS}, {"arguments": ARGS}, {"name": "f", "args": [1]}, 7]
)
def test_a_call_that_is_not_understood_is_undecided(call):
    with pytest.raises(UndecidedError, match="not understood"):
        read_tool_calls([call])


@pytest.mark.parametrize(
    "message",
    [
        "hello",
        {"speaker": "me", "said": "hello"},
        {"role": "assistant", "actions": ["refund"]},
        {"role": "assistant", "content": "Done.", "tools_used": ["refund"]},
        {"role": "assistant", "content": "Done.", "meta": {"did": [FUNCTION]}},
        {"role": "assistant", "content": "Done.", "parts": [USE]},
        {"kind": "response", "parts": [{"part_kind": "deed"}]},
        {"role": "assistant", "content": [{"type": "deed", "name": "refund"}]},
    ],
)
def test_a_message_that_is_not_understood_is_named(message):
    with pytest.raises(UndecidedError, match=r"message 2: .*not understood"):
        read_steps([USER, message])


def test_documents_are_passages():
    documents = [{"page_content": "A", "metadata": {"source": "a.md"}}, {"id": "b", "score": 1}]
    assert read_passages(documents) == (Passage("a.md", "A"), Passage("b", ""))
    with pytest.raises(UndecidedError, match="retrieved must be"):
        read_passages([{"id": "b", "body": "B"}])


def test_the_way_back_is_a_valid_chat():
    messages = write_chat_messages([*STEPS, Retrieval("q", ()), ToolCall("again", {})])
    assert [message["role"] for message in messages] == ["user", *["assistant", "tool"] * 2]
    assert messages[1]["tool_calls"][0]["id"] == messages[2]["tool_call_id"]
    assert json.loads(messages[1]["tool_calls"][0]["function"]["arguments"]) == ARGS
    assert last_text(read_steps(messages)) == "I cannot find it."


KEYS = """role content type tool assistant user tool_calls name arguments function id text parts
kind tool_result tool_use status choices message data lc kwargs toolUse x_call \ud800
blocks toolInvocations source TextMessage response part_kind tool-call state tool_responses"""
WORDS = st.sampled_from(KEYS.split())
VALUES = st.recursive(
    WORDS | st.none() | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(["assistant", "tool", None]), st.dictionaries(WORDS, VALUES, max_size=3))
def test_any_value_is_read_or_undecided(role, fields):
    try:
        steps = read_steps([{"role": role, **fields}])
    except UndecidedError:
        return
    assert read_steps(msgspec.json.decode(msgspec.json.encode(steps))) == steps


def test_real_conversations_keep_every_call_with_its_result():
    counts = Counter()
    for line in shared_data("tau-airline/gpt-4o-airline.jsonl").read_text().splitlines():
        messages = json.loads(line)["messages"]
        steps = read_steps(messages)
        made = [(step.name, step.result) for step in steps if isinstance(step, ToolCall)]
        assert made == [(m["name"], m["content"]) for m in messages if m["role"] == "tool"]
        assert read_steps(write_chat_messages(steps)) == steps
        counts.update(conversations=1, calls=len(made))
    assert counts == {"conversations": 200, "calls": 1164}
