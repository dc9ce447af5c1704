"""Which of the changes in the docs a case noticed, and so tests."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from evalconf.checks.grounding import split_sentences
from evalconf.core.chunk import bare_ref
from evalconf.core.facts import FactChange, flatten, list_words
from evalconf.core.secrets import secret_replacer
from evalconf.core.steps import Passage
from evalconf.gate.changes import GAP, SURE_MATCH, DocChange, DocChanges


class Notice(NamedTuple):
    """A case that changed its outcome, and so has noticed some change."""

    passages: Collection[Passage]  # those that differed for it
    words: str  # what it expects, and its graders' reasons


def mark_tested(
    changes: DocChanges, notices: Iterable[Notice], sources: Collection[str]
) -> DocChanges:
    """Mark the changes that these cases noticed, and put the untested ones first.

    Where a case was given several edits, it has noticed only the facts that it names.
    """
    finder = _ChangeFinder(changes.passages, sources)
    noticed: defaultdict[int, set[FactChange]] = defaultdict(set)
    for notice in notices:
        given: defaultdict[int, list[str]] = defaultdict(list)  # the texts that hold each change
        for passage in notice.passages:
            for at in finder.find(passage):
                given[at].append(passage.text)
        for at, texts in given.items():
            change = changes.passages[at]
            is_sole = len(given) == 1 and _is_one_edit(change)
            noticed[at].update(f for f in change.facts if is_sole or _names(notice, f, texts))
    marked = []
    for at, change in enumerate(changes.passages):
        tested = [fact for fact in change.facts if fact in noticed.get(at, ())]
        untested = [fact for fact in change.facts if fact not in tested]
        if untested or at not in noticed:
            marked.append(replace(change, facts=untested))
        if tested or (at in noticed and not untested):
            marked.append(replace(change, facts=tested, tested=True))
    return replace(changes, passages=sorted(marked, key=lambda change: change.tested))


class _ChangeFinder:
    """Finds the changes that lie in a passage, by their places in a list.

    An application with a search of its own may name a passage by its page, or as it likes.
    """

    def __init__(self, changes: Sequence[DocChange], sources: Collection[str]) -> None:
        self._changes, self._hide = changes, secret_replacer()
        self._pages = {*sources, *map(bare_ref, sources)}
        self._parts = [
            [_spaced_words(part) for part in f"{one.was}{GAP}{one.now}".split(GAP)]
            for one in changes
        ]
        self._by_name: defaultdict[str, set[int]] = defaultdict(set)
        for at, change in enumerate(changes):
            for name in (change.ref, change.source, bare_ref(change.source)):
                self._by_name[name].add(at)

    def find(self, passage: Passage) -> Iterator[int]:
        text = _spaced_words(self._hide(flatten(passage.text)))
        is_of_docs = passage.ref.partition("#")[0] in self._pages
        for at in self._by_name[passage.ref] if is_of_docs else range(len(self._changes)):
            parts = [part for part in self._parts[at] if part.strip() and part in text]
            if not text.strip():  # the target reports refs alone
                lies_in = passage.ref == self._changes[at].ref
            elif is_of_docs:
                lies_in = bool(parts)
            else:  # a few words, such as a heading or a bare price, may stand on any page
                lies_in = any(len(part.split()) >= SURE_MATCH or part == text for part in parts)
            if lies_in:
                yield at


def _is_one_edit(change: DocChange) -> bool:
    """Whether it touches at most one fact and one sentence."""
    was, now = (set(split_sentences(text)) for text in (change.was, change.now))
    return max(len(change.facts), len(was - now), len(now - was)) <= 1


def _names(notice: Notice, fact: FactChange, texts: Sequence[str]) -> bool:
    """Whether a case has a fact's old or new value, which stands only once in these passages.

    Its digits are enough, since the case may have a pattern.
    """
    for form, value in product((_join_words, _join_digits), (fact.was, fact.now)):
        sought = form(value)
        is_named = sought and sought in form(notice.words)
        if is_named and all(form(text).count(sought) <= 1 for text in texts):
            return True
    return False


@lru_cache(maxsize=256)
def _join_words(text: str) -> str:
    """A form in which `45` is no part of `45 euros`, which is one word."""
    return "".join(f"<{word.casefold()}>" for word in list_words(flatten(text)))


@lru_cache(maxsize=256)
def _join_digits(text: str) -> str:
    return "".join(f"<{digits}>" for digits in re.findall(r"\d+", text))


def _spaced_words(line: str) -> str:
    """A form in which `5 days` is no part of `15 days`."""
    return f" {' '.join(list_words(line))} "
