"""Fixtures: frozen chunks in a file that is named after them, and the ones that a case expects.

A fixture with no hash, such as `fixture: docs`, stands for a collection's docs as they are today.
"""

from __future__ import annotations

import os
import re
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from msgspec import Struct

from evalconf.checks.grounding import Quote, Relevance, Words, is_match, read_expected, split_words
from evalconf.core.case import Case
from evalconf.core.chunk import Chunk, FileKey, Hit
from evalconf.core.errors import EvalconfError, InputError, StateError, UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.files import check_version, read_lines, shown_path
from evalconf.core.hashing import canonical_json, name_digest, short_hash
from evalconf.core.json_files import parse_json, write_jsonl
from evalconf.core.text import plural
from evalconf.project.loading import Project
from evalconf.project.settings import CheckSettings
from evalconf.store.database import hold_lock, open_store

if TYPE_CHECKING:
    from evalconf.documents.reader import ParsedFile, Skipped, SourceFile, SourceReader
    from evalconf.documents.search import Bm25Index
    from evalconf.store.snapshots import Snapshots, SourceFigures

VERSION = 1
_NAME = re.compile(r"([^@/\\]+)@([0-9a-f]{7})")

_SLOTS_A_CHUNK = 4
_PAIRS_COMPARED = 4
_PLACES_TRIED = 5
_WORDS_A_NEIGHBOUR = 15

_CHUNKS_PER_COMMIT = 5000
_TRIALS_READ = 3

Progress = Callable[[str], None]


class Fixture:
    """A collection's chunks at one moment, with a keyword search over them.

    It holds all that this search depends on, so a change to evals.yaml moves nothing.
    """

    def __init__(self, collection: str, languages: Sequence[str], chunks: Sequence[Chunk]) -> None:
        self.collection = collection
        self.languages = tuple(languages)
        self.chunks = chunks
        content = sha256(canonical_json(self.languages))
        for chunk in chunks:
            content.update(canonical_json(tuple(chunk)))
        self.digest = name_digest(content.hexdigest())
        self.name = f"{collection}@{short_hash(self.digest)}"
        self._index: Bm25Index | None = None
        self._building = threading.Lock()

    def search(self, query: str, top_k: int) -> list[Hit]:
        from evalconf.documents.search import Bm25Index, tokeniser_for

        terms = tokeniser_for(self.languages).terms
        with self._building:
            if self._index is None:
                self._index = Bm25Index.build(terms(chunk.searchable) for chunk in self.chunks)
        found = self._index.search(terms(query), top_k)
        return [Hit.of(self.chunks[position], score) for position, score in found]


class SearchedFixture(Fixture):
    """Chunks as a backend searches them, for the queries that it was asked beforehand."""

    def __init__(self, fixture: Fixture, hits: Mapping[str, list[Hit]]) -> None:
        super().__init__(fixture.collection, fixture.languages, fixture.chunks)
        self._hits = hits
        self._by_place = {(chunk.source, chunk.ordinal): chunk for chunk in self.chunks}

    def search(self, query: str, top_k: int) -> list[Hit]:
        if query not in self._hits:
            raise UndecidedError("the query comes out differently each time that it is written")
        return [self._with_text(hit) for hit in self._hits[query]]

    def _with_text(self, hit: Hit) -> Hit:
        """A user's backend need give only a chunk's place."""
        chunk = None if hit.text else self._by_place.get((hit.source, hit.ordinal))
        return Hit.of(chunk, hit.score) if chunk else hit


def fixture_path(project: Project, name: str, *, is_trial: bool = False) -> Path:
    """A fixture's committed file. One that a run only tries out is kept beside the store."""
    parts = _NAME.fullmatch(name)
    if not parts:
        raise _unknown_error(
            project, f"'{name}' is no fixture's name, which looks like docs@a91f4c7"
        )
    if is_trial:
        return project.home / "fixtures" / f"{name}.jsonl"
    return project.root / "collections" / parts[1] / "fixtures" / f"{parts[2]}.jsonl"


def committed_fixtures(project: Project) -> list[str]:
    """The names of the fixtures that the project has files for."""
    paths = project.root.glob("collections/*/fixtures/*.jsonl")
    return sorted(f"{path.parents[1].name}@{path.stem}" for path in paths)


