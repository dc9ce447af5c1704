"""An application's own model calls: what is seen, kept, replayed and held back."""

import asyncio
import gzip
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from textwrap import dedent

import pytest

import evalconf
from support.applications import KEY, in_protocol, look_order_up, point_at
from support.model_server import Reply, completion

# It needs no SDK, and so starts quickly.
CLIENT = """
import json, os, httpx
client = httpx.Client(verify=False)
def post(path="chat/completions", **body):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    body = {"model": os.environ.get("MODEL", "gpt-4.1-mini"), **body}
    reply = client.post(f"{os.environ['OPENAI_BASE_URL']}/{path}", json=body, headers=headers)
    return reply.raise_for_status().json()
def chat(messages, **body):
    return post(messages=messages, **body)["choices"][0]["message"]
def ask(text, system="Be brief.", **body):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return chat(messages, **body)["content"]
"""
ASKS = "def answer(case): return ask(case['q'])"
APOLOGISES = """
    def answer(case):
        try:
            return ask(case["q"])
        except Exception:
            return "Sorry."
"""
RECORDING = "suites/s/recording.app.jsonl"


@pytest.fixture
def app(workspace, server, monkeypatch):
    point_at(server, monkeypatch)

    def write(code, cases=2, models=None, check=None, in_worker=False, **target):
        # A worker for each command would take most of these tests' time.
        monkeypatch.setattr("evalconf.calls.python.isolation.is_isolated", lambda: in_worker)
        workspace.write("app.py", CLIENT + dedent(code))
        workspace.write("cases.jsonl", [{"id": f"c{n}", "q": f"A-{n}"} for n in range(cases)])
        settings = {
            "models": models or {},
            "targets": {"app": {"python": "app.py:answer", **target}},
            "checks": {"ok": check or {"type": "contains", "value": "A-"}},
            "suites": {"s": {"cases": "cases.jsonl", "target": "app", "checks": ["ok"]}},
        }
        workspace.write("evals.yaml", settings)
        workspace.run("lock")

    return write


def run(workspace, *options, code=0):
    return workspace.run("run", "--json", *options, code=code).json["runs"][0]


def cases(workspace):
    return workspace.run("show", "--json").json["cases"]


def become_a_clone(workspace, monkeypatch):
    shutil.rmtree(workspace.root / ".evalconf")
    monkeypatch.delenv("OPENAI_API_KEY")


def test_a_rerun_runs_the_code_and_pays_only_for_requests_that_changed(app, workspace, server):
    code = "def answer(case): return ask(ask(case['q']) + '?') + '.'"
    app(code)
    first = run(workspace)
    assert first["called_models"] == {"gpt-4.1-mini": 4}
    assert first["cost"] == first["full_cost"] == pytest.approx(4 * (100 * 0.4 + 20 * 1.6) / 1e6)
    app(code.replace("'?'", "'!'").replace("'.'", "';'"))
    second = run(workspace)
    assert second["calls"] == {"live": 2, "cached": 2, "recorded": 0}
    assert second["full_cost"] == pytest.approx(first["cost"])
    assert [case["output"] for case in cases(workspace)] == ["A-0!;", "A-1!;"]
    assert run(workspace, "--no-cache")["calls"]["live"] == 4
    assert len(server.calls) == 10


def test_cases_repeats_and_requests_made_twice_each_keep_their_own_reply(
    app, workspace, server, monkeypatch
):
    numbers = count()
    server.answer = lambda call: f"A-{next(numbers)}"
    app("def answer(case): return ask('same') + ' ' + ask('same')")

    def outputs(*options):
        run(workspace, "--repeat", 2, *options)
        return [one["output"] for case in cases(workspace) for one in case["repeats"]]

    live = outputs()
    assert len(set(" ".join(live).split())) == 8
    assert outputs("--record") == live
    become_a_clone(workspace, monkeypatch)
    assert outputs() == live
    assert len(server.calls) == 8


