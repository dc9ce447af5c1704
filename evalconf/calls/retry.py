"""Retrying and pacing calls, and ending the run where an endpoint is hopeless."""

import asyncio
import random
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from evalconf.calls.budget import reservation_of_call
from evalconf.calls.errors import (
    AllRejectedError,
    CallError,
    DeniedError,
    EndpointDownError,
    ForbiddenError,
    RateLimitError,
    RejectedError,
    StopError,
    TimedOutError,
    TransientError,
    UnavailableError,
    UnreachableError,
    UnusableReplyError,
)
from evalconf.core.errors import UndecidedError
from evalconf.core.output import Response
from evalconf.core.secrets import safe_message
from evalconf.core.text import excerpt, storable

WINDOW_SECONDS = 60.0

FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 300
_QUICK_RETRIES = 2  # where a connection is refused: a restart is over by then, or takes long
# How many calls in a row must fail for the run to end. A timeout or a 500 may be the case's own.
_UNAVAILABLE_IN_A_ROW = 10
_FAILED_IN_A_ROW = 30
_REJECTED_ALIKE = 10  # from the first call on
_REQUEST_ID = re.compile(r"(?=[\w:.-]*\d)[\w:.-]{12,}")  # or a time, which differ for one cause


@dataclass(slots=True, eq=False)
class Slot:
    """One call's place within a throttle's limits."""

    started: float
    tokens: int  # an estimate, until the caller knows better


class Throttle:
    """Halves its concurrency when the provider is busy, and wins it back call by call."""

    def __init__(self, most: int, requests: int | None = None, tokens: int | None = None) -> None:
        self.most = most
        self.allowed = float(most)
        self._requests_a_minute = requests
        self._tokens_a_minute = tokens
        self._in_flight = 0
        self._recent: deque[Slot] = deque()
        self._paused_until = 0.0
        self._halved_at = 0.0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self, tokens: int) -> AsyncIterator[Slot]:
        async with self._turn:
            while True:
                if self._in_flight >= int(self.allowed):
                    self._freed.clear()
                    await self._freed.wait()
                elif (wait := self._seconds_to_wait(tokens)) > 0:
                    # In steps, because estimates are corrected as calls return.
                    await asyncio.sleep(min(wait, 0.5))
                else:
                    break
            slot = Slot(time.monotonic(), tokens)
            self._in_flight += 1
            if self._requests_a_minute or self._tokens_a_minute:
                self._recent.append(slot)
        try:
            yield slot
        finally:
            self._in_flight -= 1
            self._freed.set()

    def note_success(self) -> None:
        self.allowed = min(self.most, self.allowed + 1 / self.allowed)

    def note_busy(self, slot: Slot, retry_after: float | None) -> None:
        now = time.monotonic()
        self._paused_until = max(self._paused_until, now + (retry_after or 0))
        # Calls that were already under way tell of the same overload.
        if slot.started >= self._halved_at:
            self.allowed = max(1.0, min(self.allowed, self._in_flight) / 2)
            self._halved_at = now

    def _seconds_to_wait(self, tokens: int) -> float:
        now = time.monotonic()
        while self._recent and self._recent[0].started <= now - WINDOW_SECONDS:
            self._recent.popleft()
        if self._recent and self._window_is_full(tokens):
            return self._recent[0].started + WINDOW_SECONDS - now
        return self._paused_until - now

    def _window_is_full(self, tokens: int) -> bool:
        if self._requests_a_minute and len(self._recent) >= self._requests_a_minute:
            return True
        limit = self._tokens_a_minute
        return bool(limit and sum(slot.tokens for slot in self._recent) + tokens > limit)


