"""Looking at a run as Temporal holds it."""

import asyncio
from dataclasses import replace

from statemark_temporal.payloads import Codec
from statemark_temporal.workflow import RunWorkflow
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner


def handle_of(cluster, run, execution=None):
    workflow_id = cluster.address.workflow_id(run)
    return cluster.client.get_workflow_handle(workflow_id, run_id=execution)


def assert_replays(cluster, run):
    """Also the histories from before it continued as new."""
    replayer = Replayer(
        workflows=[RunWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=replace(DataConverter.default, payload_codec=Codec(None)),
    )
    execution = None
    while execution != "":
        history = cluster.wait(handle_of(cluster, run, execution).fetch_history())
        assert asyncio.run(replayer.replay_workflow(history)).replay_failure is None
        started = history.events[0].workflow_execution_started_event_attributes
        execution = started.continued_execution_run_id
