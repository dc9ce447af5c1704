"""The tools that a target is given: an environment's, or results that stand in the case."""

from itertools import count
from typing import Any, Protocol

import orjson
from msgspec.structs import replace

from evalconf.calls.python.functions import FunctionError
from evalconf.calls.python.loading import AS_TOOLBOX
from evalconf.core.case import Case, Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.message_parts import are_logged_calls, parse_if_json, plain_json, read_tool_calls
from evalconf.core.steps import ToolCall
from evalconf.runs.targets.base import TargetSetup

_numbers = count()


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


def function_of(schema: Fields) -> Fields:
    """A tool's name, description and parameters, which OpenAI's schemas hold in a wrapper."""
    return dict(schema.get("function", schema))


def failed_call(call: ToolCall, cause: str) -> ToolCall:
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
        if mistake := self._mistake_in(call):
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

    def _mistake_in(self, call: ToolCall) -> str | None:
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
