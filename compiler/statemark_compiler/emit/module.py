"""A workflow as a Python module that a reviewer can read."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

from statemark.model.expressions import Constant, Rule
from statemark.model.headers import OWN_TEXT
from statemark.model.names import identifier, identifiers, short_hash
from statemark.model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Text,
    Value,
    Var,
    Workflows,
)
from statemark.model.types import JSON, Type
from statemark.model.workflow import DONE, Edge, Step, Workflow
from statemark.project import modules
from statemark.steps.branch import When
from statemark.steps.call import Call
from statemark.steps.for_each import ForEach
from statemark.steps.parallel import Arm, Parallel
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait

from ..expressions.literals import RESERVED_STEPS, annotation, escaped, literal
from ..expressions.types import BOOL, CAST_TO_ANY, flag_of, parameters_of
from ..model import Expression
from .labels import calls, enough, in_words, too_late, visits, words_of
from .layout import LEAVE_ALONE, block, call, indented, text_code
from .looks import LOOKS
from .picture import notes_on
from .typed import class_name, typed_parts

_METHOD_ROLES = {"rules": "rule", "with": "value", "for_each": "each"}
_LONG_FIELDS = ("text", "script", "brief")
_LATE_FIELDS = ("deadline", "goto_on_deadline", "goto_on_conflict", "undo")
_DURATIONS = (
    "duration",
    "every",
    "deadline",
    "timeout",
    "agent_timeout",
    "retry_delay",
)


def module_body(
    workflow: Workflow,
    runtime_depth: int | None = None,
    max_shown: int | None = None,
    others: Mapping[str, Workflow] | None = None,
) -> str:
    """All of the module but its header. Each expression is on one line, however long.

    `runtime_depth` says how many packages up a vendored runtime is, 1 being the module's own.
    `others` are the project's workflows, from which it takes its callees' choices and events.
    """
    return _Module(replace(workflow, max_shown=max_shown)).body(
        runtime_depth, others or {}
    )


class _Module:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.name = class_name(workflow)
        self.typing_names = {"Literal"}
        self.members = identifiers(
            workflow.steps, RESERVED_STEPS | {f"{self.name}Step", f"{self.name}Run"}
        )
        self.method_names: set[str] = set()
        self.methods: list[str] = []  # those of the step being written
        self.step: Step | None = None

    def body(self, runtime_depth: int | None, others: Mapping[str, Workflow]) -> str:
        workflow, name = self.workflow, self.name
        members = [
            class_docstring(workflow),
            f"workflow = {self._built('Workflow', workflow)}",
        ]
        for step in workflow.steps.values():
            self.step, self.methods = step, []
            member = (
                f"{self.members[step.id]} = {self._built(type(step).__name__, step)}"
            )
            members += [*self.methods, choices_comment(step) + member]
        typed = typed_parts(workflow, others, self.typing_names)
        members += typed.members
        machine = f"class {name}({typed.base}, interface={modules.INTERFACE}):\n"
        machine += "\n\n".join(map(indented, members))

        runtime = (
            "import statemark"
            if runtime_depth is None
            else f"from {'.' * runtime_depth} import _statemark"
        )
        imported = sorted(
            self.typing_names - {"Mapping"},
            key=lambda name: (not name.isupper(), name),
        )
        imports = f"from typing import {', '.join(imported)}\n"
        if "Mapping" in self.typing_names:
            imports = f"from collections.abc import Mapping\n{imports}"
        parts = [
            LEAVE_ALONE,
            imports,
            f"{runtime} as sm\n",
            f"{typed.before}\n\n",
            f"{machine}\n\n",
            f"MACHINE = {name}\n\n{modules.HANDLERS_MARK}\n",
            typed.after,
        ]
        return "\n".join(parts)

    def _built(self, kind: str, part: Step | Workflow) -> str:
        """A call that builds the part, one line to each field that is not at its default."""
        given = [
            key
            for key, default in _defaults(part).items()
            if key != "steps" and getattr(part, key) != default
        ]
        given.sort(key=lambda key: (key in _LONG_FIELDS, key in _LATE_FIELDS))
        lines = "\n".join(self._field(key, getattr(part, key)) for key in given)
        return f"sm.{kind}(\n{indented(lines)}\n)"

    def _field(self, key: str, value: Any) -> str:
        remark = f"  # {in_words(value)}" if key in _DURATIONS else ""
        spell = self._step_text if key == "text" else self._value
        return f"{key}={spell(value)},{remark}"

    def _step_text(self, text: Text) -> str:
        """A branch has its fork's text apart from its own, so that git can merge edits to both."""
        fork = self.step and self.workflow.steps.get(self.step.branch_of or "")
        size = len(fork.text.lines) if fork else 0
        is_shown = self.step is not None and self.step.shows_text
        if not (size and is_shown) or text.lines[size : size + 1] != ("",):
            return self._value(text)
        shared, own = Text(*text.lines[:size]), Text(*text.lines[size + 1 :])
        parts = [self._value(shared), f"{OWN_TEXT}\n{self._value(own)}"]
        return "sm.Text.joined" + block("()", parts)

    def _value(self, value: Any) -> str:
        match value:
            case Text():
                return text_code(value, self._value)
            case Type() | Goto() | Var() | Fetch() | Absolute() | Workflows():
                (first, _), *rest = _defaults(value).items()
                options = [
                    key for key, default in rest if getattr(value, key) != default
                ]
                spelt = (
                    literal if key == "default" else self._value for key in options
                )
                arguments = [
                    f"{key}={spell(getattr(value, key))}"
                    for key, spell in zip(options, spelt, strict=True)
                ]
                name = f"sm.{type(value).__name__}"
                return call(name, [literal(getattr(value, first)), *arguments])
            case Value(expr) | If(expr):
                return call(f"sm.{type(value).__name__}", [self._value(expr)])
            case EndIf():
                return "sm.EndIf()"
            case Expression():
                return self._expression(value)
            case Constant():
                return f"sm.Constant({literal(value.value)})"
            case When():
                goto = f"goto={literal(value.goto)}"
                return call("sm.When", [self._value(value.condition), goto])
            case Arm(step, sets, condition):
                options = [f"sets={self._value(sets)}"] * bool(sets)
                options += [f"condition={self._value(condition)}"] if condition else []
                return call("sm.Arm", [literal(step), *options])
            case Rule():
                _, *given = value._asdict().items()
                options = [f"{key}={literal(x)}" for key, x in given if x is not None]
                return "sm.Rule" + block("()", [self._value(value.require), *options])
            case tuple() if value and not isinstance(value[0], str):
                return block("()", list(map(self._value, value)))
            case tuple() if len(literal(value)) > 60:
                return block("()", list(map(literal, value)))
            case Mapping():
                entries = [f"{literal(k)}: {self._value(x)}" for k, x in value.items()]
                return block("{}", entries)
        return literal(value)

    def _expression(self, expression: Expression) -> str:
        assert self.step is not None and expression.type is not None
        arguments = [literal(expression.source), literal(expression.reads)]
        if not expression.is_name:
            arguments.append(self._method(self.step, expression))
        if expression.tests:
            arguments.append(f"tests={literal(expression.tests)}")
        if self.step.callee_from:
            arguments.append(f"type={self._value(expression.type)}")
        return call("sm.Expr", arguments)

    def _method(self, step: Step, expression: Expression) -> str:
        key, *entries = expression.key[:2]
        role = _METHOD_ROLES.get(str(key), str(key))
        words = [str(x + 1) if isinstance(x, int) else identifier(x) for x in entries]
        name = "_".join(["", self.members[step.id].rstrip("_"), role, *words])
        if name in self.method_names:
            name += f"_{short_hash(' '.join(map(str, [step.id, *entries])))}"
        self.method_names.add(name)

        def spelt(of: Type) -> str:
            return annotation(of, self.typing_names, exact_enums=False)

        types = self.workflow.types | dict.fromkeys(
            map(flag_of, expression.tests), BOOL
        )
        signature = ", ".join(
            f"{python}: {spelt(types[value])}"
            for value, python in parameters_of(expression).items()
        )
        if CAST_TO_ANY in expression.code:
            self.typing_names |= {"Any", "cast"}
        returns = "object" if expression.is_dynamic else spelt(expression.type or JSON)
        self.methods.append(
            f"@staticmethod\ndef {name}({signature}) -> {returns}:\n    return {expression.code}"
        )
        return name


