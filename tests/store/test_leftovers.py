"""A full disk or a kill leaves nothing behind that git would show."""

import subprocess
import sys
from pathlib import Path

import pytest

from evalconf.core.files import write_atomically

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and devices")
WRITE = """
import os, sys, pathlib
from evalconf.core.files import write_atomically
def die(*_): os._exit(9)
setattr(os, sys.argv[2], die)
write_atomically(pathlib.Path(sys.argv[1]), "new")
"""


def test_a_full_disk_on_first_use_does_not_leave_the_store_to_git(evals, workspace):
    import resource

    evals.setup(["ok"])
    full = workspace.spawn(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    full.communicate()
    assert full.returncode == 4
    evals.run()
    assert workspace.read(".evalconf/.gitignore") == "*\n"
    workspace.write(".evalconf/.gitignore", "")
    evals.run()
    assert workspace.read(".evalconf/.gitignore") == "*\n"


def test_json_onto_a_full_disk(evals, workspace):
    evals.setup(["ok"])
    with Path("/dev/full").open("w") as full:
        process = workspace.fork("lock", "--json", stdout=full)
    assert (process.communicate()[1], process.returncode) == ("error: No space left on device\n", 4)


@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_a_kill_leaves_no_draft_past_the_next_write(workspace, moment):
    path = workspace.write("out/file", "old")
    assert subprocess.run([sys.executable, "-c", WRITE, path, moment]).returncode == 9
    assert path.read_text() == "old"
    write_atomically(path.with_name("other"), "x")
    assert sorted(one.name for one in path.parent.iterdir()) == ["file", "other"]


def test_a_draft_that_is_being_written_is_left_alone(workspace, monkeypatch):
    monkeypatch.delattr("os.O_TMPFILE")
    path = workspace.root / "file"

    def parts():
        yield "one "
        subprocess.run([sys.executable, "-c", WRITE, path.with_name("other"), "x"], check=True)
        yield "two"

    write_atomically(path, parts())
    assert path.read_text() == "one two"
