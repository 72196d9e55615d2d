"""Walk directed graphs: reachability, orders, loops, and the usual way through a workflow.

Workflows can be long, so nothing recurses.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from statemark.model.workflow import Edge, Workflow

from .model import FAILURE_KINDS

Node = TypeVar("Node", bound=Hashable)


def reverse_postorder(
    roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """The reachable nodes, each before those it leads to unless a loop prevents that."""
    seen: set[Node] = set()
    done: list[Node] = []
    for root in roots:
        stack = [] if root in seen else [(root, iter(successors(root)))]
        seen.add(root)
        while stack:
            target = next((to for to in stack[-1][1] if to not in seen), None)
            if target is None:
                done.append(stack.pop()[0])
            else:
                seen.add(target)
                stack.append((target, iter(successors(target))))
    return done[::-1]


def components(
    roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> list[list[Node]]:
    """The reachable strongly connected components, in topological order (Kosaraju's algorithm)."""
    order = reverse_postorder(roots, successors)
    predecessors: dict[Node, list[Node]] = {node: [] for node in order}
    for node in order:
        for target in successors(node):
            predecessors[target].append(node)
    found = []
    for first in order:
        if first in predecessors:
            members, pending = [], [first]
            while pending:
                if (node := pending.pop()) in predecessors:
                    members.append(node)
                    pending += predecessors.pop(node)
            found.append(members)
    return found


def reachable(
    starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    """The starts, and every node that some path from them leads to."""
    return set(reverse_postorder(starts, successors))


# Any number of steps is better than a failure, and any number of those than a bad end.
_FAILURE, _BAD_END, _NO_END = 10**6, 10**12, 10**18


def ways_on(workflow: Workflow) -> dict[str, list[Edge]]:
    """Each step's transitions, the one that leads soonest to a successful end first.

    That is the usual way, which `statemark try` takes and a diagram draws straight down.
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
