"""The `targets` section of evals.yaml, and what is known of each kind of target before it runs.

A new kind has its setting in `TargetSettings` and its class in `KINDS`. What runs it is a module
of `runs/targets`, with a line in the table of `runs/targets/kinds.py`.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from evalconf.core import limits
from evalconf.core.case import ANSWERS
from evalconf.core.fields import as_text, first_field
from evalconf.core.settings import Model, Names, PythonReference, Seconds, Section, request_params
from evalconf.project.code import find_program_files

SNAPSHOT = re.compile(r"\{\{\s*snapshot\s*\}\}")


class PromptTurn(Section):
    """One message of a prompt that is written in evals.yaml."""

    role: Literal["system", "developer", "user", "assistant"] = Field(description="Who speaks.")
    content: Annotated[
        Annotated[str, Tag("<text>")] | Annotated[list[dict[str, Any]], Tag("<parts>")],
        Discriminator(lambda value: "<parts>" if isinstance(value, list) else "<text>"),
    ] = Field(description="A Jinja template, or OpenAI's parts, whose strings are templates.")


PromptSetting = Annotated[
    Annotated[str, Tag("<path>")] | Annotated[list[PromptTurn], Tag("<messages>")],
    Discriminator(lambda value: "<messages>" if isinstance(value, list) else "<path>"),
]


class Retrieve(Section):
    query: str = Field(description="A Jinja template over the case's fields.")
    top_k: int = Field(3, ge=1, description="How many passages to retrieve.")
    python: PythonReference | None = Field(None, description="A function that does the search.")
    search: Literal["collection", "keywords"] = Field(
        "collection",
        description="The collection's own method and backend, or the built-in keyword search.",
    )


def _as_ending(word: str) -> str:
    return word.lower().replace("-", "_")


class Http(Section):
    url: str = Field(description="The address. `${VAR}` works here.")
    method: Literal["POST", "PUT"] = Field("POST", description="The HTTP method.")
    headers: dict[str, str] = Field({}, description="HTTP headers. `${VAR}` works here.")
    body: Any = Field(None, description="JSON whose strings are templates. Default: the inputs.")
    output: str | None = Field(None, description="The output's path in the reply. Default: all.")
    retrieved: str | None = Field(None, description="The passages' path in the reply.")
    tool_calls: str | None = Field(None, description="The tool calls' path in the reply.")
    messages: str | None = Field(None, description="The conversation's path in the reply.")
    cost: Annotated[float, Field(ge=0)] | str | None = Field(
        None, description="Dollars for one call, or their path in a reply that is not streamed."
    )
    stream: Literal["sse", "ndjson"] | None = Field(
        None, description="How the reply is streamed. The paths then start in each event."
    )
    done: str | None = Field(
        None, description="What must end a stream: an event's name, its text, or a path in it."
    )
    sends: Literal["pieces", "cumulative", "pieces_then_all"] | None = Field(
        None, description="What text each event holds. Default: learnt from the endpoint's replies."
    )
    whole_endings: list[Annotated[str, AfterValidator(_as_ending)]] = Field(
        [], description="The endpoint's own finish reasons that mean a whole answer."
    )
    retries: int = Field(4, ge=0, description="How often a failed call is tried again.")
    timeout: Seconds = Field(600, description="Seconds for one call.")

    @property
    def paths(self) -> list[str]:
        """The paths that are read in a reply."""
        return list(filter(None, (self.output, self.retrieved, self.tool_calls, self.messages)))

    @property
    def takes_snapshot(self) -> bool:
        """Whether the service is told which snapshot of the docs to answer from."""
        return bool(SNAPSHOT.search(as_text([self.url, self.headers, self.body])))

    @model_validator(mode="after")
    def _fits_its_stream(self) -> Self:
        if self.done and not self.stream:
            raise ValueError("done marks the end of a stream, so it needs stream: sse or ndjson")
        if self.sends and not self.stream:
            raise ValueError("sends describes a stream, so it needs stream: sse or ndjson")
        if self.messages and self.stream:
            raise ValueError("messages cannot be read from a stream; use output and tool_calls")
        return self


def _require_sent(params: dict[str, Any], body: str) -> None:
    """A param that goes nowhere would make all its variants the same."""
    is_whole = re.search(r"\{[{%][^}]*\bparams\b(?!\.)", body)
    if unsent := [name for name in params if not (is_whole or f"params.{name}" in body)]:
        raise ValueError(f"http.body must use each param, as in {{{{ params.{unsent[0]} }}}}")


def _as_words(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(f"no shell reads it, so list its words: [{', '.join(command.split())}]")
    if not isinstance(command, list):
        return command
    return [as_text(word) if isinstance(word, int | float) else word for word in command]


Command = Annotated[list[str], BeforeValidator(_as_words), Field(min_length=1)]


class McpEnvironment(Section):
    mcp: Command = Field(description="Starts an MCP server on stdio, anew for each attempt.")


EnvironmentSetting = Annotated[
    Annotated[PythonReference, Tag("<class>")] | Annotated[McpEnvironment, Tag("<server>")],
    Discriminator(lambda value: "<class>" if isinstance(value, str) else "<server>"),
]


class UserSettings(Section):
    USUAL_TURNS: ClassVar[int] = 10

    model: str | None = Field(None, description="The model that plays the user.")
    prompt: PromptSetting | None = Field(None, description="Who the user is, and what they want.")
    script: str | None = Field(None, description="The case field that lists what the user says.")
    max_turns: int | None = Field(
        None, ge=1, description="The most messages of the user. Default: 10, or the whole script."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.model) == bool(self.script) or bool(self.model) != bool(self.prompt):
            raise ValueError("a user needs either a script, or a model and a prompt")
        return self


class TargetSettings(Section):
    model: str | None = Field(None, description="A name from `models`.")
    prompt: PromptSetting | None = Field(
        None, description="A template file, or a list of messages."
    )
    tools: list[dict[str, Any]] = Field([], description="Tools that the model may call.")
    environment: EnvironmentSetting | None = Field(
        None, description="`file.py:Class`, whose public methods are the tools, or an MCP server."
    )
    tool_results: str | None = Field(
        None, description="The case field with `{tool: result}`, which answers calls of `tools`."
    )
    max_steps: int = Field(20, ge=1, description="The most calls of the model for one answer.")
    allow_truncated: bool = Field(
        False, description="Grade a reply that was cut off at its token limit."
    )
    fails_on: Names = Field(
        [], description="Exceptions that are the application's failure, and so no `error`."
    )
    capture: bool = Field(
        True, description="See, cache, record and budget the model calls of your application."
    )
    user: UserSettings | None = Field(None, description="Plays the other side of a conversation.")
    history: str = Field("history", description="The case field that holds earlier turns.")
    python: PythonReference | None = Field(None, description="`file.py:function`, given the case.")
    http: Http | None = Field(None, description="An endpoint that answers a case.")
    command: Command | None = Field(
        None, description="A program and its arguments. It reads the case as JSON on stdin."
    )
    output: str | None = Field(None, description="The output's path in a command's JSON.")
    retrieved: str | None = Field(None, description="The passages' path in a command's JSON.")
    tool_calls: str | None = Field(None, description="The tool calls' path in a command's JSON.")
    field: str | None = Field(None, description="The case field that already holds the output.")
    messages: str | None = Field(
        None,
        description="The case field that already holds a whole conversation, or its path in "
        "a command's JSON.",
    )
    params: dict[str, Any] = Field(
        {}, description="Pinned settings for your function, the HTTP body, or over the model's own."
    )
    retrieve: Retrieve | None = Field(None, description="Retrieval over the suite's fixture.")
    depends_on: Names | None = Field(
        None,
        description="The globs and `${VARIABLE}`s that your code depends on. Turns on the cache of "
        "a Python, HTTP or command target. An environment takes it too.",
    )
    timeout: Seconds = Field(
        limits.PYTHON_TARGET_SECONDS,
        description="Seconds for a Python target, command, retriever or tool.",
    )

    @property
    def kind(self) -> "Kind":
        return self._kinds()[0](self)

    def _kinds(self) -> "list[type[Kind]]":
        """The kinds whose setting is given, and is not merely an option of another of them."""
        given = [kind for kind in KINDS if getattr(self, kind.setting) is not None]
        return [kind for kind in given if not any(kind.setting in one.options for one in given)]

    @property
    def structured_fields(self) -> list[str]:
        """The case fields that it reads a list or a mapping from."""
        script = self.user.script if self.user else None
        logged = self.messages if isinstance(self.kind, MessagesKind) else None
        return list(filter(None, [self.history, logged, self.tool_results, script]))

    @property
    def takes_turns(self) -> bool:
        """Whether one attempt may take several calls: it has tools that run, or a user."""
        return bool(self.environment or self.tool_results or self.user)

    @model_validator(mode="after")
    def _fits_one_kind(self) -> Self:
        if len(self._kinds()) != 1:
            names = [kind.setting for kind in KINDS]
            raise ValueError(f"a target needs exactly one of {_listed(names)}")
        kind, fields = self.kind, type(self).model_fields
        for name in fields:
            takers = [one.setting for one in KINDS if name in one.options]
            is_set = getattr(self, name) != fields[name].default
            if is_set and takers and name != kind.setting and name not in kind.options:
                raise ValueError(f"only {_listed(takers)} targets take {name}")
        kind.validate()
        script = self.user.script if self.user else None
        for path in filter(None, (self.history, self.tool_results, script)):
            if first_field(path) in ANSWERS:
                raise ValueError(
                    f"'{path}' may hold the answer, so no target is given it; use another field"
                )
        return self

    @model_validator(mode="after")
    def _can_take_its_turns(self) -> Self:
        runs_tools = self.environment or self.tool_results
        if self.environment and (self.tools or self.tool_results):
            raise ValueError("an environment's methods are the tools: drop tools and tool_results")
        if self.tool_results and not self.tools:
            raise ValueError("tool_results needs tools, which tell the model what it may call")
        if "max_steps" in self.model_fields_set and not runs_tools:
            raise ValueError("max_steps needs an environment or tool_results")
        if self.user and self.tools and not self.tool_results:
            raise ValueError(
                "with a user, tools need tool_results, or the conversation cannot go on"
            )
        return self


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


class Kind:
    """What a kind of target takes, pins, runs and calls. By default, nothing."""

    setting: ClassVar[str]  # the setting that makes a target of this kind
    options: ClassVar[tuple[str, ...]] = ()  # those that it takes, of the ones that some kinds lack
    unpinned: ClassVar[dict[str, Any]] = {}  # its settings that cannot change a result

    def __init__(self, settings: TargetSettings) -> None:
        self.settings = settings

    def validate(self) -> None:
        """Raise ValueError where the settings cannot work."""

    def functions(self) -> list[str]:
        """The Python functions that are under test, as `file.py:name`."""
        return []

    def files(self, root: Path) -> list[Path]:
        """Any other files of the project that hold its code."""
        return []

    def address(self, models: Mapping[str, Model]) -> str | None:
        """Where its requests go, as written. Runs keep it, and the lock does not."""
        return None


class ModelKind(Kind):
    setting = "model"
    options = ("prompt", "tools", "environment", "tool_results", "user", "params", "depends_on")

    def validate(self) -> None:
        if not self.settings.prompt:
            raise ValueError("a target with a model needs a prompt")
        if self.settings.depends_on is not None and not self.settings.environment:
            raise ValueError("a target with a model takes depends_on only for an environment")
        request_params(self.settings.params)

    def address(self, models: Mapping[str, Model]) -> str | None:
        return models[self.settings.model or ""].api_base


class PythonKind(Kind):
    setting = "python"
    options = ("user", "params", "depends_on", "fails_on", "environment", "capture")

    def validate(self) -> None:
        if isinstance(self.settings.environment, McpEnvironment):
            raise ValueError("a Python target's environment is a class, as in desk.py:Desk")

    def functions(self) -> list[str]:
        return [self.settings.python or ""]


class HttpKind(Kind):
    setting = "http"
    options = ("user", "params", "depends_on")
    unpinned: ClassVar[dict[str, Any]] = {"http": {"url", "headers", "retries", "timeout", "cost"}}

    def validate(self) -> None:
        http = self.settings.http
        if self.settings.params and http and http.body is not None:
            _require_sent(self.settings.params, as_text(http.body))

    def address(self, models: Mapping[str, Model]) -> str | None:
        return self.settings.http.url if self.settings.http else None


class CommandKind(Kind):
    setting = "command"
    options = (*PythonKind.options, "output", "retrieved", "tool_calls", "messages")

    def files(self, root: Path) -> list[Path]:
        return find_program_files(root, self.settings.command or [])


class FieldKind(Kind):
    setting = "field"


class MessagesKind(Kind):
    setting = "messages"


KINDS: tuple[type[Kind], ...] = (
    ModelKind,
    PythonKind,
    HttpKind,
    CommandKind,
    FieldKind,
    MessagesKind,
)
