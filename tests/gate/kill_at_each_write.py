"""Promotes the sources in copies of the store, and kills the nth try at its nth write."""

import itertools
import os
import shutil
import signal
import sqlite3
import sys

from msgspec.structs import replace

from evalconf.gate.promotion import promote
from evalconf.project.loading import load_project


def die_at(last_step):
    steps, connect = itertools.count(), sqlite3.connect
    previous = ""

    def step():
        if next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_statement(statement):
        nonlocal previous
        matters = statement.startswith(("BEGIN", "INSERT", "COMMIT")) or previous == "COMMIT"
        if matters and statement[:30] != previous:  # one of a run of rows is enough
            step()
        previous = statement[:30]

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(on_statement)
        return connection

    sqlite3.connect = traced
    sys.addaudithook(lambda event, _: step() if event == "os.rename" else None)


project = load_project()
# One whole try does the imports, which every child would repeat.
promote(replace(project, home=shutil.copytree(project.home, project.root / "whole")), "docs")
for number in itertools.count():
    home = shutil.copytree(project.home, project.root / f"killed-{number}")
    if (child := os.fork()) == 0:
        die_at(number)
        promote(replace(project, home=home), "docs")
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(code)
