"""Capture: an application's own model calls go through the recording, cache, budget and limits.

The application sends each live request itself, with its own key, proxy and retries. So it gets
the provider's own bytes, streams and errors, and evalconf decides only whether a request goes out.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import orjson
from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.captured_model import CapturedCall, find_model, read_captured_call
from evalconf.calls.conversation import (
    CapturedConversation,
    Parts,
    describe_difference,
    what_is_asked,
    without_files,
)
from evalconf.calls.errors import (
    CallError,
    GivenUpError,
    NotStoredError,
    RejectedError,
    classify_error,
)
from evalconf.calls.request import Request
from evalconf.calls.traffic import GIVEN_UP, KEY_VARIABLES, ProviderReply, ProviderRequest, Send
from evalconf.core import limits
from evalconf.core.errors import UndecidedError
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Origin, RawReply, Response, add_costs
from evalconf.core.redaction import Redactor
from evalconf.core.secrets import safe_message, secret_hider, with_texts
from evalconf.core.settings import ModelEntry
from evalconf.core.steps import ModelCall, Step
from evalconf.core.text import excerpt, make_json_safe, storable

_LEAST_SETTLED_FIRST: tuple[Origin, ...] = ("live", "cached", "recorded")
# To give a call up sooner is a choice, and later it is a time limit.
_IMPATIENT_SECONDS = 5
# The same where the answer then owes nothing to a model. Deadlines come in whole seconds.
_GUARD_SECONDS = 0.9
_BORROWED_WORDS = 4  # in a row, which show that an answer was made from a reply
_REPLAYED_WAIT_SECONDS = 30  # for a call to be given up again, beyond what that took at first
_STRAY = (
    "a model call came from a thread that belongs to no case, or a task that outlived its own; "
    "start the thread with `contextvars.copy_context().run`, or await the task"
)


class Capture:
    """The model calls of one attempt. It answers each, and then says what they add up to."""

    def __init__(self, caller: Caller, by: str, models: Mapping[str, ModelEntry]) -> None:
        """`by` is the target's name. An entry of `models` gives its model a price and limits."""
        self._caller, self._by, self._models = caller, by, models
        self._under_way: set[asyncio.Task[Any]] = set()
        self._has_ended = asyncio.Event()
        self.restart()

    def restart(self) -> None:
        """Forget the calls so far, because the application starts on the attempt anew."""
        for task in self._under_way:
            task.cancel()
        self._calls: list[CapturedCall] = []
        self._seen: set[tuple[str, bytes]] = set()
        self._answered: set[tuple[str, bytes]] = set()  # of those parts
        self._draws: dict[bytes, set[int]] = {}  # of each request, those that were not refused
        self._failed: dict[bytes, tuple[Request, Response]] = {}  # and never answered, by key
        self._strays: list[CapturedCall] = []
        self._has_strays = False
        self._stray_refusal: str | None = None

    @property
    def has_calls(self) -> bool:
        return bool(self._calls or self._has_strays)

    def note_stray(self, refusal: str | None = None) -> None:
        """A call that belongs to no case was made meanwhile, and may have been this attempt's."""
        self._has_strays = True
        self._stray_refusal = self._stray_refusal or refusal

    async def answer(
        self, request: ProviderRequest, send: Send, *, is_stray: bool = False
    ) -> ProviderReply | None:
        """Give the reply that the application is to get, or else call `send` and give None.

        It never raises. What keeps a request back reaches the application as an HTTP error, and
        ends the attempt whatever the application makes of that. Give it a task of its own, which
        is cancelled when the attempt ends.
        """
        if (call := read_captured_call(request, send)) is None:
            with suppress(UndecidedError):  # the application has got the error
                await send()
            return None
        (self._strays if is_stray else self._calls).append(call)
        task = asyncio.current_task()
        assert task is not None
        self._under_way.add(task)
        with suppress(asyncio.CancelledError):
            await self._respond(call, is_stray)
        self._under_way.discard(task)
        if call.sent_at is not None:
            return None
        stored = call.response or call.failure
        if stored and (raw := stored.raw) and raw.status:
            return _as_reply(raw)
        return _as_reply(_error_body(400, str(call.error or "the attempt has ended")))

    async def follow(self, application: Awaitable[Response]) -> Response:
        """Await the application's response, and add to it what its model calls show."""
        try:
            try:
                response = await application
            except UndecidedError as error:
                self._raise_for_failed_calls(None)
                error.steps = error.steps or self._steps_so_far()
                raise
            self._has_ended.set()
            if self._under_way:
                await asyncio.wait(self._under_way, timeout=limits.PYTHON_TARGET_SECONDS)
            self._raise_for_failed_calls(response)
            self.record_failures()
            return self._complete(response) if self.has_calls else response
        finally:
            for task in self._under_way:
                task.cancel()

    def raise_for_refusal(self) -> None:
        """Raise what kept any of the requests from going out."""
        self._raise_for_failed_calls(None)

    def record_failures(self) -> None:
        """The application has coped with them. A replay takes the same way only if they recur."""
        for request, failure in self._failed.values():
            self._caller.record(request, self._by, failure)

    async def _respond(self, call: CapturedCall, is_stray: bool) -> None:
        model = find_model(self._caller.services, call, self._models)
        shared = call.hash_request()
        # A request that is made again gets a reply of its own, as it would in production.
        draws = (model.stray_draws if is_stray else self._draws).setdefault(shared.digest(), set())
        draw = next(number for number in count() if number not in draws)
        is_sampled = call.protocol != "embeddings"
        if is_sampled:
            draws.add(draw)
            shared.update(b"%d %d" % (0 if is_stray else self._caller.repeat, draw))
        if not is_stray:
            call.new = call.parts_beyond(self._seen)
            self._seen.update(call.encoded.items())
        request = Request(
            service=model,
            payload=call,
            json=call.request.body,
            key=shared.digest()[:16],
            # Two conversations that open alike each keep their own replies.
            scope=self._caller.case_id.encode() if is_sampled and not is_stray else b"",
            asked=lambda: _as_recorded(call.parts_beyond(self._answered)),
            cannot_go=_no_key(call) if call.has_placeholder else None,
        )
        try:
            call.response = await self._caller.respond_to_application(request, self._by)
        except Exception as error:  # it is raised when the attempt ends
            draws.discard(draw)
            call.error = self._explain(error, call)
            if call.sent_at is not None:
                call.failure = _describe_failure(call, time.monotonic() - call.sent_at)
            elif isinstance(error, NotStoredError) and not is_stray:
                await self._replay_failure(call, request)
            if call.failure and not is_stray:
                self._failed[request.key] = request, call.failure
        else:
            self._answered.update(call.encoded.items())
            self._failed.pop(request.key, None)
        call.ended_at = time.monotonic()

    async def _replay_failure(self, call: CapturedCall, request: Request) -> None:
        failure = self._caller.recorded_failure(request, self._by)
        if not (failure and failure.raw):
            return
        if failure.raw.status:
            call.failure, call.error = (
                failure,
                classify_error(failure.raw.status, failure.raw.body, {}),
            )
            return
        with suppress(TimeoutError):
            seconds = (failure.latency or 0) + _REPLAYED_WAIT_SECONDS
            await asyncio.wait_for(self._has_ended.wait(), seconds)
            call.failure, call.error = failure, GivenUpError(GIVEN_UP)

    def _explain(self, error: Exception, call: CapturedCall) -> Exception:
        if not isinstance(error, NotStoredError):
            return error
        recorded = self._caller.recorded_requests(self._by)
        difference = describe_difference(_as_recorded(call.parts), recorded) if recorded else None
        return NotStoredError(f"{difference}; {error}") if difference else error

    def _raise_for_failed_calls(self, answer: Response | None) -> None:
        """An answer that was made without the model says nothing of the application's quality.

        There is no `answer` where the application raised, which then is the error to show.
        """
        calls = [*self._calls, *self._strays]
        failed = [(at, call, call.error) for at, call in enumerate(calls) if call.error]
        for at, call, error in sorted(failed, key=lambda one: isinstance(one[2], UndecidedError)):
            if not isinstance(error, UndecidedError):
                raise error
            if not (call.failure and (answer is None or _is_made_good(calls, at, answer))):
                cause = excerpt(storable(safe_message(str(error))), 500)
                failure = CallError(f"its call of {call.model or 'a model'} failed: {cause}")
                failure.steps = self._steps_so_far()
                raise failure
        if self._stray_refusal:
            raise CallError(f"a model call that may be its own failed: {self._stray_refusal}")

    def _steps_so_far(self) -> tuple[Step, ...]:
        return with_texts(self._sum_up(), secret_hider()).steps

    def _sum_up(self) -> Response:
        """The calls' steps and totals. It also tells the caller what the models were given."""
        conversation, has_chat = CapturedConversation(), False
        figures: list[ModelCall] = []
        cost: float | None = 0.0
        for call in self._calls:
            if is_chat := call.protocol != "embeddings":
                conversation.add_request(call.new)
            if response := call.response:
                figures.append(_figures_of(call.model, response))
                cost = add_costs(cost, response.cost)
                if is_chat:
                    conversation.add_reply(response, figures[-1])
                    has_chat = True
        if has_chat:
            prompt = canonical_json(conversation.prompt()).decode()
            self._caller.prompt = secret_hider()(prompt).encode()
        return Response(
            "",
            tokens_in=sum(one.tokens_in or 0 for one in figures) or None,
            tokens_out=sum(one.tokens_out or 0 for one in figures) or None,
            cost=None if self._has_strays else cost,
            steps=tuple(conversation.steps),
            reported=has_chat,
            unread=_STRAY if self._has_strays else conversation.unread,
            calls=tuple(figures),
        )

    def _complete(self, own: Response) -> Response:
        found = self._sum_up()
        replies = [call.response for call in (*self._calls, *self._strays) if call.response]
        origins = {reply.origin for reply in replies}
        # The output took as long as its calls did when they were first made.
        saved = sum(reply.latency or 0 for reply in replies if reply.origin != "live")
        # An application may know of more than its model calls. Its spans tell of those alone.
        told = None if own.from_spans else own.cost
        costs = [cost for cost in (told, found.cost) if cost is not None]
        whole = replace(
            own,
            latency=round((own.latency or 0) + saved, 4),
            tokens_in=found.tokens_in,
            tokens_out=found.tokens_out,
            cost=max(costs, default=None),
            origin=next((one for one in _LEAST_SETTLED_FIRST if one in origins), "cached"),
            calls=found.calls,
            is_captured=True,
        )
        if own.from_spans:
            whole = _merge_with_spans(whole, found)
        elif not (own.reported or found.reported):
            whole = replace(whole, unread=own.unread or found.unread)
        elif not own.reported:
            whole = replace(whole, steps=found.steps, reported=True, unread=found.unread)
        last = self._find_passed_on(own.text.strip())
        if last is None or own.unfinished:
            return whole
        if last.raw and last.raw.fault:
            failure = CallError(last.raw.fault)
            failure.steps = with_texts(whole, secret_hider()).steps
            raise failure
        return replace(whole, truncated=True) if last.truncated else whole

    def _find_passed_on(self, output: str) -> Response | None:
        """The reply that is the output, but for an addition such as a signature.

        With any other, the application may well have coped in its own way.
        """
        for call in reversed(self._calls):
            if call.protocol != "embeddings" and call.response:
                said = call.response.text.strip()
                if said in output and (said or not output):
                    return call.response if 2 * len(said) >= len(output) else None
        return None


