"""Writing to the terminal. Data goes to stdout, and everything else to stderr.

Markup is off and control characters are replaced, so any `str` is safe to print or to put in a
table. For colour, use `styled`. rich is imported only when it draws something, which a command
that prints JSON never asks for.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalconf.core.blocks import Block, CaseSection, NextStep, Phrase, join_phrases
from evalconf.core.errors import EvalconfError
from evalconf.core.files import write_atomically
from evalconf.core.json_files import json_page
from evalconf.core.text import excerpt, plural, printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.table import Table
    from rich.text import Text

_WIDTH_WITHOUT_TERMINAL = 160
_NARROW = 120  # columns
_PIECES_A_WRITE = 2_000

_SHOWN = 3  # of each kind
_NAMED = 8
_ALIKE = 0.8  # the share of words that two warnings of one kind have in common
# Quoted text, and a word with a digit or with the punctuation of a path or an id.
_NAME = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*(?:\d|\w[./_#-]\w)\S*""")

_TONE_STYLES = {
    "plain": "none",
    "muted": "dim",
    "strong": "bold",
    "accent": "cyan",
    "offending": "bold underline red",
    "user": "bold blue",
    "assistant": "bold green",
    "objection": "bold red",
    "pass": "green",
    "fail": "red",
    "error": "yellow",
    "na": "dim",
    "better": "bold green",
    "worse": "bold red",
}

_LINE_SECONDS = 5.0

Report = Callable[[str, int, int], None]


@cache
def _literal_console_type() -> type[Console]:
    from rich.console import Console

    class LiteralConsole(Console):
        def render_str(self, text: str, **options: Any) -> Text:
            return super().render_str(printable(text), **options)

        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return LiteralConsole


def _make_console(*, stderr: bool) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return _literal_console_type()(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        width=None if on_terminal else _size().columns,
    )


def _size() -> os.terminal_size:
    return shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 24))


def out() -> Console:
    """rich's console for stdout."""
    return _make_console(stderr=False)


def err() -> Console:
    """rich's console for stderr."""
    return _make_console(stderr=True)


def screen_size() -> os.terminal_size | None:
    """The size that output should fit. A pipe or a log has none, unless LINES gives it one."""
    return _size() if sys.stdout.isatty() or os.environ.get("LINES", "").isdigit() else None


def is_narrow() -> bool:
    return _size().columns < _NARROW


def can_ask() -> bool:
    """Whether a person is there to answer a question."""
    return sys.stdin.isatty() and sys.stderr.isatty() and not os.environ.get("CI")


def styled(text: object, style: str = "") -> Text:
    """Text in a style of rich's, with its control characters made visible."""
    from rich.text import Text

    return Text(printable(str(text)), style)


def say(*parts: str | Text) -> None:
    """One line on stdout, left for the terminal to wrap so that it can be copied and searched."""
    out().print(*parts, sep="", soft_wrap=True)


def _write_pieces(pieces: Iterable[tuple[str, str]], *, stderr: bool = False) -> None:
    """Texts with their styles. Nothing is laid out, so a long list is fast."""
    stream, rest = sys.stderr if stderr else sys.stdout, iter(pieces)
    may_have_colour = stream.isatty() or os.environ.get("FORCE_COLOR")
    while some := list(islice(rest, _PIECES_A_WRITE)):
        if may_have_colour:
            from rich.segment import Segment, Segments
            from rich.style import Style

            segments = (Segment(printable(text), Style.parse(style)) for text, style in some)
            _make_console(stderr=stderr).print(Segments(segments), crop=False)
        else:
            stream.write(printable("".join(text for text, _ in some)))
    stream.flush()


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print a report. Its next step goes to stderr, like every hint."""
    from .layout import lay_out

    listed = list(blocks)
    report = (block for block in listed if not isinstance(block, NextStep))
    print_lines(lay_out(report, _size().columns, fit=screen_size() is not None))
    for block in listed:
        if isinstance(block, NextStep):
            note(f"\n{block.text}")


def print_sections(sections: Iterable[CaseSection], *, folded: bool = True) -> None:
    """Print the parts of a case or a trace. `folded` cuts long tool results."""
    from .layout import lay_out_sections

    screen = screen_size()
    print_lines(lay_out_sections(sections, screen.columns if screen else None, folded=folded))


def report_blocks(
    as_json: bool, body: object, blocks: Iterable[Block], warnings: Iterable[str] = ()
) -> None:
    """Print a command's result. Its warnings come first, so that the next step is the last line."""
    for warning in warnings:
        warn(warning)
    if as_json:
        print_json(body)
    else:
        print_blocks(blocks)


def print_lines(lines: Iterable[list[Phrase]]) -> None:
    """Print lines that are laid out already, however many there are."""
    _write_pieces(
        (phrase.text, _TONE_STYLES[phrase.tone])
        for line in lines
        for phrase in (*line, Phrase("\n"))
    )


