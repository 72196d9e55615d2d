"""A machine at a glance: the docstring of its class, and the choices above a waiting step."""

from collections.abc import Iterator

from statemark.errors import count
from statemark.kinds.call import Call
from statemark.kinds.verified_action import VerifiedAction
from statemark.model.workflow import Edge, Step, Workflow

from ...expressions.literals import escaped, literal
from ..diagram.choice_words import words_of
from ..diagram.picture import NOTES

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
    if notes := sorted(set(filter(None, map(_note, workflow.steps.values())))):
        lines += ["", *notes]
    text = "\n".join(map(escaped, lines)).replace('"""', '\\"\\"\\"')
    return f'"""{text}\n"""'


def choices_comment(step: Step) -> str:
    """Nothing for a step that has no choices."""
    if not step.waits_for:
        return ""
    lines = [f"# {'A person' if step.waits_for == 'person' else 'The agent'} chooses:"]
    for target, outputs in step.choices.items():
        given = f" with {escaped(', '.join(outputs))}" if outputs else ""
        lines.append(f"#   {literal(target)}{given}")
    return "\n".join(lines) + "\n"


def _note(step: Step) -> str | None:
    """What a step does besides its transitions."""
    return NOTES.get("verified" if isinstance(step, VerifiedAction) else step.kind)


def _rows(step: Step) -> Iterator[tuple[str, str, str, str]]:
    kind = _KINDS.get(step.kind, step.kind)
    if step.irreversible:
        kind += ", IRREVERSIBLE"
    if step.ends:
        yield step.id, kind, "fails" if step.ends_badly else "ends", ""
    for edge in step.edges():
        label = "; ".join(filter(None, _label(step, edge)))
        yield step.id, kind, f"-> {edge.target}", label
        kind = ""  # said once, which also sets the steps apart


def _label(step: Step, edge: Edge) -> Iterator[str]:
    if isinstance(step, Call) and edge.kind == "success":
        each = "".join(f" for each {item}" for item in step.for_each)
        yield f"calls {step.callee or f'the one in {step.callee_from}'}{each}"
    if step.max_visits and not step.goto_on_exhausted:
        yield f"at most {_visits(step)}"
    match edge.kind:
        case "choice":
            yield from map(_clipped, words_of(step).get(edge.target, ()))
            yield f"with {', '.join(edge.sets)}" if edge.sets else ""
            if isinstance(step, VerifiedAction):
                yield "verified" if edge.target in step.verify_on else "not verified"
        case "next" if edge.vouches:
            checked = f" on {', '.join(edge.checks)}" if edge.checks else ""
            yield f"if it passes its checks{checked}"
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
