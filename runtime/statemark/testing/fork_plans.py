"""How the branches of a `parallel` step must end for it to take a given route."""

from collections.abc import Mapping

from ..engine.forks import MOST_AT_ONCE
from ..model.workflow import DONE, FAIL, Step
from ..steps.call import Call
from ..steps.parallel import Parallel
from .transitions import Transition, leaving


def route_after(fork: Parallel, ending: Transition) -> str | None:
    """Where the step goes if one branch ends so, and the others succeed."""
    is_borne = fork.need is not None and fork.need < len(fork.branches)
    succeeds = ending.target == DONE or is_borne
    return fork.goto_on_success if succeeds else fork.goto_on_failure


def moves_within(
    fork: Parallel,
    steps: Mapping[str, Step],
    route: str | None,
    wanted: Transition | None = None,
) -> list[Transition]:
    """Into each branch that is sure to run, and out of it. `wanted` is one's ending.

    A branch with an `if` is among them only if the route can't do without it.
    """
    ends = {arm.step: DONE for arm in fork.branches if arm.condition is None}
    if wanted:
        ends[wanted.step] = wanted.target
    names = [arm.step for arm in fork.branches]
    free = [name for name in names if not (wanted and wanted.step == name)]
    if route == fork.goto_on_success:
        for name in free:
            if list(ends.values()).count(DONE) < (fork.need or 0):
                ends.setdefault(name, DONE)
    else:
        # Those that a replay can make fail come first, and of them the last to begin.
        free = [name for name in free if Transition(name, FAIL) in leaving(steps[name])]
        free.reverse()
        free.sort(key=lambda name: (isinstance(steps[name], Call), name not in ends))
        for name in free:
            if list(ends.values()).count(FAIL) <= _tolerance(fork):
                ends[name] = FAIL
    return [
        move
        for name in _begun(fork, steps, ends)
        if name in ends
        for move in (Transition(fork.id, name), Transition(name, ends[name]))
    ]


def _tolerance(fork: Parallel) -> int:
    return len(fork.branches) - (fork.need or len(fork.branches))


def _begun(
    fork: Parallel, steps: Mapping[str, Step], ends: Mapping[str, str]
) -> list[str]:
    """No branch begins after the failure that decides. A call may fail before the next does."""
    names = [arm.step for arm in fork.branches]
    failures = [at for at, name in enumerate(names) if ends.get(name) == FAIL]
    if len(failures) <= _tolerance(fork):
        return names
    deciding = failures[_tolerance(fork)]
    is_sudden = isinstance(steps[names[deciding]], Call)
    return names[: deciding + (1 if is_sudden else fork.limit or MOST_AT_ONCE)]
