"""Having handlers answer the branches of a fork, each in a thread of its own."""

from collections.abc import Callable

from ..engine.branches import Entry, branch_at, leaves
from ..engine.context import Context
from ..engine.dialogue import Answer, Ask
from ..errors import Refused
from . import handlers
from .answers import Handler
from .conversation import Patience, converse
from .driver import Driver
from .functions import may_go_on
from .rounds import Round, apart


def serve_branches(
    driver: Driver,
    handler_at: Callable[[Context], Handler],
    patience: Patience,
    jobs: int | None,
) -> None:
    """Until the run has joined, or no branch can go on. At most `jobs` handlers work at once."""
    with driver.turn():
        serving = (driver.forked.serving_round or Serving)(
            driver, handler_at, patience, jobs
        )
        serving.play()
    if serving.unserved and driver.context.state.branches:
        raise next(iter(serving.unserved.values()))


class Serving(Round):
    def __init__(
        self,
        driver: Driver,
        handler_at: Callable[[Context], Handler],
        patience: Patience,
        jobs: int | None,
    ) -> None:
        super().__init__(driver.forked)
        self.loop = driver
        self.handler_at, self.patience, self.jobs = handler_at, patience, jobs
        self.at_work = driver.forked.handlers_at_work
        self.unserved: dict[int, Refused] = {}  # by ticket: these hold up no sibling

    def is_wanted_elsewhere(self, entries: dict[str, Entry]) -> bool:
        return False

    def ask_handlers(self) -> None:
        for path, entry in leaves(self.driver.context).items():
            is_free = path not in self.at_work and entry.ticket not in self.unserved
            if len(self.at_work) == self.jobs or self.errors:
                return
            if (
                entry.status == "waiting"
                and is_free
                and leaves(self.driver.context).get(path) == entry
            ):
                branch = branch_at(self.driver.context, path)
                try:
                    self.begin(self._answer(branch, self.handler_at(branch)))
                except Refused as refusal:
                    self.unserved[entry.ticket] = refusal

    async def _answer(self, branch: Context, handler: Handler) -> None:
        async def put(ask: Ask) -> Answer | None:
            self.at_work.add(branch.path)
            try:
                return await apart(
                    lambda: handlers.ask(handler, ask) if may_go_on(ask.delay) else None
                )
            except Exception as error:  # noqa: BLE001 - the round raises it again
                error.add_note(f"statemark: in the branch `{branch.path}`.")
                self.errors.append(error)
                return handlers.raised(error)
            finally:
                self.at_work.discard(branch.path)

        await converse(self.loop, branch, put, self.patience)
