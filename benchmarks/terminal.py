"""The TUI in a terminal of 200×50, timed from outside: until a case's output has been written."""

import fcntl
import os
import pty
import select
import sqlite3
import struct
import subprocess
import termios
import time
from contextlib import closing
from pathlib import Path

from benchmarks.timing import EVALCONF

_FIRST_FAILURES = """
    SELECT case_id FROM results WHERE run = (SELECT max(number) FROM runs) AND standing = 0
    ORDER BY position LIMIT 10
"""


def open_and_step(suite: Path) -> list[float]:
    """The seconds to the first case, and then from each `j` to the next."""
    with closing(sqlite3.connect(suite / ".evalconf/evalconf.db")) as store:
        numbers = [case_id.partition("-")[2] for (case_id,) in store.execute(_FIRST_FAILURES)]
    screen, inside = pty.openpty()
    fcntl.ioctl(inside, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    environment = {**os.environ, "EVALCONF_HOME": "", "COLUMNS": "200", "LINES": "50"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inside)
    started, seconds = time.perf_counter(), []
    with subprocess.Popen([EVALCONF, "tui"], cwd=suite, env=environment, **streams) as tui:
        for number in numbers:
            written = b""
            while f". {number} ".encode() not in written:
                written += os.read(screen, 65536)
            seconds.append(time.perf_counter() - started)
            while select.select([screen], [], [], 0.3)[0]:  # a reader takes a moment
                os.read(screen, 65536)
            started = time.perf_counter()
            os.write(screen, b"j")
        tui.kill()
    os.close(screen)
    os.close(inside)
    return seconds
