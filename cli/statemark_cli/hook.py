"""Answers to Claude Code's hook events."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import chdir, suppress
from functools import cache
from itertools import pairwise
from typing import Any

from statemark import Refused

from .common import SESSION_VARIABLE, Settings, command, command_name
from .display import describe, heading

Event = dict[str, Any]

# Claude Code replaces a reply of 10,000 characters with a preview.
_MAX_REPLY = 9_500
_UNATTENDED_MODES = ("bypassPermissions", "dontAsk")


@command("hook")
def hook(settings: Settings) -> None:
    """Answer a Claude Code hook event from standard input.

    `statemark init --agent claude` installs it. If anything goes wrong, it prints nothing
    and exits 0.
    """
    # No fault here is worth disturbing the agent's session for.
    with suppress(Exception):
        event = json.loads(sys.stdin.buffer.read())
        answer = {
            "Stop": _on_stop,
            "SessionStart": _on_session_start,
            "PreToolUse": _before_tool,
        }[event["hook_event_name"]]
        if reply := answer(settings, event):
            print(reply)


def _on_stop(settings: Settings, event: Event) -> str:
    # `stop_hook_active` is no reason to let go: it stays set while the agent makes progress.
    runs = _own_runs(settings, event, ("waiting", "interrupted"))
    if not runs:
        return ""
    advice = (
        "Your statemark run is not finished. Go on with the step below. If you can't, or the user"
        f" wants something else, the honest way to stop is `statemark park {runs[0]['run']}`:"
        " run it and say why. Never answer a step that you have not done."
    )
    reply = {"decision": "block", "reason": _briefing(advice, runs)}
    return json.dumps(reply, ensure_ascii=False)


def _on_session_start(settings: Settings, event: Event) -> str:
    file, session = os.environ.get("CLAUDE_ENV_FILE"), event.get("session_id")
    if file and session:
        with suppress(OSError), open(file, "a", encoding="utf-8") as stream:
            stream.write(f"\nexport {SESSION_VARIABLE}={shlex.quote(session)}\n")
    statuses = ("waiting", "interrupted", "running", "needs_person")
    runs = _own_runs(settings, event, statuses)
    advice = "You are partway through a statemark run. `statemark guide` explains how to go on."
    return _briefing(advice, runs) if runs else ""


def _before_tool(_: Settings, event: Event) -> str:
    if event["tool_name"] != "Bash" or "resolve" not in _verbs(_script_of(event)):
        return ""
    is_unattended = event.get("permission_mode") in _UNATTENDED_MODES
    decision = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny" if is_unattended else "ask",
        "permissionDecisionReason": "`statemark resolve` records a person's decision."
        " The agent should ask a person to run it in their own terminal.",
    }
    return json.dumps({"hookSpecificOutput": decision})


def _script_of(tool_call: Event) -> str:
    given = tool_call.get("tool_input") or tool_call.get("input") or {}
    return str(given.get("command", ""))


def _briefing(advice: str, runs: list[dict[str, Any]]) -> str:
    """The first run's step and the names of the others, cut to fit even as JSON."""
    first, others = runs[0], "\n".join(heading(run)[-200:] for run in runs[1:6])
    step = describe(first | {"messages": []})
    end = f"\n\nYour other open runs:\n{others}" if others else ""
    cut = ""
    while True:
        text = f"{advice}\n\n{step}{cut}{end}"
        # Claude Code counts UTF-16 units.
        size = len(json.dumps(text, ensure_ascii=False).encode("utf-16", "replace"))
        if size // 2 <= _MAX_REPLY or not step:
            return text
        step = step[: len(step) * 9 // 10]
        cut = f"…\n\n`statemark status {first['run']}` shows the whole step."


# Whose run it is


def _own_runs(
    settings: Settings, event: Event, statuses: tuple[str, ...]
) -> list[dict[str, Any]]:
    """This agent's runs with one of these statuses, newest first."""
    tickets = cache(lambda: _tickets_received(event.get("transcript_path")))
    runs = []
    with chdir(event.get("cwd") or "."):
        for row in reversed(settings.store.runs(only_open=True)):
            if row.owner not in (None, event.get("session_id")):
                continue
            with suppress(Refused):  # one unreadable run must not hide the others
                run = settings.open(row.id)
                if run.status in statuses and (row.owner or run.ticket in tickets()):
                    runs.append(run.to_json())
    return runs


_MOVES = {"start", "next", "resume", "run", "continue", "complete-action-request"}
_MCP_MOVE = re.compile(r"mcp__.*statemark.*_(start|next|resume)(_[a-z]+)?")
_TICKET = re.compile(r"\br\d+\.\d+\b")


def _tickets_received(transcript: str | None) -> set[str]:
    """The tickets that the agent got by moving a run. Looking at a run does not count."""
    moves, tickets = set(), set()
    for block in _content_blocks(transcript):
        if block.get("type") == "tool_use":
            if _MCP_MOVE.fullmatch(block["name"]) or _MOVES & _verbs(_script_of(block)):
                moves.add(block["id"])
        elif block.get("tool_use_id") in moves:
            result = str(block.get("content"))
            # A refusal shows the present step, whoever's it is.
            if not re.search(r'Refused \([a-z-]+\):|"error": ?\{', result):
                tickets.update(_TICKET.findall(result))
    return tickets


def _content_blocks(transcript: str | None) -> Iterator[dict[str, Any]]:
    if not transcript:
        return
    with suppress(OSError), open(os.path.expanduser(transcript), "rb") as lines:
        for line in lines:
            if b"statemark" in line or b"tool_result" in line:
                with suppress(ValueError, KeyError, TypeError):
                    blocks = json.loads(line)["message"]["content"]
                    yield from (each for each in blocks if isinstance(each, dict))


# Which statemark commands a shell script runs

_PROGRAM = re.compile(r"statemark(_cli(\.main)?|@.*)?")
_SHELL = re.compile(r"(ba|z|da|k)?sh|script|su")
_WRAPPER = re.compile(
    r"python[\d.]*|uvx?|pipx|poetry|pdm|pipenv|hatch|pixi|conda|env|sudo|exec|command|time"
    r"|timeout|nohup|nice|setsid|stdbuf|unbuffer|xargs|if|then|elif|else|while|until|do|[!{]"
)
_FILLER = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|run|tool|/dev/null", re.DOTALL)
_OPERATORS = "();&|`\n"
_HERE_DOCUMENT = re.compile(
    r"^([^\n]*?)(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\2([^\n]*)\n(.*?)^\t*\3$",
    re.DOTALL | re.MULTILINE,
)
_QUOTE_OR_COMMENT = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.DOTALL
)
_SUBSTITUTION = re.compile(r"\\.|\$\(([^()]*)\)|`([^`]*)`")


