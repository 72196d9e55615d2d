"""The parts of a module that serve an application's type checker: records, choices and handlers."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from statemark.engine.stops import ANSWERS_TO_STOPS
from statemark.model.flow import Bits, Flow
from statemark.model.names import (
    TYPE_NAMES,
    handler_names,
    identifier,
    identifiers,
    output_names,
    parameter_names,
    short_hash,
)
from statemark.model.types import STR, Type
from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.for_each import ForEach

from ..expressions.literals import (
    RESERVED_CLASSES,
    RESERVED_INPUTS,
    annotation,
    docstring,
    literal,
)
from .layout import LINE_LENGTH, block, call, indented


def camel_case(name: str) -> str:
    words = identifier(name).split("_")
    return identifier(
        "".join(word[:1].upper() + word[1:] for word in words), RESERVED_CLASSES
    )


class TypeNames:
    """Hands out names that hide nothing and that nothing hides.

    `taken` has the module's other names, and the members of each class that has annotations.
    """

    def __init__(self, taken: Iterable[str], typing_names: set[str]) -> None:
        self.taken, self.typing_names = set(taken), typing_names
        self.records: list[str] = []  # their definitions, the inner ones first
        self._records: dict[tuple[str, str], str] = {}

    def claim(self, name: str, owner: str) -> str:
        while name in self.taken:
            name += f"_{short_hash(owner)}"
        self.taken.add(name)
        return name

    def from_typing(self, name: str) -> str:
        is_taken = name in self.taken
        self.typing_names.add(f"{name} as _{name}" if is_taken else name)
        return f"_{name}" if is_taken else name

    def optional(self, spelt: str) -> str:
        return f"{self.from_typing('NotRequired')}[{spelt}]"

    def typed_dict(self, name: str, fields: Mapping[str, str]) -> str:
        base = self.from_typing("TypedDict")
        if all(identifier(key, TYPE_NAMES) == key for key in fields):
            lines = "\n".join(f"{key}: {spelt}" for key, spelt in fields.items())
            return f"class {name}({base}):\n{indented(lines or 'pass')}"
        entries = [f"{literal(key)}: {spelt}" for key, spelt in fields.items()]
        return f"{name} = {base}{block('()', [literal(name), block('{}', entries)])}"

    def read(self, name: str, of: Type) -> str:
        """The type of a value that a run holds, whose defaults are filled in."""
        return self._spelt(camel_case(name), of, is_given=False)

    def given(self, name: str, of: Type) -> str:
        """The type of a value on its way in, which may lack the fields that have defaults."""
        return self._spelt(camel_case(name), of, is_given=True)

    def _spelt(self, stem: str, of: Type, is_given: bool, noun: str = "Record") -> str:
        is_given = is_given and _has_defaults(of)
        if of.kind == "list":
            items = self._spelt(f"{stem}Item", of.items or STR, is_given, noun="")
            # A `list` of either kind of item would not take a list of just one kind.
            return f"{self.from_typing('Sequence') if is_given else 'list'}[{items}]"
        if of.kind != "record" or of.fields is None:
            return annotation(of, self.typing_names)
        whole = self._record(stem + noun, self._fields(stem, of.fields, False))
        if not is_given:
            return whole
        # To a checker, a dict that must have a key is not one that may lack it.
        partial = self._record(f"{stem}Input", self._fields(stem, of.fields, True))
        return f"{partial} | {whole}"

    def _fields(
        self, stem: str, fields: Mapping[str, Type], is_given: bool
    ) -> dict[str, str]:
        spelt = {}
        for key, of in fields.items():
            spelt[key] = self._spelt(stem + camel_case(key), of, is_given)
            if is_given and not of.required:
                spelt[key] = self.optional(spelt[key])
        return spelt

    def _record(self, name: str, fields: dict[str, str]) -> str:
        shape = " ".join(f"{literal(key)} {fields[key]}" for key in sorted(fields))
        if (name, shape) not in self._records:
            own = self._records[name, shape] = self.claim(name, shape)
            self.records.append(self.typed_dict(own, fields))
        return self._records[name, shape]


def _has_defaults(of: Type) -> bool:
    fields = (each for inner in of.walk() for each in (inner.fields or {}).values())
    return not all(each.required for each in fields)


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
        return self._union(self.plain)

    @property
    def may_return(self) -> str:
        """The return type, with the targets that may answer in place of a choice's name."""
        targets = (self.step.choice_names[name] for name in self.plain)
        words = [*self.plain, *filter(self.step.choice_named, targets)]
        return self._union(list(dict.fromkeys(words)))

    def _union(self, words: list[str]) -> str:
        plain = [f"Literal[{', '.join(map(literal, words))}]"] if words else []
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
    """The ` = …` after an annotation. A list or record can't be a default in Python."""
    if of.required:
        return ""
    return " = " + (
        "sm.DEFAULT" if isinstance(of.default, list | dict) else literal(of.default)
    )


