"""`evalconf snapshot` and `search`."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import click

from evalconf.core.blocks import (
    Block,
    Facts,
    Headline,
    NextStep,
    Phrase,
    Row,
    Table,
    Tone,
    Words,
)
from evalconf.core.files import shown_path
from evalconf.core.text import excerpt, plural

from .. import console
from ..options import config_option, current_project, json_option

if TYPE_CHECKING:
    from evalconf.gate import CreatedSnapshot, Overview, SearchResult
    from evalconf.project.loading import Project

collection_argument = click.argument("words", nargs=-1, metavar="[COLLECTION]")
reason_option = click.option("--reason", default="", help="Why. It goes into the history.")

_MOST_ROWS = 40
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("active", "promoted", "approved"), "pass"),
    **dict.fromkeys(("rejected", "blocked", "error", "switch_failed"), "fail"),
    **dict.fromkeys(("waived", "awaiting_approval", "rolled_back", "stale"), "error"),
    "retired": "muted",
}
_STATES = {"active": "live", "draft": "never live", "retired": "was live", "rejected": "rejected"}


def pick_collection(project: "Project", words: Sequence[str]) -> str:
    """The collection that the arguments name.

    The word `collection` may stand before the name, and the only name may be left out.
    """
    if words[:1] == ("collection",) and (words[1:] or words[0] not in project.config.collections):
        words = words[1:]
    if len(words) > 1:
        raise click.UsageError(f"expected one collection, but got '{' '.join(words)}'")
    return project.pick("collections", words[0] if words else None)


def _split_collection_words(project: "Project", words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The collection that the arguments name, and the snapshot ids after it."""
    first = words[0] if words else ""
    if first not in project.config.collections and re.fullmatch(r"active|[0-9a-f]*", first):
        return pick_collection(project, ()), words
    return pick_collection(project, words[:1]), words[1:]


@contextmanager
def show_activity() -> Iterator[Callable[[str], None]]:
    """Shows what the engine is doing. What a user's backend prints stays out of the data."""
    terminal = console.err()
    with redirect_stdout(sys.stderr):
        if not terminal.is_terminal:
            yield lambda _: None
            return
        with terminal.status("") as status:
            yield lambda step: status.update(console.styled(step))


@click.group("snapshot")
def snapshot() -> None:
    """Create, list, diff and freeze snapshots of a collection.

    COLLECTION may be left out where evals.yaml has only one.

    \b
    Example:
      evalconf snapshot create docs
    """


@snapshot.command()
@collection_argument
@config_option
@json_option
def create(words: tuple[str, ...], as_json: bool) -> None:
    """Read the docs into a snapshot. Nothing goes live.

    It reports each source's figures and exits 0. Judging them is the gate's job.

    \b
    Example:
      evalconf snapshot create docs
    """
    from evalconf.gate import create_snapshot

    project = current_project()
    name = pick_collection(project, words)
    with show_activity() as progress:
        created = create_snapshot(project, name, progress)
    if as_json:
        console.print_json(created.to_json())
    else:
        console.print_blocks(_describe_created(name, created))
        for note in created.skipped_notes:
            console.warn(note)


@snapshot.command("list")
@collection_argument
@config_option
@json_option
def list_(words: tuple[str, ...], as_json: bool) -> None:
    """List the snapshots, the newest first.

    \b
    Example:
      evalconf snapshot list docs
    """
    from evalconf.gate import load_overview

    project = current_project()
    with show_activity():
        state = load_overview(project, pick_collection(project, words))
    warn_if_unreachable(state)
    if as_json:
        console.print_json(state.snapshots_json())
    else:
        console.print_blocks(_describe_snapshots(state))


