"""Running Python targets and judges on a Dask cluster. Only this process writes the store.

An application's model calls are asked for here too, by way of the scheduler.
"""

import asyncio
import pickle
from collections.abc import Awaitable, Coroutine, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from secrets import randbits
from typing import Any, NamedTuple

from evalconf.calls.errors import BrokenOffError, CallError, StopError
from evalconf.calls.python.functions import FunctionError, Functions
from evalconf.calls.python.hosts import Switchboard
from evalconf.calls.python.threads import describe_exception
from evalconf.calls.request import OwnCalls
from evalconf.calls.traffic import (
    GIVEN_UP,
    Asked,
    Decided,
    ProviderReply,
    ProviderRequest,
    Reported,
    Send,
)
from evalconf.core.errors import EvalconfError, missing_extra
from evalconf.core.files import read_text
from evalconf.core.output import Response
from evalconf.core.secrets import safe_message
from evalconf.core.values import split_reference
from evalconf.project.loading import Project
from evalconf.runs.plan import new_id

_GATHER_SECONDS = 0.005
_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 20.0  # for one to start, or to be replaced
_LOOKS = 10  # in that time
_ON_IMPORT = -1  # the owner of the model calls that an application makes as it is imported

_Sources = dict[str, tuple[str, str | None]]  # by reference, its file's text and its version


class _Call(NamedTuple):
    reference: str
    arguments: tuple[Any, ...]
    seconds: float
    offered: Mapping[str, Any] | None
    traced: bool
    owner: int | None  # its number, where its model calls are captured


class _Sender(NamedTuple):
    """One run of a batch."""

    worker: str
    id: str


_Waiting = list[tuple[_Call, asyncio.Future[Any]]]


class DaskFunctions(Functions):
    """Checks and retrievers stay here: they take less time than the trip would.

    So does a target with an environment, which lives in the same process.
    """

    def __init__(self, project: Project, address: str) -> None:
        if find_spec("distributed") is None:
            raise missing_extra("--dask", "dask")
        super().__init__(project.root)
        targets = project.config.targets.values()
        self._remote = {target.python for target in targets}
        self._remote -= {target.python for target in targets if target.environment}
        self._remote |= {judge.python for judge in project.config.judges.values()}
        self._sources: _Sources = {}
        self._address = address
        self._waiting: _Waiting = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._connecting: asyncio.Task[tuple[Any, int]] | None = None
        self._applications: list[str] = []  # the references whose model calls are captured
        self._queue = f"evalconf-{new_id()}"  # on which they are asked for
        self._switchboard = Switchboard(self._decide)
        self._numbers = count()
        self._senders: dict[int, _Sender] = {}  # by owner
        self._askers: dict[int, str] = {}  # the workers' addresses, by call

    def load(self, reference: str, source: str | None = None, version: str | None = None) -> None:
        super().load(reference, self._keep_source(reference, version) or source, version)

    async def load_captured(
        self, reference: str, capture: OwnCalls, source: str | None, version: str | None
    ) -> None:
        if reference in self._remote:
            self._applications.append(reference)
            self._switchboard.between_cases = capture
        source = self._keep_source(reference, version) or source
        await super().load_captured(reference, capture, source, version)

    def _keep_source(self, reference: str, version: str | None) -> str | None:
        """It is sent along, so that workers run the code that was hashed."""
        if reference not in self._remote:
            return None
        source = read_text(self.root / split_reference(reference)[0])
        self._sources[reference] = source, version
        return source

    async def call(
        self,
        reference: str,
        *arguments: Any,
        seconds: float,
        offered: Mapping[str, Any] | None = None,
        traced: bool = False,
        capture: OwnCalls | None = None,
    ) -> Any:
        if reference not in self._remote:
            return await super().call(
                reference,
                *arguments,
                seconds=seconds,
                offered=offered,
                traced=traced,
                capture=capture,
            )
        self._connecting = self._connecting or asyncio.create_task(self._connect())
        client, threads = await asyncio.shield(self._connecting)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(_GATHER_SECONDS, self._dispatch, client, threads)
        answer, number = loop.create_future(), next(self._numbers)
        call = _Call(
            reference=reference,
            arguments=arguments,
            seconds=seconds,
            offered=offered,
            traced=traced,
            owner=number if capture else None,
        )
        self._waiting.append((call, answer))
        if capture:
            self._switchboard.captures[number] = capture
        try:
            return await answer
        finally:
            self._switchboard.captures.pop(number, None)
            self._senders.pop(number, None)

    async def close(self) -> None:
        self._switchboard.hang_up()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._connecting and self._connecting.done() and not self._connecting.exception():
            await self._connecting.result()[0].close()
        await super().close()

    async def _connect(self) -> tuple[Any, int]:
        from distributed import Client, Queue

        try:
            client = await Client(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            self._start(self._listen(await Queue(self._queue, client)))
            return client, max(1, sum((await client.nthreads()).values()))
        except (OSError, ValueError) as error:
            raise self._stop(f"cannot connect: {error}") from None

    def _dispatch(self, client: Any, threads: int) -> None:
        waiting, self._waiting = self._waiting, []
        for first in range(min(threads, len(waiting))):
            self._start(self._send(client, waiting[first::threads]))

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, queue: Any) -> None:
        with suppress(OSError):  # the batches tell of a scheduler that is gone
            while True:
                sender, message = pickle.loads(await queue.get())
                owner = None
                if isinstance(message, Asked):
                    self._askers[message.call], owner = sender.worker, message.owner
                    self._notice_restart(owner, sender)
                else:
                    self._askers.pop(message.call, None)
                self._switchboard.hear(message, is_loading=owner == _ON_IMPORT)

    def _notice_restart(self, owner: int | None, sender: _Sender) -> None:
        """Dask runs a batch again elsewhere if its worker dies."""
        if owner is None or not (capture := self._switchboard.captures.get(owner)):
            return
        if self._senders.get(owner, sender) != sender:
            capture.restart()
        self._senders[owner] = sender

    def _decide(self, decided: Decided) -> None:
        if self._connecting and (worker := self._askers.pop(decided.call, None)):
            client = self._connecting.result()[0]
            self._start(client.run(_take_decision, decided, workers=[worker], on_error="ignore"))

    async def _send(self, client: Any, batch: _Waiting) -> None:
        from distributed import KilledWorker

        results: list[Any]
        try:
            job = _Batch(
                root=str(self.root),
                sources=self._sources,
                applications=self._applications,
                queue=self._queue,
                calls=[call for call, _ in batch],
            )
            results = await self._await_result(
                client, client.submit(job, pure=False, key=f"evalconf-{new_id()}")
            )
        except StopError as stop:
            results = [stop] * len(batch)
        except KilledWorker:
            results = [FunctionError("it killed each Dask worker that ran its batch")] * len(batch)
        except (Exception, asyncio.CancelledError) as error:
            results = [self._stop(describe_exception(error))] * len(batch)
        for (_, answer), result in zip(batch, results, strict=True):
            if not answer.done():
                failed = isinstance(result, FunctionError | StopError)
                (answer.set_exception if failed else answer.set_result)(result)

    async def _await_result(self, client: Any, future: Any) -> Any:
        """A scheduler with no workers would keep the batch for ever."""
        result, idle = asyncio.ensure_future(future), 0
        try:
            while not (await asyncio.wait([result], timeout=_NO_WORKER_SECONDS / _LOOKS))[0]:
                idle = 0 if await client.nthreads() else idle + 1
                if idle == _LOOKS:
                    raise self._stop(f"it has had no workers for {_NO_WORKER_SECONDS:g} s")
            return result.result()
        finally:
            result.cancel()

    def _stop(self, cause: str) -> StopError:
        return StopError(
            safe_message(f"the Dask cluster at {self._address}: {cause}"),
            hint="check the scheduler, and that its workers have evalconf and your packages",
        )


