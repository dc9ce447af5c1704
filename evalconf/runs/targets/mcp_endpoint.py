"""Serving an environment's tools to a command, over MCP."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_urlsafe
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.steps import ToolCall
from evalconf.runs.targets.environment import Environment
from evalconf.runs.targets.tools import failed_call, function_of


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
