"""Choose a step's agent by its `role`, and its conversation by its `session`."""

import json
import os
import re
import shlex
import shutil
import uuid
from collections.abc import Callable, Sequence

from statemark import Refused
from statemark.engine.context import Context
from statemark.engine.state import Event
from statemark.project.root import Project
from statemark.project.settings import is_role_name

from ..service.transcripts import Attempt
from .adapters import Agent, Usage, amount
from .claude import Claude
from .codex import Codex


class Roles:
    """The agent of each role. `given` are the values of `--agent`, and `extra` those of `--agent-arg`."""

    def __init__(
        self,
        given: Sequence[str],
        extra: Sequence[str],
        project: Project,
        note: Callable[[str], None],
        *,
        has_sandbox: bool,
        needs_cost: bool,
    ) -> None:
        self.project, self.note = project, note
        self.has_sandbox, self.needs_cost = has_sandbox, needs_cost
        commands: dict[str | None, list[str]] = {}
        for role, words in map(_role_and_words, given):
            if role in commands:
                which = f"the role `{role}`" if role else "the steps with no role"
                hint = "" if role else " Write the other as ROLE=COMMAND."
                raise Refused("usage", f"--agent is given twice for {which}.{hint}")
            commands[role] = words
        if None not in commands:
            message = "Give an --agent with no role too, for the steps that have none."
            raise Refused("usage", message)
        commands[None] += extra
        self.given = [role for role in commands if role]
        self._agents = {
            role: self._find(words, role) for role, words in commands.items()
        }

    def agent_for(self, role: str | None) -> Agent:
        # Only once it is needed, since shared settings may name a program that some lack.
        if role not in self._agents and role in self.project.roles:
            program, *words = self.project.roles[role]
            if os.sep in program:
                program = str(self.project.root / program)
            self._agents[role] = self._find([program, *words], role)
        return self._agents.get(role) or self._agents[None]

    def _find(self, words: list[str], role: str | None) -> Agent:
        program = shutil.which(words[0])
        if program is None:
            where = "no executable file" if os.sep in words[0] else "not on PATH"
            message = f"The agent program `{words[0]}` is {where}."
            if role:
                message += f" Name another for its role with --agent {role}=COMMAND."
            raise Refused("no-agent", message)
        kind = {"claude": Claude, "codex": Codex}.get(os.path.basename(program), Agent)
        # Absolute, because it is started in the project's root and not here.
        argv = [os.path.abspath(program), *words[1:]]
        agent = kind(argv, self.project.models, self.note, role, self.has_sandbox)
        if self.needs_cost and not agent.reports_cost:
            message = f"`{agent.name}` reports tokens and no cost, so --max-cost can't be kept."
            raise Refused("usage", f"{message} Use --max-steps or --max-time.")
        agent.require_sandbox()
        return agent


def _role_and_words(command: str) -> tuple[str | None, list[str]]:
    name, equals, rest = command.partition("=")
    role = None
    if equals and is_role_name(name):
        role, command = name, rest
    try:
        # A path may have spaces in it.
        words = [command] if shutil.which(command) else shlex.split(command)
    except ValueError as error:
        raise Refused("no-agent", f"--agent can't be read: {error}.") from None
    if not words:
        raise Refused("no-agent", "--agent is empty. Give claude, codex or a command.")
    return role, words


def session_id(
    place: Context, history: Sequence[Event], attempts: list[Attempt]
) -> str:
    """Return an id for the step's session, which differs between runs, roles, branches and items.

    A rewind past one of its steps gives it a new id, as no agent can forget that work.
    """
    step = place.step
    loops = (frame["loop"] for frame in place.frames())
    items = [(loop["visit"], loop["index"]) for loop in loops if loop]
    # Other workflows of the run may use the same names for other roles and branches.
    forks = [each.workflow.name for each in place.lineage()[:-1]]
    run = os.path.basename(place.run_dir)
    scope = run, step.session, step.role, forks, place.path, items
    session = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(scope))
    for back in (each for each in history if each.get("rewind")):
        clocks = (each.clock for each in attempts if each.session == str(session))
        if any(back["to"] <= clock <= back["clock"] for clock in clocks):
            session = uuid.uuid5(session, "rewound")
    return str(session)


def last_of_session(attempts: list[Attempt], session: str) -> Attempt | None:
    """Return the session's last attempt that left a conversation."""
    for each in reversed(attempts):
        # It becomes an argument, and must not pass for an option.
        if each.session == session and re.fullmatch(
            r"\w[\w-]*", each.conversation or ""
        ):
            return each
    return None


def own_usage(
    totals: Usage, attempts: list[Attempt], conversation: str | None
) -> Usage:
    """Take a resumed conversation's last running totals off its present ones."""
    earlier = [e for e in attempts if conversation and e.conversation == conversation]
    own = []
    for name, now in totals._asdict().items():
        # An attempt that was cut off or turned away reports none, or zero.
        reported = filter(None, (amount(each.totals.get(name)) for each in earlier))
        before = [0, *reported][-1]
        # A lower total has begun anew.
        own.append(
            now if now is None or now < before - 1e-9 else round(abs(now - before), 9)
        )
    return Usage.of(*own)
