"""The usual way through a workflow, which `statemark try` takes and a diagram draws straight down."""

import heapq
from collections import defaultdict

from statemark.model.workflow import Edge, Workflow

from .model import FAILURE_KINDS

# Any number of steps is better than a failure, and any number of those than a bad end.
_FAILURE, _BAD_END, _NO_END = 10**6, 10**12, 10**18


def ways_on(workflow: Workflow) -> dict[str, list[Edge]]:
    """Each step's transitions, the one that leads soonest to a successful end first.

    A fork counts as one step, so its branches are left out.
    """
    edges = {
        name: [edge for edge in step.edges() if edge.kind != "branch"]
        for name, step in workflow.steps.items()
    }
    incoming = defaultdict(list)
    for name, own in edges.items():
        for edge in own:
            incoming[edge.target].append((name, _cost(edge)))
    ends = (step for step in workflow.steps.values() if step.ends)
    queue = sorted((_BAD_END * step.ends_badly, step.id) for step in ends)
    distances: dict[str, int] = {}
    while queue:
        distance, name = heapq.heappop(queue)
        if name not in distances:
            distances[name] = distance
            for source, cost in incoming[name]:
                heapq.heappush(queue, (distance + cost, source))

    def length(edge: Edge) -> int:
        return _cost(edge) + distances.get(edge.target, _NO_END)

    return {name: sorted(edges[name], key=length) for name in edges}


def _cost(edge: Edge) -> int:
    return _FAILURE if edge.kind in FAILURE_KINDS else 1
