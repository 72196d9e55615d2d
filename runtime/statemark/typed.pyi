"""What a generated module tells a type checker about its runs.

The classes take more type parameters than `Run` and `Machine`, whose two must stay as they
are. At run time a module's names stand for the plain classes, and values are plain dicts.
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeAlias, overload

from typing_extensions import TypeVar

from . import machine, run
from .engine import effects
from .machine import Root
from .model.workflow import Status
from .run import Callees, Handlers, StepId
from .runner.handlers import Choice, Noted
from .store import Store

_Values_co = TypeVar("_Values_co", covariant=True)
_Outputs_co = TypeVar("_Outputs_co", covariant=True)
# The choice classes of the agent's steps and of a person's. `str` stands for none.
_Next = TypeVar("_Next", bound=Choice | str)
_Resolve = TypeVar("_Resolve", bound=Choice | str)
# The names of those choices, and the handlers that `run` takes. Older modules give none.
_NextName = TypeVar("_NextName", bound=str, default=str)
_ResolveName = TypeVar("_ResolveName", bound=str, default=str)
_SyncHandlers = TypeVar("_SyncHandlers", default=Handlers)
# The signatures of `send` and `asend`, in a module that knows all of its events.
_Send = TypeVar("_Send", default=Callable[..., Any])
_Asend = TypeVar("_Asend", default=Callable[..., Any])
_Run = TypeVar("_Run")
_Answer = TypeVar("_Answer")

SyncReply: TypeAlias = _Answer | Noted[_Answer]

class Request(effects.Request, Generic[_Values_co]):
    @property
    def values(self) -> _Values_co: ...  # type: ignore[override]

class Run(
    run.Run[StepId, Handlers],
    Generic[
        StepId,
        Handlers,
        _Values_co,
        _Outputs_co,
        _Next,
        _Resolve,
        _NextName,
        _ResolveName,
        _SyncHandlers,
        _Send,
        _Asend,
    ],
):
    @property
    def status(self) -> Status: ...
    @property
    def values(self) -> _Values_co: ...  # type: ignore[override]
    @property
    def outputs(self) -> _Outputs_co: ...  # type: ignore[override]
    @property
    def choices(self) -> tuple[Any, ...]: ...
    def run(  # type: ignore[override]
        self,
        handlers: _SyncHandlers,
        *,
        callees: Callees = None,
        attempts: int = 3,
        retry_delay: float = 0.5,
        jobs: int | None = None,
        wait: bool = False,
    ) -> Self: ...
    @property
    def send(self) -> _Send: ...  # type: ignore[override]
    @property
    def asend(self) -> _Asend: ...  # type: ignore[override]
    @overload  # type: ignore[override]
    def next(self, target: _NextName, /, **outputs: object) -> Self: ...
    @overload
    def next(self, target: _Next, /, *, note: str = "") -> Self: ...
    @overload  # type: ignore[override]
    async def anext(self, target: _NextName, /, **outputs: object) -> Self: ...
    @overload
    async def anext(self, target: _Next, /, *, note: str = "") -> Self: ...
    @overload  # type: ignore[override]
    def resolve(
        self,
        choice: _ResolveName,
        values: Mapping[str, object] | None = None,
        /,
        *,
        by: str,
        note: str = "",
        goto: str | None = None,
        record_only: bool = False,
        **more_values: object,
    ) -> Self: ...
    @overload
    def resolve(
        self,
        choice: _Resolve,
        /,
        *,
        by: str,
        note: str = "",
        record_only: bool = False,
    ) -> Self: ...
    @overload  # type: ignore[override]
    async def aresolve(
        self,
        choice: _ResolveName,
        values: Mapping[str, object] | None = None,
        /,
        *,
        by: str,
        note: str = "",
        goto: str | None = None,
        record_only: bool = False,
        **more_values: object,
    ) -> Self: ...
    @overload
    async def aresolve(
        self,
        choice: _Resolve,
        /,
        *,
        by: str,
        note: str = "",
        record_only: bool = False,
    ) -> Self: ...

class Machine(machine.Machine[StepId, Handlers], Generic[StepId, Handlers, _Run]):
    @classmethod
    def restore(  # type: ignore[override]
        cls,
        snapshot: Mapping[str, Any],
        *,
        root: Root | None = None,
        **options: Any,
    ) -> _Run: ...
    @classmethod
    def open(  # type: ignore[override]
        cls, store: Store, run: str, *, root: Root | None = None, **options: Any
    ) -> _Run: ...
    def _start(self, *given: Any, **options: Any) -> _Run: ...  # type: ignore[override]
    async def _astart(self, *given: Any, **options: Any) -> _Run: ...  # type: ignore[override]
