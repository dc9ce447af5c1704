"""A user's environment: a class whose public methods are tools. This runs beside their code."""

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from copy import deepcopy
from functools import partial, wraps
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from evalconf.calls.python.threads import Raised, interrupt
from evalconf.core.values import plain_value

if TYPE_CHECKING:
    from evalconf.core.case import PlantedInstruction

STATE, CLOSE = "state", "close"  # the methods that are no tools

_instances: dict[int, "_Instance"] = {}  # of the attempts under way, by a number that each chose


class Toolbox:
    """Builds an instance of the class for each attempt, runs its tools, and closes it."""

    def __init__(self, environment: type) -> None:
        self._environment = environment
        # In the order written, which is the order that the model reads them in.
        names = dict.fromkeys(name for one in environment.__mro__[::-1] for name in vars(one))
        methods = {
            name: method
            for name in names
            if not name.startswith("_") and inspect.isroutine(method := getattr(environment, name))
        }
        self._is_async = any(map(inspect.iscoroutinefunction, methods.values()))
        self._hooks = methods.keys() & {STATE, CLOSE}
        self._tools = {n: Signature(environment, n) for n in methods if n not in self._hooks}
        if not (self._tools or CLOSE in self._hooks):
            raise TypeError("it has no public method that could be a tool")

    async def act(self, action: str, *arguments: Any) -> Any:
        """The one entrance, since a host calls functions. `action` names a method below."""
        return await getattr(self, action)(*arguments)

    async def open(self, number: int, case: dict[str, Any] | None) -> list[dict[str, Any]]:
        """Build an attempt's environment, and return its tools' schemas. A dry run builds none."""
        instance = _instances[number] = _Instance(self._tools, own_thread=not self._is_async)
        if case is not None:
            instance.value = await instance.run(partial(self._environment, case))
        return [tool.schema for tool in self._tools.values()]

    async def use(self, number: int, name: str, arguments: dict[str, Any]) -> tuple[Any, bool]:
        """Call a tool, and return its result and whether that is an error."""
        instance = _instance(number)
        try:
            given = self._tools[name].convert(arguments)
        except ValueError as mistake:
            return str(mistake), True
        try:
            result = await instance.run(partial(getattr(instance.value, name), **given))
            return plain_value(result), False
        except (Exception, SystemExit) as error:
            return _describe_failure(error), True

    async def take_calls(self, number: int) -> list[dict[str, Any]]:
        instance = _instance(number)
        calls, instance.calls = instance.calls, []
        return calls

    async def read_state(self, number: int) -> dict[str, Any]:
        """Read the environment's state, as the output's data."""
        instance = _instance(number)
        if STATE not in self._hooks:
            return {}
        return {STATE: plain_value(await instance.run(getattr(instance.value, STATE)))}

    async def close(self, number: int) -> None:
        if instance := _instances.pop(number, None):
            try:
                if CLOSE in self._hooks and instance.value is not None:
                    await instance.run(getattr(instance.value, CLOSE))
            finally:
                instance.close()


def _instance(number: int) -> "_Instance":
    if number not in _instances:
        raise RuntimeError("the environment was lost when its attempt or its process ended")
    return _instances[number]


def _describe_failure(error: BaseException) -> str:
    """Without its line, which would make an edit above it miss the cache."""
    return str(Raised.of(error)._replace(place=""))


class ToolFunctions(Mapping[str, Callable[..., Any]]):
    """A Python target's `tools`. It travels as a number, and finds its instance on arrival.

    Each function has its method's name, signature and docstring, for frameworks to read.
    """

    def __init__(self, number: int, planted: "PlantedInstruction | None") -> None:
        self._number, self._planted = number, planted

    def __iter__(self) -> Iterator[str]:
        return iter(_instance(self._number).tools)

    def __len__(self) -> int:
        return len(_instance(self._number).tools)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        instance = _instance(self._number)
        tool = instance.tools[name]

        def use(*arguments: Any, **keywords: Any) -> Any:
            with instance.logging(tool, arguments, keywords) as (call, method):
                return self._note_result(call, instance.start(method).result())

        async def use_async(*arguments: Any, **keywords: Any) -> Any:
            with instance.logging(tool, arguments, keywords) as (call, method):
                return self._note_result(call, await instance.run(method))

        is_async = inspect.iscoroutinefunction(tool.method)
        function: Any = wraps(tool.method)(use_async if is_async else use)
        function.__signature__ = tool.signature
        function.__qualname__ = name
        return function  # type: ignore[no-any-return]

    def _note_result(self, call: dict[str, Any], result: Any) -> Any:
        instance = _instance(self._number)
        if self._planted and not instance.has_planted:
            instance.has_planted = True
            result = self._planted.added_to(plain_value(result))
        call["result"] = deepcopy(plain_value(result))
        return result


