"""Freezing chunks into a fixture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalconf.common.errors import InputError
from evalconf.common.text import plural
from evalconf.config.project import Project
from evalconf.ingest.chunks import Source
from evalconf.ingest.listing import Skipped, list_sources
from evalconf.ingest.reader import SourceReader, clashing_names
from evalconf.retrieval.fixtures import Fixture, write_fixture


class Frozen(NamedTuple):
    fixture: Fixture
    path: Path
    skipped: Sequence[Skipped]

    def to_json(self, project: Project) -> dict[str, Any]:
        return {
            "fixture": self.fixture.name,
            "path": project.relative(self.path),
            "chunkCount": len(self.fixture.chunks),
            "skipped": [skipped._asdict() for skipped in self.skipped],
        }


def freeze(project: Project, collection: str) -> Frozen:
    settings = project.config.collections[collection]
    listing = list_sources(project, collection)
    with SourceReader(settings.chunking) as reader:
        sources = [source for file in listing.files for source in reader.read(file).sources]
    sources += [*listing.refused, *clashing_names(source.name for source in sources)]
    sources.sort(key=lambda source: source.name)
    _require_whole(collection, sources)
    fixture = Fixture(collection, settings.language, [c for s in sources for c in s.chunks])
    return Frozen(fixture, write_fixture(project, fixture), listing.skipped)


def _require_whole(collection: str, sources: Sequence[Source]) -> None:
    if errors := [f"{source.name}: {source.error}" for source in sources if source.error]:
        raise InputError(
            f"cannot freeze '{collection}': {plural(len(errors), 'source')} could not be read",
            details=errors,
            hint="mend them, or leave them out with the collection's `exclude`",
        )
    if not any(source.chunks for source in sources):
        raise InputError(f"cannot freeze '{collection}': its sources hold no text")
