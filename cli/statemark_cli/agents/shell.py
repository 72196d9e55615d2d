"""Find the statemark commands that a POSIX or PowerShell script may run.

It errs towards finding too many: any unknown program may be a wrapper.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

_PROGRAM = re.compile(r"statemark(_cli(\.main)?|@\S*)?")
_LOOKED_UP = re.compile(r"(\$\(|`)[^\n]*\bstatemark\b[^/\n]*[)`]")  # $(which statemark)
_SHELL = re.compile(r"(ba|z|da|k|fi|s)?sh|su|script|expect")
_POWERSHELL = re.compile(r"pwsh|powershell|invoke-expression|iex|cmd")
_HAS_ITS_SCRIPT = re.compile(r"-[a-z]*c[a-z]*|--command(=.*)?|.*\.\w*sh", re.DOTALL)
# These take their arguments as text, and run none.
_TAKES_TEXT = re.compile(
    r"echo|printf|[ef]?grep|rg|ag|ack|sed|awk|jq|cat|tee|git|gh|glab|hg|jj|curl|man|which"
    r"|findstr|sls|(write|select|set|add|out)-\w+"
)
_OPTION = re.compile(r"^--?[\w-]+=")
_STRING = re.compile(r'''\$'(?:\\.|[^'\\])*'|'[^']*'|"(?:\\.|[^"\\])*"''', re.DOTALL)


def calls_in(script: str, *, is_powershell: bool = False) -> list[list[str]]:
    """Return the arguments of each call of statemark in a script."""
    calls: list[list[str]] = []
    scripts = [(script, is_powershell)]
    for text, as_powershell in scripts:
        if "statemark" not in text.lower():
            continue
        commands, texts = (
            (list(powershell_commands(text)), [])
            if as_powershell
            else _read_posix(text)
        )
        inner: list[tuple[str, bool]] = []
        for words in commands:
            calls += _calls_of(words)
            inner += _scripts_of(words, texts)
        scripts += [each for each in dict.fromkeys(inner) if each not in scripts]
    return calls


def _program(word: str) -> str:
    """Normalise a program's name.

    Windows has backslashes and `.exe`, and neither it nor macOS minds the case.
    """
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _programs(words: list[str]) -> Iterator[tuple[int, str]]:
    """Yield each word that may be run, up to a program that takes the rest as text."""
    for at, word in enumerate(words):
        is_value = at and words[at - 1].startswith("-") and words[at - 1] != "--"
        if _TAKES_TEXT.fullmatch(name := _program(word)) and not is_value:
            return
        yield at, name


def _calls_of(words: list[str]) -> Iterator[list[str]]:
    for at, name in _programs(words):
        is_statemark = _PROGRAM.fullmatch(name) or _LOOKED_UP.fullmatch(words[at])
        if is_statemark and not _OPTION.match(words[at]) and words[at + 1 :]:
            yield words[at + 1 :]


def _scripts_of(words: list[str], texts: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield what the command may run as a script, and whether that is PowerShell."""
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


# POSIX shells


def _read_posix(script: str) -> tuple[list[list[str]], list[str]]:
    """Return the words of each simple command, and the texts that could be fed to a shell."""
    # The compiler is slow to import, and most of an agent's commands never mention statemark.
    from statemark_compiler.scripts.shell_parser import TooDeep, parse

    try:
        tree = parse(script, set())
    except TooDeep:
        return _split_roughly(script), []
    commands, texts = [], []
    for command in tree.commands:
        if command.kind == "simple" and command.program != "[":
            words = [_unquoted(w.spelling) for w in command.words if not w.assigns]
            commands.append(words)
            if words[:1] == ["echo"]:  # as in `echo statemark resolve | sh`
                texts.append(" ".join(words[1:]))
        for word in command.all_words:
            texts += map(_unquoted, _STRING.findall(word.spelling))
        for operator, word in command.redirects:
            if operator in ("<<", "<<-"):  # its body begins on the next line
                texts.append(script[word.start :].partition("\n")[2])
    if tree.mistake:  # a shell may run it all the same
        commands += _split_roughly(script)
    return commands, texts


def _split_roughly(script: str) -> list[list[str]]:
    lines = re.split(r"[\n;&|(){}`]", script.replace("\\\n", ""))
    return [re.findall(r"""[^\s'",\[\]]+""", line) for line in lines]


def _unquoted(spelling: str) -> str:
    """Remove a word's quotes, and leave its expansions as they were typed."""
    if spelling.startswith("$'") and _STRING.fullmatch(spelling):
        return spelling[2:-1].replace("\\n", "\n").replace("\\'", "'")
    if re.search(r"""['"\\]""", spelling):
        with suppress(ValueError):
            return " ".join(shlex.split(spelling))
    return spelling


# PowerShell, whose quoting is its own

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
_START_PROCESS = re.compile(r"start-process|saps|start", re.IGNORECASE)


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
    """Drop what stands before the program: `$x =`, `return`, a dot or `Start-Process`."""
    for length in (1, 2, 3):
        if _ASSIGNMENT.fullmatch(" ".join(words[:length])):
            words = words[length:]
            break
    words = [_ASSIGNMENT.sub("", first) for first in words[:1]] + words[1:]
    if words[:1] in (["."], ["return"]):
        return words[1:]
    if words and _START_PROCESS.fullmatch(words[0]):
        program, *arguments = [each for each in words[1:] if each[:1] != "-"] or [""]
        return [program, *" ".join(arguments).split()]
    return words
