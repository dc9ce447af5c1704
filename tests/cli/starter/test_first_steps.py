"""What a newcomer types after the first run."""

from evalconf.cli.tui.page import PAGES
from support.model_server import Reply


def test_the_list_of_failures_is_not_pushed_off_the_screen(evals):
    evals.setup(["ok", "no"]).cli("run", code=1)
    output = evals.cli("show", "--failed")
    assert output.stdout.splitlines()[0] == "✗ 1 of 2 cases of s failed."
    assert len(output.stdout.splitlines()) == 6
    assert "--case c1`." in output.stderr


def test_a_case_given_as_a_run_is_pointed_to_its_flag(evals):
    evals.setup(["ok"]).cli("run")
    assert "`evalconf show --case c0`" in evals.cli("show", "c0", code=2).text
    assert "--case" not in evals.cli("show", "c9", code=2).text


def test_compare_alone_takes_the_last_two_runs(evals):
    before, after = evals.setup(["ok"]).run()["id"], evals.run()["id"]
    assert f"{before} (t, smoke) → {after}" in evals.cli("compare").text
    assert "name two runs" in evals.cli("compare", "latest", code=2).text


def test_a_changed_prompt_is_told_why_the_recording_no_longer_serves(evals, server):
    evals.with_model(["ok 1", "ok 2"]).run("--record")
    server.answer = lambda call: Reply(status=401)
    evals.with_model(None, target={"prompt": [{"role": "user", "content": "Say {{ text }}"}]})
    assert evals.cli("run", code=4).text.count("the recording lacks this request") == 1
    other_tier = evals.cli("run", "--tier", "regression", code=4).text
    assert "`evalconf run --record --tier regression --suite s --target t`" in other_tier
    assert "recording lacks" not in evals.cli("run", "--no-cache", code=4).text
    offline = evals.cli("run", "--offline", code=4).text
    assert "--offline, and neither the recording nor the cache has this response" in offline
    assert "1 more had the same error: c1" in offline


def test_without_a_terminal_each_page_names_its_own_commands(workspace):
    assert len({workspace.run("tui", "--page", page, code=2).text for page in PAGES}) == len(PAGES)
    assert "`evalconf judge export polite" in workspace.run("tui", "--judge", "polite", code=2).text
    assert "`evalconf compare`" in workspace.run("tui", "a", "b", code=2).text
