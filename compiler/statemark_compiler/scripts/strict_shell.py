"""Make a shell script stop at its first failure, and find the failures that it would still pass.

`set -e` and `pipefail` do most of it. Where they fall short, code is added, on the author's lines:

    typed                   runs as
    a && b                  a && b; PASS_ON            also `! a`, and what bash 3.2 passes
    echo "$(a)"             { t=$(a); echo "$t"; }
    $(a; b)                 $(set -e; a; b)            bash drops -e there
    a ⏎ code=$?             a && : ⏎ code=$?
    a | head                ( IGNORE_SIGPIPE; (a) ) | head
    b < <(a)                b < <( RECORD; (a) ); COLLECT          also `a &` and its `wait`
    wait $a $b              a loop that waits for each
    if a | b; then          if { ( MARK_FAILURE; (a) ) | b; STOP if only a failed; }; then
    if a | grep b; then     if { ( RECORD; (a) ) | grep b; STOP if a broke; }; then
                            in a check; also `[ -z "$(a)" ]` and `grep b <(a)`
    [ -z "$(grep a)" ]      [ -z "$( ( NOTHING_FOUND; (grep a) ) )" ]

But for `STOP`, it is `set -e` that stops the script, so conditions and `set +e` work as in any shell.
The added code calls no function of ours, so an exported function still runs in another shell.

A first walk finds the contexts that each part runs in: a function has those of all its calls.
A second one adds the code, from the inside out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise, takewhile
from typing import NamedTuple

from statemark.model.text import Piece

from .shell_tree import (
    ASSIGNERS,
    EXPANDED,
    JUMPS,
    PRINTERS,
    TESTS,
    Body,
    Command,
    Pipeline,
    ShellScript,
    ShellText,
    Statement,
    Substitution,
    commands_in,
)
from .source import Finding, ScriptSource
from .value_uses import Use, uses_in

# A simple command with the status of the one before it. In bash 3.2, -e heeds no other kind.
PASS_ON = "; statemark_status=$(exit $?)"
PASS_ON_AND_EXPLAIN = (
    '; statemark_status=$(s=$?; [ $s = 0 ] || echo "Line {} of the script failed.'
    ' If it may, make it an if." >&2; exit $s)'
)
# ksh gives 269 where other shells give 141.
IGNORE_SIGPIPE = "case $? in (141|269) exit 0;; esac"
# `xargs` gives 123 for the 1 of its command.
NOTHING_FOUND = "case $? in (1|123) exit 0;; esac"
# `pipefail` gives the last failure, so this status says that the pipe's last command succeeded.
MARK = 213
MARK_FAILURE = f"case $? in (0|141|269) exit 0;; (*) exit {MARK};; esac"
# An `exit` would only make a tested subshell false. A process that has no trap ignores this signal.
ON_STOP = "trap 'exit 1' URG; "
STOP = '{{ echo "Line {}: {}" >&2; kill -URG $$; exit 1; }}'
ONLY_FEEDER_FAILED = (
    "a command of a tested pipe failed, and the last one did not."
    " If it may, write { command || true; } before the |."
)
BROKE = (
    "a tested command failed, so the check has no answer."
    " If it may, write { command || true; } or discard its errors with 2>/dev/null."
)
WAIT_FOR_EACH = (
    '; do wait "$statemark_job" || statemark_status=$?; done; [ -n "$statemark_job" ] || wait'
    "; statemark_status=$(exit $statemark_status); }"
)
# Where the shell gives no status, it goes through a file, whose name ends in these braces.
_FILE = '"${{STATEMARK_OUTPUT:?}}.failed-{0}"'
RECORD = "s=$?; case $s in (0|141|269) ;; (*) echo $s >> " + _FILE + ";; esac"
COLLECT = (
    "; statemark_status=$(s=$?; f="
    + _FILE
    + '; if [ -s "$f" ]; then read s < "$f"; : > "$f"; fi; exit $s)'
)

BROKEN = _FILE.format("test")

_WITHOUT_PIPEFAIL = ("sh", "dash", "ash")
_NEVER_FAIL = {
    *PRINTERS,
    *ASSIGNERS,
    *("", "unset", "set", "shopt", "shift", "trap", "umask", "pwd", "sleep", "date"),
    *("basename", "dirname", "break", "continue"),
}
_READ_TO_THE_END = {"cat", "tee", "sort", "uniq", "wc", "tr", "cut", "tail", "cksum"}
# Their status says nothing about their input, so a test of their pipe asks about what feeds them.
_FILTERS = {*_READ_TO_THE_END, "head", "sed", "gzip", "bzip2", "xz", "zstd", "base64"}
# Where others die of SIGPIPE, these exit with a code that a real failure has too.
_OUTLIVE_SIGPIPE = re.compile(r"(python|pip)[\d.]*|pytest|node|npm|xargs|curl|aws")
_GREPS = ("grep", "egrep", "fgrep", "rg")
# These exit with 1 to say "no", and with more if they broke.
_SEARCHES = {*_GREPS, "zgrep", "ag", "diff", "cmp", "pgrep"}
# Exit code 1 may be an answer of these too, as of `git config` and `command -v`.
_LOOKUPS = {
    *_SEARCHES,
    *TESTS,
    *("config", "rev-parse", "show-ref", "symbolic-ref", "check-ignore", "merge-base"),
    *("which", "command", "type", "pidof", "lsof", "printenv", "expr"),
}
# They can't break, and dash says their "no" with 127.
_FIND_PROGRAMS = ("command", "type")
_LOOPS = ("for", "while", "mapfile", "readarray")
_LAUNCHERS = ("git", "xargs", "sudo", "env", "timeout")
# Options, settings and limits, which come before what a launcher runs.
_LAUNCHERS_OWN = re.compile(rf"[-\d{{%].*|.*=.*|{EXPANDED}")
_DISCARDS_ERRORS = re.compile(
    r"[2&]> */dev/null|> */dev/null +2>&1|grep( +-\S+)* +(-[a-zA-Z]*s|--no-messages)"
)
_COUNTS = re.compile(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)")
_NUMERIC = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_STATUSES = ("?", "PIPESTATUS", "pipestatus")


class Failure(Enum):
    """What becomes of a failure."""

    STOPS = auto()
    HANDLED = auto()  # `&&`, `||` or a read of `$?` follows
    CONDITION = auto()  # of `if`, `while` or `!`
    IGNORED = auto()  # by `|| true` or `set +e`


class Context(NamedTuple):
    failure: Failure = Failure.STOPS
    is_last: bool = True  # its status is that of its function, subshell or condition
    is_final: bool = True  # its status is that of the script
    is_captured: bool = False  # by a substitution
    is_doomed: bool = False  # a failing `exit` or `return` follows anyway
    is_asked: bool = False  # its failure is a "no", after which the script may succeed
    retried_on: bool | None = None  # the answer that only leads to another try
    jump: str = "exit"  # what would leave it
    reader: Command | None = None  # the command that reads its `$?`


Node = Statement | Command | Substitution


def with_options(source: ScriptSource, pieces: list[Piece]) -> list[Piece]:
    """Put `set -e` and `pipefail` on the first line of code, so that line numbers stay the author's."""
    has_pipefail = source.language not in _WITHOUT_PIPEFAIL
    options = "set -eo pipefail; " if has_pipefail else "set -e; "
    if not source.text.startswith("#!"):
        return pieces if source.text.startswith(options) else [options, *pieces]
    first, _, rest = str(pieces[0]).partition("\n")
    return [f"{first}\n{options}{rest}", *pieces[1:]]


