"""What all the calls of one command share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar, cast

from evalconf.calls.budget import Budget
from evalconf.calls.chat import ChatModel
from evalconf.config.project import Project
from evalconf.core.errors import InputError
from evalconf.core.options import CallOptions
from evalconf.store.cache import Cache
from evalconf.store.database import Store, open_store
from evalconf.usercode.functions import Functions
from evalconf.usercode.loops import run_to_end

Value = TypeVar("Value")
ModelKind = TypeVar("ModelKind", bound=ChatModel)


class Services:
    """Models, functions, the cache, the budget and the limits. Use it in an `async with` block."""

    def __init__(self, store: Store, options: CallOptions, functions: Functions) -> None:
        self.store, self.options = store, options
        self.cache = Cache(store)
        self.functions = functions
        self.budget = None if options.budget is None else Budget(options.budget)
        self.slots = asyncio.Semaphore(options.concurrency)
        self.under_way: dict[bytes, asyncio.Event] = {}  # by the request's key
        self.closers: list[Callable[[], Awaitable[None]]] = [functions.close]
        self._models: dict[tuple[type, str], ChatModel] = {}

    def model(self, project: Project, name: str) -> ChatModel:
        return self.model_as(ChatModel, project, name)

    def model_as(self, kind: type[ModelKind], project: Project, name: str) -> ModelKind:
        if (kind, name) not in self._models:
            self._models[kind, name] = model = kind(project, name, self.options.concurrency)
            self.closers.append(model.close)
            if self.budget and model.price is None:
                raise InputError(
                    f"--budget cannot be kept, because the price of '{name}' is unknown",
                    hint=f"add a price at {project.place('models', name)}",
                )
        return cast(ModelKind, self._models[kind, name])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            self.cache.flush()
        finally:
            self.cache.close()
            for close in self.closers:
                await close()


def with_services(
    project: Project,
    options: CallOptions,
    work: Callable[[Services], Awaitable[Value]],
    functions: Functions | None = None,
) -> Value:
    """Do work that makes calls, from ordinary code. It gets a store of its own."""
    return run_to_end(awith_services(project, options, work, functions))


async def awith_services(
    project: Project,
    options: CallOptions,
    work: Callable[[Services], Awaitable[Value]],
    functions: Functions | None = None,
) -> Value:
    with open_store(project.home) as store:
        async with Services(store, options, functions or Functions(project.root)) as services:
            return await work(services)
