"""A web service that plans a repair, has a person approve it, applies it, and waits for the recovery.

Its workflow is workflows/repair.md, beside this file. From the repository's root:

    uvicorn --factory examples.incident_service:create_app

Then try it at http://127.0.0.1:8000/docs. Runs outlive the process, and in this folder
`statemark status` shows them. It has no sign-in: a real one takes `by` from its session,
and checks the webhook's signature.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import statemark as sm
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from .generated.repair import (
    ApplyRequest,
    ApplyResult,
    ApproveToApply,
    ApproveToLeftOpen,
    DiagnoseRequest,
    DiagnoseToCheckPlan,
    PlanRecord,
    Repair,
    RepairHandlers,
    RepairRun,
)

STATE = Path(__file__).parent / ".statemark"
TOOLS: dict[str, Literal["reset_pool", "reroute", "restart"]] = {
    "database": "reset_pool",
    "network": "reroute",
    "memory": "restart",
}
HTTP_STATUS = {
    "unknown-run": 404,
    "bad-value": 422,
    **dict.fromkeys(("stale-ticket", "busy", "parked", "ended"), 409),
}


class Responder:
    """The workflow's handlers, over a pretend fleet of services."""

    def __init__(self) -> None:
        self.frozen = {"billing"}
        self.changes: list[PlanRecord] = []

    async def diagnose(
        self, step: DiagnoseRequest
    ) -> DiagnoseToCheckPlan | Literal["left_open"]:
        """By rule. A real one would give `step.prompt` and `step.schema` to a model."""
        for line in step.values["log"]:
            if tool := TOOLS.get(line.partition(":")[0]):
                service = step.values["service"]
                return DiagnoseToCheckPlan(plan={"tool": tool, "service": service})
        return "left_open"

    async def apply(self, step: ApplyRequest, *, plan: PlanRecord) -> ApplyResult:
        if plan["service"] in self.frozen:
            raise sm.Failed(f"{plan['service']} is under a change freeze.")
        self.changes.append(plan)
        return ApplyResult(change=f"CHG-{step.run}")


class Report(BaseModel):
    service: str = Field(examples=["search"])
    log: list[str] = Field(examples=[["memory: the heap is full"]])


class Decision(BaseModel):
    ticket: str  # of the question that the person saw, which holds for one answer
    approved: bool
    by: str = Field(min_length=1)


class Recovery(BaseModel):
    delivery: str  # the sender's id for the message
    minutes: int  # how long the service was down


class Incident(BaseModel):
    id: str | None
    status: str
    step: str
    text: str
    ticket: str | None
    plan: Mapping[str, object] | None


def shown(run: RepairRun) -> Incident:
    return Incident(
        id=run.id,
        status=run.status,
        step=run.step,
        text=run.prompt,
        ticket=run.ticket if run.status == "needs_person" else None,
        plan=run.values.get("plan"),
    )


def create_app(state: Path = STATE, handlers: RepairHandlers | None = None) -> FastAPI:
    store, machine = sm.Store(state), Repair()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with store:
            async with sm.Worker(store, {machine: handlers or Responder()}):
                yield

    app = FastAPI(title="Incidents", lifespan=lifespan)

    @app.exception_handler(sm.Refused)
    def refused(_: Request, refusal: sm.Refused) -> JSONResponse:
        status = HTTP_STATUS.get(refusal.code, 500)
        return JSONResponse({"detail": refusal.message}, status)

    @app.post("/incidents", status_code=202)
    async def report(given: Report) -> Incident:
        return shown(
            await machine.astart(service=given.service, log=given.log, store=store)
        )

    @app.get("/incidents/{incident}")
    def read(incident: str) -> Incident:
        return shown(machine.open(store, incident))

    @app.post("/incidents/{incident}/decision")
    async def decide(incident: str, given: Decision) -> Incident:
        run = machine.open(store, incident)
        if (run.step, run.ticket) != ("approve", given.ticket):
            raise HTTPException(409, "That ticket is not of an open approval.")
        choice = ApproveToApply() if given.approved else ApproveToLeftOpen()
        return shown(await run.aresolve(choice, by=given.by))

    @app.post("/incidents/{incident}/recovery")
    async def webhook(incident: str, given: Recovery) -> Incident:
        """For the monitoring system, which may deliver early, and more than once."""
        run = machine.open(store, incident)
        await run.asend("recovered", minutes=given.minutes, event_id=given.delivery)
        return shown(run)

    return app
