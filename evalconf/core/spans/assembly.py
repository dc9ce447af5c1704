"""The spans of one trace, put together: what was asked, what was done, and what was answered.

A tool call may be known from a model's reply, from the history of a later call, and from a span
of its own. It becomes one step.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import (
    Conversation,
    clean_text,
    first_of,
    last_text,
    plain_json,
    read_passages,
)
from evalconf.core.spans.span import (
    ANSWER_KEYS,
    QUESTION_KEYS,
    SECOND,
    TraceSpan,
    decode_payload,
    find_text_said,
    read_function_arguments,
    read_prompt_messages,
    read_reply_messages,
    read_tool_result,
    without_unknown,
)
from evalconf.core.steps import Message, Retrieval, Step, ToolCall

Mark = tuple[str, str]

_PERFECT_FIT = 4  # the same name, id and arguments
_DOCUMENT_KEYS = ("documents", "output", "outputs", "results", "nodes", "docs", "result")


@dataclass(eq=False)
class Thread:
    """The model calls of one conversation. A trace may hold several, as of a sub-agent."""

    conversation: Conversation
    marks: list[Mark] = field(default_factory=list)
    replies: list[tuple[TraceSpan, Conversation]] = field(default_factory=list)  # of each call

    @property
    def last_call(self) -> TraceSpan:
        return self.replies[-1][0]

    @property
    def answer(self) -> str | None:
        """What the last call said. An earlier text would be the answer to something else."""
        steps = self.replies[-1][1].steps
        texts = [s.text for s in steps if isinstance(s, Message) and s.role == "assistant"]
        return texts[-1] if texts else None


def list_repeated_parts(steps: Sequence[Step]) -> list[Mark]:
    """What a later call repeats of a conversation.

    The system prompt may change, results come later, and text beside a call is often left out.
    """
    found: list[Mark] = []
    for step in steps:
        if isinstance(step, ToolCall):
            if found and found[-1][0] == "assistant":
                found.pop()
            found.append(("tool", step.name + canonical_json(step.arguments).decode()))
        elif isinstance(step, Message) and step.role in ("user", "assistant"):
            found.append((step.role, step.text.strip()))
    return found


def read_threads(calls: Iterable[TraceSpan], unread: list[str]) -> list[Thread]:
    """Join model calls into conversations. The one that was added to last comes last.

    What is not understood is added to `unread`.
    """
    threads: dict[Thread, None] = {}
    by_opening: dict[Mark, dict[Thread, None]] = defaultdict(dict)
    for call in calls:
        prompt, asked = _read(call, "input", unread)
        reply, replied = _read(call, "output", unread)
        if call.is_cut and asked.steps and not (replied.steps or call.error):
            unread.append(
                f"the output of {call.name or 'a model call'} was dropped by a limit on the "
                "number of attributes; raise OTEL_ATTRIBUTE_COUNT_LIMIT"
            )
        if not (asked.steps or replied.steps):
            continue
        own = list_repeated_parts(asked.steps)
        alike = reversed(by_opening[own[0]]) if own else ()
        repeated = (t for t in alike if t.marks and own[: len(t.marks)] == t.marks)
        if thread := next(repeated, None):
            thread.conversation = asked
        elif threads and (call.continues or _lacks_history(asked.steps)):
            thread = next(reversed(threads))
            thread.conversation.add(_new_messages(prompt, thread))
        else:
            thread = Thread(asked)
        thread.conversation.add(reply)
        thread.marks = list_repeated_parts(thread.conversation.steps)
        thread.replies.append((call, replied))
        for ordered in (threads, *(by_opening[mark] for mark in thread.marks[:1])):
            ordered.pop(thread, None)
            ordered[thread] = None
    return list(threads)


def _new_messages(prompt: list[object], thread: Thread) -> list[object]:
    """A prompt without the history may still begin with the calls that it brings results for."""
    called = {
        mark for mark in list_repeated_parts(thread.replies[-1][1].steps) if mark[0] == "tool"
    }

    def is_repeated(message: object) -> bool:
        own = list_repeated_parts(Conversation([message]).steps)
        return bool(own) and called.issuperset(own)

    return list(dropwhile(is_repeated, (one for one in prompt if lookup(one, "role") != "system")))


def _read(call: TraceSpan, side: str, unread: list[str]) -> tuple[list[object], Conversation]:
    try:
        if side == "output":
            messages = read_reply_messages(call.output)
        else:
            messages = read_prompt_messages(call.input)
            # OpenAI's response repeats the system prompt, which some SDKs log only there.
            if system := lookup(decode_payload(call.output), "instructions"):
                messages = read_prompt_messages({"system": system, "messages": messages})
        return messages, Conversation(messages)
    except UndecidedError as error:
        unread.append(f"the {side} of {call.name or 'a model call'}: {error}")
        return [], Conversation([])


def _lacks_history(steps: Sequence[Step]) -> bool:
    roles = {step.role for step in steps if isinstance(step, Message)}
    return "user" not in roles and ("tool" in roles or "system" not in roles)


class AssembledTrace(NamedTuple):
    """What a trace's spans come to: the question, the answer and the steps between."""

    input: str | None
    answer: str | None
    steps: list[Step]
    start: int
    seconds: float | None
    calls: list[TraceSpan]  # to models
    tokens_in: int | None
    tokens_out: int | None
    error: str | None  # why the application as a whole failed
    fields: dict[str, Any]
    unread: list[str]  # what was not understood, and so is missing from the steps

    @property
    def has_content(self) -> bool:
        """Whether any text was captured. Without that, spans still name their tools."""
        said = (not isinstance(s, ToolCall) or s.arguments or s.result for s in self.steps)
        return bool(self.input or self.answer or self.unread or any(said))


