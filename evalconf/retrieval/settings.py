"""The settings that are part of a snapshot's identity, and that its searches keep for ever."""

from typing import Any, Literal

from evalconf.config.base import Section
from evalconf.config.collections import Chunking
from evalconf.config.project import Project


class Embedding(Section):
    name: str
    params: dict[str, Any]
    query_prefix: str
    chunk_prefix: str


class IndexSettings(Section):
    languages: tuple[str, ...]
    chunking: Chunking
    method: Literal["bm25", "dense", "hybrid"]
    embedding: Embedding | None

    @classmethod
    def configured(cls, project: Project, collection: str) -> "IndexSettings":
        settings = project.config.collections[collection]
        retrieval, embedding = settings.retrieval, None
        if retrieval.model:
            model = project.config.models[project.pick("models", retrieval.model)]
            embedding = Embedding(
                name=model.name,
                params=model.params,
                query_prefix=retrieval.query_prefix,
                chunk_prefix=retrieval.chunk_prefix,
            )
        return cls(
            languages=tuple(settings.language),
            chunking=settings.chunking,
            method=retrieval.method,
            embedding=embedding,
        )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
