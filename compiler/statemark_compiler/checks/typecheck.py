"""Give each value one type, and check expressions, calls and directives against those types."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from statemark.errors import Refused
from statemark.model.expressions import Computed, Constant
from statemark.model.subtyping import fits, label
from statemark.model.text import Var
from statemark.model.types import JSON, STR, Type
from statemark.model.values import conform
from statemark.model.workflow import Step, Workflow
from statemark.steps.call import Call, misfits, mismatch
from statemark.steps.finish import Finish
from statemark.steps.for_each import ForEach
from statemark.steps.set import Set

from ..expressions.types import (
    ExpressionProblem,
    family,
    join,
    list_of,
    plain,
    type_of_data,
)
from ..graphs import reachable
from ..model import Document, Expression, KeyPath, Mention, Origin, Where
from ..scripts.mistakes import (
    values_as_variables,
    values_left_as_text,
    wrong_conditions,
)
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
    """Checks one document. `callee_of` gives None for a callee that is broken or chosen at run time."""

    def __init__(self, document: Document, callee_of: Callees) -> None:
        self.document, self.workflow = document, document.workflow
        self.callee_of = callee_of
        self.types: dict[str, Type] = {}
        self.settable = set(self.workflow.inputs)
        self.hidden: set[str] = set()  # a mistake, already reported, hides their types

    def run(self) -> dict[str, Type]:
        """Check everything, and return the type of each value that something sets."""
        self._declarations()
        steps = self.workflow.steps.values()
        self._derive([each for step in steps for each in self._derived(step)])
        self.types = {
            name: of for name, of in self.types.items() if name in self.settable
        }
        for step in steps:
            origin = self.document.origins[step.id]
            for expression in origin.expressions:
                self._check_expression(expression, origin)
            self._check_mentions(origin, self._own_types(step))
            self._check_uses(step, origin)
        self._check_mentions(self.document.head, {})
        for origin in self.document.all_origins():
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
        is_suspect = name in self.hidden or self.document.has_lost_values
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
            lists = step.declared() if isinstance(step, ForEach) else {}
            yield from (
                (origin, ("outputs", name), name, lists.get(name, of))
                for name, of in step.outputs.items()
            )
            for key in ("save_stdout_to", "save_stderr_to", "save_error_to"):
                if name := getattr(step, key, None):
                    yield origin, (key,), name, lists.get(name, STR)
            for name, of in step.declared().items() if step.kind == "parallel" else ():
                yield origin, ("save_failed_to",), name, of

    def _declarations(self) -> None:
        for origin, key, name, declared in self._declared():
            if origin is not self.document.head:
                self.settable.add(name)
            first = self.types.setdefault(name, declared)
            if declared is JSON:
                self.hidden.add(name)
            if first is JSON or declared is JSON:
                continue
            is_other_type = label(first) != label(declared)
            if is_other_type or first.fetch != declared.fetch:
                other = label(first) if is_other_type else "fetched by another command"
                message = f"`{name}` is {label(declared)} here, but {other} elsewhere in this workflow."
                self._mismatch(
                    origin, key, message, "A name has one type. Use another name."
                )

    def _derived(self, step: Step) -> Iterator[Derived]:
        def computed(name: str, key: KeyPath, source: Computed) -> Derived:
            reads = () if isinstance(source, Constant) else source.reads
            return Derived(step, name, key, reads, lambda: self._type_of(source))

        def saved(name: str, of: Type) -> Derived:
            return Derived(step, name, ("save", name), (), lambda: of)

        if isinstance(step, Set):
            for name, source in step.values.items():
                yield computed(name, ("with", name), source)
        elif isinstance(step, ForEach):
            for name, source in step.for_each.items():
                items = computed(name, ("for_each", name), source)
                yield items._replace(infer=partial(self._item_of, source))
                if step.save_failed_to:
                    yield computed(step.save_failed_to, ("save_failed_to",), source)
        elif isinstance(step, Call):
            callee = self.callee_of(step)
            for name, output in step.save.items():
                of = callee.outputs.get(output, JSON) if callee else JSON
                if of is JSON and not step.workflow_from:
                    self.hidden.add(name)
                yield saved(name, list_of(of) if step.for_each else of)
            if step.save_failed_to:
                for source in step.for_each.values():
                    yield computed(step.save_failed_to, ("save_failed_to",), source)

    def _derive(self, derived: list[Derived]) -> None:
        """Infer the undeclared types, widening each until none changes."""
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
        self.hidden = reachable(
            self.hidden, lambda name: (each.name for each in readers.get(name, ()))
        )

        for step, name, key, _, infer in derived:
            wanted, found = self.types.setdefault(name, JSON), infer()
            if isinstance(step, ForEach):
                step.item_type = plain(self.types.get(step.item, JSON))
            elif name not in step.outputs:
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

    def _item_of(self, items: Computed) -> Type | None:
        of = self._type_of(items)
        return of and ((of.items or STR) if of.kind == "list" else JSON)

    def _type_of(self, computed: Computed) -> Type | None:
        """The type of a constant or an expression, or None while that is unknown."""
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
        # libcst is slow to import, and many workflows have no expression.
        from ..expressions.parser import infer

        infer(expression, self.types)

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

    def _own_types(self, step: Step) -> Mapping[str, Type]:
        """The types of one item's outputs, as the `verify` and the undo of a `for_each` read them."""
        owner = self.workflow.steps.get(step.undoes or step.id)
        return owner.for_one().declared() if isinstance(owner, ForEach) else {}

    def _check_mentions(self, origin: Origin, own: Mapping[str, Type]) -> None:
        document = self.document
        for name, use, where in (*origin.mentions, *origin.verified):
            of = own.get(name) or self.types.get(name)
            if (
                of is None
                and use in ("expression", "is-set")
                and not document.has_lost_values
            ):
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
                message = f"`fetch` takes a ref, but `{name}` is {label(of)}."
                document.report("type-mismatch", origin, where, message, "Use `var`.")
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
        """Check a `var`'s default against its type. Any text will do where the value is shown as text."""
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
            case ForEach():
                self._takes_a_list(step, origin)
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
                self.document.has_lost_values = True
            elif problem := mismatch(computed, outputs[name], name):
                self._mismatch(origin, ("with", name), problem)

    def _takes_a_list(self, step: Call | ForEach, origin: Origin) -> bool:
        for name, source in step.for_each.items():
            if (of := self._type_of(source)) and of.kind not in ("list", "json"):
                message = f"`for_each` takes a list, but this is {label(of)}."
                self._mismatch(origin, ("for_each", name), message)
                return False
        return True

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
        callee = self.callee_of(step) if self._takes_a_list(step, origin) else None
        for misfit in misfits(step, callee) if callee else ():
            code = "type-mismatch" if misfit.is_about_type else "bad-call"
            self.document.report(code, origin, misfit.key, misfit.message)

    def _check_summaries(self) -> None:
        for origin, key, name, declared in self._declared():
            if (
                declared.of
                and (declared.of not in self.types or declared.of == name)
                and not self.document.has_lost_values
            ):
                hint = self.document.suggest(
                    declared.of, self.types, "Name the value that it was made from."
                )
                message = f"`{name}` is a summary of `{declared.of}`, but no other value has that name."
                self.document.report("bad-config", origin, (*key, "of"), message, hint)


def _parsed(default: object) -> object:
    """Parse a quoted default, so that `default="0"` is as good as `default=0`."""
    try:
        return json.loads(default) if isinstance(default, str) else default
    except ValueError:
        return default


def values_in_scripts(document: Document, types: Mapping[str, Type]) -> None:
    """Report values that a script would run as code, or mistakes for shell variables."""
    texts = {name for name, of in types.items() if not _is_plain(of)}
    for name, origin in document.origins.items():
        if source := origin.script:
            step = document.workflow.steps.get(name)
            env, outputs = getattr(step, "env", {}), step.outputs if step else {}
            findings = [
                *values_as_code(source, texts, env),
                *values_as_variables(source, types, env, outputs),
                *values_left_as_text(source, types, env),
                *wrong_conditions(source, types, env),
            ]
            for code, at, message, hint in findings:
                document.report(code, origin, source.place_at(at), message, hint)


def _is_plain(of: Type) -> bool:
    """Whether no value of the type can hold a character that is special to a shell."""
    if of.values:
        return all(re.fullmatch(r"[\w./-]+", each) for each in of.values)
    if of.kind == "list" and of.items:
        return _is_plain(of.items)
    return of.kind in ("int", "float", "bool")
