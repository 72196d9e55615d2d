"""Which shell commands check something, judged by their names."""

import posixpath
import re

from ...read.script.shell_tree import Command

PRINTERS = {"echo", "printf", "true", ":"}
REPORTERS = PRINTERS | {"cat", "head", "tail", "tee", "logger"}
JUMPS = {"exit", "return", "break", "continue"}
TESTS = {"test", "[", "[[", "((", "false"}
SETTINGS = {
    *("=", "export", "local", "declare", "typeset", "readonly", "unset", "let"),
    *("set", "setopt", "shopt", "shift", "umask", "ulimit", "read", "mapfile"),
    *("readarray", "getopts", "alias", "pwd", "popd"),
}
# These run code that is not in sight.
EVALUATORS = {"source", ".", "eval", "trap"}
_CHORES = {
    *("source", ".", "trap", "sleep", "date", "mkdir", "mktemp", "touch", "rm", "cp"),
    *("rmdir", "mv", "ln", "chmod", "kill", "find", "seq", "yes", "logger", "sync"),
}
_FILTERS = {
    *("cat", "tee", "head", "tail", "sed", "sort", "uniq", "wc", "tr", "cut", "awk"),
    *("column", "fold", "nl", "paste", "tac", "less", "more", "ts"),
}


def program(command: Command) -> str:
    return posixpath.basename(command.name) if "/bin/" in command.name else command.name


def _has_flag(command: Command, letters: str) -> bool:
    return any(re.match(rf"-[a-zA-Z]*[{letters}]", each) for each in command.arguments)


def is_check(command: Command) -> bool:
    """Whether its exit code is a verdict. That of an unknown program is."""
    name = program(command)
    if name == "((":
        return not re.search(r"\+\+|--|(?<![=!<>])=(?!=)", command.text)
    if name in ("wait", "exec"):
        return bool(command.arguments)
    if name == "awk":
        return "exit" in command.text
    return not any(
        name in names for names in (PRINTERS, JUMPS, SETTINGS, _CHORES, _FILTERS)
    )


def judges_its_input(command: Command) -> bool:
    """Whether, at the end of a pipe, it is the check and the rest only feeds it."""
    name = program(command)
    if name in ("jq", "yq"):
        return _has_flag(command, "e") or "--exit-status" in command.arguments
    if name == "grep":
        return _has_flag(command, "q") or not _has_flag(command, "v")
    return is_check(command)


def always_fails(command: Command) -> bool:
    code = "".join(command.arguments).strip("\"'")
    # `${2:-1}` is how a `die` function takes an optional exit code.
    number = re.fullmatch(r"(-?\d{1,9})|\$\{\d:-(\d{1,9})\}", code)
    if command.name not in ("exit", "return") or not number:
        return False
    return int(number[1] or number[2]) != 0


def compares_in_one_word(command: Command) -> bool:
    """As `[ $db=prod ]` does."""
    operand = r"""(?:[\w$./-]|\$\{\w+\}|"[^"]*"|'[^']*')+"""
    test = rf"(\[\[?|test) +{operand}[!=]?={operand}( +\]\]?)?"
    return bool(re.fullmatch(test, command.text))


def traps_failures(command: Command) -> bool:
    """Whether it is a `trap` on `ERR` that may end the script."""
    if command.name != "trap" or "ERR" not in command.arguments:
        return False
    only_prints = r"""['"](echo|printf) (>&2|[^;&|\n])*"""
    return not re.fullmatch(only_prints, command.arguments[0])


def passes_on_status(command: Command) -> bool:
    code = "".join(command.arguments).strip('"')
    return command.name in ("exit", "return") and code in ("", "$?")