def test_a_sub_agents_calls_are_steps_and_examples_in_a_prompt_are_not(app, workspace, server):
    app(
        """
        from concurrent.futures import ThreadPoolExecutor
        def agent(system, text, tool):
            example = {"id": "x", "function": {"name": "wipe", "arguments": "{}"}}
            messages = [
                {"role": "system", "content": system},
                {"role": "assistant", "tool_calls": [example]},
                {"role": "tool", "tool_call_id": "x", "content": "wiped"},
                {"role": "user", "content": text},
            ]
            said = chat(messages)
            result = {"role": "tool", "tool_call_id": "call_1", "content": tool(text)}
            return chat([*messages, said, result])["content"]
        def clerk(text):
            return agent("Clerk.", text, lambda order: f"{order} has shipped")
        def answer(case):
            pool = ThreadPoolExecutor()
            return agent("Boss.", case["q"], lambda text: pool.submit(clerk, text).result())
        """,
        cases=1,
    )
    server.answer = look_order_up
    run(workspace)
    [case] = cases(workspace)
    assert [(one.get("role"), one.get("text", one.get("result"))) for one in case["steps"]] == [
        ("system", "Boss."),
        ("user", "A-0"),
        (None, "A-0 has shipped."),
        ("system", "Clerk."),
        (None, "A-0 has shipped"),
        ("assistant", "A-0 has shipped."),
        ("assistant", "A-0 has shipped."),
    ]


@pytest.mark.parametrize("why", ["--offline", "OPENAI_API_KEY is not set", "HTTP 503"])
def test_an_apology_for_a_call_that_failed_is_an_error(app, workspace, server, monkeypatch, why):
    app(APOLOGISES)
    server.answer = lambda call: Reply("down", 503)
    if "KEY" in why:
        monkeypatch.delenv("OPENAI_API_KEY")
    counts = run(workspace, *(["--offline"] if why == "--offline" else []), code=4)["counts"]
    assert (counts["error"], counts["fail"]) == (2, 0)
    assert why in cases(workspace)[0]["error"]
    assert len(server.calls) == (2 if "503" in why else 0)


def test_the_application_gets_the_providers_error_and_its_retry_replays(
    app, workspace, server, monkeypatch
):
    app(
        """
        def answer(case):
            try:
                return ask(case["q"])
            except httpx.HTTPStatusError as error:
                assert error.response.headers["x-id"] == "7" and "busy" in error.response.text
                return ask(case["q"])
        """,
        cases=1,
    )
    server.script(Reply("busy", 500, {"x-id": "7"}), "A-0")
    assert run(workspace, "--record")["calls"]["live"] == 1
    become_a_clone(workspace, monkeypatch)
    assert run(workspace)["calls"]["recorded"] == 1


@pytest.mark.parametrize(
    "first", ["ask(case['q'], 'Classify it.')", "ask(case['q'], model='gpt-4.1-nano')"]
)
def test_another_call_about_the_same_question_makes_no_outage_good(app, workspace, server, first):
    app(APOLOGISES.replace("try:", f"{first}\n        try:"), cases=1)
    server.script("A-0", Reply("down", 503))
    assert run(workspace, code=4)["counts"]["error"] == 1


@pytest.mark.parametrize("status", [400, 503])
def test_a_failure_that_the_application_copes_with_recurs_in_a_replay(
    app, workspace, server, monkeypatch, status
):
    app(
        """
        def answer(case):
            try:
                return ask(case["q"], model="gpt-4o")
            except httpx.HTTPStatusError as error:
                return f"{ask(case['q'])} after {error.response.status_code}"
        """,
        cases=1,
    )
    server.answer = lambda call: Reply("no", status) if call.body["model"] == "gpt-4o" else "A-0"
    run(workspace, "--record")
    run(workspace)
    assert len(server.calls) == 3  # with a key, what failed is tried again
    become_a_clone(workspace, monkeypatch)
    for options in (["--record"], []):
        assert run(workspace, *options)["calls"] == {"live": 0, "cached": 0, "recorded": 1}
        assert cases(workspace)[0]["output"] == f"A-0 after {status}"


