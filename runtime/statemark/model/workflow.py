"""A workflow, and what all its steps have in common.

Generated classes are written in these parts, and the compiler reads Markdown into the
same ones, so whatever inspects a workflow takes it from either side. Nothing changes a
part once it is built. Ask a step or an edge what it is, and don't test its class.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, get_args

from .expressions import Expr
from .text import Goto, If, Text
from .types import STR, Type

NO_TEXT = Text()
DONE, FAIL = "done", "fail"  # how a branch ends. They name no step
# How a script gets a value: as bare shell words, or with its line ends.
Use = Literal["word", "whole"]


def in_any_form(names: Iterable[str]) -> list[tuple[str, Use]]:
    return [(name, use) for name in names for use in ("word", "whole")]


class Edge(NamedTuple):
    """A transition, and the values that are set when a run takes it."""

    target: str
    kind: Literal[
        "choice",
        "next",
        "success",
        "failure",
        "code",
        "when",
        "otherwise",
        "exhausted",
        "deadline",
        "conflict",
        "branch",
    ]
    sets: tuple[str, ...] = ()
    label: str = ""  # the exit code, or the condition
    is_checked: bool = False  # a run that takes it has passed a gate or a person
    checks: tuple[str, ...] = ()  # the values that these have seen
    may_set: tuple[str, ...] = ()  # those that a join sets anew, or else unsets
    unsets: tuple[str, ...] = ()  # the outputs of a step that has failed


@dataclass(kw_only=True, eq=False, repr=False)
class Step:
    """What all kinds share. `outputs` declares the values that the step sets."""

    kind: ClassVar[str]
    # Who must answer before a run goes on.
    waits_for: ClassVar[Literal["agent", "person"] | None] = None
    shows_text: ClassVar[bool] = False
    is_guard: ClassVar[bool] = False  # it may stand before an irreversible step
    is_function: ClassVar[bool] = False  # it waits, but for the application's code
    ends: ClassVar[bool] = False
    afterword: ClassVar[str] = ""  # what is said below its text

    id: str
    title: str
    text: Text = NO_TEXT
    outputs: Mapping[str, Type] = field(default_factory=dict)
    irreversible: bool = False
    max_visits: int | None = None
    renewed_by: tuple[str, ...] = ()  # the steps at which its visits count anew
    goto_on_exhausted: str | None = None
    deadline: float | None = None  # in seconds from its entry
    goto_on_deadline: str | None = None
    worktree: bool = False  # each of its branches or items gets a git worktree
    goto_on_conflict: str | None = None
    undo: str | None = None  # the step that takes this one back
    undoes: str | None = None
    may_lack: tuple[str, ...] = ()  # the values that its script may start without
    branch_of: str | None = None  # its fork. Its exits, `done` and `fail`, are no steps
    model: str | None = None
    tools: tuple[str, ...] | None = None  # None is no limit
    agent_timeout: float | None = None  # for one attempt
    effort: Literal["low", "medium", "high"] | None = None
    role: str | None = None  # says which agent does it
    session: str | None = None  # the steps that name it share one conversation

    def edges(self) -> list[Edge]:
        edges = [] if self.branch_of else self._edges()
        if self.goto_on_conflict is not None:  # it sets what a success does
            success = next(each for each in edges if each.kind == "success")
            edges.append(
                success._replace(target=self.goto_on_conflict, kind="conflict")
            )
        if self.goto_on_exhausted is not None:
            edges.append(Edge(self.goto_on_exhausted, "exhausted"))
        if self.goto_on_deadline is not None:
            edges.append(Edge(self.goto_on_deadline, "deadline"))
        return edges

    def exits(self) -> list[Edge]:
        """The ways in which a visit can end."""
        return self._edges()

    def targets(self) -> list[str]:
        return list(dict.fromkeys(edge.target for edge in self.edges()))

    def reads(self) -> list[str]:
        """The values that the step shows or works with."""
        return list(dict.fromkeys(self._reads()))

    def declared(self) -> Mapping[str, Type]:
        """Every value that the step can set."""
        return self.outputs

    def uses(self) -> list[tuple[str, Use]]:
        """The values that the step gives to a script or passes on, and in which form."""
        return []

    @cached_property
    def choices(self) -> dict[str, dict[str, Type]]:
        """Each target that an answer may lead to, with the outputs that come with it."""
        return {
            goto.target: {
                name: declared
                for name, declared in self.outputs.items()
                if goto.outputs is None or name in goto.outputs
            }
            for goto in self.text
            if isinstance(goto, Goto)
        }

    @cached_property
    def choice_names(self) -> dict[str, str]:
        """The target of each choice, by its name."""
        return {goto.word: goto.target for goto in self.text if isinstance(goto, Goto)}

    @cached_property
    def shared_targets(self) -> set[str]:
        """The targets of more than one choice."""
        targets = [*self.choice_names.values()]
        return {each for each in targets if targets.count(each) > 1}

    def named_choices(self) -> dict[str, Mapping[str, Type]]:
        """The outputs that come with each choice, by its name."""
        return {name: self.choices[to] for name, to in self.choice_names.items()}

    def choice_named(self, word: str) -> str | None:
        """The name of the choice that a word takes. A target does, unless choices share it."""
        if word in self.choice_names:
            return word
        names = [name for name, to in self.choice_names.items() if to == word]
        return names[0] if len(names) == 1 else None

    @cached_property
    def has_live_text(self) -> bool:
        return self.shows_text and self.text.is_live()

    @property
    def running(self) -> "Step":
        """The step that the engine runs: for one with `for_each`, a call of each item."""
        return self

    def narrowed(self, workflow: "Workflow") -> "Workflow":
        """The workflow as one item of this step's `for_each` sees it."""
        return workflow

    @property
    def callee(self) -> str | None:
        """The workflow that it calls by name."""
        return None

    @property
    def callee_from(self) -> str | None:
        """The value that names the workflow that it calls."""
        return None

    @property
    def awaited_event(self) -> str | None:
        """The name of the event from outside that it waits for."""
        return None

    @property
    def ends_badly(self) -> bool:
        return False

    @property
    def has_script(self) -> bool:
        return False

    @property
    def acts(self) -> bool:
        """Whether it has a script or a function do its work."""
        return self.is_function or (self.has_script and not self.is_guard)

    @property
    def script_is_irreversible(self) -> bool:
        return self.irreversible and not self.is_guard  # a `verify` may run again

    def conditions(self) -> list[Expr]:
        """The expressions whose truth it takes."""
        return [piece.expr for piece in self.text if isinstance(piece, If)]

    def _edges(self) -> list[Edge]:
        return [Edge(to, "choice", tuple(sets)) for to, sets in self.choices.items()]

    def _reads(self) -> list[str]:
        return self.text.reads()

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"


