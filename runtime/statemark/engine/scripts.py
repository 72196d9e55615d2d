"""Steps that run a script."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..errors import Refused
from ..heap import ends
from ..parts import Finish, Gate, Output, RunScript, Waiting
from .arrival import admit_all
from .context import Context
from .effects import Execute, Result, Work
from .output_file import output_pairs
from .render import printable
from .state import Binding

MALFORMED = 65
TRANSIENT = 75
TIMED_OUT = 124
_TAIL = 1000  # characters of each stream that a failure shows
MOST_RERUNS = 2  # of a script whose result keeps getting lost
# What `timeout` gives, and what a shell gives for a program that a signal ended.
_KILLED = {TIMED_OUT, *range(129, 160)}


def execute(context: Context, step: RunScript | Gate) -> Work[Result | None]:
    """Run the script until it has a result that is worth acting on, or the run has stopped."""
    state = context.state
    assert step.script is not None
    names = [*step.script.reads(), *step.env.values()]
    module = context.module(context.call["workflow"])
    while True:
        delay = (
            step.retry_delay * 2 ** min(state.attempt - 1, 30) if state.attempt else 0
        )
        result: Result = yield Execute(
            module, context.workflow.name, step.id, context.read(names), delay
        )
        state.job = None
        if result.code is None:
            if step.irreversible:
                context.log("lost", again=False)
                return result
            if _may_run_again(context):
                continue
            return None
        failure = {"output": last_words(result, _TAIL)} if result.code else {}
        context.log("script", code=result.code, timed_out=result.timed_out, **failure)
        if not is_transient(result) or state.attempt >= step.retries:
            return result
        state.attempt += 1


def _may_run_again(context: Context) -> bool:
    state = context.state
    again = state.losses < MOST_RERUNS or not context.is_in_force("few-reruns")
    context.log("lost", again=again)
    if again:
        state.losses += 1
        context.say(
            f"The result of `{state.step}` was lost, so its script was run again."
        )
    else:
        message = (
            f"The script of `{state.step}` has run {state.losses + 1} times, and its result was"
            " lost each time. Does something kill it, or remove its files in the state folder?"
        )
        state.losses = 0
        context.halt(reason="limit", message=message, check="losses")
    return again


def is_transient(result: Result) -> bool:
    return result.timed_out or result.code == TRANSIENT


def last_words(result: Result, size: int) -> str:
    tails = (ends(stream, size)[1].strip() for stream in (result.stdout, result.stderr))
    return printable("\n".join(filter(None, tails)))


def run_script(context: Context, step: RunScript) -> Work[None]:
    result = yield from execute(context, step)
    if result is None:
        return
    code = result.code
    saved: dict[str, Binding] = {}
    for name, stream in (
        (step.save_stdout_to, result.stdout),
        (step.save_stderr_to, result.stderr),
    ):
        if name is not None:
            saved[name] = {"value": context.heap.put_text(stream), "raw": True}

    def stop_in_doubt(what_happened: str) -> None:
        if code:
            _note_failure(context, step, result, code, shown=())
        context.bind(saved, step.goto_on_success)
        message = f"The irreversible step `{step.id}` {what_happened}"
        context.halt(reason="outcome-unknown", message=message)

    if code is None or (step.irreversible and _was_cut_off(context, step, result)):
        how = "timed out" if result.timed_out else "was cut off"
        if code in _KILLED and not result.timed_out:
            how = f"exited with {code}, as when its tool is killed"
        stop_in_doubt(f"{how}. It may or may not have taken effect.")
        return

    if code == 0 and step.outputs:
        try:
            given = _last_of_each(context, output_pairs(result.outputs))
            saved |= yield from admit_all(context, step.outputs, given, "The step")
        except Refused as refusal:
            context.log("bad-outputs", message=refusal.message)
            if step.irreversible and context.is_in_force("bad-outputs"):
                stop_in_doubt(
                    f"succeeded, but its outputs can't be used. {refusal}\n"
                    "If it took effect, answer `done` with the right outputs."
                )
                return
            code = MALFORMED
            context.say(
                f"The outputs of `{step.id}` count as exit {MALFORMED}. {refusal}"
            )

    routes = step.goto_on_code
    if code < 0 and code not in routes:
        code = 128 - code  # as a shell reports a signal
    target = (
        step.goto_on_success if code == 0 else routes.get(code, step.goto_on_failure)
    )
    if result.code:
        following = context.workflow.steps[target]
        shows_text = isinstance(following, Waiting | Output | Finish)
        shown = following.text.reads() if shows_text else []
        _note_failure(context, step, result, code, shown)
    context.bind(saved, target)
    context.go(target)


def _note_failure(
    context: Context, step: RunScript, result: Result, code: int, shown: Sequence[str]
) -> None:
    """`shown` are the values in the text that comes next."""
    shows_out, shows_err = step.save_stdout_to in shown, step.save_stderr_to in shown
    unshown = result._replace(
        stdout="" if shows_out else result.stdout,
        stderr="" if shows_err else result.stderr,
    )
    output = last_words(unshown, _TAIL)
    if output or not (shows_out or shows_err):
        place = {"workflow": context.workflow.name, "step": step.id}
        how = {"code": code, "timed_out": result.timed_out, "output": output}
        context.post({"failure": place | how})


def _was_cut_off(context: Context, step: RunScript, result: Result) -> bool:
    if result.code is None or result.code < 0 or result.timed_out:
        return True
    is_unforeseen = result.code in _KILLED and result.code not in step.goto_on_code
    return is_unforeseen and context.is_in_force("killed-tools")


def _last_of_each(context: Context, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            context.say(
                f"`{context.state.step}` wrote `{name}` to $STATEMARK_OUTPUT {times} times,"
                f" and the last counts. For several lines, write `name<<END`, the lines and `END`."
            )
    return dict(pairs)
