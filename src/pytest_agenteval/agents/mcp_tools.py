"""Tools from an MCP server, over stdio or HTTP, through the official SDK."""

import asyncio
import contextvars
import functools
import importlib.util
import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from pytest_agenteval.agents.calls import held_open
from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.tools import Tool, ToolError
from pytest_agenteval.errors import Invalid, RunError
from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.mocks.behaviour import error_text
from pytest_agenteval.redaction import hide, hide_url
from pytest_agenteval.suite.schema import McpServer
from pytest_agenteval.templates import fill_environment, variables
from pytest_agenteval.threads import core, in_thread

START_S = 120  # npx and uvx download a server on its first start
MOST_PROCESSES = 8  # of one server that is started for each run


def check_server(spec: McpServer) -> None:
    if importlib.util.find_spec("mcp") is None:
        raise Invalid(f'{spec.at()}: MCP tools need the MCP SDK; run: pip install "pytest-agenteval[mcp]"')
    named = variables(" ".join([spec.url or "", *spec.headers.values(), *spec.env.values()]))
    if unset := [name for name in named if name not in os.environ]:
        raise Invalid(*(f"{spec.at()}: the environment variable {name} is not set" for name in unset))


class Servers:
    """One suite's connections in this process."""

    def __init__(self) -> None:
        self._shared: dict[str, asyncio.Task[list[Tool] | None]] = {}
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._open = AsyncExitStack()

    @contextmanager
    def installed(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._shared:
                core.call(self._close())

    @asynccontextmanager
    async def tools(self, spec: McpServer, live: LiveRun) -> AsyncIterator[list[Tool]]:
        key = spec.model_dump_json()
        if key not in self._shared:
            self._shared[key] = asyncio.create_task(self._share(spec), context=contextvars.Context())
            self._slots[key] = asyncio.Semaphore(MOST_PROCESSES)
        async with AsyncExitStack() as stack:
            with live.clock.excused():
                tools = await asyncio.shield(self._shared[key])
                if tools is None:
                    if spec.command:
                        await stack.enter_async_context(self._slots[key])
                    tools, _ = await _enter(stack, spec)
            try:
                yield tools
            finally:
                with live.clock.excused():
                    await stack.aclose()

    async def _share(self, spec: McpServer) -> list[Tool] | None:
        """The tools of a connection for all runs. None where one run could leave something for another."""
        await in_thread(functools.partial(importlib.import_module, "mcp.client"))  # a second of CPU
        if spec.shared is False:
            return None
        async with AsyncExitStack() as stack:
            tools, read_only = await _enter(stack, spec)
            if spec.shared or read_only:
                self._open.push_async_exit(stack.pop_all())
                return tools
        return None

    async def _close(self) -> None:
        for task in self._shared.values():
            task.cancel()
        await asyncio.gather(*self._shared.values(), return_exceptions=True)
        self._shared.clear()
        await self._open.aclose()


async def _enter(stack: AsyncExitStack, spec: McpServer) -> tuple[list[Tool], bool]:
    try:
        async with asyncio.timeout(START_S):
            found: tuple[list[Tool], bool] = await stack.enter_async_context(
                held_open(_connected(spec), lambda hold: hold())
            )
    except TimeoutError:
        raise RunError("MCP server", f"{_label(spec)} did not answer in {START_S} s") from None
    return found


@asynccontextmanager
async def _connected(spec: McpServer) -> AsyncIterator[tuple[list[Tool], bool]]:
    """Its tools, and whether it says that none of them changes anything."""
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    started = False
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            async with AsyncExitStack() as stack:
                if spec.command:
                    command, *args = spec.command
                    process = StdioServerParameters(
                        command=command, args=args, env=_secrets(spec.env), cwd=spec.at().file.parent
                    )
                    transport = stdio_client(process, errlog=log)
                else:
                    http = httpx2.AsyncClient(
                        headers=_secrets(spec.headers), timeout=httpx2.Timeout(30, read=None)
                    )
                    transport = streamable_http_client(
                        fill_environment(spec.url or ""),
                        http_client=await stack.enter_async_context(http),
                        keep_open_on_network_error=True,
                    )
                client = await stack.enter_async_context(Client(transport))
                page = await client.list_tools()
                listed = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    listed += page.tools
                started = True
                read_only = all(each.annotations and each.annotations.read_only_hint for each in listed)
                yield [_tool(client, each, _label(spec)) for each in listed], read_only
        except Exception as error:
            if started:  # the calls that it broke have said so
                return
            log.seek(0)
            printed = f"; it printed: {tail}" if (tail := log.read()[-1000:].strip()) else ""
            raise RunError(
                "MCP server", f"{_label(spec)} could not be reached: {_cause(error)}{printed}"
            ) from None


def _tool(client: Any, listed: Any, label: str) -> Tool:
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED

    async def call(run: RunContext, args: dict[str, Any]) -> Any:
        try:
            result = await client.call_tool(listed.name, args)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                raise RunError("MCP server", f"{label} went away during {listed.name}: {error}") from None
            raise ToolError(str(error)) from None
        except Exception as error:
            raise RunError("MCP server", f"{label} broke during {listed.name}: {_cause(error)}") from None
        text = "\n".join(map(_text_in, result.content))
        if result.is_error:
            raise ToolError(text)
        return text if result.content else result.structured_content

    # MCP allows dots and slashes in a name, and providers do not.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", listed.name)[:64]
    return Tool(name, listed.description or "", listed.input_schema, call)


def _text_in(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"[{block.type}: {getattr(block, 'uri', 'not shown')}]" if text is None else str(text)


def _secrets(templates: dict[str, str]) -> dict[str, str]:
    values = {name: fill_environment(template) for name, template in templates.items()}
    for name, value in values.items():
        if re.search("(?i)auth|key|token|secret|password|cookie", f"{name} {variables(templates[name])}"):
            hide(value)
    return values


def _label(spec: McpServer) -> str:
    return " ".join(spec.command) if spec.command else hide_url(fill_environment(spec.url or ""))


def _cause(error: BaseException) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error_text(error)
