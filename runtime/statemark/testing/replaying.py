"""Taking a generated path on the real engine."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count, zip_longest
from typing import Any

from ..engine.effects import Result
from ..errors import Failed
from ..machine import Root
from ..model.workflow import DONE, FAIL
from ..runner.handlers import ScriptResult
from ..steps.function import Function
from ..steps.run_script import RunScript
from ..steps.script import is_transient
from ..steps.verified_action import VerifiedAction
from ..steps.wait import Wait
from .clock import LATE
from .planning import Path
from .simulation import Answer, Answers, Functions, Records, Scripts, simulate
from .transitions import MachineClass, Transition
from .trial import Trial


def replay(
    machine: MachineClass,
    path: Path,
    inputs: Mapping[str, object] | None = None,
    *,
    values: Mapping[str, object] | None = None,
    answers: Answers | None = None,
    people: Answers | None = None,
    scripts: Scripts | None = None,
    functions: Functions | None = None,
    records: Records | None = None,
    files: Collection[str] = (),
    root: Root | None = None,
) -> Trial:
    """Simulate one of `paths(machine)`, and raise AssertionError if the run leaves it.

    The choices and exit codes come from the path, and each gate script, `verify` and undo passes.
    `values` has, by name, what steps set: their outputs, and what a script's stdout or
    stderr is saved to.
    Branches, gate rules and callees really run, so the values must meet `path.conditions`.

    The rest is as for `simulate`. Use `answers`, `people`, `scripts` and `functions`
    for the steps of callees, or to replace what the path chose for a step.
    """
    __tracebackhide__ = True
    workflow, given = machine.workflow, values or {}
    agent: dict[str, list[Any]] = {}
    person: dict[str, list[Any]] = {}
    results: dict[str, list[Any]] = {}
    returned: dict[str, list[Any]] = {}
    # For the branches that run though the path does not count on them.
    spare = [Transition(name, DONE) for name in sorted(path.branches)]
    spare *= max(Counter(path.steps).values())
    for move in (each for each in (*path.transitions, *spare) if not each.exhausted):
        step = workflow.steps[move.step]
        if step.waits_for:
            names = step.choices.get(move.target)
            chosen = (
                LATE if names is None else Answer(move.target, _among(given, names))
            )
            turns = person if step.waits_for == "person" else agent
            turns.setdefault(step.id, []).append(chosen)
            if isinstance(step, VerifiedAction) and move.target in step.verify_on:
                results.setdefault(step.id, []).append(0)
        elif isinstance(step, RunScript):
            results.setdefault(step.id, []).extend(_results(step, move.target, given))
        elif isinstance(step, Wait) and step.has_script:
            codes = {to: code for code, to in step.goto_on_code.items()} | {
                step.next: 0
            }
            results.setdefault(step.id, []).append(codes.get(move.target, LATE))
        elif isinstance(step, Function):
            failure = Failed(given.get(step.save_error_to or "", "as the path has it"))
            succeeds = move.target == step.goto_on_success
            result = _among(given, step.outputs) if succeeds else failure
            returned.setdefault(step.id, []).append(result)
        elif step.is_guard:
            results.setdefault(step.id, []).append(0)

    undos = [step for step in workflow.steps.values() if step.undoes]
    undone = {step.id: 0 for step in undos if not step.is_function}
    unmade = {step.id: None for step in undos if step.is_function}

    def merged(planned: Mapping[str, Any], own: Any) -> dict[str, Any]:
        own = own or {}
        kept = (name for name in planned if name not in own)
        return {**{f"{workflow.name}:{name}": planned[name] for name in kept}, **own}

    try:
        trial = simulate(
            machine,
            inputs,
            answers=merged(agent, answers),
            people=merged(person, people),
            scripts=merged({**results, **undone}, scripts),
            functions=merged({**returned, **unmade}, functions),
            records=records,
            files=files,
            root=root,
        )
        for planned, took in zip_longest(path.transitions, _counted_on(path, trial)):
            if planned != took:
                raise trial.failure(
                    f"Expected {planned or 'no more'}, but the run took {took or 'no more'}."
                )
    except AssertionError as error:
        error.add_note(f"The path to replay: {' -> '.join(path.steps)}")
        for condition in path.conditions:
            error.add_note(f"It needs this: {condition}.")
        raise
    return trial


def _counted_on(path: Path, trial: Trial) -> Iterator[Transition]:
    """The trial's moves, without those of the branches that the path leaves open."""
    planned = iter(path.transitions)
    due = next(planned, None)
    for move in trial.taken():
        is_left = move.step in path.branches and move.target != FAIL
        is_entered = move.step not in path.branches and move.target in path.branches
        if move == due or not (is_left or is_entered):
            yield move
            due = next(planned, None)


def _among(values: Mapping[str, object], names: Collection[str]) -> dict[str, object]:
    return {name: values[name] for name in names if name in values}


def _results(
    step: RunScript, target: str, values: Mapping[str, object]
) -> list[ScriptResult]:
    """What the script must give, on each of its attempts, to lead to the target."""
    edge = next(each for each in step.exits() if each.target == target)
    if edge.kind == "failure":
        code = next(each for each in count(1) if each not in step.goto_on_code)
    else:
        code = int(edge.label or 0)
    stdout, stderr = (
        str(values.get(name or "", ""))
        for name in (step.save_stdout_to, step.save_stderr_to)
    )
    result = ScriptResult(code, stdout, stderr, _among(values, step.outputs))
    return [result] * (1 + step.retries * is_transient(Result(code)))
