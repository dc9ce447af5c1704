"""Bringing drafted cases' quotes up to date, where the docs say the same in other words."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, to_builtins

from evalconf.cases.drafted import DraftedCase, DraftedCases
from evalconf.cases.drafting import has_answer
from evalconf.checks.grounding import Quote, split_sentences
from evalconf.core.blocks import Block, CaseEntry, Cases, Heading, Headline, NextStep
from evalconf.core.chunk import Chunk
from evalconf.core.facts import flatten, list_words, pair_facts
from evalconf.core.secrets import secret_replacer
from evalconf.core.text import plural
from evalconf.project.fixtures import ChunkFinder, Fixture, read_docs, read_other_fixtures
from evalconf.project.loading import Project


class LostQuote(Struct, frozen=True):
    """A drafted case whose quote the docs lack, and the sentence that has taken its place."""

    id: str
    question: str
    file: str
    was: str
    now: str  # empty where no sentence is much like it
    obstacle: str | None  # why that sentence cannot be the new quote


class Requoting(Struct):
    """What `cases requote` has done."""

    requoted: list[LostQuote] = []
    left: list[LostQuote] = []

    def to_json(self) -> dict[str, Any]:
        return {"requoted": to_builtins(self.requoted), "left": to_builtins(self.left)}


def requote_cases(project: Project) -> Requoting:
    """Give each drafted case whose sentence was reworded the new one, if its facts stayed."""
    done = Requoting()
    for suite, settings in project.config.suites.items():
        # A fixture with a hash stays as it is, and so do its cases.
        if settings.fixture in project.config.collections:
            drafted = DraftedCases(project, suite)
            docs = read_docs(project, settings.fixture)
            lost = list(_find_lost_quotes(project, drafted, docs))
            drafted.requote({one.id: one.now for one in lost if not one.obstacle})
            for one in lost:
                (done.left if one.obstacle else done.requoted).append(one)
    return done


def _find_lost_quotes(
    project: Project, drafted: DraftedCases, docs: Fixture
) -> Iterator[LostQuote]:
    today = ChunkFinder(docs)
    lost = [case for case in drafted.read() if case.quote and not today.chunks(Quote(case.quote))]
    versions = list(map(ChunkFinder, read_other_fixtures(project, docs))) if lost else []
    for case in lost:
        quote = Quote(case.quote)
        earlier = [chunk for one in versions for chunk in one.on_pages_of(one.chunks(quote))]
        sources = dict.fromkeys([case.source, *(chunk.source for chunk in earlier)])
        page = [chunk for source in sources for chunk in today.chunks(source)]
        nearest = _find_successor(quote, _list_sentences(earlier), _list_sentences(page))
        shown = secret_replacer()(nearest)
        obstacle = _find_obstacle(case, nearest, has_page=bool(page))
        yield LostQuote(
            id=case.id,
            question=case.question,
            file=project.relative(drafted.path),
            was=case.quote,
            now=shown,
            obstacle=obstacle if shown == nearest else "it holds a secret",
        )


def _list_sentences(chunks: Iterable[Chunk]) -> list[str]:
    return list(dict.fromkeys(one for chunk in chunks for one in split_sentences(chunk.text)))


def _find_successor(quote: Quote, before: list[str], after: list[str]) -> str:
    """The new sentence that is most like the quote, unless it is more like another that is gone."""
    old, new = set(before), set(after)
    nearest = quote.find_nearest(one for one in after if one not in old)
    gone = (one for one in before if one not in new and not quote.overlaps(one))
    # The first of equals is the nearest, so a tie goes against the quote.
    return nearest if Quote(nearest).find_nearest([*gone, quote]) is quote else ""


def _find_obstacle(case: DraftedCase, sentence: str, *, has_page: bool) -> str | None:
    if not sentence:
        return f"{case.source} {'has no new sentence like it' if has_page else 'is gone'}"
    was, now = list_words(flatten(case.quote)), list_words(sentence)
    if changes := pair_facts(was, now):
        pairs = (f"{one.was or 'nothing'} → {one.now or 'nothing'}" for one in changes)
        return f"a fact changed: {', '.join(pairs)}"
    if (lost := _list_own_names(was, now)) and (gained := _list_own_names(now, was)):
        return f"a name changed: {' '.join(lost)} → {' '.join(gained)}"
    asked = _list_own_names(list_words(case.question), now)
    if lacking := [name for name in asked if name in was]:
        return f"it lacks {' '.join(lacking)}, which the question names"
    if not has_answer(sentence, case.answer):
        return f"it lacks the answer, {case.answer}"
    return None


def _list_own_names(words: list[str], other: list[str]) -> list[str]:
    """The words with a capital inside a sentence that the other sentence lacks."""
    shared = {word.casefold() for word in other}
    return [word for word in words[1:] if word[0].isupper() and word.casefold() not in shared]


def describe_requoting(done: Requoting) -> list[Block]:
    """Each quote before and after, since only a reader can tell that the meaning stayed."""
    if not (done.requoted or done.left):
        return [Headline("No drafted case quotes words that the docs lack.", "pass")]
    text = f"Requoted {plural(len(done.requoted), 'case')}."
    if done.requoted:
        text += " Only you can tell that the meaning stayed."
    if done.left:
        text += f" {plural(len(done.left), 'case')} must be edited or dropped by hand."
    blocks: list[Block] = [Headline(text, "error")]
    for title, lost in (("Requoted:", done.requoted), ("Left as they were:", done.left)):
        if lost:
            blocks += [Heading(title), Cases(list(map(_show_lost_quote, lost)))]
    step = "See that each case is right for the new docs, then run `evalconf lock --bump`."
    return [*blocks, NextStep(step)]


def _show_lost_quote(lost: LostQuote) -> CaseEntry:
    lines = [("was", lost.was), ("now", lost.now), ("why", lost.obstacle or "")]
    lines.append(("case in", lost.file))
    shown = [(label, text) for label, text in lines if text]
    return CaseEntry(lost.id, lost.question, shown, tone="fail" if lost.obstacle else "error")