def trial_fixtures(project: Project) -> list[str]:
    """The names of the fixtures that are kept beside the store, the newest first."""
    paths = (path for path in project.home.glob("fixtures/*.jsonl") if _NAME.fullmatch(path.stem))
    return [path.stem for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]


def list_fixtures(project: Project, collection: str) -> list[str]:
    """A collection's fixtures in the project, and the last few that only this machine has."""
    committed, trials = (
        [name for name in names if name.startswith(f"{collection}@")]
        for names in (committed_fixtures(project), trial_fixtures(project))
    )
    return committed + [name for name in trials if name not in committed][:_TRIALS_READ]


def read_other_fixtures(project: Project, fixture: Fixture) -> Iterator[Fixture]:
    """The same docs as they were frozen at other times."""
    for other in list_fixtures(project, fixture.collection):
        if other != fixture.name:
            with suppress(EvalconfError):  # a damaged one that no case uses stops nothing
                yield load_fixture(project, other)


def write_fixture(project: Project, fixture: Fixture, *, is_trial: bool = False) -> Path:
    path = fixture_path(project, fixture.name, is_trial=is_trial)
    header = {"version": VERSION, "hash": fixture.digest, "languages": fixture.languages}
    write_jsonl(path, [header, *(chunk._asdict() for chunk in fixture.chunks)])
    return path


def load_fixture(project: Project, name: str, *, or_trial: bool = True) -> Fixture:
    """Read a fixture by its full name, and refuse one whose file was edited."""
    path, trial = fixture_path(project, name), fixture_path(project, name, is_trial=True)
    if or_trial and trial.is_file() and not path.is_file():
        path = trial
    if not path.is_file():
        raise _unknown_error(project, f"there is no fixture '{name}' (no file {shown_path(path)})")
    lines = (line for line in enumerate(read_lines(path), 1) if not line[1].isspace())
    rows = (parse_json(text, path, number) for number, text in lines)
    header: Any = next(rows, None)
    check_version(path, header.get("version") if isinstance(header, dict) else None, VERSION)
    try:
        fixture = Fixture(name.partition("@")[0], header["languages"], [Chunk(**r) for r in rows])
    except (TypeError, KeyError):
        raise _edited_error(path, name) from None
    if fixture.name != name or fixture.digest != header.get("hash"):
        raise _edited_error(path, name)
    return fixture


def _unknown_error(project: Project, cause: str) -> InputError:
    names = committed_fixtures(project)
    return InputError(
        cause,
        details=[f"the fixtures there are: {', '.join(names)}" if names else "there is none yet"],
        hint="run `evalconf snapshot freeze COLLECTION` to make one from the sources",
        code="UNKNOWN_FIXTURE",
    )


def _edited_error(path: Path, name: str) -> StateError:
    return StateError(
        f"{shown_path(path)} does not match its hash: the fixture '{name}' was changed",
        hint="restore it from git; for new docs, edit the sources and freeze them again",
        code="FIXTURE_CHANGED",
    )


def retrieval_checks(project: Project, names: Iterable[str]) -> dict[str, CheckSettings]:
    """The settings of those of the named checks that are of the type `retrieval`."""
    checks = project.config.checks
    return {n: checks[n] for n in names if n in checks and checks[n].type == "retrieval"}


def expected_passages(check: CheckSettings, case: Case) -> Relevance:
    """The refs or quotes that a `retrieval` check expects of a case.

    There are none where the case's value is absent or unusable, which the check itself reports.
    """
    with suppress(ValueError):
        value = lookup(case.fields, check.from_) if check.from_ else check.value
        return read_expected(value, check.options.get("by", "ref")) if value != "" else {}
    return {}


