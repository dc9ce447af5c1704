import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from msgspec.structs import fields, replace

from evalconf.core.output import Output, Usage
from evalconf.core.result import Attempt, Grade, Result
from evalconf.core.steps import ToolCall
from evalconf.project.loading import load_project
from evalconf.runs.archive import Archive
from evalconf.store.runs import update_run
from support.evals import counts
from support.forked import ForkedPython

STORE = ".evalconf/evalconf.db"


def with_full_disk(workspace, room, *arguments):
    """The system refuses to let any file grow past `room` bytes."""
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "from evalconf.cli.main import main; main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = ForkedPython([sys.executable, "-c", program, *arguments], cwd=workspace.root, **pipes)
    return process.communicate()[1], process.returncode


def test_a_full_disk_leaves_the_store_usable(evals, workspace):
    evals.setup([f"ok {os.urandom(2000).hex()}" for _ in range(200)]).cli("runs", "list")
    errors, code = with_full_disk(workspace, 300_000, "run")
    assert (code, "cannot write" in errors, "Traceback" in errors) == (4, True, False)
    assert evals.run("--resume")["counts"] == counts(200)


def test_a_full_disk_leaves_a_committed_file_as_it_was(evals, workspace):
    evals.setup(["ok"]).setup(checks={"c": {"type": "is_json"}}, lock=False)
    before = {path.name: path.read_bytes() for path in workspace.root.iterdir()}
    assert "cannot write evals.lock" in with_full_disk(workspace, 100, "lock")[0]
    assert {path.name: path.read_bytes() for path in workspace.root.iterdir()} == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write into a read-only folder")
def test_a_read_only_folder(evals, workspace):
    evals.setup(["ok"])
    workspace.root.chmod(0o555)
    assert "cannot write" in evals.cli("run", code=4).text
    workspace.root.chmod(0o755)


def test_a_home_that_cannot_be_made(evals, workspace, monkeypatch):
    monkeypatch.setenv("EVALCONF_HOME", str(workspace.write("file", "") / "home"))
    assert "cannot write" in evals.setup(["ok"]).cli("run", code=4).text


def test_a_corrupt_store_is_named_and_left_alone(evals, workspace):
    evals.setup(["ok"]).run()
    whole = (workspace.root / STORE).read_bytes()
    for damaged in (b"not a database" * 100, whole[:4096] + b"\xff" * (len(whole) - 4096)):
        workspace.write(STORE, damaged)
        assert "is damaged" in evals.cli("run", code=3).text
        assert (workspace.root / STORE).read_bytes() == damaged


def test_a_newer_store_is_refused(evals, workspace):
    evals.setup(["ok"]).run()
    with closing(sqlite3.connect(workspace.root / STORE)) as store, store:
        store.execute(
            "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('runs', 'next')"
        )
    before = (workspace.root / STORE).read_bytes()
    assert "newer evalconf" in evals.cli("run", code=3).text
    assert (workspace.root / STORE).read_bytes() == before


@pytest.mark.parametrize(
    "pattern",
    [
        "evals.lock",
        "suites/*/baseline.assistant.json",
        "suites/*/recording.assistant.jsonl",
        "judges/*/calibration.json",
        "collections/*/fixtures/*",
    ],
)
def test_a_newer_file_is_refused(example, pattern):
    path = next(example.root.glob(pattern))
    path.write_bytes(re.sub(rb'("version": ?)\d+', rb"\g<1>99", path.read_bytes(), count=1))
    assert "newer evalconf" in example.run("run", "--tier", "regression", "--offline", code=3).text


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_store_and_an_export_keep_every_field_of_an_attempt(evals, workspace, repeats):
    output = Output(
        text="ok",
        steps=(ToolCall("look_up", {"id": 1}),),
        data={"plan": "pro"},
        usage=Usage(origin="live", latency=1.5, cost=0.25, tokens_in=3, tokens_out=4),
        truncated=True,
        reasoning="hm",
        unfinished="too many steps",
        unreported="return them",
        unread="a part",
        exposed="<think>hm</think>",
    )
    attempt = Attempt(output=output, grades={}, prompt=b'"asked"', cost=0.5)
    failed = replace(attempt, output=None, failure="down", steps=output.steps)
    # A new field fails here until it has a value above.
    for examples in ([output], [output.usage], [attempt, failed]):
        for field in fields(examples[0]):
            assert any(getattr(one, field.name) != field.default for one in examples), field.name
    run = evals.setup(["ok 1", "ok 2"]).run()["id"]
    with Archive(load_project()) as archive:
        results = archive.results(archive.find(run))
        first, second = results.read(order="position")
        undecided = dict.fromkeys(second.grades, Grade("error", "down"))
        attempts = [
            (replace(attempt, grades=first.grades),) * repeats,
            (replace(failed, grades=undecided),) * repeats,
        ]
        stored = [Result.of(first.case, *attempts[0]), Result.of(second.case, *attempts[1])]
        results.delete(results.ids())
        results.add(stored)
        results.run.tally = results.run.tally.emptied()
        for result in stored:
            results.run.tally.add(result)
        update_run(archive.store, results.run)
    evals.cli("runs", "export", run, "-o", "run.jsonl")
    shutil.rmtree(workspace.root / ".evalconf")
    evals.cli("runs", "import", "run.jsonl")
    with Archive(load_project()) as archive:
        results = archive.results(archive.find(run)).read(order="position")
        assert [result.attempts for result in results] == attempts
