"""The committed sample of traces, with what a colleague needs to get those traces too.

Traces stay out of git. So the sample names the files that they came from, and how each was read.
Each import is noted beside the store for that.
"""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal
from zlib import crc32

from msgspec import Struct, ValidationError, convert, to_builtins
from msgspec.json import encode

from evalconf.core.errors import InputError
from evalconf.core.files import is_inside, shown_path, write_atomically
from evalconf.core.json_files import read_versioned, write_json
from evalconf.core.redaction import Redactor
from evalconf.core.text import plural
from evalconf.project.loading import Project
from evalconf.store.database import take_turn

VERSION = 1


class FileMapping(Struct, frozen=True, omit_defaults=True):
    """How a file of traces was read, beyond what evals.yaml says."""

    format: str | None = None
    fields: dict[str, str] = {}
    dates: Literal["dmy", "mdy"] | None = None


class ImportedFile(Struct, frozen=True, omit_defaults=True):
    """A file that traces were imported from."""

    name: str  # its path in the project, or its bare name if it lay outside
    size: int  # in bytes, by which it is known under another name too
    mapping: FileMapping = FileMapping()


class SharedSample(Struct, frozen=True, omit_defaults=True):
    """The file of the sample: who reads which trace, and where the traces came from."""

    traces: dict[str, str | None]  # each one's reader
    files: list[ImportedFile] = []


class _Import(Struct, frozen=True):
    file: ImportedFile
    traces: list[int]  # a hash of each id, since an id may be personal


class MissingTraceError(InputError):
    """A trace that was asked for is not in this machine's store."""


def sample_path(project: Project) -> Path:
    return project.root / project.config.traces.folder / "sample.json"


def read_sample(project: Project) -> SharedSample:
    """The saved sample, which is empty where there is none."""
    path = sample_path(project)
    if not path.exists():
        return SharedSample({})
    try:
        return convert(read_versioned(path, VERSION), SharedSample)
    except ValidationError as error:
        cause = f"{shown_path(path)} is damaged: {error}"
        raise InputError(cause, hint="restore it from git") from None


def write_sample(project: Project, readers: Mapping[str, str | None]) -> SharedSample:
    """Save each trace's reader, and the files that those traces were imported from."""
    redactor, drawn = Redactor(project.config.traces.redact), set(map(_hashed, readers))
    sample = SharedSample(
        traces={redactor.redact_id(trace_id): reader for trace_id, reader in readers.items()},
        files=[one.file for one in _read_imports(project) if not drawn.isdisjoint(one.traces)],
    )
    write_json(sample_path(project), {"version": VERSION, **to_builtins(sample)})
    return sample


def note_import(
    project: Project, paths: Sequence[Path], mapping: FileMapping, trace_ids: Iterable[str]
) -> None:
    """Remember which files these traces came from, for a sample that may be saved later."""
    hashes = list(map(_hashed, trace_ids))
    new = [_Import(_source_file(project, path, mapping), hashes) for path in paths]
    names = {one.file.name for one in new}
    with take_turn(project.home, "trace-imports"):
        kept = [one for one in _read_imports(project) if one.file.name not in names]
        body = {"version": VERSION, "imports": [*kept, *new]}
        write_atomically(_imports_path(project), encode(body).decode())


def saved_mapping(sample: SharedSample, path: Path) -> FileMapping:
    """How the sample's author read this file. A renamed download is known by its size."""
    size = path.stat().st_size if path.is_file() else None
    alike = [one for one in sample.files if Path(one.name).name == path.name or one.size == size]
    alike.sort(key=lambda one: (one.size != size, Path(one.name).name != path.name))
    return alike[0].mapping if alike else FileMapping()


def missing_sample_hint(project: Project, stored_ids: Collection[str]) -> str | None:
    """What to do where the saved sample has traces that this machine lacks."""
    sample, redactor = read_sample(project), Redactor(project.config.traces.redact)
    if lacking := sample.traces.keys() - set(stored_ids):
        lacking -= set(map(redactor.redact_id, stored_ids))
    if not lacking:
        return None
    cause = f"the saved sample has {plural(len(lacking), 'trace')} that this machine lacks"
    if not sample.files:
        return f"{cause}; ask whoever saved it for the file, and run `evalconf traces import FILE`"
    here = {one.name: project.root / one.name for one in sample.files}
    given = (shown_path(path) if path.is_file() else path.name for path in here.values())
    command = f"run `evalconf traces import {shlex.join(given)}`"
    if absent := [name for name, path in here.items() if not path.is_file()]:
        return f"{cause}; get {' and '.join(absent)} from whoever saved it, and {command}"
    return f"{cause}; {command}"


def _source_file(project: Project, path: Path, mapping: FileMapping) -> ImportedFile:
    name = project.relative(path.resolve()) if is_inside(path, project.root) else path.name
    return ImportedFile(name=name, size=path.stat().st_size, mapping=mapping)


def _imports_path(project: Project) -> Path:
    return project.home / "trace-imports.json"


def _read_imports(project: Project) -> list[_Import]:
    # Where this note is missing or damaged, a sample only names no file.
    with suppress(InputError, ValidationError):
        return convert(
            read_versioned(_imports_path(project), VERSION).get("imports"), list[_Import]
        )
    return []


def _hashed(trace_id: str) -> int:
    return crc32(trace_id.encode(errors="replace"))
