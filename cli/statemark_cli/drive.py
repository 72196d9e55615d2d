"""The command that has a headless agent answer a run's steps."""

import math
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
from statemark import Refused, Transient
from statemark.driving.answers import Handler
from statemark.engine.effects import Request
from statemark.engine.render import printable
from statemark.run import AnyRun

from .arguments import VALUES_HELP, parse_values
from .common import Settings, claim, command, tell
from .display import show_run
from .running import start_run

if TYPE_CHECKING:
    from .agents import Agent


class AgentHandlers:
    """Handlers for any workflow: whichever method is asked for, the agent answers."""

    # A step's id may be any plain word, so nothing here has a public name.
    def __init__(self, agent: "Agent", run: AnyRun) -> None:
        self.__agent, self.__root = agent, run.driver.host.project.root

    def __getattr__(self, method: str) -> Handler:
        return self.__answer

    def __answer(self, request: Request) -> object:
        place = f"{request.run} {request.workflow} › {request.step}"
        if request.attempt > 1:
            reason = request.feedback.partition("\n")[0]
            tell(printable(f"{place}: attempt {request.attempt}. {reason}"))
        else:
            tell(printable(f"{place}: asking {self.__agent.name}"))
        try:
            return self.__agent.ask(request.prompt, request.schema, self.__root)
        except OSError as error:
            raise Transient(f"its files can't be used: {error}.") from None


@command("drive", epilog=VALUES_HELP)
@click.argument("name", required=False)
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--agent",
    "agent_command",
    required=True,
    metavar="claude|codex|COMMAND",
    help="The agent. COMMAND is split into words, and no shell reads it.",
)
@click.option(
    "--agent-arg",
    "extra",
    multiple=True,
    metavar="ARG",
    help="One more argument for the agent, such as --agent-arg=--model=NAME. Repeat it for more.",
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
    default=1800,
    show_default=True,
    metavar="SECONDS",
    help="End an agent, and its children, after this long on one try.",
)
def drive(
    settings: Settings,
    name: str | None,
    values: tuple[str, ...],
    agent_command: str,
    extra: tuple[str, ...],
    run_id: str | None,
    attempts: int,
    timeout: float,
) -> int:
    """Run a workflow with a headless agent answering its steps.

    NAME is a workflow to start, or the id of a run to go on with. Each step gets a fresh
    agent process, in the project's root, with the step's prompt on standard input.

    `claude` runs as `claude -p`, with the permissions of its own settings; to let it edit
    files, add --agent-arg=--permission-mode=acceptEdits. `codex` runs as `codex exec
    --sandbox workspace-write`. Any other COMMAND finds the answer's JSON schema in the
    prompt and in the file that $STATEMARK_SCHEMA names. It prints {"choice": ...}, with
    "outputs": {...} if the step has any; words or a fence around that do no harm.

    After a malformed answer, a crash or a timeout the step is tried again, and the agent
    is told why. An irreversible step never is: the run stops for a person.

    Progress goes to standard error. Exit codes: 0 finished, 1 refused or out of attempts,
    3 stopped for a person, 4 the run failed.
    """
    settings.require_local("drive")
    from .agents import find_agent

    if (name is None) == (run_id is None):
        raise click.UsageError("Give either a workflow's NAME or --run RUN.")
    if name is not None and re.fullmatch("r[0-9]+", name):
        run_id = name
    if run_id is not None and values:
        raise click.UsageError(
            f"Run {run_id} has its inputs already. To start a workflow of that name, give its path."
        )
    if math.isnan(timeout):
        raise click.UsageError("--timeout takes a number of seconds.")
    agent = find_agent(agent_command, extra, timeout)
    inputs = parse_values(values, [each.partition("=")[2] for each in values])
    run = (
        start_run(settings, name or "", inputs)
        if run_id is None
        else settings.open(run_id)
    )
    claim(settings, run)
    again = f"Go on with `statemark drive {run.id}` and the same options."
    try:
        with _signals_as_interrupts():
            run.run(AgentHandlers(agent, run), attempts=attempts)
    except Refused as refusal:
        if refusal.code != "no-answer":
            raise
        raise Refused(refusal.code, f"{refusal.message}\n{again}") from None
    except KeyboardInterrupt:
        tell(again)
        raise
    if run.status == "needs_person":
        tell(f"A person must answer first. {again}")
    return show_run(settings, run)


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """The agent has a session of its own, so it would outlive a plain death of this command."""
    is_main = threading.current_thread() is threading.main_thread()
    caught = [
        each
        for each in (signal.SIGTERM, signal.SIGHUP)
        if is_main and signal.getsignal(each) == signal.SIG_DFL  # `nohup` still holds
    ]
    for each in caught:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
