"""What every page shares: the application's state, the tabs, undo, and ways to do slow work."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Thread
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from textual import events
from textual.actions import SkipAction
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.dom import DOMNode
from textual.screen import Screen

from evalconf.core.errors import EvalconfError
from evalconf.core.files import stamp_of
from evalconf.core.text import printable
from evalconf.project.loading import Project, load_project
from evalconf.runs.archive import Archive

from .dialogs import Dialog
from .text import Piece, line, literal
from .widgets import Empty, KeyFooter, Line, Reader

HOLDS_KEYS = "holds keys"  # the name of a worker that the next key waits for
_LONGEST_WAIT = 10  # seconds, after which a stuck disk or backend no longer keeps one from quitting

Value = TypeVar("Value")
_LOOK_SECONDS = 0.5


class OrderedKeys(App[None]):
    """An application in which keys take effect one after the other, however fast they come.

    Textual hands a key to whatever has the focus when it arrives. The key before it may then not
    have opened its dialog yet, or saved its note, and what was typed ahead would land elsewhere.
    """

    def __init__(self) -> None:
        super().__init__()
        self._typed: deque[events.Event] = deque()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            return await super().on_event(event)
        self._typed.append(event)
        if len(self._typed) == 1:
            self.run_worker(self._hand_out, group="keys")  # type: ignore[arg-type]
        return None

    def drop_typed_ahead(self) -> None:
        """Forget the keys that wait: after a refusal, they would meet another screen."""
        while len(self._typed) > 1:
            self._typed.pop()

    async def _hand_out(self) -> None:
        if self._is_held:
            await self._settle()
        while self._typed and not self._exit:
            await super().on_event(self._typed[0])
            await self._settle()
            self._typed.popleft()

    @property
    def _is_held(self) -> bool:
        return any(one.name == HOLDS_KEYS and not one.is_finished for one in self.workers)

    async def _settle(self) -> None:
        """Wait until two passes find the same focus, and no quick work between them."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                calm = 0
                while calm < 2 and not self._exit:
                    path = self._path
                    for node in path:
                        await _drain(node)
                    calm = calm + 1 if path == self._path and not self._is_held else 0
                    while self._is_held:
                        await asyncio.sleep(0.002)

    @property
    def _path(self) -> list[DOMNode]:
        """The way that a key, and each message that it causes, bubbles up."""
        return (self.focused or self.screen).ancestors_with_self if self.screen_stack else []


async def _drain(node: DOMNode) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        await reached.wait()


@dataclass
class Subjects:
    """What the pages are to show. Where one is None, its page chooses."""

    run: str | None = None
    case: str | None = None
    pair: tuple[str, str] | None = None
    collection: str | None = None
    judge: str | None = None


class UndoableAction(NamedTuple):
    """Something that a person did, on whichever page, and the way to take it back."""

    what: str  # such as "the note on tr-7"
    take_back: Callable[[], object]
    return_to: Callable[[], object] = lambda: None  # turns its page to what it was about


