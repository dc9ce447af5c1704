"""Writing a new project's files and its CI workflow. Nothing that exists is overwritten."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from string import Template
from typing import NamedTuple

from evalconf.checks.text import likeliest_language
from evalconf.core.errors import InputError, notify
from evalconf.core.files import append_lines, lines_of, read_text, shown_path, write_atomically
from evalconf.core.json_files import json_page
from evalconf.core.settings import Chunking
from evalconf.documents.reader import (
    FORMATS,
    SourceFile,
    SourceReader,
    describe_skipped,
    list_sources,
)
from evalconf.project.git_merge import LOGS
from evalconf.project.loading import CONFIG_NAME, load_project
from evalconf.project.lock import write_lock
from evalconf.project.settings import json_schema

from ..ci.workflow import make_workflow

_HERE = Path(__file__).parent
_GIT_SETTINGS = {
    ".gitignore": [".evalconf/", ".env", "__pycache__/"],
    ".gitattributes": [f"{pattern} merge=union" for pattern in LOGS],
}
_DEFAULT_KIND = "rag"

_OWN_FOLDERS = ["collections", "judges", "suites", "traces"]
_FILES_SAMPLED = 30
_CHUNKS_SAMPLED = 20  # of each file
_LEAST_SHARE = 0.2  # of the sampled files, for a language to count


class NewProject(NamedTuple):
    """The files that `init` wrote, and what their owner should look at."""

    written: list[str]
    warnings: list[str]


def start_project(
    folder: Path, kind: str | None, *, ci: str | None, docs: Path | None
) -> NewProject:
    """Write a starter project. With `ci` alone, an existing project gets just its workflow."""
    workflow, root = make_workflow(folder, ci) if ci else None, folder.resolve()
    ci_files = {workflow.name: workflow.text} if workflow else {}
    if workflow and not (kind or docs) and (root / CONFIG_NAME).exists():
        written = write_new_files(root, ci_files)
    else:
        written = write_project(root, _fill_template(root, kind, docs) | ci_files)
        written += _lock_project(root)
    return NewProject(written, workflow.warnings if workflow else [])


def _fill_template(root: Path, kind: str | None, docs: Path | None) -> dict[str, str]:
    """Make the text of each of a starter's files, by its name."""
    template = _HERE / "templates" / ("docs" if docs else kind or _DEFAULT_KIND)
    paths = (p for p in sorted(template.rglob("*")) if p.is_file() and p.suffix != ".pyc")
    files = {path.relative_to(template).as_posix(): read_text(path) for path in paths}
    files["evals.schema.json"] = json_page(json_schema())
    if docs:
        files[CONFIG_NAME] = _fill_in_docs(files[CONFIG_NAME], docs, root)
    return files


def _lock_project(root: Path) -> list[str]:
    """Write the lock and the fixtures that it freezes, and return their names."""
    write_lock(project := load_project(root))
    fixtures = map(project.relative, sorted(root.glob("collections/*/fixtures/*.jsonl")))
    return [*fixtures, "evals.lock"]


def write_project(root: Path, files: Mapping[str, str]) -> list[str]:
    """Write a new project's files, add git's settings for it, and return the names of all."""
    _refuse_existing(root, [*files, "evals.lock"])
    present = {name: lines_of(root / name) for name in _GIT_SETTINGS}
    written = write_new_files(root, files)
    for name, entries in _GIT_SETTINGS.items():
        there = {line.strip().strip("/") for line in present[name]}
        if missing := [f"{entry}\n" for entry in entries if entry.strip("/") not in there]:
            append_lines(root / name, missing)
            written.append(name)
    return written


def write_new_files(root: Path, files: Mapping[str, str]) -> list[str]:
    """Write files and return their names. If one of them exists, none is written."""
    _refuse_existing(root, list(files))
    for name, text in files.items():
        write_atomically(_resolve_name(root, name), text)
    return list(files)


def _resolve_name(root: Path, name: str) -> Path:
    """A name may lead up through a folder that does not exist yet."""
    return Path(os.path.normpath(root / name))


def _refuse_existing(root: Path, names: list[str]) -> None:
    paths = (_resolve_name(root, name) for name in names)
    if taken := [shown_path(path) for path in paths if path.exists() or path.is_symlink()]:
        raise InputError(
            "nothing was written, because these files exist already",
            details=taken,
            hint="name another folder",
            code="FILES_EXIST",
        )


def _fill_in_docs(config: str, folder: Path, root: Path) -> str:
    """Complete the text of evals.yaml for a project at `root` whose docs are in `folder`."""
    folder, exclude = folder.resolve(), []
    # The project's own cases and fixtures must not be read as docs.
    if root == folder:
        exclude = _OWN_FOLDERS
    elif root.is_relative_to(folder):
        exclude = [root.relative_to(folder).as_posix()]
    listing = list_sources(folder, "--docs", exclude=exclude, eval_set=None)
    if not listing.files:
        raise InputError(
            f"--docs: {shown_path(folder)} holds no documents",
            hint=f"evalconf reads files that end in {', '.join(FORMATS)}",
        )
    for line in describe_skipped(listing.skipped):
        notify(line)
    settings = {
        "sources": Path(os.path.relpath(folder, root)).as_posix(),
        "exclude": exclude,
        "language": _detect_languages(listing.files),
    }
    written = {name: json.dumps(value, ensure_ascii=False) for name, value in settings.items()}
    return Template(config).safe_substitute(written)


def _detect_languages(files: Sequence[SourceFile]) -> list[str]:
    """Detect the languages of a sample of the files, which the search then has stemmers for."""
    found: Counter[str] = Counter()
    step = ceil(len(files) / _FILES_SAMPLED)
    with SourceReader(Chunking(), "github") as reader:
        for file in files[::step]:
            chunks = [chunk for source in reader.read(file).sources for chunk in source.chunks]
            code = likeliest_language("\n".join(chunk.text for chunk in chunks[:_CHUNKS_SAMPLED]))
            if code and len(code) == 2:
                found[code] += 1
    return sorted(code for code, count in found.items() if count >= _LEAST_SHARE * found.total())
