"""The manual's recipes, with the real SDKs and frameworks against a loopback model."""

import json
import shutil
from importlib.util import find_spec

import pytest

from support.applications import KEY, KEYS, look_order_up, point_at, recipe

ANTHROPIC = """
    from anthropic import AsyncAnthropic
    client = AsyncAnthropic()
    TOOLS = [{"name": "get_order", "input_schema": {"type": "object"}}]

    async def answer(case):
        messages = [{"role": "user", "content": case["request"]}]
        while True:
            async with client.messages.stream(
                model="claude-haiku-4-5", max_tokens=99, system="Help with orders.",
                messages=messages, tools=TOOLS,
            ) as stream:
                [block] = (await stream.get_final_message()).content
            if block.type == "text":
                return block.text
            result = f"{block.input['order']} has shipped"
            told = {"type": "tool_result", "tool_use_id": block.id, "content": result}
            messages.append({"role": "assistant", "content": [block]})
            messages.append({"role": "user", "content": [told]})
"""
GEMINI = """
    from google import genai
    client = genai.Client()

    def get_order(order: str) -> str:
        return f"{order} has shipped"

    async def answer(case):
        config = {"system_instruction": "Help with orders.", "tools": [get_order]}
        reply = await client.aio.models.generate_content(
            model="gemini-2.5-flash", contents=case["request"], config=config
        )
        return reply.text
"""
APPLICATIONS = {
    "openai": recipe("A plain SDK"),
    "pydantic_ai": recipe("pydantic-ai"),
    "agents": recipe("OpenAI Agents SDK"),
    "langchain_openai": recipe("LangGraph"),
    "anthropic": ANTHROPIC,
    "google.genai": GEMINI,
}
SETTINGS = """
    targets:
      app: {python: "app.py:answer"}
    checks:
      looks: {type: tool_calls, from: expect.calls}
    suites:
      s: {cases: cases.jsonl, target: app, checks: [looks]}
"""


def run(workspace, *arguments):
    process = workspace.fork(*arguments, "--json")
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stdout + stderr
    return json.loads(stdout)


def assert_steps_are_each_cases_own(workspace):
    cases = workspace.run("show", "--json").json["cases"]
    assert len(cases) == 32
    for case in cases:
        order = case["id"]
        system, user, call, said = case["steps"]
        assert (system["text"], user["text"]) == ("Help with orders.", f"Where is {order}?")
        assert (call["name"], call["arguments"]) == ("get_order", {"order": order})
        assert f"{order} has shipped" in str(call["result"])
        assert said["text"] == case["output"] == f"{order} has shipped."
        for step in (call, said):
            assert (step["call"]["tokens_in"], step["call"]["tokens_out"]) == (100, 20)
            assert step["call"]["cost"] > 0 < step["call"]["latency"]


@pytest.mark.parametrize("library", APPLICATIONS)
def test_32_cases_at_once_get_their_own_steps_and_replay_in_a_clone(
    workspace, server, monkeypatch, library
):
    found = find_spec(library)
    if not (found and found.origin):
        pytest.skip(f"{library} is not installed")
    point_at(server, monkeypatch)
    server.answer = look_order_up
    workspace.write("app.py", APPLICATIONS[library])
    workspace.write("evals.yaml", SETTINGS)
    cases = [
        {
            "id": order,
            "request": f"Where is {order}?",
            "expect": {"calls": [{"name": "get_order", "arguments": {"order": order}}]},
        }
        for order in (f"A-{number}" for number in range(32))
    ]
    workspace.write("cases.jsonl", cases)
    workspace.run("lock")

    [live] = run(workspace, "run", "--record", "--concurrency", 32)["runs"]
    assert live["calls"] == {"live": 64, "cached": 0, "recorded": 0}
    assert live["tokens"] == {"input": 6400, "output": 1280}
    assert list(live["called_models"].values()) == [64]
    assert_steps_are_each_cases_own(workspace)
    assert KEY not in workspace.read("suites/s/recording.app.jsonl")

    shutil.rmtree(workspace.root / ".evalconf")
    workspace.write("app.py", workspace.read("app.py") + "# a comment changes no request\n")
    for name in KEYS:
        monkeypatch.delenv(name)
    [replayed] = run(workspace, "run", "--concurrency", 32)["runs"]
    assert replayed["calls"] == {"live": 0, "cached": 0, "recorded": 64}
    assert len(server.calls) == 64
    assert_steps_are_each_cases_own(workspace)
