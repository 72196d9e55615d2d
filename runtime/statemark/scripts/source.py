"""Turning a script and its values into source, in which a value is text and never code."""

import inspect
import json
import math
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..engine.context import Context
from ..engine.effects import GIT_JOB, Execute
from ..model.readings import as_word
from ..model.script import Script
from ..model.text import Absolute, Fetch, Piece, Var
from ..model.types import as_text
from ..steps.script import Scripted

# Shares a line with the script's own code, so that line numbers stay the author's.
LOAD_VALUES = '. "$STATEMARK_VALUES" || exit; '

# Options from a `#!` line would export the values (-a) or print them (-v, -x).
VALUES_START = """\
{ statemark_options=$-; set +avx; } 2>/dev/null
unset STATEMARK_VALUES statemark_unset
"""
VALUES_END = """\
case $statemark_options in *a*) set -a; esac
case $statemark_options in *v*) set -v; esac
case $statemark_options in *x*) set -x; esac
"""

# An exported function runs in a new bash, which has none of the script's variables.
# That bash reads the file in BASH_ENV, so the values stay out of the environment.
# BASH_ENV is expanded when it is read, and a file that it named before is still read.
SHARE_VALUES = r"""if [ -n "${BASH_SOURCE-}" ]; then
  [ -e "$BASH_SOURCE.startup" ] || {
    eval "statemark_earlier=\"${BASH_ENV-}\""
    printf '[ ! -r %q ] || . %q\n' "$statemark_earlier" "$statemark_earlier"
    printf 'STATEMARK_VALUES= . %q\n' "$BASH_SOURCE"
  } > "$BASH_SOURCE.startup"
  export statemark_startup="$BASH_SOURCE.startup" BASH_ENV='$statemark_startup'
fi
"""
DEFINES_FUNCTION = re.compile(r"\(\s*\)|\bfunction\s")
MAY_EXPORT_FUNCTION = re.compile(
    r"\b(export|declare|typeset)( +-\w+){0,3} +-\w*f|\ballexport\b"
    r"|\b(set|bash)( +-\w+){0,3} +-[a-z]*a"
)

# The time that bash takes over one word grows with the square of its quoted parts.
LONGEST_LITERAL = 4096

PRINT_FIELD = """\
import json, sys
try:
    value = json.load(sys.stdin.buffer)[sys.argv[1]]
except (ValueError, LookupError, TypeError):
    sys.exit(f"The record is not a JSON object with a field {sys.argv[1]!r}.")
text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
sys.stdout.buffer.write(text.encode(errors="replace") + b"\\n")
"""
RUN_DIR = "STATEMARK_RUN_DIR"


class Launch(NamedTuple):
    """A script, ready to be run."""

    argv: list[str]
    source: str
    values: str
    env: dict[str, Any]  # a variable that is None is unset
    timeout: float


def launch_for(effect: Execute, context: Context) -> Launch:
    unset: dict[str, None] = {}
    if effect.step == GIT_JOB or context.cursor.worktree:
        from . import git_worktrees  # few runs need it

        unset = dict.fromkeys(git_worktrees.LOCAL_VARIABLES)
    if effect.step == GIT_JOB:
        program, request = inspect.getsource(git_worktrees), json.dumps(effect.values)
        argv = [sys.executable, "-I", "-S"]
        return Launch(
            argv, program, request, {RUN_DIR: context.run_dir}, effect.timeout or 0
        )
    workflow, root = context.workflow, context.cwd
    step = workflow.steps[effect.step]
    assert isinstance(step, Scripted) and step.script
    fetchers = {name: of.fetch for name, of in workflow.types.items()}
    env = {key: as_text(effect.values.get(name, "")) for key, name in step.env.items()}
    source = script_source(step.script, effect.values, root, fetchers, context.run_dir)
    return Launch(
        *source,
        unset | env | {RUN_DIR: context.run_dir},
        effect.timeout or step.timeout,
    )


def script_source(
    script: Script,
    values: Mapping[str, object],
    root: str,
    fetchers: Mapping[str, Sequence[str]],
    run_dir: str = "",
) -> tuple[list[str], str, str]:
    """Return the interpreter's argv, the source, and the text of a values file.

    Unless that text is empty, the source loads it from the path in STATEMARK_VALUES.
    """
    filler = Filler(values, root, fetchers, run_dir)
    source = "".join(map(filler.fill, script.runs_as or script))
    if not source.endswith("\n"):
        source += "\n"
    argv = _interpreter(source.partition("\n")[0]) or [script.interpreter]
    if not filler.references:
        return argv, source, ""
    definitions = "".join(line + "\n" for line in filler.definitions)
    if DEFINES_FUNCTION.search(source) and MAY_EXPORT_FUNCTION.search(source):
        definitions += SHARE_VALUES
    start = _code_start(source)
    source = source[:start] + LOAD_VALUES + source[start:]
    return argv, source, VALUES_START + definitions + VALUES_END


def with_values_path(source: str, path: str) -> str:
    """Name the values file in the source, which can then run itself in any environment."""
    start = _code_start(source)
    if not source.startswith(LOAD_VALUES, start):
        return source
    load = LOAD_VALUES.replace('"$STATEMARK_VALUES"', _shell_literal(path))
    return source[:start] + load + source[start + len(LOAD_VALUES) :]


