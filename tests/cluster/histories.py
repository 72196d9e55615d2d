"""Looking at a run as Temporal holds it."""

import asyncio
from dataclasses import replace

from statemark_temporal.payloads import Codec
from statemark_temporal.workflow import RunWorkflow
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner


def handle_of(cluster, run):
    return cluster.client.get_workflow_handle(cluster.address.workflow_id(run))


def assert_replays(cluster, run):
    history = cluster.wait(handle_of(cluster, run).fetch_history())
    replayer = Replayer(
        workflows=[RunWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=replace(DataConverter.default, payload_codec=Codec(None)),
    )
    assert asyncio.run(replayer.replay_workflow(history)).replay_failure is None
