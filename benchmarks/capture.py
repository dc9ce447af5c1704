"""An application's own 2,000 calls, with and without evalconf, and its recordings."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks.timing import EVALCONF, PROGRAMS, Rounds, figure, program, timed
from benchmarks.workload import RUN, serving, write_suite

CASES = 2000
# With the first, the application is mostly busy. With the second it mostly waits, as for a model.
DELAYS = (0.1, 0.5)
TURNS = (20, 80)


def measure(root: Path, runs: int) -> None:
    for delay in DELAYS:
        _measure_calls(root / f"calls-{delay}", runs, delay)
    with serving("server", 0) as url:
        short, long = (_recorded_bytes(root / str(turns), url, turns) for turns in TURNS)
    name = f"a recording of {TURNS[1]} turns / one of {TURNS[0]}"
    figure(name, f"{long / short:.2f}", str(TURNS[1] // TURNS[0]))


def _measure_calls(root: Path, runs: int, delay: float) -> None:
    with serving("server", delay) as url:
        suite = _write_suite(root, CASES, url, "answer")
        # It makes the store, and has the files of both contenders read once.
        timed(suite, *RUN, "--case", "case-0")
        steps = {
            f"captured, {delay:g} s a call": partial(timed, suite, *RUN, "--no-cache"),
            "the application alone": partial(timed, suite, *program("application")),
        }
        rounds = Rounds(runs, steps)
    last = timed(suite, EVALCONF, "show", "--json").json
    assert (last["calls"]["live"], last["called_models"]) == (CASES, {"m": CASES})
    rounds.ratio(*steps, "at most 1.15")
    peak = max(timing.mib for one in rounds.rounds for timing in one.values())
    # The system gives only the larger of the two processes' peaks.
    figure("the command and its worker", f"at most {2 * peak:.0f} MiB", "under 300 MiB")


def _write_suite(root: Path, cases: int, url: str, function: str) -> Path:
    os.environ |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
    write_suite(root, cases, url)
    shutil.copy(PROGRAMS / "application.py", root)
    settings = (root / "evals.yaml").read_text("utf-8")
    target = f'python: "application.py:{function}"'
    (root / "evals.yaml").write_text(
        settings.replace("model: m, prompt: prompt.j2", target), "utf-8"
    )
    timed(root, EVALCONF, "lock")
    return root


def _recorded_bytes(root: Path, url: str, turns: int) -> int:
    cases = _write_suite(root, 1, url, "converse") / "cases.jsonl"
    cases.write_text(json.dumps(json.loads(cases.read_bytes()) | {"turns": turns}), "utf-8")
    timed(root, *RUN, "--record", "--unlocked")
    return (root / "suites/s/recording.t.jsonl").stat().st_size
