import json
import subprocess
import sys

import pytest

TEXTS = ["ok", "no", "ok", "ok", "no", "ok", "ok"]


def export_shards(evals, monkeypatch, tmp_path, *shards):
    for shard in shards:
        monkeypatch.setenv("EVALCONF_HOME", str(tmp_path / f"machine-{shard[0]}"))
        evals.run("--shard", shard, code=None)
        evals.cli("runs", "export", "latest", "-o", f"{shard[0]}.jsonl")
    monkeypatch.delenv("EVALCONF_HOME")


def test_a_merge_exits_for_what_no_shard_could_see(evals):
    def merged(code):
        shards = [evals.run("--shard", f"{n}/4")["id"] for n in (1, 2, 3, 4)]
        return evals.cli("runs", "merge", *shards, code=code).text

    evals.workspace.write("app.py", "def answer(case):\n    return 'It is 9 € [doc:a].'\n")
    evals.workspace.write("cited.py", "def check(output, case):\n    return '9' in output or None")
    sections = {"targets": {"t": {"python": "app.py:answer"}}}
    evals.setup(["?"] * 12, checks={"cited": {"python": "cited.py:check"}}, **sections)
    evals.workspace.edit("app.py", "9", "ten")
    assert "no check applied to any case" in merged(code=4)
    evals.workspace.edit("app.py", "ten", "9")
    merged(code=0)
    evals.cli("baseline", "set", "latest")
    evals.workspace.edit("app.py", "9", "ten")
    assert "is worse than its baseline" in merged(code=1)


def test_a_merged_run_takes_no_name_that_is_one_shards(evals):
    evals.setup(["ok", "ok"])
    for n in (1, 2):
        evals.run("--shard", f"{n}/2", "--name", f"part{n}")
    assert evals.cli("runs", "merge", "part1", "part2", "--json").json["runs"][0]["name"] is None


def test_a_run_moves_whole_and_once(evals, server, workspace, monkeypatch, tmp_path):
    evals.with_model(TEXTS).run(code=1)
    views = [("show", "latest", "--json"), ("show", "latest", "--case", "c1", "--json")]
    here = [evals.cli(*view).json for view in views]
    exported = evals.cli("runs", "export").stdout
    monkeypatch.setenv("EVALCONF_HOME", str(tmp_path / "laptop"))
    workspace.write("cut.jsonl", "".join(exported.splitlines(keepends=True)[:-2]))
    assert "ends too early" in evals.cli("runs", "import", "cut.jsonl", code=2).text
    assert evals.cli("runs", "list", "--json").json["runs"] == []
    workspace.write("runs.jsonl", exported)
    evals.cli("runs", "import", "runs.jsonl")
    assert "here already" in evals.cli("runs", "import", "runs.jsonl").text
    assert [evals.cli(*view).json for view in views] == here


def test_merged_shards_equal_a_whole_run(evals, monkeypatch, tmp_path):
    whole = evals.setup(TEXTS).run(code=1)
    export_shards(evals, monkeypatch, tmp_path, "1/3", "2/3", "3/3")
    files = "3.jsonl", "1.jsonl", "2.jsonl"
    [merged] = evals.cli("runs", "merge", *files, "--json", code=1).json["runs"]
    assert [merged[key] == whole[key] for key in ("counts", "checks", "standings")] == [True] * 3
    assert evals.cases("latest") == evals.cases(whole["id"])
    evals.cli("baseline", "set", "latest")


def test_merging_refuses_missing_doubled_and_unlike_shards(evals, monkeypatch, tmp_path):
    export_shards(evals.setup(TEXTS), monkeypatch, tmp_path, "1/2")
    assert "2/2 is missing" in evals.cli("runs", "merge", "1.jsonl", code=3).text
    assert "1/2 is doubled" in evals.cli("runs", "merge", "1.jsonl", "1.jsonl", code=3).text
    evals.setup(checks={"ok": {"type": "contains", "value": "o"}})
    export_shards(evals, monkeypatch, tmp_path, "2/2")
    assert "checks.ok" in evals.cli("runs", "merge", "1.jsonl", "2.jsonl", code=3).text
    assert evals.cli("runs", "list", "--json").json["runs"] == []


