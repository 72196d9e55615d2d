"""Reading what a step asks of its agent: a model, tools and a time for one attempt."""

from difflib import get_close_matches
from typing import Any

from statemark.errors import listing
from statemark.project.models import SIZES, is_model_name

from ..diagnostics import suggestion
from .keys import Keys

TOOLS = ("read", "edit", "shell", "web")
# The field of a step for each key.
_FIELDS = {"model": "model", "tools": "tools", "timeout": "agent_timeout"}
AGENT_KEYS = (*_FIELDS, "agent")


def read_agent_table(keys: Keys) -> dict[str, Any]:
    table = keys.table("agent")
    return _read(keys.inner(table, tuple(_FIELDS), "`[agent]`", keys.path("agent")))


def read_agent(keys: Keys, is_verified: bool) -> dict[str, Any]:
    """A step's own settings over its workflow's. Beside a `verify`, `timeout` is the check's."""
    own, table = _read(keys, has_timeout=not is_verified), read_agent_table(keys)
    for key, field in _FIELDS.items():
        if field in own and field in table:
            keys.wrong(key, "given once, but `agent` has it too")
    return keys.document.agent | table | own


def _read(keys: Keys, has_timeout: bool = True) -> dict[str, Any]:
    fields = {
        "model": _model(keys),
        "tools": _tools(keys),
        "agent_timeout": keys.seconds("timeout", None) if has_timeout else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _model(keys: Keys) -> str | None:
    wanted = f"one of {listing(SIZES)}, or an agent's own name for a model"
    name: str | None = keys.get("model", is_model_name, wanted, None)
    if name and name not in SIZES:
        for size in get_close_matches(name.lower(), SIZES, n=1, cutoff=0.8):
            keys.wrong("model", wanted, f"Did you mean `{size}`?")
    return name


def _tools(keys: Keys) -> tuple[str, ...] | None:
    if "tools" not in keys.data:
        return None
    given = keys.texts("tools")
    for name in (each for each in given if each not in TOOLS):
        hint = suggestion(name, TOOLS, f"`{name}` is none of them.")
        keys.wrong("tools", f"some of {listing(TOOLS)}", hint)
    return tuple(each for each in TOOLS if each in given)
