"""The commands that change a run, and the one function that applies them.

A command names its cursor by a ticket or by a path, or else it is for the whole run.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, assert_never

from ..errors import Refused, bad_target
from ..model.workflow import FAIL
from . import (
    callers,
    calls,
    forks,
    guards,
    inbox,
    requests,
    scheduler,
    timers,
    worktrees,
)
from .advance import advance
from .context import Context
from .effects import HandlerCall, HandlerResult, Now, Result, Work
from .linker import link
from .resolve import Resolve, abort_run, resolve
from .state import Binding, Pin
from .values import validate_all


class Start(NamedTuple):
    """Put a new run at its first step, where `Advance` takes it up."""

    reference: str
    inputs: Mapping[str, Any]
    worktree: bool = False


class Answer(NamedTuple):
    """An agent's answer to a waiting step."""

    ticket: int
    choice: str
    values: Mapping[str, Any]
    note: str = ""


class StartUnder(NamedTuple):
    """Run a workflow on top of a waiting step, which is shown again afterwards."""

    ticket: int
    reference: str
    inputs: Mapping[str, Any]


class BuildRequest(NamedTuple):
    """Gives the `HandlerCall` for a waiting step, or None if the run has stopped instead."""

    ticket: int
    is_first_showing: bool = False


class ApplyAnswer(NamedTuple):
    """Go on with a handler's result. Gives what was wrong with it, if it may try again."""

    ticket: int
    result: HandlerResult


class HandBack(NamedTuple):
    """A handler has done nothing at its step. With `limit`, the run stops and says that."""

    ticket: int
    limit: str = ""


class Advance(NamedTuple):
    """Take steps until one needs someone. Only this begins a branch's script, which it gives."""

    path: str = ""


class Complete(NamedTuple):
    """Take a script's result, unless the run has moved on without it."""

    path: str
    job: str
    result: Result


class Wake(NamedTuple):
    """End a sleep or the time to answer, if that is due. It takes no further step."""

    path: str = ""


class Edit(NamedTuple):
    """A change whose rules are elsewhere, such as a migration."""

    change: Callable[[Context], Work[Any]]
    path: str = ""


class Resume(NamedTuple):
    """Take the run up after a park, an interruption or a sleep."""


class Send(NamedTuple):
    """Keep an event from outside. Gives the paths that it wakes, and takes no further step."""

    event: str
    values: Mapping[str, Any]
    id: str | None = None


class Park(NamedTuple):
    reason: str = ""


class Abort(NamedTuple):
    """`results` are by job, of the scripts that have ended and that no command has collected."""

    by: str | None = None
    undo: bool = True
    results: Mapping[str, Result] = {}


ByTicket = Answer | Resolve | StartUnder | BuildRequest | ApplyAnswer | HandBack
ByPath = Advance | Complete | Wake | Edit
Command = ByTicket | ByPath | Start | Resume | Send | Park | Abort
# These report what a script or a handler has done, so they are never refused as `busy`.
Report = Complete | ApplyAnswer | HandBack


def is_record_only(command: Command) -> bool:
    """Whether it is a person's answer that leaves going on to `resume`."""
    return isinstance(command, Resolve) and command.record_only


def cursor_for(root: Context, command: Command) -> Context | None:
    """None if the command is for a branch that has ended."""
    if isinstance(command, ByTicket):
        # The root refuses a ticket that no branch has.
        path = root.is_forked and scheduler.path_of(root, command.ticket)
    else:
        path = command.path if isinstance(command, ByPath) else ""
    return forks.find_branch(root, path) if path else root


def apply(context: Context, command: Command) -> Work[Any]:
    """Apply a command to its cursor, and take the automatic steps that follow.

    A refusal that is raised rolls the command back. One that is returned is raised after the commit.
    """
    value: Any = None
    if context.cursor.since is not None and isinstance(command, ByTicket):
        value = yield from timers.refusal_if_late(context, command.ticket)
    match command:
        case _ if value:
            pass
        case Answer():
            yield from _answer(context, *command)
        case Complete(job=job, result=result):
            yield from _complete(context, job, result)
        case Advance():
            if not context.state.parked:
                yield from advance(context)
        case BuildRequest():
            value = yield from build_request(context, *command)
        case ApplyAnswer():
            value = yield from _apply_answer(context, *command)
        case HandBack():
            guards.hand_back(context, *command)
        case Resolve():
            value = yield from resolve(context, command)
        case Start():
            yield from _start(context, *command)
        case StartUnder():
            yield from _start_under(context, *command)
        case Wake():
            yield from timers.wake(context)
        case Edit(change=change):
            value = yield from change(context)
        case Resume():
            yield from _resume(context)
        case Send():
            value = inbox.keep(context, (yield from inbox.check(context, *command)))
        case Park(reason=reason):
            _park(context, reason)
        case Abort():
            yield from abort_run(context, *command)
        case _:
            assert_never(command)
    if context.path and context.is_forked:  # unless a person has answered `abort`
        yield from forks.settle(context)
        is_held = is_record_only(command) or isinstance(value, Refused)
        if not (is_held or context.state.parked):
            yield from advance(context.root)
    if context.state.worktree_forks or context.root.cursor.worktree:
        worktrees.close_if_ended(context.root)
    return value


