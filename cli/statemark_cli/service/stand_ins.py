"""The placeholders of a dry run, and copies of workflows that accept them.

A placeholder is a text such as `<cost>`, whatever the type of the value that it stands for.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from statemark.model.expressions import Expr
from statemark.model.text import If, Text, Value
from statemark.model.types import Type
from statemark.model.values import conform
from statemark.model.workflow import Step, Workflow


class StandIns:
    """The values that were given, and placeholders for the rest."""

    def __init__(self, given: Mapping[str, Any], root: Workflow) -> None:
        self.given = given
        self._made: set[str] = set()
        named = (root.types[name] for name in given if name in root.types)
        self._has_workflow = any(each.holds("workflow") for each in named)

    def make(self, name: str) -> str:
        self._made.add(text := f"<{name}>")
        return text

    def are_in(self, value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self.are_in, value))
        if isinstance(value, dict):
            return any(map(self.are_in, value.values()))
        return isinstance(value, str) and value in self._made

    def values(self, declared: Mapping[str, Type]) -> dict[str, Any]:
        """What a step is taken to give."""
        return {
            name: (
                conform(each, self.given[name], name)
                if name in self.given
                else self.make(name)
            )
            for name, each in declared.items()
            if name in self.given or not self._is_real(name, each)
        }

    def _is_real(self, name: str, declared: Type) -> bool:
        # A workflow can be called only if it has kept its type all the way to the call.
        may_be_called = self._has_workflow or not declared.required
        return name in self.given or (declared.holds("workflow") and may_be_called)

    def accepted_by(self, workflow: Workflow) -> Workflow:
        """A copy whose values may be placeholders. An expression that reads one gives one."""
        return replace(
            workflow,
            inputs=self._loosened(workflow.inputs),
            outputs=self._loosened(workflow.outputs),
            brief=self._part(workflow.brief),
            steps={name: self._step(step) for name, step in workflow.steps.items()},
        )

    def _loosened(self, types: Mapping[str, Type]) -> dict[str, Type]:
        return {
            name: (
                each
                if self._is_real(name, each)
                else Type("json", fetch=each.fetch, of=each.of, default=each.default)
            )
            for name, each in types.items()
        }

    def _step(self, step: Step) -> Step:
        parts = {
            each.name: self._part(getattr(step, each.name), each.name == "for_each")
            for each in fields(step)
        }
        parts["outputs"] = self._loosened(step.outputs)
        return replace(step, **parts)

    def _part(self, part: Any, is_list: bool = False) -> Any:
        match part:
            case Expr():
                return self._expression(part, is_list)
            case Type() if not (self._has_workflow and part.holds("workflow")):
                return Type("json", fetch=part.fetch, of=part.of)  # that of an item
            case Value(expr) | If(expr):
                return type(part)(self._part(expr))
            case Text() if part.is_live() and type(part) is Text:
                return Text(*map(self._part, part.lines))
            case Mapping():
                return {key: self._part(each, is_list) for key, each in part.items()}
            case tuple():
                return getattr(part, "_make", tuple)(map(self._part, part))
        return part

    def _expression(self, expr: Expr, is_list: bool) -> Expr:
        def method(*values: Any) -> object:
            if expr.method is None:
                is_unknown = isinstance(values[0], str) and self.are_in(values[0])
                if not (is_list and is_unknown):
                    return values[0]
            elif not self.are_in(values):
                return expr.method(*values)
            # Any placeholder is true, so a rule or a condition passes.
            if is_list:
                return [self.make(f"an item of {expr.source}")]
            return self.make(expr.source)

        return replace(expr, method=method)
