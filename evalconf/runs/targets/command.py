"""A target that is a program in any language, which is started for each attempt."""

import os
import re
import signal
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalconf.calls.caller import Caller
from evalconf.calls.capture import Capture
from evalconf.calls.process import Ended, last_lines, require_program, run_program
from evalconf.calls.request import Endpoint, Request
from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.hashing import canonical_json
from evalconf.core.output import Output, Response, response_of
from evalconf.project.targets import Http
from evalconf.runs.targets.base import TargetSetup
from evalconf.runs.targets.environment import Environment, current_environment
from evalconf.runs.targets.http import read_reply

if TYPE_CHECKING:
    from evalconf.calls.relay import Relay
    from evalconf.runs.targets.mcp import McpEndpoint

# How Python, Node and the JVM begin the line that names an exception: `pkg.Name [Other]: why`.
_EXCEPTION_LINE = re.compile(
    r'^(?:Exception in thread ".*" )?(?:[\w$]+\.)*([A-Z][\w$]*[a-z][\w$]*)(?: \[(\w+)\])?(?::.*)?$',
    re.MULTILINE,
)
_REPORT_THEM = (
    "call the model through OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, or "
    "print JSON and set the target's `tool_calls` or `messages` to their path in it"
)


class CommandTarget:
    """A program that gets the case on stdin and answers on stdout. Its requests are served."""

    remote = False
    address = b""

    def __init__(self, setup: TargetSetup) -> None:
        self._setup, settings = setup, setup.settings
        self._command = settings.command or []
        require_program(self._command, setup.project.root, setup.place("command"))
        if settings.environment:
            setup.require_mcp()
        self.reusable = setup.is_cached
        self._models = setup.project.model_entries
        self._paths = Http(
            url="",
            output=settings.output,
            retrieved=settings.retrieved,
            tool_calls=settings.tool_calls,
            messages=settings.messages,
        )
        self._relay: Relay | None = None
        self._mcp: McpEndpoint | None = None

    @property
    def endpoint(self) -> Endpoint:
        return {}

    def reprice(self, response: Response) -> Response:
        return response

    async def run(self, case: Case, caller: Caller) -> Output:
        setup, settings = self._setup, self._setup.settings
        given = case.given | {"params": settings.params} if settings.params else case.given
        request = setup.request(self, canonical_json(given), caller.repeat)
        if settings.capture:
            capture = Capture(caller, setup.name, self._models)
            request = replace(request, capture=capture)
        response = await caller.respond(request, setup.name)
        if response.reported or response.origin == "estimated":
            return response.as_output()
        return replace(response.as_output(), unreported=_REPORT_THEM)

    async def call(self, request: Request) -> Response:
        variables = _environment_without_proxy()
        with ExitStack() as stack:
            if request.capture:
                relay = await self._start_relay()
                variables |= stack.enter_context(relay.serving(request.capture))
            if environment := current_environment():
                variables["EVALCONF_MCP_URL"] = self._serve_tools(environment, stack)
            started = time.monotonic()
            ended = await run_program(
                self._command,
                stdin=request.json + b"\n",
                folder=self._setup.project.root,
                environment=variables,
                seconds=self._setup.settings.timeout,
            )
        response = self._read_failure(ended) if ended.status else self._read(ended.stdout)
        return replace(response, latency=round(time.monotonic() - started, 4))

    async def _start_relay(self) -> "Relay":
        if self._relay is None:
            from evalconf.calls.relay import Relay

            self._relay = Relay()
            self._setup.services.closers.append(self._relay.close)
        await self._relay.start()
        return self._relay

    def _serve_tools(self, environment: Environment, stack: ExitStack) -> str:
        if self._mcp is None:
            from evalconf.runs.targets.mcp import McpEndpoint

            self._mcp = McpEndpoint()
            self._setup.services.closers.append(self._mcp.close)
        return stack.enter_context(self._mcp.serving(environment))

    def _read(self, stdout: bytes) -> Response:
        try:
            text = stdout.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError as error:
            cause = f"what the command printed is not UTF-8, at byte {error.start}"
            raise UndecidedError(cause) from None
        return read_reply(text, self._paths) if self._paths.paths else response_of(text)

    def _read_failure(self, ended: Ended) -> Response:
        """An exception that `fails_on` names is the application's failure. Any other is raised."""
        raised = [*_EXCEPTION_LINE.finditer(ended.stderr.replace("\r\n", "\n"))]
        names = set(raised[-1].groups()) if raised else set()
        said = last_lines(raised[-1][0] if raised else ended.stderr)
        how = f"exited with {ended.status}"
        with suppress(ValueError):
            how = f"was ended by {signal.Signals(-ended.status).name}"
        cause = f"the command {how}: {said}" if said else f"the command {how}"
        if names.isdisjoint(self._setup.settings.fails_on):
            raise UndecidedError(cause)
        return Response("", reported=False, unfinished=cause)


def _environment_without_proxy() -> dict[str, str]:
    """This process's variables, with any proxy told to leave loopback alone."""
    variables = dict(os.environ)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in variables):
        exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
        if exempt != "*":
            exempt = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
            variables |= {"no_proxy": exempt, "NO_PROXY": exempt}
    return variables