def require_agents_turn(context: Context, ticket: int) -> None:
    context.require_ticket(ticket)
    if context.cursor.status == "needs_person":
        message = "Only a person can answer this. Ask the user, and wait."
        raise Refused("needs-person", message)
    if context.step.is_function:
        raise Refused("no-handler", "Only the application's function can do this step.")


def _answer(
    context: Context, ticket: int, choice: str, given: Mapping[str, Any], note: str
) -> Work[None]:
    require_agents_turn(context, ticket)
    cursor, step = context.cursor, context.step
    name = step.choice_named(choice)
    if name is None:
        raise bad_target(choice, list(step.choice_names))
    target = step.choice_names[name]
    if (declared := step.choices[target]) or given:
        values = yield from validate_all(context, declared, given, f"`{name}`")
        context.bind(values, target)
    details = {"name": name} if name != target else {}
    if note:
        details["note"] = note
    context.log("answer", target=target, **details)
    if step.irreversible:  # the barrier moves past any steps that ran under it
        cursor.barrier = cursor.clock
    if cursor.messages:
        kept = context.notes if step.may_refuse(target) else []
        cursor.messages = context.write_list(each | {"is_read": True} for each in kept)
    cursor.streak = 0
    if target in step.shared_targets:
        context.tell_choice("the agent", name)
    why = note.strip() if step.branch_of and target == FAIL else ""
    if note and not why:
        item = f" ({context.call['progress']})" if context.call["progress"] else ""
        context.leave_note(f"the agent at `{step.id}`{item}", note, by_agent=True)
    step.leave_by(context, target, why)
    yield from advance(context)


def _complete(context: Context, job: str, result: Result) -> Work[None]:
    if context.cursor.job == job:
        context.cursor.job = None
        if context.cursor.git_job:
            worktrees.complete(context, result)
        else:
            yield from context.step.complete(context, result)
        yield from advance(context)


def build_request(
    context: Context, ticket: int, is_first_showing: bool
) -> Work[HandlerCall | None]:
    context.require_ticket(ticket)
    step = context.step
    if step.is_function:
        return (yield from step.begin_call(context))
    require_agents_turn(context, ticket)
    call = yield from requests.handler_call(context, is_first_showing)
    if step.irreversible and not (yield from guards.hand_out(context)):
        return None
    return call


def _apply_answer(
    context: Context, ticket: int, result: HandlerResult
) -> Work[str | Refused | None]:
    context.require_ticket(ticket)
    step, problem = context.step, result.problem
    if result.error:
        context.cursor.raises += 1
        context.cursor.raised_at = yield Now()
        context.log("raised", type=result.error[0], message=result.error[1])
    if step.is_function:
        return (yield from step.end_call(context, result))
    if result.failure is None:
        try:
            outputs = result.outputs
            if result.follows_schema:
                outputs = requests.decoded(step, result.choice, outputs)
            yield from _answer(context, ticket, result.choice, outputs, result.note)
            return None
        except Refused as refusal:
            if refusal.code not in ("bad-target", "bad-value"):
                raise
            problem = refusal.message
    if step.irreversible and context.cursor.handed_out:
        guards.lose_outcome(context, problem)
    return None if step.irreversible or result.failure == "raised" else problem


def _prepare_call(
    context: Context, reference: str, inputs: Mapping[str, Any]
) -> Work[tuple[Pin, dict[str, Binding]]]:
    pin = yield from link(context, reference)
    workflow = context.load(context.module(pin))
    owner = f"`{workflow.name}`"
    values = yield from validate_all(context, workflow.inputs, inputs, owner, workflow)
    return pin, values


def _start(
    context: Context, reference: str, inputs: Mapping[str, Any], worktree: bool
) -> Work[None]:
    pin, values = yield from _prepare_call(context, reference, inputs)
    calls.push(context, pin, values)
    has_own = worktree or context.workflow.worktree
    if has_own or any(each.needs_git for each in context.program(pin).values()):
        yield from worktrees.start_run(context, has_own)


def _start_under(
    context: Context, ticket: int, reference: str, inputs: Mapping[str, Any]
) -> Work[None]:
    require_agents_turn(context, ticket)
    if context.cursor.handed_out and context.patched("nothing-under-a-lost-step"):
        guards.lose_outcome(context)
        return
    if not callers.has_room(context):
        message = f"The call stack holds {context.state.max_depth:,} calls already."
        raise Refused("limit", message)
    pin, values = yield from _prepare_call(context, reference, inputs)
    context.cursor.messages, context.cursor.streak = None, 0
    calls.push(context, pin, values, under=True)
    yield from advance(context)


def _resume(context: Context) -> Work[None]:
    if context.state.parked:
        context.state.parked, context.state.park_reason = False, ""
        context.log("resumed")
    if context.wake_at is not None:
        yield from timers.wake(context)
    yield from advance(context)


def _park(context: Context, reason: str) -> None:
    """Like `abort`, it does nothing to a run that has ended."""
    if context.is_open and (reason or not context.state.parked):
        context.state.parked, context.state.park_reason = True, reason
        context.log("parked", **({"message": reason} if reason else {}))
