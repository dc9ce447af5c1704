"""Python programs in processes of their own, forked from one that has done their imports.

Imports are nine tenths of what a short program costs. Each child gets the folder, the variables,
the streams and the arguments that a new interpreter would have had.
"""

import fcntl
import gc
import multiprocessing.connection
import os
import runpy
import signal
import subprocess
import sys
import threading

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        *(f"evalconf.calls.{name}" for name in ("http", "transports", "python.worker")),
        *(f"evalconf.cli.{name}" for name in ("main", "layout", "commands.run")),
        *(f"evalconf.documents.{name}" for name in ("docx", "markdown", "pdf", "rst")),
        *(f"evalconf.runs.targets.{name}" for name in ("model", "python")),
        *("aiohttp", "ctypes", "filelock", "jinja2.sandbox", "sqlite_utils"),
        "pytest",  # each child imports its parent's main module
    ]
)
_turn = threading.Lock()  # an exit code can be read once, and starting a process reads all


class ForkedPython(subprocess.Popen):
    """A `Popen` for `python -m MODULE` and `python -c PROGRAM`."""

    def __init__(self, command, *, start_new_session=False, **options):
        self._has_own_session = start_new_session
        super().__init__(command, **options)

    def _execute_child(self, command, _executable, _before, _close, passed, folder, env, *rest):
        pipes = rest[3:9]  # both ends of stdin, stdout and stderr, or -1 where one is inherited
        streams = enumerate((pipes[0], pipes[3], pipes[5]))
        sources = {at: at if end == -1 else end for at, end in streams} | {n: n for n in passed}
        files = {at: multiprocessing.connection.Connection(os.dup(n)) for at, n in sources.items()}
        began, begins = _PROCESSES.Pipe(duplex=False)
        given = {
            "arguments": [str(one) for one in command[1:]],
            "folder": folder or os.curdir,
            "variables": dict(env or os.environ),
            "files": files,
            "has_own_session": self._has_own_session,
            "begins": begins,
        }
        self._process = _PROCESSES.Process(target=_run_program, kwargs=given, daemon=True)
        with _turn:
            self._process.start()
        self.pid, self._child_created = self._process.pid, True
        self._close_pipe_fds(*pipes)
        for file in (*files.values(), begins):
            file.close()
        with began:
            began.recv()

    def poll(self):
        with _turn:
            self.returncode = self._process.exitcode
        return self.returncode

    def wait(self, timeout=None):
        if not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def _run_program(arguments, folder, variables, files, has_own_session, begins):
    gc.freeze()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if has_own_session:
        os.setsid()
    with begins:
        begins.send(None)
    _take_files(files)
    at = next(at for at, one in enumerate(arguments) if one.endswith(("c", "m")))
    flags, (program, *sys.argv[1:]) = "".join(arguments[: at + 1]), arguments[at + 1 :]
    if "P" not in flags:
        sys.path.insert(0, "")
    if flags.endswith("m"):
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


def _take_files(files):
    """Give each file its number. They are moved aside first, as one may hold another's."""
    aside = {at: fcntl.fcntl(file, fcntl.F_DUPFD, max(files) + 1) for at, file in files.items()}
    for file in (*files.values(), sys.stdin):
        file.close()
    for at, number in aside.items():
        os.dup2(number, at)
        os.close(number)
    sys.stdin = sys.__stdin__ = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, encoding="utf-8", closefd=False)
