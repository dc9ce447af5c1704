"""Widgets that show text, and never read it as markup."""

from textual.content import Content
from textual.widgets import Static

from ..text import ACCENT, Piece, line, literal


class Line(Static):
    """It takes no room while it is empty."""

    def __init__(self, text: Piece = "", *, id: str | None = None, classes: str = "") -> None:
        super().__init__(line(text), id=id, classes=classes, markup=False)

    def show(self, text: Piece, title: Piece | None = None) -> None:
        content = line(text)
        if title is not None:
            self.border_title = line(title)
        if self.display != bool(content.plain):
            self.display = bool(content.plain)
        if not (isinstance(self.content, Content) and content.is_same(self.content)):
            self.update(content, layout=not self.has_class("status"))  # that is one line high


class Empty(Line):
    def explain(self, cause: str, command: str = "") -> None:
        self.update(line(cause, literal(f"\n\n{command}" if command else "", f"bold {ACCENT}")))