def _defaults(part: Any) -> dict[str, Any]:
    return {
        each.name: (
            each.default if each.default_factory is MISSING else each.default_factory()
        )
        for each in fields(part)
    }


# One long name must not push every line of a long machine to the right.
_WIDEST_COLUMN = 24
_LONGEST_LABEL = 100
_CALLED_BY_CAPTION = ("request_action", "ask_human", "run_script", "output")


def class_docstring(workflow: Workflow) -> str:
    """The machine's docstring: a table of its steps and transitions."""
    rows = [row for step in workflow.steps.values() for row in _rows(step)]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    lines = [workflow.title.strip(), "", f"It starts at {workflow.start}.", "", *table]
    if notes := notes_on(workflow):
        lines += ["", *notes]
    text = "\n".join(map(escaped, lines)).replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""'


def choices_comment(step: Step) -> str:
    """The comment above a step, which lists its choices or names its fork. It may be empty."""
    lines = []
    if step.branch_of:
        fork = literal(step.branch_of)
        lines.append(
            f'# A branch of {fork}. "done" and "fail" end it, and name no steps.'
        )
    if step.waits_for:
        who = "A person" if step.waits_for == "person" else "The agent"
        lines.append(f"# {who} chooses:")
        for word, target in step.choice_names.items():
            outputs = step.choices[target]
            given = f" with {escaped(', '.join(outputs))}" if outputs else ""
            lines.append(f"#   {literal(word)}{given}")
    return "".join(f"{line}\n" for line in lines)


