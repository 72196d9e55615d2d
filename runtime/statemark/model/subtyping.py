"""Whether a value of one type may be given where another is wanted."""

from .types import STR, TEXT_KINDS, Type


def fits(given: Type, wanted: Type) -> bool:
    """Whether a value of one type may be offered as the other. Arrival checks the rest."""
    if "json" in (given.kind, wanted.kind) or (given.kind, wanted.kind) == (
        "int",
        "float",
    ):
        return True
    # An enum, or text known to be one of a few.
    if wanted.kind == "enum" and given.values:
        return set(given.values) <= set(wanted.values)
    if given.kind in TEXT_KINDS and wanted.kind in TEXT_KINDS:
        return given.kind in (wanted.kind, "str") or wanted.kind == "str"
    if given.kind == wanted.kind == "list":
        return fits(given.items or STR, wanted.items or STR)
    if given.kind == wanted.kind == "record" and given.fields and wanted.fields:
        return given.fields.keys() <= wanted.fields.keys() and all(
            fits(given.fields[key], each) if key in given.fields else not each.required
            for key, each in wanted.fields.items()
        )
    return given.kind == wanted.kind


def label(declared: Type) -> str:
    """The type in short. Two declarations are of one type if their labels are equal."""
    match declared.kind:
        case "enum":
            return f"enum({', '.join(sorted(declared.values))})"
        case "list":
            return f"list[{label(declared.items or STR)}]"
        case "record" if declared.fields is not None:
            fields = (
                f"{key}: {label(declared.fields[key])}"
                for key in sorted(declared.fields)
            )
            return f"record({', '.join(fields)})"
    return declared.kind
