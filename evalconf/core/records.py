"""The one reader of users' lists of records: JSON, JSONL, YAML, CSV, TSV, XLSX and Parquet."""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from evalconf.core import limits
from evalconf.core.case import data_uri, is_picture
from evalconf.core.errors import InputError, missing_extra, suggest
from evalconf.core.fields import assign, lookup
from evalconf.core.files import guard_read, read_lines, read_text, shown_path
from evalconf.core.json_files import compose_accents, load_exactly, parse_json
from evalconf.core.text import loose_form

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
# NumPy leaves the commas out, and Python would read ['a' 'b'] as the one text "ab".
_TOKEN = rf"({_STRING}|[\d.]++|[\]}})]|True|False|None|nan)(\s++(?=[-\w'\"\[{{.]))?"
_BRACKET = rf"{_STRING}|[\[\]{{}}()]"
_QUOTED_ITEM = r"""[\[{]\s*['"“„‘]"""
_WORDS = {"nan": None, "null": None, "true": True, "false": False}
_LONGEST_LITERAL = limits.MIB  # Python's parser needs far more memory than its text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", *TABLE_SUFFIXES, ".parquet")

RowsField = Callable[[dict[str, Any]], str | None]

_WHOLE_FILE = 0
_NAME_KEYS = ("id", "draft_id", "source", "tag")
_OPENS_A_LIST = re.compile(r"\s*:\s*(?=\[)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')

_BATCH_ROWS = 256


class TooDeepError(Exception):
    """The cell is nested deeper than the limit."""


def from_json(cell: str) -> Any:
    """The list or object that a cell holds as JSON, or else the cell."""
    if cell[:1] not in ("[", "{"):
        return cell
    _check_depth(cell)
    try:
        return load_exactly(cell)
    except orjson.JSONDecodeError:
        return cell  # text such as "[doc:pricing#plans]" or the pattern "[0-9]+"


def from_literal(cell: str) -> Any:
    """The list or mapping that a cell holds in any spelling, or else the cell."""
    if not isinstance(value := from_json(cell), str):
        return value
    if not cell.startswith(("[", "{", "('", '("', "array([")) or len(cell) > _LONGEST_LITERAL:
        return cell
    _check_depth(cell)
    source = re.sub(_TOKEN, lambda token: token[1] + ("," if token[2] else ""), cell)
    try:
        with warnings.catch_warnings(action="ignore"):  # of an escape such as \d
            value = _read_literal(ast.parse(source, mode="eval").body)
        value = compose_accents(orjson.loads(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return cell
    return value if isinstance(value, list | dict) else cell


def looks_like_a_literal(cell: str) -> bool:
    """Whether a cell seems meant as a list of quoted texts, as Python or JSON writes one."""
    return bool(re.match(_QUOTED_ITEM, cell))


def _check_depth(cell: str) -> None:
    if sum(map(cell.count, "[{(")) > limits.NESTING:
        depth = 0
        for token in re.finditer(_BRACKET, cell):
            depth += (token[0] in "[{(") - (token[0] in "]})")
            if depth > limits.NESTING:
                raise TooDeepError


def _read_literal(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_read_literal(item) for item in items]
        case ast.Dict(keys, values):
            return {
                _read_literal(key): _read_literal(value)
                for key, value in zip(keys, values, strict=True)
            }
        case ast.Call(ast.Name("array") | ast.Attribute(ast.Name("np")), [argument]):
            return _read_literal(argument)  # array([…], dtype=object), or np.float64(0.5)
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError


class Record(Struct, frozen=True):
    """One row or object of a user's file, with the place where it stands."""

    data: dict[str, Any]
    path: Path
    line: int
    alone: bool = False  # the file is this one object, not a list

    @property
    def place(self) -> str:
        return f"{shown_path(self.path)}:{self.line}"

    def error(self, cause: str, hint: str = "") -> InputError:
        return InputError(f"{self.place}: {cause}", hint=hint)

    def name(self, field: str) -> str:
        """A field that identifies something, as text. Empty where the record lacks it."""
        value = self.data.get(field)
        if value is None:
            return ""
        if isinstance(value, str) or type(value) is int:
            return str(value).strip()
        raise self.error(f"'{field}' must be text, but is {value!r}", "put it in quotes")

    def structure(self, column: str, cell: str, read: Callable[[str], Any] = from_literal) -> Any:
        """The list or mapping that one of its cells holds, or else the cell."""
        try:
            return read(cell)
        except TooDeepError:
            cause = f"'{column}' is nested deeper than the limit of {limits.NESTING}"
            raise self.error(cause) from None


def read_records(
    path: Path,
    *,
    known: Collection[str] = (),
    required: Collection[str] = (),
    literals: Collection[str] = (),
    structured: Collection[str] = (),
    unformatted: Collection[str] = (),
    rows_field: RowsField = lambda _: None,
) -> Iterator[Record]:
    """Each record of a file, in order. JSONL and CSV are streamed.

    `known` and `required` fields are found whatever their letter case and spacing, and they
    locate a table's header. In a table every cell is text (empty cells are ""), a column
    `a.b` nests. Cells of the `literals` fields may hold a list or a mapping in any spelling,
    and those of the `structured` fields in JSON. A workbook's cells are as it shows them, except in
    the `unformatted` fields. Where a file is one object,
    `rows_field` may name the field of it that holds the records.
    """
    names = _Names([*required, *known])
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        records = _read_table_records(path, names, _Cells(literals, structured, unformatted))
    elif suffix in SUFFIXES:
        values = _read_values(path, suffix, rows_field)
        records = (names.apply(value, path, line) for line, value in values)
    else:
        raise InputError(
            f"{shown_path(path)}: cannot tell the format from the name",
            hint=f"the formats are {', '.join(SUFFIXES)}: convert the file to one of them, "
            "or correct its name if it is one already",
        )
    for record in records:
        for field in required:
            if lookup(record.data, field) is None:
                present = ", ".join(record.data) or "none"
                raise record.error(f"'{field}' is missing (the fields there: {present})")
        yield record


def column_name(header: str, known: Iterable[str]) -> str:
    """The field that a table's column becomes."""
    return _Names(known).column(header)


def make_column_matcher(known: Iterable[str]) -> Callable[[str], bool]:
    """Make a test of whether a header names one of these columns, however it is spelt."""
    return _Names(known).is_known


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


class _Names:
    """Maps a field's name, as someone typed it, to the spelling that evalconf expects."""

    def __init__(self, known: Iterable[str]) -> None:
        self.exact = dict.fromkeys(known)
        self.by_fold = {_folded(name): name for name in reversed(self.exact)}
        self.settled: set[str] = set()

    def is_known(self, name: str) -> bool:
        return _folded(name) in self.by_fold or _folded(name.partition(".")[0]) in self.by_fold

    def spelling(self, name: str) -> str:
        return name if name in self.exact else self.by_fold.get(_folded(name), name)

    def column(self, name: str) -> str:
        if (spelled := self.spelling(name)) in self.exact:
            return spelled
        parts = [self.spelling(part.strip()) for part in name.split(".")]
        # "Plan" and "PLAN" are a spreadsheet's way to write "plan"; "userName" is deliberate.
        return ".".join(
            part if part in self.exact or part[:1].islower() else part.lower() for part in parts
        )

    def apply(self, value: Any, path: Path, line: int) -> Record:
        if not isinstance(value, dict):
            raise InputError(
                f"{shown_path(path)}:{line or 1}: expected an object with named fields"
            )
        if not self.settled.issuperset(value):
            spelled = {key: self.spelling(key) for key in value}
            self.settled.update(key for key in value if spelled[key] == key)
            value = {k if spelled[k] in value else spelled[k]: v for k, v in value.items()}
        return Record(value, path, line or 1, alone=line == _WHOLE_FILE)


def _read_values(path: Path, suffix: str, rows_field: RowsField) -> Iterator[tuple[int, Any]]:
    if suffix == ".json" and not has_json_lines(path):
        return _read_json_values(path, rows_field)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _line_values(path)
    if suffix == ".parquet":
        return read_parquet_rows(path)
    return _read_yaml_values(path, rows_field)


def has_json_lines(path: Path) -> bool:
    """Whether a whole object on the first line has another after it."""
    with guard_read(path, limits.STREAMED_FILE_BYTES), path.open(encoding="utf-8-sig") as file:
        lines = filter(None, map(str.strip, iter(lambda: file.readline(limits.FILE_BYTES), "")))
        first = next(lines, "")
        return first[:1] + first[-1:] == "{}" and next(lines, "").startswith("{")


def _line_values(path: Path) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(read_lines(path), 1):
        if line == 1 and text.lstrip().startswith("["):
            cause = "this is a JSON list, but JSONL has one object on each line"
            raise InputError(f"{shown_path(path)}:1: {cause}", hint="end the file's name in .json")
        if not text.isspace():
            yield line, parse_json(text, path, line)


def _read_json_values(path: Path, rows_field: RowsField) -> Iterator[tuple[int, Any]]:
    text = read_text(path)
    value = parse_json(text, path) if text.strip() else []
    start = 0
    if isinstance(value, dict) and (field := rows_field(value)):
        value, start = value[field], list_start(text, field)
    if isinstance(value, list):
        lines = _item_lines(text, start)
        yield from ((next(lines, 1) if isinstance(v, dict) else 1, v) for v in value)
    else:
        yield _WHOLE_FILE, value


def _read_yaml_values(path: Path, rows_field: RowsField) -> Iterator[tuple[int, Any]]:
    from evalconf.core.yaml_files import read_yaml

    file = read_yaml(path, _is_name)
    rows, above = file.value, tuple[str, ...]()
    if isinstance(rows, dict) and (field := rows_field(rows)):
        file = read_yaml(path, lambda keys: _is_name(keys[1:]))
        rows, above = file.value[field], (field,)
    if isinstance(rows, list):
        yield from ((file.line((*above, at)), v) for at, v in enumerate(rows) if v is not None)
    elif rows is not None:
        yield _WHOLE_FILE, rows


def _is_name(keys: tuple[str | int, ...]) -> bool:
    """A record's own names and those of its passages. Anywhere else, an `id` is the user's data."""
    *parents, last = [key for key in keys if isinstance(key, str)] or [""]
    return last in _NAME_KEYS and parents in ([], ["retrieved"])


def list_start(text: str, field: str) -> int:
    """Find where the array begins that a JSON object has under one of its own fields."""
    depth = 0
    for token in _JSON_TOKEN.finditer(text):
        first = text[token.start()]
        opening = depth == 1 and first == '"' and _OPENS_A_LIST.match(text, token.end())
        if opening and compose_accents(orjson.loads(token[0])) == field:
            return opening.end()
        depth += (first in "[{") - (first in "]}")
    return len(text)


def find_item_starts(text: str, start: int = 0) -> Iterator[int]:
    """Find where each object of the JSON array at `start` begins."""
    depth = 0
    for token in _JSON_TOKEN.finditer(text, start):
        first = text[token.start()]
        if first == "{" and depth == 1:
            yield token.start()
        depth += (first in "[{") - (first in "]}")
        if depth == 0:
            return


def _item_lines(text: str, start: int) -> Iterator[int]:
    line, counted = 1, 0
    for at in find_item_starts(text, start):
        line += text.count("\n", counted, at)
        counted = at
        yield line


class _Cells(NamedTuple):
    literals: Collection[str]
    structured: Collection[str]
    unformatted: Collection[str]

    def reader(self, column: str) -> Callable[[str], Any] | None:
        if column in self.literals:
            return from_literal
        holds_json = column in self.structured or column.partition(".")[0] in self.structured
        return from_json if holds_json else None


def _read_table_records(path: Path, names: _Names, wanted: _Cells) -> Iterator[Record]:
    from evalconf.core.tables import read_table

    rows = read_table(path, names.is_known)
    if (header := next(rows, None)) is None:
        return
    columns = [names.column(cell) for cell in header.cells]
    for at, column in enumerate(columns):
        if column and column in columns[:at]:
            raise InputError(f"{shown_path(path)}:{header.line}: two columns are named '{column}'")
        if column.count(".") >= limits.NESTING:
            raise InputError(
                f"{shown_path(path)}:{header.line}: the dots in the name of column {at + 1} "
                f"nest it deeper than the limit of {limits.NESTING}"
            )
    plan = [(at, column, wanted.reader(column)) for at, column in enumerate(columns) if column]
    for row in rows:
        record = Record({}, path, row.line)
        for at, cell in enumerate(row.cells):
            # Data frames are saved with their row numbers in an unnamed first column.
            if cell and not (at < len(columns) and (columns[at] or (at == 0 and cell.isdecimal()))):
                raise record.error(
                    f"column {at + 1} holds '{cell[:40]}', but has no name in the header "
                    f"(line {header.line})",
                    "name the column, or put a cell that contains the separator in double quotes",
                )
        for at, column, read in plan:
            cells = row.stored if row.stored and column in wanted.unformatted else row.cells
            cell = cells[at] if at < len(cells) else ""
            assign(record.data, column, record.structure(column, cell, read) if read else cell)
        yield record


def read_choice(record: Record, field: str, valid: Collection[str]) -> str:
    """Read a field that has one of a few values, in any letter case. Empty where it is absent."""
    value = loose_form(str(record.data.get(field) or "")).rstrip(".")
    if value and value not in valid:
        raise record.error(f"'{record.data[field]}' is no {field}{suggest(value, valid)}")
    return value


def read_parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Each row with its number, from 1."""
    with guard_read(path, limits.STREAMED_FILE_BYTES):
        try:
            import pyarrow
            from pyarrow.parquet import ParquetFile
        except ImportError:
            raise missing_extra(f"reading {shown_path(path)}", "parquet") from None
        try:
            with ParquetFile(path) as file:
                yield from _read_rows(file, path)
        except (pyarrow.ArrowException, ValueError, KeyError, OverflowError) as error:
            raise InputError(
                f"{shown_path(path)}: not a readable Parquet file ({str(error).strip()})",
                hint="download or export it again, or convert it to JSONL",
            ) from None


def _plain(value: object) -> str:
    if isinstance(value, bytes):
        try:
            return data_uri(value) if is_picture(value) else value.decode()
        except UnicodeDecodeError:
            return data_uri(value)
    return str(value.isoformat()) if hasattr(value, "isoformat") else str(value)


def _with_files(value: Any) -> Any:
    """Hugging Face keeps a picture as `{bytes, path}`."""
    if isinstance(value, list):
        return list(map(_with_files, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes):
        return value["bytes"] if is_picture(value["bytes"]) else value
    return {key: _with_files(inner) for key, inner in value.items()}


def _read_rows(file: Any, path: Path) -> Iterator[tuple[int, Any]]:
    # pandas adds its row numbers under this name.
    columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    number = unpacked = 0
    for batch in file.iter_batches(_BATCH_ROWS, columns=columns):
        for row in batch.to_pylist(maps_as_pydicts="strict"):
            number += 1
            text = orjson.dumps(_with_files(row), _plain, orjson.OPT_NON_STR_KEYS).decode()
            unpacked += len(text)
            if len(text) > limits.LINE_CHARACTERS or unpacked > limits.STREAMED_FILE_BYTES:
                raise InputError(
                    f"{shown_path(path)}:{number}: unpacks to over the limit of "
                    f"{limits.LINE_CHARACTERS // limits.MIB} MiB a row, or "
                    f"{limits.STREAMED_FILE_BYTES // limits.MIB:,} MiB in all"
                )
            yield number, parse_json(text, path, number)
