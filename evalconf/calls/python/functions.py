"""Calling users' functions, sync or async, so that the worst they cause is one case's error."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from evalconf.calls.python import isolation
from evalconf.calls.python.hosts import Host, Invocation, ThisProcess, WorkerProcess
from evalconf.calls.python.loading import Code, read_code
from evalconf.calls.python.threads import Crashed, Late, Raised
from evalconf.calls.request import OwnCalls
from evalconf.core.errors import UndecidedError
from evalconf.core.values import Parameters, keywords_for


class FunctionError(UndecidedError):
    """A user's function raised, or ran past its time limit."""

    raised: Raised | None = None


class LateFunctionError(FunctionError):
    """A user's function ran past its time limit."""


class Functions:
    """The functions that one command calls. What they return comes back as plain data."""

    def __init__(self, root: Path, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """`loop` is for a caller whose coroutines must run on its own."""
        self.root = root
        self._here = ThisProcess(loop)
        self._worker: Host | None = None
        self._codes: dict[str, Code] = {}
        self._added: set[str] = set()
        self._parameters: dict[str, Parameters] = {}

    def warming_up(self) -> AbstractContextManager[None]:
        """Start the worker, if there is to be one, beside the work in this block."""
        return self._host().warming_up()

    def load(self, reference: str, source: str | None = None, version: str | None = None) -> None:
        """Import a function now, so that a broken file is reported before any case runs.

        `version` is a hash of what it depends on. When that moves, modules are imported anew.
        """
        if code := self._read_if_unloaded(reference, source, version):
            self._parameters[reference] = self._host().load(code)
            self._codes[reference] = code

    async def load_captured(
        self, reference: str, capture: OwnCalls, source: str | None, version: str | None
    ) -> None:
        """The same for an application, whose model calls on import go to `capture`."""
        if code := self._read_if_unloaded(reference, source, version):
            self._parameters[reference] = await self._host().load_captured(code, capture)
            self._codes[reference] = code

    def _read_if_unloaded(
        self, reference: str, source: str | None, version: str | None
    ) -> Code | None:
        if reference in self._added:
            return None
        code = read_code(self.root, reference, source, version)
        return None if self._codes.get(reference) == code else code

    def _host(self) -> Host:
        if isolation.is_isolated() and self._worker is None:
            self._worker = WorkerProcess()
        return self._worker or self._here

    def add(self, reference: str, function: Callable[..., Any]) -> None:
        """Let `reference` stand for a function of this process, which is in no file."""
        self._added.add(reference)
        self._parameters[reference] = self._here.add(reference, function)

    def names(self, reference: str) -> frozenset[str]:
        """The names of a function's parameters, so that nothing else is worked out for it."""
        return frozenset(self._parameters[reference])

    def takes(self, reference: str, name: str) -> bool:
        """Whether a function of one argument would be given this offer."""
        return bool(keywords_for(self._parameters[reference], 1, {name: None}))

    def has_default(self, reference: str, name: str) -> bool:
        return self._parameters[reference][name].has_default

    async def call(
        self,
        reference: str,
        *arguments: Any,
        seconds: float,
        offered: Mapping[str, Any] | None = None,
        traced: bool = False,
        capture: OwnCalls | None = None,
    ) -> Any:
        """Call a user's function with those of the `offered` keywords that it names.

        With `traced`, it returns the value and the OpenTelemetry spans that the function started.
        """
        keywords = keywords_for(self._parameters[reference], len(arguments), offered or {})
        host = self._here if reference in self._added else self._worker or self._here
        answer = await host.submit(
            Invocation(
                function=reference,
                arguments=arguments,
                keywords=keywords,
                seconds=seconds,
                traced=traced,
                capture=capture,
            )
        )
        return _value(answer, reference, seconds)

    async def run(
        self,
        label: str,
        function: Callable[..., Any],
        *arguments: Any,
        seconds: float,
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        """Call any object of this process, such as a method. Its value comes back as it is."""
        call = Invocation(function, arguments, dict(keywords or {}), seconds)
        return _value(await self._here.submit(call), label, seconds)

    async def close(self) -> None:
        for host in filter(None, (self._here, self._worker)):
            await host.close()


def _value(answer: Any, label: str, seconds: float) -> Any:
    if type(answer) is Raised:
        error = FunctionError(f"{label} raised {answer}")
        error.raised = answer
        raise error
    if type(answer) is Crashed:
        raise FunctionError(f"{label} {answer}")
    if type(answer) is Late:
        raise LateFunctionError(f"{label} ran past its limit of {seconds:g} s")
    return answer
