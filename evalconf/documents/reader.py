"""Reads source files into chunks. Whatever is wrong with a file is a hard error of its source."""

import hashlib
import os
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from evalconf.core import limits
from evalconf.core.chunk import TOP, Chunk, FileKey, Source, bare_ref
from evalconf.core.errors import InputError
from evalconf.core.files import check_unpacked_size, guard_read, is_inside, read_text, shown_path
from evalconf.core.hashing import digest
from evalconf.core.records import Record, read_records
from evalconf.core.settings import Chunking
from evalconf.core.text import plural, some_of
from evalconf.documents import worker
from evalconf.documents.outline import AnchorStyle, Outline, Paragraph, Table, UnreadableError

FORMATS = {
    ".md": "markdown", ".markdown": "markdown", ".mdx": "mdx", ".rst": "rst", ".txt": "text",
    ".html": "html", ".htm": "html", ".pdf": "pdf", ".docx": "docx", ".pptx": "pptx",
    ".xlsx": "xlsx", ".csv": "csv", ".tsv": "csv", ".ipynb": "ipynb",
    ".jsonl": "chunks", ".ndjson": "chunks",
}  # fmt: skip
_ON_PURPOSE = ("hidden", "excluded")
_ASSET = re.compile(r"\.(png|jpe?g|gif|svg|webp|avif|ico|mp4|webm|css|js|map|woff2?|ttf)$", re.I)

# Raise it when a parser's output changes, so that cached results are not used.
_PARSERS_VERSION = 5
_HTML_LIBRARY = "selectolax"
_MARKDOWN_LIBRARIES = ("markdown-it-py", "mdit-py-plugins", _HTML_LIBRARY)
_LIBRARIES = {
    "markdown": _MARKDOWN_LIBRARIES,
    "mdx": _MARKDOWN_LIBRARIES,
    "rst": ("docutils", _HTML_LIBRARY),
    "html": (_HTML_LIBRARY, "turbohtml"),
    "docx": ("mammoth", _HTML_LIBRARY),
    "pdf": ("pypdfium2",),
    "pptx": ("python-pptx", _HTML_LIBRARY),
    "xlsx": ("openpyxl",),
    "csv": ("turbohtml",),
    "ipynb": ("nbformat", *_MARKDOWN_LIBRARIES),
}
_ZIPPED = ("docx", "pptx", "xlsx")
_READ_AS_BYTES = ("html", "pdf", "csv", *_ZIPPED)
# Markdown within these bounds parses in a moment, and is spared the start of a process.
_SMALL_MARKDOWN = limits.MIB // 4
_FEW_BRACES = 500

# Where a long text may be cut, best first: between paragraphs, lines, sentences and words.
_BREAKS = tuple(map(re.compile, (r"\n\n", r"\n", r"[.!?؟।]\s|[。！？]", r"\s")))

_TEXT_FIELDS = ("text", "content", "page_content")
_FIELDS = (*_TEXT_FIELDS, "source", "ordinal", "ref", "heading", "metadata")


class SourceFile(NamedTuple):
    """A document, with its name below the collection's folder."""

    name: str
    path: Path
    format: str


class Skipped(NamedTuple):
    """A file that is not read, and why."""

    name: str
    reason: str


@dataclass
class FolderContents:
    """A folder's files: those to read, those that are hard errors, and those left out."""

    files: list[SourceFile] = field(default_factory=list)
    refused: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def list_sources(
    root: Path, place: str, *, exclude: Sequence[str], eval_set: Path | None
) -> FolderContents:
    """List the documents below `root`. `place` names that folder's setting in an error."""
    if not root.is_dir():
        raise InputError(f"{place}: there is no folder {shown_path(root)}")
    listing = FolderContents()
    folders = [(root, "")]
    while folders:
        folder, prefix = folders.pop()
        try:
            paths = list(folder.iterdir())
        except OSError as error:
            listing.refused.append(Source(prefix or ".", error=f"cannot be read: {error.strerror}"))
            continue
        for path in paths:
            name = prefix + _portable(path.name)
            if path.name.startswith((".", "~$")):
                listing.skipped.append(Skipped(name, "hidden"))
            elif any(fnmatchcase(name, pattern.rstrip("/")) for pattern in exclude):
                listing.skipped.append(Skipped(name, "excluded"))
            elif path == eval_set:  # its questions would find themselves
                listing.skipped.append(Skipped(name, "the eval set"))
            elif path.is_dir() and not path.is_symlink() and is_inside(path, root):
                folders.append((path, f"{name}/"))
            else:
                _add(listing, name, path, root)
    listing.files.sort()
    listing.skipped.sort()
    return listing


