"""A service that handles incidents, and goes on where it was after a restart.

From the project's root:

    python -m examples.incident_service INC-1 --crash   # dies while it plans
    python -m examples.incident_service                 # finishes what is open
"""

import argparse
import asyncio
import json
import os
from dataclasses import dataclass
from typing import Any, Literal

import statemark as sm

from generated.incident import ClassifyToCheckCategory, Incident, PlanToCheckPlan

Category = Literal["database", "network", "memory"]
TOOLS: dict[Category, str] = {
    "database": "reset_pool",
    "network": "reroute",
    "memory": "restart",
}


def record_in(prompt: str) -> Any:
    return json.JSONDecoder().raw_decode(prompt, prompt.index("{\n"))[0]


@dataclass
class Responder:
    """Answers by rule. A real one would give `step.prompt` and `step.schema` to a model."""

    crash: bool

    async def classify(self, step: sm.Request) -> ClassifyToCheckCategory:
        print(f"{step.run}: classifying", flush=True)
        log = "\n".join(record_in(step.prompt)["log"])
        suspects = [each for each in TOOLS if f"{each}:" in log] or list(TOOLS)
        return ClassifyToCheckCategory(category=suspects[0])

    async def plan(self, step: sm.Request) -> PlanToCheckPlan:
        print(f"{step.run}: planning", flush=True)
        if self.crash:
            os._exit(1)  # with no clean-up, as in a power cut
        tool = TOOLS[step.values["category"]]
        service = record_in(step.prompt)["service"]
        return PlanToCheckPlan(plan=[{"tool": tool, "service": service}])


async def serve(store: sm.Store, incidents: list[str], responder: Responder) -> None:
    unfinished = [
        Incident.open(store, row.id).arun(responder)
        for row in store.runs(only_open=True)
        if row.workflow == Incident.workflow.name
    ]
    new = [Incident().arun(responder, incident=each, store=store) for each in incidents]
    for ending in asyncio.as_completed([*unfinished, *new]):
        try:
            run = await ending
        except sm.Refused as refusal:
            print(f"refused: {refusal}")
        else:
            print(f"{run.id}: {run.status}: {run.text}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Handle new and unfinished incidents.")
    parser.add_argument("incidents", nargs="*", help="INC-1, INC-2 or INC-3")
    parser.add_argument("--crash", action="store_true", help="die while planning")
    arguments = parser.parse_args()
    with sm.Store() as store:
        asyncio.run(serve(store, arguments.incidents, Responder(arguments.crash)))


if __name__ == "__main__":
    main()
