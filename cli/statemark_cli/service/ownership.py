"""Record which agent's session owns a run, so that the hooks hold only that one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from statemark import Refused

from .backend import BackendRun
from .settings import Settings

SESSION_VARIABLE = "STATEMARK_SESSION"
SESSION_VARIABLES = (
    SESSION_VARIABLE,
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_SESSION_ID",  # its sub-agents share this one, but older versions lack it
    "CODEX_THREAD_ID",
    "COPILOT_AGENT_SESSION_ID",
    "CURSOR_CONVERSATION_ID",
)
_OVER_MCP = "mcp:"

# In an MCP server's call: the owner that `mcp_owner` gives.
mcp_caller: ContextVar[str | None] = ContextVar("mcp_caller", default=None)


def session_in_environment() -> str | None:
    return next(filter(None, map(os.getenv, SESSION_VARIABLES)), None)


def agent_variable() -> str | None:
    """Return the name of a variable which shows that an agent started this command."""
    return next(filter(os.getenv, (*SESSION_VARIABLES, "STATEMARK_STEP")), None)


def mcp_owner(server: str, session: str | None) -> str:
    """Make the owner's name for a caller over MCP.

    `server` names a server that only knows the session it began in. It is empty for others.
    """
    return f"{_OVER_MCP}{server}:{session or ''}"


def server_and_session(owner: str | None) -> tuple[str | None, str | None]:
    """Split an owner's name. The server is None unless the run was last moved over MCP."""
    if not (owner and owner.startswith(_OVER_MCP)):
        return None, owner
    server, _, session = owner.removeprefix(_OVER_MCP).partition(":")
    return server, session or None


def claim(settings: Settings, run: BackendRun) -> None:
    """Record the agent's session that moves this run.

    A caller with no session leaves the run with no owner: it is no longer the last one's.
    A branch's ticket may be in a sub-agent's hands, so with one the run stays its lead's.
    """
    if run.branch is not None or run.has_stale_ticket:
        return
    owner = mcp_caller.get() or session_in_environment()
    server, _ = server_and_session(owner)
    if server and server == server_and_session(settings.backend.owner(run.id))[0]:
        return  # a hook may have named the session that this server serves now
    _set_owner(settings, run, None if settings.is_headless else owner)


@contextmanager
def claiming(settings: Settings, run: BackendRun) -> Iterator[None]:
    """Claim a run before a move, which may be killed midway, and give it back if refused."""
    owner = settings.backend.owner(run.id)
    claim(settings, run)
    try:
        yield
    except Refused:
        _set_owner(settings, run, owner)
        raise


def _set_owner(settings: Settings, run: BackendRun, owner: str | None) -> None:
    if settings.backend.owner(run.id) != owner:
        settings.backend.set_owner(run.id, owner)
