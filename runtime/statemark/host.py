"""What a Temporal worker or client is given: a project, and a way to find its workflows."""

from .driving.answers import FetchFunction, ScriptFunction, ScriptResult
from .driving.host import Host

__all__ = ["FetchFunction", "Host", "ScriptFunction", "ScriptResult"]
