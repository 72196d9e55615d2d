"""A stored run as it stands now, for an agent's thread or its minder. It changes nothing."""

from functools import partial
from pathlib import Path

from statemark import Store
from statemark.engine import scheduler
from statemark.engine.context import Context, Options
from statemark.engine.forks import branch_at
from statemark.engine.heap import Heap
from statemark.engine.scheduler import leaves
from statemark.scripts import jobs
from statemark.scripts.stopping import living_script
from statemark.scripts.supervisor import living_parents


class Lookout:
    def __init__(self, store: Path, run: str) -> None:
        self.database, self.run = Store(store).database, run

    def close(self) -> None:
        self.database.close()

    def _root(self, options: Options) -> Context:
        heap, (_, state) = Heap(self.database), self.database.head(self.run)
        return Context(state, heap, partial(self.database.workflow, heap=heap), options)

    def waiting_in(self, branch: str, options: Options) -> Context | None:
        root = self._root(options)
        if branch and branch not in leaves(root):
            return None
        place = branch_at(root, branch) if branch else root
        is_open = place.cursor.status == "waiting" and not root.state.parked
        return place if is_open else None

    def is_unanswered(self, ticket: int) -> bool:
        return _waits_at(self._root(Options(self.run)), ticket)

    def is_withdrawn(self, ticket: int, agent: int) -> bool:
        """Whether the agent with that process id has no more to do at its step."""
        root = self._root(Options(self.run))
        if _waits_at(root, ticket):
            return root.state.parked
        awaited = scheduler.jobs(root).values()
        return not any(self._may_be_run_by(agent, job) for job in awaited)

    def _may_be_run_by(self, agent: int, job: str) -> bool:
        """An agent may answer with `next` itself. Ending it would cut that command's script off."""
        folder = self.database.jobs_folder
        if not jobs.is_active(folder, job):
            return False
        script, parents = living_script(folder / job), living_parents()
        if script is None or script.pid not in parents:
            return True
        pid = script.pid
        while pid in parents and pid != agent:
            pid = parents.pop(pid)
        return pid == agent


def _waits_at(root: Context, ticket: int) -> bool:
    places = [(each.status, each.ticket) for each in leaves(root).values()]
    return ("waiting", ticket) in places