class Interface:
    """The names and classes that a module offers to an application.

    The module and `stubs` each make one, and get the same names.
    """

    def __init__(
        self,
        workflow: Workflow,
        typing_names: set[str],
        reachable: Collection[Step] = (),
    ) -> None:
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
        self.sync_handlers = names.claim(f"{self.machine}SyncHandlers", "handlers")
        for name, of in [*workflow.types.items(), *workflow.outputs.items()]:
            names.read(name, of)
        self.inputs = {key: names.given(key, of) for key, of in workflow.inputs.items()}
        self.persons_choices: list[str] = []
        self.definitions: list[str] = []
        self.signatures: list[Signature] = []
        for step in workflow.steps.values():
            if step.waits_for == "person":
                self.persons_choices += (
                    self._choice(step, word) for word in step.choice_names
                )
            elif step.id in self._methods:
                self.signatures.append(self._signature(step))
        self.senders = list(self._senders(reachable or workflow.steps.values()))
        self.exported = names.taken | {"MACHINE"}

    def _signature(self, step: Step) -> Signature:
        names, stem = self.names, camel_case(step.id)
        request = names.claim(f"{stem}Request", step.id)
        plain = [word for word, to in step.choice_names.items() if not step.choices[to]]
        classes = [
            self._choice(step, word) for word in step.choice_names if word not in plain
        ]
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

    def _choice(self, step: Step, word: str) -> str:
        stem, owner = _choice_class(step, word)
        name = self._choices.get((step.id, word)) or self.names.claim(stem, owner)
        lines = [f"_step = {literal((self.workflow.name, step.id))}"]
        lines += self._fields(step, step.choices[step.choice_names[word]])
        self._define(f"{name}(sm.Choice, choice={literal(word)})", lines)
        return name

    def _fields(self, step: Step, outputs: Mapping[str, Type]) -> list[str]:
        python = output_names(step.outputs)
        return [
            f"{python[key]}: {self.names.given(key, of)}{default_of(of)}"
            for key, of in outputs.items()
        ]

    def _define(self, head: str, lines: list[str]) -> None:
        self.definitions.append("\n".join([f"class {head}:", *map(indented, lines)]))

    def _senders(self, among: Iterable[Step]) -> Iterator[list[str]]:
        """The parameters of each overload of `send`. The last takes any event's values as a mapping."""
        steps = [each for each in among if each.awaited_event]
        shapes, last = {}, "event_id: str | None = None"
        for step in steps:
            if all(
                identifier(k, ("self", "event", "event_id")) == k for k in step.outputs
            ):
                values = [
                    f"{key}: {self.names.given(key, of)}{' = ...' * (not of.required)}"
                    for key, of in step.outputs.items()
                ]
                event = f"event: {_words([step.awaited_event or ''])}"
                shapes[event, *sorted(values)] = [
                    "self",
                    event,
                    "/",
                    "*",
                    *values,
                    last,
                ]
        yield from shapes.values()
        if steps:
            event = f"event: {_words(each.awaited_event or '' for each in steps)}"
            mapping = f"values: {self.names.from_typing('Mapping')}[str, object]"
            yield ["self", event, mapping, "/", "*", last]

    def sync_protocol(self) -> str:
        """The handlers that `run` takes, none of which is `async`."""
        members = [
            _stub(
                f"def {each.method}",
                each.parameters,
                f"sm.typed.SyncReply[{each.may_return}]",
            )
            for each in self.signatures
        ]
        body = indented("\n".join(members) or "pass")
        return f"class {self.sync_handlers}(Protocol):\n{body}"

    def protocol(self) -> str:
        members = [
            '"""A method for each step that waits for the agent or a function."""'
        ]
        for each in self.signatures:
            returns = f" -> sm.Reply[{each.may_return}]:"
            head = f"def {each.method}({', '.join(each.parameters)}){returns}"
            if len(head) > LINE_LENGTH - 4:
                head = f"def {each.method}{block('()', each.parameters)}{returns}"
            # Without `...`, pyright takes the method for one that returns None.
            members.append(f"{head}\n    {each.docstring}\n    ...")
        self.names.typing_names.add("Protocol")
        body = indented("\n\n".join(members))
        return f"class {self.machine}Handlers(Protocol):\n{body}"