@dataclass
class _Batch:
    """An object, because Dask would look into lists and tuples for tasks of its own."""

    root: str
    sources: _Sources
    applications: list[str]
    queue: str
    calls: list[_Call]

    def __call__(self) -> list[Any]:
        return asyncio.run(self._run())

    async def _run(self) -> list[Any]:
        from distributed import get_worker

        functions, results = Functions(Path(self.root)), []
        asking = partial(_Forwarder, self.queue, _Sender(get_worker().address, new_id()))
        try:
            # Also in a batch of judges, which may share a module with one.
            for reference in self.applications:
                await functions.load_captured(
                    reference, asking(_ON_IMPORT), *self.sources[reference]
                )
            for reference in {call.reference for call in self.calls}:
                functions.load(reference, *self.sources[reference])
            for call in self.calls:
                try:
                    result = await functions.call(
                        call.reference,
                        *call.arguments,
                        seconds=call.seconds,
                        offered=call.offered,
                        traced=call.traced,
                        capture=None if call.owner is None else asking(call.owner),
                    )
                except FunctionError as error:
                    result = error
                results.append(result)
        except EvalconfError as error:
            raise RuntimeError(error.cause) from None
        finally:
            await functions.close()
        return results


# On a Dask worker, the calls that wait for the command.
_undecided: dict[int, Future[ProviderReply | None]] = {}


def _take_decision(decided: Decided) -> None:
    with suppress(KeyError, InvalidStateError):  # its batch has ended
        _undecided[decided.call].set_result(decided.reply)


class _Forwarder:
    """On the cluster, it stands for an attempt's `Capture`, and puts each call through to that."""

    def __init__(self, queue: str, sender: _Sender, owner: int) -> None:
        self._queue, self._sender, self._owner = queue, sender, owner

    async def answer(
        self, request: ProviderRequest, send: Send, *, is_stray: bool = False
    ) -> ProviderReply | None:
        call = randbits(63)
        decision = _undecided[call] = Future()
        reply, reported = None, Reported(call, GIVEN_UP)
        try:
            self._post(Asked(call, None if is_stray else self._owner, request))
            if not (reply := await asyncio.wrap_future(decision)):
                reported = Reported(call, await send())
        except CallError as error:
            reported = Reported(call, str(error), isinstance(error, BrokenOffError))
        finally:
            del _undecided[call]
            if not reply:
                self._post(reported)
        return reply

    def _post(self, message: Asked | Reported) -> None:
        from distributed import Queue, get_client

        with closing(Queue(self._queue, get_client())) as queue:
            queue.put(pickle.dumps((self._sender, message)))

    async def follow(self, application: Awaitable[Response]) -> Response:
        return await application

    def note_stray(self, refusal: str | None = None) -> None:
        """The command's switchboard notes it."""

    def restart(self) -> None:
        """The command tells that by the sender."""
