import pytest
from statemark_cli.service.ownership import SESSION_VARIABLES


@pytest.fixture(autouse=True)
def outside_any_agent(monkeypatch):
    """An agent that runs the tests must not own their runs, or lead the hooks to its project."""
    for name in (*SESSION_VARIABLES, "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE"):
        monkeypatch.delenv(name, raising=False)
