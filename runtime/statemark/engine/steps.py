"""What each kind of step does, once it has been entered."""

from ..parts import (
    AskHuman,
    Branch,
    Call,
    Finish,
    Gate,
    Output,
    RunScript,
    Set,
    Step,
)
from . import calls, gates, scripts, witness
from .arrival import compute
from .context import Context
from .effects import Work
from .render import render


def perform(context: Context, step: Step) -> Work[None]:
    match step:
        case RunScript():
            yield from scripts.run_script(context, step)
        case Output():
            context.say(render(context, step.text))
            context.go(step.next)
        case Branch():
            holding = (arm.goto for arm in step.when if context.decide(arm.condition))
            context.go(next(holding, step.otherwise))
        case Set():
            values = {}
            for name, computed in step.values.items():
                values[name] = yield from compute(
                    context, name, step.outputs[name], computed
                )
            context.bind(values, step.next)
            context.go(step.next)
        case Gate():
            yield from gates.run_gate(context, step)
        case AskHuman():
            yield from witness.note_approved(context, step.reads())
            context.halt(reason="question", message=step.title)
        case Call():
            yield from calls.run_call(context, step)
        case Finish():
            yield from calls.run_finish(context, step)
