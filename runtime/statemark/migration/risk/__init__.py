"""Which differences between two versions of a program are risky. See docs/review.md."""

from collections.abc import Iterator

from ...model.workflow import Workflow
from ..versions import substance
from .dependencies import Feeding, Program
from .edits import feeder_risks, renamed_branch_risks
from .guards import Risk, guard_risks, guarded_workflows, is_altered, unpassed
from .renames import find_renames, renamed
from .tools import tool_risks
from .undos import undo_risks

__all__ = [
    "Feeding",
    "Risk",
    "is_altered",
    "program_risks",
    "risks",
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
    feeding = Feeding({**(callers or {}), **before}, {**(callers or {}), **after})
    for name, risk in risks_in(feeding):
        if name in before or name in after:
            yield name, risk
    for name, own in renames.items():
        for risk in renamed_branch_risks(
            after[name], own.values(), feeding.feeders[name]
        ):
            yield name, risk


def _new_names(old: Workflow, new: Workflow) -> dict[str, str]:
    """A new name is wording, unless a run keeps passes, actions or visits under the old one."""
    return {
        was: now
        for was, now in find_renames(old, new).items()
        if not (step := old.steps[was]).is_guard
        and not step.irreversible
        and step.max_visits is None
    }


def risks_in(feeding: Feeding) -> Iterator[tuple[str, Risk]]:
    """The risks between the two programs of `feeding`."""
    before, after = feeding.programs
    were, now = (
        {name: each.workflow for name, each in program.items()}
        for program in feeding.programs
    )
    guarded = guarded_workflows(were)
    for name in feeding.feeders:
        old, new = before.get(name), after.get(name)
        found = [
            *guard_risks(
                old.workflow if old else None, new.workflow if new else None, guarded
            ),
            *(feeder_risks(old, new, feeding.feeders) if new else ()),
        ]
        yield from ((name, risk) for risk in dict.fromkeys(found))
    yield from tool_risks(were, now)
    yield from undo_risks(feeding)


def risks(
    old: Workflow | None, new: Workflow | None, callees: Program | None = None
) -> Iterator[Risk]:
    """The risks in one workflow. None stands for one that is not there."""
    name = next((each.name for each in (old, new) if each), "")
    others = {key: each for key, each in (callees or {}).items() if key != name}
    before, after = (others | ({name: each} if each else {}) for each in (old, new))
    return (risk for owner, risk in program_risks(before, after) if owner == name)