class Retrier:
    """Tries one endpoint's calls again, and ends the run once none of them gets through."""

    def __init__(
        self, label: str, hint: str, throttle: Throttle, *, retries: int, timeout: float
    ) -> None:
        self.label = label
        self.hint = hint
        self.throttle = throttle
        self.retries = retries
        self.timeout = timeout
        self._has_answered = False
        self._failures: list[CallError] = []  # of the calls given up since the last answer
        self._rejections: list[str] = []  # until a call is answered
        self._under_way: set[Slot] = set()

    async def call(self, send: Callable[[], Awaitable[Response]], tokens: int = 0) -> Response:
        attempt, reservation = 0, reservation_of_call.get()
        while True:
            if reservation:
                await reservation.renew()
            try:
                return await self._attempt(send, tokens)
            except DeniedError as error:
                if error.always or not self._has_answered:
                    raise self.stop(error) from None
                raise await self._give_up(error, attempt) from None
            except ForbiddenError as error:
                raise await self._give_up(error, attempt) from None
            except RejectedError as error:
                raise await self._note_rejection(error) from None
            except TransientError as error:
                if reservation and isinstance(error, TimedOutError):
                    await reservation.charge_timeout()
                delay = self._delay(error, attempt)
                if attempt >= self.retries or self._is_hopeless():
                    raise await self._give_up(error, attempt) from None
                await asyncio.sleep(delay)
            except UndecidedError as error:
                error.args = (_safe(error),)
                raise
            attempt += 1

    def stop(self, error: Exception) -> StopError:
        return StopError(f"{self.label}: {_safe(error)}", hint=self.hint)

    async def _attempt(self, send: Callable[[], Awaitable[Response]], tokens: int) -> Response:
        async with self.throttle.slot(tokens) as slot:
            self._under_way.add(slot)
            try:
                async with asyncio.timeout(self.timeout):
                    response = await send()
            except TimeoutError:
                raise TimedOutError(f"timed out after {self.timeout:g} s") from None
            except TransientError as error:
                if error.busy and (error.retry_after or 0) <= _LONGEST_RETRY_AFTER_SECONDS:
                    self.throttle.note_busy(slot, error.retry_after)
                raise
            except UnusableReplyError:
                self._note_answer()
                raise
            finally:
                self._under_way.remove(slot)
            self._note_answer()
            if response.tokens_in is not None:
                slot.tokens = response.tokens_in + (response.tokens_out or 0)
            return replace(response, latency=round(time.monotonic() - slot.started, 4))

    def _note_answer(self) -> None:
        self._has_answered = True
        self._failures.clear()
        self.throttle.note_success()

    def _delay(self, error: TransientError, attempt: int) -> float:
        """How long to wait before the next attempt. Raises where waiting cannot help."""
        if isinstance(error, UnreachableError) and attempt >= min(self.retries, _QUICK_RETRIES):
            raise self.stop(CallError(f"cannot connect: {error}")) from None
        if (error.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS:
            raise self.stop(
                CallError(f"asked to wait {error.retry_after:.0f} s: {error}")
            ) from None
        steps = min(attempt, 16)
        if isinstance(error, RateLimitError) and error.retry_after is None:
            # 2, 6, 18 and 54 s, so that the usual four retries outlast a limit for each minute.
            return min(4 * FIRST_BACKOFF_SECONDS * 3.0**steps, 60) * random.uniform(1, 1.1)
        backoff = min(FIRST_BACKOFF_SECONDS * 2.0**steps, _LONGEST_BACKOFF_SECONDS)
        return max(error.retry_after or 0, backoff * random.uniform(0.5, 1))

    async def _give_up(self, error: CallError, attempt: int) -> CallError | StopError:
        """This call's error, or the end of the run where no call gets through any more."""
        self._failures.append(error)
        # Failures come back faster than answers, so the calls under way are heard first.
        others = set(self._under_way)
        while self._is_hopeless() and others & self._under_way:
            await asyncio.sleep(0.02)
        if self._is_hopeless():
            cause = f"{self.label}: {len(self._failures)} calls in a row failed: {_safe(error)}"
            return EndpointDownError(cause, hint=self.hint)
        return CallError(_safe(error) + (f" (tried {attempt + 1} times)" if attempt else ""))

    async def _note_rejection(self, error: RejectedError) -> CallError | StopError:
        if not self._has_answered:
            self._rejections.append(_REQUEST_ID.sub("", _safe(error)))
        others = set(self._under_way)
        while self._rejects_all() and others & self._under_way:
            await asyncio.sleep(0.02)
        if not self._rejects_all():
            return CallError(_safe(error))
        cause = f"{self.label}: every call was rejected alike: {_safe(error)}"
        stop = AllRejectedError(cause, hint=self.hint)
        stop.rejection = _safe(error)
        return stop

    def _rejects_all(self) -> bool:
        first = self._rejections[:_REJECTED_ALIKE]
        return not self._has_answered and len(first) == _REJECTED_ALIKE and len(set(first)) == 1

    def _is_hopeless(self) -> bool:
        general = sum(isinstance(e, UnavailableError | ForbiddenError) for e in self._failures)
        return general >= _UNAVAILABLE_IN_A_ROW or len(self._failures) >= _FAILED_IN_A_ROW


def _safe(error: Exception) -> str:
    return excerpt(storable(safe_message(str(error))), 300)