@snapshot.command()
@click.argument("words", nargs=-1, metavar="[COLLECTION] [[BEFORE] AFTER]")
@config_option
@json_option
def diff(words: tuple[str, ...], as_json: bool) -> None:
    """Show the pages, facts and words that changed.

    BEFORE is the live snapshot unless given, and AFTER the sources as they are now.

    \b
    Example:
      evalconf snapshot diff docs
      evalconf snapshot diff docs 3f9c 81d2
    """
    from evalconf.gate import describe_diff, diff_snapshots

    project = current_project()
    name, ids = _split_collection_words(project, words)
    if len(ids) > 2:
        raise click.UsageError(f"expected at most two snapshots, but got '{' '.join(ids)}'")
    before = ids[0] if len(ids) == 2 else "active"
    with show_activity() as progress:
        difference = diff_snapshots(project, name, before, ids[-1] if ids else None, progress)
    if as_json:
        console.print_json(difference.to_json())
    else:
        console.print_blocks(describe_diff(difference))


@snapshot.command()
@collection_argument
@click.option(
    "--snapshot", metavar="ID", help="An id, or `active`. Default: the sources as they are."
)
@config_option
@json_option
def freeze(words: tuple[str, ...], snapshot: str | None, as_json: bool) -> None:
    """Write chunks into a fixture for suites, and print its name.

    \b
    Example:
      evalconf snapshot freeze docs
      evalconf snapshot freeze docs --snapshot active
    """
    from evalconf import gate

    project = current_project()
    with show_activity() as progress:
        frozen = gate.freeze(project, pick_collection(project, words), snapshot, progress)
    if as_json:
        console.print_json(frozen.to_json(project))
        return
    console.say(frozen.fixture.name)
    skipped = f", {plural(len(frozen.skipped), 'file')} skipped" if frozen.skipped else ""
    console.note(
        f"{plural(len(frozen.fixture.chunks), 'chunk')} in {shown_path(frozen.path)}{skipped}"
    )
    console.hint(f"commit that file, and give a suite `fixture: {frozen.fixture.name}`")


@snapshot.command()
@collection_argument
@click.option("--snapshot", metavar="ID", required=True, help="The snapshot to delete.")
@config_option
@json_option
def drop(words: tuple[str, ...], snapshot: str, as_json: bool) -> None:
    """Delete a snapshot that is not live, with its index.

    \b
    Example:
      evalconf snapshot drop docs --snapshot 3f9c
    """
    from evalconf.gate import drop_snapshot

    project = current_project()
    name = pick_collection(project, words)
    with show_activity():
        dropped = drop_snapshot(project, name, snapshot)
    if as_json:
        console.print_json({"snapshotId": dropped, "status": "dropped"})
    else:
        console.print_blocks([Headline(f"Dropped snapshot {dropped}.")])


@click.command("search")
@click.argument("words", nargs=-1, required=True, metavar="[COLLECTION] QUERY")
@click.option("-k", "--top-k", type=click.IntRange(min=1), help="How many hits. Default: top_k.")
@click.option("--snapshot", metavar="ID", help="Search this snapshot, not the live one.")
@config_option
@json_option
def search(words: tuple[str, ...], top_k: int | None, snapshot: str | None, as_json: bool) -> None:
    """Search the live snapshot. The query is plain text, with no operators.

    \b
    Example:
      evalconf search docs "What does a seat cost?"
    """
    from evalconf import gate

    project = current_project()
    if len(words) == 1 and words[0] in project.config.collections:
        raise click.UsageError(f"the query is missing after '{words[0]}'")
    name = pick_collection(project, words[:1] if words[1:] else ())
    with show_activity():
        found = gate.search(project, name, " ".join(words[1:] or words), top_k, snapshot)
    if as_json:
        console.print_json(found.to_json())
    else:
        console.print_blocks(_describe_hits(found))


