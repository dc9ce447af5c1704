"""Notes and failure modes, on traces and on cases: what they say now, and changing that.

A change holds only for what its maker saw, and can be undone.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.environment import user_name
from evalconf.core.errors import InputError, StateError, suggest
from evalconf.core.files import (
    Stamp,
    append_lines,
    check_version,
    read_lines,
    shown_path,
    stamp_of,
    write_atomically,
)
from evalconf.core.json_files import json_line, parse_json
from evalconf.core.redaction import Redactor
from evalconf.core.text import storable
from evalconf.project.failure_modes import (
    Mode,
    mode_key,
    modes_path,
    read_modes,
    validate_name,
    write_modes,
)
from evalconf.project.loading import Project
from evalconf.store.database import take_turn
from evalconf.traces import sampling
from evalconf.traces.importing import open_traces

VERSION = 1
# Both sides of a conflict are wanted, so its markers are all that has to go.
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")

FINE = "fine"
_LIKE_FINE = re.compile(
    r"(?:(?:all|looks?|seems?|is|it s|its|very|alles|sehr) )*"
    r"(?:ok(?:ay)?|o k|k|fine|good|great|correct|right|pass(?:ed)?|perfect|lgtm|yes|n a|none"
    r"|nothing(?: wrong)?|no (?:issue|problem|fault|error)s?|gut|passt|richtig|in ordnung|i o"
    r"|[✓✔✅👍])(?: to me)?"
)
Said = tuple[str | None, str | None]  # a note and a mode


class NoteSubject(NamedTuple):
    """What a note is about: a trace, or with `suite`, one of that suite's cases."""

    id: str
    suite: str = ""


class NoteEvent(Struct, frozen=True):
    """One line of a reader's file. None leaves the note or mode as it was, and "" removes it."""

    about: NoteSubject
    who: str
    when: str
    note: str | None = None
    mode: str | None = None

    def to_json(self) -> dict[str, Any]:
        about = self.about
        subject = {"suite": about.suite, "case": about.id} if about.suite else {"trace": about.id}
        said = {k: v for k, v in (("note", self.note), ("mode", self.mode)) if v is not None}
        return {"version": VERSION, **subject, **said, "who": self.who, "when": self.when}


def notes_folder(project: Project) -> Path:
    return project.root / project.config.traces.folder / "notes"


def _read_events(project: Project) -> list[NoteEvent]:
    """Read the lines of every reader's file, the oldest first."""
    paths = sorted(notes_folder(project).glob("*.jsonl"))
    return sorted((event for path in paths for event in _parse_events(path)), key=lambda e: e.when)


def _parse_events(path: Path) -> Iterator[NoteEvent]:
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace() or line.startswith(_CONFLICT_MARKERS):
            continue
        row = parse_json(line, path, number)
        check_version(path, row.get("version") if isinstance(row, dict) else None, VERSION)
        about = NoteSubject(row.get("case" if row.get("suite") else "trace"), row.get("suite", ""))
        event = NoteEvent(about, row.get("who", path.stem), row.get("when", ""))
        said = [row[key] for key in ("note", "mode") if key in row]
        if not said or not all(isinstance(v, str) for v in (*about, event.who, event.when, *said)):
            raise InputError(
                f"{shown_path(path)}:{number}: a note needs 'trace' (or 'suite' and 'case'), "
                "and 'note' or 'mode', all as text",
                hint="mend the line, or restore the file from git",
            )
        yield replace(event, note=row.get("note"), mode=row.get("mode"))


def _append_events(project: Project, reader: str, events: list[NoteEvent]) -> Path:
    folder = notes_folder(project)
    name = "-".join(re.findall(r"\w+", reader.casefold()))[:60] or "reader"
    path = folder / f"{name}.jsonl"
    if not (attributes := folder / ".gitattributes").exists():
        # For one reader on two branches.
        write_atomically(attributes, "*.jsonl merge=union\n")
    append_lines(path, [json_line(event.to_json()) for event in events])
    return path


class NoteEntry(Struct):
    """All that is noted on one trace or case."""

    notes: dict[str, str] = {}  # each reader's latest, the newest last
    mode: str = ""

    @property
    def faults(self) -> list[str]:
        return list(dict.fromkeys(note for note in self.notes.values() if note != FINE))

    @property
    def note(self) -> str:
        """The faults as one text. One reader's "fine" does not outweigh another's fault."""
        return " / ".join(self.faults) or (FINE if self.notes else "")

    @property
    def read(self) -> bool:
        return bool(self.notes or self.mode)

    @property
    def fine(self) -> bool:
        return self.note == FINE and not self.mode

    @property
    def disputed(self) -> bool:
        return bool(self.faults) and FINE in self.notes.values()


