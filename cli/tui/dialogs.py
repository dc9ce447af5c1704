"""Dialogs. Each gives None when it is cancelled, and `Page.ask` then does nothing."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input

from evalconf.core.text import printable

from .text import MUTED, Piece, join, line, literal, one_line
from .widgets import Line, Rows

Answer = TypeVar("Answer")


class Field(Input):
    """One line of text. `saved` is what it holds while nothing would be lost by closing it."""

    def __init__(self, value: str = "", hint: str = "", *, saved: str | None = None) -> None:
        super().__init__(value, hint, select_on_focus=False)
        self._saved = value if saved is None else saved

    @property
    def is_unsaved(self) -> bool:
        return self.value.strip() != self._saved.strip()

    def on_paste(self, event: events.Paste) -> None:
        """Textual would keep only the first line."""
        lines = (one.strip("\t") for one in event.text.splitlines())
        self.replace(printable(" ".join(filter(None, lines))), *self.selection)
        event.prevent_default().stop()


class Dialog(ModalScreen[Answer | None]):
    """A framed box with a title, a text and controls, which closes with an answer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", "Cancel")]
    HORIZONTAL_BREAKPOINTS = []  # noqa: RUF012 (it looks the same at any width)
    KEYS = "enter save · esc cancel"

    def __init__(self, title: str, text: Piece = "") -> None:
        super().__init__()
        self._title, self._text = title, line(text)

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = one_line(self._title)
            frame.border_subtitle = literal(self.KEYS)
            if self._text.plain:
                with VerticalScroll(id="text", can_focus=False):
                    yield Line(self._text)
            yield from self.controls()

    def controls(self) -> ComposeResult:
        yield from ()

    def answer(self, answer: Answer | None) -> None:
        if self.is_active:  # a key may be pressed twice before the dialog has gone
            self.dismiss(answer)

    @property
    def has_unsaved_text(self) -> bool:
        return any(field.is_unsaved for field in self.query(Field))

    def action_cancel(self) -> None:
        self.answer(None)


class Ask(Dialog[str]):
    """Asks for one line of text. With `required`, an empty one is refused in those words."""

    def __init__(
        self, title: str, text: Piece = "", *, value: str = "", hint: str = "", required: str = ""
    ) -> None:
        super().__init__(title, text)
        self._input = Field(value, hint)
        self._required = required

    def controls(self) -> ComposeResult:
        yield self._input

    @on(Input.Submitted)
    def submit(self) -> None:
        if (value := self._input.value.strip()) or not self._required:
            self.answer(value)
        else:
            self._input.border_subtitle = literal(self._required)


class Confirm(Dialog[bool]):
    """Asks for a yes before something is done."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "yes", "Yes"),
        Binding("n", "cancel", "No"),
        Binding("left,right", "app.focus_next", "The other button"),
    ]
    KEYS = "y yes · n or esc cancel"
    AUTO_FOCUS = "#no"  # so that a stray enter changes nothing

    def __init__(self, title: str, text: Piece, verb: str = "Yes") -> None:
        super().__init__(title, text)
        self._verb = verb

    def controls(self) -> ComposeResult:
        with Horizontal(id="buttons"):
            yield Button(literal(self._verb), "primary", id="yes", compact=True)
            yield Button("Cancel", id="no", compact=True)

    def action_yes(self) -> None:
        self.answer(True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.answer(event.button.id == "yes" or None)


class Chooser(Dialog[Answer]):
    """A list of options that typing narrows down. With `new`, what was typed is one too."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "step(1)", "Next"),
        Binding("up", "step(-1)", "Previous"),
    ]
    KEYS = "↑↓ move · enter pick · esc cancel"
    MOST_ROWS = 10

    def __init__(
        self,
        title: str,
        options: Mapping[str, Piece],
        text: Piece = "",
        *,
        current: str | None = None,
        new: str = "",
    ) -> None:
        super().__init__(title, text)
        self.options = {key: line(label) for key, label in options.items()}
        self.current, self._new = current, new
        self.finder = Field(hint=f"Type to find{', or to add' if new else ''}")
        self.rows = Rows()
        self.rows.can_focus = False
        self._shown: dict[str, Content] = {}
        self._keys: list[str] = []

    def controls(self) -> ComposeResult:
        yield self.finder
        yield self.rows

    def on_mount(self) -> None:
        self.rows.styles.height = min(len(self.options) + bool(self._new), self.MOST_ROWS)
        self._narrow("")

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self.finder:
            self._narrow(" ".join(event.value.split()))

    def _narrow(self, typed: str) -> None:
        wanted = typed.casefold()
        self._shown = shown = {
            key: label
            for key, label in self.options.items()
            if all(word in label.plain.casefold() for word in wanted.split())
        }
        exact = next((key for key in shown if typed and key.casefold() == wanted), None)
        if self._new and typed and exact is None:
            shown[typed] = join([literal(f"+ {self._new}:", MUTED), typed], " ")
        self._keys = keys = list(shown)
        start = exact if typed else self.current
        self.rows.fill(
            len(keys), lambda at: self.row(keys[at]), keys.index(start) if start in shown else 0
        )

    def row(self, key: str) -> Content:
        return self._shown[key]

    @property
    def chosen(self) -> str | None:
        return self._keys[self.rows.cursor] if self._keys else None

    def action_step(self, by: int) -> None:
        self.rows.action_step(by)


class Pick(Chooser[str]):
    """Asks for one option, and gives its key."""

    @on(Input.Submitted)
    @on(Rows.Chosen)
    def pick(self) -> None:
        if self.chosen is not None:
            self.answer(self.chosen)


class PickSeveral(Chooser[list[str]]):
    """Asks for several options. Gives the marked keys, or else the one under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "mark", "Mark")]
    KEYS = "↑↓ move · tab mark · enter pick · esc cancel"

    def __init__(self, title: str, options: Mapping[str, Piece]) -> None:
        super().__init__(title, options)
        self._marked: set[str] = set()

    def row(self, key: str) -> Content:
        return line("● " if key in self._marked else "  ", super().row(key))

    def action_mark(self) -> None:
        if self.chosen is not None:
            self._marked ^= {self.chosen}
            self.rows.redraw()
            self.action_step(1)

    @on(Input.Submitted)
    @on(Rows.Chosen)
    def pick(self) -> None:
        if keys := [
            k for k in self.options if k in self._marked or (not self._marked and k == self.chosen)
        ]:
            self.answer(keys)


class Viewer(Dialog[None]):
    """A long text, to read and to copy."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,enter,question_mark", "cancel", "Close"),
        Binding("j,down", "scroll('down')", "Down"),
        Binding("k,up", "scroll('up')", "Up"),
        Binding("space,pagedown", "scroll('page_down')", "A page down"),
        Binding("b,pageup", "scroll('page_up')", "A page up"),
        Binding("g,home", "scroll('home')", "Top"),
        Binding("G,end", "scroll('end')", "Bottom"),
        Binding("y", "copy", "Copy"),
    ]
    KEYS = "j k space b scroll · y copy · esc close"

    def action_scroll(self, where: str) -> None:
        for text in self.query("#text"):
            getattr(text, f"scroll_{where}")(animate=False)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._text.plain)
        self.notify("Sent to the terminal's clipboard.")
