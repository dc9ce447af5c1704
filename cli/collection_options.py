"""What the commands on a collection have in common."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import click

from . import console

if TYPE_CHECKING:
    from evalconf.config.project import Project

collection_argument = click.argument("words", nargs=-1, metavar="[COLLECTION]")
reason_option = click.option("--reason", default="", help="Why. It goes into the history.")


def collection_named(project: "Project", words: Sequence[str]) -> str:
    """The word `collection` may stand before the name, and the only name may be left out."""
    if words[:1] == ("collection",) and (words[1:] or words[0] not in project.config.collections):
        words = words[1:]
    if len(words) > 1:
        raise click.UsageError(f"expected one collection, but got '{' '.join(words)}'")
    return project.pick("collections", words[0] if words else None)


def collection_and_rest(project: "Project", words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """For a command that takes snapshot ids after the collection."""
    first = words[0] if words else ""
    if first not in project.config.collections and re.fullmatch(r"active|[0-9a-f]*", first):
        return collection_named(project, ()), words
    return collection_named(project, words[:1]), words[1:]


@contextmanager
def working() -> Iterator[Callable[[str], None]]:
    """Shows what the engine is doing. What a user's backend prints stays out of the data."""
    terminal = console.err()
    with redirect_stdout(sys.stderr):
        if not terminal.is_terminal:
            yield lambda _: None
            return
        with terminal.status("") as status:
            yield lambda step: status.update(console.styled(step))
