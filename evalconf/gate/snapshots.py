"""Creating snapshots from a folder or a commit, and comparing, freezing and dropping them."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from evalconf.core.environment import now, run_git
from evalconf.core.errors import InputError, StateError, notify
from evalconf.core.git import GIT_PREFIX, copy_commit, read_versions, resolve_commit
from evalconf.core.hashing import digest
from evalconf.core.text import plural, some_of
from evalconf.documents.outline import MKDOCS_SETTINGS
from evalconf.documents.reader import FORMATS, Skipped, describe_skipped, unread_documents
from evalconf.gate.changes import DocChanges, list_changes
from evalconf.gate.collection import (
    OpenCollection,
    Progress,
    current_switch,
    make_decision_event,
    no_progress,
    open_collection,
    read_active_as_fixture,
    reconcile,
)
from evalconf.project.fixtures import (
    Fixture,
    load_fixture,
    read_sources,
    require_readable,
    write_fixture,
)
from evalconf.project.loading import Project, load_project
from evalconf.project.settings import Config
from evalconf.runs.backends.base import IndexSettings
from evalconf.store.snapshots import Snapshot, Snapshots, SourceFigures, Unread

_ID_LENGTH = 12


class CreatedSnapshot(Struct, frozen=True):
    """What ingest found. The same content gives the same snapshot, so it need not be new."""

    snapshot: Snapshot
    sources: Sequence[SourceFigures]
    skipped: Sequence[Skipped]
    files_parsed: int
    trivial_below: int

    @property
    def skipped_notes(self) -> list[str]:
        return describe_skipped(self.skipped)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.snapshot.to_json(),
            "filesParsed": self.files_parsed,
            "sources": [
                {
                    "source": source.name,
                    "chunks": source.chunk_count,
                    "trivial": source.trivial_count(self.trivial_below),
                    "warnings": source.warnings,
                    "error": source.error,
                }
                for source in self.sources
            ],
            "skipped": [{"source": name, "reason": reason} for name, reason in self.skipped],
        }


def create_snapshot(
    project: Project, name: str | None, progress: Progress = no_progress
) -> CreatedSnapshot:
    """Ingest the sources as they are now, and index them. Nothing goes live."""
    with open_collection(project, name) as collection:
        current_switch(collection)
        created = ingest(collection, progress)
        progress(f"indexing {created.snapshot.chunk_count:,} chunks")
        collection.backend.index(created.snapshot.id)
        return created


def drop_snapshot(project: Project, name: str | None, wanted: str, by: str | None = None) -> str:
    """Delete a snapshot and its index, and give its id. The history keeps what happened to it."""
    with (
        open_collection(project, name, by) as collection,
        collection.turn_to_ingest(),
        collection.turn_to_switch(),
    ):
        live = reconcile(collection)
        snapshot = collection.find(wanted)
        if snapshot.status == "active":
            raise StateError(
                f"snapshot {snapshot.id} is live, so it cannot be dropped",
                hint="first make another one live, with `evalconf promote` or `evalconf rollback`",
            )
        collection.backend.drop(snapshot.id)
        event = collection.event("dropped", snapshot.id, live.snapshot, f"was {snapshot.status}")
        if snapshot.id in (decisions := collection.decisions()).rejections():
            reopening = collection.new_decision("reopened", snapshot.id, event.why)
            decisions.append(reopening)
            event = make_decision_event(reopening, live.snapshot)
            file = project.relative(decisions.path)
            notify(f"its rejection is lifted, on every machine once you commit {file}")
        with collection.store.transaction():
            collection.snapshots.delete(snapshot.id)
            collection.history.append([event])
        return snapshot.id


def ingest(collection: OpenCollection, progress: Progress = no_progress) -> CreatedSnapshot:
    """Read the sources into a snapshot. Files that the store knows are not parsed again."""
    settings = IndexSettings.from_project(collection.project, collection.name).to_json()
    with collection.turn_to_ingest():
        read = read_sources(collection.project, collection.name, collection.snapshots, progress)
        sources = read.sources
        content = [source.digest for source in sources if source.chunk_count or source.error]
        snapshot_id = digest([settings, content]).partition(":")[2][:_ID_LENGTH]
        warnings = {source.name: source.warnings for source in sources if source.warnings}
        textless = [source.name for source in sources if not source.chunk_count]
        textless += unread_documents(read.skipped)
        unread = Unread(
            skipped=describe_skipped(read.skipped),
            warnings=warnings,
            textless=textless,
            chunk_files=read.chunk_files,
        )
        with collection.store.transaction():
            collection.snapshots.add(snapshot_id, now(), settings, sources)
            collection.snapshots.keep_unread(snapshot_id, unread)
        snapshot = collection.find(snapshot_id)
    trivial_below = collection.settings.gate.trivial_below
    return CreatedSnapshot(
        snapshot=snapshot,
        sources=sources,
        skipped=read.skipped,
        files_parsed=read.files_parsed,
        trivial_below=trivial_below,
    )


def ingest_commit(collection: OpenCollection, against: str, progress: Progress) -> str | None:
    """Read the docs as `git:REF` has them, with the settings there, and give that snapshot's id.

    None where the collection is new: git knows its folder, but not in that commit.
    """
    project, name = collection.project, collection.name
    commit = resolve_commit(project.root, against.removeprefix(GIT_PREFIX))
    with TemporaryDirectory() as scratch:
        root = Path(scratch, "repository", run_git(project.root, "rev-parse", "--show-prefix"))
        root.mkdir(parents=True)
        config = _load_committed_config(project, commit, root, against)
        if config is None or name not in config.collections:
            config = project.config
        settings = config.collections[name]
        folder = os.path.relpath(
            (project.root / settings.sources).resolve(), project.root.resolve()
        )
        if not copy_commit(
            project.root, commit, (root / folder).resolve(), Path(folder).as_posix()
        ):
            if config is project.config and run_git(project.root, "ls-files", "--", folder):
                return None
            raise InputError(
                f"{against} has no folder '{folder}', so there are no docs to compare with",
                hint="commit the docs; if a build makes them, leave out --against",
            )
        for file in MKDOCS_SETTINGS:  # beside the folder, they decide what its anchors are
            _copy_file(project, commit, os.path.normpath(Path(folder, "..", file)), root)
        collections = {name: settings.model_copy(update={"sources": folder})}
        then = replace(
            project,
            config=config.model_copy(update={"collections": collections}),
            source=replace(project.source, path=root / project.source.path.name),
        )
        return ingest(dataclasses.replace(collection, project=then), progress).snapshot.id


def _load_committed_config(
    project: Project, commit: str, root: Path, against: str
) -> Config | None:
    name = project.source.path.name
    if not _copy_file(project, commit, name, root):
        return None
    try:
        return load_project(root / name).config
    except InputError:
        notify(f"{name} has mistakes at {against}, so its docs are read with today's settings")
        return None


def _copy_file(project: Project, commit: str, file: str, root: Path) -> bool:
    [content] = read_versions(project.root, Path(file).as_posix(), [commit])
    if content is not None:
        (root / file).write_bytes(content)
    return content is not None


class FrozenFixture(Struct, frozen=True):
    """A fixture that was just written, and the snapshot that it is a copy of."""

    fixture: Fixture
    path: Path
    snapshot: str
    skipped: Sequence[Skipped]

    def to_json(self, project: Project) -> dict[str, Any]:
        return {
            "fixture": self.fixture.name,
            "path": project.relative(self.path),
            "snapshotId": self.snapshot,
            "chunkCount": len(self.fixture.chunks),
            "skipped": [{"source": name, "reason": reason} for name, reason in self.skipped],
        }


def freeze(
    project: Project, name: str | None, wanted: str | None = None, progress: Progress = no_progress
) -> FrozenFixture:
    """Write a snapshot as a fixture: by default the sources as they are, with no backend."""
    with open_collection(project, name) as collection:
        skipped: Sequence[Skipped] = ()
        if wanted is None:
            created = ingest(collection, progress)
            snapshot, skipped = created.snapshot, created.skipped
        else:
            current_switch(collection)
            snapshot = collection.with_content(wanted)
        # A snapshot that was named is frozen as it is: one may have gone live under a waiver.
        sources = collection.snapshots.figures(snapshot.id)
        require_readable(collection.name, [s for s in sources if not (wanted and s.error)])
        chunks = list(collection.snapshots.chunks(snapshot.id))
    fixture = Fixture(collection.name, snapshot.settings["languages"], chunks)
    return FrozenFixture(fixture, write_fixture(project, fixture), snapshot.id, skipped)


def read_latest_warnings(
    snapshots: Snapshots, snapshot: str
) -> tuple[list[SourceFigures], list[str]]:
    """Read a snapshot's sources with their latest warnings, and the lines on skipped files."""
    figures = snapshots.figures(snapshot)
    if (unread := snapshots.unread(snapshot)) is None:
        return figures, []
    kept = [replace(source, warnings=unread.warnings.get(source.name, [])) for source in figures]
    # A source without text is no part of the id, so the snapshot may be older than the file.
    others = sorted(unread.warnings.keys() - {source.name for source in figures})
    return kept, unread.skipped + [f"{n}: {w}" for n in others for w in unread.warnings[n]]


