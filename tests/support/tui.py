"""Driving the TUI by keys, and reading its screen."""

import asyncio
from contextlib import asynccontextmanager
from functools import wraps

from textual import events
from textual._context import active_app
from textual._xterm_parser import XTermParser
from textual.keys import key_to_character

from evalconf.cli.tui.app import EvalconfApp
from evalconf.cli.tui.page import Subjects
from evalconf.cli.tui.widgets import Reader
from evalconf.project.loading import load_project

SMALL, LARGE = (80, 24), (200, 50)


def driven(test):
    """Lets pytest run an `async def` test."""

    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


def make_app(workspace, page="triage", **subjects):
    return EvalconfApp(load_project(workspace.root), page, Subjects(**subjects))


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        """Wait until no work is left, and the screen shows its result."""
        active_app.set(self.app)  # a test may have two
        async with asyncio.timeout(60):
            calm = 0
            while calm < 2:
                while self.app._batch_count or any(not w.is_finished for w in self.app.workers):
                    calm = 0
                    await asyncio.sleep(0.005)
                await self.pilot.pause(0)
                calm = 0 if self._has_messages() else calm + 1

    def _has_messages(self):
        screen = self.app.screen
        nodes = [self.app, *screen.walk_children(with_self=True)]
        return bool(screen._callbacks) or any(node.message_queue_size for node in nodes)

    async def press(self, *keys):
        """Pilot's own `press` sleeps until the whole process has been idle twice."""
        active_app.set(self.app)
        for key in keys:
            self.app.post_message(events.Key(key, key_to_character(key)))
            await self.settle()

    async def type(self, text):
        """All of these keys at once, as a terminal sends them when they come with no pause."""
        active_app.set(self.app)
        for event in XTermParser().feed(text.replace("\n", "\r")):
            self.app.post_message(event)
        await self.settle()

    async def enter(self, text):
        """Put a text into the open dialog's field, and press enter."""
        self.app.focused.value = text
        await self.settle()
        await self.press("enter")

    async def until(self, text):
        await self.settle()
        async with asyncio.timeout(60):
            while text not in self.screen:
                await self.pilot.pause(0.05)

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        """The screen's text, with runs of white space folded."""
        return " ".join(" ".join(self.lines).split())

    @property
    def messages(self):
        return " ".join(" ".join(note.message for note in self.app._notifications).split())

    def content_of(self, selector):
        """What a panel or a widget holds, in sight or not."""
        screen = self.app.screen
        panels = {f"#{id}": p for reader in screen.query(Reader) for id, p in reader.panels.items()}
        return (panels.get(selector) or screen.query_one(selector)).content

    def text_of(self, selector):
        return self.content_of(selector).plain


@asynccontextmanager
async def opened(workspace, page="triage", size=LARGE, **subjects):
    async with make_app(workspace, page, **subjects).run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        yield user
        assert "bug in evalconf" not in user.messages + user.screen
