"""Where users' functions run: in this process, or in a worker process.

A host has calls in flight, and notices when none of them moves. A worker can be ended whatever
they do, while no thread can stop another that holds the interpreter, as a backtracking regex does.
"""

import asyncio
import operator
import os
import select
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import orjson

from evalconf.calls.errors import BrokenOffError, GivenUpError, TransientError
from evalconf.calls.python.interception import start_intercepting
from evalconf.calls.python.loading import Code, load_code
from evalconf.calls.python.threads import Crashed, Job, Late, Raised, Threads, users_loop
from evalconf.calls.python.tracing import trace_function
from evalconf.calls.python.worker import ON_LINK, READ_BYTES, KeptList, pack, unpack
from evalconf.calls.request import OwnCalls
from evalconf.calls.traffic import (
    GIVEN_UP,
    LEFT_ALONE,
    Asked,
    Decided,
    Link,
    Owner,
    ProviderReply,
    Reported,
    owned_by,
)
from evalconf.core.errors import InputError
from evalconf.core.values import Parameters, parameters_of, plain_value

# How long past a limit a host may stay silent before it counts as frozen.
_GRACE_SECONDS = 0.5
_LOOK_SECONDS = 0.1

_PROGRAM = """\
import sys
descriptor, *sys.path[:] = sys.argv[1:]
del sys.argv[1:]
from evalconf.calls.python.worker import main
main(int(descriptor))"""
_EXIT_SECONDS = 5
_LONG_LIST = 100
_MOST_KEPT = 16


class Invocation(NamedTuple):
    """One call of a user's function."""

    function: Any  # a loaded reference, or in this process any callable
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    seconds: float
    traced: bool = False  # the answer is then the value and its spans
    capture: OwnCalls | None = None  # answers its model calls


class _Flight(NamedTuple):
    call: Invocation
    answer: asyncio.Future[Any]
    sent: float


class Host(ABC):
    """Runs users' functions, and finds the one that froze or ended the others."""

    def __init__(self) -> None:
        self._flights: dict[int, _Flight] = {}
        self._suspects: deque[_Flight] | None = None
        self._queued: list[tuple[Invocation, asyncio.Future[Any]]] = []  # until no suspect is left
        self._numbers = count()
        self._heard = 0.0
        self._watching = False
        self._switchboard = Switchboard(self._decide)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        yield

    @abstractmethod
    def load(self, code: Code) -> Parameters: ...

    async def load_captured(self, code: Code, capture: OwnCalls) -> Parameters:
        """Load an application, which may call models as it is imported."""
        number = next(self._numbers)
        self._switchboard.captures[number] = self._switchboard.between_cases = capture
        try:
            return await self._load_as(code, number)
        finally:
            del self._switchboard.captures[number]

    @abstractmethod
    async def _load_as(self, code: Code, number: int) -> Parameters: ...

    @abstractmethod
    def _decide(self, decided: Decided) -> None: ...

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
        if call.capture:
            call.capture.restart()
            self._switchboard.captures[number] = call.capture
            self._switchboard.between_cases = self._switchboard.between_cases or call.capture
        self._send(number, call)
        self._flights[number] = _Flight(call, answer, time.monotonic())
        if not self._watching:
            self._watching = True
            answer.get_loop().call_later(_LOOK_SECONDS, self._watch, time.monotonic())

    def _take(self, number: int, message: Any) -> None:
        if number == ON_LINK:
            self._switchboard.hear(message, is_loading=self._is_starting())
        else:
            self._answer(number, message)

    def _answer(self, number: int, answer: Any) -> None:
        self._heard = time.monotonic()
        self._switchboard.captures.pop(number, None)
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
            for number in self._flights:
                self._switchboard.captures.pop(number, None)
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
        self._switchboard.hang_up()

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
        self._context = copy_context()  # or what users' code posts would be handled in its own
        self._link: Link | None = None

    def load(self, code: Code, owner: object = LEFT_ALONE) -> Parameters:
        load = owned_by(owner)(partial(load_code, code))
        return self.add(code.reference, load() if self._loop else users_loop.run(load))

    async def _load_as(self, code: Code, number: int) -> Parameters:
        return await asyncio.to_thread(self.load, code, self._owner(number))

    def _owner(self, number: int) -> Owner:
        if self._link is None:
            post = partial(self._post_on_link, asyncio.get_running_loop())
            # A task on the program's own loop may go on to serve that program.
            self._link = Link(post, lets_go=self._loop is not None)
            start_intercepting(self._link)
        return Owner(self._link, number)

    def _post_on_link(self, loop: asyncio.AbstractEventLoop, message: Asked | Reported) -> None:
        self._post(loop, ON_LINK, message)

    def _decide(self, decided: Decided) -> None:
        if self._link:
            self._link.decide(decided)

    def add(self, reference: str, function: Callable[..., Any]) -> Parameters:
        self._functions[reference] = function
        return parameters_of(function)

    async def close(self) -> None:
        self._drop_calls()
        self._threads.close()
        if self._link:
            self._link.close()

    def _new_threads(self) -> Threads:
        return Threads(lambda: self._loop or users_loop.get())

    def _send(self, number: int, call: Invocation) -> None:
        named = isinstance(call.function, str)
        function = self._functions[call.function] if named else call.function
        answer = partial(self._post, asyncio.get_running_loop(), number)
        function = trace_function(function) if call.traced else function
        self._threads.submit(
            Job(
                function=function,
                arguments=call.arguments,
                keywords=call.keywords,
                seconds=call.seconds,
                read=plain_value if named else _itself,
                answer=answer,
                owner=self._owner(number) if call.capture else LEFT_ALONE,
            )
        )

    def _post(self, loop: asyncio.AbstractEventLoop, number: int, answer: Any) -> None:
        self._done.append((number, answer))
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # the run has ended
                loop.call_soon_threadsafe(self._deliver, context=self._context)

    def _deliver(self) -> None:
        self._waking = False
        while self._done:
            self._take(*self._done.popleft())

    def _thaw(self) -> None:
        self._threads.close()
        self._threads = self._new_threads()
        if not self._loop:
            users_loop.free()


