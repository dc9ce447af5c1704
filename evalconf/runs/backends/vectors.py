"""The vectors of a snapshot's chunks and queries, by the model that the snapshot was made with."""

import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import sha256
from itertools import islice
from typing import TYPE_CHECKING

from evalconf.calls.caller import Account
from evalconf.core.chunk import Chunk
from evalconf.core.errors import IncompleteError, InputError
from evalconf.core.hashing import canonical_json
from evalconf.project.loading import Project
from evalconf.runs.backends.base import Embedding, IndexSettings
from evalconf.store.snapshots import Snapshots, cached_vector, keep_vectors

if TYPE_CHECKING:
    from evalconf.calls.embeddings import Embedder

# Vectors are saved this often, so a failure loses little that was paid for.
_BATCHES_PER_COMMIT = 8
_SAME_MODEL_SIMILARITY = 0.99


def vector_key(embedding: Embedding, text: str) -> bytes:
    """The key under which the store keeps a text's vector."""
    return sha256(canonical_json([embedding.name, embedding.params, text])).digest()[:16]


def chunk_input(embedding: Embedding, chunk: Chunk) -> str:
    """The text that is embedded for a chunk."""
    return embedding.chunk_prefix + chunk.searchable


def _query_inputs(embedding: Embedding, queries: Sequence[str]) -> list[str]:
    return [embedding.query_prefix + query if query.strip() else "" for query in queries]


class SnapshotVectors:
    """Embeds one snapshot's chunks and queries, through the store's cache."""

    def __init__(
        self,
        project: Project,
        snapshots: Snapshots,
        snapshot: str,
        settings: IndexSettings,
        account: Account | None = None,
    ) -> None:
        self._account = account
        self._project = project
        self._snapshots = snapshots
        self._snapshot = snapshot
        self._embedding = settings.embedding
        self._retrieval = project.config.collections[snapshots.collection].retrieval

    def embed_chunks(self) -> Iterator[bytes]:
        """Each chunk's vector, in order. Only text that is new to the store is sent."""
        if (embedding := self._embedding) is None:
            return

        def inputs() -> Iterator[str]:
            return (chunk_input(embedding, c) for c in self._snapshots.chunks(self._snapshot))

        self._fill_cache(embedding, inputs())
        size = None
        for text in inputs():
            vector = self._cached(embedding, text) or b""
            if len(vector) != (size := size or len(vector)):
                raise IncompleteError(
                    f"{embedding.name} has given vectors of {size // 4} and of {len(vector) // 4} "
                    "numbers, so the model behind that name has changed",
                    hint="give the new model a name of its own in evals.yaml",
                )
            yield vector

    def embed_queries(self, queries: Sequence[str]) -> Sequence[bytes | None]:
        """Each query's vector. None for a blank one, and for a snapshot without a model."""
        if (embedding := self._embedding) is None:
            return [None] * len(queries)
        texts = _query_inputs(embedding, queries)
        # A lone query is someone's search, which must not wait to write, or fill the store.
        if len(texts) == 1 and texts[0] and not self._cached(embedding, texts[0]):
            with closing(self._open_embedder(embedding)) as embedder:
                return embedder.embed([texts])
        self._fill_cache(embedding, filter(None, texts))
        return [self._cached(embedding, text) if text else None for text in texts]

    def keep_queries(self, queries: Sequence[str]) -> None:
        """Embed queries into the cache, even a lone one, as they will be asked again."""
        if embedding := self._embedding:
            self._fill_cache(embedding, filter(None, _query_inputs(embedding, queries)))

    def list_missing(self, chunks: Sequence[Chunk], queries: Sequence[str]) -> list[str]:
        """The texts that would take a call, to index these chunks and ask these queries."""
        if (embedding := self._embedding) is None:
            return []
        texts = [*_query_inputs(embedding, queries), *(chunk_input(embedding, c) for c in chunks)]
        return [text for text in dict.fromkeys(texts) if text and not self._cached(embedding, text)]

    def _cached(self, embedding: Embedding, text: str) -> bytes | None:
        return cached_vector(self._snapshots.store, vector_key(embedding, text))

    def _fill_cache(self, embedding: Embedding, texts: Iterator[str]) -> None:
        missing = list(dict.fromkeys(text for text in texts if not self._cached(embedding, text)))
        if not missing:
            return
        size = self._retrieval.batch_size
        batches = (missing[start : start + size] for start in range(0, len(missing), size))
        with closing(self._open_embedder(embedding)) as embedder:
            embedder.require_budget(missing)
            while group := list(islice(batches, _BATCHES_PER_COMMIT)):
                keys = (vector_key(embedding, text) for batch in group for text in batch)
                keep_vectors(self._snapshots.store, zip(keys, embedder.embed(group), strict=True))

    def _open_embedder(self, embedding: Embedding) -> "Embedder":
        """The snapshot's own model. evals.yaml may have moved on while it is still live."""
        from evalconf.calls.embeddings import Embedder

        def open_at(entry: str) -> Embedder:
            endpoint, params = self._project.model(entry), embedding.params
            return Embedder(endpoint, name=embedding.name, params=params, account=self._account)

        models, configured = self._project.config.models, self._retrieval.model
        pinned = embedding.name, embedding.params
        for entry in filter(None, [configured, *models]):
            if (models[entry].name, models[entry].params) == pinned:
                return open_at(entry)
        if configured and _provider(models[configured].name) == _provider(embedding.name):
            with closing(open_at(configured)) as embedder:
                is_same_model = self._is_same_model(embedding, embedder)
            if is_same_model:
                return open_at(configured)
        raise InputError(
            f"snapshot {self._snapshot} was embedded with {embedding.name}, "
            "which no entry of `models` serves any more",
            hint="keep that model in evals.yaml, under any name, while the snapshot is in use",
        )

    def _is_same_model(self, embedding: Embedding, embedder: "Embedder") -> bool:
        """Whether it embeds as it did. Some servers answer to any name with their one model."""
        for chunk in islice(self._snapshots.chunks(self._snapshot), 1):
            if known := self._cached(embedding, text := chunk_input(embedding, chunk)):
                return _similarity(known, embedder.embed([[text]])[0]) >= _SAME_MODEL_SIMILARITY
        return True


def _provider(model: str) -> str:
    return model.partition("/")[0] if "/" in model else "openai"


def _similarity(first: bytes, second: bytes) -> float:
    if len(first) != len(second):
        return 0
    a, b = array("f", first), array("f", second)
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b))