def _is_made_good(calls: list[CapturedCall], at: int, answer: Response) -> bool:
    """Whether the answer still tells of the application, although this of its calls failed."""
    call = calls[at]
    if isinstance(call.error, RejectedError):  # it may have shortened its request, or done without
        return _has_coped(calls, at, answer)
    if isinstance(call.error, GivenUpError):
        patience = _IMPATIENT_SECONDS if _has_coped(calls, at, answer) else _GUARD_SECONDS
        if call.sent_at is None or call.ended_at - call.sent_at < patience:
            return True
        # As when a guardrail that runs beside it trips.
        if any(one.response and call.sent_at < one.ended_at < call.ended_at for one in calls):
            return True
    # A retry, or a fallback to another model.
    asked = what_is_asked(call.parts)
    return any(one.response and what_is_asked(one.parts) == asked for one in calls[at + 1 :])


def _has_coped(calls: list[CapturedCall], at: int, answer: Response) -> bool:
    """Whether the application went on after this failed call, rather than apologise."""
    return (
        calls[at].sent_at is None  # a failure is recorded only where it was coped with
        or bool(answer.unfinished)
        or any(one.response for one in calls[at + 1 :])
        or any(_draws_on(answer.text, one.response.text) for one in calls if one.response)
    )


def _draws_on(answer: str, reply: str) -> bool:
    """Whether an answer has words of a reply, which may be JSON."""
    own, given = (re.findall(r"\w+", text) for text in (answer, reply))
    size, spaced = min(_BORROWED_WORDS, len(own), len(given)), f" {' '.join(given)} "
    runs = (" ".join(own[at : at + size]) for at in range(len(own) - size + 1))
    return bool(size) and any(f" {run} " in spaced for run in runs)


