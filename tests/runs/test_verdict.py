"""One verdict, whichever graders, flags and faces meet."""

import pytest

import evalconf
from support.evals import HAS_OK, PYTHON_JUDGE, write_labelled

# The variable SAY is an expression of the case's number and the attempt's.
APP = """
    import os

    def draft(case, repeat):
        return eval(os.environ["SAY"], {"n": int(case["id"][1:]), "r": repeat})
"""
SHORT = {"short": {"type": "max_length", "value": 20}}
TIERS = {"release": {"judges": "blocking"}}
TRUSTED, UNTRUSTED = (30, 0, 0, 30), (2, 0, 0, 2)
EVERY_OTHER = "'ok BAD' if (n + r) % 2 else 'ok'"


@pytest.fixture
def say(evals, workspace, monkeypatch):
    workspace.write("app.py", APP)
    monkeypatch.setenv("SAY", "'ok'")
    evals.setup(["a"] * 30, targets={"t": {"python": "app.py:draft"}}, checks=HAS_OK | SHORT)

    def run(expression, *flags, code=0):
        monkeypatch.setenv("SAY", expression)
        return evals.run(*flags, code=code)

    return run


def add_judge(evals, *groups, **settings):
    evals.workspace.write("judge.py", PYTHON_JUDGE)
    evals.setup(judges={"j": {"python": "judge.py:judge", **settings}}, tiers=TIERS)
    write_labelled(evals.workspace, groups)
    evals.cli("judge", "measure", "j")


def take_baseline(evals, *flags):
    evals.run(*flags, code=None)
    evals.cli("baseline", "set", "latest")


def test_a_baseline_of_several_attempts_has_failures_confirmed_unless_told_not_to(evals, say):
    once = "'no' if (n, r) == (3, 0) else 'ok'"
    take_baseline(evals)
    assert say(once, code=1)["calls"]["live"] == 30
    say("'ok'")
    take_baseline(evals, "--repeat", 5)
    assert say(once)["unconfirmed"] == 1
    say(once, "--no-confirm", code=1)
    assert evalconf.run(confirm=False)["exit_code"] == 1
    evals.setup(tiers={"smoke": {"confirm": False}})
    say(once, code=1)
    say(once, "--confirm")


def test_a_replay_confirms_with_what_was_recorded_and_makes_no_call(evals, server):
    evals.with_model(["ok a", "ok b"])
    take_baseline(evals, "--repeat", 5)
    server.answer = lambda call: call.prompt.replace("ok b", "no")
    evals.run("--no-cache", "--record", "--no-confirm", code=1)
    (evals.workspace.root / ".evalconf").rename("elsewhere")
    server.calls.clear()
    assert (evals.run(code=1)["calls"]["recorded"], server.calls) == (2, [])


@pytest.mark.parametrize("before", ["'ok'", "'ok' * 20 if (n, r) == (0, 4) else 'ok'"])
def test_a_case_that_fails_every_attempt_blocks_whichever_check_fails_it(evals, say, before):
    say(before)
    take_baseline(evals, "--repeat", 5)
    run = say("'ok' if n else 'ok' * 20 if r % 2 else 'no'", code=1)
    assert (run["standings"]["new"], run["losses"]) == (1, [])


def test_a_check_that_a_case_never_passed_confirms_no_other_failure(evals, say):
    say("'ok' if n else 'ok' * 20", code=1)
    take_baseline(evals, "--repeat", 5)
    assert say("'ok' if n else 'ok' * 20 if r else 'no' * 20")["standings"]["known"] == 1


def test_a_trusted_judge_that_halves_blocks_as_a_check_would(evals, say):
    add_judge(evals, (TRUSTED, {}))
    take_baseline(evals, "--tier", "release", "--repeat", 5)
    run = say(EVERY_OTHER, "--tier", "release", code=1)
    assert run["losses"] == ["j passes 50.0% of its draws, against 100.0% in the baseline"]
    evals.cli("compare", "baseline", "latest", "--fail-on", "worse", code=1)