def _stub(head: str, parameters: list[str], returns: str) -> str:
    line = f"{head}({', '.join(parameters)}) -> {returns}: ..."
    if len(line) > LINE_LENGTH - 8:
        return f"{head}{block('()', parameters)} -> {returns}: ..."
    return line


def _words(words: Iterable[str]) -> str:
    """The type of one of these, or of any text if there are none."""
    spelt = list(map(literal, dict.fromkeys(words)))
    line = f"Literal[{', '.join(spelt)}]" if spelt else "str"
    return line if len(line) < LINE_LENGTH - 16 else f"Literal{block('[]', spelt)}"


def _answers(steps: Iterable[Step], whose: str) -> Iterator[str]:
    for step in steps:
        if step.waits_for == whose:
            yield from step.choice_names
            yield from filter(step.choice_named, step.choices)


def _choice_class(step: Step, word: str) -> tuple[str, str]:
    """A choice's class name, and what tells it from a namesake. The target gives both, unless it is shared."""
    target = step.choice_names[word]
    if step.choice_named(target) == word:
        return camel_case(f"{step.id}_to_{target}"), f"{step.id} {target}"
    return camel_case(f"{step.id}_{word}"), f"{step.id} {word}"


def _agents_choices(workflow: Workflow, taken: set[str]) -> dict[tuple[str, str], str]:
    """The class of each choice with outputs. They are named first, so that no other renames one."""
    classes = {}
    for step in workflow.steps.values():
        for word, target in step.choice_names.items():
            if step.choices[target] and step.waits_for == "agent":
                name, owner = _choice_class(step, word)
                classes[step.id, word] = name + f"_{short_hash(owner)}" * (
                    name in taken
                )
                taken.add(name)
    return classes


def _members(workflow: Workflow) -> Iterator[str]:
    """The names of classes' members, each of which would hide a type of that name."""
    yield from map(identifier, workflow.steps)
    for name, of in [*workflow.types.items(), *workflow.outputs.items()]:
        yield identifier(name)
        yield from (key for inner in of.walk() for key in inner.fields or ())


_WIDTH = 16  # the most fields, or the most bases, of one class


