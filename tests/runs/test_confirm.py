"""Drawing new failures again."""

import random
import shutil

import pytest

from evalconf.stats.paired import (
    ALARM_ALPHA,
    broad_loss_p,
    failures_to_confirm,
    failures_to_tell_from_flaky,
)
from evalconf.stats.rates import Rate
from support.model_server import Reply


@pytest.fixture
def script(evals, server):
    """Gives some cases their next replies, the last for ever. The baseline has 5 draws of 20."""
    replies = {"0": ["ok", "no", "ok"]}

    def answer(call):
        left = replies.get(call.prompt, ["ok"])
        return left.pop(0) if len(left) > 1 else left[0]

    server.answer = answer
    evals.with_model(
        list(map(str, range(20))), {"retries": 0}, tiers={"nightly": {"confirm": True}}
    )
    evals.run("--repeat", 5, code=1)
    evals.cli("baseline", "set", "latest")
    return replies


def test_a_failure_that_does_not_come_again_is_listed_and_does_not_block(evals, script):
    script |= {"0": ["no", "ok"], "1": ["no", "no", "ok"]}
    run = evals.run("--confirm", "--no-cache")
    assert (run["calls"]["live"], run["counts"]["fail"], run["unconfirmed"]) == (23, 2, 1)
    assert evals.cases()["c1"]["redraws"] == ["fail", "pass"]
    assert "2 cases both passed and failed: c0, c1" in evals.cli("show").text
    script["1"] = ["no", "ok"]
    evals.run("--no-cache", "--no-confirm", code=1)


def test_a_case_that_always_fails_blocks(evals, script):
    script["1"] = ["no"]
    run = evals.run("--tier", "nightly", "--no-cache", code=1)
    assert run["calls"]["live"] == 19 + failures_to_confirm(20, 5)
    assert run["standings"]["fixed"] == 0  # c0 passed, as it mostly does


def test_a_flaky_case_that_now_always_fails_blocks(evals, script):
    script["0"] = ["no"]
    run = evals.run("--no-cache", code=1)
    assert (run["calls"]["live"], run["standings"]["known"]) == (19 + 5, 0)
    evals.run("--no-cache", "--no-confirm")  # one failure is no news
    evals.run("--no-cache", "--no-confirm", "--repeat", 5, code=1)
    script["0"] = ["no", Reply(status=500)]
    evals.run("--no-cache", code=4)


def test_an_outage_confirms_nothing_and_clears_nothing(evals, script):
    script["1"] = ["no", Reply(status=500)]
    assert (
        "c1 1 got no error its failure could not be confirmed"
        in evals.cli("run", "--confirm", "--no-cache", code=4).text
    )
    script["1"] = ["no"]
    evals.run("--resume", code=1)


def test_a_broad_and_shallow_loss_blocks(evals, script):
    script |= {str(n): ["no", "ok"] for n in range(1, 9)}
    run = evals.run("--confirm", "--no-cache", code=1)
    assert run["losses"] == ["ok passes 60.0% of its draws, against 99.0% in the baseline"]


def test_a_clone_compares_one_draw_with_a_baseline_of_five(evals, script, workspace):
    shutil.rmtree(workspace.root / ".evalconf")
    script |= {str(n): ["no"] for n in range(1, 9)}
    evals.run(code=1)
    found = evals.cli("compare", "baseline", "latest", "--fail-on", "worse", "--json", code=1).json
    assert found["broke"] == 8


def test_redraws_are_paid_for_but_do_not_make_a_run_look_dearer(evals, script):
    script["1"] = ["no"]
    run = evals.run("--confirm", "--no-cache", code=1)
    assert (run["calls"]["live"] > 20, run["full_cost"]) == (True, pytest.approx(run["cost"]))
    cost = evals.cli("compare", "baseline", "latest", "--json").json["cost"]
    assert cost["after"] == pytest.approx(cost["before"])


def test_without_a_baseline_of_draws_it_says_what_it_needs(evals):
    assert "--repeat 5" in evals.setup(["no"]).cli("run", "--confirm", code=1).text


def test_the_number_of_failures_in_a_row():
    assert [failures_to_confirm(cases, 5) for cases in (147, 2000)] == [9, 16]
    assert [failures_to_tell_from_flaky(k, 5, 1) for k in (4, 3, 2, 1)] == [5, 10, 24, 195]
    assert failures_to_tell_from_flaky(1, 5, 2) is None


@pytest.mark.parametrize(
    ("flaky", "low", "high"), [(1, 0.02, 0.3), (3, 0.5, 0.9), (15, 0.3, 0.95), (147, 0.95, 1)]
)
def test_an_unchanged_model_is_seldom_red_and_costs_few_more_calls(flaky, low, high):
    chance, needed, trials = random.Random(flaky), failures_to_confirm(147, 5), 1000
    reds = redraws = 0
    for _ in range(trials):
        rates, known, is_red = [], [], False
        for rate in (chance.uniform(low, high) for _ in range(flaky)):
            before, now = sum(chance.random() < rate for _ in range(5)), chance.random() < rate
            rates.append((Rate(before, 5), Rate(now, 1)))
            failures = int(before == 5 and not now)
            while 0 < failures < needed:
                redraws += 1
                failures = 0 if chance.random() < rate else failures + 1
            is_red |= failures > 0
            if 0 < before < 5:
                known.append((before, now, rate))
        for before, now, rate in known:
            left = 0 if now else failures_to_tell_from_flaky(before, 5, len(known)) or 0
            failures = 1
            while 0 < failures < left:
                redraws += 1
                failures = 0 if chance.random() < rate else failures + 1
            is_red |= failures == left
        reds += is_red or broad_loss_p(rates) <= ALARM_ALPHA
    assert reds / trials <= 0.05
    assert redraws / trials / 147 <= 0.1
