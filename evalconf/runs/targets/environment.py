"""The environment that an attempt acts in: its tools, the calls of them, and its end state.

The tools are a class's methods, or results that stand in the case. evalconf's own agent, a Python
target and a command all find the environment with `current_environment`, since it outlasts each
turn of a conversation.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import count
from typing import Any, Protocol

import orjson
from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.python.functions import FunctionError
from evalconf.calls.python.loading import AS_TOOLBOX
from evalconf.core.case import TOOL_RESULTS, Case, Fields, planted_in
from evalconf.core.errors import UndecidedError, notify
from evalconf.core.fields import as_text, lookup
from evalconf.core.messages import are_logged_calls, parse_if_json, plain_json, read_tool_calls
from evalconf.core.output import Output
from evalconf.core.secrets import secret_hider, with_texts
from evalconf.core.steps import Message, Step, ToolCall
from evalconf.core.text import excerpt
from evalconf.runs.targets.base import Target, TargetSetup

_numbers = count()

_current: ContextVar["Environment | None"] = ContextVar("environment", default=None)


class Tools(Protocol):
    """One attempt's tools."""

    async def open(self, *, is_dry: bool) -> list[Fields]:
        """Set them up, and give their schemas. A dry run needs only the schemas."""

    async def use(self, call: ToolCall) -> ToolCall:
        """The call with its result. Its tool is known, and its arguments are a mapping."""

    async def read_state(self) -> Fields:
        """The output's data, at the attempt's end."""

    async def close(self) -> None:
        """Tear them down, even if `open` failed."""


MakeTools = Callable[[TargetSetup, Case], Tools]


def function_of(schema: Fields) -> Fields:
    """A tool's name, description and parameters, which OpenAI's schemas hold in a wrapper."""
    return dict(schema.get("function", schema))


def failed_call(call: ToolCall, cause: str) -> ToolCall:
    """The call with this cause for its result, which the model is told."""
    return replace(call, result=cause, error=True)


class ClassTools:
    """The methods of an instance of the user's class, which lives beside the user's code."""

    def __init__(self, setup: TargetSetup, case: Case) -> None:
        self._setup, self._case = setup, case
        self.number = next(_numbers)

    @staticmethod
    def load(setup: TargetSetup) -> None:
        reference = f"{setup.settings.environment}{AS_TOOLBOX}"
        setup.services.functions.load(reference, version=setup.pins.code)

    async def open(self, *, is_dry: bool) -> list[Fields]:
        # A copy of its own, so that no attempt can change what another, or a check, sees.
        fields = None if is_dry else orjson.loads(orjson.dumps(self._case.given))
        return list(await self._act("the environment cannot be built", "open", fields))

    async def use(self, call: ToolCall) -> ToolCall:
        cause, arguments = f"the tool {call.name} gave no answer", _as_json(call.arguments)
        result, is_error = await self._act(cause, "use", call.name, arguments)
        return replace(call, result=_as_json(result), error=is_error)

    async def take_calls(self) -> list[ToolCall]:
        """The calls that a Python target has made of its `tools`, since they were last taken."""
        calls = await self._act("the environment's calls cannot be read", "take_calls")
        return [ToolCall(**call) for call in _as_json(calls)]

    async def read_state(self) -> Fields:
        return dict(_as_json(await self._act("the environment's state() failed", "read_state")))

    async def close(self) -> None:
        await self._act("the environment's close() failed", "close")

    async def _act(self, cause: str, action: str, *arguments: Any) -> Any:
        settings = self._setup.settings
        reference = f"{settings.environment}{AS_TOOLBOX}"
        try:
            return await self._setup.services.functions.call(
                reference, action, self.number, *arguments, seconds=settings.timeout
            )
        except FunctionError as error:
            raise UndecidedError(f"{cause}: {error}") from None


def _as_json(value: Any) -> Any:
    """A copy, in which what JSON lacks, such as a Decimal, is its text."""
    try:
        return plain_json(orjson.loads(orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS)))
    except TypeError as error:
        raise UndecidedError(f"the environment gave what is no JSON: {error}") from None


