"""A workflow as a Python module that a reviewer can read."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

from statemark.model.expressions import Constant, Rule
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
from statemark.model.workflow import Step, Workflow
from statemark.project import modules
from statemark.steps.branch import When
from statemark.steps.parallel import Arm

from ...expressions.literals import (
    RESERVED_STEPS,
    annotation,
    literal,
)
from ...expressions.operators import BOOL, LOOSEN, flag_of, parameters_of
from ...model import Expression
from ..times import in_words
from .glance import choices_comment, class_docstring
from .handlers import class_name
from .layout import LEAVE_ALONE, block, call, indented
from .texts import text_code
from .typed import typed_parts

# What these modules need of the runtime.
_INTERFACE = 4
# An older runtime would trip over a name that it lacks before it got to the class's `interface`.
_GUARD = f"""\
if getattr(sm, "INTERFACE", 2) < {_INTERFACE}:
    raise sm.Refused("runtime-too-old", "This module needs a newer statemark. Upgrade it.")
"""
_METHOD_ROLES = {"rules": "rule", "with": "value", "for_each": "each"}
_LONG_FIELDS = ("text", "script", "brief")
_LATE_FIELDS = ("deadline", "goto_on_deadline", "undo")
_DURATIONS = (
    "duration",
    "every",
    "deadline",
    "timeout",
    "agent_timeout",
    "retry_delay",
)


def module_body(
    workflow: Workflow, runtime_depth: int | None = None, max_shown: int | None = None
) -> str:
    """All of the module but its header. Each expression is on one line, however long.

    `runtime_depth` says how many packages up a vendored runtime is, 1 being the module's own.
    """
    return _Module(replace(workflow, max_shown=max_shown)).body(runtime_depth)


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

    def body(self, runtime_depth: int | None) -> str:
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
        typed = typed_parts(workflow, self.typing_names)
        members += typed.members
        machine = f"class {name}({typed.base}, interface={_INTERFACE}):\n"
        machine += "\n\n".join(map(indented, members))

        runtime = (
            "import statemark"
            if runtime_depth is None
            else f"from {'.' * runtime_depth} import _statemark"
        )
        imported = sorted(
            self.typing_names, key=lambda name: (not name.isupper(), name)
        )
        parts = [
            LEAVE_ALONE,
            f"from typing import {', '.join(imported)}\n",
            f"{runtime} as sm\n",
            _GUARD,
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
        return f"{key}={self._value(value)},{remark}"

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
                given = [
                    key for key in value._fields[1:] if getattr(value, key) is not None
                ]
                return "sm.Rule" + block(
                    "()",
                    [
                        self._value(value.require),
                        *(f"{key}={literal(getattr(value, key))}" for key in given),
                    ],
                )
            case tuple() if value and not isinstance(value[0], str):
                return block("()", list(map(self._value, value)))
            case tuple() if len(literal(value)) > 60:
                return block("()", list(map(literal, value)))
            case Mapping():
                return block(
                    "{}",
                    [
                        f"{literal(key)}: {self._value(item)}"
                        for key, item in value.items()
                    ],
                )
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
        if LOOSEN in expression.code:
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