def make_strict(
    source: ScriptSource, script: ShellScript, text: ShellText
) -> list[Finding]:
    """Add code to `text`, and give the failures that no code can bring out."""
    walk = _Walk(source, script)
    walk.run()
    _Rewriter(walk, text).run()
    return sorted(walk.findings.values())


def _can_fail(command: Command) -> bool:
    """Whether a command can fail by itself, whatever its substitutions do."""
    writes = (each for each in command.redirects if "<<" not in each.operator)
    if not all(each.is_to_screen for each in writes):
        return True
    if command.program in ("exit", "return"):
        return command.arguments != ["0"]
    if command.program == "exec":
        return bool(command.arguments)
    return command.program not in _NEVER_FAIL and not _is_no_verdict(command)


def _is_no_verdict(command: Command) -> bool:
    """Whether it gives 1 when all is well, as `((n++))` does at 0 and `read -d ''` at the end."""
    if command.program in ("((", "let"):
        return any(_COUNTS.search(each.spelling) for each in command.words)
    has_document = any("<<" in each.operator for each in command.redirects)
    return command.program == "read" and has_document and "" in command.arguments


def _read_statuses(command: Command) -> set[str]:
    """Which of `$?` and `PIPESTATUS` it reads before it runs any command."""
    names = {each.name for word in command.all_words for each in word.variables}
    bodies = [each.body for each in command.substitutions[:1]] + command.conditions[:1]
    for body in bodies + (command.bodies if command.kind in ("{", "(") else []):
        for first in body[:1]:
            names |= _read_statuses(first.pipelines[0].commands[0])
    return names.intersection(_STATUSES)


def _leading_tests(statement: Statement) -> int:
    """The number of `[ … ]` tests that a list begins with, not counting its last command."""
    return len([*takewhile(_is_test, statement.pipelines[:-1])])


def _is_test(pipeline: Pipeline) -> bool:
    first, *others = pipeline.commands
    if first.kind in ("{", "("):
        lists = first.bodies[0]
        return not others and all(all(map(_is_test, each.pipelines)) for each in lists)
    return not others and first.program in TESTS


def _is_failing_jump(command: Command | None) -> bool:
    if not command or command.program not in ("exit", "return"):
        return False
    return bool(re.fullmatch(r"[1-9]\d*", "".join(command.arguments)))


def _ends_tries(command: Command | None) -> bool:
    """Whether it leaves a loop, a function or the script with a success."""
    words = [command.program, *command.arguments] if command else []
    return words in (["break"], ["exit", "0"], ["return", "0"])


def _passes_on_status(command: Command | None) -> bool:
    return bool(
        command and command.program in ("exit", "return") and not command.argv[1:]
    )


