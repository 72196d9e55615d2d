"""Whether a new declaration lets in a value that the old one kept out, or gives another."""

from ...model.types import STR, Type


def loosening(old: Type, new: Type) -> str | None:
    """How it does so, in words that follow the value's name. None if it does not."""
    if not new.required and repr(old.default) != repr(new.default):
        return "has a new default"
    if old.kind == new.kind and old.fetch != new.fetch:
        return "is fetched by another command"
    if _admits_more(old, new):
        return "has a looser type"
    inner = [(old.items or STR, new.items or STR)] if old.kind == "list" else []
    if old.fields and new.fields:
        inner += [(each, new.fields[key]) for key, each in old.fields.items()]
    return next(filter(None, (loosening(*pair) for pair in inner)), None)


def _admits_more(old: Type, new: Type) -> bool:
    if old.kind != new.kind and (old.kind, new.kind) != ("str", "enum"):
        return True
    return (
        (old.kind == "enum" and not {*new.values} <= {*old.values})
        or (old.min is not None and (new.min is None or new.min < old.min))
        or (old.max is not None and (new.max is None or new.max > old.max))
        # Whether one pattern is narrower than another is not worked out.
        or old.pattern not in (None, new.pattern)
        or old.tag not in (None, new.tag)
        or old.of != new.of
        or (new.scripts and not old.scripts)
        or (old.fields is not None and old.fields.keys() != (new.fields or {}).keys())
    )
