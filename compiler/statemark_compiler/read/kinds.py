"""The kinds of step, their keys, and reading a section as one of them."""

from collections.abc import Callable
from typing import Any

import statemark as sm
from statemark.model.workflow import Step

from .agents import AGENT_KEYS, read_agent
from .body import Body, a_step
from .declarations import read_declarations
from .keys import Keys
from .sections import Section
from .steps import ROUTES, StepReader
from .waits import read_deadline, read_wait

COMMON_KEYS = ("id", "kind", "allow", "max_visits", "goto_on_exhausted", "fsm_mode")
_DEADLINE = ("deadline", "goto_on_deadline")
_SCRIPT_KEYS = ("timeout", "retries", "retry_delay", "env")

# A kind's class, its own keys, and the reader of its own fields.
KindReader = tuple[type[Step], tuple[str, ...], Callable[[StepReader], dict[str, Any]]]
KINDS: dict[str, KindReader] = {
    "request_action": (
        sm.RequestAction,
        ("outputs", "irreversible", *_DEADLINE, *AGENT_KEYS),
        StepReader.waiting,
    ),
    "ask_human": (sm.AskHuman, ("outputs", *_DEADLINE), StepReader.waiting),
    "run_script": (
        sm.RunScript,
        (
            *ROUTES,
            "goto_on_code",
            "save_stdout_to",
            "save_stderr_to",
            "outputs",
            *_SCRIPT_KEYS,
            "irreversible",
        ),
        StepReader.run_script,
    ),
    "function": (
        sm.Function,
        (
            *ROUTES,
            "reads",
            "outputs",
            "save_error_to",
            "retries",
            "retry_delay",
            "undo",
            "irreversible",
        ),
        StepReader.function,
    ),
    "wait": (
        sm.Wait,
        ("next", "duration", "every", *_DEADLINE, "goto_on_code", "timeout", "env"),
        read_wait,
    ),
    "output": (sm.Output, ("next",), StepReader.output),
    "branch": (sm.Branch, ("when", "otherwise"), StepReader.branch),
    "set": (sm.Set, ("with", "next"), StepReader.assign),
    "gate": (sm.Gate, ("next", "rules", *_SCRIPT_KEYS), StepReader.gate),
    "call": (
        sm.Call,
        (
            "workflow",
            "workflow_from",
            "with",
            "save",
            "for_each",
            "parallel",
            "save_failed_to",
            "save_error_to",
            "outputs",
            *ROUTES,
        ),
        StepReader.call,
    ),
    "parallel": (
        sm.Parallel,
        ("limit", "need", "save_failed_to", *ROUTES),
        StepReader.parallel,
    ),
    "finish": (sm.Finish, ("outcome", "with"), StepReader.finish),
}


def kind_for(kind: str, section: Section) -> KindReader:
    if kind == "request_action" and section.verify:
        keys = (*KINDS[kind][1], "verify_on", "retries", "env")
        return sm.VerifiedAction, keys, StepReader.verified_action
    return KINDS[kind]


def read_step(keys: Keys, body: Body, kind: str, step_id: str) -> Step:
    reader = StepReader(keys, body)
    step_class, own_keys, read_fields = kind_for(kind, body.section)
    outputs = read_declarations(keys, "outputs", (*own_keys, *COMMON_KEYS))
    if keys.is_guess("goto_on_exhausted"):
        keys.document.is_sound = False
    elif "goto_on_exhausted" in keys.data:
        keys.require("max_visits")
    if body.section.script and kind not in ("run_script", "gate", "wait"):
        body.refuse_script(a_step(kind))
    if body.section.verify and kind != "request_action":
        body.refuse_verify(a_step(kind))
    waits = step_class.waits_for is not None
    step = step_class(
        id=step_id,
        title=body.title,
        text=body.text(kind, waits, step_class.shows_text, reader.expression),
        outputs=outputs,
        irreversible=keys.flag("irreversible"),
        max_visits=keys.whole("max_visits", 1, None),
        goto_on_exhausted=reader.target(keys, "goto_on_exhausted") or None,
        **read_deadline(reader),
        **(
            read_agent(keys, bool(body.section.verify))
            if kind == "request_action"
            else {}
        ),
        **read_fields(reader),
    )
    if waits:
        reader.check_choices(step)
    return step