class _Walk:
    """Finds the contexts of each node, and the failures that stay hidden."""

    def __init__(self, source: ScriptSource, script: ShellScript) -> None:
        self.source, self.script, self.functions = source, script, script.functions
        self.contexts: dict[Node, set[Context]] = defaultdict(set)
        self.findings: dict[int, Finding] = {}
        self.asked: set[Pipeline] = set()
        self.fatal: set[Pipeline] = set()  # tested, but a failure leads to a failure
        self.errexit = True
        self.calls: dict[tuple[str, Context, bool], bool] = {}  # `errexit` after each
        self.can_fail = bool(re.search(r"\$\{\w+:?\?", script.text))
        self.has_pipefail = (
            source.language not in _WITHOUT_PIPEFAIL or "pipefail" in script.text
        )
        self.programs = Counter(each.program for each in script.commands)

    def run(self) -> None:
        self.body(self.script.body, Context())
        # A function whose name is handed on, as to `trap` or `xargs`, is called out of sight.
        words = Counter(
            name
            for command in self.script.commands
            for word in command.assignments + command.words
            for name in re.findall(r"[\w:.-]+", word.text)
        )
        for name in self.functions:
            if words[name] > self.programs[name] or not self.programs[name]:
                self.errexit = True
                self.call(name, Context())
        if self.source.is_check and not self.can_fail and not self.findings:
            commands = (c for c in self.script.commands if not c.bodies)
            tested = (c for c in commands if c.program not in self.functions)
            if command := next(filter(_can_fail, tested), None):
                cause = "the script exits 0 on every path"
                self.report(command, cause, "Add `exit 1` where it should refuse.")

    def report(self, command: Command, cause: str, hint: str) -> None:
        code = self.source.shown(command.start, command.end)
        subject = "The check can pass" if self.source.is_check else "The script goes on"
        message = f"{subject} although `{code}` fails: {cause}."
        finding = Finding("hidden-failure", command.start, message, hint)
        self.findings.setdefault(command.start, finding)

    def note(self, node: Node, context: Context) -> Context:
        """Record a node's context, as `set +e` leaves it, and return that."""
        if not self.errexit:
            context = context._replace(failure=Failure.IGNORED)
        self.contexts[node].add(context)
        return context

    def body_can_fail(self, body: Iterable[Statement]) -> bool:
        for statement in body:
            for pipeline in statement.pipelines[::-1]:
                if pipeline.is_negated or any(map(self.may_fail, pipeline.commands)):
                    return True
                if pipeline.joiner == "||":
                    break
        return False

    def may_fail(self, command: Command) -> bool:
        if command.program in self.functions or _can_fail(command):
            return True
        return any(self.body_can_fail(each.body) for each in command.substitutions)

    def leaves(self, command: Command | None, calls: tuple[str, ...] = ()) -> bool:
        """Whether it ends in a jump, so that the next line does not run after it."""
        if not command or command.program in calls:
            return False
        if function := self.functions.get(command.program):
            return self.leaves(function.bodies[0][0].alone, (*calls, command.program))
        if command.kind == "{":
            return self.leaves(command.bodies[0][-1].alone, calls)
        if command.program == "exec":
            return bool(command.arguments)
        return command.program in (("exit",) if calls else (*JUMPS, "false"))

    def refuses(self, command: Command | None, calls: tuple[str, ...] = ()) -> bool:
        """Whether it ends in an `exit` or `return` that is not plainly a success."""
        if not command or command.program in calls:
            return False
        if function := self.functions.get(command.program):
            return self.refuses(function.bodies[0][0].alone, (*calls, command.program))
        if command.kind == "{":
            return self.refuses(command.bodies[0][-1].alone, calls)
        is_jump = command.program in ("exit", "return")
        return is_jump and command.arguments not in ([], ["0"])

    def is_fatal(self, statement: Statement, index: int) -> bool:
        """Whether a list fails if this command of it does."""
        for later in statement.pipelines[index + 1 :]:
            if later.joiner == "||":
                return self.refuses(later.alone) or _passes_on_status(later.alone)
        return index >= self.condition_of(statement)

    def is_tried_again(self, statement: Statement, index: int) -> bool:
        """Whether this command of a list is the `a` of `a && break`, or of `a || other`."""
        asked, following = statement.pipelines[index : index + 2]
        if following.joiner == "&&":
            return not asked.is_negated and _ends_tries(following.alone)
        return following.commands[0].program == asked.commands[0].program

    def condition_of(self, statement: Statement) -> int:
        """How many of a list's commands are the condition of an `if`, as in `[ -f a ] && b`."""
        *before, last = statement.pipelines
        if last.joiner == "&&" and self.leaves(last.alone):
            return len(before)
        tests = 0 if self.source.is_check else _leading_tests(statement)
        rest = statement.pipelines[tests:]
        return 0 if any(each.joiner == "||" for each in rest[1:]) else tests

    def is_passed_over(self, statement: Statement) -> bool:
        """Whether `set -e` would go on after a failure in it, because of `&&` or `!`."""
        rest = statement.pipelines[self.condition_of(statement) :]
        return rest[-1].is_negated or (len(rest) > 1 and rest[-1].joiner == "&&")

    def statuses_read_by(self, command: Command) -> set[str]:
        function = self.functions.get(command.program)
        inner = function and function.bodies[0][0].alone
        return _read_statuses(command) | (_read_statuses(inner) if inner else set())

    def only_prints(self, command: Command, calls: tuple[str, ...] = ()) -> bool:
        name = command.program
        if name in self.functions and name not in calls:
            command, calls = self.functions[name], (*calls, name)
        if command.kind in ("{", "(", "function"):
            inner = commands_in(command.bodies[0])
            first = next(inner, command)
            return self.only_prints(first, calls) and all(
                self.only_prints(each, calls) or _passes_on_status(each)
                for each in inner
            )
        is_shown = all(each.is_to_screen for each in command.redirects)
        return is_shown and name in ("echo", "printf", "cat", "tail", "head", "tee")

    def only_complains(self, handler: Command, failed: Command) -> bool:
        """Whether it prints, and else only removes files. A file that is read again may be a verdict."""
        parts = [*commands_in(handler.bodies[0])] if handler.kind == "{" else [handler]
        if failed.program not in TESTS:
            parts = [each for each in parts if each.program != "rm"]
        read = {
            word.spelling.strip("\"'")
            for each in self.script.commands
            for word in each.words + [r.word for r in each.redirects if r[0] == "<"]
        }

        def is_note(part: Command) -> bool:
            files = {each.word.spelling.strip("\"'") for each in part.redirects}
            is_unread = not files & read and failed.program not in TESTS
            return part.program in ("echo", "printf") and is_unread

        return self.only_prints(handler) or (
            bool(parts) and all(self.only_prints(c) or is_note(c) for c in parts)
        )

    def drops_status(self, reader: Command) -> bool:
        """Whether it only prints `$?`, or keeps it in a variable that is only printed."""
        if reader.program or len(reader.assignments) != 1:
            return self.only_prints(reader)
        return uses_in(self.script).of(reader.assignments[0].assigns) < Use.USED

    def find_lost_status(self, failed: Command, handler: Body, is_lost: bool) -> None:
        """Report an `exit $?` or `code=$?` that comes after `!` or `echo` has made `$?` 0."""
        for command in (each.alone for each in handler):
            if not command:
                return
            is_kept = command.program in ("", "exit", "return")
            if is_lost and is_kept and "?" in _read_statuses(command):
                code = self.source.shown(command.start, command.end)
                hint = "Write `exit 1`, or keep the code at once: `command || code=$?`."
                self.report(failed, f"`$?` is always 0 in `{code}`", hint)
            if command.program not in ("echo", "printf"):
                return
            is_lost = True

    def body(self, body: Body, context: Context) -> None:
        contexts = []
        for statement in reversed(body):
            contexts.append(context)
            first, alone = statement.pipelines[0].commands[0], statement.alone
            is_simple = bool(alone and alone.kind == "simple")
            context = context._replace(
                is_last=_passes_on_status(alone),
                is_final=False,
                is_doomed=_is_failing_jump(alone) or (context.is_doomed and is_simple),
                reader=first if self.statuses_read_by(first) else None,
            )
        for statement in body:
            self.statement(statement, contexts.pop())

    def statement(self, statement: Statement, context: Context) -> None:
        if statement.in_background:
            context = context._replace(reader=None, is_last=True, is_final=False)
        elif statement.alone and statement.alone.kind in ("for", "while", "function"):
            context = context._replace(reader=None)
        own = self.note(statement, context)
        stops = own.failure is Failure.STOPS
        if stops and self.source.is_check and not own.is_captured and not own.is_doomed:
            self.find_excuses(statement, own)
        if context.reader and self.errexit and not _hands_down_reader(statement):
            context = self.tested(context, Failure.HANDLED)
        if own.reader and not _hands_down_reader(statement):
            context = context._replace(is_asked=True)
        *before, last = statement.pipelines
        if last.joiner == "||" and last.commands[0].kind == "{":
            handler = last.commands[0].bodies[0]
            self.find_lost_status(before[-1].commands[0], handler, is_lost=False)
        self.can_fail |= (stops or own.is_final) and self.is_passed_over(statement)
        self.can_fail |= own.is_final and last.joiner == "&&"
        is_excused = last.joiner == "||" and last.commands[0].program in ("true", ":")
        errexit = self.errexit
        for index, pipeline in enumerate(before):
            failure = Failure.IGNORED if is_excused else Failure.HANDLED
            is_asked = context.is_asked or not self.is_fatal(statement, index)
            if is_excused and pipeline is before[-1]:
                is_asked = False
            inner = self.tested(context, failure)._replace(is_asked=is_asked)
            if not context.is_asked and self.is_tried_again(statement, index):
                inner = inner._replace(retried_on=False)
            self.pipeline(pipeline, inner)
        self.pipeline(last, context)
        if statement.in_background:
            self.errexit = errexit

    def tested(self, context: Context, failure: Failure) -> Context:
        is_kept = context.failure is Failure.CONDITION and context.is_last
        if context.failure is Failure.IGNORED or is_kept:
            failure = context.failure
        return context._replace(
            failure=failure, is_last=True, is_final=False, reader=None, jump="exit"
        )

    def find_excuses(self, statement: Statement, context: Context) -> None:
        """Report where a check meets a failure and only talks of it, or never sees it."""
        first, last = statement.pipelines[0].commands[0], statement.pipelines[-1]
        if not any(map(self.may_fail, commands_in([statement]))):
            return
        if statement.in_background:
            if not (self.programs["wait"] or self.programs["kill"]):
                cause = "it runs in the background"
                self.report(first, cause, "Put `wait` after it, or remove the `&`.")
        elif context.reader:
            if self.drops_status(context.reader) and not _hands_down_reader(statement):
                hint = 'Keep it and end with it: `code=$?`, and then `exit "$code"`.'
                self.report(first, "its exit code is only printed", hint)
        elif last.joiner == "||" and all(
            self.only_complains(each, first) for each in last.commands
        ):
            hint = "Write `|| { echo why; exit 1; }`, or an `if` if it may fail."
            if not any(self.leaves(each.alone) for each in statement.pipelines[:-1]):
                self.report(first, "what follows `||` only prints", hint)

    def pipeline(self, pipeline: Pipeline, context: Context) -> None:
        if pipeline.is_negated:
            context = self.tested(context, Failure.CONDITION)
            is_asked = context.is_asked or pipeline not in self.fatal
            context = context._replace(is_asked=is_asked)
        if context.is_asked:
            self.asked.add(pipeline)
        *feeders, last = pipeline.commands
        errexit = self.errexit
        is_heeded = errexit and context.failure in (Failure.STOPS, Failure.HANDLED)
        for command in feeders:
            if is_heeded and not self.has_pipefail and self.may_fail(command):
                cause = f"`{self.source.language}` may have no `pipefail`"
                hint = "Run the script with bash: `#!/usr/bin/env bash`."
                self.report(command, cause, hint)
            self.command(command, context._replace(is_final=False))
            self.errexit = errexit
        self.command(last, context)
        self.errexit = errexit if feeders else self.errexit

    def subshell(self, body: Body, context: Context) -> None:
        errexit = self.errexit
        self.body(body, context._replace(reader=None))
        self.errexit = errexit

    def command(self, command: Command, context: Context) -> None:
        own = self.note(command, context)
        for each in command.substitutions:
            inner = context._replace(is_final=False, is_captured=True)
            if not _has_status_of_substitution(command):
                inner = inner._replace(is_asked=False)
            if each.opening == ">(":
                inner = inner._replace(failure=Failure.IGNORED)
            self.note(each, inner)
            self.subshell(each.body, inner)
        for index in range(len(command.conditions)):
            self.condition(command, index, context)
        if command.kind == "(":
            self.subshell(command.bodies[0], context)
        elif command.kind in ("for", "while"):
            self.body(
                command.bodies[0], context._replace(is_last=False, is_final=False)
            )
        elif command.kind in ("{", "if", "case"):
            for body in command.bodies:
                self.body(body, context)
        elif command.program in self.functions:
            self.call(command.program, context)
        elif command.kind != "function":
            self.simple(command, own)

    def condition(self, command: Command, index: int, context: Context) -> None:
        condition = command.conditions[index]
        only, *others = condition[-1].pipelines
        on_failure: Body = []
        if command.kind == "if" and not others:
            if only.is_negated:
                on_failure = command.bodies[index]
                self.find_lost_status(only.commands[0], on_failure, is_lost=True)
            elif len(command.conditions) == index + 1 < len(command.bodies):
                on_failure = command.bodies[-1]
        if on_failure and self.refuses(on_failure[-1].alone):
            self.fatal.add(only)
        else:
            context = context._replace(is_asked=True)
        retried_on: bool | None = None
        if command.kind == "while":
            is_while = self.script.text.startswith("while", command.start)
            retried_on = is_while != only.is_negated
        elif _ends_tries(command.bodies[index][-1].alone):
            retried_on = only.is_negated
        context = context._replace(retried_on=retried_on)
        self.body(condition, self.tested(context, Failure.CONDITION))

    def call(self, name: str, context: Context) -> None:
        jump = "return" if context.is_last else context.jump
        if context.failure is Failure.CONDITION:  # Its own lines are no conditions.
            context = context._replace(failure=Failure.HANDLED)
        key = (name, context._replace(jump=jump, reader=None), self.errexit)
        if key not in self.calls:
            self.calls[key] = self.errexit  # which also ends a recursion
            self.body(self.functions[name].bodies[0], key[1])
            self.calls[key] = self.errexit
        self.errexit = self.calls[key]

    def simple(self, command: Command, context: Context) -> None:
        program = command.program
        if program == "set":
            options = " ".join(takewhile("--".__ne__, command.arguments))
            for sign in re.findall(
                r"(?<!\S)([-+])(?:[a-zA-Z]*e|\w*o errexit)", options
            ):
                self.errexit = sign == "-"
        if program == "trap":
            self.can_fail |= "EXIT" in command.arguments or "0" in command.arguments
        if not _can_fail(command):
            return
        if program in JUMPS or context.is_final or context.failure is Failure.STOPS:
            self.can_fail = True
        elif not (
            context.failure is Failure.IGNORED or context.is_last or context.is_doomed
        ):
            cause = "`set -e` is off in what `if`, `&&`, `||` or `$?` tests"
            hint = f"End it with `|| {context.jump}`, or with `|| true` if it may fail."
            self.report(command, cause, hint)


