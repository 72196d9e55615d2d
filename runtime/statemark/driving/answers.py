"""What an application's functions give back."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar, dataclass_transform

from ..engine.effects import Request

_Answer = TypeVar("_Answer")
# What a handler returns. Only `arun` can wait for an answer.
Reply: TypeAlias = _Answer | Awaitable[_Answer]
Handler = Callable[[Request], Any]


@dataclass_transform(kw_only_default=True)
class Outputs:
    """What a function step gives back. A generated module has a subclass for each."""

    def __init__(self, **outputs: object) -> None:
        vars(self).update(outputs)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Choice(Outputs):
    """An answer that carries outputs. A generated module has a subclass for each."""

    choice: ClassVar[str]

    def __init_subclass__(cls, choice: str | None = None) -> None:
        if choice is not None:
            cls.choice = choice


class ScriptResult(NamedTuple):
    """What a function gives back in place of a script. None stands for `ScriptResult()`."""

    code: int = 0
    stdout: str = ""
    stderr: str = ""
    outputs: Mapping[str, Any] | None = None


ScriptFunction = Callable[[Mapping[str, Any]], Reply[ScriptResult | int | None]]
FetchFunction = Callable[[str], object]
