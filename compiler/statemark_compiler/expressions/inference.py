"""Walk an expression: refuse what is outside the subset, infer its type and write its Python."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import libcst as cst
from statemark.errors import Refused, listing
from statemark.model.names import identifier, short_hash
from statemark.model.subtyping import label
from statemark.model.types import JSON, STR, Type
from statemark.model.values import conform

from ..diagnostics import suggestion
from . import types
from .literals import literal
from .types import (
    BOOL,
    CAST_TO_ANY,
    FUNCTIONS,
    INT,
    RESERVED,
    ExpressionProblem,
    family,
    flag_of,
    item_of,
    join,
    list_of,
    mismatch,
)

_SYMBOLS: dict[type[cst.CSTNode], str] = {
    cst.Add: "+",
    cst.Subtract: "-",
    cst.Multiply: "*",
    cst.Divide: "/",
    cst.FloorDivide: "//",
    cst.Modulo: "%",
    cst.Equal: "==",
    cst.NotEqual: "!=",
    cst.LessThan: "<",
    cst.LessThanEqual: "<=",
    cst.GreaterThan: ">",
    cst.GreaterThanEqual: ">=",
    cst.In: "in",
    cst.NotIn: "not in",
    cst.Is: "is",
    cst.IsNot: "is not",
    cst.And: "and",
    cst.Or: "or",
    cst.Minus: "-",
    cst.Plus: "+",
}
_SUBSET = f"Expressions have values, literals, lists, indexing, arithmetic, comparisons, logic and {listing(FUNCTIONS)}."


class Typed(NamedTuple):
    code: str
    type: Type


def set_if(node: cst.BaseExpression | None, outcome: bool) -> frozenset[str]:
    """The values that `is_set` shows to be set, if the condition has this outcome."""
    match node:
        case cst.Call(
            func=cst.Name(value="is_set"), args=[cst.Arg(value=cst.Name(value=name))]
        ) if outcome:
            return frozenset([name])
        case cst.UnaryOperation(operator=cst.Not()):
            return set_if(node.expression, not outcome)
        case cst.BooleanOperation():
            left, right = set_if(node.left, outcome), set_if(node.right, outcome)
            takes_both = isinstance(node.operator, cst.And) == outcome
            return left | right if takes_both else left & right
        case cst.IfExp():
            then = set_if(node.test, True) | set_if(node.body, outcome)
            return then & (set_if(node.test, False) | set_if(node.orelse, outcome))
    return frozenset()


def truth_operands(node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The parts of a condition that are themselves used as true or false."""
    match node:
        case cst.BooleanOperation(left=first, right=second) | cst.IfExp(
            body=first, orelse=second
        ):
            yield from truth_operands(first)
            yield from truth_operands(second)
        case _:
            yield node


def code_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node).strip()


def _outside(node: cst.CSTNode, hint: str = _SUBSET) -> ExpressionProblem:
    message = f"`{code_of(node)}` is outside the subset of Python that expressions use."
    return ExpressionProblem("bad-expression", message, hint)


def _is_mixed(parts: Iterable[Typed]) -> bool:
    kinds = {
        tuple("str" if family(of) == "text" else of.kind for of in each.type.walk())
        for each in parts
    }
    return len(kinds) > 1