class Notebook:
    """All notes and failure modes. A change is saved at once, on top of what others wrote."""

    def __init__(self, project: Project, reader: str | None = None) -> None:
        self.project = project
        self._reader = reader
        self._has_turn = False
        self.redactor = Redactor(project.config.traces.redact)
        self.reload()

    @cached_property
    def reader(self) -> str:
        return storable(self._reader or user_name(self.project.root))

    def reload(self) -> None:
        self.listed = read_modes(self.project)
        self._by_key = {mode_key(old): mode for mode in self.listed for old in mode.formerly}
        self._by_key |= {mode_key(mode.name): mode for mode in self.listed}
        self.entries: dict[NoteSubject, NoteEntry] = {}
        self.filed_as: dict[NoteSubject, str] = {}  # each mode by the name that it had when given
        self._newest = ""
        for event in _read_events(self.project):
            self._apply(replace(event, about=self._filed(event.about)))

    def _filed(self, about: NoteSubject) -> NoteSubject:
        """Notes go into git, so a trace has its redacted id there, however it is stored."""
        return about if about.suite else NoteSubject(self.redactor.redact_id(about.id))

    def _apply(self, event: NoteEvent) -> None:
        entry = self.entries.setdefault(event.about, NoteEntry())
        self._newest = event.when
        if event.note is not None:
            entry.notes.pop(event.who, None)
            if event.note:
                entry.notes[event.who] = _tidy(event.note)
        if event.mode is not None:
            self.filed_as[event.about] = event.mode
        if event.mode:
            # A mode exists by being assigned, so two readers who add one edit no common file.
            entry.mode = self._by_key.setdefault(mode_key(event.mode), Mode(event.mode)).name
        elif event.mode is not None:
            entry.mode = ""

    def entry(self, about: NoteSubject) -> NoteEntry:
        return self.entries.get(self._filed(about)) or NoteEntry()

    def traces(self) -> dict[str, NoteEntry]:
        """The traces that someone has read."""
        return {about.id: e for about, e in self.entries.items() if e.read and not about.suite}

    def modes(self) -> list[Mode]:
        used = {entry.mode for entry in self.entries.values() if entry.mode}
        names = sorted(used | {mode.name for mode in self.listed}, key=mode_key)
        return [self._by_key[mode_key(name)] for name in names]

    def current_name(self, name: str) -> str:
        """What a mode is called today, after renaming and merging."""
        mode = self._by_key.get(mode_key(name))
        return mode.name if mode else name

    def mode(self, name: str) -> Mode:
        modes = {mode.name: mode for mode in self.modes()}
        if (found := modes.get(self.current_name(name))) is None:
            raise InputError(f"there is no failure mode '{name}'{suggest(name, modes)}")
        return found

    def assign(self, about: NoteSubject, mode: str) -> None:
        """Give a trace or case a mode. A new name makes one, and an empty one takes it away."""
        self.write({about: (None, mode)})

    def write(self, said: Mapping[NoteSubject, Said], new_modes: Sequence[Mode] = ()) -> None:
        """A note and a mode for each trace or case. None leaves either as it is."""
        with self.editing():
            events = [self._make_event(about, note, mode) for about, (note, mode) in said.items()]
            known = {mode.name for mode in self.modes()}
            if added := [mode for mode in new_modes if self.current_name(mode.name) not in known]:
                write_modes(self.project, [*self.listed, *added])
            self._append(events)

    def edit(
        self,
        name: str,
        *,
        description: str | None = None,
        measured_by: str | None = None,
        fixed: str | None = None,
    ) -> None:
        """Describe a mode, or mark it as measured or fixed. Empty texts make it unmeasured."""
        graders = [*self.project.config.checks, *self.project.config.judges]
        if measured_by and measured_by not in graders:
            cause = f"'{measured_by}' is no check or judge{suggest(measured_by, graders)}"
            raise InputError(cause)
        with self.editing():
            mode = self.mode(name)
            if description is not None:
                mode.description = storable(" ".join(description.split()))
            if measured_by is not None or fixed is not None:
                mode.measured_by, mode.fixed = measured_by or "", storable(fixed or "")
            self._save(mode)

    def rename(self, name: str, new_name: str) -> None:
        new_name = validate_name(storable(new_name))
        with self.editing():
            mode = self.mode(name)
            other = self._by_key.get(mode_key(new_name))
            if other is not None and other is not mode and other in self.modes():
                raise InputError(
                    f"'{new_name}' already names the mode '{other.name}'",
                    hint="merge the two modes, or choose another name",
                )
            names = [*mode.formerly, mode.name]
            mode.formerly = [old for old in names if mode_key(old) != mode_key(new_name)]
            mode.name = new_name
            self._save(mode)

    def merge(self, names: Iterable[str], into: str) -> None:
        with self.editing():
            kept = self.mode(into)
            merged = [mode for mode in map(self.mode, names) if mode is not kept]
            if not merged:
                raise InputError(f"'{kept.name}' cannot be merged into itself")
            for mode in merged:
                kept.formerly = list(dict.fromkeys([*kept.formerly, *mode.formerly, mode.name]))
                kept.description = kept.description or mode.description
                if not (kept.measured_by or kept.fixed):
                    kept.measured_by = mode.measured_by
            self.listed = [mode for mode in self.listed if mode not in merged]
            self._save(kept)

    def discard(self, name: str) -> None:
        """Drop a mode. Its notes stay, without one."""
        with self.editing():
            mode = self.mode(name)
            members = [about for about, entry in self.entries.items() if entry.mode == mode.name]
            self._append([self._make_event(about, None, "") for about in members])
            if mode in self.listed:
                write_modes(self.project, [other for other in self.listed if other is not mode])

    def free_name(self, name: str) -> None:
        """Let a name that was renamed or merged away make a new mode. Its old notes stay put."""
        with self.editing():
            key = mode_key(name)
            heir = self._by_key.get(key)
            if heir is None or mode_key(heir.name) == key:
                return
            filed = (about for about, old in self.filed_as.items() if mode_key(old) == key)
            heir.formerly = [old for old in heir.formerly if mode_key(old) != key]
            self.put_back(dict.fromkeys(filed, (None, heir.name)), self.listed)

    def put_back(self, said: Mapping[NoteSubject, Said], listed: list[Mode] | None) -> None:
        """Write exactly this, with no name brought up to date. None keeps the list of modes."""
        with self.editing():
            when = self._next_time()
            self._append(
                [
                    NoteEvent(
                        about=self._filed(about), who=self.reader, when=when, note=note, mode=mode
                    )
                    for about, (note, mode) in said.items()
                ]
            )
            if listed is not None:
                write_modes(self.project, listed)

    def _save(self, edited: Mode) -> None:
        edited.proposed_by = ""
        write_modes(self.project, [*(mode for mode in self.listed if mode is not edited), edited])

    def _make_event(self, about: NoteSubject, note: str | None, mode: str | None) -> NoteEvent:
        entry = self.entry(about)
        note = None if note is None else _tidy(self.redactor.redact(storable(note)))
        mode = self.current_name(validate_name(storable(mode))) if mode and mode.strip() else mode
        if note == FINE and mode:
            raise InputError(f"{about.id} cannot both be fine and have the mode '{mode}'")
        others = [text for reader, text in entry.notes.items() if reader != self.reader]
        if note == FINE and all(text == FINE for text in others):
            mode = ""
        return NoteEvent(
            about=self._filed(about),
            who=self.reader,
            when=self._next_time(),
            note=None if note == entry.notes.get(self.reader, "") else note,
            mode=None if mode is None or mode.strip() == entry.mode else mode.strip(),
        )

    def _next_time(self) -> str:
        """Later than all that was read, so that a correction wins whatever the clocks say."""
        when = datetime.now(UTC)
        if when.isoformat(timespec="milliseconds") <= self._newest:
            try:
                when = datetime.fromisoformat(self._newest) + timedelta(seconds=1)
            except ValueError:
                cause = f"a note's 'when' is '{self._newest}', which is no ISO 8601 time"
                raise InputError(cause, hint="mend it in the notes folder") from None
        return when.isoformat(timespec="milliseconds")

    def _append(self, events: list[NoteEvent]) -> None:
        if changes := [e for e in events if e.note is not None or e.mode is not None]:
            _append_events(self.project, self.reader, changes)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Keep other processes from writing in this block, and read all anew before and after."""
        had_turn = self._has_turn
        with nullcontext() if had_turn else take_turn(self.project.home, "notes"):
            if not had_turn:
                self.reload()
            self._has_turn = True
            try:
                yield
            finally:
                self._has_turn = had_turn
                self.reload()


def may_mean_fine(note: str) -> bool:
    """Whether a note that counts as a fault, such as "ok", reads as if nothing were wrong."""
    words = " ".join(re.findall(r"\w+|[✓✔✅👍]", note.casefold()))
    return _tidy(note) != FINE and _LIKE_FINE.fullmatch(words) is not None


def _tidy(note: str) -> str:
    note = " ".join(note.split())
    return FINE if note.casefold().rstrip(".!") == FINE else note


class NoteChange(NamedTuple):
    """What to write on some traces or cases. None leaves the note or the mode as it is."""

    note: str | None = None
    mode: str | None = None
    is_new_mode: bool = False


class _State(NamedTuple):
    notes: dict[NoteSubject, str]  # the reader's own
    modes: dict[NoteSubject, str]
    listed: list[Mode]

    def of(self, about: NoteSubject) -> tuple[str, str]:
        return self.notes.get(about, ""), self.modes.get(about, "")


class NotebookEdit(NamedTuple):
    """The notes and modes before and after a change, which is what undoing it takes."""

    before: _State
    after: _State


def apply_edit(notebook: Notebook, change: Callable[[Notebook], object]) -> NotebookEdit:
    """Make a change, and give what is needed to undo it."""
    with notebook.editing():
        before = _state(notebook)
        change(notebook)
        return NotebookEdit(before, _state(notebook))


def file_note(
    notebook: Notebook, seen: Notebook, abouts: Iterable[NoteSubject], filing: NoteChange
) -> None:
    """Write a note or a mode, unless it would replace one that `seen` does not have."""
    note, mode, is_new_mode = filing
    abouts, reader = list(abouts), notebook.reader
    for about in abouts:
        was, now = seen.entry(about), notebook.entry(about)
        if note is not None and was.notes.get(reader) != now.notes.get(reader):
            raise _changed(f"your note on {about.id}")
        if (mode is not None or note == FINE) and now.mode not in (
            "",
            notebook.current_name(was.mode),
            mode,
        ):
            raise _changed(f"the mode of {about.id}")
    if mode and is_new_mode:
        notebook.free_name(mode)
    notebook.write(dict.fromkeys(abouts, (note, mode)))


def require_modes(notebook: Notebook, *names: str) -> None:
    """Refuse a mode's name that has been merged away, as it leads to another mode."""
    if gone := set(names) - {mode.name for mode in notebook.modes()}:
        raise _changed(f"the mode '{min(gone)}'")


