import json
import signal
from contextlib import contextmanager
from subprocess import STDOUT
from threading import Timer


@contextmanager
def watching(workspace, *arguments):
    """Gives the process, and a function that reads what it prints up to its next pause."""
    with workspace.fork("run", "--watch", *arguments, stderr=STDOUT) as process:
        (limit := Timer(60, process.kill)).start()

        def printed():
            lines = []
            while (line := process.stdout.readline()) and not line.startswith("Watching"):
                lines.append(line)
            return "".join(lines)

        try:
            yield process, printed
        finally:
            limit.cancel()
            process.kill()


def test_it_runs_again_on_each_save_and_survives_broken_files(evals, workspace):
    workspace.write(
        "app.py", "import words\ndef answer(case):\n    return words.BY[case['text']]\n"
    )
    workspace.write("words.py", "BY = {'a': 'ok', 'b': 'no'}\n")
    evals.setup(["a", "b"], targets={"t": {"python": "app.py:answer"}}, lock=False)
    with watching(workspace) as (process, printed):
        assert "UNLOCKED" in printed()
        workspace.write("words.py", "BY = {'a': 'no', 'b': ")
        assert "SyntaxError" in printed()
        workspace.write("words.py", "BY = {'a': 'no', 'b': 'ok'}\n")
        change = " ".join(printed().split())
        assert "1 fixed, 1 broke 1 broken case ✗ c0 a before ok got no" in change
        assert "fixed c1" in change
        config = workspace.read("evals.yaml")
        workspace.write("evals.yaml", "targets: [")
        assert "not valid YAML" in printed()
        workspace.write("evals.yaml", config.replace("cases.jsonl", "more"))
        assert "holds no case files" in printed()
        workspace.write("more/one.jsonl", [{"id": "c1", "text": "b"}])
        assert "0 fixed, 0 broke" in printed()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_one_budget_holds_over_all_its_runs(tuned, workspace):
    with watching(workspace, "--budget", 1, "--json") as (process, printed):
        assert json.loads(printed())["runs"][0]["calls"]["live"] == 60
        workspace.edit("evals.yaml", '"k": 1', '"k": 2')
        assert "budget of $1 would not cover" in printed()
        assert process.wait() == 4
    runs = tuned.cli("runs", "list", "--json").json["runs"]
    assert 0.97 < sum(run["cost"] for run in runs) < 1.001


def test_a_file_that_the_run_writes_does_not_set_it_off_for_ever(evals, workspace):
    log = workspace.write("log.txt", "")
    code = f"def answer(case):\n    print(1, file=open({str(log)!r}, 'a'))\n    return 'ok'\n"
    workspace.write("app.py", code)
    evals.setup(["a"], targets={"t": {"python": "app.py:answer", "depends_on": ["log.txt"]}})
    with watching(workspace) as (_, printed):
        assert "log.txt changes during every run" in printed() + printed() + printed()