def _items(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What `all` or `any` takes the truth of, as far as the expression spells it out."""
    match node:
        case cst.ListComp() | cst.GeneratorExp():
            return [*truth_operands(node.elt)]
        case cst.List() | cst.Tuple():
            return [
                part for each in node.elements for part in truth_operands(each.value)
            ]
    return []


def _no_attribute(
    node: cst.Attribute, call: cst.Call | None = None
) -> ExpressionProblem:
    hint = f"There are no attributes or methods. {attribute_hint(node, call)}"
    return _outside(node, hint)


class Inference:
    """One walk. `type_of` gives a value's type, and `parameters` its name in Python."""

    def __init__(
        self, type_of: Callable[[str], Type], parameters: Mapping[str, str]
    ) -> None:
        self.type_of, self.parameters = type_of, parameters
        self.locals: dict[str, Typed] = {}
        self.is_dynamic = False
        self.types: dict[cst.BaseExpression, Type] = {}  # of each part
        self.conditions: list[cst.BaseExpression] = []  # the parts whose truth it takes
        self.lists: list[cst.BaseExpression] = []  # and those whose items' it takes
        self.tests: list[str] = []  # the values that it gives to `is_set`
        self.unguarded: set[str] = set()  # the values that it reads outside those tests
        self._known: frozenset[str] = frozenset()  # to be set, at the present part

    def visit(
        self, node: cst.BaseExpression, known: frozenset[str] = frozenset()
    ) -> Typed:
        """Type a node. `known` are further values that are set wherever it is evaluated."""
        outer, self._known = self._known, self._known | known
        code, of = self._visit(node)
        self._known, self.types[node] = outer, of
        self.is_dynamic |= any(
            each.kind in ("json", "record", "tuple") for each in of.walk()
        )
        is_grouped = node.lpar and not isinstance(node, cst.Tuple | cst.GeneratorExp)
        return Typed(f"({code})" if is_grouped else code, of)

    def _visit(self, node: cst.BaseExpression) -> Typed:
        match node:
            case cst.Name(value="True" | "False"):
                return Typed(node.value, BOOL)
            case cst.Name(value="None"):
                return Typed("None", JSON)
            case cst.Name(value=name) if name in self.locals:
                return self.locals[name]
            case cst.Name(value=name):
                self.unguarded |= {name} - self._known
                return Typed(self.parameters.get(name, name), self.type_of(name))
            case (
                cst.Integer()
                | cst.Float()
                | cst.SimpleString()
                | cst.ConcatenatedString()
            ):
                return self._literal(node)
            case cst.List(elements=elements) | cst.Tuple(elements=elements):
                return self._list(elements)
            case cst.Dict():
                return self._record(node)
            case cst.UnaryOperation(operator=cst.Not()):
                return Typed(f"not {self._condition(node.expression).code}", BOOL)
            case cst.UnaryOperation():
                symbol, operand = self._symbol(node.operator), self.visit(
                    node.expression
                )
                return Typed(
                    symbol + operand.code, types.arithmetic("-", INT, operand.type)
                )
            case cst.BinaryOperation():
                left, symbol, right = (
                    self.visit(node.left),
                    self._symbol(node.operator),
                    self.visit(node.right),
                )
                return Typed(
                    f"{left.code} {symbol} {right.code}",
                    types.arithmetic(symbol, left.type, right.type),
                )
            case cst.BooleanOperation():
                return self._logic(node)
            case cst.Comparison():
                return self._comparison(node)
            case cst.IfExp():
                body, test, other = (
                    self.visit(node.body, set_if(node.test, True)),
                    self._condition(node.test),
                    self.visit(node.orelse, set_if(node.test, False)),
                )
                body, other = self._alike(body, other)
                if (either := join(body.type, other.type)) is None:
                    raise mismatch(
                        f"One side of `if` is {label(body.type)} and the other {label(other.type)}."
                    )
                return Typed(f"{body.code} if {test.code} else {other.code}", either)
            case cst.Subscript(slice=[cst.SubscriptElement(slice=index)]):
                return self._subscript(self.visit(node.value), index)
            case cst.ListComp() | cst.GeneratorExp():
                code, of = self._comprehension(node)
                return Typed(f"[{code}]", of)
            case cst.Call():
                return self._call(node)
            case cst.Attribute():
                self.visit(node.value)  # in a chain, the first is the one to replace
                raise _no_attribute(node)
        raise _outside(node)

    def _condition(self, node: cst.BaseExpression) -> Typed:
        self.conditions += truth_operands(node)
        return self.visit(node)

    def _logic(self, node: cst.BooleanOperation) -> Typed:
        is_and = isinstance(node.operator, cst.And)
        left, right = self._alike(
            self.visit(node.left), self.visit(node.right, set_if(node.left, is_and))
        )
        code = f"{left.code} {self._symbol(node.operator)} {right.code}"
        both = join(left.type, right.type)
        # As a value, `out or 'none'` only gives a default.
        if is_and or not both:
            self.conditions += truth_operands(node.left if both else node)
        return Typed(code, both) if both else Typed(f"bool({code})", BOOL)

    def _cast_to_any(self, typed: Typed) -> Typed:
        self.is_dynamic = True
        return Typed(f"{CAST_TO_ANY}{typed.code})", typed.type)

    def _alike(self, *parts: Typed) -> list[Typed]:
        """Cast lists of different item types to `Any`, since mypy can't join them."""
        if _is_mixed(parts) and all(each.type.kind == "list" for each in parts):
            return [self._cast_to_any(each) for each in parts]
        return list(parts)

    def _symbol(self, operator: cst.CSTNode) -> str:
        if type(operator) not in _SYMBOLS:
            raise _outside(operator)
        return _SYMBOLS[type(operator)]

    def _literal(
        self, node: cst.Integer | cst.Float | cst.SimpleString | cst.ConcatenatedString
    ) -> Typed:
        try:
            with warnings.catch_warnings(action="ignore"):
                value = conform(JSON, node.evaluated_value, "")
        except Refused:
            raise _outside(node) from None
        if value is None:
            raise _outside(node)
        of = (
            Type("str", values=(value,))
            if isinstance(value, str)
            else Type(type(value).__name__)
        )
        return Typed(literal(value), of)

    def _list(self, elements: Sequence[cst.BaseElement]) -> Typed:
        items = [self.visit(each.value if isinstance(each, cst.Element) else each) for each in elements]  # type: ignore[arg-type]
        of = types.common_type([item.type for item in items])
        whole = Typed(f"[{', '.join(item.code for item in items)}]", list_of(of))
        return self._cast_to_any(whole) if _is_mixed(items) else whole

    def _record(self, node: cst.Dict) -> Typed:
        fields = {}
        for element in node.elements:
            if not isinstance(element, cst.DictElement) or not isinstance(
                element.key, cst.SimpleString
            ):
                raise _outside(node, "A record's keys are texts in quotes.")
            fields[self.visit(element.key).type.values[0]] = self.visit(element.value)
        code = ", ".join(
            f"{literal(key)}: {value.code}" for key, value in fields.items()
        )
        whole = Typed(
            f"{{{code}}}",
            Type("record", fields={key: value.type for key, value in fields.items()}),
        )
        return self._cast_to_any(whole) if _is_mixed(fields.values()) else whole

    def _comparison(self, node: cst.Comparison) -> Typed:
        left = self.visit(node.left)
        code = left.code
        for target in node.comparisons:
            symbol, right = self._symbol(target.operator), self.visit(target.comparator)
            if symbol.startswith("is") and right.code != "None":
                raise _outside(
                    target.operator, "Compare with `==`; `is` goes only with None."
                )
            if right.code == "None" and left.type.kind != "json":
                raise mismatch(f"A value of type {label(left.type)} is never None.")
            types.compare(
                "==" if symbol.startswith("is") else symbol, left.type, right.type
            )
            code, left = f"{code} {symbol} {right.code}", right
        return Typed(code, BOOL)

    def _subscript(self, whole: Typed, index: cst.BaseSlice) -> Typed:
        item = item_of(whole.type, "index")
        if isinstance(index, cst.Slice):
            bounds = [
                self.visit(each) if each else Typed("", INT)
                for each in (index.lower, index.upper, index.step)
            ]
            if whole.type.kind == "record" or any(
                each.type.kind not in ("int", "json") for each in bounds
            ):
                raise mismatch("A slice takes whole numbers, and a list or a text.")
            code = ":".join(each.code for each in bounds).removesuffix(":")
            return Typed(
                f"{whole.code}[{code}]",
                {"text": STR, "list": whole.type}.get(family(whole.type), JSON),
            )
        assert isinstance(index, cst.Index)
        if index.star:
            raise _outside(index)
        key, fields = self.visit(index.value), whole.type.fields or {}
        wanted = "text" if whole.type.kind == "record" else "int"
        if "json" not in (whole.type.kind, key.type.kind) and wanted not in (
            key.type.kind,
            family(key.type),
        ):
            raise mismatch(f"Can't index {label(whole.type)} with {label(key.type)}.")
        if whole.type.kind == "record":
            types.compare("in", key.type, whole.type)
            item = (
                fields.get(key.type.values[0], JSON)
                if len(key.type.values) == 1
                else JSON
            )
        elif whole.type.kind == "tuple":
            item = fields.get(key.code, JSON)
        return Typed(f"{whole.code}[{key.code}]", item)

    def _comprehension(self, node: cst.ListComp | cst.GeneratorExp) -> Typed:
        outer, known, clauses = dict(self.locals), self._known, []
        loop: cst.CompFor | None = node.for_in
        while loop is not None:
            if loop.asynchronous:
                raise _outside(loop)
            source = self.visit(loop.iter)
            if source.code.strip("()") == "[]":  # mypy can't type its items
                source = self._cast_to_any(source)
            target = self._bind(loop.target, item_of(source.type, "loop over"))
            clauses.append(f"for {target} in {source.code}")
            for each in loop.ifs:
                clauses.append(f"if {self._condition(each.test).code}")
                self._known |= set_if(each.test, True)
            loop = loop.inner_for_in
        element = self.visit(node.elt)
        self.locals, self._known = outer, known
        return Typed(" ".join([element.code, *clauses]), list_of(element.type))

    def _bind(self, target: cst.BaseExpression, of: Type) -> str:
        if isinstance(target, cst.Name):
            name = (
                target.value
                if target.value == "_"
                else identifier(target.value, RESERVED)
            )
            if name in self.parameters.values():
                name += f"_{short_hash(name)}"
            self.locals[target.value] = Typed(name, of)
            return name
        if not isinstance(target, cst.Tuple | cst.List) or not all(
            isinstance(each, cst.Element) for each in target.elements
        ):
            raise _outside(target)
        count = len(target.elements)
        parts = (
            list((of.fields or {}).values())
            if of.kind == "tuple"
            else [item_of(of, "unpack")] * count
        )
        if len(parts) != count:
            raise mismatch(
                f"Each item has {len(parts)} parts, but {count} names take them."
            )
        names = [
            self._bind(each.value, part)
            for each, part in zip(target.elements, parts, strict=True)
        ]
        return f"({', '.join(names)}{',' * (count == 1)})"

    def _call(self, node: cst.Call) -> Typed:
        if isinstance(node.func, cst.Attribute):
            self.visit(node.func.value)
            raise _no_attribute(node.func, node)
        if not isinstance(node.func, cst.Name):
            self.visit(node.func)
            raise _outside(node)
        name = node.func.value
        if name not in FUNCTIONS:
            hint = suggestion(name, FUNCTIONS, f"The functions: {listing(FUNCTIONS)}.")
            if name == "var":
                hint = "In an expression, write the value's bare name."
            raise ExpressionProblem(
                "bad-expression", f"There is no function `{name}`.", hint
            )
        least, most = FUNCTIONS[name]
        if not least <= len(node.args) <= most or any(
            each.keyword or each.star for each in node.args
        ):
            wanted = "one argument" if most == 1 else "one or more arguments"
            raise ExpressionProblem(
                "bad-expression", f"`{name}` takes {wanted}, with no keywords."
            )
        only = node.args[0].value
        if name == "is_set":
            return self._is_set(only)
        if name in ("all", "any"):
            self.conditions += (items := _items(only))
            self.lists += [] if items else [only]
        if (
            len(node.args) == 1
            and isinstance(only, cst.GeneratorExp | cst.ListComp)
            and name in ("all", "any", "sum", "min", "max")
        ):
            arguments = [self._comprehension(only)]
        else:
            arguments = [self.visit(each.value) for each in node.args]
        if name in ("min", "max"):
            arguments = self._alike(*arguments)
        code = f"{name}({', '.join(each.code for each in arguments)})"
        of = types.result_of(name, [each.type for each in arguments])
        return Typed(f"list({code})" if name == "zip" else code, of)

    def _is_set(self, node: cst.BaseExpression) -> Typed:
        if not isinstance(node, cst.Name) or node.value in self.locals:
            message = "`is_set` takes the bare name of a value of the workflow."
            hint = "Write is_set(x), with no quotes. For a field, write 'field' in x."
            raise ExpressionProblem("bad-expression", message, hint)
        self.tests.append(node.value)
        return Typed(self.parameters.get(flag_of(node.value), "is_set"), BOOL)


_LENGTHS = ("length", "len", "size", "count")
# By a method's name and its number of arguments. {0} is its owner.
_INSTEAD = {
    **{(name, 0): "Write `len({0})`." for name in _LENGTHS},
    ("count", 1): "For a list's items or a text's single characters write"
    " `sum(each == {1} for each in {0})`. Count longer pieces of text in a script.",
    ("startswith", 1): "Compare a slice: `{0}[:len({1})] == {1}`.",
    ("endswith", 1): "Compare a slice: `{0}[len({0}) - len({1}):] == {1}`.",
    ("contains", 1): "Write `{1} in {0}`.",
    ("includes", 1): "Write `{1} in {0}`.",
    ("append", 1): "Write `{0} + [{1}]`.",
    ("extend", 1): "Write `{0} + {1}`.",
    ("get", 1): "Write `{0}[{1}]`.",
    ("get", 2): "Write `{0}[{1}] if {1} in {0} else {2}`.",
    ("keys", 0): "Write `[key for key in {0}]`.",
    ("values", 0): "Write `[{0}[key] for key in {0}]`.",
}


def _operand(node: cst.BaseExpression) -> str:
    code = code_of(node)
    is_whole = isinstance(
        node,
        cst.Name | cst.BaseString | cst.BaseNumber | cst.Subscript | cst.Call,
    )
    return code if is_whole or node.lpar else f"({code})"


def attribute_hint(node: cst.Attribute, call: cst.Call | None = None) -> str:
    """A hint on what to write in place of an attribute or a method, which expressions lack."""
    name, owner = node.attr.value, _operand(node.value)
    if call is None and owner in ("inputs", "outputs"):
        return f"Write a value's bare name: `{name}`."
    if call is None:
        field = f"For a field of a record write `{owner}[{name!r}]`."
        length = f"For a length write `len({owner})`."
        return f"{length} {field}" if name in _LENGTHS else field
    arguments = [each.value for each in call.args]
    hint = _INSTEAD.get((name, len(arguments)))
    if hint is None or any(isinstance(each, cst.Tuple) for each in arguments):
        return "Do this in a script."
    return hint.format(owner, *map(_operand, arguments))
