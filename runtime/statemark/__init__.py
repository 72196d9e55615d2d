"""The runtime of statemark: runs compiled workflows, with the standard library alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from .engine.effects import Request
from .errors import Failed, Refused, Transient
from .machine import Machine, Root
from .model.expressions import Constant, Expr, Rule
from .model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Script,
    Text,
    Value,
    Var,
    Workflows,
    prose,
    script,
)
from .model.types import NO_DEFAULT, Type
from .model.workflow import Workflow
from .project.modules import INTERFACE
from .run import Callees, Run
from .runner.handlers import Choice, Noted, Outputs, Reply, ScriptResult

__version__ = "0.1.0"

# In a generated signature: take the default that the workflow declares.
DEFAULT = NO_DEFAULT

# A kind of step is loaded when a machine first names it.
_IN_STEPS = {
    "ActionForEach": "for_each",
    "Arm": "parallel",
    "AskHuman": "ask_human",
    "Branch": "branch",
    "Call": "call",
    "Finish": "finish",
    "Function": "function",
    "Gate": "gate",
    "Output": "output",
    "Parallel": "parallel",
    "RequestAction": "request_action",
    "RunScript": "run_script",
    "ScriptForEach": "for_each",
    "Set": "set",
    "Undo": "undo",
    "UndoFunction": "undo",
    "Wait": "wait",
    "VerifiedAction": "verified_action",
    "VerifiedActionForEach": "for_each",
    "When": "branch",
}
_LAZY = {name: f".steps.{at}" for name, at in _IN_STEPS.items()}
_LAZY |= {"Store": ".store", "Worker": ".worker"}

if TYPE_CHECKING:
    from . import typed as typed
    from .steps.ask_human import AskHuman
    from .steps.branch import Branch, When
    from .steps.call import Call
    from .steps.finish import Finish
    from .steps.for_each import ActionForEach, ScriptForEach, VerifiedActionForEach
    from .steps.function import Function
    from .steps.gate import Gate
    from .steps.output import Output
    from .steps.parallel import Arm, Parallel
    from .steps.request_action import RequestAction
    from .steps.run_script import RunScript
    from .steps.set import Set
    from .steps.undo import Undo, UndoFunction
    from .steps.verified_action import VerifiedAction
    from .steps.wait import Wait
    from .store import Store
    from .worker import Worker
else:

    def __getattr__(name: str) -> type:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(_LAZY[name], __name__)
        return globals().setdefault(name, getattr(module, name))


__all__ = [
    "DEFAULT",
    "INTERFACE",
    "Absolute",
    "ActionForEach",
    "Arm",
    "AskHuman",
    "Branch",
    "Call",
    "Callees",
    "Choice",
    "Constant",
    "EndIf",
    "Expr",
    "Failed",
    "Fetch",
    "Finish",
    "Function",
    "Gate",
    "Goto",
    "If",
    "Machine",
    "Noted",
    "Output",
    "Outputs",
    "Parallel",
    "Refused",
    "Reply",
    "Request",
    "RequestAction",
    "Root",
    "Rule",
    "Run",
    "RunScript",
    "Script",
    "ScriptForEach",
    "ScriptResult",
    "Set",
    "Store",
    "Text",
    "Transient",
    "Type",
    "Undo",
    "UndoFunction",
    "Value",
    "Var",
    "VerifiedAction",
    "VerifiedActionForEach",
    "Wait",
    "When",
    "Worker",
    "Workflow",
    "Workflows",
    "prose",
    "script",
]