def undo_edit(project: Project, edit: NotebookEdit) -> None:
    """Undo all of an edit, or nothing where somebody has changed a part of it since."""
    before, after = edit
    with (notebook := Notebook(project)).editing():
        now, said = _state(notebook), {}
        for about in sorted({*before.notes, *after.notes, *after.modes}):
            parts = list(zip(before.of(about), after.of(about), now.of(about), strict=True))
            if any(old != new != current for old, new, current in parts):
                raise _changed(f"the note or mode of {about.id}")
            note, name = (None if old == new else old for old, new, _ in parts)
            said[about] = note, name
        gone = [mode for mode in before.listed if mode not in after.listed]
        made = [mode for mode in after.listed if mode not in before.listed]
        kept = [mode for mode in now.listed if mode not in made]
        # What has since been filed under a new name would be split off from its mode.
        used_since = {name for about, name in now.modes.items() if name != after.of(about)[1]}
        known = {*before.modes.values(), *(mode.name for mode in before.listed)}
        for mode in made:
            if mode not in now.listed or mode.name in used_since - known:
                raise _changed(f"the mode '{mode.name}'")
        if taken := {mode_key(m.name) for m in gone} & {mode_key(m.name) for m in kept}:
            raise _changed(f"the mode '{min(taken)}'")
        notebook.put_back(said, [*kept, *gone] if gone or made else None)