@dataclass(kw_only=True, eq=False, repr=False)
class Workflow:
    """A whole workflow. A generated class fills `steps` from its members."""

    name: str
    title: str
    description: Text = NO_TEXT
    brief: Text = NO_TEXT  # standing instructions, shown once above a waiting step
    tags: tuple[str, ...] = ()
    # For diagrams: each heading that stands above steps, with those steps.
    groups: tuple[tuple[str, tuple[str, ...]], ...] = ()
    worktree: bool = False  # a run that starts with it gets a git worktree
    start: str
    inputs: Mapping[str, Type] = field(default_factory=dict)
    outputs: Mapping[str, Type] = field(default_factory=dict)
    max_shown: int | None = None  # the setting, as it was when compiled
    # Modules of earlier releases have neither of these, and Donna's spelling only the first.
    unsets_on_failure: bool = False  # a step that fails unsets its outputs
    strict_values: bool = (
        False  # a script gets no unset value, and a saved line no line end
    )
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
    def running(self) -> dict[str, Step]:
        """Each step as the engine runs it."""
        return {name: step.running for name, step in self.steps.items()}

    def for_item(self, step: str) -> "Workflow":
        if step in self.steps and step not in self._narrowed:
            self._narrowed[step] = self.steps[step].narrowed(self)
        return self._narrowed.get(step, self)

    @cached_property
    def _narrowed(self) -> dict[str, "Workflow"]:
        return {}

    @cached_property
    def callees(self) -> list[str]:
        names = (step.callee for step in self.steps.values())
        return list(dict.fromkeys(filter(None, names)))

    @cached_property
    def needs_git(self) -> bool:
        """Whether a step of it forks into worktrees."""
        return any(step.worktree for step in self.steps.values())

    @cached_property
    def renewed_at(self) -> dict[str, list[str]]:
        """For a step, those whose visits are counted anew once the run passes it."""
        renewed: dict[str, list[str]] = {}
        for step in self.steps.values():
            for entrance in step.renewed_by:
                renewed.setdefault(entrance, []).append(step.id)
        return renewed

    @cached_property
    def has_live_brief(self) -> bool:
        return self.brief.is_live() or bool(self.brief.reads())

    def acted_on(self, step: Step) -> list[str]:
        """What an irreversible step reads. An agent goes by the brief as well."""
        is_briefed = step.waits_for or not (step.has_script or step.is_function)
        return step.reads() + (self.brief.reads() if is_briefed else [])

    @cached_property
    def guarded_paths(self) -> set[str]:
        """The values that hold paths and that an irreversible step reads."""
        steps = (step for step in self.steps.values() if step.irreversible)
        return {
            name
            for step in steps
            for name in self.acted_on(step)
            if self.types.get(name, STR).holds("path")
        }

    @cached_property
    def uses(self) -> dict[str, set[Use]]:
        """For each value that may reach a script or an action, the forms in which it may."""
        uses: dict[str, set[Use]] = {}
        for step in self.steps.values():
            acted_on = (
                self.acted_on(step) if step.irreversible and step.shows_text else []
            )
            for name, use in step.uses() + in_any_form(acted_on):
                uses.setdefault(name, set()).add(use)
        for name in self.outputs:
            uses[name] = {"word", "whole"}
        return uses

    @property
    def summary(self) -> str:
        """The first paragraph of the description, on one line."""
        text = "".join(piece for piece in self.description if isinstance(piece, str))
        return " ".join(text.split("\n\n")[0].split()) or self.title


Status = Literal[
    "running",
    "waiting",
    "needs_person",
    "sleeping",
    "parked",
    "interrupted",
    "finished",
    "failed",
    "aborted",
]
STATUSES: tuple[str, ...] = get_args(Status)
