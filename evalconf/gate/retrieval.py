"""Stage 2: does the candidate retrieve at least as well as the active snapshot?"""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cache, partial
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, Services, for_each, with_services
from evalconf.checks.grounding import Quote, is_match, split_sentences
from evalconf.core.case import Case
from evalconf.core.chunk import TOP, Hit
from evalconf.core.errors import IncompleteError, InputError
from evalconf.core.files import read_text
from evalconf.core.output import Output
from evalconf.core.result import Grade, Outcome
from evalconf.core.run import CallOptions, Trusted
from evalconf.core.secrets import secret_replacer
from evalconf.core.steps import Passage, Retrieval
from evalconf.core.text import excerpt, plural
from evalconf.gate.collection import OpenCollection, Progress
from evalconf.gate.report import (
    Figure,
    OutdatedCase,
    Quality,
    QuestionHits,
    SearchComparison,
    decide_outcome,
    describe_rule,
)
from evalconf.gate.sanity import ROUNDING
from evalconf.project.calibration import read_trust
from evalconf.project.fixtures import ChunkFinder, Fixture
from evalconf.project.loading import Project
from evalconf.project.questions import Question
from evalconf.project.settings import GatePolicy, Grounding
from evalconf.runs.evaluator import Evaluator
from evalconf.runs.graders.panel import Panel
from evalconf.stats.paired import ALPHA, Flips, Paired
from evalconf.stats.rates import Rate
from evalconf.store.snapshots import Snapshots

_KEPT_CHARACTERS = 240

_INSTRUCTION = (
    "Answer the question from the passages alone, in the question's language. "
    "Cite the passages that you use as [doc:REF]. If they do not hold the answer, say so."
)
_FIELDS = ("question", "retrieved")


class _SearchResults(Struct, frozen=True):
    """One snapshot's result for each question. A miss has no rank."""

    hits: list[list[Hit]]
    ranks: list[int | None]
    grounded: list[Outcome]  # empty without a judge


def check_retrieval(
    collection: OpenCollection,
    questions: Sequence[Question],
    candidate: str,
    active: str | None,
    progress: Progress,
    *,
    is_waived: bool,
) -> SearchComparison:
    """Ask both snapshots the eval set, and hold the difference to the gate's policy.

    Both are scored afresh, since a stored figure may be from other questions.
    """
    policy, top_k = collection.settings.gate, collection.settings.top_k
    grounding, notes = policy.grounding, []
    if grounding:
        judge = grounding.judge
        if not isinstance(trust := read_trust(collection.project, judge), Trusted):
            grounding = None
            notes.append(
                f"the judge '{judge}' is {trust.word}, so grounding was not judged: "
                f"`evalconf judge measure {judge}`"
            )
    new = _ask(collection, questions, candidate, grounding, progress)
    old = _ask(collection, questions, active, grounding, progress) if active else None
    found, grounded = _pair(questions, old or new, new)
    after = _measure_quality(new, found.table.after, grounded.table.after)
    before = _measure_quality(old, found.table.before, grounded.table.before) if old else None

    def retrieved(places: Iterable[int | str]) -> list[QuestionHits]:
        return [
            QuestionHits(
                questions[at].text,
                questions[at].expected,
                _shorten(old.hits[at] if old else []),
                _shorten(new.hits[at]),
            )
            for at in map(int, places)
        ]

    lost, gained = retrieved(found.broken), retrieved(found.fixed)
    unfound = [at for at, rank in enumerate(new.ranks) if not (rank or (old or new).ranks[at])]
    missed = retrieved(unfound)
    if lost or any(questions[at].case for at in unfound):
        docs = Fixture(collection.name, (), list(collection.snapshots.chunks(candidate)))
        mark = partial(_mark_if_gone, docs, ChunkFinder(docs))
        lost = [mark(questions[int(at)], one) for at, one in zip(found.broken, lost, strict=True)]
        missed = [mark(questions[at], one) for at, one in zip(unfound, missed, strict=True)]
    failing = [at for at, outcome in enumerate(new.grounded) if outcome == "fail"]
    ungrounded = [questions[int(at)].text for at in (grounded.broken if old else failing)]
    figures, reasons = _apply_policy(policy, top_k, before, after, found.table, grounded.table)
    p = found.table.p if old else None
    is_of_search = len(lost) > len(gained) and not any(one.is_gone for one in lost)
    if p is not None and is_of_search and p > ALPHA and not figures[0].holds:
        notes.append(
            f"{len(lost)} lost against {len(gained)} gained is too few to call the search worse in "
            f"general (p = {p:.2f}); read them, then mend the docs, set `tolerance` or `rule`, "
            "or waive the stage"
        )
    snapshots = [candidate, active] if active else [candidate]
    typos = _find_typos(collection.snapshots, snapshots, questions)
    return SearchComparison(
        outcome=decide_outcome(reasons, is_waived=is_waived),
        figures=figures,
        reasons=reasons,
        notes=notes + typos,
        top_k=top_k,
        before=before,
        after=after,
        lost=lost,
        gained=gained,
        missed=missed,
        ungrounded=ungrounded,
        likely_typos=typos,
        p=p,
    )


