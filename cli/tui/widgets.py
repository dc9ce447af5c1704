"""The widgets that pages are built from: lines, lists, and a reader of text panels.

The reader draws all of a page's panels. With a widget for each, every step to the next case
would lay out the whole screen.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from re import Pattern
from typing import Any, ClassVar, NamedTuple

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Offset, Region, Size
from textual.message import Message
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual
from textual.widgets import Footer, Static

from evalconf.core.transcript import (
    MARGIN,
)

from .text import (
    ACCENT,
    Piece,
    clip,
    fit_width,
    line,
    literal,
)

_FRAME_WIDTH = 4
_TWO_COLUMNS_FROM = 110  # the width at which a reader puts columns side by side

DrawRow = Callable[[int], Content]
_STRIPS_KEPT = 1000


class Line(Static):
    """A piece of text that takes no room while it is empty."""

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
    """What a page shows when it has nothing to show: the cause, and a command."""

    def explain(self, cause: str, command: str = "") -> None:
        self.update(line(cause, literal(f"\n\n{command}" if command else "", f"bold {ACCENT}")))


class KeyFooter(Footer):
    """The page's keys, as many as fit whole. Undo and Help always do, and Help lists the rest."""

    def __init__(self) -> None:
        super().__init__(compact=True, show_command_palette=False)
        self._width = 0  # that the keys were chosen for
        self._shown: list[tuple[Binding, bool]] = []

    def bindings_changed(self, screen: Screen[Any]) -> None:
        """Textual would build the same keys again whenever the focus moves or a dialog closes."""
        active = screen.active_bindings.values()
        shown = [(one.binding, one.enabled) for one in active if one.binding.show]
        if shown != self._shown and self.app.app_focus:
            self._shown = shown
            super().bindings_changed(screen)

    def compose(self) -> ComposeResult:
        self._width = self.app.size.width
        keys = list(super().compose())
        gap = 1 if self.screen.has_class("-narrow") else 2
        while keys[2:] and sum(_measure_key(key) + gap for key in keys) >= self._width:
            del keys[-3]
        for key in keys:
            # Given only once it is mounted, a class would have it styled a second time.
            yield key.update_classes({"-compact": True, "-last": key is keys[-1]}, update=False)

    def on_resize(self) -> None:
        if self._width != self.app.size.width:
            self.refresh(recompose=True)


def _measure_key(key: Any) -> int:
    """The width of one entry of the footer, whose class Textual keeps private."""
    return len(f"{key.key_display} {key.description}")


class TextPanel:
    """Text under a title. It takes no room while it is empty."""

    def __init__(self, id: str, title: str = "", hang: int = 0) -> None:
        """`hang` is the width of a margin that each line starts with, and wraps beside."""
        self.id, self.title, self.content, self.hang = id, line(title), Content(), hang

    def show(self, text: Piece, title: Piece | None = None) -> None:
        """A very long text is cut, and says so."""
        self.content = line(text) if self.hang else clip(line(text))
        self.title = self.title if title is None else line(title)


@dataclass(frozen=True)
class Columns:
    """Two stacks of panels, side by side on a wide screen or `always`."""

    left: Sequence[TextPanel]
    right: Sequence[TextPanel]
    always: bool = False


class PanelRow(NamedTuple):
    """One row of one panel: text between two pieces of frame."""

    before: str
    text: Content
    after: str
    start: Offset  # in the sheet's lines
    is_frame: bool = False


