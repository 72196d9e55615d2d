"""When a step has succeeded, and rows: irreversible steps that follow one another's success."""

from .workflow import FAIL, Edge, Step, Workflow


def successes(workflow: Workflow, step: Step) -> list[Edge]:
    """An agent's step succeeds unless its choice leads straight to a failed end."""

    def is_failed_end(target: str) -> bool:
        return target == FAIL if step.branch_of else workflow.steps[target].ends_badly

    return [
        edge
        for edge in step.exits()
        if edge.kind == "success"
        or (edge.kind == "choice" and not is_failed_end(edge.target))
    ]


def continues_row(workflow: Workflow, step: Step, edge: Edge) -> bool:
    """Whether the guard before the step holds for what this edge leads to as well."""
    return step.irreversible and edge in successes(workflow, step)


def leads_back(workflow: Workflow, step: Step, target: str) -> bool:
    """Whether a row can come from `target` to the step again, as one with a `verify` may."""
    row = [] if step.branch_of else [target]
    for name in row:
        member = workflow.steps[name]
        edges = successes(workflow, member) if member.irreversible else ()
        row += [edge.target for edge in edges if edge.target not in row]
    return step.id in row