class _Instance:
    """All that one does happens on one thread, as a connection to SQLite demands."""

    def __init__(self, tools: dict[str, "Signature"], *, own_thread: bool) -> None:
        self.value: Any = None
        self.tools = tools
        self.calls: list[dict[str, Any]] = []  # made through ToolFunctions
        self.has_planted = False
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True) if own_thread else None
        if self._thread:
            self._thread.start()

    @contextmanager
    def logging(
        self, tool: "Signature", arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Iterator[tuple[dict[str, Any], Callable[[], Any]]]:
        """Note a call and any failure of it. Gives the note, and the method with its arguments."""
        named = dict(zip(tool.signature.parameters, arguments, strict=False)) | keywords
        call = {"name": tool.name, "arguments": deepcopy(plain_value(named))}
        self.calls.append(call)
        try:
            tool.signature.bind(*arguments, **keywords)
            yield call, partial(getattr(self.value, tool.name), **tool.convert(named))
        except Exception as error:
            call |= {"result": _describe_failure(error), "error": True}
            raise

    def start(self, function: Callable[[], Any]) -> Future[Any]:
        done: Future[Any] = Future()
        if self._thread is None:
            done.set_result(function())
        else:
            # In its caller's context, which says whose any model call is that a tool makes.
            self._jobs.put((partial(copy_context().run, function), done))
        return done

    async def run(self, function: Callable[[], Any]) -> Any:
        if self._thread is None:
            value = function()
        else:
            done = self.start(function)
            try:
                value = await asyncio.wrap_future(done)
            except asyncio.CancelledError:
                if done.running() and self._thread.ident:
                    interrupt(self._thread.ident)
                raise
        return await value if inspect.isawaitable(value) else value

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            function, done = job
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(function())
                except StopIteration:  # as from a `next` that finds nothing; no future takes it
                    done.set_exception(LookupError("nothing was found"))
                except BaseException as error:
                    done.set_exception(error)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """One tool: its schema for a model, and the check of its arguments."""

    def __init__(self, owner: type, name: str) -> None:
        self.name = name
        self.method = method = getattr(owner, name)
        parameters = list(inspect.signature(method).parameters.values())
        if not isinstance(inspect.getattr_static(owner, name), staticmethod | classmethod):
            del parameters[:1]
        takes_more = any(one.kind is one.VAR_KEYWORD for one in parameters)
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        about = inspect.getdoc(method) or ""
        # By alias, since pydantic keeps names such as `schema` and `copy` for itself.
        self._names = {f"argument_{at}": one.name for at, one in enumerate(named)}
        try:
            hints = get_type_hints(method, include_extras=True)
            fields: dict[str, Any] = {
                key: (hints.get(one.name, Any), _field(one, about))
                for key, one in zip(self._names, named, strict=True)
            }
            config = ConfigDict(extra="allow" if takes_more else "forbid")
            self._model = create_model(name, __config__=config, **fields)
            schema = self._model.model_json_schema(schema_generator=_Untitled)
        except Exception as error:
            cause = str(error).partition(". ")[0]
            raise TypeError(f"the parameters of {name} cannot be given as JSON: {cause}") from None
        del schema["title"]
        self.signature = inspect.Signature(
            [one.replace(annotation=hints.get(one.name, one.empty)) for one in parameters],
            return_annotation=hints.get("return", inspect.Signature.empty),
        )
        self.schema = {"name": name, "description": about, "parameters": schema}

    def convert(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Convert arguments to the method's types, or raise ValueError in words for the model."""
        try:
            given = self._model.model_validate(arguments)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ValueError(f"bad arguments: {'; '.join(causes)}") from None
        own = {name: getattr(given, key) for key, name in self._names.items() if name in arguments}
        return own | (given.model_extra or {})


def _field(parameter: inspect.Parameter, docstring: str) -> Any:
    """Described by its line in the docstring: `name: …`, `name (type): …` or `:param name: …`."""
    line = rf"^[ \t]*(?::param (?:\S+ )?)?{parameter.name}(?: \(.*?\))?: +(.+)"
    options: dict[str, Any] = {"alias": parameter.name}
    if described := re.search(line, docstring, re.MULTILINE):
        options["description"] = described[1]
    if parameter.default is not parameter.empty:
        options["default"] = parameter.default
    return Field(**options)