def _hands_down_reader(statement: Statement) -> bool:
    """Whether a `$?` after it is that of the last command of one of its arms."""
    return bool(statement.alone and statement.alone.kind in ("{", "if", "case"))


class _Rewriter:
    def __init__(self, walk: _Walk, text: ShellText) -> None:
        self.walk, self.text = walk, text
        self.count = 0  # of the variables that hold a substitution's output
        # `$!` must stay the process of these commands, so no braces go around them.
        self.killable: dict[Command, Statement] = {}
        waits = [each for each in walk.script.commands if each.program == "wait"]
        self.waits_by_name = any(each.arguments for each in waits)
        # A job that the script kills has not failed.
        self.collects_jobs = not walk.programs["kill"] and any(
            map(self.waits_for_all, waits)
        )
        self.uses_stop = False
        self.uses_arithmetic = "$((" in walk.script.text
        self.inherits_err = bool(re.search(r"\bZ?ERR\b", walk.script.text))
        self.statuses = {each.name for each in walk.script.variables} & {*_STATUSES}

    def run(self) -> None:
        body = self.walk.script.body
        self.body(body)
        if self.uses_stop:
            self.text.prepend(body[0].start, ON_STOP)
        if self.uses_arithmetic and self.walk.source.language == "bash":
            self.make_one_command(body)
        # Without this, zsh skips the EXIT trap when -e stops a function. It alters a function's own.
        traps = sum(each.program == "trap" for each in commands_in(body))
        if (
            self.walk.source.language == "zsh"
            and 0 < traps == self.walk.programs["trap"]
        ):
            self.text.prepend(body[0].start, "setopt posix_traps; ")

    def make_one_command(self, body: Body) -> None:
        """At an error in `$(( ))`, bash drops the outermost command and goes on, in spite of -e."""
        # These change how later lines are read, and one command is read at once.
        changes_syntax = (
            self.walk.programs["alias"] or "extglob" in self.walk.script.text
        )
        if body and not changes_syntax:
            self.text.prepend(body[0].start, "{ ")
            self.text.append(len(self.walk.script.text), "\n}")

    def stop(self, at: int, why: str) -> str:
        self.uses_stop = True
        return STOP.format(self.line(at), why)

    def line(self, at: int) -> int:
        return self.walk.script.text.count("\n", 0, at) + 1

    def waits_for_all(self, command: Command) -> bool:
        """Whether it waits for every job. `wait $(jobs -p)` counts, as that list may lack one that failed."""
        is_all = not command.arguments or bool(self.walk.programs["jobs"])
        return command.program == "wait" and is_all

    def failures(self, node: Node) -> set[Failure]:
        return {each.failure for each in self.walk.contexts[node]}

    def always_stops(self, node: Node) -> bool:
        """Whether its failure stops the script wherever it runs. Only then may added code stop it."""
        return self.failures(node) == {Failure.STOPS}

    def is_heeded(self, node: Node) -> bool:
        failures = self.failures(node)
        return bool(failures) and failures <= {Failure.STOPS, Failure.HANDLED}

    def trap(self, start: int, end: int, handler: str) -> None:
        """Run a part in a subshell, and then the handler. A `||` would turn -e off in it."""
        # The script's ERR trap runs once, where the failure arrives.
        untrap = "trap - ERR; " * self.inherits_err
        self.text.prepend(start, f" ( {untrap}trap '{handler}' EXIT; ( ")
        self.text.append(end, " ) )")

    def body(self, body: Body) -> None:
        for index, statement in enumerate(body, 1):
            if statement.in_background and self.walk.programs["kill"]:
                self.killable[statement.pipelines[-1].commands[-1]] = statement
            for pipeline in statement.pipelines:
                self.pipeline(pipeline)
            if statement.in_background:
                self.job(statement, body[index : index + 1])
            elif Failure.STOPS in self.failures(statement):
                self.statement(statement, ends_body=index == len(body))

    def job(self, statement: Statement, following: Body) -> None:
        is_named = self.waits_by_name and any(
            "$!" in self.walk.script.text[each.start : each.end] for each in following
        )
        if self.collects_jobs and self.is_heeded(statement) and not is_named:
            self.trap(statement.start, statement.end, RECORD.format("jobs"))

    def statement(self, statement: Statement, ends_body: bool) -> None:
        walk, text, end = self.walk, self.text, statement.end
        contexts, last = walk.contexts[statement], statement.pipelines[-1]
        readers = [each.reader for each in contexts if each.reader]
        if readers and not _hands_down_reader(statement):
            if statement.pipelines[1:] or "?" in walk.statuses_read_by(readers[0]):
                text.append(end, " && :")
            elif not last.is_negated:
                text.prepend(statement.start, "! ")  # which leaves PIPESTATUS as it is
            return
        if readers or all(each.is_final for each in contexts):
            return
        is_unheeded = self.always_stops(statement) and not any(
            each.is_final for each in contexts
        )
        condition, command = walk.condition_of(statement), last.commands[-1]
        ending = ""
        if walk.is_passed_over(statement):
            line = self.line(statement.start)
            ending = PASS_ON_AND_EXPLAIN.format(line) if is_unheeded else PASS_ON
        elif last.alone and _is_no_verdict(command):
            text.append(end, " || :" if is_unheeded else " && :")
        elif last.commands[1:] or _is_passed_by_bash_3(command):
            ending = PASS_ON
        if ending and condition:
            text.prepend(statement.pipelines[condition].start, "{ ")
            ending += "; }"
        text.append(end, ending)
        # An `if` whose condition is false has not failed, so neither has what it ends.
        is_if = condition and last.joiner == "&&" and not _is_test(last)
        if is_if and ends_body and is_unheeded:
            text.append(end, "; :")

    def pipeline(self, pipeline: Pipeline) -> None:
        first, last = pipeline.commands[0], pipeline.commands[-1]
        is_ambiguous, may_break = self.is_ambiguous(pipeline), False
        for index, command in enumerate(pipeline.commands, 1):
            self.command(command)
            if _must_drain(command) and (
                self.walk.has_pipefail or self.walk.source.is_check
            ):
                self.trap(command.start, command.end, "cat > /dev/null")
            later = {each.program for each in pipeline.commands[index:]}
            # A subshell would have another `$?`, and no jobs or traps to list.
            if _read_statuses(command) or command.program in ("jobs", "trap"):
                continue
            is_tested = not later <= _FILTERS or (
                _runs(command, _SEARCHES) and "?" not in self.statuses
            )
            if is_tested and pipeline in self.walk.asked and self.statuses <= {"?"}:
                may_break |= self.record_break(command, command, answer=False)
            if is_ambiguous and later:
                self.trap(command.start, command.end, MARK_FAILURE)
            elif self.walk.has_pipefail and not later <= _READ_TO_THE_END:
                self.trap(command.start, command.end, IGNORE_SIGPIPE)
            # After a subshell in a pipe of several lines, bash counts lines too low.
            if later and self.line(first.start) < self.line(last.end):
                self.text.prepend(command.start, "{ ")
                self.text.append(command.end, "; }")
        if pipeline in self.walk.asked and self.must_not_break(last, answer=False):
            self.heed_numbers(last, first.start)
        if may_break:
            self.stop_if_broken(first.start, last.end)
        if is_ambiguous:
            are_searches = all(_runs(each, _SEARCHES) for each in pipeline.commands)
            if _is_quiet_grep(last) and (are_searches or not self.walk.source.is_check):
                action = "statemark_status=0"
            else:
                action = self.stop(first.start, ONLY_FEEDER_FAILED)
            test = f"[ $statemark_status != {MARK} ] || {action}"
            self.follow(first.start, last.end, test)

    def heed_numbers(self, test: Command, start: int) -> None:
        """Stop where a test is given `79.5` for a whole number, and would merely be false."""
        operators = [at for at, each in enumerate(test.words) if each.text in _NUMERIC]
        if test.program in ("[", "test") and operators:
            stop = self.stop(test.start, BROKE)
            self.follow(start, test.end, f"[ $statemark_status != 2 ] || {stop}")
        elif self.walk.source.language != "bash":
            return
        elif test.kind == "((":
            self.uses_arithmetic = True
            self.text.append(test.start + 2, " $((")
            self.text.prepend(test.end_before_redirects - 2, ")) ")
        elif test.kind == "[[":
            for word in (
                each for at in operators for each in test.words[at - 1 : at + 2]
            ):
                if word.variables or word.substitutions:
                    self.uses_arithmetic = True
                    self.text.prepend(word.start, '$(( $(printf "%s " ')
                    self.text.append(word.end, ") ))")

    def follow(self, start: int, end: int, code: str) -> None:
        """Run code after a part, and then give that part's status."""
        self.text.prepend(start, "{ ")
        self.text.append(
            end,
            f"; statemark_status=$?; {code}; statemark_status=$(exit $statemark_status); }}",
        )

    def stop_if_broken(self, start: int, end: int) -> None:
        self.follow(start, end, f"[ ! -e {BROKEN} ] || {self.stop(start, BROKE)}")

    def is_ambiguous(self, pipeline: Pipeline) -> bool:
        """Whether `pipefail` could turn the "yes" of a tested pipe's last command into a "no"."""
        walk, (*feeders, last) = self.walk, pipeline.commands
        is_chosen = "pipefail" in walk.script.text and not walk.source.is_check
        return (
            pipeline in walk.asked
            and walk.has_pipefail
            and any(map(walk.may_fail, feeders))
            and last.program not in _FILTERS
            and not is_chosen
            and self.statuses <= {"?"}
        )

    def must_not_break(self, test: Command | Substitution, answer: bool) -> bool:
        """Whether it is a check's, and no failure of it is expected. `answer` is what one would give."""
        walk = self.walk
        is_expected = all(
            each.retried_on is answer or each.failure is Failure.IGNORED
            for each in walk.contexts[test]
        ) or _DISCARDS_ERRORS.search(walk.script.text, test.start, test.end)
        return walk.source.is_check and not is_expected

    def record_break(
        self, command: Command, test: Command | Substitution, answer: bool
    ) -> bool:
        """Record it if a command of a test breaks. False if there is no need to."""
        walk = self.walk
        may_break = walk.may_fail(command) and command.program not in _FIND_PROGRAMS
        if not (may_break and self.must_not_break(test, answer)):
            return False
        code = walk.functions.get(command.program, command)
        inside = (c for c in walk.script.commands if code.start <= c.start < code.end)
        answers = "1|123|" * any(_runs(each, _LOOKUPS) for each in inside)
        handler = f"case $? in (0|{answers}141|269) ;; (*) : > {BROKEN};; esac"
        self.trap(command.start, command.end, handler)
        return True

    def record_breaks(self, test: Command, failing: list[Substitution]) -> bool:
        """Record it if a command whose output is tested breaks. False if there is no need to."""
        recorded = [
            self.record_break(command, each, _holds_for_nothing(test, each))
            for each in failing
            if "||" not in self.walk.script.text[each.start : each.end]
            for command in commands_in(each.body)
            if command.words
        ]
        return any(recorded)

    def expects_nothing(self, command: Command, substitution: Substitution) -> bool:
        """Whether empty output is an answer: it is tested, counted or looped over."""
        if command.program in (*TESTS, *_LOOPS) or _is_counted(substitution):
            return True
        if not _has_status_of_substitution(command):
            return False
        # A variable lives on, so its first use must ask whether it is empty.
        name, script = command.assignments[-1].assigns, self.walk.script
        reads = (v.start for v in script.variables if v.name == name)
        first = min((at for at in reads if at > command.end), default=0)
        return any(
            option.text in ("-n", "-z") and word.start <= first < word.end
            for test in script.commands
            if test.program in TESTS
            for option, word in pairwise(test.words)
        )

    def allow_empty_searches(self, substitution: Substitution) -> None:
        for statement in substitution.body:
            pipeline = statement.pipelines[-1]
            is_read = any(each.reader for each in self.walk.contexts[statement])
            if not (pipeline.is_negated or is_read):
                for command in pipeline.commands:
                    if _runs(command, _LOOKUPS):
                        self.trap(command.start, command.end, NOTHING_FOUND)

    def wait_for_each(self, command: Command) -> None:
        """Make `wait` a loop, since it gives only the status of the last job that it names."""
        first, *others = command.argv[1:]
        is_one = re.fullmatch(r'"?\$!"?|"\$\{?\w+\}?"|%\w+', first.spelling)
        if not first.text.startswith("-") and (others or not is_one):
            loop = "{ statemark_status=0 statemark_job=; for statemark_job in"
            self.text.replace(command.words[0].start, command.argv[0].end, loop)
            self.text.append(command.words[-1].end, WAIT_FOR_EACH)

    def command(self, command: Command) -> None:
        for body in command.conditions + command.bodies:
            self.body(body)
        for each in command.substitutions:
            self.body(each.body)
        failing = [
            each
            for each in command.substitutions
            if each.opening != ">(" and self.walk.body_can_fail(each.body)
        ]
        if command.program in TESTS:  # discarded errors say that failing is an answer
            text = self.walk.script.text
            failing = [
                each
                for each in failing
                if not _DISCARDS_ERRORS.search(text, each.start, each.end)
            ]
        fixed = [each for each in failing if not _can_move(each, command)]
        # A test that is itself tested asks about the output, whatever the status is.
        is_asked = command.program in TESTS and not self.always_stops(command)
        is_heeded = self.is_heeded(command) and not is_asked
        is_heeded &= command not in self.killable
        # So does a tested search, and an `echo` that feeds one.
        is_searched = (
            _runs(command, _SEARCHES) or command.program in PRINTERS
        ) and any(
            each.is_asked or each.failure is Failure.CONDITION
            for each in self.walk.contexts[command]
        )
        may_break = (is_asked or is_searched) and self.record_breaks(command, failing)
        for each in failing:
            if self.always_stops(each) and self.expects_nothing(command, each):
                self.allow_empty_searches(each)
        if command.program == "wait" and command.arguments and not command.assignments:
            self.wait_for_each(command)
        recorded = self.recorded(command, fixed) if is_heeded else []
        for each in recorded:
            self.trap(
                each.body[0].start, each.body[-1].end, RECORD.format(command.start)
            )
        for each in failing:
            alone = None if each.body[1:] else each.body[0].alone
            is_one_program = (
                alone and alone.kind == "simple" and not alone.substitutions
            )
            if alone and is_one_program and alone.program not in self.walk.functions:
                continue
            if each.opening != "<(" and self.always_stops(each):
                self.text.prepend(each.body[0].start, "set -e; ")
        if not _has_status_of_substitution(command):
            self.hoist(
                command, [each for each in failing if each not in fixed], is_heeded
            )
        if recorded or (self.waits_for_all(command) and self.collects_jobs):
            name = command.start if recorded else "jobs"
            self.text.prepend(command.start, "{ ")
            self.text.append(command.end, COLLECT.format(name) + "; }")
        if may_break:
            self.stop_if_broken(command.start, command.end)

    def recorded(
        self, command: Command, fixed: list[Substitution]
    ) -> list[Substitution]:
        """Of the substitutions that can't run first, those whose failure may wait until after."""
        if _has_status_of_substitution(command):
            return []
        is_harmless = command.program in (*PRINTERS, "[[")
        for each in fixed:
            if each.opening != "<(" and not is_harmless:
                hint = "Assign its output to a variable on a line of its own: `v=$(…)`."
                cause = "the exit code of this `$( )` is dropped"
                self.walk.report(next(commands_in(each.body)), cause, hint)
        # `$(< file)` has no command to put in a subshell.
        commands = ((each, next(commands_in(each.body))) for each in fixed)
        return [each for each, first in commands if first.words or first.bodies]

    def hoist(
        self, command: Command, moved: list[Substitution], is_heeded: bool
    ) -> None:
        """Run substitutions before their command, each in an assignment, which has its status."""
        failures = self.failures(command)
        is_joined = is_heeded and Failure.HANDLED in failures
        if not is_joined and Failure.STOPS not in failures:
            return
        if job := self.killable.get(command):
            if job.alone and command.kind == "simple":
                self.text.prepend(job.start, *self.assignments(moved, "; "))
            return
        # A compound command's redirections also apply to what is expanded inside it.
        end = command.end_before_redirects
        inside = [each for each in moved if each.start < end]
        outside = [each for each in moved if each not in inside]
        for group, stop in (inside, end), (outside, command.end):
            if group:
                first = self.assignments(group, " && " if is_joined else "; ")
                self.text.prepend(command.start, "{ ", *first)
                is_tested = is_joined and Failure.STOPS in failures
                self.text.append(stop, f"{PASS_ON * is_tested}; }}")

    def assignments(self, moved: Sequence[Substitution], joiner: str) -> list[Piece]:
        pieces: list[Piece] = []
        for each in moved:
            self.count += 1
            name, quote = f"statemark_output_{self.count}", '"' * each.is_quoted
            # zsh splits a substitution into words, and not a variable.
            is_zsh = self.walk.source.language == "zsh"
            read = f'$(printf %s "${name}")' if is_zsh else f"${{{name}}}"
            code = self.text.replace(each.start, each.end, read)
            before, after = (f"{{ {each.skip}", "; }") if each.skip else ("", "")
            pieces += [f"{before}{name}={quote}", *code, f"{quote}{after}{joiner}"]
        return pieces


