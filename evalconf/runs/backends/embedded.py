"""The default backend: an index on disk for each snapshot, and a switch in the store."""

import shutil
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from evalconf.calls.caller import Account
from evalconf.core.chunk import Hit
from evalconf.core.errors import StateError
from evalconf.core.files import shown_path, write_failure
from evalconf.documents.search import (
    FUSION_DEPTH,
    TOKENISER_VERSION,
    Bm25Index,
    Scored,
    fuse_rankings,
    matches_checksums,
    tokeniser_for,
    write_checksums,
)
from evalconf.project.loading import Project
from evalconf.runs.backends.base import BackendError, ExportedSnapshot, IndexSettings, LostRaceError
from evalconf.runs.backends.vectors import SnapshotVectors
from evalconf.store.database import hold_lock
from evalconf.store.snapshots import Snapshots, Switch

if TYPE_CHECKING:
    from evalconf.runs.backends.dense import DenseIndex

_CHUNKS_PER_COMMIT = 5000
_SEARCH_THREADS = 4
_QUERIES_FOR_THREADS = 16  # fewer are done before the threads have started


class _OpenIndex:
    """A snapshot's index, opened once and shared by every thread that searches it."""

    def __init__(self, folder: Path, settings: IndexSettings, sizes: dict[str, int]) -> None:
        self.settings = settings
        self.source_digests = list(sizes)
        self.source_starts = [0, *accumulate(sizes.values())]
        self.lexical = Bm25Index.open(folder) if settings.method != "dense" else None
        self.dense: DenseIndex | None = None
        if settings.embedding:
            from evalconf.runs.backends import dense

            self.dense = dense.DenseIndex(folder)

    def rank(self, query: str, vector: bytes | None, top_k: int) -> list[Scored]:
        is_hybrid = self.settings.method == "hybrid"
        depth = max(top_k, FUSION_DEPTH) if is_hybrid else top_k
        rankings = []
        if self.lexical:
            terms = tokeniser_for(self.settings.languages).terms(query)
            rankings.append(self.lexical.search(terms, depth))
        if self.dense:
            rankings.append(self.dense.search(vector, depth) if vector else [])
        return fuse_rankings(rankings, top_k) if is_hybrid else rankings[0]


@lru_cache(maxsize=8)
def _slot(folder: Path) -> list[_OpenIndex]:
    """Holds a folder's open index. A folder is named after its content, so it never goes stale."""
    return []


