"""Where users' functions run. A host has calls in flight, and notices when none of them moves."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from evalconf.usercode.failures import Late
from evalconf.usercode.loading import Code, load_code
from evalconf.usercode.loops import users_loop
from evalconf.usercode.threads import Job, Threads
from evalconf.usercode.tracing import traced
from evalconf.usercode.values import Parameters, parameters_of, plain

# How long past a limit a host may stay silent before it counts as frozen.
_GRACE_SECONDS = 0.5
_LOOK_SECONDS = 0.1


class Invocation(NamedTuple):
    function: Any  # a loaded reference, or in this process any callable
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    seconds: float
    traced: bool = False  # the answer is then the value and its spans


class _Flight(NamedTuple):
    call: Invocation
    answer: asyncio.Future[Any]
    sent: float


class Host(ABC):
    def __init__(self) -> None:
        self._flights: dict[int, _Flight] = {}
        self._suspects: deque[_Flight] | None = None
        self._queued: list[tuple[Invocation, asyncio.Future[Any]]] = []  # until no suspect is left
        self._numbers = count()
        self._heard = 0.0
        self._watching = False

    @abstractmethod
    def load(self, code: Code) -> Parameters: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _send(self, number: int, call: Invocation) -> None: ...

    @abstractmethod
    def _thaw(self) -> None:
        """Give up whatever is running, so that the next call can."""

    def _is_starting(self) -> bool:
        return False

    def submit(self, call: Invocation) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        if self._suspects is None:
            self._start(call, answer)
        else:
            self._queued.append((call, answer))
        return answer

    def _start(self, call: Invocation, answer: asyncio.Future[Any]) -> None:
        number = next(self._numbers)
        self._send(number, call)
        self._flights[number] = _Flight(call, answer, time.monotonic())
        if not self._watching:
            self._watching = True
            answer.get_loop().call_later(_LOOK_SECONDS, self._watch, time.monotonic())

    def _answer(self, number: int, answer: Any) -> None:
        self._heard = time.monotonic()
        if flight := self._flights.pop(number, None):
            if not flight.answer.done():
                flight.answer.set_result(answer)
            if self._suspects is not None:
                self._try_next_suspect()

    def _lose_all(self, cause: Any) -> None:
        """One call froze or ended the host. Of several, only each run alone can show which."""
        if len(self._flights) == 1:
            self._answer(next(iter(self._flights)), cause)
        elif self._flights:
            self._suspects, self._flights = deque(self._flights.values()), {}
            self._try_next_suspect()

    def _try_next_suspect(self) -> None:
        if self._suspects:
            self._start(*self._suspects.popleft()[:2])
            return
        queued, self._queued, self._suspects = self._queued, [], None
        for call, answer in queued:
            self._start(call, answer)

    def _drop_calls(self) -> None:
        self._flights, self._queued, self._suspects = {}, [], None

    def _watch(self, last_look: float) -> None:
        now = time.monotonic()
        # A silence proves nothing if nobody was listening, as when the machine slept.
        if self._is_starting() or now - last_look > _LOOK_SECONDS + _GRACE_SECONDS:
            self._heard = now
        for flight in self._flights.values():
            if now - max(flight.sent, self._heard) > flight.call.seconds + _GRACE_SECONDS:
                self._thaw()
                self._lose_all(Late.FROZEN)
                break
        self._watching = bool(self._flights)
        if self._watching:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._watch, time.monotonic())


class ThisProcess(Host):
    """Shares objects and mocks with the program that called evalconf."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Coroutines run on `loop` if one is given, and else on the users' lasting loop."""
        super().__init__()
        self._loop = loop
        self._threads = self._new_threads()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._done: deque[tuple[int, Any]] = deque()
        self._waking = False

    def load(self, code: Code) -> Parameters:
        load = partial(load_code, code)
        return self.add(code.reference, load() if self._loop else users_loop.run(load))

    def add(self, reference: str, function: Callable[..., Any]) -> Parameters:
        self._functions[reference] = function
        return parameters_of(function)

    async def close(self) -> None:
        self._drop_calls()
        self._threads.close()

    def _new_threads(self) -> Threads:
        return Threads(lambda: self._loop or users_loop.get())

    def _send(self, number: int, call: Invocation) -> None:
        named = isinstance(call.function, str)
        function = self._functions[call.function] if named else call.function
        answer = partial(self._post, asyncio.get_running_loop(), number)
        function = traced(function) if call.traced else function
        self._threads.submit(Job(function, *call[1:4], plain if named else _itself, answer))

    def _post(self, loop: asyncio.AbstractEventLoop, number: int, answer: Any) -> None:
        self._done.append((number, answer))
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # the run has ended
                loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._waking = False
        while self._done:
            self._answer(*self._done.popleft())

    def _thaw(self) -> None:
        self._threads.close()
        self._threads = self._new_threads()
        if not self._loop:
            users_loop.free()


def _itself(value: Any) -> Any:
    return value