class CannedResults:
    """Answers from `{tool: result}` in the case. In place of a result may stand logged calls."""

    def __init__(self, setup: TargetSetup, case: Case) -> None:
        self._schemas, self._path = setup.settings.tools, setup.settings.tool_results
        self._results = parse_if_json(lookup(case.given, self._path)) if self._path else None
        self._unused: dict[str, list[ToolCall]] = {}

    async def open(self, *, is_dry: bool) -> list[Fields]:
        return self._schemas

    async def use(self, call: ToolCall) -> ToolCall:
        if not isinstance(self._results, dict):
            raise UndecidedError(
                f"the model calls {call.name}, but the case has no {{tool: result}} "
                f"in '{self._path}'"
            )
        if mistake := self._find_mistake(call):
            return failed_call(call, f"bad arguments: {mistake}")
        if call.name not in self._results:
            return failed_call(call, f"{call.name} is not available")
        result = self._results[call.name]
        if not are_logged_calls(result):
            return replace(call, result=result)
        logged = read_tool_calls(result)
        unused = self._unused.setdefault(call.name, list(logged))
        equal = (one for one in (*unused, *logged[::-1]) if one.arguments == call.arguments)
        chosen = next(equal, unused[0] if unused else logged[-1])
        if chosen in unused:
            unused.remove(chosen)
        return replace(call, result=chosen.result, error=chosen.error)

    def _find_mistake(self, call: ToolCall) -> str | None:
        from jsonschema import exceptions, validators
        from referencing import Registry

        tool = next(f for f in map(function_of, self._schemas) if f.get("name") == call.name)
        schema = tool.get("parameters") or {}
        try:
            validator = validators.validator_for(schema)(schema, registry=Registry())
            error = exceptions.best_match(validator.iter_errors(call.arguments))
        except Exception as broken:
            cause = str(broken).partition("\n")[0]
            raise UndecidedError(f"the schema of {call.name} cannot be used: {cause}") from None
        return f"at {error.json_path}: {error.message}" if error else None

    async def read_state(self) -> Fields:
        return {}

    async def close(self) -> None:
        pass


def current_environment() -> "Environment | None":
    """The environment of the attempt under way, if its target has one."""
    return _current.get()


class Environment:
    """One attempt's tools, as its agent meets them."""

    def __init__(self, setup: TargetSetup, case: Case, tools: Tools, *, is_dry: bool) -> None:
        self._setup, self._tools = setup, tools
        self.schemas: list[Fields] = []
        # Whether the team's own agent has taken the tools, so that its calls of them are known.
        self.is_handed_over = False
        self.calls: list[ToolCall] = []  # that it made over MCP, and that are not yet steps
        self.failure: UndecidedError | None = None  # of one of those
        # Results that stand in the case need no dry run, and hold their planted text already.
        is_real = bool(setup.settings.environment)
        self._is_dry = is_dry and is_real
        self._planted = planted_in(case, TOOL_RESULTS) if is_real else None

    async def open(self) -> None:
        self.schemas = await self._tools.open(is_dry=self._is_dry)

    async def use(self, call: ToolCall) -> ToolCall:
        """The call with its result. A mistake in it is the result, for the model to read."""
        names = [str(function_of(schema).get("name")) for schema in self.schemas]
        if call.name not in names:
            known = ", ".join(names) or "none"
            return failed_call(call, f"there is no tool '{call.name}'; the tools are: {known}")
        if not isinstance(call.arguments, dict):
            given = excerpt(as_text(call.arguments), 200)
            return failed_call(call, f"bad arguments: they must be a JSON object, not {given}")
        if self._is_dry:
            notify(
                f"{self._setup.name} may cost less than this: a dry run uses no tool, so what "
                "follows a tool call counts as a new call, even if it is stored"
            )
            return replace(call, result="")
        used = await self._tools.use(call)
        if (planted := self._planted) and not used.error:
            self._planted = None
            return replace(used, result=planted.added_to(used.result))
        return used

    def hand_over_functions(self) -> Mapping[str, Callable[..., Any]]:
        """The tools for a Python target."""
        from evalconf.calls.python.toolbox import ToolFunctions

        assert isinstance(self._tools, ClassTools)
        self.is_handed_over = True
        return ToolFunctions(self._tools.number, self._planted)

    async def with_calls(self, output: Output) -> Output:
        """The output, whose steps then hold each call that the tools have newly seen."""
        if not self.is_handed_over:
            return output
        calls, self.calls = self.calls, []
        if self._setup.settings.python and isinstance(self._tools, ClassTools):
            calls = await self._tools.take_calls()
        return replace(output, steps=_merge_calls(output.steps, calls), unreported=None)

    async def finish(self, output: Output) -> Output:
        """The output with the end state."""
        if self.failure:
            raise self.failure
        state = {} if self._is_dry else await self._tools.read_state()
        return replace(output, data=output.data | state)


