"""Whatever users' code does, it costs one case, and the command ends."""

import json
import os
import sys
import time

import pytest

from support.evals import counts
from support.forked import ForkedPython

IMPORTS = "import asyncio, concurrent.futures, os, re, signal, subprocess, sys, time\n"
LATE = "ran past its limit of 0.5 s"
IN_ANY_PROCESS = {
    "exit in a sub-task": ("async def", "await asyncio.gather(leave())", "SystemExit: 0"),
    "cancelled": ("async def", "raise asyncio.CancelledError", "CancelledError"),
    "blocking coroutine": ("async def", "time.sleep(999)", LATE),
    "spinning coroutine": ("async def", "[0 for _ in iter(int, 1) if 0]", LATE),
    "waiting coroutine": ("async def", "await asyncio.sleep(999)", LATE),
}
IN_A_COMMAND = IN_ANY_PROCESS | {
    "regex": ("def", "re.match(r'(a+)+$', 'a' * 50 + 'b')", LATE),
    "pool": (
        "def",
        "concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 999).result()",
        LATE,
    ),
    "subprocess": ("def", "subprocess.run(['sleep', '999'])", LATE),
    "hard exit": ("def", "os._exit(0)", "ended its Python process with exit code 0"),
    "crash": ("def", "os.kill(os.getpid(), signal.SIGKILL)", "with signal 9"),
}


def set_up(evals, define, misdeed):
    pause = "await asyncio.sleep(0.02)" if define == "async def" else "time.sleep(0.02)"
    source = f"""{IMPORTS}
async def leave(): sys.exit(0)
{define} draft(case):
    if case["text"] == "bad":
        {misdeed}
    {pause}
    return "ok"
"""
    evals.workspace.write("app.py", source)
    evals.setup(["a", "bad", "b"], targets={"t": {"python": "app.py:draft", "timeout": 0.5}})


@pytest.mark.parametrize("name", IN_A_COMMAND)
def test_only_the_case_that_misbehaves_is_an_error(evals, workspace, name):
    define, misdeed, said = IN_A_COMMAND[name]
    set_up(evals, define, misdeed)
    process = workspace.fork("run", "--json")
    try:
        output, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, json.loads(output)["runs"][0]["counts"]) == (4, counts(2, errors=1))
    assert "Traceback" not in errors
    assert said in evals.cases()["c1"]["error"]


@pytest.mark.parametrize("name", IN_ANY_PROCESS)
def test_the_same_holds_from_python(evals, name):
    define, misdeed, said = IN_ANY_PROCESS[name]
    set_up(evals, define, misdeed)
    script = "import evalconf, sys; sys.exit(evalconf.run()['exit_code'])"
    assert ForkedPython([sys.executable, "-c", script]).wait(60) == 4
    cases = evals.cases()
    assert [case["output"] for case in (cases["c0"], cases["c2"])] == ["ok", "ok"]
    assert said in cases["c1"]["error"]


def test_waiting_behind_coroutines_that_block_is_no_timeout(evals, workspace):
    workspace.write("app.py", IMPORTS + "async def draft(case): time.sleep(0.3); return 'ok'")
    evals.setup(list("abcdefg"), targets={"t": {"python": "app.py:draft", "timeout": 1}})
    assert evals.run()["counts"] == counts(7)


def test_what_a_subprocess_prints_stays_out_of_the_json(evals, workspace):
    set_up(evals, "def", "subprocess.run(['echo', 'child']); print('printed')")
    output, errors = workspace.fork("run", "--json").communicate()
    assert json.loads(output)["runs"][0]["counts"] == counts(3)
    assert errors.split() == ["child", "printed"]


def test_a_file_that_ends_the_process_as_it_loads_is_named(evals, workspace):
    set_up(evals, "def", "pass")
    workspace.write("app.py", "import os; os._exit(0)")
    output = workspace.fork("run", "--unlocked").communicate()[1]
    assert "app.py cannot be loaded: it ended its Python process" in output


def test_exit_handlers_run(evals, workspace):
    source = "import atexit, pathlib\natexit.register(pathlib.Path('sent').touch)\n"
    workspace.write("app.py", source + "def draft(case): return 'ok'")
    evals.setup(["a"], targets={"t": {"python": "app.py:draft"}}).run()
    assert (workspace.root / "sent").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child of its parent's end")
def test_a_killed_command_leaves_no_frozen_worker(evals, workspace):
    set_up(evals, "def", "os.mkdir('began'); re.match(r'(a+)+$', 'a' * 50 + 'b')")
    evals.setup(targets={"t": {"python": "app.py:draft"}})
    process = workspace.fork("run")
    while not os.path.isdir("began") and process.poll() is None:  # noqa: PTH112
        time.sleep(0.02)
    process.kill()
    process.communicate(timeout=60)  # the worker holds stderr open for as long as it lives
    assert process.returncode == -9