class ChunkFinder:
    """Finds a fixture's chunks by the refs and quotes that cases expect."""

    def __init__(self, fixture: Fixture) -> None:
        self._chunks, self.name = fixture.chunks, fixture.name

    def chunks(self, expected: str) -> list[Chunk]:
        if isinstance(expected, Quote):
            return [self._chunks[at] for at in self._find_quote(expected)]
        pages = dict.fromkeys((expected.partition("#")[0], expected.rpartition(".")[0]))
        near = (chunk for page in pages for chunk in self._by_page.get(page, ()))
        return [chunk for chunk in near if is_match(expected, chunk.ref)]

    def on_pages_of(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """All chunks of the pages that these are from."""
        pages = dict.fromkeys(chunk.ref.partition("#")[0] for chunk in chunks)
        return [chunk for page in pages for chunk in self._by_page.get(page, ())]

    @cached_property
    def _by_page(self) -> dict[str, list[Chunk]]:
        found: dict[str, list[Chunk]] = {}
        for chunk in self._chunks:
            found.setdefault(chunk.ref.partition("#")[0], []).append(chunk)
        return found

    @cached_property
    def _by_pair(self) -> list[array[int]]:
        """The chunks that have each pair of words. Pairs share slots, which bounds the memory."""
        slots = [array("I") for _ in range(_SLOTS_A_CHUNK * len(self._chunks) + 1)]
        for at, chunk in enumerate(self._chunks):
            for slot in _slots_of(split_words(chunk.text), len(slots)):
                slots[slot].append(at)
        return slots

    def _find_quote(self, quote: Quote) -> list[int]:
        if len(quote.words) < 2:
            return self._holders(quote, range(len(self._chunks)))
        slots = _slots_of(quote.words, len(self._by_pair))
        rarest = sorted((self._by_pair[slot] for slot in slots), key=len)
        whole = set(rarest[0]).intersection(*rarest[1:_PAIRS_COMPARED])
        if found := self._holders(quote, sorted(whole)):
            return found
        # A quote that was cut has its pieces around a chunk that shares many of its rarer pairs.
        shared = Counter(at for places in rarest[: -(-len(rarest) * 3 // 4)] for at in places)
        reach = len(quote.words) // _WORDS_A_NEIGHBOUR + 1
        near = {
            at
            for best, _ in shared.most_common(_PLACES_TRIED)
            for at in range(max(best - reach, 0), min(best + reach + 1, len(self._chunks)))
        }
        return self._holders(quote, sorted(near))

    def _holders(self, quote: Quote, places: Sequence[int]) -> list[int]:
        return [places[at] for at in quote.find_holders([self._chunks[at].text for at in places])]


def _slots_of(words: Words, count: int) -> set[int]:
    # Python's own hash differs between processes, and so would what is found.
    return {crc32(f"{one} {other}".encode()) % count for one, other in pairwise(words)}


class ReadSources(Struct, frozen=True):
    """What became of the files in a collection's folder."""

    sources: list[SourceFigures]  # by name
    skipped: list[Skipped]
    files_parsed: int  # the others were known to the store
    chunk_files: list[str]  # those that hold ready-made chunks


def read_sources(
    project: Project, name: str, snapshots: Snapshots, progress: Progress
) -> ReadSources:
    """Read a collection's folder into the store. The caller has the turn to ingest."""
    from evalconf.documents.outline import detect_anchor_style
    from evalconf.documents.reader import SourceReader, clashing_names, list_sources
    from evalconf.project.decisions import decisions_path

    entry = project.config.collections[name]
    folder = project.root / entry.sources
    listing = list_sources(
        folder,
        project.place("collections", name, "sources"),
        exclude=[
            *entry.exclude,
            Path(os.path.relpath(decisions_path(project, name), folder)).as_posix(),
        ],
        eval_set=project.root / entry.eval_set if entry.eval_set else None,
    )
    with SourceReader(entry.chunking, detect_anchor_style(folder.resolve())) as reader:
        sources, files_parsed = _read_files(reader, listing.files, snapshots, progress)
    sources += map(snapshots.sources.add, listing.refused)
    sources += map(snapshots.sources.add, clashing_names(source.name for source in sources))
    # Later ones win, so the error about a clash replaces the sources that clashed.
    by_name = {source.name: source for source in sources}
    return ReadSources(
        sources=[by_name[one] for one in sorted(by_name)],
        skipped=listing.skipped,
        files_parsed=files_parsed,
        chunk_files=[file.name for file in listing.files if file.format == "chunks"],
    )


def _read_files(
    reader: SourceReader, files: Sequence[SourceFile], snapshots: Snapshots, progress: Progress
) -> tuple[list[SourceFigures], int]:
    """Each file's sources, from the store where it has not changed, and how many were parsed."""
    figures: list[SourceFigures] = []
    # Saved in batches, because the store's write lock must not be held while a parser runs.
    unsaved: list[tuple[FileKey | None, ParsedFile]] = []
    unsaved_chunks = files_parsed = 0
    for number, file in enumerate(files, start=1):
        key = reader.cache_key(file)
        if key and (known := snapshots.sources.of_file(key)):
            figures += known
            continue
        progress(f"reading {file.name} ({number:,} of {len(files):,})")
        parsed = reader.read(file)
        files_parsed += 1
        # A file that was saved while it was read must not be cached under its old content.
        is_cacheable = parsed.is_repeatable and reader.cache_key(file) == key
        unsaved.append((key if is_cacheable else None, parsed))
        unsaved_chunks += sum(len(source.chunks) for source in parsed.sources)
        if unsaved_chunks >= _CHUNKS_PER_COMMIT:
            figures += _save(snapshots, unsaved)
            unsaved, unsaved_chunks = [], 0
    return figures + _save(snapshots, unsaved), files_parsed


def _save(
    snapshots: Snapshots, files: Sequence[tuple[FileKey | None, ParsedFile]]
) -> list[SourceFigures]:
    saved = []
    with snapshots.store.transaction():
        for key, parsed in files:
            figures = [snapshots.sources.add(source) for source in parsed.sources]
            if key:
                snapshots.sources.remember_file(key, figures)
            saved += figures
    return saved


def require_readable(name: str, sources: Sequence[SourceFigures]) -> None:
    """Refuse docs that would lack a page, or that have no text at all."""
    if errors := [f"{source.name}: {source.error}" for source in sources if source.error]:
        raise InputError(
            f"cannot freeze '{name}': {plural(len(errors), 'source')} could not be read",
            details=errors,
            hint="mend them, or leave them out with the collection's `exclude`",
        )
    if not any(source.chunk_count for source in sources):
        raise InputError(
            f"cannot freeze '{name}': its sources hold no text",
            hint="check the collection's `sources` and `exclude`",
        )


def read_docs(project: Project, name: str) -> Fixture:
    """The fixture that freezing a collection's folder would give. No snapshot is made."""
    from evalconf.store.snapshots import Snapshots

    name = project.pick("collections", name)
    with open_store(project.home) as store, hold_lock(project.home / "locks" / f"{name}.ingest"):
        snapshots = Snapshots(store, name)
        sources = read_sources(project, name, snapshots, lambda _: None).sources
        require_readable(name, sources)
        chunks = [chunk for one in sources for chunk in snapshots.sources.chunks(one.digest)]
    return Fixture(name, project.config.collections[name].language, chunks)


def freeze_docs(project: Project, names: Iterable[str], *, is_trial: bool) -> dict[str, str]:
    """Write these collections' docs as fixtures, and give the full name of each."""
    frozen = {}
    for name in sorted(names):
        fixture = read_docs(project, name)
        if not fixture_path(project, fixture.name).is_file():
            write_fixture(project, fixture, is_trial=is_trial)
        frozen[name] = fixture.name
    return frozen


def changed_pages(before: Fixture, after: Fixture) -> list[str]:
    """The sources that were edited, added or removed."""
    old, new = _by_source(before), _by_source(after)
    return [page for page in sorted(old.keys() | new.keys()) if old.get(page) != new.get(page)]


def _by_source(fixture: Fixture) -> dict[str, list[tuple[str, str]]]:
    def source_of(chunk: Chunk) -> str:
        return chunk.source

    pages = groupby(fixture.chunks, source_of)
    return {page: [(chunk.heading, chunk.text) for chunk in chunks] for page, chunks in pages}


def pages_between(project: Project, before: str, after: str) -> list[str]:
    """The pages that differ between two fixtures, as far as both can still be read."""
    with suppress(EvalconfError):
        return changed_pages(load_fixture(project, before), load_fixture(project, after))
    return []


def read_newer_docs(project: Project, fixture: Fixture) -> Fixture | None:
    """Today's docs, if they can be read and differ from the fixture."""
    with suppress(EvalconfError):
        today = read_docs(project, fixture.collection)
        return today if changed_pages(fixture, today) else None
    return None
