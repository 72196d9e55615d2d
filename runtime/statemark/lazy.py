"""Loading a module when it is first used, so that a run pays only for the features that it has."""

from importlib import import_module
from typing import Any

from .errors import Refused

IS_MINIMAL = False  # a minimal copy lacks modules by design, and sets this


def load(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        if not IS_MINIMAL or error.name != module:
            raise
    message = (
        'This copy of the runtime has only what `vendor_runtime = "minimal"` gives.'
    )
    raise Refused("not-vendored", f"{message} Set that to true, and compile again.")


class LazyModule:
    """`importlib.util.LazyLoader` would do, but threads may race for it before Python 3.12.3."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as tools ask of any object
            raise AttributeError(name)
        return load(self.__name__, name)


def defer(package: dict[str, Any], names: str) -> None:
    """Have `from . import NAME` load nothing yet, in the package that has these globals."""
    package |= {
        name: LazyModule(f"{package['__name__']}.{name}") for name in names.split()
    }
