"""The main screens, whole, so that a change of wording is seen in review.

After such a change, run this file with --snapshot-update and read the diff.
"""

import os
import re
import select
import subprocess
import sys

import click
import pytest

from evalconf.cli.main import cli
from support.workspace import REPOSITORY

CONFIG = """
targets:
  app: {python: "app.py:answer"}
checks:
  says_expected: {type: contains, from: expect.says}
  short: {type: max_length, value: 80}
suites:
  faq: {cases: cases.csv, target: app, checks: [says_expected, short]}
"""
FACTS = {"seat": "45 €", "refund": "30 days", "trial": "14 days", "support": "8 am"}
NEW_CASE = "storage,Tell me about storage,5 GB\n"


class Faq:
    def __init__(self, workspace):
        self.workspace = workspace
        rows = (f"{topic},Tell me about {topic},{fact}\n" for topic, fact in FACTS.items())
        workspace.write("cases.csv", "id,question,expect.says\n" + "".join(rows))
        workspace.write("evals.yaml", CONFIG)
        self.answer(FACTS)
        workspace.run("lock")

    def answer(self, facts, otherwise="'I do not know.'"):
        self.workspace.write(
            "app.py",
            f"""
            FACTS = {facts!r}

            def answer(case):
                fact = FACTS.get(case["question"].split()[-1])
                return f"It is {{fact}}." if fact else {otherwise}
            """,
        )

    def add_case(self):
        self.workspace.write("cases.csv", self.workspace.read("cases.csv") + NEW_CASE)

    def screen(self, *arguments, code=0):
        """Both streams, without the ids and times that differ from run to run."""
        output = self.workspace.run(*arguments, code=code)
        text = re.sub(r"\b[0-9a-f]{10}\b", "0123456789", output.stdout + output.stderr)
        text = re.sub(r"code [0-9a-f]{7}", "code 0123456", text)
        text = re.sub(r"(?m)^(latency|- \*\*(latency|started)).*\n", "", text)
        return re.sub(r"\d+\.\d\d s\b", "0.00 s", text)

    def follow_hint(self, *arguments, code):
        """Run a command, and give the arguments of the one command that it ends with."""
        last = self.workspace.run(*arguments, code=code).stderr.splitlines()[-1]
        [command] = re.findall(r"`evalconf ([^`]+)`", last)
        return command.split()


@pytest.fixture
def faq(workspace, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    return Faq(workspace)


def test_a_first_run_that_passes(faq, snapshot):
    first = faq.screen("run")
    assert len(first.splitlines()) <= 8
    assert first == snapshot(name="run")
    assert faq.screen("show") == snapshot(name="show")


def test_failures_and_their_acceptance(faq, snapshot):
    faq.answer({"seat": "39 €", "refund": "30 days"})
    assert faq.screen("run", code=1) == snapshot(name="run")
    assert faq.screen("show", "--failed") == snapshot(name="show --failed")
    assert faq.screen("show", "--case", "seat") == snapshot(name="show --case")
    assert faq.screen("baseline", "set", "latest") == snapshot(name="baseline set")
    assert faq.screen("run") == snapshot(name="run with known failures")


def test_a_change_that_breaks_a_case(faq, snapshot):
    faq.screen("run")
    faq.screen("baseline", "set", "latest")
    faq.answer(FACTS | {"seat": "39 €"})
    assert faq.screen("run", code=1) == snapshot(name="run")
    assert faq.screen("compare", "baseline", "latest") == snapshot(name="compare")
    assert faq.screen("report", "--against", "baseline") == snapshot(name="report")


def test_an_error_and_its_hint_after_the_edit_that_mends_it(faq, snapshot):
    faq.answer({"seat": "45 €"}, otherwise="1 / 0")
    assert faq.screen("run", code=4) == snapshot
    hinted = faq.follow_hint("run", "--tier", "regression", code=4)
    assert hinted == ["run", "--tier", "regression"]
    faq.answer(FACTS)
    faq.screen(*faq.follow_hint("run", "--resume", code=3))
    faq.screen(*hinted)


def test_a_case_is_added_and_each_hint_gets_further(faq, snapshot):
    faq.screen("run")
    faq.add_case()
    assert faq.screen("run", code=3) == snapshot
    faq.screen(*faq.follow_hint("run", code=3))
    faq.screen(*faq.follow_hint("run", code=1))
    assert "1 case was added" in faq.screen(*faq.follow_hint("compare", code=3))


def test_the_hint_allows_for_a_suite_that_did_not_run(faq, workspace):
    workspace.write("more.csv", "id,question\na,Why?\n")
    workspace.write("evals.yaml", CONFIG + "  more: {cases: more.csv, checks: [short]}\n")
    faq.screen("lock")
    workspace.edit("more.csv", "Why", "How")
    workspace.edit("evals.yaml", "80", "90")
    faq.screen(*faq.follow_hint("run", "--suite", "faq", code=3))
    faq.screen("run", "--suite", "faq")


def test_a_fresh_clone_counts_changed_cases_from_the_baseline(example):
    (example.root / "suites/support-drafts/cases/case-001.json").unlink()
    example.edit("suites/support-drafts/tickets/T-48213.json", "Pro", "Starter")
    assert "1 case was edited and 1 was removed" in example.run("run", code=3).text


def test_a_conflict_that_lock_cannot_merge_is_left_to_the_person(example):
    markers = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
    example.write("collections/docs/eval-set.json", markers)
    for command in (["lock"], ["lock", "--bump"]):
        assert "hint: keep what you want there" in example.run(*command, code=2).text


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize(("reply", "code"), [("y", 1), ("", 3)])
def test_a_terminal_is_offered_to_accept_a_change(faq, workspace, reply, code):
    faq.screen("run")
    faq.add_case()
    locked = workspace.read("evals.lock")
    keyboard, terminal = os.openpty()
    process = workspace.fork("run", stdin=terminal, stderr=terminal)
    os.write(keyboard, f"{reply}\n".encode())
    printed, _ = process.communicate(timeout=60)
    shown = b""
    while select.select([keyboard], [], [], 0)[0]:
        shown += os.read(keyboard, 65_536)
    os.close(keyboard)
    os.close(terminal)
    assert b"faq: 1 case was added (cases.csv)" in shown and b"Accept this, and run?" in shown
    assert process.returncode == code
    assert ("1 of 5 cases of faq failed" in printed) == (reply == "y")
    assert (workspace.read("evals.lock") == locked) == (reply != "y")


def test_make_run_fits_a_screen_and_leads_to_the_wrong_price(example, monkeypatch, snapshot):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    recipe = (REPOSITORY / "Makefile").read_text("utf-8").split("\nrun:")[1].split("\n\n")[0]
    output = example.run("run", "--tier", "regression")
    screen = output.stdout + output.stderr
    assert screen == snapshot
    assert len(screen.splitlines()) + len(recipe.splitlines()[1:]) <= 24
    shown = example.run(*re.search(r'evalconf (show .*)"', recipe)[1].split()).text
    assert shown.startswith("case-041 ✗ fail") and "only 45 is right" in shown


def test_help_cuts_no_summary_short_and_knows_other_tools_words(workspace):
    for name in cli.list_commands(click.Context(cli)):
        commands = workspace.run(name, "--help").stdout.partition("Commands:")[2]
        assert "..." not in commands, name
    assert "did you mean 'compare'?" in workspace.run("diff", code=2).text


def test_json_is_printed_without_loading_what_draws(faq, workspace):
    command = [sys.executable, "-X", "importtime", "-m", "evalconf.cli", "run", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"\| +click$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +(rich|textual)\b", done.stderr)
