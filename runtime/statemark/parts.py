"""The parts that workflows are made of.

Generated classes are written in these parts, and the compiler reads Markdown into the
same ones, so whatever inspects a workflow takes it from either side. Nothing changes a
part once it is built. They are not frozen only because a large module would load slower.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from .records import entity, record
from .text import Fetch, Goto, Script, Text, Var

NO_DEFAULT: Any = ...
# How a script gets a value: as bare shell words, or with its line ends.
Use = Literal["word", "whole"]


@record
class Type:
    """The declaration of a value."""

    kind: str
    _: KW_ONLY
    values: tuple[str, ...] = ()
    items: "Type | None" = None
    fields: Mapping[str, "Type"] | None = None
    min: float | None = None
    max: float | None = None
    pattern: str | None = None
    fetch: tuple[str, ...] = ()
    of: str | None = None
    tag: str | None = None
    scripts: bool = True
    default: Any = NO_DEFAULT
    help: str = ""

    @property
    def required(self) -> bool:
        return self.default is NO_DEFAULT

    def walk(self) -> Iterator["Type"]:
        """This type and all the types inside it."""
        yield self
        for inner in (self.items, *(self.fields or {}).values()):
            if inner:
                yield from inner.walk()

    def holds(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.walk())


STR = Type("str")
JSON = Type("json")


@dataclass(repr=False)
class Expr:
    """An expression. `method` takes the values in `reads`; a bare name needs none."""

    source: str
    reads: tuple[str, ...] = ()
    method: Callable[..., object] | None = field(
        default=None, compare=False, repr=False
    )
    # Kept only where the callee is chosen at run time, to see whether it fits.
    type: Type | None = None

    @property
    def is_name(self) -> bool:
        return self.reads == (self.source,)


class Constant(NamedTuple):
    value: Any


Computed = Expr | Constant


class When(NamedTuple):
    condition: Expr
    goto: str


class Rule(NamedTuple):
    require: Expr
    message: str
    layer: Literal["validation", "business"] = "business"
    blame: str | None = None


class Edge(NamedTuple):
    """A transition, and the values that are set when a run takes it."""

    target: str
    kind: Literal[
        "choice", "next", "success", "failure", "code", "when", "otherwise", "exhausted"
    ]
    sets: tuple[str, ...] = ()
    label: str = ""  # the exit code, or the condition


def _reads(computed: Mapping[str, Computed]) -> list[str]:
    return [
        name
        for each in computed.values()
        if isinstance(each, Expr)
        for name in each.reads
    ]


def _in_any_form(names: list[str]) -> list[tuple[str, Use]]:
    return [(name, use) for name in names for use in ("word", "whole")]


def _script_uses(
    script: Script | None, env: Mapping[str, str]
) -> list[tuple[str, Use]]:
    uses: list[tuple[str, Use]] = [(name, "whole") for name in env.values()]
    for hole in script or ():
        if isinstance(hole, Var | Fetch):
            is_word = isinstance(hole, Fetch) or hole.form == "word"
            uses.append((hole.name, "word" if is_word else "whole"))
    return uses


NO_TEXT = Text()


@entity
class Step:
    """What all kinds share. `outputs` declares the values that the step sets."""

    kind: ClassVar[str]

    id: str
    title: str
    text: Text = NO_TEXT
    outputs: Mapping[str, Type] = field(default_factory=dict)
    irreversible: bool = False
    max_visits: int | None = None
    goto_on_exhausted: str | None = None

    def edges(self) -> list[Edge]:
        edges = self._edges()
        if self.goto_on_exhausted is not None:
            edges.append(Edge(self.goto_on_exhausted, "exhausted"))
        return edges

    def targets(self) -> list[str]:
        return list(dict.fromkeys(edge.target for edge in self.edges()))

    def reads(self) -> list[str]:
        """The values that the step shows or works with."""
        return list(dict.fromkeys(self._reads()))

    def declared(self) -> Mapping[str, Type]:
        """Every value that the step can set."""
        return self.outputs

    def uses(self) -> list[tuple[str, Use]]:
        """The values that the step acts on or passes on, and in which form."""
        return _in_any_form(self.reads()) if self.irreversible else []

    def _edges(self) -> list[Edge]:
        return []

    def _reads(self) -> list[str]:
        return self.text.reads()

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"


class Waiting(Step):
    """A step that waits for one of the choices in its text."""

    @cached_property
    def choices(self) -> dict[str, dict[str, Type]]:
        """Each target, with the outputs that come with it."""
        return {
            goto.target: {
                name: declared
                for name, declared in self.outputs.items()
                if goto.outputs is None or name in goto.outputs
            }
            for goto in self.text
            if isinstance(goto, Goto)
        }

    def _edges(self) -> list[Edge]:
        return [Edge(to, "choice", tuple(sets)) for to, sets in self.choices.items()]


class RequestAction(Waiting):
    kind = "request_action"


class AskHuman(Waiting):
    kind = "ask_human"


@entity
class RunScript(Step):
    """Runs a script and goes on by its exit code."""

    kind = "run_script"

    script: Script
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    retries: int = 0
    retry_delay: float = 1
    save_stdout_to: str | None = None
    save_stderr_to: str | None = None
    goto_on_success: str
    goto_on_failure: str
    goto_on_code: Mapping[int, str] = field(default_factory=dict)

    @property
    def saved(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.save_stdout_to, self.save_stderr_to)))

    def declared(self) -> Mapping[str, Type]:
        return {**dict.fromkeys(self.saved, STR), **self.outputs}

    def uses(self) -> list[tuple[str, Use]]:
        return _script_uses(self.script, self.env)

    def _edges(self) -> list[Edge]:
        codes = self.goto_on_code.items()
        return [
            Edge(self.goto_on_success, "success", (*self.saved, *self.outputs)),
            *(Edge(target, "code", self.saved, str(code)) for code, target in codes),
            Edge(self.goto_on_failure, "failure", self.saved),
        ]

    def _reads(self) -> list[str]:
        return [*self.script.reads(), *self.env.values()]


@entity
class Output(Step):
    """Prints its text and goes on."""

    kind = "output"

    next: str

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next")]


@entity
class Branch(Step):
    """Takes the first condition that holds."""

    kind = "branch"

    when: tuple[When, ...]
    otherwise: str

    def _edges(self) -> list[Edge]:
        arms = [Edge(arm.goto, "when", (), arm.condition.source) for arm in self.when]
        return [*arms, Edge(self.otherwise, "otherwise")]

    def _reads(self) -> list[str]:
        return [name for arm in self.when for name in arm.condition.reads]


@entity
class Set(Step):
    """Computes values, all from the values as they were before the step."""

    kind = "set"

    values: Mapping[str, Computed]
    next: str

    def uses(self) -> list[tuple[str, Use]]:
        return _in_any_form(self.reads())

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next", tuple(self.values))]

    def _reads(self) -> list[str]:
        return _reads(self.values)


@entity
class Gate(Step):
    """Lets the run on only if its rules hold and its script succeeds."""

    kind = "gate"

    rules: tuple[Rule, ...] = ()
    script: Script | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    retries: int = 2
    retry_delay: float = 1
    next: str

    def script_reads(self) -> list[str]:
        return [*self.script.reads(), *self.env.values()] if self.script else []

    def uses(self) -> list[tuple[str, Use]]:
        return _script_uses(self.script, self.env)

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next")]

    def _reads(self) -> list[str]:
        ruled = [name for rule in self.rules for name in rule.require.reads]
        return ruled + self.script_reads()


@entity
class Call(Step):
    """Runs a workflow on the call stack. `values` are the callee's inputs."""

    kind = "call"

    workflow: str | None = None
    workflow_from: str | None = None
    values: Mapping[str, Computed] = field(default_factory=dict)
    for_each: Mapping[str, Computed] = field(default_factory=dict)  # one entry at most
    save: Mapping[str, str] = field(default_factory=dict)
    save_failed_to: str | None = None
    save_error_to: str | None = None
    goto_on_success: str
    goto_on_failure: str | None = None

    def uses(self) -> list[tuple[str, Use]]:
        return _in_any_form(self.reads())

    def _edges(self) -> list[Edge]:
        error = (self.save_error_to,) if self.save_error_to else ()
        collected = (self.save_failed_to, *error) if self.save_failed_to else ()
        edges = [Edge(self.goto_on_success, "success", (*self.save, *collected))]
        if self.goto_on_failure is not None:
            edges.append(Edge(self.goto_on_failure, "failure", error))
        return edges

    def _reads(self) -> list[str]:
        chosen = [self.workflow_from] if self.workflow_from else []
        return chosen + _reads(self.values) + _reads(self.for_each)


