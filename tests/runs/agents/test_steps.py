"""Conversations become steps, which checks see and people can read."""

import pytest

from support.evals import MODEL
from support.model_server import verdict

LONG = "seat " * 100 + "THE-END"
CALL = {"id": "1", "function": {"name": "cancel", "arguments": '{"booking": "B-7"}'}}
CONVERSATION = [
    {"role": "user", "content": "Cancel <b>B-7</b> [/now]"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": LONG},
    {"role": "assistant", "content": "It is ok."},
]
LOGGED = {"t": {"messages": "log"}}


def test_a_logged_conversation_is_graded_by_its_last_text_and_drawn(evals):
    evals.setup([{"log": CONVERSATION}], targets=LOGGED).run()
    shown = evals.cli("show", "--case", "c0").text.partition(" Conversation ")[2]
    assert '2 call cancel(booking="B-7") → seat seat' in shown
    assert "(507 characters) 3 assistant It is ok." in shown
    assert "THE-END" not in shown
    assert "THE-END 3 assistant" in evals.cli("show", "--case", "c0", "--full").text
    page = evals.cli("report", "latest", "--format", "html").stdout
    assert "Cancel &lt;b&gt;B-7" in page
    assert "<b>B-7" not in page


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([], "neither says nor does anything"),
        (CONVERSATION[:1], "neither says nor does anything"),
        ([{"speaker": "bot"}], "message 1: it has a shape that is not understood"),
    ],
)
def test_a_log_with_no_answer_is_an_error(evals, log, cause):
    evals.setup([{"log": log}], targets=LOGGED).run(code=4)
    assert cause in evals.cases()["c0"]["error"]


def test_a_field_target_takes_the_steps_of_its_record_and_counts_a_call_once(evals):
    cases = [
        {"text": "ok", "messages": CONVERSATION, "tool_calls": [CALL]},
        {"text": "ok", "steps": ["boil", "stir"], "tool_calls": ["cancel"]},
    ]
    evals.setup(cases).run()
    assert [len(case["tool_calls"]) for case in evals.cases().values()] == [1, 1]
    assert "→ seat seat" in evals.cli("show", "--case", "c0").text


def test_a_judge_sees_the_steps_whole(evals, server):
    server.script(verdict("PASS"))
    evals.workspace.write("judge.txt", "Was it right?")
    judges = {"j": {"question": "Right?", "model": "m", "prompt": "judge.txt", "sees": ["steps"]}}
    evals.setup([{"log": CONVERSATION}], targets=LOGGED, models={"m": MODEL}, judges=judges)
    evals.run("--tier", "regression")
    assert f'2 call: cancel(booking="B-7")\n    → {LONG}\n3 assistant' in server.calls[0].prompt


def test_a_functions_messages_are_its_steps_unless_they_are_something_else(evals):
    evals.workspace.write("app.py", "def answer(case):\n    return case['reply']\n")
    replies = [
        {"messages": CONVERSATION},
        {"output": "ok, mine", "messages": CONVERSATION},
        {"output": "ok", "messages": [{"level": "info"}]},
    ]
    targets = {"t": {"python": "app.py:answer"}}
    evals.setup([{"reply": one} for one in replies], targets=targets).run()
    found = [(one["output"], len(one["steps"]), one.get("data")) for one in evals.cases().values()]
    assert found[:2] == [("It is ok.", 3, {}), ("ok, mine", 3, {})]
    assert found[2] == ("ok", 0, {"messages": [{"level": "info"}]})
