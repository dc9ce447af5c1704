"""Runs parsers in a process of their own, where one that hangs or crashes costs only its file."""

import faulthandler
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pkgutil import resolve_name

from evalconf.core import limits
from evalconf.documents.outline import AnchorStyle, Outline, UnreadableError

# By name, since each imports a large library.
_PARSERS = {
    "markdown": "markdown:parse",
    "mdx": "markdown:parse_mdx",
    "rst": "rst:parse",
    "html": "html:parse",
    "docx": "docx:parse",
    "pdf": "pdf:parse",
    "pptx": "pptx:parse",
    "xlsx": "sheets:parse_xlsx",
    "csv": "sheets:parse_csv",
    "ipynb": "ipynb:parse",
}


class ParserStoppedError(UnreadableError):
    """A parser crashed or took too long. It may go better next time, so this is never cached."""


class ParserProcess:
    """The parsers' process. It starts with the first file, and again after a failure."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def parse(self, kind: str, content: str | bytes, anchors: AnchorStyle) -> Outline:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin and process.stdout
        started = time.monotonic()
        try:
            pickle.dump((kind, content, anchors, limits.PARSER_SECONDS), process.stdin)
            process.stdin.flush()
            reply: Outline | UnreadableError = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            if time.monotonic() - started < limits.PARSER_SECONDS:
                raise ParserStoppedError("the parser crashed") from None
            raise ParserStoppedError(
                f"parsing took longer than the limit of {limits.PARSER_SECONDS:g} s"
            ) from None
        if isinstance(reply, UnreadableError):
            raise reply
        return reply

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def parse(kind: str, content: str | bytes, anchors: AnchorStyle) -> Outline:
    """Parse a file's content in this process, or raise UnreadableError."""
    parser = resolve_name(f"evalconf.documents.{_PARSERS[kind]}")
    outline = Outline(anchors)
    try:
        parser(content, outline)
    except (UnreadableError, MemoryError):
        raise
    except RecursionError:
        raise UnreadableError("its parts are nested too deeply") from None
    except Exception as error:
        # Parsers raise anything at damaged files. Their messages vary too much to go into an id.
        raise UnreadableError(
            f"the file is damaged, or is no {kind.upper()} ({type(error).__name__})"
        ) from error
    outline.finish()
    return outline


def _serve() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    while True:
        try:
            kind, content, anchors, seconds = pickle.load(requests)
        except EOFError:
            return
        # This watchdog needs no GIL, so it also ends a parser that is stuck in C, or orphaned.
        faulthandler.dump_traceback_later(seconds, exit=True)
        reply: Outline | UnreadableError
        try:
            reply = parse(kind, content, anchors)
        except UnreadableError as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
