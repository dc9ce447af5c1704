"""The command in a process of its own, which is forked from one that has done the imports."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "evalconf.calls.http",
        "evalconf.calls.transports",
        "evalconf.cli.layout",
        "evalconf.cli.main",
        "evalconf.cli.commands.promote",
        "evalconf.cli.commands.run",
        "evalconf.runs.targets.model",
        "evalconf.runs.targets.python",
        "aiohttp",
        "filelock",
        "jinja2.sandbox",
        "sqlite_utils",
        "pytest",  # each child imports its parent's main module
    ]
)


class ForkedCommand:
    """It has the methods of a `Popen` that tests use."""

    def __init__(self, arguments, folder):
        readers, writers = zip(*(_PROCESSES.Pipe(duplex=False) for _ in range(2)), strict=True)
        given = arguments, folder, dict(os.environ), writers
        self._process = _PROCESSES.Process(target=_run_command, args=given, daemon=True)
        self._process.start()
        self.stdout, self.stderr = (
            os.fdopen(os.dup(reader.fileno()), encoding="utf-8") for reader in readers
        )
        for end in (*readers, *writers):
            end.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=120):
        threads = ThreadPoolExecutor(2)
        try:
            printed = tuple(threads.map(_read_all, (self.stdout, self.stderr), timeout=timeout))
        finally:
            threads.shutdown(wait=False)
        self._process.join(timeout)
        assert self.returncode is not None, "the command has not ended"
        return printed


def _read_all(stream):
    with stream:
        return stream.read()


def _run_command(arguments, folder, environment, writers):
    from evalconf.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, writer in enumerate(writers, 1):
        os.dup2(writer.fileno(), descriptor)
        writer.close()
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, encoding="utf-8", closefd=False)
    sys.argv = ["evalconf", *arguments]
    main()
