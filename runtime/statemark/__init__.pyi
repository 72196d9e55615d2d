from . import typed as typed
from .engine.effects import Request
from .errors import Failed, Refused, Transient
from .machine import DEFAULT, Machine, Root
from .model.expressions import Constant, Expr, Rule
from .model.script import Script, script
from .model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Text,
    Value,
    Var,
    Workflows,
    prose,
)
from .model.types import Type
from .model.workflow import Workflow
from .project.modules import INTERFACE
from .run import Callees, Run
from .runner.handlers import Choice, Noted, Outputs, Reply, ScriptResult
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

__version__: str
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