class StepValues:
    """Defines the `TypedDict` of `step.values` at each step, in text that grows linearly.

    A few values are listed in one class. Many make a tree of classes over their order.

    Steps share each part in which they agree, so a step adds only what differs at it.
    """

    def __init__(self, workflow: Workflow, names: TypeNames) -> None:
        self.definitions: list[str] = []
        self._names = names
        self._fields = [
            (key, names.read(key, of)) for key, of in workflow.types.items()
        ]
        self._bits = bits = Bits()
        everything, inputs = bits.of(workflow.types), bits.of(workflow.inputs)

        def sets(_: Step, edge: Edge, facts: int) -> int:
            return facts | bits.of(edge.sets) | bits.of(edge.may_set)

        def leaves_unset(_: Step, edge: Edge, facts: int) -> int:
            return facts & ~bits.of(edge.sets) | bits.of(edge.may_set + edge.unsets)

        self._ever_set = Flow(workflow, inputs, sets).facts
        self._unset = Flow(workflow, everything & ~inputs, leaves_unset).facts
        self._everything = everything
        self._span = _WIDTH
        while self._span < len(self._fields):
            self._span *= _WIDTH
        self._classes: dict[tuple[int, int, int], str] = {}

    def at(self, step: Step) -> str:
        """The name of its `TypedDict`."""
        if step.is_function:  # the checks refuse a read that may be unset
            present, unsure = self._bits.of(step.reads()), 0
        else:  # nothing is known of a step that no path reaches
            present = self._ever_set.get(step.id, self._everything)
            unsure = self._unset.get(step.id, self._everything)
        if isinstance(step, ForEach):
            item, lists = self._bits.of([step.item]), self._bits.of(step.outputs)
            present, unsure = present & ~lists | item, unsure & ~item
        return self._class(step, 0, self._span, present & self._everything, unsure)

    def _class(
        self, step: Step, start: int, span: int, present: int, unsure: int
    ) -> str:
        """Define the class of `span` values from `start` on. The lowest bit of each set is that of `start`."""
        part = span // _WIDTH
        parts = [
            (start + at, part, bits, unsure >> at)
            for at in range(0, span, part)
            if (bits := present >> at & (1 << part) - 1)
        ]
        is_tree = part > 1 and present.bit_count() > _WIDTH
        key = (start, present, unsure & present)
        if is_tree and len(parts) == 1:
            return self._class(step, *parts[0])
        if key in self._classes:
            return self._classes[key]
        bases = [self._class(step, *each) for each in parts] if is_tree else []
        name = f"_{camel_case(step.id)}Values"
        if name in self._names.taken or start:
            name += f"_{start}_{span}"
        name = self._classes[key] = self._names.claim(name, step.id)
        self.definitions.append(
            f"{call(f'class {name}', bases)}:\n    pass"
            if bases
            else self._names.typed_dict(name, self._listed(start, present, unsure))
        )
        return name

    def _listed(self, start: int, present: int, unsure: int) -> dict[str, str]:
        fields = {}
        while lowest := present & -present:
            key, spelt = self._fields[start + lowest.bit_length() - 1]
            fields[key] = self._names.optional(spelt) if unsure & lowest else spelt
            present ^= lowest
        return fields


class TypedParts(NamedTuple):
    before: str  # what stands above the machine's class
    base: str  # the class that it derives from
    members: list[str]  # its last members
    after: str  # what follows the mark, which a stored run does not load


def _reachable_steps(workflow: Workflow, others: Mapping[str, Workflow]) -> list[Step]:
    """Its steps and those of all that it calls. None at all if one of those is unknown."""
    found = [workflow]
    for each in found:
        is_chosen_later = any(step.callee_from for step in each.steps.values())
        if is_chosen_later or not others.keys() >= {*each.callees}:
            return []
        found += [others[name] for name in each.callees if others[name] not in found]
    return [step for each in found for step in each.steps.values()]