class _Tree:
    def __init__(self, spans: Iterable[TraceSpan]) -> None:
        ordered = sorted(_with_events(spans), key=lambda span: (span.turn, span.start))
        self.by_id = {span.id: span for span in ordered}
        for span in ordered:
            self._count_once(span)
        calls = [span for span in self.by_id.values() if span.kind == "model"]
        for outer, inner in pairwise(calls):
            # An SDK's own span of a call may stand beside that of its instrumentation.
            is_same = inner.tokens_in == outer.tokens_in and inner.end <= outer.end
            if is_same and outer.input and not (inner.input or inner.output):
                self.by_id[inner.id] = replace(inner, kind="other")

    def ancestors(self, span: TraceSpan) -> Iterator[TraceSpan]:
        """The nearest first."""
        seen = {span.id}
        while span.parent in self.by_id and span.parent not in seen:
            span = self.by_id[span.parent]
            seen.add(span.id)
            yield span

    def _count_once(self, span: TraceSpan) -> None:
        """Two libraries that trace the same call put one span inside the other."""
        if span.kind == "tool":
            outer = self.by_id.get(span.parent)
            if outer and (outer.kind, outer.name) == ("tool", span.name):
                self.by_id[span.id] = replace(span, kind="other")
        elif span.kind == "model":
            outer = next((one for one in self.ancestors(span) if one.kind != "other"), None)
            if outer is None or outer.kind != "model":
                return
            if isinstance(decode_payload(span.input), list | dict) or not outer.input:
                self.by_id[outer.id] = replace(outer, kind="other")
                return
            self.by_id[span.id] = replace(span, kind="other")
            if span.tokens_in:
                counted = replace(outer, tokens_in=span.tokens_in, tokens_out=span.tokens_out)
                self.by_id[outer.id] = counted