def _verbs(script: str) -> set[str]:
    if "statemark" not in script:
        return set()
    return {verb for words in _simple_commands(script) for verb in _verbs_of(words)}


def _simple_commands(script: str) -> Iterator[list[str]]:
    nested: list[str] = []

    def without_body(match: re.Match[str]) -> str:
        line = match[1] + match[4]
        if any(map(_SHELL.fullmatch, map(os.path.basename, line.split()[:1]))):
            nested.append(match[5])
        return line

    def without_comment(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            nested.extend(map("".join, _SUBSTITUTION.findall(match[0])))
        return "" if match[0].startswith(("#", "\\\n")) else match[0]

    script = _HERE_DOCUMENT.sub(without_body, script)
    script = _QUOTE_OR_COMMENT.sub(without_comment, script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    words: list[str] = []
    with suppress(ValueError):  # a quote that is never closed
        for word in lexer:
            if word and not word.strip(_OPERATORS):
                yield words
                words = []
            else:
                words.append(word)
    yield words
    for each in filter(None, nested):
        yield from _simple_commands(each)


def _verbs_of(words: list[str]) -> Iterator[str]:
    for position, word in enumerate(words):
        name, rest = os.path.basename(word), words[position + 1 :]
        previous = words[position - 1] if position else ""
        if _FILLER.fullmatch(word):
            continue
        if _PROGRAM.fullmatch(name):
            yield command_name(rest)
        elif name == "eval":
            yield from _verbs(" ".join(rest))
        elif _SHELL.fullmatch(name):
            for option, value in pairwise(rest):
                if re.fullmatch(r"-\w*c|--command", option):
                    yield from _verbs(value)
            for option in rest:
                if option.startswith("--command="):
                    yield from _verbs(option.partition("=")[2])
        # After a wrapper's option, a word may be its value and not the program.
        is_value = previous.startswith("-") and previous not in ("--", "-m")
        if not (is_value or name == "script" or _WRAPPER.fullmatch(name)):
            return
