"""The application: its pages, and the keys that work everywhere."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen
from textual.theme import Theme

from evalconf.project.loading import Project

from .dialogs import Confirm, Dialog, Viewer
from .page import PAGES, Page, Shell, Subjects, undo_last
from .text import ACCENT, MUTED, align_rows, join, literal

DARK = Theme(
    name="evalconf-dark",
    primary="#6ea8fe",
    secondary="#8a94a7",
    accent="#e5b567",
    success="#57c785",
    warning="#e5b567",
    error="#f2665e",
    foreground="#dde2ea",
    background="#14171c",
    surface="#1c2027",
    panel="#272d37",
    variables={"footer-key-foreground": "#6ea8fe", "text-muted": "#98a1b0"},
)
LIGHT = Theme(
    name="evalconf-light",
    primary="#2563c9",
    secondary="#5c6675",
    accent="#9a6700",
    success="#1f9d55",
    warning="#c98a00",
    error="#dc3d3d",
    foreground="#1f242c",
    background="#fbfbfc",
    surface="#f0f2f5",
    panel="#e1e5eb",
    dark=False,
    variables={"footer-key-foreground": "#1d4fa3", "text-muted": "#5c6675"},
)

_SECTIONS = ("This page", "Moving about", "Everywhere")
_BREAKPOINTS = [(0, "-narrow"), (110, "-medium"), (150, "-wide")]


def _find_page_class(name: str) -> type[Page]:
    """A page's module is imported only when the page is opened."""
    match name:
        case "triage":
            from .triage import TriagePage

            return TriagePage
        case "runs":
            from .runs import RunsPage

            return RunsPage
        case "compare":
            from .compare import ComparePage

            return ComparePage
        case "promotions":
            from .promotions import PromotionsPage

            return PromotionsPage
        case "label":
            from .label import LabelPage

            return LabelPage
        case "traces":
            from .traces import TracesPage

            return TracesPage
        case "modes":
            from .traces import ModesPage

            return ModesPage
        case "disputes":
            from .label import DisputesPage

            return DisputesPage
        case "cases":
            from .cases import CasesPage

            return CasesPage
    raise KeyError(name)


class EvalconfApp(Shell):
    """The TUI, with its pages, themes, help and command palette."""

    TITLE = "evalconf"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = _BREAKPOINTS
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(number), f"page('{name}')", entry.title, show=False)
            for number, (name, entry) in enumerate(PAGES.items(), 1)
        ),
        Binding("u,ctrl+z", "undo", "Undo", tooltip="Undo your last note, label, vote or case"),
        Binding("R", "run_tier", "Run a tier", show=False),
        Binding("t", "toggle_theme", "Light or dark theme", show=False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit", show=False),
    ]

    def __init__(
        self, project: Project, page: str = "triage", subjects: Subjects | None = None
    ) -> None:
        super().__init__(project, subjects)
        self.crash: Exception | None = None
        self._first_page = page
        self.animation_level = "none"
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        wanted = os.environ.get("TEXTUAL_THEME", "")
        self.theme = wanted if wanted in self.available_themes else DARK.name
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_with = self.theme
        for name in PAGES:
            self.add_mode(name, partial(self._create_page, name))

    def _create_page(self, name: str) -> Page:
        page = _find_page_class(name)()
        page.tab = name
        # Textual would style and lay out the page once without its width's class.
        fitting = [one for least, one in _BREAKPOINTS if self.size.width >= least]
        return page.add_class(fitting[-1], update=False)

    def refresh_css(self, animate: bool = True) -> None:
        """Textual would parse all CSS twice for each new page. Only another theme changes it."""
        if self._styled_with != self.theme:
            self._styled_with = self.theme
            super().refresh_css(animate)

    async def on_mount(self) -> None:
        await self.action_page(self._first_page)

    async def action_page(self, name: str) -> None:
        await self.switch_mode(name)
        if isinstance(page := self.screen, Page):
            with self.reporting():
                self.follow_project()
            with self.reporting(page.show_error):
                page.reload()

    async def action_quit(self) -> None:
        if any(isinstance(one, Dialog) and one.has_unsaved_text for one in self.screen_stack):
            self.notify("What you typed is not saved: enter saves it, and esc drops it.")
        elif unsaved := [text for text in self.unsaved.values() if text]:
            dialog = Confirm("Quit, and lose what was not saved?", "\n".join(unsaved), "Quit")
            self.push_screen(dialog, lambda yes: self.exit() if yes else None)
        else:
            self.exit()

    def action_undo(self) -> None:
        if isinstance(page := self.screen, Page):
            undo_last(self.undoable, page)

    async def action_run_tier(self) -> None:
        await self.action_page("runs")
        await self.run_action("start", self.screen)

    def action_toggle_theme(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    def action_help(self) -> None:
        if isinstance(page := self.screen, Page):
            self.push_screen(Viewer(f"Help: {PAGES[self.current_mode].title}", help_text(page)))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if not isinstance(screen, Page):
            return
        for key in list_keys(screen):
            if key.section != "Moving about" and key.action != "command_palette":
                title = f"Go to {key.meaning}" if key.action.startswith("page(") else key.meaning
                run = partial(self.run_action, key.action, key.owner)
                yield SystemCommand(title, f"Key: {key.keys}", run)
        yield SystemCommand("Choose a theme", "TEXTUAL_THEME keeps it", self.action_change_theme)

    def _fatal_error(self) -> None:
        # Textual would print every local variable, keys among them. The command reports it.
        self.crash = self._exception
        self._close_messages_no_wait()


class Key(NamedTuple):
    """One line of the help: the keys of an action, and what it does."""

    keys: str
    meaning: str
    action: str
    owner: DOMNode
    section: str


def list_keys(page: Page) -> Iterator[Key]:
    """The keys that work on this page, in the order of the help's sections."""
    by_action: dict[str, Key] = {}
    moving = {binding.action for binding in Page.BINDINGS if not isinstance(binding, tuple)}
    for owner, binding, _, _ in page.active_bindings.values():
        # Textual's own bindings, for focus, scrolling sideways and copying, would be noise.
        if binding.system or binding.action.startswith(("scroll_", "page_", "app.", "screen.")):
            continue
        own = owner is page and binding.action not in moving
        section = _SECTIONS[2 if owner is page.app else 0 if own else 1]
        key = page.app.get_key_display(binding.with_key(binding.key))
        if known := by_action.get(binding.action):
            key = f"{known.keys} {key}"
        meaning = binding.tooltip or binding.description
        by_action[binding.action] = Key(
            keys=key, meaning=meaning, action=binding.action, owner=owner, section=section
        )
    yield from sorted(by_action.values(), key=lambda key: _SECTIONS.index(key.section))


def help_text(page: Page) -> Content:
    keys = list(list_keys(page))
    lines = align_rows([(literal(key.keys, f"bold {ACCENT}"), key.meaning) for key in keys])
    blocks = [literal(f"{PAGES[page.app.current_mode].purpose}."), literal(page.LEGEND, MUTED)]
    for section in _SECTIONS:
        if own := [text for text, key in zip(lines, keys, strict=True) if key.section == section]:
            blocks.append(join([literal(section, "bold"), *own], "\n"))
    return join(blocks, "\n\n")
