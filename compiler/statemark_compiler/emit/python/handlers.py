"""What answers a workflow's steps: the methods of its handlers, and the classes they return."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from statemark.model.names import (
    handler_names,
    identifier,
    output_names,
    parameter_names,
    short_hash,
)
from statemark.model.types import Type
from statemark.model.workflow import Step, Workflow

from ...expressions.literals import docstring, literal
from .layout import LINE_LENGTH, block, indented
from .records import TypeNames, camel_case


class Signature(NamedTuple):
    """One handler method."""

    step: Step
    method: str
    request: str  # the type of its `step`
    keywords: dict[str, str]  # the type of each value that a function reads
    plain: list[str]  # the choices that carry no outputs
    classes: list[str]  # those of the other choices, or a function's result

    @property
    def returns(self) -> str:
        plain = (
            [f"Literal[{', '.join(map(literal, self.plain))}]"] if self.plain else []
        )
        return " | ".join([*self.classes, *plain]) or "None"

    @property
    def parameters(self) -> list[str]:
        keywords = [f"{name}: {spelt}" for name, spelt in self.keywords.items()]
        star = ["*"] if keywords else []
        return ["self", f"step: {self.request}", "/", *star, *keywords]

    @property
    def docstring(self) -> str:
        title = self.step.title or self.step.id
        if self.step.has_script:
            title += " (verified: `step.feedback` says why a check failed)"
        return docstring(title)


def class_name(workflow: Workflow) -> str:
    return camel_case(workflow.name.rpartition("/")[2])


def default_of(of: Type) -> str:
    """What follows an annotation. A list or record can't be a default in Python."""
    if of.required:
        return ""
    return " = " + (
        "sm.DEFAULT" if isinstance(of.default, list | dict) else literal(of.default)
    )


class Interface:
    """The names and classes that a module offers to an application.

    The module and `stubs` each make one, and get the same names.
    """

    def __init__(self, workflow: Workflow, typing_names: set[str]) -> None:
        self.workflow, self.machine = workflow, class_name(workflow)
        self._methods = handler_names(workflow)
        own = {self.machine + suffix for suffix in ("", "Step", "Run", "Handlers")}
        self._choices = _agents_choices(workflow, own | set(self._methods.values()))
        self.agents_choices = list(self._choices.values())
        self.names = names = TypeNames(
            [*own, *self.agents_choices, *_members(workflow)], typing_names
        )
        self.values = names.claim(f"{self.machine}Values", "values")
        self.outputs = names.claim(f"{self.machine}Outputs", "outputs")
        for name, of in [*workflow.types.items(), *workflow.outputs.items()]:
            names.read(name, of)
        self.inputs = {key: names.given(key, of) for key, of in workflow.inputs.items()}
        self.persons_choices: list[str] = []
        self.definitions: list[str] = []
        self.signatures: list[Signature] = []
        for step in workflow.steps.values():
            if step.waits_for == "person":
                self.persons_choices += (self._choice(step, to) for to in step.choices)
            elif step.id in self._methods:
                self.signatures.append(self._signature(step))
        self.exported = names.taken | {"MACHINE"}

    def _signature(self, step: Step) -> Signature:
        names, stem = self.names, camel_case(step.id)
        request = names.claim(f"{stem}Request", step.id)
        classes = [self._choice(step, to) for to, sets in step.choices.items() if sets]
        plain = [target for target, sets in step.choices.items() if not sets]
        keywords = {
            python: names.read(name, self.workflow.types[name])
            for name, python in parameter_names(step.reads()).items()
            if step.is_function
        }
        if step.is_function and step.outputs:
            classes = [names.claim(f"{stem}Result", step.id)]
            self._define(f"{classes[0]}(sm.Outputs)", self._fields(step, step.outputs))
        return Signature(
            step, self._methods[step.id], request, keywords, plain, classes
        )

    def _choice(self, step: Step, target: str) -> str:
        name = self._choices.get((step.id, target)) or self.names.claim(
            camel_case(f"{step.id}_to_{target}"), f"{step.id} {target}"
        )
        owner = f"_step = {literal((self.workflow.name, step.id))}"
        lines = [owner, *self._fields(step, step.choices[target])]
        self._define(f"{name}(sm.Choice, choice={literal(target)})", lines)
        return name

    def _fields(self, step: Step, outputs: Mapping[str, Type]) -> list[str]:
        python = output_names(step.outputs)
        return [
            f"{python[key]}: {self.names.given(key, of)}{default_of(of)}"
            for key, of in outputs.items()
        ]

    def _define(self, head: str, lines: list[str]) -> None:
        self.definitions.append("\n".join([f"class {head}:", *map(indented, lines)]))

    def protocol(self) -> str:
        members = [
            '"""A method for each step that waits for the agent or a function."""'
        ]
        for each in self.signatures:
            returns = f" -> sm.Reply[{each.returns}]:"
            head = f"def {each.method}({', '.join(each.parameters)}){returns}"
            if len(head) > LINE_LENGTH - 4:
                head = f"def {each.method}{block('()', each.parameters)}{returns}"
            # Without `...`, pyright takes the method for one that returns None.
            members.append(f"{head}\n    {each.docstring}\n    ...")
        self.names.typing_names.add("Protocol")
        body = indented("\n\n".join(members))
        return f"class {self.machine}Handlers(Protocol):\n{body}"


def _agents_choices(workflow: Workflow, taken: set[str]) -> dict[tuple[str, str], str]:
    """The class of each choice with outputs. They are named first, so that no other renames one."""
    classes = {}
    for step in workflow.steps.values():
        for target, outputs in step.choices.items():
            if outputs and step.waits_for == "agent":
                name = camel_case(f"{step.id}_to_{target}")
                suffix = f"_{short_hash(f'{step.id} {target}')}" * (name in taken)
                classes[step.id, target] = name + suffix
                taken.add(name)
    return classes


def _members(workflow: Workflow) -> Iterator[str]:
    """Inside a class, each of these would hide a type of the same name."""
    yield from map(identifier, workflow.steps)
    for name, of in [*workflow.types.items(), *workflow.outputs.items()]:
        yield identifier(name)
        yield from (key for inner in of.walk() for key in inner.fields or ())