@pytest.mark.parametrize(
    "change",
    [
        {"cases": ["edited"] * 30},
        {"checks": {"short": {"type": "max_length", "value": 5}}},
        {"checks": {"another": {"type": "max_length", "value": 5}}},
    ],
    ids=["edited cases", "a stricter check", "a new check"],
)
def test_what_the_baseline_has_no_draws_for_blocks_at_once(evals, say, change):
    take_baseline(evals, "--repeat", 5)
    evals.setup(**change)
    run = say("'ok' * 15 if (n, r) == (3, 0) else 'ok'", code=1)
    assert (run["standings"]["new"], run["calls"]["live"]) == (1, 30)


def test_editing_the_cases_does_not_hide_that_a_check_stopped_applying(evals):
    checks = HAS_OK | {"says": {"type": "contains", "from": "expect.says"}}
    right, renamed = ({"text": "ok", "expect": {key: "ok"}} for key in ("says", "tells"))
    take_baseline(evals.setup([right] * 9, checks=checks))
    [loss] = evals.setup([right] + [renamed] * 8).run(code=1)["losses"]
    assert loss == "says has nothing to check in 8 cases that it checked in the baseline"


def test_a_higher_pass_mark_does_not_hide_a_fall_of_the_scores(evals, say, workspace):
    workspace.write("score.py", "def score(output, case): return len(output) / 10")
    evals.setup(checks={"score": {"python": "score.py:score", "pass_at": 0.2}})
    say("'x' * 9")
    take_baseline(evals)
    evals.setup(checks={"score": {"python": "score.py:score", "pass_at": 0.3}})
    say("'x' * 9")
    assert "score scores 0.5" in say("'x' * 5", code=1)["losses"][0]


def test_a_trusted_judge_that_applies_to_nothing_has_checked_nothing(evals, say):
    evals.setup(checks={})
    add_judge(evals, (TRUSTED, {}), when={"output_matches": "ok|draft"})
    say("'ok'", "--tier", "release")
    verdict = say("'Sorry.'", "--tier", "release", code=4)["verdict"]
    assert verdict["words"] == "incomplete: no check or trusted judge applied to any case"
    assert say("'ok'")["verdict"]["outcome"] == "error"  # smoke asks no judge


def test_a_trusted_judge_that_stops_applying_is_a_loss(evals, say):
    add_judge(evals, (TRUSTED, {}), when={"output_matches": "ok$|draft"})
    take_baseline(evals, "--tier", "release")
    [loss] = say("'ok then'", "--tier", "release", code=1)["losses"]
    assert loss == "j has nothing to check in 30 cases that it checked in the baseline"


def test_a_blocking_tier_needs_a_judge_that_is_trusted_on_its_cases(evals, say):
    def refusal():
        return evals.cli("run", "--tier", "release", code=3).text

    evals.setup(tiers=TIERS)
    assert "none of its suites has a judge" in refusal()
    add_judge(evals, (UNTRUSTED, {}))
    assert "j is untrusted" in refusal()
    add_judge(evals, (TRUSTED, {"text": "b"}), (UNTRUSTED, {"text": "a"}), trust={"by": "text"})
    assert "j is trusted for b only" in refusal()
    evals.setup(["a", "b"])
    assert say("'ok BAD'", "--tier", "release", code=1)["standings"]["new"] == 1


