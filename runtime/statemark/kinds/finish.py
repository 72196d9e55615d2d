"""A step that ends its workflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..engine import stack
from ..engine.arrival import compute
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.kind import Kind
from ..model.expressions import Computed, Constant, Expr, reads_of
from ..model.workflow import Use, in_any_form


@dataclass(kw_only=True, eq=False, repr=False)
class Finish(Kind):
    """Prints its text and ends the call. `values` are outputs that it computes."""

    kind = "finish"
    shows_text = True
    ends = True

    outcome: Literal["success", "failed"] = "success"
    values: Mapping[str, Computed] = field(default_factory=dict)

    def uses(self) -> list[tuple[str, Use]]:
        return in_any_form(reads_of(self.values))

    def _reads(self) -> list[str]:
        return self.text.reads() + reads_of(self.values)

    @property
    def ends_badly(self) -> bool:
        return self.outcome == "failed"

    def run(self, context: Context) -> Work[None]:
        if self.ends_badly:
            stack.fail(context, self._said(context), self._said(context, whole=True))
            return
        outputs = {}
        for name, declared in context.workflow.outputs.items():
            is_set = name in context.bindings
            by_name = Expr(name, (name,)) if is_set else Constant(declared.default)
            computed = self.values.get(name, by_name)
            outputs[name] = yield from compute(context, name, declared, computed)
        # The run's last text is rendered when it is shown.
        text = self._said(context) if context.call["caller"] else ""
        yield from stack.succeed(context, outputs, text)

    def _said(self, context: Context, whole: bool = False) -> str:
        from ..engine.render import render

        why = context.cursor.feedback if self.ends_badly else ""
        return "\n\n".join(filter(None, [why, render(context, self.text, whole=whole)]))
