"""Recognising a file of spans, and streaming them from it."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

from evalconf.core import limits
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.files import guard_read, shown_path
from evalconf.core.records import TABLE_SUFFIXES, read_records
from evalconf.core.spans import otlp, vendors
from evalconf.core.spans.span import TraceSpan

SpanFields = dict[str, Any]

_PROTOBUF_SUFFIXES = (".pb", ".binpb", ".protobuf", ".bin", ".otlp")
_LIST_KEYS = ("data", "traces", "runs", "spans", "logs", "rows", "records", "items", "results")
_COLUMNS = ("id", "input", "output", "inputs", "outputs", "request", "response", "sessionId")
_HEAD_EVENTS = 1000


class Format(NamedTuple):
    """How to recognise one format's rows, and to read their spans."""

    recognises: Callable[[SpanFields], bool]
    read: Callable[[SpanFields], Iterator[TraceSpan]]


FORMATS = {
    "otlp": Format(otlp.is_otlp_json, otlp.read_otlp_json),
    "jaeger": Format(vendors.is_jaeger, vendors.read_jaeger),
    "langsmith": Format(vendors.is_langsmith, vendors.read_langsmith),
    "langfuse": Format(vendors.is_langfuse, vendors.read_langfuse),
    "openai": Format(vendors.is_provider_log, vendors.read_provider_log),
    "anthropic": Format(vendors.is_provider_log, vendors.read_provider_log),
}


def format_of(path: Path, is_plain: Callable[[SpanFields], bool]) -> str | None:
    """A file's format, by its first row.

    None is for a plain file, and for one that only its reader can explain.
    """
    if path.suffix.lower() in _PROTOBUF_SUFFIXES:
        return "otlp"
    with suppress(InputError):
        if path.suffix.lower() == ".json" and _is_otlp(_list_paths(path)):
            return "otlp"
        for _, row in islice(_read_rows(path), 1):
            if isinstance(row, dict) and not is_plain(row):
                return next((name for name, one in FORMATS.items() if one.recognises(row)), None)
    return None


def read_file(path: Path, format_name: str) -> Iterator[TraceSpan]:
    place = shown_path(path)
    try:
        if format_name == "otlp" and path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
            with guard_read(path, limits.STREAMED_FILE_BYTES), path.open("rb") as file:
                yield from otlp.read_otlp_protobuf(file, path.stat().st_size)
            return
        for place, row in _read_rows(path):  # noqa: B007
            if not isinstance(row, dict):
                raise UndecidedError("expected an object with named fields")
            yield from FORMATS[format_name].read(row)
    except UndecidedError as error:
        raise InputError(
            f"{place}: {error}",
            hint=f"it was read as {format_name}; if it is something else, say so with --format",
        ) from None
    except RecursionError:
        raise InputError(f"{place}: nested deeper than the limit of {limits.NESTING}") from None


def read_export(body: bytes, *, is_json: bool) -> list[TraceSpan]:
    """Read the spans in the body of an OTLP request."""
    try:
        if not is_json:
            return list(otlp.read_otlp_protobuf(io.BytesIO(body), len(body)))
        export = orjson.loads(body)
        if not isinstance(export, dict) or (export and not otlp.is_otlp_json(export)):
            raise UndecidedError("expected an object with `resourceSpans`")
        return list(otlp.read_otlp_json(export))
    except (UndecidedError, orjson.JSONDecodeError, RecursionError) as error:
        raise InputError(f"the body cannot be read: {error}") from None


def _read_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with its place. A JSON file may also hold several values, one after the other."""
    if path.suffix.lower() != ".json":
        known = _COLUMNS if path.suffix.lower() in TABLE_SUFFIXES else ()
        yield from ((record.place, record.data) for record in read_records(path, known=known))
        return
    import ijson

    name = shown_path(path)
    for prefix in _list_paths(path):
        with _open_json_file(path) as file:
            rows = ijson.items(file, prefix, multiple_values=True, use_float=True)
            yield from ((f"{name}, record {at:,}", row) for at, row in enumerate(rows, 1))


def _list_paths(path: Path) -> list[str]:
    """Where in a JSON file its rows are, as ijson spells that."""
    import ijson

    with _open_json_file(path) as file:
        events = ijson.parse(file, multiple_values=True)
        for prefix, event, _ in islice(events, _HEAD_EVENTS):
            if event == "start_array" and (not prefix or prefix in _LIST_KEYS):
                return [f"{prefix}.item".lstrip(".")]
            wrapper, _, root = prefix.rpartition(".")
            is_export = wrapper in ("", *otlp.WRAPPERS) and any(root == p[0] for p in otlp.PATHS)
            if event == "start_array" and is_export:
                keys = (
                    key for at, kind, key in events if (at, kind) == (f"{prefix}.item", "map_key")
                )
                if next((key for key in keys if key != "resource"), None) == otlp.OLD_SCOPES:
                    return [f"{prefix}.item.{otlp.OLD_SCOPES}.item.spans.item"]
                # The collector writes spans and logs into one file.
                alike = (own for own in otlp.PATHS[:4] if ("_" in own[0]) == ("_" in root))
                paths = otlp.PATHS[4:] if root == "batches" else alike
                return [f"{wrapper}.{'.item.'.join(own)}.item".lstrip(".") for own in paths]
            if (prefix, event) == ("", "end_map"):
                break
    return [""]


def _is_otlp(list_paths: list[str]) -> bool:
    return list_paths[0].endswith(".spans.item")


@contextmanager
def _open_json_file(path: Path) -> Iterator[IO[bytes]]:
    import ijson

    with guard_read(path, limits.STREAMED_FILE_BYTES), path.open("rb") as file:
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield file
        except ijson.JSONError as error:
            said = error.args[0].decode(errors="replace") if type(error.args[0]) is bytes else error
            cause = str(said).strip().splitlines()[0]
            where = f"before byte {file.tell():,}"
            raise InputError(f"{shown_path(path)}: not valid JSON {where}: {cause}") from None
