import os
import random
import signal
import threading

import pytest

from support.evals import counts
from support.model_server import Reply

CONCURRENCY = 8


def test_a_run_killed_at_20_points_ends_with_an_unbroken_runs_results(evals, server, workspace):
    evals.with_model([f"{'ok' if n % 7 else 'no'} {n}" for n in range(2000)]).run(code=1)

    def results():
        return {key: (case["output"], case["results"]) for key, case in evals.cases().items()}

    unbroken, reached, point = results(), threading.Event(), 0
    answered = set()

    def answer(call):
        answered.add(call.prompt)
        if len(answered) >= point:
            reached.set()
        return Reply(call.prompt, delay=0.003)

    server.answer, first = answer, len(server.calls)
    for number, point in enumerate(sorted(random.Random(1).sample(range(1, 1950), 20))):  # noqa: B007
        reached.clear()
        process = workspace.fork("run", "--resume" if number else "--no-cache")
        assert reached.wait(60), process.communicate()
        process.kill()
        process.communicate()
    run = evals.run("--resume", code=1)
    assert (run["counts"], results()) == (counts(1714, 286), unbroken)
    assert len(evals.cli("runs", "list", "--json").json["runs"]) == 2
    assert len(server.calls) - first >= 2000


def stalled_run(evals, server, workspace, *flags):
    """A process that has 20 answers, and waits for the rest."""
    release = threading.Event()
    server.answer = lambda call: (
        call.prompt if int(call.prompt[3:]) < 20 or release.wait(60) else ""
    )
    evals.with_model([f"ok {n}" for n in range(40)]).cli("runs", "list")
    process = workspace.fork("run", *flags)
    while [run["counts"]["pass"] for run in evals.cli("runs", "list", "--json").json["runs"]] != [
        20
    ]:
        assert process.poll() is None
        release.wait(0.05)
    return process, release


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_resuming_repeats_only_the_calls_that_were_in_flight(evals, server, workspace, how, code):
    process, release = stalled_run(evals, server, workspace)
    assert evals.cli("run", "--resume", "--json", code=3).json["code"] == "RUN_BUSY"
    process.send_signal(how)
    assert ("Traceback" not in process.communicate(timeout=60)[1], process.returncode) == (
        True,
        code,
    )
    release.set()
    assert evals.run("--resume")["counts"] == counts(40)
    assert len(server.calls) <= 40 + CONCURRENCY


def test_runs_share_a_new_store(evals, server, workspace):
    evals.with_model([f"ok {n}" for n in range(300)])
    processes = [workspace.fork("run", "--no-cache") for _ in range(3)]
    assert [(p.communicate()[1].count("error"), p.returncode) for p in processes] == [(0, 0)] * 3


def test_a_closed_pipe_prints_no_traceback(evals, workspace):
    evals.setup(["ok"] * 50).run()
    for command in (
        ["show"],
        ["show", "--json"],
        ["report", "--format", "csv"],
        ["runs", "export"],
    ):
        reader, writer = os.pipe()
        os.close(reader)
        assert workspace.fork(*command, stdout=writer).communicate()[1] == ""
        os.close(writer)


def test_no_utf8_locale_and_no_terminal_are_needed(evals, workspace):
    evals.setup([{"id": "grüße", "text": "مرحبا"}])
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output, errors = workspace.spawn("run", env=os.environ | plain).communicate()
    assert "gr??e" in output
    assert "\x1b" not in output + errors
    assert "مرحبا" in workspace.spawn("show", "--json", env=os.environ | plain).communicate()[0]
    assert "needs a terminal" in evals.cli("tui", code=2).text


def test_a_recording_is_whole_after_a_kill_and_a_resume(evals, server, workspace):
    process, release = stalled_run(evals, server, workspace, "--record")
    process.kill()
    process.communicate()
    release.set()
    evals.run("--resume")
    assert len(workspace.lines("suites/s/recording.t.jsonl")) == 1 + 40


def test_shards_record_side_by_side(evals, server, workspace):
    everyone_has_read_the_file = threading.Barrier(3)

    def answer(call):
        everyone_has_read_the_file.wait(60)
        return call.prompt

    server.answer = answer
    evals.with_model(["ok 0", "ok 1", "ok 2"])
    shards = [workspace.fork("run", "--record", "--case", f"c{n}") for n in range(3)]
    assert [(shard.communicate(), shard.returncode)[1] for shard in shards] == [0, 0, 0]
    recorded = workspace.lines("suites/s/recording.t.jsonl")[1:]
    assert [entry["case"] for entry in recorded] == ["c0", "c1", "c2"]
