"""A workflow as its steps will read."""

from typing import Any

from statemark import Fetch, Goto, Text, Var, Workflow
from statemark.engine.render import placeholder
from statemark.model.text import Absolute, Workflows
from statemark.model.values import declaration
from statemark.model.workflow import Step
from statemark_compiler.checks import worst_lag

from .runs import describe_value


def outline(workflow: Workflow) -> dict[str, Any]:
    return {
        "name": workflow.name,
        "title": workflow.title,
        "description": _preview(workflow.description),
        "tags": workflow.tags,
        "start": workflow.start,
        "inputs": {name: declaration(each) for name, each in workflow.inputs.items()},
        "outputs": {name: declaration(each) for name, each in workflow.outputs.items()},
        "steps": {
            step.id: {
                "kind": step.kind,
                "title": step.title,
                "targets": step.targets(),
                "irreversible": step.irreversible,
                "text": _preview(step.text, step),
                "outputs": {
                    name: declaration(each) for name, each in step.outputs.items()
                },
            }
            for step in workflow.steps.values()
        },
    }


def _preview(text: Text, step: Step | None = None) -> str:
    """The text with stand-ins for what only a run knows."""
    filled = []
    for piece in text:
        match piece:
            case Goto(target) if step and step.waits_for:
                verb = "resolve" if step.waits_for == "person" else "next"
                values = "".join(
                    f" {name}={placeholder(name)}" for name in step.choices[target]
                )
                filled.append(f"statemark {verb} TICKET {target}{values}")
            case Fetch(name, field):
                filled.append(
                    f"statemark get RUN {name}" + (f" --field {field}" if field else "")
                )
            case Var(name):
                filled.append(f"<{name}>")
            case Absolute(path):
                filled.append(f"<root>/{path}")
            case Workflows(tag):
                filled.append(f"<the workflows tagged {tag}>")
            case _:
                filled.append(str(piece))
    return "".join(filled)


def describe_workflow(workflow: Workflow, document: dict[str, Any]) -> str:
    def values(title: str, declared: dict[str, Any]) -> str:
        return "\n".join(
            f"{title} {describe_value(name, each)}" for name, each in declared.items()
        )

    parts = [f"# {workflow.title}   ({workflow.name})", document["description"]]
    parts += [
        values("Input", document["inputs"]),
        values("Output", document["outputs"]),
    ]
    for step in workflow.steps.values():
        shown = document["steps"][step.id]
        marks = [
            step.id,
            step.kind,
            *["start"] * (step.id == workflow.start),
            *["irreversible"] * step.irreversible,
        ]
        script = getattr(step, "script", None)
        rules = [
            f"Require ({rule.layer}): {rule.require.source}"
            for rule in getattr(step, "rules", ())
        ]
        routes = [
            f"{' '.join(filter(None, (edge.kind, edge.label)))} → {edge.target}"
            for edge in step.edges()
            if edge.kind != "choice"
        ]
        parts += [
            f"## {step.title}   ({', '.join(marks)})",
            shown["text"],
            "\n".join(rules),
        ]
        parts += ["    " + _preview(script).replace("\n", "\n    ") if script else ""]
        lags = [
            worst_lag.in_words(row)
            for row in document["worst_lags"]
            if row["step"] == step.id
        ]
        parts += [values("Sets", shown["outputs"]), "\n".join(lags), "\n".join(routes)]
    return "\n\n".join(filter(None, parts))
