"""How a value enters a run: checked against its type and, if need be, the world."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..errors import Refused, listing
from ..fitting import can_run_commands, misfits
from ..heap import length
from ..parts import STR, Call, Computed, Expr, Type, Workflow
from ..text import Workflows
from ..values import MAX_SIZE, Typed, bad_value, complete, conform, describe
from .context import Context, ExpressionError
from .effects import (
    ComparePaths,
    FetchRecord,
    FindPath,
    Link,
    Linked,
    ListTagged,
    Match,
    Work,
)
from .readings import readings
from .state import Binding, Pin


def admit_all(
    context: Context,
    declared: Mapping[str, Type],
    given: Mapping[str, Any],
    owner: str,
    into: Workflow | None = None,
) -> Work[dict[str, Binding]]:
    """Every declared value, or a refusal. `into` is the workflow that will hold them."""
    admitted = {}
    for name, value in complete(declared, given, owner).items():
        admitted[name] = yield from admit(
            context, name, declared[name], value, {}, into
        )
    return admitted


def admit(
    context: Context,
    name: str,
    declared: Type,
    value: object,
    known: Mapping[str, Pin],
    into: Workflow | None = None,
) -> Work[Binding]:
    """`known` are the `workflow` values that were accepted before, and keep their text."""
    box = [conform(declared, value, name)]
    pins = {}
    for leaf, holder, slot in leaves(declared, box, 0):
        try:
            if leaf.kind == "path" and isinstance(value, Typed) and value.folder != ".":
                yield ComparePaths(holder[slot], value.folder)
            yield from _verify(name, leaf, holder, slot)
            if leaf.pattern is not None:
                yield from _match_readings(context, name, leaf, holder[slot], into)
            if leaf.kind == "workflow":
                text = holder[slot]
                pins[text] = known.get(text) or (yield from link(context, text))
                _check_workflow(
                    context, name, leaf, pins[text], into or context.workflow
                )
        except Refused as refusal:
            raise Refused(
                "bad-value", f"`{name}`: {refusal}", refusal.diagnostics
            ) from None
    key = context.heap.put(box[0])
    if length(key) > MAX_SIZE:
        del context.heap.entries[key]
        raise bad_value(name, f"larger than the limit of {MAX_SIZE >> 20} MB.")
    return {"value": key, "pins": pins} if pins else {"value": key}


def leaves(declared: Type, holder: Any, slot: Any) -> Iterator[tuple[Type, Any, Any]]:
    """The type and place of each scalar inside `holder[slot]`."""
    if declared.kind == "list":
        for index in range(len(holder[slot])):
            yield from leaves(declared.items or STR, holder[slot], index)
    elif declared.kind == "record":
        for key, inner in (declared.fields or {}).items():
            if key in holder[slot]:
                yield from leaves(inner, holder[slot], key)
    else:
        yield declared, holder, slot


def _verify(name: str, leaf: Type, holder: Any, slot: Any) -> Work[None]:
    if leaf.kind == "path":
        holder[slot] = yield FindPath(holder[slot])
    text = holder[slot]
    if leaf.pattern is not None and not (yield Match(leaf.pattern, text)):
        raise Refused("bad-value", f"expected {describe(leaf)}, got {text[:80]!r}.")
    if leaf.kind == "ref":
        if not text or text.startswith("-"):
            raise Refused("bad-value", "an id can't be empty or start with `-`.")
        yield FetchRecord(name, leaf.fetch, text)


def _match_readings(
    context: Context, name: str, leaf: Type, text: str, into: Workflow | None
) -> Work[None]:
    """A pattern, like a rule, must hold for what a script will get."""
    for values in readings(into or context.workflow, {name: text}):
        reading = values[name]
        if reading == text or not context.is_in_force("readings"):
            continue
        if not (yield Match(leaf.pattern or "", reading)):
            problem = (
                f"expected {describe(leaf)}, but a script would get {reading[:80]!r}."
            )
            raise Refused("bad-value", problem)


def link(context: Context, reference: str, *, keep_versions: bool = True) -> Work[Pin]:
    """Take a workflow and its callees into the run, as they are now."""
    linked: Linked = yield Link(reference)
    heap, state = context.heap, context.state
    program = {name: heap.put(text) for name, text in linked["modules"].items()}
    if keep_versions and state.call:
        pinned = heap.get(context.call["workflow"]["program"])
        if any(name in pinned for name in program if name != linked["name"]):
            program = program | pinned | {linked["name"]: program[linked["name"]]}
            program = _callable_from(context, linked["name"], program)
    if state.catalog is None and any(
        _uses_tags(context.load(key)) for key in program.values()
    ):
        state.catalog = heap.put((yield ListTagged()))
    return {
        "name": linked["name"],
        "file": linked["file"],
        "program": heap.put(program),
    }


def _callable_from(
    context: Context, entry: str, program: dict[str, str]
) -> dict[str, str]:
    names = [entry]
    for name in names:
        names.extend(
            [each for each in context.load(program[name]).callees if each not in names]
        )
    return {name: program[name] for name in names}


def _uses_tags(workflow: Workflow) -> bool:
    steps = workflow.steps.values()
    declared = [*workflow.inputs.values(), *workflow.outputs.values()]
    declared += [each for step in steps for each in step.outputs.values()]
    return any(inner.tag for each in declared for inner in each.walk()) or any(
        isinstance(piece, Workflows) for step in steps for piece in step.text
    )


def _check_workflow(
    context: Context, name: str, leaf: Type, pin: Pin, into: Workflow
) -> None:
    program = context.program(pin)
    problems = []
    if leaf.tag:
        catalog = context.heap.get(context.state.catalog or "J[]")
        tagged = [each["name"] for each in catalog if leaf.tag in each["tags"]]
        files = [each["file"] for each in catalog if leaf.tag in each["tags"]]
        if pin["file"] not in files:
            problems.append(
                f"`{pin['name']}` did not have the tag `{leaf.tag}` when this run began."
                f" These had: {listing(tagged)}."
            )
    if not leaf.scripts:
        problems += [
            f"it may run no commands, but {reason}."
            for workflow in program.values()
            if (reason := can_run_commands(workflow))
        ]
    for step in into.steps.values():
        if isinstance(step, Call) and step.workflow_from == name:
            problems += [
                misfit.message for misfit in misfits(step, program[pin["name"]])
            ]
    if problems:
        raise Refused("bad-value", "\n".join(problems))


def compute(
    context: Context,
    name: str,
    declared: Type,
    computed: Computed,
    into: Workflow | None = None,
) -> Work[Binding]:
    """Evaluate an expression or take a constant, as a value of the declared type."""
    reads = computed.reads if isinstance(computed, Expr) else ()
    if isinstance(computed, Expr) and computed.is_name and reads[0] in context.bindings:
        source = context.bindings[reads[0]]
        if not source.get("raw") and _always_fits(context.workflow, reads[0], declared):
            return carried(source)
    try:
        value = context.evaluate(computed)
        return (
            yield from admit(
                context, name, declared, value, pins_of(context, reads), into
            )
        )
    except Refused as refusal:
        origin = f"`{computed.source}`" if isinstance(computed, Expr) else "A constant"
        raise ExpressionError(f"{origin} does not fit. {refusal}") from None


def _always_fits(workflow: Workflow, name: str, declared: Type) -> bool:
    """A name has one type, but each place that sets it may put other limits on it."""
    if not is_same(workflow.types[name], declared):
        return False
    if all(
        (each.min, each.max, each.pattern) == (None, None, None)
        and not each.tag
        and each.scripts
        for each in declared.walk()
    ):
        return True
    tables = [workflow.inputs, *(step.outputs for step in workflow.steps.values())]
    return all(is_same(table[name], declared) for table in tables if name in table)


def is_same(one: Type, other: Type) -> bool:
    """Whether a value that was admitted as one needs no second look as the other."""
    return replace(one, default=None, help="") == replace(other, default=None, help="")


def carried(binding: Binding) -> Binding:
    """The value without its history, to be passed on."""
    value: Binding = {"value": binding["value"]}
    if "pins" in binding:
        value["pins"] = binding["pins"]
    if "raw" in binding:
        value["raw"] = True
    return value


def pins_of(context: Context, names: tuple[str, ...]) -> dict[str, Pin]:
    bindings = (context.bindings[name] for name in names if name in context.bindings)
    return {
        text: pin
        for binding in bindings
        for text, pin in binding.get("pins", {}).items()
    }