def describe_skipped(skipped: Iterable[Skipped]) -> list[str]:
    """Lines that name what nobody chose to leave out. Pictures must not crowd out documents."""
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    assets: list[str] = []
    for name, reason in skipped:
        if reason not in _ON_PURPOSE:
            (assets if _ASSET.search(name) else by_reason[reason]).append(name)
    lines = [
        f"{plural(len(names), 'file')} skipped ({reason}): {some_of(_each_type_first(names))}"
        for reason, names in by_reason.items()
    ]
    if assets:
        counted = plural(len(assets), "picture or site asset", "pictures or site assets")
        lines.append(f"{counted} skipped: {some_of(_each_type_first(assets))}")
    return lines


def unread_documents(skipped: Iterable[Skipped]) -> list[str]:
    """The files that may hold a page, and that nobody chose to leave out."""
    return [name for name, why in skipped if why not in _ON_PURPOSE and not _ASSET.search(name)]


def _each_type_first(names: list[str]) -> list[str]:
    firsts = {Path(name).suffix: name for name in reversed(names)}
    return list(dict.fromkeys([*sorted(firsts.values()), *names]))


def _add(listing: FolderContents, name: str, path: Path, root: Path) -> None:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None and not path.is_dir():
        listing.skipped.append(Skipped(name, "not a type that evalconf reads"))
    elif not path.exists():
        listing.refused.append(Source(name, error="is a link that leads nowhere"))
    elif not is_inside(path, root):
        listing.refused.append(Source(name, error="is a link that leaves the sources folder"))
    elif path.is_dir():
        listing.skipped.append(Skipped(name, "a link to another folder of the sources"))
    elif kind is None or not path.is_file():
        listing.skipped.append(Skipped(name, "not a regular file"))
    else:
        listing.files.append(SourceFile(name, path, kind))


