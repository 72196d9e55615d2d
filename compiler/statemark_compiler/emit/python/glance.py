"""A machine at a glance: the docstring of its class, and the choices above a waiting step."""

from collections.abc import Iterator

from statemark.errors import count
from statemark.model.workflow import DONE, Edge, Step, Workflow
from statemark.steps.call import Call
from statemark.steps.parallel import Parallel
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait

from ...expressions.literals import escaped, literal
from ..diagram.choice_words import words_of
from ..diagram.picture import NOTES, undo_notes
from ..times import in_words, too_late

# One long name must not push every line of a long machine to the right.
_WIDEST_COLUMN = 24
_LONGEST_LABEL = 100
_KINDS = {
    "request_action": "agent",
    "ask_human": "person",
    "run_script": "script",
    "output": "message",
}


def class_docstring(workflow: Workflow) -> str:
    rows = [row for step in workflow.steps.values() for row in _rows(step)]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    lines = [workflow.title.strip(), "", f"It starts at {workflow.start}.", "", *table]
    of_kinds = sorted(set(filter(None, map(_note, workflow.steps.values()))))
    if notes := [*of_kinds, *undo_notes(workflow)]:
        lines += ["", *notes]
    text = "\n".join(map(escaped, lines)).replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""'


def choices_comment(step: Step) -> str:
    """Nothing for a step that has no choices and is no branch."""
    lines = []
    if step.branch_of:
        fork = literal(step.branch_of)
        lines.append(
            f'# A branch of {fork}. "done" and "fail" end it, and name no steps.'
        )
    if step.waits_for:
        who = "A person" if step.waits_for == "person" else "The agent"
        lines.append(f"# {who} chooses:")
        for target, outputs in step.choices.items():
            given = f" with {escaped(', '.join(outputs))}" if outputs else ""
            lines.append(f"#   {literal(target)}{given}")
    return "".join(f"{line}\n" for line in lines)


def enough(step: Parallel) -> str:
    """When its join succeeds."""
    if step.need:
        return f"at least {step.need} of {len(step.branches)} succeeded"
    return "all that ran succeeded" if step.conditions() else "all succeeded"


def _note(step: Step) -> str | None:
    """What a step does besides its transitions."""
    return NOTES.get("verified" if isinstance(step, VerifiedAction) else step.kind)


def _rows(step: Step) -> Iterator[tuple[str, str, str, str]]:
    kind = _KINDS.get(step.kind, step.kind)
    if step.irreversible:
        kind += ", IRREVERSIBLE"
    if step.ends:
        yield step.id, kind, "fails" if step.ends_badly else "ends", ""
    if step.undoes:
        doer = "function" if step.is_function else "script"
        yield step.id, doer, f"undoes {step.undoes}", ""
    if step.branch_of:
        label = "; ".join(filter(None, _branch_label(step)))
        yield step.id, kind, f"joins {step.branch_of}", label
    for edge in step.edges():
        label = "; ".join(filter(None, _label(step, edge)))
        yield step.id, kind, f"-> {edge.target}", label
        kind = ""  # said once, which also sets the steps apart
    if step.deadline and not step.goto_on_deadline:
        yield step.id, "", "stops", f"for a person, if {too_late(step)}"


def _calling(step: Call) -> str:
    each = "".join(f" for each {item}" for item in step.for_each)
    width = f", {step.parallel} at once" if step.parallel else ""
    return f"calls {step.callee or f'the one in {step.callee_from}'}{each}{width}"


def _branch_label(step: Step) -> Iterator[str]:
    if isinstance(step, Call):
        yield _calling(step)
    sets = next(edge.sets for edge in step.exits() if edge.target == DONE)
    yield f"with {', '.join(sets)}" if sets else ""
    yield "verified" * isinstance(step, VerifiedAction)


def _label(step: Step, edge: Edge) -> Iterator[str]:
    if isinstance(step, Call) and edge.kind == "success":
        yield _calling(step)
    if step.max_visits and not step.goto_on_exhausted:
        yield f"at most {_visits(step)}"
    match edge.kind:
        case "choice":
            yield from map(_clipped, words_of(step).get(edge.target, ()))
            yield f"with {', '.join(edge.sets)}" if edge.sets else ""
            if isinstance(step, VerifiedAction):
                yield "verified" if edge.target in step.verify_on else "not verified"
        case "next" if edge.is_checked:
            checked = f" on {', '.join(edge.checks)}" if edge.checks else ""
            yield f"if it passes its checks{checked}"
        case "next" if isinstance(step, Wait) and step.duration is not None:
            yield f"after {in_words(step.duration)}"
        case "next" if isinstance(step, Wait):
            yield f"once its script succeeds, tried every {in_words(step.every)}"
        case "deadline":
            yield f"if {too_late(step)}"
        case "branch" if isinstance(step, Parallel):
            yield "as a branch" + (f", if {_clipped(edge.label)}" if edge.label else "")
            yield f"at most {step.limit} at once" if step.limit else ""
        case "success" if isinstance(step, Parallel):
            yield f"after the join, if {enough(step)}"
        case "failure" if isinstance(step, Parallel):
            yield "after the join, otherwise"
        case "success" | "failure":
            yield f"on {edge.kind}"
        case "code":
            yield f"on exit {edge.label}"
        case "when":
            yield f"if {_clipped(edge.label)}"
        case "otherwise":
            yield "otherwise"
        case "exhausted":
            yield f"after {_visits(step)}"


def _visits(step: Step) -> str:
    return count(step.max_visits or 0, "visit")


def _clipped(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LABEL else f"{line[:_LONGEST_LABEL]}…"
