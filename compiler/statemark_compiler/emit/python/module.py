"""A workflow as a Python module that a reviewer can read."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from statemark.kinds.branch import When
from statemark.kinds.gate import Rule
from statemark.kinds.verified_action import VerifiedAction
from statemark.model.expressions import Constant
from statemark.model.naming import identifier, identifiers, short_hash
from statemark.model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Script,
    Text,
    Value,
    Var,
    Workflows,
)
from statemark.model.types import JSON, Type
from statemark.model.workflow import Step, Workflow
from statemark.project import modules

from ...expressions.literals import (
    RESERVED_STEPS,
    annotation,
    docstring,
    literal,
)
from ...expressions.operators import LOOSEN, RESERVED
from ...model import Expression
from .handlers import class_name
from .layout import block
from .typed import typed_parts

# Rules of style that an author's expression may break. How to phrase it is the author's choice.
_STYLE_RULES = (
    "C416, FURB136, FURB192, PLC0208, PLE0643, PLR0124, PLR0133, PLR1716, RUF007, RUF015, RUF034, RUF046, RUF100,"
    " SIM201, SIM202, SIM208, SIM210, SIM211, SIM220, SIM221, SIM222, SIM223, SIM401, UP018, UP034"
)
_METHOD_ROLES = {"rules": "rule", "with": "value", "for_each": "each"}
_LAST_FIELDS = ("text", "script", "brief")


def module_body(workflow: Workflow, runtime_depth: int | None = None) -> str:
    """All of the module but its header, not yet formatted.

    `runtime_depth` says how many packages up a vendored runtime is, 1 being the module's own.
    """
    return _Module(workflow).body(runtime_depth)


def formatted(body: str) -> str:
    import black

    return black.format_str(body, mode=black.Mode())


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
            docstring(workflow.title),
            f"workflow = {self._built('Workflow', workflow)}",
        ]
        for step in workflow.steps.values():
            self.step, self.methods = step, []
            member = (
                f"{self.members[step.id]} = {self._built(type(step).__name__, step)}"
            )
            members += [*self.methods, member]
        typed = typed_parts(workflow, self.typing_names)
        members += typed.members
        machine = f"class {name}({typed.base}, interface={_interface(workflow)}):\n"
        machine += "\n\n".join(
            "    " + member.replace("\n", "\n    ") for member in members
        )

        waived = [_STYLE_RULES] if self.method_names else []
        waived += (
            [] if workflow.name.isascii() else ["N999" if waived else "N999, RUF100"]
        )
        runtime = (
            "import statemark"
            if runtime_depth is None
            else f"from {'.' * runtime_depth} import _statemark"
        )
        parts = [
            "".join(f"# ruff: noqa: {rules}\n" for rules in waived),
            f"from typing import {', '.join(sorted(self.typing_names))}\n",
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
        given.sort(key=lambda key: key in _LAST_FIELDS)
        return f"sm.{kind}" + block(
            "()", [f"{key}={self._value(getattr(part, key))}" for key in given]
        )

    def _value(self, value: Any) -> str:
        match value:
            case Text():
                lines = [self._line(line) for line in value.lines]
                if isinstance(value, Script) and value.interpreter != "bash":
                    lines.append(f"interpreter={literal(value.interpreter)}")
                return f"sm.{type(value).__name__}{block('()', lines)}"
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
                return f"sm.{type(value).__name__}({', '.join([literal(getattr(value, first)), *arguments])})"
            case Value(expr) | If(expr):
                return f"sm.{type(value).__name__}({self._value(expr)})"
            case EndIf():
                return "sm.EndIf()"
            case Expression():
                return self._expression(value)
            case Constant():
                return f"sm.Constant({literal(value.value)})"
            case When():
                return f"sm.When({self._value(value.condition)}, goto={literal(value.goto)})"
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
            case Mapping():
                return block(
                    "{}",
                    [
                        f"{literal(key)}: {self._value(item)}"
                        for key, item in value.items()
                    ],
                )
        return literal(value)

    def _line(self, line: Any) -> str:
        return (
            f"({', '.join(map(self._value, line))})"
            if isinstance(line, tuple)
            else self._value(line)
        )

    def _expression(self, expression: Expression) -> str:
        assert self.step is not None and expression.type is not None
        arguments = [literal(expression.source), literal(expression.reads)]
        if not expression.is_name:
            arguments.append(self._method(self.step, expression))
        if self.step.callee_from:
            arguments.append(f"type={self._value(expression.type)}")
        return f"sm.Expr({', '.join(arguments)})"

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

        parameters = identifiers(expression.reads, RESERVED)
        signature = ", ".join(
            f"{python}: {spelt(self.workflow.types[value])}"
            for value, python in parameters.items()
        )
        if LOOSEN in expression.code:
            self.typing_names |= {"Any", "cast"}
        returns = "object" if expression.is_dynamic else spelt(expression.type or JSON)
        self.methods.append(
            f"@staticmethod\ndef {name}({signature}) -> {returns}:\n    return {expression.code}"
        )
        return name


def _interface(workflow: Workflow) -> int:
    """The oldest that will do, so that a module asks for no needless upgrade."""
    if any(step.is_function for step in workflow.steps.values()):
        return 3
    is_newer = workflow.brief.lines or any(
        isinstance(step, VerifiedAction)
        or getattr(step, "tells_failure", False)
        or any(
            _is_newer(each) for each in vars(step).values() if isinstance(each, Text)
        )
        for step in workflow.steps.values()
    )
    return 2 if is_newer else 1


def _is_newer(text: Text) -> bool:
    # An older runtime would leave these unset, and the script would run all the same.
    variables = ("STATEMARK_RUN_DIR", "STATEMARK_PYTHON")
    code = "".join(each for each in text if isinstance(each, str))
    return text.is_live() or (
        isinstance(text, Script) and any(each in code for each in variables)
    )


def _defaults(part: Any) -> dict[str, Any]:
    return {
        each.name: (
            each.default if each.default_factory is MISSING else each.default_factory()
        )
        for each in fields(part)
    }