class EmbeddedBackend:
    """Keeps each snapshot's index in a folder of the store, and builds it again if damaged."""

    def __init__(self, project: Project, snapshots: Snapshots, account: Account | None) -> None:
        self._account = account
        self._project = project
        self._snapshots = snapshots
        self._root = project.home / "indexes" / snapshots.collection

    def index(self, snapshot: str) -> None:
        # A decision follows, so an index that has long been open is verified again too.
        _slot.cache_clear()
        self._build_if_needed(snapshot)

    def search(self, snapshot: str, queries: Sequence[str], top_k: int) -> list[list[Hit]]:
        index = self._open(snapshot)
        vectors = self._vectors(snapshot, index.settings).embed_queries(queries)
        if len(queries) < _QUERIES_FOR_THREADS:
            rankings = list(map(index.rank, queries, vectors, [top_k] * len(queries)))
        else:
            with ThreadPoolExecutor(_SEARCH_THREADS) as threads:  # both indexes release the GIL
                rankings = list(threads.map(index.rank, queries, vectors, [top_k] * len(queries)))
        return [[self._hit(snapshot, index, found) for found in ranking] for ranking in rankings]

    def activate(self, switch: Switch, replacing: Switch) -> None:
        with self._snapshots.store.transaction():
            if (live := self._snapshots.live()) != replacing:
                raise LostRaceError(replacing.snapshot, live.snapshot)
            self._snapshots.add_switch(switch)

    def active(self) -> str | None:
        return self._snapshots.live().snapshot

    def drop(self, snapshot: str) -> None:
        _slot.cache_clear()
        with hold_lock(self._root / "building.lock"):
            for folder in self._root.glob(f"{snapshot}-*"):
                doomed = self._root / "building"
                shutil.rmtree(doomed, ignore_errors=True)
                shutil.rmtree(folder.rename(doomed), ignore_errors=True)

    def switches(self) -> list[Switch]:
        return self._snapshots.switches()

    def export(self, snapshot: str) -> ExportedSnapshot | None:
        return None

    def close(self) -> None:
        pass

    def _folder(self, snapshot: str) -> Path:
        return self._root / f"{snapshot}-{TOKENISER_VERSION}"

    def _settings(self, snapshot: str) -> IndexSettings:
        found = self._snapshots.get(snapshot)
        if found is None or found.chunk_count is None:
            raise _missing_chunks_error(self._snapshots.collection, snapshot)
        return IndexSettings.model_validate(found.settings)

    def _vectors(self, snapshot: str, settings: IndexSettings) -> SnapshotVectors:
        return SnapshotVectors(
            project=self._project,
            snapshots=self._snapshots,
            snapshot=snapshot,
            settings=settings,
            account=self._account,
        )

    def _build_if_needed(self, snapshot: str) -> None:
        folder = self._folder(snapshot)
        if matches_checksums(folder):
            return
        with hold_lock(self._root / "building.lock"):
            if matches_checksums(folder):
                return
            # Built aside and then renamed, so that a crash cannot leave half an index in use.
            draft = self._root / "building"
            shutil.rmtree(draft, ignore_errors=True)
            try:
                draft.mkdir()
                self._build(snapshot, draft)
                write_checksums(draft)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            except OSError as error:
                raise write_failure(draft, error) from None
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _build(self, snapshot: str, folder: Path) -> None:
        settings = self._settings(snapshot)
        if settings.embedding:
            from evalconf.runs.backends import dense

            dense.build_dense_index(self._vectors(snapshot, settings).embed_chunks(), folder)
        if settings.method != "dense":
            try:
                Bm25Index.build(self._tokenise_chunks(snapshot, settings), folder)
            except ValueError as error:  # tantivy's word for every failure, a full disk included
                raise write_failure(folder, OSError(str(error))) from None

    def _tokenise_chunks(self, snapshot: str, settings: IndexSettings) -> Iterator[str]:
        """Only new sources are tokenised. The index is built anew, for a fresh build's scores."""
        sources = self._snapshots.sources
        tokeniser = " ".join([TOKENISER_VERSION, *settings.languages])
        tokenise = tokeniser_for(settings.languages).terms
        unsaved: dict[str, list[str]] = {}
        unsaved_chunks = 0
        for source in self._snapshots.figures(snapshot):
            if not source.chunk_count:
                continue
            if (terms := sources.terms(source.digest, tokeniser)) is None:
                terms = [tokenise(chunk.searchable) for chunk in sources.chunks(source.digest)]
                if len(terms) != source.chunk_count:
                    raise _missing_chunks_error(self._snapshots.collection, snapshot)
                unsaved[source.digest] = terms
                unsaved_chunks += len(terms)
            yield from terms
            if unsaved_chunks >= _CHUNKS_PER_COMMIT:
                sources.keep_terms(tokeniser, unsaved)
                unsaved, unsaved_chunks = {}, 0
        if unsaved:
            sources.keep_terms(tokeniser, unsaved)

    def _open(self, snapshot: str) -> _OpenIndex:
        folder = self._folder(snapshot)
        if not (slot := _slot(folder)):
            self._build_if_needed(snapshot)
            sizes = {s.digest: s.chunk_count for s in self._snapshots.figures(snapshot)}
            settings = self._settings(snapshot)
            try:
                slot.append(_OpenIndex(folder, settings, sizes))
            except (ValueError, OSError) as error:
                raise BackendError(
                    f"the index {shown_path(folder)} cannot be opened: {error}",
                    hint="delete that folder; it is built again from the store",
                ) from None
        return slot[0]

    def _hit(self, snapshot: str, index: _OpenIndex, found: Scored) -> Hit:
        at = bisect_right(index.source_starts, found.position) - 1
        place = found.position - index.source_starts[at]
        if (chunk := self._snapshots.sources.chunk(index.source_digests[at], place)) is None:
            raise _missing_chunks_error(self._snapshots.collection, snapshot)
        return Hit.of(chunk, found.score)


def _missing_chunks_error(collection: str, snapshot: str) -> StateError:
    return StateError(
        f"the chunks of snapshot {snapshot} are not in this store",
        hint=f"`evalconf snapshot list {collection}` shows those that are",
    )
