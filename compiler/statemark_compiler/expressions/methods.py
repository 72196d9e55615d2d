"""What to write in place of an attribute or a method, which expressions lack."""

import libcst as cst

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
    code = cst.Module([]).code_for_node(node).strip()
    is_whole = isinstance(
        node,
        cst.Name | cst.BaseString | cst.BaseNumber | cst.Subscript | cst.Call,
    )
    return code if is_whole or node.lpar else f"({code})"


def instead_of(node: cst.Attribute, call: cst.Call | None = None) -> str:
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
