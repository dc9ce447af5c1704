"""A second run in one process, as from a notebook or the TUI."""

import os
import py_compile
import subprocess
import sys

import pytest

import evalconf
from support.evals import counts
from support.forked import ForkedPython

TARGET = {"t": {"python": "app.py:draft", "depends_on": ["**/*.py"]}}


def edit_unnoticeably(workspace, name):
    """With the size and time that a .pyc remembers."""
    before = (workspace.root / name).stat()
    workspace.edit(name, "ok", "no")
    os.utime(workspace.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "app",
    [
        "from shop.between import WORD\ndef draft(case): return WORD",
        "def draft(case):\n    from shop import words\n    return words.WORD",
    ],
    ids=["through another module", "inside the function"],
)
def test_an_edited_module_is_imported_again(evals, workspace, monkeypatch, app):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    workspace.write("shop/words.py", "WORD = 'ok'")
    workspace.write("shop/between.py", "from shop.words import WORD")
    workspace.write("app.py", app)
    evals.setup(["x"], targets=TARGET)
    assert evalconf.run()["exit_code"] == 0
    edit_unnoticeably(workspace, "shop/words.py")
    assert evalconf.run()["exit_code"] == 1
    assert evals.run(code=1)["calls"]["live"] == 0


def test_a_stale_pyc_is_not_believed(evals, workspace):
    py_compile.compile(workspace.write("words.py", "WORD = 'ok'"))
    edit_unnoticeably(workspace, "words.py")
    workspace.write("app.py", "from words import WORD\ndef draft(case): return WORD")
    evals.setup(["x"], targets=TARGET)
    process = workspace.fork("run")
    assert (process.communicate()[1].count("error"), process.returncode) == (0, 1)


def test_the_callers_mocks_hold_until_the_file_is_edited(evals, workspace):
    workspace.write("words.py", "WORD = 'no'")
    workspace.write("app.py", "import words\ndef draft(case): return words.WORD")
    evals.setup(["x"], targets={"t": {"python": "app.py:draft"}})
    script = """
import evalconf, pathlib, words
words.WORD = "ok"
print(evalconf.run()["exit_code"], evalconf.run()["exit_code"])
pathlib.Path("words.py").write_text("WORD = 'never'")
print(evalconf.run()["exit_code"])"""
    process = ForkedPython([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
    assert process.communicate()[0].split() == ["0", "0", "1"]


def test_two_projects_each_get_their_own_module(evals, workspace):
    for word, code in (("ok", 0), ("no", 1)):
        workspace.root = workspace.root.parent / word
        workspace.write("words.py", f"WORD = '{word}'")
        workspace.write("app.py", "from words import WORD\ndef draft(case): return WORD")
        evals.setup(["x"], targets=TARGET, lock=False)
        assert (
            evalconf.run(config=workspace.root / "evals.yaml", unlocked=True)["exit_code"] == code
        )


def test_a_modules_async_client_outlives_a_run(evals, workspace, server):
    workspace.write(
        "app.py",
        """
        import os, aiohttp

        CLIENT = aiohttp.ClientSession()

        async def draft(case):
            body = {"messages": [{"role": "user", "content": "ok"}]}
            async with CLIENT.post(os.environ["MODEL_URL"] + "/chat/completions", json=body) as got:
                text = await got.text()
            if case["text"] == "last":
                await CLIENT.close()
            return text
        """,
    )
    evals.setup(["x", "y"], targets={"t": {"python": "app.py:draft"}})
    assert [evalconf.run()["runs"][0]["counts"] for _ in range(2)] == [counts(2)] * 2
    assert evals.run()["counts"] == counts(2)
    evals.setup(["last"])  # or Python complains of the client as it exits
    assert evalconf.run()["runs"][0]["counts"] == counts(1)
