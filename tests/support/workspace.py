"""A scratch project, and the real command to run in it."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest
from click.testing import CliRunner

from evalconf.cli.main import cli
from support.forked import ForkedPython

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "evalconf.cli"]
_PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


def shared_data(name):
    """A path in the public test data beside the repository. Skips the test where it is absent."""
    path = REPOSITORY.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public test data is not at {path}")
    return path


def unpack_release(workspace, version):
    """The project and the store that this version left."""
    shutil.copytree(REPOSITORY / "tests/released" / version, workspace.root, dirs_exist_ok=True)
    (workspace.root / ".evalconf").mkdir()
    (workspace.root / "evalconf.db").rename(workspace.root / ".evalconf/evalconf.db")


@dataclass
class Output:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        """Both streams, with runs of white space folded, for asserting on wording."""
        return " ".join(f"{self.stdout} {self.stderr}".split())


class Workspace:
    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        """Write text (dedented) or bytes; any other value as JSON, or as JSONL by the name."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = dedent(content).lstrip("\n").encode()
        elif not isinstance(content, bytes):
            values = content if name.endswith(".jsonl") else [content]
            content = "".join(json.dumps(value) + "\n" for value in values).encode()
        path.write_bytes(content)
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        (self.root / name).write_bytes(text.replace(old, new).encode())

    def run(self, *arguments, code=0, input=None):
        """Run evalconf in this process, and assert its exit code unless `code` is None."""
        invoke = partial(CliRunner().invoke, cli, [str(a) for a in arguments], input=input)
        with ThreadPoolExecutor(1) as thread:  # a test of the TUI has a loop running in its own
            done = thread.submit(invoke).result()
        output = Output(done.exit_code, done.stdout, done.stderr)
        assert code is None or output.code == code, f"{output.stdout}\n{output.stderr}"
        return output

    def lines(self, name):
        return [json.loads(line) for line in self.read(name).splitlines() if line.strip()]

    def fork(self, *arguments, **options):
        """Start evalconf as a process of its own, for a tenth of what `spawn` costs."""
        return ForkedPython([*COMMAND, *arguments], cwd=self.root, **_PIPED | options)

    def spawn(self, *arguments, **options):
        """Start evalconf in a new interpreter, where its start, locale or limits matter."""
        # A shell's background job ignores Ctrl-C, and its children would too.
        piped = _PIPED | {"preexec_fn": partial(signal.signal, signal.SIGINT, signal.SIG_DFL)}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, **piped | options)
