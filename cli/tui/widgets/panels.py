"""Widgets that show text, and never read it as markup."""

from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from ..text import ACCENT, Part, clipped, line, literal


class Line(Static):
    """Text without a frame. It takes no room while it is empty."""

    def __init__(self, text: Part = "", *, id: str | None = None, classes: str = "") -> None:
        super().__init__(line(text), id=id, classes=classes, markup=False)

    def show(self, text: Part) -> None:
        content = line(text)
        if self.display != bool(content.plain):
            self.display = bool(content.plain)
        if not (isinstance(self.content, Content) and content.is_same(self.content)):
            self.update(content, layout=not self.has_class("status"))  # that is one line high


class Panel(Line):
    """Text under a title. It takes no room while it is empty."""

    def __init__(self, title: str = "", *, id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.border_title = literal(title)

    def show(self, text: Part, title: Part | None = None) -> None:
        """A very long text is cut, and says so."""
        super().show(clipped(line(text)))
        if title is not None:
            self.border_title = line(title)


class Reader(VerticalScroll, can_focus=False):
    """The part of a page that space and b scroll, while the list keeps j and k."""

    def to_top(self) -> None:
        if self.scroll_y:
            self.scroll_home(animate=False, immediate=True)


class Empty(Line):
    def explain(self, cause: str, command: str = "") -> None:
        self.update(line(cause, literal(f"\n\n{command}" if command else "", f"bold {ACCENT}")))