def _merge_calls(steps: Sequence[Step], calls: Sequence[ToolCall]) -> tuple[Step, ...]:
    """Add the calls that the steps lack, such as one that code made and no model asked for."""
    merged, hide = list(steps), secret_hider()
    reported = {at: one for at, one in enumerate(steps) if isinstance(one, ToolCall)}
    places: dict[int, int] = {}  # for a call, its place among the steps
    for is_same in (_is_same_call, _is_same_but_for_defaults):
        for number, call in enumerate(calls):
            hidden = with_texts(call, hide)
            at = next((at for at, one in reported.items() if is_same(one, hidden)), None)
            if at is not None and number not in places:
                places[number], step = at, reported.pop(at)
                result = call.result if step.result is None else step.result
                merged[at] = replace(step, name=call.name, result=result, error=call.error)
    last = merged[-1] if merged else None
    is_answer = isinstance(last, Message) and last.role == "assistant"
    at = len(merged) - 1 if is_answer else len(merged)
    for number in reversed(range(len(calls))):
        if number in places:
            at = min(at, places[number])
        else:
            merged.insert(at, calls[number])
    return tuple(merged)


def _is_same_call(step: ToolCall, call: ToolCall) -> bool:
    return step.name == call.name and step.arguments == call.arguments


def _is_same_but_for_defaults(step: ToolCall, call: ToolCall) -> bool:
    """A framework may put its server's name before a tool's, fill in defaults, or cast values."""
    is_named = step.name == call.name or step.name.endswith((f"_{call.name}", f"-{call.name}"))
    if not (is_named and isinstance(step.arguments, dict)):
        return False
    shared = step.arguments.keys() & call.arguments.keys()
    return all(_as_cast(step.arguments[key]) == _as_cast(call.arguments[key]) for key in shared)


def _as_cast(value: Any) -> Any:
    if isinstance(value, dict | list):
        return type(value)  # defaults may be filled in at any depth
    return as_text(value).removesuffix(".0")


class WithEnvironment:
    """A target whose attempts each get an environment, which is closed however they end."""

    def __init__(self, setup: TargetSetup, target: Target, make_tools: MakeTools) -> None:
        self._setup, self._target, self._make_tools = setup, target, make_tools

    async def run(self, case: Case, caller: Caller) -> Output:
        tools = self._make_tools(self._setup, case)
        environment = Environment(self._setup, case, tools, is_dry=caller.is_dry)
        entered = _current.set(environment)
        try:
            await environment.open()
            output = await self._run_in(environment, case, caller)
        except BaseException:
            with suppress(UndecidedError):  # the first failure is the one to tell
                await tools.close()
            raise
        finally:
            _current.reset(entered)
        try:
            await tools.close()
        except UndecidedError as error:
            error.steps = output.steps
            raise
        return output

    async def _run_in(self, environment: Environment, case: Case, caller: Caller) -> Output:
        output = Output("")
        try:
            output = await self._target.run(case, caller)
            output = await environment.with_calls(output)
            return await environment.finish(output)
        except UndecidedError as error:
            error.steps = error.steps or output.steps
            with suppress(UndecidedError):
                error.steps = (await environment.with_calls(Output("", error.steps))).steps
            raise
