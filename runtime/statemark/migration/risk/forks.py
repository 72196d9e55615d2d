"""Risks in which branches a `parallel` step has, and when they run."""

from collections.abc import Callable, Iterable, Iterator

from ...model.workflow import Workflow
from ...steps.parallel import Parallel
from .content import differs
from .feeding import Feeders
from .guards import Risk


def fork_risks(
    old: Parallel, new: Parallel, found: Feeders, role: Callable[[str], str]
) -> Iterator[Risk]:
    """For a step that matters. A branch that is gone or has moved is a risk of its own."""
    before = {arm.step: arm for arm in old.branches}
    for arm in new.branches:
        # With `need`, each branch that runs is one more chance of success.
        subject = arm.step if arm.step in found.steps else new.need and new.id
        if not subject:
            continue
        why = f"`{subject}` {role(subject)}"
        if arm.step not in before:
            yield Risk(arm.step, f"`{new.id}` has a new branch, and {why}")
        elif differs(before[arm.step].condition, arm.condition):
            reason = f"the `if` of `{arm.step}` has changed, and {why}"
            yield Risk(new.id, reason, causes=(f"to {arm.step}",))
    if new.limit and is_reordered(old, new):  # a failure stops those that wait
        reason = f"its branches start in another order, and `{new.id}` {role(new.id)}"
        yield Risk(new.id, reason, causes=("order",))


def is_reordered(old: Parallel, new: Parallel) -> bool:
    before, after = ([arm.step for arm in each.branches] for each in (old, new))
    return [x for x in before if x in after] != [x for x in after if x in before]


def renamed_branch_risks(
    workflow: Workflow, renamed: Iterable[str], found: Feeders
) -> Iterator[Risk]:
    """A branch's id is more than wording if it goes into `save_failed_to`."""
    for name in renamed:
        fork = workflow.steps.get(workflow.steps[name].branch_of or "")
        for value in fork.declared() if fork else ():
            if goal := found.values.get(value):
                fed = goal.seen_from(workflow.name)
                yield Risk(name, f"`{value}` lists it by its id, and feeds {fed}")
