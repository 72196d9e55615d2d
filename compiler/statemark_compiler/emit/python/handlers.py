"""The part of a module that types an application's handlers."""

from typing import NamedTuple

from statemark.model.naming import handler_names, identifier, output_names, short_hash
from statemark.model.types import Type
from statemark.model.workflow import Step, Workflow

from ...expressions.literals import RESERVED_CLASSES, annotation, docstring, literal


class Signature(NamedTuple):
    """One handler method."""

    step: Step
    method: str
    plain: list[str]  # the choices that carry no outputs
    classes: dict[str, str]  # the class of each other choice

    @property
    def returns(self) -> str:
        plain = (
            [f"Literal[{', '.join(map(literal, self.plain))}]"] if self.plain else []
        )
        return " | ".join([*self.classes.values(), *plain])

    @property
    def docstring(self) -> str:
        title = self.step.title or self.step.id
        if self.step.has_script:
            title += " (verified: `step.feedback` says why a check failed)"
        return docstring(title)


def camel_case(name: str) -> str:
    words = identifier(name).split("_")
    return identifier(
        "".join(word[:1].upper() + word[1:] for word in words), RESERVED_CLASSES
    )


def class_name(workflow: Workflow) -> str:
    return camel_case(workflow.name.rpartition("/")[2])


def default_of(of: Type) -> str:
    """What follows an annotation. A list or record can't be a default in Python."""
    if of.required:
        return ""
    return " = " + (
        "sm.DEFAULT" if isinstance(of.default, list | dict) else literal(of.default)
    )


def signatures(workflow: Workflow) -> list[Signature]:
    methods = handler_names(workflow)
    taken = {
        class_name(workflow) + suffix for suffix in ("", "Step", "Run", "Handlers")
    } | set(methods.values())
    found = []
    for step in workflow.steps.values():
        if step.waits_for == "agent":
            classes = {}
            for target in (
                target for target, outputs in step.choices.items() if outputs
            ):
                name = camel_case(f"{step.id}_to_{target}")
                classes[target] = (
                    f"{name}_{short_hash(f'{step.id} {target}')}"
                    if name in taken
                    else name
                )
                taken.add(name)
            plain = [target for target in step.choices if target not in classes]
            found.append(Signature(step, methods[step.id], plain, classes))
    return found


def handlers_section(workflow: Workflow, typing_names: set[str]) -> str:
    typing_names.add("Protocol")
    definitions, methods = [], []
    for signature in signatures(workflow):
        step = signature.step
        names = output_names(step.outputs)
        for target, name in signature.classes.items():
            outputs = step.choices[target].items()
            fields = "".join(
                f"    {names[key]}: {annotation(of, typing_names)}{default_of(of)}\n"
                for key, of in outputs
            )
            definitions.append(
                f"class {name}(sm.Choice, choice={literal(target)}):\n{fields}"
            )
        head = f"    def {signature.method}(self, step: sm.Request, /) -> sm.Reply[{signature.returns}]:"
        methods.append(f"{head}\n        {signature.docstring}\n")
    summary = '    """A method for each step that waits for the agent."""\n'
    protocol = "\n".join(
        [f"class {class_name(workflow)}Handlers(Protocol):\n{summary}", *methods]
    )
    return "\n\n".join([*definitions, protocol])
