"""A step that ends its workflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..engine import calls
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.step import Runnable
from ..model.expressions import Computed, reads_of
from ..model.workflow import Use, in_any_form


@dataclass(kw_only=True, eq=False, repr=False)
class Finish(Runnable):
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
            calls.fail(
                context, calls.last_text(context), calls.last_text(context, True)
            )
        else:
            yield from calls.succeed(context, self.values)