def test_pruning_frees_space_and_keeps_the_baseline_and_the_cache(evals, server):
    first = evals.with_model(["ok"]).run()["id"]
    evals.cli("baseline", "set", "latest")
    evals.setup([{"text": "ok", "padding": "x" * 500_000}]).run()
    last = evals.setup(["ok"]).run()["id"]
    assert len(evals.cli("runs", "prune", "--keep", 1, "--dry-run", "--json").json["deleted"]) == 1
    assert evals.cli("runs", "prune", "--older-than", 1, "--json").json["deleted"] == []
    assert evals.cli("runs", "prune", "--keep", 1, "--json").json["freed_bytes"] > 400_000
    assert [run["id"] for run in evals.cli("runs", "list", "--json").json["runs"]] == [last, first]
    assert evals.cases(first)["c0"]["output"] == "ok"
    assert evals.run()["calls"]["live"] == 0
    evals.cli("runs", "prune", "--cache")
    assert evals.run()["calls"]["live"] == 1


CLUSTER = """
import sys, dask
from distributed import LocalCluster
if __name__ == "__main__":
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})  # imports once
    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1)
    with LocalCluster(n_workers=2, **options) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""
DYING_APP = """
import json, os, pathlib, signal, urllib.request

def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(os.environ["MODEL_URL"] + "/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

def draft(case):
    said = ask(case["text"]) if case["id"] in ("c0", "c20") else case["text"]
    fuse = pathlib.Path(__file__).with_name("fuse")
    if case["id"] == "c20" and fuse.exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return said if case["id"] != "c7" else 1 / 0

def judge(output, case):
    return len(case["id"]) == 2, "a long id"
"""


def test_a_dask_cluster_that_loses_a_worker_gives_a_local_runs_results(evals, workspace, server):
    pytest.importorskip("distributed")
    workspace.write("app.py", DYING_APP)
    judges = {"j": {"python": "app.py:judge"}}
    evals.setup(TEXTS * 6, targets={"t": {"python": "app.py:draft"}}, judges=judges)

    def results():
        return {
            name: (case["output"], case["results"], [step["text"] for step in case["steps"]])
            for name, case in evals.cases().items()
        }

    evals.run("--tier", "regression", code=1)
    local, fuse = results(), workspace.write("fuse", "")
    command = [sys.executable, workspace.write("cluster.py", CLUSTER)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        flags = ["--tier", "regression", "--dask", cluster.stdout.readline().strip()]
        run = workspace.fork("run", "--no-cache", *flags)
        assert "cases of s failed." in run.communicate(timeout=120)[0]
        assert not fuse.exists()
        assert results() == local
        paid = len(server.calls)
        assert evals.run("--case", "c0", *flags)["calls"]["cached"] == 1
        workspace.edit("app.py", '["text"])', '["text"] + "?")')
        evals.run("--case", "c0", "--offline", "--unlocked", *flags, code=4)
        assert "--offline, and neither" in evals.cases()["c0"]["error"]
        assert len(server.calls) == paid


READING_APP = """
from pathlib import Path

WORD = Path(__file__).with_name("word.txt").read_text()

def draft(case, params):
    return f"{WORD} {params['k']}"
"""


def test_dask_runs_a_grid_on_the_files_as_they_are_now(evals, workspace):
    pytest.importorskip("distributed")
    workspace.write("app.py", READING_APP)
    workspace.write("word.txt", "ok")
    target = {"python": "app.py:draft", "params": {"k": 0}, "depends_on": ["word.txt"]}
    evals.setup(TEXTS, targets={"t": target})
    command = [sys.executable, workspace.write("cluster.py", CLUSTER.replace("=2", "=1"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        flags = ["--json", "--set", "params.k=1,2", "--dask", cluster.stdout.readline().strip()]

        def outputs():
            runs = json.loads(workspace.fork("run", *flags).communicate(timeout=120)[0])["runs"]
            return [{case["output"] for case in evals.cases(run["id"]).values()} for run in runs]

        assert outputs() == [{"ok 1"}, {"ok 2"}]
        workspace.write("word.txt", "no")  # the worker has read it already
        assert outputs() == [{"no 1"}, {"no 2"}]


def test_a_dask_scheduler_with_no_workers_ends_the_run(evals, workspace, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("evalconf.runs.dask._NO_WORKER_SECONDS", 0.2)
    workspace.write("app.py", "def draft(case):\n    return 'ok'\n")
    evals.setup(["a"], targets={"t": {"python": "app.py:draft"}})
    options = {"processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options) as cluster:
        told = evals.cli("run", "--dask", cluster.scheduler_address, code=4).text
    assert "it has had no workers" in told