def test_no_heading_is_green_over_a_trusted_judge_that_got_worse(evals, say, workspace):
    add_judge(evals, (TRUSTED, {}))
    take_baseline(evals, "--tier", "regression", "--name", "good")
    words = "nothing blocks, but j got worse"
    assert say(EVERY_OTHER, "--tier", "regression")["verdict"]["words"] == words
    assert "! No new failures in s, but j got worse." in evals.cli("show").text
    assert evals.cli("report").stdout.startswith("### ⚠️")
    evals.cli("baseline", "set", "latest")
    assert evals.cli("report").stdout.startswith("### ✅")
    assert evals.cli("report", "latest", "--against", "good").stdout.startswith("### ⚠️")
    evals.cli("report", "latest", "--against", "good", "-o", "page.html")
    assert '<h1 class="error">! Worse than good' in workspace.read("page.html")


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("'ok' if n < 2 else 1 / 0", "'ok' if n < 2 else 'no'", 4),
        ("'ok' if n < 2 else 1 / 0", "'ok'", 4),
        ("'ok' if n < 20 else 1 / 0", "'ok' if n < 20 else 1 / 0", 4),
        ("'ok' if n > 2 else 1 / 0", "'ok' if n > 6 else 'no'", 4),
        ("'ok' if n else 1 / 0", "'ok'", 0),
        ("'ok' if n > 9 else 1 / 0", "'no'", 1),
    ],
)
def test_errors_on_either_side_hide_a_comparison(evals, say, before, after, code):
    say(before, code=4), say(after, code=None)
    evals.cli("compare", "previous", "latest", "--fail-on", "worse", code=code)


@pytest.mark.parametrize(
    "flags",
    [
        "--tier regression",
        "--tier smoke",  # which has more cases
        "--case c1",
        "--where text=a",
        "--shard 1/2",
        "--repeat 3",
        "--confirm",
        "--record",
        "--no-cache",
    ],
)
def test_resume_refuses_flags_that_the_run_did_not_begin_with(evals, say, flags):
    began = say("1 / 0", "--case", "c0", code=4)
    assert evals.cli("run", "--resume", *flags.split(), "--json", code=2).json["code"] == (
        "RESUME_DIFFERS"
    )
    assert say("'ok'", "--resume", "--tier", "smoke", "--case", "c0")["id"] == began["id"]


def test_resume_takes_the_run_that_its_flags_name(evals, say):
    first, second = (say("1 / 0", "--tier", tier, code=4) for tier in ("regression", "smoke"))
    assert say("'ok'", "--resume", "--tier", "regression")["id"] == first["id"]
    assert say("'ok'", "--resume", "--tier", "smoke")["id"] == second["id"]


@pytest.fixture
def tighten(evals, say, workspace):
    """The baseline knows that c0 fails, until this puts back one that does not."""
    take_baseline(evals)
    strict = workspace.read("suites/s/baseline.t.json")
    say("'ok' if n else 'no'", code=1)
    evals.cli("baseline", "set", "latest")
    return lambda: workspace.write("suites/s/baseline.t.json", strict)


def test_a_resumed_run_is_held_against_todays_baseline(say, tighten):
    say("'no' if n == 0 else 'ok' if n < 9 else 1 / 0", code=4)
    tighten()
    assert say("'ok'", "--resume", code=1)["standings"]["new"] == 1


def test_a_merge_gives_the_verdict_of_the_whole_by_todays_baseline(evals, say, tighten):
    shards = [evals.run("--shard", f"{n}/2")["id"] for n in (1, 2)]
    evals.cli("runs", "merge", *shards)
    tighten()
    assert "1 new failure in s" in evals.cli("runs", "merge", *shards, code=1).text


def test_the_last_run_is_shown_by_todays_baseline_and_earlier_ones_as_they_were(evals, tighten):
    earlier, last = evals.run(), evals.run()
    tighten()
    assert evalconf.show(earlier["id"])["verdict"]["exit_code"] == 0
    assert evalconf.show(last["id"])["verdict"]["exit_code"] == 1
    assert "1 new failure in s" in evals.cli("report").text
    assert 'failures="1"' in evals.cli("report", "--format", "junit").stdout


def test_a_shard_leaves_tests_for_chance_to_the_merge(evals, say):
    take_baseline(evals, "--repeat", 5)
    shards = [say("'ok' if r else 'no'", "--shard", f"{n}/2")["id"] for n in (1, 2)]
    assert "ok passes 0.0% of its draws" in evals.cli("runs", "merge", *shards, code=1).text
