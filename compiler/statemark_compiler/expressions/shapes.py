"""The types that values take from their data, or from other values."""

from dataclasses import replace

from statemark.model.types import JSON, Type

from .operators import join, list_of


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
        items = [type_of_data(each) for each in value] or [JSON]
        of = items[0]
        for item in items:
            of = join(of, item) or JSON
        return list_of(of)
    if isinstance(value, dict):
        return Type(
            "record",
            fields={key: type_of_data(each) for key, each in value.items()} or None,
        )
    return JSON if value is None else Type(type(value).__name__)
