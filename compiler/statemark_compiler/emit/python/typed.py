"""All of a module that is there for an application's type checker."""

from collections.abc import Collection
from typing import NamedTuple

from statemark.model.names import identifiers
from statemark.model.workflow import Workflow

from ...expressions.literals import RESERVED_INPUTS, literal
from .handlers import Interface, default_of
from .layout import LINE_LENGTH, block, indented
from .step_values import StepValues


class TypedParts(NamedTuple):
    before: str  # what stands above the machine's class
    base: str  # the class that it derives from
    members: list[str]  # its last members
    after: str  # what follows the mark, which a stored run does not load


def typed_parts(workflow: Workflow, typing_names: set[str]) -> TypedParts:
    """Adds what it uses from `typing` to `typing_names`."""
    interface = Interface(workflow, typing_names)
    name, names = interface.machine, interface.names
    typing_names |= {"Literal", "TYPE_CHECKING"}
    # Inside a call, the step, the values and the choices are the callee's.
    calls = any(step.callee or step.callee_from for step in workflow.steps.values())
    step = "str" if calls else f"{name}Step"
    if calls:
        typing_names.add("Any")
        own_values = []
        shape = ["dict[str, Any]", interface.outputs, "sm.Choice", "sm.Choice"]
    else:
        own_values = [_run_values(interface)]
        choices = interface.agents_choices, interface.persons_choices
        shape = [interface.values, interface.outputs, *map(_union, choices)]
    outputs = {key: names.read(key, of) for key, of in workflow.outputs.items()}
    run = [step, f'"{name}Handlers"']
    after = [
        f"{name}Step = Literal{block('[]', list(map(literal, workflow.steps)))}",
        *names.records,
        *own_values,
        names.typed_dict(interface.outputs, outputs),
        *interface.definitions,
        _aliases(interface, run, shape),
        interface.protocol(),
    ]
    machine = f'"{step}", "{name}Handlers", "{name}Run"'
    return TypedParts(
        _for_checkers(
            f"_Machine = sm.typed.Machine[{machine}]", "_Machine = sm.Machine"
        ),
        "_Machine",
        _entry_points(interface),
        "\n\n\n".join(after) + "\n",
    )


def _for_checkers(checked: str, run: str) -> str:
    return f"if TYPE_CHECKING:\n{indented(checked)}\nelse:\n{indented(run)}"


def _union(classes: list[str]) -> str:
    if (
        len(classes) > 100
    ):  # a chain of thousands of `|` is too deep for Python's parser
        middle = len(classes) // 2
        halves = (
            indented(_union(each)) for each in (classes[:middle], classes[middle:])
        )
        return "\n| ".join(f"(\n{half}\n)" for half in halves)
    line = " | ".join(classes) or "str"
    return line if len(line) < LINE_LENGTH - 8 else "\n| ".join(classes)


def _run_values(interface: Interface) -> str:
    """Only the inputs are set wherever the run stands, unless a join or a failure may unset them."""
    workflow, names = interface.workflow, interface.names
    fields = {key: names.read(key, of) for key, of in workflow.types.items()}
    edges = (edge for step in workflow.steps.values() for edge in step.edges())
    lost = {key for edge in edges for key in edge.may_set + edge.unsets}
    certain = workflow.inputs.keys() - lost
    for key in fields.keys() - certain:
        fields[key] = names.optional(fields[key])
    return names.typed_dict(interface.values, fields)


def _aliases(interface: Interface, run: list[str], shape: list[str]) -> str:
    """The types of runs and requests. At run time they are the plain classes, and cost nothing."""
    values, name = StepValues(interface.workflow, interface.names), interface.machine
    checked = [f"{name}Run = sm.typed.Run{block('[]', [*run, *shape])}"]
    plain = [f"{name}Run = sm.Run[{', '.join(run)}]"]
    for each in interface.signatures:
        checked.append(f"{each.request} = sm.typed.Request[{values.at(each.step)}]")
        plain.append(f"{each.request} = sm.Request")
    return _for_checkers(
        "\n\n".join([*values.definitions, "\n".join(checked)]), "\n".join(plain)
    )


def _free(option: str, inputs: Collection[str]) -> str:
    while option in inputs:  # the input had the name first
        option += "_"
    return option


def _entry_points(interface: Interface) -> list[str]:
    """Their annotations name what follows the mark, and so stand in quotes."""
    inputs, machine = interface.workflow.inputs, interface.machine
    names = identifiers(inputs, RESERVED_INPUTS)
    typed = []
    for name, of in inputs.items():
        spelt = interface.inputs[name]
        if any(each.fields is not None for each in of.walk()):
            spelt = literal(spelt)
        typed.append(f"{names[name]}: {spelt}{default_of(of)}")
    key, jobs, wait = (
        _free(option, names.values()) for option in ("run_key", "jobs", "wait")
    )
    keywords = [
        "*",
        *typed,
        'store: "sm.Store | None" = None',  # so that a run in memory loads no store
        "root: sm.Root | None = None",
        f"{key}: str | None = None",
    ]
    entries = [f"{literal(name)}: {names[name]}" for name in inputs]
    given = f"{{{', '.join(entries)}}}"
    if len(given) > LINE_LENGTH - 50 - len(key):
        given = indented(block("{}", entries)).lstrip()
    start, returns = f"start(store, root, {given}, {key})", f' -> "{machine}Run":'
    handlers = f'handlers: "{machine}Handlers"'
    options = [
        "callees: sm.Callees = None",
        f"{jobs}: int | None = None",
        f"{wait}: bool = False",
    ]
    served = block("()", ["self", handlers, *keywords, *options])
    serve = f"run(handlers, callees=callees, jobs={jobs}, wait={wait})"
    return [
        f"def start{block('()', ['self', *keywords])}{returns}\n    return self._{start}",
        f"def run{served}{returns}\n    _run = self._{start}\n    return _run.{serve}",
        f"async def arun{served}{returns}\n    _run = await self._a{start}\n    return await _run.a{serve}",
    ]
