"""Describe a workflow for `show`, as JSON and as text, and print the walk of `try`."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import Any

from statemark import Fetch, Goto, Text, Var, Workflow
from statemark.engine.render import placeholder
from statemark.engine.view import agent_of
from statemark.errors import listing
from statemark.model.text import Absolute, EndIf, If, Value, Workflows
from statemark.model.types import declaration
from statemark.model.workflow import Edge, Step
from statemark.steps.call import Call
from statemark.steps.parallel import Parallel
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait
from statemark_compiler.checks import ceiling, worst_lag
from statemark_compiler.emit.labels import enough, too_late, waiting

from .runs import agent_line, branch_name, describe_value, framed_brief


def outline(workflow: Workflow) -> dict[str, Any]:
    return {
        "name": workflow.name,
        "title": workflow.title,
        "description": _preview(workflow.description),
        "brief": _preview(workflow.brief),
        "tags": workflow.tags,
        "start": workflow.start,
        "worktree": workflow.worktree,
        "inputs": {name: declaration(each) for name, each in workflow.inputs.items()},
        "outputs": {name: declaration(each) for name, each in workflow.outputs.items()},
        "steps": {
            step.id: {
                "kind": step.kind,
                "title": step.title,
                "targets": step.targets(),
                "irreversible": step.irreversible,
                "text": _preview(step.text, step),
                "verify": _verify(step),
                **({"reads": step.reads()} if step.is_function else {}),
                **_forking(step),
                **_time_and_undo(step),
                **({"agent": agent_of(step)} if step.kind == "request_action" else {}),
                "outputs": {
                    name: declaration(each) for name, each in step.outputs.items()
                },
            }
            for step in workflow.steps.values()
        },
    }


def _forking(step: Step) -> dict[str, Any]:
    keys: dict[str, Any] = {"branch_of": step.branch_of} if step.branch_of else {}
    if isinstance(items := step.running, Call) and items.for_each:
        keys["for_each"] = next(iter(items.for_each))
        keys |= {"parallel": items.parallel} if items.parallel else {}
    if step.worktree:
        keys["worktree"] = True
    if isinstance(step, Parallel):
        keys["branches"] = [
            {"step": arm.step, "if": arm.condition.source if arm.condition else None}
            for arm in step.branches
        ]
        keys |= {"limit": step.limit, "need": step.need}
    return keys


def _forking_in_words(step: Step) -> str:
    apart = " Each has a git worktree, which is merged at the join." * step.worktree
    if isinstance(items := step.running, Call) and items.for_each:
        at_once = f" Its items run side by side, {items.parallel} at once.{apart}"
        return f"It is done for each {listing(items.for_each)}.{at_once * bool(items.parallel)}"
    if not isinstance(step, Parallel):
        return ""
    limit = f", at most {step.limit} at once" if step.limit else ""
    failed = f" `{step.save_failed_to}` lists those that failed." * bool(
        step.save_failed_to
    )
    return (
        f"Its branches run side by side{limit}, and each is awaited."
        f" It succeeds if {enough(step)}.{failed}{apart}"
    )


def _time_and_undo(step: Step) -> dict[str, Any]:
    names = ["deadline", "goto_on_deadline", "undo", "undoes"]
    if isinstance(step, Wait):
        names += ["every"] if step.has_script else ["duration", "event"]
    return {name: value for name in names if (value := getattr(step, name)) is not None}


def _time_and_undo_in_words(step: Step) -> Iterator[str]:
    if isinstance(step, Wait):
        yield f"It waits {waiting(step)}."
    if step.deadline and not step.goto_on_deadline:
        yield f"With {too_late(step)}, the run stops for a person."
    if step.undoes:
        yield f"If the run fails or is aborted after `{step.undoes}` has succeeded, this takes it back."


def _route(step: Step, edge: Edge) -> str:
    if edge.kind == "deadline":
        return f"deadline ({too_late(step)}) → {edge.target}"
    label = f"if {edge.label}" if edge.kind == "branch" and edge.label else edge.label
    return f"{edge.kind} {label}".rstrip() + f" → {edge.target}"


def _verify(step: Step) -> dict[str, Any] | None:
    if not isinstance(step, VerifiedAction):
        return None
    return {
        "script": _preview(step.script),
        "on": list(step.verify_on),
        "retries": step.retries,
    }


def _check_in_words(verify: dict[str, Any] | None) -> str:
    if verify is None:
        return ""
    return (
        f"This check must pass before the step goes to {' or '.join(verify['on'])}"
        f" (retries: {verify['retries']}). The agent is not shown it."
    )


def _preview(text: Text, step: Step | None = None) -> str:
    """Render a text, with placeholders for what only a run knows."""
    filled = []
    for piece in text:
        match piece:
            case Goto(target) if step and step.waits_for:
                verb = "resolve" if step.waits_for == "person" else "next"
                values = "".join(
                    f" {name}={placeholder(name)}" for name in step.choices[target]
                )
                filled.append(f"statemark {verb} TICKET {piece.word}{values}")
            case Fetch(name, field):
                filled.append(
                    f"statemark get RUN {name}" + (f" --field {field}" if field else "")
                )
            case Var(name, _, default) if default is not None:
                spelt = json.dumps(default, ensure_ascii=False)
                filled.append(f"<{name}, or else {spelt}>")
            case Var(name):
                filled.append(f"<{name}>")
            case Value(expr):
                filled.append(f"<{expr.source}>")
            case If(expr):
                filled.append(f"<when {expr.source}>")
            case EndIf():
                filled.append("<end when>")
            case Absolute(in_run_dir=True):
                filled.append("<the run's folder>")
            case Absolute(path):
                filled.append(f"<root>/{path}")
            case Workflows(tag):
                filled.append(f"<the workflows tagged {tag}>")
            case _:
                filled.append(str(piece))
    return "".join(filled)


def _ceiling_in_words(document: dict[str, Any]) -> str:
    found = document["ceiling"]
    why = ceiling.why_unbounded(found, document["name"])
    line = f"Ceiling: {ceiling.in_words(found)} without a person's answer"
    return "\n- ".join([line + (", because" if why else "."), *why])


def describe_workflow(workflow: Workflow, document: dict[str, Any]) -> str:
    def values(title: str, declared: dict[str, Any]) -> str:
        return "\n".join(
            f"{title} {describe_value(name, each)}" for name, each in declared.items()
        )

    # A brief begins with the description.
    about = framed_brief(document["brief"]) or document["description"]
    parts = [f"# {workflow.title}   ({workflow.name})", about]
    parts += [
        values("Input", document["inputs"]),
        values("Output", document["outputs"]),
        _ceiling_in_words(document),
    ]
    for step in workflow.steps.values():
        shown = document["steps"][step.id]
        marks = [
            step.id,
            step.kind,
            *[f"branch of {step.branch_of}"] * bool(step.branch_of),
            *["start"] * (step.id == workflow.start),
            *["irreversible"] * step.irreversible,
            *["verified"] * bool(shown["verify"]),
            *["has an undo"] * bool(step.undo),
        ]
        script = getattr(step, "script", None)
        rules = [
            f"Require ({rule.layer}): {rule.require.source}"
            for rule in getattr(step, "rules", ())
        ]
        routes = [_route(step, edge) for edge in step.edges() if edge.kind != "choice"]
        owner = workflow.steps[step.undoes or step.id]
        depth = 2 + bool(owner.branch_of) + bool(step.undoes)
        parts += [
            f"{'#' * depth} {step.title}   ({', '.join(marks)})",
            shown["text"],
            agent_line(agent_of(step)),
            _forking_in_words(step),
            " ".join(_time_and_undo_in_words(step)),
            "\n".join(rules),
            f"Reads: {', '.join(shown['reads'])}" if shown.get("reads") else "",
            _check_in_words(shown["verify"]),
        ]
        parts += ["    " + _preview(script).replace("\n", "\n    ") if script else ""]
        lags = [
            worst_lag.in_words(row)
            for row in document["worst_lags"]
            if row["step"] == step.id
        ]
        parts += [values("Sets", shown["outputs"]), "\n".join(lags), "\n".join(routes)]
    return "\n\n".join(filter(None, parts))


# `try`


def describe_dry_run(document: dict[str, Any]) -> str:
    return "\n\n".join(filter(None, _paragraphs(document)))


def _paragraphs(document: dict[str, Any]) -> Iterator[str]:
    for entry in document["path"]:
        yield from _visit(entry, document["workflow"])
    ending = {
        "finished": "The run would finish.",
        "needs_person": "The run would stop for a person.",
        "running": "",
    }.get(document["status"], "The run would fail.")
    yield " ".join(filter(None, [ending, document["message"], "Nothing was run."]))
    if document["not_visited"]:
        yield f"Not on this way: {listing(document['not_visited'])}."
    for take in document["unused"]:
        yield f"`--take {take}` was not used: the way did not come to that step (again)."


def _visit(entry: dict[str, Any], root: str) -> Iterator[str]:
    step = entry["step"]
    step = step if entry["workflow"] == root else f"{entry['workflow']}:{step}"
    marks = [
        step,
        entry["kind"],
        entry["branch"] and f"in {branch_name(entry['branch'])}",
    ]
    yield f"── {entry['title']}   ({', '.join(filter(None, marks))})"
    yield framed_brief(entry["brief"])
    yield entry["text"]
    yield "\n".join(describe_value(*each) for each in entry["outputs"].items())
    if entry["script"] and entry["text"]:
        yield "Its check, which the agent is not shown:"
    yield indent(entry["script"] or "", "    ")
    yield "\n".join(f"[{remark}]" for remark in entry["remarks"])
    if entry["took"] and entry["others"]:
        others = "|".join(entry["others"])
        yield f"→ {entry['took']}   (or --take {step}={others})"