def _describe_created(collection: str, created: "CreatedSnapshot") -> list[Block]:
    snapshot, sources = created.snapshot, created.sources
    counted = f"{plural(snapshot.chunk_count or 0, 'chunk')} from {plural(len(sources), 'source')}"
    errors = sum(bool(source.error) for source in sources)
    trouble = (
        f" {plural(errors, 'source')} could not be read, which the gate will block."
        if errors
        else ""
    )
    fate = "It is live." if snapshot.status == "active" else "Nothing was released."
    headline = Headline(
        f"Snapshot {snapshot.id} holds {counted}.{trouble} {fate}", "fail" if errors else "plain"
    )
    listed = (
        sources if len(sources) <= _MOST_ROWS else [s for s in sources if s.error or s.warnings]
    )
    rows = []
    for source in listed:
        remark = Phrase("; ".join(source.warnings), "error")
        if source.error:
            remark = Phrase(f"hard error: {source.error}", "fail")
        trivial = source.trivial_count(created.trivial_below)
        rows.append(
            Row([source.name, f"{source.chunk_count:,}", f"{trivial:,}" if trivial else "", remark])
        )
    for name, reason in created.skipped[:_MOST_ROWS]:
        rows.append(Row([name, "", "", Phrase(f"skipped: {reason}", "muted")]))
    unlisted = len(sources) + len(created.skipped) - len(rows)
    rest = f"… and {unlisted:,} more, which --json lists" if unlisted else ""
    blocks: list[Block] = [headline, Table(("source", ">chunks", ">trivial", ""), rows, rest)]
    if not errors and snapshot.status in ("draft", "retired"):
        promote = f"evalconf promote {collection} --snapshot {snapshot.id}"
        blocks.append(NextStep(f"Test and release it with `{promote}`."))
    return blocks


def warn_if_unreachable(state: "Overview") -> None:
    """Say so if the backend did not answer, and the state may be out of date."""
    if state.unreachable:
        console.warn(f"this is the state that the store last saw: {state.unreachable}")


def _announce_state(state: "Overview") -> Headline:
    text = f"Snapshot {state.active} of {state.collection} is live."
    if state.active is None:
        text = f"No snapshot of {state.collection} is live."
    if waiting := state.awaiting_approval:
        text += f" {', '.join(waiting)} {'is' if len(waiting) == 1 else 'are'} awaiting approval."
    return Headline(text)


def _suggest_next_step(state: "Overview") -> list[Block]:
    if state.awaiting_approval:
        show = f"evalconf history {state.collection} --snapshot {state.awaiting_approval[0]}"
        return [NextStep(f"See what it changes with `{show}`.")]
    if state.active is None:
        return [
            NextStep(f"Release the docs with `evalconf promote {state.collection} --snapshot`.")
        ]
    return []


def _describe_snapshots(state: "Overview") -> list[Block]:
    rows = []
    for snapshot in state.snapshots:
        status = Phrase(_STATES[snapshot.status], _TONES.get(snapshot.status, "plain"))
        if snapshot.id in state.awaiting_approval:
            status = Phrase("awaiting approval", "error")
        model = (snapshot.settings.get("embedding") or {}).get("name", "")
        retrieval = f"{snapshot.settings.get('method', '')} {model}"
        count = "unknown" if snapshot.chunk_count is None else f"{snapshot.chunk_count:,}"
        rows.append(Row([snapshot.id, status, count, _format_time(snapshot.created), retrieval]))
    table = Table(("snapshot", "state", ">chunks", "created (UTC)", "search"), rows)
    return [_announce_state(state), table, *_suggest_next_step(state)]


def describe_history(state: "Overview") -> list[Block]:
    """What is live, then all that happened, the newest first."""
    from evalconf.gate import reword_reason

    lines: list[tuple[str, Words]] = []
    for event in state.history:
        action = Phrase(event.action.replace("_", " "), _TONES.get(event.action, "plain"))
        day, _, time = _format_time(event.at).partition(" ")
        by = Phrase(f"  by {excerpt(event.who)}", "muted")
        lines.append((day, [f"{time}  ", action, f" {event.snapshot or 'none'}", by]))
        if event.why:
            lines.append(("", reword_reason(event.why)))
    return [_announce_state(state), Facts(lines), *_suggest_next_step(state)]


def _describe_hits(found: "SearchResult") -> list[Block]:
    lines: list[tuple[str, Words]] = []
    for rank, hit in enumerate(found.hits, start=1):
        place = Phrase(f"  {hit.source}, chunk {hit.ordinal}, score {hit.score:.4g}", "muted")
        lines += [(f"hit {rank}", [Phrase(hit.ref, "strong"), place]), ("", excerpt(hit.text, 400))]
    return [
        Headline(f"{plural(len(found.hits), 'hit')} in snapshot {found.snapshot}."),
        Facts(lines),
    ]


def _format_time(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ")
