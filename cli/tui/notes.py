"""Notes and failure modes, which the pages on cases and on traces both take."""

from collections.abc import Callable

from textual.content import Content

from evalconf.traces.notebook import About, Entry, Notebook

from .page import Page
from .text import ACCENT, MUTED, joined, line, literal
from .widgets.dialogs import Ask, Pick

_NO_MODE = "\0"


class NotingPage(Page):
    """The notebook in view is never written to: a change is saved aside, and replaces it."""

    notebook: Notebook

    def change_notes(
        self, change: Callable[[Notebook], object], then: Callable[[], object]
    ) -> None:
        project = self.project

        def work() -> Notebook:
            change(notebook := Notebook(project))
            return notebook

        def done(notebook: Notebook) -> None:
            self.notebook = notebook
            then()

        self.save(work, done)

    def ask_note(self, about: About, then: Callable[[], object]) -> None:
        own = self.notebook.entry(about).notes.get(self.notebook.reader, "")
        dialog = Ask(f"Note on {about.id}", value=own, hint="The first thing that is wrong")
        self.ask(dialog, lambda text: self.change_notes(lambda n: n.write_note(about, text), then))

    def ask_mode(self, about: About, then: Callable[[], object]) -> None:
        current = self.notebook.entry(about).mode
        options = {
            m.name: joined([m.name, literal(m.description, MUTED)], "  ")
            for m in self.notebook.modes()
        }
        options |= {_NO_MODE: literal("(no mode)", MUTED)} if current else {}

        def assign(mode: str) -> None:
            self.change_notes(lambda n: n.assign(about, mode.removeprefix(_NO_MODE)), then)

        self.ask(
            Pick(f"Failure mode of {about.id}", options, current=current, new="new mode"), assign
        )


def entry_text(entry: Entry) -> Content:
    notes = (line(literal(f"{reader}: ", MUTED), note) for reader, note in entry.notes.items())
    mode = line(literal("mode: ", MUTED), literal(entry.mode, ACCENT)) if entry.mode else ""
    return joined([*notes, mode], "\n")
