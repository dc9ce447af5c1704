"""What every page has: the tabs, the footer, an empty state, and ways to do slow work."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import ClassVar, TypeVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Footer

from evalconf.app.archive import Archive
from evalconf.config.project import Project
from evalconf.core.errors import EvalconfError
from evalconf.core.text import printable

from .keyboard import HOLDS_KEYS
from .shell import Shell
from .text import Piece
from .widgets.dialogs import Dialog
from .widgets.lines import Empty, Line
from .widgets.reader import Reader
from .widgets.tabs import Tabs

Value = TypeVar("Value")
_LOOK_SECONDS = 0.5


class Page(Screen[None]):
    """A page writes `body` and `reload`. Help and the palette are built from its bindings."""

    AUTO_FOCUS = None
    LEGEND = ""  # what the page's signs mean, for the help
    WHILE_EMPTY: ClassVar[tuple[str, ...]] = ("reload",)  # the actions that need no content
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "read('page_down')", "Scroll the details a page down", show=False),
        Binding("b", "read('page_up')", "Scroll the details a page up", show=False),
        Binding("J,shift+down", "read('down')", "Scroll the details a line down", show=False),
        Binding("K,shift+up", "read('up')", "Scroll the details a line up", show=False),
        Binding("ctrl+r", "reload", "Read the files and the store again", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._busy: dict[object, str] = {}

    @property
    def shell(self) -> Shell:
        return cast(Shell, self.app)

    @property
    def project(self) -> Project:
        return self.shell.project

    @property
    def archive(self) -> Archive:
        return self.shell.archive

    def put(self, id: str, text: Piece, title: Piece | None = None) -> None:
        """Fill the panel or line with this id."""
        if id in (reader := self.query_one(Reader)).panels:
            reader.show(id, text, title)
        else:
            self.query_one(f"#{id}", Line).show(text, title)

    def show_current(self) -> None:
        """Show what the list's cursor is on."""

    def show_from_top(self) -> None:
        self.query_one(Reader).to_top()
        with self.shell.reporting():
            self.show_current()

    def when_store_changes(self, then: Callable[[], object]) -> None:
        """While the page is in front, follow what other processes write."""
        seen = None
        with suppress(sqlite3.Error, EvalconfError, OSError):  # `reload` says what is wrong
            seen = self.archive.version()

        def look() -> None:
            nonlocal seen
            if self.is_active and "archive" in vars(self.shell):
                with suppress(sqlite3.Error, EvalconfError):
                    if seen != (seen := self.archive.version()):
                        then()

        self.set_interval(_LOOK_SECONDS, look)

    def when_changed(self, stamp: Callable[[], object], then: Callable[[], object]) -> None:
        """While the page is in front, follow the files that other people and programs write."""
        seen = stamp()

        def look() -> None:
            nonlocal seen
            if self.is_active and seen != (seen := stamp()):
                with self.shell.reporting():
                    then()

        self.set_interval(_LOOK_SECONDS, look)

    def refresh_decisions(self) -> None:
        """Read the notes, labels or votes again, and keep the place."""
        self.reload()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def reload(self) -> None:
        """Called whenever the page comes to the front, other than from under a dialog."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Tabs()
        with Vertical(id="body"):
            yield from self.body()
        yield Empty()
        yield Footer(compact=True, show_command_palette=False)

    def show_body(self) -> None:
        if self.has_class("-filled"):
            return  # building the footer again takes longer than showing a case
        self.remove_class("-empty")
        self.add_class("-filled")
        if self.focused is None:
            self.focus_next()
        self.refresh_bindings()

    def show_empty(self, cause: str, command: str = "") -> None:
        """In place of the body: why there is nothing to show, and the command to run."""
        self.query_one(Empty).explain(cause, command)
        self.remove_class("-filled")
        self.add_class("-empty")
        self.refresh_bindings()

    def show_error(self, error: EvalconfError) -> None:
        self.show_empty(str(error), error.hint)

    def tell(self, message: str) -> None:
        self.app.clear_notifications()
        self.notify(printable(message), markup=False, timeout=4)

    def ask(self, dialog: Dialog[Value], then: Callable[[Value], object]) -> None:
        def answered(answer: Value | None) -> None:
            if answer is not None:
                with self.shell.reporting():
                    then(answer)

        self.app.push_screen(dialog, answered)

    def load(
        self,
        work: Callable[[], Value],
        then: Callable[[Value], object],
        *,
        busy: str = "",
        group: str = "load",
        failed: Callable[[EvalconfError], object] | None = None,
    ) -> None:
        """Do `work` on a thread, which opens its own store and touches no widget.

        A later call in the same group drops this one's result. Quitting does not wait for it.
        """
        future: Future[Value] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

        self.workers.cancel_group(self, group)
        Thread(target=run, daemon=True).start()
        self._follow(future, then, busy, group, failed)

    def save(
        self,
        work: Callable[[], Value],
        then: Callable[[Value], object],
        *,
        busy: str = "",
        failed: Callable[[EvalconfError], object] | None = None,
    ) -> None:
        """Like `load`, for writing: in the order of the calls, and finished before quitting."""
        writer = self.shell.slow_writer if busy else self.shell.writer
        self._follow(writer.submit(work), then, busy, "save", failed)

    def _follow(
        self,
        future: Future[Value],
        then: Callable[[Value], object],
        busy: str,
        group: str,
        failed: Callable[[EvalconfError], object] | None,
    ) -> None:
        def refused(error: EvalconfError) -> None:
            if not busy:
                self.shell.drop_typed_ahead()
            (failed or self.shell.show_error)(error)

        async def follow() -> None:
            self._set_busy(future, busy)
            try:
                with suppress(Exception):  # `result` raises it again
                    await asyncio.shield(asyncio.wrap_future(future))
                if self.app.is_running:  # while it closes, some of the widgets are gone
                    with self.shell.reporting(refused):
                        then(future.result())
            finally:
                self._set_busy(future, "")

        # Work that is too quick to be announced is done before the next key counts.
        self.run_worker(follow, "" if busy else HOLDS_KEYS, group)  # type: ignore[arg-type]

    def _set_busy(self, work: object, doing: str) -> None:
        if not doing and self._busy.pop(work, None) is None:
            return
        self._busy |= {work: doing} if doing else {}
        for label in self.query("#busy").results(Line):
            label.show(f"{[*self._busy.values()][-1]}…" if self._busy else "")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not self.has_class("-empty") or action in self.WHILE_EMPTY or "." in action

    def action_read(self, where: str) -> None:
        self.query_one(Reader).read_on(where)

    def action_reload(self) -> None:
        self.shell.reload_project()
        self.reload()