def assemble_trace(spans: Iterable[TraceSpan]) -> AssembledTrace:
    spans = list(spans)
    scores = [span for span in spans if span.kind == "score"]
    tree, unread = _Tree(span for span in spans if span.kind != "score"), list[str]()
    spans = list(tree.by_id.values())
    calls = [span for span in spans if span.kind == "model"]
    threads = read_threads(calls, unread)
    outer = _find_outer_spans(tree, threads)
    question = next(
        filter(None, (find_text_said(s.input, "user", QUESTION_KEYS) for s in outer)), None
    )
    answer = next(filter(None, (_answer(span, threads) for span in outer)), None)
    if main := _main_thread(tree, threads, answer):
        conversation = main.conversation
        if answer is None or answer.strip() == (main.answer or "").strip():
            answer = main.answer
    else:
        question, answer = question or _whole(outer, "input"), answer or _whole(outer, "output")
        conversation = _read_outer_conversation(outer, question, answer)
    actions = read_actions(spans, threads, main, unread)
    steps = with_actions(conversation.steps, conversation.call_ids, actions)
    question = question or last_text(steps, "user")
    if answer is None and main:  # a structured answer is given by calling a tool
        answer = _whole(outer[:1], "output")
    start = min(filter(None, (span.start for span in spans)), default=0)
    end = max((span.end for span in spans), default=0)
    counted = [call for call in calls if call.tokens_in or call.tokens_out] or [
        span for span in outer if span.tokens_in
    ][:1]
    return AssembledTrace(
        input=question and clean_text(question),
        answer=answer and clean_text(answer),
        steps=steps,
        start=start,
        seconds=round((end - start) / SECOND, 3) if 0 < start < end else None,
        calls=calls,
        tokens_in=sum(span.tokens_in or 0 for span in counted) if counted else None,
        tokens_out=sum(span.tokens_out or 0 for span in counted) if counted else None,
        error=next((span.error for span in (*outer[:1], *calls[-1:]) if span.error), None),
        fields=_merge_fields([*spans, *scores], outer),
        unread=unread,
    )


def _with_events(spans: Iterable[TraceSpan]) -> Iterator[TraceSpan]:
    """Messages that came as log records go into their call, or stand for it until it comes."""
    own: dict[str, TraceSpan] = {}
    events = defaultdict(list)
    for span in spans:
        if span.kind == "event":
            events[span.parent].append(span)
        else:
            own[span.id] = span
    for parent, listed in events.items():
        listed.sort(key=lambda event: event.start)
        first, last = listed[0], listed[-1]
        call = own.get(parent) or TraceSpan(
            trace=first.trace,
            id=parent,
            parent="",
            kind="model",
            name="",
            start=first.start,
            end=last.end,
        )
        taken = [event.input for event in listed if event.input]
        asked = taken[0] if len(taken) == 1 else [one for many in taken for one in as_list(many)]
        reply = next((event.output for event in listed if event.output), None)
        own[parent] = replace(call, input=call.input or asked, output=call.output or reply)
    return iter(own.values())


def _find_outer_spans(tree: _Tree, threads: list[Thread]) -> list[TraceSpan]:
    """The spans that enclose all the work, the outermost first. They speak for the application."""
    inner = [call for thread in threads for call in (thread.replies[0][0], thread.last_call)]
    if not inner:
        others = [span for span in tree.by_id.values() if span.kind == "other"]
        tops = [span for span in others if span.parent not in tree.by_id]
        below = [span for span in others if tops and span.parent == tops[0].id]
        return tops[:1] + (below if len(below) == 1 else [])
    chains = [{span.id for span in tree.ancestors(call)} for call in inner]
    shared = set.intersection(*chains)
    return [s for s in tree.ancestors(inner[-1]) if s.id in shared and s.kind == "other"][::-1]


def _answer(span: TraceSpan, threads: list[Thread]) -> str | None:
    """A model's JSON that the application passes on is the answer whole, not one of its fields."""
    given = decode_payload(span.output)
    same = (t.answer for t in threads if t.answer and decode_payload(t.answer) == given)
    return next(same, None) or find_text_said(given, "assistant", ANSWER_KEYS)


