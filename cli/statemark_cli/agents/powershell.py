"""A PowerShell script as its simple commands. Its quoting is not that of a POSIX shell."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<space>`\r?\n|[^\S\n]|,|<\#.*?\#>|(?<![^\s;|&(){}])\#[^\n]*)
    |@'\r?\n(?P<literal_block>.*?)\r?\n'@
    |@"\r?\n(?P<block>.*?)\r?\n"@
    |'(?P<literal>(?:''|[^'])*)'
    |"(?P<text>(?:`.|""|\$\([^()]*\)|[^"`])*+)"
    |(?P<operator>[\n;|&(){}])
    |`?(?P<letter>.)""",
    re.DOTALL | re.VERBOSE,
)
_SUBEXPRESSION = re.compile(r"`.|\$\(([^()]*)\)", re.DOTALL)
_ASSIGNMENT = re.compile(r"^(\[[\w.\[\]]+\])?\$[\w:.]+ ?\+?= ?")
# `-ArgumentList @('a', 'b')` is no command of its own.
_ARRAY = re.compile(r"(?<= )@\((\s*['\"][^()]*)\)")
_START = re.compile(r"start-process|saps|start", re.IGNORECASE)


def powershell_commands(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    is_within_word = False
    for token in _TOKEN.finditer(_ARRAY.sub(r"\1", script)):
        kind = token.lastgroup or ""
        text = token[kind]
        if kind == "operator":
            yield _plain(words)
            words = []
        elif kind != "space":
            if kind in ("text", "block"):
                for inner in filter(None, _SUBEXPRESSION.findall(text)):
                    yield from powershell_commands(inner)
            words.append(words.pop() + text if is_within_word else text)
        is_within_word = kind not in ("operator", "space")
    yield _plain(words)


def _plain(words: list[str]) -> list[str]:
    """Without what stands before the program: `$x =`, `return`, a dot or `Start-Process`."""
    for length in (1, 2, 3):
        if _ASSIGNMENT.fullmatch(" ".join(words[:length])):
            words = words[length:]
            break
    words = [_ASSIGNMENT.sub("", first) for first in words[:1]] + words[1:]
    if words[:1] in (["."], ["return"]):
        return words[1:]
    if words and _START.fullmatch(words[0]):
        program, *arguments = [each for each in words[1:] if each[:1] != "-"] or [""]
        return [program, *" ".join(arguments).split()]
    return words
