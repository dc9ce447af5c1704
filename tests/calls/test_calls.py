import asyncio
import shutil
import time

import pytest

from evalconf.calls import retry
from evalconf.calls import retry as throttle
from support.evals import counts
from support.model_server import Reply

TEXTS = [f"ok {n}" for n in range(12)]


def test_an_edited_ticket_makes_one_call_and_new_params_make_all(evals, server, workspace):
    for n in range(3):
        workspace.write(f"t{n}.txt", f"ok {n}")
    evals.with_model([f"t{n}.txt" for n in range(3)], suite={"files": ["text"]}).run()
    workspace.write("t1.txt", "ok, edited")
    assert evals.setup().run()["calls"]["live"] == 1
    assert evals.run("--repeat", 2)["calls"]["live"] == 3
    assert evals.run("--no-cache")["calls"]["live"] == 3
    assert evals.with_model(None, {"params": {"temperature": 1}}).run()["calls"]["live"] == 3


def test_a_case_is_data_and_never_a_template(evals, server):
    evals.with_model(["ok {{ 7 * 7 }} {% raw %}"]).run()
    assert server.calls[0].prompt == "ok {{ 7 * 7 }} {% raw %}"


def test_a_recording_serves_a_clone_that_has_no_model(evals, server, workspace, monkeypatch):
    evals.with_model(TEXTS[:2]).run("--record")
    shutil.rmtree(workspace.root / ".evalconf")
    monkeypatch.delenv("MODEL_URL")
    assert "2 recorded responses from served-1" in evals.cli("run").text
    monkeypatch.setenv("MODEL_URL", server.url)
    evals.setup(TEXTS[:3])
    assert evals.run("--offline", code=4)["counts"] == counts(2, errors=1)
    assert evals.run()["calls"] == {"live": 1, "cached": 0, "recorded": 2}


def test_a_dry_run_calls_nothing_and_projects_a_month(evals, server):
    evals.with_model(TEXTS, {"params": {"max_tokens": 100}}).run("--case", "c0")
    plan = evals.cli("run", "--dry-run", "--runs-per-day", 10, "--json").json
    assert (plan["calls"]["live"], plan["calls"]["cached"], len(server.calls)) == (11, 1, 1)
    assert plan["tokens"]["output"] == 1100
    assert plan["monthly"]["cost"] == pytest.approx(300 * plan["cost"])


def test_an_unknown_price_is_unknown_and_refuses_a_budget(evals, server):
    evals.with_model(["ok"], {"price": None})
    assert "unknown" in evals.cli("run", "--dry-run").stdout
    assert "price of 'm' is unknown" in evals.cli("run", "--budget", 1, code=2).text
    assert evals.run()["cost"] is None


def test_a_budget_stops_in_time_and_the_run_resumes(evals, server):
    evals.with_model(TEXTS, {"price": {"input": 1000, "output": 0}})
    stopped = evals.run("--budget", 0.55, code=4)
    assert (stopped["calls"]["live"], stopped["status"]) == (5, "stopped")
    resumed = evals.run("--resume")
    assert (resumed["id"], resumed["counts"], len(server.calls)) == (stopped["id"], counts(12), 12)


def test_concurrency_is_bounded(evals, server):
    server.script(Reply("ok", delay=0.05))
    evals.with_model(TEXTS).run("--concurrency", 3)
    assert 1 < server.most_in_flight <= 3


def test_another_model_behind_the_same_pin_is_warned_of(evals, server):
    evals.with_model(["ok"]).run()
    server.reported_model = "served-2"
    assert "now reports the model served-2" in evals.cli("run", "--no-cache").text


def test_a_response_over_the_limit_is_an_error(evals, server, monkeypatch):
    monkeypatch.setattr("evalconf.core.limits.RESPONSE_BYTES", 1000)
    server.script("ok" * 1000)
    evals.with_model(["ok"]).run(code=4)
    assert "limit" in evals.cases()["c0"]["error"]


@pytest.mark.parametrize("limit", [{"requests_per_minute": 4}, {"tokens_per_minute": 500}])
def test_limits_a_minute_hold_calls_back(evals, server, monkeypatch, limit):
    monkeypatch.setattr(throttle, "WINDOW_SECONDS", 1)
    evals.with_model(TEXTS[:6], limit)
    started = time.monotonic()  # not the first call's arrival, which a busy machine delays
    evals.run()
    assert server.calls[-1].at - started >= 1


def test_concurrency_halves_under_429_and_recovers():
    async def allowed_over_time():
        pace = retry.Throttle(4)
        async with pace.slot(0) as first, pace.slot(0), pace.slot(0), pace.slot(0) as last:
            pace.note_busy(first, None)
            pace.note_busy(last, None)
        halved = pace.allowed
        for _ in range(10):
            pace.note_success()
        return halved, pace.allowed

    assert asyncio.run(allowed_over_time()) == (2, 4)


def test_the_same_rejection_of_every_call_ends_the_run(evals, server):
    server.answer = lambda call: Reply(f"no such role (req_{len(server.calls):012})", 400)
    told = evals.with_model([f"ok {n}" for n in range(200)]).cli("run", code=4).text
    assert "every call was rejected alike" in told
    assert len(server.calls) < 100


def test_rejections_of_some_cases_end_no_run_though_the_others_are_cached(evals, server):
    server.answer = lambda call: call.prompt if "ok" in call.prompt else Reply("too long", 400)
    evals.with_model(["ok", *(f"long {n}" for n in range(30)), "ok too"])
    for _ in range(2):
        found = evals.run("--concurrency", 1, code=4)["counts"]
        assert (found["pass"], found["error"]) == (2, 30)