def _main_thread(tree: _Tree, threads: list[Thread], answer: str | None) -> Thread | None:
    """The one that wrote the answer, or else the last that no tool started."""

    def fit(thread: Thread) -> tuple[bool, bool]:
        wrote = bool(answer and thread.answer and thread.answer.strip() in answer)
        return all(span.kind == "other" for span in tree.ancestors(thread.last_call)), wrote

    return max(reversed(threads), key=fit, default=None)


def _whole(outer: list[TraceSpan], side: str) -> str | None:
    """As JSON, where an input or an output is structured and holds no messages."""
    values = (read_function_arguments(getattr(span, side)) for span in outer)
    found = next((v for v in values if isinstance(v, dict) and v and "messages" not in v), None)
    return None if found is None else as_text(found)


def _read_outer_conversation(
    outer: list[TraceSpan], question: str | None, answer: str | None
) -> Conversation:
    """Where no model call was traced, an agent's own input and output may hold the messages."""
    for span in outer:
        for value in map(read_function_arguments, (span.output, span.input)):
            with suppress(UndecidedError):
                found = Conversation(lookup(value, "messages") or value)
                if last_text(found.steps, "user") is not None:
                    if answer and found.steps[-1] != Message("assistant", answer):
                        found.add([("assistant", answer)])
                    return found
    return Conversation([pair for pair in (("user", question), ("assistant", answer)) if pair[1]])


def _merge_fields(spans: list[TraceSpan], outer: list[TraceSpan]) -> dict[str, Any]:
    """Tags, scores and metadata add up. Where spans disagree, the outermost is right."""
    fields: dict[str, Any] = {}
    for span in reversed([*outer, *spans]):
        metadata = fields.get("metadata", {}) | span.fields.get("metadata", {})
        fields |= span.fields | without_unknown(metadata=metadata)
    for name in ("tags", "scores"):
        listed = [one for span in spans for one in as_list(span.fields.get(name))]
        fields |= without_unknown(**{name: list({as_text(one): one for one in listed}.values())})
    by_name = defaultdict(list)
    for one in fields.get("scores", ()):
        by_name[one.get("name", "")].append(one.get("value"))
    fields |= without_unknown(score={name: v if v[1:] else v[0] for name, v in by_name.items()})
    given = next((value for span in outer if (value := read_function_arguments(span.input))), None)
    if isinstance(given, dict) and len(given) > 1:
        fields["arguments"] = {key: value for key, value in given.items() if key != "messages"}
    return fields


@dataclass
class TimedStep:
    """A step, with the turn and the start of its span, by which steps are put in order."""

    when: tuple[int, int]
    step: Step
    call_id: str | None = None


def read_actions(
    spans: Sequence[TraceSpan], threads: Sequence[Thread], main: Thread | None, unread: list[str]
) -> list[TimedStep]:
    """The trace's tool calls and retrievals, in the order in which they happened."""
    actions = [
        action for thread in threads for action in _list_calls_asked_for(thread, thread is main)
    ]
    actions.sort(key=lambda action: action.when)
    not_run = [action for action in actions if isinstance(action.step, ToolCall)]
    for span in spans:
        try:
            if span.kind == "retrieval" and span.output is not None:
                actions.append(TimedStep((span.turn, span.start), _retrieval(span)))
            elif span.kind == "tool":
                run = TimedStep((span.turn, span.start), _tool_call(span), span.call_id)
                if (at := _find(run, not_run, by_name=True)) is None:
                    actions.append(run)
                else:
                    asked = not_run.pop(at)
                    asked.step = _join_steps(asked.step, run.step)
        except UndecidedError as error:
            unread.append(f"{span.name or span.kind}: {error}")
    return sorted(actions, key=lambda action: action.when)