def _itself(value: Any) -> Any:
    return value


class _Process:
    """One life of the worker, and the bytes on their way to and from it."""

    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        try:
            prints_to = sys.stderr.fileno()
        except (AttributeError, OSError, ValueError):
            prints_to = -1
        hidden = subprocess.DEVNULL if prints_to < 0 else None  # as under the TUI
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-uPc", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                stdin=hidden,
                stdout=hidden or prints_to,
                stderr=hidden or prints_to,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.channel.setblocking(False)
        self.received, self.unsent = bytearray(), bytearray()
        self.kept: list[list[Any]] = []

    def write(self) -> None:
        with suppress(BlockingIOError, ConnectionError):  # reading notices that it has gone
            del self.unsent[: self.channel.send(self.unsent)]

    def read(self) -> bool:
        """Whether it is still there."""
        try:
            data = self.channel.recv(READ_BYTES)
        except BlockingIOError:
            return True
        except ConnectionError:
            return False
        self.received += data
        return bool(data)

    def shorten(self, value: Any) -> Any:
        if type(value) is not list or len(value) < _LONG_LIST:
            return value
        for number, kept in enumerate(self.kept):
            if len(kept) == len(value) and all(map(operator.is_, kept, value)):
                return KeptList(number)
        if len(self.kept) == _MOST_KEPT:
            return value
        self.kept.append(list(value))
        return KeptList(len(self.kept) - 1, value)

    def kill(self) -> int:
        """With the programs that it started, which would keep the command's pipes open."""
        with suppress(OSError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.channel.close()
        return self.child.wait()


class WorkerProcess(Host):
    """Runs users' functions in a process of their own, which is started anew once it has ended."""

    def __init__(self) -> None:
        super().__init__()
        self._codes: dict[str, tuple[Code, int | None]] = {}  # each with its calls' owner
        self._has_loaded = asyncio.Event()
        self._process: _Process | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # which listens to the process
        self._loading = 0
        self._loaded: Any = None  # the answer to the last load
        self._held: list[tuple[int, Invocation]] = []  # until all is loaded
        self._gave_up = False

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        self._ensure_started()
        try:
            yield
        except BaseException:
            self._thaw()
            raise

    def load(self, code: Code) -> Parameters:
        process = self._ensure_started()
        self._ask_to_load(process, code, None)
        while self._loading:
            writable = [process.channel] if process.unsent else []
            try:
                select.select([process.channel], writable, [])
            except BaseException:
                self._thaw()
                raise
            self._write()
            self._read()
        return self._keep_loaded(code, None)

    async def _load_as(self, code: Code, number: int) -> Parameters:
        process = self._ensure_started()
        self._ask_to_load(process, code, number)
        self._listen_to(process)
        self._write()
        try:
            while self._loading:
                self._has_loaded.clear()
                await self._has_loaded.wait()
        except BaseException:
            self._thaw()
            raise
        return self._keep_loaded(code, number)

    def _decide(self, decided: Decided) -> None:
        if self._process:
            self._process.unsent += pack(ON_LINK, decided)
            self._write()

    def _keep_loaded(self, code: Code, number: int | None) -> Parameters:
        if isinstance(self._loaded, Crashed):
            raise InputError(f"{code.shown} cannot be loaded: it {self._loaded}")
        if isinstance(self._loaded, str):
            raise InputError(self._loaded)
        parameters: Parameters = self._loaded[0]
        os.environ.update(self._loaded[1])
        self._codes[code.reference] = code, number
        return parameters

    async def close(self) -> None:
        process, busy = self._process, bool(self._flights)
        self._drop_calls()
        if process is None:
            return
        self._detach(process)
        try:
            if not busy:
                process.channel.shutdown(socket.SHUT_WR)
                select.select([process.channel], [], [], _EXIT_SECONDS)
        finally:
            if busy or self._gave_up:
                process.kill()
            else:  # a server that the code started on purpose is left alone
                process.child.kill()
                process.child.wait()
                process.channel.close()

    def _ensure_started(self) -> _Process:
        if self._process is None:
            self._process = _Process()
            for code, number in self._codes.values():
                self._ask_to_load(self._process, code, number)
        return self._process

    def _ask_to_load(self, process: _Process, code: Code, number: int | None) -> None:
        process.unsent += pack(None, code, number)
        self._loading += 1

    def _is_starting(self) -> bool:
        return self._loading > 0

    def _listen_to(self, process: _Process) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(process.channel, self._read)
            self._loop.call_soon(self._write)
        return self._loop

    def _send(self, number: int, call: Invocation) -> None:
        process = self._ensure_started()
        loop = self._listen_to(process)
        if self._loading:
            self._held.append((number, call))
            return
        if not process.unsent:
            loop.call_soon(self._write)  # calls that are made together travel together
        arguments = tuple(map(process.shorten, call.arguments))
        keywords = {name: process.shorten(value) for name, value in call.keywords.items()}
        process.unsent += pack(
            number,
            call.function,
            arguments,
            keywords,
            call.seconds,
            call.traced,
            bool(call.capture),
        )

    def _write(self) -> None:
        if process := self._process:
            process.write()
            if self._loop and process.unsent:
                self._loop.add_writer(process.channel, self._write_rest)

    def _write_rest(self) -> None:
        if self._loop and self._process:
            self._loop.remove_writer(self._process.channel)
            self._write()

    def _read(self) -> None:
        if (process := self._process) is None:
            return
        alive = process.read()
        for number, answer in unpack(process.received):
            if number is None:
                self._take_loaded(answer)
            else:
                self._gave_up |= answer is Late.STOPPED
                self._take(number, answer)
        if not alive and process is self._process:
            self._detach(process)
            with suppress(subprocess.TimeoutExpired):
                process.child.wait(1)  # for its own status
            self._loaded = Crashed(process.kill())
            self._lose_all(self._loaded)

    def _take_loaded(self, answer: Any) -> None:
        self._loading -= 1
        self._loaded = answer
        self._has_loaded.set()
        if isinstance(answer, str) and self._held:  # it loaded before, but does not now
            held = self._held
            self._thaw()
            for number, _ in held:
                self._answer(number, Raised("ImportError", answer, ""))
        elif not self._loading:
            held, self._held = self._held, []
            for number, call in held:
                self._send(number, call)

    def _thaw(self) -> None:
        if process := self._process:
            self._detach(process)
            process.received.clear()
            process.kill()

    def _detach(self, process: _Process) -> None:
        if self._loop:
            self._loop.remove_reader(process.channel)
            self._loop.remove_writer(process.channel)
        self._process, self._loop, self._loading, self._held = None, None, 0, []
        self._has_loaded.set()
        self._switchboard.hang_up()


class Switchboard:
    """A call that belongs to no running invocation is a stray. It is answered all the same."""

    def __init__(self, decide: Callable[[Decided], None]) -> None:
        self.captures: dict[int, OwnCalls] = {}  # by the invocation's number, the latest last
        self.between_cases: OwnCalls | None = None  # for strays while none is running
        self._decide = decide
        self._calls: dict[int, tuple[asyncio.Task[None], asyncio.Future[Reported]]] = {}

    def hear(self, message: Asked | Reported, *, is_loading: bool) -> None:
        if isinstance(message, Reported):
            if (call := self._calls.get(message.call)) and not call[1].done():
                call[1].set_result(message)
            return
        own = None if message.owner is None else self.captures.get(message.owner)
        # While a worker is started anew, no case is running in it.
        suspects = [] if own or is_loading else list(self.captures.values())
        for suspect in suspects:
            suspect.note_stray()
        outcome = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._put_through(message, outcome, own, suspects))
        self._calls[message.call] = task, outcome

    def hang_up(self) -> None:
        """Give up the calls under way, since the code that made them has been ended."""
        for task, _ in self._calls.values():
            task.cancel()
        self._calls = {}

    async def _put_through(
        self,
        asked: Asked,
        outcome: asyncio.Future[Reported],
        own: OwnCalls | None,
        suspects: list[OwnCalls],
    ) -> None:
        async def send() -> ProviderReply:
            if not outcome.done():
                self._decide(Decided(asked.call, None))
            reported = await outcome
            if isinstance(reported.outcome, ProviderReply):
                return reported.outcome
            if reported.outcome == GIVEN_UP:
                raise GivenUpError(GIVEN_UP)
            raise (BrokenOffError if reported.may_be_billed else TransientError)(reported.outcome)

        calls, capture = self._calls, own or (suspects[-1] if suspects else self.between_cases)
        assert capture is not None  # nothing is intercepted before there is one
        reply = await capture.answer(asked.request, send, is_stray=own is None)
        calls.pop(asked.call, None)
        if reply and calls is self._calls:  # or its number is by now another call's
            for suspect in suspects if reply.status != 200 else ():
                suspect.note_stray(orjson.loads(reply.body)["error"]["message"])
            self._decide(Decided(asked.call, reply))
