"""Whatever a model, an endpoint or a function gives, it is that case's outcome and no more."""

import json
import pickle

import pytest

from support.evals import MODEL
from support.model_server import Reply, _anthropic, _gemini, _openai, verdict
from support.mutations import TEXTS, mutated_bytes, mutated_text, mutated_value, odd_value

CASES = 12
MODELS = {"openai": "openai/m", "anthropic": "anthropic/m", "gemini": "gemini/gemini-2.5-flash"}
BODIES = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}
ANSWERS = [
    '{"total": 5, "to": {"city": "Bonn"}}',
    "It is **5** € [1].\n\n| a |\n|-|",
    "<think>a</think>b",
]
CHECKS = {
    **{
        name: {"type": name}
        for name in ("is_json", "no_markdown_table", "citations_resolve", "numbers_cited")
    },
    **{
        name: {"type": name, "value": "5"}
        for name in (
            "equals",
            "contains",
            "regex",
            "similarity",
            "label",
            "number",
            "retrieval",
            "tool_called",
        )
    },
    "fields": {"type": "json_fields", "value": {"total": 5, "to": {"city": "Bonn"}}},
    "schema": {"type": "json_schema", "value": {"properties": {"total": {"multipleOf": 0.5}}}},
    "total": {"type": "number", "of": "json.total", "value": 5},
    "state": {"type": "equals", "of": "data.state", "value": {"a": [1]}},
    "cheap": {"type": "max_cost", "value": 1},
}
COMMANDS = [
    "show latest --json",
    "show latest --case c0 --prompt",
    "report latest --format html",
    "report latest --format junit",
    "report latest --format csv",
    "report latest",
    "runs export latest -o runs.jsonl",
]
RETURNED = {
    "output": ANSWERS[0],
    "retrieved": [{"ref": "5", "text": "t", "score": 0.5}],
    "tool_calls": [{"name": "5", "arguments": {"a": 1}}],
    "messages": [{"role": "assistant", "content": "ok"}],
    "cost": 0.1,
    "usage": {"input": 1, "output": 2},
    "state": {"a": [1]},
}
FUNCTIONS = """
import pickle

def odd(name, case):
    with open("odd.pickle", "rb") as file:
        return pickle.load(file)[name][case["n"]]

def target(case):
    return odd("target", case)

def check(output, case):
    return odd("check", case)
"""


def text(chance):
    return mutated_text(chance, chance.choice(ANSWERS + TEXTS))


def damaged(chance, body):
    if chance.random() < 0.15:
        return mutated_bytes(chance, json.dumps(body).encode())
    return json.dumps(mutated_value(chance, body) if chance.random() < 0.7 else body).encode()


@pytest.fixture
def runs(evals, trials):
    """Each trial is a run whose every case must get an outcome, and is then shown in each way."""

    def run(prepare, **sections):
        cases = [{"text": str(number), "n": number} for number in range(CASES)]
        evals.setup(cases, **{"checks": CHECKS} | sections)

        def change(chance):
            prepare(chance)
            yield "run --tier regression --record --concurrency 1"
            yield "run --tier regression --offline"
            yield from COMMANDS

        trials(change, 1)

    return run


@pytest.mark.parametrize("provider", BODIES)
def test_replies(provider, runs, server, workspace):
    def prepare(chance):
        def answer(call):
            said = (
                mutated_text(chance, verdict("PASS", quote="5"))
                if "<" in call.prompt
                else text(chance)
            )
            reply = Reply(
                said, tool=chance.choice([None, ("5", {"a": odd_value(chance)})]), thinking="hm"
            )
            return Reply(raw=damaged(chance, BODIES[provider](reply, "m")))

        server.answer = answer

    workspace.write("j.txt", "Is it right?")
    runs(
        prepare,
        models={"m": MODEL | {"name": MODELS[provider], "retries": 0}},
        targets={"t": {"model": "m", "prompt": [{"role": "user", "content": "{{ text }}"}]}},
        judges={"j": {"model": "m", "prompt": "j.txt", "sees": "text", "require_quote": True}},
    )


def test_drafted_replies(evals, server, workspace, trials):
    quote = "A seat costs 45 euros."
    case = {"quote": quote, "question": "What is a seat's price?", "answer": "45 euros"}
    workspace.write("docs/p.md", "".join(f"# {n}\n\n{quote} Or {n}.\n\n" for n in range(CASES)))
    collections = {"docs": {"sources": "docs", "language": "en"}}
    evals.setup(["ok"], models={"m": MODEL}, collections=collections)

    def change(chance):
        def answer(call):
            reply = json.dumps({"cases": [mutated_value(chance, case), case]})
            return mutated_text(chance, reply) if chance.randrange(2) else reply

        server.answer = answer
        yield "cases draft faq --concurrency 1"
        # Whatever was kept is a suite that can be locked.
        workspace.run("lock")

    trials(change, 1)


def test_returned_values(runs, workspace):
    rare = [b"\xff", {1: 2, (1,): 3}, {1, 2}, 1j, range(3), ValueError("\ud83d"), object, ...]

    def prepare(chance):
        def part(usual):
            kinds = [mutated_value(chance, usual)] * 4 + [
                text(chance),
                odd_value(chance),
                chance.choice(rare),
            ]
            return chance.choice(kinds)

        def returned():
            key = chance.choice(list(RETURNED))
            return chance.choice([part(RETURNED), RETURNED | {key: part(RETURNED[key])}])

        odd = {
            "target": [returned() for _ in range(CASES)],
            "check": [part([0.5, "why"]) for _ in range(CASES)],
        }
        workspace.write("odd.pickle", pickle.dumps(odd))

    workspace.write("f.py", FUNCTIONS)
    own = {"own": {"python": "f.py:check", "range": None}}
    runs(prepare, targets={"t": {"python": "f.py:target"}}, checks=CHECKS | own)


@pytest.mark.parametrize("stream", [None, "sse", "ndjson"])
def test_endpoints(stream, runs, server):
    def prepare(chance):
        def answer(call):
            if not stream:
                return Reply(raw=damaged(chance, RETURNED))
            calls = [{"index": 0, "id": "c", "function": {"name": "5", "arguments": "{}"}}]
            events = [RETURNED | {"output": text(chance), "tool_calls": calls}, {"output": "."}]
            lines = [damaged(chance, events[0]), json.dumps(events[1]).encode(), b'{"done": true}']
            frame = b"event: a\ndata: %b\n\n" if stream == "sse" else b"%b\n"
            body = b"".join(frame % line for line in lines)
            kind = "text/event-stream" if stream == "sse" else "application/x-ndjson"
            body = mutated_bytes(chance, body) if chance.random() < 0.3 else body
            return Reply(raw=body, headers={"Content-Type": kind})

        server.answer = answer

    paths = {name: name for name in ("output", "retrieved", "tool_calls")}
    http = {"url": "${MODEL_URL}", "retries": 0, **paths} | ({"stream": stream} if stream else {})
    runs(prepare, targets={"t": {"http": http}})
