"""Running a user's program without a shell, and ending it with all that it started."""

import asyncio
import os
import shutil
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from evalconf.calls.python.functions import LateFunctionError
from evalconf.core import limits
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.messages import too_large_error
from evalconf.core.secrets import safe_message
from evalconf.core.text import storable

_LOOK_SECONDS = 0.25  # between looks at how much it has written
_GRACE_SECONDS = 1  # between asking it to end, and ending it
_STDERR_BYTES = 1 << 16  # that are read, from its end
_SHOWN_CHARACTERS = 400


class Ended(NamedTuple):
    """A program that has come to its end by itself."""

    status: int  # negative for the signal that ended it
    stdout: bytes
    stderr: str


def require_program(command: Sequence[str], folder: Path, place: str) -> None:
    """Raise InputError unless the command's program can be started from this folder."""
    program = command[0]
    if shutil.which(str(folder / program) if os.sep in program else program):
        return
    if (folder / program).is_file():
        hint = f"name what runs it first, as in [node, {program}], or make ./{program} executable"
    elif " " in program:
        hint = "no shell reads the command, so list its words one by one: [node, agent.mjs]"
    else:
        hint = "install it, or give its path, which starts at the folder of evals.yaml"
    raise InputError(f"{place}: there is no program '{program}' to start", hint=hint)


async def run_program(
    command: Sequence[str],
    *,
    stdin: bytes,
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
) -> Ended:
    """Run it to its end. Raises UndecidedError where it takes too long or writes too much."""
    # Files and not pipes: a child that it leaves behind would hold a pipe open.
    with TemporaryFile() as given, TemporaryFile() as stdout, TemporaryFile() as stderr:
        given.write(stdin)
        given.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=given,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise UndecidedError(f"the command cannot be started: {error}") from None
        deadline, ending = time.monotonic() + seconds, asyncio.create_task(process.wait())
        try:
            while not ending.done():
                if (left := deadline - time.monotonic()) <= 0:
                    cause = f"the command ran past its limit of {seconds:g} s"
                    said = last_lines(_end_of(stderr))
                    raise LateFunctionError(f"{cause}: {said}" if said else cause)
                await asyncio.wait([ending], timeout=min(left, _LOOK_SECONDS))
                if max(_size_of(stdout), _size_of(stderr)) > limits.RESPONSE_BYTES:
                    raise too_large_error()
        finally:
            await _end_group(process.pid, ending)
        stdout.seek(0)
        return Ended(ending.result(), stdout.read(), _end_of(stderr))


async def _end_group(leader: int, ending: asyncio.Task[int]) -> None:
    try:
        if not ending.done():
            with suppress(OSError):
                os.killpg(leader, signal.SIGTERM)  # so that a wrapper can pass it on
            await asyncio.wait([ending], timeout=_GRACE_SECONDS)
    finally:
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)
    await ending


def _size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _end_of(file: IO[bytes]) -> str:
    start = max(0, _size_of(file) - _STDERR_BYTES)
    return os.pread(file.fileno(), _STDERR_BYTES, start).decode("utf-8", "replace")


def last_lines(stderr: str) -> str:
    """The end of what a program said, without the indented lines of a stack, for a message."""
    lines = storable(safe_message(stderr)).splitlines()
    said = " ".join([line for line in lines if line[:1].strip()][-3:])
    return f"…{said[-_SHOWN_CHARACTERS:]}" if len(said) > _SHOWN_CHARACTERS else said