def newly_textless(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """The files in the folder that give no text in `after`, and were not like that in `before`."""
    old, new = (snapshots.unread(one) for one in (before, after))
    return sorted(set(new.textless if new else ()) - set(old.textless if old else ()))


def find_emptied(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """The files of ready-made chunks that are empty now, and their sources that are all blank.

    Such a file names its own sources, so they go missing under other names than the file's.
    """
    old, new = ({one.name: one for one in snapshots.figures(side)} for side in (before, after))
    had_text = {
        name for name, source in old.items() if source.chunk_count > source.trivial_count(1)
    }
    blank = [
        name
        for name, one in new.items()
        if name in had_text and 0 < one.chunk_count == one.trivial_count(1)
    ]
    if had_text <= new.keys():
        return blank
    files = [
        name
        for name in newly_textless(snapshots, before, after)
        if FORMATS.get(Path(name).suffix.lower()) == "chunks"
    ]
    # A snapshot from another machine or an earlier version has no list of its files.
    if (unread := snapshots.unread(before)) and unread.chunk_files is not None:
        files = [name for name in files if name in unread.chunk_files]
    return [name for name in files if not (name in new and new[name].error)] + blank


def unread_notes(snapshots: Snapshots, snapshot: str) -> list[str]:
    """The lines that name what a snapshot's last ingest skipped or warned of."""
    sources, skipped = read_latest_warnings(snapshots, snapshot)
    return skipped + [f"{s.name}: {warning}" for s in sources for warning in s.warnings]


def list_reader_notes(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """The lines that say where two snapshots differ by evalconf's reader, and not the docs."""
    old, new = snapshots.figures(before), snapshots.figures(after)
    differing = {name for name, _ in _contents(old) ^ _contents(new)}
    if not (old and differing):
        return []
    notes = []
    newly_read = _rst(new) if snapshots.unread(before) is None and not _rst(old) else []
    if reread := sorted(differing & snapshots.sources.read_differently(old, new)):
        others = len(differing) - len(reread) - len(newly_read)
        notes.append(
            f"the reader changed, not the docs: {plural(len(reread), 'source')} with the same bytes"
            f" as in {before} now gave other chunks ({some_of(reread)}); "
            + (
                f"{plural(others, 'other source')} changed too"
                if others
                else "no other source changed"
            )
        )
    if newly_read:
        notes.append(
            f"the reader may be what changed: evalconf 0.1 skipped reStructuredText, which is now "
            f"read ({some_of(newly_read)})"
        )
    return notes


def _contents(sources: Sequence[SourceFigures]) -> set[tuple[str, str]]:
    return {(source.name, source.digest) for source in sources}


def _rst(sources: Sequence[SourceFigures]) -> list[str]:
    return [source.name for source in sources if source.name.lower().endswith(".rst")]


def find_production_fixture(project: Project, suite: str | None, named: str | None) -> str | None:
    """The docs that production answered from: the live snapshot, where there is one."""
    if named:
        return load_fixture(project, named, or_trial=False).name
    own = project.config.suites[suite].fixture if suite else None
    names = [own.partition("@")[0]] if own else list(project.config.collections)
    if len(names) != 1 or names[0] not in project.config.collections:
        return own
    if live := read_active_as_fixture(project, names[0]):
        write_fixture(project, live[1])
        return live[1].name
    return own if own and "@" in own else freeze(project, names[0]).fixture.name


class NameChanges(Struct, frozen=True):
    """The names that one side has alone, and those whose values differ."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    @classmethod
    def between(cls, before: Mapping[str, Any], after: Mapping[str, Any]) -> "NameChanges":
        changed = (name for name in before.keys() & after.keys() if before[name] != after[name])
        added, removed = after.keys() - before.keys(), before.keys() - after.keys()
        return cls(sorted(added), sorted(removed), sorted(changed))


class SnapshotDiff(Struct, frozen=True):
    """How two snapshots differ.

    `figures` has both sides of each source that differs, and `settings` of each setting.
    """

    before: str
    after: str
    sources: NameChanges
    refs: NameChanges
    figures: dict[str, tuple[SourceFigures | None, SourceFigures | None]]
    settings: dict[str, tuple[Any, Any]]
    notes: list[str]
    changes: DocChanges

    def to_json(self) -> dict[str, Any]:
        return {
            "before": self.before,
            "after": self.after,
            "sources": to_builtins(self.sources),
            "refs": to_builtins(self.refs),
            "changes": [
                {key: value for key, value in to_builtins(one).items() if key != "tested"}
                for one in self.changes.passages
            ],
            "settings": {k: {"before": a, "after": b} for k, (a, b) in self.settings.items()},
            "notes": self.notes,
        }


def diff_snapshots(
    project: Project,
    name: str | None,
    before: str = "active",
    after: str | None = None,
    progress: Progress = no_progress,
) -> SnapshotDiff:
    """Compare two snapshots. Without `after`, that side is the sources as they are now."""
    with open_collection(project, name) as collection:
        current_switch(collection)
        old = collection.with_content(before)
        new = (
            ingest(collection, progress).snapshot
            if after is None
            else collection.with_content(after)
        )
        old_sources, new_sources = (
            {source.name: source for source in collection.snapshots.figures(snapshot.id)}
            for snapshot in (old, new)
        )
        sources = NameChanges.between(old_sources, new_sources)
        figures = {
            source: (old_sources.get(source), new_sources.get(source))
            for source in sorted(sources.added + sources.removed + sources.changed)
        }
        refs = NameChanges.between(
            _hash_by_ref(collection, (pair[0] for pair in figures.values())),
            _hash_by_ref(collection, (pair[1] for pair in figures.values())),
        )
        notes = list_reader_notes(collection.snapshots, old.id, new.id)
        changes = list_changes(collection.snapshots, old, new)
    pairs = {key: (old.settings.get(key), value) for key, value in new.settings.items()}
    settings = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
    return SnapshotDiff(
        before=old.id,
        after=new.id,
        sources=sources,
        refs=refs,
        figures=figures,
        settings=settings,
        notes=notes,
        changes=changes,
    )


def _hash_by_ref(
    collection: OpenCollection, sources: Iterable[SourceFigures | None]
) -> dict[str, list[int]]:
    texts = defaultdict(list)
    for source in filter(None, sources):
        for chunk in collection.snapshots.sources.chunks(source.digest):
            texts[chunk.ref].append(hash((chunk.heading, chunk.text)))
    return texts
