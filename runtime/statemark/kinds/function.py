"""A step that one of the application's functions performs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..engine import stack
from ..engine.arrival import admit_all
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.kind import Kind
from ..engine.state import Binding
from ..model.types import STR, Type
from ..model.workflow import Edge, Use


@dataclass(kw_only=True, eq=False, repr=False)
class Function(Kind):
    """Waits for the handler of its name, which gets the values in `takes` and no others."""

    kind = "function"
    is_function = True

    takes: tuple[str, ...] = ()
    retries: int = 2
    retry_delay: float | None = None  # by default, that of `run`
    save_error_to: str | None = None
    goto_on_success: str
    goto_on_failure: str | None = None

    def declared(self) -> Mapping[str, Type]:
        return {**dict.fromkeys(self._errors, STR), **self.outputs}

    def uses(self) -> list[tuple[str, Use]]:
        return [(name, "whole") for name in self.takes]

    @property
    def _errors(self) -> tuple[str, ...]:
        return (self.save_error_to,) if self.save_error_to else ()

    def _edges(self) -> list[Edge]:
        edges = [Edge(self.goto_on_success, "success", tuple(self.outputs))]
        if self.goto_on_failure is not None:
            edges.append(Edge(self.goto_on_failure, "failure", self._errors))
        return edges

    def _reads(self) -> list[str]:
        return list(self.takes)

    def run(self, context: Context) -> Work[None]:
        context.cursor.status = "waiting"
        context.issue_ticket()
        yield from ()

    def arguments(self, context: Context) -> dict[str, Any]:
        """As a gate's rules saw them: a script's saved output has no final line ends."""
        return {
            name: value.rstrip("\n") if context.bindings[name].get("raw") else value
            for name, value in context.read(self.takes).items()
        }

    def succeed(self, context: Context, given: Mapping[str, Any]) -> Work[None]:
        owner = f"The function of `{self.id}`"
        values = yield from admit_all(context, self.outputs, given, owner)
        context.log("function", succeeded=True)
        context.bind(values, self.goto_on_success)
        context.go(self.goto_on_success)

    def fail(self, context: Context, error: str) -> None:
        context.log("function", succeeded=False, message=error[:1000])
        told = f"The step `{self.id}` failed: {error}"
        if self.goto_on_failure is None:
            stack.fail(context, told, told)
            return
        saved = dict.fromkeys(self._errors, Binding(value=context.heap.put(error)))
        following = context.workflow.steps[self.goto_on_failure]
        is_shown = self.save_error_to in following.text.reads(only_shown=True)
        context.bind(saved, following.id)
        context.go(following.id, "" if is_shown else told)
