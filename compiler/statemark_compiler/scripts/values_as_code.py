"""Find where a script reads a value's text a second time, as code."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from .python_checks import Names
from .shell_tree import ASSIGNERS, HOLE, Command, ShellScript, Word, commands_in
from .source import PYTHON_HOLE, SHELLS, Finding, ScriptSource


class As(Enum):
    """What the text is read as, and a hint in which § is the value."""

    CODE = (
        "code",
        """Write the command out, or assign it first, v=§, and put '"$v"' in the code, in single quotes.""",
    )
    TRAP = "code", """Put the handler in single quotes: trap 'tool "§"' EXIT."""
    PROGRAM = (
        "code",
        """Pass it as an argument after the code, as in sh -c 'tool "$1"' sh §.""",
    )
    REMOTE = (
        "code",
        'Quote it for the remote shell, in bash: ssh host "tool $(printf %q §)".',
    )
    INPUT = (
        "code",
        """Pass it as an argument, as in sh -s -- § <<'END', and read "$1".""",
    )
    FORMAT = (
        "a format, in which `%` and `\\` are special",
        "Give it as an argument: printf '%s\\n' §.",
    )
    ARITHMETIC = (
        "arithmetic, which can run commands",
        'Declare it as "int", or test it with [ … ].',
    )
    NAME = (
        "a variable's name, whose subscript can run commands",
        "Use a fixed name, or a key of an array made with `declare -A`: table[§].",
    )
    AWK = (
        "code",
        """Pass it in the environment: v=§ awk '{print ENVIRON["v"]}'. `awk -v` is safe too, but reads `\\` as an escape.""",
    )
    SED = (
        "code, in which `/`, `&` and `\\` are special",
        "sed takes no values. Use v=§ perl -pe 's/TAG/$ENV{v}/'.",
    )
    JQ = "code", "Pass it as a variable: jq --arg v § '.key = $v'."
    PYTHON = (
        "code",
        "Pass it as an argument: python3 -c 'import sys; print(sys.argv[1])' §.",
    )
    PERL = "code", "Pass it in the environment: v=§ perl -e 'print $ENV{v}'."
    RUBY = "code", """Pass it in the environment: v=§ ruby -e 'puts ENV["v"]'."""
    NODE = (
        "code",
        "Pass it in the environment: v=§ node -e 'console.log(process.env.v)'.",
    )
    PYTHON_CODE = (
        "code",
        "Write the code out with § in it, or read data with `json.loads`.",
    )
    PYTHON_SHELL = (
        "shell code",
        'Give a list of arguments and no shell: subprocess.run(["tool", §], check=True). Or use `shlex.quote`.',
    )
    PYTHON_FORMAT = (
        "a format, in which braces or `%` are special",
        'Give it as an argument: "{}".format(§), or "%s" % §.',
    )


class Reading(NamedTuple):
    kind: As
    reader: str  # empty for the shell itself
    value: int  # its position
    at: int  # where to report it


def values_as_code(
    source: ScriptSource, texts: Collection[str], env: Mapping[str, str]
) -> Iterator[Finding]:
    """Find where one of `texts`, the values whose type can hold code, is read as code."""
    # A value in the environment has no position, and gets a number below zero.
    given = {variable: -number for number, variable in enumerate(env, 1)}
    names = source.values | {given[variable]: env[variable] for variable in env}
    names = {at: name for at, name in names.items() if name in texts}
    if not names or source.tree is None:
        return
    if isinstance(source.tree, ShellScript):
        values = names.keys() - source.tree.problems
        given = {variable: at for variable, at in given.items() if at in values}
        readings = _Shell(source.tree, values, given).readings()
    else:
        readings = _python_readings(source, source.tree, given)
    reported = set()
    for kind, reader, value, at in readings:
        key = names.get(value), source.text.count("\n", 0, at)
        if value in names and key not in reported:
            reported.add(key)
            what, hint = kind.value
            subject = f"`{reader}`" if reader else "The shell"
            message = f"{subject} reads the text of `{key[0]}` as {what}."
            hint = hint.replace("§", f'{{{{ var("{key[0]}") }}}}')
            yield Finding("value-as-code", at, message, hint)


# Shell


class _Program(NamedTuple):
    """How a program takes code. Each text is a pattern, of its names or of its options."""

    kind: As
    names: str
    before_code: str = ""
    before_file: str = ""  # the code is elsewhere
    before_word: str = ""
    before_two_words: str = ""


_SHELL_NAMES = "|".join((*SHELLS, r"\$SHELL", r"\$BASH"))
# Unless an option gives the code, it is the first operand of these.
_FILTERS = (
    _Program(As.AWK, "[gmn]?awk", "-e|--source", "-f.*|--file.*", "-[vF]"),
    _Program(As.SED, "g?sed", "-[nErsuz]*e|--expression", "-[nErsuz]*f|--file.*", "-l"),
    _Program(
        As.JQ,
        "(go)?jq",
        before_file="-[a-zA-Z]*f[a-zA-Z]*|--from-file",
        before_word="-L|--indent",
        before_two_words="--(arg|argjson|slurpfile|rawfile)",
    ),
)
# The first operand of these is a file. With none, or `-`, they run their input.
_INTERPRETERS = (
    _Program(As.PROGRAM, _SHELL_NAMES, "-[a-z]*c[a-z]*", before_word="[-+][a-z]*[oO]"),
    _Program(As.PROGRAM, r"source|\."),
    _Program(As.PYTHON, r"(python|pypy)[\d.]*", "-[A-Za-z]*c", "-[A-Z]*m.*", "-[WX]"),
    _Program(As.PERL, "perl", "-[a-z0-9]*[eE]", before_word="-I"),
    _Program(As.RUBY, "ruby", "-[a-z]*e", before_word="-[Ir]"),
    _Program(
        As.NODE, "node(js)?", "-[ep]|-pe|--eval|--print", before_word="-r|--require"
    ),
)
# These take shell code after `-c`, which may follow a first operand.
_LAUNCHERS = (
    _Program(
        As.PROGRAM, "su|runuser|flock|script", "-[a-z]*c|--command", "", "-[gsuwE]"
    ),
)
# These run a command that is among their arguments.
_WRAPPERS = {
    *("sudo", "doas", "env", "exec", "timeout", "nice", "nohup", "setsid", "stdbuf"),
    *("xargs", "find", "flock", "chroot", "busybox", "docker", "podman", "kubectl"),
    *("sshpass", "uv", "poetry", "time"),
}
# The options that have a word of their own after them.
_TAKES_WORD = {
    "ssh": "-[a-zA-Z0-9]*[BbcDEeFIiJLlmOoPpQRSWw]",
    "watch": "-n|--interval",
    "printf": "-v",
    "read": "-[a-z]*[dinNptu]",
    **dict.fromkeys(("mapfile", "readarray"), "-[a-z]*[dnOsuCc]"),
}
_READERS = ("read", "mapfile", "readarray")
# A length, a quoted form, or an array's keys.
_NOT_ITS_TEXT = re.compile(r"\$\{#|\$\{\w+(\[.\])?@Q\}|\$\{!\w+\[")

Code = Iterator[tuple[As, str, Word]]


class _Shell:
    """Follows values through variables. The order of commands is not considered."""

    def __init__(
        self, script: ShellScript, values: Collection[int], env: Mapping[str, int]
    ) -> None:
        self.script, self.values, self.functions = script, values, script.functions
        self.held = dict(env)  # a value that each variable may hold
        self.mixed: set[str] = set()  # the variables that get more than just a value
        flows_to = defaultdict(list)
        for command in script.commands:
            for variable, word in self.assignments(command):
                if word.text != HOLE:
                    self.mixed.add(variable)
                for source in self.sources(word):
                    flows_to[source].append(variable)
        pending: list[tuple[int | str, int]] = [(value, value) for value in values]
        pending += env.items()
        for source, value in pending:
            for variable in flows_to.pop(source, ()):
                self.held.setdefault(variable, value)
                pending.append((variable, value))

    def assignments(self, command: Command) -> Iterator[tuple[str, Word]]:
        name, arguments = command.program, command.argv[1:]
        yield from ((each.assigns, each) for each in command.all_words if each.assigns)
        if command.kind == "for":
            yield from ((command.name, word) for word in command.words)
        elif name in self.functions:
            for number, word in enumerate(arguments, 1):
                yield from ((f"{name} {key}", word) for key in (number, "@", "*"))
        elif name in _READERS:
            for given in self.inputs(command):
                yield from ((word.text, given) for word in arguments)

    def sources(self, word: Word) -> Iterator[int | str]:
        """The values and variables whose text is part of what a word gives."""
        yield from word.values
        for name, _, spelling in word.variables:
            if not _NOT_ITS_TEXT.match(spelling):
                yield name
        for substitution in word.substitutions:
            for statement in substitution.body:
                for pipeline in statement.pipelines:
                    for printed in self.printed(pipeline.commands[-1]):
                        yield from self.sources(printed)

    def printed(self, command: Command) -> list[Word]:
        """The words that a command prints. What any other program prints is not known."""
        if command.program == "cat":
            return self.inputs(command)
        if command.declares("f"):
            spans = [range(each.start, each.end) for each in self.functions.values()]
            inside = [at for at in self.values if any(at in span for span in spans)]
            return [Word(command.start, values=inside)]
        if command.kind in ("{", "("):
            inner = commands_in(command.bodies[0])
            return [word for each in inner for word in self.printed(each)]
        quotes = command.program == "printf" and "%q" in "".join(command.arguments[:1])
        is_echo = command.program in ("echo", "printf") and not quotes
        return command.argv[1:] if is_echo else []

    def inputs(self, command: Command) -> list[Word]:
        words = [
            word
            for operator, word in command.redirects
            if "<<" in operator or (operator == "<" and word.spelling[:2] == "<(")
        ]
        return words + (self.printed(command.piped_from) if command.piped_from else [])

    def readings(self) -> Iterator[Reading]:
        for word in self.script.evaluated:
            for name in re.findall(r"\b[A-Za-z]\w*\b(?!\s*=(?!=))", word.text):
                if name in self.held:
                    yield Reading(As.ARITHMETIC, "", self.held[name], word.start)
            yield from self.read(As.ARITHMETIC, "", word)
        for name, at, spelling in self.script.variables:
            is_indirect = re.fullmatch(r"\$\{!\w+([-:].*)?\}", spelling)
            if name in self.held and (is_indirect or spelling.endswith("@P}")):
                kind = As.NAME if is_indirect else As.CODE
                yield Reading(kind, spelling, self.held[name], at)
        for command in self.script.commands:
            for kind, reader, word in self.code_in(command):
                # The values in a trap's own code are looked up when it runs.
                is_looked_up = kind is As.TRAP and bool(command.handler)
                for each in self.read(kind, reader, word):
                    if not (is_looked_up and each.value in word.values):
                        yield each

    def read(self, kind: As, reader: str, word: Word) -> Iterator[Reading]:
        for source in self.sources(word):
            if isinstance(source, int) and source in self.values:
                at = source if source in word.values else word.start
                yield Reading(kind, reader, source, at)
            elif isinstance(source, str) and source in self.held:
                yield Reading(kind, reader, self.held[source], word.start)

    def is_one_value(self, words: list[Word]) -> bool:
        """Whether one value is all of the code, and so is plainly meant as a command."""
        if len(words) != 1:
            return False
        read = words[0].variables
        is_variable = len(read) == 1 and words[0].spelling == f'"{read[0].spelling}"'
        is_variable &= not words[0].values and not words[0].substitutions
        return words[0].text == HOLE or (is_variable and read[0].name not in self.mixed)

    def code_in(self, command: Command) -> Code:
        for word in command.all_words:
            if word.assigns in ("PS4", "BASH_ENV"):
                yield As.CODE, word.assigns, word
        if command.program != "eval" or not self.is_one_value(command.argv[1:]):
            yield from _code_of_builtin(command)
        argv = command.argv
        for at, word in enumerate(argv if command.program in _WRAPPERS else argv[:1]):
            name = posixpath.basename(word.spelling.strip("'\""))
            yield from self.code_of_program(command, name, argv[at + 1 :])

    def code_of_program(self, command: Command, name: str, words: list[Word]) -> Code:
        if name == "ssh":
            remote = _operands(name, _operands(name, words)[1:])
            if not self.is_one_value(remote):
                yield from ((As.REMOTE, name, each) for each in remote)
            line = " ".join(each.text for each in remote)
            if re.fullmatch(rf"((sudo )?({_SHELL_NAMES})( -s.*)?)?", line):
                yield from ((As.INPUT, name, each) for each in self.inputs(command))
        elif name == "watch" and not {"-x", "--exec"} & {each.text for each in words}:
            yield from ((As.CODE, name, each) for each in _operands(name, words))
        for program in (*_FILTERS, *_INTERPRETERS, *_LAUNCHERS):
            if re.fullmatch(program.names, name):
                for kind, option, code in self.code_by_options(program, command, words):
                    if kind is As.INPUT or not self.is_one_value([code]):
                        yield kind, f"{name} {option}".strip(), code

    def code_by_options(
        self, program: _Program, command: Command, arguments: list[Word]
    ) -> Code:
        # The sed of macOS takes an empty word after `-i`.
        words = (each for each in arguments if each.text)
        operands: list[Word] = []
        has_code = False
        for word in words:
            text = word.text
            if re.fullmatch(program.before_code, text):
                has_code = True
                if code := next((each for each in words if each.text != "--"), None):
                    yield program.kind, text, code
                if program.kind in (As.PYTHON, As.PROGRAM):
                    return  # the rest are the code's own arguments
            elif re.fullmatch(program.before_file, text):
                return
            elif re.fullmatch(program.before_word, text):
                next(words, None)
            elif re.fullmatch(program.before_two_words, text):
                next(words, None)
                next(words, None)
            elif text == "-s" and program.names == _SHELL_NAMES:
                break
            elif text == "-" or not text.startswith("-"):
                operands.append(word)
                may_go_on = program in _LAUNCHERS and not operands[1:]
                if not may_go_on and program.kind is not As.SED:
                    break
        kind = As.INPUT if program.kind is As.PROGRAM else program.kind
        if has_code or program in _LAUNCHERS:
            return
        if program in _FILTERS or operands and operands[0].spelling[:2] == "<(":
            yield from ((kind, "", each) for each in operands[:1])
        elif not operands or operands[0].text in ("-", "/dev/stdin"):
            yield from ((kind, "", each) for each in self.inputs(command))


def _operands(program: str, arguments: list[Word]) -> list[Word]:
    """The arguments after the options."""
    at = 0
    while at < len(arguments) and (option := arguments[at].spelling).startswith("-"):
        at += 2 if re.fullmatch(_TAKES_WORD.get(program, ""), option) else 1
        if option == "--":
            break
    return arguments[at:]


def _code_of_builtin(command: Command) -> Code:
    name = command.program
    operands = _operands(name, command.argv[1:])
    if name in ("eval", "alias"):
        yield from ((As.CODE, name, each) for each in operands)
    elif name in ("trap", "printf"):
        kind = As.TRAP if name == "trap" else As.FORMAT
        yield from ((kind, name, each) for each in operands[:1])
    elif name in (*_READERS, "unset") or command.declares("n"):
        yield from ((As.NAME, name, each) for each in operands)
    elif name in ASSIGNERS:
        for word in operands:
            if not word.assigns and not re.match(r"[\"']?\w+=", word.spelling):
                yield As.NAME, name, word


# Python

_RUNS_A_SHELL = (
    *("os.system", "os.popen", "subprocess.getoutput", "subprocess.getstatusoutput"),
    "asyncio.create_subprocess_shell",
)
# What these give still holds the text of their object and arguments.
_KEEPS_TEXT = (
    *("str", "format", "join", "replace", "strip", "lstrip", "rstrip", "lower"),
    *("upper", "dedent", "Path"),
)
_ENVIRONMENT = re.compile(r"(os\.)?(environ(\.get)?|getenv)")
_QUOTERS = ("shlex.quote", "shlex.join", "pipes.quote")


def _python_readings(
    source: ScriptSource, tree: ast.Module, env: Mapping[str, int]
) -> Iterator[Reading]:
    names = Names(tree)
    for node in ast.walk(tree):
        for kind, reader, code in _python_code(node, names):
            parts = _parts(code, names)
            values = [*map(int, PYTHON_HOLE.findall(" ".join(parts)))]
            values += [env[name] for name in env if _variable(name) in parts]
            # A value that is all of a command or a template is plainly meant to be one.
            is_whole = len({*parts}) == 1 and (
                PYTHON_HOLE.fullmatch(parts[0]) or parts[0] in map(_variable, env)
            )
            if not is_whole or kind is As.PYTHON_CODE:
                at = source.start_of_line(code.lineno)
                yield from (Reading(kind, reader, value, at) for value in values)


def _variable(name: str) -> str:
    """What stands among a text's parts for a variable of the environment."""
    return f"{HOLE}{name}"


