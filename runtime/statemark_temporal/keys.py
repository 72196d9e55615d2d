"""Starting a run at most once for a key: its id follows from the key, and Temporal takes an id once.

A start that is refused must leave the key free. So a worker first begins the run apart,
in a workflow of another type, and only a run that has begun is given the id.
"""

import json
from collections.abc import Collection, Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Any

from statemark import Refused
from statemark.engine.commands import apply
from statemark.engine.effects import Query
from statemark.engine.heap import Heap
from statemark.engine.lookups import CheckRepository
from statemark.engine.state import State
from statemark.runner.host import Host
from statemark.runner.local import Runner
from statemark.runner.loop import run_to_end
from statemark.store.runs import require_same_inputs
from temporalio import workflow
from temporalio.common import RetryPolicy

from . import carry_over, memos
from .orders import Order, from_order, not_on_temporal

NAME = "statemark.prepare"
LONGEST_WAIT = timedelta(minutes=5)
HEARTBEAT_SECONDS = 15


def run_for(name: str, key: str) -> str:
    """The id of the run with this key. It has 17 digits, the most allowed, where other runs have 15."""
    return f"r{int(_digest([name, key]), 16) % (9 * 10**16) + 10**16}"


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class _Beginner(Runner):
    """Begins a run on a worker, and refuses what the run itself would."""

    async def answer(self, query: Query) -> Any:
        if isinstance(query, CheckRepository):
            raise not_on_temporal("`worktree`")
        return await super().answer(query)


def prepare(host: Host, order: Order) -> dict[str, Any]:
    """Begin a run on a worker, and give it, with no step taken, as its workflow's `given` and `memo`."""
    # Its token is new, as a key gives the same id again past the retention.
    runner = _Beginner(host, State(), heap := Heap())
    context = runner.context
    run_to_end(runner.answer_queries(apply(context, from_order(order))))
    inputs = memos.inputs_of(context)
    return {
        "given": {
            "format": carry_over.FORMAT,
            "state": context.state.to_json(),
            "heap": heap.entries,
            "events": context.events,
        },
        "memo": {
            "workflow": context.workflow.name,
            "standing": {"status": "running", "steps": [context.cursor.step]},
            "inputs": memos.listed_inputs(context),
            "digests": {name: _digest(heap.get(key)) for name, key in inputs.items()},
        },
    }


def require_same_start(
    run: str, old: Mapping[str, Any], new: Mapping[str, Any], given: Collection[str]
) -> None:
    """Refuse unless the memos `old` and `new` have the same workflow, key and inputs."""
    if any(old.get(name) != new[name] for name in ("workflow", "key")):
        message = f"The key `{new['key']}` gives the id {run}, which an unrelated run has. Use another key."
        raise Refused("key-taken", message)
    require_same_inputs(run, new["key"], old["digests"], new["digests"], given)


@workflow.defn(name=NAME, sandboxed=False)
class PrepareWorkflow:
    @workflow.run
    async def main(self, order: Order) -> Any:
        return await workflow.execute_activity(
            NAME,
            order,
            start_to_close_timeout=LONGEST_WAIT,
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
            retry_policy=RetryPolicy(maximum_attempts=6),
        )
