"""What changed in the docs between two snapshots.

Words are compared, and not chunks, so new markup or another way to cut a page changes nothing.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, groupby, product, takewhile
from math import ceil
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalconf.checks.grounding import split_sentences
from evalconf.core.chunk import bare_ref
from evalconf.core.facts import (
    FactChange,
    find_kept_fact,
    find_words,
    flatten,
    is_fact,
    is_reordered,
    list_words,
    pair_facts,
)
from evalconf.core.secrets import Edit, secret_replacer
from evalconf.core.text import Span, excerpt
from evalconf.store.snapshots import Snapshot, Snapshots, SourceFigures

GAP = "…"

_SMALL = 40_000  # pairs of items, up to which a quadratic comparison is cheap
_BEARABLE = 1_000_000

Match = tuple[int, int, int]  # the start on each side, and the length
Difference = tuple[range, range]

_CONTEXT_WORDS = 12
_KEPT_CHARACTERS = 300  # of a passage that was added or removed
_PIECES_AT_ONCE = 200  # whose words are in memory
SURE_MATCH = 5  # words in a row, which two unrelated passages seldom share
_SHORTEST_OVERLAP = 10  # characters

# The label of a table's row that has a value, or of a list's item such as `- Pro: 45 €`.
_LABEL = re.compile(r"(?:\| )?([^|\s][^|]*) \|[ |]*[^|\s]|- ([^:|]+): \S")
# A line that belongs to the one above it: it is indented, or a row with an empty first cell.
_DEPENDENT = re.compile(r"\s+\S|\|\s*\||\|.*[^|]$")

_Line = tuple[int, int]  # a piece, and a line of it
_Replacement = tuple[tuple[str, ...], tuple[str, ...]]  # words, and those that took their place
_Edit = tuple[int | None, int | None, list[str], list[str]]  # two pieces, and their differing words


def excerpt_differences(before: str, after: str, context: int) -> list[tuple[str, str]]:
    """Each place where two flattened texts differ, with so many words on either side."""
    old, new = list_words(before), list_words(after)
    places: list[Difference] = []
    for was, now in list_differences(find_matches(old, new), len(old), len(new)):
        if places and was.start - places[-1][0].stop <= 2 * context:
            earlier = places.pop()
            was, now = range(earlier[0].start, was.stop), range(earlier[1].start, now.stop)
        places.append((was, now))
    old_spans, new_spans = ([w.span() for w in find_words(text)] for text in (before, after))
    return [
        (_cut(before, old_spans, was, context), _cut(after, new_spans, now, context))
        for was, now in places
    ]


def _cut(text: str, spans: Sequence[Span], words: range, context: int) -> str:
    first, last = words.start - context, words.stop + context
    start = spans[first][0] if first > 0 else 0
    end = spans[last - 1][1] if last < len(spans) else len(text)
    return (GAP if start else "") + text[start:end] + (GAP if end < len(text) else "")


def list_differences(matches: Sequence[Match], before: int, after: int) -> Iterator[Difference]:
    """What lies between the matches of two sequences of these lengths."""
    old = new = 0
    for old_start, new_start, size in [*matches, (before, after, 0)]:
        if old < old_start or new < new_start:
            yield range(old, old_start), range(new, new_start)
        old, new = old_start + size, new_start + size


def find_matches(before: Sequence[str], after: Sequence[str]) -> list[Match]:
    """The stretches that two sequences share, in order.

    difflib alone takes quadratic time. So long sequences are first split at the items that each
    has once, as in git's patience diff.
    """
    found: list[Match] = []
    parts = [(range(len(before)), range(len(after)))]
    while parts:
        old, new = parts.pop()
        size = _count_alike(before, after, old, new)
        found.append((old.start, new.start, size))
        old, new = old[size:], new[size:]
        size = _count_alike(before, after, old[::-1], new[::-1])
        found.append((old.stop - size, new.stop - size, size))
        left, right = before[old.start : old.stop - size], after[new.start : new.stop - size]
        pairs = len(left) * len(right)
        matches = _find_anchors(left, right) if pairs > _SMALL else []
        if matches:
            for was, now in list_differences(matches, len(left), len(right)):
                parts.append((old[was.start : was.stop], new[now.start : now.stop]))
        elif 0 < pairs <= _BEARABLE:
            matches = _match_closely(left, right)
        found += ((old.start + at, new.start + to, length) for at, to, length in matches)
    return _join_adjacent(sorted(match for match in found if match[2]))


def _match_closely(before: Sequence[str], after: Sequence[str]) -> list[Match]:
    """Where two values trade places, difflib would rather say that their labels moved."""
    matches: list[Match] = [
        *SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    ]
    if len(before) != len(after):
        return matches
    in_place = [(at, at, 1) for at, item in enumerate(before) if item == after[at]]
    is_swap = len(in_place) == len(before) - 2 and sorted(before) == sorted(after)
    return in_place if is_swap or len(in_place) >= sum(size for *_, size in matches) else matches


def _count_alike(before: Sequence[str], after: Sequence[str], old: range, new: range) -> int:
    for count, (at, to) in enumerate(zip(old, new, strict=False)):
        if before[at] != after[to]:
            return count
    return min(len(old), len(new))


def _find_anchors(before: Sequence[str], after: Sequence[str]) -> list[Match]:
    """The most items that each side has once, and that stand in the same order on both."""
    old, new = Counter(before), Counter(after)
    places = {item: at for at, item in enumerate(after) if old[item] == new[item] == 1}
    pairs = [(at, places[item]) for at, item in enumerate(before) if item in places]
    ends: list[int] = []  # for each length, the least place at which such a series can end
    lengths = []
    for _, to in pairs:
        length = bisect_left(ends, to)
        ends[length : length + 1] = [to]
        lengths.append(length)
    anchors: list[Match] = []
    for (at, to), length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(anchors) - 1:
            anchors.append((at, to, 1))
    return anchors[::-1]


def _join_adjacent(matches: Sequence[Match]) -> list[Match]:
    joined: list[Match] = []
    for at, to, size in matches:
        if joined and at - joined[-1][0] == to - joined[-1][1] == joined[-1][2]:
            joined[-1] = (*joined[-1][:2], joined[-1][2] + size)
        else:
            joined.append((at, to, size))
    return joined


class DocChange(Struct, frozen=True):
    """A passage or heading whose words changed. `was` and `now` are cut to where they differ.

    It is `tested` if a case changed its outcome over it. Where that holds for only some of a
    passage's facts, the passage has two changes.
    """

    source: str
    ref: str
    kind: Literal["edited", "added", "removed"]
    was: str
    now: str
    facts: list[FactChange]
    tested: bool = False


class DocChanges(Struct, frozen=True):
    """All that changed between two snapshots. A renamed page is both removed and added."""

    passages: list[DocChange]
    pages_added: list[str]
    pages_removed: list[str]

    @property
    def untested_facts(self) -> int:
        return sum(len(change.facts) for change in self.passages if not change.tested)


class _Piece(NamedTuple):
    """A chunk or a heading, on one line."""

    source: str
    ref: str
    text: str
    section: str  # the trail of headings that it stands under, below the page's title
    lines: Sequence[str] = ()  # of a chunk, as they were
    continues_table: bool = False


def list_changes(snapshots: Snapshots, before: Snapshot, after: Snapshot) -> DocChanges:
    """Compare two snapshots, one page at a time. Changes to facts come first."""
    old, new = (
        {source.name: source for source in snapshots.figures(side.id) if source.chunk_count}
        for side in (before, after)
    )
    removed = {name: source for name, source in old.items() if name not in new}
    added = {name: source for name, source in new.items() if name not in old}
    earlier = old | _find_renamed(snapshots, removed, added)
    kept = {earlier[name].name for name in added if name in earlier}
    pages: list[tuple[SourceFigures | None, SourceFigures | None]]
    pages = [(earlier.get(name), source) for name, source in new.items()]
    pages += [(source, None) for name, source in removed.items() if name not in kept]
    hide = secret_replacer()
    changes: list[DocChange] = []
    for was, now in pages:
        if not (was and now and was.digest == now.digest):
            sides = _read_pieces(snapshots, before, was), _read_pieces(snapshots, after, now)
            changes += _compare_pages(*sides, hide)
    changes.sort(key=lambda change: (not change.facts, change.kind != "edited"))
    return DocChanges(passages=changes, pages_added=list(added), pages_removed=list(removed))


def _compare_pages(before: list[_Piece], after: list[_Piece], hide: Edit) -> list[DocChange]:
    """Rows that only moved are a change of their passage, but of no fact."""

    def compare(old: list[_Piece]) -> Iterator[DocChange]:
        for gap in _find_gaps(old, after):
            # Before it is split into words, after which a key would not be recognised.
            safe = ([one._replace(text=hide(one.text)) for one in side] for side in gap)
            yield from _compare_pieces(*safe)

    changes = list(compare(before))
    facts = sum(len(change.facts) for change in changes)
    if not facts or (reordered := _reorder_rows(before, after)) == before:
        return changes
    edits = list(compare(reordered))
    if sum(len(edit.facts) for edit in edits) >= facts:
        return changes
    edited = {edit.ref for edit in edits}
    return edits + [replace(change, facts=[]) for change in changes if change.ref not in edited]


def _find_renamed(
    snapshots: Snapshots, removed: dict[str, SourceFigures], added: dict[str, SourceFigures]
) -> dict[str, SourceFigures]:
    """For each added page, the removed one with the same ref, or with half of its text."""
    if not (removed and added):
        return {}
    by_ref = {bare_ref(name): name for name in removed}

    def mark_chunks(source: SourceFigures) -> list[int]:
        """The first and the last words of each chunk, of which an edit mostly leaves some."""
        texts = (chunk.text.split() for chunk in snapshots.sources.chunks(source.digest))
        return [hash(tuple(end)) for one in texts for end in (one[:SURE_MATCH], one[-SURE_MATCH:])]

    by_mark = {mark: name for name, source in removed.items() for mark in mark_chunks(source)}
    renamed, free = {}, dict(removed)
    for name, source in added.items():
        marks = mark_chunks(source)
        shared = Counter(by_mark[mark] for mark in marks if mark in by_mark).most_common(1)
        similar = (other for other, count in shared if 2 * count >= len(marks))
        earlier = by_ref.get(bare_ref(name)) or next(similar, "")
        if earlier in free:
            renamed[name] = free.pop(earlier)
    return renamed


def _read_pieces(
    snapshots: Snapshots, snapshot: Snapshot, source: SourceFigures | None
) -> list[_Piece]:
    """A page as it reads: each heading once, and each chunk less what it repeats."""
    overlap = snapshot.settings.get("chunking", {}).get("overlap", 0)
    pieces: list[_Piece] = []
    trail: list[str] = []
    last = ""
    table: list[str] = []  # the lines of the one that the last chunk ended in
    chunks = snapshots.sources.chunks(source.digest) if source else ()
    has_title = len({chunk.heading.partition(" > ")[0] for chunk in chunks if chunk.heading}) == 1
    top = 1 if has_title else 0
    for chunk in chunks:
        own = chunk.heading.split(" > ") if chunk.heading else []
        known = takewhile(lambda pair: pair[0] == pair[1], zip(own, trail, strict=False))
        for depth in range(len(list(known)), len(own)):
            section = " > ".join(own[top : depth + 1])
            pieces.append(_Piece(chunk.source, chunk.ref, flatten(own[depth]), section))
        text = _drop_overlap(last, chunk.text, overlap) if own == trail else chunk.text
        whole = text.splitlines()
        lines = _drop_header(table, whole) if own == trail else whole
        piece = _Piece(
            source=chunk.source,
            ref=chunk.ref,
            text=flatten("\n".join(lines)),
            section=" > ".join(own[top:]),
            lines=lines,
            continues_table=lines != whole,
        )
        pieces.append(piece)
        table = list(takewhile(lambda line: "|" in line, reversed(whole)))[::-1]
        trail, last = own, chunk.text
    return pieces


def _drop_overlap(last: str, text: str, overlap: int) -> str:
    for size in range(min(overlap, len(text)), _SHORTEST_OVERLAP - 1, -1):
        if last.endswith(text[:size]):
            return text[size:]
    return text


def _drop_header(table: list[str], lines: list[str]) -> list[str]:
    """Each chunk of a long table repeats its header."""
    size = _count_alike(table, lines, range(len(table)), range(len(lines)))
    has_end_of_header = any(line.startswith("|---") for line in lines[size:])
    return lines[size:] if size < len(lines) and not has_end_of_header else lines


def _reorder_rows(before: list[_Piece], after: list[_Piece]) -> list[_Piece]:
    """The old page with its rows in the new order. Any other goes with the one before it."""
    lines, new_runs = [list(piece.lines) for piece in before], _find_runs(after)
    for section, runs in _find_runs(before).items():
        for old, new in zip(runs, new_runs[section], strict=False):
            places = {label: at for at, label in enumerate(new)}
            rank, ranked = -1, []
            for label, line in old.items():
                rank = places.get(label, rank)
                ranked.append((rank, line))
            for (at, number), (_, (source, row)) in zip(old.values(), sorted(ranked), strict=True):
                lines[at][number] = before[source].lines[row]
    return [
        piece if own == list(piece.lines) else piece._replace(text=flatten("\n".join(own)))
        for piece, own in zip(before, lines, strict=True)
    ]


def _find_runs(pieces: list[_Piece]) -> defaultdict[str, list[dict[str, _Line]]]:
    """For each section, the runs of rows that say the same in any order, by their labels.

    That takes labels that differ, and no row that heads a group or belongs to the one above.
    """
    runs: list[tuple[str, list[tuple[str, _Line]]]] = []
    is_open = False
    for at, piece in enumerate(pieces):
        is_list = bool(piece.lines) and piece.lines[0].startswith("- ")
        is_open = is_open and (piece.continues_table or is_list) and runs[-1][0] == piece.section
        for number, line in enumerate(piece.lines):
            if _DEPENDENT.match(line):
                if is_open:
                    runs[-1][1].pop()
                is_open = False
            elif (found := _LABEL.match(line)) and not _heads_group(line):
                if not is_open:
                    runs.append((piece.section, []))
                runs[-1][1].append((found[1] or found[2], (at, number)))
                is_open = True
            else:
                is_open = False
    by_section: defaultdict[str, list[dict[str, _Line]]] = defaultdict(list)
    for section, rows in runs:
        by_section[section].append(dict(rows) if len(dict(rows)) == len(rows) else {})
    return by_section


def _heads_group(line: str) -> bool:
    """A cell that spans the table is repeated in each column."""
    cells = [cell.strip() for cell in line.strip("|").split("|")]
    return len(cells) > 1 and len(set(cells)) == 1


def _find_gaps(
    before: Sequence[_Piece], after: Sequence[_Piece]
) -> Iterator[tuple[Sequence[_Piece], Sequence[_Piece]]]:
    """The pieces between those that both pages have. A section that only moved is in no gap."""
    before = _reorder_sections(before, after)
    keys = ([_identify(piece) for piece in side] for side in (before, after))
    for was, now in list_differences(find_matches(*keys), len(before), len(after)):
        old, new = before[was.start : was.stop], after[now.start : now.stop]
        parts = ceil(max(len(old), len(new)) / _PIECES_AT_ONCE)
        for part in range(parts):
            yield (
                old[len(old) * part // parts : len(old) * (part + 1) // parts],
                new[len(new) * part // parts : len(new) * (part + 1) // parts],
            )


def _identify(piece: _Piece) -> str:
    """A hash of its words and headings, since the same sentence elsewhere says something else."""
    return str(hash((piece.section, piece.text)))


def _reorder_sections(before: Sequence[_Piece], after: Sequence[_Piece]) -> list[_Piece]:
    """The old page with its sections in the new order. Any other goes with the one before it."""
    old, new = (
        Counter(section for section, _ in groupby(one.section for one in side))
        for side in (before, after)
    )
    ranks = {section: at for at, section in enumerate(new) if old[section] == new[section] == 1}
    rank, ranked = -1, defaultdict(list)
    for piece in before:
        rank = ranks.get(piece.section, rank)
        ranked[rank].append(piece)
    return [piece for rank in sorted(ranked) for piece in ranked[rank]]


class _Words:
    """The words of several pieces in a row, each with the place of the piece that holds it."""

    def __init__(self, pieces: Sequence[_Piece]) -> None:
        self.of_piece = [list_words(piece.text) for piece in pieces]
        self.all = [word for words in self.of_piece for word in words]
        self.owners = [at for at, words in enumerate(self.of_piece) for _ in words]

    def group(self, places: range) -> dict[int, list[str]]:
        """These words, by their piece."""
        groups = defaultdict(list)
        for at in places:
            groups[self.owners[at]].append(self.all[at])
        return groups

    def owner(self, at: int) -> int | None:
        return self.owners[at] if 0 <= at < len(self.owners) else None


def _compare_pieces(before: Sequence[_Piece], after: Sequence[_Piece]) -> Iterator[DocChange]:
    old, new = _Words(before), _Words(after)
    edits: defaultdict[tuple[int | None, int | None], list[_Replacement]] = defaultdict(list)
    for difference in list_differences(_find_kept_words(old, new), len(old.all), len(new.all)):
        for at, to, was, now in _split_by_piece(old, new, difference):
            edits[at, to].append((tuple(was), tuple(now)))
    for (at, to), replaced in edits.items():
        earlier, later = None if at is None else before[at], None if to is None else after[to]
        facts = _list_facts(replaced, later.text if later else "")
        if facts and earlier and later and (rest := _drop_moves(earlier.text, later.text)):
            facts = min(facts, _list_facts(_list_replacements(*rest), later.text), key=len)
        yield _describe_change(earlier, later, facts)


def _list_facts(replaced: Sequence[_Replacement], text: str) -> list[FactChange]:
    """The facts that these replacements change, which led to this text."""
    facts = [fact for was, now in replaced for fact in pair_facts(was, now)]
    swaps = _find_swaps(replaced)
    has_values = swaps and (text.startswith("|") or any(map(is_fact, list_words(text))))
    return facts + swaps if has_values else facts


def _list_replacements(old: Sequence[str], new: Sequence[str]) -> list[_Replacement]:
    return [
        (tuple(old[was.start : was.stop]), tuple(new[now.start : now.stop]))
        for was, now in list_differences(find_matches(old, new), len(old), len(new))
    ]


def _drop_moves(before: str, after: str) -> tuple[list[str], list[str]] | None:
    """The words of two texts, less what only moved within its sentence. None if nothing did."""
    old, new = split_sentences(before), split_sentences(after)
    old_words, new_words = ([list_words(one) for one in side] for side in (old, new))
    has_moved = False
    for was, now in list_differences(find_matches(old, new), len(old), len(new)):
        is_in_step = len(was) == len(now)
        for at, to in zip(was, now, strict=True) if is_in_step else product(was, now):
            if is_reordered(old[at], new[to]):
                old_words[at], has_moved = new_words[to], True
            # Beside another edited sentence, the fact could have gone to that one's subject.
            elif len(was) == len(now) == 1 and (fact := find_kept_fact(old[at], new[to])):
                for words in (old_words[at], new_words[to]):
                    words[:] = [word for word in words if word.casefold() != fact]
                has_moved = True
    return (list(chain(*old_words)), list(chain(*new_words))) if has_moved else None


def _find_swaps(replaced: Sequence[_Replacement]) -> list[FactChange]:
    """Words that traded places. Where they label rows or columns, so did the values."""
    known, swaps = set(replaced), []
    for was, now in replaced:
        is_swap = (now, was) in known or sorted(was) == sorted(now)
        if is_swap and was and now and not pair_facts(was, now):
            swaps.append(FactChange(" ".join(was), " ".join(now)))
    return swaps


def _find_kept_words(old: _Words, new: _Words) -> list[Match]:
    """The matches, less the stray words that unrelated pieces happen to share."""
    matches = find_matches(old.all, new.all)
    shared = Counter(
        (old.owners[at + n], new.owners[to + n]) for at, to, size in matches for n in range(size)
    )

    def are_related(at: int, to: int) -> bool:
        return 2 * shared[at, to] >= min(len(old.of_piece[at]), len(new.of_piece[to]))

    return [
        (at, to, size)
        for at, to, size in matches
        if size >= SURE_MATCH or are_related(old.owners[at], new.owners[to])
    ]


def _split_by_piece(old: _Words, new: _Words, difference: Difference) -> Iterator[_Edit]:
    """A difference may hold the end of one piece, some whole pieces, and the start of another."""
    was, now = difference
    left, came = old.group(was), new.group(now)
    for at, to in (
        (old.owner(was.start - 1), new.owner(now.start - 1)),
        (old.owner(was.stop), new.owner(now.stop)),
    ):
        if at is not None and to is not None and (at in left or to in came):
            yield at, to, left.pop(at, []), came.pop(to, [])
    if len(left) == len(came):
        yield from ((at, to, left[at], came[to]) for at, to in zip(left, came, strict=True))
    else:
        yield from ((at, None, words, []) for at, words in left.items())
        yield from ((None, to, [], words) for to, words in came.items())


def _describe_change(old: _Piece | None, new: _Piece | None, facts: list[FactChange]) -> DocChange:
    piece = new or old
    assert piece
    kind: Literal["edited", "added", "removed"]
    if old and new:
        kind, (was, now) = "edited", cut_to_differences(old.text, new.text)
    elif new:
        kind, was, now = "added", "", excerpt(new.text, _KEPT_CHARACTERS)
    else:
        kind, was, now = "removed", excerpt(piece.text, _KEPT_CHARACTERS), ""
    return DocChange(source=piece.source, ref=piece.ref, kind=kind, was=was, now=now, facts=facts)


def cut_to_differences(before: str, after: str) -> tuple[str, str]:
    """Two flattened texts, less their long stretches without a difference."""
    places = excerpt_differences(before, after, _CONTEXT_WORDS)
    if not places:
        return excerpt(before, _KEPT_CHARACTERS), excerpt(after, _KEPT_CHARACTERS)
    was, now = (
        " ".join(side).replace(f"{GAP} {GAP}", f" {GAP} ") for side in zip(*places, strict=True)
    )
    return was, now