def _parts(text: ast.expr, names: Names) -> list[str]:
    """The literals and holes that a text is made of, also by way of variables."""
    found, seen, pending = [], set(), [text]
    for node in pending:
        match node:
            case ast.Name(name) if name in names.assigned:
                given = [] if name in seen else names.assigned[name]
                seen.add(name)
                # As after `name = shlex.quote(name)`.
                if not any(names.called(each) in _QUOTERS for each in given):
                    pending += given
            case ast.Name(name):
                found.append(name)
            case ast.Constant(value):
                found.append(str(value))
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                pending += [left, right]
            case ast.JoinedStr(inner) | ast.Tuple(inner) | ast.List(inner):
                pending += inner
            case ast.FormattedValue(inside):
                pending.append(inside)
            case ast.Subscript(owner, ast.Constant(str(key))) | ast.Call(
                owner, [ast.Constant(str(key)), *_]
            ) if _ENVIRONMENT.fullmatch(ast.unparse(owner)):
                found.append(_variable(key))
            case ast.Call(callee, arguments, keywords):
                name = names.called(node)
                if name.rpartition(".")[2] in _KEEPS_TEXT and name not in _QUOTERS:
                    pending += [*arguments, *(each.value for each in keywords)]
                    if isinstance(callee, ast.Attribute):
                        pending.append(callee.value)
    return found


