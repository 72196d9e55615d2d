"""`try`: walk a workflow on the real engine, with nothing run, fetched or stored.

A value that was not given is a placeholder: a text such as `<cost>`, whatever its type.
The walk runs a copy of each workflow that accepts those.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypedDict, cast

from statemark import Refused, Run, ScriptResult
from statemark.engine.commands import Advance, Start
from statemark.engine.context import Context
from statemark.engine.effects import GIT_JOB, Execute, Query, Work
from statemark.engine.heap import Key
from statemark.engine.lookups import FetchRecord, FindPath, HashPath, InWorktree
from statemark.engine.render import render
from statemark.engine.step import Runnable
from statemark.engine.values import decide
from statemark.engine.view import brief_of, place_of
from statemark.errors import Failed, did_you_mean, listing
from statemark.model.expressions import Expr
from statemark.model.readings import as_word
from statemark.model.script import Script
from statemark.model.text import Absolute, Fetch, If, Piece, Text, Value, Var
from statemark.model.types import Type, as_text, declaration
from statemark.model.values import conform
from statemark.model.workflow import DONE, FAIL, Edge, Step, Workflow
from statemark.runner.handlers import ScriptFunction
from statemark.runner.host import Host
from statemark.scripts.source import Filler
from statemark.steps.branch import Branch
from statemark.steps.run_script import RunScript
from statemark.steps.wait import Wait
from statemark.testing.fakes import FakeHost, FakeRunner, Replies
from statemark_compiler.emit.labels import waiting
from statemark_compiler.graphs import ways_on
from statemark_compiler.loader import ProjectLoader

from .lookup import reference_for
from .settings import Settings
from .workflows import load_program

# Visits to one step in one call, besides those for `--take`, before the walk gives up.
_MAX_ROUNDS = 25

# A condition's source, and each value that it reads with the time when that was set.
_Condition = tuple[str, tuple[tuple[Key | None, int | None], ...]]


class Entry(TypedDict):
    """One visit to a step."""

    workflow: str
    step: str
    kind: str
    title: str
    branch: str | None
    brief: str  # if it is shown above this step
    text: str
    outputs: dict[str, Any]  # those that an answer is asked for
    script: str | None
    took: str | None
    others: list[str]  # what `--take` could take instead
    remarks: list[str]


def try_workflow(
    settings: Settings,
    name: str,
    values: Mapping[str, Any],
    takes: Sequence[tuple[str, str]] = (),
    steps: str | None = None,
) -> dict[str, Any]:
    """Return the document of `try`.

    `values` are inputs and steps' outputs. `takes` are steps, each with the choice for one visit.
    """
    reference = reference_for(settings, name, steps)
    host = Host(settings.project, ProjectLoader(settings.project, settings.folder))
    linked, program = load_program(settings, reference)
    _check_names(program, values, takes)
    workflow = program[linked["name"]]
    walk = _Walk(host, Placeholders(values, workflow), takes)
    status, message = walk.go(reference, workflow)
    seen = {e["step"] for e in walk.path.values() if e["workflow"] == workflow.name}
    return {
        "workflow": workflow.name,
        "path": list(walk.path.values()),
        "status": status,
        "message": message,
        "not_visited": [
            n for n, s in workflow.steps.items() if not (n in seen or s.ends)
        ],
        "unused": [f"{step}={choice}" for step, choice in walk.takes],
    }


def _check_names(
    program: Mapping[str, Workflow],
    values: Mapping[str, Any],
    takes: Sequence[tuple[str, str]],
) -> None:
    steps = [(name, s) for name, each in program.items() for s in each.steps.values()]
    if any(step.callee_from for _, step in steps):
        return  # a name may belong to a callee that is not chosen yet
    known = dict.fromkeys(name for each in program.values() for name in each.types)
    for name in values:
        if name not in known:
            hint = did_you_mean(name, known) or f" It has: {listing(known)}."
            raise Refused("bad-value", f"This workflow has no value `{name}`.{hint}")
    known = dict.fromkeys(key for name, s in steps for key in (s.id, f"{name}:{s.id}"))
    for name, _ in takes:
        if name not in known:
            hint = did_you_mean(name, known)
            raise Refused("unknown-step", f"This workflow has no step `{name}`.{hint}")


def _choices(step: Step) -> dict[str, Edge]:
    """Map each word that `--take` accepts at a step to its edge."""
    edges = [edge for edge in step.exits() if edge.kind != "branch"]
    if step.waits_for:
        by_target = {edge.target: edge for edge in edges}
        choices = {name: by_target[to] for name, to in step.choice_names.items()}
    else:
        words = {"when": lambda edge: edge.target, "code": lambda edge: edge.label}
        choices = {words.get(e.kind, lambda edge: edge.kind)(e): e for e in edges}
    if step.is_function and not step.undoes:
        choices.setdefault("failure", Edge(FAIL, "failure"))
    if step.goto_on_deadline:
        choices.setdefault("deadline", Edge(step.goto_on_deadline, "deadline"))
    return choices | {e.kind: e for e in step.edges() if e.kind == "conflict"}


def _condition(place: Context, expr: Expr) -> _Condition:
    bindings = (place.bindings.get(name, {}) for name in expr.names)
    return expr.source, tuple((b.get("value"), b.get("clock")) for b in bindings)


class Placeholders:
    """The values that were given, and placeholders for the rest."""

    def __init__(self, given: Mapping[str, Any], root: Workflow) -> None:
        self.given = given
        self._made: set[str] = set()
        named = (root.types[name] for name in given if name in root.types)
        self._has_workflow = any(each.holds("workflow") for each in named)

    def make(self, name: str) -> str:
        self._made.add(text := f"<{name}>")
        return text

    def are_in(self, value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self.are_in, value))
        if isinstance(value, dict):
            return any(map(self.are_in, value.values()))
        return isinstance(value, str) and value in self._made

    def values(self, declared: Mapping[str, Type]) -> dict[str, Any]:
        """Return a given value or a placeholder for each of these names."""
        return {
            name: (
                conform(each, self.given[name], name)
                if name in self.given
                else self.make(name)
            )
            for name, each in declared.items()
            if name in self.given or not self._is_real(name, each)
        }

    def _is_real(self, name: str, declared: Type) -> bool:
        # A workflow can be called only if it has kept its type all the way to the call.
        may_be_called = self._has_workflow or not declared.required
        return name in self.given or (declared.holds("workflow") and may_be_called)

    def accepted_by(self, workflow: Workflow) -> Workflow:
        """Copy a workflow so that its values may be placeholders. An expression that reads one gives one."""
        return replace(
            workflow,
            inputs=self._loosened(workflow.inputs),
            outputs=self._loosened(workflow.outputs),
            brief=self._part(workflow.brief),
            steps={name: self._step(step) for name, step in workflow.steps.items()},
        )

    def _loosened(self, types: Mapping[str, Type]) -> dict[str, Type]:
        return {
            name: (
                each
                if self._is_real(name, each)
                else Type("json", fetch=each.fetch, of=each.of, default=each.default)
            )
            for name, each in types.items()
        }

    def _step(self, step: Step) -> Step:
        parts = {
            each.name: self._part(getattr(step, each.name), each.name == "for_each")
            for each in fields(step)
        }
        parts["outputs"] = self._loosened(step.outputs)
        return replace(step, **parts)

    def _part(self, part: Any, is_list: bool = False) -> Any:
        match part:
            case Expr():
                return self._expression(part, is_list)
            case Type() if not (self._has_workflow and part.holds("workflow")):
                return Type("json", fetch=part.fetch, of=part.of)  # that of an item
            case Value(expr) | If(expr):
                return type(part)(self._part(expr))
            case Text() if part.is_live() and type(part) is Text:
                return Text(*map(self._part, part.lines))
            case Mapping():
                return {key: self._part(each, is_list) for key, each in part.items()}
            case tuple():
                return getattr(part, "_make", tuple)(map(self._part, part))
        return part

    def _expression(self, expr: Expr, is_list: bool) -> Expr:
        def method(*values: Any) -> object:
            if expr.method is None:
                is_unknown = isinstance(values[0], str) and self.are_in(values[0])
                if not (is_list and is_unknown):
                    return values[0]
            elif not self.are_in(values):
                return expr.method(*values)
            # Any placeholder is true, so a rule or a condition passes.
            if is_list:
                return [self.make(f"an item of {expr.source}")]
            return self.make(expr.source)

        return replace(expr, method=method)


class _Endless(Exception):
    pass


class _Host(FakeHost):
    def __init__(self, real: Host, walk: "_Walk") -> None:
        super().__init__(real, Replies(None), {}, (), Replies(None))
        self._walk = walk

    def stand_in(self, effect: Execute) -> ScriptFunction:
        if effect.step == GIT_JOB:
            return super().stand_in(effect)
        return lambda _: self._walk.script_result

    def _git_job(self, workflow: str, job: Mapping[str, Any]) -> dict[str, Any]:
        """Fake a git job, with a placeholder for the worktree's name."""
        result = super()._git_job(workflow, job)
        if "cwd" in result:
            result["cwd"] = str(Path(job["state_dir"], "worktrees", "<name>"))
        return result

    def answer(self, query: Query, own_files: Sequence[Path] = ()) -> Any:
        match query.query if isinstance(query, InWorktree) else query:
            case FindPath(path):
                # A step that was not run may have been meant to write it.
                return path.removeprefix("@/")
            case HashPath():
                return ""
            case FetchRecord():
                return "{}"
        return super().answer(query, own_files)