def _code_start(source: str) -> int:
    return source.find("\n") + 1 if source.startswith("#!") else 0


def _interpreter(first_line: str) -> list[str]:
    if not first_line.startswith("#!"):
        return []
    argv = first_line[2:].strip().split(maxsplit=1)
    if len(argv) == 2 and os.path.basename(argv[0]) == "env":
        try:
            return [argv[0], *shlex.split(argv[1].removeprefix("-S"))]
        except ValueError:
            pass  # An unclosed quote, which env will report.
    return argv


class Filler:
    """Writes each hole, and collects the shell definitions that those refer to."""

    def __init__(
        self,
        values: Mapping[str, object],
        root: str,
        fetchers: Mapping[str, Sequence[str]],
        run_dir: str,
    ) -> None:
        self.run_dir = run_dir
        self.values, self.root, self.fetchers = values, root, fetchers
        self.definitions: list[str] = []
        self.references: dict[str, str] = {}

    def fill(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return piece
        if isinstance(piece, Var | Absolute) and piece.form not in ("word", "quoted"):
            return self.inline(piece)
        if not isinstance(piece, Var | Absolute | Fetch):
            raise TypeError(f"A script can't hold {piece!r}.")
        key = repr(piece)
        if key not in self.references:
            self.references[key] = self.define(piece)
        return self.references[key]

    def value(self, hole: Var | Absolute, unset: object = "") -> object:
        if isinstance(hole, Absolute):
            return (
                self.run_dir if hole.in_run_dir else os.path.join(self.root, hole.path)
            )
        default = unset if hole.default is None else hole.default
        return self.values.get(hole.name, default)

    def inline(self, hole: Var | Absolute) -> str:
        if hole.form == "value":
            return f"({_python_literal(self.value(hole, unset=None))})"
        text = as_text(self.value(hole))
        if hole.form == "string":
            return _python_literal(text)
        if hole.form == "bytes":
            return _python_literal(text.encode(errors="replace"))
        if isinstance(hole, Var):
            raise TypeError(f"{hole!r} has no form that keeps it from running as code.")
        return text

    def define(self, hole: Var | Absolute | Fetch) -> str:
        if isinstance(hole, Fetch):
            return self.define_fetch(hole)
        value = self.value(hole)
        if hole.form == "quoted":
            return self.define_variable(as_text(value))
        items = value if isinstance(value, list | tuple) else [value]
        return " ".join(f'"{self.define_variable(_word(item))}"' for item in items)

    def define_variable(self, text: str) -> str:
        name = f"statemark_{len(self.definitions) + 1}"
        # A variable inherited from the environment would stay exported.
        self.definitions.append(f"unset {name}; {_assignment(name, text)}")
        # A shell that was given the code without the values stops, and uses no empty text.
        return f"${{{name}?}}"

    def define_fetch(self, fetch: Fetch) -> str:
        name = f"statemark_fetch_{len(self.definitions) + 1}"
        record_id = _word(self.values.get(fetch.name, ""))
        command = _shell_command([*self.fetchers[fetch.name], record_id])
        if fetch.field is not None:
            # Not one pipeline, as sh has no pipefail to pass on a failed fetch.
            printer = [sys.executable, "-I", "-c", PRINT_FIELD, fetch.field]
            command = (
                f"statemark_record=$({command}) && "
                f'printf %s "$statemark_record" | {_shell_command(printer)}'
            )
        self.definitions.append(
            f"{name}() ( {{ set +ax; }} 2>/dev/null; "
            f"cd {_shell_literal(self.root)} && {command} )"
        )
        return name


def _word(value: object) -> str:
    return as_word(as_text(value))


def _assignment(name: str, text: str) -> str:
    if len(text) <= LONGEST_LITERAL:
        return f"{name}={_shell_literal(text)}"
    parts = {
        f"{name}_{start}": text[start : start + LONGEST_LITERAL]
        for start in range(0, len(text), LONGEST_LITERAL)
    }
    lines = [f"{part}={_shell_literal(piece)}" for part, piece in parts.items()]
    joined = "".join(f"${part}" for part in parts)
    return "\n".join([*lines, f'{name}="{joined}"', f"unset {' '.join(parts)}"])


def _shell_literal(text: str) -> str:
    return "'" + text.replace("\0", "").replace("'", "'\\''") + "'"


def _shell_command(argv: Sequence[str]) -> str:
    # With exec, a function of the script's can't stand in for the program.
    return "exec " + " ".join(map(_shell_literal, argv))


def _python_literal(value: object) -> str:
    if isinstance(value, str | bytes):
        # In a comment on the first two lines, "coding:" would set the file's encoding.
        return re.sub(r"coding(?=[:=])", r"codin\\x67", ascii(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_python_literal, value))}]"
    if isinstance(value, Mapping):
        pairs = (": ".join(map(_python_literal, pair)) for pair in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, int | float):
        return repr(value)
    raise TypeError(f"A {type(value).__name__} can't be written into a script.")