def _state(notebook: Notebook) -> _State:
    reader, entries = notebook.reader, notebook.entries.items()
    notes = {about: entry.notes[reader] for about, entry in entries if reader in entry.notes}
    return _State(notes, dict(notebook.filed_as), deepcopy(notebook.listed))


def _changed(what: str) -> StateError:
    return StateError(
        f"{what} has been changed elsewhere in the meantime",
        hint="nothing was written; look at it as it is now, then make your change again",
        code="STALE",
    )


def change_notes(
    project: Project, change: Callable[[Notebook], object]
) -> tuple[Notebook, NotebookEdit]:
    """Make a change, and give the notebook as it is afterwards with what `undo_edit` needs."""
    notebook = Notebook(project)
    return notebook, apply_edit(notebook, change)


def notes_stamp(project: Project) -> Stamp:
    """A value that differs whenever a note or a failure mode was written."""
    return stamp_of([modes_path(project), *sorted(notes_folder(project).glob("*.jsonl"))])


def add_note(
    project: Project, trace_id: str, text: str | None, mode: str | None, reader: str | None
) -> NoteEntry:
    """Note something on a trace, and give its entry. None leaves the note or mode as it is."""
    with open_traces(project) as store:
        trace_id = sampling.require_trace(store, trace_id).id
    notebook, about = Notebook(project, reader), NoteSubject(trace_id)
    if text is not None or mode is not None:
        notebook.write({about: (text, mode)})
    return notebook.entry(about)