class _Walk(FakeRunner):
    """A runner whose steps tell it what they show, and ask it which way to go."""

    def __init__(
        self, host: Host, placeholders: Placeholders, takes: Sequence[tuple[str, str]]
    ) -> None:
        self.placeholders, self.takes = placeholders, list(takes)
        self.path: dict[tuple[str, int], Entry] = {}  # by branch and clock
        self.script_result = ScriptResult(0)  # for the script that is due
        self._copies: dict[Key, Workflow] = {}
        self._originals: dict[Step, tuple[Step, list[Edge]]] = {}  # with the ways on
        self._rounds: Counter[tuple[str, str, str]] = Counter()
        # How the conditions that read a placeholder have gone.
        self._decided: dict[_Condition, bool] = {}
        self._most_rounds = _MAX_ROUNDS + len(takes)
        super().__init__(_Host(host, self))
        # With an id, prompts hold the commands of a stored run.
        self.context.options = self.context.options._replace(run="RUN")

    def load(self, key: Key) -> Workflow:
        if key not in self._copies:
            original = super().load(key)
            ways = ways_on(original)
            copy = self._copies[key] = self.placeholders.accepted_by(original)
            for name in copy.steps:
                # A step with `for_each` is shown once for each item.
                step = cast(Runnable, copy.for_item(name).steps[name])
                self._originals[step] = original.for_item(name).steps[name], ways[name]
                vars(step)["run"] = partial(self._visit, step.run)
        return self._copies[key]

    def go(self, reference: str, workflow: Workflow) -> tuple[str, str | None]:
        """Walk to the end. Return the run's status, and why it stopped if it did."""
        required = {n: each for n, each in workflow.inputs.items() if each.required}
        given = {
            n: v for n, v in self.placeholders.given.items() if n in workflow.inputs
        }
        try:
            self.submit(Start(reference, self.placeholders.values(required) | given))
            self.submit(Advance())
            while any(map(self._move, self.places())):
                pass
        except _Endless as endless:
            return "running", str(endless)
        for place in self.places():
            if stop := place.cursor.stop:
                return "needs_person", f"At `{place.step.id}`: {stop['message']}"
        return self.context.cursor.status, None

    def _move(self, place: Context) -> bool:
        """Give a cursor what it waits for. False if it can't go on."""
        cursor, step = place.cursor, place.step
        if self.run_script(place):
            return True
        if not place.ticket or (cursor.stop and cursor.stop["reason"] != "question"):
            return False
        took = self.path[place.path, cursor.clock]["took"] or ""
        if step.is_function:
            failure = Failed(self.placeholders.make("why it failed"))
            result = (
                failure if took == "failure" else self.placeholders.values(step.outputs)
            )
            return self.call(place, Replies({step.id: result}))
        values = self.placeholders.values(step.choices[step.choice_names[took]])
        run: Run[str, Any] = Run(self, cursor.ticket if place.path else None)
        if cursor.stop:
            run.resolve(took, values, by="a person")
        else:
            run.next(took, **values)
        return True

    def _visit(
        self, run: Callable[[Context], Work[None]], place: Context
    ) -> Work[None]:
        """Wrap a step's `run`, to record what it shows. A retry, a `verify` or an item calls it again."""
        step = place.step
        entry = self.path.get((place.path, place.cursor.clock))
        if entry is None or entry["step"] != step.id:
            if place.cursor.loop:  # a call goes on with its next item
                yield from run(place)
                return
            entry = self.path[place.path, place.cursor.clock] = self._entry(place)
        edge = _choices(step).get(entry["took"] or "")
        if step.ends or step.kind == "output":
            entry["text"] = render(place, step.text)
        if edge and not step.waits_for and self._is_skipped(place, edge):
            self._show_script(place, entry, place.read(step.reads()))
            self._skip(place, edge)
            return
        yield from run(place)
        if place.due:
            self._show_script(place, entry, place.due.values)
            self.script_result = self._result_for(step, edge)
        elif step.waits_for and place.ticket and not entry["text"]:
            self._show_prompt(place, entry)
            if edge and edge.kind == "deadline":
                self._skip(place, edge)

    def _entry(self, place: Context) -> Entry:
        step, key = place.step, (place.path, place.cursor.call, place.step.id)
        self._rounds[key] += 1
        if self._rounds[key] > self._most_rounds:
            raise _Endless(
                f"The walk gives up after {self._most_rounds} rounds of `{step.id}`."
            )
        took, choices = self._choose(place), _choices(step)
        remarks = list(self._remarks(place))
        self._remember(place, took)
        return Entry(
            workflow=place.workflow.name,
            step=step.id,
            kind=step.kind,
            title=step.title,
            branch=place.path or None,
            brief="",
            text="",
            outputs={},
            script=None,
            took=took,
            others=[name for name in choices if name != took],
            remarks=remarks,
        )

    def _choose(self, place: Context) -> str | None:
        step, choices = place.step, _choices(place.step)
        for index, (name, word) in enumerate(self.takes):
            if name in (step.id, f"{place.workflow.name}:{step.id}"):
                del self.takes[index]
                by_target = (n for n, edge in choices.items() if edge.target == word)
                if took := word if word in choices else next(by_target, None):
                    return took
                message = (
                    f"`{step.id}` has no choice `{word}`. It has: {listing(choices)}."
                )
                raise Refused("bad-target", message)
        possible = list(choices.values())
        if isinstance(step, Branch):
            possible = list(self._possible(place, step))
        ways = [(edge.target, edge.kind) for edge in self._originals[step][1]]
        if step.branch_of:  # a branch or an item has no transitions of its own
            ways = [(DONE, "choice"), (DONE, "success")]
        ranks = {way: rank for rank, way in reversed(list(enumerate(ways)))}
        if step.kind in ("call", "parallel"):  # these end as what they run does
            possible = [edge for edge in possible if edge.kind == "success"]
        best = min(possible, key=lambda e: ranks.get(e[:2], len(ways)), default=None)
        return next((n for n, e in choices.items() if best and e[:2] == best[:2]), None)

    def _possible(self, place: Context, step: Branch) -> Iterator[Edge]:
        """Yield the routes that the values allow. A condition that reads a placeholder may go either way, once."""
        *arms, otherwise = step.exits()
        for arm, edge in zip(step.when, arms, strict=True):
            holds = self._holds(place, arm.condition)
            if holds is not False:
                yield edge
            if holds:
                return
        yield otherwise

    def _holds(self, place: Context, expr: Expr) -> bool | None:
        if self._is_unknown(place, expr):
            return self._decided.get(_condition(place, expr))
        return decide(place, expr)

    def _remember(self, place: Context, took: str | None) -> None:
        """Keep what the way taken says of each condition, for when it is asked again."""
        step = place.step
        if step.kind == "gate":
            self._decided |= {_condition(place, e): True for e in step.conditions()}
        arms = step.when if isinstance(step, Branch) else ()
        for index, arm in enumerate(arms, 1):
            condition = _condition(place, arm.condition)
            # Of several arms that lead there, it was the first that can hold.
            is_last = all(each.goto != took for each in arms[index:])
            holds = arm.goto == took and (is_last or self._decided.get(condition, True))
            self._decided[condition] = holds
            if holds:
                return

    def _is_unknown(self, place: Context, expr: Expr) -> bool:
        return self.placeholders.are_in(place.read(expr.reads))

    def _has_unknown_callee(self, place: Context) -> bool:
        return self.placeholders.are_in(place.read([place.step.callee_from or ""]))

    def _remarks(self, place: Context) -> Iterator[str]:
        verdict = "not decided" if isinstance(place.step, Branch) else "taken to hold"
        for expr in place.step.conditions():
            if not self._is_unknown(place, expr):
                continue
            if isinstance(place.step, Branch) and self._holds(place, expr) is not None:
                yield f"`{expr.source}` reads a placeholder, and has been decided above."
            else:
                yield f"`{expr.source}` reads a placeholder, so it is {verdict}."
        if isinstance(place.step, Wait):
            yield f"It waits {waiting(place.step)}."
        if self._has_unknown_callee(place):
            yield f"`{place.step.callee_from}` is a placeholder, so no workflow is called."

    def _is_skipped(self, place: Context, edge: Edge) -> bool:
        """Whether the walk takes the edge itself, as no answer or exit code could."""
        kind = place.step.kind
        if kind in ("call", "parallel"):
            return edge.kind != "success" or self._has_unknown_callee(place)
        return kind in ("branch", "wait") or edge.kind == "deadline"

    def _skip(self, place: Context, edge: Edge) -> None:
        declared = {name: place.workflow.types[name] for name in edge.sets}
        values = self.placeholders.values(declared)
        place.bind(
            {n: {"value": self.heap.put(v)} for n, v in values.items()}, edge.target
        )
        place.go(edge.target)

    def _result_for(self, step: Step, edge: Edge | None) -> ScriptResult:
        if not (isinstance(step, RunScript) and edge):
            return ScriptResult(0)  # a gate's script, a `verify` or an undo
        code = int(edge.label or 0)
        if edge.kind == "failure":
            code = next(each for each in count(1) if each not in step.goto_on_code)
        saved = self.placeholders.values(
            {name: step.declared()[name] for name in step.saved}
        )
        stdout = saved.get(step.save_stdout_to or "", "<its output>")
        stderr = saved.get(step.save_stderr_to or "", "")
        return ScriptResult(
            code, stdout, stderr, self.placeholders.values(step.outputs)
        )

    def _show_prompt(self, place: Context, entry: Entry) -> None:
        original, _ = self._originals[place.step]
        entry["brief"] = brief_of(place, first_showing=True)
        entry["text"] = place_of(place, first_showing=True)["text"]
        entry["outputs"] = {n: declaration(t) for n, t in original.outputs.items()}

    def _show_script(
        self, place: Context, entry: Entry, values: Mapping[str, Any]
    ) -> None:
        if script := getattr(place.step, "script", None):
            entry["script"] = _with_values(script, values, place)
            for key, name in getattr(place.step, "env", {}).items():
                remark = f"${key} is: {as_text(values.get(name, ''))}"
                entry["remarks"] += [remark] * (remark not in entry["remarks"])


def _with_values(script: Script, values: Mapping[str, Any], place: Context) -> str:
    """Write a script out with its values in place. A real run passes them as variables."""
    filler = Filler(values, place.options.root, {}, place.run_dir)

    def spelt(piece: Piece) -> str:
        match piece:
            case Fetch(name, field):
                words = [
                    *place.workflow.types[name].fetch,
                    as_text(values.get(name, "")),
                ]
                command = shlex.join(words)
                return f"<the field {field} of: {command}>" if field else command
            case Var(form="word") | Absolute(form="word"):
                value = filler.value(piece)
                items = value if isinstance(value, list) else [value]
                return shlex.join(as_word(as_text(item)) for item in items)
            case Var(form="quoted") | Absolute(form="quoted"):
                return re.sub(r'[$`"\\]', r"\\\g<0>", as_text(filler.value(piece)))
        return filler.fill(piece)

    return "".join(map(spelt, script))
