"""The commands for coding agents: `guide`, `drive` and `mcp`."""

import math
import re
from datetime import timedelta

import click
from statemark import Refused

from ..agents.guide import TOPICS, guide_text
from ..arguments import VALUES_HELP, duration
from ..output.terminal import print_json
from ..service import operations
from ..service.ordinary import choose_root, inputs_for
from ..service.settings import Settings
from .common import STEPS_OPTION, WORKTREE_OPTION, cluster_options, command, show_run


@command("guide")
@click.argument("topic", type=click.Choice(TOPICS), default="running")
def guide(settings: Settings, topic: str) -> None:
    """Print what an agent needs to run or write workflows."""
    if settings.as_json:
        print_json({"topic": topic, "text": guide_text(topic)})
    else:
        print(guide_text(topic), end="")


@command("drive", epilog=VALUES_HELP)
@click.argument("name", required=False)
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--agent",
    "agents",
    required=True,
    multiple=True,
    metavar="[ROLE=]claude|codex|COMMAND",
    help="The agent. Repeat it with ROLE= for the steps that have that role. COMMAND is split into words, and no shell reads it.",
)
@click.option(
    "--agent-arg",
    "extra",
    multiple=True,
    metavar="ARG",
    help="One more argument for the agent with no ROLE, such as --agent-arg=--model=NAME. Repeat it for more.",
)
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Give claude and codex a shell that can write anywhere and reach the network.",
)
@click.option(
    "--key",
    help="Your own name for the run. If the workflow has a run with it, that one goes on.",
)
@click.option("--run", "run_id", metavar="RUN", help="Go on with this run.")
@click.option(
    "--attempts",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="N",
    help="How many tries a step gets.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="End an agent, and its children, after this long on one try. A step's shorter `timeout` holds.  [default: the step's, or 1800]",
)
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="Give agents at most N steps.",
)
@click.option(
    "--max-time",
    type=duration,
    metavar="DURATION",
    help="Stop after this long, such as 90s or 2h, and end the agents at work.",
)
@click.option(
    "--max-cost",
    type=click.FloatRange(min=0, min_open=True),
    metavar="DOLLARS",
    help="Stop once the agents have reported this cost.",
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    metavar="N",
    help="How many agents work at once, on the branches of a fork. Those that may edit the same files take turns.",
)
@WORKTREE_OPTION
@STEPS_OPTION
def drive(
    settings: Settings,
    name: str | None,
    values: tuple[str, ...],
    agents: tuple[str, ...],
    extra: tuple[str, ...],
    no_sandbox: bool,
    key: str | None,
    run_id: str | None,
    attempts: int,
    timeout: float | None,
    max_steps: int | None,
    max_time: timedelta | None,
    max_cost: float | None,
    jobs: int,
    worktree: bool,
    steps: str | None,
) -> int:
    """Run a workflow with a headless agent answering its steps.

    NAME is a workflow to start, or the id of a run to go on with. Each step gets a fresh
    agent, unless it names a `session`, with the step's prompt on standard input.

    `claude` and `codex` may edit the project, and run commands that can write nowhere else.
    If one is denied something that its step needs, this says which flag gives it.

    Any other COMMAND finds the answer's JSON schema in the prompt and in the file that
    $STATEMARK_SCHEMA names. It prints {"choice": ...}, with "outputs": {...} if the step has
    any, or exits with 75 if it is overloaded. A word {prompt} in COMMAND takes the prompt in
    place of standard input. It gets $STATEMARK_STEP, $STATEMARK_MODEL, $STATEMARK_TOOLS,
    $STATEMARK_EFFORT and $STATEMARK_CONVERSATION.

    A usage limit or an overload is waited out. A loop with no `max_visits` stops for a person
    after 25 rounds. `statemark log RUN --transcript STEP` shows what an agent did.

    A budget counts for this command alone. Once it is used up, the run is left open.

    After a malformed answer, a crash or a timeout the step is tried again, and the agent
    is told why. An irreversible step never is: the run stops for a person.

    It sleeps through a `wait`, and ends an agent whose step's deadline has passed, or whose
    run is answered, parked or aborted meanwhile.

    Progress goes to standard error. Exit codes: 0 finished, 1 refused, denied, limited or
    out of attempts or budget, 3 stopped for a person, 4 the run failed.
    """
    if name is not None:
        choose_root(settings, name)
    settings.backend.require("drive")
    # These need POSIX, and `--help` imports this file.
    from ..drive.attempts import Budget, Progress
    from ..drive.loop import drive_run
    from ..drive.roles import Roles

    if (name is None) == (run_id is None):
        raise click.UsageError("Give either a workflow's NAME or --run RUN.")
    if name is not None and re.fullmatch("r[0-9]+", name):
        run_id = name
    if run_id is not None and values:
        raise click.UsageError(
            f"Run {run_id} has its inputs already. To start a workflow of that name, give its path."
        )
    if run_id is not None and steps:
        raise click.UsageError(f"Run {run_id} has its steps already.")
    if run_id is not None and key is not None:
        raise click.UsageError("--key goes with a workflow's NAME, and not with a run.")
    if run_id is not None and worktree:
        raise click.UsageError(f"--worktree is for a new run, and {run_id} has begun.")
    if math.isnan(timeout or 0):
        raise click.UsageError("--timeout takes a number of seconds.")
    if not math.isfinite(max_cost or 0):
        raise click.UsageError("--max-cost takes a number of dollars.")
    roles = Roles(
        agents,
        extra,
        settings.project,
        Progress().once,
        has_sandbox=not no_sandbox,
        needs_cost=max_cost is not None,
    )
    seconds = None if max_time is None else max_time.total_seconds()
    budget = Budget(max_steps, seconds, max_cost)
    inputs = inputs_for(settings, name or "", values)
    run = (
        operations.start(
            settings, name or "", inputs, steps=steps, worktree=worktree, key=key
        )
        if run_id is None
        else settings.open(run_id)
    )
    drive_run(settings, run, roles, budget, timeout, attempts, jobs)
    return show_run(settings, run.to_json())


@click.command("mcp", params=[*cluster_options(hidden=True)])
@click.pass_obj
def mcp(settings: Settings) -> None:
    """Serve the project's workflows to an agent over MCP.

    Have the agent's client start this command in the project, or as `statemark --config
    FILE mcp`. It speaks on standard input and output, and needs the extra `mcp`:
    pip install '/path/to/statemark[mcp]'.

    The tools are list, show, check, start, next, status, resume, park and get. Each returns
    the JSON of the command of that name, and its text. Values are JSON, and are never read
    from files. A call whose script is slow returns `running` after 45 seconds, and resume
    waits on. No tool resolves a stop: that takes a person at a terminal.
    """
    try:
        from ..agents.mcp_server import serve
    except ImportError as error:
        raise Refused(
            "missing-extra",
            f"`statemark mcp` needs version 2 of the MCP SDK ({error}). Install it with: pip install '/path/to/statemark[mcp]'",
        ) from None
    serve(settings.config, settings.cluster_options)
