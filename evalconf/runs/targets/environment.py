"""The environment that an attempt acts in: setting it up, noting its calls, and tearing it down.

evalconf's own agent, a Python target and a command all use it. They find it with
`current_environment`, since it outlasts each turn of a conversation.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.core.case import TOOL_RESULTS, Case, Fields, planted_in
from evalconf.core.errors import UndecidedError, notify
from evalconf.core.fields import as_text
from evalconf.core.output import Output
from evalconf.core.secrets import secret_hider, with_texts
from evalconf.core.steps import Message, Step, ToolCall
from evalconf.core.text import excerpt
from evalconf.project.targets import McpEnvironment
from evalconf.runs.targets.base import Target, TargetSetup
from evalconf.runs.targets.tools import CannedResults, ClassTools, Tools, failed_call, function_of

_current: ContextVar["Environment | None"] = ContextVar("environment", default=None)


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

    def __init__(self, setup: TargetSetup, target: Target) -> None:
        self._setup, self._target = setup, target
        self._make_tools: Callable[[TargetSetup, Case], Tools] = CannedResults
        if isinstance(setup.settings.environment, McpEnvironment):
            setup.require_mcp()
            from evalconf.runs.targets.mcp_tools import McpTools

            McpTools.load(setup)
            self._make_tools = McpTools
        elif setup.settings.environment:
            ClassTools.load(setup)
            self._make_tools = ClassTools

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
