"""JSON as users write it, and as evalconf writes it into git."""

import json
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson
from msgspec import to_builtins

from evalconf.core import limits
from evalconf.core.errors import InputError
from evalconf.core.files import (
    check_version,
    lines_of,
    read_text,
    refuse_conflicts,
    shown_path,
    write_atomically,
)

STORABLE_INTEGERS = range(-(2**63), 2**64)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_NO_JSON = {
    ("```",): "take the code fence away",
    ("//", "/*", "#"): "JSON has no comments",
    ("NaN", "Infinity", "-Infinity", "None"): "a value that is missing is written null",
    ("'", "“", "„"): 'a text stands in plain double quotes: "',
}


def storable_integer(digits: str) -> int | str:
    """An integer of over 64 bits is kept as its digits, which checks hold equal to it."""
    return int(digits) if len(digits) <= 20 and int(digits) in STORABLE_INTEGERS else digits


def load_exactly(text: str, integer: Callable[[str], Any] = storable_integer) -> Any:
    """Parse JSON as `orjson.loads` does, but without rounding an integer of over 64 bits."""
    value = orjson.loads(text)
    if not _may_be_rounded(text):
        return value
    try:
        return json.loads(text, parse_int=integer)
    except RecursionError:
        raise orjson.JSONDecodeError("nested too deeply", text, 0) from None


def _may_be_rounded(text: str) -> bool:
    """Whether it has 20 digits in a row, or 19 after a minus. A regex is ten times slower."""
    zeros = text.encode().translate(_DIGITS_AS_ZEROS)
    return b"0" * 19 in zeros and (b"0" * 20 in zeros or b"-" + b"0" * 19 in zeros)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        value = load_exactly(text)
    except orjson.JSONDecodeError as error:
        refuse_conflicts(text, path, first_line)
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        known = (why for starts, why in _NO_JSON.items() if text.startswith(starts, error.pos))
        cause = next(known, error.msg)
        raise InputError(
            f"{shown_path(path)}:{line}: not valid JSON at column {error.colno}: {cause}"
        ) from None
    try:
        return compose_accents(value)
    except RecursionError:
        raise InputError(
            f"{shown_path(path)}:{first_line}: nested deeper than the limit of {limits.NESTING}"
        ) from None


def compose_accents(value: Any, depth: int = 0) -> Any:
    """A value with its accents in composed form. Past the limit of nesting, a RecursionError."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if depth > limits.NESTING:
        raise RecursionError
    if isinstance(value, list):
        return [compose_accents(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {
            key if type(key) is str and key.isascii() else compose_accents(key): compose_accents(
                item, depth + 1
            )
            for key, item in value.items()
        }
    return value


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    """A JSON object that evalconf wrote, with its format in `version`."""
    data: dict[str, Any] = read_json(path)
    check_version(path, data.get("version") if isinstance(data, dict) else None, supported)
    return data


def read_versioned_lines(path: Path, supported: int) -> list[dict[str, Any]]:
    """A log that evalconf adds to, in which each line has its `version`. It may not exist yet."""
    lines = enumerate(lines_of(path), 1)
    rows = [parse_json(line, path, number) for number, line in lines if not line.isspace()]
    for row in rows:
        check_version(path, row.get("version") if isinstance(row, dict) else None, supported)
    return rows


def json_line(value: object) -> str:
    """A value as one line of JSON, with its line end."""
    return orjson.dumps(value, to_builtins, orjson.OPT_APPEND_NEWLINE).decode()


def json_page(value: object) -> str:
    """A value as indented JSON, for a committed file."""
    return orjson.dumps(
        value, to_builtins, orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    ).decode()


def json_page_by_line(value: dict[str, Any], key: str) -> str:
    """A page that ends with `key`, each of whose entries has one line, so that diffs are short."""
    head = json_page({name: part for name, part in value.items() if name != key})
    lines = ",\n    ".join(json_line({name: entry})[1:-2] for name, entry in value[key].items())
    return f'{head[:-3]},\n  "{key}": {{\n    {lines}\n  }}\n}}\n'


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json_page(value))


def write_jsonl(path: Path, values: Iterable[object]) -> None:
    write_atomically(path, map(json_line, values))