GUARDED = """
    import asyncio
    async def answer(case):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "slow"}]}
        key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        async with httpx.AsyncClient(verify=False, headers=key) as client:
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            main = asyncio.create_task(client.post(url, json=body))
            await asyncio.wait([main], timeout=0.3)
            said = "unguarded" if main.done() else GUARD
            main.cancel()
            await asyncio.wait([main])
            return said
"""


def test_a_call_that_a_guardrail_cancels_is_left_waiting_in_a_replay(
    app, workspace, server, monkeypatch
):
    monkeypatch.setattr("evalconf.calls.capture._IMPATIENT_SECONDS", 0)
    monkeypatch.setattr("evalconf.calls.capture._GUARD_SECONDS", 0)
    server.answer = lambda call: Reply(call.prompt, delay=20 if call.prompt == "slow" else 0)
    app(GUARDED.replace("GUARD", "'Sorry about A-0.'"), cases=1)
    assert run(workspace, code=4)["counts"]["error"] == 1  # with no guardrail, it is an outage
    app(GUARDED.replace("GUARD", "await asyncio.to_thread(ask, case['q'])"), cases=1)
    run(workspace, "--record")
    become_a_clone(workspace, monkeypatch)
    assert run(workspace)["counts"]["pass"] == 1


@pytest.mark.parametrize(
    ("adds", "code"), [("+ ' Bye.'", 4), ("+ ask('go on')", 0), ("[:9] + '…'", 0)]
)
def test_a_cut_off_reply_is_graded_only_where_the_application_copes(
    app, workspace, server, adds, code
):
    app(f"def answer(case): return ask(case['q']){adds}", cases=1)
    server.script(Reply("A-0 was sent on Monday and", truncated=True), " came.")
    run(workspace, code=code)


@pytest.mark.parametrize("reply", [Reply("A-", truncated=True), Reply(refused=True)])
def test_a_cut_off_reply_or_a_refusal_that_is_passed_on_is_not_graded(
    app, workspace, server, reply
):
    app("def answer(case): return ask(case['q']) or ''")
    server.script(reply)
    assert run(workspace, code=4)["counts"]["error"] == 2


def test_a_miss_says_where_the_request_differs(app, workspace, monkeypatch):
    code = "def answer(case): return ask(case['q'], 'Be brief.\\nIt is 09:14.')"
    app(code)
    run(workspace, "--record")
    become_a_clone(workspace, monkeypatch)
    app(code.replace("09:14", "16:02"))
    assert "with a key: `evalconf run --record --tier" in workspace.run("run", code=4).text
    told = "in its message 1: 'It is 09:14.' was recorded, and it has 'It is 16:02.'"
    error = cases(workspace)[0]["error"]
    assert error.index(told) < error.index("OPENAI_API_KEY is not set")
    workspace.run("report", "latest", "-o", "report.md")
    report = workspace.read("report.md")
    assert error in report and "`evalconf run --record" in report


def test_the_budget_holds_for_calls_made_at_once_and_resume_goes_on(app, workspace, server):
    priced = {"m": {"name": "openai/gpt-4.1-mini", "price": {"input": 10_000, "output": 0}}}
    app("def answer(case): return ask(ask(case['q']) + '!')", cases=8, models=priced)
    assert run(workspace, "--budget", 5.5, code=4)["cost"] == len(server.calls) == 5
    assert run(workspace, "--resume")["counts"]["pass"] == 8
    assert len(server.calls) == 16


@pytest.mark.parametrize(("canned", "code"), [(7, 0), (8, 4)])
def test_a_budget_outlasts_a_few_cases_that_need_no_model(app, workspace, canned, code):
    app(f"def answer(case): return 'A-' if int(case['id'][1:]) < {canned} else ask(case['q'])", 12)
    done = workspace.run("run", "--budget", 1, code=code)
    assert ("no model call was captured in 8 attempts" in done.text) == bool(code)


