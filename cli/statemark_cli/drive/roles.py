"""Find the agent for each role, from `--agent` and the settings."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence

from statemark import Refused
from statemark.project.root import Project
from statemark.project.settings import is_role_name

from .adapters import Agent
from .claude import Claude
from .codex import Codex


class Roles:
    """`given` are the values of `--agent`, and `extra` is for the default agent alone."""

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
