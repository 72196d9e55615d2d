"""Gives each value one type, and holds expressions, calls and directives to those types."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from statemark.errors import Refused
from statemark.model.expressions import Computed, Constant, Expr
from statemark.model.subtyping import fits, label
from statemark.model.text import Var
from statemark.model.types import JSON, STR, Type
from statemark.model.values import conform
from statemark.model.workflow import Step, Workflow
from statemark.steps.call import Call, misfits, mismatch
from statemark.steps.finish import Finish
from statemark.steps.run_script import RunScript
from statemark.steps.set import Set

from ..diagnostics import has_errors
from ..expressions.types import (
    ExpressionProblem,
    family,
    join,
    list_of,
    parameters_of,
    plain,
    type_of_data,
    without_tuples,
)
from ..model import Document, Expression, KeyPath, Mention, Origin, Where
from ..scripts.mistakes import values_as_variables
from ..scripts.values_as_code import values_as_code

Callees = Callable[[Call], Workflow | None]


class Derived(NamedTuple):
    """A value whose type follows from something else, unless it is declared somewhere."""

    step: Step
    name: str
    key: KeyPath
    reads: tuple[str, ...]
    infer: Callable[[], Type | None]


class TypeCheck:
    """`callee_of` gives None for a callee that is unknown until a run, or broken."""

    def __init__(self, document: Document, callee_of: Callees) -> None:
        self.document, self.workflow, self.callee_of = (
            document,
            document.workflow,
            callee_of,
        )
        self.types: dict[str, Type] = {}
        self.settable = set(self.workflow.inputs)
        self.hidden: set[str] = set()  # a mistake, already reported, hides their types

    def run(self) -> dict[str, Type]:
        """Gives the type of each value that something sets."""
        self._declarations()
        self._derive(
            [
                each
                for step in self.workflow.steps.values()
                for each in self._derived(step)
            ]
        )
        self.types = {
            name: of for name, of in self.types.items() if name in self.settable
        }
        for step in self.workflow.steps.values():
            origin = self.document.origins[step.id]
            for expression in origin.expressions:
                self._check_expression(expression, origin)
            self._check_mentions(origin)
            self._check_uses(step, origin)
        self._check_mentions(self.document.head)
        for origin in (self.document.head, *self.document.origins.values()):
            for hole, mention in origin.defaults:
                self._check_default(hole, mention, origin)
        self._check_summaries()
        return self.types

    def _mismatch(
        self, origin: Origin, key: Where, message: str, hint: str | None = None
    ) -> None:
        if origin.at(key) not in self.document.clashes:
            self.document.report("type-mismatch", origin, key, message, hint)

    def _is_hidden(self, name: str) -> bool:
        is_suspect = name in self.hidden or self.document.has_gaps
        return is_suspect and self.types[name] is JSON

    def _declared(self) -> Iterator[tuple[Origin, KeyPath, str, Type]]:
        head = self.document.head
        for table, declared in (
            ("inputs", self.workflow.inputs),
            ("outputs", self.workflow.outputs),
        ):
            yield from (
                (head, (table, name), name, of) for name, of in declared.items()
            )
        for step in self.workflow.steps.values():
            origin = self.document.origins[step.id]
            yield from (
                (origin, ("outputs", name), name, of)
                for name, of in step.outputs.items()
            )
            for key in ("save_stdout_to", "save_stderr_to", "save_error_to"):
                if name := getattr(step, key, None):
                    yield origin, (key,), name, STR
            for name, of in step.declared().items() if step.kind == "parallel" else ():
                yield origin, ("save_failed_to",), name, of

    def _declarations(self) -> None:
        for origin, key, name, declared in self._declared():
            if origin is not self.document.head:
                self.settable.add(name)
            first = self.types.setdefault(name, declared)
            if declared is JSON:
                self.hidden.add(name)
            is_broken = first is JSON or declared is JSON
            if not is_broken and (label(first), first.fetch) != (
                label(declared),
                declared.fetch,
            ):
                other = (
                    label(first)
                    if label(first) != label(declared)
                    else "fetched by another command"
                )
                message = f"`{name}` is {label(declared)} here, but {other} elsewhere in this workflow."
                self._mismatch(
                    origin, key, message, "A name has one type. Use another name."
                )

    def _derived(self, step: Step) -> Iterator[Derived]:
        def reads(computed: Computed) -> tuple[str, ...]:
            return () if isinstance(computed, Constant) else computed.reads

        if isinstance(step, Set):
            for name, computed in step.values.items():
                yield Derived(
                    step,
                    name,
                    ("with", name),
                    reads(computed),
                    partial(self._type_of, computed),
                )
        elif isinstance(step, Call):
            callee = self.callee_of(step)
            for name, output in step.save.items():
                of = callee.outputs.get(output, JSON) if callee else JSON
                if of is JSON and not step.workflow_from:
                    self.hidden.add(name)
                yield Derived(
                    step,
                    name,
                    ("save", name),
                    (),
                    partial(_same, list_of(of) if step.for_each else of),
                )
            for source in step.for_each.values() if step.save_failed_to else ():
                yield Derived(
                    step,
                    step.save_failed_to or "",
                    ("save_failed_to",),
                    reads(source),
                    partial(self._type_of, source),
                )

    def _derive(self, derived: list[Derived]) -> None:
        declared = set(self.types)
        readers: dict[str, list[Derived]] = {}
        for each in derived:
            self.settable.add(each.name)
            for name in each.reads:
                readers.setdefault(name, []).append(each)
        pending, widenings = deque(derived), dict.fromkeys(self.settable, 0)
        while pending:  # `best = 0` makes an int, until `max(best, score)` widens it
            each = pending.popleft()
            found = None if each.name in declared else each.infer()
            if found is None or widenings[each.name] > 5:
                continue
            known = self.types.get(each.name)
            wider = plain(join(known, found) or known if known else found)
            if wider != known:
                self.types[each.name] = wider
                widenings[each.name] += 1
                pending += readers.get(each.name, ())

        self.hidden |= {each.name for each in derived if each.infer() is None}
        spreading = list(self.hidden)
        while spreading:
            more = {each.name for each in readers.get(spreading.pop(), ())}
            spreading += more - self.hidden
            self.hidden |= more

        for step, name, key, _, infer in derived:
            wanted, found = self.types.setdefault(name, JSON), infer()
            if name not in step.outputs:
                step.outputs = {**step.outputs, name: plain(wanted)}
            is_checked_later = isinstance(step, Set) or (
                key[0] == "save" and not getattr(step, "for_each", None)
            )
            if found and not is_checked_later and not fits(found, wanted):
                message = f"`{name}` is {label(wanted)}, but gets {label(found)} here."
                self._mismatch(self.document.origins[step.id], key, message)
        for step in self.workflow.steps.values():
            if isinstance(step, Call) and step.save_error_to:
                step.outputs = {**step.outputs, step.save_error_to: STR}

    def _type_of(self, computed: Computed) -> Type | None:
        """None while that is not known."""
        if isinstance(computed, Constant):
            return type_of_data(computed.value)
        assert isinstance(computed, Expression)
        try:
            if computed.tree and all(name in self.types for name in computed.reads):
                self._infer(computed)
        except ExpressionProblem:
            return None
        return computed.type

    def _infer(self, expression: Expression) -> None:
        from ..expressions.inference import Inference

        inference = Inference(self.types.__getitem__, parameters_of(expression))
        expression.type = None
        expression.code, of = inference.visit(expression.tree)
        expression.type, expression.is_dynamic = (
            without_tuples(of),
            inference.is_dynamic,
        )
        expression.types, expression.conditions = inference.types, inference.conditions

    def _check_expression(self, expression: Expression, origin: Origin) -> None:
        try:
            if all(name in self.types for name in expression.reads):
                self._infer(expression)
        except ExpressionProblem as problem:
            self.document.report(
                problem.code,
                origin,
                expression.key,
                f"In `{expression.source}`: {problem.message}",
                problem.hint,
            )

    def _check_mentions(self, origin: Origin) -> None:
        document = self.document
        for name, use, where in (*origin.mentions, *origin.verified):
            of = self.types.get(name)
            if of is None and use in ("expression", "is-set") and not document.has_gaps:
                known = {*self.types, "True", "False"}
                advice = (
                    f'To call a workflow by its name, write workflow = "{name}".'
                    if where == ("workflow_from",)
                    else f"If it is text, give it quotes of its own: \"'{name}'\"."
                )
                hint = (
                    "Write `None`."
                    if name in ("null", "nil", "none")
                    else document.suggest(name, known, advice)
                )
                document.report(
                    "bad-expression",
                    origin,
                    where,
                    f"Nothing sets a value named `{name}`.",
                    hint,
                )
            elif of is None or self._is_hidden(name):
                continue
            elif use.endswith("fetch") and of.kind != "ref":
                document.report(
                    "type-mismatch",
                    origin,
                    where,
                    f"`fetch` takes a ref, but `{name}` is {label(of)}.",
                    "Use `var`.",
                )
            elif use == "arithmetic" and of.kind not in ("int", "float"):
                message = f"`{name}` is {label(of)}, and only numbers may stand in shell arithmetic, which can run text as code."
                document.report(
                    "type-mismatch",
                    origin,
                    where,
                    message,
                    'Declare it under [outputs] as "int", or test it with [ … ].',
                )

    def _check_default(self, hole: Var, mention: Mention, origin: Origin) -> None:
        """Any text will do where the value is shown as text. Other defaults are of its type."""
        of = self.types.get(hole.name)
        if of is None or self._is_hidden(hole.name):
            return
        if isinstance(hole.default, str):
            is_text = hole.form != "value" and mention.use != "arithmetic"
            if is_text or family(of) in ("text", "json"):
                return
        try:
            hole.default = conform(plain(of), _parsed(hole.default), hole.name)
        except Refused as refusal:
            message = f"The default does not fit. {refusal}"
            self._mismatch(origin, mention.where, message)

    def _check_uses(self, step: Step, origin: Origin) -> None:
        match step:
            case Set():
                for name, computed in step.values.items():
                    if problem := mismatch(computed, step.outputs[name], name):
                        self._mismatch(origin, ("with", name), problem)
            case Finish() if self.document.has_signature:
                self._check_returns(step, origin)
            case Call():
                self._check_call(step, origin)
        for condition in step.conditions():
            of = condition.type
            if of and (of.values or of.kind in ("path", "ref", "workflow")):
                assert isinstance(condition, Expression)
                message = f"`{condition.source}` is {label(of)}, not a condition."
                self._mismatch(origin, condition.key, message, "Compare it with `==`.")

    def _check_returns(self, step: Finish, origin: Origin) -> None:
        outputs = self.workflow.outputs
        for name, computed in step.values.items():
            if name not in outputs:
                hint = self.document.suggest(
                    name, outputs, "Declare it under the title's [outputs]."
                )
                self.document.report(
                    "unknown-key",
                    origin,
                    ("with", name),
                    f"The workflow has no output `{name}`.",
                    hint,
                )
                self.document.has_gaps = True
            elif problem := mismatch(computed, outputs[name], name):
                self._mismatch(origin, ("with", name), problem)

    def _check_call(self, step: Call, origin: Origin) -> None:
        name = step.workflow_from or ""
        chosen = self.types.get(name)
        if chosen and chosen.kind != "workflow" and not self._is_hidden(name):
            message = f"`{step.workflow_from}` is {label(chosen)}, not a workflow."
            self._mismatch(
                origin,
                ("workflow_from",),
                message,
                'Declare it with the type "workflow".',
            )
        for name, source in step.for_each.items():
            if (of := self._type_of(source)) and of.kind not in ("list", "json"):
                self._mismatch(
                    origin,
                    ("for_each", name),
                    f"`for_each` takes a list, but this is {label(of)}.",
                )
                return
        callee = self.callee_of(step)
        for misfit in misfits(step, callee) if callee else ():
            code = "type-mismatch" if misfit.is_about_type else "bad-call"
            self.document.report(code, origin, misfit.key, misfit.message)

    def _check_summaries(self) -> None:
        for origin, key, name, declared in self._declared():
            if (
                declared.of
                and (declared.of not in self.types or declared.of == name)
                and not self.document.has_gaps
            ):
                hint = self.document.suggest(
                    declared.of, self.types, "Name the value that it was made from."
                )
                message = f"`{name}` is a summary of `{declared.of}`, but no other value has that name."
                self.document.report("bad-config", origin, (*key, "of"), message, hint)


def _parsed(default: object) -> object:
    """`default="0"` is as good as `default=0` for a number."""
    try:
        return json.loads(default) if isinstance(default, str) else default
    except ValueError:
        return default


def _same(of: Type) -> Type:
    return of


if TYPE_CHECKING:
    from ..expressions.conditions import Operand


def text_conditions(document: Document, callee_of: Callees) -> None:
    """No text is a condition in an `if` or a `require`. What a script printed is none anywhere."""
    printed = _printed(document.workflow, callee_of)
    for step in document.workflow.steps.values():
        origin = document.origins[step.id]
        for expression in origin.expressions:
            decides = not step.shows_text and _is_condition(step, expression)
            texts = (
                each.code
                for each in _operands(step, expression)
                if each.is_text and (decides or each.value in printed)
            )
            if not (code := next(texts, None)):
                continue
            place = origin.at(expression.key)
            if not has_errors(x for x in document.diagnostics if x.place == place):
                message = f"`{code}` is text, so as a condition it is true unless it is empty, even for `false` or `0`."
                document.report(
                    "text-as-condition", origin, place, message, _hint(code)
                )
        if isinstance(step, Call) and (callee := callee_of(step)):
            _check_call(document, step, callee, printed)


def _check_call(
    document: Document, call: Call, callee: Workflow, printed: set[str]
) -> None:
    """By itself, the callee may take the truth of a text in a `when`."""
    for name, given in call.values.items():
        declared = callee.inputs.get(name)
        if not (isinstance(given, Expression) and printed.intersection(given.reads)):
            continue
        names = _derived(callee, {name})
        testers = (
            step.id
            for step in callee.steps.values()
            for condition in (step.conditions() if step.shows_text else ())
            if any(each.code in names for each in _operands(step, condition))
        )
        if declared and declared.kind == "str" and (tester := next(testers, None)):
            message = f"`{given.source}` is text from a script, and `{tester}` in `{callee.name}` takes it for true unless it is empty."
            origin = document.origins[call.id]
            hint = f"Compare it there. {_hint(name)}"
            document.report("text-as-condition", origin, given.key, message, hint)


def _hint(code: str) -> str:
    return f"Write `{code} == 'true'`, or `{code} != ''` to ask whether there is any."


def _is_condition(step: Step, expression: Expr) -> bool:
    return any(expression is each for each in step.conditions())


def _operands(step: Step, expression: Expr) -> Iterator["Operand"]:
    if isinstance(expression, Expression) and expression.tree:
        from ..expressions.conditions import operands

        yield from operands(expression, _is_condition(step, expression))


def _printed(workflow: Workflow, callee_of: Callees | None) -> set[str]:
    """The values that come from the workflow's scripts, or from those of a callee."""
    names: set[str] = set()
    for step in workflow.steps.values():
        if isinstance(step, RunScript):
            names.update(step.declared())
        elif isinstance(step, Call) and step.save and callee_of:
            callee = callee_of(step)
            given = _printed(callee, None) if callee else set()
            names.update(name for name, of in step.save.items() if of in given)
    return _derived(workflow, names)


