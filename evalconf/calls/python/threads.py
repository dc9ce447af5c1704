"""Running users' functions in this process, each under its time limit."""

import asyncio
import inspect
import threading
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial, wraps
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from evalconf.calls.python import isolation
from evalconf.calls.traffic import LEFT_ALONE, current_owner
from evalconf.core.environment import is_users

# How long a call may wait behind others before it gets a thread of its own.
_PATIENCE_SECONDS = 0.005
_IDLE_SECONDS = 0.05

Value = TypeVar("Value")


@dataclass(slots=True, eq=False)
class Job:
    """One call of a function, as a thread or the loop is to make it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    seconds: float
    read: Callable[[Any], Any]  # turns what it returned into the answer
    answer: Callable[[Any], None]  # called once, from any thread, with that, a Raised or a Late
    owner: object = LEFT_ALONE  # of the model calls that it makes


class Threads:
    """Plain functions run on daemon threads, and coroutines on the loop that `loop` gives.

    Most checks take microseconds, and one thread runs a queue of those faster than many
    would. So threads are added only while calls are kept waiting.
    """

    def __init__(self, loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        self._loop = loop
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._running: dict[Job, tuple[int, float]] = {}  # the thread, and the deadline
        self._tasks: set[asyncio.Task[None]] = set()
        self._line: deque[Callable[[], asyncio.Task[None]]] = deque()  # each starts a coroutine
        self._threads = 0
        self._taken = 0
        self._closed = False

    def submit(self, job: Job) -> None:
        if inspect.iscoroutinefunction(job.function):
            self._schedule(job, lambda: job.function(*job.arguments, **job.keywords))
            return
        self._jobs.put(job)
        if not self._threads:
            self._add_thread()
            threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        for job in list(self._running):
            self._stop(job)
        for task in list(self._tasks):
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)
        for _ in range(self._threads):
            self._jobs.put(None)

    def _add_thread(self) -> None:
        self._threads += 1
        threading.Thread(target=self._work, daemon=True).start()

    def _watch(self) -> None:
        due = 0
        while not self._closed:
            # A thread for each call that was waiting at the last look, and still is.
            for _ in range(due - self._taken):
                self._add_thread()
            due = self._taken + self._jobs.qsize()
            now = time.monotonic()
            for job, (_, deadline) in self._running.copy().items():
                if now > deadline:
                    self._stop(job)
            time.sleep(_PATIENCE_SECONDS if due > self._taken or self._running else _IDLE_SECONDS)

    def _stop(self, job: Job) -> None:
        if running := self._running.pop(job, None):
            interrupt(running[0])
            job.answer(Late.STOPPED)

    def _work(self) -> None:
        with suppress(SystemExit):  # the time limit struck just as the function returned
            while (job := self._jobs.get()) and not self._closed:
                self._taken += 1
                self._running[job] = (threading.get_ident(), time.monotonic() + job.seconds)
                pending = None
                current_owner.set(job.owner)
                try:
                    value = job.function(*job.arguments, **job.keywords)
                    if inspect.isawaitable(value):
                        pending = value
                    else:
                        value = job.read(value)
                except BaseException as error:
                    value = Raised.of(error)
                if not self._running.pop(job, None):
                    return  # the interruption may still be on its way, and must hit no other call
                if pending is None:
                    job.answer(value)
                else:
                    self._schedule(job, lambda given=pending: given)  # type: ignore[misc]

    def _schedule(self, job: Job, begin: Callable[[], Awaitable[Any]]) -> None:
        context = copy_context()

        def start() -> asyncio.Task[None]:
            return asyncio.create_task(_await(job, begin), context=context)

        call_on(self._loop(), partial(self._line_up, start))

    def _line_up(self, start: Callable[[], asyncio.Task[None]]) -> None:
        self._line.append(start)
        if len(self._line) == 1:
            self._start_first()

    def _start_first(self) -> None:
        """Start one coroutine in each turn of the loop.

        Those that start together take each step together. They then all wait for their model at
        once while the processor idles, and all want the processor at once afterwards.
        """
        if not self._closed:
            task = self._line[0]()
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.get_loop().call_soon(self._move_up)

    def _move_up(self) -> None:
        self._line.popleft()
        if self._line:
            self._start_first()


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Call at once where this is the loop's thread, and else as soon as the loop is free."""
    if loop is asyncio._get_running_loop():
        callback()
    else:
        loop.call_soon_threadsafe(callback)


async def _await(job: Job, begin: Callable[[], Awaitable[Any]]) -> None:
    task, late = asyncio.current_task(), False

    def stop() -> None:
        # Answered at once, because the function may ignore being cancelled.
        nonlocal late
        late = isolation.left_running = True
        job.answer(Late.STOPPED)
        assert task is not None
        task.cancel()

    current_owner.set(job.owner)
    timer = asyncio.get_running_loop().call_later(job.seconds, stop)
    try:
        value = job.read(await begin())
    except BaseException as error:
        value = Raised.of(error)
    timer.cancel()
    if not late:
        job.answer(value)


