"""A web service that plans a repair, has a person approve it, and applies it.

Its workflow is workflows/repair.md, beside this file. From the repository's root:

    uvicorn --factory examples.incident_service:create_app

Then try it at http://127.0.0.1:8000/docs. Runs outlive the process, and in this folder
`statemark status` shows them. It has no sign-in: a real one takes `by` from its session.
"""

import asyncio
import logging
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


class Incident(BaseModel):
    id: str | None
    status: str
    text: str
    ticket: str | None
    plan: Mapping[str, object] | None


def shown(run: RepairRun) -> Incident:
    return Incident(
        id=run.id,
        status=run.status,
        text=run.prompt,
        ticket=run.ticket if run.status == "needs_person" else None,
        plan=run.values.get("plan"),
    )


def create_app(state: Path = STATE, handlers: RepairHandlers | None = None) -> FastAPI:
    store, machine, responder = sm.Store(state), Repair(), handlers or Responder()

    async def take_up(incident: str) -> None:
        try:
            run = machine.open(store, incident)
            if run.status == "interrupted":
                await run.aresume()
            await run.arun(responder)
        except Exception:
            logging.getLogger(__name__).exception("%s can't go on", incident)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        """Go on with what the last process left open."""
        with store:
            await asyncio.gather(*(take_up(r.id) for r in store.runs(only_open=True)))
            yield

    app = FastAPI(title="Incidents", lifespan=lifespan)

    @app.exception_handler(sm.Refused)
    def refused(_: Request, refusal: sm.Refused) -> JSONResponse:
        status = HTTP_STATUS.get(refusal.code, 500)
        return JSONResponse({"detail": refusal.message}, status)

    @app.post("/incidents", status_code=201)
    async def report(given: Report) -> Incident:
        return shown(
            await machine.arun(
                responder, service=given.service, log=given.log, store=store
            )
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
        await run.aresolve(choice, by=given.by)
        return shown(await run.arun(responder))

    return app
