"""2,000 calls that take 100 ms each, 32 at a time."""

from functools import partial
from pathlib import Path

from benchmarks.timing import Rounds, figure, program, timed
from benchmarks.workload import RUN, serving, write_suite

CASES, DELAY = 2000, 0.1
IDEAL_SECONDS = CASES * DELAY / 32


def measure(root: Path, runs: int) -> None:
    with serving("server", DELAY) as url:
        lean = write_suite(root / "lean", CASES, url)
        gateway = write_suite(root / "litellm", CASES, url, "litellm")
        steps = {
            "evalconf": partial(timed, lean, *RUN, "--no-cache"),
            "evalconf through litellm": partial(timed, gateway, *RUN, "--no-cache"),
            **{n: partial(timed, lean, *program(n), url, "--no-cache") for n in ("peer", "floor")},
        }
        rounds = Rounds(runs, steps)
    for name in steps:
        target = "at most 1.25" if name == "evalconf" else "none"
        figure(f"{name} / the ideal", f"{rounds.seconds(name) / IDEAL_SECONDS:.2f}", target)
