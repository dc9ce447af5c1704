"""A run's summary: what comes first, what is left out, and that it fits the screen."""

import pytest

from evalconf.core.result import Standing
from evalconf.store.results import Results


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


def rows(output):
    """As 80 columns wrap them."""
    return sum(max(1, -(-len(line) // 80)) for line in (output.stdout + output.stderr).splitlines())


def crowded(evals):
    checks = {f"check_{n}": {"type": "contains", "value": "ok"} for n in range(20)}
    checks["strict"] = {"type": "contains", "value": "ok!"}
    return evals.setup([f"ok {'words ' * 30}{n}" for n in range(9)], checks=checks)


def test_failures_are_read_once_however_many_are_left_out(evals, screen, monkeypatch):
    read, standings = Results.read, []

    def note(results, *wanted, **options):
        standings.extend(wanted[:1])
        return read(results, *wanted, **options)

    evals.setup([f"no {n}" for n in range(9)], checks={"n": {"type": "equals", "value": "ok"}})
    monkeypatch.setattr(Results, "read", note)
    monkeypatch.setenv("LINES", "12")
    assert "and 8 more" in evals.cli("run", code=1).text
    assert standings.count([Standing.NEW]) == 1


def test_the_example_fits_whole_with_its_verdict_first(example, screen):
    output = example.run("run", "--tier", "regression")
    assert output.stdout.splitlines()[0].startswith("✓ No new failures")
    assert rows(output) < 24


@pytest.mark.parametrize("kind", ["rag", "agent", "extraction"])
def test_a_starter_fits_and_shows_only_what_it_uses(workspace, screen, kind):
    workspace.run("init", "--for", kind)
    output = workspace.run("run")
    assert rows(output) < 24
    shown = {"error", "calls", "cost", "judge", "more"} & set(output.text.split())
    assert shown == ({"calls", "cost"} if kind == "agent" else set())  # it alone asks a model


def test_a_crowded_summary_keeps_the_worst_and_says_where_the_rest_is(evals, screen):
    output = crowded(evals).cli("run", code=1)
    assert rows(output) < 24
    assert "9 of 9 cases of s failed" in output.text
    assert "8 more failed for the same reason" in output.text
    assert "checks strict 0/9 · check_0 9/9" in output.text
    assert "and 13 more" in output.text and "check_19" not in output.text
    assert "check_19 9/9" in evals.cli("show").text


def test_warnings_are_given_room(evals, screen):
    checks = {"same": {"type": "equals", "value": "ok"}}
    checks |= {f"idle_{n}": {"type": "citations_resolve"} for n in range(3)}
    output = evals.setup([str(n) for n in range(9)], checks=checks).cli("run", code=1)
    assert output.text.count("applied to no case") == 3
    assert rows(output) < 24 and "… and 5 more" in output.text


def test_no_cause_of_an_error_is_hidden_behind_others(evals, screen):
    evals.workspace.write("app.py", "def answer(case):\n    raise OSError(case['text'])")
    causes = [f"request {n} timed out" for n in range(20)] + [f"no {c}" for c in "abcdef"]
    output = evals.setup(causes, targets={"t": {"python": "app.py:answer"}}).cli("run", code=4)
    assert "19 more had the same error" in output.text and rows(output) < 24
    assert all(f"OSError: {cause}" in output.text for cause in causes[20:])
    evals.setup([f"no '{c}'" for c in "abcdefghijklmnopqrstuvwxyz"] + ["disk full"])
    text = evals.cli("run", code=4).text
    assert "disk full" in text and "other causes" in text


def test_a_case_that_broke_after_an_edit_is_not_put_down_to_chance(evals):
    runs = evals.with_sides([("ok", "ok"), ("ok", "no")])
    assert evals.cli("compare", *runs).text.startswith(
        "Compared with old, 1 case broke: 1 of 2 cases pass, down from 2. "
        "The difference is too small to call it worse in general."
    )


def test_a_log_gets_whole_lines_and_show_names_every_case_that_failed_alike(evals):
    assert f"got ok {'words ' * 30}0 failed" in crowded(evals).cli("run", code=1).text
    assert "reason: c1, c2, c3, c4, c5, c6, c7, c8" in evals.cli("show", "--failed").text


def test_a_run_that_blocks_is_named_again_after_one_that_does_not(evals):
    targets = {"t": {"field": "text"}, "good": {"field": "other"}}
    evals.setup([{"text": "no", "other": "ok"}], targets=targets, suite={"target": "t"})
    output = evals.cli("run", "--target", "t", "--target", "good", code=1)
    assert "1 of 2 runs did not pass" in output.stdout.splitlines()[-1]


def test_the_list_of_cases_cannot_steer_a_terminal(evals, monkeypatch):
    evals.setup(["ok \x1b[2J"]).cli("run")
    assert "ok \ufffd[2J" in evals.cli("show").stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    coloured = evals.cli("show").stdout
    assert "\x1b[32m✓ " in coloured and "ok \ufffd[2J" in coloured


def test_help_groups_every_option_of_run(workspace):
    text = workspace.run("run", "--help").text
    assert "Allow for randomness: --repeat N" in text
    assert "Output and configuration: --junit" in text
