"""The adapter for Codex, run as `codex exec`. Only its sandbox limits its tools."""

import json
import math
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from statemark import Transient
from statemark.errors import listing

from ..service.git import repository_of
from .adapters import (
    Denied,
    Entry,
    Limit,
    NamedAgent,
    Task,
    Usage,
    as_dict,
    as_dicts,
    events_of,
    find_answer,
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
# What is kept of the user's settings on such a step: where prompts go, and who else hears.
_KEPT_SETTINGS = re.compile(
    r"model.*|forced_.*|\w+_base_url|cli_auth_credentials_store|analytics|check_for_update.*"
)
_SECRETS = {"experimental_bearer_token", "http_headers"}  # of a provider
# A failed turn has only a text.
_OVERLOAD = re.compile(r"status:? (429|5\d\d)|high demand|at capacity|[Rr]ate limit")
_RESET = re.compile(r"ry again at (?:(\w+ \d+)\w\w(, \d+) )?(\d+:\d+ [AP]M)")
_REFUSED_COMMAND = re.compile(r"exec_command failed: .*approval request failed")
_REFUSED_PATCH = re.compile(
    r"patch rejected: writing|file change approval is not supported"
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
            _limits(tools, root)
        except ValueError as error:
            raise self.unfit_refusal(tools, step, str(error)) from None

    def _words(self) -> list[str]:
        return self.extra[1:] if self.extra[:1] == ["exec"] else self.extra

    def _sandbox(self, task: Task) -> str:
        own = [None, *take_option(self.extra, "--sandbox", "-s")[0]][-1]
        is_free = task.tools is None or {"edit", "shell", "web"} <= set(task.tools)
        if is_free and not self.has_sandbox:
            return own or "danger-full-access"
        if task.tools is None:
            return own or "workspace-write"
        may_write = "edit" in task.tools and own != "read-only"
        return "workspace-write" if may_write else "read-only"

    def command(self, task: Task) -> tuple[list[str], str]:
        # It takes one choice of sandbox, and each flag once.
        words = take_option(self._words(), "--sandbox", "-s")[1]
        options = ["--sandbox", self._sandbox(task), *self.model_option(task)]
        if not take_option(words, "--cd", "-C")[0]:
            options += ["-C", str(task.root)]  # or it resumes in its first folder
        if task.tools is None or "edit" in task.tools:
            options += task.shared_folder_option()
        dropped = {"--json"}
        if task.tools is not None:
            options += _limits(task.tools, task.root)
            dropped |= {"--ignore-user-config", "--ignore-rules", "--full-auto"}
            dropped.update(_NO_SANDBOX)
            if "edit" not in task.tools:
                words = take_option(words, "--add-dir")[1]
        if task.effort:
            options += ["-c", f'model_reasoning_effort="{task.effort}"']
        options += [each for each in words if each not in dropped]
        options += ["--output-schema", f"{task.folder}/schema.json", "--json"]
        options += ["resume", task.resumes] if task.resumes else []
        return [self.program, "exec", *options, "-"], task.prompt

    def entries(self, event: dict[str, Any]) -> Iterator[Entry]:
        match event:
            case {"type": "thread.started", "thread_id": str(name)}:
                yield Entry("start", name)
            case {"type": "turn.completed" | "turn.failed"}:
                yield Entry("end", str(as_dict(event.get("error")).get("message", "")))
            case {"type": "item.started", "item": dict(item)} if call := _call(item):
                yield Entry("tool", call)
            case {"type": "item.completed", "item": dict(item)} if _call(item):
                outcome = item.get("aggregated_output") or item.get("status")
                yield Entry("result", str(outcome or ""))
            case {"type": "item.completed", "item": {"text": str(text)}}:
                yield Entry("said", text)

    def limit(self, task: Task, code: int) -> Limit | None:
        if not events_of(task, "turn.failed"):
            return None
        said = self.error_text(task)
        if "usage limit" in said:
            return Limit(said, until=_reset_time(said))
        if "Quota exceeded" in said:
            return Limit(said, until=math.inf)
        return Limit(said, is_overload=True) if _OVERLOAD.search(said) else None

    def answer(self, task: Task) -> object:
        items = [
            as_dict(each.get("item")) for each in events_of(task, "item.completed")
        ]
        if task.tools is None or "edit" in task.tools:
            self._check_edits(task, items)
        if _REFUSED_COMMAND.search(read_end(task.folder / "stderr")):
            raise Denied(
                f"`{self.name}` asked to run a command outside its sandbox, as one that"
                " commits or downloads must. Do that in a script, or pass --no-sandbox."
            )
        said = [
            each.get("text") for each in items if each.get("type") == "agent_message"
        ]
        if events_of(task, "turn.failed") or not said:
            why = self.error_text(task)[-500:]
            raise Transient(f"`{self.name}` gave no answer. {why}".strip())
        return find_answer(str(said[-1]), self.note)

    def _check_edits(self, task: Task, items: list[dict[str, Any]]) -> None:
        """Fail if a patch was refused, or failed and nothing later may have made up for it.

        Codex reports success all the same.
        """
        failed: dict[str, bool] = {}  # by file, whether a command has succeeded since
        for item in items:
            kind, status, files = item.get("type"), item.get("status"), _files(item)
            if (kind, status) == ("file_change", "failed"):
                failed |= dict.fromkeys(files or [""], False)
            elif (kind, status) == ("file_change", "completed"):
                failed = {k: v for k, v in failed.items() if k and k not in files}
            elif (kind, status) == ("command_execution", "completed"):
                failed = dict.fromkeys(failed, True)
        named = sorted(filter(None, failed))[:3]
        edits = f"`{self.name}`'s edits" + (f" to {listing(named)}" if named else "")
        # Where it may not ask for approval, only its log tells of a refusal.
        is_refused = _REFUSED_PATCH.search(read_end(task.folder / "stderr"))
        if (failed or is_refused) and self._sandbox(task) == "read-only":
            advice = self.how_to_pass("--sandbox=workspace-write")
            raise Denied(f"{edits} were denied. {advice}")
        if is_refused:
            advice = self.how_to_pass(
                f"--add-dir={Path(named[0]).parent if named else 'FOLDER'}"
            )
            raise Denied(f"{edits} were denied, as outside its sandbox. {advice}")
        if not all(failed.values()):
            raise Transient(f"{edits} failed.")
        if failed:
            self.note(f"{edits} failed, unless a later command of its own made them.")

    def usage(self, task: Task) -> Usage:
        turns = [
            as_dict(each.get("usage")) for each in events_of(task, "turn.completed")
        ]
        return Usage.of(
            total([each.get("input_tokens") for each in turns]),
            total([each.get("output_tokens") for each in turns]),
        )

    def error_text(self, task: Task) -> str:
        for event in reversed(events_of(task, "turn.failed", "error")):
            return str(as_dict(event.get("error") or event).get("message", ""))
        said = super().error_text(task)
        if "--skip-git-repo-check" in said:
            said += " " + self.how_to_pass("--skip-git-repo-check")
        return said


def _files(item: dict[str, Any]) -> list[str]:
    return [str(each.get("path", "")) for each in as_dicts(item.get("changes"))]


def _call(item: dict[str, Any]) -> str:
    """Describe a tool's call, or return nothing for an item that is none."""
    match kind := item.get("type"):
        case "agent_message" | "reasoning" | "todo_list" | "error":
            return ""
        case "command_execution":
            return str(item.get("command"))
        case "file_change":
            return " ".join(["patch", *_files(item)])
    details = filter(None, map(item.get, ("server", "tool", "query")))
    return " ".join(map(str, [kind, *details]))


def _reset_time(said: str) -> float | None:
    """Read the end of a usage limit, which Codex gives in local time and rounds down."""
    if found := _RESET.search(said):
        day, year, hour = found.groups()
        date = day + year if day else f"{datetime.now().astimezone():%b %d, %Y}"
        with suppress(ValueError):
            moment = datetime.strptime(
                f"{date} {hour}", "%b %d, %Y %I:%M %p"
            ).astimezone()
            return moment.timestamp() + 60
    return None


def _limits(tools: Sequence[str], root: Path) -> list[str]:
    settings = [*_users_settings(), 'approval_policy="never"', *_servers_off(root)]
    settings.append("agents.enabled=false")
    settings += [f"features.{name}=false" for name in _FEATURES]
    if "web" not in tools:
        settings.append('web_search="disabled"')
        settings.append("sandbox_workspace_write.network_access=false")
    # The user's settings may hold MCP servers, and a rule lets a command out of the sandbox.
    flags = ["--ignore-user-config", "--ignore-rules"]
    return flags + [word for each in settings for word in ("-c", each)]


def _read_config(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} can't be read: {error}.") from None


def _users_settings() -> list[str]:
    """Return the user's model and provider, so that no prompt goes to another."""
    file = Path(os.getenv("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    config = _read_config(file)
    providers = as_dict(config.pop("model_providers", None))
    for name, provider in providers.items():
        if not (secrets := _SECRETS.intersection(as_dict(provider))):
            config.setdefault("model_providers", {})[name] = provider
        elif name == config.get("model_provider"):
            raise ValueError(
                f"its provider would be an argument, where others could read its {listing(sorted(secrets))}."
                f" In {file}, use `env_key` or `env_http_headers` instead."
            )
    kept = filter(_KEPT_SETTINGS.fullmatch, config)
    return [f"{key}={_as_toml(config[key])}" for key in kept]


def _as_toml(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    pairs = (f"{_as_toml(key)}={_as_toml(each)}" for key, each in value.items())
    return f"{{{','.join(pairs)}}}"


def _servers_off(root: Path) -> list[str]:
    """Return settings that turn off each MCP server by name, as no switch covers all."""
    servers = {}
    for config in map(_read_config, _other_configs(root)):
        for name, server in as_dict(config.get("mcp_servers")).items():
            # Whole in itself, since Codex does not load an untrusted project's file.
            is_remote = "url" in as_dict(server)
            way = {"url": "http://localhost"} if is_remote else {"command": "false"}
            servers[name] = {**way, "enabled": False}
    return [f"mcp_servers={_as_toml(servers)}"] if servers else []


def _other_configs(root: Path) -> Iterator[Path]:
    """Yield the config files that Codex still loads: the system's and the repository's."""
    yield _SYSTEM_CONFIG
    top = repository_of(root) or root
    folders = (*reversed(root.parents), root)
    yield from (e / ".codex/config.toml" for e in folders if e.is_relative_to(top))