def _mark_if_gone(
    docs: Fixture, finder: ChunkFinder, question: Question, hits: QuestionHits
) -> QuestionHits:
    """Say so if the docs lack all that a question expects, and name its case."""
    if question.any_of:
        is_gone = not any(map(finder.chunks, question.any_of))
    else:
        is_gone = not any(question.is_at(one.source, one.ordinal, one.ref) for one in docs.chunks)
    if not (is_gone and question.case):
        return replace(hits, is_gone=is_gone)
    quotes = [one for one in question.any_of if isinstance(one, Quote)]
    refs = dict.fromkeys(hit.ref for hit in [*hits.before, *hits.after])
    chunks = (chunk for ref in refs for chunk in finder.chunks(ref))
    sentences = (one for chunk in chunks for one in split_sentences(chunk.text))
    nearest = secret_replacer()(quotes[0].find_nearest(sentences)) if quotes else ""
    case = OutdatedCase(
        id=question.case,
        origin=question.origin,
        question=question.text,
        expected=question.expected,
        is_quote=bool(quotes),
        nearest=excerpt(nearest, _KEPT_CHARACTERS),
    )
    return replace(hits, is_gone=True, case=case)


def _ask(
    collection: OpenCollection,
    questions: Sequence[Question],
    snapshot: str,
    grounding: Grounding | None,
    progress: Progress,
) -> _SearchResults:
    progress(f"asking {snapshot} {plural(len(questions), 'question')}")
    texts = [question.text for question in questions]
    hits = collection.backend.search(snapshot, texts, collection.settings.top_k)
    ranks = [question.find_rank(found) for question, found in zip(questions, hits, strict=True)]
    if grounding:
        progress(f"drafting and judging answers from {snapshot}")
        return _SearchResults(
            hits, ranks, _judge_answers(collection.project, grounding, texts, hits)
        )
    return _SearchResults(hits, ranks, [])


def _pair(questions: Sequence[Question], old: _SearchResults, new: _SearchResults) -> list[Flips]:
    """The hits, and the judge's verdicts. A question's id is its place."""
    clusters = {str(at): one.cluster for at, one in enumerate(questions) if one.cluster}
    found = ([("pass" if rank else "fail") for rank in side.ranks] for side in (old, new))
    return [
        Flips(zip(map(str, count()), *sides, strict=False), clusters or None)
        for sides in (found, (old.grounded, new.grounded))
    ]


def _measure_quality(answers: _SearchResults, hit_rate: Rate, grounded: Rate) -> Quality:
    mrr = sum(1 / rank for rank in answers.ranks if rank) / len(answers.ranks)
    designs = hit_rate.design, grounded.design
    return Quality(hit_rate, mrr, grounded if answers.grounded else None, designs)


def _apply_policy(
    policy: GatePolicy,
    top_k: int,
    before: Quality | None,
    after: Quality,
    found: Paired,
    grounded: Paired,
) -> tuple[list[Figure], list[str]]:
    figures, reasons, rule = [], [], policy.eval_rule

    def compare(label: str, name: str, table: Paired) -> None:
        old, new = table.before if before else None, table.after
        lost = table.broke if rule == "nothing_breaks" else table.broke - table.fixed
        holds = lost <= policy.tolerance * new.n + ROUNDING if old else new.k > 0
        holds = holds or bool(old and rule == "significant" and table.verdict() != "worse")
        limit = describe_rule(rule, policy.tolerance) if old else "nothing to compare with"
        figures.append(
            Figure(
                name=label,
                active=str(old or ""),
                candidate=str(new),
                limit=limit,
                holds=holds and new.n > 0,
            )
        )
        if not new.n:
            reasons.append(f"{name} is unknown: the judge applied to no answer")
        elif not (old or holds):
            reasons.append(
                f"{name} is {_describe_rate(new)}: the first snapshot answers no question"
            )
        elif not holds and rule == "nothing_breaks":
            reasons.append(f"{name} lost {plural(lost, 'question')}, and gained {table.fixed:,}")
        elif old and not holds:
            reasons.append(f"{name} dropped from {_describe_rate(old)} to {_describe_rate(new)}")

    rate = after.hit_rate
    compare(f"hit rate, top {top_k}", "hit_rate", found)
    if (floor := policy.min_hit_rate) is not None:
        holds = rate.k + ROUNDING >= floor * rate.n
        figures.append(
            Figure(
                name="minimum hit rate",
                active="",
                candidate=f"{rate.value:.1%}",
                limit=f"at least {floor:.1%}",
                holds=holds,
            )
        )
        if not holds:
            reasons.append(f"hit_rate {_describe_rate(rate)} is below min_hit_rate {floor:g}")
    figures.append(
        Figure(
            name="MRR",
            active=f"{before.mrr:.3f}" if before else "",
            candidate=f"{after.mrr:.3f}",
            limit="",
            holds=True,
        )
    )
    if after.grounded is not None:
        compare("grounded", "grounded_rate", grounded)
    return figures, [f"{reason} (eval-set)" for reason in reasons]


