"""What a search finds."""

from typing import Any, NamedTuple

from evalconf.ingest.chunks import Chunk


class Hit(NamedTuple):
    source: str
    ordinal: int
    ref: str
    text: str
    score: float

    @classmethod
    def of(cls, chunk: Chunk, score: float) -> "Hit":
        return cls(chunk.source, chunk.ordinal, chunk.ref, chunk.text, score)

    def to_json(self) -> dict[str, Any]:
        return self._asdict()
