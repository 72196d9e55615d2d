"""Temporal histories of a release replay, to the very state that the release reached."""

import asyncio
import json
from dataclasses import replace
from zipfile import ZipFile

import pytest
from golden_kit import RELEASES, assert_holds
from statemark_temporal.payloads import Codec
from statemark_temporal.workflow import RunWorkflow
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import (
    Interceptor,
    Replayer,
    UnsandboxedWorkflowRunner,
    WorkflowInboundInterceptor,
)


def cases():
    for release in RELEASES:
        with ZipFile(release / "histories.zip") as archive:
            for name in archive.namelist():
                case = json.loads(archive.read(name))
                yield pytest.param(case, id=f"{release.name}-{name[:-5]}")


def replay(case):
    """The workflow's object, as the last of the histories leaves it."""
    replayed = []

    class Keep(WorkflowInboundInterceptor):
        async def execute_workflow(self, given):
            replayed.append(workflow.instance())
            return await super().execute_workflow(given)

    class Keeper(Interceptor):
        def workflow_interceptor_class(self, given):
            return Keep

    replayer = Replayer(
        workflows=[RunWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=replace(DataConverter.default, payload_codec=Codec(None)),
        interceptors=[Keeper()],
    )
    for history in case["histories"]:
        asyncio.run(
            replayer.replay_workflow(WorkflowHistory.from_json(case["id"], history))
        )
    return replayed[-1]


def course(events):
    """Without the remarks on what is not undone, to which a later release may add."""
    return [each for each in events if each["event"] != "left"]


@pytest.mark.parametrize("case", list(cases()))
def test_a_history_replays_to_the_same_place(case):
    # Replay alone compares only commands, and would pass a run that waits at another step.
    run = replay(case)
    assert_holds(course(run.events(0)), course(case["log"]["events"]))
    now = run.status()
    for key in ("status", "stack", "step", "ticket", "outputs", "stop"):
        assert_holds(now[key], case["status"][key], key)
