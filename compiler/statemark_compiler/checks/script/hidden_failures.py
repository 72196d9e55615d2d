"""Find the checks in a shell script whose failure doesn't make the script fail.

One walk carries down what would become of a failure at each place: its fate.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ...read.script.shell_tree import (
    Body,
    Choice,
    Command,
    Function,
    Group,
    Loop,
    Pipeline,
    Stage,
    Statement,
)
from .shell_commands import (
    EVALUATORS,
    JUMPS,
    PRINTERS,
    REPORTERS,
    SETTINGS,
    TESTS,
    always_fails,
    compares_in_one_word,
    is_check,
    judges_its_input,
    passes_on_status,
    program,
    traps_failures,
)

_STATUS = re.compile(r"\$\{?\?|PIPESTATUS|pipestatus")


class Fate(Enum):
    FAILS = auto()  # the script fails
    HANDLED = auto()  # the script looks at the result and decides
    # The rest are what hides a failure.
    LATER_COMMAND = auto()
    NEXT_LAP = auto()
    PIPE = auto()
    OR = auto()
    BACKGROUND = auto()
    AND_UNDER_ERREXIT = auto()
    NOT_UNDER_ERREXIT = auto()
    ERREXIT_IGNORED = auto()
    SUBSHELL = auto()
    ONE_WORD = auto()
    NO_WAY_TO_FAIL = auto()


class Context(NamedTuple):
    """The fate of a failure by each way in which it can leave a command."""

    status: Fate = Fate.FAILS
    exit: Fate = Fate.FAILS
    returned: Fate = Fate.FAILS
    ignores_errexit: bool = False

    def tested(self, fate: Fate = Fate.HANDLED) -> "Context":
        return self._replace(status=fate, ignores_errexit=True)

    def leaving_by(self, jump: Command) -> Fate:
        if jump.name == "return":
            return self.returned
        return Fate.SUBSHELL if self.exit is Fate.LATER_COMMAND else self.exit


def hidden_failures(body: Body, source: str) -> dict[Command, Fate]:
    walk = _Walk(source)
    walk.body(body, Context())
    if not walk.hidden and not walk.can_fail:
        checks = [each for each in walk.commands(body) if is_check(each)]
        return dict.fromkeys(checks[:1], Fate.NO_WAY_TO_FAIL)
    return walk.hidden


class _Walk:
    def __init__(self, source: str) -> None:
        self.hidden: dict[Command, Fate] = {}
        self.can_fail = bool(re.search(r"\$\{\w+:?\?", source))
        self.functions: dict[str, Body] = {}
        self.calls: set[tuple[str, Context, bool, bool]] = set()
        self.minds_jobs = bool(re.search(r"\$!|\bwait +[-\"$%]|\bkill\b", source))
        self.errexit, self.pipefail = False, "PIPESTATUS" in source.upper()
        if source.lstrip().startswith("#!"):
            self.set_options(source.lstrip().partition("\n")[0].split())

    def set_options(self, words: Sequence[str]) -> None:
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word == "--":
                break
            if re.fullmatch(r"[-+][a-zA-Z]+", word):
                option = following.strip("\"'") if "o" in word else ""
                if "e" in word or option == "errexit":
                    self.errexit = word[0] == "-"
                if option == "pipefail":
                    self.pipefail = word[0] == "-"

    def commands(
        self, parts: Iterable[Statement | Pipeline | Stage]
    ) -> Iterator[Command]:
        """All that these may run, in order, with a function's commands for its call."""
        pending, called = list(parts)[::-1], set()
        while pending:
            inner: Sequence[Statement | Pipeline | Stage] = ()
            match part := pending.pop():
                case Command(name) if name in self.functions:
                    inner = () if name in called else self.functions[name]
                    called.add(name)
                case Command():
                    yield part
                case Statement(pipelines):
                    inner = pipelines
                case Pipeline(_, stages):
                    inner = stages
                case Group(body):
                    inner = body
                case Loop(condition, body):
                    inner = condition + body
                case Choice(conditions, arms):
                    inner = [each for body in conditions + arms for each in body]
            pending += reversed(inner)

    def only_prints(self, parts: Iterable[Statement | Pipeline]) -> bool:
        """A bare `exit` after an `echo` passes on the success of that `echo`."""
        return all(
            program(each) in REPORTERS or (index > 0 and each.text == "exit")
            for index, each in enumerate(self.commands(parts))
        )

    def fate(self, context: Context) -> Fate:
        """Of a command that fails here."""
        if self.errexit and not context.ignores_errexit:
            return context.exit
        if self.errexit and context.status in (Fate.LATER_COMMAND, Fate.NEXT_LAP):
            return Fate.ERREXIT_IGNORED
        return context.status

    def note(self, command: Command, fate: Fate) -> None:
        if fate is Fate.FAILS:
            self.can_fail = True
        elif fate is not Fate.HANDLED:
            self.hidden.setdefault(command, fate)

    def body(self, body: Body, context: Context) -> None:
        doomed = self.doomed(body)
        for index, statement in enumerate(body):
            status = context.status
            if index + 1 < len(body):
                status = self.fate_before(body[index + 1], context)
            inner = context._replace(status=status)
            if statement.in_background:
                fate = Fate.HANDLED if self.minds_jobs else Fate.BACKGROUND
                inner = Context(fate, fate, fate)
            known = len(self.hidden)
            self.statement(statement, inner)
            while index in doomed and len(self.hidden) > known:
                self.hidden.popitem()

    def doomed(self, body: Body) -> set[int]:
        """The statements after which the body fails anyway, as those that explain a refusal."""
        doomed, will_fail = set(), False
        for index, statement in reversed(list(enumerate(body))):
            commands = list(self.commands([statement]))
            jumps = [each for each in commands if each.name in JUMPS]
            if not all(map(always_fails, jumps)):
                will_fail = False
            elif will_fail:
                doomed.add(index)
            elif alone := _alone(statement):
                will_fail = bool(jumps) and always_fails(commands[-1])
                will_fail |= alone.name == "false" and index + 1 == len(body)
        return doomed

    def fate_before(self, following: Statement, context: Context) -> Fate:
        alone = _alone(following)
        if alone and passes_on_status(alone):
            return context.leaving_by(alone)
        if _STATUS.search(following.text) and not self.only_prints([following]):
            return Fate.HANDLED
        return Fate.LATER_COMMAND

    def statement(self, statement: Statement, context: Context) -> None:
        *tested, last = statement.pipelines
        for index, pipeline in enumerate(tested, 1):
            fate = self.fate_in_list(statement.pipelines[index:], context)
            self.pipeline(pipeline, context.tested(fate))
        self.pipeline(last, context)

    def fate_in_list(self, rest: list[Pipeline], context: Context) -> Fate:
        """Of a failure that `&&` or `||` follows."""
        joiners = [each.joiner for each in rest]
        skipped = rest[: joiners.index("||")] if "||" in joiners else rest
        commands = list(self.commands(skipped))
        acts = any(not is_check(c) and program(c) not in PRINTERS for c in commands)
        # As in `grep -q DROP plan && exit 1`, where failing is the good result.
        is_condition = acts and (
            any(each.name in JUMPS for each in commands)
            or not any(map(is_check, commands))
        )
        is_condition |= any(each.name == "false" for each in commands)
        if fallback := rest[len(skipped) :]:
            first = fallback[0].stages[0]
            if isinstance(first, Command) and passes_on_status(first):
                return context.leaving_by(first)
            hides = self.only_prints(fallback) and not is_condition
            return Fate.OR if hides else Fate.HANDLED
        if is_condition and context.status is not Fate.FAILS:
            return Fate.HANDLED
        return self.despite_errexit(context, Fate.AND_UNDER_ERREXIT)

    def despite_errexit(self, context: Context, cause: Fate) -> Fate:
        is_passed_over = context.status in (Fate.LATER_COMMAND, Fate.NEXT_LAP)
        return cause if self.errexit and is_passed_over else context.status

    def pipeline(self, pipeline: Pipeline, context: Context) -> None:
        *feeders, last = pipeline.stages
        if pipeline.is_negated:
            checks = [each for each in self.commands([pipeline]) if is_check(each)]
            if checks:
                fate = self.despite_errexit(context, Fate.NOT_UNDER_ERREXIT)
                self.note(checks[-1], fate)
            context = context.tested()
        if not feeders:
            self.stage(last, context)
            return
        whole = self.fate(context)
        for index, stage in enumerate(feeders, 1):
            is_judged = not _is_silent(stage) and any(
                judges_its_input(each)
                for each in self.commands(pipeline.stages[index:])
            )
            if is_judged:
                fate = Fate.HANDLED
            else:
                fate = whole if self.pipefail else Fate.PIPE
            self.subshell(stage, fate, context)
        self.subshell(last, whole, context)

    def subshell(self, part: Stage | Body, fate: Fate, context: Context) -> None:
        options = self.errexit, self.pipefail
        inner = Context(fate, fate, fate, context.ignores_errexit)
        if isinstance(part, list):
            self.body(part, inner)
        else:
            self.stage(part, inner)
        self.errexit, self.pipefail = options

    def stage(self, stage: Stage, context: Context) -> None:
        match stage:
            case Command(name) if name in self.functions:
                self.call(name, context)
            case Command():
                self.command(stage, context)
            case Function(name, body):
                self.functions[name] = body
            case Group(body, is_subshell=True):
                self.subshell(body, self.fate(context), context)
            case Group(body):
                self.body(body, context)
            case Loop(condition, body):
                self.body(condition, context.tested())
                self.body(body, context._replace(status=Fate.NEXT_LAP))
            case Choice(conditions, arms):
                for condition in conditions:
                    self.body(condition, context.tested())
                for arm in arms:
                    self.body(arm, context)

    def call(self, name: str, context: Context) -> None:
        fate = self.fate(context)
        inner = context._replace(status=fate, returned=fate)
        key = (name, inner, self.errexit, self.pipefail)
        if key not in self.calls:  # which also ends a recursion
            self.calls.add(key)
            self.body(self.functions[name], inner)

    def command(self, command: Command, context: Context) -> None:
        name, fate = program(command), self.fate(context)
        if name == "set":
            self.set_options(command.arguments)
        elif name == "setopt":
            options = command.text.lower().replace("_", "")
            self.errexit |= "errexit" in options
            self.pipefail |= "pipefail" in options
        elif traps_failures(command):
            self.errexit = True
        self.can_fail |= name in EVALUATORS
        if name in ("exit", "return"):
            if always_fails(command):
                self.note(command, context.leaving_by(command))
            elif command.arguments != ("0",):
                self.can_fail = True
        elif compares_in_one_word(command):
            self.note(command, Fate.ONE_WORD)
        elif is_check(command):
            self.note(command, context.exit if name == "exec" else fate)
        elif fate is Fate.FAILS and name not in PRINTERS:
            self.can_fail |= name not in SETTINGS or "$(" in command.text


def _alone(statement: Statement) -> Command | None:
    first = statement.pipelines[0].stages[0]
    is_alone = len(statement.pipelines) == len(statement.pipelines[0].stages) == 1
    return first if is_alone and isinstance(first, Command) else None


def _is_silent(stage: Stage) -> bool:
    return isinstance(stage, Command) and stage.name in TESTS