def _derived(workflow: Workflow, names: set[str]) -> set[str]:
    """These values, and those that are computed from them."""
    readers: dict[str, list[str]] = {}
    for step in workflow.steps.values():
        values = step.values if isinstance(step, Set | Finish) else {}
        for name, computed in values.items():
            for source in computed.reads if isinstance(computed, Expr) else ():
                readers.setdefault(source, []).append(name)
    found = list(names)
    for name in found:
        found += readers.pop(name, [])
    return set(found)


def values_in_scripts(document: Document, types: Mapping[str, Type]) -> None:
    texts = {name for name, of in types.items() if not _is_plain(of)}
    for name, origin in document.origins.items():
        if source := origin.script:
            env = getattr(document.workflow.steps.get(name), "env", {})
            findings = [
                *values_as_code(source, texts, env),
                *values_as_variables(source, types, env),
            ]
            for code, at, message, hint in findings:
                document.report(code, origin, source.place_at(at), message, hint)


def _is_plain(of: Type) -> bool:
    """Whether every value of the type means itself, however often it is read."""
    if of.values:
        return all(re.fullmatch(r"[\w./-]+", each) for each in of.values)
    if of.kind == "list" and of.items:
        return _is_plain(of.items)
    return of.kind in ("int", "float", "bool")