def _portable(name: str) -> str:
    """A file's name as every system spells it, whatever the locale."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


class ParsedFile(NamedTuple):
    """The sources in one file. A result that may not come again is not cached."""

    sources: list[Source]
    is_repeatable: bool


class SourceReader:
    """Reads files into chunks. Use it in a `with` block, which ends its parser's process."""

    def __init__(self, chunking: Chunking, anchors: AnchorStyle) -> None:
        self._chunking = chunking
        self._anchors = anchors
        self._process = worker.ParserProcess()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def cache_key(self, file: SourceFile) -> FileKey | None:
        """Hash all that decides what `read` gives. A file that cannot be read has no key."""
        try:
            with guard_read(file.path), file.path.open("rb") as content:
                content_hash = hashlib.file_digest(content, "sha256").hexdigest()
        except InputError:
            return None
        # Stores of 0.1 know their files by this very digest, which is why it starts with 1.
        key = digest([1, self._chunking.model_dump(), file.name, content_hash])
        return FileKey(key, digest([key, _PARSERS_VERSION, self._anchors, _versions(file.format)]))

    def read(self, file: SourceFile) -> ParsedFile:
        try:
            with guard_read(file.path):
                sources = self._sources(file)
        except InputError as error:
            cause = error.cause.removeprefix(shown_path(file.path)).removeprefix(":")
            cause = cause.strip() if cause.startswith(" ") else f"line {cause}"
            return ParsedFile([Source(file.name, error=cause)], is_repeatable=False)
        except UnreadableError as error:
            stopped = isinstance(error, worker.ParserStoppedError)
            return ParsedFile([Source(file.name, error=str(error))], is_repeatable=not stopped)
        return ParsedFile([_with_warnings(source) for source in sources], is_repeatable=True)

    def _sources(self, file: SourceFile) -> list[Source]:
        if file.format == "chunks":
            return _read_prechunked(file.path, file.name)
        outline = self._parse_file(file)
        chunks = cut_into_chunks(file.name, outline.paragraphs, self._chunking)
        return [Source(file.name, chunks, tuple(outline.warnings))]

    def _parse_file(self, file: SourceFile) -> Outline:
        if file.format in _ZIPPED:
            try:
                check_unpacked_size(file.path)
            except zipfile.BadZipFile:
                cause = f"the file is truncated, encrypted or no {file.format.upper()}"
                raise UnreadableError(cause) from None
        if file.format in _READ_AS_BYTES:
            return self._process.parse(file.format, file.path.read_bytes(), self._anchors)
        text = read_text(file.path)
        if "\0" in text:
            raise UnreadableError("this is not UTF-8 text: it holds NUL characters")
        if file.format == "text":
            outline = Outline()
            outline.add_plain_text(text)
            return outline
        is_small = len(text) <= _SMALL_MARKDOWN and text.count("{") <= _FEW_BRACES
        is_markdown = file.format in ("markdown", "mdx")
        parse = worker.parse if is_small and is_markdown else self._process.parse
        return parse(file.format, text, self._anchors)


@cache
def _versions(kind: str) -> list[str]:
    from importlib.metadata import version

    return [version(library) for library in _LIBRARIES.get(kind, ())]


def clashing_names(names: Iterable[str]) -> list[Source]:
    """A hard error for each source that several files claim to be."""
    clashes = [name for name, claims in Counter(names).items() if claims > 1]
    return [Source(name, error="several files hold chunks of this source") for name in clashes]


def _with_warnings(source: Source) -> Source:
    warnings = list(source.warnings)
    if not source.chunks:
        warnings.append("has no text")
    if garbled := sum("\ufffd" in chunk.text for chunk in source.chunks):
        warnings.append(f"characters that could not be decoded in {plural(garbled, 'chunk')}")
    return replace(source, warnings=tuple(warnings))


def cut_into_chunks(
    source: str, paragraphs: Iterable[Paragraph], chunking: Chunking
) -> tuple[Chunk, ...]:
    """Make a chunk of each paragraph or section, and cut those that are too long."""
    named = _with_opening_named(list(paragraphs))
    page = bare_ref(source)
    chunks: list[Chunk] = []
    units = _sections(named) if chunking.by == "section" else named
    for text, anchor, heading, boxes, tables in units:
        trail = " > ".join(filter(None, (heading, *boxes)))
        ref = f"{page}#{anchor}" if anchor else page
        for piece in _split_around_tables(tables, text, chunking):
            chunks.append(
                Chunk(source=source, ordinal=len(chunks), ref=ref, text=piece, heading=trail)
            )
    return tuple(chunks)


