"""A step that computes values."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..engine.compute import compute
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.step import Runnable
from ..model.expressions import Computed, reads_of
from ..model.workflow import Edge, Use, in_any_form


@dataclass(kw_only=True, eq=False, repr=False)
class Set(Runnable):
    """Computes values, all from the values as they were before the step."""

    kind = "set"

    values: Mapping[str, Computed]
    next: str

    def uses(self) -> list[tuple[str, Use]]:
        return in_any_form(self.reads())

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next", tuple(self.values))]

    def _reads(self) -> list[str]:
        return reads_of(self.values)

    def run(self, context: Context) -> Work[None]:
        values = {}
        for name, computed in self.values.items():
            values[name] = yield from compute(
                context, name, self.outputs[name], computed
            )
        context.bind(values, self.next)
        context.go(self.next)