class Shell(OrderedKeys):
    """What the pages share: the project, its store, the writers and what can be undone."""

    def __init__(self, project: Project, subjects: Subjects | None) -> None:
        super().__init__()
        self.project = project
        self._project_stamp = stamp_of([project.source.path])
        self.subjects = subjects or Subjects()
        self.writer = ThreadPoolExecutor(1)
        self.slow_writer = ThreadPoolExecutor(1)  # so that a note never waits for a gate
        self.undoable: list[UndoableAction] = []
        # Words that were entered, and then refused or held up by a question, by what they are on.
        self.unsaved: dict[Hashable, str] = {}

    def go_to(self, page: str) -> None:
        self.call_next(self.run_action, f"page('{page}')")

    @cached_property
    def archive(self) -> Archive:
        """The store, for quick reads between keys. A writer never holds up a reader."""
        return Archive(self.project)

    def on_unmount(self) -> None:
        self.writer.shutdown()
        self.slow_writer.shutdown()
        if "archive" in vars(self):
            self.archive.__exit__(None, None, None)

    def follow_project(self) -> None:
        """Read evals.yaml again if it has changed, as `judge new` in a shell changes it."""
        if self._project_stamp != stamp_of([self.project.source.path]):
            self.reload_project()

    def reload_project(self) -> None:
        stamp = stamp_of([self.project.source.path])
        self.project, self._project_stamp = load_project(self.project.source.path), stamp
        if "archive" in vars(self):
            self.archive.project = self.project

    async def run_action(
        self,
        action: Any,
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        with self.reporting():
            return await super().run_action(action, default_namespace, namespaces)
        return True

    @contextmanager
    def reporting(self, failed: Callable[[EvalconfError], object] | None = None) -> Iterator[None]:
        """Turn an error in the block into a message, or hand it to `failed`, and go on."""
        try:
            yield
        except SkipAction:
            raise
        except Exception as error:
            (failed or self.show_error)(_explain_error(error))

    def show_error(self, error: EvalconfError) -> None:
        message = printable(f"{error}\n{error.hint}".strip())
        self.clear_notifications()
        self.notify(message, title="Error", severity="error", timeout=12, markup=False)


def _explain_error(error: Exception) -> EvalconfError:
    if isinstance(error, EvalconfError):
        return error
    if isinstance(error, sqlite3.Error):
        return EvalconfError(f"the store cannot be read: {error}")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return EvalconfError(f"{place}{error.strerror or error}")
    cause = f"this is a bug in evalconf: {type(error).__name__}: {error}"
    return EvalconfError(cause, hint="please report it, with the keys that led to it", code="BUG")


class Page(Screen[None]):
    """One tab. It defines `body` and `reload`; help and the palette come from its bindings."""

    tab = ""  # its key in PAGES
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
        """The widgets between the tabs and the footer."""
        raise NotImplementedError

    def reload(self) -> None:
        """Read all that the page shows. It is called whenever the page comes to the front."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Tabs()
        with Vertical(id="body"):
            yield from self.body()
        yield Empty()
        yield KeyFooter()

    def show_body(self) -> None:
        if self.has_class("-filled"):
            return  # building the footer again takes longer than showing a case
        self.remove_class("-empty")
        self.add_class("-filled")
        if self.focused is None:
            self.focus_next()
        self.refresh_bindings()

    def show_empty(self, cause: str, command: str = "") -> None:
        """Say, in place of the body, why there is nothing to show and what to run."""
        self.query_one(Empty).explain(cause, command)
        self.remove_class("-filled")
        self.add_class("-empty")
        self.refresh_bindings()

    def show_error(self, error: EvalconfError) -> None:
        self.show_empty(str(error), error.hint)

    def tell(self, message: str) -> None:
        """Show a message for a few seconds."""
        self.app.clear_notifications()
        self.notify(printable(message), markup=False, timeout=4)

    def ask(self, dialog: Dialog[Value], then: Callable[[Value], object]) -> None:
        """Open a dialog, and call `then` with the answer unless it is cancelled."""

        def on_answer(answer: Value | None) -> None:
            if answer is not None:
                with self.shell.reporting():
                    then(answer)

        self.app.push_screen(dialog, on_answer)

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
        """Write in the background, in the order of the calls, and finish before quitting."""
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
        def on_refusal(error: EvalconfError) -> None:
            if not busy:
                self.shell.drop_typed_ahead()
            (failed or self.shell.show_error)(error)

        async def follow() -> None:
            self._set_busy(future, busy)
            try:
                with suppress(Exception):  # `result` raises it again
                    await asyncio.shield(asyncio.wrap_future(future))
                if self.app.is_running:  # while it closes, some of the widgets are gone
                    with self.shell.reporting(on_refusal):
                        then(future.result())
            finally:
                self._set_busy(future, "")

        # Work that is too quick to be announced is done before the next key counts.
        self.run_worker(follow, "" if busy else HOLDS_KEYS, group)  # type: ignore[arg-type]

    def _set_busy(self, work: object, doing: str) -> None:
        if not doing and self._busy.pop(work, None) is None:
            return
        if doing:
            self._busy[work] = doing
        for label in self.query("#busy").results(Line):
            label.show(f"{[*self._busy.values()][-1]}…" if self._busy else "")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not self.has_class("-empty") or action in self.WHILE_EMPTY or "." in action

    def action_read(self, where: str) -> None:
        self.query_one(Reader).read_on(where)

    def action_reload(self) -> None:
        self.shell.reload_project()
        self.reload()


def undo_last(undoable: list[UndoableAction], page: Page) -> None:
    """Take back the last thing that the person did, on whichever page."""
    if not undoable:
        return page.tell("There is nothing to undo. u takes back notes, labels, votes and cases.")
    action = undoable.pop()

    def on_done(_: object) -> None:
        action.return_to()
        page.refresh_decisions()
        page.tell(f"Undid {action.what}.")

    def on_failure(error: EvalconfError) -> None:
        if error.code != "STALE":  # that can never be undone, and would bar the way to the rest
            undoable.append(action)
        page.shell.show_error(error)

    return page.save(action.take_back, on_done, failed=on_failure)


class PageEntry(NamedTuple):
    """A page's title and purpose."""

    title: str
    purpose: str


PAGES = {
    "triage": PageEntry("Triage", "Step through a run's failures"),
    "runs": PageEntry("Runs", "Every run, with its pass rate and cost"),
    "compare": PageEntry("Compare", "Two runs, case by case"),
    "promotions": PageEntry("Promotions", "Gate, approve and roll back snapshots"),
    "label": PageEntry("Label", "Label the drafts that measure a judge"),
    "traces": PageEntry("Traces", "Read production traces"),
    "modes": PageEntry("Modes", "Rename, merge and discard failure modes"),
    "disputes": PageEntry("Disputes", "Settle labels on which people disagree"),
    "cases": PageEntry("Cases", "Keep, edit or drop drafted cases"),
}


class Tab(Line):
    ALLOW_SELECT = False

    def __init__(self, number: int, page: str) -> None:
        super().__init__(line(literal(f"{number} ", "dim"), PAGES[page].title))
        self._page = page
        self.set_class(number == 1, "-first", update=False)

    def on_mount(self) -> None:
        # Not by the app's mode, which from Python 3.12 on is set only after this.
        self.set_class(isinstance(self.screen, Page) and self.screen.tab == self._page, "-current")

    async def on_click(self) -> None:
        await self.app.run_action(f"page('{self._page}')")


class Tabs(Horizontal):
    def compose(self) -> ComposeResult:
        yield Line("evalconf", id="brand")
        for number, page in enumerate(PAGES, 1):
            yield Tab(number, page)
        (busy := Line(id="busy")).display = False
        yield busy
