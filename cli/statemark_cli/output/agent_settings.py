"""What a step asks of its agent, in one line."""

from collections.abc import Mapping
from typing import Any

from statemark.engine.render import printable
from statemark.model.durations import spelt


def agent_line(agent: Mapping[str, Any]) -> str:
    """Empty if it asks nothing."""
    model, tools, timeout = agent["model"], agent["tools"], agent["timeout"]
    parts = []
    if model:
        parts.append(f"model {printable(model)}, if you can choose")
    if tools is not None:
        allowed = f"only the tools {', '.join(tools)}" if tools else "no tools"
        parts.append(f"{allowed}, besides statemark's own commands")
    if timeout:
        parts.append(f"at most {spelt(timeout)}")
    return f"For this step: {'; '.join(parts)}." if parts else ""
