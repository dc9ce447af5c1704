"""The whole output of `judge`, `traces` and `cases probe`, so that new wording shows in review."""

import re
import shlex

import pytest

JUDGE = """
judge new polite --question 'Is the reply polite?' --model grader
judge new other
judge split polite
run --offline
judge drafts polite --from latest -n 3
judge measure polite
judge export polite -o polite.html --for Grace
judge export polite -o polite.csv
judge import polite polite.csv --by Grace
judge import amount_supported polite.csv --by Grace
judge split amount_supported
judge measure amount_supported --offline
judge agreement amount_supported
cases probe
"""
TRACES = """
traces list
traces rank
traces import traces/2026-06.jsonl
traces list --limit 2
traces rank --limit 2
traces sample -n 2 --reader ada --save
traces show tr-9
traces modes
traces note tr-0120 'Answers in German' --mode wrong_language
traces note tr-0138 'Pastes a table' --mode table
traces note tr-0002 fine
traces modes
traces to-cases --fixture docs@e1fd6a9
traces to-drafts -n 3
"""


@pytest.mark.parametrize("commands", [JUDGE, TRACES], ids=["judge", "traces"])
def test_what_the_commands_print(example, snapshot, commands):
    screens = []
    for command in commands.strip().splitlines():
        if command.startswith("run"):
            example.run(*shlex.split(command), "--unlocked")
            continue
        output = example.run(*shlex.split(command), code=None)
        assert output.code != 70, output.stderr
        screens.append(
            f"$ evalconf {command}  # exits {output.code}\n{output.stdout}{output.stderr}"
        )
    assert re.sub(r"\b[0-9a-f]{10}\b", "RUN", "\n".join(screens)) == snapshot