def count_lines(blocks: Iterable[Block]) -> int:
    """The lines of the screen that `print_blocks` would fill."""
    from .layout import lay_out

    width = _size().columns
    return sum(len(join_phrases(line)[1:]) // width + 1 for line in lay_out(blocks, width))


def write(text: str) -> None:
    """Text that is meant for a file: as it is, and in UTF-8 whatever the locale."""
    click.echo((printable(text) if sys.stdout.isatty() else text).encode(), nl=False)


def deliver(parts: Iterable[str], file: Path | None, as_json: bool, about: dict[str, Any]) -> None:
    """A document, into a file or onto stdout. With --json, stdout tells of it or holds it."""
    if file is not None and str(file) != "-":
        write_atomically(file, parts)
        report(as_json, lambda: about | {"path": str(file)}, lambda: note(f"Wrote {file}"))
    elif as_json:
        print_json(about | {"content": "".join(parts)})
    else:
        for part in parts:
            write(part)


def lay_out_fact(label: str, text: str | Text) -> Text:
    """Lay out a label and its text, which breaks between words unless it holds a command."""
    from rich.text import Text

    from .layout import LABEL_WIDTH

    body = styled(text) if isinstance(text, str) else text
    if "`" not in body.plain and (size := screen_size()) and size.columns > 2 * LABEL_WIDTH:
        lines = body.wrap(out(), size.columns - LABEL_WIDTH)
        body = Text("\n" + " " * LABEL_WIDTH).join(lines)
    return Text.assemble(styled(f"{label:{LABEL_WIDTH}}", "dim"), body)


def print_fact(label: str, text: str | Text) -> None:
    say(lay_out_fact(label, text))


def report(
    as_json: bool,
    to_json: Callable[[], object],
    show: Callable[[], object],
    warnings: Iterable[str] = (),
) -> None:
    """A command's result in the form that was asked for, then its warnings."""
    if as_json:
        print_json(to_json())
    else:
        show()
    for warning in warnings:
        warn(warning)


def note(*parts: str | Text) -> None:
    """One line on stderr."""
    if all(isinstance(part, str) for part in parts):
        _write_pieces([("".join(map(str, parts)) + "\n", "none")], stderr=True)
    else:
        err().print(*parts, sep="", soft_wrap=True)


def _note_labelled(label: str, style: str, message: str) -> None:
    _write_pieces([(f"{label}: ", style), (f"{message}\n", "none")], stderr=True)


def warn(message: str) -> None:
    """Print a warning. Of many that are alike, a few are printed, and a sum at the end."""
    if (context := click.get_current_context(silent=True)) is None:
        return _print_warning(message)
    if (repeats := context.meta.get("warnings")) is None:
        repeats = context.meta["warnings"] = WarningGroups()
        context.find_root().call_on_close(lambda: list(map(_print_warning, repeats.sum_up())))
    return _print_warning(message) if repeats.is_worth_showing(message) else None


def _print_warning(message: str) -> None:
    _note_labelled("warning", "bold yellow", message)


def hint(message: str) -> None:
    _note_labelled("hint", "bold cyan", message)


def error(failure: EvalconfError) -> None:
    _note_labelled("error", "bold red", str(failure))
    if failure.hint:
        hint(failure.hint)


def make_table(*headers: str) -> Table:
    """A table in the house style. A header that starts with `>` is aligned to the right."""
    from rich.table import Table

    made = Table(box=None, header_style="dim", pad_edge=False, show_header=any(headers))
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        made.add_column(header.removeprefix(">"), justify=justify, overflow="fold")
    return made


def print_tables(*shown: Table) -> None:
    for at, one in enumerate(shown):
        if at:
            say()
        out().print(one)


def print_json(value: object) -> None:
    # Bytes, because JSON is UTF-8 whatever the locale.
    click.echo(json_page(value).encode(), nl=False)


class WarningGroups:
    """One command's warnings, by kind."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, ...], dict[str, None]] = {}

    def is_worth_showing(self, warning: str) -> bool:
        words = tuple(_NAME.sub("…", warning).split())
        if words not in self._kinds:
            words = next((known for known in self._kinds if _are_alike(known, words)), words)
        kind = self._kinds.setdefault(words, {})
        is_new = warning not in kind
        kind[warning] = None
        return is_new and len(kind) <= _SHOWN

    def sum_up(self) -> Iterator[str]:
        """Say for each kind of warning how many were held back, and what sets them apart."""
        for first, *others in self._kinds.values():
            if held := others[_SHOWN - 1 :]:
                common = set(first.split()).intersection(*map(str.split, others))
                own = (" ".join(w for w in one.split() if w not in common) for one in held[:_NAMED])
                names = "; ".join(excerpt(one.rstrip(":;,"), 40) for one in own)
                more = plural(len(held), "more warning")
                rest = "; …" if len(held) > _NAMED else ""
                yield f'{more} like "{excerpt(first, 70)}": {names}{rest}'


def _are_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    matcher = SequenceMatcher(None, one, other)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE


class _Reporter:
    def __init__(self) -> None:
        self.bar: Progress | None = None
        self._label = ""
        self._last = time.monotonic()

    def report(self, label: str, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._draw(label, done, total)
        elif time.monotonic() - self._last >= _LINE_SECONDS:
            note(f"{label}: {done:,} of {total:,}")
            self._last = time.monotonic()

    def _draw(self, label: str, done: int, total: int) -> None:
        from rich import progress

        if self.bar is None:
            self.bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(),
                console=err(),
                transient=True,
                redirect_stdout=False,
            )
            self.bar.add_task("")
            self.bar.start()
        task = self.bar.task_ids[0]
        if label != self._label:
            self._label = label
            self.bar.reset(task, description=printable(label), total=total, completed=done)
        self.bar.update(task, completed=done)


@contextmanager
def show_progress() -> Iterator[Report]:
    """Show progress on stderr. Call what it yields with a label, the number done and the total."""
    reporter = _Reporter()
    try:
        yield reporter.report
    finally:
        if reporter.bar:
            reporter.bar.stop()