def typed_parts(
    workflow: Workflow, others: Mapping[str, Workflow], typing_names: set[str]
) -> TypedParts:
    """Write all of a module's typed parts, adding what they use from `typing` to `typing_names`."""
    steps = _reachable_steps(workflow, others)
    interface = Interface(workflow, typing_names, steps)
    name, names = interface.machine, interface.names
    typing_names |= {"Literal", "TYPE_CHECKING"}
    # Inside a call, the step, the values and the choices' classes are the callee's.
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
    at_stops = ANSWERS_TO_STOPS if steps else ()
    shape.append(_words(_answers(steps, "agent")))
    shape.append(_words([*_answers(steps, "person"), *at_stops]))
    outputs = {key: names.read(key, of) for key, of in workflow.outputs.items()}
    run = [step, f'"{name}Handlers"']
    after = [
        f"{name}Step = Literal{block('[]', list(map(literal, workflow.steps)))}",
        *names.records,
        *own_values,
        names.typed_dict(interface.outputs, outputs),
        *interface.definitions,
        _aliases(interface, run, shape, interface.senders if steps else []),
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
    # A chain of thousands of `|` is too deep for Python's parser.
    if len(classes) > 100:
        middle = len(classes) // 2
        halves = (
            indented(_union(each)) for each in (classes[:middle], classes[middle:])
        )
        return "\n| ".join(f"(\n{half}\n)" for half in halves)
    line = " | ".join(classes) or "str"
    return line if len(line) < LINE_LENGTH - 8 else "\n| ".join(classes)


def _run_values(interface: Interface) -> str:
    """Define the type of `run.values`. Only inputs that nothing may unset are required."""
    workflow, names = interface.workflow, interface.names
    fields = {key: names.read(key, of) for key, of in workflow.types.items()}
    edges = (edge for step in workflow.steps.values() for edge in step.edges())
    lost = {key for edge in edges for key in edge.may_set + edge.unsets}
    certain = workflow.inputs.keys() - lost
    for key in fields.keys() - certain:
        fields[key] = names.optional(fields[key])
    return names.typed_dict(interface.values, fields)


def _aliases(
    interface: Interface, run: list[str], shape: list[str], senders: list[list[str]]
) -> str:
    """The types of runs and requests. At run time they are the plain classes, and cost nothing."""
    values, name = StepValues(interface.workflow, interface.names), interface.machine
    checked: list[str] = []
    protocols, shape = [interface.sync_protocol()], [*shape, interface.sync_handlers]
    for own, head in (("Send", "def"), ("Asend", "async def")) if senders else ():
        shape.append(interface.names.claim(f"_{name}{own}", own))
        mark = f"@{interface.names.from_typing('overload')}\n" if senders[1:] else ""
        calls = (
            mark + _stub(f"{head} __call__", each, f'"{name}Run"') for each in senders
        )
        protocols.append(f"class {shape[-1]}(Protocol):\n" + indented("\n".join(calls)))
    own_run = f"{name}Run = sm.typed.Run{block('[]', [*run, *shape])}"
    plain = [
        f"{name}Run = sm.Run[{', '.join(run)}]",
        f"{interface.sync_handlers} = object",
    ]
    for each in interface.signatures:
        checked.append(f"{each.request} = sm.typed.Request[{values.at(each.step)}]")
        plain.append(f"{each.request} = sm.Request")
    return _for_checkers(
        "\n\n".join(
            filter(None, [*values.definitions, "\n".join(checked), *protocols, own_run])
        ),
        "\n".join(plain),
    )


def _free(option: str, inputs: Collection[str]) -> str:
    while option in inputs:  # the input had the name first
        option += "_"
    return option


def _entry_points(interface: Interface) -> list[str]:
    """Write `start` and `run`, and their async forms. Their annotations name later classes, and so are quoted."""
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
    options = [
        "callees: sm.Callees = None",
        f"{jobs}: int | None = None",
        f"{wait}: bool = False",
    ]
    served, aserved = (
        block("()", ["self", f'handlers: "{each}"', *keywords, *options])
        for each in (interface.sync_handlers, f"{machine}Handlers")
    )
    serve = f"run(handlers, callees=callees, jobs={jobs}, wait={wait})"
    return [
        f"def start{block('()', ['self', *keywords])}{returns}\n    return self._{start}",
        f"async def astart{block('()', ['self', *keywords])}{returns}\n    return await self._a{start}",
        f"def run{served}{returns}\n    _run = self._{start}\n    return _run.{serve}",
        f"async def arun{aserved}{returns}\n    _run = await self._a{start}\n    return await _run.a{serve}",
    ]
