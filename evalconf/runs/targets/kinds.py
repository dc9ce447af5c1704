"""Making the target that evals.yaml describes, and the two kinds that only read the case."""

from pkgutil import resolve_name

from evalconf.calls.caller import Caller
from evalconf.core.case import Case
from evalconf.core.fields import required_field
from evalconf.core.output import Output, read_logged_output, response_of
from evalconf.project.targets import (
    CommandKind,
    FieldKind,
    HttpKind,
    Kind,
    McpEnvironment,
    MessagesKind,
    ModelKind,
    PythonKind,
)
from evalconf.runs.targets.base import Target, TargetSetup
from evalconf.runs.targets.environment import CannedResults, ClassTools, MakeTools, WithEnvironment
from evalconf.runs.targets.model import AgentTarget
from evalconf.runs.targets.users import WithUser


class FieldTarget:
    """An output that the case already holds."""

    def __init__(self, setup: TargetSetup) -> None:
        self._path = setup.settings.field or ""

    async def run(self, case: Case, caller: Caller) -> Output:
        fields = case.fields
        return read_logged_output(required_field(fields, self._path), fields)


class MessagesTarget:
    """A conversation that the case already holds."""

    def __init__(self, setup: TargetSetup) -> None:
        self._path = setup.settings.messages or ""

    async def run(self, case: Case, caller: Caller) -> Output:
        read = response_of(None, messages=required_field(case.fields, self._path))
        return Output(
            read.text,
            read.steps,
            reasoning=read.reasoning,
            unread=read.unread,
            exposed=read.exposed or "",
        )


# Each is imported once a project uses it.
_TARGETS: dict[type[Kind], str] = {
    ModelKind: "model:ModelTarget",
    PythonKind: "python:PythonTarget",
    HttpKind: "http:HttpTarget",
    CommandKind: "command:CommandTarget",
    FieldKind: "kinds:FieldTarget",
    MessagesKind: "kinds:MessagesTarget",
}


def make_target(setup: TargetSetup) -> Target:
    """The target of its kind, with the user that it talks to and the environment it acts in."""
    settings = setup.settings
    if settings.model and settings.takes_turns:
        # An agent holds the whole conversation itself.
        return WithEnvironment(setup, AgentTarget(setup), _load_tools(setup))
    target: Target = resolve_name(f"{__package__}.{_TARGETS[type(settings.kind)]}")(setup)
    if settings.user:
        target = WithUser(setup, target)
    return WithEnvironment(setup, target, _load_tools(setup)) if settings.environment else target


def _load_tools(setup: TargetSetup) -> MakeTools:
    """Load the target's tools: an MCP server's, a class's, or results that stand in the case."""
    if isinstance(setup.settings.environment, McpEnvironment):
        setup.require_mcp()
        from evalconf.runs.targets.mcp import McpTools

        McpTools.load(setup)
        return McpTools
    if setup.settings.environment:
        ClassTools.load(setup)
        return ClassTools
    return CannedResults
