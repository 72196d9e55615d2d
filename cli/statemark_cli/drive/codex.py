"""The adapter for Codex, run as `codex exec`. Only its sandbox limits its tools."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from statemark import Transient
from statemark.errors import listing

from .adapters import (
    NamedAgent,
    Task,
    Usage,
    as_dict,
    as_dicts,
    find_answer,
    objects_in,
    read_end,
    take_option,
    total,
)

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_NO_SANDBOX = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
# These work outside the sandbox, or bring tools that do.
_FEATURES = ("apps", "plugins", "multi_agent", "multi_agent_v2")
# What the user may pass to a step with a limit. Any other argument might widen it.
_SAFE_FLAGS = (
    *("--skip-git-repo-check", "--ephemeral", "--oss", "--json", "--full-auto"),
    *("--ignore-user-config", "--ignore-rules", *_NO_SANDBOX),
)
_SAFE_OPTIONS = (
    *("--model", "-m", "--sandbox", "-s", "--image", "-i"),
    *("--color", "--local-provider", "--disable", "--add-dir"),
)


class Codex(NamedAgent):
    reports_cost = False
    model_flags = ("--model", "-m")

    def own_model(self) -> str | None:
        settings = (each.partition("=") for each in self._overrides())
        given = [name.strip("\"' ") for key, _, name in settings if key == "model"]
        return super().own_model() or [None, *given][-1]

    def _overrides(self) -> list[str]:
        return take_option(self.extra, "--config", "-c")[0]

    def require_tool_limit(self, tools: Sequence[str], step: str, root: Path) -> None:
        if "shell" not in tools and ("edit" in tools or "read" not in tools):
            why = "it reads through its shell, which can write wherever it may edit."
            advice = (
                "Use another agent, or give the step `shell`, or `read` without `edit`."
            )
            raise self.unfit_refusal(tools, step, f"{why} {advice}")
        _, rest = take_option(self._words(), *_SAFE_OPTIONS, "--config", "-c")
        unsafe = [each for each in rest if each not in _SAFE_FLAGS]
        keys = (each.partition("=")[0] for each in self._overrides())
        unsafe += [f"-c {key}" for key in keys if not key.startswith("model")]
        if unsafe:
            why = f"its argument `{unsafe[0]}` could give it more. Leave that out."
            raise self.unfit_refusal(tools, step, why)
        try:
            _servers_off(root)
        except ValueError as error:
            raise self.unfit_refusal(tools, step, str(error)) from None

    def _words(self) -> list[str]:
        return self.extra[1:] if self.extra[:1] == ["exec"] else self.extra

    def _sandbox(self, task: Task) -> str:
        own = [None, *take_option(self.extra, "--sandbox", "-s")[0]][-1]
        if task.tools is None:
            return own or "workspace-write"
        may_write = "edit" in task.tools and own != "read-only"
        return "workspace-write" if may_write else "read-only"

    def command(self, task: Task) -> tuple[list[str], str]:
        # It takes one choice of sandbox, and each flag once.
        words = take_option(self._words(), "--sandbox", "-s")[1]
        options = ["--sandbox", self._sandbox(task), *self.model_option(task)]
        dropped = {"--json"}
        if task.tools is not None:
            options += _limits(task.tools, task.root)
            dropped |= {"--ignore-user-config", "--ignore-rules", "--full-auto"}
            dropped.update(_NO_SANDBOX)
            if "edit" not in task.tools:
                words = take_option(words, "--add-dir")[1]
        options += [each for each in words if each not in dropped]
        options += ["--output-schema", f"{task.folder}/schema.json"]
        options += ["-o", f"{task.folder}/answer", "--json"]
        return [self.program, "exec", *options, "-"], task.prompt

    def answer(self, task: Task) -> object:
        if task.tools is None or "edit" in task.tools:
            self._check_failed_edits(task)
        return find_answer(read_end(task.folder / "answer"), self.note)

    def _check_failed_edits(self, task: Task) -> None:
        """Fail if a patch failed and nothing later may have made up for it.

        Codex reports success all the same.
        """
        failed: dict[str, bool] = {}  # by file, whether a command has succeeded since
        for event in _events(task, "item.completed"):
            item = as_dict(event.get("item"))
            kind, status = item.get("type"), item.get("status")
            files = [
                str(each.get("path", "")) for each in as_dicts(item.get("changes"))
            ]
            if (kind, status) == ("file_change", "failed"):
                failed |= dict.fromkeys(files or [""], False)
            elif (kind, status) == ("file_change", "completed"):
                failed = {k: v for k, v in failed.items() if k and k not in files}
            elif (kind, status) == ("command_execution", "completed"):
                failed = dict.fromkeys(failed, True)
        if not failed:
            return
        named = sorted(filter(None, failed))[:3]
        edits = f"`{self.name}`'s edits" + (f" to {listing(named)}" if named else "")
        if self._sandbox(task) == "read-only":
            advice = "Pass --agent-arg=--sandbox=workspace-write."
            raise Transient(f"{edits} were denied. {advice}")
        if not all(failed.values()):
            advice = (
                "For a folder outside the project, pass --agent-arg=--add-dir=FOLDER."
            )
            raise Transient(f"{edits} failed. {advice}")
        self.note(f"{edits} failed, unless a later command of its own made them.")

    def usage(self, task: Task) -> Usage:
        turns = [as_dict(each.get("usage")) for each in _events(task, "turn.completed")]
        return Usage.of(
            total([each.get("input_tokens") for each in turns]),
            total([each.get("output_tokens") for each in turns]),
        )

    def error_text(self, task: Task) -> str:
        for event in reversed(_events(task, "turn.failed", "error")):
            return str(as_dict(event.get("error") or event).get("message", ""))
        said = super().error_text(task)
        if "--skip-git-repo-check" in said:
            said += " Pass --agent-arg=--skip-git-repo-check."
        return said


def _events(task: Task, *types: str) -> list[dict[str, Any]]:
    printed = objects_in(read_end(task.folder / "stdout"))
    return [each for each in printed if each.get("type") in types]


def _limits(tools: Sequence[str], root: Path) -> list[str]:
    settings = ['approval_policy="never"', *_servers_off(root)]
    settings += [f"features.{name}=false" for name in _FEATURES]
    if "web" not in tools:
        settings.append('web_search="disabled"')
        settings.append("sandbox_workspace_write.network_access=false")
    # The user's settings may hold MCP servers, and a rule lets a command out of the sandbox.
    flags = ["--ignore-user-config", "--ignore-rules"]
    return flags + [word for each in settings for word in ("-c", each)]


def _servers_off(root: Path) -> list[str]:
    """Return settings that turn off each MCP server by name, as no switch covers all."""
    servers = {}
    for file in _other_configs(root):
        try:
            config = tomllib.loads(file.read_text("utf-8"))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{file} may name MCP servers, and can't be read: {error}."
            )
        for name, server in as_dict(config.get("mcp_servers")).items():
            # Whole in itself, since Codex does not load an untrusted project's file.
            way = (
                'url="http://localhost"'
                if "url" in as_dict(server)
                else 'command="false"'
            )
            quoted = json.dumps(name, ensure_ascii=False)
            servers[name] = f"{quoted}={{{way},enabled=false}}"
    return [f"mcp_servers={{{','.join(servers.values())}}}"] if servers else []


def _other_configs(root: Path) -> Iterator[Path]:
    """Yield the config files that Codex still loads: the system's and the repository's."""
    yield _SYSTEM_CONFIG
    folders = [root, *root.parents]
    top = next((at for at, each in enumerate(folders) if (each / ".git").exists()), 0)
    yield from (each / ".codex/config.toml" for each in folders[top::-1])
