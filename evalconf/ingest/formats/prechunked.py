"""JSONL of chunks that the user's own pipeline made. They are taken as they are."""

from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from evalconf.formats.records import Record, read_records
from evalconf.ingest.chunks import Chunk, Source, bare_ref

_TEXT_FIELDS = ("text", "content", "page_content")
_FIELDS = (*_TEXT_FIELDS, "source", "ordinal", "ref", "heading", "metadata")


def parse(path: Path, name: str) -> list[Source]:
    """One source for each `source` that the lines name. Lines that name none belong to the file."""
    by_source: defaultdict[str, dict[int, Chunk]] = defaultdict(dict)
    for line in read_records(path, known=_FIELDS):
        metadata = line.data.get("metadata")
        record = replace(line, data=metadata | line.data) if isinstance(metadata, dict) else line
        beir_id = _beir_id(record)
        if beir_id and path.stem == "queries":
            return [Source(name, warnings=("holds a BEIR data set's questions, so is left out",))]
        source = record.name("source") or beir_id or name
        chunks = by_source[source]
        ordinal = record.name("ordinal") or str(len(chunks))
        if not ordinal.isdecimal() or len(ordinal) > 9:
            raise record.error(f"'ordinal' must be a count from 0, but is '{ordinal}'")
        if int(ordinal) in chunks:
            raise record.error(f"a second chunk of '{source}' has the ordinal {ordinal}")
        ref = record.name("ref") or beir_id or bare_ref(source)
        title = record.name("title") if beir_id else ""
        text = _text(record) or title
        chunk = Chunk(source, int(ordinal), ref, text, record.name("heading") or title)
        if any("\0" in part for part in (source, ref, chunk.heading)):
            raise record.error("a name holds a NUL character")
        chunks[chunk.ordinal] = chunk
    sources = [Source(key, tuple(sorted(chunks.values()))) for key, chunks in by_source.items()]
    return sources or [Source(name)]


def _beir_id(record: Record) -> str:
    """BEIR names each document by `_id`. Beside a `source` or `ref`, that is a database's key."""
    is_named = record.name("source") or record.name("ref")
    return "" if is_named or isinstance(record.data.get("_id"), dict) else record.name("_id")


def _text(record: Record) -> str:
    for field in _TEXT_FIELDS:
        if isinstance(text := record.data.get(field), str):
            # Text taken from PDFs often has these, and PostgreSQL cannot hold them.
            return text.replace("\0", "")
    raise record.error(f"there is no 'text' (the fields there: {', '.join(record.data)})")
