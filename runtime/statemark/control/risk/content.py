"""What a part says, apart from how it is worded."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from ...kinds.gate import Rule
from ...model.expressions import Expr
from ...model.text import Text
from ...model.types import Type
from ...model.workflow import Step, Workflow


def substance(part: Any) -> Any:
    """A part as plain data, without its wording. Snapshots hold a hash of this."""
    return _plain(part, str)


def meaning(part: Any) -> Any:
    """Its substance, whatever the spacing, quotes and brackets of its expressions."""
    return _plain(part, _syntax)


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(f"({source}\n)", mode="eval"))
    except (SyntaxError, RecursionError):
        return source


def _plain(part: Any, spell: Callable[[str], str]) -> Any:
    def plain(inner: Any) -> Any:
        return _plain(inner, spell)

    match part:
        case Workflow():
            steps = sorted(part.steps.items())
            return plain([part.start, part.inputs, part.outputs, dict(steps)])
        case Step():
            # `renewed_by` follows from the transitions.
            left_out = ("title", "text", "renewed_by")
            keys = [each.name for each in fields(part) if each.name not in left_out]
            data = {key: plain(getattr(part, key)) for key in keys}
            choices = part.choices
            return data | {
                "kind": part.kind,
                "choices": {to: sorted(choices[to]) for to in choices},
            }
        case Type():
            data = {
                key: plain(value) for key, value in vars(part).items() if key != "help"
            }
            return data | {"default": None if part.required else [part.default]}
        case Rule():
            return plain([part.require, part.layer, part.blame])
        case Expr():
            return spell(part.source)
        case Text():
            return [
                each if isinstance(each, str) else plain(vars(each))
                for each in part.pieces()
            ] + [getattr(part, "interpreter", None)]
        case Mapping():
            return {str(key): plain(value) for key, value in part.items()}
        case tuple() | list():
            return [plain(each) for each in part]
    return part


def differs(old: Any, new: Any) -> bool:
    # By `repr`, as 1, 1.0 and True are equal and yet reach a script as different text.
    return repr(_sorted(meaning(old))) != repr(_sorted(meaning(new)))


def _sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _sorted(data[key]) for key in sorted(data)}
    return [*map(_sorted, data)] if isinstance(data, list) else data