def test_a_reply_that_tells_no_usage_counts_by_its_length(app, workspace, server):
    priced = {"m": {"name": "openai/gpt-4.1-mini", "price": {"input": 0, "output": 100}}}
    app(ASKS, cases=8, models=priced)
    server.answer = lambda call: completion("A-1 " * 10_000, usage={})  # a dollar
    run(workspace, "--budget", 2.5, code=4)
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "sends",
    [
        "'/responses', json={'prompt': {'id': 'pmpt_1'}}",
        "'/embeddings', json={'input': 'a'}",
        "'/chat/completions', content=__import__('gzip').compress(b'{}')",
    ],
)
def test_a_call_that_names_no_model_is_kept_offline(app, workspace, server, sends):
    app(f"def answer(case): return client.post(os.environ['OPENAI_BASE_URL'] + {sends}).text")
    run(workspace, "--offline", code=4)
    assert "--offline, and neither" in cases(workspace)[0]["error"] and not server.calls


def test_code_that_outlives_the_run_makes_no_call(app, workspace, server):
    app("import atexit\natexit.register(ask, 'bye')\ndef answer(case): return 'A-'", in_worker=True)
    run(workspace, "--offline")
    assert not server.calls


def test_a_task_that_outlives_evaluate_makes_no_call(workspace, server, monkeypatch):
    point_at(server, monkeypatch)
    client, tasks, has_returned, has_tried = {}, [], threading.Event(), threading.Event()
    exec(CLIENT, client)

    async def afterwards():
        await asyncio.to_thread(has_returned.wait)
        with pytest.raises(ConnectionError, match="the run has ended"):
            client["ask"]("bye")
        has_tried.set()

    async def answer(case):
        tasks.append(asyncio.create_task(afterwards()))
        return "ok"

    checks = {"ok": {"type": "contains", "value": "ok"}}
    evalconf.evaluate(answer, [{"id": "a"}], checks)
    has_returned.set()
    assert has_tried.wait(30) and not server.calls


def test_a_forked_process_makes_its_own_calls(app, workspace, server):
    code = """
        def answer(case):
            if not os.fork():
                ask("aside")
                os._exit(0)
            os.wait()
            return ask(case["q"])
        """
    app(code, cases=1, in_worker=True, timeout=30)
    assert (run(workspace)["calls"]["live"], len(server.calls)) == (1, 2)


def test_a_recording_answers_no_request_that_would_get_another_reply(
    app, workspace, server, monkeypatch
):
    app(
        """
        def answer(case):
            client.headers["x-gateway-config"] = os.environ["ROUTE"]
            schema = {"properties": {name: {} for name in os.environ["FIELDS"].split()}}
            tools = [{"type": "mcp", "authorization": open("token").read()}]
            return ask(case["q"], response_format={"json_schema": {"schema": schema}}, tools=tools)
        """,
        cases=1,
    )

    def live_calls(route="a", fields="why verdict", token="madeUp0123456789abcdef"):
        monkeypatch.setenv("ROUTE", route)
        monkeypatch.setenv("FIELDS", fields)
        workspace.write("token", token)
        return run(workspace, *([] if server.calls else ["--record"]))["calls"]["live"]

    assert [live_calls(), live_calls(route="b"), live_calls(fields="verdict why")] == [1, 1, 1]
    assert live_calls(token="madeUp9876543210fedcba") == 0
    kept = [workspace.root / RECORDING, *workspace.root.glob(".evalconf/evalconf.db*")]
    assert not any(b"madeUp" in path.read_bytes() for path in kept)


def test_the_application_gets_the_providers_own_response(app, workspace, server):
    app(
        """
        def answer(case):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            reply = client.post(url, json={"model": "gpt-4o", "messages": []})
            assert reply.elapsed and reply.headers.get("content-encoding") == case.get("packed")
            return reply.json()["choices"][0]["message"]["content"]
        """
    )
    packed = gzip.compress(json.dumps(completion("A-0", "stop").raw).encode())
    server.answer = lambda call: Reply(raw=packed, headers={"Content-Encoding": "gzip"})
    for encoding, live in (("gzip", 1), (None, 0)):
        workspace.write("cases.jsonl", [{"id": "a", "packed": encoding}])
        assert run(workspace, "--unlocked")["calls"]["live"] == live


