"""A list that draws only the rows in sight, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from ..text import fitted, literal

DrawRow = Callable[[int], Content]
_STRIPS_KEPT = 1000


class Rows(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "step(1)", "Next", show=False),
        Binding("k,up", "step(-1)", "Previous", show=False),
        Binding("pagedown", "leap(1)", "A page down the list", show=False),
        Binding("pageup", "leap(-1)", "A page up the list", show=False),
        Binding("g,home", "go(0)", "First", show=False),
        Binding("G,end", "go(-1)", "Last", show=False),
    ]

    class Chosen(Message):
        """A row was clicked twice."""

    def __init__(self, title: str = "", *, moved: Callable[[], object] = lambda: None) -> None:
        """`moved` is called when a person moves the cursor. A message would come a frame late."""
        super().__init__()
        self._moved = moved
        self.border_title = literal(title)
        self.count = self.cursor = 0
        self._draw: DrawRow = lambda _: Content()
        self._strips: dict[tuple[int, int, Style], Strip] = {}

    def fill(self, count: int, draw: DrawRow, cursor: int | None = None) -> None:
        """`draw` gives one line for an index. The cursor stays, unless one is given."""
        self.count, self._draw = count, draw
        self.redraw()
        self.virtual_size = Size(0, count)
        self._place(self.cursor if cursor is None else cursor)
        self.call_after_refresh(self._reveal)

    def show(self, lines: Sequence[Content], cursor: int | None = None) -> None:
        self.fill(len(lines), lines.__getitem__, cursor)

    def redraw(self) -> None:
        """For when `draw` would give other lines than before."""
        self._strips.clear()
        self.refresh()

    def move_to(self, index: int) -> None:
        before = self.cursor
        self._place(index)
        if self.cursor != before:
            self._moved()

    def _place(self, index: int) -> None:
        self.refresh_line(self.cursor)
        self.cursor = max(0, min(index, self.count - 1))
        self.refresh_line(self.cursor)
        self._reveal()

    def _reveal(self) -> None:
        if self.size.height and not 0 <= self.cursor - self.scroll_y < self.size.height:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)

    def action_step(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_leap(self, by: int) -> None:
        self.move_to(self.cursor + by * self.size.height)

    def action_go(self, index: int) -> None:
        self.move_to(index % max(self.count, 1))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < self.count:
            self.move_to(index)
            if event.chain == 2:
                self.post_message(self.Chosen())

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        if index >= self.count or width < 3:
            return Strip.blank(width, self.rich_style)
        here = index == self.cursor
        style = self.get_visual_style("rows--cursor") if here else self.visual_style
        if (key := (index, width, style)) not in self._strips:
            if len(self._strips) > _STRIPS_KEPT:
                self._strips.clear()
            content = fitted(Content("▸" if here else " ") + self._draw(index), width)
            strips = Visual.to_strips(self, content, width, 1, style, apply_selection=False)
            self._strips[key] = strips[0]
        return self._strips[key]
