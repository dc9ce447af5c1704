"""Python programs in processes of their own, forked from one that has done their imports.

Imports are nine tenths of what a short program costs. Each child gets the folder, the variables,
the streams and the arguments that a new interpreter would have had. A fork costs more the more its
parent holds, so each kind of program has a parent of its own, which runs this file.
"""

import atexit
import fcntl
import gc
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe

_VARIABLES = dict(os.environ)  # before any test has set its own
_MOST_FILES = 8
_starting = threading.Lock()


class ForkedPython(subprocess.Popen):
    """A `Popen` for `python -m MODULE` and `python -c PROGRAM`, where these use evalconf."""

    PREPARATION = """
import aiohttp, filelock, jinja2.sandbox, pytest, sqlite_utils
import evalconf.api, evalconf.cli.console, evalconf.cli.layout, evalconf.cli.main
import evalconf.calls.http, evalconf.calls.transports, evalconf.cli.commands.run
import evalconf.runs.targets.model, evalconf.runs.targets.python
from evalconf.project.settings import Config

Config.model_validate({
    "models": {"m": {"name": "openai/m", "price": {"input": 1}}},
    "targets": {"t": {"field": "text"}},
    "checks": {"c": {"type": "contains", "value": "ok"}},
    "suites": {"s": {"cases": "cases.jsonl"}},
})
evalconf.cli.console._LINE_SECONDS = float("inf")  # or a busy machine adds lines of progress
"""

    def __init__(self, command, *, start_new_session=False, **options):
        self._has_own_session = start_new_session
        self._reading = threading.Lock()
        super().__init__(command, **options)

    def _execute_child(self, command, _executable, _before, _close, passed, folder, env, *rest):
        pipes = rest[3:9]  # both ends of stdin, stdout and stderr, or -1 where one is inherited
        streams = enumerate((pipes[0], pipes[3], pipes[5]))
        files = {at: at if end == -1 else end for at, end in streams} | {n: n for n in passed}
        self._link, theirs = Pipe()
        with theirs, _starting:
            parent = _start_parent(self.PREPARATION)
            socket.send_fds(parent, [b"."], [theirs.fileno(), *files.values()])
        self._close_pipe_fds(*pipes)
        self._link.send(
            {
                "arguments": [str(one) for one in command[1:]],
                "folder": os.path.realpath(folder or os.curdir),
                "variables": dict(env or os.environ),
                "numbers": list(files),
                "has_own_session": self._has_own_session,
            }
        )
        self.pid, self._child_created = self._link.recv(), True

    def poll(self):
        with self._reading:
            if self.returncode is None and self._link.poll():
                self.returncode = self._link.recv()
        return self.returncode

    def wait(self, timeout=None):
        if not self._link.poll(timeout):  # once it has ended, there is always something to read
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


class ForkedWorker(ForkedPython):
    """For the process that runs users' functions."""

    PREPARATION = """
import ctypes, json, pydantic, random, urllib.request
import evalconf.calls.python.toolbox, evalconf.calls.python.worker

pydantic.create_model("First", text=(str, ...)).model_json_schema()  # it looks for plugins
"""


class ForkedParser(ForkedPython):
    """For the process that parses documents."""

    PREPARATION = "from evalconf.documents import docx, html, markdown, pdf, pptx, rst, sheets"


@cache
def _start_parent(preparation):
    """Give the socket that asks it for a child. It ends when that is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, preparation]
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
        os.posix_spawn(sys.executable, command, _VARIABLES, file_actions=actions)
    return ours


def _fork_on_request():
    """Fork for each request, and tell of each child's end. Only a child returns."""
    requests, links = socket.socket(fileno=os.dup(0)), {}
    endings, wakes = socket.socketpair()
    wakes.setblocking(False)
    signal.set_wakeup_fd(wakes.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        if endings in select.select([requests, endings], [], [])[0]:
            endings.recv(4096)
            while links and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with links.pop(ended[0]) as link, suppress(ConnectionError):
                    link.send(os.waitstatus_to_exitcode(ended[1]))
            continue
        if not (files := socket.recv_fds(requests, 1, _MOST_FILES)[1]):
            os._exit(0)
        link = Connection(files.pop(0))
        if (child := os.fork()) == 0:
            break
        links[child] = link
        for file in files:
            os.close(file)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for one in (requests, endings, wakes, *links.values()):
        one.close()
    return link, files


def _run_program(link, files, *, arguments, folder, variables, numbers, has_own_session):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    if has_own_session:
        os.setsid()
    with link:
        link.send(os.getpid())
    _take_files(dict(zip(numbers, files, strict=True)))
    at = next(at for at, one in enumerate(arguments) if one.endswith(("c", "m")))
    flags, (program, *sys.argv[1:]) = "".join(arguments[: at + 1]), arguments[at + 1 :]
    if "P" not in flags:
        sys.path.insert(0, "")
    code = 1
    atexit.register(lambda: _end(code))
    try:
        if flags.endswith("m"):
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            exec(program, {"__name__": "__main__"})
        code = 0
    except SystemExit as ending:
        code = int(ending.code or 0)


def _take_files(files):
    """Give each file its number. They are moved aside first, as one may hold another's."""
    aside = {at: fcntl.fcntl(file, fcntl.F_DUPFD, max(files) + 1) for at, file in files.items()}
    for file in files.values():
        os.close(file)
    for at, number in aside.items():
        os.dup2(number, at)
        os.close(number)
    sys.stdin = sys.__stdin__ = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, encoding="utf-8", closefd=False)


def _end(code):
    """After the program's threads and exit handlers, but before Python takes its modules apart."""
    with suppress(OSError, ValueError):
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(code)


if __name__ == "__main__":
    gc.disable()
    exec(sys.argv.pop(), {"__name__": "preparation"})
    gc.freeze()
    gc.enable()
    link, files = _fork_on_request()
    _run_program(link, files, **link.recv())