def test_a_budget_stops_before_a_model_of_unknown_price(app, workspace, server, monkeypatch):
    app(APOLOGISES)
    monkeypatch.setenv("MODEL", "homegrown")
    assert "price of 'homegrown' is unknown" in workspace.run("run", "--budget", 1, code=4).text
    assert not server.calls


def test_the_limits_of_a_models_entry_hold(app, workspace, server):
    app(ASKS, cases=6, models={"m": {"name": "openai/gpt-4.1-mini", "concurrency": 2}})
    server.answer = lambda call: Reply(call.prompt, delay=0.05)
    run(workspace)
    assert server.most_in_flight <= 2


def test_a_dry_run_counts_the_calls_of_last_time_and_starts_no_case(app, workspace, server):
    code = "def answer(case): open('ran', 'w').close(); return ask(ask(case['q']) + '!')"
    app(code)
    paid = run(workspace)["cost"]
    (workspace.root / "ran").unlink()

    def estimate():
        [line] = workspace.run("run", "--dry-run", "--json").json["lines"]
        return line["live"], line["cached"], line["cost"]

    assert estimate() == (0, 4, 0)
    app(code.replace("!", "?"))
    assert estimate() == (4, 0, pytest.approx(paid))
    assert len(server.calls) == 4 and not (workspace.root / "ran").exists()


def test_a_call_of_no_case_is_counted_kept_offline_and_hides_the_steps(app, workspace, server):
    app(
        """
        import threading
        def answer(case):
            thread = threading.Thread(target=ask, args=["aside " + case["q"]])
            thread.start()
            thread.join()
            return case["q"]
        """,
        check={"type": "max_tool_calls", "value": 0},
        in_worker=True,
    )
    run(workspace, "--offline", code=4)
    assert not server.calls
    assert run(workspace, code=4)["calls"]["live"] == len(server.calls) == 2
    assert "belongs to no case" in cases(workspace)[0]["results"]["ok"]["reason"]


def test_calls_made_on_import_are_kept_offline_and_replayed(app, workspace, server, monkeypatch):
    vectors = {"data": [{"embedding": [0.5], "index": 0}], "usage": {"prompt_tokens": 3}}
    server.answer = lambda call: Reply(raw=vectors) if "embed" in call.path else call.prompt
    app(f"INDEX = post('embeddings', input=['docs'])['data']\n{ASKS}", in_worker=True)
    assert "cannot start" in workspace.run("run", "--offline", code=4).text
    assert run(workspace, "--record")["calls"]["live"] == 3
    become_a_clone(workspace, monkeypatch)
    assert run(workspace)["calls"]["recorded"] == len(server.calls) == 3


def test_compare_names_the_model_and_the_lines_that_changed(app, workspace, monkeypatch):
    app(
        """
        def answer(case):
            tool = {"name": "look", "description": os.environ["TOOL"]}
            system = f"You help {case['id']}.\\n{os.environ['RULE']}"
            return ask(case["q"], system, tools=[{"type": "function", "function": tool}])
        """
    )
    for model, rule, tool in (
        ("gpt-4.1-mini", "Be kind.", "Looks."),
        ("gpt-4o", "Be curt.", "Peeks."),
    ):
        for name, value in (("MODEL", model), ("RULE", rule), ("TOOL", tool)):
            monkeypatch.setenv(name, value)
        run(workspace)
    told = workspace.run("compare", "previous", "latest").text
    assert "gpt-4.1-mini → gpt-4o" in told and "no model" not in told
    assert "-Be kind. +Be curt." in told and '+ "description": "Peeks."' in told


def test_a_recording_grows_in_step_with_the_conversation(app, workspace):
    sizes = []
    for turns in (10, 40):
        app(
            f"""
            def answer(case):
                messages = []
                for turn in range({turns}):
                    messages.append({{"role": "user", "content": f"A-{{turn}} " * 50}})
                    messages.append(chat(messages))
                return messages[-1]["content"]
            """,
            cases=1,
        )
        run(workspace, "--record")
        sizes.append(len(workspace.read(RECORDING)))
    assert sizes[1] < 4.5 * sizes[0]


