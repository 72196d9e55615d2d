"""A simulated run, and what a test can assert about it."""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Self

from ..errors import listing
from ..run import AnyRun, Place
from .clock import START
from .transitions import MachineClass, Transition, by_branch, taken, transitions


class Trial:
    """What `simulate` and `replay` give. The assertions can be chained.

    `run` is the run itself, with its `values`, `outputs`, `stop` and `log()`. It keeps its
    fakes, so `run.next` and `run.resolve` go on without side effects.
    """

    def __init__(self, run: AnyRun, workflow: str) -> None:
        self.run = run
        self._workflow = workflow

    def __repr__(self) -> str:
        return f"<Trial: {self.run.status} at {self.run.step}>"

    @property
    def path(self) -> list[str]:
        """The steps visited, in order. A step of a callee reads `workflow:step`.

        After a step that forks come the steps of its first branch or item, then the next's.
        """
        return [
            ("" if each["workflow"] == self._workflow else f"{each['workflow']}:")
            + each["step"]
            for each in by_branch(self.run.runner.history())
            if each["event"] == "visit"
        ]

    @property
    def elapsed(self) -> float:
        """The seconds that its sleeps and deadlines would have taken."""
        return self.run.runner.now() - START

    def taken(self, workflow: str | None = None) -> list[Transition]:
        """The transitions taken, in order: in the tested workflow, or in a callee."""
        moves = taken(self.run.runner.history())
        return [move for name, move in moves if name == (workflow or self._workflow)]

    def assert_path(self, *steps: str | EllipsisType) -> Self:
        """The run visited just these steps. `...` stands for any steps, or none."""
        __tracebackhide__ = True
        path = self.path
        ends: Sequence[int] = [0]  # where in the path a match so far can end
        for step in steps:
            if step is ...:
                ends = range(ends[0], len(path) + 1)
                continue
            following = [end + 1 for end in ends if path[end : end + 1] == [step]]
            if not following:
                raise self.failure(_parting(path, ends, f"`{step}`"))
            ends = following
        if len(path) not in ends:
            raise self.failure(_parting(path, ends[-1:], "no more steps"))
        return self

    def assert_not_visited(self, *steps: str) -> Self:
        """The run visited none of these steps."""
        __tracebackhide__ = True
        context = self.run.runner.context
        *_, bottom = context.frames()
        known = context.workflow_of(bottom).steps
        for step in steps:
            if ":" not in step and step not in known:  # a typo would always pass
                raise self.failure(f"There is no step `{step}`: {listing(known)}.")
            if step in self.path:
                raise self.failure(f"The run visited `{step}`.")
        return self

    def assert_status(self, status: str, *, at: str | None = None) -> Self:
        """The run is "finished", "failed", "waiting", "needs_person" or "aborted".

        In a fork, `at` names any step that has this status, whatever its siblings have.
        """
        __tracebackhide__ = True
        found = [(self.run.status, None), (self.run.status, self.run.step)]
        found += [(each.status, each.step) for each in self._branches()]
        if (status, at) not in found:
            place = f" at `{at}`" if at else ""
            raise self.failure(f"Expected the status {status}{place}.")
        return self

    def _branches(self) -> list[Place]:
        return self.run.open if self.run.runner.context.is_forked else []

    def failure(self, problem: str) -> AssertionError:
        """An error that says the problem, the path so far and where the run stands."""
        run, path = self.run, self.path
        shown = path if len(path) <= 60 else [*path[:20], "…", *path[-40:]]
        lines = [problem, f"Path: {' -> '.join(shown)}"]
        for each in (branches := self._branches())[:10]:
            lines += _wait(f"The branch `{each['path']}`", run.at(each.ticket))
        if not branches:
            lines += _wait("It", run)
        if not run.runner.context.is_open:
            lines.append(f"It ended at `{run.step}`: {run.status}.")
        lines += [
            f"`{each['step']}` said: {each['text']}" for each in run.messages[-3:]
        ]
        return AssertionError("\n".join(lines))


def _wait(who: str, run: AnyRun) -> list[str]:
    if stop := run.stop:
        return [f"{who} needs a person at `{run.step}`: {stop['message']}"]
    if run.status != "waiting":
        return []
    wanted = f": {listing(run.choices)}" if run.choices else " an item of `functions`"
    return [f"{who} waits at `{run.step}` for{wanted}."]


def _parting(path: list[str], ends: Sequence[int], expected: str) -> str:
    at = ends[0]
    place = f"after `{path[at - 1]}` (visit {at})" if at else "from the start"
    found = f"went to `{path[at]}`" if at < len(path) else "went no further"
    found = "never came there" if len(ends) > 1 else found
    return f"Expected {expected} {place}, but the run {found}."


def uncovered(machine: MachineClass, trials: Iterable[Trial]) -> list[Transition]:
    """The workflow's transitions that no trial took. Trials of its callers count too."""
    seen = {each for trial in trials for each in trial.taken(machine.workflow.name)}
    return [each for each in transitions(machine) if each not in seen]


def assert_covered(machine: MachineClass, trials: Iterable[Trial]) -> None:
    """Between them, the trials took every transition of the workflow."""
    __tracebackhide__ = True
    if missed := uncovered(machine, trials):
        head = f"No trial took these transitions of `{machine.workflow.name}`:"
        raise AssertionError("\n  ".join([head, *map(str, missed)]))