def _describe_rate(rate: Rate) -> str:
    return f"{rate.value:.3f} ({rate.k}/{rate.n})"


def _shorten(hits: Sequence[Hit]) -> list[Hit]:
    return [replace(hit, text=excerpt(hit.text, _KEPT_CHARACTERS)) for hit in hits]


def _judge_answers(
    project: Project, grounding: Grounding, questions: Sequence[str], hits: Sequence[Sequence[Hit]]
) -> list[Outcome]:
    """Draft an answer from each question's hits, and judge it. Equal hits get an equal verdict."""
    if unknown := set(project.config.judges[grounding.judge].sees) - set(_FIELDS):
        raise InputError(
            f"{project.place('judges', grounding.judge, 'sees')}: "
            f"the gate has no '{min(unknown)}' to show, only {' and '.join(_FIELDS)}"
        )
    grades = with_services(
        project, CallOptions(), partial(_draft_and_grade, project, grounding, questions, hits)
    )
    graded = zip(questions, grades, strict=True)
    if errors := [f"{excerpt(q, 60)}: {g.reason}" for q, g in graded if g.outcome == "error"]:
        raise IncompleteError(
            f"{len(errors)} of {len(grades)} answers could not be judged, so nothing was promoted",
            details=errors[:5],
            hint="run the command again; the calls that succeeded are cached",
            code="GATE_INCOMPLETE",
        )
    return [grade.outcome for grade in grades]


class _Drafter:
    """The target that answers a question from its hits. A case's id is its question's place."""

    def __init__(
        self,
        project: Project,
        grounding: Grounding,
        hits: Sequence[Sequence[Hit]],
        services: Services,
    ) -> None:
        self._system = (
            read_text(project.root / grounding.prompt) if grounding.prompt else _INSTRUCTION
        )
        self._requests, self._hits = services.model(project.model(grounding.model)).requests(), hits

    async def run(self, case: Case, caller: Caller) -> Output:
        question, hits = case.inputs["question"], self._hits[int(case.id)]
        passages = "\n\n".join(f"[doc:{hit.ref}] {hit.text}" for hit in hits)
        messages = [
            {"role": "system", "content": self._system},
            {"role": "user", "content": f"Passages:\n{passages}\n\nQuestion: {question}"},
        ]
        answer = await caller.respond(self._requests.make(messages), "draft")
        found = Retrieval(question, tuple(Passage(hit.ref, hit.text) for hit in hits))
        return replace(answer.as_output(), steps=(found,))


async def _draft_and_grade(
    project: Project,
    grounding: Grounding,
    questions: Sequence[str],
    hits: Sequence[Sequence[Hit]],
    services: Services,
) -> list[Grade]:
    judge, account = grounding.judge, Account(services)
    evaluator = Evaluator(
        _Drafter(project, grounding, hits, services), Panel(project, [judge], services)
    )
    grades = [Grade("fail", "nothing was retrieved")] * len(questions)

    async def grade(at: int) -> None:
        case = Case.of(str(at), {"question": questions[at]}, graders=(judge,))
        grades[at] = (await evaluator.attempt(case, Caller(account))).grades[judge]

    await for_each(services, (at for at, found in enumerate(hits) if found), grade)
    return grades


def _find_typos(
    snapshots: Snapshots, ids: Sequence[str], questions: Sequence[Question]
) -> list[str]:
    """Expectations that no chunk of either snapshot could meet."""
    digests: dict[str, set[str]] = {}
    for snapshot in ids:
        for figures in snapshots.figures(snapshot):
            digests.setdefault(figures.name, set()).add(figures.digest)

    @cache
    def places(source: str | None) -> set[tuple[str, int, str]]:
        return {
            (name, ordinal, ref)
            for name in ([source] if source else digests)
            for digest in digests[name]
            for ordinal, ref in snapshots.sources.refs(digest).items()
        }

    @cache
    def all_refs(source: str | None) -> set[str]:
        return {ref for _, _, ref in places(source)}

    typos = []
    for question in dict.fromkeys(question._replace(text="") for question in questions):
        source, ref = question.source, question.ref
        if source and source not in digests:
            typos.append(_describe_typo(f"expectedSource '{source}'", source, digests))
        elif ref and all_refs(source).isdisjoint((ref, f"{ref}#{TOP}")):
            typos.append(_describe_typo(f"expectedRef '{ref}'", ref, all_refs(source)))
        elif question.ordinals and not any(question.is_at(*at) for at in places(source)):
            typos.append(_describe_typo(f"the range of {question.expected}", "", ()))
    expected = (one for question in questions for one in question.any_of)
    for ref in dict.fromkeys(one for one in expected if not isinstance(one, Quote)):
        if ref not in all_refs(None) and not any(is_match(ref, one) for one in all_refs(None)):
            typos.append(_describe_typo(f"the expected ref '{ref}'", ref, all_refs(None)))
    return list(dict.fromkeys(typos))


def _describe_typo(what: str, written: str, valid: Iterable[str]) -> str:
    nearest = get_close_matches(written, list(valid), n=1)
    meant = f" for '{nearest[0]}'" if nearest else ""
    return f"{what} is in neither snapshot: likely a typo{meant}"
