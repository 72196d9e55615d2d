"""The types that operators and functions take and give.

Beside the declared kinds there is `tuple`, for an item of a `zip`. A `str` with `values`
is text known to be one of them, as a literal is.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from statemark.model.expressions import Expr
from statemark.model.names import identifier, identifiers
from statemark.model.subtyping import label
from statemark.model.types import JSON, STR, TEXT_KINDS, Type

from ..diagnostics import suggestion
from .literals import RESERVED_IN_METHODS

# Put around mixed data, which mypy would take for `object` and refuse to use.
CAST_TO_ANY = 'cast("Any", '
RESERVED = RESERVED_IN_METHODS | {"cast", "Any"}
BOOL, INT, FLOAT = Type("bool"), Type("int"), Type("float")
# The least and most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(("len", "all", "any", "sum", "abs", "int", "float", "str"), (1, 1)),
    **dict.fromkeys(("min", "max", "zip"), (1, 99)),
    "is_set": (1, 1),
}


class ExpressionProblem(Exception):
    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        self.code, self.message, self.hint = code, message, hint


def flag_of(name: str) -> str:
    """What stands for `is_set(name)` among the parameters of an expression."""
    return f"is_set({name})"


def parameters_of(expression: Expr) -> dict[str, str]:
    """The Python name of each value that its method takes, and of each flag."""
    flags = {flag_of(name): f"{name}_is_set" for name in expression.tests}
    parameters = identifiers(expression.reads, RESERVED)
    for flag, spelling in flags.items():
        name = identifier(spelling)
        while name in parameters.values():
            name += "_"
        parameters[flag] = name
    return parameters


def mismatch(message: str, hint: str | None = None) -> ExpressionProblem:
    return ExpressionProblem("type-mismatch", message, hint)


def family(of: Type) -> str:
    return (
        "text"
        if of.kind in TEXT_KINDS
        else "number" if of.kind in ("int", "float") else of.kind
    )


def list_of(items: Type) -> Type:
    return Type("list", items=items)


def join(one: Type, other: Type) -> Type | None:
    """The narrowest type that holds both."""
    if "json" in (one.kind, other.kind):
        return JSON
    if family(one) != family(other):
        return None
    if one.kind == "list":
        return list_of(join(one.items or STR, other.items or STR) or JSON)
    if one.kind == other.kind == "str" or (
        one.values and other.values and label(one) != label(other)
    ):
        wider = [
            each
            for each in (one, other)
            if each.kind == "enum" and {*one.values, *other.values} <= {*each.values}
        ]
        known = (
            tuple(dict.fromkeys(one.values + other.values))
            if one.values and other.values
            else ()
        )
        return wider[0] if wider else Type("str", values=known)
    if label(one) == label(other):
        return one
    return {"number": FLOAT, "text": STR, "record": Type("record")}.get(
        family(one), JSON
    )


def common_type(items: Sequence[Type]) -> Type:
    """The narrowest type that holds them all, or else `json`."""
    return reduce(lambda one, other: join(one, other) or JSON, items or [JSON])


def item_of(container: Type, doing: str) -> Type:
    match family(container):
        case "list":
            return container.items or STR
        case "text" | "record":
            return STR
        case "json" | "tuple":
            return JSON
    raise mismatch(f"Can't {doing} {label(container)}.")


def arithmetic(symbol: str, left: Type, right: Type) -> Type:
    families = {family(left), family(right)}
    allowed = {"number", "text", "list"} if symbol == "+" else {"number"}
    if len(families - {"json"}) > 1 or not families <= {*allowed, "json"}:
        hint = (
            "Convert with str(…) or int(…)." if families == {"text", "number"} else None
        )
        # json is never at fault, and also stands in for types that aren't known yet.
        sides = " and ".join(label(of) for of in (left, right) if of.kind != "json")
        raise mismatch(f"`{symbol}` can't take {sides}.", hint)
    if families == {"text"}:
        return STR
    return FLOAT if symbol == "/" else join(left, right) or JSON


def compare(symbol: str, left: Type, right: Type) -> None:
    if symbol in ("in", "not in"):
        item = item_of(right, "look inside")
        compare("==", left, item)
        if (
            right.kind == "record"
            and right.fields
            and (unknown := set(left.values) - set(right.fields))
        ):
            raise mismatch(
                f"The record has no field `{min(unknown)}`.",
                suggestion(min(unknown), right.fields),
            )
        return
    families = {family(left), family(right)} - {"json"}
    if len(families) > 1 or (
        symbol not in ("==", "!=") and not families <= {"number", "text", "list"}
    ):
        hint = (
            "Convert the text with int(…) or float(…)."
            if families == {"text", "number"}
            else None
        )
        raise mismatch(f"Can't compare {label(left)} with {label(right)}.", hint)
    if left.kind == right.kind == "list":
        compare(symbol, left.items or STR, right.items or STR)
    for enum, other in ((left, right), (right, left)):
        lacking = [value for value in other.values if value not in enum.values]
        if (
            enum.kind == "enum"
            and lacking
            and (other.kind == "str" or len(lacking) == len(other.values))
        ):
            hint = suggestion(
                lacking[0], enum.values, f"Its values: {', '.join(enum.values)}."
            )
            raise mismatch(f"The enum has no value '{lacking[0]}'.", hint)


def result_of(function: str, arguments: Sequence[Type]) -> Type:
    first = arguments[0]

    def require(of: Type, *families: str) -> Type:
        if family(of) not in (*families, "json"):
            raise mismatch(f"`{function}` can't take {label(of)}.")
        return of

    match function:
        case "len" | "all" | "any":
            item_of(first, f"take `{function}` of")
            return INT if function == "len" else BOOL
        case "int" | "float":
            require(first, "number", "text", "bool")
            return Type(function)
        case "abs":
            return Type(require(first, "number").kind)
        case "sum":
            item = require(item_of(first, "take `sum` of"), "number", "bool")
            return INT if item.kind == "bool" else Type(item.kind)
        case "zip":
            items = {
                str(index): item_of(each, "`zip`")
                for index, each in enumerate(arguments)
            }
            return list_of(Type("tuple", fields=items))
        case "min" | "max":
            best, *rest = (
                arguments
                if len(arguments) > 1
                else [item_of(first, f"take `{function}` of")]
            )
            for other in rest:
                compare("<", best, other)
                best = join(best, other) or JSON
            return require(best, "number", "text", "list", "tuple")
    return STR


def plain(of: Type) -> Type:
    """The type without the limits that one declaration puts on it."""
    if of is JSON:
        return of
    return Type(
        of.kind,
        values=of.values if of.kind == "enum" else (),
        items=of.items and plain(of.items),
        fields=of.fields
        and {
            key: replace(plain(each), default=each.default)
            for key, each in of.fields.items()
        },
        fetch=of.fetch,
        of=of.of,
        scripts=of.scripts,
    )


def without_tuples(of: Type) -> Type:
    if of.kind == "tuple":
        return list_of(JSON)
    fields = of.fields and {
        key: without_tuples(each) for key, each in of.fields.items()
    }
    return replace(of, items=of.items and without_tuples(of.items), fields=fields)


def type_of_data(value: object) -> Type:
    if isinstance(value, list):
        return list_of(common_type([type_of_data(each) for each in value]))
    if isinstance(value, dict):
        return Type(
            "record",
            fields={key: type_of_data(each) for key, each in value.items()} or None,
        )
    return JSON if value is None else Type(type(value).__name__)