def _with_opening_named(paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Give an anchor to what stands above the first heading, as a bare ref names the whole page."""
    first = next((at for at, paragraph in enumerate(paragraphs) if paragraph.anchor), 0)
    anchor = f"_{TOP}" if any(paragraph.anchor == TOP for paragraph in paragraphs) else TOP
    return [one._replace(anchor=anchor) for one in paragraphs[:first]] + paragraphs[first:]


def _sections(paragraphs: Iterable[Paragraph]) -> Iterator[Paragraph]:
    for (anchor, heading), group in groupby(paragraphs, lambda p: (p.anchor, p.heading)):
        section = list(group)
        text = "\n\n".join(paragraph.text for paragraph in section)
        tables = tuple(table for paragraph in section for table in paragraph.tables)
        yield Paragraph(text, anchor, heading, tables=tables)


def _split_around_tables(tables: Iterable[Table], text: str, chunking: Chunking) -> list[str]:
    """A table is cut between its rows, and each piece of it starts with its header."""
    if len(text) <= chunking.max_chars:
        return [text.strip()]
    pieces: list[str] = []

    def add(part: str, header: str = "") -> None:
        """Onto the last piece if there is room, or else into new ones."""
        if not part:
            return
        if pieces and len(pieces[-1]) + 1 + len(part) <= chunking.max_chars:
            pieces[-1] += f"\n{part}"
        else:
            pieces.extend(_split_text(header + part, chunking.max_chars, chunking.overlap))

    lines, at = text.split("\n"), 0
    for table in tables:
        if (start := _find(table, lines, at)) is None:
            continue
        add("\n".join(lines[at:start]))
        first = start + len(table.header)
        at = first + len(table.rows)
        header = "\n".join([*lines[start:first], ""])
        is_below_header = False
        for number, row in enumerate(lines[first:at]):
            if len(header) + len(row) > chunking.max_chars:
                if number == 0:  # a column that is always empty would be named nowhere
                    add(header.strip())
                add(table.with_names(row))
                is_below_header = False
            else:
                add(row, header) if is_below_header else add(header + row)
                is_below_header = True
    add("\n".join(lines[at:]))
    return [piece.strip() for piece in pieces if piece.strip()]


def _find(table: Table, lines: list[str], start: int) -> int | None:
    """Its first line, which may stand behind a list's marker."""
    own = [unicodedata.normalize("NFC", line) for line in table.header + table.rows]
    for at in range(start, len(lines) - len(own) + 1):
        if all(lines[at + n].endswith(line) for n, line in enumerate(own)):
            return at
    return None


def _split_text(text: str, max_chars: int, overlap: int) -> Iterator[str]:
    start = 0
    while len(text) - start > max_chars:
        # Cutting past the overlap, and in the later half, keeps every piece moving forward.
        end = _last_break(text, start + (max_chars + overlap) // 2 + 1, start + max_chars)
        if piece := text[start:end].strip():
            yield piece
        space = _BREAKS[-1].search(text, end - overlap, end)
        start = space.end() if space else end - overlap
    yield text[start:].strip()


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest


def _read_prechunked(path: Path, name: str) -> list[Source]:
    """Read a user's own chunks, by their `source`. Lines that name none belong to the file."""
    by_source: defaultdict[str, dict[int, Chunk]] = defaultdict(dict)
    for line in read_records(path, known=_FIELDS):
        metadata = line.data.get("metadata")
        record = replace(line, data=metadata | line.data) if isinstance(metadata, dict) else line
        beir_id = _beir_id(record)
        if beir_id and path.stem == "queries":
            return [Source(name, warnings=("holds a BEIR data set's questions, so is left out",))]
        source = record.name("source") or beir_id or name
        chunks = by_source[source]
        # A data frame writes 3 as 3.0 where its column has a gap.
        given = record.data.get("ordinal")
        written = str(given).removesuffix(".0") if type(given) is float else record.name("ordinal")
        ordinal = written or str(len(chunks))
        if not ordinal.isdecimal() or len(ordinal) > 9:
            raise record.error(f"'ordinal' must be a count from 0, but is '{ordinal}'")
        if int(ordinal) in chunks:
            raise record.error(f"a second chunk of '{source}' has the ordinal {ordinal}")
        ref = record.name("ref") or beir_id or bare_ref(source)
        title = record.name("title") if beir_id else ""
        text = _text(record) or title
        chunk = Chunk(
            source=source,
            ordinal=int(ordinal),
            ref=ref,
            text=text,
            heading=record.name("heading") or title,
        )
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
    for name in _TEXT_FIELDS:
        if isinstance(text := record.data.get(name), str):
            # Text taken from PDFs often has these, and PostgreSQL cannot hold them.
            return text.replace("\0", "")
    raise record.error(f"there is no 'text' (the fields there: {', '.join(record.data)})")
