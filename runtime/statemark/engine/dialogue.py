"""Putting a waiting step to a handler: what it is told, and what its answer comes to."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from ..errors import Refused
from ..model.describing import describe
from ..model.naming import handler_names, output_names
from ..model.workflow import Step
from . import core, irreversible
from .context import Context
from .effects import Request, Work
from .render import text_of
from .rewording import fetches, in_words
from .schema import answer_schema, decoded
from .view import agent_of, brief_of, failures_text


class Ask(NamedTuple):
    """Put the waiting step to its handler. Gives an `Answer`."""

    request: Request
    method: str
    outputs: dict[str, str]  # the name of each output, by its name in Python
    delay: float
    keywords: dict[str, str] | None = (
        None  # for a function: each value's name in Python
    )

    def again(self, problem: str, delay: float, attempt: int) -> "Ask":
        notice, first = f"The last attempt failed: {problem}\n\n", self.request
        request = first._replace(
            feedback=(notice + first.feedback).strip(),
            prompt=notice + first.prompt,
            attempt=attempt,
        )
        return self._replace(request=request, delay=delay)


class Answer(NamedTuple):
    choice: str = ""
    outputs: Mapping[str, Any] = {}
    follows_schema: bool = False
    failure: Literal["malformed", "transient", "raised", "failed"] | None = None
    problem: str = ""


@core.ticketed
def pose(context: Context, ticket: int, first_showing: bool) -> Work[Ask | None]:
    """What to ask the waiting step's handler. None if the run has stopped for a person."""
    core.require_agents_turn(context, ticket)
    step = context.step
    request = yield from _request(context, step, first_showing)
    if step.irreversible and not (yield from irreversible.hand_out(context)):
        return None
    outputs = {python: name for name, python in output_names(step.outputs).items()}
    return Ask(request, handler_names(context.workflow)[step.id], outputs, 0.0)


@core.ticketed
def take(context: Context, ticket: int, answer: Answer) -> Work[str | None]:
    """Go on with a handler's answer. Gives what was wrong with it, if it may try again."""
    context.require_ticket(ticket)
    step, problem = context.step, answer.problem
    if answer.failure is None:
        try:
            outputs = answer.outputs
            if answer.follows_schema:
                outputs = decoded(step, answer.choice, outputs)
            yield from core.answer(context, ticket, answer.choice, outputs)
            return None
        except Refused as refusal:
            if refusal.code not in ("bad-target", "bad-value"):
                raise
            problem = refusal.message
    if step.irreversible:
        context.lose_outcome(problem)
    return None if step.irreversible or answer.failure == "raised" else problem


def _request(context: Context, step: Step, first_showing: bool) -> Work[Request]:
    values = context.read(list(context.bindings))
    records = {}
    for query in fetches(context, (*step.text, *context.workflow.brief)):
        records[query.name] = yield query
    reword = partial(in_words, records)
    said = [message["text"] for message in context.messages]
    choices = [
        f"- {target}" + (f" (with {', '.join(outputs)})" if outputs else "")
        for target, outputs in step.choices.items()
    ]
    outputs = [
        f"- {name}: {describe(each)}. {each.help}".rstrip()
        for name, each in step.outputs.items()
    ]
    parts = [
        brief_of(context, first_showing=False, reword=reword),
        *said,
        failures_text(context.failures),
        f"# {step.title}",
        text_of(context, first_showing, reword=reword),
        "\n".join(["Answer with one choice:", *choices]),
    ]
    return Request(
        run=context.options.run or None,
        workflow=context.workflow.name,
        step=step.id,
        branch=context.path,
        agent=agent_of(step),
        choices=tuple(step.choices),
        values=values,
        prompt="\n\n".join(
            filter(
                None, [*parts, "\n".join(["The outputs:", *outputs]) if outputs else ""]
            )
        ),
        schema=answer_schema(step),
        feedback=context.cursor.feedback.strip(),
    )