def _describe_failure(call: CapturedCall, seconds: float) -> Response:
    if isinstance(call.error, GivenUpError):
        raw = RawReply("", "", status=0)
    elif (reply := call.reply) and reply.status >= 400:
        kind = reply.headers.get("content-type", "application/json")
        raw = RawReply(reply.body.decode("utf-8", "replace"), kind, status=reply.status)
    else:
        raw = _error_body(503, storable(safe_message(str(call.error))))
    return Response("", latency=round(seconds, 4), raw=raw)


def _merge_with_spans(own: Response, found: Response) -> Response:
    """Spans stay the source of the steps where they show an action that no model asked for."""
    called = Counter(call.name for call in found.as_output().tool_calls)
    traced = replace(own, retrieved=None).as_output()
    unasked = Counter(call.name for call in traced.tool_calls) - called
    if unasked or traced.passages is not None or not found.reported:
        return own
    failed = [(call.name, call.arguments) for call in traced.tool_calls if call.error]
    steps = tuple(
        replace(step, error=True)
        if (getattr(step, "name", None), getattr(step, "arguments", None)) in failed
        else step
        for step in found.steps
    )
    return replace(own, steps=steps, reported=True, unread=found.unread)


def _no_key(call: CapturedCall) -> str:
    protocol = call.protocol if call.protocol in KEY_VARIABLES else "openai"
    return f"{KEY_VARIABLES[protocol][0]} is not set"


def _error_body(status: int, cause: str) -> RawReply:
    kind = "invalid_request_error" if status < 500 else "api_error"
    error = {"type": kind, "code": status, "message": f"evalconf: {cause}"}
    body = orjson.dumps({"type": "error", "error": error}).decode()
    return RawReply(body, "application/json", status=status)


def _as_reply(raw: RawReply) -> ProviderReply:
    """With the header that keeps an SDK from trying an error again."""
    headers = {"content-type": raw.content_type, "x-should-retry": "false"}
    return ProviderReply(raw.status, headers, raw.body.encode())


def _figures_of(model: str, response: Response) -> ModelCall:
    return ModelCall(
        model=model,
        tokens_in=response.tokens_in,
        tokens_out=response.tokens_out,
        cost=response.cost,
        latency=response.latency,
    )


def _as_recorded(parts: Parts) -> Parts:
    """A recording is committed, so it holds no secret, file or personal data of a request."""
    return {name: orjson.loads(_redact(canonical_json(part))) for name, part in parts.items()}


@lru_cache(maxsize=256)
def _redact(part: bytes) -> bytes:
    hidden = make_json_safe(without_files(orjson.loads(part)), secret_hider())
    return canonical_json(Redactor().redact(hidden))
