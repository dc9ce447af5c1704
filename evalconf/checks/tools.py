"""The check on which tools an output calls."""

from typing import Any

from msgspec.structs import replace

from evalconf.checks.json_values import same_json
from evalconf.checks.rule import Finding, Negate, Rule, Verbatim
from evalconf.core.fields import as_list, as_text
from evalconf.core.output import Output
from evalconf.core.steps import ToolCall
from evalconf.core.text import excerpt
from evalconf.formats.messages import read_tool_calls


def _tools(value: Any) -> list[ToolCall]:
    tools = [{"name": tool} if isinstance(tool, str) else tool for tool in as_list(value)]
    for tool in tools:
        if not (
            isinstance(tool, dict)
            and {"name"} <= tool.keys() <= {"name", "arguments"}
            and isinstance(tool.get("arguments", {}), dict)
        ):
            raise ValueError("the value must be a tool's name, or {name: …, arguments: {…}}")
    return [ToolCall(tool["name"], tool.get("arguments", {})) for tool in tools]


def _described(calls: list[ToolCall]) -> str:
    return ", ".join(f"{call.name}({excerpt(as_text(call.arguments or ''))})" for call in calls)


class ToolRule(Rule, frozen=True):
    """A rule on tool calls. Its `of` names a list of them."""

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        return self.find(replace(output, steps=read_tool_calls(as_list(part))), value)


class ToolCalled(ToolRule, frozen=True):
    parse = _tools
    negate: Negate = False
    verbatim: Verbatim = False

    def find(self, output: Output, tools: list[ToolCall]) -> Finding:
        calls = output.tool_calls
        if self.negate:
            banned = [call for call in calls if any(self._fits(call, t) for t in tools)]
            step = output.steps.index(banned[0]) if banned else None
            return Finding(bool(banned), f"calls {_described(banned)}", step=step)
        missing = [tool for tool in tools if not any(self._fits(call, tool) for call in calls)]
        words = f"does not call {_described(missing)}; it calls {_described(calls) or 'no tool'}"
        return Finding(not missing, words)

    def _fits(self, call: ToolCall, wanted: ToolCall) -> bool:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        return call.name == wanted.name and all(
            key in given and self._same(given[key], value)
            for key, value in wanted.arguments.items()
        )

    def _same(self, given: Any, wanted: Any) -> bool:
        # A tool may well take 1 for true, so that gets past no ban.
        return (self.negate and given == wanted) or same_json(given, wanted, verbatim=self.verbatim)
