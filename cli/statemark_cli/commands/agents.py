"""The commands for coding agents: `guide`, `drive`, `mcp` and `hook`.

`hook` runs before each shell command of an agent, so this file loads little.
"""

import json
import math
import re
import sys
from contextlib import suppress
from datetime import timedelta

import click
from statemark import Refused

from ..agents import TOPICS, guide_text
from ..agents.hooks import reply_to
from ..arguments import VALUES_HELP, duration
from ..service import operations
from ..service.lookup import choose_root, inputs_for
from ..service.settings import Settings
from .common import (
    STEPS_OPTION,
    WORKTREE_OPTION,
    cluster_options,
    command,
    print_result,
    show_run,
)


@command("guide")
@click.argument("topic", type=click.Choice(TOPICS), default="running")
def guide(settings: Settings, topic: str) -> None:
    """Print what an agent needs to run or write workflows."""
    text = guide_text(topic)
    print_result(settings, {"topic": topic, "text": text}, text.removesuffix("\n"))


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
    help="Pass an argument to the default agent, such as --agent-arg=--model=NAME. Repeat it for more.",
)
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Give claude and codex a shell that can write anywhere and reach the network.",
)
@click.option(
    "--key",
    help="Your own name for the run. If the workflow already has a run with this key, go on with that one.",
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
    help="End an agent, and its children, after this long on one try. A step's own `timeout` wins if it is shorter.  [default: the step's, or 1800]",
)
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop after agents have done N steps.",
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
    help="How many agents work on parallel branches at once. Without worktrees, those that may edit take turns.",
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
    """Run a workflow unattended, and give its steps to a coding agent.

    NAME is a workflow to start, or the id of a run to go on with. This goes on until the run
    ends or needs a person, and waits for sleeps, events and usage limits. Each step gets a fresh
    agent, unless it names a `session`. `statemark log RUN --transcript STEP` shows what it did.

    `claude` and `codex` may edit the project, and run commands in a sandbox. If one is denied
    something that its step needs, this ends and names the flag that allows it.

    After a malformed answer, a crash or a timeout, the step is tried again and the agent is
    told why. An irreversible step is never tried again: the run stops for a person. So does a
    loop with no `max_visits`, after 25 rounds.

    The --max options count for this command alone. When one is reached the run stays open,
    and `statemark drive RUN` goes on with it.

    Any other COMMAND gets the prompt on standard input, or in place of the word {prompt}. It
    prints {"choice": ...}, with "outputs": {...} if the step has any, or exits with 75 if it
    is overloaded. The file $STATEMARK_SCHEMA has the answer's JSON schema. $STATEMARK_STEP,
    $STATEMARK_MODEL, $STATEMARK_TOOLS, $STATEMARK_EFFORT and $STATEMARK_CONVERSATION describe
    the step.

    Progress goes to standard error. Exit codes: 0 finished, 1 refused, parked, or out of
    attempts or budget, 3 stopped for a person, 4 the run failed.
    """
    if name is not None:
        choose_root(settings, name)
    settings.backend.require("drive")
    # These need POSIX, and `--help` imports this file.
    from ..drive.attempts import Progress
    from ..drive.limits import Budget
    from ..drive.loop import drive_run
    from ..drive.roles import Roles

    if (name is None) == (run_id is None):
        raise click.UsageError("Give either a workflow's NAME or --run RUN.")
    if name is not None and re.fullmatch("r[0-9]+", name):
        run_id = name
    if run_id is not None and (values or steps or worktree or key is not None):
        raise click.UsageError(
            f"Run {run_id} has begun, and inputs, --steps, --key and --worktree are for a new one."
            " To start a workflow of that name, give its path."
        )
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
    if key is not None and run.status == "parked":  # as when cron repeats the command
        message = f"The key `{key}` is that of {run.id}, which is parked. To go on with it, name it: `statemark drive {run.id}`."
        raise Refused("parked", message)
    drive_run(settings, run, roles, budget, timeout, attempts, jobs)
    code = show_run(settings, run.to_json())
    return code or int(run.status != "finished")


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
    collects its result. No tool can answer for a person.
    """
    try:
        from ..agents.mcp_server import serve
    except ImportError as error:
        raise Refused(
            "missing-extra",
            f"`statemark mcp` needs version 2 of the MCP SDK ({error}). Install it with: pip install '/path/to/statemark[mcp]'",
        ) from None
    serve(settings.config, settings.cluster_options)


@command("hook")
def hook(settings: Settings) -> None:
    """Answer a coding agent's hook event from standard input.

    `statemark init --agent claude` or `--agent codex` installs it. If anything goes wrong,
    it prints nothing and exits 0.
    """
    # No fault here is worth disturbing the agent's session for.
    with suppress(Exception):
        if reply := reply_to(settings, json.loads(sys.stdin.buffer.read())):
            print(reply)
