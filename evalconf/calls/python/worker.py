"""The program that runs users' functions for a command. It imports little, to start quickly."""

import asyncio
import atexit
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from evalconf.calls.python.interception import start_intercepting
from evalconf.calls.python.loading import Code, load_code
from evalconf.calls.python.threads import Job, Raised, Threads, run_through_exits
from evalconf.calls.python.tracing import trace_function
from evalconf.calls.traffic import LEFT_ALONE, Link, Owner, owned_by
from evalconf.core.errors import EvalconfError
from evalconf.core.values import parameters_of, plain_value

_PR_SET_PDEATHSIG = 1
_ALLOCATIONS_A_COLLECTION = 1_000_000

_STAND_IN_SECONDS = 0.1  # between looks for a message that the loop has not taken

READ_BYTES = 1 << 16
_HEADER_BYTES = 8
ON_LINK = -1  # in place of an invocation's number, marks a message about a model call


class _Worker:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        self._received = bytearray()
        self._has_ended = False
        self._loop = asyncio.new_event_loop()
        self._threads = Threads(lambda: self._loop)
        self._functions: dict[str, Callable[..., Any]] = {}
        self._kept: dict[int, list[Any]] = {}
        self._link = Link(partial(self._send, ON_LINK))

    def serve(self) -> None:
        """Imports and coroutines get the main thread, as they would in the user's own program."""
        asyncio.set_event_loop(self._loop)
        self._loop.add_reader(self._channel, self._receive)
        threading.Thread(target=self._stand_in, daemon=True).start()
        run_through_exits(self._loop)

    def _stand_in(self) -> None:
        """Receive while users' code may be blocking the loop, and else only now and then.

        A thread that took every message would fight a busy loop for the interpreter.
        """
        while not self._has_ended:
            self._link.is_blocking.wait(_STAND_IN_SECONDS)
            with suppress(ConnectionError):
                self._channel.recv(1, socket.MSG_PEEK)
            self._receive()

    def _receive(self) -> None:
        with self._receiving:
            try:
                if data := self._channel.recv(READ_BYTES, socket.MSG_DONTWAIT):
                    self._received += data
                    for number, *body in unpack(self._received):
                        self._take(number, body)
                    return
            except BlockingIOError:
                return
            except ConnectionError:
                pass
            except Exception:
                traceback.print_exc()
            self._has_ended = True
            self._link.hang_up()
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _take(self, number: int | None, body: list[Any]) -> None:
        if number is None:
            self._loop.call_soon_threadsafe(self._load, *body)
        elif number == ON_LINK:
            self._link.decide(*body)
        else:
            self._call(number, *body)

    def _owner(self, number: int | None) -> object:
        if number is None:
            return LEFT_ALONE
        start_intercepting(self._link)
        return Owner(self._link, number)

    def _load(self, code: Code, captured_as: int | None) -> None:
        before = dict(os.environ)
        try:
            with owned_by(self._owner(captured_as)), _collecting_seldom():
                function = self._functions[code.reference] = load_code(code)
        except EvalconfError as error:
            self._send(None, error.cause)
        except BaseException as error:
            self._send(None, f"{code.shown} cannot be loaded: {Raised.of(error)}")
        else:
            # A module may set the keys that the command's own calls need.
            self._send(None, (parameters_of(function), dict(os.environ.items() - before.items())))

    def _call(
        self,
        number: int,
        reference: str,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        seconds: float,
        is_traced: bool,
        is_captured: bool,
    ) -> None:
        arguments = tuple(map(self._whole, arguments))
        keywords = {name: self._whole(value) for name, value in keywords.items()}
        answer = partial(self._send, number)
        function = (
            trace_function(self._functions[reference]) if is_traced else self._functions[reference]
        )
        self._threads.submit(
            Job(
                function=function,
                arguments=arguments,
                keywords=keywords,
                seconds=seconds,
                read=plain_value,
                answer=answer,
                owner=self._owner(number if is_captured else None),
            )
        )

    def _whole(self, value: Any) -> Any:
        if type(value) is not KeptList:
            return value
        if value.items is not None:
            self._kept[value.number] = value.items
        return list(self._kept[value.number])

    def _send(self, number: int | None, answer: Any) -> None:
        try:
            message = pack(number, answer)
        except Exception as error:
            message = pack(number, Raised.of(error))
        with self._sending, suppress(ConnectionError):
            self._channel.sendall(message)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports allocate a lot and free little, and collecting is a fifth of an SDK's import."""
    usual = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _ALLOCATIONS_A_COLLECTION:  # or the user's code set its own
            gc.freeze()
            gc.set_threshold(*usual)


def main(descriptor: int) -> None:
    """Serve the command on this socket until it hangs up, and then end the process."""
    if sys.platform == "linux":
        import ctypes

        # A worker that is frozen cannot notice that its command was killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    _Worker(channel).serve()
    # Users' exit handlers may have traces to send. But no thread of theirs is waited for.
    atexit._run_exitfuncs()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(0)


class KeptList(NamedTuple):
    """Stands for a long list, such as a fixture's chunks, which travels only the first time."""

    number: int
    items: list[Any] | None = None


def pack(*message: Any) -> bytes:
    """A message as bytes, with its length before it."""
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_HEADER_BYTES) + body


def unpack(received: bytearray) -> Iterator[Any]:
    """Takes each whole message off the front."""
    while len(received) >= _HEADER_BYTES:
        end = _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES])
        if len(received) < end:
            return
        body = received[_HEADER_BYTES:end]
        del received[:end]
        yield pickle.loads(body)
