"""Tools over MCP: taking them from the team's server, and serving them to a command."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_urlsafe
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec.structs import replace
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from evalconf.calls.process import last_lines, require_program
from evalconf.calls.python.toolbox import CLOSE, STATE
from evalconf.core.case import Case, Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.hashing import canonical_json
from evalconf.core.messages import parse_if_json
from evalconf.core.steps import ToolCall
from evalconf.project.targets import McpEnvironment
from evalconf.runs.targets.base import TargetSetup
from evalconf.runs.targets.environment import Environment, failed_call, function_of

_CALLERS_MISTAKES = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INTERNAL_ERROR)


class McpTools:
    """The tools of the team's MCP server, which is started anew for each attempt."""

    def __init__(self, setup: TargetSetup, case: Case) -> None:
        self._setup, self._case = setup, case
        self._folder = TemporaryDirectory(prefix="evalconf-")
        self._stderr = Path(self._folder.name, "stderr")
        self._hooks: set[str] = set()
        self._is_over = asyncio.Event()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._connection: asyncio.Task[None] | None = None

    @staticmethod
    def load(setup: TargetSetup) -> None:
        require_program(_command_of(setup), setup.project.root, setup.place("environment", "mcp"))

    async def open(self, *, is_dry: bool) -> list[Fields]:
        # In a task of its own, or the package's task groups would wrap the attempt's errors.
        self._connection = asyncio.create_task(self._connect())
        tools: list[types.Tool] = []
        try:
            async with asyncio.timeout(self._setup.settings.timeout):
                client, cursor = await asyncio.shield(self._client), None
                while True:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise self._explain_failure("did not start", error) from None
        hooks = {STATE, CLOSE} & {tool.name for tool in tools}
        self._hooks = set() if is_dry else hooks
        return [
            {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": tool.input_schema,
            }
            for tool in tools
            if tool.name not in hooks
        ]

    async def use(self, call: ToolCall) -> ToolCall:
        try:
            async with asyncio.timeout(self._setup.settings.timeout):
                result = await self._client.result().call_tool(call.name, call.arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _CALLERS_MISTAKES:
                return failed_call(call, error.message)
            raise self._explain_failure(f"gave no answer to {call.name}", error) from None
        return replace(call, result=_value_of(result), error=bool(result.is_error))

    async def read_state(self) -> Fields:
        return {STATE: await self._use_hook(STATE)} if STATE in self._hooks else {}

    async def close(self) -> None:
        try:
            if CLOSE in self._hooks:
                await self._use_hook(CLOSE)
        finally:
            self._is_over.set()
            if self._connection:
                if not self._client.done():
                    self._connection.cancel()
                await asyncio.wait([self._connection])
            self._folder.cleanup()

    async def _use_hook(self, name: str) -> Any:
        used = await self.use(ToolCall(name, {}))
        if used.error:
            raise UndecidedError(f"the MCP server's {name} failed: {as_text(used.result)}")
        return used.result

    async def _connect(self) -> None:
        program, *arguments = _command_of(self._setup)
        case_file = Path(self._folder.name, "case.json")
        try:
            case_file.write_bytes(canonical_json(self._case.given))
            server = StdioServerParameters(
                command=program,
                args=arguments,
                env={**os.environ, "EVALCONF_CASE_FILE": str(case_file)},
                cwd=self._setup.project.root,
            )
            with self._stderr.open("w", encoding="utf-8") as stderr:
                async with Client(stdio_client(server, stderr)) as client:
                    self._client.set_result(client)
                    await self._is_over.wait()
        except Exception as error:
            if not self._client.done():
                self._client.set_exception(error)

    def _explain_failure(self, what: str, error: BaseException) -> UndecidedError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return UndecidedError(f"the MCP server {what} in {self._setup.settings.timeout:g} s")
        said = self._stderr.read_text("utf-8", "replace") if self._stderr.exists() else ""
        return UndecidedError(f"the MCP server {what}: {last_lines(said) or error}")


def _command_of(setup: TargetSetup) -> list[str]:
    assert isinstance(setup.settings.environment, McpEnvironment)
    return setup.settings.environment.mcp


def _value_of(result: types.CallToolResult) -> Any:
    """What a tool returned. Servers wrap a value that is no mapping under the key `result`."""
    parts = (one.text if one.type == "text" else f"[{one.type}]" for one in result.content)
    value = parse_if_json("\n".join(parts))
    structured = result.structured_content
    if structured is None or structured == value:
        return value
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return structured["result"] if is_wrapped else structured


class McpEndpoint:
    """Serves each attempt's environment on loopback, under a path that only that attempt knows."""

    def __init__(self) -> None:
        self._environments: dict[str, Environment] = {}
        server = Server("evalconf", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        self._sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._socket = socket.create_server(("127.0.0.1", 0))
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
            # By default an idle connection is closed after 5 s, perhaps just as a tool is called.
            timeout_keep_alive=3600,
        )
        self._server = _EmbeddedServer(config)
        self._serving = asyncio.create_task(self._serve())

    @contextmanager
    def serving(self, environment: Environment) -> Iterator[str]:
        """Serve an environment's tools in this block, and yield their address."""
        path = f"/{token_urlsafe(16)}/mcp"
        self._environments[path] = environment
        try:
            yield f"http://127.0.0.1:{self._socket.getsockname()[1]}{path}"
        finally:
            del self._environments[path]

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving
        self._socket.close()

    async def _serve(self) -> None:
        async with self._sessions.run():
            await self._server.serve([self._socket])

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (environment := self._environments.get(scope["path"].removesuffix("/"))):
            await Response(status_code=404)(scope, receive, send)
        elif scope["method"] != "POST":  # it has nothing to say unasked, so it opens no stream
            await Response(status_code=405, headers={"allow": "POST"})(scope, receive, send)
        else:
            environment.is_handed_over = True
            await self._sessions.handle_request(
                {**scope, "environment": environment}, receive, send
            )

    async def _list_tools(self, context: Any, _: object) -> types.ListToolsResult:
        environment: Environment = context.request.scope["environment"]
        tools = [
            types.Tool(
                name=tool["name"], description=tool["description"], input_schema=tool["parameters"]
            )
            for tool in map(function_of, environment.schemas)
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: Any, asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        environment: Environment = context.request.scope["environment"]
        calls, call = environment.calls, ToolCall(asked.name, asked.arguments or {})
        at = len(calls)
        calls.append(call)  # it counts even if the command does not wait for its result
        try:
            call = await environment.use(call)
        except UndecidedError as error:
            environment.failure, call = error, failed_call(call, str(error))
        calls[at] = call
        text = types.TextContent(type="text", text=as_text(call.result))
        return types.CallToolResult(content=[text], is_error=call.error)


class _EmbeddedServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C is the command's to handle."""
        yield
