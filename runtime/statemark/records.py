"""Dataclasses that are quick to define.

`dataclass` compiles several methods for each class, which took a tenth of every command's
time. These share one set of methods instead. `fields` and `replace` work as usual.
"""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(field_specifiers=(field,))
def record(cls: _Class) -> _Class:
    """Like `@dataclass`."""
    _define(cls, __init__=_init, __repr__=_repr, __eq__=_eq, __hash__=None)
    return cls


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def entity(cls: _Class) -> _Class:
    """Like `@dataclass(kw_only=True, eq=False, repr=False)`."""
    _define(cls, __init__=_init)
    return cls


def _define(cls: Any, **methods: Any) -> None:
    # Without a docstring, `dataclass` would work one out from the signature.
    cls.__doc__ = cls.__doc__ or cls.__name__
    dataclass(cls, init=False, repr=False, eq=False)
    cls._defaults = {each.name: each.default for each in fields(cls)}
    cls._factories = [
        (each.name, each.default_factory)
        for each in fields(cls)
        if each.default_factory is not MISSING
    ]
    for name, method in methods.items():
        setattr(cls, name, method)


def _init(self: Any, /, *arguments: Any, **keywords: Any) -> None:
    # Callers are generated or type-checked, so the arguments are not checked again.
    values = self.__dict__
    values.update(self._defaults)
    for name, make in self._factories:
        values[name] = make()
    values.update(zip(self._defaults, arguments, strict=False), **keywords)


def _eq(self: Any, other: object) -> bool:
    return type(other) is type(self) and vars(other) == vars(self)


def _repr(self: Any) -> str:
    return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
