"""A client's side of a forked run, whose scripts are the workers' to run."""

from collections.abc import Callable

from statemark import Refused
from statemark.driving.answers import Handler
from statemark.driving.conversation import Patience
from statemark.driving.driver import Driver
from statemark.driving.forked import Forked
from statemark.driving.serving_branches import Serving
from statemark.engine.branches import is_within, leaves
from statemark.engine.context import Context
from statemark.engine.fork_view import open_places

from .orders import busy


def jobs_of(root: Context, paths: list[str]) -> set[str | None]:
    """The jobs of these branches, with None for one that is about to begin."""
    entries = leaves(root)
    return {entries[path].job for path in paths if entries[path].status == "running"}


class RemoteForked(Forked):
    """`with_workers` gives the branches that the workers are busy with."""

    def __init__(self, driver: Driver, with_workers: Callable[[], list[str]]) -> None:
        super().__init__(driver)
        self.with_workers = with_workers
        self.serving_round = _RemoteServing

    def is_active(self, job: str | None) -> bool:
        return job in jobs_of(self.driver.context, self.with_workers())

    def is_callers_turn(self, own: str | None) -> bool:
        """Whether a step waits that the caller should be told of. `own` is the branch it answered."""
        root, at_work = self.driver.context, self.with_workers()
        is_own_busy = own and any(is_within(path, own) for path in at_work)
        return root.state.parked or any(
            entry.status == "waiting" and path not in at_work
            for path, entry in leaves(root).items()
            if not (own and is_own_busy) or is_within(path, own)
        )

    def turn_to_a_free_branch(self, own: str | None) -> None:
        """Show the run by a step that no worker is answering."""
        root, at_work = self.driver.context, self.with_workers()
        places = [*(open_places(root, own) if own else ()), *open_places(root)]
        free = (each.path for each in places if each.path not in at_work)
        self.focus = next(free, own) if at_work else own


class _RemoteServing(Serving):
    """The client's handlers answer the steps that the workers have none for."""

    shared: RemoteForked

    def __init__(
        self,
        driver: Driver,
        handler_at: Callable[[Context], Handler],
        patience: Patience,
        jobs: int | None,
    ) -> None:
        def own_handler_at(place: Context) -> Handler:
            if place.path in self.shared.with_workers():
                raise busy()
            return handler_at(place)

        super().__init__(driver, own_handler_at, patience, jobs)

    def _take_a_turn(self) -> bool:
        driver = self.loop
        with self.shared.lock:
            driver.refresh()
            if self._may_go_on():
                self.ask_handlers()
            waiting = {e.ticket for e in leaves(driver.context).values() if e.waits}
            self.unserved: dict[int, Refused] = {
                ticket: refusal
                for ticket, refusal in self.unserved.items()
                if ticket in waiting and refusal.code != "busy"
            }
            has_joined = not (driver.context.state.branches or self.errors)
            return bool(self.tasks) or (
                (has_joined or self._may_go_on()) and driver.is_driven()
            )