def test_a_conversation_with_a_user_has_each_turn_once(app, workspace):
    app("def answer(case): return chat(case['messages'])['content']", user={"script": "says"})
    workspace.write("cases.jsonl", [{"id": "c", "says": ["A-1", "A-2"]}])
    run(workspace, "--unlocked")
    assert [step["text"] for step in cases(workspace)[0]["steps"]] == ["A-1", "A-1", "A-2", "A-2"]


def test_capture_can_be_turned_off_and_checks_are_left_alone(app, workspace, server):
    code = f"{ASKS}\ndef check(output, case): return bool(ask('fine?'))"
    app(code, check={"python": "app.py:check"})
    assert run(workspace)["called_models"] == {"gpt-4.1-mini": 2}
    app(code, capture=False)
    assert run(workspace)["called_models"] == {}
    assert len(server.calls) == 6


def test_a_placeholder_keeps_out_no_real_key_and_chooses_no_provider(
    app, workspace, server, monkeypatch
):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    workspace.write("own.env", f"OPENAI_API_KEY={KEY}")
    start = (
        "import dotenv; dotenv.load_dotenv('own.env')\nassert not os.getenv('ANTHROPIC_API_KEY')"
    )
    app(f"{start}\n{ASKS}", in_worker=True)
    run(workspace)
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "sends",
    [
        "import requests; return requests.post(URL, json=body).json()",
        "import urllib.request as u; return json.load(u.urlopen(URL, json.dumps(body).encode()))",
    ],
)
def test_calls_without_an_sdk_are_captured(app, workspace, server, sends):
    app(f"URL = '{server.url}/chat/completions'\ndef post(**body): {sends}\n{ASKS}")
    assert (run(workspace)["calls"]["live"], run(workspace)["calls"]["cached"]) == (2, 2)
    assert len(server.calls) == 2


