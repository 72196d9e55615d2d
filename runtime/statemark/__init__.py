"""The runtime of statemark: runs compiled workflows, with the standard library alone.

A name is loaded when it is first used, so a program pays only for the kinds of step that its
machines have. Type checkers read `__init__.pyi`.
"""

import os

from . import lazy

__version__ = "0.1.0"
# A zip may have a relative path, and the program may change its folder before a module loads.
__path__ = [os.path.abspath(each) for each in __path__]

_NAMES_IN = {
    "engine.effects": ["Request"],
    "errors": ["Failed", "Refused", "Transient"],
    "machine": ["DEFAULT", "Machine", "Root"],
    "model.expressions": ["Constant", "Expr", "Rule"],
    "model.script": ["Script", "script"],
    "model.text": [
        *("Absolute", "EndIf", "Fetch", "Goto", "If", "Text"),
        *("Value", "Var", "Workflows", "prose"),
    ],
    "model.types": ["Type"],
    "model.workflow": ["Workflow"],
    "project.modules": ["INTERFACE"],
    "run": ["Callees", "Run"],
    "runner.handlers": ["Choice", "Noted", "Outputs", "Reply", "ScriptResult"],
    "steps.ask_human": ["AskHuman"],
    "steps.branch": ["Branch", "When"],
    "steps.call": ["Call"],
    "steps.finish": ["Finish"],
    "steps.for_each": ["ActionForEach", "ScriptForEach", "VerifiedActionForEach"],
    "steps.function": ["Function"],
    "steps.gate": ["Gate"],
    "steps.output": ["Output"],
    "steps.parallel": ["Arm", "Parallel"],
    "steps.request_action": ["RequestAction"],
    "steps.run_script": ["RunScript"],
    "steps.set": ["Set"],
    "steps.undo": ["Undo", "UndoFunction"],
    "steps.verified_action": ["VerifiedAction"],
    "steps.wait": ["Wait"],
    "store": ["Store"],
    "worker": ["Worker"],
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, lazy.load(f"{__name__}.{_MODULE_OF[name]}", name))


def __dir__() -> list[str]:
    return [*{*globals(), *__all__}]
