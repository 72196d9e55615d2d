"""A step that chooses by conditions."""

from dataclasses import dataclass
from typing import NamedTuple

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.step import Runnable
from ..engine.values import decide
from ..model.expressions import Expr
from ..model.workflow import Edge


class When(NamedTuple):
    condition: Expr
    goto: str


@dataclass(kw_only=True, eq=False, repr=False)
class Branch(Runnable):
    """Takes the first condition that holds."""

    kind = "branch"

    when: tuple[When, ...]
    otherwise: str

    def conditions(self) -> list[Expr]:
        return [arm.condition for arm in self.when]

    def _edges(self) -> list[Edge]:
        arms = [Edge(arm.goto, "when", (), arm.condition.source) for arm in self.when]
        return [*arms, Edge(self.otherwise, "otherwise")]

    def _reads(self) -> list[str]:
        return [name for arm in self.when for name in arm.condition.names]

    def run(self, context: Context) -> Work[None]:
        holding = (arm.goto for arm in self.when if decide(context, arm.condition))
        context.go(next(holding, self.otherwise))
        yield from ()
