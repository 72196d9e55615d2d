"""The same ring of steps in each peer library, and in bare SQLite.

Each function returns a walk: it takes so many steps and names the one that it reached.
A peer is imported only when it is wanted, after its telemetry is switched off.
"""

import os
import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypedDict

Ring = Mapping[str, tuple[str, str]]
Walk = Callable[[int], str]
START = "part_0"


def switch_off_telemetry() -> None:
    os.environ["BURR_TELEMETRY_ENABLED"] = "false"
    for product in ("LANGSMITH", "LANGCHAIN"):
        os.environ[f"{product}_TRACING"] = os.environ[f"{product}_TRACING_V2"] = "false"


def connect(path: Path) -> sqlite3.Connection:
    """A database that syncs as statemark's store does."""
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    return connection


def bare_sqlite(ring: Ring, database: sqlite3.Connection) -> Walk:
    database.execute("CREATE TABLE steps (id INTEGER PRIMARY KEY, step TEXT)")

    def reached() -> str:
        last = database.execute(
            "SELECT step FROM steps ORDER BY id DESC LIMIT 1"
        ).fetchone()
        return str(last[0]) if last else START

    def walk(count: int) -> str:
        step = reached()
        for _ in range(count):
            step = ring[step][0]
            database.execute("INSERT INTO steps (step) VALUES (?)", (step,))
            database.commit()
        return reached()

    return walk


def transitions(ring: Ring) -> Walk:
    from transitions import Machine

    edges = [
        [trigger, step, target]
        for step, targets in ring.items()
        for trigger, target in zip(("first", "second"), targets, strict=True)
    ]
    build: Any = Machine  # its triggers are made at run time
    model = build(
        states=[*ring, "done"], transitions=edges, initial=START, auto_transitions=False
    )

    def walk(count: int) -> str:
        for _ in range(count):
            model.first()
        return str(model.state)

    return walk


class _Inputs(Protocol):
    def first(self) -> None: ...
    def second(self) -> None: ...
    def step(self) -> str: ...


def automat(ring: Ring) -> Walk:
    from automat import TypeMachineBuilder

    builder: Any = TypeMachineBuilder(_Inputs, object)
    states = {step: builder.state(step) for step in (*ring, "done")}
    for step, (first, second) in ring.items():
        states[step].upon(_Inputs.first).to(states[first]).returns(None)
        states[step].upon(_Inputs.second).to(states[second]).returns(None)
        states[step].upon(_Inputs.step).loop().returns(step)
    machine = builder.build()(object())

    def walk(count: int) -> str:
        for _ in range(count):
            machine.first()
        return str(machine.step())

    return walk


def burr(ring: Ring, database: sqlite3.Connection | None = None) -> Walk:
    from burr.core import ApplicationBuilder, action, default, when
    from burr.core.persistence import SQLitePersister

    def choosing(target: str) -> Any:
        def choose(state: Any) -> Any:
            return state.update(chosen=target)

        return action(reads=[], writes=["chosen"])(choose)

    actions = {step: choosing(first) for step, (first, _) in ring.items()}
    builder: Any = ApplicationBuilder()
    builder = builder.with_actions(**actions, done=choosing("done")).with_entrypoint(
        START
    )
    for step, (first, second) in ring.items():
        builder = builder.with_transitions(
            (step, first, when(chosen=first)), (step, second, default)
        )
    if database:
        persister = SQLitePersister("", connection=database)
        persister.initialize()
        builder = builder.with_state_persister(persister)
    application = builder.with_identifiers(app_id="run", partition_key="runs").build()

    def walk(count: int) -> str:
        for _ in range(count):
            application.step()
        state = (
            persister.load("runs", "run")["state"] if database else application.state
        )
        return str(state["chosen"])

    return walk


class _Position(TypedDict):
    step: str
    left: int


def langgraph(ring: Ring, database: sqlite3.Connection | None = None) -> Walk:
    """One `invoke` takes all the steps, which spares LangGraph an interrupt at each."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, StateGraph

    def choosing(target: str) -> Callable[[_Position], _Position]:
        return lambda state: {"step": target, "left": state["left"] - 1}

    def route(state: _Position) -> str:
        return state["step"] if state["left"] else str(END)

    builder: Any = StateGraph(_Position)
    builder.add_node("done", choosing("done"))
    for step, targets in ring.items():
        builder.add_node(step, choosing(targets[0]))
        builder.add_conditional_edges(step, route, [*targets, END])
    builder.set_conditional_entry_point(route, [*ring, END])
    graph = builder.compile(checkpointer=SqliteSaver(database) if database else None)
    # By default a step begins before the last one is saved, which is a weaker promise.
    options = {"durability": "sync"} if database else {}
    reached = START

    def walk(count: int) -> str:
        nonlocal reached
        config = {"recursion_limit": count + 2, "configurable": {"thread_id": "run"}}
        state = graph.invoke({"step": reached, "left": count}, config, **options)
        reached = str((graph.get_state(config).values if database else state)["step"])
        return reached

    return walk