@entity
class Finish(Step):
    """Prints its text and ends the call. `values` are outputs that it computes."""

    kind = "finish"

    outcome: Literal["success", "failed"] = "success"
    values: Mapping[str, Computed] = field(default_factory=dict)

    def uses(self) -> list[tuple[str, Use]]:
        return _in_any_form(_reads(self.values))

    def _reads(self) -> list[str]:
        return self.text.reads() + _reads(self.values)


@entity
class Workflow:
    """A whole workflow. A generated class fills `steps` from its members."""

    name: str
    title: str
    description: Text = NO_TEXT
    tags: tuple[str, ...] = ()
    start: str
    inputs: Mapping[str, Type] = field(default_factory=dict)
    outputs: Mapping[str, Type] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)

    @cached_property
    def types(self) -> dict[str, Type]:
        """Each value of the workflow, as it is first declared."""
        types = dict(self.inputs)
        for step in self.steps.values():
            for name, declared in step.declared().items():
                types.setdefault(name, declared)
        return types

    @cached_property
    def callees(self) -> list[str]:
        calls = (step for step in self.steps.values() if isinstance(step, Call))
        return list(dict.fromkeys(call.workflow for call in calls if call.workflow))

    @cached_property
    def guarded_paths(self) -> set[str]:
        """The values that hold paths and that an irreversible step reads."""
        steps = (step for step in self.steps.values() if step.irreversible)
        return {
            name
            for step in steps
            for name in step.reads()
            if self.types.get(name, STR).holds("path")
        }

    @cached_property
    def uses(self) -> dict[str, set[Use]]:
        """For each value that may reach a script or an action, the forms in which it may."""
        uses: dict[str, set[Use]] = {}
        for step in self.steps.values():
            for name, use in step.uses():
                uses.setdefault(name, set()).add(use)
        for name in self.outputs:
            uses[name] = {"word", "whole"}
        return uses

    @property
    def summary(self) -> str:
        """The first paragraph of the description, on one line."""
        text = "".join(piece for piece in self.description if isinstance(piece, str))
        return " ".join(text.split("\n\n")[0].split()) or self.title
