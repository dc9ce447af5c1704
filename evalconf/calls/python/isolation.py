"""Whether users' functions get a process of their own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_wanted = False
left_running = False  # whether a call in this process was given up before it ended


@contextmanager
def isolate() -> Iterator[None]:
    """Give users' functions a worker process, within this block.

    It is for commands. A program that calls evalconf expects its own objects and mocks to be used.
    """
    global _wanted
    before, _wanted = _wanted, os.name == "posix"
    try:
        yield
    finally:
        _wanted = before


def is_isolated() -> bool:
    return _wanted
