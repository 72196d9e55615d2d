"""Refusing a misspelt key of `scripts`, which would let the real script run."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..errors import Refused, did_you_mean
from ..model.workflow import Workflow
from ..project.modules import load_text
from .host import Host


def require_functions(scripts: Mapping[str, object]) -> None:
    for key, function in scripts.items():
        if not callable(function):
            raise TypeError(
                f"`scripts` takes functions, and `{key}` is {function!r:.80}."
            )


def keys_of(workflow: Workflow) -> Iterator[str]:
    for step in _scripted(workflow):
        yield from (step, f"{workflow.name}:{step}")


def check_keys(workflow: Workflow, scripts: Mapping[str, object]) -> None:
    """What can be told with no project at hand."""
    steps, known = workflow.steps.values(), _scripted(workflow)
    has_callees = any(step.callee or step.callee_from for step in steps)
    require_functions(scripts)
    for key in scripts:
        owner, _, step = key.rpartition(":")
        is_own = owner == workflow.name if owner else not has_callees
        if is_own and step not in known:
            message = f"`{workflow.name}` has no script `{step}`."
            raise Refused("unknown-step", message + did_you_mean(step, known))


def require_known_scripts(host: Host, entry: str | None = None) -> None:
    """Each key must name a script of the project. `entry` is looked at first."""
    unknown = list(host.scripts)
    known: list[str] = []
    for workflow in _workflows(host, entry) if unknown else ():
        known += keys_of(workflow)
        unknown = [key for key in unknown if key not in known]
        if not unknown:
            return
    for key in unknown:
        message = f"No workflow of the project has a script `{key}`."
        raise Refused("unknown-step", message + did_you_mean(key, known))


def _scripted(workflow: Workflow) -> list[str]:
    steps = workflow.steps.values()
    return [step.id for step in steps if step.has_script or step.kind == "gate"]


def _workflows(host: Host, entry: str | None) -> Iterator[Workflow]:
    def names() -> Iterator[str]:
        owners = (key.rpartition(":")[0] for key in host.scripts)
        yield from filter(None, [entry, *owners])
        # An application's own loader may have no listing.
        yield from (each["name"] for each in getattr(host.loader, "listing", list)())

    for name in names():
        with suppress(Refused):  # no such workflow, or one that can't run
            yield from map(load_text, host.loader.link(name)["modules"].values())