def interrupt(thread: int) -> None:
    """Stop a runaway loop, which would otherwise slow the rest of the run."""
    import ctypes

    isolation.left_running = True
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))


class TracedError(Exception):
    """Carries an exception together with the spans that were started before it."""

    def __init__(self, error: BaseException, spans: Sequence[dict[str, Any]]) -> None:
        self.error, self.spans = error, spans


class Raised(NamedTuple):
    """An exception of users' code as plain data, which can leave its process."""

    kind: str
    message: str  # whole, so that keys can be found in it before it is cut
    place: str
    kinds: tuple[str, ...] = ()  # the names of its class and bases, also with their modules
    spans: Sequence[dict[str, Any]] = ()

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        if isinstance(error, TracedError):
            return cls.of(error.error)._replace(spans=error.spans)
        frames = [
            f" ({Path(frame.f_code.co_filename).name}:{line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_users(frame.f_code.co_filename) and not frame.f_code.co_filename.startswith("<")
        ]
        try:
            message = str(error)
        except Exception:
            message = "its message cannot be printed"
        return cls(
            type(error).__name__, message, frames[-1] if frames else "", tuple(_kinds(error))
        )

    def __str__(self) -> str:
        # Imported here, or every worker process would take a third longer to start.
        from evalconf.core.secrets import safe_message
        from evalconf.core.text import excerpt, storable

        message = excerpt(safe_message(self.message), 300)
        return storable(f"{self.kind}{': ' if message else ''}{message}{self.place}")


def _kinds(error: BaseException) -> Iterator[str]:
    if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:  # of a task group
        yield from _kinds(error.exceptions[0])
    for kind in type(error).__mro__:
        package = kind.__module__.partition(".")[0]
        yield from (
            f"{start}{kind.__name__}" for start in ("", f"{package}.", f"{kind.__module__}.")
        )


class Late(Enum):
    """The answer of a call that did not end in time."""

    STOPPED = auto()  # it ran past its limit
    FROZEN = auto()  # it, or a call beside it, holds up all of them


class Crashed(NamedTuple):
    """A call, or one beside it, ended the process that ran them."""

    status: int

    def __str__(self) -> str:
        how = f"signal {-self.status}" if self.status < 0 else f"exit code {self.status}"
        return f"ended its Python process with {how}"


def describe_exception(error: BaseException) -> str:
    """An exception from users' code in one line, with the place in their code that raised it."""
    return str(Raised.of(error))


def run_to_end(work: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine, also from inside a running loop. So `work` must open its own store."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside(work)
    return asyncio.run(work)


def _run_beside(work: Coroutine[Any, Any, Value]) -> Value:
    with ThreadPoolExecutor(1) as thread:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, asyncio.wait([task])).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # or an interrupted cell would go on paying
            raise
        finally:
            thread.submit(runner.close)
    return task.result()


async def run_in_thread(work: Coroutine[Any, Any, Value]) -> Value:
    """Run `work` on a loop of its own, which goes on while users' code blocks this one."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def run() -> None:
        with runner:
            loop.run_until_complete(asyncio.wait([task]))

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        with suppress(RuntimeError):  # it has just ended
            loop.call_soon_threadsafe(task.cancel)
        await running
        raise
    return task.result()


def run_through_exits(loop: asyncio.AbstractEventLoop) -> None:
    """Run a loop until it is stopped, although `sys.exit()` in any task breaks out of it."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            return


class LastingLoop:
    """One loop for users' coroutines in all runs, since an async client stays with its first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._current is None or not self._current[1].is_alive():
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=run_through_exits, args=(loop,), daemon=True)
                thread.start()
                self._current = loop, thread
            return self._current[0]

    def run(self, function: Callable[[], Value]) -> Value:
        """Call a function on the loop, as an import may make a client that asks for one."""
        if self._current and self._current[1] is threading.current_thread():
            return function()
        done: Future[Value] = Future()

        def call() -> None:
            try:
                done.set_result(function())
            except BaseException as error:
                done.set_exception(error)

        self.get().call_soon_threadsafe(call)
        return done.result()

    def free(self) -> None:
        """Interrupt what blocks the loop. If that does not help, leave it for a new one."""
        if self._current is None:
            return
        loop, thread = self._current
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if answered.wait(0.1):
            return
        interrupt(thread.ident or 0)
        if not answered.wait(0.2):
            loop.call_soon_threadsafe(loop.stop)
            self._current = None


users_loop = LastingLoop()


def pass_to_pools(variable: ContextVar[Any]) -> None:
    """A pool passes no context on, so a tool that runs in one would belong to no case."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_within(pool: Any, job: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        if (value := variable.get()) is None:
            return submit(pool, job, *given, **named)

        def run() -> Any:
            token = variable.set(value)
            try:
                return job(*given, **named)
            finally:
                variable.reset(token)

        return submit(pool, run)

    ThreadPoolExecutor.submit = submit_within  # type: ignore[method-assign]
