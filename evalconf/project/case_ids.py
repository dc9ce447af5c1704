"""Writing into case files the ids that their cases go by, so that edits keep their history."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from evalconf.core.errors import InputError, collect_notices
from evalconf.core.files import rewrite_text, shown_path, write_atomically
from evalconf.core.json_files import parse_json
from evalconf.core.records import (
    column_name,
    find_item_starts,
    has_json_lines,
    list_start,
    make_column_matcher,
)
from evalconf.core.tables import read_table, separator_of
from evalconf.core.yaml_files import read_yaml
from evalconf.project.cases import CaseReader, Dataset, list_expected_fields
from evalconf.project.loading import Project


class _Edit(NamedTuple):
    at: int
    text: str


def write_ids(project: Project, suite: str) -> int:
    """Write its id into each case that has none, and count those. No pin moves."""
    before = Dataset(project, suite)
    by_file: dict[Path, list[tuple[int, str]]] = defaultdict(list)
    for case in before:
        name = case.id if case.id in before.unnamed else ""
        by_file[project.root / (case.origin.file or "")].append((case.origin.line, name))
    by_file = {path: cases for path, cases in by_file.items() if any(name for _, name in cases)}
    if binary := [path for path in by_file if path.suffix.lower() in (".xlsx", ".parquet")]:
        raise InputError(
            f"{shown_path(binary[0])}: ids cannot be written into this format",
            hint="add a column `id` yourself, or save the file as CSV",
        )
    originals = {path: path.read_bytes().decode() for path in by_file}
    try:
        with collect_notices(lambda _: None):
            for path, cases in by_file.items():
                text = originals[path].removeprefix("\ufeff").replace("\r\n", "\n")
                rewrite_text(
                    path, _apply_edits(text, _plan_edits(project, suite, path, text, cases))
                )
            after = Dataset(project, suite)
        if after.hash != before.hash or after.unnamed:
            raise InputError("the cases would change")
    except (InputError, ValueError):
        for path, original in originals.items():
            write_atomically(path, original)
        raise InputError(
            f"ids cannot be written safely into {', '.join(map(shown_path, by_file))}, "
            "so nothing there was changed",
            hint="give each case an `id` yourself; `evalconf show latest` lists the ones they have",
        ) from None
    return len(before.unnamed)


def _apply_edits(text: str, edits: Iterator[_Edit]) -> str:
    parts, done = [], 0
    for at, addition in sorted(edits):
        parts += [text[done:at], addition]
        done = at
    return "".join([*parts, text[done:]])


def _plan_edits(
    project: Project, suite: str, path: Path, text: str, cases: list[tuple[int, str]]
) -> Iterator[_Edit]:
    """`cases` has each one's line, and its id where that is to be written."""
    suffix = path.suffix.lower()
    lines = [0, 0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    if suffix in (".csv", ".tsv"):
        yield from _plan_table_edits(path, text, lines, cases, list_expected_fields(project, suite))
        return
    if suffix in (".yaml", ".yml"):
        file = read_yaml(path)
        field = _list_of_cases(project, suite, path, file.value)
        above = (field,) if field else ()
        depth = len(above) + 1 if field or isinstance(file.value, list) else 0
        # In what was parsed, accents are composed, so only lines and columns carry over.
        starts = [
            lines[file.line(keys)] + start - file.text.rfind("\n", 0, start) - 1
            for keys, start in file.starts.items()
            if len(keys) == depth and keys[:-1] == above
        ]
    elif suffix == ".json" and text.lstrip()[0] == "[":
        starts = list(find_item_starts(text))
    elif suffix == ".json" and not has_json_lines(path):
        field = _list_of_cases(project, suite, path, parse_json(text, path))
        starts = (
            list(find_item_starts(text, list_start(text, field))) if field else [text.index("{")]
        )
    else:
        starts = [text.index("{", lines[line]) for line, _ in cases]
    for start, (_, name) in zip(starts, cases, strict=True):
        if name and text[start] == "{":
            space = re.compile(r"\s*").match(text, start + 1)
            gap = space[0] if space else ""
            yield _Edit(start + 1, f'{gap}"id": "{name}",{"" if gap else " "}')
        elif name:
            column = start - text.rfind("\n", 0, start) - 1
            yield _Edit(start, f"id: {name}\n{' ' * column}")


def _list_of_cases(project: Project, suite: str, path: Path, whole: Any) -> str | None:
    return (
        CaseReader(project, suite).list_of_cases(path, whole) if isinstance(whole, dict) else None
    )


def _plan_table_edits(
    path: Path, text: str, lines: list[int], cases: list[tuple[int, str]], known: list[str]
) -> Iterator[_Edit]:
    is_known = make_column_matcher(known)
    header, *rows = read_table(path, is_known, raw=True)
    separator = separator_of(path, is_known)
    columns = [column_name(cell, known) for cell in header.cells]
    # A data frame's unnamed row numbers have to stay first.
    column = columns.index("id") if "id" in columns else int(not columns[0])
    mark = re.escape(separator)
    cells_before = re.compile(rf'(?:(?:"(?:[^"]|"")*" *|[^{mark}\n]*){mark}){{{column}}}')
    names = dict(cases)
    if "id" not in columns:
        blank = {row.line: "id" if row.cells == header.cells else "" for row in (header, *rows)}
        names = blank | names
    for line, name in names.items():
        if before := cells_before.match(text, lines[line]):
            yield _Edit(before.end(), name if "id" in columns else name + separator)
