"""The compiler's view of a workflow: the runtime's model, with source positions and diagnostics."""

import ast
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from statemark.model.expressions import Expr
from statemark.model.text import Hole, Var
from statemark.model.types import Type
from statemark.model.workflow import Step, Workflow

from .diagnostics import Diagnostic, Place, as_line, suggestion
from .scripts.source import ScriptSource

KeyPath = tuple[str | int, ...]
# Keys are located only when there is something to say about them.
Where = Place | KeyPath
_MOST_COMPARISONS = 300_000
# Donna runs a file with these mistakes, so in its spelling they are warnings.
_TOLERATED_BY_DONNA = (
    *("unset-value", "script-syntax", "script-folder", "not-a-variable"),
    "unknown-interpreter",
)
# The words before the command of a step whose author wrote no choice.
WHEN_DONE, TO_APPROVE = "When it is done", "To approve"


# The kinds of edge that are taken when something has gone wrong.
FAILURE_KINDS = ("failure", "code", "exhausted", "deadline", "conflict")


class Operand(NamedTuple):
    """A part of an expression that is used as true or false."""

    code: str
    type: Type
    value: str | None  # the value that it is, or is an item or field of
    is_list: bool = False  # given to `all` or `any`, so `type` is that of its items


@dataclass
class Expression(Expr):
    """An expression with its syntax tree, and its Python once the types are known."""

    key: KeyPath = ()
    tree: Any = field(default=None, compare=False, repr=False)
    code: str = ""
    is_dynamic: bool = False  # a type checker can't know its type
    # The values that `is_set` shows to be set, by its outcome as a condition.
    set_if_true: frozenset[str] = frozenset()
    set_if_false: frozenset[str] = frozenset()
    # Its parts that are always used as true or false, and those that are if the whole is.
    inner_operands: list[Operand] = field(default_factory=list, compare=False)
    outer_operands: list[Operand] = field(default_factory=list, compare=False)


def syntax_of(expression: Expr) -> ast.expr:
    """Python's own tree of a valid expression."""
    with warnings.catch_warnings(action="ignore"):  # of an unknown escape in a text
        return ast.parse(f"({expression.source}\n)", mode="eval").body


class Mention(NamedTuple):
    """A place that reads a value."""

    name: str
    use: Literal[
        "text", "fetch", "script", "script-fetch", "arithmetic", "expression", "is-set"
    ]
    where: Where


@dataclass
class Origin:
    """The source positions of one section, and the steps and values that it refers to."""

    heading: Place
    locate: Callable[[KeyPath], Place | None] = lambda _: None
    allow: tuple[str, ...] = ()
    is_labelled_start: bool = False
    jumps: list[tuple[str, Where]] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    # The mentions that need no value: those inside a `when` that tests it, and those with a default.
    guarded: list[Mention] = field(default_factory=list)
    defaults: list[tuple[Var, Mention]] = field(default_factory=list)
    expressions: list[Expression] = field(default_factory=list)
    script: ScriptSource | None = None
    # What a `verify` reads, once the answer's values are set.
    verified: list[Mention] = field(default_factory=list)
    # What stands for a key outside the config block, such as an arrow.
    places: dict[KeyPath, Place] = field(default_factory=dict)
    # Unknown keys that were read as the nearest known one, which proves nothing.
    guessed: list[KeyPath] = field(default_factory=list)

    def mention(self, mention: Mention, hole: Hole) -> None:
        self.mentions.append(mention)
        if isinstance(hole, Var) and hole.default is not None:
            self.defaults.append((hole, mention))

    def at(self, where: Where = ()) -> Place:
        """The position of a key, or else of the section's heading."""
        if isinstance(where, Place):
            return where
        found = self.places.get(where) or (self.locate(where) if where else None)
        return found or self.heading


@dataclass
class Document:
    """One workflow file, as the reader leaves it and the checks complete it.

    Reading goes on after a mistake. The flags say what the mistake made unknown, so that
    later checks don't report its consequences as further mistakes.
    """

    file: str
    sources: dict[str, str]  # the text of this file, and of each that it includes
    workflow: Workflow
    head: Origin
    origins: dict[str, Origin] = field(default_factory=dict)
    # By the id of the step that each undoes.
    undos: dict[str, tuple[Step, Origin]] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)  # ids of steps too broken to read
    unread_words: set[str] = field(default_factory=set)  # the names under unknown keys
    clashes: set[Place] = field(default_factory=set)  # where a sibling's name is set
    is_plain: bool = False
    is_donna: bool = False  # its fences are marked `donna`, so it runs as Donna runs it
    has_brief: bool = False
    agent: dict[str, Any] = field(default_factory=dict)  # its agent steps' defaults
    session_roles: dict[str, str | None] = field(default_factory=dict)
    has_graph: bool = True  # every kind and transition is known
    has_lost_values: bool = False  # something broken may have set values
    has_signature: bool = True  # its inputs and outputs were read
    diagnostics: list[Diagnostic] = field(default_factory=list)
    stage: Literal["read", "checked alone", "checked"] = "read"
    _comparisons: int = 0

    def report(
        self,
        code: str,
        origin: Origin,
        where: Where,
        message: str,
        hint: str | None = None,
        path: tuple[str, ...] = (),
        is_tolerated: bool = False,
    ) -> None:
        """Add a diagnostic, unless `allow` lifts it or it is about a key that was guessed."""
        if where in origin.guessed:
            return
        if code not in origin.allow and code not in self.head.allow:
            is_tolerated |= self.is_donna and code in _TOLERATED_BY_DONNA
            self.diagnostics.append(
                Diagnostic(origin.at(where), code, message, hint, path, is_tolerated)
            )

    def skip_path_checks(self) -> None:
        """Note that a mistake hides both transitions and values."""
        self.has_graph, self.has_lost_values = False, True

    def all_origins(self) -> list[Origin]:
        return [self.head, *self.origins.values()]

    def diagnostic_lines(self) -> list[str]:
        return [as_line(each.to_json()) for each in self.diagnostics]

    def has_error_at(self, place: Place) -> bool:
        return any(each.is_error and each.place == place for each in self.diagnostics)

    def suggest(self, word: str, known: Any, otherwise: str) -> str | None:
        """A "Did you mean" hint. The search is quadratic, so it stops after a budget."""
        self._comparisons += len(known)
        return (
            suggestion(word, known, otherwise)
            if self._comparisons < _MOST_COMPARISONS
            else otherwise
        )
