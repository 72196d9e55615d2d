"""All of a module that is there for an application's type checker."""

from typing import NamedTuple

from statemark.model.naming import identifiers
from statemark.model.workflow import Workflow

from ...expressions.literals import RESERVED_INPUTS, annotation, literal
from .handlers import class_name, default_of, handlers_section
from .layout import block


class TypedParts(NamedTuple):
    before: str  # what stands above the machine's class
    base: str  # the class that it derives from
    members: list[str]  # its last members
    after: str  # what follows the mark, which a stored run does not load


def typed_parts(workflow: Workflow, typing_names: set[str]) -> TypedParts:
    """Adds what it uses from `typing` to `typing_names`."""
    name = class_name(workflow)
    return TypedParts(
        f"{name}Step = Literal{block('[]', list(map(literal, workflow.steps)))}\n"
        f'{name}Run = sm.Run[{name}Step, "{name}Handlers"]',
        f'sm.Machine[{name}Step, "{name}Handlers"]',
        _entry_points(workflow, typing_names),
        handlers_section(workflow, typing_names),
    )


def _entry_points(workflow: Workflow, typing_names: set[str]) -> list[str]:
    inputs, machine = workflow.inputs, class_name(workflow)
    names = identifiers(inputs, RESERVED_INPUTS)
    typed = [
        f"{names[name]}: {annotation(of, typing_names)}{default_of(of)}"
        for name, of in inputs.items()
    ]
    keywords = [
        "*",
        *typed,
        "store: sm.Store | None = None",
        "root: sm.Root | None = None",
    ]
    given = ", ".join(f"{literal(name)}: {names[name]}" for name in inputs)
    start, returns = f"start(store, root, {{{given}}})", f" -> {machine}Run:"
    handlers = f'handlers: "{machine}Handlers"'
    served = block("()", ["self", handlers, *keywords, "callees: sm.Callees = None"])
    return [
        f"def start{block('()', ['self', *keywords])}{returns}\n    return self._{start}",
        f"def run{served}{returns}\n    return self._{start}.run(handlers, callees=callees)",
        f"async def arun{served}{returns}\n    return await (await self._a{start}).arun(handlers, callees=callees)",
    ]
