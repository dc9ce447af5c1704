"""A recording replays what was recorded, for the endpoint that gave it, and is never cut."""

import shutil
import signal
import threading
from itertools import count

import pytest

from support.model_server import Reply

FILE = "suites/s/recording.t.jsonl"
TALKS = {"prompt": [{"role": "system", "content": "Help."}], "user": {"script": "says"}}
CHATS = [{"says": ["Hi", f"Cancel {n}", "Bye"]} for n in range(3)]


def replayed(evals):
    """The steps of each case in a fresh clone."""
    shutil.rmtree(evals.workspace.root / ".evalconf")
    evals.run("--offline")
    return {name: case["steps"] for name, case in evals.cases().items()}


@pytest.fixture
def chats(evals, server):
    """Recorded conversations that open alike, with a model that never says the same twice."""
    numbers = count()
    server.answer = lambda _: f"ok {next(numbers)}"
    evals.with_model(CHATS, {"retries": 0}, TALKS).run("--record", "--no-cache")
    return {name: case["steps"] for name, case in evals.cases().items()}


def test_conversations_that_open_alike_keep_their_own_responses(chats, evals):
    assert len({str(steps[:2]) for steps in chats.values()}) == 3
    assert replayed(evals) == chats


def test_a_conversation_that_fails_leaves_the_whole_one(chats, evals, server):
    server.answer = lambda call: Reply(status=400) if call.prompt == "Cancel 1" else "ok anew"
    evals.run("--record", "--no-cache", code=4)
    now = replayed(evals)
    assert now["c1"] == chats["c1"]
    assert "ok anew" in str(now["c0"])


def test_an_interrupt_leaves_every_whole_conversation(chats, evals, workspace, server):
    halfway, over = threading.Event(), threading.Event()

    def hangs(call):
        if call.prompt == "Bye":
            halfway.set()
            over.wait(60)
        return "ok anew"

    server.answer = hangs
    process = workspace.fork("run", "--record", "--no-cache")
    assert halfway.wait(60)
    process.send_signal(signal.SIGINT)
    process.communicate()
    over.set()
    assert replayed(evals) == chats


@pytest.fixture(params=["model", "http"])
def recorded(request, evals, server, monkeypatch):
    headers = {"x-route": "${ROUTE}", "authorization": "${AUTH}"}
    for name, value in {"ROUTE": "blue", "AUTH": "Bearer one"}.items():
        monkeypatch.setenv(name, value)
    server.answer = lambda _: "ok"
    if request.param == "model":
        evals.with_model(["Hi"], {"headers": headers})
    else:
        target = {"http": {"url": "${MODEL_URL}", "headers": headers}, "depends_on": []}
        evals.setup(["Hi"], targets={"t": target})
    evals.run("--record")
    server.answer = lambda _: "no" if request.param == "model" else Reply(raw=b"no")
    assert not any(word in evals.workspace.read(FILE) for word in ("127.0.0.1", "blue", "Bearer"))
    return evals


@pytest.mark.parametrize("variable", ["MODEL_URL", "ROUTE"])
def test_another_endpoint_is_called_unless_it_is_unset_or_offline(
    recorded, server, monkeypatch, variable
):
    monkeypatch.setenv(variable, f"{server.url}/staging")
    assert recorded.run(code=1)["calls"]["live"] == 1
    assert f"{FILE}, which was recorded at another address" in recorded.cli("run", "--offline").text
    monkeypatch.delenv(variable)
    assert "that is unset here" in recorded.cli("run", "--record").text
    monkeypatch.setenv(variable, f"{server.url}/staging")
    recorded.run(code=1)


def test_a_new_key_or_a_recording_without_endpoints_needs_no_call(recorded, server, monkeypatch):
    monkeypatch.setenv("AUTH", "Bearer two")
    assert recorded.run()["calls"]["recorded"] == 1
    lines = recorded.workspace.lines(FILE)
    del lines[1]["endpoint"]
    recorded.workspace.write(FILE, lines)
    monkeypatch.setenv("MODEL_URL", f"{server.url}/staging")
    assert recorded.run()["calls"]["recorded"] == 1


def test_of_two_merged_responses_the_same_one_is_replayed_in_either_order(evals, server, workspace):
    evals.with_model(["Hi"])
    rivals = []
    for said in ("ok", "no"):
        server.answer = lambda _, said=said: said
        evals.run("--record", "--no-cache", code=None)
        header, line = workspace.lines(FILE)
        rivals.append(line)
    replayed = set()
    for order in (rivals, rivals[::-1]):
        workspace.write(FILE, [header, *order])
        assert "two responses to one request" in evals.cli("run", code=None).text
        replayed.add(evals.cases()["c0"]["output"])
    evals.run("--record", code=None)
    [_, kept] = workspace.lines(FILE)
    assert replayed == {kept["response"]["text"]}
    assert "two responses" not in evals.cli("run", code=None).text