def _runs(command: Command, programs: set[str]) -> bool:
    """Whether it is one of these programs, or runs one, as `git grep` and `xargs grep` do."""
    name, words = command.program, iter(command.arguments)
    if name == "find":
        name = next((next(words, "") for word in words if word.startswith("-exec")), "")
    while name in _LAUNCHERS:
        name = next(words, "")
        while _LAUNCHERS_OWN.fullmatch(name):
            if name in ("-C", "-I", "-s", "-u"):
                next(words, "")
            name = next(words, "")
    return name in programs


def _is_quiet_grep(command: Command) -> bool:
    options = (re.fullmatch(r"-[a-zA-Z]*q\w*|--quiet", a) for a in command.arguments)
    return command.program in _GREPS and any(options)


def _is_counted(substitution: Substitution) -> bool:
    """Whether it gives a count, as `grep -c` and `wc` do. Finding nothing then gives 0."""
    last = substitution.body[-1].pipelines[-1].commands[-1]
    options = (re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--count", a) for a in last.arguments)
    return last.program == "wc" or (last.program in _GREPS and any(options))


def _must_drain(reader: Command) -> bool:
    """Whether it may stop reading early, which the command before it would report as a failure."""
    feeder = reader.piped_from
    is_hurt = feeder and _OUTLIVE_SIGPIPE.fullmatch(feeder.program.rpartition("/")[2])
    return bool(is_hurt) and reader.program in ("head", "sed", "awk", *_GREPS)


def _holds_for_nothing(test: Command, substitution: Substitution) -> bool:
    """Whether it is true where its substitution gives no output, or a count of 0."""
    if test.program not in TESTS:  # an empty pattern matches, and empty input does not
        is_argument = any(substitution in each.substitutions for each in test.words)
        return test.program in _GREPS and is_argument and substitution.opening != "<("
    words = {each.text for each in test.words}
    is_with_nothing = not words.isdisjoint(("", "0"))
    holding = ("=", "==", "-eq") if is_with_nothing else ("!=", "-ne")
    return words.isdisjoint(("-z", "-lt", "-le", *holding)) == ("!" in words)


def _is_passed_by_bash_3(command: Command) -> bool:
    """Whether `set -e` misses its failure, or that of its redirection, in bash 3.2."""
    is_redirected = command.kind != "simple" and bool(command.redirects)
    return is_redirected or command.kind in ("(", "[[", "((")


def _has_status_of_substitution(command: Command) -> bool:
    """Whether its status is that of its one substitution, as in `v=$(a)`."""
    is_assignment = bool(command.assignments) and not command.words
    only = command.substitutions[0] if len(command.substitutions) == 1 else None
    return is_assignment and only is not None and only.opening in ("$(", "`")


def _can_move(substitution: Substitution, command: Command) -> bool:
    """Whether it does the same when it runs before its command."""
    if substitution.opening == "<(" or substitution.skip is None:
        return False
    for word in command.assignments:
        if substitution in word.substitutions:
            earlier = (each for each in command.assignments if each.end <= word.start)
            if any(each.assigns in word.spelling for each in earlier):
                return False
    is_simple = command.kind in ("simple", "[[", "((", "case", "for")
    return not (is_simple and _read_statuses(command))
