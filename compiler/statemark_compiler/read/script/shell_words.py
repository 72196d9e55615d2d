"""What a shell word means: its part in a command, and the text that it stands for."""

import re
from typing import NamedTuple

from .shell_cursor import HOLE

# After any of these, the name of a command is still to come.
LEADERS = re.compile(
    r"[{}]|if|then|elif|else|fi|while|until|do|done|esac|time|coproc|command|builtin|-p"
)
# Stands for what a variable or a command gives.
EXPANDED = "_"
_UNCLEAR = ("`", "$(", "${", "$[")
_EXPANSION = re.compile(r"\$(?:\w+|[-@*#?$!]|\{[^{}\0]*\}|\([^()\0]*\))|`[^`\0]*`")


class Character(NamedTuple):
    text: str
    start: int
    end: int
    quote: str  # the one that is open there, if any


def unquote(word: str) -> list[Character] | None:
    """None if the word has an expansion that is nested or has a hole in it."""
    characters: list[Character] = []
    at, quote = 0, ""
    while at < len(word):
        text, following, end = word[at], word[at + 1 : at + 2], at + 1
        if text in "'\"" and quote in ("", text):
            text, quote = "", "" if quote else text
        elif quote == "'" or following == HOLE and text != "`":
            pass
        elif text == "\\" and (not quote or following in '$`"\\\n'):
            text, end = following.strip("\n"), at + 2
        elif expansion := _EXPANSION.match(word, at):
            text, end = EXPANDED, expansion.end()
        elif word.startswith(_UNCLEAR if quote else (*_UNCLEAR, "$'"), at):
            return None
        if text:
            characters.append(Character(text, at, end, quote))
        at = end
    return None if quote else characters


def handler_code(word: str) -> list[Character] | None:
    """The code in a trap's word. None if it is unclear, or is a value and nothing else."""
    characters = unquote(word)
    text = "".join(each.text for each in characters or ())
    return characters if text.strip(HOLE + " \t\n") else None


def spell(text: str, quote: str) -> str:
    """What gives exactly `text` where `quote` is open. A hole's reference has no `'`."""
    inner = text.replace("'", "'\\''")
    return inner if quote == "'" or not text else f"{quote}'{inner}'{quote}"


def advance(state: str, command: list[str], word: str) -> str:
    """Add `word` to the command so far, and return the state that follows it."""
    if state == "case" and len(command) == 2:
        command.clear()
        return "pattern"
    closes = word == {"[[": "]]", "pattern": "esac"}.get(state)
    if closes or command == ["function"]:
        command.clear()
        return "command"
    if state == "command" and not command:
        if LEADERS.fullmatch(word):
            return state
        state = word if word in ("[[", "case") else state
        word = re.sub(r"""['"\\]""", "", word) or '""'
    command.append(word)
    return state