class Sheet:
    """The panels, laid out for one width.

    `rows` are what is drawn. `lines` are the texts unwrapped, which a selection counts in.
    """

    def __init__(
        self, parts: Sequence[TextPanel | Columns], width: int, *, wide: bool, boxed: bool
    ) -> None:
        self.rows: list[Sequence[PanelRow]] = []
        self.lines: list[str] = []
        self._panel_starts: list[int] = []
        self._boxed = boxed
        if width < 2 * (_FRAME_WIDTH + 2):
            return
        for part in parts:
            if isinstance(part, Columns) and (wide or part.always):
                self._add_side_by_side(part, width)
            else:
                self.rows += zip(self._stack(list_panels([part]), width))

    def panel_around(self, y: int) -> tuple[Offset, Offset]:
        """Where the text of the panel with this line starts and ends."""
        first = max(start for start in self._panel_starts if start <= y)
        last = min(start for start in (*self._panel_starts, len(self.lines)) if start > y) - 1
        return Offset(0, first), Offset(len(self.lines[last]), last)

    def _filler(self, frame: str) -> PanelRow:
        """A row with no text, which a selection counts as the end of the text so far."""
        end = Offset(len(self.lines[-1]), len(self.lines) - 1) if self.lines else Offset()
        return PanelRow(frame, Content(), "", end, is_frame=True)

    def _add_side_by_side(self, columns: Columns, width: int) -> None:
        halves = (columns.left, width // 2), (columns.right, width - width // 2)
        stacks = [(self._stack(panels, half), self._filler(" " * half)) for panels, half in halves]
        height = max(len(rows) for rows, _ in stacks)
        self.rows += zip(
            *(rows + [gap] * (height - len(rows)) for rows, gap in stacks), strict=True
        )

    def _stack(self, panels: Sequence[TextPanel], width: int) -> list[PanelRow]:
        return [row for panel in panels if panel.content for row in self._draw_frame(panel, width)]

    def _draw_frame(self, panel: TextPanel, width: int) -> list[PanelRow]:
        self._panel_starts.append(len(self.lines))
        rows = [self._draw_top(panel.title, width)]
        before, after = ("│ ", " │") if self._boxed else (" ", " ")
        room = width - len(before) - len(after)
        for unwrapped in panel.content.split(allow_blank=True):
            whole, x = unwrapped.expand_tabs(), 0
            for indent, text in _wrap(whole, room, panel.hang):
                x = max(x, whole.plain.find(text.plain, x))  # past the spaces that a break drops
                start, gap = Offset(x, len(self.lines)), room - indent - text.cell_length
                rows.append(PanelRow(before + " " * indent, text, " " * gap + after, start))
                x += len(text)
            self.lines.append(whole.plain)
        if self._boxed:
            rows.append(self._filler(f"╰{'─' * (width - 2)}╯"))
        return rows

    def _draw_top(self, title: Content, width: int) -> PanelRow:
        before, after = ("╭─", "─╮") if self._boxed else ("─", "─")
        room = width - len(before) - len(after)
        if title:
            title = title.first_line.truncate(room - 2, ellipsis=True).stylize("bold")
            title = title.pad(1 if self._boxed else 0, 1)
        after = "─" * (room - title.cell_length) + after
        return PanelRow(before, title, after, Offset(0, len(self.lines)), is_frame=True)


def _wrap(whole: Content, room: int, hang: int) -> list[tuple[int, Content]]:
    """Each row's indent and text."""
    if not hang or room < 2 * hang or whole.cell_length <= room:
        return [(0, text) for text in whole.wrap(room)]
    first, *rest = whole[hang:].wrap(room - hang)
    return [(0, whole[:hang] + first), *((hang, text) for text in rest)]


def list_panels(parts: Sequence[TextPanel | Columns]) -> list[TextPanel]:
    stacks = (
        [part] if isinstance(part, TextPanel) else [*part.left, *part.right] for part in parts
    )
    return [panel for stack in stacks for panel in stack]


class Reader(ScrollView, can_focus=False):
    """The part of a page that space and b scroll, while the list keeps j and k."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"reader--frame"}
    # A scroll bar that comes and goes would change the width. It is blank while all fits.
    DEFAULT_CSS = "Reader { overflow: hidden scroll; }"

    def __init__(self, *parts: TextPanel | Columns) -> None:
        super().__init__()
        self.panels = {panel.id: panel for panel in list_panels(parts)}
        self._parts = parts
        self._sheets: dict[tuple[int, bool, bool], Sheet] = {}

    def show(self, id: str, text: Piece, title: Piece | None = None) -> None:
        panel = self.panels[id]
        before = panel.content
        panel.show(text, title)
        if self.text_selection and panel.content != before:
            self.screen.clear_selection()
        self._sheets.clear()
        self.refresh()

    def to_top(self) -> None:
        if self.scroll_y:
            self.scroll_home(animate=False, immediate=True)

    def read_on(self, where: str) -> None:
        self._lay_out()  # the key can come before the text is first drawn
        getattr(self, f"scroll_{where}")(animate=False)

    def go_to_next(self, start: Pattern[str]) -> bool:
        """Scroll to the next row that starts so, going round at the end. False if none does."""
        tops = [min(y, self.max_scroll_y) for y in self._rows_that(start)]
        if tops:
            top = next((y for y in tops if y > self.scroll_y), tops[0])
            self.scroll_to(y=top, animate=False, immediate=True)
        return bool(tops)

    @contextmanager
    def keeping_place(self, start: Pattern[str]) -> Iterator[None]:
        """While the text changes, stay in the same one of the parts that start so."""
        passed = sum(y <= self.scroll_y for y in self._rows_that(start))
        yield
        if tops := self._rows_that(start)[:passed]:
            self.scroll_to(y=tops[-1], animate=False, immediate=True)

    def _rows_that(self, start: Pattern[str]) -> list[int]:
        rows = enumerate(self._lay_out().rows)
        return [y for y, row in rows if any(start.match(one.text.plain) for one in row)]

    def _lay_out(self) -> Sheet:
        """Lay the panels out when first needed: a case that is stepped over is never wrapped."""
        width = self.scrollable_content_region.width
        wide, boxed = width >= _TWO_COLUMNS_FROM, not self.screen.has_class("-narrow")
        if (key := (width, wide, boxed)) not in self._sheets:
            self._sheets = {key: Sheet(self._parts, width, wide=wide, boxed=boxed)}
            self._set_length(len(self._sheets[key].rows))
        return self._sheets[key]

    def _set_length(self, rows: int) -> None:
        # Assigning to virtual_size would have Textual lay out the screen.
        self.set_reactive(Reader.virtual_size, Size(0, rows))
        self.vertical_scrollbar.window_virtual_size = rows
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Draw the rows in view, without offsets, which would take longer than all the rest."""
        rows, top = self._lay_out().rows, self.scroll_offset.y
        base, selection = self.visual_style, self.text_selection
        frame = self.get_visual_style("reader--frame").rich_style
        filters, background = self.get_line_filters(), self.background_colors[1]
        width = self.scrollable_content_region.width
        strips = []
        for y in crop.line_range:
            segments = []
            for one in rows[top + y] if top + y < len(rows) else ():
                runs = self._with_selection(one, selection).render(base, end="")
                texts = (Segment(text, style.rich_style) for text, style in runs)
                segments += [Segment(one.before, frame), *texts, Segment(one.after, frame)]
            strip = Strip(segments, width) if segments else Strip.blank(width, base.rich_style)
            for line_filter in filters:
                strip = strip.apply_filter(line_filter, background)
            strips.append(strip.crop(*crop.column_span))
        return strips

    def _with_selection(self, one: PanelRow, selection: Selection | None) -> Content:
        span = selection.get_span(one.start.y) if selection and not one.is_frame else None
        if span is None:
            return one.text
        start, end = (len(one.text) if x == -1 else max(0, x - one.start.x) for x in span)
        style = Style.from_styles(self.screen.get_component_styles("screen--selection"))
        return one.text.stylize(style, start, end) if start < end else one.text

    def render_line(self, y: int) -> Strip:
        """One row with its offsets, by which Textual finds the text under the pointer."""
        rows, y = self._lay_out().rows, y + self.scroll_offset.y
        if y >= len(rows):
            return Strip.blank(self.size.width)
        return Strip.join(strip for one in rows[y] for strip in _locate_cells(one))

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        # Selection.extract would also break lines at U+2028, and so miscount them.
        spans = ((text, selection.get_span(y)) for y, text in enumerate(self._lay_out().lines))
        chosen = (text[at[0] : None if at[1] == -1 else at[1]] for text, at in spans if at)
        return "\n".join(chosen), "\n"

    def on_click(self, event: events.Click) -> None:
        """A double click selects one panel."""
        widget, offset = self.screen.get_widget_and_offset_at(*event.screen_offset)
        if event.chain == 2 and widget is self and offset is not None:
            event.prevent_default().stop()
            self.screen.selections = {self: Selection(*self._lay_out().panel_around(offset.y))}


def _locate_cells(one: PanelRow) -> Iterator[Strip]:
    """Give each cell its place in the text. The frame counts as the text's nearest end."""

    def at(offset: Offset, text: str) -> Strip:
        return Strip([Segment(text)]).apply_offsets(*offset)

    if one.is_frame:
        yield from [at(one.start, " ")] * (len(one.before + one.after) + one.text.cell_length)
        return
    yield from [at(one.start, " ")] * len(one.before)
    yield at(one.start, one.text.plain)
    yield from [at(one.start + Offset(len(one.text), 0), " ")] * len(one.after)


class Rows(ScrollView, can_focus=True):
    """A list with a cursor, which draws only the lines in view."""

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
        """Show `count` lines, each made by `draw`. The cursor stays, unless one is given."""
        self.count, self._draw = count, draw
        self.redraw()
        self.virtual_size = Size(0, count)
        self._place(self.cursor if cursor is None else cursor)
        self.call_after_refresh(self._reveal)

    def show(self, lines: Sequence[Content], cursor: int | None = None) -> None:
        self.fill(len(lines), lines.__getitem__, cursor)

    def redraw(self) -> None:
        """Draw the lines again, as `draw` would give other ones than before."""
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

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal)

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
            content = fit_width(Content("▸" if here else " ") + self._draw(index), width)
            strips = Visual.to_strips(self, content, width, 1, style, apply_selection=False)
            self._strips[key] = strips[0]
        return self._strips[key]


def conversation_panel() -> TextPanel:
    return TextPanel("conversation", "Conversation", hang=MARGIN)
