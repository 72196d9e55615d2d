"""What the operations need from the place where runs are kept."""

from pathlib import Path
from typing import Any, Protocol

from statemark import Run
from statemark.control.inspecting import whole_value
from statemark.driving.loop import Operation
from statemark.engine.context import Context
from statemark.engine.state import Event


class HeldRun(Run[str, Any]):
    """A run as either back end hands it out, with what the operations need beyond `Run`."""

    branch: str | None = None  # the path of the branch whose ticket the caller gave

    def turn_to(self, ticket: int) -> None:
        """From here on it is about that ticket's branch, if the run is forked and has one."""
        if self.driver.context.state.branches:
            self.branch = self.driver.forked.turn_to(ticket)

    def to_json(self) -> dict[str, Any]:
        document = super().to_json()
        if self.branch is None:
            return document
        paths = [each["path"] for each in document["open"] if "path" in each]
        paths += [each["path"] for each in document.get("fork", {}).get("at_work", ())]
        is_over = not any(f"{each}/".startswith(f"{self.branch}/") for each in paths)
        return document | {"own": {"path": self.branch, "is_over": is_over}}

    @property
    def id(self) -> str:
        return self.driver.run

    @property
    def context(self) -> Context:
        """For reading. Only `act` may change a run."""
        return self.driver.place()

    def get(self, name: str, field: str | None = None) -> Any:
        """A branch's values take its ticket."""
        context = self.context if self.branch else self.whole
        return whole_value(context, name, field, self.driver.host.answer)

    @property
    def whole(self) -> Context:
        """The same, but in a forked run the cursor that forked, and not one of its branches."""
        return self.driver.context

    @property
    def root(self) -> Path:
        return self.driver.host.project.root

    def history(self) -> list[Event]:
        return self.driver.history()

    def act(self, operation: Operation, *arguments: Any) -> None:
        self.driver.act(operation, *arguments)

    def remark(self, event: Event) -> None:
        self.driver.remark(event)


class Backend(Protocol):
    def require(self, operation: str) -> None:
        """Refuse if this back end lacks an operation that not every back end has."""

    def create(self, name: str, inputs: dict[str, Any]) -> HeldRun:
        """A new run. Refused inputs leave none behind."""

    def launch(self, run: HeldRun) -> None:
        """Take a new run as far as it goes by itself."""

    def open(self, run: str) -> HeldRun: ...

    def open_runs(self) -> list[str]:
        """Their ids, oldest first."""

    def logs(self) -> dict[str, list[Event]]: ...

    def has_source_changed(self, run: HeldRun) -> bool:
        """Whether a workflow that the run keeps has sources that now say something else."""

    def owners(self, *, only_open: bool) -> dict[str, str | None]:
        """The runs that can have an owner, oldest first. This never asks a server."""

    def owner(self, run: str) -> str | None:
        """The agent's session that last moved the run."""

    def set_owner(self, run: str, owner: str | None) -> None: ...

    def close(self) -> None: ...
