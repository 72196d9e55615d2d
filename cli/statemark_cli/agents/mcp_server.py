"""The MCP server."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from statemark import __version__

from ..service.ownership import mcp_owner, session_in_environment
from ..service.settings import Settings
from .mcp_calls import Calls
from .mcp_tools import TOOLS

# Codex gives a call 60 seconds, and so do the official SDKs unless told otherwise.
PATIENCE_SECONDS = 45
_INSTRUCTIONS = (
    "statemark runs this project's workflows one step at a time. Call `start`, do what the"
    " step says, answer with `next`, and repeat until the run ends. Where a step shows"
    " `statemark next TICKET TARGET name=VALUE` or `statemark get RUN NAME`, call the tool"
    " of that name. If a run needs a person, tell the user: no tool can answer for them."
    " Follow a result's `advice`. While a run is `running`, keep calling `resume`."
    " If `open` lists several tickets, give each to a sub-agent of its own, or take them in"
    " turn: `status` with a ticket shows that one step. Afterwards call `resume`."
    " A `sleeping` run needs nothing until its time: call `resume` then, or tell the user."
)


def _owner(server: str, meta: Mapping[str, Any]) -> str:
    """Codex names its session in each call. Others name one when they start the server."""
    turn = meta.get("x-codex-turn-metadata")
    session = turn.get("session_id") if isinstance(turn, dict) else None
    if named := session or meta.get("threadId"):
        return mcp_owner("", str(named))
    return mcp_owner(server, session_in_environment())


def make_server(
    config: Path | None = None,
    cluster_options: Mapping[str, Any] | None = None,
    patience: float = PATIENCE_SECONDS,
) -> Server[Any]:
    def new_settings() -> Settings:
        # As for one command: the settings are read anew, and the store is its own.
        settings = Settings()
        settings.config, settings.cluster_options = config, dict(cluster_options or {})
        return settings

    calls = Calls(new_settings, patience)
    server = f"{os.getpid()}.{os.urandom(4).hex()}"  # process ids repeat

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.__doc__,
                    input_schema=tool.model_json_schema(),
                    annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        owner = _owner(server, params.meta or {})
        document, text = await calls.answer(params.name, params.arguments or {}, owner)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=document,
            is_error="error" in document,
        )

    return Server(
        "statemark",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(
    config: Path | None, cluster_options: Mapping[str, Any] | None = None
) -> None:
    async def over_stdio() -> None:
        server = make_server(config, cluster_options)
        # While this is open, whatever else is printed goes to standard error.
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(over_stdio())
