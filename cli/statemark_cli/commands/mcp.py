"""`statemark mcp`. The SDK is an extra, and slow to import."""

import click
from statemark import Refused

from ..service.settings import Settings
from .common import cluster_options


@click.command("mcp", params=[*cluster_options(hidden=True)])
@click.pass_obj
def mcp(settings: Settings) -> None:
    """Serve the project's workflows to an agent over MCP.

    Have the agent's client start this command in the project, or as `statemark --config
    FILE mcp`. It speaks on standard input and output, and needs the extra `mcp`:
    pip install '/path/to/statemark[mcp]'.

    The tools are list, show, check, start, next, status, resume, park and get. Each returns
    the JSON of the command of that name, and its text. Values are JSON, and are never read
    from files. A call whose script is slow returns `running` after 45 seconds, and resume
    waits on. No tool resolves a stop: that takes a person at a terminal.
    """
    try:
        from ..agents.mcp_server import serve
    except ImportError as error:
        raise Refused(
            "missing-extra",
            f"`statemark mcp` needs version 2 of the MCP SDK ({error}). Install it with: pip install '/path/to/statemark[mcp]'",
        ) from None
    serve(settings.config, settings.cluster_options)
