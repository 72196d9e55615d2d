"""Orders and strongly connected components of directed graphs. Workflows can be long, so nothing recurses."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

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