def test_a_stream_arrives_as_it_comes_and_is_kept_whole(workspace):
    import httpx

    seen = threading.Event()

    class Slow(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.body = {"stream": True}
            first, rest = in_protocol(self, Reply("A-1 is late")).raw.split(b"\n\n", 1)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(first + b"\n\n")
            if seen.wait(10):
                self.wfile.write(rest)

    def first_line(case):
        url = f"http://127.0.0.1:{server.server_port}/chat/completions"
        with httpx.stream("POST", url, json={"model": "m", "messages": []}) as reply:
            line = next(reply.iter_lines())
            seen.set()
            return line

    with HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        checks = {"ok": {"type": "contains", "value": "chunk"}}
        live, again = (evalconf.evaluate(first_line, [{"id": "a"}], checks) for _ in range(2))
    assert live["cases"][0]["steps"][0]["text"] == "A-1 is late"
    assert (again["exit_code"], again["calls"]["cached"]) == (0, 1)


def test_aevaluate_captures_a_blocking_client_in_a_coroutine(workspace, server, monkeypatch):
    point_at(server, monkeypatch)
    client = {}
    exec(CLIENT, client)

    async def answer(case):
        return client["ask"](case["q"])

    checks = {"ok": {"type": "max_tool_calls", "value": 0}}
    ran = asyncio.run(evalconf.aevaluate(answer, [{"q": "one"}, {"q": "two"}], checks))
    assert (ran["exit_code"], ran["called_models"]) == (0, {"gpt-4.1-mini": 2})
    assert client["ask"]("afterwards") == "afterwards" and len(server.calls) == 3


def test_with_depends_on_a_recording_outlasts_an_edit(app, workspace, server, monkeypatch):
    app(ASKS, depends_on=[])
    run(workspace)
    run(workspace, "--record")
    become_a_clone(workspace, monkeypatch)
    app(f"{ASKS}  # a comment", depends_on=[])
    assert run(workspace)["calls"]["recorded"] == len(server.calls) == 2


def test_a_crash_beside_it_does_not_double_a_cases_steps(app, workspace):
    app(
        """
        import threading
        both = threading.Barrier(2, timeout=0.5)
        def answer(case):
            said = ask(case["q"])
            try:
                both.wait()
            except threading.BrokenBarrierError:
                pass
            return os._exit(3) if case["id"] == "c0" else threading.Event().wait(0.2) or said
        """,
        in_worker=True,
    )
    run(workspace, code=4)
    crashed, fine = cases(workspace)
    assert "exit code 3" in crashed["error"]
    assert [step["text"] for step in fine["steps"]] == ["Be brief.", "A-1", "A-1"]


def test_a_blocking_client_in_a_coroutine_is_answered_in_the_worker(app, workspace):
    app(f"async {ASKS}", in_worker=True)
    assert [run(workspace)["calls"][origin] for origin in ("live", "cached")] == [2, 2]


def test_coroutines_do_not_march_in_step(app, workspace):
    """Or they would all wait for the model at once, and then all for the processor."""
    code = """
        import asyncio
        running = set()
        async def answer(case):
            running.add(case["q"])
            for _ in range(3):
                await asyncio.sleep(0)
            running.remove(case["q"])
            return str(len(running))
    """
    app(code, cases=16, check={"type": "regex", "value": "^[0-3]$"}, in_worker=True)
    assert run(workspace, "--concurrency", "16")["counts"]["pass"] == 16


def test_a_missing_package_is_explained(app, workspace):
    app("import no_such_package\n" + ASKS, in_worker=True)
    said = workspace.run("run", code=2).text
    assert "'no_such_package'" in said and "it and evalconf in the same environment" in said


def test_recording_warns_of_calls_that_it_cannot_see_but_not_of_an_outage(app, workspace, server):
    app("def answer(case): return case['q']")
    assert "no model call of it was captured" in workspace.run("run", "--record").text
    app(ASKS + "\n")
    workspace.run("lock", "--bump")
    server.answer = lambda _: Reply("down", status=500)
    assert "was captured" not in workspace.run("run", "--record", code=4).text


def test_an_apology_for_a_rejected_call_is_an_error_unless_the_answer_is_a_reply(
    app, workspace, server
):
    server.answer = lambda call: Reply("too long", 400) if "long" in call.prompt else call.prompt
    tries = "def answer(c):\n    said = ask(c['q'])\n    try: ask('long')\n    except: return "
    for goes_on, code in (("'A- is down.'", 4), ("said[:2]", 0), ("ask('on') and 'A- ok'", 0)):
        app(tries + goes_on)
        run(workspace, code=code)
        assert ("HTTP 400" in cases(workspace)[0].get("error", "")) == bool(code)


def test_fails_on_holds_for_an_exception_that_a_rejected_call_causes(app, workspace, server):
    server.answer = lambda call: Reply("too long", 400)
    app(ASKS, cases=1, fails_on=["HTTPStatusError"])
    assert run(workspace, code=1)["counts"]["fail"] == 1


def test_an_apology_after_a_short_deadline_is_an_error(app, workspace, server):
    server.answer = lambda call: Reply("late", delay=20)
    app(GUARDED.replace("GUARD", "'Sorry about A-0.'").replace("0.3", "1.5"), cases=1)
    assert run(workspace, code=4)["counts"]["error"] == 1


def test_a_run_that_mixes_two_models_says_so(app, workspace, server, monkeypatch):
    app(ASKS)
    first = run(workspace, "--shard", "1/2")["id"]
    server.answer = lambda call: Reply("down", 503) if call.prompt == "A-1" else call.prompt
    run(workspace, "--no-cache", code=4)
    server.answer = lambda call: call.prompt
    monkeypatch.setenv("MODEL", "gpt-4o")
    resumed = workspace.run("run", "--resume").text
    assert "called gpt-4.1-mini before the run was resumed, and gpt-4o since" in resumed
    second = run(workspace, "--shard", "2/2")["id"]
    merged = workspace.run("runs", "merge", first, second).text
    assert f"{first} called gpt-4.1-mini, but {second} called gpt-4o" in merged
