"""The runtime of statemark: runs compiled workflows, with the standard library alone."""

from .engine.effects import Request
from .errors import Refused, Transient
from .handlers import Choice, Reply
from .host import ScriptResult
from .machine import Machine, Root
from .parts import (
    NO_DEFAULT,
    AskHuman,
    Branch,
    Call,
    Constant,
    Expr,
    Finish,
    Gate,
    Output,
    RequestAction,
    Rule,
    RunScript,
    Set,
    Type,
    When,
    Workflow,
)
from .run import Callees, Run
from .store import Store
from .text import Absolute, Fetch, Goto, Script, Text, Var, Workflows

__version__ = "0.1.0"

# In a generated signature: take the default that the workflow declares.
DEFAULT = NO_DEFAULT

__all__ = [
    "DEFAULT",
    "Absolute",
    "AskHuman",
    "Branch",
    "Call",
    "Callees",
    "Choice",
    "Constant",
    "Expr",
    "Fetch",
    "Finish",
    "Gate",
    "Goto",
    "Machine",
    "Output",
    "Refused",
    "Reply",
    "Request",
    "RequestAction",
    "Root",
    "Rule",
    "Run",
    "RunScript",
    "Script",
    "ScriptResult",
    "Set",
    "Store",
    "Text",
    "Transient",
    "Type",
    "Var",
    "When",
    "Workflow",
    "Workflows",
]
