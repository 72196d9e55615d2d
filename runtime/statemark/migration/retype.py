"""Converting a call's values to the types of a new version, with the earlier ones that it keeps."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast

from ..engine.compute import is_same
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.heap import Key, read_table
from ..engine.state import Binding
from ..engine.values import validate
from ..errors import Refused
from ..model.types import Type
from ..model.workflow import Workflow

# A person's values, each by the name and the key of the one that it replaces.
Replacements = Mapping[tuple[str, Key], object]

# A binding's other keys say where it came from.
_OF_THE_VALUE = ("raw", "pins", "hashes")


def declaration_of(workflow: Workflow, name: str, binding: Binding) -> Type | None:
    """The type at the place that set the value."""
    step = workflow.steps.get(binding.get("step", ""))
    table = step.declared() if step else workflow.inputs
    return table.get(name) or workflow.types.get(name)


def is_redeclared(old: Workflow, new: Workflow, name: str, binding: Binding) -> bool:
    was, now = (declaration_of(each, name, binding) for each in (old, new))
    return now is not None and not (was is not None and is_same(was, now))


@lru_cache(maxsize=32)
def _redeclared_names(old: Workflow, new: Workflow) -> set[str]:
    places = [(name, "") for name in old.types]
    places += [(name, at) for at, step in old.steps.items() for name in step.declared()]
    return {name for name, at in places if is_redeclared(old, new, name, {"step": at})}


class Retyper:
    """Converts the values of one workflow from one version to another."""

    def __init__(
        self, context: Context, old: Workflow, new: Workflow, given: Replacements
    ) -> None:
        self.context, self.old, self.new, self.given = context, old, new, given
        self.names = _redeclared_names(old, new)
        self._tables: dict[Key, Key] = {}  # those that are converted

    def binding(self, name: str, binding: Binding) -> Work[Binding]:
        """Refuses a value that does not fit."""
        context, new = self.context, self.new
        if not (name in self.names and is_redeclared(self.old, new, name, binding)):
            return binding
        if (name, binding["value"]) in self.given:
            value = self.given[name, binding["value"]]
            kept = {key: v for key, v in binding.items() if key not in _OF_THE_VALUE}
            binding = cast(Binding, kept)
        else:
            value = context.heap.get(binding["value"])
        declared = declaration_of(new, name, binding) or new.types[name]
        pins = binding.get("pins", {})
        return binding | (
            yield from validate(context, name, declared, value, pins, new)
        )

    def bindings(self, table: Key) -> Work[dict[str, Binding]]:
        """Those that fit. A step that reads one of the others stops the run, as it is not set."""
        fitting = {}
        for name, binding in read_table(self.context.heap, table).items():
            try:
                fitting[name] = yield from self.binding(name, binding)
            except Refused:
                continue
        return fitting

    def table(self, table: Key) -> Work[Key]:
        """Convert it, and all the earlier tables that a retry or a correction can restore."""
        # A long run's tables are too deep for recursion.
        pending = [table] if self.names else []
        while pending:
            if pending[-1] in self._tables:
                pending.pop()
            elif earlier := self._earlier(pending[-1]) - self._tables.keys():
                pending += earlier
            else:
                bindings = yield from self.bindings(pending[-1])
                relinked = {name: self._relinked(b) for name, b in bindings.items()}
                self._tables[pending[-1]] = self.context.heap.put(relinked)
        return self._tables.get(table, table)

    def _earlier(self, table: Key) -> set[Key]:
        heap = self.context.heap
        bindings = read_table(heap, table).values()
        joins = (heap.get(each["join"]) for each in bindings if "join" in each)
        holders = (holder for join in joins for holder in _holders_of_values(join))
        before = {each["before"] for each in bindings if "before" in each}
        return before | {holder["values"] for holder in holders}

    def _relinked(self, binding: Binding) -> Binding:
        if "before" in binding:
            binding["before"] = self._tables[binding["before"]]
        if "join" in binding:
            join = self.context.heap.get(binding["join"])
            for holder in _holders_of_values(join):
                holder["values"] = self._tables[holder["values"]]
            binding["join"] = self.context.heap.put(join)
        return binding


def _holders_of_values(join: dict[str, Any]) -> list[dict[str, Any]]:
    """A join's record has the values at the fork, and those that each branch ended with."""
    return [join, *(outcome["frame"] for outcome in join["outcomes"])]
