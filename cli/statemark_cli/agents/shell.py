"""Which statemark commands a shell script may run. Any unknown program may be a wrapper."""

import re
from collections.abc import Iterator

from .powershell import powershell_commands

_PROGRAM = re.compile(r"statemark(_cli(\.main)?|@\S*)?")
_LOOKED_UP = re.compile(r"(\$\(|`)[^\n]*\bstatemark\b[^/\n]*[)`]")  # $(which statemark)
_SHELL = re.compile(r"(ba|z|da|k|fi|s)?sh|su|script|expect")
_POWERSHELL = re.compile(r"pwsh|powershell|invoke-expression|iex|cmd")
_HAS_ITS_SCRIPT = re.compile(r"-[a-z]*c[a-z]*|--command(=.*)?|.*\.\w*sh", re.DOTALL)
# These take their arguments as text, and run none.
_QUOTES = re.compile(
    r"echo|printf|[ef]?grep|rg|ag|ack|sed|awk|jq|cat|tee|git|gh|glab|hg|jj|curl|man|which"
    r"|findstr|sls|(write|select|set|add|out)-\w+"
)
_OPTION = re.compile(r"^--?[\w-]+=")


def calls_in(script: str, *, is_powershell: bool = False) -> list[list[str]]:
    """The arguments of each call of statemark."""
    calls: list[list[str]] = []
    scripts = [(script, is_powershell)]
    for text, dialect in scripts:
        if "statemark" not in text.lower():
            continue
        commands, texts = _read(text, dialect)
        inner: list[tuple[str, bool]] = []
        for words in commands:
            calls += _calls_of(words)
            inner += _scripts_of(words, texts)
        scripts += [each for each in dict.fromkeys(inner) if each not in scripts]
    return calls


def _read(script: str, is_powershell: bool) -> tuple[list[list[str]], list[str]]:
    if is_powershell:
        return list(powershell_commands(script)), []
    from .posix_shell import parsed  # most commands never need the parser

    commands, texts = parsed(script)
    # As in `echo statemark resolve | sh`.
    echoed = [" ".join(words[1:]) for words in commands if words[:1] == ["echo"]]
    return commands, texts + echoed


def _program(word: str) -> str:
    """Windows has backslashes and `.exe`, and neither it nor macOS minds the case."""
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _programs(words: list[str]) -> Iterator[tuple[int, str]]:
    """Each word that may be run, up to a program that only quotes the rest."""
    for at, word in enumerate(words):
        is_value = at and words[at - 1].startswith("-") and words[at - 1] != "--"
        if _QUOTES.fullmatch(name := _program(word)) and not is_value:
            return
        yield at, name


def _calls_of(words: list[str]) -> Iterator[list[str]]:
    for at, name in _programs(words):
        is_statemark = _PROGRAM.fullmatch(name) or _LOOKED_UP.fullmatch(words[at])
        if is_statemark and not _OPTION.match(words[at]) and words[at + 1 :]:
            yield words[at + 1 :]


def _scripts_of(words: list[str], texts: list[str]) -> Iterator[tuple[str, bool]]:
    """What the command may run as a script, and whether that is PowerShell."""
    is_powershell = False
    for at, name in _programs(words):
        if _PROGRAM.fullmatch(name) and (not at or words[at - 1] in ("run", "-m")):
            return  # its own arguments are text
        if at and len(words[at].split(maxsplit=1)) > 1:
            yield _OPTION.sub("", words[at]), is_powershell
        if _POWERSHELL.fullmatch(name):
            is_powershell = True
        elif _SHELL.fullmatch(name) and not any(
            map(_HAS_ITS_SCRIPT.fullmatch, words[at + 1 :])
        ):
            yield from ((text, False) for text in texts)  # it reads its standard input
