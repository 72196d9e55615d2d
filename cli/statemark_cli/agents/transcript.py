"""What Claude Code's transcript shows of the runs that its agent has moved."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..arguments import command_name
from .hook_event import script_of
from .shell import calls_in

_MOVES = {"start", "next", "resume", "run", "continue", "complete-action-request"}
_MCP_MOVE = re.compile(r"mcp__.*statemark.*_(start|next|resume)(_[a-z]+)?")
_TICKET = re.compile(r"\br\d+\.\d+\b")
_RUN = re.compile(r"\br\d+\b")
_REFUSAL = re.compile(r'Refused \([a-z-]+\):|"error": ?\{')
_RUNNING = re.compile(r'"status": ?"running"|\(r\d+, running\)')


def moves_a_run(script: str) -> bool:
    calls = calls_in(script) + calls_in(script, is_powershell=True)
    return not _MOVES.isdisjoint(map(command_name, calls))


def received(transcript: str | None) -> set[str]:
    """The tickets that the agent got by moving a run, and the runs that it left running.

    Looking at a run does not count.
    """
    moves, names = set(), set[str]()
    for block in _content_blocks(transcript):
        if block.get("type") == "tool_use":
            is_move = _MCP_MOVE.fullmatch(str(block.get("name")))
            if is_move or moves_a_run(script_of(block.get("input"))):
                moves.add(block.get("id"))
        elif block.get("tool_use_id") in moves:
            result = str(block.get("content"))
            # A refusal shows the present step, whoever's it is.
            if not _REFUSAL.search(result):
                names.update(_TICKET.findall(result))
                runs = set(_RUN.findall(result)[:1])
                names = names | runs if _RUNNING.search(result) else names - runs
    return names


def _content_blocks(transcript: str | None) -> Iterator[dict[str, Any]]:
    if not transcript:
        return
    with suppress(OSError), open(os.path.expanduser(transcript), "rb") as lines:
        for line in lines:
            if b"statemark" in line or b"tool_result" in line:
                with suppress(ValueError, KeyError, TypeError):
                    blocks = json.loads(line)["message"]["content"]
                    yield from (each for each in blocks if isinstance(each, dict))