def with_actions(
    steps: Sequence[Step], call_ids: dict[int, str], actions: Sequence[TimedStep]
) -> list[Step]:
    """A conversation's steps, with the trace's tool calls and retrievals set in.

    It goes backwards, because earlier turns of the history may hold the same calls.
    """
    merged = list(steps)
    places = [at for at in reversed(range(len(steps))) if isinstance(steps[at], ToolCall)]
    listed = [TimedStep((0, 0), steps[at], call_ids.get(at)) for at in places]
    before: dict[int, list[Step]] = {}
    cursor = len(steps) - _is_reply(steps, len(steps) - 1)
    for action in reversed(actions):
        if (found := _find(action, listed, by_name=False)) is not None:
            at, _ = places.pop(found), listed.pop(found)
            merged[at], cursor = _join_steps(steps[at], action.step), min(cursor, at)
        elif isinstance(action.step, Message) and _is_reply(steps, cursor - 1):
            cursor -= 1
        elif action.step not in steps[cursor:] or not isinstance(action.step, Message):
            before.setdefault(cursor, []).insert(0, action.step)
    return [s for at in range(len(steps) + 1) for s in (*before.get(at, ()), *merged[at : at + 1])]


def _is_reply(steps: Sequence[Step], at: int) -> bool:
    return at >= 0 and isinstance(step := steps[at], Message) and step.role == "assistant"


def _list_calls_asked_for(thread: Thread, is_main: bool) -> Iterator[TimedStep]:
    whole = thread.conversation
    answered = [
        TimedStep((0, 0), whole.steps[at], whole.call_ids.get(at))
        for at in range(0 if is_main else len(whole.steps))
        if isinstance(whole.steps[at], ToolCall)
    ]
    for call, reply in thread.replies:
        has_calls = any(isinstance(step, ToolCall) for step in reply.steps)
        for at, step in enumerate(reply.steps):
            action = TimedStep((call.turn, call.start), step, reply.call_ids.get(at))
            if (found := _find(action, answered, by_name=False)) is not None:
                action.step = answered.pop(found).step
            if isinstance(step, ToolCall) or (is_main and has_calls):
                yield action


def _find(wanted: TimedStep, among: Sequence[TimedStep], *, by_name: bool) -> int | None:
    """The first that is the same call: by its id, else by its arguments, else by its name."""
    if not isinstance(call := wanted.step, ToolCall):
        return None
    best, best_fit = None, 0 if by_name else 1
    for at, other in enumerate(among):
        if not isinstance(other.step, ToolCall):
            continue
        same_id = wanted.call_id is not None and wanted.call_id == other.call_id
        if other.step.name != call.name or (wanted.call_id and other.call_id and not same_id):
            fit = int(same_id)
        else:
            fit = 1 + 2 * same_id + (other.step.arguments == call.arguments)
        if fit == _PERFECT_FIT:
            return at
        if fit > best_fit:
            best, best_fit = at, fit
    return best


def _join_steps(call: Step, again: Step) -> Step:
    """The result is the one that the model saw, where that is known."""
    assert isinstance(call, ToolCall) and isinstance(again, ToolCall)
    result = again.result if call.result is None else call.result
    return replace(
        call,
        arguments=call.arguments or again.arguments,
        result=result,
        error=call.error or again.error,
        parallel=call.parallel or again.parallel,
    )


def _tool_call(span: TraceSpan) -> ToolCall:
    given, (result, failed) = read_function_arguments(span.input), read_tool_result(span.output)
    if given is not None and not isinstance(given, dict):
        given = {"input": given}
    result = span.error or None if result is None else result
    return ToolCall(
        span.name, plain_json(given or {}), plain_json(result), failed or span.error is not None
    )


def _retrieval(span: TraceSpan) -> Retrieval:
    found: Any = decode_payload(span.output)
    if isinstance(found, dict) and (inner := first_of(found, _DOCUMENT_KEYS)) is not None:
        found = inner
    query = find_text_said(span.input, "user", QUESTION_KEYS) or span.input
    return Retrieval(None if query is None else as_text(query), read_passages(found) or ())
