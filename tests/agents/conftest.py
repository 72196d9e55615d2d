"""The real Claude Code and Codex, against a scripted model. Run these with `make test-agents`."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import Model

SEALED_PROGRAMS = Path("/var/tmp/bin")
_CLAUDE_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
)
_CODEX_SETTINGS = (
    'model_provider="scripted"',
    'model_providers.scripted={name="scripted",base_url="URL/v1",wire_api="responses",env_key="OPENAI_API_KEY"}',
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",
    "features.apps=false",
)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """The model, and a new home whose agents know no other."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"] or not (SEALED_PROGRAMS / "claude").exists():
        pytest.exit("These tests run only inside tests/agents/sealed.", returncode=1)
    model, home = Model(), tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    (home / ".codex").mkdir()

    # As arguments, so that they hold whichever settings Codex reads.
    words = [str(SEALED_PROGRAMS / "codex")]
    for setting in _CODEX_SETTINGS:
        words += ["-c", setting.replace("URL", model.url)]
    (home / "bin/codex").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (home / "bin/codex").chmod(0o755)

    path = f"{home}/bin:{SEALED_PROGRAMS}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    (home / ".profile").write_text(
        f"PATH={shlex.quote(path)}\n"
    )  # Codex's shell logs in
    variables = {"HOME": str(home), "PATH": path, "ANTHROPIC_BASE_URL": model.url}
    variables |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "made-up")
    for name, value in (variables | dict.fromkeys(_CLAUDE_SWITCHES, "1")).items():
        monkeypatch.setenv(name, value)
    yield model
    model.shutdown()
    model.server_close()
    assert not model.errors


@pytest.fixture(params=["claude", "codex"])
def agent(request):
    return request.param


@pytest.fixture
def project(project):
    """A git repository, which Codex asks for. `project.commit()` commits all that is in it."""

    def commit():
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["add", "."], ["commit", "-q", "--allow-empty", "-m", "Start"]):
            subprocess.run(["git", *identity, *words], cwd=project.root, check=True)

    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.commit = commit
    return project
