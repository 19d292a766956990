"""Serves the tools on standard input and output, with the official `mcp` package."""

import json

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sentinel import __version__
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel_client.mcp_server import results
from sentinel_client.mcp_server.agent import Agent, ToolResult
from sentinel_client.mcp_server.tools import INSTRUCTIONS, TOOLS, Tool

_LONGEST_CALL = 50  # seconds; many hosts give up at 60


def serve(places: Locations, claw_id: str) -> None:
    anyio.run(_serve, Agent(places.claw_socket, claw_id))


async def _serve(agent: Agent) -> None:
    async def call_tool(_: ServerRequestContext, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"unknown tool; there are {', '.join(TOOLS)}")
        try:
            return _result(await _run(agent, TOOLS[call.name], call.arguments or {}), is_error=False)
        except SentinelError as error:
            return _result(results.refusal(error), is_error=True)

    server = Server(
        "sentinel", version=__version__, instructions=INSTRUCTIONS, on_list_tools=_list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _list_tools(_: ServerRequestContext, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.arguments.input_schema(),
                annotations=types.ToolAnnotations(read_only_hint=tool.read_only, open_world_hint=False),
            )
            for name, tool in TOOLS.items()
        ]
    )


async def _run(agent: Agent, tool: Tool, sent: dict[str, object]) -> ToolResult:
    arguments = tool.arguments.of(sent)
    with anyio.move_on_after(_LONGEST_CALL):
        return await tool.run(agent, arguments)
    raise SentinelError("this is taking long. Repeat the same call: it will not make a second proposal.")


def _result(result: ToolResult, *, is_error: bool) -> types.CallToolResult:
    text = types.TextContent(type="text", text=json.dumps(result, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=result, is_error=is_error)
