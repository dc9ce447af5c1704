"""Taking a target's tools from the team's MCP server."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from msgspec.structs import replace

from evalconf.calls.process import last_lines, require_program
from evalconf.calls.python.toolbox import CLOSE, STATE
from evalconf.core.case import Case, Fields
from evalconf.core.errors import UndecidedError
from evalconf.core.fields import as_text
from evalconf.core.hashing import canonical_json
from evalconf.core.message_parts import parse_if_json
from evalconf.core.steps import ToolCall
from evalconf.project.targets import McpEnvironment
from evalconf.runs.targets.base import TargetSetup
from evalconf.runs.targets.tools import failed_call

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
            raise self._undecided("did not start", error) from None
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
            raise self._undecided(f"gave no answer to {call.name}", error) from None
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

    def _undecided(self, what: str, error: BaseException) -> UndecidedError:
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