def _python_code(node: ast.AST, names: Names) -> Iterator[tuple[As, str, ast.expr]]:
    match node:
        case ast.BinOp(text, ast.Mod()):
            yield As.PYTHON_FORMAT, "%", text
        case ast.Call(ast.Attribute(text, "format" | "format_map" as method)):
            yield As.PYTHON_FORMAT, f".{method}", text
        case ast.Call(_, arguments, keywords):
            name, options = names.called(node), {k.arg: k.value for k in keywords}
            first = arguments[0] if arguments else options.get("args")
            if first and name in ("eval", "exec"):
                yield As.PYTHON_CODE, name, first
            elif first and name in _RUNS_A_SHELL:
                yield As.PYTHON_SHELL, name, first
            elif first and name.startswith("subprocess."):
                code = _shell_code(first, options.get("shell"))
                yield from [(As.PYTHON_SHELL, name, code)] if code else []


def _shell_code(command: ast.expr, shell: ast.expr | None) -> ast.expr | None:
    match command, shell:
        case ast.List([code, *_]), ast.Constant(True):
            return code
        case _, ast.Constant(True):
            return command
        case ast.List([ast.Constant(program), ast.Constant(option), code, *_]), _:
            line = f"{program!s} {option!s}"
            if re.fullmatch(rf"(.*/)?({_SHELL_NAMES}) -[a-z]*c", line):
                return code
    return None