def _rows(step: Step) -> Iterator[tuple[str, str, str, str]]:
    kind = LOOKS[step.kind].caption if step.kind in _CALLED_BY_CAPTION else step.kind
    if step.irreversible:
        kind += ", IRREVERSIBLE"
    if step.ends:
        yield step.id, kind, "fails" if step.ends_badly else "ends", ""
    if step.undoes:
        doer = "function" if step.is_function else "script"
        yield step.id, doer, f"undoes {step.undoes}", ""
    if step.branch_of:
        label = "; ".join(filter(None, _branch_label(step)))
        yield step.id, kind, f"joins {step.branch_of}", label
    for edge in step.edges():
        label = "; ".join(filter(None, _label(step, edge)))
        yield step.id, kind, f"-> {edge.target}", label
        kind = ""  # said once, which also sets the steps apart
    if step.deadline and not step.goto_on_deadline:
        yield step.id, "", "stops", f"for a person, if {too_late(step)}"


def _calling(step: Call | ForEach) -> str:
    each = "".join(f" for each {item}" for item in step.for_each)
    width = f", {step.parallel} at once" if step.parallel else ""
    width += ", each in a worktree" * step.worktree
    return ((calls(step) if isinstance(step, Call) else "") + each + width).strip()


def _branch_label(step: Step) -> Iterator[str]:
    if isinstance(step, Call | ForEach):
        yield _calling(step)
    sets = next(edge.sets for edge in step.exits() if edge.target == DONE)
    yield f"with {', '.join(sets)}" if sets else ""
    yield "verified" * isinstance(step, VerifiedAction)


def _label(step: Step, edge: Edge) -> Iterator[str]:
    if isinstance(step, Call | ForEach) and edge.kind == "success":
        yield _calling(step)
    if step.max_visits and not step.goto_on_exhausted:
        yield f"at most {visits(step)}"
    match edge.kind:
        case "choice":
            yield from map(_clipped, words_of(step).get(edge.target, ()))
            yield f"with {', '.join(edge.sets)}" if edge.sets else ""
            if isinstance(step, VerifiedAction):
                yield "verified" if edge.target in step.verify_on else "not verified"
        case "next" if edge.is_checked:
            checked = f" on {', '.join(edge.checks)}" if edge.checks else ""
            yield f"if it passes its checks{checked}"
        case "next" if isinstance(step, Wait) and step.duration is not None:
            yield f"after {in_words(step.duration)}"
        case "next" if step.awaited_event:
            yield f"on the event {step.awaited_event}"
            yield f"with {', '.join(edge.sets)}" if edge.sets else ""
        case "next" if isinstance(step, Wait):
            yield f"once its script succeeds, tried every {in_words(step.every)}"
        case "deadline":
            yield f"if {too_late(step)}"
        case "branch" if isinstance(step, Parallel):
            yield "as a branch" + (f", if {_clipped(edge.label)}" if edge.label else "")
            yield f"at most {step.limit} at once" if step.limit else ""
            yield "in a worktree" * step.worktree
        case "conflict":
            yield "if the worktrees' changes conflict"
        case "success" if isinstance(step, Parallel):
            yield f"after the join, if {enough(step)}"
        case "failure" if isinstance(step, Parallel):
            yield "after the join, otherwise"
        case "success" | "failure":
            yield f"on {edge.kind}"
        case "code":
            yield f"on exit {edge.label}"
        case "when":
            yield f"if {_clipped(edge.label)}"
        case "otherwise":
            yield "otherwise"
        case "exhausted":
            yield f"after {visits(step)}"


def _clipped(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LABEL else f"{line[:_LONGEST_LABEL]}…"
