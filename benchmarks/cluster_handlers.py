"""The application that answers the `incident` workflow on a cluster.

It is copied into the deployed project. Functions call the desk in place of the fetch and
the gates' scripts. `apply`, the irreversible step, stays a real script.
"""

import json
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import statemark as sm

from generated.incident import ClassifyToCheckCategory, PlanToCheckPlan

DESK = runpy.run_path("workflows/incident/desk.py")
Check = Callable[[Mapping[str, Any]], sm.ScriptResult]


def record_of(incident: str) -> Any:
    file = Path("workflows/incident", f"{incident}.json")
    return {"id": incident} | json.loads(file.read_text(encoding="utf-8"))


def desk_check(command: str, *names: str) -> Check:
    def check(values: Mapping[str, Any]) -> sm.ScriptResult:
        try:
            DESK[command](record_of(values["incident"]), *(values[n] for n in names))
        except DESK["Rejection"] as rejection:
            blame = {"blame": rejection.blame}
            return sm.ScriptResult(1, stderr=str(rejection), outputs=blame)
        return sm.ScriptResult()

    return check


class Responder:
    fetches: ClassVar = {"incident": record_of}
    scripts: ClassVar = {
        "check_category": desk_check("evidence", "category"),
        "check_plan": desk_check("scope", "plan"),
        "rehearse": desk_check("rehearse", "category", "plan"),
    }

    async def classify(self, step: sm.Request) -> ClassifyToCheckCategory:
        first_line = record_of(step.values["incident"])["log"][0]
        return ClassifyToCheckCategory(category=first_line.partition(":")[0])

    async def plan(self, step: sm.Request) -> PlanToCheckPlan:
        tool = DESK["CURES"][step.values["category"]]
        service = record_of(step.values["incident"])["service"]
        return PlanToCheckPlan(plan=[{"tool": tool, "service": service}])
