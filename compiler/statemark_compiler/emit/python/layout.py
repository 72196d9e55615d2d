"""Laying out generated Python. Black would take ten times as long, so it gets only long expressions."""

import re

LINE_LENGTH = 88
# What is left of a line at the depth where most calls stand.
_ROOM = 68

# A host's formatter would rewrite the files, and `compile --check` would then fail.
# The rules that are named are those about such comments, which a bare `noqa` leaves on.
LEAVE_ALONE = """\
# ruff: noqa
# ruff: noqa: PGH004, RUF100, RUF102, RUF105
# flake8: noqa
# pylint: skip-file
# isort: skip_file
# fmt: off
"""

# Users' text never stands at this depth, so it can't imitate a method.
_METHOD = re.compile(
    r"^    @staticmethod\n    def .*\n        return .*\n", re.MULTILINE
)


def indented(code: str) -> str:
    return "\n".join(line and f"    {line}" for line in code.split("\n"))


def block(brackets: str, items: list[str]) -> str:
    """One item to a line."""
    lines = "".join(f"{indented(item)},\n" for item in items)
    return f"{brackets[0]}\n{lines}{brackets[1]}" if items else brackets


def call(function: str, arguments: list[str]) -> str:
    """On one line if it is short, and otherwise an argument to a line."""
    line = f"{function}({', '.join(arguments)})"
    fits = len(line) <= _ROOM and "\n" not in line
    return line if fits else function + block("()", arguments)


def formatted(code: str) -> str:
    import black

    return black.format_str(code, mode=black.Mode())


def with_methods_wrapped(module: str) -> str:
    """The module with each expression that is too long for a line broken up."""

    def wrapped(method: re.Match[str]) -> str:
        if max(map(len, method[0].split("\n"))) <= LINE_LENGTH:
            return method[0]
        import black

        # The quotes stay as they are in the short ones.
        mode = black.Mode(string_normalization=False)
        return black.format_str(f"class A:\n{method[0]}", mode=mode).partition("\n")[2]

    return _METHOD.sub(wrapped, module)
