"""The runtime of statemark: runs compiled workflows, with the standard library alone."""

from .errors import Refused, Transient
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
from .run import Run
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
    "Constant",
    "Expr",
    "Fetch",
    "Finish",
    "Gate",
    "Goto",
    "Machine",
    "Output",
    "Refused",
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
