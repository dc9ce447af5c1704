"""The committed files of notes: one for each reader, and only ever added to, so git merges them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evalconf.config.project import Project
from evalconf.core.errors import InputError
from evalconf.formats.files import (
    append_lines,
    check_version,
    read_lines,
    shown,
    write_atomically,
)
from evalconf.formats.jsonfile import json_line, parse_json

VERSION = 1
# Both sides of a conflict are wanted, so its markers are all that has to go.
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


class About(NamedTuple):
    """What a note is about: a trace, or with `suite`, one of that suite's cases."""

    id: str
    suite: str = ""


class NoteEvent(NamedTuple):
    """None leaves the note or the mode as it was, and an empty text removes it."""

    about: About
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


def read_events(project: Project) -> list[NoteEvent]:
    """Every reader's, the oldest first."""
    paths = sorted(notes_folder(project).glob("*.jsonl"))
    return sorted((event for path in paths for event in _events(path)), key=lambda e: e.when)


def _events(path: Path) -> Iterator[NoteEvent]:
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace() or line.startswith(_CONFLICT_MARKERS):
            continue
        row = parse_json(line, path, number)
        check_version(path, row.get("version") if isinstance(row, dict) else None, VERSION)
        about = About(row.get("case" if row.get("suite") else "trace"), row.get("suite", ""))
        event = NoteEvent(about, row.get("who", path.stem), row.get("when", ""))
        said = [row[key] for key in ("note", "mode") if key in row]
        if not said or not all(isinstance(v, str) for v in (*about, event.who, event.when, *said)):
            raise InputError(
                f"{shown(path)}:{number}: a note needs 'trace' (or 'suite' and 'case'), "
                "and 'note' or 'mode', all as text",
                hint="mend the line, or restore the file from git",
            )
        yield event._replace(note=row.get("note"), mode=row.get("mode"))


def append_events(project: Project, reader: str, events: list[NoteEvent]) -> Path:
    folder = notes_folder(project)
    name = "-".join(re.findall(r"\w+", reader.casefold()))[:60] or "reader"
    path = folder / f"{name}.jsonl"
    if not (attributes := folder / ".gitattributes").exists():
        # For one reader on two branches.
        write_atomically(attributes, "*.jsonl merge=union\n")
    append_lines(path, [json_line(event.to_json()) for event in events])
    return path
