"""All that it takes to start a step's script."""

from typing import NamedTuple

from ..engine.context import Context
from ..engine.effects import Execute
from ..model.types import as_text
from ..steps.script import Scripted
from .source import script_source

RUN_DIR = "STATEMARK_RUN_DIR"


class Launch(NamedTuple):
    """A script, ready to be run."""

    argv: list[str]
    source: str
    values: str
    env: dict[str, str]
    timeout: float


def launch_for(effect: Execute, context: Context) -> Launch:
    workflow, root = context.workflow, context.options.root
    step = workflow.steps[effect.step]
    assert isinstance(step, Scripted) and step.script
    fetchers = {name: of.fetch for name, of in workflow.types.items()}
    env = {key: as_text(effect.values.get(name, "")) for key, name in step.env.items()}
    source = script_source(step.script, effect.values, root, fetchers, context.run_dir)
    return Launch(
        *source, env | {RUN_DIR: context.run_dir}, effect.timeout or step.timeout
    )
