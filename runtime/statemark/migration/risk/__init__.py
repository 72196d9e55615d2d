"""Which differences between two versions of a program are risky. See docs/reference/review.md.

`dependencies` works back from each guard and irreversible step to all that feeds it. A change
is risky if it touches such a step (`guards`), what feeds one (`edits`) or the way to one
(`routes`), or if it brings a new way to an undo (`undos`) or more `tools` for an agent.
`renames` pairs steps first, so that a new name alone is no change.
"""

from collections.abc import Iterator

from ...model.workflow import Workflow
from ..versions import substance
from .dependencies import Dependencies, Program
from .edits import feeder_risks, renamed_branch_risks
from .guards import Risk, guard_risks, guarded_workflows, is_altered, unpassed
from .renames import find_renames, renamed
from .tools import tool_risks
from .undos import undo_risks

__all__ = [
    "Dependencies",
    "Risk",
    "is_altered",
    "program_risks",
    "risks_in",
    "substance",
    "unpassed",
]


def program_risks(
    before: Program, after: Program, callers: Program | None = None
) -> Iterator[tuple[str, Risk]]:
    """Each risk, with the name of its workflow.

    `callers` are workflows outside the program that may call it by `workflow_from`.
    """
    renames = {
        name: _new_names(old, after[name])
        for name, old in before.items()
        if name in after
    }
    before = {name: renamed(old, renames.get(name, {})) for name, old in before.items()}
    dependencies = Dependencies(
        {**(callers or {}), **before}, {**(callers or {}), **after}
    )
    for name, risk in risks_in(dependencies):
        if name in before or name in after:
            yield name, risk
    for name, own in renames.items():
        for risk in renamed_branch_risks(
            after[name], own.values(), dependencies.feeders[name]
        ):
            yield name, risk


def _new_names(old: Workflow, new: Workflow) -> dict[str, str]:
    """The renames that are mere wording: a run keeps no passes, actions or visits under the old name."""
    return {
        was: now
        for was, now in find_renames(old, new).items()
        if not (step := old.steps[was]).is_guard
        and not step.irreversible
        and step.max_visits is None
    }


def risks_in(dependencies: Dependencies) -> Iterator[tuple[str, Risk]]:
    """The risks between the two programs, each with the name of its workflow."""
    before, after = dependencies.programs
    were, now = (
        {name: each.workflow for name, each in program.items()}
        for program in dependencies.programs
    )
    guarded = guarded_workflows(were)
    for name in dependencies.feeders:
        old, new = before.get(name), after.get(name)
        found = [
            *guard_risks(
                old.workflow if old else None, new.workflow if new else None, guarded
            ),
            *(feeder_risks(old, new, dependencies.feeders) if new else ()),
        ]
        yield from ((name, risk) for risk in dict.fromkeys(found))
    yield from tool_risks(were, now)
    yield from undo_risks(dependencies)
